// check/cases/search.h: what cases.c and probes.c share while they make cases.
#ifndef TENON_CHECK_CASES_SEARCH_H
#define TENON_CHECK_CASES_SEARCH_H

#include "check/cases/cases.h"
#include "check/cases/shapes.h"

typedef struct tn_branch {
  const tn_node *node;
  int region;
  tn_dim_list conditions;  // On shapes, that lead to it and through it.
} tn_branch;

typedef struct tn_case_search {
  tn_case_maker *maker;
  tn_shape_search shapes;
  const tn_tensor *given;
  const tn_tensor *defaults;  // `given`, and the defaults of the rest.
  TN_LIST(tn_branch) branches;
  uint64_t draws;
  const tn_dim *longest;  // NULL, or the symbol that the model wants larger than the rest.
  int floods;             // Cases in which extremes flooded an output,
  tn_case flooded;        // the one of them that left the most elements,
  int64_t left;           // and how many.
  tn_case cheapest;       // Of those with plain values that were given up.
  int first_case;         // Its ordinary cases among the maker's.
  int end_case;
} tn_case_search;

// Gives the case its reference, unless its data asks for too much work. (bounded.c)
void tn_run_bounded(tn_arena *arena, tn_case *c, unsigned range_to_watch);
// Runs at `symbols`, or as near as the model allows, with ordinary values if it refuses the
// flavor's or overflows on them.
tn_case tn_run_finite(tn_case_search *s, int64_t *symbols, tn_flavor flavor);
// Adds a case with as many extremes as leave something to judge. False where even one does not.
bool tn_add_extremes(tn_case_search *s, int64_t *symbols);

#endif
