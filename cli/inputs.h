// cli/inputs.h: the files and literals of a command line, matched to a model's inputs.
#ifndef TENON_CLI_INPUTS_H
#define TENON_CLI_INPUTS_H

#include "cli/command.h"

typedef struct tn_input {
  const char *name;
  tn_tensor declared;  // Without data; a symbolic extent is -1.
  bool has_default;
  const tn_tensor *value;  // NULL until it is given.
} tn_input;

typedef TN_LIST(tn_input) tn_inputs;

// Sets the value of each input that `words` give. Whether it fits is for the model to say.
void tn_read_inputs(tn_arena *arena, tn_words words, tn_inputs inputs);

#endif
