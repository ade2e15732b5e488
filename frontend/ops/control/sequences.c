// Sequences and optionals; frontend/operator/bundle.h says what they are made of.
#include "frontend/import/scope.h"
#include "frontend/operator/sequence.h"
#include "ir/graph/build/iterate.h"

static tn_value *give(tn_onnx_node *node, const tn_bundle *bundle) {
  tn_set_bundle_output(node, 0, bundle);
  return NULL;
}

static const tn_bundle *sequence_input(tn_onnx_node *node) {
  return tn_input_of_kind(node, 0, TN_KIND_SEQUENCE);
}

static tn_value *import_empty(tn_builder *b, tn_onnx_node *node) {
  return give(node, tn_sequence_of(b, tn_dtype_attribute(node, "dtype", TN_F32), NULL, 0));
}

static tn_value *import_construct(tn_builder *b, tn_onnx_node *node) {
  tn_value **elements = TN_NEW_ARRAY(b->graph->arena, tn_value *, node->input_count);
  for (int k = 0; k < node->input_count; k++) elements[k] = tn_input(node, k);
  return give(node, tn_sequence_of(b, elements[0]->type.dtype, elements, node->input_count));
}

static tn_value *import_at(tn_builder *b, tn_onnx_node *node) {
  const tn_bundle *sequence = sequence_input(node);
  return tn_sequence_at(b, sequence, tn_dim_input(node, 1));
}

static tn_value *import_insert(tn_builder *b, tn_onnx_node *node) {
  const tn_bundle *sequence = sequence_input(node);
  tn_value *element = tn_input(node, 1);
  if (!tn_has_input(node, 2)) return give(node, tn_sequence_append(b, sequence, element));
  return give(node, tn_sequence_insert(b, sequence, element, tn_dim_input(node, 2)));
}

static tn_value *import_erase(tn_builder *b, tn_onnx_node *node) {
  const tn_bundle *sequence = sequence_input(node);
  const tn_dim *position = tn_has_input(node, 1) ? tn_dim_input(node, 1) : tn_extent(b, -1);
  return give(node, tn_sequence_erase(b, sequence, position));
}

static tn_value *import_length(tn_builder *b, tn_onnx_node *node) {
  return tn_dim_scalar(b, tn_sequence_length(sequence_input(node)));
}

// ---- SequenceMap: a loop that carries the data and the table of each output

typedef struct mapping {
  tn_onnx_node *node;
  const TnPb__Graph *body;
  const tn_bundle **inputs;
  tn_form *forms;    // Of the outputs. A first trial finds their element types.
  int symbol_count;  // From before the loop.
} mapping;

static void map_trip(tn_trip *trip, void *state) {
  const mapping *m = state;
  tn_builder *b = trip->builder;
  int count = m->node->input_count;
  const tn_bundle **inputs = TN_NEW_ARRAY(b->graph->arena, const tn_bundle *, count);
  for (int k = 0; k < count; k++)
    inputs[k] = m->inputs[k]->form.kind == TN_KIND_SEQUENCE
                    ? tn_tensor_bundle(b, tn_sequence_at(b, m->inputs[k], tn_trip_index(trip)))
                    : m->inputs[k];
  const tn_bundle **outputs = tn_import_subgraph(m->node, b, m->body, inputs, count);

  trip->is_abandoned = m->forms[0].dtype == TN_NO_DTYPE;
  for (int k = 0; k < m->node->output_count; k++) {
    if (!tn_is_tensor(outputs[k])) tn_refuse(b, "output %d of its body is not a tensor", k);
    tn_form *form = &m->forms[k];
    *form = (tn_form){.kind = TN_KIND_SEQUENCE, .dtype = outputs[k]->form.dtype};
    if (trip->is_abandoned) continue;
    tn_value **parts = trip->carried + ((ptrdiff_t)2 * k);
    const tn_bundle *longer =
        tn_sequence_append(b, tn_bundle_rebuild(b, form, parts), outputs[k]->data);
    tn_form_join(b, form, &longer->form, m->symbol_count);
    parts[0] = longer->data;
    parts[1] = longer->index;
  }
}

static tn_value *import_map(tn_builder *b, tn_onnx_node *node) {
  tn_arena *arena = b->graph->arena;
  mapping m = {node, tn_graph_attribute(node, "body"),
               TN_NEW_ARRAY(arena, const tn_bundle *, node->input_count),
               .forms = TN_NEW_ARRAY(arena, tn_form, node->output_count)};
  if (node->output_count == 0 || m.body->n_output != (size_t)node->output_count)
    tn_refuse(b, "has %d outputs, but its body has %zu", node->output_count, m.body->n_output);
  m.inputs[0] = sequence_input(node);
  const tn_dim *length = tn_sequence_length(m.inputs[0]);
  for (int k = 1; k < node->input_count; k++) {
    m.inputs[k] = tn_bundle_input(node, k);
    if (m.inputs[k]->form.kind != TN_KIND_SEQUENCE) continue;
    const tn_dim *other = tn_sequence_length(m.inputs[k]);
    tn_require(b, tn_dim_eq(length, other), "its sequences differ in length: {} and {}", length,
               other);
  }
  m.symbol_count = tn_dims_symbols(b->graph->dims).count;

  tn_iteration loop = {.limit = tn_dim_scalar(b, length), .body = map_trip, .state = &m};
  tn_iterate(b, &loop);
  tn_value_list initial = {0};
  for (int k = 0; k < node->output_count; k++) {
    const tn_bundle *empty = tn_sequence_of(b, m.forms[k].dtype, NULL, 0);
    TN_PUSH(arena, initial, empty->data);
    TN_PUSH(arena, initial, empty->index);
  }
  loop.carried = initial.items;
  loop.carried_count = initial.count;
  tn_value **parts = tn_iterate(b, &loop);
  for (int k = 0; k < node->output_count; k++, parts += 2)
    tn_set_bundle_output(node, k, tn_bundle_rebuild(b, &m.forms[k], parts));
  return NULL;
}

// ---- Optionals

static tn_value *import_optional(tn_builder *b, tn_onnx_node *node) {
  if (tn_has_input(node, 0)) return give(node, tn_optional_of(b, tn_bundle_input(node, 0)));
  tn_need_attribute(node, "type");
  tn_form form = tn_declared_form(b, tn_find_attribute(node, "type", TN_ONNX_TYPE)->tp);
  return give(node, tn_empty_optional(b, &form));
}

static tn_value *import_has_element(tn_builder *b, tn_onnx_node *node) {
  if (!tn_has_input(node, 0)) return tn_scalar_int(b, TN_BOOL, false);
  return tn_optional_of(b, tn_bundle_input(node, 0))->presence;
}

static tn_value *import_get_element(tn_builder *b, tn_onnx_node *node) {
  return give(node, tn_optional_value(b, tn_bundle_input(node, 0)));
}

const tn_onnx_op tn_onnx_sequences[] = {
    {"Optional", .since = 15, .inputs = {0, 1}, .attributes = "type", .import = import_optional},
    {"OptionalGetElement", .since = 15, .inputs = {1, 1}, .import = import_get_element},
    {"OptionalHasElement", .since = 15, .inputs = {0, 1}, .import = import_has_element},
    {"SequenceAt", .since = 11, .inputs = {2, 2}, .import = import_at,
     .note = "In a loop, the elements that are read must have one rank."},
    {"SequenceConstruct", .since = 11, .inputs = {1, TN_VARIADIC}, .import = import_construct},
    {"SequenceEmpty", .since = 11, .attributes = "dtype", .import = import_empty},
    {"SequenceErase", .since = 11, .inputs = {1, 2}, .import = import_erase},
    {"SequenceInsert", .since = 11, .inputs = {2, 3}, .import = import_insert},
    {"SequenceLength", .since = 11, .inputs = {1, 1}, .import = import_length},
    {"SequenceMap", .since = 17, .inputs = {1, TN_VARIADIC}, .attributes = "body",
     .import = import_map, .note = "The elements of each sequence must have one rank."},
    {0},
};
