// runtime/builtins/text/matcher.h: running the automaton of base/automaton.h.
//
// As in RE2, a deterministic automaton is built from it on demand. A state is the list of steps
// that the bytes so far lead to, and each transition is worked out when a text first takes it. So a
// byte costs one look-up as a rule, and one pass over the steps at worst.
//
// Whether a match ends at a place may depend on the byte after it. So that shows one byte late.
#ifndef TENON_RUNTIME_BUILTINS_TEXT_MATCHER_H
#define TENON_RUNTIME_BUILTINS_TEXT_MATCHER_H

#include "base/automaton.h"
#include "runtime/builtins/text/text.h"

enum { TN_END_OF_TEXT = 256 };  // Follows a text's last byte.

// A transition gives a state, which is the start of its row in the table, or one of these.
enum {
  TN_NO_MATCH = -1,        // None ended before this byte, and none can end later.
  TN_LAST_MATCH = -2,      // One ended before this byte, and none can end later.
  TN_MATCHER_FAILED = -3,  // For lack of memory, or by cancellation.
  TN_NOT_WORKED_OUT = -4,
};

typedef struct tn_matcher {
  const tn_automaton_step *steps;
  int32_t count;
  const atomic_bool *cancelled;
  // Bytes that no step tells apart share a column. Column 0 says whether the state follows a match.
  uint16_t classes[TN_END_OF_TEXT + 1];
  int32_t width;
  int32_t *table;
  uint16_t state_after[TN_END_OF_TEXT];  // In which a match starts after each byte.
  tn_strings states;  // Each is what it knows of the last byte, and then the steps.
  int64_t restarts;   // When there are too many states, all are forgotten and numbered anew.
  int32_t *list, *pending;
  int64_t *visits;  // The pass in which each step was last reached.
  int64_t pass;
  tn_block memory;
} tn_matcher;

// The matcher must be closed, even after a failure.
tenon_status tn_matcher_open(tn_matcher *m, const tn_builtin_call *call,
                             const tn_automaton_step *steps, int64_t count);
void tn_matcher_close(tn_matcher *m);
int32_t tn_matcher_work_out(tn_matcher *m, int32_t state, int byte);

static inline tenon_status tn_matcher_failure(const tn_builtin_call *call) {
  TN_CHECK(tn_heed(call));
  return TN_FAIL_NO_MEMORY(call->error);
}

// The state in which a match starts at `at`.
static inline int32_t tn_first_state(const tn_matcher *m, tn_string text, size_t at) {
  return at ? m->state_after[(unsigned char)text.bytes[at - 1]] : TN_AT_EDGE * m->width;
}

static inline int32_t tn_next_state(tn_matcher *m, int32_t state, tn_string text, size_t at) {
  int byte = at < text.size ? (unsigned char)text.bytes[at] : TN_END_OF_TEXT;
  int32_t next = m->table[(size_t)state + m->classes[byte]];
  return next == TN_NOT_WORKED_OUT ? tn_matcher_work_out(m, state, byte) : next;
}

// The first place from `at` on where a match may start, for all that is worked out so far.
static inline size_t tn_skip_to_candidate(const tn_matcher *m, tn_string text, size_t at) {
  for (int32_t state = tn_first_state(m, text, at); at < text.size; at++) {
    unsigned char byte = (unsigned char)text.bytes[at];
    if (m->table[(size_t)state + m->classes[byte]] != TN_NO_MATCH) break;
    state = m->state_after[byte];
  }
  return at;
}

static inline bool tn_follows_match(const tn_matcher *m, int32_t state) {
  return state < 0 ? state == TN_LAST_MATCH : m->table[state];
}

#endif
