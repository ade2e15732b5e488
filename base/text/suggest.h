// base/text/suggest.h: what a mistyped name may have meant.
#ifndef TENON_BASE_TEXT_SUGGEST_H
#define TENON_BASE_TEXT_SUGGEST_H

#include "base/arena.h"

typedef TN_LIST(const char *) tn_candidates;

// The candidate that is a slip of the fingers away, or that alone starts with `typed`; or NULL.
const char *tn_nearest(const char *typed, tn_candidates candidates);
// The end of a message about a name that a model lacks: "did you mean 'x'? The model has 'x', 'y'".
// Where there is no candidate, the model has `nothing`.
const char *tn_offer(tn_arena *arena, const char *typed, tn_candidates candidates,
                     const char *nothing);

#endif
