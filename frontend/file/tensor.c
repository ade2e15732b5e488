// Every encoding is first brought to the form of raw_data: little-endian, with elements narrower
// than a byte packed from the low bits up. Most tensors are then used where they lie.
#include "frontend/file/tensor.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/values/element.h"
#include "ir/dim/dim.h"

enum { COMPLEX64 = 14, COMPLEX128 = 15, EXTERNAL = 1 };

tn_dtype tn_decode_dtype(tn_diag *diag, int64_t number) {
  if (number == COMPLEX64 || number == COMPLEX128)
    tn_raise(diag, TN_UNSUPPORTED, "complex numbers are not supported");
  if (!tn_dtype_exists(number))
    tn_raise(diag, TN_INVALID, "%" PRId64 " is not an element type", number);
  return (tn_dtype)number;
}

static tn_tensor decode_shape(tn_diag *diag, tn_dtype dtype, const int64_t *dims, size_t rank) {
  if (rank > TN_MAX_RANK)
    tn_raise(diag, TN_UNSUPPORTED, "rank %zu is above the limit of %d", rank, TN_MAX_RANK);
  tn_tensor tensor = {.dtype = dtype, .rank = (int)rank};
  int64_t count = 1;
  for (size_t axis = 0; axis < rank; axis++) {
    int64_t extent = tensor.shape[axis] = dims[axis];
    if (extent < 0) tn_raise(diag, TN_INVALID, "dimension %zu is %" PRId64, axis, extent);
    if (__builtin_mul_overflow(count, extent ? extent : 1, &count) || count > TN_MAX_EXTENT)
      tn_raise(diag, TN_UNSUPPORTED, "its shape is too large");
  }
  return tensor;
}

// ---- Packing

// How many an element takes of the raw data. A bool takes a byte.
static int raw_bits(tn_dtype dtype) {
  return dtype == TN_BOOL ? 8 : tn_dtype_bits(dtype);
}

static size_t raw_size(const tn_tensor *tensor) {
  return (size_t)((tn_tensor_count(tensor) * raw_bits(tensor->dtype) + 7) / 8);
}

static void *unpack(tn_arena *arena, const tn_tensor *tensor, const uint8_t *raw) {
  if (tn_dtype_bits(tensor->dtype) >= 8) return (void *)raw;
  int bits = raw_bits(tensor->dtype);
  int sign = tn_dtype_is(tensor->dtype, TN_NARROW_SIGNED) ? 1 << (bits - 1) : 0;
  int64_t count = tn_tensor_count(tensor);
  uint8_t *elements = TN_NEW_ARRAY(arena, uint8_t, count);
  for (int64_t k = 0, at = 0; k < count; k++, at += bits) {
    int window = raw[at / 8] | raw[(at + bits - 1) / 8] << 8;
    int code = (window >> at % 8) & ((1 << bits) - 1);
    elements[k] = tensor->dtype == TN_BOOL ? code != 0 : (uint8_t)((code ^ sign) - sign);
  }
  return elements;
}

static tn_bytes encode_elements(tn_arena *arena, const tn_tensor *tensor) {
  int bits = raw_bits(tensor->dtype);
  if (bits >= 8) return (tn_bytes){tensor->data, raw_size(tensor)};
  const uint8_t *elements = tensor->data;
  uint8_t *raw = TN_NEW_ARRAY(arena, uint8_t, raw_size(tensor));
  for (int64_t k = 0, at = 0, count = tn_tensor_count(tensor); k < count; k++, at += bits) {
    int window = (elements[k] & ((1 << bits) - 1)) << at % 8;
    raw[at / 8] |= (uint8_t)window;
    raw[(at + bits - 1) / 8] |= (uint8_t)(window >> 8);
  }
  return (tn_bytes){raw, raw_size(tensor)};
}

TnPb__Tensor *tn_encode_tensor(tn_arena *arena, const tn_strings *strings, const tn_tensor *tensor,
                               const char *name) {
  TnPb__Tensor *proto = tn_new_message(arena, &tn_pb__tensor__descriptor);
  if (*name) proto->name = (char *)name;
  proto->n_dims = (size_t)tensor->rank;
  proto->dims = tn_arena_copy(arena, tensor->shape, proto->n_dims * sizeof *proto->dims);
  proto->has_data_type = true;
  proto->data_type = (int32_t)tensor->dtype;
  if (tensor->dtype != TN_STRING) {
    tn_bytes raw = encode_elements(arena, tensor);
    proto->has_raw_data = true;
    proto->raw_data = (ProtobufCBinaryData){.len = raw.size, .data = (uint8_t *)raw.data};
    return proto;
  }
  int64_t count = tn_tensor_count(tensor);
  proto->n_string_data = (size_t)count;
  proto->string_data = TN_NEW_ARRAY(arena, ProtobufCBinaryData, count);
  for (int64_t k = 0; k < count; k++) {
    tn_string text = tn_string_at(strings, tensor, k);
    proto->string_data[k] = (ProtobufCBinaryData){.len = text.size, .data = (uint8_t *)text.bytes};
  }
  return proto;
}

// ---- Where the bytes are

// The low `size` bytes of each of `count` numbers that take `stride` bytes.
static tn_bytes narrow(tn_arena *arena, const void *numbers, size_t count, size_t stride,
                       size_t size) {
  if (size == stride) return (tn_bytes){numbers, count * size};
  uint8_t *raw = tn_arena_alloc(arena, count, size);
  for (size_t k = 0; k < count; k++)
    memcpy(raw + k * size, (const uint8_t *)numbers + k * stride, size);
  return (tn_bytes){raw, count * size};
}

static tn_bytes typed_bytes(tn_arena *arena, const TnPb__Tensor *proto, tn_dtype dtype) {
  size_t size = (size_t)tn_dtype_size(dtype);
  switch (dtype) {
    case TN_F32: return narrow(arena, proto->float_data, proto->n_float_data, 4, size);
    case TN_F64: return narrow(arena, proto->double_data, proto->n_double_data, 8, size);
    case TN_I64: return narrow(arena, proto->int64_data, proto->n_int64_data, 8, size);
    case TN_U32:
    case TN_U64: return narrow(arena, proto->uint64_data, proto->n_uint64_data, 8, size);
    default: break;
  }
  tn_bytes bytes = narrow(arena, proto->int32_data, proto->n_int32_data, 4, size);
  // A number holds as many whole elements as fit a byte, which for 6 bits leaves a gap.
  if (raw_bits(dtype) != 6) return bytes;
  return encode_elements(arena, &(tn_tensor){dtype, 1, {(int64_t)bytes.size}, (void *)bytes.data});
}

static size_t parse_size(tn_diag *diag, const TnPb__Property *entry) {
  char *end;
  errno = 0;
  long long value = strtoll(entry->value, &end, 10);
  if (errno || end == entry->value || *end || value < 0)
    tn_raise(diag, TN_INVALID, "its data's %s is '%s'", entry->key, entry->value);
  return (size_t)value;
}

static tn_bytes external_bytes(tn_diag *diag, tn_model_file *file, const TnPb__Tensor *proto,
                               size_t length) {
  if (!file) tn_raise(diag, TN_UNSUPPORTED, "only a model's tensors may have external data");
  const char *location = "";
  size_t offset = 0;
  for (size_t k = 0; k < proto->n_external_data; k++) {
    const TnPb__Property *entry = proto->external_data[k];
    if (strcmp(entry->key, "location") == 0) location = entry->value;
    if (strcmp(entry->key, "offset") == 0) offset = parse_size(diag, entry);
    if (strcmp(entry->key, "length") == 0) length = parse_size(diag, entry);
  }
  if (!*location) tn_raise(diag, TN_INVALID, "its external data has no location");
  tn_bytes whole = tn_model_file_data(file, location);
  if (offset > whole.size || length > whole.size - offset)
    tn_raise(diag, TN_INVALID, "it needs %zu bytes at offset %zu, but '%s' has only %zu", length,
             offset, location, whole.size);
  return (tn_bytes){whole.data + offset, length};
}

// ---- Whole tensors

tn_tensor tn_decode_strings(tn_arena *arena, tn_strings *strings, const ProtobufCBinaryData *texts,
                            size_t count) {
  uint64_t *numbers = TN_NEW_ARRAY(arena, uint64_t, count);
  for (size_t k = 0; k < count; k++)
    numbers[k] = tn_intern(tn_arena_diag(arena), strings, texts[k].data, texts[k].len);
  return (tn_tensor){TN_STRING, 1, {(int64_t)count}, numbers};
}

typedef struct decoding {
  tn_arena *arena;
  tn_model_file *file;
  tn_strings *strings;
  const TnPb__Tensor *proto;
  const TnPb__SparseTensor *sparse;  // Whose values `proto` is, or NULL.
  tn_tensor result;
} decoding;

static tn_tensor decode_dense(const decoding *d, const TnPb__Tensor *proto) {
  tn_diag *diag = tn_arena_diag(d->arena);
  if (proto->has_segment) tn_raise(diag, TN_UNSUPPORTED, "segments are not supported");
  tn_dtype dtype = tn_decode_dtype(diag, proto->data_type);
  tn_tensor tensor = decode_shape(diag, dtype, proto->dims, proto->n_dims);
  if (dtype == TN_STRING) {
    if (proto->n_string_data != (size_t)tn_tensor_count(&tensor))
      tn_raise(diag, TN_INVALID, "it has %zu strings, but its shape holds %" PRId64,
               proto->n_string_data, tn_tensor_count(&tensor));
    tensor.data =
        tn_decode_strings(d->arena, d->strings, proto->string_data, proto->n_string_data).data;
    return tensor;
  }

  size_t size = raw_size(&tensor);
  tn_bytes raw = tn_raw_data(proto);
  if (proto->data_location == EXTERNAL)
    raw = external_bytes(diag, d->file, proto, size);
  else if (raw.size == 0)
    raw = typed_bytes(d->arena, proto, dtype);
  if (raw.size != size)
    tn_raise(diag, TN_INVALID, "it has %zu bytes of data, but %" PRId64 " %s elements take %zu",
             raw.size, tn_tensor_count(&tensor), tn_dtype_long_name(dtype), size);
  tensor.data = size ? unpack(d->arena, &tensor, raw.data) : tn_arena_alloc(d->arena, 0, 1);
  return tensor;
}

// The row-major position of the k-th value. `indices` holds either those or coordinates.
static int64_t sparse_position(tn_diag *diag, const tn_tensor *dense, const tn_tensor *indices,
                               int64_t k) {
  int width = indices->rank == 2 ? dense->rank : 1;
  int64_t position = 0;
  for (int axis = 0; axis < width; axis++) {
    int64_t extent = indices->rank == 2 ? dense->shape[axis] : tn_tensor_count(dense);
    int64_t index = tn_element_as_int(indices->dtype, indices->data, k * width + axis);
    if (index < 0 || index >= extent)
      tn_raise(diag, TN_INVALID, "sparse index %" PRId64 " is out of range", index);
    position = position * extent + index;
  }
  return position;
}

static tn_tensor densify(const decoding *d, const tn_tensor *values) {
  tn_diag *diag = tn_arena_diag(d->arena);
  tn_tensor dense = decode_shape(diag, values->dtype, d->sparse->dims, d->sparse->n_dims);
  size_t size = (size_t)tn_dtype_size(dense.dtype);
  if (tn_bytes_of(&dense) > INT32_MAX)
    tn_raise(diag, TN_UNSUPPORTED, "a sparse tensor must stand for less than 2 GiB");
  dense.data = tn_arena_alloc(d->arena, (size_t)tn_tensor_count(&dense), size);
  int64_t count = tn_tensor_count(values);
  if (count == 0) return dense;

  tn_tensor indices = d->sparse->indices ? decode_dense(d, d->sparse->indices) : (tn_tensor){0};
  bool shaped = indices.rank == 1 || (indices.rank == 2 && indices.shape[1] == dense.rank);
  if (!shaped || indices.shape[0] != count || !tn_dtype_is(indices.dtype, TN_SIGNED))
    tn_raise(diag, TN_INVALID, "its sparse indices do not match its values");
  for (int64_t k = 0; k < count; k++)
    memcpy((char *)dense.data + (size_t)sparse_position(diag, &dense, &indices, k) * size,
           (const char *)values->data + (size_t)k * size, size);
  return dense;
}

static void decode(void *argument) {
  decoding *d = argument;
  d->result = decode_dense(d, d->proto);
  if (d->sparse) d->result = densify(d, &d->result);
  if (!d->file || !d->file->flushes_subnormals || !tn_count_subnormals(&d->result)) return;
  d->result.data = tn_arena_copy(d->arena, d->result.data, tn_bytes_of(&d->result));
  tn_flush_subnormals(&d->result);
}

static tn_tensor decode_by_name(decoding d) {
  if (d.file) d.strings = d.file->strings;
  tn_diag *diag = tn_arena_diag(d.arena);
  if (tn_try(diag, decode, &d) == TN_OK) return d.result;
  if (!*d.proto->name) tn_reraise(diag);
  tn_raise(diag, diag->status, "tensor '%s': %s", d.proto->name, diag->message);
}

tn_tensor tn_decode_tensor(tn_arena *arena, tn_model_file *file, const TnPb__Tensor *proto) {
  return decode_by_name((decoding){.arena = arena, .file = file, .proto = proto});
}

tn_tensor tn_decode_lone_tensor(tn_arena *arena, tn_strings *strings, const TnPb__Tensor *proto) {
  return decode_by_name((decoding){.arena = arena, .strings = strings, .proto = proto});
}

tn_tensor tn_decode_sparse_tensor(tn_arena *arena, tn_model_file *file,
                                  const TnPb__SparseTensor *proto) {
  if (!proto->values) tn_raise(tn_arena_diag(arena), TN_INVALID, "a sparse tensor has no values");
  return decode_by_name(
      (decoding){.arena = arena, .file = file, .proto = proto->values, .sparse = proto});
}
