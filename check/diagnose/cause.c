// A cause is one line that is the same for every model that shows one fault. It is the first of:
//
//   a failure's message     transformed fails: KeyError at `x = shapes[name]` in fold
//   a behaviour             it skips a rounding to a narrow float
//   the guilty step         Pad_Fusion is wrong
//   what a transform did    transformed is wrong: Relu becomes Clip
//   the reduced operators   default is wrong on Cast Floor
#include <stdlib.h>
#include <string.h>

#include "check/diagnose/tool.h"
#include "check/run/signature.h"
#include "check/run/tool.h"
#include "ir/text/text.h"

static const char *level_of(const tn_examination *e) {
  return e->report.columns.items[e->report.blame.column].name;
}

static const char *failure_of(const tn_examination *e) {
  static const char refusal[] = "it refuses what the reference takes: ";
  const char *reason = tn_blamed_finding(&e->report)->reason;
  bool refuses = !strncmp(reason, refusal, strlen(refusal));
  return tn_arena_format(
      e->arena, "%s %s: %s", level_of(e), refuses ? "refuses" : "fails",
      tn_failure_signature(e->scratch, reason + (refuses ? strlen(refusal) : 0)));
}

// It shows as a wrong value in whatever operator reads the input.
static const char *frozen_default(const tn_examination *e) {
  const tn_graph *other = e->other_graph;
  for (int k = 0; other && k < e->graph->inputs.count; k++) {
    const tn_port *port = &e->graph->inputs.items[k];
    bool is_frozen = port->fallback;
    for (int j = 0; j < other->inputs.count; j++)
      is_frozen &= strcmp(other->inputs.items[j].name, port->name) != 0;
    if (is_frozen) return "it freezes an input that has a default";
  }
  return NULL;
}

const char *tn_cause_in_message(const tn_examination *e) {
  const tn_finding *finding = tn_blamed_finding(&e->report);
  // Each of a command's steps may fail without a word.
  if (finding->key >= 0 || tn_is_silent(finding->reason) || e->options->tool->steps) return NULL;
  return !finding->refused && frozen_default(e) ? frozen_default(e) : failure_of(e);
}

// ---- Operators

static int compare_names(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static int count_of(const tn_draft_graph *graph, const char *op_type) {
  int count = 0;
  for (int n = 0; n < graph->nodes.count; n++)
    count += !strcmp(graph->nodes.items[n].op_type, op_type);
  return count;
}

// Those that `graph` has more of than `other`, each once. Two of them only name a value.
static const char *surplus(tn_arena *arena, const tn_draft_graph *graph,
                           const tn_draft_graph *other) {
  tn_names names = {0};
  for (int n = 0; n < graph->nodes.count; n++) {
    const char *op_type = graph->nodes.items[n].op_type;
    if (strcmp(op_type, "Constant") != 0 && strcmp(op_type, "Identity") != 0 &&
        count_of(graph, op_type) > count_of(other, op_type))
      TN_PUSH(arena, names, op_type);
  }
  if (names.count)
    qsort((void *)names.items, (size_t)names.count, sizeof *names.items, compare_names);
  tn_text text = {.arena = arena};
  for (int k = 0; k < names.count; k++)
    if (!k || strcmp(names.items[k], names.items[k - 1]) != 0)
      tn_text_printf(&text, "%s%s", k ? " " : "", names.items[k]);
  return tn_text_string(&text);
}

static const char *what_was_done(const tn_examination *e, const tn_draft_graph *graph,
                                 const tn_blame *blame) {
  tn_arena *arena = e->scratch;
  tn_draft_graph other = tn_draft_read(arena, e->other_path).graph;
  const char *gone = surplus(arena, graph, &other), *added = surplus(arena, &other, graph);
  if (*gone && *added) return tn_arena_format(arena, "%s becomes %s", gone, added);
  if (*gone) return tn_arena_format(arena, "it removes %s", gone);
  if (*added) return tn_arena_format(arena, "it adds %s", added);
  return blame->kind_of_difference;
}

const char *tn_cause_of(tn_examination *e, const tn_blame *blame) {
  const tn_finding *finding = tn_blamed_finding(&e->report);
  const char *cause = blame->cause ? blame->cause : tn_cause_in_message(e);
  if (!cause) cause = frozen_default(e);
  if (cause) return cause;
  bool fails = finding->key < 0;
  if (blame->pass && !fails) return tn_arena_format(e->arena, "%s is wrong", blame->pass);
  cause = fails ? failure_of(e) : tn_arena_format(e->arena, "%s is wrong", level_of(e));
  if (blame->pass) return tn_arena_format(e->arena, "%s, in %s", cause, blame->pass);
  if (tn_is_text_ir(e->options->model) || (fails && !tn_is_silent(finding->reason))) return cause;
  tn_draft_graph graph = tn_draft_read(e->scratch, e->options->model).graph;
  const char *done = e->other_path ? what_was_done(e, &graph, blame) : NULL;
  if (done) return tn_arena_format(e->arena, "%s: %s", cause, done);
  return tn_arena_format(e->arena, "%s on %s", cause,
                         surplus(e->scratch, &graph, &(tn_draft_graph){0}));
}
