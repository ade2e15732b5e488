// Updates in place. An update may overwrite the version before it if it is the last to read that.
//
// Before fusion, `order-updates` moves each update behind the other readers, and marks it so that
// fusion keeps them there. Other passes move kernels too, so only `in-place`, at the end, decides.
#include <limits.h>

#include "ir/graph/kv_cache.h"
#include "passes/updates/versions.h"

typedef struct last_read {
  int position;  // In the region; its results come after all nodes.
  int count;     // Of reads there.
} last_read;

typedef struct marker {
  bool may_reorder;
  tn_arena *arena;
  last_read *reads;  // By id, of each value together with its reshapes.
} marker;

static tn_value *unshaped(tn_value *value) {
  while (tn_made_by(value, TN_OP_RESHAPE)) value = tn_node_input(value->node, 0);
  return value;
}

static tn_value *old_version(const tn_update *update) {
  return unshaped(tn_node_input(update->node, update->input));
}

// ---- Readers

static void note_reads(const marker *m, const tn_value_list *values, int position) {
  for (int k = 0; k < values->count; k++) {
    last_read *read = &m->reads[unshaped(values->items[k])->id];
    *read = (last_read){position, read->position == position ? read->count + 1 : 1};
  }
}

static void forget_reads(const marker *m, const tn_value_list *values) {
  for (int k = 0; k < values->count; k++) m->reads[values->items[k]->id] = (last_read){0};
}

static void find_last_reads(const marker *m, tn_region *region) {
  tn_region_number(region);
  forget_reads(m, &region->parameters);
  for (int n = 0; n < region->nodes.count; n++) {
    forget_reads(m, &region->nodes.items[n]->results);
    note_reads(m, &region->nodes.items[n]->inputs, n);
  }
  note_reads(m, &region->results, region->nodes.count);
}

static void unmark(const tn_value_list *values) {
  for (int k = 0; k < values->count; k++)
    values->items[k]->overwrites = values->items[k]->overwritten_by = NULL;
}

static void survey(const marker *m, tn_region *region) {
  find_last_reads(m, region);
  unmark(&region->parameters);
  for (int n = 0; n < region->nodes.count; n++) {
    const tn_node *node = region->nodes.items[n];
    unmark(&node->results);
    for (int k = 0; tn_node_kind(node) == TN_CONTROL && k < tn_ops[node->op].regions; k++)
      survey(m, node->regions[k]);
  }
}

// ---- Moving an update down

// An update, and what has to stay behind it.
typedef struct followers {
  bool *includes;  // By position.
  bool has_control;
  int first_symbol;  // That one of them binds.
} followers;

static bool names_bound_symbol(const followers *f, const tn_dim *const *dims, int count) {
  for (int k = 0; k < count; k++)
    if (dims[k] && dims[k]->last_symbol >= f->first_symbol) return true;
  return false;
}

static bool must_follow(const followers *f, const tn_node *node) {
  for (int k = 0; k < node->inputs.count; k++)
    if (tn_node_input(node, k)->node && f->includes[tn_node_input(node, k)->node->position])
      return true;
  if (tn_node_kind(node) >= TN_KERNEL) return f->has_control;
  for (int k = 0; k < TN_FIELD_COUNT; k++) {
    const tn_attribute_info *info = &tn_attribute_fields[k];
    if (info->kind != TN_ATTRIBUTE_DIMS) continue;
    const tn_dim_list *dims = (const tn_dim_list *)((const char *)&node->attributes + info->offset);
    if (names_bound_symbol(f, dims->items, dims->count)) return true;
  }
  const tn_type *type = &tn_node_result(node)->type;
  return names_bound_symbol(f, type->dims, type->rank);
}

static void add_follower(followers *f, const tn_node *node) {
  f->includes[node->position] = true;
  f->has_control |= tn_node_kind(node) == TN_CONTROL;
  tn_dim_list binds = node->attributes.binds;
  for (int k = 0; k < binds.count; k++)
    if (binds.items[k]->last_symbol < f->first_symbol)
      f->first_symbol = binds.items[k]->last_symbol;
}

static bool reads(const tn_node *node, const tn_value *version) {
  for (int k = 0; k < node->inputs.count; k++)
    if (unshaped(tn_node_input(node, k)) == version) return true;
  return false;
}

// Behind the node at `last`, unless a reader needs both versions. A KV cache's append overwrites
// too, so nothing passes that.
static void move_down(tn_pass_context *context, const marker *m, const tn_update *update,
                      int last) {
  tn_region *region = update->result->region;
  tn_node **nodes = region->nodes.items;
  int first = update->node->position;
  tn_arena *scratch = tn_arena_child(m->arena);
  followers f = {TN_NEW_ARRAY(scratch, bool, last + 1), .first_symbol = INT_MAX};
  tn_node_list moved = {0};
  bool is_possible = true;
  for (int n = first; n <= last && is_possible; n++) {
    is_possible = !tn_is_cache_node(nodes[n]);
    if (n > first && !must_follow(&f, nodes[n])) continue;
    is_possible &= n == first || !reads(nodes[n], old_version(update));
    add_follower(&f, nodes[n]);
    TN_PUSH(scratch, moved, nodes[n]);
  }
  context->subject = update->result;
  if (is_possible && tn_may_rewrite(context, "update-after-readers")) {
    int next = first;
    for (int n = first; n <= last; n++)
      if (!f.includes[n]) nodes[next++] = nodes[n];
    for (int k = 0; k < moved.count; k++) nodes[next++] = moved.items[k];
    find_last_reads(m, region);
  }
  context->subject = NULL;
  tn_arena_destroy(scratch);
}

// ---- Marking

static bool can_overwrite(tn_pass_context *context, const marker *m, const tn_update *update) {
  const tn_value *old = old_version(update);
  const last_read *read = &m->reads[old->id];
  if (update->result->overwrites || old->overwritten_by || tn_interleaves_parts(update))
    return false;
  if (m->may_reorder && read->position > update->node->position &&
      read->position < old->region->nodes.count)
    move_down(context, m, update, read->position);
  return read->position == update->node->position && read->count == 1;
}

// All of them or none: only a loop's own block can grow, and a branch gives back what it got.
static void mark(tn_pass_context *context, const tn_versions *versions, void *state) {
  const marker *m = state;
  const tn_value *newest = NULL;
  for (int k = 0; k < versions->updates.count; k++) {
    const tn_update *update = &versions->updates.items[k];
    if (update->node->op == TN_OP_RESHAPE) continue;
    if (!can_overwrite(context, m, update)) return;
    newest = update->result;
  }
  if (!newest) return;
  if (!m->may_reorder) {
    context->subject = newest;
    if (!tn_may_rewrite(context, "update-in-place")) return;
  }
  for (int k = 0; k < versions->updates.count; k++) {
    const tn_update *update = &versions->updates.items[k];
    if (update->node->op == TN_OP_RESHAPE) continue;
    update->result->overwrites = old_version(update);
    old_version(update)->overwritten_by = update->result;
  }
}

// A loop hands its memory to the regions within it, so the whole graph is done from the outside.
static void mark_graph(tn_pass_context *context, tn_region *region, bool may_reorder) {
  tn_graph *graph = region->graph;
  if (region != graph->main) return;
  marker m = {may_reorder, tn_arena_child(graph->arena), NULL};
  m.reads = TN_NEW_ARRAY(m.arena, last_read, graph->value_count);
  survey(&m, region);
  tn_visit_versions(context, mark, &m);
  tn_arena_destroy(m.arena);
}

void tn_pass_order_updates(tn_pass_context *context, tn_region *region) {
  mark_graph(context, region, true);
}

void tn_pass_in_place(tn_pass_context *context, tn_region *region) {
  mark_graph(context, region, false);
}
