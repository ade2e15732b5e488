// Adding a node to the model. The importer gives its results their types.
#include <string.h>

#include "check/fuzz/recipe.h"

enum { MOST_RANK = 6 };
const tn_term tn_left_out = {.name = ""};

const char *tn_new_name(tn_generator *g, const char *stem) {
  return TN_SPELL(g, "%s_%d", stem, g->names++);
}

tn_draft_node tn_new_node(tn_generator *g, const char *op_type, const char *attributes, int outputs,
                          const tn_term *const *inputs) {
  tn_arena *arena = g->draft.arena;
  tn_draft_node node = {.op_type = op_type};
  for (int k = 0; inputs[k]; k++) TN_PUSH(arena, node.inputs, inputs[k]->name);
  while (node.outputs.count < outputs) TN_PUSH(arena, node.outputs, tn_new_name(g, op_type));
  tn_draft_add_attributes(arena, &node, attributes);
  tn_fit_opset(g, &node, inputs);
  return node;
}

tn_draft tn_with_all_outputs(const tn_generator *g, tn_arena *arena) {
  tn_draft draft = g->draft;
  for (int n = 0; n < draft.graph.nodes.count; n++) {
    const tn_names *outputs = &draft.graph.nodes.items[n].outputs;
    for (int k = 0; k < outputs->count; k++)
      TN_PUSH(arena, draft.graph.outputs, (tn_draft_port){.name = outputs->items[k]});
  }
  return draft;
}

const tn_graph *tn_import_exposed(const tn_generator *g, tn_arena *arena) {
  tn_draft draft = tn_with_all_outputs(g, arena);
  tn_draft_write(&draft, g->path);
  return tn_import_onnx(arena, g->path, &(tn_import_options){.exposes_values = true});
}

static const tn_dim *own_dim(tn_generator *g, const tn_dim *dim) {
  if (tn_dim_is_constant(dim)) return tn_dim_constant(g->dims, dim->value);
  const char *name = TN_SPELL(g, "%s", tn_dim_name(dim));
  const tn_dim *known = tn_dims_find_symbol(g->dims, name);
  return known ? known : tn_dim_symbol(g->dims, name, (tn_range){0, TN_MAX_EXTENT});
}

const tn_term *tn_add_node(tn_generator *g, const tn_draft_node *node) {
  tn_arena *arena = g->draft.arena;
  TN_PUSH(arena, g->draft.graph.nodes, *node);
  tn_arena *scratch = tn_arena_child(arena);
  const tn_graph *graph = tn_import_exposed(g, scratch);
  tn_term *terms = TN_NEW_ARRAY(arena, tn_term, node->outputs.count);
  for (int k = 0; k < node->outputs.count; k++) {
    terms[k].name = node->outputs.items[k];
    // A sequence is not exposed, and has no type here.
    for (int port = graph->outputs.count - 1; port >= 0 && !terms[k].type.dtype; port--)
      if (!strcmp(graph->outputs.items[port].name, terms[k].name))
        terms[k].type = graph->main->results.items[port]->type;
    tn_type *type = &terms[k].type;
    tn_insist(g, type->rank <= MOST_RANK);
    for (int axis = 0; axis < type->rank; axis++) type->dims[axis] = own_dim(g, type->dims[axis]);
    if (type->dtype) TN_PUSH(arena, g->terms, &terms[k]);
  }
  tn_arena_destroy(scratch);
  return terms;
}

const tn_term *tn_apply(tn_generator *g, const char *op_type, const char *attributes, int outputs,
                        const tn_term *const *inputs) {
  tn_draft_node node = tn_new_node(g, op_type, attributes, outputs, inputs);
  return tn_add_node(g, &node);
}

const tn_term *tn_apply_microsoft(tn_generator *g, const char *attributes, int outputs,
                                  const tn_term *const *inputs) {
  tn_insist(g, !g->is_portable);
  tn_draft_node node = tn_new_node(g, g->op_type, attributes, outputs, inputs);
  node.domain = "com.microsoft";
  return tn_add_node(g, &node);
}
