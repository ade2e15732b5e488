// cli/inputs.h: the files and literals of a command line, matched to a model's inputs.
#ifndef TENON_CLI_INPUTS_H
#define TENON_CLI_INPUTS_H

#include "base/values/datum.h"
#include "base/values/intern.h"
#include "cli/command.h"

typedef struct tn_input {
  const char *name;
  tn_datum declared;  // Without data; a symbolic extent is -1.
  bool has_default;
  const tn_datum *value;  // NULL until it is given.
} tn_input;

typedef TN_LIST(tn_input) tn_inputs;

static inline bool tn_input_is_required(const tn_input *input) {
  return !input->has_default && !input->declared.is_optional;
}

// Sets the value of each input that `words` give. Whether it fits is for the model to say.
void tn_read_inputs(tn_arena *arena, tn_strings *strings, tn_words words, tn_inputs inputs);

tn_example tn_example_of(const char *input, const tn_tensor *tensor);
// The shapes of the tensors that have a value, as --like would give them.
tn_examples tn_examples_of(tn_arena *arena, tn_inputs inputs);

#endif
