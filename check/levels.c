// Each level is compiled and run in a process of its own, so that a kernel which crashes or never
// ends is a finding like any other. The parent makes the truth meanwhile.
#include "check/levels.h"

#include <string.h>

#include "check/flow.h"
#include "codegen/codegen.h"
#include "driver/driver.h"
#include "ir/winograd.h"

enum { THREADS = 2 };  // Enough to split every kernel's tasks.

tn_codegen_options tn_codegen_after(const tn_examination *e, const tn_pass_context *passes) {
  tn_target target =
      tn_choose_targets(e->scratch, &(tn_compile_options){.tune = e->options->tune}).items[0];
  return (tn_codegen_options){target, passes->level, passes->planner, e->cache,
                              .observed = passes->keeps_values_dense};
}

tn_pass_context tn_prepare_passes(const tn_examination *e, int level, int64_t limit) {
  tn_graph *graph = tn_load_graph(e->scratch, e->options->model, &e->options->import);
  graph->strings = e->graph->strings;
  tn_pass_context passes = {graph, level, .verify = true, .limited = true, .limit = limit};
  passes.planner =
      tn_planner_create(graph, tn_codegen_after(e, &passes).target.machine, e->options->plan);
  return passes;
}

// The artifact is this compiler's own, so only a lack of memory is not Tenon's fault.
static void demand(const tn_examination *e, tenon_status status, const tenon_error *error) {
  if (status != TENON_OK)
    tn_raise(e->graph->diag, status == TENON_NO_MEMORY ? TN_NO_MEMORY : TN_INTERNAL, "%s",
             error->message);
}

tenon_model *tn_compile_graph(const tn_examination *e, const tn_pass_context *passes) {
  tn_codegen_options options = tn_codegen_after(e, passes);
  size_t size;
  const void *artifact = tn_codegen_to_memory(passes->graph, &options, &size);
  tenon_model *model;
  tenon_error error;
  tenon_model_options in_place = {sizeof in_place, .flags = TENON_ASSUME_INTACT};
  demand(e, tenon_model_open_memory(artifact, size, &in_place, &model, &error), &error);
  return model;
}

// Fresh memory is filled, so that an element which no kernel writes is wrong every time.
static void *allocate_filled(void *state, size_t size) {
  (void)state;
  void *memory = tn_allocate_raw(NULL, 1, size);
  return memory ? memset(memory, 0xfe, size) : NULL;
}

static void release_filled(void *state, void *memory) {
  (void)state;
  tn_release(NULL, memory);
}

tn_outcome tn_run_model(const tn_examination *e, const tenon_model *model, int row,
                        tn_observer *observer, void *state) {
  const tn_graph *graph = e->graph;
  const tn_problem *problem = &e->maker.cases.items[row].problem;
  tenon_context *context;
  tenon_error error;
  tenon_context_options options = {
      sizeof options, .threads = THREADS,
      .allocator = &(tenon_allocator){allocate_filled, release_filled, NULL}};
  demand(e, tenon_context_create(model, &options, &context, &error), &error);
  for (int k = 0; k < graph->libraries.count; k++)
    demand(e, tenon_context_load_library(context, graph->libraries.items[k], &error), &error);
  tenon_context_set_seed(context, problem->seed);
  tn_observe(context, observer, state);
  tenon_status status = TENON_OK;
  for (int k = 0; k < graph->inputs.count && status == TENON_OK; k++) {
    const tn_tensor *fallback = graph->inputs.items[k].fallback;
    if (!fallback || fallback->data != problem->inputs[k].data)
      status = tn_bind_part(context, k, &problem->inputs[k], graph->strings, &error);
  }

  if (status == TENON_OK) status = tenon_run(context, &error);
  if (status == TENON_OK) status = tn_copy_presents(context, &error);

  tn_outcome outcome = {.trace = tn_trace_create(e->scratch)};
  if (status == TENON_INVALID_ARGUMENT) {
    outcome.refusal = tn_arena_format(e->scratch, "%s", error.message);
  } else {
    demand(e, status, &error);
  }
  for (int k = 0; status == TENON_OK && k < graph->outputs.count; k++) {
    tn_tensor output = tn_renumber(e->scratch, graph->strings, tn_context_strings(context),
                                   tn_output_part(context, k));
    tn_trace_add_copy(outcome.trace, k, &output);
  }
  tenon_context_destroy(context);
  return outcome;
}

// ---- In and out of a child

enum { OUTPUT, REFUSAL, END_OF_ROW };

typedef struct attempt {
  tn_examination *e;
  int level;
  int64_t limit;
  bool compiled;
  int first_row;
  int end_row;
  tn_child child;
} attempt;

static void run_rows(tn_child *child, void *argument) {
  const attempt *a = argument;
  tn_pass_context passes = tn_prepare_passes(a->e, a->level, a->limit);
  tn_run_pipeline(&passes);
  const tenon_model *model = a->compiled ? tn_compile_graph(a->e, &passes) : NULL;
  for (int row = a->first_row; row < a->end_row; row++) {
    tn_problem problem = a->e->maker.cases.items[row].problem;
    problem.graph = passes.graph;
    tn_outcome outcome =
        model ? tn_run_model(a->e, model, row, NULL, NULL)
              : tn_run_reference(a->e->scratch, &problem, (tn_evaluation){0}).outcome;
    if (outcome.failure) tn_raise(passes.graph->diag, TN_INTERNAL, "%s", outcome.failure);
    if (outcome.refusal) tn_child_send(child, &(tn_message){REFUSAL, .text = outcome.refusal});
    for (int k = 0; k < outcome.trace->points.count; k++)
      tn_child_send(child,
                    &(tn_message){OUTPUT, k, .tensor = outcome.trace->points.items[k].tensor});
    tn_child_send(child, &(tn_message){.tag = END_OF_ROW});
  }
}

static void start(attempt *a) {
  const tn_examination *e = a->e;
  a->child =
      (tn_child){tn_arena_child(e->scratch), e->graph->strings, .seconds = e->options->seconds};
  tn_child_start(&a->child, run_rows, a);
}

// Fills the findings of the attempt's rows, from findings[0].
static void finish(attempt *a, tn_finding *findings) {
  tn_arena *arena = a->child.arena;
  tn_child_result result = tn_child_finish(&a->child);
  const tn_message *message = result.messages.items;
  int left = result.messages.count;
  for (int row = a->first_row; row < a->end_row; row++, findings++) {
    tn_outcome outcome = {.trace = tn_trace_create(arena)};
    for (; left > 0 && message->tag != END_OF_ROW; left--, message++) {
      if (message->tag == REFUSAL) outcome.refusal = message->text;
      if (message->tag == OUTPUT) tn_trace_add(outcome.trace, message->key, &message->tensor);
    }
    if (left < 0) {
      *findings = tn_not_run();
      continue;
    }
    if (left-- == 0) {
      outcome.failure = result.failure;
    } else {
      message++;
    }
    *findings = tn_judge_row(a->e, row, &outcome);
  }
  tn_arena_destroy(arena);
}

bool tn_try_level(tn_examination *e, int level, int64_t limit, bool compiled, int row) {
  attempt a = {e, level, limit, compiled, row, .end_row = row + 1};
  tn_finding finding = {0};
  start(&a);
  finish(&a, &finding);
  if (finding.verdict != TN_ILL_CONDITIONED) return finding.verdict == TN_MISMATCH;
  tn_replay replay = tn_replay_level(e, level, limit, compiled, row);
  return replay.graph_is_wrong || replay.kernel_is_wrong;
}

// ---- The columns

static void allow_for_winograd(tn_examination *e) {
  tn_node_list nodes = tn_all_nodes(e->scratch, e->graph);
  bool suits = false;
  for (int n = 0; n < nodes.count; n++) suits |= tn_suits_winograd(nodes.items[n]);
  for (int row = 0; suits && row < e->maker.cases.count; row++)
    tn_oracle_allow_winograd(tn_oracle_of(e, row));
}

// Amplified rounding could hide a fault in all that follows it, so such a case is replayed.
static void look_behind_rounding(tn_examination *e, int level, tn_finding *findings) {
  const tn_case *cases = e->maker.cases.items;
  int row = -1;
  for (int k = 0; k < e->maker.cases.count; k++) {
    if (findings[k].verdict == TN_MISMATCH) return;
    if (findings[k].verdict != TN_ILL_CONDITIONED) continue;
    if (row < 0 || tn_shows_more(&cases[k], &cases[row])) row = k;
  }
  if (row < 0) return;
  tn_replay replay = tn_replay_level(e, level, TN_ALL_REWRITES, true, row);
  if (!replay.graph_is_wrong && !replay.kernel_is_wrong) return;
  findings[row].verdict = TN_MISMATCH;
  findings[row].reason =
      tn_arena_format(e->arena, "on the reference's operands, %s", replay.reason);
}

void tn_examine_levels(tn_examination *e) {
  static const char *const names[] = {"-O0", "-O1", "-O2", "-O3"};
  const char *only = e->options->only_level;
  attempt *attempts = TN_NEW_ARRAY(e->scratch, attempt, TN_MAX_LEVEL + 1);
  int count = 0, rows = e->maker.cases.count;
  for (int level = 0; level <= TN_MAX_LEVEL; level++)
    if (!only || !strcmp(only, names[level]))
      attempts[count++] = (attempt){e, level, TN_ALL_REWRITES, true, .end_row = rows};
  // One level ahead, and no more: each holds a copy of the weights.
  start(&attempts[0]);
  for (int row = 0; row < rows; row++) {
    tn_show_progress(e, "truth", (double)row / rows);
    tn_oracle_of(e, row);
  }
  for (int k = 0; k < count; k++) {
    int level = attempts[k].level;
    tn_show_progress(e, "levels", (double)k / count);
    if (k + 1 < count) start(&attempts[k + 1]);
    if (level == tn_pass_named("winograd")->level) allow_for_winograd(e);
    tn_finding *findings = tn_add_column(e, names[level]);
    finish(&attempts[k], findings);
    look_behind_rounding(e, level, findings);
  }
}

// ---- The error along the graph

typedef struct tracing {
  tn_examination *e;
  int row;
  int level;
  tn_trace *trace;
} tracing;

static void record(void *trace, int value, const tn_tensor *tensor) {
  if (tensor->dtype != TN_STRING) tn_trace_add_copy(trace, value, tensor);
}

static void trace_kernels(tn_child *child, void *argument) {
  const tracing *t = argument;
  tn_pass_context passes = tn_prepare_passes(t->e, t->level, TN_ALL_REWRITES);
  passes.keeps_values_dense = true;
  tn_run_pipeline(&passes);
  tn_run_model(t->e, tn_compile_graph(t->e, &passes), t->row, record, t->trace);
  const tn_trace *matched = tn_trace_as_matched(t->e, passes.graph, t->trace);
  for (int k = 0; k < matched->points.count; k++) {
    const tn_point *point = &matched->points.items[k];
    tn_child_send(child, &(tn_message){OUTPUT, point->key, .tensor = point->tensor});
  }
}

void tn_trace_level(tn_examination *e, int row, int column) {
  tn_child *child = TN_NEW(e->scratch, tn_child);
  *child = (tn_child){e->scratch, e->graph->strings, .seconds = e->options->seconds};
  tracing t = {e, row, tn_level_of(e, column), tn_trace_create(e->scratch)};
  tn_child_start(child, trace_kernels, &t);
  tn_child_result result = tn_child_finish(child);
  for (int k = 0; k < result.messages.count; k++)
    tn_trace_add(t.trace, result.messages.items[k].key, &result.messages.items[k].tensor);
  tn_add_error_steps(e, &e->maker.cases.items[row].problem, t.trace);
}
