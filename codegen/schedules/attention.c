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
// Flash-Decoding.
#include "codegen/attention/attention.h"

#include <math.h>

#include "codegen/schedules/stages.h"
#include "ir/analysis/index_map.h"
#include "ir/graph/kv_cache.h"

enum { SCORES, SOFTMAX, SUMS, STAGES };

typedef tn_attention attention;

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

// ---- One task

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
    tn_narrow_to_wanted(&a, &begin, &end);
    tn_lower_if(l, tn_lower_condition(l, tn_dim_lt(begin, end)));
  }
  a.first_key = block.origin[block.rank - 1] = begin;
  a.key_count = tn_lower_named(l, tn_dim_offset(kc, 1), tn_dim_sub(end, begin));
  tn_frame **frames = frames_for(l->arena, chain, offset, &block, &bytes);
  tn_box scores = block_of(sums, begin, a.key_count);
  tn_emit_stage(l, frames[SCORES], &products[0], &scores);
  tn_lower_enter(l, frames[SOFTMAX]);
  a.gemm = tn_gemm_begin(l, frames[SUMS], &products[1], sums);
  a.scoring = tn_describe_contraction(frames[SCORES], &scores);
  tn_weigh_keys(&a);
  tn_gemm_accumulate(a.gemm, &a.sums, begin, end);
  if (a.form.block_mask) tn_lower_end(l);
}

static void emit(tn_lowering *l, const tn_plan *plan, const tn_box *whole) {
  const tn_frame *chain = l->frame;
  const tn_node_list *stages = &chain->body.nodes;
  attention a = {.l = l, .plan = plan};
  match(chain, &a.form);
  int last = whole->rank - 1;
  const tn_dim *keys = tn_node_result(stages->items[SCORES])->type.dims[last];
  const tn_dim *one = tn_number(l, 1), *bytes;
  const tn_dim *steps = tn_dim_max(tn_dim_ceil_div(keys, plan->kc), one);
  const tn_dim *counts[1 + TN_MAX_RANK], *task[1 + TN_MAX_RANK];
  tn_count_stage_tasks(stages, plan->mc, counts + 1);
  tn_parts p =
      tn_cut_into_parts(l, plan, tn_dim_product(l->graph->dims, counts + 1, last), steps, one);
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
  tn_lower_enter(l, frames[SOFTMAX]);
  tn_start_softmax(&a, rows.size[last - 1]);

  tn_enter_part(&p, task[0], row_task, a.state_bytes);
  if (plan->split) {
    tn_if_closing(&p);
    tn_join_parts(&a, &p);
    tn_lower_else(l);
  }
  if (a.form.block_mask) tn_find_wanted_blocks(&a);
  take_step(a, chain, &sums, block, offset, tn_lower_for(l, steps, p.first_step, p.end_step));
  tn_lower_end(l);
  tn_lower_enter(l, frames[SOFTMAX]);
  if (plan->split) {
    tn_lower_end(l);
    tn_share_part(&a, tn_if_sharing(&p));
    tn_lower_else(l);
  }
  tn_finish_softmax(&a);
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
