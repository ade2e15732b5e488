// Attributes are substituted before a function's nodes are imported, so that no operator needs to
// know that it stands in one.
#include "frontend/import/functions.h"

#include <string.h>

// The lengths keep different triples from running together into one key.
static const char *key_of(tn_arena *arena, const char *domain, const char *name,
                          const char *overload) {
  return tn_arena_format(arena, "%zu %zu %s%s%s", strlen(domain), strlen(name), domain, name,
                         overload);
}

tn_map tn_index_functions(tn_arena *arena, const TnPb__Model *model) {
  tn_map functions = {.arena = arena};
  for (size_t k = 0; k < model->n_functions; k++) {
    TnPb__Function *function = model->functions[k];
    const char *key = key_of(arena, function->domain, function->name, function->overload);
    void **place = tn_map_place(&functions, key, strlen(key));
    if (*place)
      tn_raise(tn_arena_diag(arena), TN_INVALID, "function '%s' is defined twice", function->name);
    *place = function;
  }
  return functions;
}

const TnPb__Function *tn_find_function(const tn_map *functions, const TnPb__Node *node) {
  const char *key = key_of(functions->arena, node->domain, node->op_type, node->overload);
  return tn_map_find(functions, key);
}

tn_opsets tn_function_opsets(const TnPb__Model *model, const TnPb__Function *function) {
  return (tn_opsets){function->opset_import, function->n_opset_import, model};
}

// ---- One call

typedef struct instance {
  const tn_scope *caller;
  tn_arena *arena;
  tn_map attributes;  // From a name to the call's attribute, or else the default.
  tn_map absent;      // The names of the inputs that the call leaves out.
} instance;

static TnPb__Node **copy_nodes(const instance *i, TnPb__Node *const *nodes, size_t count);

// NULL for a reference to an attribute that has no value.
static TnPb__Attribute *resolve(const instance *i, TnPb__Attribute *attribute) {
  const char *reference = attribute->ref_attr_name;
  if (!*reference && !attribute->g) return attribute;
  const TnPb__Attribute *source = *reference ? tn_map_find(&i->attributes, reference) : attribute;
  if (!source) return NULL;
  TnPb__Attribute *copy = tn_arena_copy(i->arena, source, sizeof *source);
  copy->name = attribute->name;
  if (*reference) return copy;
  copy->g = tn_arena_copy(i->arena, source->g, sizeof *source->g);
  copy->g->node = copy_nodes(i, source->g->node, source->g->n_node);
  return copy;
}

static TnPb__Node *copy_node(const instance *i, const TnPb__Node *node) {
  TnPb__Node *copy = tn_arena_copy(i->arena, node, sizeof *node);
  copy->input = TN_NEW_ARRAY(i->arena, char *, node->n_input);
  for (size_t k = 0; k < node->n_input; k++) {
    char *name = node->input[k];
    size_t length = strlen(name);
    copy->input[k] = tn_map_get(&i->absent, name, length) ? name + length : name;
  }
  copy->attribute = TN_NEW_ARRAY(i->arena, TnPb__Attribute *, node->n_attribute);
  copy->n_attribute = 0;
  for (size_t k = 0; k < node->n_attribute; k++) {
    TnPb__Attribute *attribute = resolve(i, node->attribute[k]);
    if (attribute) copy->attribute[copy->n_attribute++] = attribute;
  }
  return copy;
}

static TnPb__Node **copy_nodes(const instance *i, TnPb__Node *const *nodes, size_t count) {
  tn_spend_nodes(i->caller, (int64_t)count);
  TnPb__Node **copies = TN_NEW_ARRAY(i->arena, TnPb__Node *, count);
  for (size_t n = 0; n < count; n++) copies[n] = copy_node(i, nodes[n]);
  return copies;
}

static void add_attributes(instance *i, TnPb__Attribute *const *attributes, size_t count) {
  for (size_t k = 0; k < count; k++) tn_map_set(&i->attributes, attributes[k]->name, attributes[k]);
}

TnPb__Node **tn_instantiate_function(const tn_scope *caller, const TnPb__Function *function,
                                     const TnPb__Node *call) {
  tn_builder *b = caller->builder;
  if (call->n_input > function->n_input)
    tn_refuse(b, "has %zu inputs, but the function takes %zu", call->n_input, function->n_input);
  if (call->n_output > function->n_output)
    tn_refuse(b, "has %zu outputs, but the function gives %zu", call->n_output, function->n_output);
  tn_arena *scratch = tn_arena_child(b->graph->arena);
  instance i = {caller, b->graph->arena, {.arena = scratch}, {.arena = scratch}};
  add_attributes(&i, function->attribute_proto, function->n_attribute_proto);
  add_attributes(&i, call->attribute, call->n_attribute);
  for (size_t k = 0; k < function->n_input; k++)
    if (k >= call->n_input || !*call->input[k])
      tn_map_set(&i.absent, function->input[k], function->input[k]);
  TnPb__Node **nodes = copy_nodes(&i, function->node, function->n_node);
  tn_arena_destroy(scratch);
  return nodes;
}
