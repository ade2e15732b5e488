#include "codegen/winograd/tile.h"

#include <math.h>

#include "codegen/emit/lanes.h"
#include "ir/analysis/index_map.h"
#include "plan/machine.h"

typedef tn_winograd_tile tile;

typedef struct block {
  tn_ref at[TN_MAX_WINOGRAD_SPAN][TN_MAX_WINOGRAD_SPAN];
} block;

static tn_ref weighted_sum(tn_lowering *l, const double *weights, const tn_ref *elements,
                           int count) {
  // A term of weight 1 starts the sum for nothing.
  int first = 0;
  while (first < count && weights[first] != 1) first++;
  if (first == count) first = 0;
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

// The points come in pairs p and -p, from the second on. So do the rows of an input matrix and the
// columns of an output matrix, whose entries then differ only in the sign of every second one.
static bool starts_pair(int k, int span) {
  return k % 2 == 1 && k < span - 2;
}

// These two leave matrix * `line` in column `column` of `transposed`. Twice over, that transforms
// both axes. A pair of rows is what they share, plus or minus a multiple of the rest.
static void spread_line(tn_lowering *l, const tn_winograd *w, const tn_ref *line, int column,
                        block *transposed) {
  for (int i = 0; i < w->span; i++) {
    const double *row = w->input.at[i];
    if (!starts_pair(i, w->span)) {
      transposed->at[i][column] = weighted_sum(l, row, line, w->span);
      continue;
    }
    double parts[2][TN_MAX_WINOGRAD_SPAN] = {0}, point = row[w->span - 3];
    for (int k = 0; k < w->span; k++) parts[k % 2][k] = k % 2 ? row[k] / point : row[k];
    tn_ref halves[] = {weighted_sum(l, parts[0], line, w->span),
                       weighted_sum(l, parts[1], line, w->span)};
    transposed->at[i][column] = weighted_sum(l, (double[]){1, point}, halves, 2);
    transposed->at[++i][column] = weighted_sum(l, (double[]){1, -point}, halves, 2);
  }
}

// Each row takes the sum of a pair of elements, or their difference.
static void gather_line(tn_lowering *l, const tn_winograd *w, const tn_ref *line, int column,
                        block *transposed) {
  for (int i = 0; i < w->size; i++) {
    double row[TN_MAX_WINOGRAD_SPAN] = {0};
    tn_ref terms[TN_MAX_WINOGRAD_SPAN] = {0};
    for (int k = 0; k < w->span; k++) {
      row[k] = w->output.at[i][k];
      terms[k] = line[k];
      if (!starts_pair(k, w->span)) continue;
      terms[k] = tn_loop_binary(l->b, i % 2 ? TN_LOOP_SUB : TN_LOOP_ADD, line[k], line[k + 1]);
      k++;
    }
    transposed->at[i][column] = weighted_sum(l, row, terms, w->span);
  }
}

static const tn_dim *channels_of(const tn_value *images) {
  return images->type.dims[images->type.rank - 1];
}

// From one waiting result to the next: an odd number of cache lines.
static int64_t result_stride(const tn_node *node) {
  return (((channels_of(tn_node_result(node))->value + TN_PANEL_WIDTH - 1) / TN_PANEL_WIDTH) | 1) *
         TN_PANEL_WIDTH;
}

tn_winograd_tile tn_begin_winograd(tn_lowering *l, const tn_node *node) {
  tile t = {l,
            node,
            tn_winograd_operands_of(node),
            tn_winograd_of(node, TN_STACK_AXIS),
            {tn_winograd_of(node, 0), tn_winograd_of(node, 1)},
            .slice = tn_number(l, 0)};
  if (node->op != TN_OP_WINOGRAD_INPUT)
    t.results = tn_reserve_scratch(
        l, tn_number(l, result_stride(node) * t.w[0].size * t.w[1].size * (int64_t)sizeof(float)));
  return t;
}

// ---- Pixels

// Of the tile's k-th result along an axis, or of its k-th operand in the padded input.
static const tn_dim *position_of(const tile *t, int axis, const tn_dim *k) {
  return tn_winograd_position(&t->w[axis], t->place[axis], k);
}

// Images and weights have as many spatial axes as the node, and so may lack the first of these.
static void fill_in(const tn_value *value, const tn_dim *const along[3], const tn_dim **index) {
  for (int spatial = value->type.rank - 2, k = 0; k < spatial; k++)
    index[k] = along[k + 3 - spatial];
}

// Where a pixel of the input lies along one axis. The position means nothing unless it is inside.
typedef struct coordinate {
  const tn_dim *position;
  tn_ref is_inside;
} coordinate;

// It is computed once, for all the pixels that share it.
static coordinate locate_along(tn_lowering *l, const tn_dim *extent, const tn_dim *position) {
  tn_type line = {.rank = 1, .dims = {extent}};
  tn_ref is_inside = tn_lower_condition(l, tn_index_inside(l->graph->dims, &line, &position));
  return (coordinate){tn_lower_named(l, extent, position), is_inside};
}

static coordinate locate_operand(const tile *t, int axis, const tn_dim *k) {
  return locate_along(t->l, tn_winograd_extent(&t->operands.x->type, axis),
                      tn_dim_sub(position_of(t, axis, k), tn_winograd_pad(t->node, axis)));
}

const tn_dim *tn_slice_read(const tile *t, const tn_dim *tap) {
  return tn_dim_sub(tn_dim_add(t->slice, tn_dim_scale(tap, t->stack.dilation)),
                    tn_winograd_pad(t->node, TN_STACK_AXIS));
}

// Where the pixel's channels start: in x, or else in zeros.
static tn_ref point_at_pixel(const tile *t, const tn_dim *const along[3], tn_ref is_inside) {
  tn_lowering *l = t->l;
  const tn_value *x = t->operands.x;
  const tn_dim *read[TN_MAX_RANK] = {t->image};
  fill_in(x, along, read + 1);
  read[x->type.rank - 1] = tn_number(l, 0);
  tn_ref pointer = tn_lower_address(l, TN_F32, tn_locate(l->frame, x, read));
  return tn_loop_select(l->b, is_inside, pointer,
                        tn_lower_zeros(l, channels_of(x)->value * (int64_t)sizeof(float)));
}

static const tn_dim *in_plane(const tile *t, int i, int j, const tn_dim *channel) {
  return tn_dim_add(tn_dim_scale(t->plane_stride, (i * t->w[1].span) + j), channel);
}

static const tn_dim *place_of_result(const tile *t, const tn_dim *i, const tn_dim *j,
                                     const tn_dim *filter) {
  const tn_dim *pixel = tn_dim_add(tn_dim_scale(i, t->w[1].size), j);
  return tn_dim_add(tn_dim_scale(pixel, result_stride(t->node)), filter);
}

// Opens a loop over the tile's results along an axis. The last tiles reach past the image.
static const tn_dim *for_each_result(const tile *t, int axis) {
  tn_lowering *l = t->l;
  const tn_dim *size = tn_number(l, t->w[axis].size), *zero = tn_number(l, 0);
  const tn_dim *left = tn_dim_sub(tn_winograd_extent(&tn_node_result(t->node)->type, axis),
                                  position_of(t, axis, zero));
  return tn_lower_for(l, size, zero,
                      tn_dim_min(size, tn_dim_ceil_div(left, tn_number(l, t->w[axis].dilation))));
}

static tn_ref zeros(tn_loop_builder *b, int lanes) {
  return tn_loop_splat(b, tn_loop_float(b, TN_F32, 0), lanes);
}

// ---- Outliers

// Sums of squares: one for each core, and one for the rest of the window.
enum { RIM = TN_MAX_WINOGRAD_CORES * TN_MAX_WINOGRAD_CORES, WINDOW_PARTS };
typedef tn_ref energies[WINDOW_PARTS];

static int part_of(const tile *t, int i, int j) {
  int down = tn_winograd_core_of(&t->w[0], i), across = tn_winograd_core_of(&t->w[1], j);
  return down < 0 || across < 0 ? RIM : (down * t->w[1].cores) + across;
}

static void add_square(tn_loop_builder *b, tn_ref *sum, tn_ref x) {
  *sum = *sum ? tn_loop_fma(b, x, x, *sum) : tn_loop_binary(b, TN_LOOP_MUL, x, x);
}

// `totals` are variables.
static void add_by_gain(const tile *t, const tn_dim *channel, const energies squares,
                        const energies totals) {
  tn_loop_builder *b = t->l->b;
  tn_ref gains = tn_lower_element(t->l, t->operands.gains, &channel);
  for (int k = 0; k < WINDOW_PARTS; k++)
    if (squares[k])
      tn_loop_set(b, totals[k], tn_loop_fma(b, squares[k], gains, tn_loop_get(b, totals[k])));
}

// Whether any of the results that the core serves lies inside the image.
static const tn_dim *core_is_needed(const tile *t, int axis, int core) {
  if (core == 0 && t->w[axis].dilation == 1) return tn_number(t->l, 1);
  const tn_dim *first = tn_number(t->l, (int64_t)core * t->w[axis].core_results);
  tn_dim_list given = t->node->attributes.extents;
  return tn_dim_lt(
      position_of(t, axis, first),
      given.count ? given.items[axis] : tn_winograd_extent(&tn_node_result(t->node)->type, axis));
}

// A core's margin is its own energy, scaled, less the window's. What is not finite leaves none.
static void mark_if_outlier(const tile *t, const energies totals) {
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
  tn_ref is_ordinary =
      tn_loop_binary(b, TN_LOOP_LE, zero, tn_sum_lanes_together(b, margins, count));
  tn_lower_if(l, tn_loop_any(b, tn_loop_unary(b, TN_LOOP_NOT, is_ordinary)));
  tn_loop_store(b, t->planes, tn_loop_float(b, TN_F32, NAN), 0);
  tn_lower_end(l);
}

static const tn_dim *channels_in_group(const tile *t) {
  return t->operands.weights->type.dims[t->operands.weights->type.rank - 2];
}

// Adds one tap's terms to a vector of a result. They take turns among two sums where they can.
static void add_tap(const tile *t, tn_ref pixel, const tn_dim **weight, const tn_dim *place) {
  tn_lowering *l = t->l;
  const tn_dim *channels = channels_in_group(t);
  int ways = channels->value % 2 ? 1 : 2;
  tn_ref results = tn_lower_scratch(l, t->results);
  tn_ref sums[] = {tn_loop_variable(l->b, tn_lower_load(l, TN_F32, results, place)),
                   tn_loop_variable(l->b, zeros(l->b, l->lanes.count))};
  const tn_dim *first =
      tn_dim_scale(tn_lower_for_all(l, tn_number(l, channels->value / ways)), ways);
  for (int k = 0; k < ways; k++) {
    const tn_dim *channel = weight[t->operands.weights->type.rank - 2] = tn_dim_offset(first, k);
    tn_ref x = tn_lower_load(l, TN_F32, pixel, channel),
           w = tn_lower_element(l, t->operands.weights, weight);
    tn_loop_set(l->b, sums[k], tn_loop_fma(l->b, x, w, tn_loop_get(l->b, sums[k])));
  }
  tn_lower_end(l);
  tn_ref sum = tn_loop_get(l->b, sums[0]);
  tn_lower_store(l, results, place,
                 tn_loop_binary(l->b, TN_LOOP_ADD, sum, tn_loop_get(l->b, sums[1])));
}

// A marked tile's results, term by term. A tap's weights stay in the cache for all of them.
static void convolve_directly(const tile *t) {
  enum { REGISTERS = 4 };
  tn_lowering *l = t->l;
  const tn_dim *groups = tn_number(l, tn_winograd_groups(t->node));
  const tn_dim *filters = tn_dim_div(channels_of(tn_node_result(t->node)), groups);
  const tn_dim *all = tn_number(l, result_stride(t->node) * t->w[0].size * t->w[1].size);
  for (tn_sweep s = tn_sweep_all(all, TN_PANEL_WIDTH); tn_sweep_next(l, &s);)
    tn_lower_store(l, tn_lower_scratch(l, t->results), s.index, zeros(l->b, s.lanes));

  const tn_dim *taps[3], *weight[TN_MAX_RANK], *results[2];
  for (int k = 0; k < 3; k++)
    taps[k] = tn_lower_for_all(l, tn_number(l, k ? t->w[k - 1].taps : t->stack.taps));
  fill_in(t->operands.weights, taps, weight);
  coordinate slice = locate_along(l, tn_winograd_extent(&t->operands.x->type, TN_STACK_AXIS),
                                  tn_slice_read(t, taps[0]));
  const tn_dim *along[3] = {slice.position};
  tn_ref is_inside = slice.is_inside;
  for (int axis = 0; axis < 2; axis++) {
    results[axis] = for_each_result(t, axis);
    coordinate own = locate_operand(t, axis, tn_dim_add(results[axis], taps[1 + axis]));
    along[1 + axis] = own.position;
    is_inside = tn_loop_binary(l->b, TN_LOOP_AND, is_inside, own.is_inside);
  }
  tn_ref pixel = point_at_pixel(t, along, is_inside);
  bool skips = t->node->attributes.skips_padding || t->node->op == TN_OP_WINOGRAD_CONV;
  tn_lower_if(l, skips ? is_inside : tn_loop_bits(l->b, TN_BOOL, true));
  int lanes = REGISTERS * l->options->target->machine.vector_bytes / (int)sizeof(float);
  while (lanes > TN_PANEL_WIDTH && lanes / 2 >= filters->value) lanes /= 2;
  const tn_dim *group = tn_lower_for_all(l, groups);
  pixel = tn_loop_offset(l->b, pixel, tn_lower_dim(l, tn_dim_mul(group, channels_in_group(t))),
                         sizeof(float));
  for (tn_sweep s = tn_sweep_all(filters, lanes); tn_sweep_next(l, &s);) {
    const tn_dim *filter = tn_dim_add(tn_dim_mul(group, filters), s.index);
    weight[t->operands.weights->type.rank - 1] = filter;
    add_tap(t, pixel, weight, place_of_result(t, results[0], results[1], filter));
  }
  for (int open = 0; open < 7; open++) tn_lower_end(l);
}

// ---- The transforms

static void point_at_window(const tile *t, block *pointers) {
  tn_lowering *l = t->l;
  coordinate lines[2][TN_MAX_WINOGRAD_SPAN] = {0};
  for (int axis = 0; axis < 2; axis++)
    for (int k = 0; k < t->w[axis].span; k++)
      lines[axis][k] = locate_operand(t, axis, tn_number(l, k));
  for (int i = 0; i < t->w[0].span; i++)
    for (int j = 0; j < t->w[1].span; j++)
      pointers->at[i][j] = point_at_pixel(
          t, (const tn_dim *[]){t->slice, lines[0][i].position, lines[1][j].position},
          tn_loop_binary(l->b, TN_LOOP_AND, lines[0][i].is_inside, lines[1][j].is_inside));
}

// In columns. The hardware does not follow the short runs of a task's rows.
static int prefetch_distance(const tile *t, const tn_value *images) {
  int64_t period = t->w[1].size * t->w[1].dilation;
  int64_t bytes = period * channels_of(images)->value * (int64_t)sizeof(float);
  return (int)(period * ((TN_WINOGRAD_BYTES_AHEAD + bytes - 1) / bytes));
}

// The columns that a later tile adds to its neighbour's.
static void prefetch_row(const tile *t, const tn_ref *pixels, const tn_dim *channel) {
  tn_lowering *l = t->l;
  const tn_value *x = t->operands.x;
  const tn_dim *stride = tn_stride_of(l->frame, x, x->type.rank - 2);
  if (!stride) return;
  tn_ref ahead = tn_lower_dim(l, tn_dim_add(tn_lower_first_lane(l, tn_lower_in_lanes(l, channel)),
                                            tn_dim_scale(stride, prefetch_distance(t, x))));
  for (int j = t->w[1].taps - 1; j < t->w[1].span; j++)
    tn_loop_prefetch_near(l->b, tn_loop_offset(l->b, pixels[j], ahead, sizeof(float)));
}

void tn_transform_input(const tile *t) {
  tn_lowering *l = t->l;
  const tn_winograd *w = t->w;
  bool is_guarded = t->operands.gains;
  block pointers = {0};
  point_at_window(t, &pointers);
  energies totals;
  for (int k = 0; k < WINDOW_PARTS; k++)
    totals[k] = tn_loop_variable(l->b, zeros(l->b, TN_PANEL_WIDTH));

  for (tn_sweep s = tn_sweep_all(channels_of(t->operands.x), TN_PANEL_WIDTH);
       tn_sweep_next(l, &s);) {
    block half = {0};
    block whole = {0};
    energies squares = {0};
    for (int i = 0; i < w[0].span; i++) {
      tn_ref line[TN_MAX_WINOGRAD_SPAN] = {0};
      for (int j = 0; j < w[1].span; j++) {
        line[j] = tn_lower_load(l, TN_F32, pointers.at[i][j], s.index);
        if (is_guarded) add_square(l->b, &squares[part_of(t, i, j)], line[j]);
      }
      prefetch_row(t, pointers.at[i], s.index);
      spread_line(l, &w[1], line, i, &half);
    }
    if (is_guarded) add_by_gain(t, s.index, squares, totals);
    for (int j = 0; j < w[1].span; j++) {
      spread_line(l, &w[0], half.at[j], j, &whole);
      for (int i = 0; i < w[0].span; i++)
        tn_lower_store(l, t->planes, in_plane(t, i, j, s.index), whole.at[i][j]);
    }
  }
  if (is_guarded) mark_if_outlier(t, totals);
}

static void transform_sums(const tile *t) {
  tn_lowering *l = t->l;
  const tn_winograd *w = t->w;
  const tn_dim *filters = channels_of(tn_node_result(t->node)),
               *width = tn_number(l, TN_PANEL_WIDTH);
  // Planes in scratch memory are whole vectors.
  if (!t->operands.sums) filters = tn_dim_mul(tn_dim_ceil_div(filters, width), width);
  for (tn_sweep s = tn_sweep_all(filters, TN_PANEL_WIDTH); tn_sweep_next(l, &s);) {
    block half = {0};
    block whole = {0};
    for (int i = 0; i < w[0].span; i++) {
      tn_ref line[TN_MAX_WINOGRAD_SPAN] = {0};
      for (int j = 0; j < w[1].span; j++)
        line[j] = tn_lower_load(l, TN_F32, t->planes, in_plane(t, i, j, s.index));
      gather_line(l, &w[1], line, i, &half);
    }
    l->lanes.mask = 0;  // The results have room for every lane.
    for (int j = 0; j < w[1].size; j++) {
      gather_line(l, &w[0], half.at[j], j, &whole);
      for (int i = 0; i < w[0].size; i++)
        tn_lower_store(l, tn_lower_scratch(l, t->results),
                       place_of_result(t, tn_number(l, i), tn_number(l, j), s.index),
                       whole.at[i][j]);
    }
  }
}

static void store_results(const tile *t) {
  tn_lowering *l = t->l;
  const tn_value *result = tn_node_result(t->node);
  const tn_dim *along[3] = {t->slice}, *k[2], *index[TN_MAX_RANK] = {t->image};
  for (int axis = 0; axis < 2; axis++) {
    k[axis] = for_each_result(t, axis);
    along[1 + axis] =
        tn_lower_named(l, tn_winograd_extent(&result->type, axis), position_of(t, axis, k[axis]));
  }
  fill_in(result, along, index + 1);
  int lanes = tn_epilogue_width(l->frame, channels_of(result), 2 * TN_PANEL_WIDTH);
  l->lookahead = (tn_lookahead){along[2], .steps = prefetch_distance(t, result)};
  for (tn_sweep s = tn_sweep_all(channels_of(result), lanes); tn_sweep_next(l, &s);) {
    index[result->type.rank - 1] = s.index;
    tn_lower_epilogue(l, t->node, index,
                      tn_lower_load(l, TN_F32, tn_lower_scratch(l, t->results),
                                    place_of_result(t, k[0], k[1], s.index)));
  }
  l->lookahead.index = NULL;
  tn_lower_end(l);
  tn_lower_end(l);
}

void tn_transform_output(const tile *t, const tn_dim *has_planes) {
  tn_lowering *l = t->l;
  if (t->operands.weights) {
    tn_ref first = tn_loop_variable(l->b, tn_loop_float(l->b, TN_F32, NAN));
    tn_lower_if(l, tn_lower_condition(l, has_planes));
    tn_loop_set(l->b, first, tn_loop_load(l->b, TN_F32, 1, t->planes, 0));
    tn_lower_end(l);
    first = tn_loop_get(l->b, first);
    tn_lower_if(l, tn_loop_binary(l->b, TN_LOOP_NE, first, first));
    convolve_directly(t);
    tn_lower_else(l);
  }
  transform_sums(t);
  if (t->operands.weights) tn_lower_end(l);
  store_results(t);
}
