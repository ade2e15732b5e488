// A .pb file is one message, with nothing around it.
#include "frontend/value_file.h"

#include "frontend/tensor.h"

tn_tensor tn_decode_tensor_pb(tn_arena *arena, const void *bytes, size_t size, const char **name) {
  const TnPb__Tensor *proto =
      tn_wire_read(arena, &tn_pb__tensor__descriptor, (tn_bytes){bytes, size});
  *name = proto->name;
  return tn_decode_tensor(arena, NULL, proto);
}

typedef struct text_buffer {
  ProtobufCBuffer base;
  tn_text *text;
} text_buffer;

static void append(ProtobufCBuffer *buffer, size_t size, const uint8_t *bytes) {
  if (size) tn_text_append(((text_buffer *)buffer)->text, bytes, size);
}

void tn_encode_tensor_pb(tn_text *out, const tn_tensor *tensor, const char *name) {
  tn_bytes raw = tn_encode_elements(out->arena, tensor);
  if (raw.size > INT32_MAX)
    tn_raise(tn_arena_diag(out->arena), TN_UNSUPPORTED, "a .pb file cannot hold over 2 GiB");
  TnPb__Tensor proto = TN_PB__TENSOR__INIT;
  proto.name = (char *)name;
  proto.n_dims = (size_t)tensor->rank;
  proto.dims = (int64_t *)tensor->shape;
  proto.has_data_type = true;
  proto.data_type = tn_decode_dtype(tn_arena_diag(out->arena), tensor->dtype);
  proto.has_raw_data = true;
  proto.raw_data = (ProtobufCBinaryData){.len = raw.size, .data = (uint8_t *)raw.data};
  text_buffer buffer = {{append}, out};
  tn_pb__tensor__pack_to_buffer(&proto, &buffer.base);
}
