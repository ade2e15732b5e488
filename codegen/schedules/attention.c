// For a chain of a product, a softmax and a product: the online softmax of Milakov and Gimelshein,
// as in FlashAttention. A task takes `mc` rows through the keys, `kc` at a time:
//
//   scores = the first product, for these keys
//   peak   = the largest score so far;  what was summed under a lower peak is scaled down
//   sums  += exp(scores - peak) times these values
//
// The softmax's factor is applied last, to the sums. So a task's memory does not grow with the
// keys. Under a block mask, each step takes only the keys from the first to the last that one of
// the rows wants, and a step with none is left out.
//
// One token has too few rows to keep threads busy, so its steps are also cut into parts, as in
// Flash-Decoding. The sizes alone decide where, so the number of threads changes no bit.
#include <float.h>
#include <math.h>

#include "codegen/gemm/macrokernel.h"
#include "codegen/math/math.h"
#include "codegen/schedules/stages.h"
#include "ir/analysis/index_map.h"
#include "ir/analysis/softmax.h"
#include "ir/graph/kv_cache.h"

enum { SCORES, SOFTMAX, SUMS, STAGES };
enum { PEAK, TOTAL, DECAY, FIGURES };  // Of each row.

typedef struct attention {
  tn_lowering *l;
  const tn_plan *plan;
  tn_softmax_form form;
  const tn_type *scores;
  tn_box box;  // Of the scores: the task's rows, and every key.
  tn_gemm *gemm;
  // The rows' state is a stretch of scratch memory: the figures, and then the sums.
  const tn_dim *state_bytes, *figure_bytes;
  tn_ref figures[FIGURES];
  tn_partial_sums sums;
  tn_ref wanted;                        // Under a block mask: its bools for any of the rows.
  const tn_dim *first_key, *key_count;  // Of this step.
  const tn_dim *row;                    // Within the box,
  const tn_dim *index[TN_MAX_RANK];     // and in the scores.
} attention;

static bool match(const tn_frame *chain, tn_softmax_form *form) {
  const tn_node_list *stages = &chain->body.nodes;
  if (chain->node->op != TN_OP_CHAIN || stages->count != STAGES ||
      stages->items[SOFTMAX]->op != TN_OP_FUSED)
    return false;
  const tn_node *first = tn_kernel_product(stages->items[SCORES]),
                *last = tn_kernel_product(stages->items[SUMS]);
  const tn_value *scores = tn_node_result(stages->items[SCORES]),
                 *weights = tn_node_result(stages->items[SOFTMAX]);
  if (!first || !last || first->op != TN_OP_MATMUL || last->op != TN_OP_MATMUL ||
      last->attributes.interleaved || scores->type.dtype != TN_F32 ||
      tn_node_input(last, 0) != tn_inner_input(stages->items[SUMS], weights))
    return false;
  tn_type rows = tn_node_result(last)->type;  // No batch axis may be broadcast.
  rows.dims[rows.rank - 1] = weights->type.dims[rows.rank - 1];
  tn_kernel_body body = tn_kernel_body_of((const tn_node *const *)&stages->items[SOFTMAX]);
  return tn_type_same_shape(&rows, &weights->type) &&
         tn_match_softmax(&body, tn_inner_input(stages->items[SOFTMAX], scores), form);
}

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

static void for_each_row(attention *a) {
  int row_axis = a->box.rank - 2;
  a->row = tn_lower_for_all(a->l, a->box.size[row_axis]);
  for (int axis = 0; axis < a->box.rank; axis++) a->index[axis] = a->box.origin[axis];
  a->index[row_axis] = tn_dim_add(a->index[row_axis], a->row);
}

static tn_ref row_element(attention *a, const tn_value *value) {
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
  for_each_row(a);
  tn_ref before = load_figure(a, PEAK);
  tn_sweep s = sweep_keys(a);
  tn_ref peaks = tn_loop_variable(l->b, tn_loop_splat(l->b, before, s.lanes));
  while (tn_sweep_next(l, &s)) fold_into(a, peaks, TN_LOOP_MAX, score_at(a, &s));
  tn_ref peak = tn_loop_fold_lanes(l->b, TN_LOOP_MAX, tn_loop_get(l->b, peaks));
  store_figure(a, PEAK, peak);
  store_figure(a, DECAY,
               tn_loop_binary(l->b, TN_LOOP_SUB, finite_peak(a, before), finite_peak(a, peak)));
  tn_lower_end(l);
}

static void decay_earlier_blocks(attention *a) {
  tn_lowering *l = a->l;
  tn_lower_if(l, tn_lower_condition(l, tn_dim_lt(tn_number(l, 0), a->first_key)));
  for (tn_sweep s = tn_sweep_all(a->box.size[a->box.rank - 2], TN_PANEL_WIDTH);
       tn_sweep_next(l, &s);) {
    a->row = s.index;
    tn_ref decay = exponential(a, load_figure(a, DECAY));
    store_figure(a, TOTAL, tn_loop_binary(l->b, TN_LOOP_MUL, load_figure(a, TOTAL), decay));
    store_figure(a, DECAY, for_sums(a, decay));
  }
  for_each_row(a);
  tn_gemm_scale_row(a->gemm, &a->sums, a->row, load_figure(a, DECAY));
  tn_lower_end(l);
  tn_lower_end(l);
}

// The weights take the place of the scores.
static void weigh_keys(attention *a) {
  tn_lowering *l = a->l;
  for_each_row(a);
  tn_ref peak = finite_peak(a, load_figure(a, PEAK));
  tn_sweep s = sweep_keys(a);
  tn_ref totals = tn_loop_variable(l->b, tn_loop_splat(l->b, number(a, 0), s.lanes));
  while (tn_sweep_next(l, &s)) {
    tn_ref weights = exponential(a, tn_loop_binary(l->b, TN_LOOP_SUB, score_at(a, &s), peak));
    fold_into(a, totals, TN_LOOP_ADD, weights);
    tn_lower_store_result(l, a->index, for_sums(a, weights));
  }
  tn_ref total = tn_loop_fold_lanes(l->b, TN_LOOP_ADD, tn_loop_get(l->b, totals));
  store_figure(a, TOTAL, tn_loop_binary(l->b, TN_LOOP_ADD, load_figure(a, TOTAL), total));
  tn_lower_end(l);
}

// ---- Block masks

static const tn_dim *mask_block_size(const attention *a) {
  return a->form.block_mask->attributes.sizes.items[0];
}

static const tn_dim *mask_block_count(const attention *a) {
  return tn_dim_ceil_div(a->box.size[a->box.rank - 1], mask_block_size(a));
}

static void find_wanted_blocks(attention *a) {
  tn_lowering *l = a->l;
  const tn_value *blocks = tn_node_input(a->form.block_mask, 1);
  const tn_dim *count = mask_block_count(a);
  a->wanted = tn_lower_scratch(l, tn_reserve_scratch(l, count));
  for (tn_sweep s = tn_sweep_all(count, TN_PANEL_WIDTH); tn_sweep_next(l, &s);) {
    tn_ref any =
        tn_loop_variable(l->b, tn_loop_splat(l->b, tn_loop_bits(l->b, TN_BOOL, 0), s.lanes));
    for_each_row(a);
    a->index[a->box.rank - 1] = s.index;
    tn_loop_set(l->b, any,
                tn_loop_binary(l->b, TN_LOOP_OR, tn_loop_get(l->b, any), row_element(a, blocks)));
    tn_lower_end(l);
    tn_lower_store(l, a->wanted, s.index, tn_loop_get(l->b, any));
  }
}

// Narrows the keys from `*begin` to `*end` to those that are wanted, in whole tiles. They may end
// before they begin.
static void narrow_to_wanted(const attention *a, const tn_dim **begin, const tn_dim **end) {
  tn_lowering *l = a->l;
  tn_loop_builder *b = l->b;
  const tn_dim *size = mask_block_size(a), *count = mask_block_count(a),
               *bound = tn_dim_offset(count, 1);
  tn_ref first = tn_loop_variable(b, tn_lower_dim(l, count)),
         after = tn_loop_variable(b, tn_loop_int(b, 0));
  const tn_dim *block =
      tn_lower_for(l, count, tn_dim_div(*begin, size), tn_dim_ceil_div(*end, size));
  tn_lower_if(l, tn_lower_load(l, TN_BOOL, a->wanted, block));
  tn_loop_set(b, first,
              tn_loop_binary(b, TN_LOOP_MIN, tn_loop_get(b, first), tn_lower_dim(l, block)));
  tn_loop_set(b, after, tn_lower_dim(l, tn_dim_offset(block, 1)));
  tn_lower_end(l);
  tn_lower_end(l);
  const tn_dim *low = tn_dim_mul(tn_lower_counter(l, bound, tn_loop_get(b, first)), size);
  const tn_dim *high = tn_dim_mul(tn_lower_counter(l, bound, tn_loop_get(b, after)), size);
  int columns = a->plan->stages.items[0].nr;
  const tn_dim *keys = tn_dim_offset(a->box.size[a->box.rank - 1], 1);
  const tn_dim *tile =
      tn_lower_named(l, keys, tn_dim_div(tn_dim_max(low, *begin), tn_number(l, columns)));
  *begin = tn_dim_scale(tile, columns);
  high = tn_dim_scale(tn_dim_ceil_div(high, tn_number(l, TN_PANEL_WIDTH)), TN_PANEL_WIDTH);
  *end = tn_lower_named(l, keys, tn_dim_min(high, *end));
}

// ---- Parts of the keys

// How the steps are dealt out to the tasks that have the same rows.
typedef struct parts {
  const tn_dim *count;
  const tn_dim *steps;      // Of each.
  const tn_dim *row_tasks;  // Part p of row task t is task p * row_tasks + t.
} parts;

static parts split_steps(const attention *a, const tn_dim *steps, const tn_dim *row_tasks) {
  const tn_dim *one = tn_number(a->l, 1);
  if (!a->plan->split) return (parts){one, steps, row_tasks};
  const tn_dim *most = tn_dim_div(tn_number(a->l, a->plan->split), tn_dim_max(row_tasks, one));
  const tn_dim *each = tn_dim_ceil_div(steps, tn_dim_max(most, one));
  return (parts){tn_dim_ceil_div(steps, each), each, row_tasks};
}

static tn_ref shared_state(const attention *a, const tn_dim *task) {
  tn_lowering *l = a->l;
  return tn_loop_offset(l->b, tn_lower_argument(l, (tn_argument){.kind = TN_ARGUMENT_SHARED}),
                        tn_lower_dim(l, tn_dim_mul(task, a->state_bytes)), 1);
}

// The figures of that number, or for FIGURES the sums.
static tn_ref within_state(const attention *a, tn_ref state, int figure) {
  return tn_loop_offset(a->l->b, state, tn_lower_dim(a->l, tn_dim_scale(a->figure_bytes, figure)),
                        1);
}

static void share_state(const attention *a, const tn_dim *task) {
  tn_lowering *l = a->l;
  tn_ref shared = shared_state(a, task);
  const tn_dim *floats = tn_dim_div(a->state_bytes, tn_number(l, sizeof(float)));
  for (tn_sweep s = tn_sweep_all(floats, TN_PANEL_WIDTH); tn_sweep_next(l, &s);)
    tn_lower_store(l, shared, s.index, tn_lower_load(l, TN_F32, a->figures[0], s.index));
}

// Opens a loop over the parts of these rows, and returns the state of one.
static tn_ref for_each_part(const attention *a, const parts *p, const tn_dim *row_task) {
  const tn_dim *part = tn_lower_for_all(a->l, p->count);
  return shared_state(a, tn_dim_add(tn_dim_mul(part, p->row_tasks), row_task));
}

static tn_ref figure_of_part(const attention *a, tn_ref state, int figure) {
  return tn_lower_load(a->l, TN_F32, within_state(a, state, figure), a->row);
}

// Each part is scaled down from its own peak to the highest.
static void join_parts(attention *a, const parts *p, const tn_dim *row_task) {
  tn_lowering *l = a->l;
  tn_loop_builder *b = l->b;
  for_each_row(a);
  tn_ref state = for_each_part(a, p, row_task);
  store_figure(
      a, PEAK,
      tn_loop_binary(b, TN_LOOP_MAX, load_figure(a, PEAK), figure_of_part(a, state, PEAK)));
  tn_lower_end(l);
  tn_ref peak = finite_peak(a, load_figure(a, PEAK));
  state = for_each_part(a, p, row_task);
  tn_ref decay = exponential(
      a, tn_loop_binary(b, TN_LOOP_SUB, finite_peak(a, figure_of_part(a, state, PEAK)), peak));
  store_figure(a, TOTAL,
               tn_loop_fma(b, figure_of_part(a, state, TOTAL), decay, load_figure(a, TOTAL)));
  tn_gemm_add_row(a->gemm, &a->sums, a->row, within_state(a, state, FIGURES), for_sums(a, decay));
  tn_lower_end(l);
  tn_lower_end(l);
}

// ---- One task

static void reserve_state(attention *a, const tn_dim *rows) {
  tn_lowering *l = a->l;
  const tn_dim *start = l->scratch_used;
  for (int k = 0; k < FIGURES; k++) {
    a->figures[k] = tn_lower_scratch(l, tn_reserve_scratch(l, tn_dim_scale(rows, sizeof(float))));
    if (k == 0) a->figure_bytes = tn_dim_sub(l->scratch_used, start);
  }
  a->sums = tn_reserve_sums(a->gemm, rows);
  a->state_bytes = tn_dim_sub(l->scratch_used, start);
}

static void start_rows(attention *a) {
  for_each_row(a);
  store_figure(a, PEAK, a->form.floor ? row_element(a, a->form.floor) : number(a, -INFINITY));
  store_figure(a, TOTAL, number(a, 0));
  if (a->form.block_mask || a->plan->split) tn_gemm_scale_row(a->gemm, &a->sums, a->row, 0);
  tn_lower_end(a->l);
}

static void apply_factors(attention *a) {
  tn_lowering *l = a->l;
  tn_loop_builder *b = l->b;
  for_each_row(a);
  tn_ref peak = load_figure(a, PEAK);
  tn_ref total = tn_loop_select(b, tn_loop_binary(b, TN_LOOP_EQ, peak, number(a, -INFINITY)),
                                number(a, NAN), load_figure(a, TOTAL));
  tn_lower_remember(l, a->form.peak, NULL, peak);
  tn_lower_remember(l, a->form.sum, NULL, total);
  tn_ref factor = row_element(a, a->form.factor);
  if (a->form.divides) factor = tn_loop_binary(b, TN_LOOP_DIV, number(a, 1), factor);
  tn_ref has_keys = tn_lower_condition(l, tn_dim_lt(tn_number(l, 0), a->box.size[a->box.rank - 1]));
  tn_gemm_scale_row(a->gemm, &a->sums, a->row,
                    tn_loop_select(b, has_keys, for_sums(a, factor), number(a, 0)));
  tn_lower_end(l);
}

// The box of the scores that the keys from `first` on take.
static tn_box block_of(const tn_box *rows, const tn_dim *first, const tn_dim *count) {
  tn_box block = *rows;
  block.origin[block.rank - 1] = first;
  block.size[block.rank - 1] = count;
  return block;
}

// The three stages share one buffer.
static tn_frame **frames_for(tn_arena *arena, const tn_frame *chain, const tn_dim *offset,
                             const tn_box *block, const tn_dim **bytes) {
  tn_view view =
      tn_passing_view(offset, tn_node_result(chain->body.nodes.items[SCORES]), block, bytes);
  return tn_stage_frames(arena, chain, (tn_view[]){view, view});
}

// `block` is the box of the scores that there is room for, at `offset`.
static void take_step(attention a, const tn_frame *chain, const tn_box *sums, tn_box block,
                      const tn_dim *offset, const tn_dim *step) {
  tn_lowering *l = a.l;
  const tn_plan *products = a.plan->stages.items;
  const tn_dim *kc = a.plan->kc, *keys = a.box.size[a.box.rank - 1], *bytes;
  const tn_dim *begin = tn_dim_mul(step, kc), *end = tn_dim_min(tn_dim_add(begin, kc), keys);
  if (a.form.block_mask) {
    narrow_to_wanted(&a, &begin, &end);
    tn_lower_if(l, tn_lower_condition(l, tn_dim_lt(begin, end)));
  }
  a.first_key = block.origin[block.rank - 1] = begin;
  a.key_count = tn_lower_named(l, tn_dim_offset(kc, 1), tn_dim_sub(end, begin));
  tn_frame **frames = frames_for(l->arena, chain, offset, &block, &bytes);
  tn_box scores = block_of(sums, begin, a.key_count);
  tn_emit_stage(l, frames[SCORES], &products[0], &scores);
  tn_lower_enter(l, frames[SOFTMAX]);
  a.gemm = tn_gemm_begin(l, frames[SUMS], &products[1], sums);
  raise_peaks(&a);
  decay_earlier_blocks(&a);
  weigh_keys(&a);
  tn_gemm_accumulate(a.gemm, &a.sums, begin, end);
  if (a.form.block_mask) tn_lower_end(l);
}

static void emit(tn_lowering *l, const tn_plan *plan, const tn_box *whole) {
  const tn_frame *chain = l->frame;
  const tn_node_list *stages = &chain->body.nodes;
  attention a = {l, plan, .scores = &tn_node_result(stages->items[SCORES])->type};
  match(chain, &a.form);
  int last = whole->rank - 1;
  const tn_dim *keys = a.scores->dims[last], *one = tn_number(l, 1), *bytes;
  const tn_dim *steps = tn_dim_max(tn_dim_ceil_div(keys, plan->kc), one);
  // The parts come first, so that the closing call has one task for each of the rest.
  const tn_dim *counts[1 + TN_MAX_RANK], *task[1 + TN_MAX_RANK];
  tn_count_stage_tasks(stages, plan->mc, counts + 1);
  parts p = split_steps(&a, steps, tn_dim_product(l->graph->dims, counts + 1, last));
  counts[0] = p.count;
  tn_lower_for_task_grid(l, counts, 1 + last, task);
  const tn_dim *row_task = tn_index_flatten(l->graph->dims, counts + 1, last, task + 1);
  tn_box rows = tn_stage_boxes(l->arena, stages, plan->mc, task + 1)[SUMS].box;
  tn_box sums = tn_clip_box(l, &rows, &tn_kernel_domain(chain->node)->type);
  a.box = block_of(&sums, tn_number(l, 0), keys);
  tn_box block = block_of(&rows, tn_number(l, 0), tn_dim_min(plan->kc, keys));
  const tn_dim *offset = l->scratch_used;
  tn_frame **frames = frames_for(l->arena, chain, offset, &block, &bytes);
  tn_reserve_scratch(l, bytes);
  a.gemm = tn_gemm_begin(l, frames[SUMS], &plan->stages.items[1], &sums);
  reserve_state(&a, rows.size[last - 1]);
  tn_lower_enter(l, frames[SOFTMAX]);
  start_rows(&a);

  const tn_dim *is_closing = NULL, *first = tn_number(l, 0), *after = steps;
  if (plan->split) {
    l->launch.closing_tasks = tn_dim_mul(tn_dim_lt(one, p.count), p.row_tasks);
    l->launch.shared_bytes =
        tn_dim_max(l->launch.shared_bytes, tn_dim_scale(a.state_bytes, plan->split));
    is_closing = tn_lower_counter(l, tn_number(l, 2),
                                  tn_lower_argument(l, (tn_argument){.kind = TN_ARGUMENT_CLOSING}));
    first = tn_dim_mul(task[0], p.steps);
    after = tn_dim_min(tn_dim_add(first, p.steps), steps);
    tn_lower_if(l, tn_lower_condition(l, tn_dim_eq(is_closing, one)));
    join_parts(&a, &p, row_task);
    tn_lower_else(l);
  }
  if (a.form.block_mask) find_wanted_blocks(&a);
  take_step(a, chain, &sums, block, offset, tn_lower_for(l, steps, first, after));
  tn_lower_end(l);
  tn_lower_enter(l, frames[SOFTMAX]);
  if (plan->split) {
    tn_lower_end(l);
    tn_lower_if(l, tn_lower_condition(l, tn_dim_lt(is_closing, tn_dim_lt(one, p.count))));
    share_state(&a, tn_dim_add(tn_dim_mul(task[0], p.row_tasks), row_task));
    tn_lower_else(l);
  }
  apply_factors(&a);
  tn_gemm_finish(a.gemm, &a.sums);
  if (plan->split) tn_lower_end(l);
  tn_lower_enter(l, chain);
  tn_lower_end(l);
}

// ---- Plans

static const tn_dim *keys_of(const tn_planning *p) {
  return tn_node_result(p->frame->body.nodes.items[SCORES])->type.dims[p->box.rank - 1];
}

static tn_cycles cost(tn_planning *p, const tn_plan *plan) {
  enum { OTHER_EFFORT = 5 };  // Two loads, a maximum, a sum and a store.
  tn_planner *planner = p->planner;
  const tn_dim *planned_rows = p->notes;
  double tasks = tn_likely_stage_tasks(p, planned_rows),
         keys = tn_likely_extent(planner, keys_of(p));
  double blocks = fmax(1, keys / (double)plan->kc->value),
         rows = tn_likely_count(planner, p->box.size, p->box.rank - 1);
  tn_cycles cycles = {.arithmetic = rows * keys * (tn_ops[TN_OP_EXP].cost + OTHER_EFFORT) /
                                    tn_fmas_per_cycle(&planner->machine),
                      .overhead = rows * blocks * TN_LOOP_CYCLES};
  tn_add_cycles(&cycles, plan->stages.items[0].cycles[planner->scenario], tasks * blocks);
  tn_add_cycles(&cycles, plan->stages.items[1].cycles[planner->scenario], tasks);
  return cycles;
}

// The products are planned for `rows`, of which `mc` is a multiple.
static void offer_rows(tn_planning *p, const tn_dim *rows, const tn_dim *mc, const tn_dim *when) {
  tn_plan plan = {.when = when, .mc = mc};
  const tn_node_list *stages = &p->frame->body.nodes;
  const tn_dim *bytes, *keys = keys_of(p);
  tn_box sums = tn_box_to_plan(&tn_stage_boxes(p->arena, stages, rows, NULL)[SUMS].box);
  tn_box scores = block_of(&sums, tn_planned_number(p, 0),
                           tn_dim_min(keys, tn_planned_number(p, TN_STAGE_COLUMNS)));
  tn_frame **frames = frames_for(p->arena, p->frame, tn_planned_number(p, 0), &scores, &bytes);
  TN_PUSH(p->arena, plan.stages, tn_plan_stage(p, frames[SCORES], &scores, true));
  TN_PUSH(p->arena, plan.stages, tn_plan_stage(p, frames[SUMS], &sums, false));
  const tn_plan *products = plan.stages.items;
  if (products[0].schedule != &tn_gemm_schedule || products[1].schedule != &tn_gemm_schedule ||
      tn_describe_contraction(frames[SUMS], &sums).packs_panels)
    return;
  int64_t unit = products[0].nr;
  while (unit % TN_DEPTH_BLOCK_UNIT) unit += products[0].nr;
  plan.kc =
      tn_planned_number(p, (tn_block_size(p->planner, TN_STAGE_COLUMNS) + unit - 1) / unit * unit);
  bool is_one_token =
      when || tn_dim_range(p->box.size[p->box.rank - 2]).high <= TN_MAX_SHARED_HEADS;
  if (is_one_token && tn_dim_range(keys).high > plan.kc->value) plan.split = TN_SPLIT_TASKS;
  p->notes = rows;
  tn_offer_plan(p, plan);
}

// Keys and values that do not stay in L2 are fetched for each task, which then takes more rows.
static const tn_dim *rows_in_task(const tn_planning *p, const tn_dim *rows) {
  const tn_node *first = tn_kernel_product(p->frame->body.nodes.items[SCORES]);
  int last = p->box.rank - 1;
  const tn_dim *terms = tn_dim_add(tn_node_input(first, 0)->type.dims[last], p->box.size[last]);
  const tn_dim *bytes = tn_dim_scale(tn_dim_mul(keys_of(p), terms), sizeof(float));
  return tn_dim_select(tn_dim_le(bytes, tn_planned_number(p, tn_l2_bytes(p->planner))), rows,
                       tn_dim_scale(rows, TN_LONG_STAGE_ROWS / TN_STAGE_ROWS));
}

static void offer(tn_planning *p) {
  tn_softmax_form form;
  if (!tn_may_optimize(p) || !match(p->frame, &form)) return;
  const tn_dim *rows = tn_planned_block(p, TN_STAGE_ROWS);
  offer_rows(p, rows, rows_in_task(p, rows), NULL);
  const tn_dim *few, *is_single = tn_has_single_token(p, &few);
  if (is_single) offer_rows(p, few, few, is_single);
}

const tn_schedule tn_attention_schedule = {"attention", offer, cost, emit, .walks_domain = true};
