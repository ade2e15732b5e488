// Putting cache nodes at the sites of the pairs that are in place. A site that no append fits gets
// a store, so every specialization of a model can have the first one's pairs.
#include "frontend/caches/sites.h"
#include "ir/analysis/node_key.h"
#include "ir/graph/build/build.h"

enum { COMPARED_DEPTH = 8 };  // How far back two scatters' positions are compared.

typedef struct maker {
  tn_sites sites;
  tn_builder b;
  tn_map spans;  // From the key of a scatter's positions.
} maker;

static tn_attributes attributes_of(const maker *m, const tn_site *site) {
  return (tn_attributes){.axis = m->b.graph->outputs.items[site->output].cache->axis,
                         .output = site->output};
}

static void turn_into_append(maker *m, const tn_site *site, tn_value *added) {
  tn_node *node = site->update;
  tn_node_set_op(m->b.graph, node, TN_OP_APPEND);
  node->attributes = attributes_of(m, site);
  node->inputs.count = 2;
  node->inputs.items[0] = site->past;
  node->inputs.items[1] = added;
}

static void rewrite_concat(maker *m, const tn_site *site) {
  const tn_value_list *parts = &site->update->inputs;
  tn_type type = parts->items[1]->type;
  type.dims[site->axis] = tn_dim_sub(tn_node_result(site->update)->type.dims[site->axis],
                                     parts->items[0]->type.dims[site->axis]);
  turn_into_append(m, site,
                   parts->count == 2 ? parts->items[1]
                                     : tn_emit(&m->b, TN_OP_CONCAT, parts->items + 1,
                                               parts->count - 1, &site->update->attributes, &type));
}

// ---- A scatter works on a copy of the positions from its first to its last, which is written back

typedef struct span {
  const tn_dim *start, *count;
  tn_value *positions;  // Within it. One that is outside the buffer is outside the span too.
} span;

static tn_value *clamped(tn_builder *b, tn_value *x, tn_value *low, tn_value *high) {
  return tn_min(b, tn_max(b, x, low), high);
}

// The layers of a model have the same positions, and each size that data decides costs a stage.
static const span *span_of(maker *m, tn_value *positions, const tn_dim *extent) {
  tn_builder *b = &m->b;
  tn_text key = {.arena = b->graph->arena};
  tn_text_append(&key, &extent->id, sizeof extent->id);
  tn_value_key(&key, positions, COMPARED_DEPTH);
  void **known = tn_map_place(&m->spans, key.bytes, key.size);
  if (*known) return *known;

  tn_value *all = tn_dim_scalar(b, extent), *zero = tn_scalar_like(b, all, 0);
  tn_value *one = tn_scalar_like(b, all, 1);
  tn_value *counts_back = tn_and(b, tn_lt(b, positions, zero), tn_le(b, tn_neg(b, all), positions));
  positions = tn_select(b, counts_back, tn_add(b, positions, all), positions);
  tn_axes axes = tn_axes_between(0, positions->type.rank);
  tn_value *first = clamped(b, tn_reduce(b, TN_OP_MIN, positions, axes), zero, all);
  tn_value *last = clamped(b, tn_reduce(b, TN_OP_MAX, positions, axes), tn_sub(b, first, one),
                           tn_sub(b, all, one));
  tn_value *count = tn_add(b, tn_sub(b, last, first), one);
  span s = {.positions = tn_sub(b, positions, first)};
  s.start = tn_bind_up_to(b, first, "first_written", extent);
  s.count = tn_bind_up_to(b, count, "written", extent);
  tn_require(b, tn_dim_le(tn_dim_add(s.start, s.count), extent), "the cache has no such positions");
  return *known = tn_arena_copy(b->graph->arena, &s, sizeof s);
}

static void rewrite_scatter(maker *m, const tn_site *site) {
  tn_builder *b = &m->b;
  tn_node *scatter = site->update;
  tn_value **inputs = scatter->inputs.items, **positions = inputs + 2;
  for (int axis = 0; axis < site->axis; axis++) positions += !scatter->attributes.map.items[axis];
  const span *s = span_of(m, *positions, tn_size(site->past, site->axis));
  inputs[0] = tn_slice(b, site->past, site->axis, s->start, s->count, tn_extent(b, 1));
  *positions = s->positions;
  turn_into_append(m, site,
                   tn_emit(b, TN_OP_SCATTER, inputs, scatter->inputs.count, &scatter->attributes,
                           &inputs[0]->type));
  scatter->attributes.start = tn_dim_list_of(b, &s->start, 1);
}

// ---- One region

static bool fits(const maker *m, const tn_site *site) {
  return tn_site_fits(site, m->b.graph->outputs.items[site->output].cache);
}

static void replace_in(const tn_value_list *values, const tn_value *old, tn_value *replacement) {
  for (int k = 0; k < values->count; k++)
    if (values->items[k] == old) values->items[k] = replacement;
}

// Has the past's readers read a cache node's result, which is what products can read in place.
static void read_through(maker *m, const tn_site *site, tn_op op, tn_node_list readers) {
  tn_builder *b = &m->b;
  tn_attributes attributes = attributes_of(m, site);
  tn_value *inputs[2] = {site->past};
  tn_type none = site->past->type;
  none.dims[attributes.axis] = tn_extent(b, 0);
  if (op == TN_OP_APPEND) inputs[1] = tn_broadcast_to(b, tn_scalar_like(b, site->past, 0), &none);
  tn_value *held = tn_emit(b, op, inputs, tn_ops[op].inputs, &attributes, &site->past->type);
  for (int n = 0; n < readers.count; n++) replace_in(&readers.items[n]->inputs, site->past, held);
  replace_in(&site->region->results, site->past, held);
}

static tn_value *make_present(maker *m, const tn_site *site) {
  tn_value *x = site->region->results.items[site->result];
  tn_attributes attributes = attributes_of(m, site);
  m->b.origin = x->node ? x->node->origin : NULL;
  if (!fits(m, site)) return tn_emit(&m->b, TN_OP_STORE, &x, 1, &attributes, &x->type);
  if (site->form != TN_SLIDES) return x;
  return tn_emit(&m->b, TN_OP_RECALL, site->update->results.items, 1, &attributes, &x->type);
}

static void rewrite_region(tn_region *region, tn_sites all) {
  tn_graph *graph = region->graph;
  tn_node_list nodes = region->nodes;
  region->nodes = (tn_node_list){0};
  maker m = {.b = tn_builder_open(region), .spans = {.arena = graph->arena}};
  for (int k = 0; k < all.count; k++)
    if (all.items[k].region == region) TN_PUSH(graph->arena, m.sites, all.items[k]);
  const tn_site *first = m.sites.items, *end = first + m.sites.count;

  for (const tn_site *site = first; site < end; site++) {
    if (fits(&m, site) && site->form == TN_PASSES) {
      read_through(&m, site, TN_OP_APPEND, nodes);
    } else if (site->past && (!fits(&m, site) || site->form == TN_LEAVES)) {
      read_through(&m, site, TN_OP_RECALL, nodes);
    }
  }
  for (int n = 0; n < nodes.count; n++) {
    tn_node *node = nodes.items[n];
    m.b.origin = node->origin;
    for (const tn_site *site = first; site < end; site++)
      if (site->update == node && fits(&m, site))
        (site->form == TN_SCATTERS ? rewrite_scatter : rewrite_concat)(&m, site);
    for (int k = 0; node->op == TN_OP_IF && k < 2; k++) rewrite_region(node->regions[k], all);
    TN_PUSH(graph->arena, region->nodes, node);
  }
  for (const tn_site *site = first; site < end; site++)
    region->results.items[site->result] = make_present(&m, site);
  tn_dims_forget(graph->dims, m.b.facts_mark);
  tn_region_prune(region);
}

void tn_make_cache_nodes(tn_graph *graph, tn_sites sites) {
  if (sites.count) rewrite_region(graph->main, sites);
}
