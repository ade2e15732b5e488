// The ONNX reader and importer, whose graph the verifier must take, and the hosts' own reader.
#include "frontend/import.h"
#include "opener/outline.h"
#include "tests/parsers/harness.h"

void tn_harness_read(tn_arena *arena, const uint8_t *bytes, size_t size) {
  tn_read_outline(arena, NULL, bytes, size);
  tn_import_onnx(arena, tn_harness_file(arena, bytes, size), NULL);
}
