// cli/check.c: the command `tenon check`; check/ does the work.
#include "check/check.h"

#include "cli/inputs.h"
#include "cli/json.h"
#include "cli/print.h"

static tn_inputs declare_inputs(tn_arena *arena, const tn_graph *graph) {
  tn_inputs inputs = {0};
  tn_datum declared = {0};
  for (int k = 0; k < graph->inputs.count; k++) {
    const tn_port *port = &graph->inputs.items[k];
    const tn_type *type = &graph->main->parameters.items[k]->type;
    tn_tensor part = {type->dtype, .rank = type->rank};
    for (int axis = 0; axis < type->rank; axis++)
      part.shape[axis] = tn_dim_is_constant(type->dims[axis]) ? type->dims[axis]->value : -1;
    tn_datum_add_part(&declared, port->role, &part);
    if (tn_role_continues(port->role)) continue;
    TN_PUSH(arena, inputs, (tn_input){port->name, declared, .has_default = port->fallback});
    declared = (tn_datum){0};
  }
  return inputs;
}

// A tensor for each part of each input. An optional that is not given is empty.
static const tn_tensor *read_inputs(tn_arena *arena, const tn_graph *graph, tn_words words) {
  tn_inputs inputs = declare_inputs(arena, graph);
  tn_read_inputs(arena, graph->strings, words, inputs);
  tn_tensor *given = TN_NEW_ARRAY(arena, tn_tensor, graph->inputs.count);
  bool has_any = false;
  for (int k = 0, part = 0; k < inputs.count; k++) {
    const tn_input *input = &inputs.items[k];
    tn_datum none = tn_absent(&input->declared);
    const tn_datum *value = input->value || !input->declared.is_optional ? input->value : &none;
    if (value && value->kind != none.kind)
      tn_raise(graph->diag, TN_INVALID, "input '%s' is not a tensor", input->name);
    has_any |= value != NULL;
    for (bool more = true; more; part++) {
      tn_role role = graph->inputs.items[part].role;
      if (value) given[part] = tn_datum_part(value, role);
      more = tn_role_continues(role);
    }
  }
  return has_any ? given : NULL;
}

static cJSON *append_object(cJSON *array) {
  cJSON *object = cJSON_CreateObject();
  if (cJSON_AddItemToArray(array, object)) return object;
  cJSON_Delete(object);
  return NULL;
}

static void describe_case(cJSON *json, const tn_check_case *row) {
  cJSON_AddStringToObject(json, "shape", row->label);
  if (row->refusal) cJSON_AddStringToObject(json, "refusal", row->refusal);
  if (!row->refusal) cJSON_AddNumberToObject(json, "reference_difference", row->yardstick);
  cJSON *levels = cJSON_AddArrayToObject(json, "levels");
  for (int level = 0; level <= TN_MAX_LEVEL; level++) {
    const tn_finding *finding = &row->levels[level];
    cJSON *item = append_object(levels);
    cJSON_AddNumberToObject(item, "level", level);
    cJSON_AddStringToObject(item, "verdict", tn_verdict_name(finding->verdict));
    cJSON_AddBoolToObject(item, "refused", finding->refused);
    if (!finding->refused && !row->refusal)
      cJSON_AddNumberToObject(item, "difference", finding->difference);
    if (finding->reason) cJSON_AddStringToObject(item, "reason", finding->reason);
  }
}

tn_exit tn_command_check(tn_arena *arena, const tn_request *request) {
  const tn_graph *graph = tn_load_graph(arena, request->model, &request->compile.import);
  tn_check_options options = {.model = request->model,
                              .import = request->compile.import,
                              .inputs = read_inputs(arena, graph, request->inputs),
                              .seed = request->seed};
  tn_check_report report = tn_check(arena, graph, &options);
  if (request->json) {
    cJSON *json = tn_new_json_object(arena);
    cJSON_AddStringToObject(json, "verdict", tn_verdict_name(report.verdict));
    cJSON *cases = cJSON_AddArrayToObject(json, "cases");
    for (int k = 0; k < report.cases.count; k++)
      describe_case(append_object(cases), &report.cases.items[k]);
    tn_print_json(arena, json);
  } else {
    tn_text text = {.arena = arena};
    tn_check_print(&text, &report);
    tn_print_lines(stdout, tn_text_string(&text));
  }
  return report.verdict == TN_MISMATCH ? TN_EXIT_MISMATCH : TN_EXIT_SUCCESS;
}
