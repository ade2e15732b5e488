// Each output that has the mask's batch and tokens goes through a select. The padding pass then
// finds that like any other.
#include <string.h>

#include "base/text/suggest.h"
#include "ir/analysis/subaxis.h"
#include "ir/graph/build/build.h"
#include "passes/demand/wanted.h"

typedef struct padder {
  tn_builder b;
  tn_value *mask;
  const tn_dim *new_tokens;  // Where the mask also covers a past: the last so many. Else NULL.
} padder;

static tn_value *find_mask(tn_graph *graph, const char *name) {
  tn_candidates names = {0};
  for (int k = 0; k < graph->inputs.count; k++) {
    const tn_port *port = &graph->inputs.items[k];
    TN_PUSH(graph->arena, names, port->name);
    if (strcmp(port->name, name) != 0) continue;
    tn_value *mask = graph->main->parameters.items[k];
    if (port->role || mask->type.rank != 2 || mask->type.dtype == TN_STRING)
      tn_raise(graph->diag, TN_INVALID,
               "--padding: '%s' must be a tensor of numbers, [batch, tokens]", name);
    return mask;
  }
  tn_raise(graph->diag, TN_INVALID, "--padding: no input is called '%s'; %s", name,
           tn_offer(graph->arena, name, names, "none"));
}

// A decoder's mask is longer than its first input, by the past.
static const tn_dim *find_new_tokens(const tn_region *main, const tn_value *mask) {
  const tn_dim *found = NULL;
  bool has_past = false;
  for (int k = 0; k < main->parameters.count; k++) {
    const tn_value *input = main->parameters.items[k];
    if (input == mask || input->type.rank < 2 || tn_size(input, 0) != tn_size(mask, 0)) continue;
    if (input->type.rank < 4 && tn_size(input, 1) == tn_size(mask, 1)) return NULL;
    has_past |= input->type.rank == 4;
    if (!found) found = tn_size(input, 1);
  }
  return has_past ? found : NULL;
}

static bool comes_from_axis(const tn_value *value, tn_subaxis along, int axis, tn_map *seen) {
  const tn_node *node = value->node;
  if (!node) return along.axis == axis && tn_is_whole_axis(&value->type, along);
  void **place =
      tn_map_place(seen, (int[]){value->id, along.axis, along.stride->id}, 3 * sizeof(int));
  if (*place || node->results.count != 1) return false;
  *place = seen;
  for (int k = 0; k < node->inputs.count; k++) {
    tn_subaxis own = along;
    if (tn_follow_subaxis(node, k, &own) == TN_ALIGNED &&
        comes_from_axis(tn_node_input(node, k), own, axis, seen))
      return true;
  }
  return false;
}

// Whether `axis` of the output is the inputs' axis `of_inputs`. A fixed extent could be a
// coincidence, as with 384 tokens and 384 features, so then the axis is traced back.
static bool is_axis(const tn_value *output, int axis, const tn_dim *extent, int of_inputs) {
  if (tn_size(output, axis) != extent) return false;
  if (!tn_dim_is_constant(extent)) return true;
  if (extent->value <= 1) return axis == of_inputs && output->type.rank > 2;
  tn_map seen = {.arena = tn_arena_child(output->region->graph->arena)};
  bool is_found = comes_from_axis(output, tn_whole_axis(&output->type, axis), of_inputs, &seen);
  tn_arena_destroy(seen.arena);
  return is_found;
}

static tn_value *zero_padding(padder *p, tn_value *x, int batch_axis, int token_axis) {
  tn_builder *b = &p->b;
  tn_type shape = {.rank = x->type.rank};
  for (int axis = 0; axis < shape.rank; axis++)
    shape.dims[axis] =
        axis == batch_axis || axis == token_axis ? tn_size(x, axis) : tn_extent(b, 1);
  const tn_dim *tokens = shape.dims[token_axis], *all = tn_size(p->mask, 1);
  tn_require(b, tn_dim_le(tokens, all), "--padding: the mask covers {} tokens, but there are {}",
             all, tokens);
  const tn_dim *map[] = {
      batch_axis < 0 ? tn_extent(b, 0) : tn_dim_index(batch_axis, shape.dims[batch_axis]),
      tn_dim_add(tn_dim_index(token_axis, tokens), tn_dim_sub(all, tokens))};
  tn_value *is_real = tn_reindex(b, tn_cast(b, p->mask, TN_BOOL), &shape, map, NULL);
  return tn_select(b, is_real, x, tn_scalar_like(b, x, 0));
}

static bool is_present(const padder *p, const tn_value *output, int axis) {
  const tn_node *concat = tn_made_by(output, TN_OP_CONCAT);
  return concat && concat->attributes.axis == axis && !tn_node_input(concat, 0)->node &&
         is_axis(tn_node_input(concat, concat->inputs.count - 1), axis, p->new_tokens, 1);
}

static tn_value *without_padding(padder *p, tn_value *output) {
  const tn_dim *batch = tn_size(p->mask, 0);
  int batch_axis = -1;
  for (int axis = output->type.rank - 1; axis >= 0 && !tn_dim_is(batch, 1); axis--)
    if (is_axis(output, axis, batch, 0)) batch_axis = axis;
  tn_value *result = output;
  for (int axis = 0; axis < output->type.rank && (batch_axis >= 0 || tn_dim_is(batch, 1)); axis++) {
    bool is_new =
        p->new_tokens && (is_axis(output, axis, p->new_tokens, 1) || is_present(p, output, axis));
    if (axis != batch_axis && (is_new || is_axis(output, axis, tn_size(p->mask, 1), 1)))
      result = zero_padding(p, result, batch_axis, axis);
  }
  return result;
}

void tn_declare_padding(tn_graph *graph, const char *input) {
  tn_region *main = graph->main;
  tn_value *mask = find_mask(graph, input);
  padder p = {tn_builder_open(main), mask, NULL};
  p.new_tokens = find_new_tokens(main, mask);
  for (int k = 0; k < main->results.count; k++) {
    tn_value **output = &main->results.items[k];
    if (graph->outputs.items[k].role || (*output)->type.dtype == TN_STRING ||
        graph->outputs.items[k].cache)
      continue;
    p.b.origin = (*output)->node ? (*output)->node->origin : NULL;
    *output = without_padding(&p, *output);
  }
  tn_builder_close(&p.b);
}
