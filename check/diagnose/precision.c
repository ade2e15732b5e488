// What --precision costs. The roundings are part of the graph that the levels are held against, so
// their own effect shows only beside the model as it was written.
#include <math.h>

#include "base/values/element.h"
#include "check/diagnose/diagnose.h"
#include "check/diagnose/subgraph.h"
#include "driver/driver.h"

static const char *describe_change(tn_arena *arena, const tn_tensor *rounded,
                                   const tn_tensor *written) {
  int64_t count = tn_tensor_count(written), changed = 0;
  if (tn_tensor_count(rounded) != count) return "changes shape";
  if (written->dtype == TN_STRING) return NULL;
  double size = 0, distance = 0, largest = 0;
  for (int64_t k = 0; k < count; k++) {
    double x = tn_element_as_double(written->dtype, written->data, k);
    double y = tn_element_as_double(rounded->dtype, rounded->data, k);
    if (isfinite(x)) size += x * x;
    if (x == y || (isnan(x) && isnan(y))) continue;
    changed++;
    distance += (x - y) * (x - y);
    largest = fmax(largest, fabs(x - y));
  }
  if (!changed) return NULL;
  if (!tn_dtype_is(written->dtype, TN_ANY_FLOAT))
    return tn_arena_format(arena, "changes in %lld of %lld elements", (long long)changed,
                           (long long)count);
  return tn_arena_format(arena, "moves by %.1e of its norm, and by %.1e at most",
                         sqrt(distance / size), largest);
}

void tn_note_precision(tn_examination *e) {
  int row = tn_largest_ordinary_row(e);
  if (row < 0) return;
  const tn_case *c = &e->maker.cases.items[row];
  tn_arena *arena = tn_arena_child(e->scratch);
  tn_import_options options = e->options->import;
  const char *name = tn_precision_name(options.lowering.precision);
  options.lowering = (tn_precision_options){0};
  const tn_graph *graph = tn_load_graph(arena, e->options->model, &options);
  tn_problem problem = {graph, tn_inputs_for(arena, graph, &c->problem), .seed = c->problem.seed};
  const tn_trace *outputs = tn_run_reference(arena, &problem, (tn_evaluation){0}).outcome.trace;

  int notes = e->report.notes.count;
  for (int k = 0; k < graph->outputs.count; k++) {
    const tn_tensor *rounded = tn_trace_find(c->reference.outcome.trace, k, 0);
    const tn_tensor *written = tn_trace_find(outputs, k, 0);
    const char *change = rounded && written ? describe_change(arena, rounded, written) : NULL;
    if (change)
      tn_add_note(e, "--precision %s: at %s, output '%s' %s", name, c->label,
                  graph->outputs.items[k].name, change);
  }
  if (notes == e->report.notes.count)
    tn_add_note(e, "--precision %s: at %s, no number in the outputs changes", name, c->label);
  tn_arena_destroy(arena);
}
