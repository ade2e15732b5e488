// cli/flags.c: the command line to a request. A flag is one row, which also holds its help.
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text/suggest.h"
#include "cli/command.h"
#include "cli/convert.h"
#include "cli/formats/json.h"

enum {
  MAX_THREADS = 1024,
  MAX_RUNS = 100000000,
  MAX_SECONDS = 10000000,
  MAX_GENERATED_NODES = 2000
};

typedef struct tn_parser {
  tn_arena *arena;
  tn_request request;
  const tn_flag *flag;  // The one being applied.
} parser;

static _Noreturn void refuse(const parser *p, const char *value, const char *expected) {
  tn_raise(tn_arena_diag(p->arena), TN_INVALID, "%s takes %s, not '%s'", p->flag->name, expected,
           value);
}

static uint64_t parse_number(const parser *p, const char *value, uint64_t low, uint64_t high) {
  char *end;
  errno = 0;
  uint64_t number = strtoull(value, &end, 10);
  if (!isdigit((unsigned char)*value) || *end || errno || number < low || number > high)
    refuse(p, value, tn_arena_format(p->arena, "a number from %" PRIu64 " to %" PRIu64, low, high));
  return number;
}

static int64_t parse_extent(const parser *p, const char *value) {
  return (int64_t)parse_number(p, value, 0, TN_MAX_EXTENT);
}

// The value's place among the flag's choices, which read "a|b|c".
static int parse_choice(const parser *p, const char *value) {
  const char *choice = p->flag->value;
  for (int k = 0; *choice; k++) {
    size_t length = strcspn(choice, "|");
    if (length == strlen(value) && memcmp(choice, value, length) == 0) return k;
    choice += length + (choice[length] == '|');
  }
  refuse(p, value, p->flag->value);
}

static void add_bound(parser *p, const char *value, tn_dim_bounds *bounds) {
  const char *equals = strrchr(value, '=');  // A name may hold one too.
  if (!equals || equals == value) refuse(p, value, p->flag->value);
  const char *name = tn_arena_format(p->arena, "%.*s", (int)(equals - value), value);
  char *low = tn_arena_format(p->arena, "%s", equals + 1);
  char *dots = strstr(low, "..");
  if (dots) *dots = '\0';
  tn_range range = {parse_extent(p, low), parse_extent(p, dots ? dots + 2 : low)};
  if (range.low > range.high) refuse(p, value, "a range that starts at its lower end");
  for (int k = 0; k < bounds->count; k++) {
    if (strcmp(bounds->items[k].name, name) == 0)
      tn_raise(tn_arena_diag(p->arena), TN_INVALID, "%s gives '%s' twice", p->flag->name, name);
  }
  TN_PUSH(p->arena, *bounds, (tn_dim_bound){name, range});
}

static void set_dim(parser *p, const char *value) {
  add_bound(p, value, &p->request.dims);
}

static void set_at(parser *p, const char *value) {
  add_bound(p, value, &p->request.sizes);
}

static void set_size(parser *p, const char *value) {
  p->request.size = parse_extent(p, value);
  p->request.has_size = true;
}

// Adds a setting for the input whose name is all of `value` before `equals`.
static tn_input_setting *add_setting(parser *p, const char *value, const char *equals) {
  if (!equals || equals == value) refuse(p, value, p->flag->value);
  const char *input = tn_arena_format(p->arena, "%.*s", (int)(equals - value), value);
  for (int k = 0; k < p->request.settings.count; k++) {
    if (strcmp(p->request.settings.items[k].input, input) == 0)
      tn_raise(tn_arena_diag(p->arena), TN_INVALID, "'%s' has more than one --shape or --const",
               input);
  }
  TN_PUSH(p->arena, p->request.settings, (tn_input_setting){.input = input});
  return &p->request.settings.items[p->request.settings.count - 1];
}

static tn_axis_setting parse_axis(const parser *p, char *word) {
  word += strspn(word, " ");
  for (char *end = word + strlen(word); end > word && end[-1] == ' '; end--) end[-1] = '\0';
  if (strcmp(word, "-1") == 0) return (tn_axis_setting){.name = "?"};
  if (word[strspn(word, "0123456789+-.")]) return (tn_axis_setting){.name = word};
  return (tn_axis_setting){.size = parse_extent(p, word)};
}

static void set_shape(parser *p, const char *value) {
  const char *equals = strrchr(value, '=');  // An input's name may hold one too.
  tn_input_setting *setting = add_setting(p, value, equals);
  char *axes = tn_arena_format(p->arena, "%s", equals + 1);
  if (!*axes) return;
  while (axes) {
    if (setting->rank == TN_MAX_RANK)
      refuse(p, value, tn_arena_format(p->arena, "at most %d axes", TN_MAX_RANK));
    setting->axes[setting->rank++] = parse_axis(p, strsep(&axes, ","));
  }
}

static void set_like(parser *p, const char *value) {
  const char *equals = strrchr(value, '=');
  if (!equals || equals == value) refuse(p, value, p->flag->value);
  tn_example example = {.input = tn_arena_format(p->arena, "%.*s", (int)(equals - value), value)};
  for (char *sizes = equals[1] ? tn_arena_format(p->arena, "%s", equals + 1) : NULL; sizes;) {
    if (example.rank == TN_MAX_RANK)
      refuse(p, value, tn_arena_format(p->arena, "at most %d axes", TN_MAX_RANK));
    example.shape[example.rank++] = parse_extent(p, strsep(&sizes, ","));
  }
  TN_PUSH(p->arena, p->request.compile.import.examples, example);
}

static tn_tensor read_constant(tn_graph *graph, const tn_input_setting *setting,
                               const tn_tensor *declared) {
  tn_input input = {.name = setting->input, .declared.data = *declared};
  const char *word = setting->source;
  tn_read_inputs(graph->arena, graph->strings, (tn_words){&word, 1, 1}, (tn_inputs){&input, 1, 1});
  tn_convert_inputs(graph->arena, (tn_inputs){&input, 1, 1});
  return input.value->data;
}

// Names, paths and literals may all hold '='. It is the first one that a value follows.
static const char *find_value(parser *p, const char *word) {
  for (const char *equals = word; (equals = strchr(equals, '=')); equals++)
    if (access(equals + 1, F_OK) == 0 || tn_parse_literal(p->arena, equals + 1)) return equals;
  return strchr(word, '=');
}

static void set_const(parser *p, const char *value) {
  tn_input_setting *setting = add_setting(p, value, find_value(p, value));
  setting->read_value = read_constant;
  setting->source = value;
}

static void add_cache(parser *p, const char *value) {
  tn_import_options *import = &p->request.compile.import;
  if (strcmp(value, "auto") == 0 || strcmp(value, "float16") == 0 || strcmp(value, "none") == 0) {
    import->finds_kv_caches = strcmp(value, "none") != 0;
    import->narrows_kv_caches = strcmp(value, "float16") == 0;
    return;
  }
  char *present = tn_arena_format(p->arena, "%s", value);
  const char *past = strsep(&present, "=");
  if (!*past || !present || !*present) refuse(p, value, p->flag->value);
  TN_PUSH(p->arena, import->kv_caches, (tn_kv_cache_pair){past, present});
}

static void add_padding(parser *p, const char *value) {
  TN_PUSH(p->arena, p->request.compile.import.paddings, value);
}

static void keep_output(parser *p, const char *value) {
  TN_PUSH(p->arena, p->request.compile.import.kept_outputs, value);
}

static void keep_float(parser *p, const char *value) {
  TN_PUSH(p->arena, p->request.compile.import.lowering.float_nodes, value);
}

static void add_pass(parser *p, const char *value) {
  TN_PUSH(p->arena, p->request.external_passes, value);
}

static void add_operators(parser *p, const char *value) {
  TN_PUSH(p->arena, p->request.compile.import.custom.declarations, value);
}

static void add_data_file(parser *p, const char *value) {
  const char *equals = find_value(p, value);
  if (!equals || equals == value) refuse(p, value, p->flag->value);
  tn_data_file file = {tn_arena_format(p->arena, "%.*s", (int)(equals - value), value), equals + 1};
  TN_PUSH(p->arena, p->request.compile.import.data.files, file);
}

static void add_library(parser *p, const char *value) {
  TN_PUSH(p->arena, p->request.compile.import.custom.libraries, value);
}

static void add_known(parser *p, const char *value) {
  TN_PUSH(p->arena, p->request.known, value);
}

static void set_level(parser *p, const char *value) {
  p->request.compile.level = (int)parse_number(p, value, 0, TN_MAX_LEVEL);
  p->request.has_level = true;
}

static void set_emit(parser *p, const char *value) {
  p->request.emits_object = strcmp(value, "obj") == 0;
  p->request.has_emit = !p->request.emits_object;
  if (p->request.has_emit) p->request.emit = (tn_emit_kind)parse_choice(p, value);
}

static void set_seed(parser *p, const char *value) {
  p->request.seed = parse_number(p, value, 0, UINT64_MAX);
  p->request.has_seed = true;
}

#define SETTER(name, field, expression)            \
  static void name(parser *p, const char *value) { \
    (void)value;                                   \
    p->request.field = (expression);               \
  }
SETTER(set_output, output, value)
SETTER(set_name, object_name, value)
SETTER(set_target, compile.target, value)
SETTER(set_tune, compile.tune, value)
SETTER(set_plan, compile.plan, value)
SETTER(set_verify, compile.verify, true)
SETTER(set_freeze, compile.import.freezes_defaults, true)
SETTER(set_flush, compile.import.flushes_subnormals, true)
SETTER(set_data_folder, compile.import.data.folder, value)
SETTER(set_draw, drawing, value)
SETTER(set_trace, trace, value)
SETTER(set_precision, compile.import.lowering.precision, (tn_precision)parse_choice(p, value))
SETTER(set_format, as_pb, parse_choice(p, value) == 1)
SETTER(set_intact, assumes_intact, true)
SETTER(set_threads, threads, (int)parse_number(p, value, 1, MAX_THREADS))
SETTER(set_runs, runs, (int)parse_number(p, value, 1, MAX_RUNS))
SETTER(set_measure, measures, true)
SETTER(set_plans, plans, value)
SETTER(set_passes, passes, value)
SETTER(set_profile, profile, true)
SETTER(set_checked, compile.checked, true)
SETTER(set_expect, expect, value)
SETTER(set_against, against, value)
SETTER(set_transform, transform, value)
SETTER(set_engine, engine, value)
SETTER(set_steps, steps, value)
SETTER(set_ops, op_types, value)
SETTER(set_skip_ops, skipped_op_types, value)
SETTER(set_types, dtypes, value)
SETTER(set_opset, opsets, value)
SETTER(set_mutate, mutate, value)
SETTER(set_budget, budget, (int)parse_number(p, value, 1, MAX_SECONDS))
SETTER(set_reduce, reduce, value)
SETTER(set_report, report, value)
SETTER(set_randomize, randomizes_weights, true)
SETTER(set_timeout, seconds, (int)parse_number(p, value, 1, MAX_SECONDS))
SETTER(set_count, count, (int)parse_number(p, value, 1, MAX_RUNS))
SETTER(set_nodes, nodes, (int)parse_number(p, value, 1, MAX_GENERATED_NODES))
SETTER(set_jobs, jobs, (int)parse_number(p, value, 1, MAX_THREADS))
SETTER(set_stop_after, stop_after, (int)parse_number(p, value, 1, MAX_RUNS))
SETTER(set_generate, only_generates, true)
SETTER(set_dump, dumps, true)
SETTER(set_test, tests, true)
SETTER(set_json, json, true)
SETTER(set_help, help, true)
#undef SETTER

static const tn_flag flags[] = {
    {"-o", "PATH", "where the result goes", set_output},
    {"-O", "LEVEL", "how far to optimize, from 0 to 3 (default 3)", set_level},
    {"--dim", "NAME=N|NAME=LO..HI", "fix or bound a symbolic dimension; may be repeated", set_dim},
    {"--shape", "INPUT=AXIS,...", "restate an input's axes, each a name, a size or ?", set_shape},
    {"--like", "INPUT=SIZE,...", "take the ranks and the ties that an input of this shape has",
     set_like},
    {"--const", "INPUT=VALUE", "make an input a constant, from a literal or a file", set_const},
    {"--freeze-defaults", NULL, "make each input that has a default that constant", set_freeze},
    {"--flush-subnormals", NULL, "make subnormal weights zero: they are slow to multiply",
     set_flush},
    // In the order of tn_precision.
    {"--precision", "f32|bf16|int8|int4", "round the operands of products by weights (default f32)",
     set_precision},
    {"--keep-float", "NODE", "exempt nodes from --precision; takes a *, and may be repeated",
     keep_float},
    {"--cache", "auto|float16|none|PAST=PRESENT",
     "keep an output as the next run's input; a * in both names pairs many", add_cache},
    {"--padding", "INPUT", "give zeros for the tokens where this mask is 0, and skip their work",
     add_padding},
    {"--keep", "OUTPUT", "compute only this output, or a slice like 'y[:,-1]'; may be repeated",
     keep_output},
    {"--operators", "FILE", "declarations of custom operators; may be repeated", add_operators},
    {"--library", "FILE.so", "where their functions are; may be repeated", add_library},
    {"--data-folder", "DIR", "where external data is (default: beside the model)", set_data_folder},
    {"--data-file", "LOCATION=FILE", "the file for one location of that data; may be repeated",
     add_data_file},
    {"--size", "N", "the size of every other dimension of generated inputs", set_size},
    {"--target", "CPU,...",
     "native (default), x86-64-v2, -v3, -v4, aarch64, or one like x86-64-v4+vnni", set_target},
    {"--tune", "CPU", "plan for this target's vectors and registers", set_tune},
    {"--plan", "WORDS", "force plans that have these words, or draw them with random=SEED",
     set_plan},
    {"--plans", "FILE", "where measured plans are kept (default: MODEL.plans)", set_plans},
    {"--measure", NULL, "time the likeliest plans on this machine, and keep the best", set_measure},
    {"--at", "NAME=N", "measure at this size of a dimension; may be repeated", set_at},
    {"--budget", "SECONDS", "how long to measure (default 60), to probe or to fuzz", set_budget},
    {"--verify", NULL, "verify the IR after every pass", set_verify},
    {"--checked", NULL, "keep the lower levels, and compare with them at run time", set_checked},
    // In the order of tn_emit_kind.
    {"--emit", "graph|plan|loops|llvm|asm|bytecode|obj",
     "print a stage, or write an object and its header", set_emit},
    {"--name", "PREFIX", "what an object's C names start with (default: model)", set_name},
    {"--format", "npy|pb", "the format of the files in -o (default npy)", set_format},
    {"--assume-intact", NULL, "map a .tenon file, and leave its weights unverified", set_intact},
    {"--threads", "N", "default: one for each CPU", set_threads},
    {"--seed", "N", "make random draws repeatable", set_seed},
    {"--runs", "N", "calls to time (default: a second's worth)", set_runs},
    {"--profile", NULL, "also time each kernel", set_profile},
    {"--trace", "FILE.json", "also write the kernels of a few calls as a trace for Perfetto",
     set_trace},
    {"--draw", "FILE.svg", "also draw the graph; with -O, before and after", set_draw},
    {"--pass", "'NAME: CMD {in} {out}'",
     "add a pass on text IR, first or as 'NAME after PASS: ...'; may be repeated", add_pass},
    {"--passes", "A,B,...", "run just these passes, in this order", set_passes},
    {"--dump", NULL, "print the graph after each pass", set_dump},
    {"--test", NULL, "run each FILE as a test of the passes that it names", set_test},
    {"--expect", "DIR", "also compare with the outputs saved there", set_expect},
    {"--against", "FILE", "compare with another model instead, as ONNX or text IR", set_against},
    {"--transform", "'CMD {in} {out}'", "test an optimizer of ONNX or text IR instead",
     set_transform},
    {"--engine", "CMD", "test another runtime instead, through an adapter", set_engine},
    {"--steps", "A,B,...", "what {steps} stands for in that command; they are bisected", set_steps},
    {"--randomize-weights", NULL, "check with random weights in place of the model's",
     set_randomize},
    {"--reduce", "DIR", "on a mismatch, write the smallest model that shows it", set_reduce},
    {"--report", "FILE.html", "also write the result as a page", set_report},
    {"--timeout", "SECONDS", "for each level or command (default 600; 60 in fuzz)", set_timeout},
    {"--count", "N", "models to make (default 100)", set_count},
    {"--nodes", "N", "at least so many in each model (default: from 2 to 14)", set_nodes},
    {"--ops", "A,B,...", "put these operators in the models, often one after another", set_ops},
    {"--skip-ops", "A,B,...", "put none of these in", set_skip_ops},
    {"--types", "A,B,...", "compute on these element types, such as float16,int8", set_types},
    {"--opset", "N[..M]", "of the models (default: 18 and some later ones)", set_opset},
    {"--mutate", "MODEL.onnx", "make the models by changing parts of this one", set_mutate},
    {"--known", "PATH", "go past the findings of this folder or file; may be repeated", add_known},
    {"--jobs", "N", "models at a time (default: one for each CPU)", set_jobs},
    {"--stop-after", "N", "end once so many kinds of fault are found", set_stop_after},
    {"--generate", NULL, "only write the models to -o, as ONNX test folders", set_generate},
    {"--json", NULL, "print one JSON object", set_json},
    {"--help", NULL, "print this", set_help},
};

static bool is_among(const char *names, const tn_flag *flag) {
  char word[32];
  snprintf(word, sizeof word, " %s ", flag->name);
  return strstr(names, word) != NULL;
}

const tn_flag *tn_next_flag(const tn_command *command, const tn_flag *flag) {
  for (flag = flag ? flag + 1 : flags; flag < flags + TN_COUNT_OF(flags); flag++)
    if (flag->apply == set_help || is_among(command->flags, flag)) return flag;
  return NULL;
}

// Sets `*attached` to the value in -O3 or --threads=2, and otherwise to NULL.
static const tn_flag *find_flag(const tn_command *command, const char *word,
                                const char **attached) {
  if (strcmp(word, "-h") == 0) word = "--help";
  size_t length = word[1] == '-' ? strcspn(word, "=") : 2;
  *attached = word[length] ? word + length + (word[1] == '-') : NULL;
  for (const tn_flag *f = NULL; (f = tn_next_flag(command, f));)
    if (strlen(f->name) == length && memcmp(f->name, word, length) == 0) return f;
  return NULL;
}

static _Noreturn void refuse_flag(tn_arena *arena, const tn_command *command, const char *word) {
  const char *typed = tn_arena_format(arena, "%.*s", (int)strcspn(word, "="), word);
  tn_candidates names = {0};
  for (const tn_flag *f = NULL; (f = tn_next_flag(command, f));) TN_PUSH(arena, names, f->name);
  const char *nearest = strcmp(typed, "--output") == 0 && strstr(command->flags, " -o ")
                            ? "-o"
                            : tn_nearest(typed, names);
  if (nearest)
    tn_raise(tn_arena_diag(arena), TN_INVALID, "'%s' has no option %s; did you mean %s?",
             command->name, typed, nearest);
  tn_raise(tn_arena_diag(arena), TN_INVALID, "'%s' has no option %s; see 'tenon %s --help'",
           command->name, typed, command->name);
}

static void add_operand(parser *p, const tn_command *command, const char *word) {
  if (command->takes == TN_NO_OPERAND)
    tn_raise(tn_arena_diag(p->arena), TN_INVALID, "'%s' takes only options, and '%s' is none",
             command->name, word);
  if (!p->request.model) {
    p->request.model = word;
  } else if (command->takes != TN_ONE_MODEL) {
    TN_PUSH(p->arena, p->request.inputs, word);
  } else {
    tn_raise(tn_arena_diag(p->arena), TN_INVALID, "'%s' takes one model, and '%s' is a second",
             command->name, word);
  }
}

tn_request tn_parse_request(tn_arena *arena, const tn_command *command, char **words, int count) {
  tn_diag *diag = tn_arena_diag(arena);
  parser p = {.arena = arena, .request = {.compile.level = TN_MAX_LEVEL, .size = 1}};
  bool flags_ended = false;
  for (int k = 0; k < count; k++) {
    const char *word = words[k];
    if (flags_ended || word[0] != '-' || !word[1]) {
      add_operand(&p, command, word);
      continue;
    }
    flags_ended = strcmp(word, "--") == 0;
    if (flags_ended) continue;

    const char *value;
    p.flag = find_flag(command, word, &value);
    if (!p.flag) refuse_flag(arena, command, word);
    if (value && !p.flag->value) refuse(&p, value, "no value");
    if (!value && p.flag->value) {
      if (++k == count) tn_raise(diag, TN_INVALID, "%s needs %s", word, p.flag->value);
      value = words[k];
    }
    p.flag->apply(&p, value);
    if (is_among(tn_compile_flags, p.flag)) p.request.compile_flag = p.flag->name;
    if (is_among(tn_measuring_flags, p.flag)) p.request.measuring_flag = p.flag->name;
  }
  if (!p.request.model && !p.request.help && command->takes != TN_NO_OPERAND)
    tn_raise(diag, TN_INVALID, "no model is given; usage: tenon %s %s", command->name,
             command->operands);
  tn_import_options *import = &p.request.compile.import;
  import->bounds = p.request.dims.items;
  import->bound_count = p.request.dims.count;
  import->settings = p.request.settings.items;
  import->setting_count = p.request.settings.count;
  return p.request;
}
