// A node's attributes, checked against its row and against the kind that is asked for.
#include <string.h>

#include "frontend/file/tensor.h"
#include "frontend/import/scope.h"

// The position of `word` among the space-separated `words`, or -1.
static int word_position(const char *words, const char *word) {
  for (int position = 0; words && *words; position++) {
    size_t length = strcspn(words, " ");
    if (length == strlen(word) && memcmp(words, word, length) == 0) return position;
    words += length + (words[length] == ' ');
  }
  return -1;
}

static const TnPb__Attribute *find(const tn_onnx_node *node, const char *name) {
  for (size_t k = 0; k < node->proto->n_attribute; k++)
    if (strcmp(node->proto->attribute[k]->name, name) == 0) return node->proto->attribute[k];
  return NULL;
}

void tn_check_attributes(const tn_onnx_node *node) {
  tn_builder *b = node->scope->builder;
  for (size_t k = 0; k < node->proto->n_attribute; k++) {
    const TnPb__Attribute *attribute = node->proto->attribute[k];
    const char *name = attribute->name;
    // The first opsets gave most operators this hint about memory.
    if (node->opset < 6 && strcmp(name, "consumed_inputs") == 0) continue;
    // ONNX leaves such names to tools, for notes of their own.
    if (strncmp(name, "__", 2) == 0) continue;
    if (word_position(node->op->attributes, name) < 0)
      tn_unsupported(b, "unknown attribute '%s'", name);
    if (find(node, name) != attribute) tn_refuse(b, "attribute '%s' is given twice", name);
    if (*attribute->ref_attr_name)
      tn_refuse(b, "attribute '%s' refers to '%s' outside a function", name,
                attribute->ref_attr_name);
  }
}

bool tn_has_attribute(const tn_onnx_node *node, const char *name) {
  return find(node, name) != NULL;
}

void tn_need_attribute(const tn_onnx_node *node, const char *name) {
  if (!find(node, name)) tn_refuse(node->scope->builder, "attribute '%s' is missing", name);
}

// The first files do not state an attribute's kind. 0 where the content that it needs is absent.
static int type_of(const TnPb__Attribute *attribute) {
  if (attribute->t) return TN_ONNX_TENSOR;
  if (attribute->g) return TN_ONNX_GRAPH;
  if (attribute->sparse_tensor) return TN_ONNX_SPARSE_TENSOR;
  if (attribute->tp) return TN_ONNX_TYPE;
  switch (attribute->type) {
    case TN_ONNX_TENSOR:
    case TN_ONNX_GRAPH:
    case TN_ONNX_SPARSE_TENSOR:
    case TN_ONNX_TYPE: return 0;
    case 0: break;
    default: return attribute->type;
  }
  if (attribute->has_f) return TN_ONNX_FLOAT;
  if (attribute->has_i) return TN_ONNX_INT;
  if (attribute->has_s) return TN_ONNX_STRING;
  if (attribute->n_floats) return TN_ONNX_FLOATS;
  return attribute->n_strings ? TN_ONNX_STRINGS : TN_ONNX_INTS;
}

const TnPb__Attribute *tn_find_attribute(const tn_onnx_node *node, const char *name,
                                         tn_attribute_type type) {
  static const char *const descriptions[] = {
      [TN_ONNX_FLOAT] = "a float",
      [TN_ONNX_INT] = "an integer",
      [TN_ONNX_STRING] = "a string",
      [TN_ONNX_TENSOR] = "a tensor",
      [TN_ONNX_GRAPH] = "a graph",
      [TN_ONNX_FLOATS] = "a list of floats",
      [TN_ONNX_INTS] = "a list of integers",
      [TN_ONNX_STRINGS] = "a list of strings",
      [TN_ONNX_SPARSE_TENSOR] = "a sparse tensor",
      [TN_ONNX_TYPE] = "a type",
  };
  const TnPb__Attribute *attribute = find(node, name);
  if (attribute && type_of(attribute) != (int)type)
    tn_refuse(node->scope->builder, "attribute '%s' must be %s", name, descriptions[type]);
  return attribute;
}

int64_t tn_int_attribute(const tn_onnx_node *node, const char *name, int64_t fallback) {
  const TnPb__Attribute *attribute = tn_find_attribute(node, name, TN_ONNX_INT);
  return attribute ? attribute->i : fallback;
}

double tn_float_attribute(const tn_onnx_node *node, const char *name, double fallback) {
  const TnPb__Attribute *attribute = tn_find_attribute(node, name, TN_ONNX_FLOAT);
  return attribute ? attribute->f : fallback;
}

static const char *as_text(const tn_onnx_node *node, const char *name, ProtobufCBinaryData bytes) {
  if (bytes.len == 0) return "";
  tn_builder *b = node->scope->builder;
  if (memchr(bytes.data, 0, bytes.len)) tn_refuse(b, "attribute '%s' holds a NUL character", name);
  return tn_arena_format(b->graph->arena, "%.*s", (int)bytes.len, bytes.data);
}

const char *tn_string_attribute(const tn_onnx_node *node, const char *name, const char *fallback) {
  const TnPb__Attribute *attribute = tn_find_attribute(node, name, TN_ONNX_STRING);
  return attribute ? as_text(node, name, attribute->s) : fallback;
}

const char *tn_string_entry(const tn_onnx_node *node, const TnPb__Attribute *list, size_t k) {
  return as_text(node, list->name, list->strings[k]);
}

int tn_choice_attribute(const tn_onnx_node *node, const char *name, const char *choices) {
  const char *value = tn_string_attribute(node, name, "");
  int position = *value ? word_position(choices, value) : 0;
  if (position < 0)
    tn_refuse(node->scope->builder, "attribute '%s' is '%s', but must be one of: %s", name, value,
              choices);
  return position;
}

tn_dtype tn_dtype_attribute(const tn_onnx_node *node, const char *name, tn_dtype fallback) {
  const TnPb__Attribute *attribute = tn_find_attribute(node, name, TN_ONNX_INT);
  return attribute ? tn_decode_dtype(node->scope->builder->graph->diag, attribute->i) : fallback;
}

tn_ints tn_ints_attribute(const tn_onnx_node *node, const char *name) {
  const TnPb__Attribute *attribute = tn_find_attribute(node, name, TN_ONNX_INTS);
  return attribute ? (tn_ints){attribute->ints, (int)attribute->n_ints} : (tn_ints){0};
}

const TnPb__Graph *tn_graph_attribute(const tn_onnx_node *node, const char *name) {
  tn_need_attribute(node, name);
  return tn_find_attribute(node, name, TN_ONNX_GRAPH)->g;
}

static tn_tensor attribute_tensor(const tn_onnx_node *node, const TnPb__Attribute *attribute) {
  tn_model_file *file = node->scope->importer->file;
  switch (type_of(attribute)) {
    case TN_ONNX_FLOAT: return (tn_tensor){.dtype = TN_F32, .data = (void *)&attribute->f};
    case TN_ONNX_INT: return (tn_tensor){.dtype = TN_I64, .data = (void *)&attribute->i};
    case TN_ONNX_FLOATS:
      return (tn_tensor){TN_F32, 1, {(int64_t)attribute->n_floats}, attribute->floats};
    case TN_ONNX_INTS: return (tn_tensor){TN_I64, 1, {(int64_t)attribute->n_ints}, attribute->ints};
    case TN_ONNX_TENSOR: return tn_decode_tensor(file->arena, file, attribute->t);
    case TN_ONNX_SPARSE_TENSOR:
      return tn_decode_sparse_tensor(file->arena, file, attribute->sparse_tensor);
    case TN_ONNX_STRING:
      return (tn_tensor){
          TN_STRING, .data = tn_decode_strings(file->arena, file->strings, &attribute->s, 1).data};
    case TN_ONNX_STRINGS:
      return tn_decode_strings(file->arena, file->strings, attribute->strings,
                               attribute->n_strings);
    default: tn_refuse(node->scope->builder, "attribute '%s' must be a tensor", attribute->name);
  }
}

tn_value *tn_value_attribute(const tn_onnx_node *node, const char *name) {
  const TnPb__Attribute *attribute = find(node, name);
  if (!attribute) return NULL;
  tn_builder *b = node->scope->builder;
  tn_tensor tensor = attribute_tensor(node, attribute);
  if (!tensor.data) tensor.data = tn_arena_alloc(b->graph->arena, 0, 1);
  return tn_constant(b, &tensor);
}
