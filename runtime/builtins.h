// runtime/builtins.h: what the loader and the VM know of builtins; tn_builtin_run() calls them.
#ifndef TENON_RUNTIME_BUILTINS_H
#define TENON_RUNTIME_BUILTINS_H

#include "runtime/internal.h"

enum { TN_MAX_BUILTIN_TENSORS = 16 };  // Inputs and results together.

bool tn_builtin_exists(uint64_t number);

#endif
