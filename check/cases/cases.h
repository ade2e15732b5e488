// check/cases/cases.h: the inputs on which a model is checked, each with the reference's run on it.
#ifndef TENON_CHECK_CASES_CASES_H
#define TENON_CHECK_CASES_CASES_H

#include "check/cases/inputs.h"
#include "check/oracle/reference.h"

typedef struct tn_case {
  const char *label;  // "batch=2 seq=7"
  tn_flavor flavor;
  bool is_meant_to_fail;  // It breaks a guard on purpose.
  bool is_step;           // Its pasts are the reference's presents of the case in the row
  int previous;           // of this number.
  tn_problem problem;
  tn_reference_run reference;
  const int64_t *symbols;  // By number.
  bool is_probe;           // See probes.h.
  double work;             // As tn_work_at() has it, with the sizes that data decides.
  bool is_given_up;        // For that work. It counts as refused.
  bool was_wrong;          // So blame may ask for it again.
  double magnitude;        // That its values are aimed at, or 0.
} tn_case;

// Finite values show more than extremes, and then a larger case does.
static inline bool tn_shows_more(const tn_case *a, const tn_case *b) {
  if (tn_is_extreme(a->flavor) != tn_is_extreme(b->flavor)) return tn_is_extreme(b->flavor);
  return a->reference.elements > b->reference.elements;
}

typedef TN_LIST(const char *) tn_lines;

// What became of the probes.
typedef struct tn_coverage {
  double budget;  // In seconds' worth of work.
  double spent;
  tn_lines plan_edges;  // The conditions that have a case on either side.
  tn_lines gaps;        // Sizes that were too much work.
  int unaffordable;     // Magnitudes that were,
  int out_of_range;     // and those at which the model overflows or underflows.
} tn_coverage;

typedef struct tn_case_maker {
  tn_arena *arena;
  const tn_graph *graph;
  uint64_t seed;
  bool is_foreign;  // Only inputs on which ONNX says what another engine must do.
  void (*report_progress)(void *state, double fraction);  // May be NULL.
  void *state;
  double case_work;  // As in tn_check_options.
  TN_LIST(tn_case) cases;
  TN_LIST(struct tn_case_search *) searches;  // One for each call that generated cases.
  tn_coverage coverage;
} tn_case_maker;

// Adds the one case that `given` is, or else many. It is NULL or has a tensor for each input, of
// which one without an element type takes its default or is generated. Returns whether none was.
bool tn_add_cases(tn_case_maker *maker, const tn_tensor *given);

// "the else branch of node 'x' (If)" for each branch or loop body that no case ran. In `arena`.
tn_lines tn_unvisited_branches(tn_arena *arena, const tn_case_maker *maker);

#endif
