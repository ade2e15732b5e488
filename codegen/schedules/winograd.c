// Winograd's two transforms. A task is one tile; the channels are swept as vectors, and each
// vector's whole block is transformed at once, with the matrix's entries as literals.
#include "ir/graph/winograd.h"

#include <math.h>

#include "codegen/schedules/schedule.h"
#include "ir/analysis/index_map.h"

enum { BATCH, ROW, COLUMN, CHANNEL, IMAGE_RANK };

typedef struct block {
  tn_ref at[TN_MAX_WINOGRAD_SPAN][TN_MAX_WINOGRAD_SPAN];
} block;

static tn_ref weighted_sum(tn_lowering *l, const double *weights, const tn_ref *elements,
                           int count) {
  // A term of weight 1 starts the sum for nothing.
  int first = count - 1;
  while (first > 0 && weights[first] != 1) first--;
  while (weights[first] == 0) first++;
  tn_ref sum = elements[first];
  if (weights[first] != 1)
    sum = tn_loop_binary(l->b, TN_LOOP_MUL, sum, tn_loop_float(l->b, TN_F32, weights[first]));
  for (int k = 0; k < count; k++) {
    if (k == first || weights[k] == 0) continue;
    if (weights[k] == 1 || weights[k] == -1) {
      sum = tn_loop_binary(l->b, weights[k] > 0 ? TN_LOOP_ADD : TN_LOOP_SUB, sum, elements[k]);
    } else {
      sum = tn_loop_fma(l->b, elements[k], tn_loop_float(l->b, TN_F32, weights[k]), sum);
    }
  }
  return sum;
}

// Leaves matrix * `line` in column `column` of `transposed`. Twice over, that transforms both axes.
static void transform_line(tn_lowering *l, const tn_small_matrix *matrix, const tn_ref *line,
                           int column, block *transposed) {
  for (int i = 0; i < matrix->rows; i++)
    transposed->at[i][column] = weighted_sum(l, matrix->at[i], line, matrix->columns);
}

// One transform, at the tile of the current task.
typedef struct transform {
  tn_lowering *l;
  const tn_node *node;
  tn_winograd w[2];
  const tn_dim *index[1 + IMAGE_RANK];  // Into the planes.
} transform;

static const tn_dim **tile_of(transform *t) {
  return t->index + 1;
}

static void open_tiles(transform *t, tn_lowering *l, const tn_node *node, const tn_type *planes) {
  *t = (transform){l, node, .w = {tn_winograd_of(node, 0), tn_winograd_of(node, 1)}};
  tn_lower_for_task_grid(l, planes->dims + 1, CHANNEL, tile_of(t));
}

static const tn_dim *position_of(transform *t, int axis, const tn_dim *k) {
  return tn_winograd_position(&t->w[axis], tile_of(t)[ROW + axis], k);
}

// Where the channels of the window's operand (i, j) start: in `x`, or in zeros outside it.
static tn_ref point_at_operand(transform *t, const tn_value *x, const tn_dim *i, const tn_dim *j) {
  tn_lowering *l = t->l;
  const tn_dim *const *pads = t->node->attributes.pads.items;
  int64_t pixel_bytes = x->type.dims[CHANNEL]->value * (int64_t)sizeof(float);
  tn_ref zeros = tn_lower_zeros(l, pixel_bytes);
  const tn_dim *read[] = {tile_of(t)[BATCH], tn_dim_sub(position_of(t, 0, i), pads[0]),
                          tn_dim_sub(position_of(t, 1, j), pads[1]), tn_number(l, 0)};
  tn_ref pointer = tn_lower_address(l, TN_F32, tn_locate(l->frame, x, read));
  tn_ref inside = tn_lower_condition(l, tn_index_inside(l->graph->dims, &x->type, read));
  return tn_loop_select(l->b, inside, pointer, zeros);
}

// Among a tile's results, which wait on the stack as one vector for each pixel.
static const tn_dim *place_of_result(const tn_lowering *l, const tn_dim *pixel) {
  return tn_dim_add(tn_dim_scale(pixel, TN_PANEL_WIDTH), l->lanes.lane);
}

static tn_ref zero_sums(tn_loop_builder *b) {
  return tn_loop_variable(b, tn_loop_splat(b, tn_loop_float(b, TN_F32, 0), TN_PANEL_WIDTH));
}

// ---- Outliers

// Sums of squares: one for each core, and one for the rest of the window.
enum { RIM = TN_MAX_WINOGRAD_CORES * TN_MAX_WINOGRAD_CORES, WINDOW_PARTS };
typedef tn_ref energies[WINDOW_PARTS];

static int part_of(const transform *t, int i, int j) {
  int down = tn_winograd_core_of(&t->w[0], i), across = tn_winograd_core_of(&t->w[1], j);
  return down < 0 || across < 0 ? RIM : (down * t->w[1].cores) + across;
}

static void add_square(tn_loop_builder *b, tn_ref *sum, tn_ref x) {
  *sum = *sum ? tn_loop_fma(b, x, x, *sum) : tn_loop_binary(b, TN_LOOP_MUL, x, x);
}

// `totals` are variables.
static void add_by_gain(transform *t, const energies squares, const energies totals) {
  tn_loop_builder *b = t->l->b;
  tn_ref gains = tn_lower_element(t->l, tn_node_input(t->node, 1), tile_of(t) + CHANNEL);
  for (int k = 0; k < WINDOW_PARTS; k++)
    if (squares[k])
      tn_loop_set(b, totals[k], tn_loop_fma(b, squares[k], gains, tn_loop_get(b, totals[k])));
}

// Whether any of the results that the core serves lies inside the image.
static const tn_dim *core_is_needed(transform *t, int axis, int core) {
  if (core == 0 && t->w[axis].dilation == 1) return tn_number(t->l, 1);
  const tn_dim *first = tn_number(t->l, (int64_t)core * t->w[axis].core_results);
  return tn_dim_lt(position_of(t, axis, first), t->node->attributes.extents.items[axis]);
}

// Sums the lanes of each of `count` vectors, a power of two. Each lane of the result has one total.
static tn_ref sum_lanes_together(tn_loop_builder *b, tn_ref *vectors, int count) {
  for (int distance = TN_PANEL_WIDTH / 2; distance > 0; distance /= 2) {
    tn_ref bit = tn_loop_binary(b, TN_LOOP_AND, tn_loop_ramp(b, TN_I32, TN_PANEL_WIDTH),
                                tn_loop_bits(b, TN_I32, distance));
    tn_ref is_low = tn_loop_binary(b, TN_LOOP_EQ, bit, tn_loop_bits(b, TN_I32, 0));
    int pairs = count / 2;
    for (int k = 0; k < (pairs ? pairs : 1); k++) {
      tn_ref x = vectors[k], y = vectors[k + pairs];
      tn_ref own = pairs ? tn_loop_select(b, is_low, x, y) : x,
             other = pairs ? tn_loop_select(b, is_low, y, x) : x;
      vectors[k] = tn_loop_binary(b, TN_LOOP_ADD, own, tn_loop_swap(b, other, distance));
    }
    count = pairs;
  }
  return vectors[0];
}

// A core's margin is its own energy, scaled, less the window's. What is not finite leaves none.
static void mark_if_outlier(transform *t, const energies totals) {
  tn_lowering *l = t->l;
  tn_loop_builder *b = l->b;
  tn_ref window = tn_loop_get(b, totals[RIM]), zero = tn_loop_float(b, TN_F32, 0);
  tn_ref margins[RIM] = {0};
  int count = t->w[0].cores * t->w[1].cores;
  for (int k = 0; k < count; k++)
    window = tn_loop_binary(b, TN_LOOP_ADD, window, tn_loop_get(b, totals[k]));
  for (int k = 0; k < count; k++) {
    margins[k] = tn_loop_fma(b, tn_loop_get(b, totals[k]),
                             tn_loop_float(b, TN_F32, tn_winograd_outlier_factor(t->w)),
                             tn_loop_unary(b, TN_LOOP_NEG, window));
    const tn_dim *is_needed = tn_dim_and(core_is_needed(t, 0, k / t->w[1].cores),
                                         core_is_needed(t, 1, k % t->w[1].cores));
    margins[k] = tn_loop_select(b, tn_lower_condition(l, is_needed), margins[k], zero);
  }
  tn_ref is_ordinary = tn_loop_binary(b, TN_LOOP_LE, zero, sum_lanes_together(b, margins, count));
  tn_lower_if(l, tn_loop_any(b, tn_loop_unary(b, TN_LOOP_NOT, is_ordinary)));
  t->index[0] = tile_of(t)[CHANNEL] = tn_number(l, 0);
  tn_lower_store_result(l, t->index, tn_loop_float(b, TN_F32, NAN));
  tn_lower_end(l);
}

static tn_ref is_marked(transform *t) {
  t->index[0] = tile_of(t)[CHANNEL] = tn_number(t->l, 0);
  tn_ref first = tn_lower_element(t->l, tn_node_input(t->node, 0), t->index);
  return tn_loop_binary(t->l->b, TN_LOOP_NE, first, first);
}

// One vector of a marked tile's results, term by term. A few pixels share each load of weights.
static void convolve_directly(transform *t, tn_ref results) {
  enum { MOST_PIXELS = 4 };
  tn_lowering *l = t->l;
  const tn_value *x = tn_node_input(t->node, 1), *weights = tn_node_input(t->node, 2);
  int all = t->w[0].size * t->w[1].size, count = MOST_PIXELS;
  while (all % count) count--;
  const tn_dim *first = tn_dim_scale(tn_lower_for_all(l, tn_number(l, all / count)), count);
  tn_ref sums[MOST_PIXELS], pixels[MOST_PIXELS];
  for (int k = 0; k < count; k++) sums[k] = zero_sums(l->b);
  const tn_dim *at[] = {NULL, NULL, NULL, tile_of(t)[CHANNEL]}, *width = tn_number(l, t->w[1].size);
  for (int axis = 0; axis < 2; axis++) at[axis] = tn_lower_for_all(l, weights->type.dims[axis]);
  for (int k = 0; k < count; k++) {
    const tn_dim *pixel = tn_dim_offset(first, k);
    pixels[k] = point_at_operand(t, x, tn_dim_add(tn_dim_div(pixel, width), at[0]),
                                 tn_dim_add(tn_dim_mod(pixel, width), at[1]));
  }
  at[2] = tn_lower_for_all(l, weights->type.dims[2]);
  tn_ref weight = tn_lower_element(l, weights, at);
  for (int k = 0; k < count; k++)
    tn_loop_set(l->b, sums[k],
                tn_loop_fma(l->b, tn_lower_load(l, TN_F32, pixels[k], at[2]), weight,
                            tn_loop_get(l->b, sums[k])));
  for (int open = 0; open < 3; open++) tn_lower_end(l);
  for (int k = 0; k < count; k++)
    tn_lower_store(l, results, place_of_result(l, tn_dim_offset(first, k)),
                   tn_loop_get(l->b, sums[k]));
  tn_lower_end(l);
}

// ---- The transforms

static void emit_input(tn_lowering *l, const tn_node *node) {
  bool is_guarded = node->inputs.count > 1;
  transform t;
  open_tiles(&t, l, node, &l->root->type);
  const tn_winograd *w = t.w;
  block pointers;
  for (int i = 0; i < w[0].span; i++)
    for (int j = 0; j < w[1].span; j++)
      pointers.at[i][j] =
          point_at_operand(&t, tn_node_input(node, 0), tn_number(l, i), tn_number(l, j));
  energies totals;
  for (int k = 0; k < WINDOW_PARTS; k++) totals[k] = zero_sums(l->b);

  for (tn_sweep s = tn_sweep_all(l->root->type.dims[1 + CHANNEL], TN_PANEL_WIDTH);
       tn_sweep_next(l, &s);) {
    tile_of(&t)[CHANNEL] = s.index;
    block half = {0};
    block whole = {0};
    energies squares = {0};
    for (int i = 0; i < w[0].span; i++) {
      tn_ref line[TN_MAX_WINOGRAD_SPAN] = {0};
      for (int j = 0; j < w[1].span; j++) {
        line[j] = tn_lower_load(l, TN_F32, pointers.at[i][j], s.index);
        if (is_guarded) add_square(l->b, &squares[part_of(&t, i, j)], line[j]);
      }
      transform_line(l, &w[1].input, line, i, &half);
    }
    if (is_guarded) add_by_gain(&t, squares, totals);
    for (int j = 0; j < w[1].span; j++) {
      transform_line(l, &w[0].input, half.at[j], j, &whole);
      for (int i = 0; i < w[0].span; i++) {
        t.index[0] = tn_number(l, (i * w[1].span) + j);
        tn_lower_store_result(l, t.index, whole.at[i][j]);
      }
    }
  }
  if (is_guarded) mark_if_outlier(&t, totals);
  tn_lower_end(l);
}

// Transforms one vector's block onto the stack, row by row.
static void transform_sums(transform *t, tn_ref results) {
  tn_lowering *l = t->l;
  const tn_winograd *w = t->w;
  block half = {0};
  block whole = {0};
  for (int i = 0; i < w[0].span; i++) {
    tn_ref line[TN_MAX_WINOGRAD_SPAN] = {0};
    for (int j = 0; j < w[1].span; j++) {
      t->index[0] = tn_number(l, (i * w[1].span) + j);
      line[j] = tn_lower_element(l, tn_node_input(t->node, 0), t->index);
    }
    transform_line(l, &w[1].output, line, i, &half);
  }
  for (int j = 0; j < w[1].size; j++) {
    transform_line(l, &w[0].output, half.at[j], j, &whole);
    for (int i = 0; i < w[0].size; i++)
      tn_lower_store(l, results, place_of_result(l, tn_number(l, (i * w[1].size) + j)),
                     whole.at[i][j]);
  }
}

static void store_results(transform *t, tn_ref results) {
  tn_lowering *l = t->l;
  const tn_dim *const *extents = tn_node_result(t->node)->type.dims;
  const tn_dim *index[] = {tile_of(t)[BATCH], NULL, NULL, tile_of(t)[CHANNEL]};
  const tn_dim *pixel = tn_number(l, 0);
  for (int axis = 0; axis < 2; axis++) {  // The last tiles reach past the image.
    const tn_dim *size = tn_number(l, t->w[axis].size), *extent = extents[ROW + axis];
    const tn_dim *left = tn_dim_sub(extent, position_of(t, axis, tn_number(l, 0)));
    const tn_dim *k =
        tn_lower_for(l, size, tn_number(l, 0),
                     tn_dim_min(size, tn_dim_ceil_div(left, tn_number(l, t->w[axis].dilation))));
    index[ROW + axis] = tn_lower_counter(l, extent, tn_lower_dim(l, position_of(t, axis, k)));
    pixel = tn_dim_add(tn_dim_mul(pixel, size), k);
  }
  tn_lower_epilogue(l, t->node, index,
                    tn_lower_load(l, TN_F32, results, place_of_result(l, pixel)));
  tn_lower_end(l);
  tn_lower_end(l);
}

static void sweep_results(transform *t, void (*compute)(transform *, tn_ref), tn_ref results) {
  const tn_dim *channels = tn_node_result(t->node)->type.dims[CHANNEL];
  for (tn_sweep s = tn_sweep_all(channels, TN_PANEL_WIDTH); tn_sweep_next(t->l, &s);) {
    tile_of(t)[CHANNEL] = s.index;
    compute(t, results);
    store_results(t, results);
  }
}

static void emit_output(tn_lowering *l, const tn_node *node) {
  const tn_type *planes = &tn_node_input(node, 0)->type;
  const tn_dim *const *sizes = node->attributes.sizes.items;
  tn_ref results =
      tn_loop_leaf(l->b, TN_LOOP_LOCAL,
                   (int64_t)sizeof(float) * sizes[0]->value * sizes[1]->value * TN_PANEL_WIDTH);
  transform t;
  open_tiles(&t, l, node, planes);
  // Two loops, so that the usual one has the registers to itself.
  bool is_guarded = node->inputs.count > 1;
  if (is_guarded) {
    tn_lower_if(l, is_marked(&t));
    sweep_results(&t, convolve_directly, results);
    tn_lower_else(l);
  }
  sweep_results(&t, transform_sums, results);
  if (is_guarded) tn_lower_end(l);
  tn_lower_end(l);
}

static void emit(tn_lowering *l, const tn_plan *plan, const tn_box *whole) {
  (void)whole;
  (plan->anchor->op == TN_OP_WINOGRAD_INPUT ? emit_input : emit_output)(l, plan->anchor);
}

static void offer(tn_planning *p) {
  const tn_kernel_body *body = &p->frame->body;
  for (int n = 0; n < body->nodes.count && !p->offers.count; n++) {
    const tn_node *node = body->nodes.items[n];
    if (tn_node_kind(node) != TN_TRANSFORM) continue;
    for (int k = 0; k < node->inputs.count && node != p->frame->node; k++)
      if (tn_node_input(node, k)->node)
        tn_raise(p->planner->graph->diag, TN_INVALID, "%s must come first in a fused node",
                 tn_ops[node->op].name);
    if (node->op == TN_OP_WINOGRAD_OUTPUT || node == body->result->node)
      tn_offer_plan(p, (tn_plan){.anchor = node});
  }
}

const tn_schedule tn_winograd_schedule = {"winograd", offer, tn_effort_cycles, emit,
                                          .competes = false};
