// A graph's primitives, gathered into steps: one for each ONNX node, or one for each kernel.
//
// A step's outputs are the values that another step reads. So a node that import dissolved, as it
// does those of a shape chain, is no step, and what an operator computes on its way is no output.
#include "explain/parts.h"
#include "ir/analysis/workload.h"
#include "ir/graph/memory_plan.h"

typedef struct value_state {
  const tn_value *stands_for;  // Of a region's parameter or a free view, else NULL.
  bool has_source;
  int source;
  bool escapes;
  const char *unfused;
} value_state;

typedef struct step_state {
  const tn_dim *macs;
  TN_LIST(const tn_value *) made;
  tn_map seen;  // The weights and the origins that are counted.
} step_state;

typedef struct tracer {
  tn_graph *graph;
  tn_arena *arena;
  const tn_codegen_options *kernels;
  tn_flow *flow;
  TN_LIST(step_state) states;  // By step.
  value_state *values;         // By id.
  tn_map steps_by_origin;
} tracer;

// Where in the graph the walk is.
typedef struct place {
  const char *within;
  const tn_dim *times;
} place;

const char *tn_region_label(const tn_node *owner, int k) {
  const char *part = owner->op != TN_OP_IF ? "body" : k ? "else branch" : "then branch";
  return tn_arena_format(owner->regions[k]->graph->arena, "the %s of '%s'", part,
                         owner->origin ? owner->origin->name : tn_ops[owner->op].name);
}

static bool is_first_sight(tn_map *seen, const void *thing) {
  void **entry = tn_map_place(seen, (const void *)&thing, sizeof thing);
  bool is_first = !*entry;
  *entry = seen;
  return is_first;
}

// ---- Steps

static int add_step(tracer *t, const char *kind, place at) {
  TN_PUSH(t->arena, t->flow->steps, (tn_flow_step){kind, .within = at.within});
  TN_PUSH(t->arena, t->states,
          (step_state){tn_dim_constant(t->graph->dims, 0), .seen.arena = t->arena});
  return t->states.count - 1;
}

static int step_of(tracer *t, const tn_node *node, place at) {
  if (t->kernels) return add_step(t, tn_name_plans(t->arena, node, t->kernels).schedule, at);
  if (!node->origin) return add_step(t, tn_ops[node->op].name, at);
  void **entry = tn_map_place(&t->steps_by_origin, (const void *)&node->origin, sizeof(void *));
  if (!*entry)
    *entry = tn_arena_copy(t->arena, &(int){add_step(t, node->origin->op_type, at)}, sizeof(int));
  return *(int *)*entry;
}

static void add_origins(tracer *t, int step, const tn_node *node) {
  for (int n = 0; tn_node_kind(node) == TN_KERNEL && n < node->regions[0]->nodes.count; n++)
    add_origins(t, step, node->regions[0]->nodes.items[n]);
  if (node->origin && node->op != TN_OP_CONST &&
      is_first_sight(&t->states.items[step].seen, node->origin))
    TN_PUSH(t->arena, t->flow->steps.items[step].origins, node->origin);
}

// ---- Values

// Fusion may have given up on a view of the value rather than on the value itself.
static const tn_value *resolve(tracer *t, const tn_value *value) {
  const char *unfused = value->unfused;
  while (t->values[value->id].stands_for) {
    value = t->values[value->id].stands_for;
    if (value->unfused) unfused = value->unfused;
  }
  if (unfused) t->values[value->id].unfused = unfused;
  return value;
}

static void add_source(tracer *t, tn_sources *sources, value_state *state) {
  if (!state->has_source) return;
  state->escapes = true;
  for (int k = 0; k < sources->count; k++)
    if (sources->items[k] == state->source) return;
  TN_PUSH(t->arena, *sources, state->source);
}

static void read_value(tracer *t, int step, const tn_value *value) {
  value = resolve(t, value);
  tn_flow_step *reader = &t->flow->steps.items[step];
  tn_tensor weight = tn_weight_of(value).tensor;
  value_state *state = &t->values[value->id];
  if (weight.data && is_first_sight(&t->states.items[step].seen, weight.data))
    reader->weight_bytes += tn_weight_bytes(&weight);
  if (!weight.data && state->source != step) add_source(t, &reader->sources, state);
}

// ---- The walk

static void trace_region(tracer *t, const tn_region *region, place at);

static void trace_inside(tracer *t, const tn_node *owner, int step, place at) {
  at.times = tn_dim_mul(at.times, tn_repeats(owner));
  for (int r = 0; r < tn_ops[owner->op].regions; r++) {
    const tn_region *region = owner->regions[r];
    int skipped = owner->inputs.count - region->parameters.count;
    for (int k = owner->op == TN_OP_LOOP; k < region->parameters.count; k++)
      t->values[region->parameters.items[k]->id].stands_for = tn_node_input(owner, skipped + k);
    trace_region(t, region, (place){tn_region_label(owner, r), at.times});
    for (int k = 0; k < region->results.count; k++) read_value(t, step, region->results.items[k]);
  }
}

static void trace_node(tracer *t, const tn_node *node, place at) {
  if (node->op == TN_OP_CONST) return;
  bool is_in_place = t->kernels && tn_is_in_place(node);
  if ((tn_is_alias(node) && t->kernels) || (is_in_place && !tn_kernel_concat(node))) {
    t->values[tn_node_result(node)->id].stands_for = tn_node_input(node, 0);
    return;
  }
  if (node->op == TN_OP_BIND && t->kernels) {
    value_state *size = &t->values[resolve(t, tn_node_input(node, 0))->id];
    size->escapes = true;
    size->unfused = "it decides a size";
    return;
  }
  int step = step_of(t, node, at);
  add_origins(t, step, node);
  if (tn_node_kind(node) == TN_CONTROL && node->regions[0]) {
    for (int k = 0; k < tn_ops[node->op].inputs; k++) read_value(t, step, tn_node_input(node, k));
    trace_inside(t, node, step, at);
  } else {
    for (int k = 0; k < node->inputs.count; k++) read_value(t, step, tn_node_input(node, k));
    t->flow->call_count += !is_in_place;
    t->flow->steps.items[step].is_rounded |= !t->kernels && node->attributes.flushes;
    step_state *state = &t->states.items[step];
    state->macs =
        tn_dim_add(state->macs, tn_dim_mul(at.times, tn_dim_at_limits(tn_node_macs(node))));
  }
  for (int k = 0; k < node->results.count; k++) {
    const tn_value *result = node->results.items[k];
    t->values[result->id] = (value_state){.has_source = true, .source = step};
    TN_PUSH(t->arena, t->states.items[step].made, result);
  }
}

static void trace_region(tracer *t, const tn_region *region, place at) {
  int facts = tn_region_enter(region);
  for (int n = 0; n < region->nodes.count; n++) trace_node(t, region->nodes.items[n], at);
  tn_dims_forget(t->graph->dims, facts);
}

static void trace_model(tracer *t) {
  const tn_graph *graph = t->graph;
  for (int k = 0, input = 0; k < graph->inputs.count; k++) {
    t->values[graph->main->parameters.items[k]->id] =
        (value_state){.has_source = true, .source = -1 - input};
    input += !tn_role_continues(graph->inputs.items[k].role);
  }
  trace_region(t, graph->main, (place){.times = tn_dim_constant(graph->dims, 1)});
  tn_sources sources = {0};
  for (int k = 0; k < graph->outputs.count; k++) {
    value_state *state = &t->values[resolve(t, graph->main->results.items[k])->id];
    if (t->kernels) state->unfused = "it is an output";
    add_source(t, &sources, state);
    if (tn_role_continues(graph->outputs.items[k].role)) continue;
    TN_PUSH(t->arena, t->flow->outputs, sources);
    sources = (tn_sources){0};
  }
}

// Returns the bytes of the step's outputs.
static const tn_dim *finish_step(tracer *t, tn_flow_step *step, const step_state *state) {
  tn_dims *pool = t->graph->dims;
  const tn_dim *elements = tn_dim_constant(pool, 0), *bytes = elements;
  for (int k = 0; k < state->made.count; k++) {
    const tn_value *value = state->made.items[k];
    if (!t->values[value->id].escapes) continue;
    TN_PUSH(t->arena, step->outputs, tn_show_tensor(t->arena, value->name, &value->type));
    elements = tn_dim_add(elements, tn_type_count(pool, &value->type));
    bytes = tn_dim_add(bytes, tn_type_bytes(pool, &value->type));
    step->unfused = t->values[value->id].unfused;
  }
  step->macs = tn_figure_of(t->arena, state->macs);
  step->elements = tn_figure_of(t->arena, elements);
  step->activation_bytes = tn_figure_of(t->arena, bytes);
  return bytes;
}

const tn_flow *tn_trace_flow(tn_graph *graph, const tn_codegen_options *kernels) {
  tn_arena *arena = graph->arena;
  tracer t = {graph,
              arena,
              kernels,
              TN_NEW(arena, tn_flow),
              .values = TN_NEW_ARRAY(arena, value_state, graph->value_count),
              .steps_by_origin.arena = arena};
  trace_model(&t);
  const tn_dim *bytes = tn_dim_constant(graph->dims, 0);
  for (int k = 0; k < t.states.count; k++)
    bytes = tn_dim_add(bytes, finish_step(&t, &t.flow->steps.items[k], &t.states.items[k]));
  t.flow->activation_bytes = tn_figure_of(arena, bytes);
  t.flow->macs = tn_figure_of(arena, tn_region_macs(graph->main));
  return t.flow;
}
