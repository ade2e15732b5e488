// One element of a value, on demand: the lowering of sources, element-wise nodes and movement.
#include <string.h>

#include "base/random.h"
#include "codegen/emit/elementwise.h"
#include "codegen/emit/lowering.h"
#include "codegen/math/math.h"
#include "ir/analysis/index_map.h"
#include "ir/graph/int8.h"

static size_t index_size(const tn_value *value) {
  return (size_t)value->type.rank * sizeof(tn_dim *);
}

static void remember(tn_lowering *l, const tn_value *value, const tn_dim *const *index,
                     const tn_dim *within, tn_ref element) {
  tn_remembered known = {value, .at_any_index = !index, .within = within, .element = element};
  if (index) memcpy((void *)known.index, (const void *)index, index_size(value));
  TN_PUSH(l->arena, l->known, known);
}

void tn_lower_remember(tn_lowering *l, const tn_value *value, const tn_dim *const *index,
                       tn_ref element) {
  remember(l, value, index, NULL, element);
}

static tn_ref recall(const tn_lowering *l, const tn_value *value, const tn_dim *const *index,
                     const tn_dim *within) {
  for (int k = l->known.count - 1; k >= 0; k--) {
    const tn_remembered *known = &l->known.items[k];
    if (known->value != value || known->within != within) continue;
    if (known->at_any_index ||
        !memcmp((const void *)known->index, (const void *)index, index_size(value)))
      return known->element;
  }
  return 0;
}

// Ends the kernel with `cause` if `condition` holds in an active lane.
static void fail_where(tn_lowering *l, const tn_node *node, tn_ref condition, const char *cause) {
  const char *message =
      tn_arena_format(l->arena, "%s: %s", tn_origin_string(l->graph, node->origin), cause);
  TN_PUSH(l->arena, l->launch.faults, message);
  if (l->lanes.mask && tn_loop_lanes(l->b, condition) > 1)
    condition = tn_loop_binary(l->b, TN_LOOP_AND, condition, l->lanes.mask);
  tn_loop_fault(l->b, tn_loop_any(l->b, condition), l->launch.faults.count);
}

tn_ref tn_lower_literal(tn_lowering *l, tn_dtype dtype, const void *element) {
  int64_t bits = 0;  // Little-endian, as every target is.
  memcpy(&bits, element, (size_t)tn_dtype_size(dtype));
  return tn_loop_bits(l->b, tn_register_dtype(dtype), bits);
}

static tn_ref operand_at(tn_lowering *l, const tn_node *node, int k, const tn_dim *const *index) {
  const tn_value *operand = tn_node_input(node, k);
  const tn_dim *read[TN_MAX_RANK];
  tn_index_broadcast(&operand->type, index, read);
  return tn_lower_element(l, operand, read);
}

// Whether the value is -|x|, or x less its own maximum.
static bool is_at_most_zero(const tn_value *value) {
  const tn_node *neg = tn_made_by(value, TN_OP_NEG), *sub = tn_made_by(value, TN_OP_SUB);
  if (neg) return tn_made_by(tn_node_input(neg, 0), TN_OP_ABS);
  const tn_node *peak = sub ? tn_made_by(tn_node_input(sub, 1), TN_OP_REDUCE) : NULL;
  return peak && peak->attributes.combine == TN_OP_MAX &&
         tn_node_input(peak, 0) == tn_node_input(sub, 0);
}

static bool is_small_count(const tn_value *value) {
  const tn_node *iota = tn_made_by(value, TN_OP_IOTA);
  if (!iota) return false;
  tn_range range = tn_dim_range(iota->attributes.map.items[0]);
  return range.low >= INT32_MIN && range.high <= INT32_MAX;
}

static tn_ref elementwise(tn_lowering *l, const tn_node *node, const tn_dim *const *index) {
  tn_elementwise e = {.op = node->op,
                      .operand_dtype = tn_node_input(node, node->inputs.count - 1)->type.dtype,
                      .result_dtype = tn_node_result(node)->type.dtype};
  for (int k = 0; k < node->inputs.count; k++) e.operands[k] = operand_at(l, node, k, index);
  if (e.op == TN_OP_CAST && is_small_count(tn_node_input(node, 0))) {
    e.operand_dtype = TN_I32;  // AVX2 converts an i64 one lane at a time.
    e.operands[0] = tn_loop_convert(l->b, e.operands[0], TN_I32);
  }
  if (e.op == TN_OP_EXP && is_at_most_zero(tn_node_input(node, 0)))
    return tn_math_decay(l->b, l->options->target, e.operands[0]);
  if ((e.op == TN_OP_DIV || e.op == TN_OP_REM) && tn_dtype_is(e.operand_dtype, TN_INTEGER)) {
    tn_ref zero = tn_loop_bits(l->b, e.operand_dtype, 0);
    fail_where(l, node, tn_loop_binary(l->b, TN_LOOP_EQ, e.operands[1], zero),
               "integer division by zero");
  }
  return tn_emit_elementwise(l->b, l->options->target, &e);
}

static tn_ref with_constant(tn_lowering *l, tn_loop_op op, tn_ref bits, uint64_t constant) {
  return tn_loop_binary(l->b, op, bits, tn_loop_bits(l->b, TN_U64, (int64_t)constant));
}

static tn_ref fold_high_bits(tn_lowering *l, tn_ref bits, int shift) {
  return tn_loop_binary(l->b, TN_LOOP_XOR, bits,
                        with_constant(l, TN_LOOP_SHR, bits, (uint64_t)shift));
}

// tn_random_mix(), instruction by instruction.
static tn_ref random_bits(tn_lowering *l, const tn_node *node, const tn_dim *const *index) {
  const tn_type *type = &tn_node_result(node)->type;
  const tn_dim *position = tn_index_flatten(l->graph->dims, type->dims, type->rank, index);
  tn_ref counter = tn_loop_bitcast(l->b, tn_lower_dim(l, tn_dim_offset(position, 1)), TN_U64);
  tn_ref key = tn_lower_argument(l, (tn_argument){.kind = TN_ARGUMENT_RANDOM_KEY, .random = node});
  tn_ref step = with_constant(l, TN_LOOP_MUL, counter, TN_RANDOM_GAMMA);
  tn_ref bits = tn_loop_binary(l->b, TN_LOOP_ADD, tn_loop_bitcast(l->b, key, TN_U64), step);
  bits = with_constant(l, TN_LOOP_MUL, fold_high_bits(l, bits, 30), TN_RANDOM_MULTIPLIER_1);
  bits = with_constant(l, TN_LOOP_MUL, fold_high_bits(l, bits, 27), TN_RANDOM_MULTIPLIER_2);
  return fold_high_bits(l, bits, 31);
}

// Sets `variable` to an element of `value` in the lanes where `condition` holds.
static void take_where(tn_lowering *l, tn_ref variable, const tn_dim *condition,
                       const tn_value *value, const tn_dim *const *index) {
  if (tn_dim_is(condition, 0)) return;
  tn_within within = tn_lower_within(l, condition);
  tn_ref element = tn_lower_element(l, value, index);
  if (within.mask)
    element = tn_loop_select(l->b, within.mask, element, tn_loop_get(l->b, variable));
  tn_loop_set(l->b, variable, tn_loop_splat(l->b, element, tn_loop_lanes(l->b, variable)));
  tn_lower_end_within(l, within);
}

static tn_ref variable_at(tn_lowering *l, const tn_value *value, const tn_dim *const *index,
                          tn_ref initial) {
  return tn_loop_variable(
      l->b, tn_loop_splat(l->b, initial, tn_lower_lanes_at(l, index, value->type.rank)));
}

static bool follows_from_indices(const tn_lowering *l, const tn_value *value, int depth) {
  if (tn_is_input(l->frame, value) || depth == 0) return false;
  const tn_node *node = value->node;
  if (node->op == TN_OP_IOTA || node->op == TN_OP_CONST) return true;
  for (int k = 0; k < node->inputs.count; k++)
    if (!follows_from_indices(l, tn_node_input(node, k), depth - 1)) return false;
  return tn_node_kind(node) == TN_ELEMENTWISE;
}

// Whether the node takes a whole tensor only in a region, such as a triangle, and a number
// elsewhere.
static bool cuts_region(const tn_lowering *l, const tn_node *node) {
  enum { DEEPEST = 4 };
  if (node->op != TN_OP_SELECT || l->lanes.count == 1 || tn_node_result(node) != l->root)
    return false;
  const tn_value *x = tn_node_input(node, 1);
  return tn_is_input(l->frame, x) && tn_type_same_shape(&x->type, &l->root->type) &&
         !tn_node_input(node, 2)->type.rank &&
         follows_from_indices(l, tn_node_input(node, 0), DEEPEST);
}

// What lies outside the region is not read.
static tn_ref cut_region(tn_lowering *l, const tn_node *select, const tn_dim *const *index) {
  tn_ref is_inside = operand_at(l, select, 0, index);
  tn_ref element =
      tn_loop_variable(l->b, tn_loop_splat(l->b, operand_at(l, select, 2, index), l->lanes.count));
  tn_lower_if(l, tn_loop_any(l->b, is_inside));
  l->hurdles.gaps++;
  tn_loop_set(l->b, element, elementwise(l, select, index));
  tn_lower_end(l);
  return tn_loop_get(l->b, element);
}

static tn_ref reindexed(tn_lowering *l, const tn_node *node, const tn_dim *const *index) {
  const tn_value *x = tn_node_input(node, 0);
  const tn_value *result = tn_node_result(node);
  const tn_dim *read[TN_MAX_RANK];
  tn_index_apply(node->attributes.map, index, result->type.rank, read);
  if (node->inputs.count == 1) return tn_lower_element(l, x, read);

  // Asked of the map itself, whose indices have ranges that settle most of the bounds.
  const tn_dim *inside = tn_index_inside(l->graph->dims, &x->type, node->attributes.map.items);
  tn_ref element = variable_at(l, result, index, operand_at(l, node, 1, index));
  take_where(l, element, tn_dim_substitute(inside, index, result->type.rank), x, read);
  return tn_loop_get(l->b, element);
}

static tn_ref concatenated(tn_lowering *l, const tn_node *node, const tn_dim *const *index) {
  const tn_value *result = tn_node_result(node);
  int axis = (int)node->attributes.axis;
  tn_ref element =
      variable_at(l, result, index, tn_loop_bits(l->b, tn_register_dtype(result->type.dtype), 0));
  const tn_dim *read[TN_MAX_RANK];
  memcpy((void *)read, (const void *)index, index_size(result));
  for (int k = 0; k < node->inputs.count; k++) {
    const tn_value *part = tn_node_input(node, k);
    const tn_dim *within = tn_number(l, 1);
    if (k > 0) within = tn_dim_le(tn_number(l, 0), read[axis]);
    if (k < node->inputs.count - 1)
      within = tn_dim_and(within, tn_dim_lt(read[axis], part->type.dims[axis]));
    take_where(l, element, within, part, read);
    read[axis] = tn_dim_sub(read[axis], part->type.dims[axis]);
  }
  return tn_loop_get(l->b, element);
}

static tn_ref is_outside(tn_loop_builder *b, tn_ref position, tn_ref extent) {
  return tn_loop_binary(b, TN_LOOP_LE, tn_loop_bitcast(b, extent, TN_U64),
                        tn_loop_bitcast(b, position, TN_U64));
}

// Of a gather's or a scatter's input k, which names positions on an axis of `size`.
static tn_ref checked_position(tn_lowering *l, const tn_node *node, int k,
                               const tn_dim *const *index, const tn_dim *size) {
  enum { CHECK_STEPS = 8 };
  tn_loop_builder *b = l->b;
  const tn_value *positions = tn_node_input(node, k);
  const tn_dim *read[TN_MAX_RANK];
  tn_index_broadcast(&positions->type, index, read);
  tn_ref position = recall(l, positions, read, size);
  if (position) return position;

  tn_ref given = tn_loop_convert(b, tn_lower_element(l, positions, read), TN_I64);
  tn_ref extent = tn_lower_dim(l, size);
  // Few positions count from the end, so those wait behind the test that all must pass.
  tn_ref checked = tn_loop_variable(b, given);
  tn_lower_if(l, tn_loop_any(b, is_outside(b, given, extent)));
  position = tn_loop_select(b, tn_loop_binary(b, TN_LOOP_LT, given, tn_loop_int(b, 0)),
                            tn_loop_binary(b, TN_LOOP_ADD, given, extent), given);
  fail_where(l, node, is_outside(b, position, extent),
             tn_arena_format(l->arena, "an index is out of range for an axis of size %s",
                             tn_dim_string(size)));
  tn_loop_set(b, checked, position);
  tn_lower_end(l);
  position = tn_loop_get(b, checked);
  if (tn_loop_lanes(b, position) > 1) l->hurdles.steps += CHECK_STEPS;
  remember(l, positions, read, size, position);
  return position;
}

void tn_lower_positions(tn_lowering *l, const tn_node *node, const tn_dim *const *index, int rank,
                        const tn_dim **pointed) {
  const tn_dim *const *sizes = tn_node_input(node, 0)->type.dims;
  tn_index_apply(node->attributes.map, index, rank, pointed);
  for (int axis = 0, k = node->op == TN_OP_GATHER ? 1 : 2; axis < node->attributes.map.count;
       axis++)
    if (!pointed[axis])
      pointed[axis] =
          tn_lower_counter(l, sizes[axis], checked_position(l, node, k++, index, sizes[axis]));
}

static tn_ref looked_up(tn_lowering *l, const tn_node *node, const tn_dim *const *index) {
  tn_location table =
      tn_locate(l->frame, tn_node_input(node, 0), (const tn_dim *[]){tn_number(l, 0)});
  tn_ref start = tn_lower_address(l, TN_U8, table);
  return tn_loop_table(l->b, start, operand_at(l, node, 1, index));
}

static tn_ref compute(tn_lowering *l, const tn_value *value, const tn_dim *const *index) {
  const tn_node *node = value->node;
  const tn_dim *read[TN_MAX_RANK];
  switch (node->op) {
    case TN_OP_CONST:
      if (tn_type_static_count(&value->type) != 1)
        tn_raise(l->graph->diag, TN_INVALID, "a constant inside a fused node must be one number");
      return tn_lower_literal(l, value->type.dtype, node->attributes.data);
    case TN_OP_IOTA:
      return tn_lower_dim(
          l, tn_dim_substitute(node->attributes.map.items[0], index, value->type.rank));
    case TN_OP_RANDOM: return random_bits(l, node, index);
    case TN_OP_REINDEX: return reindexed(l, node, index);
    case TN_OP_CONCAT: return concatenated(l, node, index);
    case TN_OP_BLOCK_MASK: return tn_lower_element(l, tn_node_input(node, 0), index);
    case TN_OP_RESHAPE:
      tn_index_reshape(&value->type, index, &tn_node_input(node, 0)->type, read);
      return tn_lower_element(l, tn_node_input(node, 0), read);
    case TN_OP_GATHER:
      if (tn_is_lookup(node) && tn_is_dense_from(l->frame, tn_node_input(node, 0), 0))
        return looked_up(l, node, index);
      tn_lower_positions(l, node, index, value->type.rank, read);
      return tn_lower_element(l, tn_node_input(node, 0), read);
    default: break;
  }
  if (cuts_region(l, node)) return cut_region(l, node, index);
  if (tn_node_kind(node) > TN_PRODUCT)
    tn_raise(l->graph->diag, TN_INVALID, "%s must come last in a fused node",
             tn_ops[node->op].name);
  return tn_node_kind(node) == TN_ELEMENTWISE ? elementwise(l, node, index)
                                              : tn_lower_folded_element(l, node, index);
}

tn_ref tn_lower_element(tn_lowering *l, const tn_value *value, const tn_dim *const *index) {
  tn_ref element = recall(l, value, index, NULL);
  if (element) return element;
  tn_location location = tn_locate(l->frame, value, index);
  element = location.view ? tn_lower_load_input(l, value->type.dtype, location)
                          : compute(l, value, index);
  tn_lower_remember(l, value, index, element);
  return element;
}

// ---- Invariants

static bool varies_along(const tn_value *value, tn_axes axes) {
  for (int axis = 0; axis < value->type.rank; axis++)
    if (tn_axes_has(axes, axis) && !tn_dim_is(value->type.dims[axis], 1)) return true;
  return false;
}

// The divisions of a reindex's map, and the checks of a gather's positions.
static void lower_invariant_places(tn_lowering *l, const tn_node *node, const tn_dim *const *index,
                                   tn_axes free) {
  const tn_type *type = &tn_node_result(node)->type;
  for (int axis = 0, k = 1; axis < node->attributes.map.count; axis++) {
    const tn_dim *entry = node->attributes.map.items[axis];
    if (!entry && !varies_along(tn_node_input(node, k++), free))
      checked_position(l, node, k - 1, index, tn_node_input(node, 0)->type.dims[axis]);
    bool is_invariant = entry && !tn_dim_is_affine(entry);
    for (int other = 0; other < type->rank && is_invariant; other++)
      is_invariant = !tn_axes_has(free, other) ||
                     !tn_dim_contains(entry, tn_dim_index(other, type->dims[other]));
    // A vector may well be loaded without its lanes' positions.
    const tn_dim *place = is_invariant ? tn_dim_substitute(entry, index, type->rank) : NULL;
    if (place && tn_lower_lanes_at(l, &place, 1) == 1) tn_lower_dim(l, place);
  }
}

void tn_lower_invariants(tn_lowering *l, const tn_value *value, const tn_dim *const *index,
                         tn_axes free) {
  tn_hurdles in_loop = l->hurdles;
  TN_LIST(const tn_value *) wanted = {0};  // At `index`, but for being broadcast.
  TN_PUSH(l->arena, wanted, value);
  for (int next = 0; next < wanted.count; next++) {
    const tn_value *x = wanted.items[next];
    const tn_dim *read[TN_MAX_RANK];
    tn_index_broadcast(&x->type, index, read);
    if (!varies_along(x, free)) {
      tn_lower_element(l, x, read);
      continue;
    }
    const tn_node *node = tn_is_input(l->frame, x) ? NULL : x->node;
    if (node && (node->op == TN_OP_GATHER || node->op == TN_OP_REINDEX))
      lower_invariant_places(l, node, read, free);
    for (int k = 0; node && tn_node_kind(node) == TN_ELEMENTWISE && k < node->inputs.count; k++) {
      int seen = 0;
      while (seen < wanted.count && wanted.items[seen] != tn_node_input(node, k)) seen++;
      if (seen == wanted.count) TN_PUSH(l->arena, wanted, tn_node_input(node, k));
    }
  }
  l->hurdles = in_loop;
}
