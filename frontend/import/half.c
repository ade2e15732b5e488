// A 16-bit value gets a float32 twin if it lies on a path from a narrowing cast to a widening one:
//
//            ┌─────────────── twin ─▶ twin ──────────────┐
//   f32 ─▶ cast f16 ─▶ concat ─▶ loop's carried value ─▶ cast f32
//                         └─▶ output, still in 16 bits
//
// The paths are found first, since a loop leads them backward. Then the twins are built and the
// widening casts give way to them. Of the 16-bit values, those remain that something else reads.
#include "frontend/import/half.h"

enum { MOST_KNOWN_MOVES = 32 };

// ---- Kinds of node

static bool narrows(const tn_node *node) {
  return node->op == TN_OP_CAST && tn_is_half(tn_node_result(node)) &&
         tn_dtype_is(tn_node_input(node, 0)->type.dtype, TN_FLOAT);
}

static bool widens(const tn_node *node) {
  return node->op == TN_OP_CAST && tn_is_half(tn_node_input(node, 0)) &&
         tn_dtype_is(tn_node_result(node)->type.dtype, TN_FLOAT);
}

// Whether each element of its 16-bit result is one of its 16-bit inputs' elements.
static bool moves(const tn_node *node) {
  return (tn_node_kind(node) == TN_MOVEMENT || node->op == TN_OP_SELECT ||
          (node->op == TN_OP_SCATTER && node->attributes.combine == TN_OP_NONE)) &&
         tn_is_half(tn_node_result(node));
}

// ---- Roundings that stay. Each is a pair of bitcasts, which no path leads through.

tn_value *tn_round_half(tn_builder *b, tn_value *x) {
  if (!tn_is_half(x) || tn_made_by(x, TN_OP_CONST)) return x;
  return tn_bitcast(b, tn_bitcast(b, x, TN_U16), x->type.dtype);
}

// What tn_round_half() was given, if that made `x`; otherwise x.
static tn_value *before_rounding(tn_value *x) {
  for (const tn_node *to_bits; tn_is_half(x) && tn_made_by(x, TN_OP_BITCAST);) {
    to_bits = tn_made_by(tn_node_input(x->node, 0), TN_OP_BITCAST);
    if (!to_bits || tn_node_input(to_bits, 0)->type.dtype != x->type.dtype) break;
    x = tn_node_input(to_bits, 0);
  }
  return x;
}

// ---- Twins

static tn_value *twin_of_cast(tn_builder *b, const tn_node *cast) {
  tn_value *twin = tn_cast(b, tn_node_input(cast, 0), TN_F32);
  twin->half = tn_node_result(cast)->type.dtype;
  return twin;
}

// `twins` has that of each input, or NULL, and is overwritten.
static tn_value *twin_of_move(tn_builder *b, const tn_node *move, tn_value **twins) {
  for (int k = 0; k < move->inputs.count; k++) {
    tn_value *input = tn_node_input(move, k);
    if (!twins[k]) twins[k] = tn_is_half(input) ? tn_cast(b, input, TN_F32) : input;
  }
  tn_type type = tn_node_result(move)->type;
  type.dtype = TN_F32;
  return tn_emit(b, move->op, twins, move->inputs.count, &move->attributes, &type);
}

// NULL where it has none.
static tn_value *twin_of_known(tn_builder *b, const tn_value *x, int *budget) {
  const tn_node *node = x->node;
  if (node && narrows(node)) return twin_of_cast(b, node);
  if (!node || !tn_is_half(x) || !moves(node) || --*budget < 0) return NULL;
  tn_value **twins = TN_NEW_ARRAY(b->graph->arena, tn_value *, node->inputs.count);
  bool has_any = false;
  for (int k = 0; k < node->inputs.count; k++) {
    twins[k] = twin_of_known(b, tn_node_input(node, k), budget);
    has_any |= twins[k] != NULL;
  }
  return has_any ? twin_of_move(b, node, twins) : NULL;
}

// What is known may decide a shape or a branch long before the graph is finished.
tn_value *tn_widen_half(tn_builder *b, tn_value *x) {
  tn_value *twin = tn_known_constant(b, x) ? twin_of_known(b, x, &(int){MOST_KNOWN_MOVES}) : NULL;
  return twin ? twin : tn_cast(b, x, TN_F32);
}

// ---- Paths

typedef struct facts {
  bool is_output;
  bool was_wide;   // A path leads here from a narrowing cast,
  bool goes_wide;  // and from here to a widening one.
  tn_value *twin;
  tn_value *replacement;  // For its readers, or NULL.
} facts;

typedef struct edge {
  facts *from;
  facts *to;
} edge;

typedef struct holder {
  tn_arena *arena;
  facts *values;  // By id, for those that were there at the start.
  TN_LIST(edge) edges;
} holder;

static void connect(holder *h, const tn_value *from, const tn_value *to) {
  if (tn_is_half(from))
    TN_PUSH(h->arena, h->edges, (edge){&h->values[from->id], &h->values[to->id]});
}

// An output that extends or updates an input, as the keys and values of a language model do. All
// its readers see it rounded, so that --cache changes no result.
static bool is_cache(const holder *h, const tn_node *node) {
  if ((node->op != TN_OP_CONCAT && node->op != TN_OP_SCATTER) ||
      !h->values[tn_node_result(node)->id].is_output)
    return false;
  tn_value *past = before_rounding(tn_node_input(node, 0));
  if (tn_made_by(past, TN_OP_REINDEX)) past = before_rounding(tn_node_input(past->node, 0));
  return !past->node;
}

// The input of a node that stands beside a parameter of its region.
static tn_value **argument_of(const tn_node *node, int parameter) {
  return &node->inputs.items[node->inputs.count - node->regions[0]->parameters.count + parameter];
}

static void find_edges(holder *h, const tn_region *region);

static void find_edges_through(holder *h, const tn_node *node, const tn_region *inner) {
  for (int k = 0; k < inner->parameters.count; k++)
    connect(h, *argument_of(node, k), inner->parameters.items[k]);
  find_edges(h, inner);
  for (int k = 0; k < node->results.count; k++) {
    if (node->op != TN_OP_LOOP) {
      connect(h, inner->results.items[k], node->results.items[k]);
    } else {
      connect(h, inner->results.items[1 + k], inner->parameters.items[1 + k]);
      connect(h, inner->parameters.items[1 + k], node->results.items[k]);
    }
  }
}

static void find_edges(holder *h, const tn_region *region) {
  for (int n = 0; n < region->nodes.count; n++) {
    const tn_node *node = region->nodes.items[n];
    if (narrows(node)) h->values[tn_node_result(node)->id].was_wide = true;
    if (widens(node)) h->values[tn_node_input(node, 0)->id].goes_wide = true;
    for (int k = 0; k < node->inputs.count && moves(node) && !is_cache(h, node); k++)
      connect(h, tn_node_input(node, k), tn_node_result(node));
    for (int r = 0; r < tn_ops[node->op].regions; r++)
      find_edges_through(h, node, node->regions[r]);
  }
}

// The edges are in the order of the run, so only loops take a second round.
static void follow_edges(const holder *h) {
  for (bool changed = true; changed;) {
    changed = false;
    for (int k = 0; k < h->edges.count; k++) {
      edge onward = h->edges.items[k], back = h->edges.items[h->edges.count - 1 - k];
      if (onward.from->was_wide && !onward.to->was_wide) changed = onward.to->was_wide = true;
      if (back.to->goes_wide && !back.from->goes_wide) changed = back.from->goes_wide = true;
    }
  }
}

static bool is_held(const holder *h, const tn_value *x) {
  return h->values[x->id].was_wide && h->values[x->id].goes_wide;
}

// ---- Rewriting

static tn_value *replaced(const holder *h, tn_value *x) {
  return h->values[x->id].replacement ? h->values[x->id].replacement : x;
}

// What a region or a node is handed for `x`: float32 if `is_wide`, else x's own type.
static tn_value *handed(const holder *h, tn_builder *b, tn_value *x, bool is_wide) {
  if (!is_wide) return replaced(h, x);
  return h->values[x->id].twin ? h->values[x->id].twin : tn_cast(b, replaced(h, x), TN_F32);
}

static void pass_name(tn_value *from, tn_value *to) {
  if (!to->name) to->name = from->name;
  from->name = NULL;
}

// A parameter, or the result of an if or a loop, becomes its own twin.
static void retype(const holder *h, tn_builder *b, tn_value *x) {
  tn_dtype half = x->type.dtype;
  x->type.dtype = TN_F32;
  h->values[x->id].twin = x;
  h->values[x->id].replacement = tn_cast(b, x, half);
}

static bool takes_wide(const holder *h, const tn_node *node, int parameter) {
  for (int r = 0; r < tn_ops[node->op].regions; r++)
    if (is_held(h, node->regions[r]->parameters.items[parameter])) return true;
  return false;
}

static bool gives_wide(const holder *h, const tn_node *node, int result) {
  return node->op != TN_OP_LOOP ? is_held(h, node->results.items[result])
                                : result >= 0 && takes_wide(h, node, 1 + result);
}

static void rewrite_region(const holder *h, const tn_node *owner, tn_region *region);

static void rewrite_control(const holder *h, tn_builder *b, tn_node *node) {
  for (int k = 0; k < node->regions[0]->parameters.count; k++)
    *argument_of(node, k) = handed(h, b, *argument_of(node, k), takes_wide(h, node, k));
  node->inputs.items[0] = replaced(h, tn_node_input(node, 0));
  for (int r = 0; r < tn_ops[node->op].regions; r++) rewrite_region(h, node, node->regions[r]);
  TN_PUSH(b->graph->arena, b->region->nodes, node);
  for (int k = 0; k < node->results.count; k++)
    if (gives_wide(h, node, k)) retype(h, b, node->results.items[k]);
}

static void rewrite_node(const holder *h, tn_builder *b, tn_node *node) {
  tn_value **twins = TN_NEW_ARRAY(h->arena, tn_value *, node->inputs.count);
  for (int k = 0; k < node->inputs.count; k++) {
    twins[k] = h->values[tn_node_input(node, k)->id].twin;
    node->inputs.items[k] = replaced(h, tn_node_input(node, k));
  }
  TN_PUSH(b->graph->arena, b->region->nodes, node);
  if (node->results.count != 1) return;

  tn_value *result = tn_node_result(node);
  facts *own = &h->values[result->id];
  if (is_held(h, result)) {
    own->twin = narrows(node) ? twin_of_cast(b, node) : twin_of_move(b, node, twins);
  } else if (widens(node) && twins[0]) {
    own->replacement = tn_cast(b, twins[0], result->type.dtype);
  } else if (before_rounding(result) != result) {
    own->replacement = before_rounding(result);
  }
  if (own->twin || own->replacement) pass_name(result, own->twin ? own->twin : own->replacement);
}

// `owner` is NULL for the main region.
static void rewrite_region(const holder *h, const tn_node *owner, tn_region *region) {
  tn_node_list nodes = region->nodes;
  region->nodes = (tn_node_list){0};
  tn_builder b = tn_builder_open(region);
  b.origin = owner ? owner->origin : NULL;
  for (int k = 0; owner && k < region->parameters.count; k++)
    if (takes_wide(h, owner, k)) retype(h, &b, region->parameters.items[k]);
  for (int n = 0; n < nodes.count; n++) {
    b.origin = nodes.items[n]->origin;
    (nodes.items[n]->regions[0] ? rewrite_control : rewrite_node)(h, &b, nodes.items[n]);
  }
  for (int k = 0; k < region->results.count; k++) {
    bool is_wide = owner && gives_wide(h, owner, owner->op == TN_OP_LOOP ? k - 1 : k);
    region->results.items[k] = handed(h, &b, region->results.items[k], is_wide);
  }
  tn_dims_forget(region->graph->dims, b.facts_mark);
  tn_region_prune(region);
}

static void mark_output(const holder *h, tn_value *x) {
  x = before_rounding(x);
  h->values[x->id].is_output = true;
  const tn_node *choice = tn_made_by(x, TN_OP_IF);
  for (int k = 0; choice && k < choice->results.count; k++)
    for (int r = 0; r < 2 && choice->results.items[k] == x; r++)
      mark_output(h, choice->regions[r]->results.items[k]);
}

void tn_hold_halves(tn_graph *graph) {
  holder h = {.arena = tn_arena_child(graph->arena)};
  h.values = TN_NEW_ARRAY(h.arena, facts, graph->value_count);
  for (int k = 0; k < graph->main->results.count; k++)
    mark_output(&h, graph->main->results.items[k]);
  find_edges(&h, graph->main);
  follow_edges(&h);
  rewrite_region(&h, NULL, graph->main);
  tn_arena_destroy(h.arena);
}
