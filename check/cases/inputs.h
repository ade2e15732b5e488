// check/cases/inputs.h: seeded values for a model's inputs that suit what it does with them.
#ifndef TENON_CHECK_CASES_INPUTS_H
#define TENON_CHECK_CASES_INPUTS_H

#include "ir/graph/graph.h"

typedef enum tn_flavor {
  TN_SMOOTH,
  TN_COARSE,   // Halves, signed zeros and specks, which make ties and near ties; negative indices.
  TN_EXTREME,  // A few NaNs, infinities and huge integers among the smooth.
  TN_LONE_EXTREME,  // Just one in each input, for a model that spreads them far.
  TN_AROUND,        // Up to twice some number, with many at it and just beside it.
  TN_SHIFTED,       // The smooth, plus some number.
} tn_flavor;

// Whether its values are unlike any that the model is meant for.
static inline bool tn_is_extreme(tn_flavor flavor) {
  return flavor >= TN_EXTREME;
}

// A tensor for each input, at the given values of the symbols. Those in `given` that have an
// element type are kept.
tn_tensor *tn_generate_inputs(tn_arena *arena, const tn_graph *graph, const int64_t *symbols,
                              const tn_tensor *given, tn_flavor flavor, uint64_t seed);

typedef struct tn_value_aim {
  tn_flavor flavor;    // One of the extreme. The first two then leave integers alone.
  double number;       // For the last two.
  bool moves_indices;  // Those whose range has the number.
} tn_value_aim;

// Likewise. An input that is a mask, decides a size or cannot hold the number is smooth.
tn_tensor *tn_aim_inputs(tn_arena *arena, const tn_graph *graph, const int64_t *symbols,
                         const tn_tensor *given, tn_value_aim aim, uint64_t seed);
// Whether any is not.
bool tn_takes_aim(tn_arena *arena, const tn_graph *graph, const int64_t *symbols,
                  const tn_tensor *given, tn_value_aim aim);

#endif
