// ort/values/containers.c: sequences and maps. What goes into one or comes out is copied, so no
// element ever changes, and containers may share theirs.
#include "ort/values/value.h"

OrtStatus *tn_ort_new_container(ONNXType kind, ONNXTensorElementDataType dtype, size_t length,
                                OrtValue **out) {
  TN_ORT_NEW(*out);
  **out = (OrtValue){1, kind, .dtype = dtype};
  (*out)->elements = (OrtValue **)calloc(length ? length : 1, sizeof(OrtValue *));
  if (!(*out)->elements) return tn_ort_settle(tn_ort_no_memory(), out);
  (*out)->length = length;
  return NULL;
}

OrtStatus *tn_ort_new_absent(ONNXType kind, ONNXTensorElementDataType dtype, OrtValue **out) {
  TN_ORT_CHECK(tn_ort_new_container(kind, dtype, 0, out));
  (*out)->is_absent = true;
  return NULL;
}

static OrtStatus *copy_value(const OrtValue *value, OrtAllocator *allocator, OrtValue **out) {
  if (value->kind == ONNX_TYPE_TENSOR) {
    TN_ORT_CHECK(
        tn_ort_CreateTensorAsOrtValue(allocator, value->shape, value->rank, value->dtype, out));
    return tn_ort_settle(tn_ort_copy_elements(*out, value), out);
  }
  TN_ORT_CHECK(tn_ort_new_container(value->kind, value->dtype, value->length, out));
  for (size_t k = 0; k < value->length; k++)
    (*out)->elements[k] = tn_ort_retain(value->elements[k]);
  return NULL;
}

// ---- Maps

typedef struct key_list {
  ONNXTensorElementDataType dtype;
  const void *keys;
} key_list;

static int compare_keys(const key_list *list, size_t a, size_t b) {
  if (list->dtype == TENON_INT64) {
    int64_t x, y;  // A host's may be misaligned.
    memcpy(&x, (const char *)list->keys + (a * sizeof x), sizeof x);
    memcpy(&y, (const char *)list->keys + (b * sizeof y), sizeof y);
    return (x > y) - (x < y);
  }
  tenon_string x = ((const tenon_string *)list->keys)[a], y = ((const tenon_string *)list->keys)[b];
  size_t common = x.size < y.size ? x.size : y.size;
  int order = common ? memcmp(x.bytes, y.bytes, common) : 0;
  return order ? order : (x.size > y.size) - (x.size < y.size);
}

static int compare_places(const void *first, const void *second, void *list) {
  size_t a = *(const size_t *)first, b = *(const size_t *)second;
  int order = compare_keys(list, a, b);
  return order ? order : (a > b) - (a < b);
}

OrtStatus *tn_ort_order_keys(ONNXTensorElementDataType dtype, const void *keys, size_t *count,
                             size_t **order) {
  TN_ORT_REQUIRE(dtype == TENON_INT64 || dtype == TENON_STRING,
                 "a map's keys must be int64 or strings");
  size_t *places = calloc(*count + 1, sizeof *places), kept = 0;
  if (!places) return tn_ort_no_memory();
  for (size_t k = 0; k < *count; k++) places[k] = k;
  key_list list = {dtype, keys};
  qsort_r(places, *count, sizeof *places, compare_places, &list);
  for (size_t k = 0; k < *count; k++)
    if (!kept || compare_keys(&list, places[kept - 1], places[k])) places[kept++] = places[k];
  *count = kept;
  *order = places;
  return NULL;
}

OrtStatus *tn_ort_gather(ONNXTensorElementDataType dtype, const void *data, const size_t *order,
                         size_t count, OrtValue **out) {
  size_t size = tn_ort_bits(dtype) / 8;
  TN_ORT_REQUIRE(size, "a map's values must take a byte or more");
  TN_ORT_CHECK(tn_ort_new_tensor(dtype, &(int64_t){(int64_t)count}, 1, out));
  for (size_t k = 0; k < count; k++) {
    const void *element = (const char *)data + (order[k] * size);
    const tenon_string *string = dtype == TENON_STRING ? element : NULL;
    if (string) {
      TN_ORT_CHECK(tn_ort_settle(tn_ort_set_string(*out, k, string->bytes, string->size), out));
    } else {
      memcpy((char *)tn_ort_data(*out) + (k * size), element, size);
    }
  }
  return NULL;
}

static OrtStatus *fill_map(OrtValue *map, const OrtValue *const *parts) {
  TN_ORT_REQUIRE(map->length == 2, "a map is made of two tensors: its keys and its values");
  for (int k = 0; k < 2; k++) TN_ORT_CHECK(tn_ort_require_tensor(parts[k]));
  size_t count = parts[0]->count, *order;
  TN_ORT_REQUIRE(parts[0]->rank <= 1 && parts[1]->rank <= 1 && parts[1]->count == count,
                 "a map's keys and values must be vectors of one length");
  map->dtype = parts[1]->dtype;
  TN_ORT_CHECK(tn_ort_order_keys(parts[0]->dtype, tn_ort_data(parts[0]), &count, &order));
  OrtStatus *status = NULL;
  for (int k = 0; k < 2 && !status; k++)
    status = tn_ort_gather(parts[k]->dtype, tn_ort_data(parts[k]), order, count, &map->elements[k]);
  free(order);
  return status;
}

// ---- Either kind

static OrtStatus *fill_sequence(OrtValue *sequence, const OrtValue *const *elements) {
  OrtAllocator *allocator;
  TN_ORT_CHECK(tn_ort_GetAllocatorWithDefaultOptions(&allocator));
  for (size_t k = 0; k < sequence->length; k++) {
    const OrtValue *element = elements[k];
    TN_ORT_REQUIRE(element && !element->is_absent && element->kind != ONNX_TYPE_SEQUENCE &&
                       element->kind == elements[0]->kind && element->dtype == elements[0]->dtype,
                   "a sequence holds tensors or maps, all of one type");
    sequence->dtype = element->dtype;
    TN_ORT_CHECK(copy_value(element, allocator, &sequence->elements[k]));
  }
  return NULL;
}

OrtStatus *tn_ort_CreateValue(const OrtValue *const *parts, size_t count, ONNXType kind,
                              OrtValue **out) {
  TN_ORT_REQUIRE(kind == ONNX_TYPE_SEQUENCE || kind == ONNX_TYPE_MAP,
                 "CreateValue makes a sequence or a map");
  TN_ORT_REQUIRE(parts && count, "CreateValue needs at least one value");
  TN_ORT_CHECK(tn_ort_new_container(kind, 0, count, out));
  return tn_ort_settle((kind == ONNX_TYPE_MAP ? fill_map : fill_sequence)(*out, parts), out);
}

OrtStatus *tn_ort_GetValueCount(const OrtValue *value, size_t *out) {
  TN_ORT_REQUIRE(value && value->kind != ONNX_TYPE_TENSOR && !value->is_absent,
                 "the value is neither a sequence nor a map");
  *out = value->length;
  return NULL;
}

OrtStatus *tn_ort_GetValue(const OrtValue *value, int index, OrtAllocator *allocator,
                           OrtValue **out) {
  size_t length;
  TN_ORT_CHECK(tn_ort_GetValueCount(value, &length));
  TN_ORT_REQUIRE(index >= 0 && (size_t)index < length, "the index is %d, but there are %zu values",
                 index, length);
  return copy_value(value->elements[index], allocator, out);
}
