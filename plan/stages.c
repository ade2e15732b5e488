#include "plan/stages.h"

#include <math.h>

#include "ir/analysis/cost.h"
#include "ir/analysis/index_map.h"
#include "ir/graph/int8.h"

static const tn_node *last_of(const tn_node_list *stages) {
  return stages->items[stages->count - 1];
}

static const tn_type *domain_of(const tn_node_list *stages) {
  return &tn_kernel_domain(last_of(stages))->type;
}

static bool multiplies_by(const tn_node *stage, tn_op op) {
  const tn_node *product = tn_kernel_product(stage);
  return product && product->op == op;
}

int tn_row_axis(const tn_node_list *stages) {
  int rank = domain_of(stages)->rank;
  if (multiplies_by(last_of(stages), TN_OP_CONV) && rank > 2) return 1;
  return rank > 1 ? rank - 2 : rank - 1;
}

void tn_count_stage_tasks(const tn_node_list *stages, const tn_dim *rows, const tn_dim **counts) {
  const tn_type *domain = domain_of(stages);
  int row_axis = tn_row_axis(stages);
  for (int axis = 0; axis <= row_axis; axis++)
    counts[axis] = axis < row_axis ? domain->dims[axis] : tn_dim_ceil_div(domain->dims[axis], rows);
}

// ---- Boxes

// An interval that does not move is as well the whole axis, and then needs no test of its ends.
static void widen_if_still(tn_box *box, const tn_type *type) {
  tn_box whole = tn_whole_box(type);
  for (int axis = 0; axis < box->rank; axis++) {
    if (box->origin[axis]->has_index && box->size[axis] != type->dims[axis]) continue;
    box->origin[axis] = whole.origin[axis];
    box->size[axis] = whole.size[axis];
  }
}

static void find_halo(tn_stage_box *stage, const tn_dim *block) {
  const tn_box *box = &stage->box;
  int axis = 0;
  while (axis < box->rank - 1 && tn_dim_is(box->size[axis], 1)) axis++;
  for (int other = 0; other < box->rank; other++)
    if (tn_dim_contains(box->origin[other], block) != (other == axis)) return;
  const tn_dim *shift = axis < box->rank - 1 ? tn_dim_stride(box->origin[axis], block) : NULL;
  if (!shift || shift->has_index || tn_dim_range(shift).low < 1 ||
      tn_dim_holds(tn_dim_lt(shift, box->size[axis])) != TN_YES)
    return;
  stage->shift = shift;
  stage->halo_axis = axis;
}

tn_stage_box *tn_stage_boxes(tn_arena *arena, const tn_node_list *stages, const tn_dim *rows,
                             const tn_dim *const *task) {
  int row_axis = tn_row_axis(stages), last = stages->count - 1;
  const tn_dim *any[TN_MAX_RANK] = {0};
  if (!task) {
    tn_count_stage_tasks(stages, rows, any);
    for (int axis = 0; axis <= row_axis; axis++)
      any[axis] = tn_dim_index(TN_MAX_RANK + axis, any[axis]);
    task = any;
  }
  tn_stage_box *boxes = TN_NEW_ARRAY(arena, tn_stage_box, stages->count);
  tn_box *box = &boxes[last].box;
  *box = tn_whole_box(domain_of(stages));
  for (int axis = 0; axis <= row_axis; axis++) {
    box->size[axis] = axis < row_axis ? tn_dim_constant(rows->pool, 1) : rows;
    box->origin[axis] = tn_dim_mul(task[axis], box->size[axis]);
  }
  widen_if_still(box, domain_of(stages));
  for (int n = last; n > 0; n--) {
    const tn_node *const *stage = (const tn_node *const *)&stages->items[n];
    const tn_value *passed = tn_node_result(stages->items[n - 1]);
    tn_kernel_body body = tn_kernel_body_of(stage);
    tn_input_region(&body, tn_kernel_domain(*stage), &boxes[n].box, tn_inner_input(*stage, passed),
                    &boxes[n - 1].box);
    widen_if_still(&boxes[n - 1].box, &passed->type);
    if (row_axis >= 0 && task[row_axis]->has_index) find_halo(&boxes[n - 1], task[row_axis]);
  }
  return boxes;
}

const tn_dim *tn_passed_bytes(const tn_node_list *stages, const tn_stage_box *boxes) {
  tn_dims *pool = tn_node_result(stages->items[0])->region->graph->dims;
  const tn_dim *bytes = tn_dim_constant(pool, 0);
  for (int n = 0; n < stages->count - 1; n++)
    bytes = tn_dim_add(bytes,
                       tn_dim_scale(tn_dim_product(pool, boxes[n].box.size, boxes[n].box.rank),
                                    tn_dtype_size(tn_node_result(stages->items[n])->type.dtype)));
  return bytes;
}

// An image's rows are long, so a block has as many as the cache holds, and few enough to leave a
// task for each thread.
const tn_dim *tn_stage_rows(tn_arena *arena, const tn_planner *planner,
                            const tn_node_list *stages) {
  tn_dims *pool = planner->graph->dims;
  if (!multiplies_by(last_of(stages), TN_OP_CONV))
    return tn_dim_constant(pool, tn_block_size(planner, TN_STAGE_ROWS));
  const tn_dim *one = tn_dim_constant(pool, 1), *bytes[2];
  for (int k = 0; k < 2; k++)
    bytes[k] = tn_passed_bytes(stages, tn_stage_boxes(arena, stages, tn_dim_offset(one, k), NULL));
  const tn_dim *room = tn_dim_constant(pool, tn_l2_bytes(planner) * TN_STAGE_SHARE_OF_L2 / 100);
  const tn_dim *rows = tn_dim_div(room, tn_dim_max(tn_dim_sub(bytes[1], bytes[0]), one));
  const tn_dim *most = tn_dim_div(domain_of(stages)->dims[tn_row_axis(stages)],
                                  tn_dim_constant(pool, TN_LEAST_STAGE_TASKS));
  return tn_dim_max(tn_dim_min(rows, most), one);
}

double tn_fresh_share(tn_planner *planner, const tn_stage_box *stage) {
  if (!stage->shift) return 1;
  return tn_likely(planner, stage->shift) /
         tn_likely_extent(planner, stage->box.size[stage->halo_axis]);
}

// ---- Which kernels to chain

static bool reduces_rows(const tn_node *stage) {
  tn_kernel_body body = tn_kernel_body_of(&stage);
  for (int n = 0; n < body.nodes.count; n++)
    if (tn_row_start(body.nodes.items[n]) >= 0) return true;
  return false;
}

static bool has_plain_panels(const tn_node *stage) {
  const tn_node *product = tn_kernel_product(stage);
  return product && product->attributes.packed && !product->attributes.interleaved;
}

// A product of computed operands, work within its rows, and another: attention, however it is
// spelled. A dense layer's batch axes are all rows, and its weights are better read once.
static bool is_like_attention(const tn_node_list *stages) {
  bool has_reduction = false;
  for (int n = 0; n < stages->count; n++) {
    const tn_node *stage = stages->items[n];
    bool is_end = n == 0 || n == stages->count - 1;
    if (is_end ? !has_plain_panels(stage) || !multiplies_by(stage, TN_OP_MATMUL)
               : !!tn_kernel_product(stage))
      return false;
    has_reduction |= reduces_rows(stage);
  }
  const tn_value *inner = tn_node_input(tn_kernel_product(stages->items[0]), 1);
  const tn_value *keys = tn_outer_input(stages->items[0], inner);
  const tn_type *panels = &inner->type;
  bool is_computed = keys && !tn_made_by(keys, TN_OP_CONST);
  for (int axis = 0; keys && axis < panels->rank - 3; axis++)
    is_computed |= !tn_dim_is(panels->dims[axis], 1);
  return is_computed && (has_reduction ||
                         tn_dim_range(panels->dims[panels->rank - 2]).high <= TN_MOST_STAGE_DEPTH);
}

// Depthwise and pointwise convolutions by turns, as in an inverted residual block. They do little
// with each element, and so wait for memory.
static bool is_separable(const tn_node_list *stages) {
  for (int n = 0; n < stages->count; n++) {
    const tn_node *conv = tn_kernel_product(stages->items[n]);
    if (!conv || conv->op != TN_OP_CONV || conv->attributes.strides.count != 2 ||
        tn_conv_fill(conv) || conv->attributes.planar)
      return false;
    const tn_type *x = &tn_node_input(conv, 0)->type;
    bool is_packed = conv->attributes.packed;
    if (!tn_dim_is_constant(x->dims[3]) || (is_packed && tn_terms_per_element(conv) != x->dims[3]))
      return false;
    if (n > 0 && is_packed == tn_kernel_product(stages->items[n - 1])->attributes.packed)
      return false;
  }
  return true;
}

// Vectors and tiles run along the last axis, so no stage may get only a piece of it.
static bool keeps_rows_whole(tn_arena *arena, const tn_node_list *stages) {
  const tn_dim *one = tn_dim_constant(tn_node_result(last_of(stages))->region->graph->dims, 1);
  const tn_stage_box *boxes = tn_stage_boxes(arena, stages, one, NULL);
  for (int n = 0; n < stages->count - 1; n++) {
    const tn_type *type = &tn_node_result(stages->items[n])->type;
    if (!type->rank || !tn_box_is_whole(&boxes[n].box, type, type->rank - 1)) return false;
  }
  return true;
}

static double round_trip(tn_planner *planner, const tn_node *stage) {
  double bytes = tn_likely_bytes(planner, &tn_node_result(stage)->type);
  double rate =
      bytes > (double)tn_l2_bytes(planner) ? TN_L3_BYTES_PER_CYCLE : TN_L2_BYTES_PER_CYCLE;
  return 2 * bytes / rate * tn_percent(TN_EXPOSED_ROUND_TRIP);
}

static double work_of(tn_planner *planner, const tn_node *stage) {
  return fmax(0, tn_likely(planner, tn_node_cost(stage).effort)) /
         tn_fmas_per_cycle(&planner->machine);
}

// A chain repeats some of its work, and reads its weights in every task.
static tn_cycles chained_cycles(tn_planner *planner, const tn_node_list *stages,
                                const tn_stage_box *boxes) {
  const tn_type *domain = domain_of(stages);
  const tn_box *last = &boxes[stages->count - 1].box;
  double tasks = tn_likely_count(planner, domain->dims, domain->rank) /
                 tn_likely_count(planner, last->size, last->rank);
  tn_cycles cycles = {0};
  double weight_bytes = 0;
  for (int n = 0; n < stages->count; n++) {
    const tn_type *own = &tn_kernel_domain(stages->items[n])->type;
    double times = tasks * tn_likely_count(planner, boxes[n].box.size, own->rank) *
                   tn_fresh_share(planner, &boxes[n]) /
                   tn_likely_count(planner, own->dims, own->rank);
    cycles.arithmetic += work_of(planner, stages->items[n]) * fmax(1, times);
    const tn_node *product = tn_kernel_product(stages->items[n]);
    if (product && product->op == TN_OP_CONV)
      weight_bytes += tn_likely_bytes(planner, &tn_node_input(product, 1)->type);
  }
  bool is_resident = weight_bytes <= (double)tn_block_size(planner, TN_RESIDENT_BYTES);
  cycles.memory =
      tasks * weight_bytes / (is_resident ? TN_L2_BYTES_PER_CYCLE : TN_L3_BYTES_PER_CYCLE);
  // A few rows of an image fill the tiles less well, and their products are not paired.
  if (weight_bytes > 0) cycles.overhead = cycles.arithmetic * tn_percent(TN_STAGE_LOSS);
  // What is passed on still goes through L2.
  for (int n = 0; n < stages->count - 1 && weight_bytes > 0; n++)
    cycles.memory +=
        tn_likely_bytes(planner, &tn_node_result(stages->items[n])->type) / TN_L2_BYTES_PER_CYCLE;
  return cycles;
}

// With the last `count` in a chain.
static tn_candidate weigh(tn_arena *arena, tn_planner *planner, const tn_node_list *stages,
                          int count) {
  tn_node_list chain = {stages->items + stages->count - count, count, count};
  const tn_dim *rows = count > 1 ? tn_stage_rows(arena, planner, &chain) : NULL;
  const tn_stage_box *boxes = rows ? tn_stage_boxes(arena, &chain, rows, NULL) : NULL;
  tn_candidate candidate = {.name = tn_arena_format(arena, "stages=%d", count)};
  for (tn_scenario s = 0; s < TN_SCENARIOS; s++) {
    planner->scenario = s;
    tn_cycles *cycles = &candidate.cycles[s];
    *cycles = rows ? chained_cycles(planner, &chain, boxes)
                   : (tn_cycles){.arithmetic = work_of(planner, last_of(stages))};
    for (int n = 0; n < stages->count - count; n++) {
      cycles->arithmetic += work_of(planner, stages->items[n]);
      cycles->memory += round_trip(planner, stages->items[n]);
    }
  }
  planner->scenario = TN_USUAL;
  return candidate;
}

int tn_plan_chain(tn_planner *planner, const tn_node_list *stages) {
  tn_arena *scratch = tn_arena_child(planner->graph->arena);
  int lengths[TN_MOST_STAGES], count = 0;
  tn_candidate candidates[TN_MOST_STAGES];
  for (int length = stages->count; length > 0; length--) {
    tn_node_list chain = {stages->items + stages->count - length, length, length};
    if (length > 1 ? (is_like_attention(&chain) || is_separable(&chain)) &&
                         keeps_rows_whole(scratch, &chain)
                   : count > 0)
      lengths[count++] = length;
  }
  tn_node_list longest = {stages->items + stages->count - (count ? lengths[0] : 0),
                          count ? lengths[0] : 0, 0};
  for (int k = 0; k < count; k++) candidates[k] = weigh(scratch, planner, &longest, lengths[k]);
  int length = count ? lengths[tn_choose(planner, last_of(stages), candidates, count).items[0]] : 0;
  tn_arena_destroy(scratch);
  return length > 1 ? length : 0;
}
