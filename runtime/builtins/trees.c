// runtime/builtins/trees.c: ensembles of decision trees, in the tables of base/trees.h.
//
// No branch depends on a row's way through a tree, so none is mispredicted. Small trees are swept
// with vectors of rows. Others are walked, several ways at once so that the loads overlap: one tree
// for several rows, or in a small batch several trees for one row. However a row is served, its
// votes are counted in the order of the trees.
#include "base/trees.h"

#include <math.h>

#include "runtime/builtins/simd/simd.h"

enum { WALKERS = TN_TREE_PANEL, ABREAST = 16 };
enum { FEWEST_IN_PANEL = 16 };  // Fewer rows go one at a time.
// Of one walker's step, and of one test of a sweep for one vector.
static const double step_cycles = 2, test_cycles = 1.5;

typedef struct ensemble {
  const tn_builtin_call *call;
  const tn_simd *simd;
  const tn_tensor *x;
  const tn_tree_column *columns;
  int64_t column_count;
  const tn_loose_real *cuts;
  bool has_cuts;
  const tn_tree *trees;
  int64_t tree_count;
  const tn_tree_node *nodes;
  const tn_tree_test *tests;
  const tn_tree_vote *votes;
  int64_t tally;
  tn_loose_real *scores;
  int64_t targets;
  int64_t panels;  // That the scratch holds.
} ensemble;

// ---- Keys

static int32_t rank_among(const tn_loose_real *cuts, int32_t count, double x) {
  if (count == 0) return 0;
  const tn_loose_real *low = cuts;
  for (; count > 1; count -= count / 2) low += low[count / 2] <= x ? count / 2 : 0;
  return (2 * (int32_t)(low - cuts)) + (*low <= x) + (*low < x);
}

// Fills keys[column * stride + row - first] for the rows from `first` up to `end`.
TN_ALWAYS_INLINE void make_keys(const ensemble *e, int64_t first, int64_t end, tn_tree_key *keys,
                                int64_t stride) {
  tn_tensor x = {.dtype = e->x->dtype, .data = e->x->data};
  int64_t features = e->x->shape[1];
  for (int64_t k = 0, count = e->column_count; k < count; k++) {
    tn_tree_column column = e->columns[k];
    for (int64_t row = first; row < end; row++) {
      double value = tn_real_at(&x, (row * features) + column.feature);
      int32_t key = e->has_cuts ? rank_among(e->cuts + column.first_cut, column.cut_count, value)
                                : tn_float_key((float)value);
      keys[(k * stride) + row - first] = isnan(value) ? column.missing : key;
    }
  }
}

// ---- Leaves and their votes

static inline uint32_t next_node(const tn_tree_node *node, const tn_tree_key *keys, size_t stride) {
  return node->next + (keys[node->column * stride] > node->threshold);
}

// Takes each walker from its node to a leaf, and gives that leaf's first vote. Walker k finds a key
// at keys[column * stride + k * spacing]. All take the first `steps`. After that each round drops
// those that have arrived, so a few deep ways do not hold up the others. Up to a multiple of
// ABREAST, `at` must have nodes past `count` too.
TN_ALWAYS_INLINE void walk(const tn_tree_node *nodes, const tn_tree_key *keys, size_t stride,
                           size_t spacing, int32_t steps, uint32_t *restrict at, size_t count,
                           int32_t *restrict leaves) {
  uint8_t walkers[WALKERS];
  size_t left = 0;
  for (size_t first = 0; first < count; first += ABREAST) {
    const tn_tree_node *own[ABREAST];
    TN_UNROLLED for (size_t k = 0; k < ABREAST; k++) own[k] = &nodes[at[first + k]];
    for (int32_t step = 0; step < steps; step++) {
      TN_UNROLLED for (size_t k = 0; k < ABREAST; k++) {
        own[k] = &nodes[next_node(own[k], keys + ((first + k) * spacing), stride)];
      }
    }
    int32_t all = 0;
    TN_UNROLLED for (size_t k = 0; k < ABREAST; k++) all |= leaves[first + k] = own[k]->vote;
    if (all >= 0) continue;
    TN_UNROLLED for (size_t k = 0; k < ABREAST; k++) {
      at[first + k] = (uint32_t)(own[k] - nodes);
      walkers[left] = (uint8_t)(first + k);
      left += leaves[first + k] < 0;
    }
  }
  while ((count = left)) {
    left = 0;
    for (size_t turn = 0; turn < count; turn++) {
      size_t k = walkers[left] = walkers[turn];
      at[k] = next_node(&nodes[at[k]], keys + (k * spacing), stride);
      leaves[k] = nodes[at[k]].vote;
      left += leaves[k] < 0;
    }
  }
}

// Leaf k votes on the scores from k * stride on.
TN_ALWAYS_INLINE void count_votes(const ensemble *e, const int32_t *leaves, int64_t count,
                                  tn_loose_real *scores, int64_t stride) {
  const tn_tree_vote *votes = e->votes;
  if (e->tally == TN_TALLY_SUM && stride == 0 && e->targets == 1) {
    double sum = *scores;  // In memory, each vote would wait much longer for the last.
    for (int64_t k = 0; k < count; k++) {
      const tn_tree_vote *vote = votes + leaves[k];
      do sum += vote->weight;
      while (__builtin_expect(vote++->has_more, 0));
    }
    *scores = sum;
    return;
  }
  if (e->tally == TN_TALLY_SUM) {
    for (int64_t k = 0; k < count; k++, scores += stride) {
      const tn_tree_vote *vote = votes + leaves[k];
      do scores[vote->target] += vote->weight;
      while (__builtin_expect(vote++->has_more, 0));
    }
    return;
  }
  double (*pick)(double, double) = e->tally == TN_TALLY_MIN ? fmin : fmax;
  for (int64_t k = 0; k < count; k++, scores += stride) {
    const tn_tree_vote *vote = votes + leaves[k];
    do scores[vote->target] = pick(scores[vote->target], vote->weight);
    while (vote++->has_more);
  }
}

// ---- Rows

static void predict_row(const ensemble *e, int64_t row, tn_tree_key *keys) {
  make_keys(e, row, row + 1, keys, 1);
  for (int64_t first = 0; first < e->tree_count; first += WALKERS) {
    if (tn_is_set(e->call->cancelled)) return;
    int64_t count = tn_lesser(WALKERS, e->tree_count - first);
    uint32_t at[WALKERS] = {0};
    int32_t leaves[WALKERS];
    int64_t steps = 0;
    for (int64_t k = 0; k < count; k++) {
      at[k] = (uint32_t)e->trees[first + k].root;
      steps += e->trees[first + k].steps;
    }
    walk(e->nodes, keys, 1, 0, (int32_t)(steps / count), at, (size_t)count, leaves);
    count_votes(e, leaves, count, e->scores + (row * e->targets), 0);
  }
}

static bool prefers_sweep(const ensemble *e, const tn_tree *tree, int64_t rows) {
  return tree->test_count && test_cycles * tree->test_count * TN_TREE_PANEL <
                                 step_cycles * tree->steps * (double)(rows * e->simd->lanes);
}

static void predict_panel(const ensemble *e, const tn_tree *tree, const tn_tree_key *keys,
                          int64_t row, int64_t count) {
  _Alignas(64) int32_t leaves[TN_TREE_PANEL];
  if (prefers_sweep(e, tree, count)) {
    e->simd->sweep(e->tests + tree->first_test, tree->test_count, keys, leaves);
  } else {
    uint32_t at[WALKERS];
    for (int k = 0; k < WALKERS; k++) at[k] = (uint32_t)tree->root;
    walk(e->nodes, keys, TN_TREE_PANEL, 1, tree->steps, at, (size_t)count, leaves);
  }
  count_votes(e, leaves, count, e->scores + (row * e->targets), e->targets);
}

// Each tree serves all the panels while it is in the cache. Past the last row, a panel's keys are
// whatever the scratch held, which leads to some leaf too.
static void predict_panels(const ensemble *e, int64_t first, int64_t end, tn_tree_key *keys) {
  for (int64_t row = first; row < end; row += TN_TREE_PANEL)
    make_keys(e, row, tn_lesser(row + TN_TREE_PANEL, end), keys + ((row - first) * e->column_count),
              TN_TREE_PANEL);
  for (int64_t k = 0; k < e->tree_count && !tn_is_set(e->call->cancelled); k++)
    for (int64_t row = first; row < end; row += TN_TREE_PANEL)
      predict_panel(e, &e->trees[k], keys + ((row - first) * e->column_count), row,
                    tn_lesser(TN_TREE_PANEL, end - row));
}

static void predict(const void *state, int64_t first_panel, int64_t end_panel, void *keys) {
  const ensemble *e = state;
  int64_t last = tn_lesser(end_panel * TN_TREE_PANEL, e->x->shape[0]);
  for (int64_t row = first_panel * TN_TREE_PANEL; row < last && !tn_is_set(e->call->cancelled);) {
    int64_t end = tn_lesser(row + (e->panels * TN_TREE_PANEL), last);
    for (int64_t k = row * e->targets; k < end * e->targets; k++)
      e->scores[k] = e->tally == TN_TALLY_SUM ? 0 : NAN;
    int64_t few = end % TN_TREE_PANEL < FEWEST_IN_PANEL ? end % TN_TREE_PANEL : 0;
    if (row < end - few) predict_panels(e, row, end - few, keys);
    for (row = end - few; row < end; row++) predict_row(e, row, keys);
  }
}

tenon_status tn_builtin_trees(const tn_builtin_call *call) {
  enum { X, COLUMNS, CUTS, TREES, NODES, TESTS, VOTES, TALLY };
  const tn_tensor *in = call->inputs, *scores = &call->results[0], *keys = &call->results[1];
  int64_t rows = in[X].shape[0];
  ensemble e = {.call = call,
                .simd = tn_simd_for(call->cpu),
                .x = &in[X],
                .columns = in[COLUMNS].data,
                .column_count = (int64_t)(tn_bytes_of(&in[COLUMNS]) / sizeof(tn_tree_column)),
                .cuts = in[CUTS].data,
                .has_cuts = tn_tensor_count(&in[CUTS]) > 0,
                .trees = in[TREES].data,
                .tree_count = (int64_t)(tn_bytes_of(&in[TREES]) / sizeof(tn_tree)),
                .nodes = in[NODES].data,
                .tests = in[TESTS].data,
                .votes = in[VOTES].data,
                .scores = scores->data,
                .targets = scores->shape[1],
                .panels = keys->shape[0]};
  if (!tn_is_real(&in[X], 2) || !tn_tensor_is(&in[TALLY], TN_I64, 0, NULL) ||
      !tn_tensor_is(scores, TN_F64, 2, (int64_t[]){rows, e.targets}) ||
      !tn_tensor_is(keys, TN_I32, 3, (int64_t[]){e.panels, e.column_count, TN_TREE_PANEL}) ||
      (rows && !e.panels) || !e.column_count || !e.tree_count)
    return tn_misfit(call);
  e.tally = *(const tn_loose_int *)in[TALLY].data;
  double cycles = step_cycles * e.trees->steps * (double)e.tree_count * TN_TREE_PANEL;
  return tn_share(call, predict, &e, (rows + TN_TREE_PANEL - 1) / TN_TREE_PANEL, cycles, keys);
}
