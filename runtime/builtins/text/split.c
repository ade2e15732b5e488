// runtime/builtins/text/split.c: cutting strings at a delimiter, or at whitespace.
#include <string.h>

#include "runtime/builtins/bits.h"
#include "runtime/builtins/text/pieces.h"

static tenon_status split_at_delimiter(tn_piece_row *r, int64_t most_splits, tn_string text,
                                       tn_string delimiter) {
  const char *at = text.bytes, *end = at + text.size, *stop;
  while (r->found != most_splits &&
         (stop = memmem(at, (size_t)(end - at), delimiter.bytes, delimiter.size))) {
    TN_CHECK(tn_add_piece(r, at, stop));
    at = stop + delimiter.size;
  }
  return tn_add_piece(r, at, end);
}

// ---- Whitespace: the characters that Python splits at

static size_t wide_space_size(const char *at, const char *end) {
  static const char *const wide[] = {"\xc2\x85", "\u00a0", "\u1680", "\u2000", "\u2001",
                                     "\u2002",   "\u2003", "\u2004", "\u2005", "\u2006",
                                     "\u2007",   "\u2008", "\u2009", "\u200a", "\u2028",
                                     "\u2029",   "\u202f", "\u205f", "\u3000", NULL};
  for (const char *const *space = wide; *space; space++) {
    if (**space != *at) continue;
    size_t size = strlen(*space);
    if (size <= (size_t)(end - at) && memcmp(at, *space, size) == 0) return size;
  }
  return 0;
}

typedef int8_t sixteen __attribute__((vector_size(16)));

// A bit for each byte of whitespace among the next TN_WORD_BITS, and for each place past the end.
// `*spill` has the bits of a character that began in the block before, and then in this one.
static uint64_t find_spaces(const char *at, const char *end, uint64_t *spill) {
  int64_t count = tn_lesser(end - at, TN_WORD_BITS);
  uint64_t spaces = *spill | (count < TN_WORD_BITS ? UINT64_MAX << count : 0), wide = 0;
  *spill = 0;
  for (int64_t k = 0; k < count; k += sizeof(sixteen)) {
    sixteen x;
    memcpy(&x, at + k, sizeof x);  // Within TN_STRING_SLACK.
    sixteen is_space = ((x >= '\t') & (x <= '\r')) | ((x >= 0x1c) & (x <= ' ')), is_wide = x < 0;
    spaces |= tn_low_bits((const uint8_t *)&is_space, sizeof x) << k;
    wide |= tn_low_bits((const uint8_t *)&is_wide, sizeof x) << k;
  }
  for (wide &= ~spaces; wide; wide &= wide - 1) {
    int k = __builtin_ctzll(wide);
    if ((at[k] & 0xc0) == 0x80) continue;
    uint64_t bits = (UINT64_C(1) << wide_space_size(at + k, end)) - 1;
    spaces |= bits << k;
    *spill |= bits >> 1 >> (TN_WORD_BITS - 1 - k);
  }
  return spaces;
}

// The last piece that `most_splits` allows runs on to the end of the last word.
static tenon_status split_at_spaces(tn_piece_row *r, int64_t most_splits, tn_string text) {
  const char *end = text.bytes + text.size, *start = NULL, *stop = NULL;
  uint64_t spill = 0, follows_space = 1;
  for (size_t at = 0; at <= text.size; at += TN_WORD_BITS) {
    const char *block = text.bytes + at;
    uint64_t spaces = find_spaces(block, end, &spill), before = spaces << 1 | follows_space;
    uint64_t starts = ~spaces & before, stops = spaces & ~before;
    follows_space = spaces >> (TN_WORD_BITS - 1);
    for (; starts | stops; stops &= stops - 1) {
      if (!start) start = block + __builtin_ctzll(starts);
      if (!stops) break;
      starts &= -(stops & -stops);
      stop = block + __builtin_ctzll(stops);
      if (r->found == most_splits) continue;
      TN_CHECK(tn_add_piece(r, start, stop));
      start = NULL;
    }
  }
  return start ? tn_add_piece(r, start, stop) : TENON_OK;
}

tenon_status tn_builtin_split(const tn_builtin_call *call) {
  if (!tn_fits_pieces(call) || !tn_tensor_is(&call->inputs[1], TN_STRING, 0, NULL) ||
      !tn_tensor_is(&call->inputs[2], TN_I64, 0, NULL))
    return tn_misfit(call);
  tn_string delimiter = tn_read_text(call, 1, 0);
  int64_t most_splits = *(const tn_loose_int *)call->inputs[2].data;
  for (int64_t k = 0; k < call->inputs[0].shape[0]; k++) {
    TN_CHECK(tn_heed(call));
    tn_piece_row r = tn_open_row(call, k);
    tn_string text = tn_read_text(call, 0, k);
    TN_CHECK(delimiter.size ? split_at_delimiter(&r, most_splits, text, delimiter)
                            : split_at_spaces(&r, most_splits, text));
    tn_close_row(&r);
  }
  return TENON_OK;
}
