// The declarations of custom operators.
#include "frontend/custom/declaration.h"
#include "tests/parsers/harness.h"

void tn_harness_read(tn_arena *arena, const uint8_t *bytes, size_t size) {
  tn_read_declarations(arena, tn_harness_file(arena, bytes, size), &(tn_declarations){0});
}
