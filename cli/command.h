// cli/command.h: the commands, and what the command line asks of them.
//
// A command raises on its arena's diag to refuse, and otherwise returns the exit status.
#ifndef TENON_CLI_COMMAND_H
#define TENON_CLI_COMMAND_H

#include <stdio.h>

#include "driver/driver.h"

typedef enum tn_exit {
  TN_EXIT_SUCCESS,
  TN_EXIT_MISMATCH,
  TN_EXIT_REFUSED,
  TN_EXIT_FAULT,
} tn_exit;

typedef TN_LIST(const char *) tn_words;

typedef struct tn_request {
  const char *model;
  tn_words inputs;  // [NAME=]FILE or NAME=LITERAL
  tn_compile_options compile;
  TN_LIST(tn_dim_bound) dims;
  TN_LIST(tn_input_setting) settings;
  const char *output;
  const char *passes;
  tn_emit emit;
  uint64_t seed;
  int64_t size;
  int threads;  // 0 where not given,
  int runs;     // likewise.
  bool has_level;
  bool has_emit;
  bool has_seed;
  bool as_pb;
  bool profile;
  bool json;
  bool help;
} tn_request;

typedef struct tn_command {
  const char *name;
  const char *operands;
  const char *summary;
  const char *flags;  // The names of those that it takes, each between spaces.
  bool takes_inputs;
  tn_exit (*run)(tn_arena *arena, const tn_request *request);
} tn_command;

// `words` are what follows the command's name.
tn_request tn_parse_request(tn_arena *arena, const tn_command *command, char **words, int count);
void tn_print_command_help(const tn_command *command);

tn_exit tn_command_compile(tn_arena *arena, const tn_request *request);
tn_exit tn_command_run(tn_arena *arena, const tn_request *request);
tn_exit tn_command_bench(tn_arena *arena, const tn_request *request);
tn_exit tn_command_check(tn_arena *arena, const tn_request *request);
tn_exit tn_command_opt(tn_arena *arena, const tn_request *request);

#endif
