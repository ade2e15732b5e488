#include "base/values/intern.h"

static void release(void *strings) {
  tn_strings_release(strings);
}

tn_strings *tn_strings_create(tn_arena *arena) {
  tn_strings *strings = TN_NEW(arena, tn_strings);
  tn_arena_defer(arena, release, strings);
  return strings;
}

uint64_t tn_intern(tn_diag *diag, tn_strings *strings, const void *bytes, size_t size) {
  uint64_t number;
  if (!tn_strings_intern(strings, bytes, size, &number))
    tn_raise(diag, TN_NO_MEMORY, "out of memory");
  return number;
}

tn_tensor tn_renumber(tn_arena *arena, tn_strings *to, const tn_strings *from,
                      const tn_tensor *tensor) {
  tn_tensor renumbered = *tensor;
  if (tensor->dtype != TN_STRING) return renumbered;
  renumbered.data = TN_NEW_ARRAY(arena, uint64_t, tn_tensor_count(tensor));
  if (!tn_strings_translate(to, from, tensor, renumbered.data))
    tn_raise(tn_arena_diag(arena), TN_NO_MEMORY, "out of memory");
  return renumbered;
}
