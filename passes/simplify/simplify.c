// Simplification: the rules of this folder, until none applies.
#include "passes/rewrite.h"

void tn_pass_simplify(tn_pass_context *context, tn_region *region) {
  const tn_rule *tables[] = {tn_view_rules, tn_broadcast_rules, tn_arithmetic_rules, NULL};
  tn_apply_rules(context, region, tables);
}
