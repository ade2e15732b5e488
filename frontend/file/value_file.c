// A .pb file is one message, with nothing around it.
#include "frontend/file/value_file.h"

#include <inttypes.h>
#include <string.h>

#include "base/values/element.h"
#include "frontend/file/tensor.h"

// What a SequenceProto or an OptionalProto says that it holds.
enum { HOLDS_TENSOR = 1, HOLDS_SEQUENCE = 3, HOLDS_MAP = 4 };

tn_datum tn_pack_sequence(tn_arena *arena, tn_dtype dtype, const tn_tensor *elements,
                          int64_t length) {
  int64_t *table = TN_NEW_ARRAY(arena, int64_t, TN_ROW_WIDTH *length);
  int64_t total = 0;
  for (int64_t k = 0; k < length; k++) {
    if (elements[k].dtype != dtype)
      tn_raise(tn_arena_diag(arena), TN_INVALID,
               "element %" PRId64 " is %s, but the model takes %s", k,
               tn_dtype_long_name(elements[k].dtype), tn_dtype_long_name(dtype));
    tn_describe_element(table + (k * TN_ROW_WIDTH), total, &elements[k]);
    total += tn_tensor_count(&elements[k]);
  }
  size_t size = (size_t)tn_dtype_size(dtype);
  tn_datum sequence = {.kind = TN_KIND_SEQUENCE,
                       .data = {dtype, 1, {total}, tn_arena_alloc(arena, (size_t)total, size)},
                       .index = {TN_I64, 2, {length, TN_ROW_WIDTH}, table}};
  for (int64_t k = 0; k < length; k++)
    memcpy(tn_datum_element(&sequence, k).data.data, elements[k].data,
           (size_t)tn_tensor_count(&elements[k]) * size);
  return sequence;
}

// ---- Reading

typedef struct reader {
  tn_arena *arena;
  tn_strings *strings;
  const tn_datum *declared;
} reader;

static _Noreturn void refuse_kind(const reader *r) {
  static const char *const kinds[] = {"tensor", "sequence of tensors", "map", "sequence of maps"};
  tn_raise(tn_arena_diag(r->arena), TN_INVALID, "it does not hold %s %s",
           r->declared->is_optional ? "an optional" : "a", kinds[r->declared->kind]);
}

static tn_datum read_tensor(const reader *r, const TnPb__Tensor *proto) {
  return (tn_datum){.data = tn_decode_lone_tensor(r->arena, r->strings, proto)};
}

static tn_datum read_sequence(const reader *r, const TnPb__Sequence *proto) {
  if (!proto || proto->n_sparse_tensor_values || proto->n_sequence_values || proto->n_map_values ||
      proto->n_optional_values || proto->has_tensor_bytes)
    refuse_kind(r);
  tn_tensor *elements = TN_NEW_ARRAY(r->arena, tn_tensor, proto->n_tensor_values);
  for (size_t k = 0; k < proto->n_tensor_values; k++)
    elements[k] = read_tensor(r, proto->tensor_values[k]).data;
  return tn_pack_sequence(r->arena, r->declared->data.dtype, elements,
                          (int64_t)proto->n_tensor_values);
}

static tn_datum read_map(const reader *r, const TnPb__Map *proto) {
  tn_datum values = read_sequence(r, proto->values);
  tn_datum map = {.kind = TN_KIND_MAP, .data = values.data};
  map.index =
      proto->key_type == TN_STRING
          ? tn_decode_strings(r->arena, r->strings, proto->string_keys, proto->n_string_keys)
          : (tn_tensor){TN_I64, 1, {(int64_t)proto->n_keys}, proto->keys};
  bool fits = tn_datum_length(&values) == tn_datum_length(&map);
  for (int64_t k = 0; fits && k < tn_datum_length(&values); k++) {
    tn_datum value = tn_datum_element(&values, k);
    fits = tn_tensor_count(&value.data) == 1;
  }
  if (!fits) tn_raise(tn_arena_diag(r->arena), TN_INVALID, "a map needs one value for each key");
  return map;
}

static tn_datum read_optional(const reader *r, const TnPb__Optional *proto) {
  tn_kind kind = r->declared->kind;
  if (kind == TN_KIND_TENSOR && proto->tensor_value) return read_tensor(r, proto->tensor_value);
  if (kind == TN_KIND_SEQUENCE && proto->sequence_value)
    return read_sequence(r, proto->sequence_value);
  if (kind == TN_KIND_MAP && proto->map_value) return read_map(r, proto->map_value);
  if (proto->tensor_value || proto->sparse_tensor_value || proto->sequence_value ||
      proto->map_value || proto->optional_value || proto->has_tensor_bytes)
    refuse_kind(r);
  return tn_absent(r->declared);
}

tn_datum tn_decode_pb(tn_arena *arena, tn_strings *strings, const tn_datum *declared,
                      const void *bytes, size_t size, const char **name) {
  reader r = {arena, strings, declared};
  tn_bytes file = {bytes, size};
  if (declared->is_optional) {
    const TnPb__Optional *proto = tn_wire_read(arena, &tn_pb__optional__descriptor, file);
    *name = proto->name;
    return read_optional(&r, proto);
  }
  if (declared->kind == TN_KIND_TENSOR) {
    const TnPb__Tensor *proto = tn_wire_read(arena, &tn_pb__tensor__descriptor, file);
    *name = proto->name;
    return read_tensor(&r, proto);
  }
  if (declared->kind == TN_KIND_MAP) {
    const TnPb__Map *proto = tn_wire_read(arena, &tn_pb__map__descriptor, file);
    *name = proto->name;
    return read_map(&r, proto);
  }
  const TnPb__Sequence *proto = tn_wire_read(arena, &tn_pb__sequence__descriptor, file);
  *name = proto->name;
  return read_sequence(&r, proto);
}

// ---- Writing

typedef struct writer {
  tn_arena *arena;
  const tn_strings *strings;
} writer;

static TnPb__Tensor *write_tensor(const writer *w, const tn_tensor *tensor) {
  return tn_encode_tensor(w->arena, w->strings, tensor, "");
}

static TnPb__Sequence *new_sequence(const writer *w, int holds, size_t length) {
  TnPb__Sequence *proto = tn_new_message(w->arena, &tn_pb__sequence__descriptor);
  proto->has_elem_type = true;
  proto->elem_type = holds;
  proto->tensor_values = TN_NEW_ARRAY(w->arena, TnPb__Tensor *, length);
  proto->map_values = TN_NEW_ARRAY(w->arena, TnPb__Map *, length);
  return proto;
}

static TnPb__Map *write_map(const writer *w, const tn_datum *map) {
  size_t length = (size_t)tn_datum_length(map);
  TnPb__Map *proto = tn_new_message(w->arena, &tn_pb__map__descriptor);
  proto->has_key_type = true;
  proto->key_type = (int32_t)map->index.dtype;
  if (map->index.dtype == TN_STRING) {
    proto->n_string_keys = length;
    proto->string_keys = write_tensor(w, &map->index)->string_data;
  } else {
    for (proto->keys = TN_NEW_ARRAY(w->arena, int64_t, length); proto->n_keys < length;
         proto->n_keys++)
      proto->keys[proto->n_keys] =
          tn_element_as_int(map->index.dtype, map->index.data, (int64_t)proto->n_keys);
  }
  TnPb__Sequence *values = proto->values = new_sequence(w, HOLDS_TENSOR, length);
  for (size_t k = 0; k < length; k++) {
    tn_tensor value = {.dtype = map->data.dtype};
    value.data = (char *)map->data.data + (k * (size_t)tn_dtype_size(value.dtype));
    values->tensor_values[values->n_tensor_values++] = write_tensor(w, &value);
  }
  return proto;
}

static TnPb__Sequence *write_sequence(const writer *w, const tn_datum *sequence) {
  int64_t length = tn_datum_length(sequence);
  bool of_maps = sequence->kind == TN_KIND_MAPS;
  TnPb__Sequence *proto = new_sequence(w, of_maps ? HOLDS_MAP : HOLDS_TENSOR, (size_t)length);
  for (int64_t k = 0; k < length; k++) {
    tn_datum element = tn_datum_element(sequence, k);
    if (of_maps)
      proto->map_values[proto->n_map_values++] = write_map(w, &element);
    else
      proto->tensor_values[proto->n_tensor_values++] = write_tensor(w, &element.data);
  }
  return proto;
}

static TnPb__Optional *write_optional(const writer *w, const tn_datum *datum) {
  TnPb__Optional *proto = tn_new_message(w->arena, &tn_pb__optional__descriptor);
  proto->has_elem_type = true;
  if (datum->is_absent) return proto;
  if (datum->kind == TN_KIND_TENSOR) {
    proto->elem_type = HOLDS_TENSOR;
    proto->tensor_value = write_tensor(w, &datum->data);
  } else if (datum->kind == TN_KIND_MAP) {
    proto->elem_type = HOLDS_MAP;
    proto->map_value = write_map(w, datum);
  } else {
    proto->elem_type = HOLDS_SEQUENCE;
    proto->sequence_value = write_sequence(w, datum);
  }
  return proto;
}

void tn_encode_pb(tn_text *out, const tn_strings *strings, const tn_datum *datum,
                  const char *name) {
  writer w = {out->arena, strings};
  ProtobufCMessage *message = datum->is_optional ? &write_optional(&w, datum)->base
                              : datum->kind == TN_KIND_TENSOR
                                  ? &write_tensor(&w, &datum->data)->base
                              : datum->kind == TN_KIND_MAP ? &write_map(&w, datum)->base
                                                           : &write_sequence(&w, datum)->base;
  const ProtobufCFieldDescriptor *field =
      protobuf_c_message_descriptor_get_field_by_name(message->descriptor, "name");
  *(const char **)((char *)message + field->offset) = name;
  tn_wire_write(out, message);
}
