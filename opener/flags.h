// opener/flags.h: the flags that a model is compiled with: its host's, and TENON_COMPILE_OPTIONS.
#ifndef TENON_OPENER_FLAGS_H
#define TENON_OPENER_FLAGS_H

#include "opener/origin.h"

// From the origin's own flags, its environment and its outline. Paths may still be relative.
tn_arguments tn_gather_flags(const tn_model_origin *origin);

// The last one that is the flag of that name, or NULL.
const tn_argument *tn_find_flag(tn_arguments flags, const char *name);

#endif
