// runtime/outputs.c: a run's outputs as the caller sees them: views of the parts that it left.
#include <string.h>

#include "runtime/context.h"

static tenon_status reserve_array(const tenon_context *context, tn_block *block, int64_t count,
                                  size_t size, tenon_error *error) {
  int64_t bytes;
  if (__builtin_mul_overflow(count, size, &bytes)) return TN_FAIL_NO_MEMORY(error);
  return tn_block_reserve(&context->allocator, block, bytes, 0, error);
}

static tenon_status expose(const tenon_context *context, tn_output *part, const void **data,
                           tenon_error *error) {
  *data = part->tensor.data;
  if (part->tensor.dtype != TN_STRING) return TENON_OK;
  int64_t count = tn_tensor_count(&part->tensor);
  TN_CHECK(reserve_array(context, &part->views, count, sizeof(tenon_string), error));
  tenon_string *views = (tenon_string *)part->views.data;
  for (int64_t k = 0; k < count; k++) {
    tn_string text = tn_string_at(&context->strings, &part->tensor, k);
    views[k] = (tenon_string){text.bytes, text.size};
  }
  *data = views;
  return TENON_OK;
}

static tenon_status collect(tenon_context *context, const tenon_port *port, tn_result *result,
                            tenon_error *error) {
  tenon_value *value = &result->value;
  tn_kv_cache *cache = tn_kv_cache_for(context, port);
  value->kv_cache = tn_is_kept_in_place(cache) ? cache : NULL;
  for (int k = port->first_part; k < port->first_part + port->part_count; k++) {
    tn_output *part = &context->outputs[k];
    tn_role role = context->model->outputs.items[k].role;
    tn_datum_add_part(&value->datum, role, &part->tensor);
    if (role == TN_ROLE_KEYS) {
      value->keys = &result->keys;
      value->keys->datum.data = part->tensor;
      TN_CHECK(expose(context, part, &value->keys->data, error));
    } else if (role != TN_ROLE_PRESENCE && role != TN_ROLE_TABLE) {
      TN_CHECK(expose(context, part, &value->data, error));
    }
  }
  if (tenon_value_kind(value) != TENON_SEQUENCE) return TENON_OK;
  TN_CHECK(
      reserve_array(context, &result->elements, tenon_value_length(value), sizeof *value, error));
  value->elements = (tenon_value *)result->elements.data;
  return TENON_OK;
}

tenon_status tn_collect_results(tenon_context *context, tenon_error *error) {
  for (int k = 0; k < context->model->output_count; k++)
    TN_CHECK(collect(context, tenon_model_output(context->model, k), &context->results[k], error));
  return TENON_OK;
}

const tenon_value *tenon_output(const tenon_context *context, int index) {
  if (!context->has_outputs || !tenon_model_output(context->model, index)) return NULL;
  return &context->results[index].value;
}

uint64_t tn_output_set(const tenon_port *port) {
  uint64_t set = 0;
  for (int k = 0; k < port->part_count; k++) set |= tn_output_bit(port->first_part + k);
  return set;
}

// A checked model compares all of its outputs, and the next run needs the presents.
bool tn_want_outputs(tenon_context *context, uint64_t set) {
  uint64_t before = context->unwanted_outputs;
  for (size_t k = 0; set && !context->lender && k < context->model->kv_caches.count; k++)
    set |= tn_output_bit((int)context->kv_caches[k].record->output);
  context->unwanted_outputs = set && !context->model->shadow_count ? ~set : 0;
  return context->unwanted_outputs != before;
}

// ---- Containers

tenon_kind tenon_value_kind(const tenon_value *value) {
  return value->datum.is_absent ? TENON_NONE : tn_public_kind(value->datum.kind);
}

int64_t tenon_value_length(const tenon_value *value) {
  return tn_datum_length(&value->datum);
}

const tenon_value *tenon_value_element(const tenon_value *value, int64_t index) {
  if (tenon_value_kind(value) != TENON_SEQUENCE || index < 0 || index >= tenon_value_length(value))
    return NULL;
  tenon_value *element = &value->elements[index];
  *element = (tenon_value){.datum = tn_datum_element(&value->datum, index), .keys = value->keys};
  const tn_tensor *tensor = &element->datum.data;
  element->data = tensor->data;
  if (tensor->dtype == TN_STRING)
    element->data = (const tenon_string *)value->data +
                    ((const uint64_t *)tensor->data - (const uint64_t *)value->datum.data.data);
  return element;
}

const tenon_value *tenon_value_keys(const tenon_value *value) {
  return tenon_value_kind(value) == TENON_MAP ? value->keys : NULL;
}

// ---- Tensors

static bool has_tensor(const tenon_value *value) {
  return tenon_value_kind(value) == TENON_TENSOR || tenon_value_kind(value) == TENON_MAP;
}

tenon_dtype tenon_value_dtype(const tenon_value *value) {
  return (tenon_dtype)value->datum.data.dtype;
}

int tenon_value_rank(const tenon_value *value) {
  return has_tensor(value) ? value->datum.data.rank : -1;
}

const int64_t *tenon_value_shape(const tenon_value *value) {
  return has_tensor(value) ? value->datum.data.shape : NULL;
}

const void *tenon_value_data(const tenon_value *value) {
  if (!value->kv_cache) return has_tensor(value) ? value->data : NULL;
  if (!value->kv_cache->is_away) tn_copy_present(value->kv_cache, &value->datum.data, NULL);
  return value->kv_cache->dense;
}

// ---- For Tenon's own tools

tenon_status tn_copy_presents(tenon_context *context, tenon_error *error) {
  for (int k = 0; k < context->model->output_count; k++) {
    tenon_value *value = &context->results[k].value;
    if (!value->kv_cache) continue;
    TN_CHECK(tn_copy_present(value->kv_cache, &value->datum.data, error));
    value->datum.data.data = (void *)value->kv_cache->dense;
    context->outputs[value->kv_cache->record->output].tensor = value->datum.data;
  }
  return TENON_OK;
}

bool tn_write_value(const tenon_value *value, void *to) {
  tn_kv_cache *cache = value->kv_cache;
  if (cache && !cache->is_away) {
    tn_write_present(cache, &value->datum.data, to);
    return true;
  }
  const void *data = tenon_value_data(value);
  if (data && data != to) memmove(to, data, tn_bytes_of(&value->datum.data));
  return data != NULL;
}

// That in which the output is dense.
static tn_block *block_of(const tenon_context *context, int index) {
  const tenon_model *model = context->model;
  const tenon_port *port = tenon_model_output(model, index);
  ptrdiff_t part = port->record - model->outputs.items;
  return tn_is_cached_in_place(port) ? &context->outputs[part].spare : &context->blocks[part];
}

size_t tn_detachable_bytes(const tenon_context *context, int index) {
  const tenon_value *value = tenon_output(context, index);
  const tn_block *block = block_of(context, index);
  if (tenon_value_kind(value) != TENON_TENSOR || block->is_borrowed) return 0;
  const void *data = tenon_value_data(value);
  if (!data || data != block->data) return 0;
  size_t bytes = tn_bytes_of(&value->datum.data);
  return bytes >= block->capacity / 2 ? bytes : 0;
}

tn_block tn_detach_output(tenon_context *context, int index) {
  tn_block block = {.is_snug = true};
  tn_block_swap(&block, block_of(context, index));
  return block;
}

void tn_attach_output(tenon_context *context, int index, tn_block block) {
  if (!block_of(context, index)->data) tn_block_swap(&block, block_of(context, index));
  tn_block_release(&context->allocator, &block);
}

const tn_tensor *tn_output_part(const tenon_context *context, int part) {
  return &context->outputs[part].tensor;
}

const tn_datum *tn_value_datum(const tenon_value *value) {
  return &value->datum;
}

const tn_strings *tn_context_strings(const tenon_context *context) {
  return &context->strings;
}
