// frontend/ops/ml/tree_tables.h: from checked decision trees to a call of the runtime.
#ifndef TENON_FRONTEND_OPS_ML_TREE_TABLES_H
#define TENON_FRONTEND_OPS_ML_TREE_TABLES_H

#include "base/forest.h"
#include "frontend/operator.h"

// In the terms of base/forest.h.
typedef struct tn_forest {
  int64_t targets;
  TN_LIST(int64_t) roots;
  TN_LIST(tn_branch) branches;
  TN_LIST(int64_t) starts;
  TN_LIST(tn_vote) votes;
} tn_forest;

// The tallied votes for each row of x, which is f32 or f64, as f64[rows, targets].
tn_value *tn_call_trees(tn_builder *b, const tn_forest *forest, tn_value *x, tn_tally tally);

#endif
