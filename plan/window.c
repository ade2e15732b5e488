// A window of h by w takes h*w taps, and h + w as two windows. But the first of those has a result
// for every column of the input, which is stored and read again.
#include "plan/window.h"

#include "ir/analysis/cost.h"

static tn_cycles cycles_of(tn_planner *planner, const tn_node *window, int separated) {
  const tn_attributes *a = &window->attributes;
  const tn_type *result = &tn_node_result(window)->type;
  double lanes = tn_fmas_per_cycle(&planner->machine) / TN_FMA_PORTS;
  double taps = tn_likely_extent(planner, tn_terms_per_element(window));
  // A stride along the last axis takes as many loads.
  double loads = taps * tn_likely_extent(planner, a->strides.items[result->rank - 1]) *
                 tn_likely_count(planner, result->dims, result->rank) / lanes;
  if (separated < 0) return (tn_cycles){.arithmetic = loads};

  tn_type between = tn_node_input(window, 0)->type;
  between.dims[separated] = result->dims[separated];
  double first_taps = tn_likely_extent(planner, a->sizes.items[separated]);
  double vectors = tn_likely_count(planner, between.dims, between.rank) / lanes;
  return (tn_cycles){(vectors * first_taps) + (loads / first_taps),
                     .memory = tn_likely_bytes(planner, &between) / TN_L3_BYTES_PER_CYCLE};
}

int tn_plan_window(tn_planner *planner, const tn_node *window) {
  int first = -1, sliding = 0;
  for (int axis = window->attributes.sizes.count - 1; axis >= 0; axis--)
    if (!tn_dim_is(window->attributes.sizes.items[axis], 1)) first = axis, sliding++;
  if (sliding < 2) return -1;
  tn_candidate candidates[] = {{.name = "window=whole"}, {.name = "window=separable"}};
  for (tn_scenario s = 0; s < TN_SCENARIOS; s++) {
    planner->scenario = s;
    for (int k = 0; k < 2; k++)
      candidates[k].cycles[s] = cycles_of(planner, window, k ? first : -1);
  }
  planner->scenario = TN_USUAL;
  return tn_choose(planner, window, candidates, 2).items[0] ? first : -1;
}
