// Mutations of a model's fields. Nearly every change to its bytes would break a length, and so
// never reach the importer.
#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "base/random.h"
#include "frontend/file/wire.h"
#include "frontend/operator/registry.h"

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed);

typedef struct field {
  const ProtobufCFieldDescriptor *type;
  char *message;
} field;

typedef struct mutator {
  tn_arena *arena;
  uint64_t state;
  uint8_t *bytes;
  size_t size, room;
  TN_LIST(field) fields;  // Those that are present.
} mutator;

static size_t draw(mutator *m, size_t count) {
  return tn_random_mix(m->state++, 0) % count;
}

static int64_t draw_integer(mutator *m) {
  static const int64_t edges[] = {INT64_MIN, INT64_MAX, INT32_MIN, INT32_MAX};
  if (draw(m, 3)) return (int64_t)draw(m, draw(m, 2) ? 8 : 30) - 3;
  if (draw(m, 2)) return edges[draw(m, TN_COUNT_OF(edges))];
  return (INT64_C(1) << draw(m, 63)) * (draw(m, 4) ? 1 : -1);
}

static size_t item_size(field f) {
  switch (f.type->type) {
    case PROTOBUF_C_TYPE_INT32:
    case PROTOBUF_C_TYPE_ENUM:
    case PROTOBUF_C_TYPE_FLOAT: return sizeof(int32_t);
    case PROTOBUF_C_TYPE_BYTES: return sizeof(ProtobufCBinaryData);
    default: return sizeof(int64_t);
  }
}

static size_t *count_of(field f) {
  bool repeats = f.type->label == PROTOBUF_C_LABEL_REPEATED;
  return repeats ? (size_t *)(f.message + f.type->quantifier_offset) : NULL;
}

static char *item_of(field f, size_t k) {
  char *place = f.message + f.type->offset;
  return count_of(f) ? *(char **)place + (k * item_size(f)) : place;
}

static char *draw_item(mutator *m, field f) {
  return item_of(f, count_of(f) ? draw(m, *count_of(f)) : 0);
}

static bool is_present(field f) {
  if (count_of(f)) return *count_of(f) > 0;
  if (f.type->quantifier_offset) return *(int *)(f.message + f.type->quantifier_offset);
  return *(void **)item_of(f, 0) != f.type->default_value;
}

static void collect(mutator *m, ProtobufCMessage *message) {
  for (unsigned n = 0; n < message->descriptor->n_fields; n++) {
    field f = {&message->descriptor->fields[n], (char *)message};
    if (!is_present(f)) continue;
    TN_PUSH(m->arena, m->fields, f);
    if (f.type->type != PROTOBUF_C_TYPE_MESSAGE) continue;
    for (size_t k = 0; k < (count_of(f) ? *count_of(f) : 1); k++)
      collect(m, *(ProtobufCMessage **)item_of(f, k));
  }
}

static const char *draw_operator(mutator *m) {
  TN_LIST(const char *) names = {0};
  for (const tn_onnx_family *family = tn_onnx_families; family->ops; family++)
    for (const tn_onnx_op *op = family->ops; op->name; op++) TN_PUSH(m->arena, names, op->name);
  return names.items ? names.items[draw(m, (size_t)names.count)] : "";
}

static const char *draw_name(mutator *m, field f) {
  if (strcmp(f.type->name, "op_type") == 0) return draw_operator(m);
  field other = m->fields.items[draw(m, (size_t)m->fields.count)];
  bool has_name = other.type->type == PROTOBUF_C_TYPE_STRING && is_present(other);
  return has_name ? *(char **)draw_item(m, other) : "";
}

static void change_item(mutator *m, field f, void *item) {
  static const float floats[] = {0, -1, 0.5F, 3, 1e-40F, 1e9F, 3e38F, -INFINITY, INFINITY, NAN};
  int64_t integer = draw_integer(m);
  ProtobufCBinaryData *data = item;
  switch (f.type->type) {
    case PROTOBUF_C_TYPE_MESSAGE: break;
    case PROTOBUF_C_TYPE_STRING: *(const char **)item = draw_name(m, f); break;
    case PROTOBUF_C_TYPE_FLOAT: *(float *)item = floats[draw(m, TN_COUNT_OF(floats))]; break;
    case PROTOBUF_C_TYPE_BYTES:
      if (data->len) data->len = LLVMFuzzerMutate(data->data, data->len, data->len);
      break;
    default: memcpy(item, &integer, item_size(f)); break;
  }
}

static void change_field(mutator *m, field f) {
  enum { REMOVE, REPEAT, CHOICES = 5 };
  if (!is_present(f)) return;
  size_t choice = draw(m, CHOICES), size = item_size(f), *count = count_of(f);
  char *item = draw_item(m, f);
  if (count && choice == REMOVE) {
    memmove(item, item + size, (size_t)(item_of(f, --*count) - item));
  } else if (count && choice == REPEAT) {
    char *items = tn_arena_alloc(m->arena, *count + 1, size);
    memcpy(mempcpy(items, item_of(f, 0), *count * size), item, size);
    *(char **)(f.message + f.type->offset) = items;
    ++*count;
  } else {
    change_item(m, f, item);
  }
}

static void *allocate(void *arena, size_t size) {
  return tn_arena_alloc(arena, 1, size);
}

static void leave_to_arena(void *arena, void *memory) {
  (void)arena, (void)memory;
}

static void mutate(void *argument) {
  mutator *m = argument;
  tn_diag *diag = tn_arena_diag(m->arena);
  // It refuses what would crash protobuf-c.
  tn_wire_read(m->arena, &tn_pb__model__descriptor, (tn_bytes){m->bytes, m->size});
  ProtobufCAllocator allocator = {allocate, leave_to_arena, m->arena};
  TnPb__Model *model = tn_pb__model__unpack(&allocator, m->size, m->bytes);
  if (model) collect(m, &model->base);
  if (!m->fields.items) tn_raise(diag, TN_INVALID, "no fields");
  for (size_t left = 1 + draw(m, 3); left; left--)
    change_field(m, m->fields.items[draw(m, (size_t)m->fields.count)]);
  if (tn_pb__model__get_packed_size(model) > m->room) tn_raise(diag, TN_INVALID, "no room");
  m->size = tn_pb__model__pack(model, m->bytes);
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed) {
  enum { ONE_IN = 5 };  // So often the bytes are changed all the same, for the reader's sake.
  tn_diag diag = {0};
  mutator m = {tn_arena_create(&diag), seed, bytes, size, .room = room};
  bool done = m.arena && draw(&m, ONE_IN) && tn_try(&diag, mutate, &m) == TN_OK;
  tn_arena_destroy(m.arena);
  return done ? m.size : LLVMFuzzerMutate(bytes, size, room);
}
