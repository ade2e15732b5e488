// ir/graph/ragged.h: the symbols that a `ragged` node's region binds for each run, in their order:
//
//   lengths   5 5 5 2 7 7        first  count  length  start
//             └───┘ ┴ └─┘          0      3      5       0
//                                  3      1      2      15
//                                  4      2      7      17
//
// A `start` is the sum of the lengths before the run. Each further vector of lengths adds a
// `length` and a `start`.
#ifndef TENON_IR_GRAPH_RAGGED_H
#define TENON_IR_GRAPH_RAGGED_H

#include "ir/graph/graph.h"

enum { TN_RUN_FIRST, TN_RUN_COUNT, TN_RUN_LENGTH, TN_RUN_START };
enum { TN_SYMBOLS_PER_LENGTHS = 2 };

#define TN_RUNS_DO_NOT_FIT "the runs' results do not make up the whole"

// How many of the node's inputs are lengths.
static inline int tn_lengths_count(const tn_node *ragged) {
  return (ragged->regions[0]->binds.count - TN_RUN_LENGTH) / TN_SYMBOLS_PER_LENGTHS;
}

// `k` says of which lengths, for the two symbols that have several.
static inline const tn_dim *tn_run_symbol(const tn_region *body, int which, int k) {
  return body->binds.items[which + (k * TN_SYMBOLS_PER_LENGTHS)];
}

#endif
