// runtime/signature.c: what a model says of itself: inputs, outputs and metadata.
#include <string.h>

#include "runtime/model.h"

static bool within(int index, size_t count) {
  return index >= 0 && (size_t)index < count;
}

static int find_port(const tenon_port *ports, size_t count, const char *name) {
  for (size_t k = 0; name && k < count; k++)
    if (strcmp(tenon_port_name(&ports[k]), name) == 0) return (int)k;
  return -1;
}

int tenon_model_input_count(const tenon_model *model) {
  return (int)model->inputs.count;
}

int tenon_model_output_count(const tenon_model *model) {
  return (int)model->outputs.count;
}

const tenon_port *tenon_model_input(const tenon_model *model, int index) {
  return within(index, model->inputs.count) ? &model->ports[index] : NULL;
}

const tenon_port *tenon_model_output(const tenon_model *model, int index) {
  return within(index, model->outputs.count) ? model->ports + model->inputs.count + index : NULL;
}

int tenon_model_find_input(const tenon_model *model, const char *name) {
  return find_port(model->ports, model->inputs.count, name);
}

int tenon_model_find_output(const tenon_model *model, const char *name) {
  return find_port(model->ports + model->inputs.count, model->outputs.count, name);
}

int tenon_model_metadata_count(const tenon_model *model) {
  return (int)model->metadata.count;
}

const char *tenon_model_metadata_key(const tenon_model *model, int index) {
  if (!within(index, model->metadata.count)) return NULL;
  return tn_model_string(model, model->metadata.items[index].key);
}

const char *tenon_model_metadata_value(const tenon_model *model, int index) {
  if (!within(index, model->metadata.count)) return NULL;
  return tn_model_string(model, model->metadata.items[index].value);
}

const char *tenon_port_name(const tenon_port *port) {
  return port->strings + port->record->name;
}

tenon_dtype tenon_port_dtype(const tenon_port *port) {
  return (tenon_dtype)port->record->dtype;
}

int tenon_port_rank(const tenon_port *port) {
  return (int)port->record->rank;
}

int64_t tenon_port_extent(const tenon_port *port, int axis) {
  return within(axis, port->record->rank) ? port->record->extents[axis] : -1;
}

const char *tenon_port_extent_name(const tenon_port *port, int axis) {
  if (!within(axis, port->record->rank) || port->record->extents[axis] >= 0) return NULL;
  return port->strings + port->record->extent_names[axis];
}

int tenon_port_has_default(const tenon_port *port) {
  return port->record->has_fallback != 0;
}
