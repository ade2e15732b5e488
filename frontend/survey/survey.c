// The file is read, and none of its nodes imported.
#include "frontend/survey/survey.h"

#include "frontend/file/model_file.h"
#include "frontend/import/functions.h"
#include "frontend/operator/registry.h"
#include "frontend/survey/census.h"

typedef struct surveying {
  tn_arena *arena;
  const char *path;
  tn_declarations declarations;
  tn_survey result;
} surveying;

static tn_declared_port read_port(const TnPb__ValueInfo *info) {
  tn_declared_port port = {info->name, .rank = -1};
  const TnPb__TensorType *tensor = info->type ? info->type->tensor_type : NULL;
  if (tensor && tn_dtype_exists(tensor->elem_type)) port.dtype = (tn_dtype)tensor->elem_type;
  if (!tensor || !tensor->shape || tensor->shape->n_dim > TN_MAX_RANK) return port;
  port.rank = (int)tensor->shape->n_dim;
  for (int axis = 0; axis < port.rank; axis++) {
    const TnPb__Dimension *dimension = tensor->shape->dim[axis];
    port.sizes[axis] = dimension->has_dim_value ? dimension->dim_value : -1;
    port.names[axis] = *dimension->dim_param ? dimension->dim_param : "?";
  }
  return port;
}

static void read_ports(tn_arena *arena, const TnPb__Graph *graph, tn_survey *survey) {
  tn_map initialized = {.arena = arena};
  for (size_t k = 0; k < graph->n_initializer; k++)
    tn_map_set(&initialized, graph->initializer[k]->name, graph);
  for (size_t k = 0; k < graph->n_input; k++)
    if (!tn_map_find(&initialized, graph->input[k]->name))
      TN_PUSH(arena, survey->inputs, read_port(graph->input[k]));
  for (size_t k = 0; k < graph->n_output; k++)
    TN_PUSH(arena, survey->outputs, read_port(graph->output[k]));
}

static void survey_file(void *argument) {
  surveying *s = argument;
  const TnPb__Model *model = tn_model_file_open(s->arena, s->path, NULL)->model;
  tn_map functions = tn_index_functions(s->arena, model);
  s->result.census = tn_take_census(model, &functions, &s->declarations);
  s->result.ir_version = model->ir_version;
  const char *name = model->producer_name ? model->producer_name : "";
  const char *version = *name && model->producer_version ? model->producer_version : "";
  s->result.producer = tn_arena_format(s->arena, "%s%s%s", name, *version ? " " : "", version);
  for (size_t k = 0; k < model->n_opset_import; k++) {
    const TnPb__Opset *opset = model->opset_import[k];
    TN_PUSH(s->arena, s->result.opsets,
            (tn_opset_import){tn_full_domain(opset->domain), opset->version});
  }
  read_ports(s->arena, model->graph, &s->result);
}

tn_survey tn_survey_onnx(tn_arena *arena, const char *path, tn_paths declarations) {
  surveying s = {arena, path, .declarations = tn_read_custom_operators(arena, declarations)};
  tn_diag *diag = tn_arena_diag(arena);
  if (tn_try(diag, survey_file, &s) != TN_OK)
    tn_raise(diag, diag->status, "%s: %s", path, diag->message);
  return s.result;
}
