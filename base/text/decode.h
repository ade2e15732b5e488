// base/text/decode.h: reading UTF-8, for the compiler and the runtime alike.
#ifndef TENON_BASE_TEXT_DECODE_H
#define TENON_BASE_TEXT_DECODE_H

#include <stddef.h>
#include <stdint.h>

// Returns the length of the first character, or 0 where it is not UTF-8. The text ends in a NUL.
static inline size_t tn_utf8_decode(const char *text, uint32_t *code) {
  static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
  const unsigned char *c = (const unsigned char *)text;
  *code = *c;
  if (*c < 0x80) return 1;
  if (*c < 0xc0 || *c >= 0xf8) return 0;
  size_t length = *c < 0xe0 ? 2 : *c < 0xf0 ? 3 : 4;
  uint32_t value = *c & (0x7fU >> length);
  for (size_t k = 1; k < length; k++) {
    if ((c[k] & 0xc0) != 0x80) return 0;
    value = value << 6 | (c[k] & 0x3f);
  }
  if (value < least[length] || value > 0x10ffff || (value >= 0xd800 && value < 0xe000)) return 0;
  *code = value;
  return length;
}

#endif
