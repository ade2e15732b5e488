// A product by one matrix of a constant stack, such as the weights of the expert that a run chose.
// Other passes pack only weights that they can see, so they are shown the whole stack as one wide
// matrix. Once that is in panels, the product takes just its own, where they lie:
//
//   matmul(x, f(w[e]))                                        f may dequantize or transpose
//   =>  matmul(x, [f(w[0]) | f(w[1]) | ...])[columns of e]    `stacks`
//   =>  matmul(x, panels[those of e])                         `own-panels`
#include "ir/analysis/index_map.h"
#include "ir/analysis/kernel.h"
#include "ir/analysis/known.h"
#include "ir/analysis/regions.h"
#include "ir/graph/interleaved.h"
#include "passes/precision/interleave.h"
#include "passes/rewrite.h"

enum { MOST_NODES = 128, MOST_OPERANDS = 4 };

// ---- A value for every choice, along a new first axis

typedef struct stacker {
  tn_builder *b;
  const tn_dim *choice;  // A symbol, from 0 up to below `count`.
  const tn_dim *count;
  int budget;
} stacker;

static tn_type stacked_type(const stacker *s, const tn_value *value) {
  tn_type type = {value->type.dtype, value->type.rank + 1, {s->count}};
  for (int axis = 0; axis < value->type.rank; axis++) type.dims[1 + axis] = value->type.dims[axis];
  return type;
}

static const tn_dim *choice_as_index(const tn_dim *dim, void *state) {
  const stacker *s = state;
  if (dim == s->choice) return tn_dim_index(0, s->count);
  return tn_dim_contains(dim, s->choice) ? tn_dim_rebuild(dim, choice_as_index, state) : dim;
}

static bool find_choice(stacker *s, tn_dim_list map) {
  for (int axis = 0; axis < map.count && !s->choice; axis++) {
    if (map.items[axis]->last_symbol < 0) continue;
    const tn_dim *symbol = tn_dims_symbols(s->b->graph->dims).items[map.items[axis]->last_symbol];
    tn_range range = tn_dim_range(symbol);
    if (range.low != 0 || range.high < 1 || range.high > INT32_MAX) return false;
    s->choice = symbol;
    s->count = tn_extent(s->b, range.high + 1);
  }
  return s->choice != NULL;
}

// When: the choices divide the constant among them, so that the stack is no copy of overlapping
// parts.
static tn_value *stack_picks(stacker *s, const tn_node *pick) {
  tn_value *source = tn_node_input(pick, 0);
  if (pick->inputs.count > 1 || !find_choice(s, pick->attributes.map)) return NULL;
  tn_dims *pool = s->b->graph->dims;
  tn_type type = stacked_type(s, tn_node_result(pick));
  const tn_dim *index[TN_MAX_RANK], *map[TN_MAX_RANK];
  tn_type_indices(&type, index);
  tn_index_apply(pick->attributes.map, index + 1, type.rank - 1, map);
  for (int axis = 0; axis < source->type.rank; axis++) map[axis] = choice_as_index(map[axis], s);
  const tn_dim *position = tn_index_flatten(pool, source->type.dims, source->type.rank, map);
  const tn_dim *stride = tn_dim_stride(position, index[0]);
  if (position->last_symbol >= 0 || !stride ||
      tn_dim_mul(stride, s->count) != tn_type_count(pool, &source->type) ||
      tn_dim_holds(tn_index_inside(pool, &source->type, map)) != TN_YES)
    return NULL;
  return tn_reindex(s->b, source, &type, map, NULL);
}

static tn_value *stack_view(stacker *s, const tn_node *reindex, tn_value *const *inputs) {
  tn_type type = stacked_type(s, tn_node_result(reindex));
  const tn_dim *index[TN_MAX_RANK], *map[TN_MAX_RANK];
  tn_type_indices(&type, index);
  map[0] = index[0];
  tn_index_apply(reindex->attributes.map, index + 1, type.rank - 1, map + 1);
  return tn_reindex(s->b, inputs[0], &type, map, reindex->inputs.count > 1 ? inputs[1] : NULL);
}

// NULL unless the value depends on nothing but constants and one choice. What is the same for
// every choice gets an extent of 1, or stays a scalar.
static tn_value *stack(stacker *s, tn_value *value) {
  const tn_node *node = value->node;
  if (!node || value->type.rank == TN_MAX_RANK || tn_type_static_count(&value->type) <= 0 ||
      node->inputs.count > MOST_OPERANDS || --s->budget < 0)
    return NULL;
  if (tn_follows_from_constants(value))
    return value->type.rank ? tn_unsqueeze(s->b, value, 1U << 0) : value;
  if (node->op == TN_OP_REINDEX && tn_follows_from_constants(tn_node_input(node, 0)))
    return stack_picks(s, node);
  bool is_elementwise = tn_node_kind(node) == TN_ELEMENTWISE;
  if (!tn_node_is_static(node) || (!is_elementwise && node->op != TN_OP_REINDEX &&
                                   node->op != TN_OP_RESHAPE && node->op != TN_OP_CONCAT))
    return NULL;

  tn_value *inputs[MOST_OPERANDS] = {0};
  for (int k = 0; k < node->inputs.count; k++) {
    const tn_value *input = tn_node_input(node, k);
    inputs[k] = stack(s, tn_node_input(node, k));
    if (!inputs[k] || (!input->type.rank && inputs[k] != input)) return NULL;
  }
  if (!s->choice) return NULL;
  if (node->op == TN_OP_REINDEX) return stack_view(s, node, inputs);
  tn_attributes attributes = node->attributes;
  for (int k = 0; node->op == TN_OP_CONCAT && k < node->inputs.count; k++)
    if (tn_size(inputs[k], 0) != s->count) return NULL;
  attributes.axis += node->op == TN_OP_CONCAT;
  tn_type type = stacked_type(s, value);
  return tn_emit(s->b, node->op, inputs, node->inputs.count, &attributes, &type);
}

// ---- The two rewrites

// Each matrix fills whole panels, by repeating its last column.
// When: it is too wide to be spelled out as element-wise work.
static tn_value *multiply_whole_stack(tn_builder *b, tn_node *matmul) {
  tn_value *w = tn_node_input(matmul, 1);
  int last = w->type.rank - 1;
  const tn_dim *columns = w->type.dims[last];
  if (!tn_has_one_matrix(matmul) || columns->value <= TN_MOST_SPELLED_SIDE ||
      tn_follows_from_constants(w))
    return NULL;
  stacker s = {b, .budget = MOST_NODES};
  tn_value *all = stack(&s, w);
  if (!all) return NULL;

  const tn_dim *panels = tn_dim_ceil_div(columns, tn_extent(b, TN_PANEL_WIDTH));
  const tn_dim *width = tn_dim_scale(panels, TN_PANEL_WIDTH), *map[TN_MAX_RANK];
  tn_type wide = w->type;
  wide.dims[last] = tn_dim_mul(width, s.count);
  tn_type_indices(&wide, map + 1);
  map[0] = tn_dim_div(map[1 + last], width);
  map[1 + last] = tn_dim_min(tn_dim_mod(map[1 + last], width), tn_dim_offset(columns, -1));
  tn_value *y = tn_matmul(b, tn_node_input(matmul, 0), tn_reindex(b, all, &wide, map, NULL));
  return tn_slice(b, y, last, tn_dim_mul(s.choice, width), columns, tn_extent(b, 1));
}

static tn_value *panels_in_place(tn_builder *b, tn_value *panels, int axis, const tn_dim *first,
                                 const tn_dim *count) {
  tn_type type = panels->type;
  type.dims[axis] = count;
  const tn_dim *map[TN_MAX_RANK];
  tn_type_indices(&type, map);
  map[axis] = tn_dim_add(map[axis], first);
  tn_attributes view = {.map = tn_dim_list_of(b, map, type.rank), .in_place = true};
  return tn_emit(b, TN_OP_REINDEX, &panels, 1, &view, &type);
}

// When: only these columns are used, and they begin at a panel that a run chooses.
static tn_value *take_own_panels(tn_builder *b, tn_node *slice) {
  const tn_value *y = tn_node_input(slice, 0);
  const tn_node *matmul = tn_made_by(y, TN_OP_MATMUL);
  tn_box box;
  if (!matmul || !matmul->attributes.packed || y->uses > 1 || !tn_is_slice(slice, &box))
    return NULL;
  int last = box.rank - 1, axis = tn_panel_axis_of(matmul);
  const tn_dim *width = tn_extent(b, TN_PANEL_WIDTH), *origin = box.origin[last];
  const tn_type *panels = &tn_node_input(matmul, 1)->type;
  for (int k = 0; k < last; k++)
    if (!tn_dim_is(box.origin[k], 0) || box.size[k] != y->type.dims[k]) return NULL;
  if (tn_dim_is_constant(origin) || !tn_dim_is(tn_dim_mod(origin, width), 0) ||
      !tn_dim_is_constant(box.size[last]) || tn_type_static_count(panels) <= 0 ||
      !tn_dim_is(tn_dim_product(b->graph->dims, panels->dims, axis), 1))
    return NULL;

  tn_value_list inputs = {0};
  const tn_value *left_scales = tn_interleaved_of(matmul).left_scales;
  for (int k = 0; k < matmul->inputs.count; k++) {
    tn_value *input = tn_node_input(matmul, k);
    if (k > 0 && input != left_scales)
      input = panels_in_place(b, input, axis, tn_dim_div(origin, width),
                              tn_dim_ceil_div(box.size[last], width));
    TN_PUSH(b->graph->arena, inputs, input);
  }
  return tn_emit(b, TN_OP_MATMUL, inputs.items, inputs.count, &matmul->attributes,
                 &tn_node_result(slice)->type);
}

void tn_pass_stacks(tn_pass_context *context, tn_region *region) {
  static const tn_rule rules[] = {
      {.name = "multiply-whole-stack", .root = TN_OP_MATMUL, .apply = multiply_whole_stack}, {0}};
  tn_apply_rules(context, region, (const tn_rule *[]){rules, NULL});
}

void tn_pass_own_panels(tn_pass_context *context, tn_region *region) {
  static const tn_rule rules[] = {
      {.name = "take-own-panels", .root = TN_OP_REINDEX, .apply = take_own_panels}, {0}};
  tn_apply_rules(context, region, (const tn_rule *[]){rules, NULL});
}
