// check/run/signature.h: telling one failure of a command from another, by what it printed.
#ifndef TENON_CHECK_RUN_SIGNATURE_H
#define TENON_CHECK_RUN_SIGNATURE_H

#include <stdbool.h>

#include "base/arena.h"

// One line, without what varies from model to model: names, numbers and paths.
const char *tn_failure_signature(tn_arena *arena, const char *reason);
// Whether it is a signal or the time limit, which many faults have in common.
bool tn_is_silent(const char *reason);

#endif
