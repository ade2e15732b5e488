// protobuf-c copies every byte string, recurses without limit, merges repeated messages in
// quadratic time and reports any fault as NULL. So it is only shown a skeleton of the input: a
// checked copy without unknown fields, in which each raw_data is a tn_bytes that points back.
#include "frontend/file/wire.h"

#include <stdbool.h>
#include <string.h>

#include "base/text/text.h"

enum {
  MAX_DEPTH = 200,  // A subgraph takes three levels.
  LENGTH_BYTES = 5,
  // Messages may take this much memory, and so many times the size of what spells them.
  BASE_BUDGET = 64 << 20,
  BUDGET_PER_BYTE = 48,
};

enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5 };

typedef struct reader {
  tn_arena *arena;
  tn_bytes input;
  size_t at;
  tn_text skeleton;
  size_t raw_size;  // Of all the raw_data.
  size_t budget;
  int node_count;
} reader;

static _Noreturn void malformed(const reader *r, size_t offset, const char *what) {
  tn_raise(tn_arena_diag(r->arena), TN_INVALID, "malformed at byte %zu: %s", offset, what);
}

// Steps over `size` bytes of a message that stops at `end`.
static void skip(reader *r, uint64_t size, size_t end) {
  if (size <= end - r->at) {
    r->at += size;
    return;
  }
  if (end < r->input.size) malformed(r, r->at, "a field runs past the end of its message");
  tn_raise(tn_arena_diag(r->arena), TN_INVALID,
           "cut off: the field at byte %zu needs %llu bytes, but only %zu are left", r->at,
           (unsigned long long)size, end - r->at);
}

static uint64_t read_varint(reader *r, size_t end) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    skip(r, 1, end);
    uint8_t byte = r->input.data[r->at - 1];
    value |= (uint64_t)(byte & 0x7f) << shift;
    if (byte < 0x80) return value;
  }
  malformed(r, r->at, "a number is longer than ten bytes");
}

// Steps over a field's value and returns where its content starts.
static size_t skip_value(reader *r, int wire_type, size_t end) {
  uint64_t length = wire_type == DELIMITED ? read_varint(r, end) : 0;
  size_t start = r->at;
  switch (wire_type) {
    case VARINT: read_varint(r, end); break;
    case FIXED64: skip(r, 8, end); break;
    case FIXED32: skip(r, 4, end); break;
    default: skip(r, length, end); break;
  }
  return start;
}

static int wire_type_of(const ProtobufCFieldDescriptor *field) {
  switch (field->type) {
    case PROTOBUF_C_TYPE_FLOAT: return FIXED32;
    case PROTOBUF_C_TYPE_DOUBLE: return FIXED64;
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_BYTES:
    case PROTOBUF_C_TYPE_MESSAGE: return DELIMITED;
    default: return VARINT;
  }
}

// A length is known only after its content, so it gets a fixed number of bytes.
static size_t begin_delimited(reader *r) {
  tn_text_append(&r->skeleton, (char[LENGTH_BYTES]){0}, LENGTH_BYTES);
  return r->skeleton.size;
}

static void end_delimited(reader *r, size_t start) {
  size_t length = r->skeleton.size - start;
  if (length > INT32_MAX) malformed(r, r->at, "a message is larger than 2 GiB");
  uint8_t *bytes = (uint8_t *)r->skeleton.bytes + start - LENGTH_BYTES;
  for (int k = 0; k < LENGTH_BYTES; k++, length >>= 7)
    bytes[k] = (uint8_t)((length & 0x7f) | (k + 1 < LENGTH_BYTES ? 0x80 : 0));
}

static void copy_message(reader *r, const ProtobufCMessageDescriptor *type, size_t end, int depth);

// Copies the content of a delimited field, which runs from the reader's position to `end`.
static void copy_content(reader *r, const ProtobufCFieldDescriptor *field, size_t end, int depth) {
  tn_bytes content = {r->input.data + r->at, end - r->at};
  size_t start = begin_delimited(r);
  if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
    copy_message(r, field->descriptor, end, depth + 1);
  } else if (field->type == PROTOBUF_C_TYPE_BYTES && strcmp(field->name, "raw_data") == 0) {
    tn_text_append(&r->skeleton, &content, sizeof content);
    r->raw_size += content.size;
  } else {
    if (field->type == PROTOBUF_C_TYPE_STRING && memchr(content.data, 0, content.size))
      malformed(r, r->at, "a name holds a NUL character");
    if (wire_type_of(field) != DELIMITED)  // Packed numbers must fill their field exactly.
      while (r->at < end) skip_value(r, wire_type_of(field), end);
    tn_text_append(&r->skeleton, content.data, content.size);
  }
  end_delimited(r, start);
  r->at = end;
}

static void copy_message(reader *r, const ProtobufCMessageDescriptor *type, size_t end, int depth) {
  if (depth > MAX_DEPTH)
    tn_raise(tn_arena_diag(r->arena), TN_UNSUPPORTED,
             "messages are nested more than %d deep at byte %zu", MAX_DEPTH, r->at);
  if (type == &tn_pb__node__descriptor && ++r->node_count > TN_MAX_NODES)
    tn_raise(tn_arena_diag(r->arena), TN_UNSUPPORTED, "it has more than %d nodes", TN_MAX_NODES);
  uint64_t seen = 0;  // By field number.
  while (r->at < end) {
    size_t start = r->at;
    uint64_t tag = read_varint(r, end);
    size_t tag_end = r->at;
    int wire_type = (int)(tag & 7);
    if (tag < 8 || tag > UINT32_MAX || (wire_type > DELIMITED && wire_type != FIXED32))
      malformed(r, start, "no protobuf field starts here");
    size_t content = skip_value(r, wire_type, end);
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(type, (unsigned)(tag >> 3));
    if (!field) continue;

    bool repeated = field->label == PROTOBUF_C_LABEL_REPEATED;
    if (wire_type != wire_type_of(field) && !(repeated && wire_type == DELIMITED))
      malformed(
          r, start,
          tn_arena_format(r->arena, "%s.%s has the wrong encoding", type->short_name, field->name));
    if (!repeated && field->type == PROTOBUF_C_TYPE_MESSAGE && (seen >> field->id & 1))
      malformed(r, start,
                tn_arena_format(r->arena, "%s.%s appears twice", type->short_name, field->name));
    seen |= UINT64_C(1) << field->id;

    size_t field_end = r->at;
    size_t verbatim_end = wire_type == DELIMITED ? tag_end : field_end;
    tn_text_append(&r->skeleton, r->input.data + start, verbatim_end - start);
    if (wire_type != DELIMITED) continue;
    r->at = content;
    copy_content(r, field, field_end, depth);
  }
}

// Raising through protobuf-c loses nothing: all that it holds is in the arena.
static void *allocate(void *argument, size_t size) {
  reader *r = argument;
  if (size > r->budget)
    tn_raise(tn_arena_diag(r->arena), TN_UNSUPPORTED,
             "its messages would take over %d times their size in memory", BUDGET_PER_BYTE);
  r->budget -= size;
  return tn_arena_alloc(r->arena, 1, size);
}

static void leave_to_arena(void *argument, void *memory) {
  (void)argument;
  (void)memory;
}

void *tn_wire_read(tn_arena *arena, const ProtobufCMessageDescriptor *type, tn_bytes bytes) {
  tn_arena *scratch = tn_arena_child(arena);
  reader r = {.arena = arena, .input = bytes, .skeleton = {.arena = scratch}};
  copy_message(&r, type, bytes.size, 0);

  r.budget = BASE_BUDGET + BUDGET_PER_BYTE * (bytes.size - r.raw_size);
  ProtobufCAllocator allocator = {allocate, leave_to_arena, &r};
  void *message = protobuf_c_message_unpack(type, &allocator, r.skeleton.size,
                                            (const uint8_t *)tn_text_string(&r.skeleton));
  if (!message) tn_raise(tn_arena_diag(arena), TN_INVALID, "malformed protobuf");
  tn_arena_destroy(scratch);
  return message;
}

tn_bytes tn_raw_data(const TnPb__Tensor *tensor) {
  tn_bytes bytes = {0};
  if (tensor->has_raw_data) memcpy(&bytes, tensor->raw_data.data, sizeof bytes);
  return bytes;
}

// ---- Writing

void tn_visit_children(ProtobufCMessage *message, void (*visit)(ProtobufCMessage *, void *),
                       void *state) {
  const ProtobufCMessageDescriptor *type = message->descriptor;
  for (const ProtobufCFieldDescriptor *f = type->fields; f < type->fields + type->n_fields; f++) {
    if (f->type != PROTOBUF_C_TYPE_MESSAGE) continue;
    ProtobufCMessage **children = (ProtobufCMessage **)((char *)message + f->offset);
    size_t count = *children != NULL;
    if (f->label == PROTOBUF_C_LABEL_REPEATED) {
      children = *(ProtobufCMessage ***)children;
      count = *(size_t *)((char *)message + f->quantifier_offset);
    }
    for (size_t k = 0; k < count; k++) visit(children[k], state);
  }
}

void *tn_new_message(tn_arena *arena, const ProtobufCMessageDescriptor *type) {
  void *message = tn_arena_alloc(arena, 1, type->sizeof_message);
  protobuf_c_message_init(type, message);
  return message;
}

typedef struct writer {
  ProtobufCBuffer buffer;
  tn_text *out;
} writer;

static void append(ProtobufCBuffer *buffer, size_t size, const uint8_t *bytes) {
  if (size) tn_text_append(((writer *)buffer)->out, bytes, size);
}

void tn_wire_write(tn_text *out, const ProtobufCMessage *message) {
  if (protobuf_c_message_get_packed_size(message) > INT32_MAX)
    tn_raise(tn_arena_diag(out->arena), TN_UNSUPPORTED, "a protobuf file cannot hold over 2 GiB");
  writer w = {{append}, out};
  protobuf_c_message_pack_to_buffer(message, &w.buffer);
}
