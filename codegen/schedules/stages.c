// For a chain. A task takes one box through every stage, as plan/stages.h describes. Each stage has
// a plan of its own, and what they pass on lies in the thread's scratch memory.
#include "codegen/schedules/stages.h"

#include <math.h>

#include "ir/analysis/index_map.h"
#include "ir/graph/kv_cache.h"

static const tn_node_list *stages_of(const tn_frame *chain) {
  return &chain->node->regions[0]->nodes;
}

tn_frame **tn_stage_frames(tn_arena *arena, const tn_frame *chain, const tn_view *views) {
  const tn_node_list *stages = stages_of(chain);
  tn_frame **frames = TN_NEW_ARRAY(arena, tn_frame *, stages->count);
  for (int n = 0; n < stages->count; n++) {
    frames[n] = tn_inner_frame(arena, chain, n);
    if (n < stages->count - 1) frames[n]->results[0] = views[n];
    for (int k = 0; n > 0 && k < stages->items[n]->inputs.count; k++)
      if (tn_node_input(stages->items[n], k)->node) frames[n]->inputs[k] = views[n - 1];
  }
  return frames;
}

// Rows whose length may be a multiple of many cache lines would fight over one cache set, so they
// get an odd number of lines.
tn_view tn_passing_view(const tn_dim *offset, const tn_value *passed, const tn_box *box,
                        const tn_dim **bytes) {
  enum { MANY_LINES = 16 };
  tn_dims *pool = offset->pool;
  int64_t size = tn_dtype_size(passed->type.dtype), line = TN_CACHE_LINE / size;
  const tn_dim *stride = box->rank ? box->size[box->rank - 1] : tn_dim_constant(pool, 1);
  if (!tn_dim_is_constant(stride) || stride->value % (MANY_LINES * line) == 0) {
    const tn_dim *pairs = tn_dim_ceil_div(stride, tn_dim_constant(pool, 2 * line));
    stride = tn_dim_scale(tn_dim_offset(tn_dim_scale(pairs, 2), 1), line);
  }
  *bytes = tn_dim_scale(
      tn_dim_mul(tn_dim_product(pool, box->size, box->rank ? box->rank - 1 : 0), stride), size);
  return tn_scratch_view(offset, &passed->type, box, stride);
}

tn_box tn_box_to_plan(const tn_box *box) {
  tn_box planned = *box;
  for (int axis = 0; axis < box->rank; axis++)
    planned.origin[axis] = tn_dim_constant(box->size[axis]->pool, 0);
  return planned;
}

static void clip_axis(tn_lowering *l, tn_box *box, const tn_type *type, int axis,
                      const tn_dim *begin) {
  const tn_dim *extent = type->dims[axis], *most = box->size[axis], *zero = tn_number(l, 0);
  const tn_dim *end = tn_dim_min(tn_dim_add(box->origin[axis], most), extent);
  begin = tn_dim_max(begin, zero);
  if (begin != box->origin[axis])
    box->origin[axis] = tn_lower_named(l, tn_dim_offset(extent, 1), tn_dim_min(begin, extent));
  box->size[axis] =
      tn_lower_named(l, tn_dim_offset(most, 1), tn_dim_max(tn_dim_sub(end, begin), zero));
}

tn_box tn_clip_box(tn_lowering *l, const tn_box *box, const tn_type *type) {
  tn_box clipped = *box;
  for (int axis = 0; axis < box->rank; axis++)
    if (box->origin[axis]->has_index) clip_axis(l, &clipped, type, axis, box->origin[axis]);
  return clipped;
}

// ---- Emitting

// Moves the halo to the start of its buffer, and returns the part of the box that is left to
// compute.
static tn_box keep_halo(tn_lowering *l, const tn_stage_box *stage, const tn_value *passed,
                        const tn_view *view, const tn_dim *continues) {
  int axis = stage->halo_axis;
  const tn_dim *stride = tn_dim_stride(view->position, tn_dim_index(axis, passed->type.dims[axis]));
  const tn_dim *kept = tn_dim_sub(stage->box.size[axis], stage->shift),
               *count = tn_dim_mul(kept, stride);
  tn_lower_if(l, tn_lower_condition(l, continues));
  tn_ref start = tn_lower_scratch(l, view->scratch_offset);
  for (tn_sweep s = tn_sweep_all(count, tn_sweep_lanes(l->options, count)); tn_sweep_next(l, &s);) {
    const tn_dim *from = tn_dim_add(s.index, tn_dim_mul(stage->shift, stride));
    tn_lower_store(l, start, s.index, tn_lower_load(l, passed->type.dtype, start, from));
  }
  tn_lower_end(l);

  tn_box fresh = tn_clip_box(l, &stage->box, &passed->type);
  fresh.origin[axis] = stage->box.origin[axis];
  fresh.size[axis] = stage->box.size[axis];
  clip_axis(l, &fresh, &passed->type, axis,
            tn_dim_add(fresh.origin[axis], tn_dim_mul(continues, kept)));
  return fresh;
}

static void emit(tn_lowering *l, const tn_plan *plan, const tn_box *whole) {
  (void)whole;
  const tn_node_list *stages = stages_of(l->frame);
  const tn_dim *counts[TN_MAX_RANK], *task[TN_MAX_RANK];
  tn_count_stage_tasks(stages, plan->mc, counts);
  tn_ref next_task = tn_lower_progress(l);
  tn_lower_for_task_grid(l, counts, plan->axis + 1, task);
  // A thread takes most of its tasks in order, and so finds the block before theirs.
  const tn_dim *number = tn_index_flatten(l->graph->dims, counts, plan->axis + 1, task);
  tn_ref is_next = tn_loop_binary(l->b, TN_LOOP_EQ, tn_loop_load(l->b, TN_I64, 1, next_task, 0),
                                  tn_lower_dim(l, number));
  const tn_dim *continues =
      tn_lower_counter(l, tn_number(l, 2), tn_loop_convert(l->b, is_next, TN_I64));
  if (plan->axis >= 0)
    continues = tn_dim_and(continues, tn_dim_lt(tn_number(l, 0), task[plan->axis]));
  tn_loop_store(l->b, next_task, tn_lower_dim(l, tn_dim_offset(number, 1)), 0);

  const tn_stage_box *boxes = tn_stage_boxes(l->arena, stages, plan->mc, task);
  tn_view *views = TN_NEW_ARRAY(l->arena, tn_view, stages->count);
  for (int n = 0; n < stages->count - 1; n++) {
    const tn_dim *bytes;
    views[n] =
        tn_passing_view(l->scratch_used, tn_node_result(stages->items[n]), &boxes[n].box, &bytes);
    tn_reserve_scratch(l, bytes);
  }
  tn_frame **frames = tn_stage_frames(l->arena, l->frame, views);
  for (int n = 0; n < stages->count; n++) {
    const tn_node *stage = stages->items[n];
    tn_box box = boxes[n].shift
                     ? keep_halo(l, &boxes[n], tn_node_result(stage), &views[n], continues)
                     : tn_clip_box(l, &boxes[n].box, &tn_kernel_domain(stage)->type);
    tn_emit_stage(l, frames[n], &plan->stages.items[n], &box);
  }
  tn_lower_end(l);
}

// ---- Plans

double tn_likely_stage_tasks(tn_planning *p, const tn_dim *rows) {
  int axis = tn_row_axis(stages_of(p->frame));
  if (axis < 0) return 1;
  return tn_likely_count(p->planner, p->box.size, axis) *
         fmax(1,
              tn_likely_extent(p->planner, p->box.size[axis]) / tn_likely_extent(p->planner, rows));
}

// Only a decoder has one token often, and its rows are not its columns.
const tn_dim *tn_has_single_token(const tn_planning *p, const tn_dim **its_rows) {
  const tn_node *product = tn_kernel_product(stages_of(p->frame)->items[0]);
  if (!product || product->op != TN_OP_MATMUL) return NULL;
  const tn_type *scores = &tn_node_result(product)->type;
  const tn_dim *rows = scores->dims[scores->rank - 2];
  int heads = tn_dim_is_constant(rows) ? 1 : TN_MAX_SHARED_HEADS;
  while (heads > 1 && tn_dim_mod(rows, tn_planned_number(p, heads)) != tn_planned_number(p, 0))
    heads--;
  *its_rows = tn_planned_number(p, heads);
  return rows == scores->dims[scores->rank - 1] ? NULL : tn_dim_eq(rows, *its_rows);
}

static tn_cycles cost(tn_planning *p, const tn_plan *plan) {
  tn_planner *planner = p->planner;
  const tn_stage_box *boxes = p->notes;
  double tasks = tn_likely_stage_tasks(p, plan->mc);
  tn_cycles cycles = {0};
  for (int n = 0; n < plan->stages.count; n++)
    tn_add_cycles(&cycles, plan->stages.items[n].cycles[planner->scenario],
                  tasks * tn_fresh_share(planner, &boxes[n]));
  double bytes = tn_likely(planner, tn_passed_bytes(stages_of(p->frame), boxes));
  cycles.memory +=
      tasks * 2 * fmax(0, bytes - (double)tn_l2_bytes(planner)) / TN_L3_BYTES_PER_CYCLE;
  return cycles;
}

static void offer_rows(tn_planning *p, const tn_dim *rows, const tn_dim *when) {
  const tn_node_list *stages = stages_of(p->frame);
  tn_plan plan = {.when = when, .mc = rows, .axis = tn_row_axis(stages)};
  const tn_stage_box *boxes = p->notes = tn_stage_boxes(p->arena, stages, rows, NULL);
  tn_box *planned = TN_NEW_ARRAY(p->arena, tn_box, stages->count);
  tn_view *views = TN_NEW_ARRAY(p->arena, tn_view, stages->count);
  for (int n = 0; n < stages->count; n++) {
    const tn_dim *bytes;
    planned[n] = tn_box_to_plan(&boxes[n].box);
    if (n < stages->count - 1)
      views[n] = tn_passing_view(tn_planned_number(p, 0), tn_node_result(stages->items[n]),
                                 &planned[n], &bytes);
  }
  tn_frame **frames = tn_stage_frames(p->arena, p->frame, views);
  for (int n = 0; n < stages->count; n++)
    TN_PUSH(p->arena, plan.stages, tn_plan_stage(p, frames[n], &planned[n], false));
  tn_offer_plan(p, plan);
}

static void offer(tn_planning *p) {
  if (p->frame->node->op != TN_OP_CHAIN) return;
  offer_rows(p, tn_stage_rows(p->arena, p->planner, stages_of(p->frame)), NULL);
  const tn_dim *few, *is_single = tn_has_single_token(p, &few);
  if (is_single) offer_rows(p, few, is_single);
}

const tn_schedule tn_stages_schedule = {"stages",        offer, cost, emit, .walks_domain = true,
                                        .competes = true};
