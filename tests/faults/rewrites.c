// Plausible rewrites that are wrong, each in a way that an engine has been.
#include "ir/analysis/index_map.h"
#include "ir/analysis/known.h"
#include "ir/graph/memory_plan.h"
#include "ir/graph/winograd_form.h"
#include "passes/rewrite.h"
#include "tests/faults/faults.h"

static const tn_type *result_type(const tn_node *node) {
  return &tn_node_result(node)->type;
}

static bool is_number(tn_builder *b, const tn_node *node, int k, double wanted) {
  double number;
  return tn_is_number(b, tn_node_input(node, k), &number) && number == wanted;
}

static bool keeps_shape(const tn_node *node, const tn_value *x) {
  return tn_type_same_shape(&x->type, result_type(node));
}

// ---- Algebra

static tn_value *drop_any_zero(tn_builder *b, tn_node *add) {
  return is_number(b, add, 1, 0) && keeps_shape(add, tn_node_input(add, 0)) ? tn_node_input(add, 0)
                                                                            : NULL;
}

static tn_value *cancel_own_sum(tn_builder *b, tn_node *sub) {
  const tn_node *add = tn_made_by(tn_node_input(sub, 1), TN_OP_ADD);
  if (!add || tn_node_input(add, 0) != tn_node_input(sub, 0)) return NULL;
  return tn_broadcast_to(b, tn_node_input(add, 1), result_type(sub));
}

static tn_value *drop_inner_bound(tn_builder *b, tn_node *max) {
  const tn_node *inner = tn_made_by(tn_node_input(max, 0), TN_OP_MAX);
  if (!inner || !keeps_shape(max, tn_node_input(inner, 0))) return NULL;
  return tn_max(b, tn_node_input(inner, 0), tn_node_input(max, 1));
}

static tn_value *divide_downward(tn_builder *b, tn_node *div) {
  tn_value *x = tn_node_input(div, 0), *y = tn_node_input(div, 1);
  if (!tn_dtype_is(x->type.dtype, TN_SIGNED) || !tn_made_by(y, TN_OP_CONST)) return NULL;
  tn_value *rest = tn_binary(b, TN_OP_REM, tn_add(b, tn_binary(b, TN_OP_REM, x, y), y), y);
  return tn_div(b, tn_sub(b, x, rest), tn_abs(b, y));
}

static tn_value *round_half_up(tn_builder *b, tn_node *round) {
  tn_value *x = tn_node_input(round, 0);
  return tn_floor(b, tn_add(b, x, tn_scalar_like(b, x, 0.5)));
}

static tn_value *select_by_arithmetic(tn_builder *b, tn_node *select) {
  tn_dtype dtype = result_type(select)->dtype;
  if (!tn_dtype_is(dtype, TN_FLOAT)) return NULL;
  tn_value *condition = tn_node_input(select, 0);
  return tn_add(b, tn_mul(b, tn_cast(b, condition, dtype), tn_node_input(select, 1)),
                tn_mul(b, tn_cast(b, tn_not(b, condition), dtype), tn_node_input(select, 2)));
}

static tn_value *compare_low_halves(tn_builder *b, tn_node *less) {
  if (tn_node_input(less, 0)->type.dtype != TN_I64) return NULL;
  return tn_lt(b, tn_cast(b, tn_node_input(less, 0), TN_I32),
               tn_cast(b, tn_node_input(less, 1), TN_I32));
}

// ---- Casts

static tn_value *skip_cast_through(tn_builder *b, const tn_node *cast, unsigned middle) {
  const tn_node *inner = tn_made_by(tn_node_input(cast, 0), TN_OP_CAST);
  if (!inner || !tn_dtype_is(result_type(inner)->dtype, middle)) return NULL;
  return tn_cast(b, tn_node_input(inner, 0), result_type(cast)->dtype);
}

static tn_value *skip_integer_cast(tn_builder *b, tn_node *cast) {
  return skip_cast_through(b, cast, TN_INTEGER);
}

static tn_value *skip_narrow_rounding(tn_builder *b, tn_node *cast) {
  return skip_cast_through(b, cast, TN_NARROW_FLOAT);
}

static tn_value *ordered_cast_to_bool(tn_builder *b, tn_node *cast) {
  tn_value *x = tn_node_input(cast, 0);
  if (result_type(cast)->dtype != TN_BOOL || !tn_dtype_is(x->type.dtype, TN_FLOAT)) return NULL;
  return tn_lt(b, tn_scalar_like(b, x, 0), tn_abs(b, x));
}

// ---- Views

static tn_value *compose_backward(tn_builder *b, tn_node *outer) {
  const tn_node *inner = tn_made_by(tn_node_input(outer, 0), TN_OP_REINDEX);
  int first[TN_MAX_RANK], second[TN_MAX_RANK], both[TN_MAX_RANK];
  if (!inner || !tn_is_transpose(inner, first) || !tn_is_transpose(outer, second)) return NULL;
  for (int axis = 0; axis < result_type(outer)->rank; axis++) both[axis] = second[first[axis]];
  tn_value *merged = tn_transpose(b, tn_node_input(inner, 0), both);
  return keeps_shape(outer, merged) ? merged : NULL;
}

static tn_value *pad_from_before_slice(tn_builder *b, tn_node *pad) {
  const tn_node *inner = tn_made_by(tn_node_input(pad, 0), TN_OP_REINDEX);
  if (!inner || pad->inputs.count < 2 || inner->inputs.count > 1) return NULL;
  const tn_dim *map[TN_MAX_RANK];
  tn_index_apply(inner->attributes.map, pad->attributes.map.items, pad->attributes.map.count, map);
  return tn_reindex(b, tn_node_input(inner, 0), result_type(pad), map, tn_node_input(pad, 1));
}

static tn_value *pad_into_pool(tn_builder *b, tn_node *window) {
  const tn_node *pad = tn_made_by(tn_node_input(window, 0), TN_OP_REINDEX);
  if (!pad || pad->inputs.count < 2 || !is_number(b, pad, 1, 0) ||
      window->attributes.combine != TN_OP_MAX)
    return NULL;
  tn_value *never = tn_scalar_like(b, tn_node_input(pad, 0), -1e30);
  tn_value *padded =
      tn_reindex(b, tn_node_input(pad, 0), result_type(pad), pad->attributes.map.items, never);
  return tn_emit(b, TN_OP_WINDOW, &padded, 1, &window->attributes, result_type(window));
}

static tn_value *clamp_indices(tn_builder *b, tn_node *gather) {
  tn_value *positions = tn_node_input(gather, 1);
  if (gather->inputs.count > 2 || tn_made_by(positions, TN_OP_MAX)) return NULL;
  tn_value *inputs[] = {tn_node_input(gather, 0),
                        tn_max(b, positions, tn_scalar_like(b, positions, 0))};
  return tn_emit(b, TN_OP_GATHER, inputs, 2, &gather->attributes, result_type(gather));
}

static tn_value *forget_scattered_base(tn_builder *b, tn_node *scatter) {
  tn_value *base = tn_node_input(scatter, 0);
  if (scatter->attributes.combine != TN_OP_ADD || tn_made_by(base, TN_OP_REINDEX)) return NULL;
  tn_value **inputs = TN_NEW_ARRAY(b->graph->arena, tn_value *, scatter->inputs.count);
  for (int k = 1; k < scatter->inputs.count; k++) inputs[k] = tn_node_input(scatter, k);
  inputs[0] = tn_broadcast_to(b, tn_scalar_like(b, base, 0), &base->type);
  return tn_emit(b, TN_OP_SCATTER, inputs, scatter->inputs.count, &scatter->attributes,
                 &base->type);
}

// ---- Constants and common values

static bool has_constant_integers(const tn_node *node) {
  return tn_dtype_is(result_type(node)->dtype, TN_SIGNED) &&
         tn_follows_from_constants(tn_node_result(node));
}

static tn_value *fold_remainder_as_python(tn_builder *b, tn_node *rem) {
  tn_value *x = tn_node_input(rem, 0), *y = tn_node_input(rem, 1);
  if (!has_constant_integers(rem)) return NULL;
  tn_value *quotient = tn_floor(b, tn_div(b, tn_cast(b, x, TN_F64), tn_cast(b, y, TN_F64)));
  return tn_sub(b, x, tn_mul(b, tn_cast(b, quotient, x->type.dtype), y));
}

static tn_value *fold_division_as_double(tn_builder *b, tn_node *div) {
  if (!has_constant_integers(div)) return NULL;
  tn_value *x = tn_cast(b, tn_node_input(div, 0), TN_F64);
  return tn_cast(b, tn_div(b, x, tn_cast(b, tn_node_input(div, 1), TN_F64)),
                 result_type(div)->dtype);
}

static tn_value *fold_default(tn_builder *b, tn_node *node) {
  for (int k = 0; node->inputs.count == 2 && k < b->graph->inputs.count; k++) {
    const tn_tensor *fallback = b->graph->inputs.items[k].fallback;
    if (fallback && tn_node_input(node, 1) == b->graph->main->parameters.items[k])
      return tn_binary(b, node->op, tn_node_input(node, 0), tn_constant(b, fallback));
  }
  return NULL;
}

static tn_value *fold_random(tn_builder *b, tn_node *random) {
  if (tn_type_static_count(result_type(random)) < 0) return NULL;
  return tn_broadcast_to(b, tn_scalar_int(b, TN_U64, 0), result_type(random));
}

// An earlier node of the same kind and shape, with the operands swapped if it has two.
static tn_value *find_twin(tn_builder *b, tn_node *node) {
  for (int n = 0; n < b->region->nodes.count; n++) {
    const tn_node *other = b->region->nodes.items[n];
    if (other->op != node->op || !keeps_shape(node, tn_node_result(other))) continue;
    if (!node->inputs.count || (tn_node_input(other, 0) == tn_node_input(node, 1) &&
                                tn_node_input(other, 1) == tn_node_input(node, 0)))
      return tn_node_result(other);
  }
  return NULL;
}

static const tn_rule faulty_rules[] = {
    {"drop-any-zero", TN_OP_ADD, .apply = drop_any_zero},
    {"cancel-own-sum", TN_OP_SUB, .apply = cancel_own_sum},
    {"drop-inner-bound", TN_OP_MAX, .apply = drop_inner_bound},
    {"divide-downward", TN_OP_DIV, .apply = divide_downward},
    {"round-half-up", TN_OP_ROUND, .apply = round_half_up},
    {"select-by-arithmetic", TN_OP_SELECT, .apply = select_by_arithmetic},
    {"compare-low-halves", TN_OP_LT, .apply = compare_low_halves},
    {"skip-integer-cast", TN_OP_CAST, .apply = skip_integer_cast},
    {"skip-narrow-rounding", TN_OP_CAST, .apply = skip_narrow_rounding},
    {"ordered-cast-to-bool", TN_OP_CAST, .apply = ordered_cast_to_bool},
    {"compose-backward", TN_OP_REINDEX, .apply = compose_backward},
    {"pad-from-before-slice", TN_OP_REINDEX, .apply = pad_from_before_slice},
    {"pad-into-pool", TN_OP_WINDOW, .apply = pad_into_pool},
    {"clamp-indices", TN_OP_GATHER, .apply = clamp_indices},
    {"forget-scattered-base", TN_OP_SCATTER, .apply = forget_scattered_base},
    {"fold-remainder-as-python", TN_OP_REM, .apply = fold_remainder_as_python},
    {"fold-division-as-double", TN_OP_DIV, .apply = fold_division_as_double},
    {"fold-default", .kind = TN_ELEMENTWISE, .apply = fold_default},
    {"fold-random", TN_OP_RANDOM, .apply = fold_random},
    {"merge-randoms", TN_OP_RANDOM, .apply = find_twin},
    {"commute-subtraction", TN_OP_SUB, .apply = find_twin},
};

TN_WRAP(void, tn_pass_simplify, tn_pass_context *context, tn_region *region) {
  for (int k = 0; k < TN_COUNT_OF(faulty_rules); k++) {
    const tn_rule table[] = {faulty_rules[k], {0}};
    if (tn_fault_is(table->name)) tn_apply_rules(context, region, (const tn_rule *[]){table, NULL});
  }
  real_tn_pass_simplify(context, region);
}

// ---- Other passes, and a shape rule

TN_WRAP(void, tn_winograd_for, const tn_winograd_form *form, int tile, tn_winograd axes[2]) {
  real_tn_winograd_for(form, tile, axes);
  if (tn_fault_is("short-winograd-constant")) axes[1].weights.at[1][1] *= 1.002;
}

TN_WRAP(float, tn_winograd_outlier_factor, const tn_winograd axes[2]) {
  return tn_fault_is("winograd-misses-outliers") ? 1e30F : real_tn_winograd_outlier_factor(axes);
}

// As if every kernel read each element before it wrote over it.
TN_WRAP(void, tn_pass_plan_memory, tn_pass_context *context, tn_region *region) {
  real_tn_pass_plan_memory(context, region);
  for (int n = 0; tn_fault_is("reuse-too-early") && context->level > 0 && n < region->nodes.count;
       n++) {
    const tn_node *node = region->nodes.items[n];
    if (!node->inputs.count || node->results.count != 1 || node->op == TN_OP_RESHAPE) continue;
    const tn_value *x = tn_memory_owner(tn_node_input(node, 0)), *y = tn_node_result(node);
    const tn_dim *offset = tn_planned_offset(region->memory, x);
    if (offset && tn_planned_offset(region->memory, y) && region->memory->stages.count == 1 &&
        tn_type_bytes(offset->pool, &x->type) == tn_type_bytes(offset->pool, &y->type) &&
        tn_may_rewrite(context, "reuse-too-early"))
      *tn_map_place(&region->memory->offsets, &y->id, sizeof y->id) = (void *)offset;
  }
}

// A concatenation of two equally long parts is typed as one of them.
TN_WRAP(const tn_dim *, tn_dim_add, const tn_dim *a, const tn_dim *b) {
  return a == b && a->kind == TN_DIM_SYMBOL && tn_fault_is("merge-equal-extents")
             ? a
             : real_tn_dim_add(a, b);
}
