// Every test of a model becomes tests of the one form in base/trees.h: is a key above a threshold?
//
// A test cuts the line of keys into intervals, each of which leads to a link. `x <= 3` has one cut,
// and `x == 3` has two. A missing value gets the lowest or the highest key, whichever leads its
// way. Several cuts become a balanced tree, so a large set of categories takes few steps.
#include "frontend/ops/ml/tree_tables.h"

#include <math.h>
#include <stdlib.h>

#include "base/trees.h"
#include "frontend/ops/ml/ml.h"

enum { MOST_SWEPT_NODES = 511, MOST_PADDING = 4, PANELS_BYTES = 128 << 10 };

// The keys above the interval before, up to `most`.
typedef struct interval {
  int32_t most, link;
} interval;

// A node that is still to be filled in.
typedef struct opening {
  int32_t node, link, depth;
} opening;

typedef struct cut {
  int64_t feature;
  double value;
} cut;

typedef struct layout {
  tn_arena *arena;
  const tn_forest *forest;
  tn_tally tally;
  int32_t *parents;       // How many links lead to each branch.
  int32_t *branch_nodes;  // For each branch, 1 more than its first node, or 0.
  int32_t *leaf_votes;    // Likewise, for each leaf's first vote.
  TN_LIST(cut) cuts;      // In order. There are none unless the input is float64.
  tn_map column_numbers;
  TN_LIST(tn_tree_column) columns;
  TN_LIST(tn_tree) trees;
  TN_LIST(tn_tree_node) nodes;
  TN_LIST(tn_tree_test) tests;
  TN_LIST(tn_tree_vote) votes;
  // Of the test or the tree at hand.
  TN_LIST(double) members;
  TN_LIST(interval) intervals;
  TN_LIST(opening) openings, leaves;
  bool is_shared;  // Two ways lead to the same place.
} layout;

// ---- Keys

static int compare_reals(const void *left, const void *right) {
  double x = *(const double *)left, y = *(const double *)right;
  return (x > y) - (x < y);
}

static int compare_cuts(const void *left, const void *right) {
  const cut *x = left, *y = right;
  if (x->feature != y->feature) return x->feature < y->feature ? -1 : 1;
  return compare_reals(&x->value, &y->value);
}

static void gather_cuts(layout *l) {
  for (int k = 0; k < l->forest->branches.count; k++) {
    tn_branch branch = l->forest->branches.items[k];
    if (!isnan(branch.threshold))
      TN_PUSH(l->arena, l->cuts, (cut){branch.feature, branch.threshold});
  }
  if (!l->cuts.count) return;
  qsort(l->cuts.items, (size_t)l->cuts.count, sizeof(cut), compare_cuts);
  int distinct = 1;
  for (int k = 1; k < l->cuts.count; k++)
    if (compare_cuts(&l->cuts.items[k], &l->cuts.items[distinct - 1]))
      l->cuts.items[distinct++] = l->cuts.items[k];
  l->cuts.count = distinct;
}

static int32_t cuts_below(const layout *l, int64_t feature, double value) {
  int32_t low = 0;
  for (int32_t high = l->cuts.count; low < high;) {
    int32_t middle = low + ((high - low) / 2);
    if (compare_cuts(&l->cuts.items[middle], &(cut){feature, value}) < 0)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

// The keys of the inputs that equal the threshold. If there are none, `low` is `high` plus 1.
static tn_range keys_equal_to(const layout *l, int32_t feature, double threshold) {
  if (l->cuts.count) {
    int64_t rank = cuts_below(l, feature, threshold) - cuts_below(l, feature, -INFINITY);
    return (tn_range){(2 * rank) + 1, (2 * rank) + 1};
  }
  float nearest = (float)threshold;
  int64_t key = tn_float_key(nearest);
  return (tn_range){key + (nearest < threshold), key - (nearest > threshold)};
}

static uint32_t column_for(layout *l, int32_t feature, int32_t missing) {
  void **place =
      tn_map_place(&l->column_numbers, (int32_t[]){feature, missing}, 2 * sizeof missing);
  if (!*place) {
    int32_t first = cuts_below(l, feature, -INFINITY);
    int32_t count = cuts_below(l, (int64_t)feature + 1, -INFINITY) - first;
    TN_PUSH(l->arena, l->columns, (tn_tree_column){feature, missing, first, count});
    *place = (void *)(uintptr_t)l->columns.count;
  }
  return (uint32_t)(uintptr_t)*place - 1;
}

// ---- Tests

static int32_t link_for(const tn_branch *branch, int outcome) {
  return branch->next[branch->passing >> outcome & 1];
}

static bool tests_equality(const tn_branch *branch) {
  return (branch->passing & ~(1 << TN_UNORDERED)) == 1 << TN_EQUAL && !isnan(branch->threshold);
}

// Lists the branch's threshold. A chain of tests for equality with one destination is a set: that
// lists them all, and returns a branch that stands for the chain.
static tn_branch gather_members(layout *l, tn_branch branch) {
  l->members.count = 0;
  if (!isnan(branch.threshold)) TN_PUSH(l->arena, l->members, branch.threshold);
  while (tests_equality(&branch) && branch.next[0] >= 0 && l->parents[branch.next[0]] == 1) {
    const tn_branch *next = &l->forest->branches.items[branch.next[0]];
    if (!tests_equality(next) || next->feature != branch.feature || next->next[1] != branch.next[1])
      break;
    TN_PUSH(l->arena, l->members, next->threshold);
    branch.passing |= next->passing;
    branch.next[0] = next->next[0];
  }
  if (l->members.count > 1)
    qsort(l->members.items, (size_t)l->members.count, sizeof(double), compare_reals);
  return branch;
}

static void add_interval(layout *l, int64_t most, int32_t link) {
  if (l->intervals.count) {
    interval last = l->intervals.items[l->intervals.count - 1];
    if (last.most >= most) return;
    l->intervals.count -= last.link == link;
  }
  TN_PUSH(l->arena, l->intervals, (interval){(int32_t)most, link});
}

// Leaves at least two intervals, and returns the key of a missing value.
static int32_t cut_keys(layout *l, const tn_branch *branch) {
  l->intervals.count = 0;
  for (int k = 0; k < l->members.count; k++) {
    tn_range equal = keys_equal_to(l, branch->feature, l->members.items[k]);
    add_interval(l, equal.low - 1, link_for(branch, TN_BELOW));
    add_interval(l, equal.high, link_for(branch, TN_EQUAL));
  }
  int32_t link = link_for(branch, TN_UNORDERED);
  add_interval(l, INT32_MAX - 1, l->members.count ? link_for(branch, TN_ABOVE) : link);
  if (l->intervals.count > 1 && l->intervals.items[0].link == link) return INT32_MIN;
  if (l->intervals.count == 1 || l->intervals.items[l->intervals.count - 1].link != link)
    TN_PUSH(l->arena, l->intervals, (interval){INT32_MAX, link});
  return INT32_MAX;
}

static int32_t add_node(layout *l) {
  TN_PUSH(l->arena, l->nodes, (tn_tree_node){0});
  return l->nodes.count - 1;
}

static void bisect(layout *l, opening at, uint32_t column, const interval *intervals, int count) {
  if (count == 1) {
    TN_PUSH(l->arena, l->openings, (opening){at.node, intervals->link, at.depth});
    return;
  }
  int half = count / 2;
  int32_t below = add_node(l), above = add_node(l);
  l->nodes.items[at.node] = (tn_tree_node){intervals[half - 1].most, column, (uint32_t)below, -1};
  bisect(l, (opening){above, .depth = at.depth + 1}, column, intervals + half, count - half);
  bisect(l, (opening){below, .depth = at.depth + 1}, column, intervals, half);
}

static void fill_branch(layout *l, opening at) {
  int32_t *made = &l->branch_nodes[at.link];
  if (*made) {
    l->nodes.items[at.node] = l->nodes.items[*made - 1];
    l->is_shared = true;
    return;
  }
  *made = at.node + 1;
  tn_branch branch = gather_members(l, l->forest->branches.items[at.link]);
  uint32_t column = column_for(l, branch.feature, cut_keys(l, &branch));
  bisect(l, at, column, l->intervals.items, l->intervals.count);
}

// ---- Leaves

static bool counts(const layout *l, const tn_vote *vote) {
  return l->tally != TN_TALLY_SUM || vote->weight != 0;
}

static int64_t count_votes(const layout *l, int32_t leaf) {
  int64_t count = 0;
  for (int64_t k = l->forest->starts.items[leaf]; k < l->forest->starts.items[leaf + 1]; k++)
    count += counts(l, &l->forest->votes.items[k]);
  return count;
}

// At least `fewest`, of which the extra ones change nothing.
static void add_votes(layout *l, int32_t leaf, int64_t fewest) {
  int first = l->votes.count;
  for (int64_t k = l->forest->starts.items[leaf]; k < l->forest->starts.items[leaf + 1]; k++) {
    const tn_vote *vote = &l->forest->votes.items[k];
    if (counts(l, vote))
      TN_PUSH(l->arena, l->votes, (tn_tree_vote){vote->weight, (int32_t)vote->target, true});
  }
  for (int64_t k = l->votes.count - first; k < fewest; k++)
    TN_PUSH(l->arena, l->votes,
            (tn_tree_vote){l->tally == TN_TALLY_SUM ? 0 : NAN, (int32_t)(k % l->forest->targets),
                           true});
  l->votes.items[l->votes.count - 1].has_more = false;
}

// Where a tree's leaves all cast as many votes, the loop over those is never mispredicted.
static void fill_leaves(layout *l) {
  int64_t most = 1, total = 0;
  for (int k = 0; k < l->leaves.count; k++) {
    int64_t count = count_votes(l, ~l->leaves.items[k].link);
    total += count;
    if (count > most) most = count;
  }
  for (int k = 0; k < l->leaves.count; k++) {
    opening at = l->leaves.items[k];
    int32_t *made = &l->leaf_votes[~at.link];
    l->is_shared |= *made != 0;
    if (!*made) {
      *made = l->votes.count + 1;
      add_votes(l, ~at.link, most * l->leaves.count <= MOST_PADDING * total ? most : 1);
    }
    l->nodes.items[at.node] = (tn_tree_node){INT32_MAX, 0, (uint32_t)at.node, *made - 1};
  }
}

// ---- Trees

// Returns the first vote of the node's leftmost leaf.
static int32_t list_tests(layout *l, uint32_t position) {
  tn_tree_node node = l->nodes.items[position];
  if (node.vote >= 0) return node.vote;
  int own = l->tests.count;
  TN_PUSH(l->arena, l->tests, (tn_tree_test){0});
  int32_t from = list_tests(l, node.next), to = list_tests(l, node.next + 1);
  l->tests.items[own] = (tn_tree_test){node.threshold, node.column, from, to - from};
  return from;
}

static int32_t mean_depth(const layout *l) {
  int64_t total = 0;
  for (int k = 0; k < l->leaves.count; k++) total += l->leaves.items[k].depth;
  return l->leaves.count ? (int32_t)((total + l->leaves.count - 1) / l->leaves.count) : 0;
}

static void add_tree(layout *l, int32_t link) {
  tn_tree tree = {.root = add_node(l), .first_test = l->tests.count};
  l->is_shared = false;
  l->leaves.count = 0;
  TN_PUSH(l->arena, l->openings, (opening){tree.root, link, 0});
  while (l->openings.count) {
    opening at = l->openings.items[--l->openings.count];
    if (at.link >= 0) {
      fill_branch(l, at);
    } else {
      TN_PUSH(l->arena, l->leaves, at);
    }
  }
  fill_leaves(l);
  if (!l->is_shared && l->nodes.count - tree.root <= MOST_SWEPT_NODES)
    list_tests(l, (uint32_t)tree.root);
  tree.test_count = l->tests.count - tree.first_test;
  tree.steps = mean_depth(l);
  TN_PUSH(l->arena, l->trees, tree);
}

static void lay_out(layout *l, bool has_cuts) {
  const tn_forest *f = l->forest;
  l->parents = TN_NEW_ARRAY(l->arena, int32_t, f->branches.count);
  l->branch_nodes = TN_NEW_ARRAY(l->arena, int32_t, f->branches.count);
  l->leaf_votes = TN_NEW_ARRAY(l->arena, int32_t, f->starts.count);
  for (int k = 0; k < 2 * f->branches.count; k++) {
    int32_t link = f->branches.items[k / 2].next[k % 2];
    if (link >= 0) l->parents[link]++;
  }
  if (has_cuts) gather_cuts(l);
  for (int k = 0; k < f->roots.count; k++) add_tree(l, (int32_t)f->roots.items[k]);
  if (!l->columns.count) column_for(l, 0, INT32_MAX);  // A leaf reads the first.
}

#define TABLE(b, list) \
  tn_int_vector(b, (const void *)(list).items, (list).count *(int64_t)sizeof *(list).items / 8)

tn_value *tn_call_trees(tn_builder *b, const tn_forest *forest, tn_value *x, tn_tally tally) {
  tn_arena *arena = b->graph->arena;
  layout l = {arena, forest, tally, .column_numbers.arena = arena};
  lay_out(&l, x->type.dtype == TN_F64);
  double *cuts = TN_NEW_ARRAY(arena, double, l.cuts.count);
  for (int k = 0; k < l.cuts.count; k++) cuts[k] = l.cuts.items[k].value;

  tn_value *inputs[8] = {x};
  inputs[1] = TABLE(b, l.columns);
  inputs[2] = tn_int_vector(b, (const void *)cuts, l.cuts.count);
  inputs[3] = TABLE(b, l.trees);
  inputs[4] = TABLE(b, l.nodes);
  inputs[5] = TABLE(b, l.tests);
  inputs[6] = TABLE(b, l.votes);
  inputs[7] = tn_scalar_int(b, TN_I64, tally);
  const tn_dim *rows = tn_size(x, 0), *panel = tn_extent(b, TN_TREE_PANEL);
  int64_t fitting = PANELS_BYTES / (TN_TREE_PANEL * (int)sizeof(tn_tree_key)) / l.columns.count;
  const tn_dim *panels = tn_dim_min(tn_dim_ceil_div(rows, panel), tn_extent(b, fitting + 1));
  tn_type results[] = {{TN_F64, 2, {rows, tn_extent(b, forest->targets)}},
                       {TN_I32, 3, {panels, tn_extent(b, l.columns.count), panel}}};
  return tn_node_result(tn_call_builtin(b, TN_BUILTIN_TREES, inputs, 8, results, 2));
}
