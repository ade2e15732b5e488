// frontend/ops/text/characters.h: sets of Unicode characters, as automata over UTF-8.
#ifndef TENON_FRONTEND_OPS_TEXT_CHARACTERS_H
#define TENON_FRONTEND_OPS_TEXT_CHARACTERS_H

#include "frontend/ops/text/fragment.h"
#include "ir/dim/dim.h"

enum { TN_LAST_ASCII = 0x7f, TN_LAST_CHARACTER = 0x10ffff };

// The ranges may overlap, and be in any order.
typedef TN_LIST(tn_range) tn_characters;

// A general category such as "L" or "Lu", a script such as "Greek", or "Any". Empty for any other.
tn_characters tn_unicode_class(tn_arena *arena, const char *name);
tn_characters tn_characters_complement(tn_arena *arena, tn_characters set);
// Matches one character of the set.
tn_fragment tn_characters_fragment(tn_arena *arena, tn_characters set);

#endif
