// check/cases/probes.h: cases that aim at where a model, or what is made of it, may go wrong.
//
// The ordinary cases are small and mild. Probes follow them, the likeliest to find something first,
// until a budget is spent. It is counted in work, so a seed gives the same cases on any machine.
#ifndef TENON_CHECK_CASES_PROBES_H
#define TENON_CHECK_CASES_PROBES_H

#include "check/cases/cases.h"

// Where one of Tenon's kernels changes its plan: between `size` and the next.
typedef struct tn_plan_edge {
  const char *condition;  // "batch*seq <= 8"
  int symbol;             // By number.
  int64_t size;
  bool is_alone;  // As for tn_shape_with().
} tn_plan_edge;

typedef struct tn_probe_aims {
  const tn_graph *other;  // The model that is judged, or NULL.
  TN_LIST(tn_plan_edge) edges;
  TN_LIST(int) plan_sizes;  // Worth giving to any symbol.
  double seconds;           // Of work. With 0 there is a default, and no cases are drawn at random.
} tn_probe_aims;

// Adds to the cases that tn_add_cases() has generated, and fills in the maker's coverage.
void tn_add_probes(tn_case_maker *maker, const tn_probe_aims *aims);

#endif
