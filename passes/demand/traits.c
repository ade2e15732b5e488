#include "passes/demand/traits.h"

#include "ir/analysis/cost.h"
#include "ir/graph/kv_cache.h"

struct tn_traits {
  uint8_t *of_value;  // By number.
  tn_map late_symbols;
};

static bool is_bound_on_entry(const tn_dim *variable, const void *traits) {
  return !tn_map_get(&((const tn_traits *)traits)->late_symbols, &variable->id, sizeof(int));
}

bool tn_is_known_on_entry(const tn_traits *traits, const tn_dim *dim) {
  return tn_dim_all_variables(dim, is_bound_on_entry, traits);
}

static unsigned own_traits(const tn_traits *traits, const tn_node *node) {
  if (tn_node_kind(node) >= TN_TRANSFORM || node->op == TN_OP_RANDOM || tn_is_cache_node(node))
    return TN_AFTER_EVENT;
  bool is_late =
      traits->late_symbols.count && !tn_node_all_variables(node, is_bound_on_entry, traits);
  unsigned own = is_late ? TN_AFTER_EVENT : 0;
  if (tn_node_kind(node) == TN_FOLD) own |= TN_AFTER_FOLD;
  return tn_node_kind(node) == TN_PRODUCT ? own | TN_AFTER_PRODUCT : own;
}

tn_traits *tn_find_traits(tn_arena *arena, tn_region *region) {
  tn_traits *traits = TN_NEW(arena, tn_traits);
  *traits = (tn_traits){TN_NEW_ARRAY(arena, uint8_t, tn_region_number(region)), {.arena = arena}};
  for (int k = 0; k < region->parameters.count; k++) traits->of_value[k] = TN_AFTER_PARAMETER;
  for (int n = 0; n < region->nodes.count; n++) {
    const tn_node *node = region->nodes.items[n];
    unsigned found = own_traits(traits, node);
    for (int k = 0; k < node->inputs.count; k++)
      found |= traits->of_value[tn_node_input(node, k)->number];
    for (int k = 0; k < node->results.count; k++)
      traits->of_value[node->results.items[k]->number] = (uint8_t)found;
    for (int k = 0; k < node->attributes.binds.count; k++)
      *tn_map_place(&traits->late_symbols, &node->attributes.binds.items[k]->id, sizeof(int)) =
          traits;
  }
  return traits;
}

bool tn_has_trait(const tn_traits *traits, const tn_value *value, unsigned any) {
  return traits->of_value[value->number] & any;
}

double tn_likely_node_macs(tn_planner *planner, const tn_node *node) {
  if (tn_node_kind(node) != TN_PRODUCT) return 0;
  const tn_type *type = &tn_node_result(node)->type;
  return tn_likely_count(planner, type->dims, type->rank) *
         tn_likely_extent(planner, tn_terms_per_element(node));
}

double tn_likely_macs(tn_planner *planner, const tn_region *region) {
  double macs = 0;
  for (int n = 0; n < region->nodes.count; n++)
    macs += tn_likely_node_macs(planner, region->nodes.items[n]);
  return macs;
}
