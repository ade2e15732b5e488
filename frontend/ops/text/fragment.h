// frontend/ops/text/fragment.h: pieces of the automaton of base/automaton.h.
//
// Jumps are relative, so a fragment means the same wherever it is copied.
#ifndef TENON_FRONTEND_OPS_TEXT_FRAGMENT_H
#define TENON_FRONTEND_OPS_TEXT_FRAGMENT_H

#include <stdbool.h>

#include "base/arena.h"
#include "base/automaton.h"

typedef TN_LIST(tn_automaton_step) tn_fragment;
typedef TN_LIST(tn_fragment) tn_choices;

static inline void tn_add_step(tn_arena *arena, tn_fragment *to, int kind, int32_t operand) {
  TN_PUSH(arena, *to, (tn_automaton_step){(uint16_t)kind, .operand = operand});
}

static inline void tn_add_fragment(tn_arena *arena, tn_fragment *to, tn_fragment fragment) {
  for (int k = 0; k < fragment.count; k++) TN_PUSH(arena, *to, fragment.items[k]);
}

// Matches what any of them does, and so nothing if there are none.
static inline tn_fragment tn_any_of(tn_arena *arena, tn_choices choices) {
  tn_fragment any = {0};
  if (!choices.count) tn_add_step(arena, &any, TN_STEP_ASSERT, 0);
  int end = 2 * (choices.count - 1);
  for (int k = 0; k < choices.count; k++) end += choices.items[k].count;
  for (int k = 0; k < choices.count; k++) {
    bool has_next = k + 1 < choices.count;
    if (has_next) tn_add_step(arena, &any, TN_STEP_FORK, choices.items[k].count + 2);
    tn_add_fragment(arena, &any, choices.items[k]);
    if (has_next) tn_add_step(arena, &any, TN_STEP_JUMP, end - any.count);
  }
  return any;
}

#endif
