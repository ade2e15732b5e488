// A level's answer comes about in two steps, and each is judged by itself:
//
//   the model ── passes ──▶ the optimized graph ── lowering ──▶ kernels
//             └ at each value that kept its name ┘           └ at each kernel ┘
//
// Once it is judged, a value is replaced by the reference's, so every stretch starts afresh.
#include "check/diagnose/replay.h"

#include <string.h>

#include "check/oracle/flow.h"
#include "codegen/codegen.h"
#include "driver/driver.h"
#include "ir/analysis/kernel.h"
#include "ir/graph/kv_cache.h"
#include "ir/text/text.h"
#include "passes/rewrite.h"

// ---- Values of two graphs

static const char *name_of(const tn_value *value) {
  return value->name ? value->name : value->channels_last_name;
}

// Weights are large, and what they are used for shows whether they are right.
static bool is_weight(const tn_value *value) {
  enum { LARGE = 1 << 16 };
  return value->node->op == TN_OP_CONST ||
         (tn_type_static_count(&value->type) > LARGE && tn_follows_from_constants(value));
}

// From each name to its one value, or to the map itself where there are several.
static void index_names(tn_map *names, const tn_graph *graph) {
  const tn_value **values = tn_values_by_id(names->arena, graph);
  for (int id = 0; id < graph->value_count; id++) {
    if (!values[id] || !name_of(values[id])) continue;
    const char *name = name_of(values[id]);
    tn_map_set(names, name, tn_map_find(names, name) ? (const void *)names : values[id]);
  }
}

// By id, the value of the examination's graph that each of `optimized` stands for, or NULL.
static const tn_value **match_values(const tn_examination *e, const tn_graph *optimized) {
  tn_map before = {.arena = e->scratch}, after = {.arena = e->scratch};
  index_names(&before, e->graph);
  index_names(&after, optimized);
  const tn_value **values = tn_values_by_id(e->scratch, optimized);
  for (int id = 0; id < optimized->value_count; id++) {
    const tn_value *value = values[id];
    values[id] = NULL;
    if (!value || !name_of(value) || tn_map_find(&after, name_of(value)) != value) continue;
    const tn_value *match = tn_map_find(&before, name_of(value));
    if (match && match != (const void *)&before && !is_weight(match)) values[id] = match;
  }
  return values;
}

// Moves axis 1 last, or with `back`, the last axis to 1.
static tn_tensor move_channels(tn_arena *arena, const tn_tensor *x, bool back) {
  tn_tensor moved = *x;
  int last = x->rank - 1;
  int64_t count = tn_tensor_count(x), channels = x->shape[back ? last : 1];
  memmove(moved.shape + 1 + back, x->shape + 2 - back, (size_t)(last - 1) * sizeof *x->shape);
  moved.shape[back ? 1 : last] = channels;
  moved.data = tn_arena_alloc(arena, 1, tn_bytes_of(x));
  size_t size = (size_t)tn_dtype_size(x->dtype);
  for (int64_t i = 0; i < count; i++) {
    int64_t image = count / x->shape[0], width = back ? channels : image / channels;
    int64_t within = i % image;
    int64_t to = (i - within) + (within % width * (image / width)) + (within / width);
    memcpy((char *)moved.data + ((size_t)to * size), (char *)x->data + ((size_t)i * size), size);
  }
  return moved;
}

tn_trace *tn_trace_as_matched(const tn_examination *e, const tn_graph *optimized,
                              const tn_trace *trace) {
  const tn_value **values = tn_values_by_id(e->scratch, optimized);
  const tn_value **matches = match_values(e, optimized);
  tn_trace *matched = tn_trace_create(e->scratch);
  for (int k = 0; k < trace->points.count; k++) {
    const tn_point *point = &trace->points.items[k];
    if (!matches[point->key]) continue;
    tn_tensor tensor =
        values[point->key]->name ? point->tensor : move_channels(e->scratch, &point->tensor, true);
    tn_trace_add(matched, matches[point->key]->id, &tensor);
  }
  return matched;
}

// ---- In the child

enum { VERDICT, REASON, VALUE, NODE, SCHEDULE, PLAN, KERNEL, TAG_COUNT };

typedef struct replaying {
  tn_examination *e;
  int level;
  int64_t limit;
  bool compiled;
  int row;
  tn_child *child;
  tn_pass_context passes;
  const tn_value **values;  // Of the optimized graph.
  const tn_trace *reference;
  tn_trace *kernels;
} replaying;

static void say(const replaying *r, int tag, const char *text) {
  if (text) tn_child_send(r->child, &(tn_message){tag, .text = text});
}

static void accuse(const replaying *r, const tn_value *value) {
  const tn_origin *origin = value->node->origin;
  say(r, VALUE, name_of(value));
  say(r, NODE, origin ? tn_origin_string(r->passes.graph, origin) : NULL);
}

// The problem's oracle, with every watched value replaced by the reference's own.
static tn_oracle *stepwise_oracle(const replaying *r, tn_problem problem) {
  tn_arena *arena = r->e->scratch;
  tn_reference_run reference = tn_run_reference(arena, &problem, (tn_evaluation){0});
  problem.forced = reference.outcome.trace;
  return tn_oracle_create(arena, &problem, false, &reference);
}

// Flipping the top bit makes signed bytes of unsigned ones.
static bool only_restates(const tn_node *node) {
  if (tn_node_kind(node) == TN_CONTROL) return false;
  tn_kernel_body body = tn_kernel_body_of(&node);
  for (int n = 0; n < body.nodes.count; n++) {
    const tn_node *step = body.nodes.items[n];
    if (tn_node_kind(step) != TN_MOVEMENT && tn_node_kind(step) != TN_SOURCE &&
        !tn_ops[step->op].converts && step->op != TN_OP_XOR)
      return false;
  }
  return true;
}

// Passes merge and repeat views, so the readers of a named one may now go straight to what lies
// under it. If that has no name, replacing the view would leave them with their own rounding.
static void forget_bypassed(tn_arena *arena, const tn_graph *optimized, const tn_value **matches) {
  bool *is_bypassed = TN_NEW_ARRAY(arena, bool, optimized->value_count);
  tn_node_list nodes = tn_all_nodes(arena, optimized);
  for (int n = 0; n < nodes.count; n++) {
    const tn_node *node = nodes.items[n];
    if (!only_restates(node)) continue;
    int id = tn_node_result(node)->id;
    for (int k = 0; k < node->inputs.count; k++) {
      const tn_value *source = tn_node_input(node, k);
      bool is_computed = source->node && source->node->op != TN_OP_CONST;
      is_bypassed[id] |=
          is_bypassed[source->id] || (is_computed && !matches[source->id] && source->uses > 1);
    }
    if (is_bypassed[id]) matches[id] = NULL;
  }
}

static bool passes_are_right(const replaying *r) {
  const tn_examination *e = r->e;
  const tn_graph *optimized = r->passes.graph;
  const tn_value **matches = match_values(e, optimized);
  forget_bypassed(e->scratch, optimized, matches);
  bool *named = TN_NEW_ARRAY(e->scratch, bool, e->graph->value_count);
  bool *kept = TN_NEW_ARRAY(e->scratch, bool, optimized->value_count);
  for (int id = 0; id < optimized->value_count; id++)
    if (matches[id]) kept[id] = named[matches[id]->id] = true;
  tn_problem problem = e->maker.cases.items[r->row].problem;
  problem.watched = named;
  tn_oracle *oracle = stepwise_oracle(r, problem);
  if (r->level >= tn_pass_named("winograd")->level) tn_oracle_allow_winograd(oracle);

  tn_trace *forced = tn_trace_create(e->scratch);
  for (int id = 0; id < optimized->value_count; id++) {
    const tn_tensor *x;
    for (int k = 0; matches[id] && (x = tn_trace_find(oracle->problem.forced, matches[id]->id, k));
         k++) {
      tn_tensor tensor = r->values[id]->name ? *x : move_channels(e->scratch, x, false);
      tn_trace_add(forced, id, &tensor);
    }
  }
  problem = (tn_problem){optimized, problem.inputs, problem.seed, kept, .forced = forced};
  tn_outcome outcome = tn_run_reference(e->scratch, &problem, (tn_evaluation){0}).outcome;
  outcome.trace = tn_trace_as_matched(e, optimized, outcome.trace);
  tn_finding finding = tn_judge(oracle, &outcome);
  if (finding.verdict != TN_MISMATCH) return true;
  say(r, REASON, finding.reason);
  if (finding.key >= 0) accuse(r, oracle->values[finding.key]);
  return false;
}

static void replace_result(void *state, int value, const tn_tensor *tensor) {
  const replaying *r = state;
  if (tensor->dtype == TN_STRING) return;  // Their numbers mean nothing out here.
  tn_child_send(r->child, &(tn_message){KERNEL, value, .tensor = *tensor});
  const tn_tensor *right =
      tn_trace_find(r->reference, value, tn_trace_add(r->kernels, value, tensor));
  if (right && tn_same_shape(right, tensor) && tn_bytes_of(right))
    memcpy(tensor->data, right->data, tn_bytes_of(right));
}

static void accuse_kernel(const replaying *r, const tn_value *value) {
  tn_arena *arena = r->e->scratch;
  const tn_node *node = value->node;
  accuse(r, value);
  tn_text text = {.arena = arena};
  tn_node_print(&text, r->passes.graph, node, NULL);
  say(r, KERNEL, tn_text_string(&text));
  tn_codegen_options codegen = tn_codegen_after(r->e, &r->passes);
  tn_plan_names names = tn_name_plans(arena, node, &codegen);
  say(r, SCHEDULE, names.schedule);
  say(r, PLAN, names.plans);
}

bool tn_is_kernel_result(const tn_value *value) {
  tn_op op = value ? value->node->op : TN_OP_NONE;
  // Scratch memory may hold anything.
  if ((op == TN_OP_EXTERN || op == TN_OP_BUILTIN) && !value->uses) return false;
  return op && !is_weight(value) && op != TN_OP_RESHAPE && op != TN_OP_IF && op != TN_OP_LOOP &&
         op != TN_OP_RAGGED && op != TN_OP_BLOCK_MASK && !tn_kv_cache_of(value) &&
         value->type.dtype != TN_STRING;
}

// In a process of its own: if it crashes, the first kernel that has not reported is the one.
static void run_kernels(tn_child *child, void *argument) {
  replaying r = *(const replaying *)argument;
  r.child = child;
  tn_outcome outcome =
      tn_run_model(r.e, tn_compile_graph(r.e, &r.passes), r.row, replace_result, &r);
  say(&r, REASON, outcome.refusal);
}

static bool kernels_are_right(replaying *r) {
  const tn_examination *e = r->e;
  const tn_graph *optimized = r->passes.graph;
  bool *results = TN_NEW_ARRAY(e->scratch, bool, optimized->value_count);
  for (int id = 0; id < optimized->value_count; id++)
    results[id] = tn_is_kernel_result(r->values[id]);
  tn_problem problem = e->maker.cases.items[r->row].problem;
  tn_oracle *oracle =
      stepwise_oracle(r, (tn_problem){optimized, problem.inputs, problem.seed, .watched = results});
  r->reference = oracle->problem.forced;
  r->kernels = tn_trace_create(e->scratch);

  tn_child runner = {e->scratch, e->graph->strings, .seconds = e->options->seconds};
  tn_child_start(&runner, run_kernels, r);
  tn_child_result result = tn_child_finish(&runner);
  const char *stopped = result.failure;
  for (int k = 0; k < result.messages.count; k++) {
    const tn_message *message = &result.messages.items[k];
    if (message->tag == KERNEL) tn_trace_add(r->kernels, message->key, &message->tensor);
    if (message->tag == REASON && !oracle->reference.outcome.refusal) stopped = message->text;
  }
  oracle->reference.outcome.refusal = NULL;  // What ran before it is still judged.
  tn_finding finding = tn_judge(oracle, &(tn_outcome){.trace = r->kernels});
  for (int k = 0; stopped && finding.verdict != TN_MISMATCH && k < r->reference->points.count;
       k++) {
    const tn_point *point = &r->reference->points.items[k];
    if (!tn_trace_find(r->kernels, point->key, point->occurrence))
      finding = (tn_finding){TN_MISMATCH, .reason = stopped, .key = point->key};
  }
  if (finding.verdict != TN_MISMATCH) return true;
  say(r, REASON, finding.reason);
  if (finding.key >= 0) accuse_kernel(r, r->values[finding.key]);
  return false;
}

static void replay(tn_child *child, void *argument) {
  replaying *r = argument;
  r->child = child;
  r->passes = tn_prepare_passes(r->e, r->level, r->limit);
  r->passes.keeps_values_dense = true;
  tn_run_pipeline(&r->passes);
  r->values = tn_values_by_id(r->e->scratch, r->passes.graph);
  if (!passes_are_right(r)) {
    say(r, VERDICT, "graph");
  } else if (r->compiled && !kernels_are_right(r)) {
    say(r, VERDICT, "kernel");
  }
}

tn_replay tn_replay_level(tn_examination *e, int level, int64_t limit, bool compiled, int row) {
  tn_child child = {tn_arena_child(e->scratch), e->graph->strings, .seconds = e->options->seconds};
  tn_child_start(&child, replay, &(replaying){e, level, limit, compiled, .row = row});
  tn_child_result result = tn_child_finish(&child);
  const char *said[TAG_COUNT] = {
      [VERDICT] = result.failure ? "graph" : "", [REASON] = tn_keep(e, result.failure)};
  for (int k = 0; k < result.messages.count; k++)
    said[result.messages.items[k].tag] = tn_keep(e, result.messages.items[k].text);
  tn_arena_destroy(child.arena);
  return (tn_replay){!strcmp(said[VERDICT], "graph"),
                     !strcmp(said[VERDICT], "kernel"),
                     said[REASON],
                     said[VALUE],
                     said[NODE],
                     said[SCHEDULE],
                     said[PLAN],
                     said[KERNEL]};
}
