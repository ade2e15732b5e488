// --cache float16: the caches that are in place hold half the bytes. New positions are rounded as
// they go in, and are widened again behind the views that lead to their readers:
//
//   x ─▶ append ─▶ transpose ─▶ matmul    =>    x ─▶ cast ─▶ append ─▶ transpose ─▶ cast ─▶ matmul
#include "frontend/caches/pairs.h"
#include "ir/graph/build/build.h"
#include "ir/graph/kv_cache.h"

// `is_narrowed` says by id which values were float32 and are now float16.
static void narrow(bool *is_narrowed, tn_value *x) {
  if (x->type.dtype != TN_F32) return;
  x->type.dtype = TN_F16;
  is_narrowed[x->id] = true;
}

// The present is float16 in both branches of an If, even where it is empty.
static void narrow_present(bool *is_narrowed, tn_value *present) {
  const tn_node *choice = tn_made_by(present, TN_OP_IF);
  for (int k = 0; choice && k < choice->results.count; k++) {
    if (choice->results.items[k] != present) continue;
    narrow(is_narrowed, present);
    for (int r = 0; r < 2; r++) narrow_present(is_narrowed, choice->regions[r]->results.items[k]);
  }
}

static void narrow_region(bool *is_narrowed, tn_region *region, const tn_dtype *result_dtypes);

static void narrow_branches(bool *is_narrowed, const tn_node *choice) {
  tn_dtype *dtypes =
      TN_NEW_ARRAY(choice->regions[0]->graph->arena, tn_dtype, choice->results.count);
  for (int k = 0; k < choice->results.count; k++) dtypes[k] = choice->results.items[k]->type.dtype;
  for (int r = 0; r < 2; r++) {
    const tn_value_list *parameters = &choice->regions[r]->parameters;
    for (int k = 0; k < parameters->count; k++)
      if (is_narrowed[tn_node_input(choice, 1 + k)->id]) narrow(is_narrowed, parameters->items[k]);
    narrow_region(is_narrowed, choice->regions[r], dtypes);
  }
}

static void narrow_node(bool *is_narrowed, tn_builder *b, tn_node *node) {
  tn_value **inputs = node->inputs.items;
  bool is_view =
      node->inputs.count == 1 && (node->op == TN_OP_REINDEX || node->op == TN_OP_RESHAPE);
  if (node->op == TN_OP_IF) {
    narrow_branches(is_narrowed, node);
  } else if (is_view) {
    if (is_narrowed[inputs[0]->id]) narrow(is_narrowed, tn_node_result(node));
  } else if (tn_is_cache_node(node)) {
    narrow(is_narrowed, tn_node_result(node));
    for (int k = 0; k < node->inputs.count; k++)
      inputs[k] = tn_cast(b, inputs[k], tn_node_result(node)->type.dtype);
  } else {
    for (int k = 0; k < node->inputs.count; k++)
      if (is_narrowed[inputs[k]->id]) inputs[k] = tn_cast(b, inputs[k], TN_F32);
  }
}

static void narrow_region(bool *is_narrowed, tn_region *region, const tn_dtype *result_dtypes) {
  tn_node_list nodes = region->nodes;
  region->nodes = (tn_node_list){0};
  tn_builder b = tn_builder_open(region);
  for (int n = 0; n < nodes.count; n++) {
    b.origin = nodes.items[n]->origin;
    narrow_node(is_narrowed, &b, nodes.items[n]);
    TN_PUSH(region->graph->arena, region->nodes, nodes.items[n]);
  }
  for (int k = 0; k < region->results.count; k++)
    region->results.items[k] = tn_cast(&b, region->results.items[k], result_dtypes[k]);
  tn_dims_forget(region->graph->dims, b.facts_mark);
}

void tn_narrow_kv_caches(tn_graph *graph) {
  tn_region *main = graph->main;
  bool *is_narrowed = TN_NEW_ARRAY(graph->arena, bool, graph->value_count);
  tn_dtype *dtypes = TN_NEW_ARRAY(graph->arena, tn_dtype, graph->outputs.count);
  for (int k = 0; k < graph->outputs.count; k++) dtypes[k] = main->results.items[k]->type.dtype;
  for (int k = 0; k < graph->outputs.count; k++) {
    const tn_cache_pair *pair = graph->outputs.items[k].cache;
    if (!pair || !tn_cache_is_in_place(pair->kind) || dtypes[k] != TN_F32) continue;
    dtypes[k] = TN_F16;
    narrow(is_narrowed, main->parameters.items[pair->input]);
    narrow_present(is_narrowed, main->results.items[k]);
  }
  narrow_region(is_narrowed, main, dtypes);
}
