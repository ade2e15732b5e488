// base/trees.h: the tables in which the importer hands decision trees to the runtime.
//
// Every test asks whether an integer key is above a threshold. Whatever else a model tests, such as
// equality, a set or a missing value, the importer has spelled in those. It has also checked that
// every position in these tables is in range, and that no path returns to a node.
#ifndef TENON_BASE_TREES_H
#define TENON_BASE_TREES_H

#include "base/forest.h"
#include "base/values/keys.h"

enum { TN_TREE_PANEL = 64 };  // Rows whose keys lie side by side.

typedef int32_t tn_tree_key __attribute__((aligned(1)));

// How a row's feature becomes a key. That is the tn_float_key() of its float32, unless the ensemble
// has cuts, which are each feature's float64 thresholds in ascending order. Then it is 2k + 1 at
// cut k, and 2k just below it.
typedef struct __attribute__((packed)) tn_tree_column {
  int32_t feature;
  int32_t missing;  // The key of NaN.
  int32_t first_cut, cut_count;
} tn_tree_column;

// A row goes on to node `next`, or to the one after that if its key is above the threshold. A leaf
// leads to itself, so a walk may take more steps than it needs.
typedef struct __attribute__((packed)) tn_tree_node {
  int32_t threshold;
  uint32_t column;
  uint32_t next;
  int32_t vote;  // A leaf's first; -1 for a branch.
} tn_tree_node;

typedef struct __attribute__((packed)) tn_tree_vote {
  double weight;
  int32_t target;
  int32_t has_more;  // The next vote is this leaf's too.
} tn_tree_vote;

// A small tree also lists its branches in preorder, for a *sweep* that puts every test to a vector
// of rows. Each row holds the leftmost leaf of the subtree that it has come to, as that leaf's
// first vote. A test moves on the rows that are at its own leftmost leaf and above its threshold.
typedef struct __attribute__((packed)) tn_tree_test {
  int32_t threshold;
  uint32_t column;
  int32_t from, distance;
} tn_tree_test;

typedef struct __attribute__((packed)) tn_tree {
  int32_t root;
  int32_t steps;                   // That take most rows to a leaf.
  int32_t first_test, test_count;  // There may be none.
} tn_tree;

#endif
