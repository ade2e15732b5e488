#include "base/text/text.h"

#include <stdio.h>
#include <string.h>

// Leaves room for `size` more bytes and a NUL, which fresh arena memory already holds.
static char *extend(tn_text *text, size_t size) {
  if (text->size + size >= text->capacity) {
    size_t capacity = 2 * (text->size + size) + 32;
    char *moved = tn_arena_alloc(text->arena, 1, capacity);
    if (text->size) memcpy(moved, text->bytes, text->size);
    text->bytes = moved;
    text->capacity = capacity;
  }
  text->size += size;
  return text->bytes + text->size - size;
}

void tn_text_append(tn_text *text, const void *bytes, size_t size) {
  if (size) memcpy(extend(text, size), bytes, size);
}

void tn_text_printf(tn_text *text, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  int length = vsnprintf(NULL, 0, format, arguments);
  va_end(arguments);
  if (length <= 0) return;

  char *end = extend(text, (size_t)length);
  va_start(arguments, format);
  vsnprintf(end, (size_t)length + 1, format, arguments);
  va_end(arguments);
}

void tn_text_quote(tn_text *text, const char *string) {
  tn_text_append(text, "\"", 1);
  for (const unsigned char *c = (const unsigned char *)string; *c; c++) {
    if (*c == '"' || *c == '\\') {
      tn_text_printf(text, "\\%c", *c);
    } else if (*c < ' ' || *c == 0x7f) {
      tn_text_printf(text, "\\x%02x", *c);
    } else {
      tn_text_append(text, c, 1);
    }
  }
  tn_text_append(text, "\"", 1);
}

const char *tn_text_string(const tn_text *text) {
  return text->bytes ? text->bytes : "";
}
