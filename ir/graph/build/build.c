// The builder itself: regions, captures, guards and sources.
#include "ir/graph/build/build.h"

#include <string.h>

#include "base/values/element.h"
#include "ir/analysis/known.h"
#include "ir/analysis/node_key.h"
#include "ir/graph/build/internal.h"

enum {
  MAX_REGION_DEPTH = 64,
  MAX_ELEMENT_BITS = 56,
  REPEATED_DEPTH = 6,     // How far back a bound value is compared with earlier ones.
  MAX_COPIED_NODES = 32,  // Behind one captured value.
};

tn_builder tn_builder_open(tn_region *region) {
  tn_arena *arena = region->graph->arena;
  return (tn_builder){.graph = region->graph,
                      .region = region,
                      .captures = {.arena = arena},
                      .known = {.arena = arena},
                      .bound = {.arena = arena},
                      .facts_mark = tn_region_enter(region)};
}

tn_builder tn_builder_nest(tn_builder *outer) {
  int depth = 1;
  for (const tn_builder *each = outer->outer; each; each = each->outer) depth++;
  if (depth > MAX_REGION_DEPTH)
    tn_raise(outer->graph->diag, TN_UNSUPPORTED, "branches and loops are nested more than %d deep",
             MAX_REGION_DEPTH);
  tn_builder b = tn_builder_open(tn_region_create(outer->graph));
  b.outer = outer;
  b.origin = outer->origin;
  return b;
}

static void restate_type(tn_type *type) {
  for (int axis = 0; axis < type->rank; axis++)
    type->dims[axis] = tn_dim_simplify(type->dims[axis]);
}

static void restate_attributes(tn_builder *b, tn_attributes *attributes) {
  for (int k = 0; attributes->call && k < attributes->call->arguments.count; k++) {
    tn_extern_argument *argument = &attributes->call->arguments.items[k];
    if (argument->integer) argument->integer = tn_dim_simplify(argument->integer);
  }
  for (int field = 0; field < TN_FIELD_COUNT; field++) {
    if (tn_attribute_fields[field].kind != TN_ATTRIBUTE_DIMS || field == TN_FIELD_BINDS) continue;
    tn_dim_list *list = (tn_dim_list *)((char *)attributes + tn_attribute_fields[field].offset);
    if (list->count == 0) continue;
    *list = tn_dim_list_of(b, list->items, list->count);
    for (int k = 0; k < list->count; k++)
      if (list->items[k]) list->items[k] = tn_dim_simplify(list->items[k]);
  }
}

static void restate_region(tn_builder *b, tn_region *region) {
  // A type from which a symbol takes its value, or that an input is held against, stays.
  if (region != b->graph->main && region->binds.count == 0)
    for (int k = 0; k < region->parameters.count; k++)
      restate_type(&region->parameters.items[k]->type);
  for (int n = 0; n < region->nodes.count; n++) {
    tn_node *node = region->nodes.items[n];
    restate_attributes(b, &node->attributes);
    for (int k = 0; k < node->results.count && node->attributes.binds.count == 0; k++)
      restate_type(&node->results.items[k]->type);
    for (int k = 0; k < tn_ops[node->op].regions; k++) {
      tn_empty_if_impossible(node, node->regions[k]);
      int mark = tn_region_enter(node->regions[k]);
      restate_region(b, node->regions[k]);
      tn_dims_forget(b->graph->dims, mark);
    }
  }
}

void tn_builder_close(tn_builder *b) {
  restate_region(b, b->region);
  tn_dims_forget(b->graph->dims, b->facts_mark);
}

void tn_refuse(tn_builder *b, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  tn_vreport(b->graph->diag, TN_INVALID, format, arguments);
  va_end(arguments);
  tn_reraise(b->graph->diag);
}

// ---- Nodes

tn_type tn_type_of(const tn_value *x) {
  tn_type type = x->type;
  restate_type(&type);
  return type;
}

tn_dim_list tn_dim_list_of(tn_builder *b, const tn_dim *const *dims, int count) {
  size_t size = (size_t)count * sizeof(tn_dim *);
  return (tn_dim_list){tn_arena_copy(b->graph->arena, (const void *)dims, size), count};
}

// Whether x is a weight after a few steps such as slices, transposes and casts. Passes fold and
// pack only what they see to be constant in their own region, so such a value is made again there.
static bool is_derived_weight(const tn_value *x, int *budget) {
  const tn_node *node = x->node;
  if (!node || --*budget < 0) return false;
  if (node->op == TN_OP_CONST) return true;
  tn_op_kind kind = tn_node_kind(node);
  if ((kind != TN_MOVEMENT && kind != TN_ELEMENTWISE) || !tn_node_is_static(node)) return false;
  int64_t unexplained = tn_type_static_count(&x->type);  // A broadcast would not be folded.
  for (int k = 0; k < node->inputs.count; k++) {
    if (!is_derived_weight(tn_node_input(node, k), budget)) return false;
    if (unexplained > 0) unexplained -= tn_type_static_count(&tn_node_input(node, k)->type);
  }
  return unexplained <= 0;
}

// What stands for `x` in the builder's region.
static tn_value *capture(tn_builder *b, tn_value *x) {
  if (x->region == b->region) return x;
  if (!b->outer) tn_raise(b->graph->diag, TN_INTERNAL, "a value is used outside its region");
  void **place = tn_map_place(&b->captures, &x->id, sizeof x->id);
  if (*place) return *place;

  tn_value *local;
  if (tn_made_by(x, TN_OP_IOTA) || is_derived_weight(x, &(int){MAX_COPIED_NODES})) {
    const tn_node *node = x->node;
    local =
        tn_emit(b, node->op, node->inputs.items, node->inputs.count, &node->attributes, &x->type);
    local->node->origin = node->origin;
  } else {
    tn_value *outer = capture(b->outer, x);
    TN_PUSH(b->graph->arena, b->captured, outer);
    local = tn_region_add_parameter(b->region, &x->type);
  }
  local->name = x->name;
  *place = local;
  return local;
}

void tn_builder_yield(tn_builder *b, tn_value *result) {
  tn_value *local = capture(b, result);
  TN_PUSH(b->graph->arena, b->region->results, local);
}

tn_node *tn_emit_node(tn_builder *b, tn_op op, tn_value *const *inputs, int input_count) {
  tn_value_list captured = {0};  // Before the node: capturing a constant appends its copy.
  for (int k = 0; k < input_count; k++) {
    tn_value *input = capture(b, inputs[k]);
    TN_PUSH(b->graph->arena, captured, input);
  }
  tn_node *node = tn_node_append(b->region, op, b->origin);
  node->inputs = captured;
  return node;
}

// Within the limit, a tensor's bytes can be counted in 64 bits whatever its element type.
static void check_size(tn_builder *b, const tn_type *type) {
  double count = 1;
  for (int axis = 0; axis < type->rank; axis++) {
    const tn_dim *extent = type->dims[axis];
    if (!tn_dim_is_constant(extent)) continue;
    if (extent->value > TN_MAX_EXTENT)
      tn_raise(b->graph->diag, TN_UNSUPPORTED, "an extent of %s is past the limit of 2^40",
               tn_dim_string(extent));
    count *= (double)extent->value;
  }
  if (count > (double)(INT64_C(1) << MAX_ELEMENT_BITS))
    tn_raise(b->graph->diag, TN_UNSUPPORTED, "a tensor %s is past the limit of 2^%d elements",
             tn_type_string(b->graph, type), MAX_ELEMENT_BITS);
}

tn_value *tn_emit(tn_builder *b, tn_op op, tn_value *const *inputs, int input_count,
                  const tn_attributes *attributes, const tn_type *type) {
  tn_node *node = tn_emit_node(b, op, inputs, input_count);
  if (attributes) node->attributes = *attributes;
  restate_attributes(b, &node->attributes);
  tn_value *result = tn_node_add_result(b->region, node, type);
  restate_type(&result->type);
  check_size(b, &result->type);
  return result;
}

void tn_check_dtype(tn_builder *b, tn_op op, const tn_value *x) {
  if (!tn_dtype_is(x->type.dtype, tn_ops[op].dtypes))
    tn_refuse(b, "%s is not defined for %s", tn_ops[op].name, tn_dtype_long_name(x->type.dtype));
}

void tn_check_same_dtype(tn_builder *b, const tn_value *x, const tn_value *y) {
  if (x->type.dtype != y->type.dtype)
    tn_refuse(b, "the operands are %s and %s, but must have one element type",
              tn_dtype_long_name(x->type.dtype), tn_dtype_long_name(y->type.dtype));
}

void tn_check_rank(tn_builder *b, int rank) {
  if (rank > TN_MAX_RANK)
    tn_raise(b->graph->diag, TN_UNSUPPORTED, "a tensor of rank %d is past the limit of %d", rank,
             TN_MAX_RANK);
}

// ---- Guards

static _Noreturn void refuse_with_details(tn_builder *b, const tn_guard *guard) {
  tn_text text = {.arena = b->graph->arena};
  const char **details = TN_NEW_ARRAY(text.arena, const char *, guard->details.count);
  for (int k = 0; k < guard->details.count; k++)
    details[k] = tn_dim_string(guard->details.items[k]);
  tn_guard_message_print(&text, guard->message, details, guard->details.count);
  tn_refuse(b, "%s", tn_text_string(&text));
}

static void add_guard(tn_builder *b, tn_guard guard, const tn_dim *condition) {
  guard.condition = tn_dim_simplify(condition);
  if (tn_dim_is(guard.condition, 1)) return;
  if (tn_dim_is(guard.condition, 0)) refuse_with_details(b, &guard);
  if (guard.condition->kind == TN_DIM_MIN) {  // Each half of an "and" teaches more alone.
    for (int k = 0; k < 2; k++)
      add_guard(b, guard, tn_dim_le(tn_extent(b, 1), guard.condition->args[k]));
    return;
  }
  TN_PUSH(b->graph->arena, b->region->guards, guard);
  tn_dims_assume(guard.condition);
}

void tn_assume_guards_from(tn_builder *b, int count) {
  for (int k = count; k < b->region->guards.count; k++)
    b->region->guards.items[k].is_assumed = true;
}

void tn_require(tn_builder *b, const tn_dim *condition, const char *message, ...) {
  if (tn_dim_holds(condition) == TN_YES) return;
  TN_LIST(const tn_dim *) details = {0};
  va_list arguments;
  va_start(arguments, message);
  for (const char *c = strchr(message, '{'); c && c[1]; c = strchr(c + 2, '{')) {
    if (c[1] != '}') continue;
    const tn_dim *detail = tn_dim_simplify(va_arg(arguments, const tn_dim *));
    TN_PUSH(b->graph->arena, details, detail);
  }
  va_end(arguments);
  tn_guard guard = {.message = tn_arena_format(b->graph->arena, "%s", message),
                    .details = {details.items, details.count},
                    .origin = b->origin};
  add_guard(b, guard, condition);
}

static const tn_dim *emit_bind(tn_builder *b, tn_value *scalar, const tn_dim *symbol) {
  tn_emit_node(b, TN_OP_BIND, &scalar, 1)->attributes.binds = tn_dim_list_of(b, &symbol, 1);
  return symbol;
}

const tn_dim *tn_bind(tn_builder *b, tn_value *scalar, const char *name, tn_range range) {
  if (!tn_dtype_is(scalar->type.dtype, TN_BITWISE))
    tn_refuse(b, "a size must be an integer, not %s", tn_dtype_long_name(scalar->type.dtype));
  tn_value *input = tn_cast(b, tn_reshape(b, scalar, &(tn_type){.rank = 0}), TN_I64);
  // Exporters repeat a NonZero for each use of a mask. One symbol keeps those sizes equal.
  tn_text key = {.arena = b->graph->arena};
  tn_text_append(&key, &range, sizeof range);
  tn_value_key(&key, input, REPEATED_DEPTH);
  void **earlier = tn_map_place(&b->bound, key.bytes, key.size);
  if (*earlier) return tn_dim_simplify(*earlier);

  return *earlier = (void *)emit_bind(b, input, tn_dim_symbol(b->graph->dims, name, range));
}

const tn_dim *tn_bind_up_to(tn_builder *b, tn_value *scalar, const char *name,
                            const tn_dim *limit) {
  return emit_bind(b, tn_as_scalar(b, scalar, TN_I64, "size"), tn_dim_limited_symbol(name, limit));
}

// ---- Sources

tn_value *tn_constant(tn_builder *b, const tn_tensor *tensor) {
  tn_type type = {.dtype = tensor->dtype, .rank = tensor->rank};
  for (int axis = 0; axis < type.rank; axis++) type.dims[axis] = tn_extent(b, tensor->shape[axis]);
  return tn_emit(b, TN_OP_CONST, NULL, 0, &(tn_attributes){.data = tensor->data}, &type);
}

tn_value *tn_scalar(tn_builder *b, tn_dtype dtype, double value) {
  tn_tensor tensor = {.dtype = dtype, .data = TN_NEW(b->graph->arena, int64_t)};
  tn_element_set_double(dtype, tensor.data, 0, value);
  return tn_constant(b, &tensor);
}

tn_value *tn_scalar_int(tn_builder *b, tn_dtype dtype, int64_t value) {
  tn_tensor tensor = {.dtype = dtype, .data = TN_NEW(b->graph->arena, int64_t)};
  tn_element_set_int(dtype, tensor.data, 0, value);
  return tn_constant(b, &tensor);
}

tn_value *tn_scalar_like(tn_builder *b, const tn_value *x, double value) {
  return tn_scalar(b, x->type.dtype, value);
}

tn_value *tn_scalar_string(tn_builder *b, const void *bytes, size_t size) {
  uint64_t number = tn_intern(b->graph->diag, b->graph->strings, bytes, size);
  void *data = tn_arena_copy(b->graph->arena, &number, sizeof number);
  return tn_constant(b, &(tn_tensor){.dtype = TN_STRING, .data = data});
}

tn_type tn_with_dtype(const tn_type *shape, tn_dtype dtype) {
  tn_type type = *shape;
  type.dtype = dtype;
  restate_type(&type);
  return type;
}

tn_value *tn_iota(tn_builder *b, const tn_type *shape, const tn_dim *element) {
  tn_type type = tn_with_dtype(shape, TN_I64);
  return tn_emit(b, TN_OP_IOTA, NULL, 0, &(tn_attributes){.map = {&element, 1}}, &type);
}

tn_value *tn_dim_scalar(tn_builder *b, const tn_dim *dim) {
  dim = tn_dim_simplify(dim);
  if (tn_dim_is_constant(dim)) return tn_scalar_int(b, TN_I64, dim->value);
  return tn_iota(b, &(tn_type){.rank = 0}, dim);
}

// Chooses among dims[first..end) by halves, so that the depth stays small.
static const tn_dim *pick(const tn_dim *index, const tn_dim *const *dims, int first, int end) {
  if (end - first == 1) return dims[first];
  int middle = (first + end) / 2;
  return tn_dim_select(tn_dim_lt(index, tn_dim_constant(index->pool, middle)),
                       pick(index, dims, first, middle), pick(index, dims, middle, end));
}

tn_value *tn_dim_vector(tn_builder *b, const tn_dim *const *dims, int count) {
  int64_t *values = TN_NEW_ARRAY(b->graph->arena, int64_t, count);
  for (int k = 0; k < count; k++) {
    const tn_dim *dim = tn_dim_simplify(dims[k]);
    values[k] = dim->value;
    if (tn_dim_is_constant(dim)) continue;
    tn_type type = {.rank = 1, .dims = {tn_extent(b, count)}};
    return tn_iota(b, &type, pick(tn_dim_index(0, type.dims[0]), dims, 0, count));
  }
  return tn_constant(b, &(tn_tensor){.dtype = TN_I64, .rank = 1, .shape = {count}, .data = values});
}

tn_value *tn_random(tn_builder *b, const tn_type *shape, int64_t stream, const int64_t *seed) {
  tn_type type = tn_with_dtype(shape, TN_U64);
  tn_attributes attributes = {.stream = stream, .seeded = seed != NULL, .seed = seed ? *seed : 0};
  return tn_emit(b, TN_OP_RANDOM, NULL, 0, &attributes, &type);
}
