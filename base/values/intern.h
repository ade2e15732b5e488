// base/values/intern.h: base/values/strings.h for the compiler, where arenas own memory and
// failures are raised.
#ifndef TENON_BASE_VALUES_INTERN_H
#define TENON_BASE_VALUES_INTERN_H

#include "base/arena.h"
#include "base/values/strings.h"

tn_strings *tn_strings_create(tn_arena *arena);
uint64_t tn_intern(tn_diag *diag, tn_strings *strings, const void *bytes, size_t size);

// `tensor`, whose strings are numbers in `from`, with those numbered as in `to`.
tn_tensor tn_renumber(tn_arena *arena, tn_strings *to, const tn_strings *from,
                      const tn_tensor *tensor);

#endif
