// A map's loops.
#include "codegen/schedules/map/map.h"
#include "ir/analysis/index_map.h"
#include "ir/graph/memory_plan.h"

tn_nest tn_nest_of(tn_dims *pool, const tn_plan *plan, const tn_box *box) {
  tn_nest n = {.rank = box->rank};
  for (int axis = 0; axis < box->rank; axis++) n.size[axis] = box->size[axis];
  if (plan->period && plan->axis < box->rank - 1) {
    n.size[n.rank] = n.size[n.rank - 1];
    n.size[n.rank++ - 1] = tn_dim_div(n.size[plan->axis], plan->period);
    n.size[plan->axis] = plan->period;
  } else if (plan->period) {
    n.size[n.rank - 1] = tn_dim_div(n.size[n.rank - 1], plan->period);
    n.size[n.rank++] = plan->period;
  }
  n.rank -= plan->mr > 0;
  n.first_swept = n.rank > plan->swept_axes ? n.rank - plan->swept_axes : 0;
  n.swept = tn_dim_product(pool, n.size + n.first_swept, n.rank - n.first_swept);
  return n;
}

// A box of `part`, which is stored in the result `offset` along `axis` from where the part has it.
typedef struct mapping {
  tn_lowering *l;
  const tn_plan *plan;
  const tn_value *part;
  tn_box box;
  int axis;
  const tn_dim *offset;
  tn_nest nest;
  const tn_dim *middle, *first_row, *end_row;  // Of the task.
  const tn_dim *within[TN_MAX_RANK + 1];       // The index in the nest.
} mapping;

static void index_in_part(const mapping *m, const tn_dim **index) {
  int rank = m->box.rank;
  for (int axis = 0; axis < rank; axis++) index[axis] = m->within[axis];
  if (m->plan->period) {
    int axis = m->plan->axis;
    index[rank - 1] = m->within[rank];
    index[axis] = tn_dim_add(tn_dim_mul(m->within[rank - 1], m->plan->period),
                             m->within[axis < rank - 1 ? axis : rank]);
  }
  tn_box_locate(&m->box, 0, rank, index);
}

static void set_swept(mapping *m, const tn_dim *swept) {
  const tn_nest *n = &m->nest;
  tn_index_unflatten(n->size + n->first_swept, n->rank - n->first_swept, swept,
                     m->within + n->first_swept);
}

static void emit_elements(mapping *m) {
  int count = m->plan->mr ? m->plan->mr : 1;
  tn_ref elements[TN_SHORT_AXIS];
  const tn_dim *index[TN_MAX_RANK];
  for (int k = count - 1; k >= 0; k--) {
    if (m->plan->mr) m->within[m->nest.rank] = tn_number(m->l, k);
    index_in_part(m, index);
    elements[k] = tn_lower_element(m->l, m->part, index);
  }
  if (m->offset) index[m->axis] = tn_dim_add(index[m->axis], m->offset);
  if (count == 1) {
    tn_lower_store_result(m->l, index, elements[0]);
  } else {
    tn_lower_store_neighbours(m->l, index, elements, count);
  }
}

// For a loop over the nest's axes from `first` to `end`.
static void emit_invariants(mapping *m, int first, int end) {
  int last = m->box.rank - 1;
  tn_axes free = tn_axes_between(first, end) | (tn_axes)(m->plan->mr > 0) << m->nest.rank;
  for (int axis = 0; axis <= m->nest.rank; axis++)
    if (tn_axes_has(free, axis)) m->within[axis] = tn_number(m->l, 0);
  if (m->plan->period && free >> last) free |= 1U << last | 1U << m->plan->axis;
  const tn_dim *index[TN_MAX_RANK];
  index_in_part(m, index);
  tn_lower_invariants(m->l, m->part, index, free);
}

static const tn_dim *for_each_row(mapping *m) {
  const tn_dim *row = tn_lower_for(m->l, m->middle, m->first_row, m->end_row);
  if (m->nest.first_swept > 0) m->within[m->nest.first_swept - 1] = row;
  return row;
}

// The rows that a gather picks lie anywhere, so a later one is computed too, for its prefetches.
static void prefetch_gathered_rows(mapping m, const tn_dim *row) {
  const tn_dim *index[TN_MAX_RANK];
  m.within[m.nest.first_swept - 1] = tn_lower_later_row(m.l, row, m.middle);
  index_in_part(&m, index);
  m.l->only_prefetches = true;
  tn_lower_element(m.l, m.part, index);
  m.l->only_prefetches = false;
}

// For what the hardware's prefetcher would not follow.
static void prefetch(mapping *m, const tn_dim *row) {
  if (m->plan->interior || m->plan->hurdles.gaps || m->nest.first_swept == 0) {
    m->l->lookahead = (tn_lookahead){m->l->lanes.block, TN_VECTORS_AHEAD,
                                     .times = tn_outgrows_caches(&m->l->root->type)};
  } else if (m->plan->hurdles.irregular) {
    m->l->lookahead = (tn_lookahead){row, 1, .only_gathers = true};
  } else {
    prefetch_gathered_rows(*m, row);
  }
}

static void sweep_each_row(mapping *m, tn_sweep s) {
  const tn_dim *row = for_each_row(m);
  emit_invariants(m, m->nest.first_swept, m->nest.rank);
  // What is too short for a vector is too short for a loop.
  bool is_unrolled = s.lanes == 1 && tn_dim_is_constant(s.extent);
  for (int k = 0; is_unrolled ? k < s.extent->value : tn_sweep_next(m->l, &s); k++) {
    set_swept(m, is_unrolled ? tn_number(m->l, k) : s.index);
    if (m->plan->prefetches || m->plan->hurdles.gaps) prefetch(m, row);
    emit_elements(m);
    m->l->lookahead.index = NULL;
  }
  tn_lower_end(m->l);
}

// Short rows are nothing but borders, and a masked load that misses the caches is very slow.
static void prefetch_border(const mapping *m, const tn_dim *row) {
  const tn_dim *index[TN_MAX_RANK];
  index_in_part(m, index);
  tn_lower_if(m->l, tn_lower_condition(m->l, tn_outgrows_caches(&m->l->root->type)));
  m->l->lookahead = (tn_lookahead){row, .steps = (int)m->plan->mc->value};
  tn_lower_element(m->l, m->part, index);
  m->l->lookahead.index = NULL;
  tn_lower_end(m->l);
}

static void sweep_around_rows(mapping *m, tn_sweep s) {
  int first_swept = m->nest.first_swept;
  while (tn_sweep_next(m->l, &s)) {
    set_swept(m, s.index);
    if (first_swept > 0) emit_invariants(m, first_swept - 1, first_swept);
    const tn_dim *row = for_each_row(m);
    if (m->plan->prefetches && m->plan->rows_inside)
      m->l->lookahead = (tn_lookahead){row, (int)m->plan->mc->value, .only_gathers = true};
    if (m->plan->interior && m->l->lanes.count > 1 && first_swept > 0) prefetch_border(m, row);
    emit_elements(m);
    m->l->lookahead.index = NULL;
    tn_lower_end(m->l);
  }
}

void tn_find_interior(const tn_plan *plan, const tn_dim *extent, int lanes, const tn_dim **ends) {
  tn_interior_range(plan->interior, extent, &ends[0], &ends[1]);
  if (plan->interior->border_lanes) return;
  const tn_dim *width = tn_dim_constant(extent->pool, lanes);
  ends[0] = tn_dim_mul(tn_dim_ceil_div(ends[0], width), width);
  ends[1] = tn_dim_mul(tn_dim_div(ends[1], width), width);
}

// A border's masks and positions are the same in every row.
static void sweep_with_borders(mapping *m, const tn_dim *part, int lanes) {
  tn_lowering *l = m->l;
  tn_interior *interior = m->plan->interior;
  const tn_dim *extent = m->nest.swept, *cuts[4] = {tn_dim_mul(part, m->plan->nc)};
  tn_find_interior(m->plan, extent, lanes, cuts + 1);
  cuts[3] = tn_dim_min(tn_dim_add(cuts[0], m->plan->nc), extent);
  for (int k = 1; k < 3; k++)
    cuts[k] = tn_lower_named(l, tn_dim_offset(extent, 1),
                             tn_dim_min(tn_dim_max(cuts[k], cuts[k - 1]), cuts[3]));
  tn_sweep s = tn_sweep_between(l, extent, cuts[1], cuts[2], lanes);
  s.interior = interior;
  if (!interior->border_lanes)
    s.extent = tn_dim_scale(tn_dim_div(s.extent, tn_number(l, lanes)), lanes);  // It has no tail.
  sweep_each_row(m, s);

  tn_hurdles of_interior = l->hurdles;
  l->hurdles = (tn_hurdles){0};
  const tn_dim *is_last = tn_lower_for_all(l, tn_number(l, 2));
  s = tn_sweep_between(l, extent, tn_dim_select(is_last, cuts[2], cuts[0]),
                       tn_dim_select(is_last, cuts[3], cuts[1]),
                       interior->border_lanes ? interior->border_lanes : lanes);
  s.is_masked = true;
  sweep_around_rows(m, s);
  tn_lower_end(l);
  interior->borders = l->hurdles;
  l->hurdles = of_interior;
}

static void emit_part(mapping m) {
  tn_lowering *l = m.l;
  const tn_plan *plan = m.plan;
  tn_nest axes = m.nest = tn_nest_of(l->graph->dims, plan, &m.box);
  int middle_axis = axes.first_swept - 1;
  const tn_dim *inner = axes.swept;
  m.middle = middle_axis >= 0 ? m.nest.size[middle_axis] : tn_number(l, 1);
  int64_t elements = plan->nc->value, run = plan->mc->value;
  if (tn_dim_is_constant(inner) && inner->value > 0 && !plan->rows_inside)
    run = (elements + inner->value - 1) / inner->value;

  enum { OUTER, RUN, PART };
  const tn_dim *counts[] = {
      tn_dim_product(l->graph->dims, m.nest.size, middle_axis > 0 ? middle_axis : 0),
      tn_dim_ceil_div(m.middle, tn_number(l, run)), tn_dim_ceil_div(inner, plan->nc)};
  const tn_dim *task[3];
  tn_lower_for_task_grid(l, counts, 3, task);
  if (middle_axis > 0) tn_index_unflatten(m.nest.size, middle_axis, task[OUTER], m.within);
  // Divided out here, since LLVM cannot hoist a division out of a border's branch.
  for (int k = 0; k < middle_axis; k++) tn_lower_dim(l, m.within[k]);
  m.first_row = tn_dim_scale(task[RUN], run);
  m.end_row = tn_dim_min(tn_dim_offset(m.first_row, run), m.middle);

  tn_sweep s = {inner, tn_plan_lanes(l->options, plan, inner), .part = task[PART],
                .part_size = elements, .is_masked = plan->when && plan->mr};
  if (plan->interior) {
    sweep_with_borders(&m, task[PART], s.lanes);
  } else if (plan->rows_inside) {
    sweep_around_rows(&m, s);
  } else {
    sweep_each_row(&m, s);
  }
  tn_lower_end(l);
}

// Each part gets loops of its own, so that no element has to ask which part it is in. `box` is
// whole along the concat's axis.
static void emit_concat(tn_lowering *l, const tn_plan *plan, tn_box box) {
  const tn_node *concat = plan->anchor;
  int axis = (int)concat->attributes.axis;
  const tn_dim *offset = tn_number(l, 0);
  for (int k = 0; k < concat->inputs.count; k++) {
    const tn_value *part = tn_node_input(concat, k);
    box.size[axis] = part->type.dims[axis];
    if (!tn_part_is_in_place(l->frame->node, k))
      emit_part((mapping){l, plan, part, box, axis, .offset = offset});
    offset = tn_dim_add(offset, part->type.dims[axis]);
  }
}

// A task takes `kc` rows through all the parts, so that the result is written in order.
static void emit_concat_by_rows(tn_lowering *l, const tn_plan *plan, tn_box box) {
  int axis = box.rank - 2;
  const tn_dim *counts[TN_MAX_RANK] = {0}, *rows = box.size[axis];
  for (int k = 0; k <= axis; k++)
    counts[k] = k < axis ? box.size[k] : tn_dim_ceil_div(rows, plan->kc);
  tn_lower_for_task_grid(l, counts, axis + 1, box.origin);
  for (int k = 0; k < axis; k++) box.size[k] = tn_number(l, 1);
  box.origin[axis] = tn_dim_mul(box.origin[axis], plan->kc);
  box.size[axis] = tn_lower_named(l, tn_dim_offset(plan->kc, 1),
                                  tn_dim_min(plan->kc, tn_dim_sub(rows, box.origin[axis])));
  l->is_stage = true;
  emit_concat(l, plan, box);
  l->is_stage = false;
  tn_lower_end(l);
}

void tn_emit_map(tn_lowering *l, const tn_plan *plan, const tn_box *box) {
  if (!plan->anchor) {
    emit_part((mapping){l, plan, l->root, .box = *box});
  } else if (plan->kc) {
    emit_concat_by_rows(l, plan, *box);
  } else {
    emit_concat(l, plan, *box);
  }
}
