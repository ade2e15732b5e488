// Reading the graph around a past. Nothing is changed here.
#include "frontend/caches/sites.h"

#include "ir/analysis/regions.h"
#include "ir/graph/build/build.h"

// ---- Forms

// What `part` is the first or the last positions of, along `axis`; else NULL.
static tn_value *cut_from(const tn_value *part, int axis, bool is_end) {
  tn_box box;
  if (!tn_is_slice(part->node, &box)) return NULL;
  tn_value *whole = tn_node_input(part->node, 0);
  for (int k = 0; k < box.rank; k++) {
    bool starts = tn_dim_is(tn_dim_simplify(box.origin[k]), 0);
    bool ends = tn_dim_equal(tn_dim_add(box.origin[k], box.size[k]), whole->type.dims[k]) == TN_YES;
    if (k == axis ? !(is_end ? ends : starts) : !(starts && ends)) return NULL;
  }
  return whole;
}

// A scatter may have positions for every axis. Those of a buffer lie along one that the updates do
// not span, and are many.
static int axis_of_positions(const tn_node *scatter) {
  const tn_value *base = tn_node_input(scatter, 0), *updates = tn_node_input(scatter, 1);
  int best = -1;
  int64_t best_extent = -1;
  for (int axis = 0; axis < base->type.rank; axis++) {
    if (scatter->attributes.map.items[axis]) continue;
    int64_t extent = axis ? tn_dim_range(tn_size(base, axis)).high : 1;
    for (int k = 0; k < updates->type.rank; k++)
      if (tn_size(updates, k) == tn_size(base, axis)) extent = 0;
    if (extent >= best_extent) best = axis, best_extent = extent;
  }
  return best;
}

// The site as the present shows it. Its past is whatever that starts from.
static tn_site read_form(tn_value *present) {
  tn_node *maker = present->node;
  if (!maker) return (tn_site){.past = present, .form = TN_PASSES};
  if (maker->op == TN_OP_SCATTER)
    return (tn_site){.past = tn_node_input(maker, 0),
                     .form = TN_SCATTERS,
                     .update = maker,
                     .axis = axis_of_positions(maker)};
  tn_node *concat = maker->op == TN_OP_REINDEX ? tn_node_input(maker, 0)->node : maker;
  if (!concat || concat->op != TN_OP_CONCAT || concat->inputs.count < 2) return (tn_site){0};
  int axis = (int)concat->attributes.axis;
  if (concat != maker && !cut_from(present, axis, true)) return (tn_site){0};
  tn_value *first = tn_node_input(concat, 0);
  return (tn_site){.past = first->node ? cut_from(first, axis, false) : first,
                   .form = concat == maker ? TN_APPENDS : TN_SLIDES,
                   .update = concat,
                   .axis = axis};
}

// ---- The past's other readers

static bool reads_any(const tn_value_list *values, const bool *marked) {
  for (int k = 0; k < values->count; k++)
    if (marked[values->items[k]->number]) return true;
  return false;
}

static bool binds_length(const tn_node *node, const tn_site *site) {
  const tn_dim *length = tn_node_result(site->update)->type.dims[site->axis];
  const tn_dim *kept = tn_node_input(site->update, 0)->type.dims[site->axis];
  for (int k = 0; k < node->attributes.binds.count; k++) {
    const tn_dim *symbol = node->attributes.binds.items[k];
    if (tn_dim_contains(length, symbol) || tn_dim_contains(kept, symbol)) return true;
  }
  return false;
}

// The cache gets its memory before its first read, so the present's length must be known by then.
// And fusion may put a read off for as long as anything computed from it is still unused, so it is
// all of that which has to end before an append that overwrites.
static bool readers_allow_append(const tn_site *site, tn_arena *scratch) {
  tn_region *region = site->region;
  const tn_value *kept = tn_node_input(site->update, 0);
  bool overwrites =
      tn_dim_equal(kept->type.dims[site->axis], site->past->type.dims[site->axis]) != TN_YES;
  bool *from_past = TN_NEW_ARRAY(scratch, bool, tn_region_number(region));
  from_past[site->past->number] = true;
  bool is_read = false, is_appended = false, is_read_late = false;
  for (int n = 0; n < region->nodes.count; n++) {
    const tn_node *node = region->nodes.items[n];
    is_appended |= node == site->update;
    bool goes = node == site->update || (node == kept->node && kept->uses == 1);
    bool reads = !goes && reads_any(&node->inputs, from_past);
    is_read |= reads;
    is_read_late |= reads && is_appended;
    if (is_read && binds_length(node, site)) return false;
    for (int k = 0; k < node->results.count; k++) from_past[node->results.items[k]->number] = reads;
  }
  return !overwrites || !(is_read_late || reads_any(&region->results, from_past));
}

static bool readers_allow(const tn_site *site) {
  if (site->form == TN_SCATTERS) return site->past->uses == 1;
  tn_arena *scratch = tn_arena_child(site->region->graph->arena);
  bool allow = site->update && readers_allow_append(site, scratch);
  tn_arena_destroy(scratch);
  return allow;
}

// ---- Through branches

static int place_in(const tn_value_list *values, const tn_value *value) {
  for (int k = 0; k < values->count; k++)
    if (values->items[k] == value) return k;
  return -1;
}

tn_value *tn_captured_as(const tn_node *node, const tn_value *parameter) {
  int place = parameter ? place_in(&parameter->region->parameters, parameter) : -1;
  return place < 0 ? NULL : tn_node_input(node, 1 + place);
}

// The parameter of its region that the value is an update of, or NULL.
static tn_value *updated_parameter(tn_value *present) {
  int facts = tn_region_enter(present->region);
  const tn_node *choice = tn_made_by(present, TN_OP_IF);
  tn_value *past = choice ? NULL : read_form(present).past;
  for (int k = 0; choice && !past && k < 2; k++) {
    tn_value *own = choice->regions[k]->results.items[place_in(&choice->results, present)];
    past = tn_captured_as(choice, updated_parameter(own));
  }
  tn_dims_forget(present->region->graph->dims, facts);
  return past && !past->node ? past : NULL;
}

int tn_updated_input(tn_graph *graph, int output) {
  return place_in(&graph->main->parameters, updated_parameter(graph->main->results.items[output]));
}

static void add_sites(tn_sites *sites, int output, tn_region *region, int result, tn_value *past) {
  tn_graph *graph = region->graph;
  tn_value *present = region->results.items[result];
  int facts = tn_region_enter(region);
  tn_region_count_uses(region);
  const tn_node *choice = tn_made_by(present, TN_OP_IF);
  int input = choice ? place_in(&choice->inputs, past) : -1;
  if (choice && present->uses == 1 && (!past || past->uses == (input > 0))) {
    for (int k = 0; k < 2; k++)
      add_sites(sites, output, choice->regions[k], place_in(&choice->results, present),
                input > 0 ? choice->regions[k]->parameters.items[input - 1] : NULL);
  } else {
    tn_site site = read_form(present);
    if (!past || site.past != past)
      site = (tn_site){.past = past,
                       .form = tn_type_static_count(&present->type) ? TN_REPLACES : TN_LEAVES};
    site.output = output;
    site.region = region;
    site.result = result;
    site.is_in_place = readers_allow(&site);
    TN_PUSH(graph->arena, *sites, site);
  }
  tn_dims_forget(graph->dims, facts);
}

tn_sites tn_find_sites(tn_graph *graph, int input, int output) {
  tn_sites sites = {0};
  add_sites(&sites, output, graph->main, output, graph->main->parameters.items[input]);
  return sites;
}

bool tn_site_fits(const tn_site *site, const tn_cache_pair *pair) {
  if (site->form == TN_LEAVES) return pair->kind == TN_CACHE_CROSS;
  if (!site->update) return site->form == TN_PASSES;
  return site->is_in_place && site->axis == pair->axis &&
         (site->form != TN_SLIDES || pair->kind == TN_CACHE_WINDOW);
}
