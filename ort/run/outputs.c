// ort/run/outputs.c: a run's outputs as values.
//
// Numbers are written straight to a buffer that the host gives. Without one they stay in the memory
// that the run wrote, unless they are so few that a copy is quicker.
#include "ort/run/call.h"

enum { LEAST_LENT_BYTES = 2 << 10 };

// Whether the host's tensors hold such elements as the runtime's do.
static bool is_plain(ONNXTensorElementDataType dtype) {
  return dtype != TENON_STRING && tn_ort_bits(dtype) >= 8;
}

void tn_ort_prepare_output(const tn_ort_engine *engine, tn_ort_lane *lane, int index,
                           OrtValue *given) {
  if (lane->outputs[index].is_bound) return;
  if (given && given->bytes && is_plain(given->dtype) &&
      given->dtype == tenon_port_dtype(tenon_model_output(engine->model, index))) {
    // It refuses a misaligned buffer, or one for a KV cache. Those get a copy.
    lane->outputs[index].is_bound =
        tenon_bind_output(lane->context, index, tn_ort_data(given), given->bytes, NULL) == TENON_OK;
    if (!lane->outputs[index].is_bound) tenon_bind_output(lane->context, index, NULL, 0, NULL);
  } else if (lane->outputs[index].is_lent) {
    tn_block spare = tn_ort_take_spare(engine->spares, index);
    if (spare.data) tn_attach_output(lane->context, index, spare);
    lane->outputs[index].is_lent = false;
  }
}

// ---- Copies

static OrtStatus *fill_tensor(OrtValue *tensor, const tenon_value *result) {
  if (!tensor->count) return NULL;
  uint8_t *to = tn_ort_data(tensor);
  if (is_plain(tensor->dtype)) return tn_write_value(result, to) ? NULL : tn_ort_no_memory();
  const void *data = tenon_value_data(result);
  if (!data) return tn_ort_no_memory();
  if (tensor->dtype == TENON_STRING) {
    const tenon_string *strings = data;
    for (size_t k = 0; k < tensor->count; k++)
      TN_ORT_CHECK(tn_ort_set_string(tensor, k, strings[k].bytes, strings[k].size));
  } else {
    size_t bits = tn_ort_bits(tensor->dtype);
    memset(to, 0, tensor->bytes);
    for (size_t k = 0; k < tensor->count; k++)
      to[k * bits / 8] |= (((const uint8_t *)data)[k] & ((1U << bits) - 1)) << (k * bits % 8);
  }
  return NULL;
}

static OrtStatus *copy_tensor(const tenon_value *result, OrtValue **out) {
  TN_ORT_CHECK(tn_ort_new_tensor(tenon_value_dtype(result), tenon_value_shape(result),
                                 (size_t)tenon_value_rank(result), out));
  return tn_ort_settle(fill_tensor(*out, result), out);
}

// The maps of one sequence have the same keys. It starts zeroed.
typedef struct sorted_keys {
  OrtValue *keys;
  size_t *order;
} sorted_keys;

static OrtStatus *fill_map(OrtValue *map, const tenon_value *result, sorted_keys *sorted) {
  if (!sorted->keys) {
    const tenon_value *keys = tenon_value_keys(result);
    tenon_dtype dtype = tenon_value_dtype(keys);
    size_t count = (size_t)tenon_value_length(result);
    TN_ORT_CHECK(tn_ort_order_keys(dtype, tenon_value_data(keys), &count, &sorted->order));
    TN_ORT_CHECK(tn_ort_gather(dtype, tenon_value_data(keys), sorted->order, count, &sorted->keys));
  }
  map->elements[0] = tn_ort_retain(sorted->keys);
  return tn_ort_gather(map->dtype, tenon_value_data(result), sorted->order, sorted->keys->count,
                       &map->elements[1]);
}

static OrtStatus *copy_value(const tenon_value *result, sorted_keys *sorted, OrtValue **out) {
  tenon_dtype dtype = tenon_value_dtype(result);
  if (tenon_value_kind(result) == TENON_TENSOR) return copy_tensor(result, out);
  if (tenon_value_kind(result) == TENON_MAP) {
    TN_ORT_CHECK(tn_ort_new_container(ONNX_TYPE_MAP, dtype, 2, out));
    return tn_ort_settle(fill_map(*out, result, sorted), out);
  }
  int64_t length = tenon_value_length(result);
  TN_ORT_CHECK(tn_ort_new_container(ONNX_TYPE_SEQUENCE, dtype, (size_t)length, out));
  for (int64_t k = 0; k < length; k++)
    TN_ORT_CHECK(tn_ort_settle(
        copy_value(tenon_value_element(result, k), sorted, &(*out)->elements[k]), out));
  return NULL;
}

static OrtStatus *copy_result(const tenon_value *result, OrtValue **out) {
  sorted_keys sorted = {0};
  OrtStatus *status = copy_value(result, &sorted, out);
  tn_ort_ReleaseValue(sorted.keys);
  free(sorted.order);
  return status;
}

// ---- New values

_Static_assert((int)TENON_TENSOR == ONNX_TYPE_TENSOR && (int)TENON_SEQUENCE == ONNX_TYPE_SEQUENCE &&
                   (int)TENON_MAP == ONNX_TYPE_MAP,
               "the kinds have the same numbers");

OrtStatus *tn_ort_export_output(const tn_ort_engine *engine, tn_ort_lane *lane, int index,
                                OrtValue **out) {
  const tenon_value *result = tenon_output(lane->context, index);
  if (tenon_value_kind(result) == TENON_NONE) {
    const tenon_port *port = tenon_model_output(engine->model, index);
    return tn_ort_new_absent(tenon_port_kind(port), tenon_port_dtype(port), out);
  }
  tenon_dtype dtype = tenon_value_dtype(result);
  if (lane->presents && lane->presents[index] && is_plain(dtype)) {
    TN_ORT_CHECK(tn_ort_new_present(dtype, tenon_value_shape(result),
                                    (size_t)tenon_value_rank(result), lane->presents[index], out));
    lane->presents[index] = NULL;
    return NULL;
  }
  if (!is_plain(dtype) || tn_detachable_bytes(lane->context, index) < LEAST_LENT_BYTES)
    return copy_result(result, out);
  TN_ORT_CHECK(
      tn_ort_new_view(dtype, tenon_value_shape(result), (size_t)tenon_value_rank(result), out));
  (*out)->loan = tn_ort_lend(engine->spares, index, tn_detach_output(lane->context, index));
  (*out)->data = (*out)->loan.block.data;
  lane->outputs[index].is_lent = true;
  return NULL;
}

// ---- The host's values

bool tn_ort_fits_output(const tn_ort_lane *lane, int index, const OrtValue *given) {
  const tenon_value *result = tenon_output(lane->context, index);
  if (given->is_absent || given->kind != tenon_value_kind(result) ||
      given->dtype != tenon_value_dtype(result))
    return false;
  return given->kind != ONNX_TYPE_TENSOR ||
         tn_ort_has_shape(given, tenon_value_shape(result), (size_t)tenon_value_rank(result));
}

OrtStatus *tn_ort_fill_output(const tn_ort_lane *lane, int index, OrtValue *given) {
  const tenon_value *result = tenon_output(lane->context, index);
  if (given->kind == ONNX_TYPE_TENSOR) return fill_tensor(given, result);
  OrtValue *copy;
  TN_ORT_CHECK(copy_result(result, &copy));
  OrtValue **old_elements = given->elements;
  size_t old_length = given->length;
  given->elements = copy->elements;
  given->length = copy->length;
  copy->elements = old_elements;
  copy->length = old_length;
  tn_ort_ReleaseValue(copy);
  return NULL;
}
