// Where rounding grew into a large difference: two runs that differ only by rounding are laid side
// by side, and the node is named whose result deviates most beyond what its operands do.
#include <float.h>
#include <math.h>

#include "check/oracle/flow.h"
#include "check/oracle/oracle.h"
#include "check/oracle/undefined.h"

static const char *describe(tn_arena *arena, const tn_node *node, bool is_foreign) {
  const char *how = "is very sensitive to its operands' rounding";
  if (tn_ops[node->op].compares || node->op == TN_OP_BUILTIN) {
    how = "compares values that are equal but for rounding";
  } else if (is_foreign && node->op == TN_OP_CAST && tn_may_be_undefined(node)) {
    how = "meets a value within rounding of one of its steps, or one for which it is undefined";
  } else if (node->op == TN_OP_FLOOR || node->op == TN_OP_CEIL || node->op == TN_OP_ROUND ||
             node->op == TN_OP_CAST || node->op == TN_OP_REM) {
    how = "meets a value within rounding of one of its steps";
  } else if (node->op == TN_OP_ADD || node->op == TN_OP_SUB || tn_node_kind(node) == TN_PRODUCT ||
             node->attributes.combine == TN_OP_ADD) {
    how = "cancels its terms down to their rounding";
  }
  if (!node->origin) return tn_arena_format(arena, "%s %s", tn_ops[node->op].name, how);
  return tn_arena_format(arena, "node '%s' (%s) %s", node->origin->name, node->origin->op_type,
                         how);
}

static const tn_node *find_ill_conditioned(tn_arena *scratch, tn_oracle *o, int key, int sample) {
  const tn_graph *graph = o->problem.graph;
  if (o->problem.forced) return o->values[key]->node;  // Nothing earlier reaches it.
  bool *sources = TN_NEW_ARRAY(scratch, bool, graph->value_count);
  sources[o->problem.watched ? key : graph->main->results.items[key]->id] = true;
  tn_add_sources(graph->main, sources);
  for (int id = 0; id < graph->value_count; id++)
    sources[id] &= o->values[id] && o->values[id]->node->op != TN_OP_CONST;

  tn_problem problem = o->problem;
  problem.watched = sources;
  const tn_trace *truth =
      tn_run_reference(scratch, &problem, (tn_evaluation){.in_float64 = true}).outcome.trace;
  const tn_trace *other = tn_run_reference(scratch, &problem, tn_sampling(o, sample)).outcome.trace;
  double *deviations = TN_NEW_ARRAY(scratch, double, graph->value_count);
  const tn_node *found = NULL;
  double greatest = 0;
  for (int k = 0; k < other->points.count; k++) {
    const tn_point *point = &other->points.items[k];
    const tn_tensor *exact = tn_trace_find(truth, point->key, point->occurrence);
    const tn_node *node = o->values[point->key]->node;
    deviations[point->key] = exact ? tn_deviation(&point->tensor, exact) : 1;
    double before = FLT_EPSILON;
    for (int input = 0; input < node->inputs.count; input++)
      before = fmax(before, deviations[tn_node_input(node, input)->id]);
    // Once a difference is whole, what follows only inherits it.
    if (node->regions[0] || deviations[point->key] / before <= greatest) continue;
    greatest = deviations[point->key] / before;
    found = node;
    if (deviations[point->key] == 1 && before < 1e-3) break;
  }
  return found;
}

const char *tn_explain_conditioning(tn_oracle *oracle, int key, int sample) {
  void **known = tn_map_place(&oracle->explanations, (int[]){key, sample}, sizeof(int[2]));
  if (*known) return *known;
  tn_arena *scratch = tn_arena_child(oracle->arena);
  const tn_node *node = find_ill_conditioned(scratch, oracle, key, sample);
  tn_arena_destroy(scratch);
  *known = (void *)(node ? describe(oracle->arena, node, oracle->latitude.is_foreign)
                         : "its rounding is amplified");
  return *known;
}
