// The online softmax of a task's rows.
#include <float.h>
#include <math.h>

#include "codegen/attention/attention.h"
#include "codegen/math/math.h"
#include "ir/analysis/index_map.h"

typedef tn_attention attention;

// ---- Rows

static tn_ref number(const attention *a, double value) {
  return tn_loop_float(a->l->b, TN_F32, value);
}

static tn_ref load_figure(const attention *a, int figure) {
  return tn_lower_load(a->l, TN_F32, a->figures[figure], a->row);
}

static void store_figure(const attention *a, int figure, tn_ref value) {
  tn_lower_store(a->l, a->figures[figure], a->row, value);
}

static tn_ref exponential(const attention *a, tn_ref x) {
  return tn_math_decay(a->l->b, a->l->options->target, x);
}

// So that keys which are all hidden so far get the weight 0, and not NaN.
static tn_ref finite_peak(const attention *a, tn_ref peak) {
  return tn_loop_binary(a->l->b, TN_LOOP_MAX, peak, number(a, -FLT_MAX));
}

// A row that is cleared in the end must keep finite sums. Its total still turns NaN.
static tn_ref for_sums(const attention *a, tn_ref weight) {
  return a->form.clears_nan ? tn_loop_binary(a->l->b, TN_LOOP_MAX, number(a, 0), weight) : weight;
}

void tn_for_each_query(attention *a) {
  int row_axis = a->box.rank - 2;
  a->row = tn_lower_for_all(a->l, a->box.size[row_axis]);
  for (int axis = 0; axis < a->box.rank; axis++) a->index[axis] = a->box.origin[axis];
  a->index[row_axis] = tn_dim_add(a->index[row_axis], a->row);
}

tn_ref tn_query_element(attention *a, const tn_value *value) {
  const tn_dim *read[TN_MAX_RANK];
  tn_index_broadcast(&value->type, a->index, read);
  return tn_lower_element(a->l, value, read);
}

static tn_sweep sweep_keys(const attention *a) {
  return tn_sweep_all(a->key_count, tn_sweep_lanes(a->l->options, a->box.size[a->box.rank - 1]));
}

static tn_ref score_at(attention *a, const tn_sweep *s) {
  a->index[a->box.rank - 1] = tn_dim_add(a->first_key, s->index);
  return tn_lower_element(a->l, a->form.scores, a->index);
}

// In the active lanes.
static void fold_into(const attention *a, tn_ref variable, tn_loop_op op, tn_ref x) {
  tn_loop_builder *b = a->l->b;
  tn_ref before = tn_loop_get(b, variable), after = tn_loop_binary(b, op, before, x);
  tn_loop_set(b, variable,
              a->l->lanes.mask ? tn_loop_select(b, a->l->lanes.mask, after, before) : after);
}

// ---- One block of keys. Each step goes through all the rows, so that none waits for its own
// total.

// A NaN is passed over here, and shows in the total.
static void raise_peaks(attention *a) {
  tn_lowering *l = a->l;
  tn_for_each_query(a);
  tn_ref before = load_figure(a, TN_ROW_PEAK);
  tn_sweep s = sweep_keys(a);
  tn_ref peaks = tn_loop_variable(l->b, tn_loop_splat(l->b, before, s.lanes));
  while (tn_sweep_next(l, &s)) fold_into(a, peaks, TN_LOOP_MAX, score_at(a, &s));
  tn_ref peak = tn_loop_fold_lanes(l->b, TN_LOOP_MAX, tn_loop_get(l->b, peaks));
  store_figure(a, TN_ROW_PEAK, peak);
  store_figure(a, TN_ROW_DECAY,
               tn_loop_binary(l->b, TN_LOOP_SUB, finite_peak(a, before), finite_peak(a, peak)));
  tn_lower_end(l);
}

static void decay_earlier_blocks(attention *a) {
  tn_lowering *l = a->l;
  tn_lower_if(l, tn_lower_condition(l, tn_dim_lt(tn_number(l, 0), a->first_key)));
  for (tn_sweep s = tn_sweep_all(a->box.size[a->box.rank - 2], TN_PANEL_WIDTH);
       tn_sweep_next(l, &s);) {
    a->row = s.index;
    tn_ref decay = exponential(a, load_figure(a, TN_ROW_DECAY));
    store_figure(a, TN_ROW_TOTAL,
                 tn_loop_binary(l->b, TN_LOOP_MUL, load_figure(a, TN_ROW_TOTAL), decay));
    store_figure(a, TN_ROW_DECAY, for_sums(a, decay));
  }
  tn_for_each_query(a);
  tn_gemm_scale_row(a->gemm, &a->sums, a->row, load_figure(a, TN_ROW_DECAY));
  tn_lower_end(l);
  tn_lower_end(l);
}

static void prefetch_floats(tn_lowering *l, tn_ref start, const tn_dim *count) {
  const tn_dim *line =
      tn_lower_for_all(l, tn_dim_ceil_div(count, tn_number(l, TN_CACHE_LINE / sizeof(float))));
  tn_loop_prefetch_near(l->b, tn_loop_offset(l->b, start, tn_lower_dim(l, line), TN_CACHE_LINE));
  tn_lower_end(l);
}

// The products of a batch would wait for each head's operands, and memory is idle meanwhile. So
// each query fetches one key's worth of the panels that follow this head's, and a query of the next
// task.
static void prefetch_operands(const attention *a) {
  tn_lowering *l = a->l;
  const tn_dim *origin[TN_MAX_RANK], *row[TN_MAX_RANK];
  for (int axis = 0; axis < TN_MAX_RANK; axis++) origin[axis] = row[axis] = tn_number(l, 0);
  const tn_contraction *keys = &a->scoring, *values = a->gemm->products;
  for (int k = 0; k < 2; k++) {
    const tn_contraction *c = k ? values : keys;
    const tn_dim *width = k ? c->columns : c->depth;
    if (c->packs_panels || c->panel_dtype != TN_F32) continue;
    const tn_dim *panels = tn_dim_ceil_div(c->columns, tn_number(l, TN_PANEL_WIDTH));
    tn_location next = tn_contraction_panels(c, origin);
    next.position = tn_dim_add(tn_dim_add(next.position, tn_dim_mul(panels, tn_panel_stride(c))),
                               tn_dim_mul(a->index[a->box.rank - 2], width));
    prefetch_floats(l, tn_lower_address(l, TN_F32, next), width);
  }
  if (keys->interleaved.terms) return;
  row[keys->rows.rank - 1] = tn_dim_add(a->row, a->plan->mc);
  tn_location query = tn_contraction_left(keys, origin, row, origin, origin[0]).location;
  prefetch_floats(l, tn_lower_address(l, TN_F32, query), keys->depth);
}

// The weights take the place of the scores.
static void exponentiate(attention *a) {
  tn_lowering *l = a->l;
  tn_for_each_query(a);
  prefetch_operands(a);
  tn_ref peak = finite_peak(a, load_figure(a, TN_ROW_PEAK));
  tn_sweep s = sweep_keys(a);
  tn_ref totals = tn_loop_variable(l->b, tn_loop_splat(l->b, number(a, 0), s.lanes));
  while (tn_sweep_next(l, &s)) {
    tn_ref weights = exponential(a, tn_loop_binary(l->b, TN_LOOP_SUB, score_at(a, &s), peak));
    fold_into(a, totals, TN_LOOP_ADD, weights);
    tn_lower_store_result(l, a->index, for_sums(a, weights));
  }
  tn_ref total = tn_loop_fold_lanes(l->b, TN_LOOP_ADD, tn_loop_get(l->b, totals));
  store_figure(a, TN_ROW_TOTAL,
               tn_loop_binary(l->b, TN_LOOP_ADD, load_figure(a, TN_ROW_TOTAL), total));
  tn_lower_end(l);
}

void tn_weigh_keys(attention *a) {
  raise_peaks(a);
  decay_earlier_blocks(a);
  exponentiate(a);
}

// ---- Before the first block, and after the last

static void reserve_state(attention *a, const tn_dim *rows) {
  tn_lowering *l = a->l;
  const tn_dim *start = l->scratch_used;
  for (int k = 0; k < TN_ROW_FIGURES; k++) {
    a->figures[k] = tn_lower_scratch(l, tn_reserve_scratch(l, tn_dim_scale(rows, sizeof(float))));
    if (k == 0) a->figure_bytes = tn_dim_sub(l->scratch_used, start);
  }
  a->sums = tn_reserve_sums(a->gemm, rows);
  a->state_bytes = tn_dim_sub(l->scratch_used, start);
}

void tn_start_softmax(attention *a, const tn_dim *rows) {
  reserve_state(a, rows);
  tn_for_each_query(a);
  store_figure(a, TN_ROW_PEAK,
               a->form.floor ? tn_query_element(a, a->form.floor) : number(a, -INFINITY));
  store_figure(a, TN_ROW_TOTAL, number(a, 0));
  if (a->form.block_mask || a->plan->split) tn_gemm_scale_row(a->gemm, &a->sums, a->row, 0);
  tn_lower_end(a->l);
}

void tn_finish_softmax(attention *a) {
  tn_lowering *l = a->l;
  tn_loop_builder *b = l->b;
  tn_for_each_query(a);
  tn_ref peak = load_figure(a, TN_ROW_PEAK);
  tn_ref total = tn_loop_select(b, tn_loop_binary(b, TN_LOOP_EQ, peak, number(a, -INFINITY)),
                                number(a, NAN), load_figure(a, TN_ROW_TOTAL));
  tn_lower_remember(l, a->form.peak, NULL, peak);
  tn_lower_remember(l, a->form.sum, NULL, total);
  tn_ref factor = tn_query_element(a, a->form.factor);
  if (a->form.divides) factor = tn_loop_binary(b, TN_LOOP_DIV, number(a, 1), factor);
  tn_ref has_keys = tn_lower_condition(l, tn_dim_lt(tn_number(l, 0), a->box.size[a->box.rank - 1]));
  tn_gemm_scale_row(a->gemm, &a->sums, a->row,
                    tn_loop_select(b, has_keys, for_sums(a, factor), number(a, 0)));
  tn_lower_end(l);
}

// ---- Parts of the keys

// The figures of that number, or for TN_ROW_FIGURES the sums.
static tn_ref within_state(const attention *a, tn_ref state, int figure) {
  return tn_loop_offset(a->l->b, state, tn_lower_dim(a->l, tn_dim_scale(a->figure_bytes, figure)),
                        1);
}

void tn_share_part(const attention *a, tn_ref shared) {
  tn_lowering *l = a->l;
  const tn_dim *floats = tn_dim_div(a->state_bytes, tn_number(l, sizeof(float)));
  for (tn_sweep s = tn_sweep_all(floats, TN_PANEL_WIDTH); tn_sweep_next(l, &s);)
    tn_lower_store(l, shared, s.index, tn_lower_load(l, TN_F32, a->figures[0], s.index));
}

static tn_ref figure_of_part(const attention *a, tn_ref state, int figure) {
  return tn_lower_load(a->l, TN_F32, within_state(a, state, figure), a->row);
}

// Each part is scaled down from its own peak to the highest.
void tn_join_parts(attention *a, const tn_parts *p) {
  tn_lowering *l = a->l;
  tn_loop_builder *b = l->b;
  tn_for_each_query(a);
  tn_ref state = tn_for_each_part(p);
  store_figure(a, TN_ROW_PEAK,
               tn_loop_binary(b, TN_LOOP_MAX, load_figure(a, TN_ROW_PEAK),
                              figure_of_part(a, state, TN_ROW_PEAK)));
  tn_lower_end(l);
  tn_ref peak = finite_peak(a, load_figure(a, TN_ROW_PEAK));
  state = tn_for_each_part(p);
  tn_ref decay = exponential(
      a,
      tn_loop_binary(b, TN_LOOP_SUB, finite_peak(a, figure_of_part(a, state, TN_ROW_PEAK)), peak));
  store_figure(
      a, TN_ROW_TOTAL,
      tn_loop_fma(b, figure_of_part(a, state, TN_ROW_TOTAL), decay, load_figure(a, TN_ROW_TOTAL)));
  tn_gemm_add_row(a->gemm, &a->sums, a->row, within_state(a, state, TN_ROW_FIGURES),
                  for_sums(a, decay));
  tn_lower_end(l);
  tn_lower_end(l);
}
