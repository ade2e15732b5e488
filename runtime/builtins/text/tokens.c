// runtime/builtins/text/tokens.c: cutting strings into tokens by regular expressions.
//
// A match is tried from each character in turn. That alone would be quadratic where tries run far
// and fail, as a*b does on "aaa...". So each try leaves a trail of its states, and a later one
// stops where it meets that trail, since it would fare no better (Reps, "Maximal-munch tokenization
// in linear time").
#include <inttypes.h>

#include "base/text/decode.h"
#include "runtime/builtins/text/matcher.h"
#include "runtime/builtins/text/pieces.h"

enum { TEXTS, STEPS, ENDS, SEPARATES, SHORTEST };  // The inputs.

typedef struct cutter {
  const tn_builtin_call *call;
  tn_matcher *matchers;
  int64_t count;
  bool separates;
  int64_t shortest;
  tn_block trail;  // A state for each byte of the string, and one for its end.
  tn_piece_row row;
} cutter;

// One pattern's way through a piece.
typedef struct search {
  tn_matcher *matcher;
  tn_string text;
  int32_t *trail;
  size_t trail_end;
} search;

enum { NONE = -1, FAILED = -2 };

// Where the longest match from `start` ends.
static inline int64_t longest_match(search *s, size_t start) {
  tn_matcher *m = s->matcher;
  int64_t end = NONE, restarts = m->restarts;
  int32_t state = tn_first_state(m, s->text, start);
  size_t at = start;
  for (; state >= 0; at++) {
    if (at < s->trail_end && s->trail[at] == state && m->restarts == restarts) break;
    s->trail[at] = state;
    state = tn_next_state(m, state, s->text, at);
    if (tn_follows_match(m, state)) end = (int64_t)at;
  }
  if (at > s->trail_end) s->trail_end = at;
  if (m->restarts != restarts) s->trail_end = 0;
  return state == TN_MATCHER_FAILED ? FAILED : end;
}

static bool continues_character(char byte) {
  return (byte & 0xc0) == 0x80;
}

static size_t next_character(tn_string text, size_t at) {
  do at++;
  while (at < text.size && continues_character(text.bytes[at]));
  return at;
}

static bool is_long_enough(const cutter *c, tn_string piece) {
  int64_t count = 0;
  for (size_t at = 0; at < piece.size && count < c->shortest; at++)
    count += !continues_character(piece.bytes[at]);
  return count >= c->shortest;
}

static tenon_status cut(cutter *c, int64_t pattern, search s);

// Hands the bytes from `start` to `end` to the next pattern, or to the result.
static inline tenon_status pass_on(cutter *c, int64_t pattern, search *s, size_t start,
                                   size_t end) {
  tn_string piece = {s->text.bytes + start, end - start};
  if (!is_long_enough(c, piece)) return TENON_OK;
  if (pattern + 1 == c->count) return tn_add_piece(&c->row, piece.bytes, piece.bytes + piece.size);
  TN_CHECK(cut(c, pattern + 1, (search){&c->matchers[pattern + 1], piece, s->trail + start, 0}));
  s->trail[end] = NONE;  // That one's trail ran over this one's, which is needed from here on.
  return TENON_OK;
}

static tenon_status cut(cutter *c, int64_t pattern, search s) {
  size_t gap = 0;  // Where the text after the last match starts.
  for (size_t at = 0; (at = tn_skip_to_candidate(s.matcher, s.text, at)) < s.text.size;) {
    TN_CHECK(tn_heed(c->call));
    int64_t end = longest_match(&s, at);
    if (end == (int64_t)at && continues_character(s.text.bytes[at])) end = NONE;
    if (end == FAILED) return tn_matcher_failure(c->call);
    // The trail leads to this match, from which the next one may start.
    if (end != NONE) s.trail[end] = NONE;
    bool is_taken = end > (int64_t)at;
    if (is_taken && !c->separates) {
      is_taken = is_long_enough(c, (tn_string){s.text.bytes + at, (size_t)end - at});
      TN_CHECK(pass_on(c, pattern, &s, at, (size_t)end));
    }
    if (end != NONE && c->separates) TN_CHECK(pass_on(c, pattern, &s, gap, at));
    // As in ONNX Runtime, an empty separator takes a character with it.
    at = is_taken ? (size_t)end : next_character(s.text, at);
    if (end != NONE) gap = at;
  }
  return c->separates ? pass_on(c, pattern, &s, gap, s.text.size) : TENON_OK;
}

static bool is_utf8(tn_string text) {
  unsigned char all = 0;
  for (size_t at = 0; at < text.size; at++) all |= (unsigned char)text.bytes[at];
  size_t length = 1;
  for (size_t at = 0; all >= 0x80 && length && at < text.size; at += length)
    length = tn_utf8_decode(text.bytes + at, &(uint32_t){0});
  return length > 0;
}

static tenon_status cut_each(cutter *c) {
  const tn_builtin_call *call = c->call;
  for (int64_t k = 0; k < call->inputs[TEXTS].shape[0]; k++) {
    TN_CHECK(tn_heed(call));
    tn_string text = tn_read_text(call, TEXTS, k);
    if (!is_utf8(text))
      return TN_FAIL(call->error, TENON_INVALID_ARGUMENT, "string %" PRId64 " is not UTF-8", k);
    TN_CHECK(tn_block_reserve(call->strings->allocator, &c->trail,
                              (int64_t)((text.size + 1) * sizeof(int32_t)), 0, call->error));
    c->row = tn_open_row(call, k);
    TN_CHECK(cut(c, 0, (search){c->matchers, text, (int32_t *)c->trail.data, 0}));
    tn_close_row(&c->row);
  }
  return TENON_OK;
}

// Counts in the cutter those that must be closed.
static tenon_status open_matchers(cutter *c) {
  const tn_tensor *steps = &c->call->inputs[STEPS], *ends = &c->call->inputs[ENDS];
  for (int64_t start = 0, end; c->count < ends->shape[0]; start = end) {
    end = ((const tn_loose_int *)ends->data)[c->count];
    if (end < start || end > steps->shape[0]) return tn_misfit(c->call);
    const tn_automaton_step *first = start ? (tn_automaton_step *)steps->data + start : steps->data;
    TN_CHECK(tn_matcher_open(&c->matchers[c->count++], c->call, first, end - start));
  }
  return TENON_OK;
}

tenon_status tn_builtin_tokenize(const tn_builtin_call *call) {
  const tn_tensor *inputs = call->inputs;
  int64_t patterns = inputs[ENDS].shape[0];
  if (!tn_fits_pieces(call) || !tn_tensor_is(&inputs[STEPS], TN_I64, 1, inputs[STEPS].shape) ||
      !tn_tensor_is(&inputs[ENDS], TN_I64, 1, &patterns) || patterns < 1 ||
      patterns > TN_MOST_PATTERNS || !tn_tensor_is(&inputs[SEPARATES], TN_BOOL, 0, NULL) ||
      !tn_tensor_is(&inputs[SHORTEST], TN_I64, 0, NULL))
    return tn_misfit(call);
  TN_CHECK(tn_reserve_scratch(call, (size_t)patterns * sizeof(tn_matcher)));
  cutter c = {call, (tn_matcher *)call->scratch->data,
              .separates = *(const uint8_t *)inputs[SEPARATES].data,
              .shortest = *(const tn_loose_int *)inputs[SHORTEST].data};
  tenon_status status = open_matchers(&c);
  if (status == TENON_OK) status = cut_each(&c);
  for (int64_t k = 0; k < c.count; k++) tn_matcher_close(&c.matchers[k]);
  tn_block_release(call->strings->allocator, &c.trail);
  return status;
}
