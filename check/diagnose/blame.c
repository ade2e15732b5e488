// From a wrong level to the one step that made it so.
//
//   the evaluator finds the optimized graph wrong  ─▶ bisect the rewrites by evaluating
//   it is right until buffers are shared           ─▶ bisect those by compiling
//   else                                           ─▶ replay, to the first wrong kernel
#include <string.h>

#include "check/diagnose/diagnose.h"
#include "check/diagnose/replay.h"
#include "check/run/attempt.h"
#include "ir/text/text.h"
#include "passes/pipeline.h"

enum { CONTEXT_LINES = 3, MOST_LINES = 120 };

// ---- What the passes did

enum { NO_PASS = -1 };
enum { REWRITES, BEFORE_MEMORY, PASS, REWRITE, VALUE, NODE, TEXT, TAG_COUNT };

typedef struct history {
  tn_examination *e;
  int level;
  int64_t limit;
  int last;  // The graph is printed after the pass at this position.
  tn_message said[TAG_COUNT];
} history;

typedef struct stepping {
  tn_pass_context passes;
  const tn_pass *pass;
} stepping;

static void run_pass(void *argument) {
  stepping *s = argument;
  tn_run_pass(&s->passes, s->pass);
}

// It speaks after every pass, since the next may crash.
static void tell_history(tn_child *child, void *argument) {
  const history *h = argument;
  stepping s = {.passes = tn_prepare_passes(h->e, h->level, h->limit)};
  s.passes.verify = false;
  tn_pipeline pipeline = tn_pipeline_at_level(child->arena, s.passes.pipeline, h->level);
  int first_of_memory = tn_pipeline_find(child->arena, &pipeline, "in-place");
  bool goes_on = true;
  for (int k = 0; goes_on && k < pipeline.passes.count; k++) {
    int64_t before = s.passes.rewrites;
    s.pass = pipeline.passes.items[k];
    if (k == first_of_memory)
      tn_child_send(child, &(tn_message){BEFORE_MEMORY, .key = (int)before});
    goes_on = tn_try(s.passes.graph->diag, run_pass, &s) == TN_OK && k != h->last;
    if (s.passes.rewrites == before) continue;
    tn_child_send(child, &(tn_message){REWRITES, .key = (int)s.passes.rewrites});
    tn_child_send(child, &(tn_message){PASS, k, .text = s.pass->name});
    tn_child_send(child, &(tn_message){REWRITE, .text = s.passes.last_rewrite});
  }
  const tn_value *subject = s.passes.last_subject;
  if (subject && subject->name && subject->node->origin) {
    tn_child_send(child, &(tn_message){VALUE, .text = subject->name});
    tn_child_send(child, &(tn_message){NODE, .text = tn_origin_string(s.passes.graph,
                                                                      subject->node->origin)});
  }
  if (h->last == NO_PASS) return;
  tn_text text = {.arena = child->arena};
  tn_graph_print(&text, s.passes.graph, &(tn_print_options){.elide_weights = true, .by_id = true});
  tn_child_send(child, &(tn_message){TEXT, .text = tn_text_string(&text)});
}

static history ask_history(tn_examination *e, int level, int64_t limit, int last) {
  history h = {e, level, limit, last, .said[TEXT].text = ""};
  tn_child *child = TN_NEW(e->scratch, tn_child);
  *child = (tn_child){e->scratch, e->graph->strings, .seconds = e->options->seconds};
  tn_child_start(child, tell_history, &h);
  tn_child_result result = tn_child_finish(child);
  for (int k = 0; k < result.messages.count; k++)
    h.said[result.messages.items[k].tag] = result.messages.items[k];
  return h;
}

// ---- The lines that a rewrite changed

static tn_lines split_lines(tn_arena *arena, const char *text) {
  tn_lines lines = {0};
  char *rest = tn_arena_format(arena, "%s", text);
  for (char *line; (line = strtok_r(rest, "\n", &rest));) TN_PUSH(arena, lines, line);
  return lines;
}

// The lines of `text` that `other` lacks, each after `mark`, with a few around them.
static const char *changed_lines(const tn_examination *e, const char *text, const char *other,
                                 char mark) {
  tn_lines lines = split_lines(e->scratch, text), others = split_lines(e->scratch, other);
  tn_map common = {.arena = e->scratch};
  for (int k = 0; k < others.count; k++) tn_map_set(&common, others.items[k], &common);
  tn_text shown = {.arena = e->arena};
  for (int k = 0, next = 0, count = 0; k < lines.count && count < MOST_LINES; k++) {
    bool is_near = false;
    for (int j = k - CONTEXT_LINES; j <= k + CONTEXT_LINES && !is_near; j++)
      is_near = j >= 0 && j < lines.count && !tn_map_find(&common, lines.items[j]);
    if (!is_near) continue;
    tn_text_printf(&shown, "%s%c %s\n", next && k > next ? "  ...\n" : "",
                   tn_map_find(&common, lines.items[k]) ? ' ' : mark, lines.items[k]);
    next = k + 1;
    count++;
  }
  return shown.size ? tn_text_string(&shown) : NULL;
}

// ---- Blame

static void take_replay(tn_blame *blame, const tn_replay *replay) {
  blame->value = replay->value;
  blame->node = replay->node;
  blame->detail = replay->reason;
}

// Whether the level is wrong on one row after so many rewrites, compiled or else evaluated.
static bool is_level_wrong(tn_examination *e, int level, int64_t limit, bool compiled, int row) {
  tn_attempt a = {e, level, limit, compiled, row, .end_row = row + 1};
  tn_finding finding = {0};
  tn_start_attempt(&a);
  tn_finish_attempt(&a, &finding);
  if (finding.verdict != TN_ILL_CONDITIONED) return finding.verdict == TN_MISMATCH;
  tn_replay replay = tn_replay_level(e, level, limit, compiled, row);
  return replay.graph_is_wrong || replay.kernel_is_wrong;
}

// The level is right after `low` rewrites, and wrong after `high`.
static void blame_rewrite(tn_examination *e, tn_blame *blame, int64_t low, int64_t high,
                          bool compiled) {
  int level = tn_level_of(e, blame->column);
  for (double start = (double)(high - low); high - low > 1;) {
    tn_show_progress(e, "bisecting", 1 - ((double)(high - low) / start));
    int64_t middle = low + ((high - low) / 2);
    *(is_level_wrong(e, level, middle, compiled, blame->row) ? &high : &low) = middle;
  }
  history guilty = ask_history(e, level, high, NO_PASS);
  int pass = guilty.said[PASS].key;
  blame->pass = tn_keep(e, guilty.said[PASS].text);
  blame->rewrite = tn_keep(e, guilty.said[REWRITE].text);
  blame->number = high;
  const char *before = ask_history(e, level, low, pass).said[TEXT].text;
  const char *after = ask_history(e, level, high, pass).said[TEXT].text;
  blame->before = changed_lines(e, before, after, '-');
  blame->after = changed_lines(e, after, before, '+');
  tn_replay replay = tn_replay_level(e, level, high, compiled, blame->row);
  take_replay(blame, &replay);
  if (!guilty.said[VALUE].text) return;
  // The replay sees only what kept its name, which the rewritten value itself may not have.
  blame->value = tn_keep(e, guilty.said[VALUE].text);
  blame->node = tn_keep(e, guilty.said[NODE].text);
}

void tn_blame_level(tn_examination *e, tn_blame *blame) {
  int level = tn_level_of(e, blame->column);
  const tn_reference_run *reference = &e->maker.cases.items[blame->row].reference;
  if (reference->outcome.failure) {
    blame->pass = "import";
    blame->detail = "a shape rule gives a type that the operands contradict";
    return;
  }
  tn_show_progress(e, "bisecting", 0);
  history all = ask_history(e, level, TN_ALL_REWRITES, NO_PASS);
  int64_t total = all.said[REWRITES].key, before_memory = all.said[BEFORE_MEMORY].key;
  if (total && is_level_wrong(e, level, total, false, blame->row)) {
    blame_rewrite(e, blame, 0, total, false);
  } else if (before_memory < total && !is_level_wrong(e, level, before_memory, true, blame->row)) {
    blame_rewrite(e, blame, before_memory, total, true);
  } else {
    tn_replay replay = tn_replay_level(e, level, TN_ALL_REWRITES, true, blame->row);
    take_replay(blame, &replay);
    blame->pass = "lowering";
    blame->schedule = replay.schedule;
    blame->plan = replay.plan;
    blame->after = replay.kernel;
  }
}
