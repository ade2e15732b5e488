// base/text/text.h: a growing string, or run of bytes, in an arena.
#ifndef TENON_BASE_TEXT_TEXT_H
#define TENON_BASE_TEXT_TEXT_H

#include "base/arena.h"

// Start it as {.arena = arena}.
typedef struct tn_text {
  tn_arena *arena;
  char *bytes;
  size_t size;
  size_t capacity;
} tn_text;

void tn_text_append(tn_text *text, const void *bytes, size_t size);
void tn_text_printf(tn_text *text, const char *format, ...) TN_PRINTF(2);
// In double quotes, with \" and \\ and \xNN for control characters.
void tn_text_quote(tn_text *text, const char *string);
// Terminated by a NUL and never NULL; valid until the next append.
const char *tn_text_string(const tn_text *text);

#endif
