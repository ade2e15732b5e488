// The schedule for reductions along the trailing axes, with whatever is fused around them. A task
// is one row, and makes one pass over it for each reduction and a last one for the result, while
// the row stays in the first-level cache. Softmax and the normalizations need nothing more.
#include "codegen/lower/lowering.h"
#include "ir/index_map.h"

// Dearer than this, an element is worth a store and a load to compute only once.
enum { KEPT_COST = 16 };
enum { TERMS_IN_LANE = 128 };

typedef struct row_pass {
  tn_lowering *l;
  const tn_type *type;
  int start;
  int first_merged;
  const tn_dim **index;
  tn_sweep sweep;
} row_pass;

static row_pass begin_pass(tn_lowering *l, const tn_type *type, int start, const tn_dim **index) {
  row_pass pass = {l, type, start, type->rank - l->merged_axes, index, {0}};
  if (pass.first_merged < start) pass.first_merged = start;
  const tn_dim *inner = tn_dim_product(l->graph->dims, type->dims + pass.first_merged,
                                       type->rank - pass.first_merged);
  pass.sweep = tn_sweep_all(inner, tn_sweep_lanes(l, inner));
  return pass;
}

// As tn_sweep_next(), with the whole index of the element filled in.
static bool next_in_pass(row_pass *pass) {
  const tn_dim *const *extents = pass->type->dims;
  int first = pass->first_merged;
  if (pass->sweep.stage == 0)
    for (int axis = pass->start; axis < first; axis++)
      pass->index[axis] = tn_lower_for_all(pass->l, extents[axis]);
  if (tn_sweep_next(pass->l, &pass->sweep)) {
    tn_index_unflatten(extents + first, pass->type->rank - first, pass->sweep.index,
                       pass->index + first);
    return true;
  }
  for (int axis = pass->start; axis < first; axis++) tn_lower_end(pass->l);
  return false;
}

// Folds the pass's elements, lane by lane.
static tn_ref fold_pass(row_pass *pass, const tn_node *reduce, const tn_value *kept) {
  tn_lowering *l = pass->l;
  tn_loop_builder *b = l->b;
  const tn_value *x = tn_node_input(reduce, 0);
  tn_op combine = reduce->attributes.combine;
  tn_dtype dtype = x->type.dtype;
  tn_ref identity = tn_loop_splat(b, tn_lower_identity(l, combine, dtype), pass->sweep.lanes);
  tn_ref totals = tn_loop_variable(b, identity);
  while (next_in_pass(pass)) {
    tn_ref element = tn_lower_element(l, x, pass->index);
    if (x == kept) tn_lower_store_result(l, pass->index, element);
    if (l->lanes.mask) element = tn_loop_select(b, l->lanes.mask, element, identity);
    tn_loop_set(b, totals, tn_lower_combine(l, combine, dtype, tn_loop_get(b, totals), element));
  }
  tn_ref total = tn_loop_get(b, totals);
  for (int distance = pass->sweep.lanes / 2; distance > 0; distance /= 2)
    total = tn_lower_combine(l, combine, dtype, total, tn_loop_swap(b, total, distance));
  return pass->sweep.lanes > 1 ? tn_loop_lane(b, total, 0) : total;
}

// A sum that may be too long for its own type is taken in parts, and only their totals are widened.
static tn_ref sum_in_parts(row_pass *pass, const tn_node *reduce, const tn_value *kept) {
  tn_lowering *l = pass->l;
  tn_dtype wide = tn_accumulator_dtype(l, reduce);
  tn_ref total = tn_loop_variable(l->b, tn_loop_bits(l->b, wide, 0));
  int start = pass->start;
  for (; pass->start < pass->first_merged; pass->start++)
    pass->index[pass->start] = tn_lower_for_all(l, pass->type->dims[pass->start]);
  pass->sweep.part_size = (int64_t)TERMS_IN_LANE * pass->sweep.lanes;
  pass->sweep.part =
      tn_lower_for_all(l, tn_dim_ceil_div(pass->sweep.extent, tn_number(l, pass->sweep.part_size)));
  tn_ref part = tn_loop_convert(l->b, fold_pass(pass, reduce, kept), wide);
  tn_loop_set(l->b, total, tn_loop_binary(l->b, TN_LOOP_ADD, tn_loop_get(l->b, total), part));
  for (int axis = start; axis <= pass->first_merged; axis++) tn_lower_end(l);
  return tn_loop_get(l->b, total);
}

static void reduce_row(tn_lowering *l, const tn_node *reduce, int start, const tn_dim **index,
                       const tn_value *kept) {
  const tn_type *type = &tn_node_input(reduce, 0)->type;
  row_pass pass = begin_pass(l, type, start, index);
  bool is_long = tn_accumulator_dtype(l, reduce) != type->dtype;
  tn_ref total = is_long ? sum_in_parts(&pass, reduce, kept) : fold_pass(&pass, reduce, kept);
  for (int axis = start; axis < type->rank; axis++) index[axis] = tn_number(l, 0);
  tn_lower_remember(l, tn_node_result(reduce), index, tn_loop_convert(l->b, total, type->dtype));
}

static bool reduces_row(const tn_lowering *l, const tn_node *node, int start) {
  const tn_type *type = &tn_node_result(node)->type;
  bool fits = tn_row_start(node) == start && type->rank == l->root->type.rank;
  for (int axis = 0; fits && axis < start; axis++)
    fits = type->dims[axis] == l->root->type.dims[axis];
  return fits;
}

// A dear value that one pass reduces and the last needs again, such as softmax's exponentials.
// It waits in the result's own row.
static const tn_value *choose_kept(const tn_lowering *l, int start) {
  const tn_node *last = NULL;
  for (int n = 0; n < l->nodes.count; n++)
    if (reduces_row(l, l->nodes.items[n], start)) last = l->nodes.items[n];
  const tn_value *x = last ? tn_node_input(last, 0) : NULL;
  if (!x || !x->node || tn_ops[x->node->op].cost < KEPT_COST || last == l->root->node) return NULL;
  return x->type.dtype == l->root->type.dtype && tn_type_same_shape(&x->type, &l->root->type)
             ? x
             : NULL;
}

void tn_emit_row(tn_lowering *l, int row_start, const tn_dim **index) {
  const tn_type *type = &l->root->type;
  const tn_value *kept = choose_kept(l, row_start);
  for (int n = 0; n < l->nodes.count; n++)
    if (reduces_row(l, l->nodes.items[n], row_start))
      reduce_row(l, l->nodes.items[n], row_start, index, kept);

  for (row_pass pass = begin_pass(l, type, row_start, index); next_in_pass(&pass);) {
    if (kept) tn_lower_remember(l, kept, index, tn_lower_load_result(l, index));
    tn_lower_store_result(l, index, tn_lower_element(l, l->root, index));
  }
}

void tn_schedule_rows(tn_lowering *l, int row_start) {
  const tn_type *type = &l->root->type;
  const tn_dim *index[TN_MAX_RANK];
  l->mergeable_axes = type->rank - row_start;
  const tn_dim *row = tn_lower_for_tasks(l, tn_dim_product(l->graph->dims, type->dims, row_start));
  tn_index_unflatten(type->dims, row_start, row, index);
  tn_emit_row(l, row_start, index);
  tn_lower_end(l);
}
