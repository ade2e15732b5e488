// An epilogue grows forward from its product, through element-wise nodes and through views that
// only change where a tile is stored. It may end wherever just one value is still wanted: after
// the bias, say, or after the whole of a spelled-out GELU, but not halfway through it.
#include "passes/fusion/epilogue.h"

#include "ir/analysis/index_map.h"
#include "ir/graph/int8.h"

enum { MAX_EPILOGUE_NODES = 40 };

static const char needed_elsewhere[] = "it is needed in more than one place";

typedef TN_LIST(int) position_list;

typedef struct finder {
  const tn_region *region;
  tn_node **owners;
  position_list *users;  // By value number, ascending.
} finder;

typedef struct epilogue {
  tn_node *nodes[MAX_EPILOGUE_NODES];
  int uses_taken[MAX_EPILOGUE_NODES];
  int count;
} epilogue;

// The earliest node that uses a member and is not one, or NULL.
static tn_node *next_user(const finder *f, const epilogue *e) {
  int earliest = f->region->nodes.count;
  for (int k = 0; k < e->count; k++) {
    const position_list *users = &f->users[tn_node_result(e->nodes[k])->number];
    if (e->uses_taken[k] < users->count && users->items[e->uses_taken[k]] < earliest)
      earliest = users->items[e->uses_taken[k]];
  }
  return earliest < f->region->nodes.count ? f->region->nodes.items[earliest] : NULL;
}

static bool only_last_is_wanted(const epilogue *e) {
  for (int k = 0; k < e->count - 1; k++)
    if (e->uses_taken[k] < tn_node_result(e->nodes[k])->uses) return false;
  return true;
}

// Whether a panel's columns stay next to each other in memory.
static bool keeps_panels_whole(const tn_node *view) {
  const tn_type *from = &tn_node_input(view, 0)->type;
  const tn_type *to = &tn_node_result(view)->type;
  int permutation[TN_MAX_RANK];
  if (to->rank == 0 || from->rank == 0) return false;
  if (view->op != TN_OP_RESHAPE)
    return tn_is_transpose(view, permutation) && permutation[to->rank - 1] == to->rank - 1;
  const tn_dim *before = from->dims[from->rank - 1];
  const tn_dim *after = to->dims[to->rank - 1];
  const tn_dim *width = tn_dim_constant(after->pool, TN_PANEL_WIDTH);
  return before == after ||
         (tn_dim_is(tn_dim_mod(before, width), 0) && tn_dim_is(tn_dim_mod(after, width), 0));
}

// What keeps `user` out, in a user's words, or else NULL.
static const char *obstacle(const finder *f, const epilogue *e, const tn_node *user) {
  const tn_value *last = tn_node_result(e->nodes[e->count - 1]);
  if (f->owners[user->position]) return "the next node is in another product's kernel";
  if (tn_maps_elements(user))
    return tn_type_same_shape(&tn_node_result(user)->type, &last->type)
               ? NULL
               : "the next node broadcasts it";
  if (tn_node_kind(user) != TN_MOVEMENT || user->inputs.count != 1)
    return "only element-wise work and transposes can follow a product in its kernel";
  if (last->uses != 1 || !only_last_is_wanted(e)) return needed_elsewhere;
  int permutation[TN_MAX_RANK];
  if (e->nodes[0]->attributes.planar && tn_is_transpose(user, permutation)) return NULL;
  return keeps_panels_whole(user) ? NULL : "the next view would break up the product's columns";
}

bool tn_is_dequantized(const tn_value *value) {
  enum { MOST_STEPS = 4 };
  for (int step = 0; step < MOST_STEPS && value->node && !tn_is_byte(value); step++) {
    const tn_node *node = value->node;
    bool is_affine = node->op == TN_OP_ADD || node->op == TN_OP_SUB || node->op == TN_OP_MUL;
    if (is_affine ? tn_type_static_count(&tn_node_input(node, 1)->type) != 1
                  : node->op != TN_OP_CAST)
      return false;
    value = tn_node_input(node, 0);
    if (tn_is_byte(value)) return true;
  }
  return false;
}

// Whether its bytes are better stored than itself, since all its readers can start from those.
static bool stays_quantized(const finder *f, const tn_value *value) {
  const position_list *users = &f->users[value->number];
  for (int k = 0; k < users->count; k++)
    if (tn_node_kind(f->region->nodes.items[users->items[k]]) > TN_FOLD) return false;
  return users->count == value->uses && tn_is_dequantized(value);
}

static bool has_epilogue(const tn_node *node) {
  return node->attributes.packed || node->attributes.planar || node->op == TN_OP_WINOGRAD_OUTPUT ||
         node->op == TN_OP_WINOGRAD_CONV;
}

static void claim_epilogue(finder *f, tn_node *product) {
  epilogue e = {.nodes = {product}, .count = 1};
  int kept = 1;
  const char *reason = NULL;
  for (tn_node *user; e.count < MAX_EPILOGUE_NODES && (user = next_user(f, &e));) {
    reason = obstacle(f, &e, user);
    if (reason) break;
    for (int k = 0; k < e.count; k++)
      for (int input = 0; input < user->inputs.count; input++)
        e.uses_taken[k] += tn_node_input(user, input)->node == e.nodes[k];
    e.nodes[e.count++] = user;
    if (user->op != TN_OP_RESHAPE && only_last_is_wanted(&e) &&
        !stays_quantized(f, tn_node_result(user)))
      kept = e.count;
  }
  for (int k = 0; k < kept; k++) f->owners[e.nodes[k]->position] = product;
  tn_value *end = tn_node_result(e.nodes[kept - 1]);
  end->unfused = kept < e.count && end->uses > 1 ? needed_elsewhere : reason;
}

tn_node **tn_find_epilogues(tn_region *region, tn_arena *arena) {
  finder f = {region, TN_NEW_ARRAY(arena, tn_node *, region->nodes.count),
              TN_NEW_ARRAY(arena, position_list, tn_region_number(region))};
  for (int n = 0; n < region->nodes.count; n++) {
    const tn_node *node = region->nodes.items[n];
    for (int k = 0; k < node->inputs.count; k++)
      TN_PUSH(arena, f.users[tn_node_input(node, k)->number], n);
  }
  for (int n = 0; n < region->nodes.count; n++)
    if (has_epilogue(region->nodes.items[n])) claim_epilogue(&f, region->nodes.items[n]);
  return f.owners;
}
