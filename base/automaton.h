// base/automaton.h: a regular expression over bytes, as the importer hands it to the runtime.
//
// It is Thompson's nondeterministic automaton, as a list of steps. A text matches if some way from
// the first step reads all of it and arrives just past the last.
#ifndef TENON_BASE_AUTOMATON_H
#define TENON_BASE_AUTOMATON_H

#include <stdint.h>

enum {
  TN_STEP_BYTE,    // Reads a byte from `low` to `high`.
  TN_STEP_JUMP,    // Goes on `operand` steps further.
  TN_STEP_FORK,    // Goes on both there and at the next step.
  TN_STEP_ASSERT,  // Goes on if `operand` has the tn_context_bit() of this place in the text.
};

typedef struct __attribute__((packed)) tn_automaton_step {
  uint16_t kind;
  uint8_t low, high;
  int32_t operand;
} tn_automaton_step;

// What lies on one side of a place. A word has ASCII's letters, digits and underscores.
enum { TN_AT_EDGE, TN_AT_NEWLINE, TN_AT_WORD, TN_AT_OTHER, TN_SIDE_KINDS };

static inline int tn_context_bit(int before, int after) {
  return 1 << ((before * TN_SIDE_KINDS) + after);
}

#endif
