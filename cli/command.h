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
  TN_EXIT_INCONCLUSIVE,
} tn_exit;

typedef TN_LIST(const char *) tn_words;

typedef TN_LIST(tn_dim_bound) tn_dim_bounds;

typedef struct tn_request {
  const char *model;
  tn_words inputs;  // [NAME=]FILE or NAME=LITERAL
  tn_compile_options compile;
  const char *compile_flag;  // One of tn_compile_flags that is given, or NULL.
  tn_dim_bounds dims;
  tn_dim_bounds sizes;  // Of --at.
  TN_LIST(tn_input_setting) settings;
  const char *output;
  const char *object_name;
  const char *passes;
  tn_words external_passes;
  const char *expect;
  const char *against;
  const char *transform;
  const char *engine;
  const char *steps;
  const char *op_types, *skipped_op_types, *dtypes, *opsets, *mutate;  // What `fuzz` aims at.
  tn_words known;
  const char *reduce;
  const char *report;
  const char *drawing;
  const char *trace;
  const char *plans;
  const char *measuring_flag;  // One that only means something with --measure, or NULL.
  tn_emit_kind emit;
  uint64_t seed;
  int64_t size;
  int threads;  // 0 where not given,
  int runs;     // like those that follow.
  int seconds;
  int budget;
  int count;
  int nodes;
  int jobs;
  int stop_after;
  bool has_level;
  bool has_emit;  // Of a stage as text.
  bool emits_object;
  bool has_seed;
  bool has_size;
  bool measures;
  bool assumes_intact;
  bool as_pb;
  bool profile;
  bool randomizes_weights;
  bool only_generates;
  bool dumps;
  bool tests;
  bool json;
  bool help;
} tn_request;

struct tn_parser;

typedef struct tn_command {
  const char *name;
  const char *operands;
  const char *summary;
  const char *flags;  // The names of those that it takes, each between spaces.
  enum { TN_NO_OPERAND, TN_ONE_MODEL, TN_MODEL_AND_INPUTS, TN_FILES } takes;
  bool writes_folder;  // -o names a folder of outputs, and not a file.
  tn_exit (*run)(tn_arena *arena, const tn_request *request);
  const char *details;  // A paragraph for its help.
  struct {
    const char *words;  // After the command's name.
    const char *purpose;
  } examples[4];
} tn_command;

typedef struct tn_commands {
  const tn_command *items;
  int count;
} tn_commands;

extern const tn_commands tn_all_commands;
// Those that mean nothing for an artifact, each between spaces.
extern const char tn_compile_flags[];
extern const char tn_measuring_flags[];  // Likewise those that `compile` takes for --measure.

typedef struct tn_flag {
  const char *name;
  // What the help calls it; NULL for a switch. The shell completes choices such as "npy|pb", and
  // paths where it has FILE, PATH, DIR or a suffix.
  const char *value;
  const char *help;
  void (*apply)(struct tn_parser *p, const char *value);
} tn_flag;

// The command's flags, in the order of the table: the one after `flag`, or the first after NULL.
const tn_flag *tn_next_flag(const tn_command *command, const tn_flag *flag);

// `words` are what follows the command's name.
tn_request tn_parse_request(tn_arena *arena, const tn_command *command, char **words, int count);

tn_exit tn_command_compile(tn_arena *arena, const tn_request *request);
tn_exit tn_command_run(tn_arena *arena, const tn_request *request);
tn_exit tn_command_bench(tn_arena *arena, const tn_request *request);
tn_exit tn_command_inspect(tn_arena *arena, const tn_request *request);
tn_exit tn_command_check(tn_arena *arena, const tn_request *request);
tn_exit tn_command_fuzz(tn_arena *arena, const tn_request *request);
tn_exit tn_command_opt(tn_arena *arena, const tn_request *request);

// To -o, or else to standard output.
void tn_deliver_text(const tn_request *request, const tn_text *text);

#endif
