// plan/measured.h: choices that are settled by timing, and not by the cost model.
//
// A choice is known by a fingerprint of its candidates and their estimates. So layers of one form
// share it, and a preference from another model, target or release fits nothing and is ignored.
#ifndef TENON_PLAN_MEASURED_H
#define TENON_PLAN_MEASURED_H

#include "plan/planner.h"

typedef TN_LIST(const char *) tn_plan_list;

typedef struct tn_noted_choice {
  uint64_t fingerprint;
  const char *node;  // The ONNX node's name, or "".
  int site;          // The kernel's place in the program; -1 for a pass's choice.
  const char *taken;
  tn_plan_list others;  // That are worth timing, the likeliest first.
} tn_noted_choice;

typedef struct tn_named_size {
  const char *name;
  int64_t size;
} tn_named_size;

typedef TN_LIST(tn_named_size) tn_named_sizes;

// Where a planner notes its choices. All that it adds lives in `arena`.
typedef struct tn_choice_notes {
  tn_arena *arena;
  tn_named_sizes timed_sizes;  // Given: those of the runs that will be timed.
  tn_named_sizes usual_sizes;  // Of the inputs' symbols.
  TN_LIST(tn_noted_choice) choices;
} tn_choice_notes;

void tn_start_noting(tn_planner *planner, tn_choice_notes *notes);

uint64_t tn_fingerprint(const tn_node *subject, const tn_candidate *candidates, int count);
// Appends the part of a request that makes a choice take that plan.
void tn_print_preference(tn_text *text, uint64_t fingerprint, const char *plan);
// Returns whether `part` of a request is one, and if so takes it in.
bool tn_read_preference(tn_planner *planner, const char *part);

// For tn_choose(): `choice` after any preference. Notes it, if the planner takes notes.
tn_choice tn_apply_preference(tn_planner *planner, const tn_node *subject,
                              const tn_candidate *candidates, int count, tn_choice choice,
                              bool *is_measured);

#endif
