// Names, and what every node goes through: find its row, check it, call its function.
#include "frontend/import/scope.h"

#include <string.h>

#include "frontend/file/tensor.h"
#include "frontend/import/premises.h"

enum { BASE_NODE_LIMIT = 300000, REPEATS_PER_NODE = 100 };

tn_scope *tn_scope_nest(const tn_scope *outer, tn_builder *b) {
  tn_scope *scope = tn_arena_copy(b->graph->arena, outer, sizeof *outer);
  scope->outer = outer;
  scope->builder = b;
  scope->values = (tn_map){.arena = b->graph->arena};
  return scope;
}

static const tn_bundle *find_here(const tn_scope *scope, const char *name) {
  return tn_map_find(&scope->values, name);
}

void tn_scope_define_bundle(tn_scope *scope, const char *name, const tn_bundle *bundle) {
  void **place = tn_map_place(&scope->values, name, strlen(name));
  if (*place) tn_refuse(scope->builder, "'%s' is defined twice", name);
  *place = (void *)bundle;
  if (tn_is_tensor(bundle) && !bundle->data->name) bundle->data->name = name;
}

void tn_scope_define(tn_scope *scope, const char *name, tn_value *value) {
  tn_scope_define_bundle(scope, name, tn_tensor_bundle(scope->builder, value));
}

const tn_bundle *tn_scope_find_bundle(const tn_scope *scope, const char *name) {
  const tn_bundle *bundle = NULL;
  for (; scope && !bundle; scope = scope->outer) bundle = find_here(scope, name);
  return bundle;
}

tn_value *tn_scope_find(const tn_scope *scope, const char *name) {
  const tn_bundle *bundle = tn_scope_find_bundle(scope, name);
  if (bundle && !tn_is_tensor(bundle))
    tn_refuse(scope->builder, "'%s' is %s, but must be a tensor", name,
              tn_form_string(scope->builder, &bundle->form));
  return bundle ? bundle->data : NULL;
}

static void define_initializer(tn_scope *scope, const tn_map *inputs, const char *name,
                               const tn_tensor *tensor) {
  if (!tn_map_find(inputs, name)) tn_scope_define(scope, name, tn_constant(scope->builder, tensor));
}

void tn_import_initializers(tn_scope *scope, const TnPb__Graph *graph) {
  tn_model_file *file = scope->importer->file;
  tn_map inputs = {.arena = scope->values.arena};
  for (size_t k = 0; k < graph->n_input; k++) {
    const char *name = graph->input[k]->name;
    tn_map_set(&inputs, name, find_here(scope, name));
  }
  for (size_t k = 0; k < graph->n_initializer; k++) {
    tn_tensor tensor = tn_decode_tensor(file->arena, file, graph->initializer[k]);
    define_initializer(scope, &inputs, graph->initializer[k]->name, &tensor);
  }
  for (size_t k = 0; k < graph->n_sparse_initializer; k++) {
    tn_tensor tensor = tn_decode_sparse_tensor(file->arena, file, graph->sparse_initializer[k]);
    define_initializer(scope, &inputs, graph->sparse_initializer[k]->values->name, &tensor);
  }
}

const char *tn_onnx_node_name(const TnPb__Node *node) {
  const char *name = node->name;
  for (size_t k = 0; !*name && k < node->n_output; k++) name = node->output[k];
  return name;
}

// Names that are left out at the end of a list do not count.
static int count_names(char *const *names, size_t count) {
  while (count > 0 && !*names[count - 1]) count--;
  return (int)count;
}

static void check_inputs(tn_builder *b, const tn_onnx_node *node) {
  int required = node->op->inputs.required;
  int most = node->op->inputs.most;
  int count = node->input_count;
  if (count < required || count > most) {
    const char *bound = required == most ? "" : count < required ? "at least " : "at most ";
    int limit = count < required ? required : most;
    tn_refuse(b, "takes %s%d input%s, but has %d", bound, limit, limit == 1 ? "" : "s", count);
  }
  for (int k = 0; k < count; k++) {
    if (!tn_has_input(node, k) && k < required) tn_refuse(b, "input %d is missing", k);
    if (tn_has_input(node, k) && !tn_scope_find_bundle(node->scope, node->proto->input[k]))
      tn_refuse(b, "input '%s' is not defined", node->proto->input[k]);
  }
}

tn_onnx_node tn_checked_node(tn_scope *scope, const tn_onnx_op *op, const TnPb__Node *proto) {
  if (!op) tn_unsupported(scope->builder, "the operator is not supported");
  tn_onnx_node node = {
      .op = op,
      .opset = tn_opset_version(scope->opsets, proto->domain),
      .input_count = count_names(proto->input, proto->n_input),
      .output_count = (int)proto->n_output,
      .proto = proto,
      .scope = scope,
  };
  check_inputs(scope->builder, &node);
  tn_check_attributes(&node);
  return node;
}

void tn_import_node(tn_onnx_node *node) {
  tn_builder *b = node->scope->builder;
  tn_value *first = node->op->import(b, node);
  if (first) tn_set_output(node, 0, first);
  for (int k = 0; k < node->output_count; k++)
    if (tn_wants_output(node, k) && !find_here(node->scope, node->proto->output[k]))
      tn_refuse(b, "has no output %d to give as '%s'", k, node->proto->output[k]);
}

// Branches that stay apart and loops that are tried again multiply the work, without bound in a
// small file. The primitives count too, since they are what takes the memory.
void tn_spend_nodes(const tn_scope *scope, int64_t count) {
  const tn_graph *graph = scope->builder->graph;
  graph->inquiry->work += count;
  if (graph->inquiry->work + graph->node_count >
      BASE_NODE_LIMIT + (REPEATS_PER_NODE * graph->inquiry->source->expanded_nodes))
    tn_unsupported(scope->builder,
                   "the model's branches and loops expand too far: past %d steps and %d for each "
                   "of its nodes",
                   BASE_NODE_LIMIT, REPEATS_PER_NODE);
}
