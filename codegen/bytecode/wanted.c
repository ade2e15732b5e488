// codegen/bytecode/wanted.c: jumps over the work that only unwanted outputs need.
//
// A set of outputs is a word in which output k is bit k % 64. Outputs that share a bit are computed
// together.
#include "codegen/bytecode/emitter.h"
#include "ir/graph/kv_cache.h"

// A cache serves later runs, and a custom function may do anything.
static bool has_effect(const tn_node *node) {
  bool has = node->op == TN_OP_EXTERN || tn_is_cache_node(node);
  for (int k = 0; k < tn_ops[node->op].regions && tn_node_kind(node) == TN_CONTROL; k++)
    for (int n = 0; n < node->regions[k]->nodes.count; n++)
      has |= has_effect(node->regions[k]->nodes.items[n]);
  return has;
}

// A size, or a cache that is opened, serves more than the node's readers.
static bool must_run(const tn_node *node) {
  bool must = node->attributes.binds.count > 0 || has_effect(node);
  for (int k = 0; k < node->inputs.count; k++)
    must |= tn_kv_cache_of(tn_node_input(node, k)) != NULL;
  return must;
}

// The runtime reads the elements of strings and containers, whoever wants them.
uint64_t tn_set_of_output(const tn_graph *graph, int k) {
  bool is_plain = graph->outputs.items[k].role == TN_ROLE_TENSOR &&
                  graph->main->results.items[k]->type.dtype != TN_STRING;
  return is_plain && graph->outputs.count > 1 ? tn_output_bit(k) : TN_ALL_OUTPUTS;
}

const uint64_t *tn_find_served_outputs(tn_emitter *e) {
  const tn_region *main = e->graph->main;
  uint64_t *of_values = TN_NEW_ARRAY(e->arena, uint64_t, e->graph->value_count);
  uint64_t *of_nodes = TN_NEW_ARRAY(e->arena, uint64_t, main->nodes.count), every = 0;
  for (int k = 0; k < main->results.count; k++) {
    of_values[main->results.items[k]->id] |= tn_set_of_output(e->graph, k);
    every |= tn_output_bit(k);
  }
  for (int n = main->nodes.count - 1; n >= 0; n--) {
    const tn_node *node = main->nodes.items[n];
    for (int k = 0; k < node->results.count; k++)
      of_nodes[n] |= of_values[node->results.items[k]->id];
    if (of_nodes[n] == every || must_run(node)) of_nodes[n] = TN_ALL_OUTPUTS;
    for (int k = 0; k < node->inputs.count; k++)
      of_values[tn_node_input(node, k)->id] |= of_nodes[n];
  }
  return of_nodes;
}

void tn_serve_outputs(tn_emitter *e, tn_span *span, uint64_t outputs) {
  if (span->outputs == outputs) return;
  if (span->outputs != TN_ALL_OUTPUTS) {
    tn_forget_dims(e, span->mark);
    tn_land(e->program, span->jump);
  }
  *span = (tn_span){outputs, .mark = e->bindings.count};
  if (outputs == TN_ALL_OUTPUTS) return;
  tn_register is_wanted = tn_new_register(e->program);
  TN_ASSEMBLE(e->program, WANTED, is_wanted, tn_program_constant(e->program, (int64_t)outputs));
  span->jump = tn_jump_unless(e->program, is_wanted);
}
