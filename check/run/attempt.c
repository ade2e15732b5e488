#include "check/run/attempt.h"

enum { OUTPUT, REFUSAL, RACE, END_OF_ROW };

static void run_rows(tn_child *child, void *argument) {
  const tn_attempt *a = argument;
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
    // -O0 makes one task of each kernel.
    const char *race = model && a->level && tn_varies_threads(a->e, row)
                           ? tn_vary_threads(a->e, model, row, &outcome)
                           : NULL;
    if (race) tn_child_send(child, &(tn_message){RACE, .text = race});
    tn_child_send(child, &(tn_message){.tag = END_OF_ROW});
  }
}

void tn_start_attempt(tn_attempt *a) {
  const tn_examination *e = a->e;
  a->child =
      (tn_child){tn_arena_child(e->scratch), e->graph->strings, .seconds = e->options->seconds};
  tn_child_start(&a->child, run_rows, a);
}

void tn_finish_attempt(tn_attempt *a, tn_finding *findings) {
  tn_arena *arena = a->child.arena;
  tn_child_result result = tn_child_finish(&a->child);
  const tn_message *message = result.messages.items;
  int left = result.messages.count;
  for (int row = a->first_row; row < a->end_row; row++, findings++) {
    tn_outcome outcome = {.trace = tn_trace_create(arena)};
    const char *race = NULL;
    for (; left > 0 && message->tag != END_OF_ROW; left--, message++) {
      if (message->tag == REFUSAL) outcome.refusal = message->text;
      if (message->tag == RACE) race = message->text;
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
    if (race && findings->verdict != TN_MISMATCH)
      *findings = (tn_finding){TN_MISMATCH, .reason = tn_keep(a->e, race), .key = -1,
                               .obstacle = "threads"};
  }
  tn_arena_destroy(arena);
}
