// passes/demand/masks.h: softmaxes under a mask, and the values that are zero where it hides a key.
//
// However a mask is spelled, the softmax's input is a score plus a *penalty*: what is left when
// each score is taken to be 0. A key whose penalty is more than the *margin* below the highest of
// its row gets a weight of exactly 0, because the scores cannot make up for that. Nothing is
// assumed of the mask's values: the comparison is made when the model runs.
#ifndef TENON_PASSES_DEMAND_MASKS_H
#define TENON_PASSES_DEMAND_MASKS_H

#include "ir/analysis/subaxis.h"
#include "ir/graph/build/build.h"
#include "passes/demand/traits.h"

// A row whose highest penalty is at least this far below 0 may have no key that is meant to be
// seen.
enum { TN_OPEN_PENALTY = 16 };

typedef struct tn_masked_softmax {
  tn_value *scores;         // With the penalty.
  tn_node *peak, *shifted;  // Its two readers: the maximum, and the subtraction of that.
  tn_subaxis batch, keys;
  const struct tn_score_term *terms;
  tn_value_list masks;     // What the penalty is made of.
  const tn_value *source;  // The first parameter that those are made of, or NULL.
  bool can_give_nan;       // For a row in which every key is hidden.
  tn_node *product;        // The first that takes the weights as its left operand, or NULL.
} tn_masked_softmax;

// A value that has one known element wherever a softmax's key is hidden.
typedef struct tn_weights {
  tn_masked_softmax *softmax;
  tn_subaxis batch, keys;
  uint64_t element;  // Its bits.
} tn_weights;

typedef struct tn_masks {
  TN_LIST(tn_masked_softmax *) softmaxes;
  int weak_count;  // Of those whose masks may be too weak, which are not listed.
  double margin;   // One serves all, so that equal masks stay equal.
  tn_map weights;  // From a value's id.
} tn_masks;

// The builder is only asked for constants.
tn_masks tn_find_masks(tn_arena *arena, tn_builder *b, const tn_traits *traits);
// NULL unless the value is such.
const tn_weights *tn_weights_of(const tn_masks *masks, const tn_value *value);
// Likewise, and its element there is zero.
const tn_weights *tn_zero_weights_of(const tn_masks *masks, const tn_value *value);

// It has the scores' rank and broadcasts to them. Build it anew for each use, for fusion to take
// in.
tn_value *tn_build_penalty(tn_builder *b, const tn_masked_softmax *softmax);
// Equal for equal penalties.
void tn_penalty_key(tn_text *key, const tn_masked_softmax *softmax);

// The first parameter that a short search finds `value` to be made of, or NULL.
const tn_value *tn_first_source(const tn_value *value);
// The input that a parameter of the main region is, else NULL.
const char *tn_input_name(const tn_value *parameter);

#endif
