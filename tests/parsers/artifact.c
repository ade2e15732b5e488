// An artifact's records and bytecode, as the loader and `tenon inspect` read them. The checksums
// are put right first, or they would stop every change. Nothing runs: code is trusted.
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/allocator.h"
#include "explain/explain.h"
#include "runtime/abi.h"
#include "runtime/tenon.h"
#include "tests/parsers/harness.h"

static void seal(char *bytes, size_t size) {
  enum { TABLE = TN_HEADER_OFFSET + sizeof(tn_file_header) };
  if (size < TABLE) return;
  tn_file_header *header = (tn_file_header *)(bytes + TN_HEADER_OFFSET);
  size_t end = TABLE + (header->section_count * sizeof(tn_section));
  if (end + sizeof(uint64_t) > size) return;
  header->file_size = size;
  for (tn_section *s = (tn_section *)(bytes + TABLE); s < (tn_section *)(bytes + end); s++)
    if (s->offset <= size && s->size <= size - s->offset)
      s->checksum = XXH3_64bits(bytes + s->offset, s->size);
  *(uint64_t *)(bytes + end) = XXH3_64bits(bytes, end);
}

static void touch_string(const char *string) {
  if (string) tn_harness_touch(string, strlen(string));
}

static void ask_port(const tenon_port *port) {
  touch_string(tenon_port_name(port));
  for (int axis = 0; axis < tenon_port_rank(port); axis++)
    touch_string(tenon_port_extent_name(port, axis));
  tenon_port_key_dtype(port);
  tenon_port_cache_axis(port);
  tenon_port_cache_partner(port);
}

static void load(const char *bytes, size_t size) {
  tenon_model *model;
  // In place, where a sanitizer sees the end of the bytes.
  tenon_model_options options = {sizeof options, .flags = TENON_ASSUME_INTACT};
  if (tenon_model_open_memory(bytes, size, &options, &model, NULL) != TENON_OK) return;
  for (int k = 0; k < tenon_model_input_count(model); k++) ask_port(tenon_model_input(model, k));
  for (int k = 0; k < tenon_model_output_count(model); k++) ask_port(tenon_model_output(model, k));
  for (int k = 0; k < tenon_model_metadata_count(model); k++) {
    touch_string(tenon_model_metadata_key(model, k));
    touch_string(tenon_model_metadata_value(model, k));
  }
  tenon_model_workspace_bytes(model, 2);
  tenon_model_close(model);
}

void tn_harness_read(tn_arena *arena, const uint8_t *bytes, size_t size) {
  char *copy = tn_allocate_raw(NULL, 1, size);
  tn_arena_defer(arena, free, copy);
  if (size) memcpy(copy, bytes, size);
  seal(copy, size);
  load(copy, size);
  tn_explain_artifact(arena, tn_harness_file(arena, copy, size), NULL, 0);
}
