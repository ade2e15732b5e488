// base/text/utf8.h: text from a user's file, which may hold any bytes, made fit to show.
#ifndef TENON_BASE_TEXT_UTF8_H
#define TENON_BASE_TEXT_UTF8_H

#include "base/text/text.h"

// The bytes of the character that `text` starts with, or 0 where they are not UTF-8.
size_t tn_utf8_length(const char *text);

typedef char tn_shown_character[8];

// The first character of `text`, or an escape such as \x1b for a byte that is not UTF-8 or a
// control character that is not in `kept`. Returns how many bytes that stands for.
size_t tn_show_character(const char *text, const char *kept, tn_shown_character shown);
// Likewise for each character.
const char *tn_printable(tn_arena *arena, const char *text, const char *kept);

#endif
