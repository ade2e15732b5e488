// A node's inputs and outputs, with the widening that its row asks for; see frontend/import/half.h.
#include "frontend/import/half.h"
#include "frontend/import/premises.h"
#include "frontend/import/scope.h"

void tn_unsupported(tn_builder *b, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  tn_vreport(b->graph->diag, TN_UNSUPPORTED, format, arguments);
  va_end(arguments);
  tn_reraise(b->graph->diag);
}

static bool is_widened(const tn_onnx_node *node, const tn_value *x) {
  return node->op->widens && tn_is_half(x);
}

static tn_value *input_as_given(const tn_onnx_node *node, int k) {
  return tn_has_input(node, k) ? tn_scope_find(node->scope, node->proto->input[k]) : NULL;
}

bool tn_has_input(const tn_onnx_node *node, int k) {
  return k < node->input_count && *node->proto->input[k];
}

tn_value *tn_input(tn_onnx_node *node, int k) {
  tn_builder *b = node->scope->builder;
  tn_value *x = input_as_given(node, k);
  if (!x) tn_refuse(b, "input %d is missing", k);
  b->graph->inquiry->progress++;
  if (!x->node && x->region == b->graph->main) b->graph->inquiry->last_input = x->name;
  if (tn_is_half(x) && tn_rounds_input(node, k)) x = tn_round_half(b, x);
  return is_widened(node, x) ? tn_widen(b, x) : x;
}

tn_value *tn_optional_input(tn_onnx_node *node, int k) {
  return tn_has_input(node, k) ? tn_input(node, k) : NULL;
}

tn_value *tn_ranked_input(tn_onnx_node *node, int k, int lowest, int highest) {
  tn_value *x = tn_input(node, k);
  int rank = x->type.rank;
  if (rank >= lowest && rank <= highest) return x;
  const char *bound = lowest == highest ? "" : rank < lowest ? "at least " : "at most ";
  tn_refuse(node->scope->builder, "input '%s' has rank %d, but must have %s%d",
            node->proto->input[k], rank, bound, rank < lowest ? lowest : highest);
}

tn_value *tn_scalar_input(tn_onnx_node *node, int k) {
  tn_builder *b = node->scope->builder;
  tn_value *x = tn_input(node, k);
  if (x->type.rank == 0) return x;
  tn_type type = tn_type_of(x);
  const tn_dim *count = tn_type_count(b->graph->dims, &type);
  tn_require(b, tn_dim_eq(count, tn_extent(b, 1)), "input {} has {} elements, but must have one",
             tn_extent(b, k), count);
  return tn_reshape(b, x, &(tn_type){0});
}

bool tn_wants_output(const tn_onnx_node *node, int k) {
  return k < node->output_count && *node->proto->output[k];
}

void tn_set_output_as(tn_onnx_node *node, int k, tn_value *value, tn_dtype dtype) {
  if (!tn_wants_output(node, k)) return;
  tn_builder *b = node->scope->builder;
  value = tn_cast(b, value, dtype);
  if (tn_is_half(value) && tn_rounds_outputs(node)) value = tn_round_half(b, value);
  tn_scope_define(node->scope, node->proto->output[k], value);
}

void tn_set_output(tn_onnx_node *node, int k, tn_value *value) {
  const tn_value *first = node->op->widens ? input_as_given(node, 0) : NULL;
  bool rounds = first && is_widened(node, first) && value->type.dtype == TN_F32;
  tn_set_output_as(node, k, value, (rounds ? first : value)->type.dtype);
}

const tn_bundle *tn_bundle_input(tn_onnx_node *node, int k) {
  if (!tn_has_input(node, k)) tn_refuse(node->scope->builder, "input %d is missing", k);
  return tn_scope_find_bundle(node->scope, node->proto->input[k]);
}

const tn_bundle *tn_input_of_kind(tn_onnx_node *node, int k, tn_kind kind) {
  static const char *const kinds[] = {"tensor", "sequence of tensors", "map", "sequence of maps"};
  tn_builder *b = node->scope->builder;
  const tn_bundle *bundle = tn_bundle_input(node, k);
  if (bundle->form.kind != kind)
    tn_refuse(b, "input '%s' is %s, but must be a %s", node->proto->input[k],
              tn_form_string(b, &bundle->form), kinds[kind]);
  return tn_optional_value(b, bundle);
}

void tn_set_bundle_output(tn_onnx_node *node, int k, const tn_bundle *bundle) {
  if (tn_wants_output(node, k)) tn_scope_define_bundle(node->scope, node->proto->output[k], bundle);
}

int64_t tn_new_stream(tn_onnx_node *node) {
  return node->scope->importer->stream_count++;
}
