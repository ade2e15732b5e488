// runtime/builtins/group.c: finding equal items with a hash table.
#include <string.h>

#include "runtime/builtins/builtins.h"

enum { GROUPS, FIRSTS, SIZES, COUNT, SLOTS };  // The results.

static bool fits(const tn_tensor *keys, const tn_tensor *results) {
  int64_t n = keys->shape[0];
  for (int k = GROUPS; k <= SIZES; k++)
    if (!tn_tensor_is(&results[k], TN_I64, 1, &n)) return false;
  return tn_tensor_is(keys, TN_I64, 2, keys->shape) &&
         tn_tensor_is(&results[COUNT], TN_I64, 0, NULL) &&
         tn_tensor_is(&results[SLOTS], TN_I64, 2, (int64_t[]){n, TN_GROUP_SCRATCH});
}

static bool are_equal(const tn_loose_int *keys, int64_t width, int64_t a, int64_t b) {
  for (int64_t k = 0; k < width; k++)
    if (keys[(a * width) + k] != keys[(b * width) + k]) return false;
  return true;
}

bool tn_builtin_group(const tn_tensor *inputs, tn_tensor *results, const atomic_bool *cancelled) {
  if (!fits(inputs, results)) return false;
  int64_t n = inputs->shape[0], width = inputs->shape[1], count = 0;
  const tn_loose_int *keys = inputs->data;
  tn_loose_int *groups = results[GROUPS].data, *firsts = results[FIRSTS].data;
  tn_loose_int *sizes = results[SIZES].data;
  tn_loose_int *slots = results[SLOTS].data;  // Each is 0, or a group's number plus 1.
  for (int k = FIRSTS; n && k <= SLOTS; k++) memset(results[k].data, 0, tn_bytes_of(&results[k]));
  // A power of two, so over half of the slots stay free.
  uint64_t mask = n ? (UINT64_MAX >> __builtin_clzll((uint64_t)n * TN_GROUP_SCRATCH)) >> 1 : 0;
  for (int64_t item = 0; item < n && !tn_is_set(cancelled); item++) {
    uint64_t at = (uintptr_t)slots;  // No fixed input collides in every process.
    for (int64_t k = 0; k < width; k++) at = tn_hash_token(at, keys[(item * width) + k]);
    while (slots[at &= mask] && !are_equal(keys, width, item, firsts[slots[at] - 1])) at++;
    if (!slots[at]) {
      firsts[count] = item;
      slots[at] = ++count;
    }
    groups[item] = slots[at] - 1;
    sizes[slots[at] - 1]++;
  }
  *(tn_loose_int *)results[COUNT].data = count;
  return true;
}
