// A draft's parts to protobuf messages, and those to a file.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/system/file.h"
#include "frontend/edit/draft.h"
#include "frontend/file/tensor.h"
#include "frontend/import/scope.h"

#define NEW_MESSAGE(arena, name) tn_new_message(arena, &tn_pb__##name##__descriptor)

tn_draft tn_draft_create(tn_arena *arena, int opset) {
  TnPb__Model *model = NEW_MESSAGE(arena, model);
  static const char *const domains[] = {"", "com.microsoft", "ai.onnx.preview"};
  model->ir_version = opset <= 22 ? 10 : opset <= 24 ? 12 : 14;  // As in ONNX's releases.
  model->n_opset_import = opset < 29 ? 2 : 3;
  model->opset_import = TN_NEW_ARRAY(arena, TnPb__Opset *, model->n_opset_import);
  for (size_t k = 0; k < model->n_opset_import; k++) {
    TnPb__Opset *import = model->opset_import[k] = NEW_MESSAGE(arena, opset);
    import->has_version = true;
    import->version = k ? 1 : opset;
    if (k) import->domain = (char *)domains[k];
  }
  return (tn_draft){arena, tn_strings_create(arena), .envelope = model};
}

tn_draft_port tn_draft_port_of(tn_arena *arena, const char *name, const tn_type *type,
                               bool is_output) {
  TnPb__Type *proto = NEW_MESSAGE(arena, type);
  TnPb__TensorType *tensor = proto->tensor_type = NEW_MESSAGE(arena, tensor_type);
  tensor->has_elem_type = true;
  tensor->elem_type = (int32_t)type->dtype;
  tensor->shape = NEW_MESSAGE(arena, shape);
  tensor->shape->n_dim = (size_t)type->rank;
  tensor->shape->dim = TN_NEW_ARRAY(arena, TnPb__Dimension *, type->rank);
  for (int axis = 0; axis < type->rank; axis++) {
    const tn_dim *dim = type->dims[axis];
    TnPb__Dimension *dimension = tensor->shape->dim[axis] = NEW_MESSAGE(arena, dimension);
    dimension->has_dim_value = tn_dim_is_constant(dim);
    dimension->dim_value = dim->value;
    if (!dimension->has_dim_value && !is_output)
      dimension->dim_param = tn_arena_format(arena, "%s", tn_dim_name(dim));
  }
  return (tn_draft_port){name, proto};
}

// ---- Graphs

static TnPb__ValueInfo **encode_ports(tn_arena *arena, const tn_draft_port *ports, int count) {
  TnPb__ValueInfo **protos = TN_NEW_ARRAY(arena, TnPb__ValueInfo *, count);
  for (int k = 0; k < count; k++) {
    protos[k] = NEW_MESSAGE(arena, value_info);
    protos[k]->name = (char *)ports[k].name;
    protos[k]->type = (TnPb__Type *)ports[k].type;
  }
  return protos;
}

static TnPb__Node *encode_node(tn_arena *arena, const tn_draft_node *node) {
  TnPb__Node *proto = NEW_MESSAGE(arena, node);
  proto->op_type = (char *)node->op_type;
  if (node->name) proto->name = (char *)node->name;
  if (node->domain) proto->domain = (char *)node->domain;
  if (node->overload) proto->overload = (char *)node->overload;
  proto->input = (char **)node->inputs.items;
  proto->n_input = (size_t)node->inputs.count;
  proto->output = (char **)node->outputs.items;
  proto->n_output = (size_t)node->outputs.count;
  proto->attribute = (TnPb__Attribute **)node->attributes.items;
  proto->n_attribute = (size_t)node->attributes.count;
  return proto;
}

static TnPb__Graph *encode_graph(tn_arena *arena, const tn_strings *strings,
                                 const tn_draft_graph *graph, const char *name) {
  TnPb__Graph *proto = NEW_MESSAGE(arena, graph);
  proto->name = (char *)name;
  proto->input = encode_ports(arena, graph->inputs.items, graph->inputs.count);
  proto->n_input = (size_t)graph->inputs.count;
  proto->output = encode_ports(arena, graph->outputs.items, graph->outputs.count);
  proto->n_output = (size_t)graph->outputs.count;
  proto->initializer = TN_NEW_ARRAY(arena, TnPb__Tensor *, graph->constants.count);
  for (int k = 0; k < graph->constants.count; k++) {
    const tn_draft_constant *constant = &graph->constants.items[k];
    proto->initializer[proto->n_initializer++] =
        tn_encode_tensor(arena, strings, &constant->value, constant->name);
  }
  proto->node = TN_NEW_ARRAY(arena, TnPb__Node *, graph->nodes.count);
  for (int n = 0; n < graph->nodes.count; n++)
    proto->node[proto->n_node++] = encode_node(arena, &graph->nodes.items[n]);
  return proto;
}

void tn_draft_write(const tn_draft *draft, const char *path) {
  tn_text file = {.arena = tn_arena_child(draft->arena)};
  TnPb__Model model = *(const TnPb__Model *)draft->envelope;
  model.has_ir_version = true;
  if (model.ir_version < TN_OVERRIDABLE_SINCE) model.ir_version = TN_OVERRIDABLE_SINCE;
  model.graph = encode_graph(file.arena, draft->strings, &draft->graph, "main");
  tn_wire_write(&file, &model.base);
  tn_write_file(path, &file);
  tn_arena_destroy(file.arena);
}

// ---- Attributes

static TnPb__Attribute *add_attribute(tn_arena *arena, tn_draft_node *node, const char *name,
                                      tn_attribute_type type) {
  TnPb__Attribute *attribute = NEW_MESSAGE(arena, attribute);
  attribute->name = (char *)name;
  attribute->has_type = true;
  attribute->type = type;
  TN_PUSH(arena, node->attributes, attribute);
  return attribute;
}

static void add_list(tn_arena *arena, tn_draft_node *node, const char *name, char *text) {
  TnPb__Attribute *list = add_attribute(arena, node, name, TN_ONNX_INTS);
  list->ints = TN_NEW_ARRAY(arena, int64_t, strlen(text));
  while (*text != ']' && text[1] != ']') list->ints[list->n_ints++] = strtoll(text + 1, &text, 10);
}

void tn_draft_add_attributes(tn_arena *arena, tn_draft_node *node, const char *spelling) {
  char *rest = tn_arena_format(arena, "%s", spelling);
  for (char *value; (value = strtok_r(rest, " ", &rest));) {
    const char *name = strsep(&value, "=");
    if (*value == '[') {
      add_list(arena, node, name, value);
    } else if (isalpha((unsigned char)*value)) {
      TnPb__Attribute *word = add_attribute(arena, node, name, TN_ONNX_STRING);
      word->has_s = true;
      word->s = (ProtobufCBinaryData){strlen(value), (uint8_t *)value};
    } else {
      bool is_float = strchr(value, '.') != NULL;
      TnPb__Attribute *x = add_attribute(arena, node, name, is_float ? TN_ONNX_FLOAT : TN_ONNX_INT);
      x->has_f = is_float;
      x->f = strtof(value, NULL);
      x->has_i = !is_float;
      x->i = strtoll(value, NULL, 10);
    }
  }
}

void tn_draft_add_tensor(const tn_draft *draft, tn_draft_node *node, const char *name,
                         const tn_tensor *value) {
  add_attribute(draft->arena, node, name, TN_ONNX_TENSOR)->t =
      tn_encode_tensor(draft->arena, draft->strings, value, "");
}

void tn_draft_add_graph(const tn_draft *draft, tn_draft_node *node, const char *name,
                        const tn_draft_graph *graph) {
  add_attribute(draft->arena, node, name, TN_ONNX_GRAPH)->g =
      encode_graph(draft->arena, draft->strings, graph, name);
}

bool tn_draft_same_attribute(tn_arena *arena, const tn_draft_node *a, int in_a,
                             const tn_draft_node *b, int in_b) {
  tn_text first = {.arena = arena}, second = {.arena = arena};
  tn_wire_write(&first, a->attributes.items[in_a]);
  tn_wire_write(&second, b->attributes.items[in_b]);
  return first.size == second.size &&
         !memcmp(tn_text_string(&first), tn_text_string(&second), first.size);
}
