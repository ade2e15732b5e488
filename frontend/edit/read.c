// A file to a draft, and questions about one.
#include <string.h>

#include "frontend/edit/draft.h"
#include "frontend/file/tensor.h"
#include "frontend/import/scope.h"
#include "ir/text/literal.h"

static bool is_named(const tn_names *names, const char *name) {
  for (int k = 0; k < names->count; k++)
    if (!strcmp(names->items[k], name)) return true;
  return false;
}

typedef struct reader {
  tn_model_file *file;
  tn_map defined;  // The names of the top-level graph.
} reader;

typedef struct adoption {
  const reader *reader;
  tn_names *captured;
} adoption;

// Gives every tensor below `message` its own elements, so that it can be written anywhere, and
// notes which of the top-level names the nodes and outputs down there read.
static void adopt(ProtobufCMessage *message, void *argument) {
  const reader *r = ((adoption *)argument)->reader;
  tn_names *captured = ((adoption *)argument)->captured;
  tn_arena *arena = r->file->arena;
  const ProtobufCMessageDescriptor *type = message->descriptor;
  if (type == &tn_pb__tensor__descriptor) {
    TnPb__Tensor *proto = (TnPb__Tensor *)message;
    tn_tensor tensor = tn_decode_tensor(arena, r->file, proto);
    *proto = *tn_encode_tensor(arena, r->file->strings, &tensor, proto->name);
    return;
  }
  char *const *read = NULL;
  size_t read_count = type == &tn_pb__value_info__descriptor;
  if (read_count) read = &((TnPb__ValueInfo *)message)->name;
  if (type == &tn_pb__node__descriptor) {
    read = ((TnPb__Node *)message)->input;
    read_count = ((TnPb__Node *)message)->n_input;
  }
  for (size_t k = 0; k < read_count; k++)
    if (tn_map_find(&r->defined, read[k]) && !is_named(captured, read[k]))
      TN_PUSH(arena, *captured, read[k]);
  tn_visit_children(message, adopt, argument);
}

static void define(reader *r, const char *name) {
  if (*name) tn_map_set(&r->defined, name, r);
}

static tn_draft_node read_node(reader *r, const TnPb__Node *proto) {
  tn_arena *arena = r->file->arena;
  tn_draft_node node = {proto->name, proto->op_type, proto->domain, .overload = proto->overload};
  for (size_t k = 0; k < proto->n_input; k++) TN_PUSH(arena, node.inputs, proto->input[k]);
  for (size_t k = 0; k < proto->n_attribute; k++) {
    TnPb__Attribute *attribute = proto->attribute[k];
    if (attribute->t && !strcmp(node.op_type, "Constant")) {
      tn_tensor value = tn_decode_tensor(arena, r->file, attribute->t);
      node.value = tn_arena_copy(arena, &value, sizeof value);
    }
    adopt(&attribute->base, &(adoption){r, &node.captured});
    TN_PUSH(arena, node.attributes, attribute);
  }
  for (size_t k = 0; k < proto->n_output; k++) {
    TN_PUSH(arena, node.outputs, proto->output[k]);
    define(r, proto->output[k]);
  }
  return node;
}

tn_draft tn_draft_read(tn_arena *arena, const char *path) {
  reader r = {tn_model_file_open(arena, path, NULL), {.arena = arena}};
  const TnPb__Model *model = r.file->model;
  const TnPb__Graph *proto = model->graph;
  for (size_t k = 0; k < model->n_functions; k++)
    adopt(&model->functions[k]->base, &(adoption){&r, &(tn_names){0}});

  tn_draft_graph graph = {0};
  for (size_t k = 0; k < proto->n_initializer; k++) {
    tn_tensor value = tn_decode_tensor(arena, r.file, proto->initializer[k]);
    TN_PUSH(arena, graph.constants, (tn_draft_constant){proto->initializer[k]->name, value});
  }
  for (size_t k = 0; k < proto->n_sparse_initializer; k++) {
    const TnPb__SparseTensor *sparse = proto->sparse_initializer[k];
    tn_tensor value = tn_decode_sparse_tensor(arena, r.file, sparse);
    TN_PUSH(arena, graph.constants, (tn_draft_constant){sparse->values->name, value});
  }
  for (int k = 0; k < graph.constants.count; k++) define(&r, graph.constants.items[k].name);
  for (size_t k = 0; k < proto->n_input; k++) {
    const char *name = proto->input[k]->name;
    if (model->ir_version >= TN_OVERRIDABLE_SINCE || !tn_map_find(&r.defined, name))
      TN_PUSH(arena, graph.inputs, (tn_draft_port){name, proto->input[k]->type});
    define(&r, name);
  }
  const TnPb__Node **nodes = tn_order_nodes(arena, proto->node, proto->n_node);
  for (size_t n = 0; n < proto->n_node; n++) TN_PUSH(arena, graph.nodes, read_node(&r, nodes[n]));
  for (size_t k = 0; k < proto->n_output; k++)
    TN_PUSH(arena, graph.outputs, (tn_draft_port){proto->output[k]->name, proto->output[k]->type});
  return (tn_draft){arena, r.file->strings, model, graph};
}

const char *tn_draft_node_name(const tn_draft_node *node) {
  const char *name = node->name ? node->name : "";
  for (int k = 0; !*name && k < node->outputs.count; k++) name = node->outputs.items[k];
  return name;
}

tn_map tn_draft_makers(tn_arena *arena, const tn_draft_graph *graph) {
  tn_map makers = {.arena = arena};
  for (int n = 0; n < graph->nodes.count; n++) {
    tn_draft_node *node = &graph->nodes.items[n];
    for (int k = 0; k < node->outputs.count; k++) {
      const char *name = node->outputs.items[k];
      if (*name) tn_map_set(&makers, name, node);
    }
  }
  return makers;
}

const tn_draft_constant *tn_draft_find_constant(const tn_draft_graph *graph, const char *name) {
  for (int k = 0; k < graph->constants.count; k++)
    if (!strcmp(graph->constants.items[k].name, name)) return &graph->constants.items[k];
  return NULL;
}

const char *tn_draft_attribute_name(const tn_draft_node *node, int k) {
  return ((const TnPb__Attribute *)node->attributes.items[k])->name;
}

static void spell_float(tn_text *text, float value) {
  size_t start = text->size;
  tn_literal_print(text, TN_F32, &value);
  if (!strpbrk(text->bytes + start, ".enx")) tn_text_printf(text, ".0");
}

const char *tn_draft_attribute_text(tn_arena *arena, const tn_draft_node *node, int k) {
  const TnPb__Attribute *x = node->attributes.items[k];
  tn_text text = {.arena = arena};
  switch (x->type) {
    case TN_ONNX_INT: return tn_arena_format(arena, "%lld", (long long)x->i);
    case TN_ONNX_STRING: tn_text_append(&text, x->s.data, x->s.len); break;
    case TN_ONNX_FLOAT: spell_float(&text, x->f); break;
    case TN_ONNX_INTS:
    case TN_ONNX_FLOATS:
      for (size_t i = 0; i < x->n_ints + x->n_floats; i++) {
        if (i) tn_text_printf(&text, ",");
        if (i < x->n_ints) tn_text_printf(&text, "%lld", (long long)x->ints[i]);
        if (i >= x->n_ints) spell_float(&text, x->floats[i - x->n_ints]);
      }
      return tn_arena_format(arena, "[%s]", tn_text_string(&text));
    default: return NULL;
  }
  return tn_text_string(&text);
}

int tn_draft_opset(const tn_draft *draft) {
  const TnPb__Model *model = draft->envelope;
  for (size_t k = 0; model && k < model->n_opset_import; k++) {
    const char *domain = model->opset_import[k]->domain;
    if (!*domain || !strcmp(domain, "ai.onnx")) return (int)model->opset_import[k]->version;
  }
  return 0;
}
