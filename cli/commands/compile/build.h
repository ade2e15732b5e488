// cli/commands/compile/build.h: the model compiled with some preferences, and timed beside another.
#ifndef TENON_CLI_COMMANDS_COMPILE_BUILD_H
#define TENON_CLI_COMMANDS_COMPILE_BUILD_H

#include "cli/session.h"
#include "plan/measured.h"

typedef struct tn_build {
  tn_session session;  // Its arena owns the build.
  tn_choice_notes notes;
  const tn_datum *outputs;  // Of its first run.
  int site_count;
  const tn_site_profile *sites;
  double *site_ms;  // These two as of the last timing.
  double call_ms;
} tn_build;

// Has run once, on the inputs of `first`. Where that is NULL, it reads or generates the request's.
tn_build *tn_make_build(tn_arena *parent, const tn_request *request, const char *preferences,
                        const tn_build *first);
// Whether the outputs differ by no more than another order of rounding explains.
bool tn_builds_agree(const tn_build *a, const tn_build *b);
// By turns, so that both meet the same machine: at least a few calls, and for about so long.
void tn_time_builds(tn_build *a, tn_build *b, double ms);

#endif
