// check/run/attempt.h: one level on some rows, in a process of its own, so that a kernel which
// crashes or never ends is a finding like any other.
#ifndef TENON_CHECK_RUN_ATTEMPT_H
#define TENON_CHECK_RUN_ATTEMPT_H

#include "check/run/level.h"

typedef struct tn_attempt {
  tn_examination *e;
  int level;
  int64_t limit;  // Of rewrites.
  bool compiled;  // Or else evaluated.
  int first_row;
  int end_row;
  tn_child child;
} tn_attempt;

void tn_start_attempt(tn_attempt *a);
// Waits for it, and fills the findings of its rows, from findings[0].
void tn_finish_attempt(tn_attempt *a, tn_finding *findings);

#endif
