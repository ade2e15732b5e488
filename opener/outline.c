#include "opener/outline.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/map.h"
#include "runtime/abi.h"

enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5 };
enum { MAX_DEPTH = 200 };  // As in the compiler.

// What a field is. Those from TEXT on have no fields of their own.
typedef enum kind {
  UNREAD,
  MODEL,
  GRAPH,
  SUBGRAPH,
  FUNCTION,
  NODE,
  ATTRIBUTE,
  SPARSE,
  TENSOR,
  DATA_ENTRY,
  INPUT,
  OUTPUT,
  TYPE,
  WRAPPER,
  TENSOR_TYPE,
  SHAPE,
  AXIS,
  TEXT,
  VERSION = TEXT + TN_MODEL_TEXT_COUNT,
  PORT_NAME,
  AXIS_SIZE,
  AXIS_NAME,
  DENOTATION,
  ENTRY_KEY,
  ENTRY_VALUE,
} kind;

// By the numbers in onnx.proto.
enum { FIELD_LIMIT = 26 };
static const uint8_t fields[TEXT][FIELD_LIMIT] = {
    [MODEL] = {[2] = TEXT + TN_PRODUCER_NAME,
               [4] = TEXT + TN_MODEL_DOMAIN,
               [5] = VERSION,
               [6] = TEXT + TN_MODEL_DESCRIPTION,
               [7] = GRAPH,
               [25] = FUNCTION},
    [GRAPH] = {[1] = NODE,
               [2] = TEXT + TN_GRAPH_NAME,
               [5] = TENSOR,
               [10] = TEXT + TN_GRAPH_DESCRIPTION,
               [11] = INPUT,
               [12] = OUTPUT,
               [15] = SPARSE},
    [SUBGRAPH] = {[1] = NODE, [5] = TENSOR, [15] = SPARSE},
    [FUNCTION] = {[7] = NODE, [11] = ATTRIBUTE},
    [NODE] = {[5] = ATTRIBUTE},
    [ATTRIBUTE] = {[5] = TENSOR,
                   [6] = SUBGRAPH,
                   [10] = TENSOR,
                   [11] = SUBGRAPH,
                   [22] = SPARSE,
                   [23] = SPARSE},
    [SPARSE] = {[1] = TENSOR, [2] = TENSOR},
    [TENSOR] = {[13] = DATA_ENTRY},
    [DATA_ENTRY] = {[1] = ENTRY_KEY, [2] = ENTRY_VALUE},
    [INPUT] = {[1] = PORT_NAME, [2] = TYPE},
    [OUTPUT] = {[1] = PORT_NAME, [2] = TYPE},
    [TYPE] = {[1] = TENSOR_TYPE, [4] = WRAPPER, [9] = WRAPPER},
    [WRAPPER] = {[1] = TYPE},
    [TENSOR_TYPE] = {[2] = SHAPE},
    [SHAPE] = {[1] = AXIS},
    [AXIS] = {[1] = AXIS_SIZE, [2] = AXIS_NAME, [3] = DENOTATION},
};

typedef struct span {
  const char *at;
  const char *end;
} span;

typedef struct reader {
  tn_arena *arena;
  tn_outline outline;
  tn_map locations;
  // What is being read:
  tn_declared_port port;
  tn_declared_axis axis;
  span key, value;
} reader;

static bool read_varint(span *s, uint64_t *value) {
  *value = 0;
  for (int shift = 0; shift < 64 && s->at < s->end; shift += 7) {
    uint8_t byte = (uint8_t)*s->at++;
    *value |= (uint64_t)(byte & 0x7f) << shift;
    if (byte < 0x80) return true;
  }
  return false;
}

static size_t size_of(span s) {
  return (size_t)(s.end - s.at);
}

static const char *keep(const reader *r, span s) {
  char *text = tn_arena_alloc(r->arena, size_of(s) + 1, 1);
  return size_of(s) ? memcpy(text, s.at, size_of(s)) : text;
}

static void note_location(reader *r) {
  static const char key[] = "location";
  if (size_of(r->key) != strlen(key) || memcmp(r->key.at, key, strlen(key)) != 0) return;
  void **seen = tn_map_place(&r->locations, r->value.at, size_of(r->value));
  if (!*seen) TN_PUSH(r->arena, r->outline.data_files, keep(r, r->value));
  *seen = r;
}

static bool read_message(reader *r, kind of, span s, int depth);

static bool read_delimited(reader *r, kind what, span s, int depth) {
  if (what == INPUT || what == OUTPUT) r->port = (tn_declared_port){.name = ""};
  if (what == AXIS) r->axis = (tn_declared_axis){"", "", -1};
  if (what == DATA_ENTRY) r->key = r->value = (span){s.at, s.at};
  if (what != UNREAD && what < TEXT && !read_message(r, what, s, depth + 1)) return false;
  switch (what) {
    case INPUT: TN_PUSH(r->arena, r->outline.inputs, r->port); break;
    case OUTPUT: TN_PUSH(r->arena, r->outline.outputs, r->port); break;
    case SHAPE: r->port.has_shape = true; break;
    case AXIS: TN_PUSH(r->arena, r->port.axes, r->axis); break;
    case DATA_ENTRY: note_location(r); break;
    case PORT_NAME: r->port.name = keep(r, s); break;
    case AXIS_NAME: r->axis.name = keep(r, s); break;
    case DENOTATION: r->axis.denotation = keep(r, s); break;
    case ENTRY_KEY: r->key = s; break;
    case ENTRY_VALUE: r->value = s; break;
    default:
      if (what >= TEXT && what < VERSION) r->outline.texts[what - TEXT] = keep(r, s);
  }
  return true;
}

static bool read_message(reader *r, kind of, span s, int depth) {
  while (s.at < s.end) {
    uint64_t tag, value = 0;
    if (depth > MAX_DEPTH || !read_varint(&s, &tag) || tag >> 3 == 0) return false;
    kind what = tag >> 3 < FIELD_LIMIT ? fields[of][tag >> 3] : UNREAD;
    int wire_type = (int)(tag & 7);
    if (wire_type == FIXED64 || wire_type == FIXED32) {
      value = wire_type == FIXED64 ? 8 : 4;
    } else if (wire_type > DELIMITED || !read_varint(&s, &value)) {
      return false;
    }
    if (wire_type == VARINT) {
      if (what == VERSION) r->outline.version = (int64_t)value;
      if (what == AXIS_SIZE && (int64_t)value >= 0) r->axis.size = (int64_t)value;
      continue;
    }
    if (value > size_of(s)) return false;
    span content = {s.at, s.at + value};
    if (wire_type == DELIMITED && !read_delimited(r, what, content, depth)) return false;
    s.at = content.end;
  }
  return true;
}

// ---- Files

static void unmap(void *mapping) {
  const span *s = mapping;
  munmap((void *)s->at, size_of(*s));
}

// Empty unless it is a regular file. A pipe is not even opened, which its writer would notice.
static span map_file(tn_arena *arena, const char *path) {
  span *mapping = TN_NEW(arena, span);
  struct stat status;
  if (stat(path, &status) != 0 || !S_ISREG(status.st_mode)) return *mapping;
  int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return *mapping;
  const char *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  close(descriptor);
  if (bytes == MAP_FAILED) return *mapping;
  *mapping = (span){bytes, bytes + status.st_size};
  tn_arena_defer(arena, unmap, mapping);
  return *mapping;
}

// No protobuf starts as an ELF file does.
static bool is_artifact(span s) {
  return size_of(s) >= TN_HEADER_OFFSET + strlen(TN_MAGIC) && memcmp(s.at, "\177ELF", 4) == 0 &&
         memcmp(s.at + TN_HEADER_OFFSET, TN_MAGIC, strlen(TN_MAGIC)) == 0;
}

tn_outline tn_read_outline(tn_arena *arena, const char *path, const void *bytes, size_t size) {
  tn_arena *scratch = tn_arena_child(arena);
  span all = path ? map_file(scratch, path) : (span){bytes, (const char *)bytes + size};
  reader r = {arena, {.version = INT64_MAX}, .locations = {.arena = scratch}};
  for (int k = 0; k < TN_MODEL_TEXT_COUNT; k++) r.outline.texts[k] = "";
  r.outline.is_compiled = is_artifact(all);
  r.outline.is_whole = r.outline.is_compiled || (size_of(all) && read_message(&r, MODEL, all, 0));
  tn_arena_destroy(scratch);
  return r.outline;
}

// ---- Questions

const tn_declared_port *tn_find_declared(const tn_declared_ports *ports, const char *name) {
  for (int k = 0; k < ports->count; k++)
    if (strcmp(ports->items[k].name, name) == 0) return &ports->items[k];
  return NULL;
}

bool tn_declares_dimension(const tn_outline *outline, const char *name) {
  for (int k = 0; *name && k < outline->inputs.count; k++) {
    const tn_declared_port *input = &outline->inputs.items[k];
    for (int axis = 0; axis < input->axes.count; axis++)
      if (strcmp(input->axes.items[axis].name, name) == 0) return true;
  }
  return false;
}
