// Products by weights that are spelled (integers - zero) * scale, where the zero and the scale hold
// for a block of terms, or codebook[integers] * scale. Folding would make float32 of them; this
// packs the integers instead.
//
// A block is found by asking where each element comes from, so it does not matter whether the model
// says MatMulNBits, or DequantizeLinear and any reshapes and transposes.
#include "passes/precision/block_weights.h"

#include <math.h>

#include "base/values/element.h"
#include "ir/analysis/cost.h"
#include "ir/analysis/index_map.h"
#include "ir/analysis/known.h"
#include "ir/graph/precision.h"
#include "passes/precision/interleave.h"
#include "passes/precision/quantized.h"
#include "passes/rewrite.h"

enum { LARGEST_BLOCK = 512 };

// ---- Where elements come from

typedef struct origin {
  tn_value *source;
  const tn_dim *position;  // In its row-major order.
} origin;

// `index` is that of an element-wise node that has `operand` as one.
static origin origin_of(tn_builder *b, tn_value *operand, const tn_dim *const *index) {
  const tn_dim *at[TN_MAX_RANK], *next[TN_MAX_RANK];
  tn_index_broadcast(&operand->type, index, at);
  for (const tn_node *node; (node = operand->node) && node->inputs.count == 1;) {
    tn_value *input = tn_node_input(node, 0);
    if (node->op == TN_OP_RESHAPE)
      tn_index_reshape(&operand->type, at, &input->type, next);
    else if (node->op == TN_OP_REINDEX)
      tn_index_apply(node->attributes.map, at, operand->type.rank, next);
    else if (node->op == TN_OP_CAST && operand->type.dtype == TN_F32 &&
             tn_dtype_is(input->type.dtype, TN_NARROW_FLOAT))
      tn_index_broadcast(&input->type, at, next);
    else
      break;
    operand = input;
    for (int axis = 0; axis < operand->type.rank; axis++) at[axis] = next[axis];
  }
  return (origin){operand,
                  tn_index_flatten(b->graph->dims, operand->type.dims, operand->type.rank, at)};
}

// One view of the source in place of several, none of which need then be computed.
static tn_value *read_at(tn_builder *b, tn_value *operand, const tn_dim *const *index,
                         const tn_type *shape) {
  origin o = origin_of(b, operand, index);
  tn_type flat = {o.source->type.dtype, 1, {tn_type_count(b->graph->dims, &o.source->type)}};
  return tn_reindex(b, tn_emit_reshape(b, o.source, &flat), shape, &o.position, NULL);
}

// Whether the operand, which may be NULL, is the same throughout each block along `axis` of
// `shape`.
static bool holds_for_blocks(tn_builder *b, tn_value *operand, const tn_type *shape, int axis,
                             int64_t block) {
  if (!operand) return true;
  const tn_dim *index[TN_MAX_RANK], *size = tn_extent(b, block);
  tn_type blocks = *shape;
  blocks.dims[axis] = tn_dim_ceil_div(shape->dims[axis], size);
  tn_type_indices(&blocks, index);
  const tn_dim *within = tn_dim_index(shape->rank, tn_dim_min(size, shape->dims[axis]));
  index[axis] = tn_dim_add(tn_dim_mul(index[axis], size), within);
  return tn_dim_is_constant(within) ||
         !tn_dim_contains(origin_of(b, operand, index).position, within);
}

// ---- When it applies

typedef struct blocked {
  tn_quantized w;
  tn_quantized x;  // Without integers, unless those are i8 with a scale for each block.
  int rank;
  int bits;
  int64_t depth;
  int64_t block;
} blocked;

// The block that takes the least memory, or 0.
static int64_t choose_block(tn_builder *b, const blocked *m) {
  int64_t in_word = 8 * TN_LANE_BYTES / m->bits, best = 0, least_bits = INT64_MAX;
  const tn_type *right = &m->w.integers->type;
  tn_type left = m->x.integers ? tn_type_of(m->x.integers) : *right;
  for (int64_t block = LARGEST_BLOCK; block > 0; block -= in_word) {
    int64_t bits = (m->depth + block - 1) / block * (block * m->bits + tn_dtype_bits(TN_F32));
    if (bits < least_bits && holds_for_blocks(b, m->w.scale, right, m->rank - 2, block) &&
        holds_for_blocks(b, m->w.zero, right, m->rank - 2, block) &&
        (!m->x.integers || holds_for_blocks(b, m->x.scale, &left, m->rank - 1, block))) {
      best = block;
      least_bits = bits;
    }
  }
  return best;
}

// The elements behind one of the weights' parameters, or NULL unless they are constants.
static const tn_tensor *elements_of(tn_builder *b, const blocked *m, tn_value *parameter) {
  const tn_dim *index[TN_MAX_RANK];
  tn_type_indices(&m->w.integers->type, index);
  return tn_known_constant(b, origin_of(b, parameter, index).source);
}

// f16 where that holds every scale, or f32. None where one is so large that a sum of zeros would
// not stay zero, or that a weight could overflow.
static tn_dtype choose_scale_dtype(const tn_tensor *scales) {
  tn_dtype dtype = TN_F16;
  for (int64_t k = 0; scales && k < tn_tensor_count(scales); k++) {
    double scale = tn_element_as_double(scales->dtype, scales->data, k);
    if (!(fabs(scale) < 0x1p40)) return TN_NO_DTYPE;
    if (dtype == TN_F32) continue;
    uint16_t half;
    tn_elements_cast(TN_F16, &half, TN_F64, &scale, 1);
    if (tn_element_as_double(TN_F16, &half, 0) != scale) dtype = TN_F32;
  }
  return scales ? dtype : TN_NO_DTYPE;
}

static int signed_offset(const blocked *m) {
  return tn_dtype_is(m->w.integers->type.dtype, TN_ANY_SIGNED) ? 1 << (m->bits - 1) : 0;
}

static bool is_symmetric(tn_builder *b, const blocked *m) {
  if (!m->w.zero) return signed_offset(m);
  const tn_tensor *zeros = elements_of(b, m, m->w.zero);
  for (int64_t k = 0; zeros && k < tn_tensor_count(zeros); k++)
    if (tn_element_as_double(zeros->dtype, zeros->data, k) + signed_offset(m) != 1 << (m->bits - 1))
      return false;
  return zeros != NULL;
}

// ---- Packing

// Of the weights. Past their edges the last term or column repeats, so that padding is finite.
static tn_value *read_weights(tn_builder *b, const blocked *m, tn_value *part, const tn_type *shape,
                              const tn_dim *k) {
  const tn_type *right = &m->w.integers->type;
  const tn_dim *index[TN_MAX_RANK], *at[TN_MAX_RANK];
  tn_type_indices(right, index);
  tn_type_indices(shape, at);
  index[m->rank - 2] = k;
  index[m->rank - 1] = tn_dim_add(tn_dim_scale(at[0], TN_PANEL_WIDTH), at[2]);
  for (int axis = m->rank - 2; axis < m->rank; axis++)
    index[axis] = tn_dim_min(index[axis], tn_dim_offset(right->dims[axis], -1));
  return read_at(b, part, index, shape);
}

static tn_type panels_of(tn_builder *b, const blocked *m, int64_t rows_in_block) {
  const tn_dim *width = tn_extent(b, TN_PANEL_WIDTH);
  const tn_dim *panels = tn_dim_ceil_div(m->w.integers->type.dims[m->rank - 1], width);
  int64_t blocks = (m->depth + m->block - 1) / m->block;
  return (tn_type){.rank = 3, .dims = {panels, tn_extent(b, blocks * rows_in_block), width}};
}

static tn_value *as_field(tn_builder *b, const blocked *m, tn_value *integers) {
  integers = tn_cast(b, integers, TN_U8);
  return signed_offset(m) ? tn_add(b, integers, tn_scalar_int(b, TN_U8, signed_offset(m)))
                          : integers;
}

static tn_value *pack_fields(tn_builder *b, const blocked *m) {
  int in_byte = 8 / m->bits;
  tn_type shape = panels_of(b, m, m->block / in_byte / TN_LANE_BYTES);
  shape.dims[shape.rank++] = tn_extent(b, TN_LANE_BYTES);
  const tn_dim *byte = tn_dim_add(tn_dim_scale(tn_dim_index(1, shape.dims[1]), TN_LANE_BYTES),
                                  tn_dim_index(3, shape.dims[3]));
  tn_value *bytes = NULL;
  for (int number = 0; number < in_byte; number++) {
    const tn_dim *k = tn_dim_offset(tn_dim_scale(byte, in_byte), number);
    tn_value *field = as_field(b, m, read_weights(b, m, m->w.integers, &shape, k));
    if (bytes) field = tn_binary(b, TN_OP_SHL, field, tn_scalar_like(b, field, number * m->bits));
    bytes = bytes ? tn_or(b, bytes, field) : field;
  }
  return bytes;
}

static tn_value *pack_parameter(tn_builder *b, const blocked *m, tn_value *parameter) {
  tn_type shape = panels_of(b, m, 1);
  return read_weights(b, m, parameter, &shape,
                      tn_dim_scale(tn_dim_index(1, shape.dims[1]), m->block));
}

static tn_value *left_scales(tn_builder *b, const blocked *m) {
  tn_type shape = m->x.integers->type;
  shape.dims[m->rank - 1] = panels_of(b, m, 1).dims[1];
  const tn_dim *index[TN_MAX_RANK];
  tn_type_indices(&shape, index);
  index[m->rank - 1] = tn_dim_scale(index[m->rank - 1], m->block);
  return tn_cast(b, read_at(b, m->x.scale, index, &shape), TN_F32);
}

// When: the weights are constant, and a block of them fills whole words.
static tn_value *multiply_blocks(tn_builder *b, tn_node *matmul) {
  tn_value *x = tn_node_input(matmul, 0), *w = tn_node_input(matmul, 1);
  if (w->type.dtype != TN_F32 || !tn_has_one_matrix(matmul) || !tn_follows_from_constants(w))
    return NULL;
  blocked m = {tn_as_quantized_or_coded(b, w), tn_as_quantized(b, x), w->type.rank,
               .depth = tn_terms_per_element(matmul)->value};
  if (!m.w.integers || !m.w.scale) return NULL;
  if (m.w.codebook && choose_scale_dtype(tn_known_constant(b, m.w.codebook)) == TN_NO_DTYPE)
    return NULL;
  m.bits = tn_dtype_bits(m.w.integers->type.dtype);
  if (!m.x.integers || m.x.integers->type.dtype != TN_I8 || m.x.zero || !m.x.scale ||
      m.w.codebook || !choose_block(b, &m))
    m.x.integers = NULL;
  m.block = choose_block(b, &m);
  tn_dtype scale_dtype = m.block ? choose_scale_dtype(elements_of(b, &m, m.w.scale)) : TN_NO_DTYPE;
  if (scale_dtype == TN_NO_DTYPE) return NULL;

  tn_value *inputs[5] = {m.x.integers ? m.x.integers : x, pack_fields(b, &m)};
  int count = 2;
  inputs[count++] = tn_cast(b, pack_parameter(b, &m, m.w.scale), scale_dtype);
  if (m.w.codebook) {
    inputs[count++] = m.w.codebook;
  } else if (!is_symmetric(b, &m)) {
    tn_value *zero = m.w.zero ? m.w.zero : tn_scalar_like(b, m.w.integers, 0);
    inputs[count++] = as_field(b, &m, pack_parameter(b, &m, zero));
  }
  if (m.x.integers) inputs[count++] = left_scales(b, &m);
  tn_attributes attributes = {
      .packed = true, .interleaved = true, .bits = m.bits, .block = m.block};
  return tn_emit(b, TN_OP_MATMUL, inputs, count, &attributes, &tn_node_result(matmul)->type);
}

// ---- Tables

tn_value *tn_look_up_in_panels(tn_builder *b, tn_value *weights, tn_value *positions,
                               const tn_type *shape) {
  blocked m = {tn_as_quantized(b, weights), .rank = 2, .depth = weights->type.dims[0]->value,
               .block = TN_QUANTIZED_BLOCK};
  m.bits = tn_dtype_bits(m.w.integers->type.dtype);
  // A gather checks the positions, and resolves the negative ones.
  tn_type line = {TN_I64, 1, {weights->type.dims[1]}};
  tn_value *all = tn_iota(b, &line, tn_dim_index(0, line.dims[0]));
  tn_value *columns = tn_gather(b, all, &positions->type, (const tn_dim *[]){NULL}, &positions);
  tn_value *width = tn_scalar_int(b, TN_I64, TN_PANEL_WIDTH);
  tn_value *places[] = {tn_div(b, columns, width), tn_binary(b, TN_OP_REM, columns, width)};

  const tn_dim *k = tn_dim_index(shape->rank - 1, shape->dims[shape->rank - 1]);
  const tn_dim *in_byte = tn_extent(b, 8 / m.bits), *in_lane = tn_extent(b, TN_LANE_BYTES);
  const tn_dim *byte = tn_dim_div(k, in_byte);
  const tn_dim *map[] = {NULL, tn_dim_div(byte, in_lane), NULL, tn_dim_mod(byte, in_lane)};
  tn_value *fields = tn_gather(b, pack_fields(b, &m), shape, map, places);
  tn_value *shifts = tn_iota(b, shape, tn_dim_scale(tn_dim_mod(k, in_byte), m.bits));
  fields = tn_and(b, tn_binary(b, TN_OP_SHR, fields, tn_cast(b, shifts, TN_U8)),
                  tn_scalar_int(b, TN_U8, (1 << m.bits) - 1));
  tn_value *steps = tn_sub(b, tn_cast(b, fields, TN_F32), tn_scalar(b, TN_F32, signed_offset(&m)));

  tn_dtype scale_dtype = choose_scale_dtype(elements_of(b, &m, m.w.scale));
  tn_value *scales = tn_cast(b, pack_parameter(b, &m, m.w.scale), scale_dtype);
  map[1] = tn_dim_div(k, tn_extent(b, m.block));
  return tn_mul(b, steps, tn_cast(b, tn_gather(b, scales, shape, map, places), TN_F32));
}

static tn_value *every_second(tn_builder *b, tn_value *table, int first) {
  int last = table->type.rank - 1;
  const tn_dim *two = tn_extent(b, 2), *half = tn_dim_div(tn_size(table, last), two);
  tn_value *part = tn_slice(b, table, last, tn_extent(b, first), half, two);
  return tn_cast(b, tn_cast(b, part, TN_U4), TN_U8);
}

// A constant takes a byte for each element, so a table of 4 bits is looked up in pairs instead.
// When: no position points along its last axis, which has an even length.
static tn_value *gather_pairs(tn_builder *b, tn_node *gather) {
  tn_value *table = tn_node_input(gather, 0);
  const tn_type *type = &tn_node_result(gather)->type;
  if ((type->dtype != TN_U4 && type->dtype != TN_I4) || !tn_made_by(table, TN_OP_CONST))
    return NULL;
  int last = table->type.rank - 1;
  const tn_dim *along = gather->attributes.map.items[last], *two = tn_extent(b, 2);
  if (!along || table->type.dims[last]->value % 2) return NULL;

  tn_value *high = every_second(b, table, 1);
  tn_value *pairs = tn_or(b, every_second(b, table, 0),
                          tn_binary(b, TN_OP_SHL, high, tn_scalar_like(b, high, 4)));
  tn_dim_list map = tn_dim_list_of(b, gather->attributes.map.items, last + 1);
  map.items[last] = tn_dim_div(along, two);
  tn_value *found = tn_gather(b, pairs, type, map.items, gather->inputs.items + 1);
  tn_value *shifts = tn_cast(b, tn_iota(b, type, tn_dim_scale(tn_dim_mod(along, two), 4)), TN_U8);
  return tn_cast(b, tn_binary(b, TN_OP_SHR, found, shifts), type->dtype);
}

void tn_pass_block_weights(tn_pass_context *context, tn_region *region) {
  static const tn_rule rules[] = {
      {.name = "multiply-blocks", .root = TN_OP_MATMUL, .apply = multiply_blocks},
      {.name = "gather-pairs", .root = TN_OP_GATHER, .apply = gather_pairs},
      {0}};
  tn_apply_rules(context, region, (const tn_rule *[]){rules, NULL});
}
