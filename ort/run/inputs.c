// ort/run/inputs.c: binding a host's value to an input. Ordinary numbers are read where they lie.
#include "ort/run/call.h"

// The runtime's are 0 or 1, and a C program may take any other byte for true.
static bool has_plain_bools(const uint8_t *bytes, size_t count) {
  uint64_t all = 0, word;
  size_t at = 0;
  for (; at + sizeof word <= count; at += sizeof word) {
    memcpy(&word, bytes + at, sizeof word);
    all |= word;
  }
  for (; at < count; at++) all |= bytes[at];
  return !(all & UINT64_C(0xfefefefefefefefe));
}

// Sets `*copy` only if it has to make one. The runtime gives each narrow element a byte.
static OrtStatus *elements_of(const OrtValue *tensor, const void **data, void **copy) {
  const uint8_t *bytes = *data = tn_ort_data(tensor);
  size_t bits = tn_ort_bits(tensor->dtype);
  bool is_bool = tensor->dtype == TENON_BOOL;
  if (is_bool ? has_plain_bools(bytes, tensor->count) : bits >= 8) return NULL;
  uint8_t *wide = malloc(tensor->count + 1);
  if (!wide) return tn_ort_no_memory();
  unsigned sign = tn_dtype_is((tn_dtype)tensor->dtype, TN_NARROW_SIGNED) ? 1U << (bits - 1) : 0;
  for (size_t k = 0; k < tensor->count; k++) {
    unsigned code = (unsigned)bytes[k * bits / 8] >> (k * bits % 8) & ((1U << bits) - 1);
    wide[k] = (uint8_t)(is_bool ? code != 0 : (code ^ sign) - sign);
  }
  free(*copy);
  *data = *copy = wide;
  return NULL;
}

static int rank_of(const OrtValue *tensor) {
  return tensor->rank < INT32_MAX ? (int)tensor->rank : INT32_MAX;
}

static OrtStatus *bind_tensor(tn_ort_lane *lane, int index, const OrtValue *tensor) {
  const tn_lent_present *present = tn_ort_unseen_present(tensor);
  const void *data = present ? present->data : NULL;
  if (!present) TN_ORT_CHECK(elements_of(tensor, &data, &lane->copies[index]));
  tenon_error error;
  return tn_ort_status(
      tenon_bind_index(lane->context, index, tensor->dtype, rank_of(tensor), tensor->shape,
                       present ? present->strides : NULL, data, &error),
      error.message);
}

static OrtStatus *bind_sequence(tenon_context *context, int index, const OrtValue *sequence) {
  size_t length = sequence->length;
  TN_ORT_REQUIRE(!length || sequence->elements[0]->kind == ONNX_TYPE_TENSOR,
                 "no model takes a sequence of maps");
  int *ranks = calloc(length + 1, sizeof *ranks);
  const int64_t **shapes = (const int64_t **)calloc(length + 1, sizeof *shapes);
  const void **data = (const void **)calloc(length + 1, sizeof *data);
  void **copies = (void **)calloc(length + 1, sizeof *copies);
  OrtStatus *status = ranks && shapes && data && copies ? NULL : tn_ort_no_memory();
  for (size_t k = 0; !status && k < length; k++) {
    ranks[k] = rank_of(sequence->elements[k]);
    shapes[k] = sequence->elements[k]->shape;
    status = elements_of(sequence->elements[k], &data[k], &copies[k]);
  }
  tenon_error error;
  if (!status)
    status = tn_ort_status(tenon_bind_sequence(context, index, sequence->dtype, (int64_t)length,
                                               ranks, shapes, data, &error),
                           error.message);
  for (size_t k = 0; copies && k < length; k++) free(copies[k]);
  free(ranks);
  free((void *)shapes);
  free((void *)data);
  free((void *)copies);
  return status;
}

static OrtStatus *bind_map(tenon_context *context, int index, const OrtValue *map) {
  const OrtValue *keys = map->elements[0], *values = map->elements[1];
  tenon_error error;
  return tn_ort_status(
      tenon_bind_map(context, index, (int64_t)keys->count, keys->dtype, tn_ort_data(keys),
                     values->dtype, tn_ort_data(values), &error),
      error.message);
}

OrtStatus *tn_ort_bind_input(tn_ort_lane *lane, int index, const OrtValue *value) {
  if (value->is_absent) return NULL;
  if (value->kind == ONNX_TYPE_TENSOR) return bind_tensor(lane, index, value);
  return (value->kind == ONNX_TYPE_MAP ? bind_map : bind_sequence)(lane->context, index, value);
}
