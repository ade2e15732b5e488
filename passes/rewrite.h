// passes/rewrite.h: replacing nodes one at a time, by rules.
#ifndef TENON_PASSES_REWRITE_H
#define TENON_PASSES_REWRITE_H

#include "ir/graph/build/build.h"
#include "passes/passes.h"
#include "plan/convolution.h"

// `apply` gives a value of the node's type to take its place, or NULL. What it builds goes just
// before the node, and is dropped if it is not used. It may count on `uses` never being too low.
// Rules move one way, toward simpler IR.
typedef struct tn_rule {
  const char *name;
  tn_op root;       // The nodes that it looks at, or with TN_OP_NONE,
  tn_op_kind kind;  // all of this kind.
  tn_value *(*apply)(tn_builder *b, tn_node *node);
} tn_rule;

// What the passes from the running one on can make of a convolution, whatever its neighbours.
tn_convolution_freedom tn_freedom_of(const tn_pass_context *context, const tn_node *conv);
// For a rule: the planner's answer for a convolution that is not packed.
tn_convolution_plan tn_algorithm_of(const tn_builder *b, const tn_node *conv, bool may_be_int8);

// Sweeps the region until no rule applies. `tables` ends in NULL, and each in a nameless rule.
void tn_apply_rules(tn_pass_context *context, tn_region *region, const tn_rule *const *tables);

// One sweep, in order. `replace` is as a rule's `apply`, for any node with one result, and asks
// tn_may_rewrite() itself. Returns whether anything was replaced.
typedef tn_value *tn_replacer(void *state, tn_builder *b, tn_node *node);
bool tn_sweep_region(tn_region *region, tn_replacer *replace, void *state);

// Whether folding will make a constant of the value, as far as a short search shows.
bool tn_follows_from_constants(const tn_value *value);

// Whether `value` is one constant number; if so, stores it.
bool tn_is_number(tn_builder *b, tn_value *value, double *number);

extern const tn_rule tn_arithmetic_rules[];
extern const tn_rule tn_broadcast_rules[];
extern const tn_rule tn_view_rules[];

#endif
