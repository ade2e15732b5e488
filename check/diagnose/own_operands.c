// Judging a run's kernels on the operands that they really got, however far those have drifted.
#include "check/diagnose/replay.h"
#include "check/oracle/flow.h"
#include "driver/driver.h"

typedef struct following {
  tn_examination *e;
  int level;
  int row;
} following;

void tn_record_result(void *trace, int value, const tn_tensor *tensor) {
  if (tensor->dtype != TN_STRING) tn_trace_add_copy(trace, value, tensor);
}

// Adds the outputs that no kernel made. False where one is not what was seen of it.
static bool add_outputs(const tn_problem *problem, const tn_trace *outputs, tn_trace *seen,
                        bool *watched) {
  const tn_graph *graph = problem->graph;
  for (int k = 0; k < outputs->points.count; k++) {
    const tn_value *value = graph->main->results.items[k];
    const tn_tensor *output = &outputs->points.items[k].tensor;
    const tn_tensor *known = tn_trace_find(seen, value->id, 0);
    for (int n = 0; n < graph->inputs.count; n++)
      if (graph->main->parameters.items[n] == value) known = &problem->inputs[n];
    if (known && !tn_is_copy(known, output)) return false;
    if (!known) tn_trace_add(seen, value->id, output);
    watched[value->id] = value->node != NULL;
  }
  return true;
}

static bool are_copies(const tn_outcome *a, const tn_outcome *b) {
  bool are = !a->refusal && !b->refusal;
  for (int k = 0; are && k < a->trace->points.count; k++)
    are = tn_is_copy(&a->trace->points.items[k].tensor, &b->trace->points.items[k].tensor);
  return are;
}

// Only a build with dense values can be watched, so it must give the bits of the usual one.
static void follow_run(tn_child *child, void *argument) {
  const following *r = argument;
  const tn_examination *e = r->e;
  tn_trace *seen = tn_trace_create(e->scratch);
  tn_outcome runs[2];
  tn_pass_context passes;
  for (int is_watched = 0; is_watched < 2; is_watched++) {
    passes = tn_prepare_passes(e, r->level, TN_ALL_REWRITES);
    passes.keeps_values_dense = is_watched;
    tn_run_pipeline(&passes);
    runs[is_watched] = tn_run_model(e, tn_compile_graph(e, &passes), r->row,
                                    is_watched ? tn_record_result : NULL, seen);
  }
  const tn_graph *graph = passes.graph;
  const tn_value **values = tn_values_by_id(e->scratch, graph);
  bool *watched = TN_NEW_ARRAY(e->scratch, bool, graph->value_count);
  for (int id = 0; id < graph->value_count; id++) watched[id] = tn_is_kernel_result(values[id]);
  const tn_problem *whole = &e->maker.cases.items[r->row].problem;
  tn_problem problem = {graph, whole->inputs, whole->seed, watched, .forced = seen};
  if (!are_copies(&runs[0], &runs[1]) || !add_outputs(&problem, runs[1].trace, seen, watched))
    return;

  tn_reference_run reference = tn_run_reference(e->scratch, &problem, (tn_evaluation){0});
  tn_oracle *oracle = tn_oracle_create(e->scratch, &problem, false, &reference);
  if (tn_is_fitting(tn_judge(oracle, &(tn_outcome){.trace = seen})))
    tn_child_send(child, &(tn_message){0});
}

bool tn_is_right_at_each_step(tn_examination *e, int level, int row) {
  tn_child child = {tn_arena_child(e->scratch), e->graph->strings, .seconds = e->options->seconds};
  tn_child_start(&child, follow_run, &(following){e, level, row});
  bool is_right = tn_child_finish(&child).messages.count > 0;
  tn_arena_destroy(child.arena);
  return is_right;
}
