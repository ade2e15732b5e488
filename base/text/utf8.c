#include "base/text/utf8.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "base/text/decode.h"

size_t tn_utf8_length(const char *text) {
  return tn_utf8_decode(text, &(uint32_t){0});
}

// Those that reorder the rest of a line, and the two that XML forbids.
static bool is_disruptive(uint32_t code) {
  return (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069) ||
         code == 0xfffe || code == 0xffff;
}

size_t tn_show_character(const char *text, const char *kept, tn_shown_character shown) {
  uint32_t code;
  size_t length = tn_utf8_decode(text, &code);
  bool is_control = code < ' ' ? !code || !strchr(kept, *text) : code >= 0x7f && code <= 0x9f;
  if (!length || is_control) {
    snprintf(shown, sizeof(tn_shown_character), "\\x%02x", code & 0xff);
  } else if (is_disruptive(code)) {
    snprintf(shown, sizeof(tn_shown_character), "\\u%04x", code & 0xffff);
  } else {
    memcpy(shown, text, length);
    shown[length] = '\0';
  }
  return length ? length : 1;
}

const char *tn_printable(tn_arena *arena, const char *text, const char *kept) {
  tn_text out = {.arena = arena};
  for (tn_shown_character shown; *text; tn_text_append(&out, shown, strlen(shown)))
    text += tn_show_character(text, kept, shown);
  return tn_text_string(&out);
}
