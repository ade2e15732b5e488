// runtime/builtins/text/automaton.c: matching strings against the automaton of base/automaton.h.
//
// As in RE2, a deterministic automaton is built from it on demand. A state is the list of steps
// that the bytes so far lead to, and each transition is worked out when a text first takes it. So a
// byte costs one look-up as a rule, and one pass over the steps at worst.
#include "base/automaton.h"

#include <string.h>

#include "runtime/builtins/text/text.h"

enum { END = 256 };  // Follows a text's last byte.
enum { MOST_STATES = 1024, MOST_STATE_BYTES = 4 << 20 };
// A transition is one of these, or the start of a state's row in the table.
enum { UNKNOWN = -1, REJECTED = -2, ACCEPTED = -3, NO_MEMORY = -4 };

typedef struct matcher {
  const tn_automaton_step *steps;
  int32_t count;
  uint16_t classes[END + 1];  // Bytes that no step tells apart share a column of the table.
  int32_t width;
  int32_t *table;
  tn_strings states;  // Each is the kind of the last byte, and then the steps.
  int32_t *list, *pending;
  int64_t *visits;  // The pass in which each step was last reached.
  int64_t pass;
} matcher;

static int kind_of(int byte) {
  if (byte == END) return TN_AT_EDGE;
  if (byte == '\n') return TN_AT_NEWLINE;
  int lower = byte | ('a' ^ 'A');
  bool is_word = (lower >= 'a' && lower <= 'z') || (byte >= '0' && byte <= '9') || byte == '_';
  return is_word ? TN_AT_WORD : TN_AT_OTHER;
}

static void find_classes(matcher *m) {
  bool begins[END + 1] = {0};
  for (const tn_automaton_step *step = m->steps; step < m->steps + m->count; step++)
    if (step->kind == TN_STEP_BYTE) begins[step->low] = begins[step->high + 1] = true;
  for (int byte = 1; byte <= END; byte++)
    m->classes[byte] = m->classes[byte - 1] + (begins[byte] || kind_of(byte) != kind_of(byte - 1));
  m->width = m->classes[END] + 1;
}

static int32_t find_state(matcher *m, const int32_t *list, int32_t length) {
  size_t known = m->states.count;
  uint64_t number;
  if (!tn_strings_intern(&m->states, list, (size_t)length * sizeof *list, &number))
    return NO_MEMORY;
  int32_t state = ((int32_t)number - 1) * m->width;
  for (int32_t k = 0; number > known && k < m->width; k++) m->table[state + k] = UNKNOWN;
  return state;
}

// Leaves only the state in which a text starts, which is 0.
static bool start_afresh(matcher *m) {
  tn_strings_release(&m->states);
  return find_state(m, (int32_t[]){TN_AT_EDGE, 0}, 2) == 0;
}

static void reach(matcher *m, int32_t *count, int64_t step) {
  if (step < 0 || step > m->count || m->visits[step] == m->pass) return;
  m->visits[step] = m->pass;
  m->pending[(*count)++] = (int32_t)step;
}

// Fills the list with the state that follows, and returns its length.
static int32_t follow(matcher *m, int32_t state, int byte) {
  tn_string held = tn_strings_get(&m->states, (uint64_t)(state / m->width) + 1);
  memcpy(m->list, held.bytes, held.size);
  int context = tn_context_bit(m->list[0], kind_of(byte));
  int32_t count = 0, length = 1;
  m->pass++;
  for (size_t k = 1; k < held.size / sizeof *m->list; k++) reach(m, &count, m->list[k]);
  m->list[0] = kind_of(byte);
  while (count > 0) {
    int64_t at = m->pending[--count];
    if (at == m->count) continue;
    tn_automaton_step step = m->steps[at];
    if (step.kind == TN_STEP_BYTE && byte >= step.low && byte <= step.high)
      m->list[length++] = (int32_t)at + 1;
    if (step.kind == TN_STEP_FORK || step.kind == TN_STEP_JUMP) reach(m, &count, at + step.operand);
    if (step.kind == TN_STEP_FORK || (step.kind == TN_STEP_ASSERT && step.operand & context))
      reach(m, &count, at + 1);
  }
  return length;
}

static int32_t add_transition(matcher *m, int32_t state, int byte) {
  int32_t *transition = &m->table[state + m->classes[byte]], length = follow(m, state, byte);
  if (length == 1)
    return *transition = byte == END && m->visits[m->count] == m->pass ? ACCEPTED : REJECTED;
  if (m->states.count < MOST_STATES && tn_strings_bytes(&m->states) < MOST_STATE_BYTES)
    return *transition = find_state(m, m->list, length);
  return start_afresh(m) ? find_state(m, m->list, length) : NO_MEMORY;
}

static int32_t match(matcher *m, tn_string text, const atomic_bool *cancelled) {
  int32_t state = 0;
  for (size_t at = 0;; at++) {
    int byte = at < text.size ? (unsigned char)text.bytes[at] : END;
    int32_t next = m->table[(size_t)state + m->classes[byte]];
    if (next < 0) {
      if (next == UNKNOWN && !tn_is_set(cancelled)) next = add_transition(m, state, byte);
      if (next < 0) return next;
    }
    state = next;
  }
}

static tenon_status match_each(const tn_builtin_call *call, matcher *m) {
  if (!start_afresh(m)) return TN_FAIL_NO_MEMORY(call->error);
  for (int64_t k = 0, count = tn_tensor_count(call->inputs); k < count; k++) {
    TN_CHECK(tn_heed(call));
    int32_t outcome = match(m, tn_read_text(call, 0, k), call->cancelled);
    if (outcome == NO_MEMORY) return TN_FAIL_NO_MEMORY(call->error);
    ((uint8_t *)call->results->data)[k] = outcome == ACCEPTED;
  }
  return TENON_OK;
}

tenon_status tn_builtin_accept(const tn_builtin_call *call) {
  const tn_tensor *steps = &call->inputs[1];
  if (call->inputs[0].dtype != TN_STRING || !tn_is_like(call->results, TN_BOOL, call->inputs) ||
      !tn_tensor_is(steps, TN_I64, 1, steps->shape) || steps->shape[0] >= INT32_MAX)
    return tn_misfit(call);
  matcher m = {steps->data, (int32_t)steps->shape[0], .states.allocator = call->strings->allocator};
  find_classes(&m);
  size_t room = (size_t)m.count + 2, words = (2 * room) + ((size_t)m.width * MOST_STATES);
  TN_CHECK(tn_reserve_scratch(call, (room * sizeof *m.visits) + (words * sizeof *m.table)));
  m.visits = memset(call->scratch->data, 0, room * sizeof *m.visits);
  m.list = (int32_t *)(m.visits + room);
  m.pending = m.list + room;
  m.table = m.pending + room;
  tenon_status status = match_each(call, &m);
  tn_strings_release(&m.states);
  return status;
}
