// Versions are traced backward, from what a loop's body returns to the parameter that it came from.
#include "passes/updates/versions.h"

enum { MOST_STEPS = 4096 };  // For one tensor: branches within branches multiply the ways to try.

typedef struct tracer {
  tn_arena *arena;
  tn_versions found;
  int steps_left;
} tracer;

// The input that a scatter's kernel starts from, and reads in no other way; else -1.
static int base_of(const tn_node *kernel) {
  if (kernel->op != TN_OP_FUSED) return kernel->op == TN_OP_SCATTER ? 0 : -1;
  tn_region *body = kernel->regions[0];
  const tn_node *scatter = tn_made_by(body->results.items[0], TN_OP_SCATTER);
  tn_region_count_uses(body);
  for (int k = 0; scatter && k < body->parameters.count; k++)
    if (body->parameters.items[k] == tn_node_input(scatter, 0))
      return body->parameters.items[k]->uses == 1 ? k : -1;
  return -1;
}

static bool trace(tracer *t, tn_value *value, const tn_value *parameter);

static bool trace_passage(tracer *t, tn_passage passage) {
  TN_PUSH(t->arena, t->found.passages, passage);
  return trace(t, passage.region->results.items[passage.result],
               passage.region->parameters.items[passage.parameter]);
}

static bool trace_update(tracer *t, tn_update update) {
  const tn_node *node = update.node;
  int result = 0;
  while (node->results.items[result] != update.result) result++;
  switch (node->op) {
    case TN_OP_RESHAPE:
    case TN_OP_CONCAT: return true;
    case TN_OP_LOOP:
      return update.input == 2 + result &&
             trace_passage(t, (tn_passage){node->regions[0], 1 + result, 1 + result});
    case TN_OP_IF:
      return update.input > 0 &&
             trace_passage(t, (tn_passage){node->regions[0], update.input - 1, result}) &&
             trace_passage(t, (tn_passage){node->regions[1], update.input - 1, result});
    default: return update.input == base_of(node);
  }
}

static bool trace(tracer *t, tn_value *value, const tn_value *parameter) {
  tn_node *node = value->node;
  if (!node || --t->steps_left < 0) return value == parameter;
  int updates = t->found.updates.count, passages = t->found.passages.count;
  for (int k = 0; k < node->inputs.count; k++) {
    tn_update update = {node, k, value};
    if (trace_update(t, update) && trace(t, tn_node_input(node, k), parameter)) {
      TN_PUSH(t->arena, t->found.updates, update);
      return true;
    }
    t->found.updates.count = updates;
    t->found.passages.count = passages;
  }
  return false;
}

// An unrolled loop is a run of scatters.
static bool continues_scatters(const tn_node *node) {
  if (base_of(node) < 0) return false;
  const tn_value *base = tn_node_input(node, base_of(node));
  while (tn_made_by(base, TN_OP_RESHAPE)) base = tn_node_input(base->node, 0);
  return base->node && (base->node->op == TN_OP_LOOP || base_of(base->node) >= 0);
}

typedef struct walk {
  tn_pass_context *context;
  tn_arena *arena;
  tn_versions_visitor *visit;
  void *state;
} walk;

static void visit_node(const walk *w, tn_node *node) {
  if (continues_scatters(node)) {
    tn_update scatter = {node, base_of(node), tn_node_result(node)};
    w->visit(w->context, &(tn_versions){.updates = {&scatter, 1, 1}}, w->state);
  }
  for (int k = 0; node->op == TN_OP_LOOP && k < node->results.count; k++) {
    tracer t = {w->arena, {.loop = {node, 2 + k, node->results.items[k]}}, MOST_STEPS};
    if (trace_update(&t, t.found.loop) && t.found.updates.count)
      w->visit(w->context, &t.found, w->state);
  }
}

static void visit_region(const walk *w, const tn_region *region) {
  int count = region->nodes.count;
  tn_node **nodes = (tn_node **)tn_arena_copy(w->arena, (const void *)region->nodes.items,
                                              (size_t)count * sizeof(tn_node *));
  for (int n = 0; n < count; n++) {
    tn_node *node = nodes[n];
    visit_node(w, node);
    for (int k = 0; tn_node_kind(node) == TN_CONTROL && k < tn_ops[node->op].regions; k++) {
      int facts = tn_region_enter(node->regions[k]);
      visit_region(w, node->regions[k]);
      tn_dims_forget(region->graph->dims, facts);
    }
  }
}

void tn_visit_versions(tn_pass_context *context, tn_versions_visitor *visit, void *state) {
  walk w = {context, tn_arena_child(context->graph->arena), visit, state};
  visit_region(&w, context->graph->main);
  tn_arena_destroy(w.arena);
}

bool tn_interleaves_parts(const tn_update *update) {
  for (int axis = 0; update->node->op == TN_OP_CONCAT && axis < update->node->attributes.axis;
       axis++)
    if (tn_dim_range(update->result->type.dims[axis]).high > 1) return true;
  return false;
}
