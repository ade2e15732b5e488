// check/cases/shapes.h: the values of a model's symbols at which it is checked.
#ifndef TENON_CHECK_CASES_SHAPES_H
#define TENON_CHECK_CASES_SHAPES_H

#include "ir/graph/graph.h"

// Each holds a value for every symbol, by number; those that the inputs do not bind are 0.
typedef TN_LIST(int64_t *) tn_shape_list;

typedef struct tn_shape_search {
  tn_arena *arena;
  const tn_graph *graph;
  double case_work;  // The most that one shape should take; see tn_work_at().
  int64_t *values;
  TN_LIST(const tn_dim *) free;        // The symbols to choose.
  TN_LIST(const tn_dim *) conditions;  // The guards that the inputs' shapes decide.
} tn_shape_search;

// The extents of the tensors in `given`, one for each input, are kept. One of rank 0 says nothing.
tn_shape_search tn_start_shape_search(tn_arena *arena, const tn_graph *graph,
                                      const tn_tensor *given);
// Distinct small choices that the guards accept.
tn_shape_list tn_choose_shapes(tn_shape_search *search);
// One that they refuse, or NULL.
int64_t *tn_refused_shape(tn_shape_search *search);
// Moves `values` to where `conditions` hold too, as those of a branch that has turned out to run.
// False, with `values` as they were, if no such shape is found.
bool tn_mend_shape(tn_shape_search *search, int64_t *values, tn_dim_list conditions);
// A shape with `symbol` at `size`, or as near as the guards allow; else NULL. The other symbols are
// small and unequal, or with `is_alone`, as small as they can be without being empty.
int64_t *tn_shape_with(tn_shape_search *search, const tn_dim *symbol, int64_t size, bool is_alone);
// Among such shapes, a size after which `condition` changes, or -1.
int64_t tn_find_flip(tn_shape_search *search, const tn_dim *symbol, const tn_dim *condition,
                     bool is_alone);
// One that the guards accept, with sizes up to about 2 to the power of `doublings`; or NULL.
int64_t *tn_draw_shape(tn_shape_search *search, uint64_t key, double doublings);
// Whether the inputs' shapes decide it.
bool tn_shapes_decide(const tn_graph *graph, const tn_dim *dim);

// Roughly, multiply-adds.
double tn_work_at(const tn_graph *graph, const int64_t *symbols);
// Of their elements. A size that depends on data counts as 0.
double tn_count_at(const tn_value_list *values, const int64_t *symbols);
// "batch=2 seq=7"
const char *tn_shape_label(tn_arena *arena, const tn_graph *graph, const int64_t *symbols);

#endif
