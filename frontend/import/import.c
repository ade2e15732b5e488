// A model's outside: its inputs and their symbols, its outputs and its metadata.
//
// Inputs that share a dimension's name share a symbol. Declared output shapes are never read:
// real files get them wrong, and inference knows better.
#include "frontend/import.h"

#include <string.h>

#include "base/text/suggest.h"
#include "frontend/file/tensor.h"
#include "frontend/import/functions.h"
#include "frontend/import/half.h"
#include "frontend/import/kv_cache.h"
#include "frontend/import/ports.h"
#include "frontend/import/scope.h"
#include "frontend/import/settings.h"
#include "frontend/survey/census.h"
#include "ir/verify/verify.h"

typedef struct model_import {
  tn_graph *graph;
  const char *path;
  tn_import_options options;
  tn_declarations declarations;
  tn_scope scope;
  tn_map dense;       // From an initializer's name to its TnPb__Tensor,
  tn_map sparse;      // or to its TnPb__SparseTensor.
  tn_map dimensions;  // From a name to its tn_dim.
  tn_candidates dimension_names;
  const TnPb__ValueInfo *input;  // The one being declared.
} model_import;

// ---- Dimensions

static tn_range range_of(const model_import *m, const char *name) {
  tn_range range = {0, TN_MAX_EXTENT};
  for (int k = 0; k < m->options.bound_count; k++) {
    const tn_dim_bound *bound = &m->options.bounds[k];
    if (strcmp(bound->name, name) != 0) continue;
    if (bound->range.low > range.low) range.low = bound->range.low;
    if (bound->range.high < range.high) range.high = bound->range.high;
  }
  if (range.low > range.high)
    tn_raise(m->graph->diag, TN_INVALID, "--dim leaves no size that '%s' could have", name);
  return range;
}

static const tn_dim *new_dimension(model_import *m, const char *name) {
  TN_PUSH(m->graph->arena, m->dimension_names, name);
  tn_range range = range_of(m, name);
  if (range.low == range.high) return tn_dim_constant(m->graph->dims, range.low);
  const tn_dim *symbol = tn_dim_symbol(m->graph->dims, name, range);
  TN_PUSH(m->graph->arena, m->graph->main->binds, symbol);
  return symbol;
}

static bool is_placeholder(const char *name) {
  return !*name || strcmp(name, "?") == 0 || strcmp(name, "-1") == 0 || strcmp(name, "None") == 0;
}

static const tn_dim *declared_extent(model_import *m, const TnPb__Dimension *dimension, int axis) {
  if (dimension->has_dim_value && dimension->dim_value > TN_MAX_EXTENT)
    tn_raise(m->graph->diag, TN_UNSUPPORTED, "dimension %d is too large", axis);
  if (dimension->has_dim_value && dimension->dim_value >= 0)
    return tn_dim_constant(m->graph->dims, dimension->dim_value);
  const char *name = dimension->dim_param;
  if (is_placeholder(name)) name = tn_arena_format(m->graph->arena, "%s.%d", m->input->name, axis);
  void **place = tn_map_place(&m->dimensions, name, strlen(name));
  if (!*place) *place = (void *)new_dimension(m, name);
  return *place;
}

static void check_bound_names(const model_import *m) {
  for (int k = 0; k < m->options.bound_count; k++) {
    const char *name = m->options.bounds[k].name;
    if (tn_map_find(&m->dimensions, name)) continue;
    tn_raise(m->graph->diag, TN_INVALID, "--dim: no dimension is called '%s'; %s", name,
             tn_offer(m->graph->arena, name, m->dimension_names, "only fixed sizes"));
  }
}

// ---- Inputs

static bool has_initializer(const model_import *m, const char *name) {
  return tn_map_find(&m->dense, name) || tn_map_find(&m->sparse, name);
}

static const tn_tensor *decode_initializer(const model_import *m, const char *name) {
  tn_arena *arena = m->graph->arena;
  tn_model_file *file = m->scope.importer->file;
  const TnPb__Tensor *dense = tn_map_find(&m->dense, name);
  const TnPb__SparseTensor *sparse = tn_map_find(&m->sparse, name);
  tn_tensor *tensor = TN_NEW(arena, tn_tensor);
  *tensor =
      dense ? tn_decode_tensor(arena, file, dense) : tn_decode_sparse_tensor(arena, file, sparse);
  return tensor;
}

// An input that declares no shape has the rank of its `fallback`, which may be NULL.
static tn_type declared_type(model_import *m, const tn_input_setting *setting,
                             const tn_tensor *fallback) {
  static const TnPb__Dimension unnamed = {.dim_param = ""};
  tn_builder *b = m->scope.builder;
  const TnPb__TensorType *declared = m->input->type->tensor_type;
  tn_type type = {.dtype = tn_decode_dtype(m->graph->diag, declared->elem_type)};
  const TnPb__Shape *shape = setting ? tn_restated_shape(b, setting, declared) : declared->shape;
  if (!shape && !fallback)
    tn_unsupported(b, "its rank is not declared; give its axes with --shape");
  size_t rank = shape ? shape->n_dim : (size_t)fallback->rank;
  for (size_t axis = 0; axis < rank; axis++)
    tn_append_extent(b, &type, declared_extent(m, shape ? shape->dim[axis] : &unnamed, (int)axis));
  return type;
}

static void check_fallback(model_import *m, const tn_tensor *tensor, const tn_type *type) {
  bool fits = tensor->dtype == type->dtype && tensor->rank == type->rank;
  for (int axis = 0; fits && axis < type->rank; axis++)
    fits = !tn_dim_is_constant(type->dims[axis]) || type->dims[axis]->value == tensor->shape[axis];
  if (!fits)
    tn_refuse(m->scope.builder, "its initializer is not a %s", tn_type_string(m->graph, type));
}

static void declare_input(void *argument) {
  model_import *m = argument;
  const char *name = m->input->name;
  bool has_default = has_initializer(m, name);
  const tn_input_setting *setting = tn_find_setting(&m->options, name);
  const TnPb__TensorType *tensor = m->input->type ? m->input->type->tensor_type : NULL;
  tn_builder *b = m->scope.builder;
  if (setting && !tensor) tn_refuse(b, "--shape and --const apply only to tensors");
  if (setting && setting->read_value) {
    tn_scope_define(&m->scope, name, tn_constant_input(b, setting, tensor));
    return;
  }
  if (has_default && (m->options.freezes_defaults ||
                      m->scope.importer->file->model->ir_version < TN_OVERRIDABLE_SINCE)) {
    if (setting) tn_refuse(b, "it is a constant, so --shape does not apply");
    return;
  }
  if (!tensor) {
    tn_scope_define_bundle(&m->scope, name, tn_declare_container(b, m->input));
    return;
  }
  tn_port port = {name, .fallback = has_default ? decode_initializer(m, name) : NULL};
  tn_type type = declared_type(m, setting, port.fallback);
  if (has_default) check_fallback(m, port.fallback, &type);
  TN_PUSH(m->graph->arena, m->graph->inputs, port);
  tn_scope_define(&m->scope, name, tn_region_add_parameter(m->graph->main, &type));
}

static void declare_inputs(model_import *m, const TnPb__Graph *proto) {
  for (size_t k = 0; k < proto->n_initializer; k++) {
    TnPb__Tensor *tensor = proto->initializer[k];
    tn_map_set(&m->dense, tensor->name, tensor);
  }
  for (size_t k = 0; k < proto->n_sparse_initializer; k++) {
    TnPb__SparseTensor *tensor = proto->sparse_initializer[k];
    if (!tensor->values) continue;  // Refused where the initializers are imported.
    tn_map_set(&m->sparse, tensor->values->name, tensor);
  }
  tn_check_setting_names(m->scope.builder, &m->options, proto);
  tn_diag *diag = m->graph->diag;
  for (size_t k = 0; k < proto->n_input; k++) {
    m->input = proto->input[k];
    if (tn_try(diag, declare_input, m) != TN_OK)
      tn_raise(diag, diag->status, "input '%s': %s", m->input->name, diag->message);
  }
  check_bound_names(m);
}

// ---- The whole

static void yield_outputs(model_import *m, const TnPb__Graph *proto) {
  if (proto->n_output == 0) tn_refuse(m->scope.builder, "the graph has no outputs");
  for (size_t k = 0; k < proto->n_output; k++) {
    const char *name = proto->output[k]->name;
    const tn_bundle *value = tn_scope_find_bundle(&m->scope, name);
    tn_yield_output(m->scope.builder, proto->output[k], value);
  }
}

static void expose(model_import *m, const char *name) {
  const tn_bundle *value = tn_scope_find_bundle(&m->scope, name);
  if (!value || !tn_is_tensor(value)) return;
  TN_PUSH(m->graph->arena, m->graph->outputs, (tn_port){.name = name});
  tn_builder_yield(m->scope.builder, value->data);
}

static void expose_values(model_import *m, const TnPb__Graph *proto) {
  for (size_t k = 0; k < proto->n_input; k++) expose(m, proto->input[k]->name);
  for (size_t n = 0; n < proto->n_node; n++)
    for (size_t k = 0; k < proto->node[n]->n_output; k++) expose(m, proto->node[n]->output[k]);
}

static void import_model(void *argument) {
  model_import *m = argument;
  tn_graph *graph = m->graph;
  tn_importer importer = {.file = tn_model_file_open(graph->arena, m->path),
                          .declarations = m->declarations};
  importer.file->flushes_subnormals = m->options.flushes_subnormals;
  const TnPb__Model *model = importer.file->model;
  tn_opsets opsets = tn_model_opsets(model);
  importer.functions = tn_index_functions(graph->arena, model);
  importer.expanded_nodes = tn_check_operators(model, &importer.functions, &m->declarations);
  graph->strings = importer.file->strings;

  tn_builder builder = tn_builder_open(graph->main);
  m->scope = (tn_scope){&importer, NULL, &builder, opsets, .values = {.arena = graph->arena}};
  declare_inputs(m, model->graph);
  tn_import_graph(&m->scope, model->graph);
  if (m->options.exposes_values) {
    expose_values(m, model->graph);
  } else {
    yield_outputs(m, model->graph);
  }
  tn_builder_close(&builder);
  tn_region_prune(graph->main);
  tn_hold_halves(graph);
  if (!m->options.exposes_values) tn_pair_kv_caches(graph, m->options.kv_caches);

  for (size_t k = 0; k < model->n_metadata_props; k++) {
    const TnPb__Property *property = model->metadata_props[k];
    TN_PUSH(graph->arena, graph->metadata, (tn_property){property->key, property->value});
  }
  tn_graph_verify(graph, TN_INTERNAL);
}

tn_graph *tn_import_onnx(tn_arena *arena, const char *path, const tn_import_options *options) {
  model_import m = {
      .graph = tn_graph_create(arena),
      .path = path,
      .options = options ? *options : (tn_import_options){0},
      .dense = {.arena = arena},
      .sparse = {.arena = arena},
      .dimensions = {.arena = arena},
  };
  m.declarations = tn_read_custom_operators(arena, m.options.custom.declarations);
  m.graph->libraries = m.options.custom.libraries;
  tn_diag *diag = tn_arena_diag(arena);
  if (tn_try(diag, import_model, &m) != TN_OK)
    tn_raise(diag, diag->status, "%s: %s", path, diag->message);
  return m.graph;
}
