#include "runtime/builtins/text/matcher.h"

#include <string.h>

enum { MOST_STATES = 1024, MOST_STATE_BYTES = 4 << 20 };
// A state's first entry is the kind of its last byte, plus this where a match ended before that.
enum { AFTER_MATCH = TN_SIDE_KINDS };

static int kind_of(int byte) {
  if (byte == TN_END_OF_TEXT) return TN_AT_EDGE;
  if (byte == '\n') return TN_AT_NEWLINE;
  int lower = byte | ('a' ^ 'A');
  bool is_word = (lower >= 'a' && lower <= 'z') || (byte >= '0' && byte <= '9') || byte == '_';
  return is_word ? TN_AT_WORD : TN_AT_OTHER;
}

static void find_classes(tn_matcher *m) {
  bool begins[TN_END_OF_TEXT + 1] = {0};
  for (const tn_automaton_step *step = m->steps; step < m->steps + m->count; step++)
    if (step->kind == TN_STEP_BYTE) begins[step->low] = begins[step->high + 1] = true;
  m->classes[0] = 1;
  for (int byte = 1; byte <= TN_END_OF_TEXT; byte++)
    m->classes[byte] = m->classes[byte - 1] + (begins[byte] || kind_of(byte) != kind_of(byte - 1));
  m->width = m->classes[TN_END_OF_TEXT] + 1;
  for (int byte = 0; byte < TN_END_OF_TEXT; byte++)
    m->state_after[byte] = (uint16_t)(kind_of(byte) * m->width);
}

static int32_t find_state(tn_matcher *m, const int32_t *list, int32_t length) {
  size_t known = m->states.count;
  uint64_t number;
  if (!tn_strings_intern(&m->states, list, (size_t)length * sizeof *list, &number))
    return TN_MATCHER_FAILED;
  int32_t state = ((int32_t)number - 1) * m->width;
  for (int32_t k = 1; number > known && k < m->width; k++) m->table[state + k] = TN_NOT_WORKED_OUT;
  m->table[state] = list[0] >= AFTER_MATCH;
  return state;
}

// Leaves only the states in which a match starts.
static bool start_afresh(tn_matcher *m) {
  tn_strings_release(&m->states);
  m->restarts++;
  for (int32_t before = 0; before < TN_SIDE_KINDS; before++)
    if (find_state(m, (int32_t[]){before, 0}, 2) < 0) return false;
  return true;
}

static void reach(tn_matcher *m, int32_t *count, int64_t step) {
  if (step < 0 || step > m->count || m->visits[step] == m->pass) return;
  m->visits[step] = m->pass;
  m->pending[(*count)++] = (int32_t)step;
}

// Fills the list with the state that follows, and returns its length.
static int32_t follow(tn_matcher *m, int32_t state, int byte) {
  tn_string held = tn_strings_get(&m->states, (uint64_t)(state / m->width) + 1);
  memcpy(m->list, held.bytes, held.size);
  int context = tn_context_bit(m->list[0] % AFTER_MATCH, kind_of(byte));
  int32_t count = 0, length = 1;
  m->pass++;
  for (size_t k = 1; k < held.size / sizeof *m->list; k++) reach(m, &count, m->list[k]);
  m->list[0] = kind_of(byte);
  while (count > 0) {
    int64_t at = m->pending[--count];
    if (at == m->count) {
      m->list[0] += AFTER_MATCH;
      continue;
    }
    tn_automaton_step step = m->steps[at];
    if (step.kind == TN_STEP_BYTE && byte >= step.low && byte <= step.high)
      m->list[length++] = (int32_t)at + 1;
    if (step.kind == TN_STEP_FORK || step.kind == TN_STEP_JUMP) reach(m, &count, at + step.operand);
    if (step.kind == TN_STEP_FORK || (step.kind == TN_STEP_ASSERT && step.operand & context))
      reach(m, &count, at + 1);
  }
  return length;
}

int32_t tn_matcher_work_out(tn_matcher *m, int32_t state, int byte) {
  if (tn_is_set(m->cancelled)) return TN_MATCHER_FAILED;
  int32_t *transition = &m->table[state + m->classes[byte]], length = follow(m, state, byte);
  if (length == 1) return *transition = m->list[0] >= AFTER_MATCH ? TN_LAST_MATCH : TN_NO_MATCH;
  if (m->states.count < MOST_STATES && tn_strings_bytes(&m->states) < MOST_STATE_BYTES)
    return *transition = find_state(m, m->list, length);
  return start_afresh(m) ? find_state(m, m->list, length) : TN_MATCHER_FAILED;
}

tenon_status tn_matcher_open(tn_matcher *m, const tn_builtin_call *call,
                             const tn_automaton_step *steps, int64_t count) {
  const tn_allocator *allocator = call->strings->allocator;
  *m = (tn_matcher){steps, (int32_t)count, call->cancelled, .states.allocator = allocator};
  if (count >= INT32_MAX) return tn_misfit(call);
  find_classes(m);
  size_t room = (size_t)count + 2, words = (2 * room) + ((size_t)m->width * MOST_STATES);
  size_t bytes = (room * sizeof *m->visits) + (words * sizeof *m->table);
  TN_CHECK(tn_block_reserve(allocator, &m->memory, (int64_t)bytes, 0, call->error));
  m->visits = memset(m->memory.data, 0, room * sizeof *m->visits);
  m->list = (int32_t *)(m->visits + room);
  m->pending = m->list + room;
  m->table = m->pending + room;
  return start_afresh(m) ? TENON_OK : TN_FAIL_NO_MEMORY(call->error);
}

void tn_matcher_close(tn_matcher *m) {
  tn_strings_release(&m->states);
  tn_block_release(m->states.allocator, &m->memory);
}
