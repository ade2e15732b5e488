// What a use needs of a value (an index below some extent, a positive number, a 0 or a 1) flows
// backward through the graph to the inputs. It is a guess: a wrong one costs a refused case.
#include "check/inputs.h"

#include <math.h>
#include <string.h>

#include "base/element.h"
#include "base/random.h"

typedef struct need {
  int64_t limit;  // Of an index, else 0.
  bool positive;
  bool mask;
} need;

static void merge(need *into, need other) {
  if (other.limit > 0 && (!into->limit || other.limit < into->limit)) into->limit = other.limit;
  into->positive |= other.positive;
  into->mask |= other.mask;
}

static void note_positions(need *needs, const tn_node *node, const int64_t *symbols) {
  const tn_type *indexed = &tn_node_input(node, 0)->type;
  int k = node->op == TN_OP_GATHER ? 1 : 2;
  for (int axis = 0; axis < indexed->rank; axis++) {
    if (node->attributes.map.items[axis]) continue;
    need *position = &needs[tn_node_input(node, k++)->id];
    int64_t extent;
    if (tn_dim_evaluate(indexed->dims[axis], symbols, NULL, &extent))
      merge(position, (need){.limit = extent});
  }
}

// What `node` needs of its k-th input, given what is needed of its result.
static need need_of_input(const tn_node *node, int k, need result) {
  bool is_float = tn_dtype_is(tn_node_input(node, k)->type.dtype, TN_ANY_FLOAT);
  switch (node->op) {
    case TN_OP_LOG:
    case TN_OP_LOG1P:
    case TN_OP_SQRT: return (need){.positive = true};
    case TN_OP_DIV:
    case TN_OP_REM: return (need){.positive = k == 1 && !is_float};
    case TN_OP_CAST: result.mask |= tn_node_result(node)->type.dtype == TN_BOOL; return result;
    case TN_OP_ADD:
    case TN_OP_SELECT:
    case TN_OP_CONCAT: return result;
    default: return k == 0 && tn_node_kind(node) == TN_MOVEMENT ? result : (need){0};
  }
}

static void trace_needs(need *needs, const tn_region *region, const int64_t *symbols) {
  for (int n = region->nodes.count - 1; n >= 0; n--) {
    const tn_node *node = region->nodes.items[n];
    if (node->op == TN_OP_GATHER || node->op == TN_OP_SCATTER) note_positions(needs, node, symbols);
    for (int k = 0; k < node->inputs.count && node->results.count == 1; k++)
      merge(&needs[tn_node_input(node, k)->id],
            need_of_input(node, k, needs[tn_node_result(node)->id]));
    for (int r = 0; r < tn_ops[node->op].regions; r++) {
      const tn_value_list *parameters = &node->regions[r]->parameters;
      trace_needs(needs, node->regions[r], symbols);
      int first = node->inputs.count - parameters->count;
      for (int k = 0; k < parameters->count; k++)
        merge(&needs[tn_node_input(node, first + k)->id], needs[parameters->items[k]->id]);
    }
  }
}

// In [0, 1).
static double fraction(uint64_t bits) {
  return (double)(bits >> 11) * 0x1p-53;
}

static double draw(tn_dtype dtype, need use, bool starts_row, uint64_t bits) {
  if (use.limit) return (double)(bits % (uint64_t)use.limit);
  if (use.mask) return starts_row || bits % 4;  // A row that is all masked is seldom meant.
  if (dtype == TN_BOOL) return (double)(bits % 2);
  if (tn_dtype_is(dtype, TN_ANY_FLOAT))
    return use.positive ? 0.125 + 2 * fraction(bits) : 4 * fraction(bits) - 2;
  // Narrow integers are quantized data. Wider ones are often sizes, counts or divisors.
  int width = tn_dtype_bits(dtype);
  if (width > 8 || use.positive) return (double)(1 + bits % 6);
  return (double)(bits % (1U << width)) - (tn_dtype_is(dtype, TN_ANY_SIGNED) << (width - 1));
}

static tn_tensor generate(tn_arena *arena, const tn_type *type, const int64_t *symbols, need use,
                          uint64_t key) {
  tn_tensor tensor = {.dtype = type->dtype, .rank = type->rank};
  for (int axis = 0; axis < type->rank; axis++)
    tn_dim_evaluate(type->dims[axis], symbols, NULL, &tensor.shape[axis]);
  int64_t count = tn_tensor_count(&tensor);
  int64_t row = type->rank ? tensor.shape[type->rank - 1] : 1;
  tensor.data = tn_arena_alloc(arena, (size_t)count, (size_t)tn_dtype_size(type->dtype));
  for (int64_t i = 0; i < count; i++)
    tn_element_set_double(type->dtype, tensor.data, i,
                          draw(type->dtype, use, i % row == 0, tn_random_mix(key, (uint64_t)i)));
  return tensor;
}

// The model's own texts, which it is likely to look for, and a few others.
static need need_of_strings(const tn_graph *graph) {
  static const char *const samples[] = {"0", "7", "-2.5", "Monday", "two  words"};
  for (int k = 0; k < TN_COUNT_OF(samples); k++)
    tn_intern(graph->diag, graph->strings, samples[k], strlen(samples[k]));
  return (need){.limit = (int64_t)graph->strings->count + 1};
}

tn_tensor *tn_generate_inputs(tn_arena *arena, const tn_graph *graph, const int64_t *symbols,
                              const tn_tensor *given, uint64_t seed) {
  need *needs = TN_NEW_ARRAY(arena, need, graph->value_count);
  trace_needs(needs, graph->main, symbols);
  tn_tensor *inputs = TN_NEW_ARRAY(arena, tn_tensor, graph->inputs.count);
  for (int k = 0; k < graph->inputs.count; k++) {
    const tn_value *parameter = graph->main->parameters.items[k];
    need use = needs[parameter->id];
    use.mask |= strcasestr(graph->inputs.items[k].name, "mask") != NULL;
    if (parameter->type.dtype == TN_STRING) use = need_of_strings(graph);
    inputs[k] = given[k].dtype ? given[k]
                               : generate(arena, &parameter->type, symbols, use,
                                          tn_random_mix(seed, (uint64_t)k));
  }
  return inputs;
}

tn_tensor *tn_nudge_inputs(tn_arena *arena, const tn_tensor *inputs, int count, uint64_t seed) {
  tn_tensor *nudged = tn_arena_copy(arena, inputs, (size_t)count * sizeof *inputs);
  bool moved = false;
  for (int k = 0; k < count; k++) {
    tn_tensor *x = &nudged[k];
    if (!tn_dtype_is(x->dtype, TN_FLOAT)) continue;
    int64_t elements = tn_tensor_count(x);
    x->data = tn_arena_copy(arena, x->data, (size_t)(elements * tn_dtype_size(x->dtype)));
    for (int64_t i = 0; i < elements; i++) {
      double value = tn_element_as_double(x->dtype, x->data, i);
      if (value == trunc(value)) continue;
      uint64_t bits = tn_random_mix(tn_random_mix(seed, (uint64_t)k), (uint64_t)i);
      tn_element_set_double(x->dtype, x->data, i, value * (1 - 0x1p-12 * fraction(bits)));
      moved = true;
    }
  }
  return moved ? nudged : NULL;
}
