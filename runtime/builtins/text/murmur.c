// runtime/builtins/text/murmur.c: MurmurHash3 of strings.
#include "base/murmur.h"

#include "runtime/builtins/text/text.h"

enum { HEEDED_EVERY = 64 };

typedef uint32_t loose_word __attribute__((aligned(1), may_alias));

static uint32_t rotate(uint32_t x, int bits) {
  return x << bits | x >> (32 - bits);
}

static uint32_t scramble(uint32_t word) {
  return rotate(word * tn_murmur_word_factors[0], TN_MURMUR_WORD_ROTATION) *
         tn_murmur_word_factors[1];
}

static uint32_t hash_text(tn_string text, uint32_t hash) {
  const loose_word *words = (const loose_word *)text.bytes;
  size_t whole = text.size / sizeof *words, spare = text.size % sizeof *words;
  for (size_t k = 0; k < whole; k++) {
    hash = rotate(hash ^ scramble(words[k]), TN_MURMUR_HASH_ROTATION);
    hash = (hash * TN_MURMUR_HASH_FACTOR) + tn_murmur_hash_addend;
  }
  // The last word ends within TN_STRING_SLACK.
  if (text.size) hash ^= scramble(words[whole] & ((1U << (8 * spare)) - 1));
  hash ^= (uint32_t)text.size;
  TN_UNROLLED for (int k = 0; k < TN_MURMUR_ROUNDS; k++) {
    hash = (hash ^ hash >> tn_murmur_rounds[k].shift) * tn_murmur_rounds[k].factor;
  }
  return hash;
}

tenon_status tn_builtin_murmur(const tn_builtin_call *call) {
  if (call->inputs[0].dtype != TN_STRING || !tn_tensor_is(&call->inputs[1], TN_U32, 0, NULL) ||
      !tn_is_like(call->results, TN_U32, call->inputs))
    return tn_misfit(call);
  uint32_t seed = *(const loose_word *)call->inputs[1].data;
  // Copies, which no store of a hash can change.
  const tn_strings strings = *call->strings;
  const tn_tensor texts = *call->inputs;
  loose_word *hashes = call->results->data;
  for (int64_t k = 0, count = tn_tensor_count(&texts); k < count; k++) {
    if (k % HEEDED_EVERY == 0) TN_CHECK(tn_heed(call));
    hashes[k] = hash_text(tn_string_at(&strings, &texts, k), seed);
  }
  return TENON_OK;
}
