// base/forest.h: decision trees as the importer first reads them, and as the builtin `forest`
// takes them.
//
// A link is a branch's position, or the complement (~) of a leaf's. Leaf k casts the votes from
// starts[k] up to starts[k + 1]. The importer has checked that every link, feature and target is
// in range and that no path returns to a branch.
#ifndef TENON_BASE_FOREST_H
#define TENON_BASE_FOREST_H

#include <stdint.h>

// How a feature compares with a threshold. A test is the set of outcomes that pass it.
enum { TN_UNORDERED, TN_BELOW, TN_ABOVE, TN_EQUAL };

typedef struct __attribute__((packed)) tn_branch {
  double threshold;
  int32_t feature;
  int32_t passing;  // A bit for each outcome.
  int32_t next[2];  // The links for failing and for passing.
} tn_branch;

typedef struct __attribute__((packed)) tn_vote {
  double weight;
  int64_t target;
} tn_vote;

typedef enum tn_tally { TN_TALLY_SUM, TN_TALLY_MIN, TN_TALLY_MAX } tn_tally;

#endif
