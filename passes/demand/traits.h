// passes/demand/traits.h: what the values of a region are made from, and what the passes here
// saved.
#ifndef TENON_PASSES_DEMAND_TRAITS_H
#define TENON_PASSES_DEMAND_TRAITS_H

#include "plan/planner.h"

// A value has the traits of all that it is computed from.
enum {
  TN_AFTER_PARAMETER = 1,
  TN_AFTER_FOLD = 2,
  TN_AFTER_PRODUCT = 4,
  // Of control, an effect, or a size that a node binds: it cannot move to the region's start.
  TN_AFTER_EVENT = 8,
};

typedef struct tn_traits tn_traits;

// Numbers the region. The answers are for the values that it has now.
tn_traits *tn_find_traits(tn_arena *arena, tn_region *region);
// Whether it has any of them.
bool tn_has_trait(const tn_traits *traits, const tn_value *value, unsigned any);
// Whether no node of the region binds a symbol of `dim`.
bool tn_is_known_on_entry(const tn_traits *traits, const tn_dim *dim);

// Whether the value can be computed ahead of the model's work, as a mask can.
static inline bool tn_is_early(const tn_traits *traits, const tn_value *value) {
  return !tn_has_trait(traits, value, TN_AFTER_PRODUCT | TN_AFTER_EVENT);
}

// The multiply-adds of a product, or of a region's own products, in the planner's scenario.
double tn_likely_node_macs(tn_planner *planner, const tn_node *node);
double tn_likely_macs(tn_planner *planner, const tn_region *region);

static inline void tn_note_saving(const tn_region *region, tn_saving saving) {
  TN_PUSH(region->graph->arena, region->graph->savings, saving);
}

#endif
