// check/oracle/range.h: whether a run keeps clear of the limits of its types.
//
// Near those, one order of the arithmetic overflows or underflows and another does not, so no
// answer is the right one. Generated cases of large or tiny magnitude are kept only if they do.
#ifndef TENON_CHECK_ORACLE_RANGE_H
#define TENON_CHECK_ORACLE_RANGE_H

#include "ir/graph/graph.h"

typedef struct tn_limits {
  double largest;       // That is finite.
  double last_whole;    // Up to here, it holds every whole number.
  double least_normal;  // 1 unless it is a float.
} tn_limits;

tn_limits tn_limits_of(tn_dtype dtype);

typedef enum tn_range_watch {
  TN_WATCH_OVERFLOW = 1,   // Of floats.
  TN_WATCH_UNDERFLOW = 2,  // Likewise.
  TN_WATCH_WRAPPING = 4,   // Of integers, which only Tenon promises.
} tn_range_watch;

// Whether a node that has just run comes near a limit in one of the ways in `watched`.
bool tn_leaves_range(const tn_node *node, const tn_tensor *inputs, const tn_tensor *result,
                     unsigned watched);

#endif
