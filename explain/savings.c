// What the passes skip, and what more they could if --padding were given.
#include <math.h>
#include <string.h>

#include "explain/parts.h"

static bool is_same_name(const char *a, const char *b) {
  return a == b || (a && b && !strcmp(a, b));
}

// A pass may note one kind in each of several regions, or for each of several sets of rows.
static tn_savings sum_up(tn_arena *arena, const tn_graph *graph) {
  tn_savings sums = {0};
  for (int k = 0; k < graph->savings.count; k++) {
    tn_saving saving = graph->savings.items[k];
    int n = 0;
    while (n < sums.count &&
           (sums.items[n].kind != saving.kind || !is_same_name(sums.items[n].input, saving.input)))
      n++;
    if (n == sums.count) TN_PUSH(arena, sums, (tn_saving){saving.kind, .input = saving.input});
    sums.items[n].share = fmin(1, sums.items[n].share + saving.share);
    sums.items[n].count += saving.count;
  }
  return sums;
}

static double packed_share(tn_savings savings, const char *input) {
  for (int k = 0; k < savings.count; k++)
    if (savings.items[k].kind == TN_PACKED_ROWS && is_same_name(savings.items[k].input, input))
      return savings.items[k].share;
  return 0;
}

typedef struct trial {
  tn_arena *arena;
  const char *path, *input;
  tn_compile_options options;
  tn_target target;
  double share;
} trial;

static void try_padding(void *argument) {
  trial *t = argument;
  t->options.import.paddings = (tn_paths){0};
  TN_PUSH(t->arena, t->options.import.paddings, t->input);
  tn_graph *graph = tn_load_graph(t->arena, t->path, &t->options.import);
  tn_optimize(tn_prepare_codegen(graph, t->target, &t->options).planner, &t->options);
  t->share = packed_share(sum_up(t->arena, graph), t->input);
}

void tn_study_savings(tn_arena *arena, const tn_graph *graph, tn_target target,
                      const tn_compile_options *options, tn_explanation *e) {
  static const double least_gain = 0.1;
  e->savings = sum_up(arena, graph);
  for (int k = 0; k < e->savings.count && !options->import.paddings.count; k++) {
    const char *input = e->savings.items[k].input;
    double share = packed_share(e->savings, input);
    if (!input || share > 1 - least_gain || is_same_name(input, e->padding.input)) continue;
    trial t = {tn_arena_child(arena), e->path, input, *options, .target = target};
    t.options.report_progress = NULL;
    // The option refuses an input that is no [batch, tokens].
    if (tn_try(graph->diag, try_padding, &t) == TN_NO_MEMORY) tn_reraise(graph->diag);
    graph->diag->status = TN_OK;
    tn_arena_destroy(t.arena);
    if (t.share >= share + least_gain)
      e->padding = (tn_saving){TN_PACKED_ROWS, input, .share = t.share};
  }
}
