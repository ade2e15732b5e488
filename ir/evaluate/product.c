// Matrix products and convolutions. Both add a row times a matrix to a row of the result, so each
// sum runs in the order of its terms, and the innermost loop is one that a C compiler vectorizes.
// Packed operands are unpacked first, and integers are summed in 64 bits.
#include <math.h>
#include <string.h>

#include "base/values/element.h"
#include "ir/evaluate/step.h"
#include "ir/graph/interleaved.h"

// out[j] += the sum over k < depth of row[k] * matrix[k*stride + j], for each j < width.
typedef void (*row_product)(void *out, const void *row, const void *matrix, int64_t depth,
                            int64_t width, int64_t stride);

// A whole number of vectors needs no remainder loop, which is what GCC asks for at -O2.
enum { LANES = 8 };

// NOLINTBEGIN(bugprone-macro-parentheses)
#define DEFINE_ROW_PRODUCT(name, T)                                                           \
  static void name(void *restrict out, const void *restrict row, const void *restrict matrix, \
                   int64_t depth, int64_t width, int64_t stride) {                            \
    T *sums = out;                                                                            \
    int64_t whole = width & -LANES;                                                           \
    for (int64_t k = 0; k < depth; k++) {                                                     \
      T factor = ((const T *)row)[k];                                                         \
      const T *terms = (const T *)matrix + k * stride;                                        \
      for (int64_t j = 0; j < whole; j++) sums[j] += factor * terms[j];                       \
      for (int64_t j = whole; j < width; j++) sums[j] += factor * terms[j];                   \
    }                                                                                         \
  }
// NOLINTEND(bugprone-macro-parentheses)
DEFINE_ROW_PRODUCT(multiply_floats, float)
DEFINE_ROW_PRODUCT(multiply_doubles, double)
DEFINE_ROW_PRODUCT(multiply_integers, uint64_t)

// The operands and the result, aligned and in the type of the sums.
typedef struct product {
  tn_tensor x;
  tn_tensor w;
  tn_tensor out;
  int64_t size;  // Of an element.
  row_product multiply;
} product;

static tn_tensor as_summed(const tn_step *step, const tn_tensor *x) {
  tn_tensor summed = *x;
  summed.dtype = tn_dtype_is(step->result->dtype, TN_FLOAT) ? step->result->dtype : TN_I64;
  if (summed.dtype == x->dtype && (uintptr_t)x->data % (size_t)tn_dtype_size(x->dtype) == 0)
    return summed;
  tn_step_allocate(step, &summed, step->scratch);
  tn_elements_cast(summed.dtype, summed.data, x->dtype, x->data, tn_tensor_count(x));
  return summed;
}

static product start_product(const tn_step *step, const tn_tensor *w) {
  product p = {.x = as_summed(step, step->inputs),
               .w = as_summed(step, w),
               .out = as_summed(step, step->result),
               .multiply = multiply_integers};
  p.size = tn_dtype_size(p.out.dtype);
  if (p.out.dtype == TN_F32) p.multiply = multiply_floats;
  if (p.out.dtype == TN_F64) p.multiply = multiply_doubles;
  return p;
}

static void finish_product(const tn_step *step, const product *p) {
  tn_tensor *result = step->result;
  if (p->out.data != result->data)
    tn_elements_cast(result->dtype, result->data, p->out.dtype, p->out.data,
                     tn_tensor_count(result));
}

static char *element(const product *p, const tn_tensor *tensor, int64_t position) {
  return (char *)tensor->data + position * p->size;
}

// The right operand as [matrices, depth, width], from [matrices, panel, depth, TN_PANEL_WIDTH].
static tn_tensor unpack(const tn_step *step, int panel_axis, int64_t width) {
  const tn_tensor *packed = &step->inputs[1];
  int64_t panels = packed->shape[panel_axis];
  tn_step_expect(step, packed->shape[packed->rank - 1], TN_PANEL_WIDTH);
  if (panels * TN_PANEL_WIDTH < width) tn_step_expect(step, panels * TN_PANEL_WIDTH, width);
  int64_t matrices = tn_extents_between(packed, 0, panel_axis);
  int64_t depth = tn_extents_between(packed, panel_axis + 1, packed->rank - 1);
  tn_tensor plain = {.dtype = packed->dtype, .rank = 3, .shape = {matrices, depth, width}};
  tn_step_allocate(step, &plain, step->scratch);

  int64_t size = tn_dtype_size(packed->dtype);
  for (int64_t row = 0; row < matrices * depth; row++) {
    for (int64_t j = 0; j < width; j += TN_PANEL_WIDTH) {
      int64_t panel = row / depth * panels + j / TN_PANEL_WIDTH;
      int64_t from = (panel * depth + row % depth) * TN_PANEL_WIDTH;
      int64_t count = width - j < TN_PANEL_WIDTH ? width - j : TN_PANEL_WIDTH;
      memcpy((char *)plain.data + (row * width + j) * size,
             (const char *)packed->data + from * size, (size_t)(count * size));
    }
  }
  return plain;
}

// Likewise from [groups, panel, depth / 4, TN_PANEL_WIDTH, 4].
static tn_tensor unpack_bytes(const tn_step *step, int64_t width) {
  const tn_tensor *packed = &step->inputs[1];
  int64_t panels = packed->shape[1], steps = tn_extents_between(packed, 2, packed->rank - 2);
  if (panels * TN_PANEL_WIDTH < width) tn_step_expect(step, panels * TN_PANEL_WIDTH, width);
  tn_tensor plain = {TN_I8, 3, {packed->shape[0], steps * TN_LANE_BYTES, width}, NULL};
  tn_step_allocate(step, &plain, step->scratch);
  int64_t at[3] = {0};
  int8_t *next = plain.data;
  do {
    int64_t row = ((at[0] * panels + at[2] / TN_PANEL_WIDTH) * steps) + (at[1] / TN_LANE_BYTES);
    int64_t lane = (row * TN_PANEL_WIDTH) + (at[2] % TN_PANEL_WIDTH);
    *next++ = ((const int8_t *)packed->data)[(lane * TN_LANE_BYTES) + (at[1] % TN_LANE_BYTES)];
  } while (tn_next_index(at, plain.shape, 3));
  return plain;
}

// Where row `row` of a column lies, in an operand that is laid out [panel, row, TN_PANEL_WIDTH].
static int64_t place_in_panels(const tn_tensor *panels, int64_t row, int64_t column) {
  return (column / TN_PANEL_WIDTH * panels->shape[1] + row) * TN_PANEL_WIDTH +
         column % TN_PANEL_WIDTH;
}

static double block_weight(const tn_step *step, const tn_interleaved *g, int64_t k,
                           int64_t column) {
  const tn_tensor *w = &step->inputs[1], *scales = &step->inputs[2];
  int64_t bit = (place_in_panels(w, k / g->terms, column) * g->terms + k % g->terms) * g->bits;
  int field = ((const uint8_t *)w->data)[bit / 8] >> bit % 8 & ((1 << g->bits) - 1);
  int64_t block = place_in_panels(scales, k / g->block, column);
  double scale = tn_element_as_double(scales->dtype, scales->data, block);
  const tn_tensor *fourth = &step->inputs[3];
  if (g->codebook) return tn_element_as_double(fourth->dtype, fourth->data, field) * scale;
  return (field - (g->zeros ? ((const uint8_t *)fourth->data)[block] : 1 << (g->bits - 1))) * scale;
}

// An interleaved matmul's right operand as [depth, width].
static tn_tensor deinterleave(const tn_step *step, const tn_interleaved *g, int64_t depth,
                              int64_t width) {
  const tn_tensor *w = &step->inputs[1];
  tn_tensor plain = {.dtype = g->bits ? TN_F32 : w->dtype, .rank = 2, .shape = {depth, width}};
  tn_step_allocate(step, &plain, step->scratch);
  int64_t size = tn_dtype_size(plain.dtype);
  for (int64_t k = 0; k < depth; k++) {
    for (int64_t j = 0; j < width; j++) {
      int64_t from = place_in_panels(w, k / g->terms, j) * g->terms + k % g->terms;
      float weight = g->bits ? (float)block_weight(step, g, k, j) : 0;
      memcpy((char *)plain.data + (k * width + j) * size,
             g->bits ? (const char *)&weight : (const char *)w->data + from * size, (size_t)size);
    }
  }
  return plain;
}

static void scale_left(const tn_step *step, const tn_interleaved *g, const product *p,
                       int64_t depth) {
  const tn_tensor *scales = &step->inputs[step->node->inputs.count - 1];
  for (int64_t at = 0; at < tn_tensor_count(&p->x); at++) {
    int64_t block = at / depth * scales->shape[scales->rank - 1] + at % depth / g->block;
    double scale = tn_element_as_double(scales->dtype, scales->data, block);
    tn_element_set_double(p->x.dtype, p->x.data, at,
                          tn_element_as_double(p->x.dtype, p->x.data, at) * scale);
  }
}

static void multiply_grouped(const tn_step *step) {
  const tn_tensor *x = &step->inputs[0], *w = &step->inputs[1], *out = step->result;
  tn_interleaved g = tn_interleaved_of(step->node);
  int64_t depth = x->shape[x->rank - 1], width = out->shape[out->rank - 1];
  int64_t unit = g.bits ? g.block : g.terms;
  tn_step_expect(step, w->shape[1] * g.terms, (depth + unit - 1) / unit * unit);
  if (w->shape[0] * TN_PANEL_WIDTH < width)
    tn_step_expect(step, w->shape[0] * TN_PANEL_WIDTH, width);
  for (int axis = 0; axis < out->rank - 1; axis++)
    tn_step_expect(step, x->shape[axis], out->shape[axis]);
  if (tn_tensor_count(out) == 0 || depth == 0) return;

  tn_tensor plain = deinterleave(step, &g, depth, width);
  product p = start_product(step, &plain);
  if (g.left_scales) scale_left(step, &g, &p, depth);
  if (step->sums_magnitudes) {
    p.x = tn_step_map(step, &p.x, fabs);
    p.w = tn_step_map(step, &p.w, fabs);
  }
  for (int64_t row = 0; row < tn_tensor_count(out) / width; row++)
    p.multiply(element(&p, &p.out, row * width), element(&p, &p.x, row * depth), p.w.data, depth,
               width, width);
  finish_product(step, &p);
}

void tn_step_matmul(const tn_step *step) {
  if (step->node->attributes.interleaved) {
    multiply_grouped(step);
    return;
  }
  const tn_tensor *out = step->result;
  int batch_rank = out->rank - 2;
  bool packed = step->node->attributes.packed;
  int64_t rows = out->shape[batch_rank];
  int64_t width = out->shape[batch_rank + 1];
  int64_t depth = step->inputs[0].shape[batch_rank + 1];
  tn_step_expect(step, step->inputs[0].shape[batch_rank], rows);
  tn_step_expect(step, step->inputs[1].shape[batch_rank + packed], depth);
  if (!packed) tn_step_expect(step, step->inputs[1].shape[batch_rank + 1], width);
  tn_tensor batches[2] = {step->inputs[0], step->inputs[1]};
  for (int k = 0; k < 2; k++) {
    batches[k].rank = batch_rank;
    for (int axis = 0; axis < batch_rank; axis++)
      if (!tn_dim_is(tn_node_input(step->node, k)->type.dims[axis], 1))
        tn_step_expect(step, batches[k].shape[axis], out->shape[axis]);
  }
  if (tn_tensor_count(out) == 0 || depth == 0) return;

  tn_tensor w = packed ? unpack(step, batch_rank, width) : step->inputs[1];
  product p = start_product(step, &w);
  int64_t index[TN_MAX_RANK] = {0};
  int64_t position = 0;
  do {
    int64_t first_row = tn_broadcast_position(&batches[0], index) * rows;
    const char *matrix =
        element(&p, &p.w, tn_broadcast_position(&batches[1], index) * depth * width);
    for (int64_t row = first_row; row < first_row + rows; row++, position += width)
      p.multiply(element(&p, &p.out, position), element(&p, &p.x, row * depth), matrix, depth,
                 width, width);
  } while (tn_next_index(index, out->shape, batch_rank));
  finish_product(step, &p);
}

typedef struct convolution {
  product p;
  int64_t groups;
  int64_t depth;  // Input channels of a group.
  int64_t width;  // Output channels of a group.
  // Distances in the weights, between groups and between rows.
  int64_t group_stride;
  int64_t row_stride;
} convolution;

static void add_tap(const convolution *c, char *out, const char *channels, int64_t tap) {
  const product *p = &c->p;
  for (int64_t group = 0; group < c->groups; group++) {
    const char *matrix =
        element(p, &p->w, group * c->group_stride + tap * c->depth * c->row_stride);
    p->multiply(out + group * c->width * p->size, channels + group * c->depth * p->size, matrix,
                c->depth, c->width, c->row_stride);
  }
}

static void convolve(const tn_step *step, const convolution *c, const int64_t *taps) {
  const product *p = &c->p;
  int rank = p->out.rank - 2;
  tn_slide slides[TN_MAX_RANK];
  tn_step_slides(step, slides);
  int64_t channels = c->groups * c->depth;
  int64_t image = tn_extents_between(&p->x, 1, rank + 1);
  char *padding = tn_arena_alloc(step->scratch, (size_t)channels, (size_t)p->size);
  for (int64_t k = 0; step->node->inputs.count > 2 && k < channels; k++)
    tn_element_set_int(p->x.dtype, padding, k, *(const uint8_t *)step->inputs[2].data);
  int64_t index[TN_MAX_RANK] = {0};
  int64_t tap[TN_MAX_RANK] = {0};
  char *out = p->out.data;
  do {
    int64_t number = 0;
    do {
      int64_t at = tn_tap_position(slides, p->x.shape + 1, rank, index + 1, tap);
      add_tap(c, out, at < 0 ? padding : element(p, &p->x, (index[0] * image + at) * channels),
              number++);
    } while (tn_next_index(tap, taps, rank));
    out += c->groups * c->width * p->size;
  } while (tn_next_index(index, p->out.shape, rank + 1));
}

void tn_step_conv(const tn_step *step) {
  const tn_tensor *x = &step->inputs[0];
  const tn_tensor *out = step->result;
  tn_tensor w = step->inputs[1];
  int last = out->rank - 1;
  bool packed = step->node->attributes.packed;
  convolution c = {.groups = step->node->attributes.groups, .depth = w.shape[w.rank - 2]};
  bool interleaved = step->node->attributes.interleaved;
  if (interleaved) c.depth = w.shape[w.rank - 3] * TN_LANE_BYTES;
  c.width = out->shape[last] / c.groups;
  tn_step_expect(step, x->shape[0], out->shape[0]);
  tn_step_expect(step, c.groups * c.depth, x->shape[last]);
  tn_step_expect(step, c.groups * c.width, out->shape[last]);
  if (packed) tn_step_expect(step, w.shape[0], c.groups);
  if (!packed) tn_step_expect(step, w.shape[last], out->shape[last]);
  if (tn_tensor_count(out) == 0 || tn_tensor_count(&w) == 0) return;

  if (packed) w = interleaved ? unpack_bytes(step, c.width) : unpack(step, 1, c.width);
  c.group_stride = packed ? w.shape[1] * c.width : c.width;
  c.row_stride = packed ? c.width : out->shape[last];
  c.p = start_product(step, &w);
  convolve(step, &c, step->inputs[1].shape + (packed ? 2 : 0));
  finish_product(step, &c.p);
}
