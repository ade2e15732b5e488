// Which layer lost the accuracy? The copy in lower precision runs as it is. Then the source runs,
// and after each layer its result is noted and replaced by the copy's:
//
//   copy     ─▶ layer 1 ─▶ a' ─▶ layer 2 ─▶ b'
//                          │                ┊ what layer 2 adds by itself
//   source                 └───▶ layer 2 ─▶ b
//
// So both forms of a layer get the same operands, and one run measures all the layers. It is the
// source that is steered because floats can hold any of the copy's values, but not the reverse.
#include <stdlib.h>

#include "base/values/element.h"
#include "check/diagnose/diagnose.h"
#include "check/diagnose/layers.h"
#include "check/diagnose/pairing.h"
#include "check/oracle/flow.h"
#include "passes/precision/lowering.h"

int tn_largest_ordinary_row(const tn_examination *e) {
  const tn_case *cases = e->maker.cases.items;
  int best = -1;
  for (int row = 0; row < e->maker.cases.count; row++) {
    const tn_case *c = &cases[row];
    if (c->is_probe || tn_is_extreme(c->flavor) || c->reference.outcome.refusal) continue;
    bool is_plain = c->flavor == TN_SMOOTH,
         best_is_plain = best >= 0 && cases[best].flavor == TN_SMOOTH;
    if (best < 0 ||
        (is_plain == best_is_plain ? c->reference.elements > cases[best].reference.elements
                                   : is_plain))
      best = row;
  }
  return best;
}

// Values of 16 bits or fewer, other than truths.
static int count_narrow(tn_arena *arena, const tn_graph *graph) {
  const tn_value **values = tn_values_by_id(arena, graph);
  int count = 0;
  for (int id = 0; id < graph->value_count; id++) {
    const tn_value *value = values[id];
    count += value && (value->half ||
                       (value->type.dtype != TN_BOOL && tn_dtype_size(value->type.dtype) <= 2));
  }
  return count;
}

// Text IR spells conversions in primitives, which cannot be told from a layer's own.
bool tn_other_is_narrower(const tn_examination *e) {
  return e->options->ranks_losses && e->other_path && !tn_is_text_ir(e->other_path) &&
         count_narrow(e->scratch, e->other_graph) > count_narrow(e->scratch, e->graph);
}

typedef struct study {
  tn_examination *e;
  tn_arena *arena;
  tn_recorded_model source, copy;
  tn_layers layers;
} study;

// A float16 model often takes float16 inputs. It is run as hardware would, which rounds each value.
static bool record(const study *s, tn_recorded_model *model, int row) {
  const tn_problem *original = &s->e->maker.cases.items[row].problem;
  const tn_graph *graph = model->problem.graph;
  tn_tensor *inputs = (tn_tensor *)tn_inputs_for(s->arena, graph, original);
  for (int k = 0; inputs && k < graph->inputs.count; k++) {
    tn_tensor given = inputs[k];
    tn_dtype wanted = graph->main->parameters.items[k]->type.dtype;
    if (wanted == given.dtype || !tn_dtype_is(wanted, TN_ANY_FLOAT) ||
        !tn_dtype_is(given.dtype, TN_ANY_FLOAT))
      continue;
    inputs[k].dtype = wanted;
    inputs[k].data = tn_arena_alloc(s->arena, 1, tn_bytes_of(&inputs[k]));
    tn_elements_cast(wanted, inputs[k].data, given.dtype, given.data, tn_tensor_count(&given));
  }
  model->problem = (tn_problem){graph, inputs, original->seed, .rounds_halves = true};
  if (inputs) tn_record_values(s->arena, model);
  return inputs != NULL;
}

// Returns whether there is a copy in lower precision.
static bool expose_models(study *s) {
  const tn_check_options *options = s->e->options;
  tn_import_options as_written = options->import;
  as_written.lowering = (tn_precision_options){0};
  if (options->import.lowering.precision) {
    s->copy = tn_expose_model(s->arena, options->model, &as_written);
    tn_lower_precision((tn_graph *)s->copy.problem.graph, &options->import.lowering);
  } else if (tn_other_is_narrower(s->e)) {
    s->copy = tn_expose_model(s->arena, s->e->other_path, &s->e->other_import);
  } else {
    return false;
  }
  s->source = tn_expose_model(s->arena, options->model, &as_written);
  return true;
}

// By layer, the value that later nodes read. In a 16-bit source, that is the float32 twin which has
// the name, and not what is exposed.
static const tn_value **values_to_steer(const study *s) {
  const tn_graph *graph = s->source.problem.graph;
  tn_map twins = {.arena = s->arena};
  for (int n = 0; n < graph->main->nodes.count; n++) {
    const tn_value_list *results = &graph->main->nodes.items[n]->results;
    for (int k = 0; k < results->count; k++)
      if (results->items[k]->name) tn_map_set(&twins, results->items[k]->name, results->items[k]);
  }
  const tn_value **values = TN_NEW_ARRAY(s->arena, const tn_value *, s->layers.count);
  for (int k = 0; k < s->layers.count; k++) {
    const char *name = s->layers.items[k].value;
    const tn_recorded_value *exposed = tn_map_find(&s->source.values, name);
    values[k] = tn_map_find(&twins, name);
    if (!values[k] || s->source.text) values[k] = exposed->value;
  }
  return values;
}

static int worst_first(const void *first, const void *second) {
  const tn_loss *a = first, *b = second;
  if (a->error != b->error) return a->error < b->error ? 1 : -1;
  return a->position - b->position;
}

static void measure(study *s) {
  tn_examination *e = s->e;
  const tn_value **values = values_to_steer(s);
  tn_problem steered = s->source.problem;
  bool *watched = TN_NEW_ARRAY(s->arena, bool, steered.graph->value_count);
  int *occurrences = TN_NEW_ARRAY(s->arena, int, s->layers.count);
  tn_trace *forced = tn_trace_create(s->arena);
  for (int k = 0; k < s->layers.count; k++) {
    watched[values[k]->id] = true;
    // An Identity's result is its operand. Only the first layer to end in a value is measured.
    occurrences[k] = tn_trace_add(forced, values[k]->id, &s->layers.items[k].elements);
  }
  steered.watched = watched;
  steered.forced = forced;
  const tn_trace *own = tn_run_reference(s->arena, &steered, (tn_evaluation){0}).outcome.trace;
  for (int k = 0; k < s->layers.count; k++) {
    const tn_layer *layer = &s->layers.items[k];
    const tn_tensor *exact = tn_trace_find(own, values[k]->id, occurrences[k]);
    double error = exact ? tn_relative_error(&layer->elements, exact) : 0;
    if (!error) continue;
    const tn_recorded_value *unsteered = tn_map_find(&s->source.values, layer->value);
    TN_PUSH(e->arena, e->report.losses,
            (tn_loss){tn_keep(e, tn_draft_node_name(layer->node)), tn_keep(e, layer->node->op_type),
                      tn_keep(e, layer->value), error,
                      tn_relative_error(&layer->elements, unsteered->tensor), .position = k});
  }
  if (e->report.losses.count)
    qsort(e->report.losses.items, (size_t)e->report.losses.count, sizeof(tn_loss), worst_first);
}

// Every layer of such a copy is a little wrong, so the first of them would tell nothing. But
// float32's own rounding is no cause: the fault then lies outside the layers, as among integers.
static void blame_worst(const study *s, int row) {
  static const double least_error = 1e-5;
  tn_examination *e = s->e;
  const tn_finding *finding = &e->report.columns.items[0].findings[row];
  if (!e->other_path || !e->report.losses.count || finding->verdict != TN_MISMATCH ||
      finding->key < 0 || e->report.losses.items[0].error < least_error)
    return;
  tn_pairing pairing = {{&s->source, &s->copy}, {{.arena = s->arena}, {.arena = s->arena}}};
  for (const tn_layer *l = s->layers.items; l < s->layers.items + s->layers.count; l++) {
    tn_map_set(&pairing.partners[0], l->value, l->partner);
    tn_map_set(&pairing.partners[1], l->partner, l->value);
  }
  const tn_loss *worst = &e->report.losses.items[0];
  e->report.blame = (tn_blame){
      .row = row,
      .is_loss = true,
      .value = worst->value,
      .node = tn_arena_format(e->arena, "node '%s' (%s)", worst->node, worst->op_type),
      .detail = tn_arena_format(
          e->arena, "on the same operands, its result differs by %.1e of its norm", worst->error),
      .before = tn_print_stretch(e, &pairing, 0, worst->value),
      .after = tn_print_stretch(e, &pairing, 1, s->layers.items[worst->position].partner)};
}

void tn_rank_losses(tn_examination *e) {
  int row = tn_largest_ordinary_row(e);
  if (row < 0) return;
  study s = {e, .arena = tn_arena_child(e->scratch)};
  if (expose_models(&s)) {
    tn_show_progress(e, "losses", 0);
    if (record(&s, &s.source, row) && record(&s, &s.copy, row))
      s.layers = tn_pair_layers(s.arena, &s.source, &s.copy);
    measure(&s);
    e->report.losses_row = row;
    blame_worst(&s, row);
  }
  tn_arena_destroy(s.arena);
}
