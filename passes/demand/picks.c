// Models gather each text's last token in three ways, whose parts are these:
//
//   GatherElements   x[#0, p[#0], #2]         [batch, 1, features], by a table for the tokens
//   GatherND         x[q[#0], p[#0], #1]      [1, rows, features], by a table for each axis
//   Gather           flat(x)[p[#0], #1]       the same, with both tables made from p
#include "passes/demand/picks.h"

#include "ir/analysis/index_map.h"

tn_reading tn_slice_reading(tn_cut cut, const tn_dim *start, const tn_dim *count,
                            const tn_dim *step) {
  const tn_dim *position = tn_dim_add(start, tn_dim_mul(tn_dim_index(0, count), step));
  return (tn_reading){
      .cut = cut, .selection = {{{count, position, NULL}}}, .start = start, .step = step};
}

static int count_entries_with(const tn_node *node, const tn_dim *index) {
  tn_dim_list map = node->attributes.map;
  int count = 0;
  for (int k = 0; k < map.count && index->has_index; k++)
    count += map.items[k] && tn_dim_contains(map.items[k], index);
  return count;
}

// ---- Slices

static bool slices(tn_planner *planner, const tn_node *node, int axis, tn_reading *reading) {
  const tn_value *x = tn_node_input(node, 0), *result = tn_node_result(node);
  const tn_dim *start = tn_dim_simplify(node->attributes.map.items[axis]);
  const tn_dim *count = tn_dim_constant(start->pool, 1), *step = count;
  for (int k = 0; k < result->type.rank && start->has_index; k++) {
    const tn_dim *index = tn_dim_index(k, tn_size(result, k));
    if (!index->has_index || !tn_dim_contains(start, index)) continue;
    step = tn_dim_stride(start, index);
    if (!step || step->has_index || tn_dim_range(step).low < 1 ||
        count_entries_with(node, index) > 1)
      return false;
    start = tn_dim_sub(start, tn_dim_mul(index, step));
    count = tn_size(result, k);
    break;
  }
  tn_cut cut = {tn_type_of(x), {tn_whole_axis(&x->type, axis)}};
  if (start->has_index || !cut.along[0].extent ||
      tn_likely_extent(planner, count) >
          tn_likely_extent(planner, tn_size(x, axis)) * tn_percent(TN_MOST_SLICED_SHARE))
    return false;
  *reading = tn_slice_reading(cut, start, count, step);
  // A result that is empty along another axis reads nothing, wherever it points. The part would.
  const tn_dim *last = tn_dim_add(start, tn_dim_mul(tn_dim_offset(count, -1), step));
  const tn_dim *fits = tn_dim_and(tn_dim_le(tn_dim_constant(start->pool, 0), start),
                                  tn_dim_lt(last, tn_size(x, axis)));
  return !tn_dim_is_constant(count) || (count->value > 0 && tn_dim_holds(fits) == TN_YES);
}

// ---- Gathers

// The result's axes along which the positions vary, with 1 for the others.
static tn_type rows_of(const tn_node *gather) {
  tn_type rows = tn_type_of(tn_node_result(gather));
  for (int axis = 0; axis < rows.rank; axis++) {
    bool varies = false;
    for (int k = 1; k < gather->inputs.count; k++) {
      const tn_value *positions = tn_node_input(gather, k);
      varies |= positions->type.rank && !tn_dim_is(tn_size(positions, axis), 1);
    }
    if (!varies) rows.dims[axis] = tn_dim_constant(rows.dims[axis]->pool, 1);
  }
  return rows;
}

// Whether `x` is a reshape that only makes `axis` of two neighbours.
static bool merges_two(const tn_value *x, int axis) {
  if (!tn_made_by(x, TN_OP_RESHAPE) || x->uses > 1) return false;
  tn_type merged = tn_type_of(tn_node_input(x->node, 0)), own = tn_type_of(x);
  if (merged.rank != own.rank + 1 || tn_dim_is(merged.dims[axis], 1) ||
      tn_dim_is(merged.dims[axis + 1], 1))
    return false;
  merged.dims[axis] = tn_dim_mul(merged.dims[axis], merged.dims[axis + 1]);
  merged.rank--;
  for (int k = axis + 1; k < merged.rank; k++) merged.dims[k] = merged.dims[k + 1];
  return tn_type_same_shape(&merged, &own);
}

typedef struct gather_form {
  tn_type rows;
  int axes[2], count;  // Of the operand: those that are gathered.
  int batch_axis;      // Of the operand: one that the rows' first axis walks; or -1.
  bool is_merged;
} gather_form;

static bool find_form(const tn_node *gather, gather_form *form) {
  const tn_value *x = tn_node_input(gather, 0);
  *form = (gather_form){rows_of(gather), .batch_axis = -1};
  if (gather->inputs.count > 1 + TN_COUNT_OF(form->axes)) return false;
  for (int axis = 0; axis < x->type.rank; axis++)
    if (!gather->attributes.map.items[axis]) form->axes[form->count++] = axis;
  bool is_first = true;
  for (int k = 0; k < form->rows.rank; k++) {
    const tn_dim *index = tn_dim_index(k, form->rows.dims[k]);
    int entries = count_entries_with(gather, index);
    for (int axis = 0; axis < x->type.rank && entries == 1 && is_first; axis++) {
      const tn_dim *entry = gather->attributes.map.items[axis];
      if (entry && tn_dim_simplify(entry) == index && tn_size(x, axis) == form->rows.dims[k])
        form->batch_axis = axis;
    }
    if (entries && (!is_first || form->batch_axis < 0 || form->count > 1)) return false;
    is_first &= !index->has_index;
  }
  form->is_merged = form->count == 1 && form->batch_axis < 0 && merges_two(x, form->axes[0]);
  return true;
}

// Likely sizes cannot tell a graph's edges from its nodes. So the rows must be few for each text.
static bool are_few(tn_planner *planner, const tn_dim *rows, const tn_cut *cut) {
  const tn_dim *all = cut->along[1].extent;
  if (cut->along[0].extent) {
    const tn_dim *each = tn_factor_out(rows, cut->along[0].extent);
    if (each) rows = each;
    if (!each) all = tn_dim_mul(all, cut->along[0].extent);
  }
  return tn_dim_is_constant(rows) && rows->value > 0 &&
         2 * (double)rows->value <= tn_likely(planner, all);
}

static bool gathers(tn_planner *planner, const tn_node *node, tn_reading *reading) {
  gather_form form;
  if (!find_form(node, &form)) return false;
  tn_value *x = tn_node_input(node, 0);
  if (form.is_merged) x = tn_node_input(x->node, 0);
  int first = form.batch_axis, second = form.axes[0];
  if (form.is_merged || form.count == 2)
    first = second, second = form.is_merged ? second + 1 : form.axes[1];
  tn_cut cut = {tn_type_of(x), {[1] = tn_whole_axis(&x->type, second)}};
  if (first >= 0) cut.along[0] = tn_whole_axis(&x->type, first);
  const tn_dim *rows = tn_type_count(planner->graph->dims, &form.rows);
  if (!cut.along[1].extent || (first >= 0 && !cut.along[0].extent) || !are_few(planner, rows, &cut))
    return false;

  *reading = (tn_reading){x, cut, .gather = node};
  tn_pick *picks = reading->selection.picks;
  picks[0].count = form.batch_axis < 0 ? tn_dim_constant(rows->pool, 1) : cut.along[0].extent;
  picks[1].count = tn_factor_out(rows, picks[0].count);
  if (!picks[1].count) return false;  // An empty batch does not divide the rows.
  const tn_dim *item = tn_pick_index(&reading->selection, 0);
  picks[1].position =
      tn_dim_add(tn_dim_mul(item, picks[1].count), tn_pick_index(&reading->selection, 1));
  picks[0].position = form.batch_axis < 0 ? picks[1].position : item;
  return true;
}

bool tn_find_reading(tn_planner *planner, const tn_node *node, int n, tn_reading *reading) {
  if (node->op == TN_OP_GATHER) return n == 0 && gathers(planner, node, reading);
  if (node->op != TN_OP_REINDEX || node->inputs.count > 1 || node->attributes.in_place)
    return false;
  for (int axis = 0; axis < node->attributes.map.count; axis++) {
    if (!slices(planner, node, axis, reading) || n-- > 0) continue;
    reading->source = tn_node_input(node, 0);
    return true;
  }
  return false;
}

// The positions for one axis as a vector. A gather checks them, and resolves the negative ones.
static tn_value *table_for(tn_builder *b, const tn_node *gather, const gather_form *form, int k) {
  tn_type line = {TN_I64, 1, {tn_size(tn_node_input(gather, 0), form->axes[k])}};
  tn_value *all = tn_iota(b, &line, tn_dim_index(0, line.dims[0]));
  tn_value *table =
      tn_gather(b, all, &form->rows, (const tn_dim *[]){NULL}, &gather->inputs.items[1 + k]);
  line.dims[0] = tn_type_count(b->graph->dims, &form->rows);
  return tn_emit_reshape(b, table, &line);
}

// A sweep raises `uses`, so the form that was found is told by the source.
static gather_form form_of(const tn_reading *reading) {
  gather_form form;
  find_form(reading->gather, &form);
  form.is_merged = reading->source->type.rank > tn_node_input(reading->gather, 0)->type.rank;
  return form;
}

void tn_build_tables(tn_builder *b, tn_reading *reading) {
  gather_form form = form_of(reading);
  tn_pick *picks = reading->selection.picks;
  picks[1].table = table_for(b, reading->gather, &form, form.count - 1);
  if (form.count == 2) picks[0].table = table_for(b, reading->gather, &form, 0);
  if (!form.is_merged) return;
  tn_value *length = tn_dim_scalar(b, reading->cut.along[1].extent);
  picks[0].table = tn_div(b, picks[1].table, length);
  picks[1].table = tn_binary(b, TN_OP_REM, picks[1].table, length);
}

tn_value *tn_read_from_part(tn_builder *b, const tn_node *node, const tn_reading *reading,
                            tn_value *part) {
  tn_type type = tn_type_of(tn_node_result(node));
  tn_dim_list map = tn_dim_list_of(b, node->attributes.map.items, node->attributes.map.count);
  if (!reading->gather) {
    const tn_dim **entry = &map.items[reading->cut.along[0].axis];
    *entry = tn_dim_div(tn_dim_sub(tn_dim_simplify(*entry), reading->start), reading->step);
    return tn_reindex(b, part, &type, map.items, NULL);
  }
  gather_form form = form_of(reading);
  const tn_dim *index[TN_MAX_RANK];
  tn_type_indices(&form.rows, index);
  const tn_dim *row = tn_index_flatten(b->graph->dims, form.rows.dims, form.rows.rank, index);
  if (form.batch_axis >= 0)
    row = tn_dim_sub(row, tn_dim_mul(tn_dim_simplify(map.items[form.batch_axis]),
                                     reading->selection.picks[1].count));
  map.items[form.axes[0]] = tn_extent(b, 0);
  map.items[form.axes[form.count - 1]] = row;
  if (form.is_merged) {
    tn_type merged = tn_type_of(tn_node_input(node, 0));
    merged.dims[form.axes[0]] = reading->selection.picks[1].count;
    part = tn_emit_reshape(b, part, &merged);
  }
  return tn_reindex(b, part, &type, map.items, NULL);
}
