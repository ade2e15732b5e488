// runtime/builtins/retired/forest.c: decision trees in float64, one tree at a time.
#include "base/forest.h"

#include <math.h>

#include "runtime/builtins/builtins.h"

// Rows walk each tree side by side, so that their loads overlap and the tree stays in the cache.
enum { WALKERS = 16 };

static void walk(const tn_branch *branches, const tn_loose_real *rows, int64_t features,
                 int32_t *links, int64_t count) {
  for (bool moving = true; moving;) {
    moving = false;
    for (int64_t k = 0; k < count; k++) {
      if (links[k] < 0) continue;
      const tn_branch *branch = &branches[links[k]];
      double x = rows[(k * features) + branch->feature];
      int outcome = ((x <= branch->threshold) * TN_BELOW) | ((x >= branch->threshold) * TN_ABOVE);
      links[k] = branch->next[(branch->passing >> outcome) & 1];
      moving = true;
    }
  }
}

static void count_votes(const tn_vote *vote, const tn_vote *end, int64_t tally,
                        tn_loose_real *scores) {
  for (; vote < end; vote++) {
    double score = scores[vote->target];
    scores[vote->target] = tally == TN_TALLY_SUM   ? score + vote->weight
                           : tally == TN_TALLY_MIN ? fmin(score, vote->weight)
                                                   : fmax(score, vote->weight);
  }
}

bool tn_builtin_forest(const tn_tensor *inputs, tn_tensor *results, const atomic_bool *cancelled) {
  enum { X, ROOTS, BRANCHES, STARTS, VOTES, TALLY };
  int64_t rows = inputs[X].shape[0], features = inputs[X].shape[1], targets = results[0].shape[1];
  if (!tn_tensor_is(&inputs[X], TN_F64, 2, inputs[X].shape) ||
      !tn_tensor_is(&inputs[ROOTS], TN_I64, 1, inputs[ROOTS].shape) ||
      !tn_tensor_is(&inputs[TALLY], TN_I64, 0, NULL) ||
      !tn_tensor_is(&results[0], TN_F64, 2, (int64_t[]){rows, targets}))
    return false;

  const tn_loose_int *roots = inputs[ROOTS].data, *starts = inputs[STARTS].data;
  const tn_vote *votes = inputs[VOTES].data;
  int64_t tally = *(const tn_loose_int *)inputs[TALLY].data;
  tn_loose_real *scores = results[0].data;
  for (int64_t k = 0; k < rows * targets; k++) scores[k] = tally == TN_TALLY_SUM ? 0 : NAN;
  for (int64_t tree = 0; tree < inputs[ROOTS].shape[0]; tree++)
    for (int64_t row = 0; row < rows; row += WALKERS) {
      if (tn_is_set(cancelled)) return false;
      int64_t count = rows - row < WALKERS ? rows - row : WALKERS;
      int32_t links[WALKERS];
      for (int64_t k = 0; k < count; k++) links[k] = (int32_t)roots[tree];
      walk(inputs[BRANCHES].data, (const tn_loose_real *)inputs[X].data + (row * features),
           features, links, count);
      for (int64_t k = 0; k < count; k++)
        count_votes(votes + starts[~links[k]], votes + starts[~links[k] + 1], tally,
                    scores + ((row + k) * targets));
    }
  return true;
}
