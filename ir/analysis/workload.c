#include "ir/analysis/workload.h"

#include <inttypes.h>

#include "ir/analysis/cost.h"
#include "ir/analysis/known.h"
#include "ir/graph/ragged.h"

enum { LONGEST_FORMULA = 2000 };  // Well within what the text IR's scanner reads back.

// ---- Multiply-adds

// NULL where data decides it.
static const tn_dim *known_scalar(tn_value *scalar) {
  tn_builder b = tn_builder_open(scalar->region);
  const tn_dim *element = tn_known_element(&b, scalar, NULL);
  tn_dims_forget(b.graph->dims, b.facts_mark);
  return element;
}

// Whether a bool of the loop's body is true in every trip: a constant, or one only handed on.
static bool stays_true(const tn_node *loop, tn_value *go) {
  const tn_region *body = loop->regions[0];
  for (int k = 1; k < body->parameters.count; k++) {
    bool is_handed_on = k >= body->results.count || body->results.items[k] == go;
    if (body->parameters.items[k] == go && is_handed_on) go = tn_node_input(loop, k + 1);
  }
  const tn_dim *known = known_scalar(go);
  return known && tn_dim_is(known, 1);
}

static const tn_dim *loop_trips(const tn_node *loop) {
  tn_graph *graph = loop->regions[0]->graph;
  const tn_dim *limit = known_scalar(tn_node_input(loop, 0));
  if (limit && !tn_dim_is(limit, INT64_MAX) && stays_true(loop, tn_node_input(loop, 1)) &&
      stays_true(loop, loop->regions[0]->results.items[0]))
    return tn_dim_max(limit, tn_dim_constant(graph->dims, 0));
  const char *name =
      tn_arena_format(graph->arena, "%s.trips", loop->origin ? loop->origin->name : "loop");
  const tn_dim *symbol = tn_dims_find_symbol(graph->dims, name);
  return symbol ? symbol : tn_dim_symbol(graph->dims, name, (tn_range){0, TN_MAX_EXTENT});
}

static const tn_dim *macs_of_if(const tn_node *node) {
  const tn_dim *a = tn_region_macs(node->regions[0]), *b = tn_region_macs(node->regions[1]);
  if (a == b) return a;
  const tn_dim *condition = known_scalar(tn_node_input(node, 0));
  return condition ? tn_dim_select(condition, a, b) : tn_dim_max(a, b);
}

const tn_dim *tn_repeats(const tn_node *node) {
  const tn_region *body = node->regions[0];
  if (node->op == TN_OP_LOOP && !tn_dim_is(tn_region_macs(body), 0)) return loop_trips(node);
  const tn_dim *once = tn_dim_constant(body->graph->dims, 1);
  if (node->op != TN_OP_RAGGED) return once;
  // The region is counted for its largest run. Where each item is a row, as with experts, the runs
  // together have a known multiple of that.
  const tn_dim *items = tn_run_symbol(body, TN_RUN_COUNT, 0);
  if (body->results.items[0]->type.dims[0] != items || tn_dim_is(items->limit, 0)) return once;
  return tn_dim_div(tn_node_result(node)->type.dims[0], tn_dim_simplify(items->limit));
}

const tn_dim *tn_node_macs(const tn_node *node) {
  if (node->op == TN_OP_IF) return macs_of_if(node);
  if (node->regions[0]) return tn_dim_mul(tn_region_macs(node->regions[0]), tn_repeats(node));
  const tn_value *any = node->results.count ? tn_node_result(node) : tn_node_input(node, 0);
  tn_dims *pool = any->region->graph->dims;
  if (tn_node_kind(node) != TN_PRODUCT && node->op != TN_OP_WINOGRAD_CONV)
    return tn_dim_constant(pool, 0);
  return tn_dim_mul(tn_type_count(pool, &any->type), tn_terms_per_element(node));
}

const tn_dim *tn_region_macs(const tn_region *region) {
  tn_dims *pool = region->graph->dims;
  int facts = tn_region_enter(region);
  const tn_dim *total = tn_dim_constant(pool, 0);
  for (int n = 0; n < region->nodes.count; n++)
    total = tn_dim_add(total, tn_node_macs(region->nodes.items[n]));
  tn_dims_forget(pool, facts);
  return tn_dim_at_limits(total);
}

int64_t tn_count_rounded_products(const tn_region *region) {
  int64_t count = 0;
  for (int n = 0; n < region->nodes.count; n++) {
    const tn_node *node = region->nodes.items[n];
    count += node->attributes.flushes;
    for (int k = 0; k < tn_ops[node->op].regions; k++)
      count += tn_count_rounded_products(node->regions[k]);
  }
  return count;
}

// ---- Weights

tn_named_weight tn_weight_of(const tn_value *value) {
  const tn_graph *graph = value->region->graph;
  if (tn_made_by(value, TN_OP_CONST) && (value->name || tn_type_static_count(&value->type) > 1))
    return (tn_named_weight){value->name,
                             tn_tensor_of_type(&value->type, value->node->attributes.data)};
  for (int k = 0; !value->node && k < graph->inputs.count; k++) {
    const tn_port *input = &graph->inputs.items[k];
    if (input->fallback && graph->main->parameters.items[k] == value)
      return (tn_named_weight){input->name, *input->fallback};
  }
  return (tn_named_weight){0};
}

int64_t tn_weight_bytes(const tn_tensor *weight) {
  if (weight->dtype == TN_BOOL) return tn_tensor_count(weight);
  return (tn_tensor_count(weight) * tn_dtype_bits(weight->dtype) + 7) / 8;
}

static void add_weight(tn_named_weights *weights, tn_map *seen, const tn_value *value) {
  tn_named_weight weight = tn_weight_of(value);
  if (!weight.tensor.data || !tn_tensor_count(&weight.tensor)) return;
  void **place = tn_map_place(seen, (const void *)&weight.tensor.data, sizeof weight.tensor.data);
  if (!*place) TN_PUSH(seen->arena, *weights, weight);
  *place = seen;
}

static void add_constants(tn_named_weights *weights, tn_map *seen, const tn_region *region) {
  for (int n = 0; n < region->nodes.count; n++) {
    const tn_node *node = region->nodes.items[n];
    if (node->op == TN_OP_CONST) add_weight(weights, seen, tn_node_result(node));
    for (int k = 0; k < tn_ops[node->op].regions; k++)
      add_constants(weights, seen, node->regions[k]);
  }
}

tn_named_weights tn_graph_weights(const tn_graph *graph) {
  tn_named_weights weights = {0};
  tn_map seen = {.arena = graph->arena};
  for (int k = 0; k < graph->inputs.count; k++)
    if (graph->inputs.items[k].fallback)
      add_weight(&weights, &seen, graph->main->parameters.items[k]);
  add_constants(&weights, &seen, graph->main);
  return weights;
}

// ---- The summary

typedef struct summing {
  tn_graph *graph;
  tn_text text;
} summing;

void tn_add_to_summary(tn_text *summary, const char *word, const tn_dim *formula) {
  if (!formula || !tn_dim_is_short(formula, LONGEST_FORMULA)) return;
  tn_text_printf(summary, "%s ", word);
  tn_dim_print(summary, formula);
  tn_text_printf(summary, "\n");
}

static void add_macs(void *argument) {
  summing *s = argument;
  tn_add_to_summary(&s->text, "macs", tn_region_macs(s->graph->main));
}

const char *tn_summarize(tn_graph *graph, int level) {
  summing s = {graph, {.arena = graph->arena}};
  tn_named_weights weights = tn_graph_weights(graph);
  int64_t parameters = 0, bytes = 0;
  for (int k = 0; k < weights.count; k++) {
    parameters += tn_tensor_count(&weights.items[k].tensor);
    bytes += tn_weight_bytes(&weights.items[k].tensor);
  }
  tn_text_printf(&s.text, "level %d\nparameters %" PRId64 "\nweight_bytes %" PRId64 "\n", level,
                 parameters, bytes);
  tn_text_printf(&s.text, "rounded_products %" PRId64 "\n", tn_count_rounded_products(graph->main));
  const tn_quantization_figures *q = &graph->quantization;
  if (q->bits)
    tn_text_printf(&s.text,
                   "quantized_bits %" PRId64 "\nquantized_products %" PRId64
                   "\nquantized_tables %" PRId64 "\nquantized_error_ppm %" PRId64 "\n",
                   q->bits, q->products, q->tables, q->error_ppm);

  // A count past 64 bits is no reason to refuse a model.
  int facts = tn_dims_mark(graph->dims);
  if (tn_try(graph->diag, add_macs, &s) == TN_NO_MEMORY) tn_reraise(graph->diag);
  graph->diag->status = TN_OK;
  tn_dims_forget(graph->dims, facts);
  return tn_text_string(&s.text);
}
