// Slices and gathers move up through the work before them:
//
//   (layer_norm(x) W)[:, 0]   =>   layer_norm(x[:, 0]) W
//
// A backward sweep finds the part of each value that all of its uses together read. That is an
// interval of one subaxis, which a convolution widens by its halo, or the rows that a gather picks.
// The parts are then recomputed for the slice or the gather, and the whole values fall unused.
#include "ir/analysis/regions.h"
#include "passes/demand/picks.h"
#include "passes/demand/traits.h"
#include "passes/rewrite.h"

// A slice of several axes takes a sweep for each. The depth bounds the recursion.
enum { MOST_SWEEPS = 8, MOST_SLICED_AXES = 3, DEEPEST = 256 };

typedef struct demand {
  enum { UNSEEN, PART, WHOLE } state;
  tn_reading reading;
  int depth;
  bool saves_work;
  tn_value *part;
} demand;

typedef struct narrower {
  tn_pass_context *context;
  tn_arena *arena;
  int sliced_axis;  // Which of a slice's axes this sweep moves.
  bool has_more_axes;
  tn_traits *traits;
  demand *demands;       // By value number,
  tn_reading *readings;  // and what the node at each position reads of its own accord.
  int value_count;       // Of the graph, before any part was made.
} narrower;

// ---- Intervals

static bool is_interval(const tn_reading *r) {
  return !r->gather && tn_dim_is(r->step, 1);
}

static double share_of(const narrower *w, const tn_reading *r) {
  tn_planner *planner = w->context->planner;
  return tn_likely_extent(planner, r->selection.picks[0].count) /
         tn_likely_extent(planner, r->cut.along[0].extent);
}

// How a node slides along the axis of an interval.
typedef struct slide {
  int k;  // Its place in the node's lists, or in its map.
  const tn_dim *stride, *pad;
  tn_reading operand;
} slide;

static bool find_shift(const tn_node *reindex, int axis, slide *s) {
  const tn_dim *index = tn_dim_index(axis, tn_size(tn_node_result(reindex), axis));
  int found = 0;
  for (int k = 0; k < reindex->attributes.map.count; k++) {
    const tn_dim *entry = tn_dim_simplify(reindex->attributes.map.items[k]);
    if (!tn_dim_contains(entry, index)) continue;
    *s = (slide){k, tn_dim_constant(index->pool, 1), .pad = tn_dim_sub(index, entry)};
    found++;
  }
  return found == 1 && !s->pad->has_index;
}

// For a convolution, a window, or a reindex that pads or crops.
static bool find_slide(const narrower *w, const tn_node *node, const tn_reading *r, slide *s) {
  const tn_type *type = &tn_node_result(node)->type;
  int axis = r->cut.along[0].axis, from = axis;
  if (!is_interval(r) || !tn_is_whole_axis(type, r->cut.along[0]) || node->attributes.packed)
    return false;
  if (node->op == TN_OP_WINDOW || (node->op == TN_OP_CONV && axis > 0 && axis < type->rank - 1)) {
    int k = axis - (node->op == TN_OP_CONV);
    *s = (slide){k, node->attributes.strides.items[k], .pad = node->attributes.pads.items[k]};
  } else if (node->op == TN_OP_REINDEX && !node->attributes.in_place && find_shift(node, axis, s)) {
    from = s->k;
  } else {
    return false;
  }
  tn_box box = tn_whole_box(type);
  box.origin[axis] = r->start;
  box.size[axis] = r->selection.picks[0].count;
  box = tn_operand_region(node, 0, &box);
  const tn_value *x = tn_node_input(node, 0);
  const tn_dim *extent = tn_size(x, from), *zero = tn_dim_constant(extent->pool, 0);
  const tn_dim *start = tn_dim_min(tn_dim_max(box.origin[from], zero), extent);
  const tn_dim *end = tn_dim_min(tn_dim_add(box.origin[from], box.size[from]), extent);
  tn_cut cut = {tn_type_of(x), {tn_whole_axis(&x->type, from)}};
  s->operand = tn_slice_reading(cut, start, tn_dim_max(tn_dim_sub(end, start), zero), r->step);
  // Pads that follow the sizes are slower, so it must be worth it.
  return cut.along[0].extent && share_of(w, r) <= tn_percent(TN_MOST_SLIDING_SHARE);
}

// ---- What each value's uses read

static bool unite(const narrower *w, tn_reading *into, const tn_reading *other) {
  for (int k = 0; k < TN_MOST_PICKS; k++)
    if (!tn_same_subaxis(into->cut.along[k], other->cut.along[k])) return false;
  if (into->gather || other->gather) return into->gather == other->gather;
  const tn_dim *counts[] = {into->selection.picks[0].count, other->selection.picks[0].count};
  if (into->start == other->start && into->step == other->step && counts[0] == counts[1])
    return true;
  if (!is_interval(into) || !is_interval(other)) return false;
  // An empty slice may start anywhere.
  const tn_dim *extent = into->cut.along[0].extent, *zero = tn_dim_constant(extent->pool, 0);
  const tn_dim *start = tn_dim_max(tn_dim_min(into->start, other->start), zero);
  const tn_dim *end =
      tn_dim_max(tn_dim_add(into->start, counts[0]), tn_dim_add(other->start, counts[1]));
  const tn_dim *count = tn_dim_max(tn_dim_sub(tn_dim_min(end, extent), start), zero);
  *into = tn_slice_reading(into->cut, start, count, into->step);
  return tn_is_known_on_entry(w->traits, count) && tn_dim_is_short(count, DEEPEST);
}

// `reading` is NULL for all of it.
static void add_use(narrower *w, const tn_value *value, const tn_reading *reading, int depth) {
  demand *d = &w->demands[value->number];
  if (depth > d->depth) d->depth = depth;
  if (reading && d->state == UNSEEN) {
    d->state = PART;
    d->reading = *reading;
  } else if (!reading || d->state == WHOLE || !unite(w, &d->reading, reading)) {
    d->state = WHOLE;
  }
}

// Gathering from weights at run time would undo their packing.
static bool gathers_weights(const tn_node *node, const tn_reading *r) {
  if (!r->gather || tn_node_kind(node) != TN_PRODUCT ||
      !tn_follows_from_constants(tn_node_input(node, 1)))
    return false;
  tn_cut cut = tn_operand_cut(&r->selection, node, 1, &r->cut);
  return (cut.along[0].extent || cut.along[1].extent) &&
         !tn_follows_from_constants(tn_node_input(r->gather, 1));
}

static bool pass_on(narrower *w, const tn_node *node, const demand *d) {
  const tn_reading *r = &d->reading;
  slide s;
  if (d->state != PART || d->depth > DEEPEST || tn_follows_from_constants(tn_node_result(node)) ||
      (!r->gather && share_of(w, r) > tn_percent(TN_MOST_SLICED_SHARE)))
    return false;
  if (tn_can_recompute(&r->selection, node, &r->cut) && !gathers_weights(node, r)) {
    for (int k = 0; k < node->inputs.count; k++) {
      tn_reading operand = *r;
      operand.cut = tn_operand_cut(&r->selection, node, k, &r->cut);
      tn_type type = tn_type_of(tn_node_input(node, k));
      bool is_part = tn_type_same_shape(&operand.cut.frame, &type);
      for (int p = 0; p < TN_MOST_PICKS; p++)
        is_part &= !operand.cut.along[p].extent == !r->cut.along[p].extent;
      add_use(w, tn_node_input(node, k), is_part ? &operand : NULL, d->depth + 1);
    }
    return true;
  }
  if (!find_slide(w, node, r, &s)) return false;
  for (int k = 0; k < node->inputs.count; k++)
    add_use(w, tn_node_input(node, k), k ? NULL : &s.operand, d->depth + 1);
  return true;
}

static void start_at(narrower *w, const tn_node *node) {
  tn_reading *r = &w->readings[node->position], next;
  bool reads_part = tn_find_reading(w->context->planner, node, w->sliced_axis, r);
  w->has_more_axes |=
      reads_part && tn_find_reading(w->context->planner, node, w->sliced_axis + 1, &next);
  if (!reads_part) r->source = NULL;
  for (int k = reads_part; k < node->inputs.count; k++) add_use(w, tn_node_input(node, k), NULL, 0);
  if (reads_part) add_use(w, r->source, r, 0);
}

static void find_demands(narrower *w, const tn_region *region) {
  for (int k = 0; k < region->results.count; k++) add_use(w, region->results.items[k], NULL, 0);
  for (int n = region->nodes.count - 1; n >= 0; n--) {
    const tn_node *node = region->nodes.items[n];
    demand *d = node->results.count == 1 ? &w->demands[tn_node_result(node)->number] : NULL;
    if (d && d->state == UNSEEN && node->op == TN_OP_RESHAPE)
      continue;  // A gather looks through it.
    if (d && pass_on(w, node, d)) continue;
    if (d) d->state = WHOLE;
    start_at(w, node);
  }
}

// Fusion computes element-wise work on demand anyway, so only products and folds count.
static bool find_savings(narrower *w, const tn_region *region) {
  bool saves = false;
  for (int n = 0; n < region->nodes.count; n++) {
    const tn_node *node = region->nodes.items[n];
    demand *d = node->results.count == 1 ? &w->demands[tn_node_result(node)->number] : NULL;
    if (!d || d->state != PART) continue;
    d->saves_work = tn_node_kind(node) == TN_PRODUCT || tn_node_kind(node) == TN_FOLD;
    for (int k = 0; k < node->inputs.count; k++)
      d->saves_work |= w->demands[tn_node_input(node, k)->number].saves_work;
    saves |= d->saves_work;
  }
  return saves;
}

// ---- Recomputing

static tn_value *provide(tn_selector *s, tn_value *value, const tn_cut *cut);

typedef struct request {
  narrower *w;
  const tn_reading *reading;
} request;

static tn_value *read_part(narrower *w, tn_builder *b, tn_value *value, const tn_reading *r) {
  tn_selector s = {b, r->selection, provide, &(request){w, r}, .parts.arena = w->arena};
  return tn_part_of(&s, value, r->cut);
}

static tn_value *recompute_slide(narrower *w, tn_builder *b, const tn_node *node,
                                 const tn_reading *r) {
  slide s;
  find_slide(w, node, r, &s);
  tn_value *inputs[] = {read_part(w, b, tn_node_input(node, 0), &s.operand),
                        node->inputs.count > 1 ? tn_node_input(node, 1) : NULL};
  tn_type type = tn_part_type(&r->selection, tn_node_result(node), &r->cut);
  const tn_dim *pad =
      tn_dim_add(tn_dim_sub(s.pad, tn_dim_mul(r->start, s.stride)), s.operand.start);
  tn_attributes attributes = node->attributes;
  tn_dim_list *list = node->op == TN_OP_REINDEX ? &attributes.map : &attributes.pads;
  *list = tn_dim_list_of(b, list->items, list->count);
  int axis = r->cut.along[0].axis;
  list->items[s.k] =
      node->op == TN_OP_REINDEX ? tn_dim_sub(tn_dim_index(axis, type.dims[axis]), pad) : pad;
  tn_value *part = tn_emit(b, node->op, inputs, node->inputs.count, &attributes, &type);
  part->node->origin = node->origin;
  return part;
}

static demand *demand_for(const narrower *w, const tn_value *value) {
  demand *d = value->id < w->value_count ? &w->demands[value->number] : NULL;
  return d && d->saves_work ? d : NULL;
}

static tn_value *provide(tn_selector *s, tn_value *value, const tn_cut *cut) {
  const request *asked = s->state;
  narrower *w = asked->w;
  demand *d = demand_for(w, value);
  if (!d) return NULL;
  tn_reading *own = &d->reading;
  if (own->gather) own->selection = s->selection;  // Now with its tables.
  if (!d->part) {
    tn_selector inner = {s->b, own->selection, provide, &(request){w, own},
                         .parts.arena = w->arena};
    d->part = tn_can_recompute(&own->selection, value->node, &own->cut)
                  ? tn_recompute_part(&inner, value->node, &own->cut)
                  : recompute_slide(w, s->b, value->node, own);
  }
  const tn_pick *wanted = s->selection.picks, *held = own->selection.picks;
  if (own->gather || (wanted->count == held->count && wanted->position == held->position))
    return d->part;
  tn_selection relative = {{{wanted->count, tn_dim_sub(wanted->position, own->start), NULL}}};
  return tn_fetch_part(s->b, &relative, value, cut, &own->selection, d->part);
}

static tn_value *replace(void *state, tn_builder *b, tn_node *node) {
  narrower *w = state;
  tn_reading *r = &w->readings[node->position];
  if (!r->source || !demand_for(w, r->source)) return NULL;
  w->context->subject = tn_node_result(node);
  if (!tn_may_rewrite(w->context, r->gather ? "hoist-gather" : "hoist-slice")) return NULL;
  if (r->gather) tn_build_tables(b, r);
  return tn_read_from_part(b, node, r, read_part(w, b, r->source, r));
}

// ---- The pass

static bool has_readings(const narrower *w, const tn_region *region) {
  tn_reading r;
  for (int n = 0; n < region->nodes.count; n++)
    if (tn_find_reading(w->context->planner, region->nodes.items[n], w->sliced_axis, &r) &&
        tn_has_trait(w->traits, r.source, TN_AFTER_PRODUCT | TN_AFTER_FOLD))
      return true;
  return false;
}

static bool sweep(narrower *w, tn_region *region) {
  w->traits = tn_find_traits(w->arena, region);
  if (!has_readings(w, region)) return false;
  w->value_count = region->graph->value_count;
  w->demands = TN_NEW_ARRAY(w->arena, demand, tn_region_number(region));
  w->readings = TN_NEW_ARRAY(w->arena, tn_reading, region->nodes.count);
  find_demands(w, region);
  return find_savings(w, region) && tn_sweep_region(region, replace, w);
}

void tn_pass_unused_rows(tn_pass_context *context, tn_region *region) {
  tn_region_prune(region);
  double before = 0;
  for (int count = 0, axis = 0; count < MOST_SWEEPS && axis < MOST_SLICED_AXES; count++) {
    narrower w = {context, tn_arena_child(region->graph->arena), .sliced_axis = axis};
    if (!count) before = tn_likely_macs(context->planner, region);
    bool has_changed = sweep(&w, region);
    tn_arena_destroy(w.arena);
    if (has_changed) tn_pass_simplify(context, region);
    if (!has_changed && !w.has_more_axes) break;
    axis += !has_changed;
  }
  double after = tn_likely_macs(context->planner, region);
  if (after < before)
    tn_note_saving(region, (tn_saving){TN_UNUSED_ROWS, .share = 1 - (after / before)});
}
