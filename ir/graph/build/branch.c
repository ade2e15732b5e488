#include "ir/graph/build/branch.h"

#include "ir/analysis/known.h"

static void build_arm(tn_builder *b, const tn_dim *premise, tn_arm *arm, const void *state) {
  if (premise) tn_require(b, premise, "the wrong branch ran");
  tn_value_list results = arm(b, state);
  for (int k = 0; k < results.count; k++) tn_builder_yield(b, results.items[k]);
  tn_builder_close(b);
  tn_region_prune(b->region);
}

tn_value_list tn_branch(tn_builder *b, tn_value *condition, tn_arm *then, tn_arm *otherwise,
                        const void *state) {
  const tn_dim *known = tn_known_element(b, condition, NULL);
  tn_answer answer = known ? tn_dim_holds(known) : TN_UNKNOWN;
  if (answer != TN_UNKNOWN) return (answer == TN_YES ? then : otherwise)(b, state);
  tn_builder first = tn_builder_nest(b);
  build_arm(&first, known, then, state);
  tn_builder second = tn_builder_nest(b);
  build_arm(&second, known ? tn_dim_not(known) : NULL, otherwise, state);
  return tn_if(b, condition, &first, &second)->results;
}
