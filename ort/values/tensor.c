// ort/values/tensor.c: the life of any value, and tensors of numbers.
#include <inttypes.h>
#include <pthread.h>

#include "base/values/dtype.h"
#include "ort/values/value.h"

size_t tn_ort_bits(ONNXTensorElementDataType dtype) {
  if (dtype == ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX64) return 64;
  if (dtype == ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX128) return 128;
  if (dtype == TENON_STRING) return 8 * sizeof(tenon_string);
  if (!tn_dtype_exists(dtype)) return 0;
  int bits = tn_dtype_bits((tn_dtype)dtype);
  return (size_t)(bits == 2 || bits == 4 ? bits : 8 * tn_dtype_size((tn_dtype)dtype));
}

// ---- Creating

static OrtStatus *measure(ONNXTensorElementDataType dtype, const int64_t *shape, size_t rank,
                          size_t *count, size_t *bytes) {
  size_t bits = tn_ort_bits(dtype);
  if (!bits) return tn_ort_fail(ORT_NOT_IMPLEMENTED, "there is no element type %d", dtype);
  TN_ORT_REQUIRE(shape || !rank, "the shape is NULL");
  bool overflows = false, is_empty = false;
  *count = 1;
  for (size_t axis = 0; axis < rank; axis++) {
    TN_ORT_REQUIRE(shape[axis] >= 0, "dimension %zu is %" PRId64, axis, shape[axis]);
    is_empty |= shape[axis] == 0;
    overflows |= __builtin_mul_overflow(*count, shape[axis], count);
  }
  TN_ORT_REQUIRE(is_empty || (!overflows && *count <= PTRDIFF_MAX / bits),
                 "the tensor is too large");
  *bytes = ((*count * bits) + 7) / 8;
  return NULL;
}

// One allocation holds the value, its shape and perhaps its elements.
static OrtStatus *create(ONNXTensorElementDataType dtype, const int64_t *shape, size_t rank,
                         bool has_room, OrtValue **out) {
  size_t count, bytes, head = sizeof(OrtValue) + (rank * sizeof *shape);
  *out = NULL;
  TN_ORT_CHECK(measure(dtype, shape, rank, &count, &bytes));
  OrtValue *value = malloc(head + (has_room ? bytes + TN_ALLOCATOR_ALIGNMENT : 0));
  if (!value) return tn_ort_no_memory();
  *value = (OrtValue){1,
                      ONNX_TYPE_TENSOR,
                      .dtype = dtype,
                      .count = count,
                      .bytes = bytes,
                      .memory = tn_ort_cpu_memory,
                      .rank = rank};
  for (size_t axis = 0; axis < rank; axis++) value->shape[axis] = shape[axis];
  char *room = (char *)value + head;
  if (has_room) value->data = room + (-(uintptr_t)room % TN_ALLOCATOR_ALIGNMENT);
  if (has_room && dtype == TENON_STRING) memset(value->data, 0, bytes);
  *out = value;
  return NULL;
}

OrtStatus *tn_ort_new_tensor(ONNXTensorElementDataType dtype, const int64_t *shape, size_t rank,
                             OrtValue **out) {
  return create(dtype, shape, rank, true, out);
}

OrtStatus *tn_ort_new_view(ONNXTensorElementDataType dtype, const int64_t *shape, size_t rank,
                           OrtValue **out) {
  return create(dtype, shape, rank, false, out);
}

// The room for a copy is taken now, so that showing cannot fail. Until then it is not touched.
OrtStatus *tn_ort_new_present(ONNXTensorElementDataType dtype, const int64_t *shape, size_t rank,
                              tn_lent_present *present, OrtValue **out) {
  size_t count, bytes;
  TN_ORT_CHECK(measure(dtype, shape, rank, &count, &bytes));
  bool has_gaps = present->span > bytes;
  TN_ORT_CHECK(create(dtype, shape, rank, has_gaps, out));
  if (!has_gaps) (*out)->data = present->data;
  (*out)->present = present;
  (*out)->is_unseen = has_gaps;
  return NULL;
}

// The present stays, since a run on another thread may be reading it.
void tn_ort_show_present(const OrtValue *tensor) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&mutex);
  if (tensor->is_unseen) tn_copy_lent_present(tensor->present, tensor->data);
  ((OrtValue *)tensor)->is_unseen = false;
  pthread_mutex_unlock(&mutex);
}

OrtStatus *tn_ort_settle(OrtStatus *status, OrtValue **value) {
  if (!status) return NULL;
  tn_ort_ReleaseValue(*value);
  *value = NULL;
  return status;
}

static OrtStatus *take_allocator(OrtValue *value, OrtAllocator *allocator) {
  TN_ORT_REQUIRE(allocator, "the allocator is NULL");
  const OrtMemoryInfo *memory = allocator->Info(allocator);
  TN_ORT_CHECK(tn_ort_require_host_memory(memory));
  value->memory = *memory;
  value->allocator = allocator;
  return NULL;
}

static OrtStatus *allocate_with(OrtValue *value, OrtAllocator *allocator) {
  TN_ORT_CHECK(take_allocator(value, allocator));
  return value->bytes ? tn_ort_AllocatorAlloc(allocator, value->bytes, &value->data) : NULL;
}

OrtStatus *tn_ort_CreateTensorAsOrtValue(OrtAllocator *allocator, const int64_t *shape, size_t rank,
                                         ONNXTensorElementDataType dtype, OrtValue **out) {
  if (dtype == TENON_STRING || tn_ort_is_own_allocator(allocator))
    return tn_ort_new_tensor(dtype, shape, rank, out);
  TN_ORT_CHECK(tn_ort_new_view(dtype, shape, rank, out));
  return tn_ort_settle(allocate_with(*out, allocator), out);
}

static OrtStatus *check_buffer(const OrtValue *value, const void *data, size_t size) {
  TN_ORT_REQUIRE(value->dtype != TENON_STRING,
                 "make a tensor of strings with CreateTensorAsOrtValue");
  TN_ORT_REQUIRE(size >= value->bytes, "the tensor takes %zu bytes, but the buffer has %zu",
                 value->bytes, size);
  TN_ORT_REQUIRE(data || !value->bytes, "the data is NULL");
  return NULL;
}

OrtStatus *tn_ort_CreateTensorWithDataAsOrtValue(const OrtMemoryInfo *memory, void *data,
                                                 size_t size, const int64_t *shape, size_t rank,
                                                 ONNXTensorElementDataType dtype, OrtValue **out) {
  TN_ORT_CHECK(tn_ort_require_host_memory(memory));
  TN_ORT_CHECK(tn_ort_new_view(dtype, shape, rank, out));
  TN_ORT_CHECK(tn_ort_settle(check_buffer(*out, data, size), out));
  (*out)->memory = *memory;
  (*out)->data = data;
  return NULL;
}

OrtStatus *tn_ort_CreateTensorWithDataAndDeleterAsOrtValue(OrtAllocator *deleter, void *data,
                                                           size_t size, const int64_t *shape,
                                                           size_t rank,
                                                           ONNXTensorElementDataType dtype,
                                                           OrtValue **out) {
  TN_ORT_CHECK(tn_ort_CreateTensorWithDataAsOrtValue(&tn_ort_cpu_memory, data, size, shape, rank,
                                                     dtype, out));
  return tn_ort_settle(take_allocator(*out, deleter), out);
}

void tn_ort_ReleaseValue(OrtValue *value) {
  if (!value || atomic_fetch_sub_explicit(&value->holders, 1, memory_order_acq_rel) > 1) return;
  for (size_t k = 0; k < value->length; k++) tn_ort_ReleaseValue(value->elements[k]);
  free((void *)value->elements);
  for (size_t k = 0; value->dtype == TENON_STRING && value->data && k < value->count; k++)
    free((void *)((tenon_string *)value->data)[k].bytes);
  if (value->allocator && value->data) value->allocator->Free(value->allocator, value->data);
  if (value->loan.spares) tn_ort_end_loan(value->loan);
  tn_give_back(value->present);
  free(value);
}

// ---- Asking

OrtStatus *tn_ort_HasValue(const OrtValue *value, int *out) {
  *out = !value->is_absent;
  return NULL;
}

OrtStatus *tn_ort_GetValueType(const OrtValue *value, ONNXType *out) {
  TN_ORT_REQUIRE(value, "the value is NULL");
  *out = value->kind;
  return NULL;
}

OrtStatus *tn_ort_IsTensor(const OrtValue *value, int *out) {
  TN_ORT_REQUIRE(value, "the value is NULL");
  *out = value->kind == ONNX_TYPE_TENSOR;
  return NULL;
}

OrtStatus *tn_ort_IsSparseTensor(const OrtValue *value, int *out) {
  (void)value;
  *out = 0;
  return NULL;
}

OrtStatus *tn_ort_require_tensor(const OrtValue *value) {
  TN_ORT_REQUIRE(value && value->kind == ONNX_TYPE_TENSOR && !value->is_absent,
                 "the value is not a tensor");
  return NULL;
}

static OrtStatus *require_numbers(const OrtValue *value) {
  TN_ORT_CHECK(tn_ort_require_tensor(value));
  TN_ORT_REQUIRE(value->dtype != TENON_STRING, "a tensor of strings has functions of its own");
  return NULL;
}

bool tn_ort_has_shape(const OrtValue *tensor, const int64_t *shape, size_t rank) {
  return tensor->rank == rank && (!rank || !memcmp(tensor->shape, shape, rank * sizeof *shape));
}

OrtStatus *tn_ort_GetTensorMutableData(OrtValue *value, void **out) {
  TN_ORT_CHECK(require_numbers(value));
  *out = tn_ort_data(value);
  return NULL;
}

OrtStatus *tn_ort_GetTensorData(const OrtValue *value, const void **out) {
  TN_ORT_CHECK(require_numbers(value));
  *out = tn_ort_data(value);
  return NULL;
}

OrtStatus *tn_ort_GetTensorSizeInBytes(const OrtValue *value, size_t *out) {
  TN_ORT_CHECK(require_numbers(value));
  *out = value->bytes;
  return NULL;
}

OrtStatus *tn_ort_GetTensorMemoryInfo(const OrtValue *value, const OrtMemoryInfo **out) {
  TN_ORT_CHECK(tn_ort_require_tensor(value));
  *out = &value->memory;
  return NULL;
}

OrtStatus *tn_ort_GetTensorElementTypeAndShapeDataReference(const OrtValue *value,
                                                            ONNXTensorElementDataType *dtype,
                                                            const int64_t **shape, size_t *rank) {
  TN_ORT_CHECK(tn_ort_require_tensor(value));
  *dtype = value->dtype;
  *shape = value->rank ? value->shape : NULL;
  *rank = value->rank;
  return NULL;
}

OrtStatus *tn_ort_TensorAt(OrtValue *value, const int64_t *index, size_t rank, void **out) {
  TN_ORT_CHECK(require_numbers(value));
  TN_ORT_REQUIRE(rank == value->rank, "the index has %zu axes, but the tensor has %zu", rank,
                 value->rank);
  size_t position = 0;
  for (size_t axis = 0; axis < rank; axis++) {
    TN_ORT_REQUIRE(index[axis] >= 0 && index[axis] < value->shape[axis],
                   "the index is out of range along axis %zu", axis);
    position = (position * (size_t)value->shape[axis]) + (size_t)index[axis];
  }
  *out = (char *)tn_ort_data(value) + (position * tn_ort_bits(value->dtype) / 8);
  return NULL;
}

// ---- Copying

OrtStatus *tn_ort_copy_elements(OrtValue *to, const OrtValue *from) {
  if (to == from) return NULL;
  if (from->dtype != TENON_STRING) {
    if (from->bytes) memmove(tn_ort_data(to), tn_ort_data(from), from->bytes);
    return NULL;
  }
  const tenon_string *strings = tn_ort_data(from);
  for (size_t k = 0; k < from->count; k++)
    TN_ORT_CHECK(tn_ort_set_string(to, k, strings[k].bytes, strings[k].size));
  return NULL;
}

OrtStatus *tn_ort_CopyTensors(const OrtEnv *env, const OrtValue *const *from, OrtValue *const *to,
                              OrtSyncStream *stream, size_t count) {
  (void)env, (void)stream;
  for (size_t k = 0; k < count; k++) {
    TN_ORT_CHECK(tn_ort_require_tensor(from[k]));
    TN_ORT_CHECK(tn_ort_require_tensor(to[k]));
    TN_ORT_REQUIRE(from[k]->dtype == to[k]->dtype && from[k]->count == to[k]->count,
                   "the tensors of pair %zu differ in type or size", k);
    TN_ORT_CHECK(tn_ort_copy_elements(to[k], from[k]));
  }
  return NULL;
}
