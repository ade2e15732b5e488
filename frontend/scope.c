// Names, and what every node goes through: find its row, check it, call its function.
#include "frontend/scope.h"

#include <string.h>

#include "frontend/tensor.h"

static const tn_bundle *find_here(const tn_scope *scope, const char *name) {
  return tn_map_get(&scope->values, name, strlen(name));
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

static void define_initializer(tn_scope *scope, const char *name, const tn_tensor *tensor) {
  const tn_bundle *input = find_here(scope, name);
  if (!input || input->data->node)
    tn_scope_define(scope, name, tn_constant(scope->builder, tensor));
}

void tn_import_initializers(tn_scope *scope, const TnPb__Graph *graph) {
  tn_model_file *file = scope->importer->file;
  for (size_t k = 0; k < graph->n_initializer; k++) {
    tn_tensor tensor = tn_decode_tensor(file->arena, file, graph->initializer[k]);
    define_initializer(scope, graph->initializer[k]->name, &tensor);
  }
  for (size_t k = 0; k < graph->n_sparse_initializer; k++) {
    tn_tensor tensor = tn_decode_sparse_tensor(file->arena, file, graph->sparse_initializer[k]);
    define_initializer(scope, graph->sparse_initializer[k]->values->name, &tensor);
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
  for (int k = 0; k < count; k++)
    if (tn_has_input(node, k) && !tn_scope_find_bundle(node->scope, node->proto->input[k]))
      tn_refuse(b, "input '%s' is not defined", node->proto->input[k]);
}

static void import_node(void *argument) {
  tn_onnx_node *node = argument;
  tn_builder *b = node->scope->builder;
  if (!node->op) tn_unsupported(b, "the operator is not supported");
  check_inputs(b, node);
  tn_check_attributes(node);
  tn_value *first = node->op->import(b, node);
  if (first) tn_set_output(node, 0, first);
  for (int k = 0; k < node->output_count; k++)
    if (tn_wants_output(node, k) && !find_here(node->scope, node->proto->output[k]))
      tn_refuse(b, "has no output %d to give as '%s'", k, node->proto->output[k]);
}

void tn_import_nodes(tn_scope *scope, TnPb__Node *const *nodes, size_t count) {
  tn_builder *b = scope->builder;
  tn_graph *graph = b->graph;
  const tn_origin *outer_origin = b->origin;
  const TnPb__Node **ordered = tn_order_nodes(graph->arena, nodes, count);
  for (size_t k = 0; k < count; k++) {
    const TnPb__Node *proto = ordered[k];
    tn_origin *origin = TN_NEW(graph->arena, tn_origin);
    *origin = (tn_origin){tn_onnx_node_name(proto), proto->op_type};
    b->origin = origin;
    tn_onnx_node node = {
        .op = tn_find_operator(scope->opsets, proto),
        .opset = tn_opset_version(scope->opsets, proto->domain),
        .input_count = count_names(proto->input, proto->n_input),
        .output_count = (int)proto->n_output,
        .proto = proto,
        .scope = scope,
    };
    if (tn_try(graph->diag, import_node, &node) != TN_OK)
      tn_raise(graph->diag, graph->diag->status, "%s: %s", tn_origin_string(graph, origin),
               graph->diag->message);
  }
  b->origin = outer_origin;
}
