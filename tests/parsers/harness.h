// tests/parsers/harness.h: one parser, as libFuzzer and the replay of its corpus both call it.
#ifndef TENON_TESTS_PARSERS_HARNESS_H
#define TENON_TESTS_PARSERS_HARNESS_H

#include <stdint.h>

#include "base/text/text.h"

// Each harness defines this. It may refuse the bytes by raising; TN_INTERNAL is a finding.
void tn_harness_read(tn_arena *arena, const uint8_t *bytes, size_t size);

// The path of a file with these bytes, which lasts as long as `arena`.
const char *tn_harness_file(tn_arena *arena, const void *bytes, size_t size);
// Reads every byte, so that the sanitizer sees a result that points astray.
void tn_harness_touch(const void *bytes, size_t size);
// Raises TN_INTERNAL unless `holds`.
void tn_harness_require(tn_arena *arena, int holds, const char *what);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

#endif
