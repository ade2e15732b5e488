// Labels go down from the root. A value's are listed in row-major order, so a reshape leaves them
// alone. A transpose or a product has to share them out among its axes, and where an axis ends
// within a label, that one is split in two.
#include "passes/products/tree.h"

#include "ir/analysis/index_map.h"

typedef struct reader {
  tn_arena *arena;
  tn_product_tree *tree;
  int label_count;
  TN_LIST(tn_factor *) lists;  // All, since a split changes each.
  TN_LIST(tn_factor *) leaves;
  TN_LIST(tn_factor_pair) pairs;  // Until the leaves are counted, the k-th pair is factor ~k.
  int product_count;
} reader;

static tn_factor *new_list(reader *r, const tn_factor *like) {
  tn_factor *list = tn_arena_copy(r->arena, like, sizeof *like);
  TN_PUSH(r->arena, r->lists, list);
  return list;
}

static bool add_label(reader *r, tn_factor *list, const tn_dim *extent) {
  if (tn_dim_is(extent, 1)) return true;
  if (r->label_count == TN_MOST_LABELS || list->rank == TN_MAX_RANK || tn_dim_is(extent, 0))
    return false;
  r->tree->chain.extents[r->label_count] = extent;
  list->labels[list->rank++] = r->label_count++;
  return true;
}

// Those of `from` from `first` up to `end`.
static bool copy_labels(tn_factor *to, const tn_factor *from, int first, int end) {
  if (to->rank + end - first > TN_MAX_RANK) return false;
  for (int k = first; k < end; k++) to->labels[to->rank++] = from->labels[k];
  return true;
}

static bool split_label(reader *r, int label, const tn_dim *outer, const tn_dim *inner) {
  tn_factor added = {0};
  for (int k = 0; k < r->lists.count; k++)
    if (r->lists.items[k]->rank == TN_MAX_RANK) return false;
  if (!add_label(r, &added, inner)) return false;
  r->tree->chain.extents[label] = outer;
  for (int k = 0; k < r->lists.count; k++) {
    tn_factor *list = r->lists.items[k], old = *list;
    list->rank = 0;
    for (int at = 0; at < old.rank; at++) {
      copy_labels(list, &old, at, at + 1);
      if (old.labels[at] == label) copy_labels(list, &added, 0, added.rank);
    }
  }
  return true;
}

// NULL unless it is exact.
static const tn_dim *quotient_of(const tn_dim *a, const tn_dim *b) {
  const tn_dim *quotient = a == b ? tn_dim_constant(a->pool, 1) : tn_dim_div(a, b);
  return !tn_dim_is(quotient, 0) && tn_dim_mul(quotient, b) == a ? quotient : NULL;
}

// Axis k of the value gets the labels from starts[k] up to starts[k + 1].
static bool share_out(reader *r, const tn_factor *list, const tn_value *value, int *starts) {
  int next = 0;
  for (int axis = 0; axis < value->type.rank; axis++) {
    starts[axis] = next;
    for (const tn_dim *rest = tn_size(value, axis); !tn_dim_is(rest, 1); next++) {
      if (next == list->rank) return false;
      const tn_dim *extent = r->tree->chain.extents[list->labels[next]];
      const tn_dim *quotient = quotient_of(rest, extent);
      const tn_dim *inner = quotient ? NULL : quotient_of(extent, rest);
      if (!quotient && !(inner && split_label(r, list->labels[next], rest, inner))) return false;
      rest = quotient ? quotient : tn_dim_constant(rest->pool, 1);
    }
  }
  starts[value->type.rank] = next;
  return next == list->rank;
}

// Makes `list` that of the view's operand.
static bool pass_view(reader *r, tn_factor *list, const tn_node *view) {
  int permutation[TN_MAX_RANK], starts[TN_MAX_RANK + 1];
  if (!tn_is_transpose(view, permutation)) return true;
  if (!share_out(r, list, tn_node_result(view), starts)) return false;
  tn_factor old = *list;
  int rank = tn_node_result(view)->type.rank;
  list->rank = 0;
  for (int source = 0; source < rank; source++)
    for (int axis = 0; axis < rank; axis++)
      if (permutation[axis] == source) copy_labels(list, &old, starts[axis], starts[axis + 1]);
  return true;
}

static bool label_operands(reader *r, const tn_factor *list, const tn_node *product,
                           tn_factor *operands[2]) {
  int starts[TN_MAX_RANK + 1], rows = tn_node_result(product)->type.rank - 2;
  tn_factor depth = {0};
  if (!share_out(r, list, tn_node_result(product), starts) ||
      !add_label(r, &depth, tn_size(tn_node_input(product, 0), rows + 1)))
    return false;
  for (int k = 0; k < 2; k++) {
    operands[k] = new_list(r, &(tn_factor){.value = tn_node_input(product, k)});
    for (int axis = 0; axis < rows; axis++)
      if (!tn_dim_is(tn_size(operands[k]->value, axis), 1))
        copy_labels(operands[k], list, starts[axis], starts[axis + 1]);
  }
  return copy_labels(operands[0], list, starts[rows], starts[rows + 1]) &&
         copy_labels(operands[0], &depth, 0, depth.rank) &&
         copy_labels(operands[1], &depth, 0, depth.rank) &&
         copy_labels(operands[1], list, starts[rows + 1], starts[rows + 2]);
}

static bool descend(reader *r, const tn_factor *factor, const tn_node *product,
                    tn_factor *operands[2]) {
  if (r->product_count + 1 == TN_MOST_FACTORS) return false;
  tn_factor *list = new_list(r, factor);
  const tn_value *value = factor->value;
  for (; value->node != product; value = tn_node_input(value->node, 0))
    if (!pass_view(r, list, value->node)) return false;
  if (!label_operands(r, list, product, operands)) return false;
  for (value = factor->value; value->node != product; value = tn_node_input(value->node, 0))
    TN_PUSH(r->arena, r->tree->nodes, value->node);
  TN_PUSH(r->arena, r->tree->nodes, value->node);
  r->product_count++;
  return true;
}

// Returns its number. What cannot be labelled stays a factor.
static int read_factor(reader *r, tn_factor *factor, bool is_root) {
  bool is_shared = false;
  const tn_node *product = tn_product_under(factor->value, &is_shared);
  tn_factor *operands[2];
  if (!product || (is_shared && !is_root) || !descend(r, factor, product, operands)) {
    TN_PUSH(r->arena, r->leaves, factor);
    return r->leaves.count - 1;
  }
  tn_factor_pair pair = {0};
  for (int k = 0; k < 2; k++) pair.factors[k] = read_factor(r, operands[k], false);
  TN_PUSH(r->arena, r->pairs, pair);
  return ~(r->pairs.count - 1);
}

static tn_factor with_set(tn_factor factor) {
  for (int k = 0; k < factor.rank; k++) factor.set |= UINT64_C(1) << factor.labels[k];
  return factor;
}

tn_product_tree *tn_read_product_tree(tn_arena *arena, const tn_node *root) {
  reader r = {.arena = arena, .tree = TN_NEW(arena, tn_product_tree)};
  tn_factor *result = new_list(&r, &(tn_factor){.value = tn_node_result(root)});
  for (int axis = 0; axis < result->value->type.rank; axis++)
    if (!add_label(&r, result, tn_size(result->value, axis))) return NULL;
  read_factor(&r, result, true);
  if (r.leaves.count < 3) return NULL;

  tn_product_tree *tree = r.tree;
  tn_labels *sets = TN_NEW_ARRAY(arena, tn_labels, r.leaves.count);
  for (int k = 0; k < r.leaves.count; k++) {
    tree->factors[k] = with_set(*r.leaves.items[k]);
    sets[k] = tree->factors[k].set;
  }
  tree->result = with_set(*result);
  for (int k = 0; k < r.pairs.count; k++)
    for (int *factor = r.pairs.items[k].factors; factor < r.pairs.items[k].factors + 2; factor++)
      if (*factor < 0) *factor = r.leaves.count + ~*factor;
  tree->chain.network = (tn_network){r.leaves.count, sets, tree->result.set};
  tn_label_order(&tree->chain.network, r.pairs.items);
  tree->chain.written = r.pairs.items;
  return tree;
}
