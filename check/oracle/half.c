#include "check/oracle/half.h"

#include <math.h>

#include "base/random.h"
#include "base/values/element.h"
#include "base/values/float_format.h"
#include "check/oracle/flow.h"

bool tn_holds_halves(tn_arena *arena, const tn_graph *graph) {
  const tn_value **values = tn_values_by_id(arena, graph);
  for (int id = 0; id < graph->value_count; id++)
    if (values[id] && values[id]->half) return true;
  return false;
}

static double rounded(double x, tn_dtype half) {
  uint16_t bits;
  tn_element_set_double(half, &bits, 0, x);
  return tn_element_as_double(half, &bits, 0);
}

static double largest_finite(const tn_tensor *x) {
  double largest = 0;
  for (int64_t i = 0, count = tn_tensor_count(x); i < count; i++) {
    double element = tn_element_as_double(x->dtype, x->data, i);
    if (isfinite(element) && fabs(element) > fabs(largest)) largest = element;
  }
  return largest;
}

void tn_find_overflow(tn_arena *arena, tn_overflows *found, const tn_node *node,
                      const tn_tensor *inputs, const tn_tensor *result) {
  if (node->results.count != 1 || !node->origin) return;
  const tn_value *value = tn_node_result(node);
  tn_overflow overflow = {node->origin, value->name, .dtype = value->half};
  if (node->op == TN_OP_CAST && (result->dtype == TN_F16 || result->dtype == TN_BF16)) {
    overflow.dtype = result->dtype;  // A rounding that Tenon makes too.
    result = &inputs[0];
  }
  if (!overflow.dtype) return;
  overflow.element = largest_finite(result);
  if (!isinf(rounded(overflow.element, overflow.dtype))) return;
  for (int k = 0; k < found->count; k++)
    if (found->items[k].origin == node->origin) return;
  TN_PUSH(arena, *found, overflow);
}

void tn_round_to_half(const tn_tensor *x, tn_dtype half) {
  for (int64_t i = 0, count = tn_tensor_count(x); i < count; i++)
    tn_element_set_double(x->dtype, x->data, i,
                          rounded(tn_element_as_double(x->dtype, x->data, i), half));
}

void tn_jitter_as_half(const tn_tensor *x, tn_dtype half, uint64_t sample, uint64_t step) {
  double epsilon = ldexp(1, -tn_float_format_of(half)->mantissa_bits);
  uint64_t key = tn_random_mix(sample / 2, step);
  for (int64_t i = 0, count = tn_tensor_count(x); i < count; i++) {
    double exact = tn_element_as_double(x->dtype, x->data, i), near = rounded(exact, half);
    if (near == exact || isnan(exact)) continue;
    uint64_t bits = tn_random_mix(key, (uint64_t)i);
    double sign = (bits ^ sample) & 1 ? -1 : 1, reach = epsilon * fabs(exact);
    double moved = exact + (sign * reach * (0.5 + tn_random_fraction(bits) / 2));
    // Beyond the type's range, a whole value is either rounded or not.
    if (fabs(near - exact) > reach) moved = (key ^ sample) & 1 ? near : exact;
    tn_element_set_double(x->dtype, x->data, i, moved);
  }
}
