// Common subexpression elimination: a node that repeats an earlier one gives way to it.
#include "ir/analysis/node_key.h"
#include "passes/rewrite.h"

typedef struct eliminator {
  tn_pass_context *context;
  tn_map seen;
} eliminator;

static tn_value *find_earlier(void *state, tn_builder *b, tn_node *node) {
  (void)b;
  eliminator *e = state;
  if (node->op == TN_OP_RANDOM || node->op == TN_OP_EXTERN || tn_ops[node->op].regions > 0)
    return NULL;
  tn_text key = {.arena = e->seen.arena};
  tn_node_key(&key, node, 0);
  void **earlier = tn_map_place(&e->seen, key.bytes, key.size);
  if (*earlier) return tn_may_rewrite(e->context, "cse") ? *earlier : NULL;
  *earlier = tn_node_result(node);
  return NULL;
}

void tn_pass_cse(tn_pass_context *context, tn_region *region) {
  eliminator e = {context, {.arena = tn_arena_child(region->graph->arena)}};
  tn_sweep_region(region, find_earlier, &e);
  tn_arena_destroy(e.seen.arena);
}
