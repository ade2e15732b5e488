// A function of one byte has only 256 results, which are computed when compiling:
//
//   bytes -> dequantize -> sigmoid, times itself -> quantize      =>   bytes -> lookup
//   bytes -> dequantize -> slice, pool or concat -> quantize      =>   bytes -> lookup -> slice,
//   ...
//
// In the second case the table mostly changes nothing, and goes.
#include <math.h>

#include "base/values/element.h"
#include "ir/analysis/known.h"
#include "ir/evaluate/evaluate.h"
#include "passes/precision/int8.h"

enum { MOST_STEPS = 256, MOST_MOVES = 12, MOST_OPERANDS = 3 };

typedef struct table {
  uint8_t at[TN_BYTE_VALUES];
} table;

// ---- Functions of one value

static const tn_tensor *as_number(tn_builder *b, tn_value *value) {
  return tn_type_static_count(&value->type) == 1 ? tn_known_constant(b, value) : NULL;
}

static bool follows_from(tn_builder *b, tn_value *value, const tn_value *source, int *steps) {
  if (value == source || as_number(b, value)) return true;
  const tn_node *node = value->node;
  if (!node || !tn_maps_elements(node) || --*steps < 0 ||
      !tn_type_same_shape(&value->type, &source->type))
    return false;
  if (tn_is_lookup(node) && !tn_known_constant(b, tn_node_input(node, 0))) return false;
  for (int k = tn_is_lookup(node); k < node->inputs.count; k++)
    if (!follows_from(b, tn_node_input(node, k), source, steps)) return false;
  return true;
}

// The nearest bytes, or else moved elements, of which `value` is a function; or NULL. Every path
// back passes through them, so any one will find them.
static tn_value *argument_of(tn_builder *b, tn_value *value, bool may_be_itself) {
  tn_value *source = value;
  for (int depth = 0; depth < MOST_STEPS; depth++) {
    const tn_node *node = source->node;
    bool ends = !node || !tn_maps_elements(node);
    if ((ends || source->type.dtype == TN_U8 ||
         (tn_is_byte(source) && !tn_flipped_from(b, source))) &&
        (depth > 0 || may_be_itself) && follows_from(b, value, source, &(int){MOST_STEPS}))
      return source;
    if (ends) return NULL;
    int k = tn_is_lookup(node);
    while (k < node->inputs.count - 1 && as_number(b, tn_node_input(node, k))) k++;
    source = tn_node_input(node, k);
  }
  return NULL;
}

// `value` where `source` is the vector `given`. Its data is NULL where that is an error.
static tn_tensor evaluate(tn_builder *b, tn_value *value, const tn_value *source, tn_tensor given) {
  if (value == source) return given;
  const tn_tensor *number = as_number(b, value);
  if (number) return (tn_tensor){.dtype = number->dtype, .data = number->data};
  tn_node node = *value->node;
  tn_tensor operands[MOST_OPERANDS], result = {0};
  tn_value values[MOST_OPERANDS + 1], *list[MOST_OPERANDS + 1];
  int count = node.inputs.count;
  for (int k = 0; k < count; k++) {
    tn_value *input = tn_node_input(&node, k);
    operands[k] =
        k < tn_is_lookup(&node) ? *tn_known_constant(b, input) : evaluate(b, input, source, given);
    if (!operands[k].data) return result;
    values[k].type =
        (tn_type){input->type.dtype, operands[k].rank, {tn_extent(b, operands[k].shape[0])}};
    list[k] = &values[k];
  }
  values[count].type = (tn_type){value->type.dtype, 1, {tn_extent(b, given.shape[0])}};
  list[count] = &values[count];
  node.inputs.items = list;
  node.results.items = list + count;
  return tn_evaluate_node(&node, operands, &result, b->graph->arena) ? result : (tn_tensor){0};
}

// ---- Through nodes that move elements

// `value` as a function of `argument`, which `next` then takes on from.
typedef struct function {
  tn_value *value, *argument;
  const struct function *next;
  bool is_pooled;  // The argument is a maximum, which a NaN would have won.
} function;

// The bytes at the end, as u8. False where there is an error on the way.
static bool apply(tn_builder *b, const function *f, tn_tensor x, uint8_t *bytes) {
  for (; f && x.data; f = f->next) {
    for (int64_t k = 0; f->is_pooled && k < x.shape[0]; k++)
      if (isnan(tn_element_as_double(x.dtype, x.data, k))) return false;
    x = evaluate(b, f->value, f->argument, x);
  }
  for (int64_t k = 0; x.data && k < x.shape[0]; k++)
    bytes[k] = (uint8_t)(tn_element_as_int(x.dtype, x.data, k) - (x.dtype == TN_I8 ? INT8_MIN : 0));
  return x.data && x.rank;
}

// Whether it only quantizes, and so keeps the order and takes the lowest float to 0.
static bool keeps_order(tn_builder *b, const function *f) {
  while (f->next && f->value == f->argument) f = f->next;
  return !f->next && tn_as_quantization(b, f->value->node).real == f->argument;
}

// Most tables that do nothing but clamp do not even do that.
static tn_value *look_up(tn_builder *b, tn_value *x, const table *t) {
  int low = t->at[0], high = t->at[UINT8_MAX];
  bool clamps = low < high;
  for (int k = 0; k < TN_BYTE_VALUES; k++)
    clamps &= t->at[k] == (k < low ? low : k > high ? high : k);
  if (clamps) {
    if (low > 0) x = tn_max(b, x, tn_scalar_like(b, x, low));
    return high < UINT8_MAX ? tn_min(b, x, tn_scalar_like(b, x, high)) : x;
  }
  tn_tensor entries = {TN_U8, 1, {TN_BYTE_VALUES}, tn_arena_copy(b->graph->arena, t, sizeof *t)};
  tn_attributes attributes = {.map = tn_dim_list_of(b, (const tn_dim *[]){NULL}, 1)};
  return tn_emit(b, TN_OP_GATHER, (tn_value *[]){tn_constant(b, &entries), x}, 2, &attributes,
                 &x->type);
}

static tn_value *tabulate(tn_builder *b, const function *f) {
  tn_value *x = f->argument;
  bool is_signed = x->type.dtype == TN_I8;
  table all, results;
  for (int k = 0; k < TN_BYTE_VALUES; k++) all.at[k] = (uint8_t)(k + (is_signed ? INT8_MIN : 0));
  if (!apply(b, f, (tn_tensor){x->type.dtype, 1, {TN_BYTE_VALUES}, all.at}, results.at))
    return NULL;
  return look_up(b, is_signed ? tn_flip_sign(b, x) : x, &results);
}

// The u8 that `next` makes of `value`, if all its elements come from bytes; else NULL.
static tn_value *in_bytes(tn_builder *b, tn_value *value, const function *next, int moves) {
  function f = {value, argument_of(b, value, next != NULL), next, false};
  if (!f.argument) return NULL;
  if (tn_is_byte(f.argument)) return tabulate(b, &f);
  const tn_node *node = f.argument->node;
  if (!node || moves == MOST_MOVES) return NULL;
  f.is_pooled = tn_node_kind(node) == TN_FOLD && node->attributes.combine == TN_OP_MAX;
  if (f.is_pooled ? !keeps_order(b, &f) : tn_node_kind(node) != TN_MOVEMENT) return NULL;

  tn_value **inputs = TN_NEW_ARRAY(b->graph->arena, tn_value *, node->inputs.count);
  for (int k = 0; k < node->inputs.count; k++) {
    inputs[k] = tn_node_input(node, k);
    if (k == 0 || node->op == TN_OP_CONCAT) {
      inputs[k] = in_bytes(b, inputs[k], &f, moves + 1);
      if (!inputs[k]) return NULL;
    } else if (node->op == TN_OP_REINDEX) {
      const tn_tensor *fill = as_number(b, inputs[k]);
      uint8_t byte = 0;
      if (!fill || !apply(b, &f, (tn_tensor){fill->dtype, 1, {1}, fill->data}, &byte)) return NULL;
      inputs[k] = tn_scalar_int(b, TN_U8, byte);
    }
  }
  return tn_emit_as(b, node, inputs);
}

static tn_value *quantize_by_table(tn_builder *b, tn_node *cast) {
  tn_value *result = tn_node_result(cast);
  if (!tn_as_quantization(b, cast).real || tn_follows_from_constants(result)) return NULL;
  tn_value *bytes = in_bytes(b, result, NULL, 0);
  return bytes && result->type.dtype == TN_I8 ? tn_flip_sign(b, bytes) : bytes;
}

// ---- Lookups in a row

static const table *table_of(tn_builder *b, const tn_node *node) {
  const tn_tensor *entries =
      tn_is_lookup(node) ? tn_known_constant(b, tn_node_input(node, 0)) : NULL;
  return entries ? entries->data : NULL;
}

// The lookup of x, taken back over the node that makes x. NULL where something else needs x, or
// would still need what it is made from.
static tn_value *look_up_earlier(tn_builder *b, tn_value *x, const table *t) {
  const tn_node *node = x->node;
  if (!node || x->uses > 1) return NULL;
  const table *first = table_of(b, node);
  if (first) {
    table both;
    for (int k = 0; k < TN_BYTE_VALUES; k++) both.at[k] = t->at[first->at[k]];
    return look_up(b, tn_node_input(node, 1), &both);
  }
  bool is_view =
      (node->op == TN_OP_RESHAPE || node->op == TN_OP_REINDEX) && node->inputs.count == 1;
  if (is_view ? tn_node_input(node, 0)->uses > 1 || !tn_node_input(node, 0)->node
              : node->op != TN_OP_CONCAT)
    return NULL;
  tn_value **inputs = TN_NEW_ARRAY(b->graph->arena, tn_value *, node->inputs.count);
  for (int k = 0; k < node->inputs.count; k++) inputs[k] = look_up(b, tn_node_input(node, k), t);
  return tn_emit_as(b, node, inputs);
}

// lookup(lookup(x)) => lookup(x), and lookup(view or concat) => view or concat of lookups
// Why: they then meet others, and end in the kernel that makes their bytes.
static tn_value *hoist_lookup(tn_builder *b, tn_node *gather) {
  const table *t = table_of(b, gather);
  return t ? look_up_earlier(b, tn_node_input(gather, 1), t) : NULL;
}

const tn_rule tn_lookup_rules[] = {
    {.name = "quantize-by-table", .root = TN_OP_CAST, .apply = quantize_by_table},
    {.name = "hoist-lookup", .root = TN_OP_GATHER, .apply = hoist_lookup},
    {0},
};
