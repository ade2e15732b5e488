#include "ir/analysis/known.h"

#include <string.h>

#include "base/values/element.h"
#include "ir/analysis/cost.h"
#include "ir/analysis/index_map.h"
#include "ir/evaluate/evaluate.h"

enum {
  MAX_DEPTH = 200,           // Of a chain of nodes; a longer one is bound at run time.
  MAX_ELEMENTS = 1 << 16,    // Of a computed constant.
  MAX_TERMS = 1 << 24,       // In all of those elements.
  MAX_FOLDED_ELEMENTS = 32,  // Of a reduction over expressions.
  SMALL_EXTENT = 100,
};

typedef struct inquiry {
  int depth;
  bool for_size;  // The answer will be an extent, an axis or the like.
} inquiry;

// Memoized answers are keyed by the value and, for an element, its index and what it is for.
typedef struct known_key {
  int value;
  int for_size;
  int index[TN_MAX_RANK + 1];
} known_key;

static char unknown;  // Its address is the memoized "no".

// The value that a captured parameter stands for, at any distance.
static tn_value *look_outward(tn_builder *b, tn_value *value) {
  for (; b && !value->node; b = b->outer) {
    if (value->region != b->region) continue;
    const tn_value_list *parameters = &b->region->parameters;
    int first = parameters->count - b->captured.count;
    for (int k = first; k < parameters->count; k++)
      if (parameters->items[k] == value)
        return look_outward(b->outer, b->captured.items[k - first]);
    break;
  }
  return value;
}

// ---- Constants

static const tn_tensor *constant_of(tn_builder *b, tn_value *value, int depth);
static const tn_dim *element_of(tn_builder *b, tn_value *value, const tn_dim *const *index,
                                inquiry asked);

static bool has_symbol(tn_dim_list dims) {
  for (int k = 0; k < dims.count; k++)
    if (dims.items[k] && dims.items[k]->last_symbol >= 0) return true;
  return false;
}

bool tn_node_is_static(const tn_node *node) {
  if (node->op == TN_OP_RANDOM || node->op == TN_OP_STORE || tn_node_kind(node) >= TN_KERNEL)
    return false;
  const tn_attributes *a = &node->attributes;
  bool is_static = tn_type_static_count(&tn_node_result(node)->type) >= 0;
  tn_dim_list lists[] = {a->map, a->sizes, a->strides, a->dilations, a->pads};
  for (int k = 0; k < TN_COUNT_OF(lists); k++) is_static &= !has_symbol(lists[k]);
  return is_static;
}

tn_tensor tn_tensor_of_type(const tn_type *type, const void *data) {
  tn_tensor tensor = {.dtype = type->dtype, .rank = type->rank, .data = (void *)data};
  for (int axis = 0; axis < type->rank; axis++) tensor.shape[axis] = type->dims[axis]->value;
  return tensor;
}

static bool evaluate_inputs(tn_builder *b, const tn_node *node, tn_tensor *result, int depth) {
  if (!tn_node_is_static(node)) return false;
  tn_tensor *inputs = TN_NEW_ARRAY(b->graph->arena, tn_tensor, node->inputs.count);
  for (int k = 0; k < node->inputs.count; k++) {
    const tn_tensor *input = constant_of(b, tn_node_input(node, k), depth + 1);
    if (!input) return false;
    inputs[k] = *input;
  }
  return tn_static_terms(node) <= MAX_TERMS &&
         tn_evaluate_node(node, inputs, result, b->graph->arena);
}

static void static_index(tn_builder *b, const tn_type *type, int64_t position,
                         const tn_dim **index) {
  tn_index_unflatten(type->dims, type->rank, tn_extent(b, position), index);
}

// A slice of a shape may be constant although the whole shape is not.
static bool collect_elements(tn_builder *b, tn_value *value, tn_tensor *result, int depth) {
  tn_type type = tn_type_of(value);
  int64_t count = tn_type_static_count(&type);
  if (count > MAX_FOLDED_ELEMENTS) return false;
  *result = tn_tensor_of_type(&type, TN_NEW_ARRAY(b->graph->arena, int64_t, count));
  for (int64_t position = 0; position < count; position++) {
    const tn_dim *index[TN_MAX_RANK];
    static_index(b, &type, position, index);
    const tn_dim *element = element_of(b, value, index, (inquiry){.depth = depth + 1});
    if (!element || !tn_dim_is_constant(element)) return false;
    tn_element_set_int(type.dtype, result->data, position, element->value);
  }
  return true;
}

static const tn_tensor *constant_of(tn_builder *b, tn_value *value, int depth) {
  value = look_outward(b, value);
  tn_type type = tn_type_of(value);
  int64_t count = tn_type_static_count(&type);
  if (!value->node || count < 0 || depth > MAX_DEPTH) return NULL;
  void **place = tn_map_place(&b->known, &value->id, sizeof value->id);
  if (*place) return *place == &unknown ? NULL : *place;

  *place = &unknown;
  tn_tensor tensor = tn_tensor_of_type(&type, value->node->attributes.data);
  if (value->node->op == TN_OP_CONST ||
      (count <= MAX_ELEMENTS && (evaluate_inputs(b, value->node, &tensor, depth) ||
                                 collect_elements(b, value, &tensor, depth))))
    *place = tn_arena_copy(b->graph->arena, &tensor, sizeof tensor);
  return *place == &unknown ? NULL : *place;
}

const tn_tensor *tn_known_constant(tn_builder *b, tn_value *value) {
  return constant_of(b, value, 0);
}

// `computed` holds each value's tensor, in its arena.
static const tn_tensor *compute(tn_builder *b, tn_map *computed, tn_value *value) {
  const tn_node *node = value->node;
  const tn_tensor *small = tn_known_constant(b, value);
  if (small || !node || !tn_node_is_static(node)) return small;
  void **place = tn_map_place(computed, &value->id, sizeof value->id);
  if (*place) return *place;
  tn_tensor *inputs = TN_NEW_ARRAY(computed->arena, tn_tensor, node->inputs.count);
  for (int k = 0; k < node->inputs.count; k++) {
    const tn_tensor *input = compute(b, computed, tn_node_input(node, k));
    if (!input) return NULL;
    inputs[k] = *input;
  }
  tn_tensor *result = TN_NEW(computed->arena, tn_tensor);
  return *place = tn_evaluate_node(node, inputs, result, computed->arena) ? result : NULL;
}

const tn_tensor *tn_compute(tn_builder *b, tn_value *value, tn_arena *arena) {
  return compute(b, &(tn_map){.arena = arena}, value);
}

tn_value *tn_precompute(tn_builder *b, tn_value *value) {
  tn_arena *scratch = tn_arena_child(b->graph->arena);
  const tn_tensor *result = tn_compute(b, value, scratch);
  if (result) {
    tn_tensor kept = *result;
    kept.data = tn_arena_copy(b->graph->arena, kept.data, tn_bytes_of(&kept));
    value = tn_constant(b, &kept);
  }
  tn_arena_destroy(scratch);
  return value;
}

// ---- Elements as expressions

// Whether the expression surely fits the type, so that no wrapping is missed. An i64 that could
// overflow is a run-time error instead.
static bool fits(const tn_dim *dim, tn_dtype dtype) {
  if (dtype == TN_I64) return true;
  tn_range range = tn_dim_range(dim);
  int bits = tn_dtype_bits(dtype) - tn_dtype_is(dtype, TN_SIGNED);
  int64_t most = bits >= 63 ? INT64_MAX : (INT64_C(1) << bits) - 1;
  return range.high <= most && range.low >= (tn_dtype_is(dtype, TN_SIGNED) ? -most - 1 : 0);
}

// Whether arithmetic on `dim` is size arithmetic. Hashes and sentinels wrap, and are left to
// kernels.
static bool is_size_like(const tn_dim *dim) {
  tn_range range = tn_dim_range(dim);
  if (tn_dim_is_constant(dim)) return dim->value >= INT32_MIN && dim->value <= INT32_MAX;
  bool modest = range.low > INT64_MIN;
  for (int k = 0; dim->kind == TN_DIM_SUM && k < dim->count; k++)
    modest &=
        dim->count <= 8 && dim->coefficients[k] >= INT32_MIN && dim->coefficients[k] <= INT32_MAX;
  return modest &&
         (dim->kind != TN_DIM_SUM || (dim->value >= INT32_MIN && dim->value <= INT32_MAX));
}

// TensorFlow and JAX work out shapes in int32. Binding each result at run time would lose every
// equality between extents, so demand instead that sizes do not wrap, unless small ones would.
static bool guard_against_wrapping(tn_builder *b, const tn_dim *dim, tn_dtype dtype) {
  if (dtype != TN_I32 || dim->has_index || fits(dim, dtype)) return false;
  const tn_dim *exact =
      tn_dim_and(tn_dim_le(tn_extent(b, INT32_MIN), dim), tn_dim_le(dim, tn_extent(b, INT32_MAX)));
  int64_t *sizes = TN_NEW_ARRAY(b->graph->arena, int64_t, exact->last_symbol + 1);
  for (int k = 0; k <= exact->last_symbol; k++) sizes[k] = SMALL_EXTENT;
  int64_t holds;
  if (!tn_dim_evaluate(exact, sizes, NULL, &holds) || !holds) return false;
  tn_require(b, exact, "the size {} overflows the int32 in which the model computes it", dim);
  return true;
}

static const tn_dim *magnitude(const tn_dim *x) {
  return tn_dim_max(x, tn_dim_scale(x, -1));
}

static const tn_dim *truncated_quotient(const tn_dim *x, const tn_dim *y) {
  const tn_dim *zero = tn_dim_constant(x->pool, 0);
  if (tn_dim_holds(tn_dim_eq(y, zero)) != TN_NO) return NULL;
  const tn_dim *quotient = tn_dim_div(magnitude(x), magnitude(y));
  const tn_dim *same_sign = tn_dim_eq(tn_dim_le(zero, x), tn_dim_le(zero, y));
  return tn_dim_select(same_sign, quotient, tn_dim_scale(quotient, -1));
}

static const tn_dim *arithmetic(tn_op op, const tn_dim *x, const tn_dim *y) {
  if (!is_size_like(x) || !is_size_like(y)) return NULL;
  switch (op) {
    case TN_OP_NEG: return tn_dim_scale(x, -1);
    case TN_OP_ABS: return magnitude(x);
    case TN_OP_ADD: return tn_dim_add(x, y);
    case TN_OP_SUB: return tn_dim_sub(x, y);
    case TN_OP_MUL: return tn_dim_mul(x, y);
    case TN_OP_DIV: return truncated_quotient(x, y);
    case TN_OP_REM: {
      const tn_dim *quotient = truncated_quotient(x, y);
      if (quotient && quotient == tn_dim_div(x, y)) return tn_dim_mod(x, y);
      return quotient ? tn_dim_sub(x, tn_dim_mul(quotient, y)) : NULL;
    }
    default: return NULL;
  }
}

static const tn_dim *combine(tn_op op, tn_dtype dtype, const tn_dim *x, const tn_dim *y) {
  bool logical = dtype == TN_BOOL;
  switch (op) {
    case TN_OP_CAST: return logical ? tn_dim_not(tn_dim_eq(x, tn_dim_constant(x->pool, 0))) : x;
    case TN_OP_NOT: return logical ? tn_dim_not(x) : NULL;
    case TN_OP_AND: return logical ? tn_dim_and(x, y) : NULL;
    case TN_OP_OR: return logical ? tn_dim_or(x, y) : NULL;
    case TN_OP_XOR: return logical ? tn_dim_not(tn_dim_eq(x, y)) : NULL;
    case TN_OP_MIN: return tn_dim_min(x, y);
    case TN_OP_MAX: return tn_dim_max(x, y);
    case TN_OP_EQ: return tn_dim_eq(x, y);
    case TN_OP_LT: return tn_dim_lt(x, y);
    case TN_OP_LE: return tn_dim_le(x, y);
    default: return arithmetic(op, x, y);
  }
}

static const tn_dim *operand_at(tn_builder *b, const tn_node *node, int k,
                                const tn_dim *const *index, inquiry asked) {
  tn_type type = tn_type_of(tn_node_input(node, k));
  const tn_dim *read[TN_MAX_RANK];
  tn_index_broadcast(&type, index, read);
  return element_of(b, tn_node_input(node, k), read, asked);
}

static const tn_dim *elementwise_element(tn_builder *b, const tn_node *node,
                                         const tn_dim *const *index, inquiry asked) {
  const tn_dim *x = operand_at(b, node, 0, index, asked);
  if (!x) return NULL;
  if (node->op == TN_OP_SELECT && tn_dim_is_constant(x))
    return operand_at(b, node, x->value ? 1 : 2, index, asked);
  const tn_dim *y = node->inputs.count > 1 ? operand_at(b, node, 1, index, asked) : x;
  if (!y) return NULL;
  if (node->op != TN_OP_SELECT) return combine(node->op, tn_node_result(node)->type.dtype, x, y);
  const tn_dim *z = operand_at(b, node, 2, index, asked);
  return z ? tn_dim_select(x, y, z) : NULL;
}

// A reindex or a gather.
static const tn_dim *mapped_element(tn_builder *b, const tn_node *node, const tn_dim *const *index,
                                    inquiry asked) {
  tn_value *x = tn_node_input(node, 0);
  tn_type type = tn_type_of(x);
  const tn_dim *read[TN_MAX_RANK];
  tn_index_apply(node->attributes.map, index, tn_node_result(node)->type.rank, read);
  for (int axis = 0, next = 1; axis < type.rank; axis++) {
    if (read[axis]) continue;
    const tn_dim *position = operand_at(b, node, next++, index, asked);
    if (!position || !is_size_like(position)) return NULL;
    read[axis] = tn_dim_select(tn_dim_lt(position, tn_extent(b, 0)),
                               tn_dim_add(position, type.dims[axis]), position);
  }
  if (node->op == TN_OP_REINDEX && node->inputs.count == 1) return element_of(b, x, read, asked);

  tn_answer inside = tn_dim_holds(tn_index_inside(b->graph->dims, &type, read));
  if (inside == TN_YES) return element_of(b, x, read, asked);
  bool filled = inside == TN_NO && node->op == TN_OP_REINDEX;
  return filled ? operand_at(b, node, 1, index, asked) : NULL;
}

static const tn_dim *concatenated_element(tn_builder *b, const tn_node *node,
                                          const tn_dim *const *index, inquiry asked) {
  int axis = (int)node->attributes.axis;
  const tn_dim *read[TN_MAX_RANK];
  memcpy((void *)read, (const void *)index,
         (size_t)tn_node_result(node)->type.rank * sizeof(tn_dim *));
  for (int k = 0; k < node->inputs.count; k++) {
    tn_value *part = tn_node_input(node, k);
    tn_answer within = tn_dim_holds(tn_dim_lt(read[axis], tn_size(part, axis)));
    if (within != TN_NO) return within == TN_YES ? element_of(b, part, read, asked) : NULL;
    read[axis] = tn_dim_sub(read[axis], tn_size(part, axis));
  }
  return NULL;
}

static const tn_dim *reduced_element(tn_builder *b, const tn_node *node, const tn_dim *const *index,
                                     inquiry asked) {
  tn_value *x = tn_node_input(node, 0);
  tn_type folded = tn_type_of(x);
  for (int axis = 0; axis < folded.rank; axis++)
    if (!tn_axes_has(node->attributes.axes, axis)) folded.dims[axis] = tn_extent(b, 1);
  int64_t count = tn_type_static_count(&folded);
  const tn_dim *total = NULL;
  for (int64_t position = 0; position < count && count <= MAX_FOLDED_ELEMENTS; position++) {
    const tn_dim *read[TN_MAX_RANK];
    static_index(b, &folded, position, read);
    for (int axis = 0; axis < folded.rank; axis++) read[axis] = tn_dim_add(read[axis], index[axis]);
    const tn_dim *element = element_of(b, x, read, asked);
    total = total && element ? combine(node->attributes.combine, folded.dtype, total, element)
                             : element;
    if (!total) break;
  }
  return total;
}

static const tn_dim *stored_element(tn_builder *b, const tn_tensor *tensor, const tn_type *type,
                                    const tn_dim *const *index) {
  const tn_dim *position = tn_index_flatten(b->graph->dims, type->dims, type->rank, index);
  if (!tn_dim_is_constant(position) || position->value < 0 ||
      position->value >= tn_tensor_count(tensor))
    return NULL;
  return tn_extent(b, tn_element_as_int(tensor->dtype, tensor->data, position->value));
}

static const tn_dim *derive_element(tn_builder *b, tn_value *value, const tn_dim *const *index,
                                    inquiry asked) {
  const tn_node *node = value->node;
  tn_type type = tn_type_of(value);
  switch (node->op) {
    case TN_OP_IOTA: return tn_dim_substitute(node->attributes.map.items[0], index, type.rank);
    case TN_OP_REINDEX:
    case TN_OP_GATHER: return mapped_element(b, node, index, asked);
    case TN_OP_CONCAT: return concatenated_element(b, node, index, asked);
    case TN_OP_REDUCE: return reduced_element(b, node, index, asked);
    case TN_OP_RESHAPE: {
      tn_type source = tn_type_of(tn_node_input(node, 0));
      const tn_dim *read[TN_MAX_RANK];
      tn_index_reshape(&type, index, &source, read);
      return element_of(b, tn_node_input(node, 0), read, asked);
    }
    default:
      return tn_node_kind(node) == TN_ELEMENTWISE ? elementwise_element(b, node, index, asked)
                                                  : NULL;
  }
}

static void **place_of_element(tn_builder *b, const tn_value *value, const tn_dim *const *index,
                               bool for_size) {
  known_key key = {.value = value->id, .for_size = for_size};
  for (int axis = 0; axis < value->type.rank; axis++) key.index[axis] = index[axis]->id;
  return tn_map_place(&b->known, &key, sizeof key);
}

static const tn_dim *element_of(tn_builder *b, tn_value *value, const tn_dim *const *index,
                                inquiry asked) {
  value = look_outward(b, value);
  if (!tn_dtype_is(value->type.dtype, TN_BITWISE) || asked.depth++ > MAX_DEPTH) return NULL;
  void **place = place_of_element(b, value, index, asked.for_size);
  if (*place) return *place == &unknown ? NULL : tn_dim_simplify(*place);
  *place = &unknown;
  if (!value->node) return NULL;

  const tn_dim *element = derive_element(b, value, index, asked);
  if (element && asked.for_size && guard_against_wrapping(b, element, value->type.dtype))
    return *place = (void *)tn_dim_simplify(element);
  if (!element || !fits(element, value->type.dtype)) {
    // Constants may have come by way of floats, or have wrapped.
    tn_type type = tn_type_of(value);
    const tn_tensor *tensor = constant_of(b, value, asked.depth);
    element = tensor ? stored_element(b, tensor, &type, index) : NULL;
  }
  if (!element || !fits(element, value->type.dtype)) return NULL;
  *place = (void *)element;
  return tn_dim_simplify(element);
}

const tn_dim *tn_known_element(tn_builder *b, tn_value *value, const tn_dim *const *index) {
  return element_of(b, value, index, (inquiry){0});
}

static const tn_dim *bind_element(tn_builder *b, tn_value *value, const tn_dim *const *index,
                                  int64_t position) {
  const char *owner = value->name ? value->name : "value";
  const char *name = tn_arena_format(b->graph->arena, "%s[%d]", owner, (int)position);
  tn_value *scalar = tn_reindex(b, value, &(tn_type){.rank = 0}, index, NULL);
  const tn_dim *symbol = tn_bind(b, scalar, name, (tn_range){INT64_MIN, INT64_MAX});
  for (int for_size = 0; for_size < 2; for_size++)
    *place_of_element(b, look_outward(b, value), index, for_size) = (void *)symbol;
  return symbol;
}

const char *tn_how_to_fix(tn_graph *graph, const tn_dim *dim) {
  tn_text advice = {.arena = graph->arena};
  for (int k = 0; k < graph->main->binds.count; k++) {
    const tn_dim *symbol = graph->main->binds.items[k];
    if (tn_dim_contains(dim, symbol))
      tn_text_printf(&advice, "%s --dim %s=N", advice.size ? "" : "fix it with", symbol->name);
  }
  return advice.size ? tn_text_string(&advice) : "it depends on data, which --const can fix";
}

tn_dim_list tn_elements_as_dims(tn_builder *b, tn_value *value) {
  tn_type type = tn_type_of(value);
  if (!tn_dtype_is(type.dtype, TN_BITWISE))
    tn_refuse(b, "expected integers, but got %s", tn_dtype_long_name(type.dtype));
  int64_t count = tn_type_static_count(&type);
  if (count < 0) {
    const tn_dim *size = tn_type_count(b->graph->dims, &type);
    tn_raise(b->graph->diag, TN_UNSUPPORTED,
             "the length of '%s' must be known when compiling, but is %s; %s",
             value->name ? value->name : "an operand", tn_dim_string(size),
             tn_how_to_fix(b->graph, size));
  }
  if (count > MAX_ELEMENTS)
    tn_raise(b->graph->diag, TN_UNSUPPORTED, "a list of sizes has over %d entries", MAX_ELEMENTS);

  tn_dim_list list = {TN_NEW_ARRAY(b->graph->arena, const tn_dim *, count), (int)count};
  for (int64_t position = 0; position < count; position++) {
    const tn_dim *index[TN_MAX_RANK];
    static_index(b, &type, position, index);
    const tn_dim *element = element_of(b, value, index, (inquiry){.for_size = true});
    list.items[position] = element ? element : bind_element(b, value, index, position);
  }
  return list;
}
