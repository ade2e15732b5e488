#include "ir/analysis/product_order.h"

#include <math.h>

#include "ir/analysis/index_map.h"

enum { MOST_SEARCHED = 8, SUBSETS = 1 << MOST_SEARCHED, GREEDY_REACH = 16 };

// ---- Labels

// How many of the factors that are left have each label. The result counts as one of them.
typedef struct census {
  int holders[TN_MOST_LABELS];
} census;

static void count_labels(census *c, tn_labels set, int change) {
  for (; set; set &= set - 1) c->holders[__builtin_ctzll(set)] += change;
}

static census take_census(const tn_network *network) {
  census c = {0};
  count_labels(&c, network->result, 1);
  for (int k = 0; k < network->count; k++) count_labels(&c, network->factors[k], 1);
  return c;
}

// A label that only one of the two has, and that nothing else needs, is summed before the product.
static void label_pair(const census *c, tn_labels left, tn_labels right, tn_factor_pair *pair) {
  pair->result = 0;
  for (tn_labels rest = left | right; rest; rest &= rest - 1) {
    int label = __builtin_ctzll(rest);
    if (c->holders[label] > tn_labels_have(left, label) + tn_labels_have(right, label))
      pair->result |= UINT64_C(1) << label;
  }
  pair->operands[0] = left & (right | pair->result);
  pair->operands[1] = right & (left | pair->result);
}

static tn_labels labels_of(const tn_network *network, const tn_factor_pair *order, int factor) {
  return factor < network->count ? network->factors[factor] : order[factor - network->count].result;
}

static void take_pair(census *c, const tn_network *network, tn_factor_pair *order, int k) {
  tn_labels left = labels_of(network, order, order[k].factors[0]);
  tn_labels right = labels_of(network, order, order[k].factors[1]);
  label_pair(c, left, right, &order[k]);
  count_labels(c, left, -1);
  count_labels(c, right, -1);
  count_labels(c, order[k].result, 1);
}

void tn_label_order(const tn_network *network, tn_factor_pair *order) {
  census c = take_census(network);
  for (int k = 0; k < network->count - 1; k++) take_pair(&c, network, order, k);
}

// ---- Costs

double tn_labels_size(tn_labels set, const double *sizes) {
  double size = 1;
  for (; set; set &= set - 1) size *= sizes[__builtin_ctzll(set)];
  return size;
}

static double pair_cost(const tn_factor_pair *pair, const double *sizes) {
  tn_labels left = pair->operands[0], right = pair->operands[1];
  if (__builtin_popcountll(pair->result) > TN_MAX_RANK ||
      __builtin_popcountll(left & right & pair->result) + 2 > TN_MAX_RANK)
    return INFINITY;
  double moved = tn_labels_size(left, sizes) + tn_labels_size(right, sizes) +
                 tn_labels_size(pair->result, sizes);
  return tn_labels_size(left | right, sizes) + (TN_MOVED_ELEMENT_COST * moved);
}

double tn_order_cost(const tn_network *network, const tn_factor_pair *order, const double *sizes) {
  double cost = 0;
  for (int k = 0; k < network->count - 1; k++) cost += pair_cost(&order[k], sizes);
  return cost;
}

// ---- Searching

typedef struct search {
  const tn_network *network;
  const double *sizes;
  tn_factor_pair *order;
  int steps;  // Of those, the ones that are decided.
  int *left;  // The factors that are not multiplied yet.
  int left_count;
  int splits[SUBSETS];  // For each set of those, the part that makes its left operand.
} search;

static int add_step(search *s, int left, int right) {
  s->order[s->steps] = (tn_factor_pair){.factors = {left, right}};
  return s->network->count + s->steps++;
}

static void take_cheapest_pair(search *s, census *c) {
  int reach = s->left_count < GREEDY_REACH ? s->left_count : GREEDY_REACH, first = 0, second = 1;
  double least = INFINITY;
  for (int i = 0; i < reach; i++) {
    for (int j = i + 1; j < reach; j++) {
      tn_factor_pair pair;
      label_pair(c, labels_of(s->network, s->order, s->left[i]),
                 labels_of(s->network, s->order, s->left[j]), &pair);
      double cost = pair_cost(&pair, s->sizes);
      if (cost < least) first = i, second = j, least = cost;
    }
  }
  s->left[first] = add_step(s, s->left[first], s->left[second]);
  take_pair(c, s->network, s->order, s->steps - 1);
  for (int k = second; k > 0; k--) s->left[k] = s->left[k - 1];
  s->left++;
  s->left_count--;
}

static void split_subsets(search *s) {
  int all = (1 << s->left_count) - 1;
  tn_labels held[SUBSETS] = {0}, kept[SUBSETS] = {0};
  double costs[SUBSETS] = {0};
  for (int set = 1; set <= all; set++)
    held[set] =
        held[set & (set - 1)] | labels_of(s->network, s->order, s->left[__builtin_ctz(set)]);
  for (int set = 1; set <= all; set++) {
    kept[set] = held[set] & (held[all & ~set] | s->network->result);
    for (int part = (set - 1) & set; part; part = (part - 1) & set) {
      int rest = set & ~part;
      if (!(part & set & -set)) continue;  // The first factor stays on the left.
      tn_factor_pair pair = {.operands = {kept[part], kept[rest]}, .result = kept[set]};
      double cost = costs[part] + costs[rest] + pair_cost(&pair, s->sizes);
      if (!s->splits[set] || cost < costs[set]) costs[set] = cost, s->splits[set] = part;
    }
  }
}

static int add_subset(search *s, int set) {
  if (!s->splits[set]) return s->left[__builtin_ctz(set)];
  int left = add_subset(s, s->splits[set]);
  return add_step(s, left, add_subset(s, set & ~s->splits[set]));
}

tn_factor_pair *tn_cheapest_order(tn_arena *arena, const tn_network *network, const double *sizes) {
  search s = {network, sizes, TN_NEW_ARRAY(arena, tn_factor_pair, network->count),
              .left = TN_NEW_ARRAY(arena, int, network->count), .left_count = network->count};
  for (int k = 0; k < network->count; k++) s.left[k] = k;
  census c = take_census(network);
  while (s.left_count > MOST_SEARCHED) take_cheapest_pair(&s, &c);
  split_subsets(&s);
  add_subset(&s, (1 << s.left_count) - 1);
  tn_label_order(network, s.order);
  return s.order;
}

// ---- Products in the graph

bool tn_is_plain_product(const tn_node *node) {
  return node && node->op == TN_OP_MATMUL && node->inputs.count == 2 && !node->attributes.packed &&
         !node->attributes.flushes;
}

const tn_node *tn_next_source(const tn_value *value) {
  enum { MOST_STEPS = 12 };
  const tn_node *node = value->node;
  for (int steps = 0; node && steps < MOST_STEPS; steps++) {
    bool is_step = tn_node_kind(node) == TN_ELEMENTWISE && node->op != TN_OP_EXP;
    if (!is_step && node->op != TN_OP_RESHAPE) return node;
    int k = 0;
    while (is_step && k + 1 < node->inputs.count &&
           (!tn_type_same_shape(&tn_node_input(node, k)->type, &tn_node_result(node)->type) ||
            tn_node_input(node, k)->type.dtype == TN_BOOL))
      k++;
    node = tn_node_input(node, k)->node;
  }
  return NULL;
}

bool tn_weighs_by_softmax(const tn_node *product) {
  const tn_node *source = tn_next_source(tn_node_input(product, 0));
  return source && source->op == TN_OP_EXP;
}

const tn_node *tn_product_under(const tn_value *value, bool *is_shared) {
  int permutation[TN_MAX_RANK];
  for (;; value = tn_node_input(value->node, 0)) {
    *is_shared |= value->uses > 1;
    if (tn_is_plain_product(value->node))
      return tn_weighs_by_softmax(value->node) ? NULL : value->node;
    if (!tn_made_by(value, TN_OP_RESHAPE) && !tn_is_transpose(value->node, permutation))
      return NULL;
  }
}
