// An explanation as JSON. docs/inspect.md lists the keys. What is not known is null.
#include <inttypes.h>
#include <stdio.h>

#include "cli/commands/inspect/inspect.h"
#include "cli/formats/json_output.h"

// As raw text, which keeps every digit of a number past 2^53.
static cJSON *json_of(tn_figure figure) {
  char digits[24];
  snprintf(digits, sizeof digits, "%" PRId64, figure.number);
  if (figure.kind == TN_FIGURE_NUMBER) return cJSON_CreateRaw(digits);
  return figure.kind == TN_FIGURE_FORMULA ? cJSON_CreateString(figure.formula) : cJSON_CreateNull();
}

static void add(cJSON *parent, const char *key, cJSON *item) {
  if (!(key ? cJSON_AddItemToObject(parent, key, item) : cJSON_AddItemToArray(parent, item)))
    cJSON_Delete(item);
}

static void add_text(cJSON *parent, const char *key, const char *text) {
  add(parent, key, text ? cJSON_CreateString(text) : cJSON_CreateNull());
}

static void add_number(cJSON *parent, const char *key, int64_t number) {
  add(parent, key, json_of(tn_number_figure(number)));
}

static void add_values(cJSON *parent, const char *key, const tn_shown_values *values) {
  static const char *const kinds[] = {
      [TN_KIND_SEQUENCE] = "sequence", [TN_KIND_MAP] = "map", [TN_KIND_MAPS] = "sequence of maps"};
  cJSON *list = cJSON_AddArrayToObject(parent, key);
  for (int k = 0; k < values->count; k++) {
    const tn_shown_value *value = &values->items[k];
    cJSON *json = tn_append_json_object(list);
    add_text(json, "name", value->name);
    add_text(json, "dtype", value->dtype ? tn_dtype_long_name(value->dtype) : NULL);
    cJSON *shape = value->rank < 0 ? cJSON_AddNullToObject(json, "shape")
                                   : cJSON_AddArrayToObject(json, "shape");
    for (int axis = 0; axis < value->rank; axis++) add(shape, NULL, json_of(value->shape[axis]));
    if (value->kind != TN_KIND_TENSOR) add_text(json, "kind", kinds[value->kind]);
    if (value->key_dtype) add_text(json, "key_dtype", tn_dtype_long_name(value->key_dtype));
    if (value->is_optional) cJSON_AddTrueToObject(json, "optional");
    if (value->has_default) cJSON_AddTrueToObject(json, "has_default");
  }
}

static void add_steps(cJSON *parent, const tn_flow *flow, bool are_kernels) {
  cJSON *list = cJSON_AddArrayToObject(parent, are_kernels ? "kernels" : "nodes");
  for (int k = 0; k < flow->steps.count; k++) {
    const tn_flow_step *step = &flow->steps.items[k];
    cJSON *json = tn_append_json_object(list);
    add_text(json, are_kernels ? "schedule" : "op_type", step->kind);
    if (are_kernels) {
      cJSON *nodes = cJSON_AddArrayToObject(json, "nodes");
      for (int n = 0; n < step->origins.count; n++)
        add_text(nodes, NULL, step->origins.items[n]->name);
      add_text(json, "stored_because", step->unfused);
    } else {
      add_text(json, "name", step->origins.count ? step->origins.items[0]->name : NULL);
    }
    if (step->is_rounded) cJSON_AddTrueToObject(json, "rounded");
    if (step->within) add_text(json, "within", step->within);
    add_values(json, "outputs", &step->outputs);
    add(json, "elements", json_of(step->elements));
    add(json, "macs", json_of(step->macs));
    add_number(json, "weight_bytes", step->weight_bytes);
    add(json, "activation_bytes", json_of(step->activation_bytes));
  }
}

static void add_survey(cJSON *json, const tn_survey *survey) {
  add_number(json, "ir_version", survey->ir_version);
  add_text(json, "producer", survey->producer);
  cJSON *opsets = cJSON_AddObjectToObject(json, "opsets");
  for (int k = 0; k < survey->opsets.count; k++)
    add_number(opsets, survey->opsets.items[k].domain, survey->opsets.items[k].version);
  cJSON *list = cJSON_AddArrayToObject(json, "unsupported");
  for (int k = 0; k < survey->census.missing.count; k++) {
    const tn_missing_operator *missing = survey->census.missing.items[k];
    cJSON *item = tn_append_json_object(list);
    add_text(item, "op_type", missing->name);
    add_number(item, "count", missing->count);
    add_text(item, "first_node", missing->first_node);
    add_text(item, "reason", missing->reason);
  }
}

static void add_findings(cJSON *json, const tn_explanation *e) {
  if (e->specializations) add_number(json, "specializations", e->specializations);
  cJSON *list = cJSON_AddArrayToObject(json, "guards");
  for (int k = 0; k < e->guards.count; k++) {
    cJSON *guard = tn_append_json_object(list);
    add_text(guard, "condition", e->guards.items[k].condition);
    add_text(guard, "message", e->guards.items[k].message);
    if (e->guards.items[k].within) add_text(guard, "within", e->guards.items[k].within);
  }
  list = cJSON_AddArrayToObject(json, "data_symbols");
  for (int k = 0; k < e->data_symbols.count; k++) add_text(list, NULL, e->data_symbols.items[k]);
  list = e->nodes ? cJSON_AddArrayToObject(json, "subnormal_weights") : NULL;
  for (int k = 0; k < e->subnormals.count; k++) {
    cJSON *weight = tn_append_json_object(list);
    add_text(weight, "name", e->subnormals.items[k].name);
    add_number(weight, "count", e->subnormals.items[k].count);
  }
}

static void describe_saving(cJSON *json, tn_saving saving) {
  static const char *const kinds[] = {[TN_UNUSED_ROWS] = "unused rows",
                                      [TN_PACKED_ROWS] = "padding",
                                      [TN_MASKED_TILES] = "masked tiles",
                                      [TN_WEAK_MASK] = "weak mask"};
  add_text(json, "kind", kinds[saving.kind]);
  if (saving.input) add_text(json, "input", saving.input);
  if (saving.count) add_number(json, "softmaxes", saving.count);
  if (!saving.count) cJSON_AddNumberToObject(json, "share", saving.share);
}

static void add_savings(cJSON *json, const tn_explanation *e) {
  cJSON *list = cJSON_AddArrayToObject(json, "skipped");
  for (int k = 0; k < e->savings.count; k++)
    describe_saving(tn_append_json_object(list), e->savings.items[k]);
  if (e->padding.input) describe_saving(cJSON_AddObjectToObject(json, "with_padding"), e->padding);
}

void tn_print_explanation_json(tn_arena *arena, const tn_explanation *e) {
  cJSON *json = tn_new_json_object(arena);
  add_values(json, "inputs", &e->inputs);
  add_values(json, "outputs", &e->outputs);
  add(json, "macs", json_of(e->macs));
  add(json, "parameters", json_of(e->parameters));
  add(json, "weight_bytes", json_of(e->weight_bytes));
  add(json, "stored_weight_bytes", json_of(e->stored_weight_bytes));
  add(json, "activation_bytes", json_of(e->nodes ? e->nodes->activation_bytes : (tn_figure){0}));
  add(json, "workspace_bytes", json_of(e->workspace_bytes));
  add(json, "scratch_bytes", json_of(e->scratch_bytes));
  add(json, "rounded_products", json_of(e->rounded_products));
  const tn_quantization_figures *q = &e->quantization;
  cJSON *quantization = q->bits ? cJSON_CreateObject() : cJSON_CreateNull();
  add(json, "quantization", quantization);
  if (q->bits) {
    cJSON_AddNumberToObject(quantization, "bits", (double)q->bits);
    cJSON_AddNumberToObject(quantization, "products", (double)q->products);
    cJSON_AddNumberToObject(quantization, "tables", (double)q->tables);
    cJSON_AddNumberToObject(quantization, "error", (double)q->error_ppm / 1e6);
  }
  add(json, "narrowed_weights", json_of(tn_number_figure(e->narrowed_weights)));
  add(json, "level", e->level < 0 ? cJSON_CreateNull() : cJSON_CreateNumber(e->level));
  cJSON *targets = cJSON_AddArrayToObject(json, "targets");
  for (int k = 0; k < e->targets.count; k++) add_text(targets, NULL, e->targets.items[k]);
  cJSON *metadata = cJSON_AddObjectToObject(json, "metadata");
  for (int k = 0; k < e->metadata.count; k++)
    add_text(metadata, e->metadata.items[k].key, e->metadata.items[k].value);
  if (e->survey) add_survey(json, e->survey);
  if (e->refusal) add_text(json, "refusal", e->refusal);
  add_findings(json, e);
  if (e->nodes) add_savings(json, e);
  if (e->nodes) add_steps(json, e->nodes, false);
  if (e->kernels) add_steps(json, e->kernels, true);
  tn_print_json(arena, json);
}
