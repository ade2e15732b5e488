// The files that hold values. The first byte picks the format, and the next two the type that the
// model declares, which JSON and .pb files need.
#include "cli/formats/json.h"
#include "cli/formats/npy.h"
#include "frontend/file/value_file.h"
#include "tests/parsers/harness.h"

enum { NPY, NPZ, PB, JSON, FORMATS };
enum { FORMAT, DTYPE, FORM, CONTENT };

static void touch(const tn_tensor *tensor) {
  if (tensor->data) tn_harness_touch(tensor->data, tn_bytes_of(tensor));
}

static tn_datum declared_type(const uint8_t *bytes) {
  enum { RANKS = 4, OPTIONAL = 0x80 };
  static const tn_kind kinds[] = {TN_KIND_TENSOR, TN_KIND_SEQUENCE, TN_KIND_MAP, TN_KIND_MAPS};
  tn_datum type = {kinds[bytes[FORM] / RANKS % TN_COUNT_OF(kinds)],
                   .is_optional = bytes[FORM] & OPTIONAL,
                   .data = {tn_dtype_exists(bytes[DTYPE]) ? bytes[DTYPE] : TN_F32,
                            bytes[FORM] % RANKS, .shape = {-1, -1, -1}},
                   .index = {bytes[FORM] % 2 ? TN_STRING : TN_I64, 1, .shape = {-1}}};
  if (type.kind == TN_KIND_TENSOR) type.index = (tn_tensor){0};
  if (type.kind == TN_KIND_SEQUENCE) type.index.dtype = TN_I64;
  return type;
}

void tn_harness_read(tn_arena *arena, const uint8_t *bytes, size_t size) {
  if (size < CONTENT) return;
  int format = bytes[FORMAT] % FORMATS;
  tn_datum declared = declared_type(bytes), value = {0};
  tn_strings *strings = tn_strings_create(arena);
  bytes += CONTENT, size -= CONTENT;
  if (format == NPY) {
    value.data = tn_decode_npy(arena, bytes, size);
  } else if (format == NPZ) {
    tn_named_tensors arrays = tn_decode_npz(arena, bytes, size);
    for (int k = 0; k < arrays.count; k++) touch(&arrays.items[k].tensor);
  } else if (format == PB) {
    const char *name;
    value = tn_decode_pb(arena, strings, &declared, bytes, size, &name);
  } else {
    tn_text source = {.arena = arena};
    tn_text_append(&source, bytes, size);
    value = tn_json_to_datum(arena, strings, tn_parse_json(arena, &source), &declared, "x");
  }
  touch(&value.data);
  touch(&value.index);
}
