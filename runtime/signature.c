// runtime/signature.c: what a model says of itself: inputs, outputs and metadata.
#include <string.h>

#include "runtime/internal.h"
#include "runtime/model.h"

// ---- Reading it

// Whether the records from `first` to `last` are one value, as base/values/role.h has them.
static bool is_value(const tn_port_record *first, const tn_port_record *last) {
  if (first->role == TN_ROLE_PRESENCE) {
    if (first->dtype != TN_BOOL || first->rank != 0) return false;
    first++;
  }
  if (first == last) return first->role == TN_ROLE_TENSOR;
  if (first + 1 != last || first->rank != 1) return false;
  if (first->role == TN_ROLE_KEYS)
    return last->role == TN_ROLE_VALUES && (last->rank == 1 || last->rank == 2);
  return first->role == TN_ROLE_DATA && last->role == TN_ROLE_TABLE && last->dtype == TN_I64 &&
         last->rank == 2 && last->extents[1] == TN_ROW_WIDTH;
}

// Returns how many ports the records make, or -1.
static int group_parts(const tenon_model *model, const tn_port_record *records, size_t count,
                       tenon_port *ports) {
  tenon_port *port = ports;
  for (size_t k = 0; k < count; k++) {
    const tn_port_record *record = &records[k];
    tn_tensor type = {.dtype = record->dtype, .rank = (int)record->rank};
    memcpy(type.shape, record->extents, sizeof type.shape);
    tn_datum_add_part(&port->type, record->role, &type);
    if (port->part_count++ == 0) port->first_part = (int)k;
    if (record->role != TN_ROLE_TABLE) port->record = record;
    if (tn_role_continues(record->role)) continue;
    if (!is_value(&records[port->first_part], record)) return -1;
    port++->strings = model->strings.items;
  }
  return port->part_count ? -1 : (int)(port - ports);
}

// The plain tensor of numbers that this record is, unless it has a KV cache already; else NULL.
static tenon_port *free_port(tenon_port *ports, int count, uint32_t part) {
  for (tenon_port *port = ports; port < ports + count; port++)
    if ((uint32_t)port->first_part == part && port->part_count == 1 && !port->kv_cache &&
        port->record->dtype != TN_STRING && !port->record->has_fallback)
      return port;
  return NULL;
}

static bool pair_ports(tenon_model *model, const tn_kv_cache_record *cache) {
  tenon_port *past = free_port(model->ports, model->input_count, cache->input);
  tenon_port *present =
      free_port(model->ports + model->input_count, model->output_count, cache->output);
  if (!past || !present) return false;
  past->kv_cache = present->kv_cache = cache;
  past->partner = (int)(present - model->ports) - model->input_count;
  present->partner = (int)(past - model->ports);
  uint32_t rank = past->record->rank;
  bool has_panels = cache->depth_axis || cache->column_axis;
  return present->record->dtype == past->record->dtype && present->record->rank == rank &&
         cache->axis < (int)rank && cache->axis >= (cache->kind == TN_CACHE_STATE ? -1 : 0) &&
         (!has_panels || (cache->depth_axis < rank && cache->column_axis < rank));
}

static tenon_status read_texts(tenon_model *model, tenon_error *error) {
  const char *at = model->text_section.items;
  const char *end = at + model->text_section.count;
  for (uint64_t size, number, expected = 1; at < end; at += size, expected++) {
    if ((size_t)(end - at) < sizeof size) return TN_FAIL_DAMAGED(error, "a text is cut short");
    memcpy(&size, at, sizeof size);
    at += sizeof size;
    if (size > (size_t)(end - at)) return TN_FAIL_DAMAGED(error, "a text is cut short");
    if (!tn_strings_intern(&model->texts, at, size, &number)) return TN_FAIL_NO_MEMORY(error);
    if (number != expected) return TN_FAIL_DAMAGED(error, "a text is repeated");
  }
  return TENON_OK;
}

tenon_status tn_read_signature(tenon_model *model, tenon_error *error) {
  // One more, for group_parts() to find empty at the end.
  model->ports = tn_allocate(&model->allocator, model->inputs.count + model->outputs.count + 1,
                             sizeof *model->ports);
  if (!model->ports) return TN_FAIL_NO_MEMORY(error);
  model->input_count = group_parts(model, model->inputs.items, model->inputs.count, model->ports);
  if (model->input_count >= 0)
    model->output_count = group_parts(model, model->outputs.items, model->outputs.count,
                                      model->ports + model->input_count);
  if (model->input_count < 0 || model->output_count < 0)
    return TN_FAIL_DAMAGED(error, "the parts of an input or output do not fit together");
  for (size_t k = 0; k < model->kv_caches.count; k++) {
    if (model->kv_caches.items[k].kind >= TN_CACHE_KIND_COUNT)
      return TN_FAIL(error, TENON_UNSUPPORTED, "it has a kind of cache that needs a newer Tenon");
    if (!pair_ports(model, &model->kv_caches.items[k]))
      return TN_FAIL_DAMAGED(error, "a cache does not fit its input and output");
  }
  return read_texts(model, error);
}

// ---- Asking it

static bool within(int index, size_t count) {
  return index >= 0 && (size_t)index < count;
}

static int find_port(const tenon_port *ports, size_t count, const char *name) {
  for (size_t k = 0; name && k < count; k++)
    if (strcmp(tenon_port_name(&ports[k]), name) == 0) return (int)k;
  return -1;
}

int tenon_model_input_count(const tenon_model *model) {
  return model->input_count;
}

int tenon_model_output_count(const tenon_model *model) {
  return model->output_count;
}

const tenon_port *tenon_model_input(const tenon_model *model, int index) {
  return within(index, (size_t)model->input_count) ? &model->ports[index] : NULL;
}

const tenon_port *tenon_model_output(const tenon_model *model, int index) {
  return within(index, (size_t)model->output_count) ? model->ports + model->input_count + index
                                                    : NULL;
}

int tenon_model_find_input(const tenon_model *model, const char *name) {
  return find_port(model->ports, (size_t)model->input_count, name);
}

int tenon_model_find_output(const tenon_model *model, const char *name) {
  return find_port(model->ports + model->input_count, (size_t)model->output_count, name);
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

tenon_kind tenon_port_kind(const tenon_port *port) {
  return tn_public_kind(port->type.kind);
}

tenon_dtype tenon_port_key_dtype(const tenon_port *port) {
  return port->record->role == TN_ROLE_VALUES ? (tenon_dtype)port->type.index.dtype : 0;
}

int tenon_port_is_optional(const tenon_port *port) {
  return port->type.is_optional;
}

int tenon_port_rank(const tenon_port *port) {
  return port->type.kind == TN_KIND_TENSOR ? (int)port->record->rank : -1;
}

static bool has_axis(const tenon_port *port, int axis) {
  return axis >= 0 && axis < tenon_port_rank(port);
}

int64_t tenon_port_extent(const tenon_port *port, int axis) {
  return has_axis(port, axis) ? port->record->extents[axis] : -1;
}

const char *tenon_port_extent_name(const tenon_port *port, int axis) {
  if (!has_axis(port, axis) || port->record->extents[axis] >= 0) return NULL;
  return port->strings + port->record->extent_names[axis];
}

int tenon_port_has_default(const tenon_port *port) {
  return port->record->has_fallback != 0;
}

int tenon_port_cache_axis(const tenon_port *port) {
  const tn_kv_cache_record *cache = port->kv_cache;
  return cache && tn_cache_grows(cache->kind) ? cache->axis : -1;
}

bool tn_is_cached_in_place(const tenon_port *port) {
  return port->kv_cache && tn_cache_is_in_place(port->kv_cache->kind);
}

int tenon_port_cache_partner(const tenon_port *port) {
  return port->kv_cache ? port->partner : -1;
}

const tn_datum *tn_port_type(const tenon_port *port) {
  return &port->type;
}
