#include "check/oracle/reference.h"

#include "base/values/element.h"
#include "check/oracle/masked_terms.h"
#include "check/oracle/undefined.h"
#include "runtime/builtins/builtins.h"
#include "runtime/vm/functions.h"

typedef struct watcher {
  tn_arena *arena;
  const tn_problem *problem;
  tn_evaluation how;
  tn_reference_run run;
  uint64_t steps;
} watcher;

static void call_builtin(void *user, tn_builtin builtin, const tn_tensor *inputs, int input_count,
                         tn_tensor *results, int result_count, tn_diag *diag) {
  const watcher *w = user;
  static const atomic_bool never;
  tenon_error error;
  tenon_status status =
      tn_builtin_run((tn_builtin_call){builtin, inputs, input_count, results, result_count,
                                       w->problem->graph->strings, &never, .error = &error});
  if (status != TENON_OK)
    tn_raise(diag, status == TENON_NO_MEMORY ? TN_NO_MEMORY : TN_INVALID, "%s", error.message);
}

// A function that is missing is no refusal of these inputs: nothing can be checked without it.
static void call_extern(void *user, const tn_node *node, const int64_t *words, int count) {
  tn_graph *graph = (tn_graph *)((const watcher *)user)->problem->graph;
  tn_function function = {.name = node->attributes.call->function};
  tenon_error error;
  for (int k = 0; k < graph->libraries.count; k++)
    if (tn_find_in_library(graph->libraries.items[k], &function, 1, &error) != TENON_OK)
      tn_raise(graph->diag, TN_IO_ERROR, "%s", error.message);
  if (!function.address)
    tn_raise(graph->diag, TN_UNSUPPORTED,
             "%s: the function '%s' is missing; name a library that has it with --library",
             tn_origin_string(graph, node->origin), function.name);
  if (tn_call_function(&function, words, count, &error) != TENON_OK)
    tn_raise(graph->diag, TN_INVALID, "%s: %s", tn_origin_string(graph, node->origin),
             error.message);
}

static void watch(watcher *w, const tn_value *value, tn_tensor *tensor) {
  const tn_trace *forced = w->problem->forced;
  int occurrence = tn_trace_add_copy(w->run.outcome.trace, value->id, tensor);
  const tn_tensor *wanted = forced ? tn_trace_find(forced, value->id, occurrence) : NULL;
  if (!wanted || !tn_same_shape(wanted, tensor)) return;
  tensor->data = wanted->data;
  if (tensor->dtype == wanted->dtype) return;
  tensor->data = tn_arena_alloc(w->arena, 1, tn_bytes_of(tensor));
  tn_elements_cast(tensor->dtype, tensor->data, wanted->dtype, wanted->data,
                   tn_tensor_count(tensor));
}

static void round_as_others_do(watcher *w, const tn_value *value, tn_tensor *tensor) {
  const tn_latitude *latitude = w->how.latitude;
  if (!w->problem->rounds_halves && !(latitude && latitude->is_foreign)) return;
  if (tn_made_by(value, TN_OP_CONST))  // Its elements are the graph's own.
    tensor->data = tn_arena_copy(w->arena, tensor->data, tn_bytes_of(tensor));
  if (w->problem->rounds_halves) {
    tn_round_to_half(tensor, value->half);
  } else {
    tn_jitter_as_half(tensor, value->half, latitude->sample, w->steps++);
  }
}

static void observe(void *user, const tn_node *node, const tn_tensor *inputs, tn_tensor *results) {
  watcher *w = user;
  if (node->op == TN_OP_IF) w->run.branches[node->id] |= *(const uint8_t *)inputs->data ? 1 : 2;
  if (node->op == TN_OP_RAGGED) w->run.branches[node->id] |= tn_tensor_count(results) > 0;
  if (node->op == TN_OP_LOOP)
    w->run.branches[node->id] |=
        tn_element_as_int(TN_I64, inputs[0].data, 0) > 0 && *(const uint8_t *)inputs[1].data;
  if (node->op == TN_OP_BIND && w->problem->allows_size &&
      !w->problem->allows_size(w->problem->state, node, tn_element_as_int(TN_I64, inputs->data, 0)))
    tn_raise(tn_arena_diag(w->arena), TN_INVALID, "its sizes make too much work");
  if (!w->how.in_float64) tn_find_overflow(w->arena, &w->run.overflows, node, inputs, results);
  for (int k = 0; k < node->results.count; k++) {
    const tn_value *value = node->results.items[k];
    if (w->problem->leaves_out_masked_terms) tn_leave_out_masked_terms(node, inputs, &results[k]);
    if (w->problem->range_to_watch && !w->run.leaves_range)
      w->run.leaves_range = tn_leaves_range(node, inputs, &results[k], w->problem->range_to_watch);
    if (w->how.latitude && w->how.latitude->is_foreign)
      tn_vary_undefined(node, inputs, &results[k], w->how.latitude->sample);
    if (value->half) round_as_others_do(w, value, &results[k]);
    w->run.elements += (double)tn_tensor_count(&results[k]);
    if (w->problem->watched && w->problem->watched[value->id]) watch(w, value, &results[k]);
  }
}

static void refuse(void *user, const tn_guard *guard) {
  ((watcher *)user)->run.broken_guard = guard;
}

static void evaluate(void *argument) {
  watcher *w = argument;
  const tn_graph *graph = w->problem->graph;
  tn_tensor *outputs = TN_NEW_ARRAY(w->arena, tn_tensor, graph->outputs.count);
  tn_evaluate(graph, &w->how, w->problem->inputs, outputs, w->arena);
  for (int k = 0; !w->problem->watched && k < graph->outputs.count; k++)
    tn_trace_add(w->run.outcome.trace, k, &outputs[k]);
}

tn_reference_run tn_run_reference(tn_arena *arena, const tn_problem *problem, tn_evaluation how) {
  watcher w = {arena, problem, how, .run.outcome.trace = tn_trace_create(arena)};
  w.run.branches = TN_NEW_ARRAY(arena, uint8_t, problem->graph->node_count);
  w.how.seed = problem->seed;
  w.how.call_builtin = call_builtin;
  w.how.call_extern = call_extern;
  w.how.observe = observe;
  w.how.refuse = refuse;
  w.how.user = &w;
  tn_diag *diag = tn_arena_diag(arena);
  tn_status status = tn_try(diag, evaluate, &w);
  if (status == TN_INVALID) {
    w.run.outcome.refusal = tn_arena_format(arena, "%s", diag->message);
  } else if (status == TN_INTERNAL) {
    w.run.outcome.failure = tn_arena_format(arena, "%s", diag->message);
  } else if (status != TN_OK) {
    tn_reraise(diag);
  }
  diag->status = TN_OK;
  return w.run;
}
