// A chain of products in a cheaper order:
//
//   (A B) v   =>   if (it is cheaper at these sizes, and the factors are tame) A (B v) else (A B) v
//
// In exact arithmetic all orders agree, and in floats they share one bound on their error, but only
// while nothing overflows or underflows. So other factors, such as any with an infinity or a NaN,
// are multiplied as written. Integers need no such test, and fixed sizes none for the cost.
#include "ir/graph/kv_cache.h"
#include "passes/products/tree.h"
#include "passes/rewrite.h"

// Bounds on any product of some factors' largest magnitudes; see docs/numerics.md.
static const double highest_tame = 0x1p80, lowest_tame = 0x1p-60;

typedef struct rewriting {
  tn_arena *arena;
  const tn_planner *planner;
  const tn_product_tree *tree;
  tn_orders orders;
  tn_value *costs[TN_MOST_ORDERS];  // As f64[], which cannot overflow as a dimension would.
} rewriting;

// ---- Costs at run time

typedef struct cost_term {
  tn_labels free_labels;
  double coefficient;
} cost_term;

typedef TN_LIST(cost_term) cost_terms;

static void add_term(const rewriting *r, cost_terms *terms, tn_labels set, double coefficient) {
  cost_term term = {0, coefficient};
  for (int label = 0; label < TN_MOST_LABELS; label++) {
    const tn_dim *extent = r->tree->chain.extents[label];
    if (!extent || !tn_labels_have(set, label)) continue;
    if (tn_dim_is_constant(extent)) term.coefficient *= (double)extent->value;
    if (!tn_dim_is_constant(extent)) term.free_labels |= UINT64_C(1) << label;
  }
  int k = 0;
  while (k < terms->count && terms->items[k].free_labels != term.free_labels) k++;
  if (k == terms->count) TN_PUSH(r->arena, *terms, (cost_term){term.free_labels, 0});
  terms->items[k].coefficient += term.coefficient;
}

// What tn_order_cost() gives, with the scanning that any order but the written one needs.
static tn_value *cost_of(tn_builder *b, const rewriting *r, const tn_factor_pair *order) {
  const tn_product_chain *chain = &r->tree->chain;
  cost_terms terms = {0};
  for (const tn_factor_pair *pair = order; pair < order + chain->network.count - 1; pair++) {
    add_term(r, &terms, pair->operands[0] | pair->operands[1], 1);
    add_term(r, &terms, pair->result, TN_MOVED_ELEMENT_COST);
    for (int k = 0; k < 2; k++) add_term(r, &terms, pair->operands[k], TN_MOVED_ELEMENT_COST);
  }
  for (int k = 0; order != chain->written && k < chain->scanned.count; k++)
    add_term(r, &terms, chain->scanned.items[k], TN_MOVED_ELEMENT_COST);
  tn_value *cost = NULL;
  for (int k = 0; k < terms.count; k++) {
    tn_value *term = tn_scalar(b, TN_F64, terms.items[k].coefficient);
    for (int label = 0; label < TN_MOST_LABELS; label++)
      if (tn_labels_have(terms.items[k].free_labels, label))
        term = tn_mul(b, term, tn_cast(b, tn_dim_scalar(b, chain->extents[label]), TN_F64));
    cost = cost ? tn_add(b, cost, term) : term;
  }
  return cost;
}

static tn_value *least_cost_from(tn_builder *b, const rewriting *r, int first) {
  tn_value *least = r->costs[first];
  for (int k = first + 1; k < r->orders.count; k++) least = tn_min(b, least, r->costs[k]);
  return least;
}

// NULL where the sizes are fixed, and so it does.
static tn_value *another_order_pays(tn_builder *b, rewriting *r) {
  const tn_product_chain *chain = &r->tree->chain;
  bool is_fixed = true;
  for (int label = 0; label < TN_MOST_LABELS && chain->extents[label]; label++)
    is_fixed &= tn_dim_is_constant(chain->extents[label]);
  if (is_fixed) return NULL;
  for (int k = 0; k < r->orders.count; k++) r->costs[k] = cost_of(b, r, r->orders.items[k]);
  tn_value *least = least_cost_from(b, r, 0);
  tn_value *by_share = tn_mul(b, least, tn_scalar(b, TN_F64, TN_REORDER_GAIN));
  tn_value *by_saving = tn_add(b, least, tn_scalar(b, TN_F64, tn_least_saving(r->planner)));
  tn_value *bar = tn_max(b, by_share, by_saving);
  return tn_lt(b, bar, cost_of(b, r, chain->written));
}

// ---- The branches

typedef tn_value *arm(tn_builder *b, const rewriting *r, int first_order);

static tn_value *either(tn_builder *b, const rewriting *r, tn_value *condition, arm *then,
                        arm *otherwise, int first_order) {
  tn_builder branches[2];
  for (int k = 0; k < 2; k++) {
    branches[k] = tn_builder_nest(b);
    tn_builder_yield(&branches[k], (k ? otherwise : then)(&branches[k], r, first_order + k));
    tn_builder_close(&branches[k]);
    tn_region_prune(branches[k].region);
  }
  return tn_node_result(tn_if(b, condition, &branches[0], &branches[1]));
}

// A factor of zeros makes zeros in any order, and so does an empty one.
static tn_value *factors_are_tame(tn_builder *b, const rewriting *r, int first_order) {
  (void)first_order;
  tn_dtype dtype = r->tree->result.value->type.dtype;
  tn_value *one = tn_scalar(b, dtype, 1), *high = one, *low = one;
  for (int k = 0; k < r->tree->chain.network.count; k++) {
    tn_value *x = r->tree->factors[k].value;
    tn_axes all = tn_axes_between(0, x->type.rank);
    tn_value *largest = tn_squeeze(b, tn_reduce(b, TN_OP_MAX, tn_abs(b, x), all), all);
    tn_value *is_zero = tn_le(b, largest, tn_scalar(b, dtype, 0));
    largest = tn_select(b, is_zero, one, largest);
    high = tn_mul(b, high, tn_max(b, largest, one));
    low = tn_mul(b, low, tn_min(b, largest, one));
  }
  tn_value *is_low_enough = tn_le(b, high, tn_scalar(b, dtype, highest_tame));
  return tn_and(b, is_low_enough, tn_le(b, tn_scalar(b, dtype, lowest_tame), low));
}

static tn_value *never(tn_builder *b, const rewriting *r, int first_order) {
  (void)r, (void)first_order;
  return tn_scalar_int(b, TN_BOOL, false);
}

static tn_value *in_order(tn_builder *b, const rewriting *r, int order) {
  const tn_product_tree *tree = r->tree;
  tn_factor factors[TN_MOST_FACTORS];
  for (int k = 0; k < tree->chain.network.count; k++) {
    tn_factor *factor = &factors[k];
    *factor = tree->factors[k];
    tn_type shape = {factor->value->type.dtype, .rank = factor->rank};
    for (int axis = 0; axis < shape.rank; axis++)
      shape.dims[axis] = tree->chain.extents[factor->labels[axis]];
    factor->value = tn_emit_reshape(b, factor->value, &shape);
  }
  tn_value *product =
      tn_einsum(b, factors, tree->chain.network.count, &tree->result, r->orders.items[order]);
  return tn_emit_reshape(b, product, &tree->result.value->type);
}

static tn_value *in_cheapest_order(tn_builder *b, const rewriting *r, int first) {
  if (first == r->orders.count - 1) return in_order(b, r, first);
  tn_value *is_cheapest = tn_le(b, r->costs[first], least_cost_from(b, r, first + 1));
  return either(b, r, is_cheapest, in_order, in_cheapest_order, first);
}

static tn_value *copy_tree(tn_builder *b, const tn_product_tree *tree, tn_value *value) {
  const tn_node *node = value->node;
  int at = 0;
  while (at < tree->nodes.count && tree->nodes.items[at] != node) at++;
  if (at == tree->nodes.count) return value;
  tn_value *inputs[2];
  for (int k = 0; k < node->inputs.count; k++)
    inputs[k] = copy_tree(b, tree, tn_node_input(node, k));
  b->origin = node->origin;
  return tn_emit(b, node->op, inputs, node->inputs.count, &node->attributes, &value->type);
}

static tn_value *as_written(tn_builder *b, const rewriting *r, int first_order) {
  (void)first_order;
  return copy_tree(b, r->tree, r->tree->result.value);
}

// ---- The pass

// Whether a later pass would keep the factor in a form of its own, which a branch would hide: a KV
// cache, or weights that are stored in few bits.
static bool has_own_form(const tn_value *factor) {
  if (tn_is_from_kv_cache(factor)) return true;
  if (!tn_follows_from_constants(factor)) return false;
  while (tn_node_kind(factor->node) == TN_MOVEMENT || factor->node->op == TN_OP_CAST)
    factor = tn_node_input(factor->node, 0);
  return factor->node->op != TN_OP_CONST;
}

static tn_value *reorder_tree(tn_builder *b, rewriting *r, tn_product_tree *tree) {
  bool is_float = tn_dtype_is(tree->result.value->type.dtype, TN_FLOAT);
  for (int k = 0; k < tree->chain.network.count; k++) {
    const tn_factor *factor = &tree->factors[k];
    if (has_own_form(factor->value)) return NULL;
    if (is_float && !tn_follows_from_constants(factor->value))
      TN_PUSH(r->arena, tree->chain.scanned, factor->set);
  }
  tn_pass_context *context = b->owner;
  r->tree = tree;
  r->orders = tn_plan_orders(r->arena, context->planner, &tree->chain);
  if (!r->orders.count) return NULL;
  context->subject = tree->result.value;
  if (!tn_may_rewrite(context, "reorder-products")) return NULL;

  tn_value *condition = another_order_pays(b, r);
  if (is_float)
    condition =
        condition ? either(b, r, condition, factors_are_tame, never, 0) : factors_are_tame(b, r, 0);
  return condition ? either(b, r, condition, in_cheapest_order, as_written, 0) : in_order(b, r, 0);
}

typedef struct sweep {
  tn_pass_context *context;
  bool *is_root;  // By position.
} sweep;

static tn_value *reorder(void *state, tn_builder *b, tn_node *node) {
  const sweep *s = state;
  if (!s->is_root[node->position]) return NULL;
  b->owner = s->context;
  rewriting r = {.arena = tn_arena_child(b->graph->arena), .planner = s->context->planner};
  tn_product_tree *tree = tn_read_product_tree(r.arena, node);
  tn_value *replacement = tree ? reorder_tree(b, &r, tree) : NULL;
  tn_arena_destroy(r.arena);
  return replacement;
}

void tn_pass_reorder_products(tn_pass_context *context, tn_region *region) {
  tn_arena *scratch = tn_arena_child(region->graph->arena);
  tn_region_prune(region);
  tn_region_number(region);
  sweep s = {context, TN_NEW_ARRAY(scratch, bool, region->nodes.count)};
  bool has_chain = false;
  for (int n = 0; n < region->nodes.count; n++) {
    const tn_node *node = region->nodes.items[n];
    const tn_node *scores = node->op == TN_OP_EXP ? tn_next_source(tn_node_input(node, 0)) : NULL;
    if (scores) s.is_root[scores->position] = false;
    for (int k = 0; k < 2 && tn_is_plain_product(node) && !tn_weighs_by_softmax(node); k++) {
      bool is_shared = false;
      const tn_node *inner = tn_product_under(tn_node_input(node, k), &is_shared);
      if (!inner || is_shared) continue;
      s.is_root[inner->position] = false;
      s.is_root[n] = has_chain = true;
    }
  }
  if (has_chain) tn_sweep_region(region, reorder, &s);
  tn_arena_destroy(scratch);
}
