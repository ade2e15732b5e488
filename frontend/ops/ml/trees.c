// Ensembles of decision trees. ONNX has two encodings, one by ids and a newer one by positions.
// Both are checked here and become the branches and votes of base/forest.h.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/values/element.h"
#include "frontend/ops/ml/ml.h"
#include "frontend/ops/ml/tree_tables.h"

typedef struct forest {
  tn_builder *b;
  tn_onnx_node *node;
  tn_forest read;
} forest;

// Under TreeEnsemble's numbers. The older encoding has LEAF in the place of MEMBER.
enum { LEQ, LT, GTE, GT, EQ, NEQ, MEMBER, LEAF = MEMBER };
enum { AVERAGE, SUM, MIN, MAX };
enum { BY_IDS, BY_POSITIONS };

// ---- Attributes, which are columns of tables

// Of `count` entries, unless that is negative.
static const tn_tensor *column(const forest *f, const char *name, int64_t count) {
  const char *as_tensor = tn_arena_format(f->b->graph->arena, "%s_as_tensor", name);
  const tn_tensor *list =
      tn_known_constant(f->b, tn_list(f->b, f->node, TN_NAMES(name, as_tensor)));
  if (list->dtype == TN_STRING) tn_refuse(f->b, "attribute '%s' must hold numbers", name);
  if (count >= 0 && list->shape[0] != count)
    tn_refuse(f->b, "attribute '%s' has %" PRId64 " entries, but must have %" PRId64, name,
              list->shape[0], count);
  return list;
}

static const int64_t *integers(const forest *f, const char *name, int64_t count) {
  const tn_tensor *list = column(f, name, count);
  int64_t *items = TN_NEW_ARRAY(f->b->graph->arena, int64_t, count);
  tn_elements_cast(TN_I64, items, list->dtype, list->data, count);
  return items;
}

static double real(const tn_tensor *list, int64_t k) {
  return tn_element_as_double(list->dtype, list->data, k);
}

static int32_t below(const forest *f, int64_t value, int64_t limit, const char *what) {
  if (value < 0 || value >= limit)
    tn_refuse(f->b, "%s %" PRId64 " is out of range: there are %" PRId64, what, value, limit);
  return (int32_t)value;
}

// ---- The parts that both encodings share

static forest new_forest(tn_builder *b, tn_onnx_node *node, int64_t targets) {
  tn_bounded(b, tn_extent(b, targets), 1, INT32_MAX, "the number of targets");
  return (forest){.b = b, .node = node, .read.targets = targets};
}

// A branch for each of `count` nodes, without its links. Where the mode is the last, it tests for
// equality.
static void read_tests(forest *f, const int64_t *modes, const tn_tensor *thresholds) {
  static const int32_t passing[] = {
      [LEQ] = 1 << TN_BELOW | 1 << TN_EQUAL,
      [LT] = 1 << TN_BELOW,
      [GTE] = 1 << TN_ABOVE | 1 << TN_EQUAL,
      [GT] = 1 << TN_ABOVE,
      [EQ] = 1 << TN_EQUAL,
      [NEQ] = 1 << TN_BELOW | 1 << TN_ABOVE | 1 << TN_UNORDERED,
      [MEMBER] = 1 << TN_EQUAL,
  };
  int64_t count = thresholds->shape[0];
  const int64_t *features = integers(f, "nodes_featureids", count);
  const char *name = "nodes_missing_value_tracks_true";
  const int64_t *nan_passes =
      tn_ints_attribute(f->node, name).count ? integers(f, name, count) : NULL;
  for (int64_t k = 0; k < count; k++) {
    tn_branch branch = {.threshold = real(thresholds, k),
                        .passing = passing[below(f, modes[k], MEMBER + 1, "mode")]};
    if (nan_passes && nan_passes[k]) branch.passing |= 1 << TN_UNORDERED;
    // A leaf's feature means nothing.
    if (f->node->op->variant == BY_POSITIONS || modes[k] != LEAF)
      branch.feature = below(f, features[k], INT32_MAX, "feature");
    TN_PUSH(f->b->graph->arena, f->read.branches, branch);
  }
}

// Removes branches that nothing leads to; any that remain are on a cycle or behind one.
static void refuse_cycles(const forest *f) {
  int count = f->read.branches.count, freed = 0;
  int64_t *parents = TN_NEW_ARRAY(f->b->graph->arena, int64_t, count);
  int *queue = TN_NEW_ARRAY(f->b->graph->arena, int, count);
  const tn_branch *branches = f->read.branches.items;
  for (int k = 0; k < count; k++)
    for (int side = 0; side < 2; side++)
      if (branches[k].next[side] >= 0) parents[branches[k].next[side]]++;
  for (int k = 0; k < count; k++)
    if (parents[k] == 0) queue[freed++] = k;
  for (int k = 0; k < freed; k++)
    for (int side = 0; side < 2; side++) {
      int32_t child = branches[queue[k]].next[side];
      if (child >= 0 && --parents[child] == 0) queue[freed++] = child;
    }
  if (freed < count) tn_refuse(f->b, "a tree has a cycle");
}

// The ensemble's scores, as f64[samples, targets].
static tn_value *predict(const forest *f, int aggregate) {
  tn_builder *b = f->b;
  refuse_cycles(f);
  tn_value *x = tn_samples(b, f->node, 0);
  if (x->type.dtype != TN_F64) x = tn_cast(b, x, TN_F32);
  int64_t last = 0;
  for (int k = 0; k < f->read.branches.count; k++)
    if (f->read.branches.items[k].feature > last) last = f->read.branches.items[k].feature;
  tn_require(b, tn_dim_lt(tn_extent(b, last), tn_size(x, 1)),
             "the trees read feature {}, but the input has only {}", tn_extent(b, last),
             tn_size(x, 1));

  tn_tally tally = aggregate == MIN ? TN_TALLY_MIN : aggregate == MAX ? TN_TALLY_MAX : TN_TALLY_SUM;
  tn_value *scores = tn_call_trees(b, &f->read, x, tally);
  if (aggregate == AVERAGE) return tn_div(b, scores, tn_scalar(b, TN_F64, f->read.roots.count));
  if (aggregate == SUM) return scores;
  tn_value *unvoted = tn_is_nan(b, scores);
  return tn_select(b, unvoted, tn_scalar(b, TN_F64, 0), scores);
}

// ---- By positions

static void read_links(forest *f, int side, const char *ids_name, const char *leaves_name) {
  int count = f->read.branches.count;
  const int64_t *ids = integers(f, ids_name, count), *is_leaf = integers(f, leaves_name, count);
  for (int k = 0; k < count; k++)
    f->read.branches.items[k].next[side] = is_leaf[k]
                                               ? ~below(f, ids[k], f->read.votes.count, "leaf")
                                               : below(f, ids[k], count, "node");
}

// A test for membership becomes a chain of tests for equality. NaN ends each set.
static void expand_sets(forest *f, const int64_t *modes) {
  const tn_tensor *members = NULL;
  int64_t next = 0;
  for (int k = 0, count = f->read.branches.count; k < count; k++) {
    if (modes[k] != MEMBER) continue;
    if (!members) members = column(f, "membership_values", -1);
    if (next >= members->shape[0]) tn_refuse(f->b, "attribute 'membership_values' lacks a set");
    f->read.branches.items[k].threshold = real(members, next);
    if (isnan(real(members, next++))) {  // An empty set, which only a missing value may pass.
      f->read.branches.items[k].threshold = 0;
      f->read.branches.items[k].passing &= 1 << TN_UNORDERED;
      continue;
    }
    for (int end = k; next < members->shape[0];) {
      tn_branch another = f->read.branches.items[end];
      another.threshold = real(members, next++);
      if (isnan(another.threshold)) break;
      f->read.branches.items[end].next[0] = f->read.branches.count;
      end = f->read.branches.count;
      TN_PUSH(f->b->graph->arena, f->read.branches, another);
    }
  }
}

static tn_value *import_tree_ensemble(tn_builder *b, tn_onnx_node *node) {
  tn_arena *arena = b->graph->arena;
  forest f = new_forest(b, node, tn_int_attribute(node, "n_targets", 1));
  const tn_tensor *weights = column(&f, "leaf_weights", -1);
  const int64_t *targets = integers(&f, "leaf_targetids", weights->shape[0]);
  for (int64_t k = 0; k < weights->shape[0]; k++)
    TN_PUSH(arena, f.read.votes,
            (tn_vote){real(weights, k), below(&f, targets[k], f.read.targets, "target")});
  for (int64_t k = 0; k <= weights->shape[0]; k++) TN_PUSH(arena, f.read.starts, k);

  const tn_tensor *splits = column(&f, "nodes_splits", -1);
  const int64_t *modes = integers(&f, "nodes_modes", splits->shape[0]);
  read_tests(&f, modes, splits);
  read_links(&f, 0, "nodes_falsenodeids", "nodes_falseleafs");
  read_links(&f, 1, "nodes_truenodeids", "nodes_trueleafs");
  tn_need_attribute(node, "tree_roots");
  tn_ints roots = tn_ints_attribute(node, "tree_roots");
  if (roots.count == 0) tn_refuse(b, "there are no trees");
  for (int k = 0; k < roots.count; k++)
    TN_PUSH(arena, f.read.roots, below(&f, roots.items[k], f.read.branches.count, "node"));
  expand_sets(&f, modes);

  int aggregate =
      below(&f, tn_int_attribute(node, "aggregate_function", SUM), MAX + 1, "aggregate function");
  int transform =
      below(&f, tn_int_attribute(node, "post_transform", 0), TN_PROBIT + 1, "transform");
  tn_value *scores = tn_transform_scores(b, predict(&f, aggregate), (tn_transform)transform);
  return tn_cast(b, scores, tn_input(node, 0)->type.dtype);
}

// ---- By ids. Leaves are nodes here too, so the k-th node is either branch k or leaf k.

static const int64_t *read_modes(const forest *f, int64_t count) {
  static const char *const names[] = {"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE", "BRANCH_GT",
                                      "BRANCH_EQ",  "BRANCH_NEQ", "LEAF"};
  const TnPb__Attribute *given = tn_find_attribute(f->node, "nodes_modes", TN_ONNX_STRINGS);
  if (!given || (int64_t)given->n_strings != count)
    tn_refuse(f->b, "attribute 'nodes_modes' must have an entry for each node");
  int64_t *modes = TN_NEW_ARRAY(f->b->graph->arena, int64_t, count);
  for (int64_t k = 0; k < count; k++) {
    ProtobufCBinaryData text = given->strings[k];
    while (text.len != strlen(names[modes[k]]) || memcmp(text.data, names[modes[k]], text.len) != 0)
      if (++modes[k] > LEAF) tn_refuse(f->b, "entry %" PRId64 " of 'nodes_modes' is no mode", k);
  }
  return modes;
}

// `links` maps a tree's id and a node's to the node's link.
static int32_t link_to(const forest *f, const tn_map *links, int64_t tree, int64_t id) {
  const int32_t *link = tn_map_get(links, (int64_t[]){tree, id}, 2 * sizeof id);
  if (!link) tn_refuse(f->b, "tree %" PRId64 " has no node %" PRId64, tree, id);
  return *link;
}

// A tree's root is the first of its nodes.
static tn_map index_nodes(forest *f, const int64_t *trees, const int64_t *modes) {
  tn_arena *arena = f->b->graph->arena;
  tn_map links = {.arena = arena}, seen = {.arena = arena};
  const int64_t *ids = integers(f, "nodes_nodeids", f->read.branches.count);
  int32_t *link = TN_NEW_ARRAY(arena, int32_t, f->read.branches.count);
  for (int k = 0; k < f->read.branches.count; k++) {
    link[k] = modes[k] == LEAF ? ~k : k;
    void **place = tn_map_place(&links, (int64_t[]){trees[k], ids[k]}, 2 * sizeof *ids);
    if (*place) tn_refuse(f->b, "tree %" PRId64 " has node %" PRId64 " twice", trees[k], ids[k]);
    *place = &link[k];
    void **tree = tn_map_place(&seen, &trees[k], sizeof *trees);
    if (!*tree) TN_PUSH(arena, f->read.roots, link[k]);
    *tree = &link[k];
  }
  return links;
}

// Groups the votes by leaf, with a counting sort. Those at a branch are never reached.
static void read_votes(forest *f, const tn_map *links, const char *prefix) {
  tn_arena *arena = f->b->graph->arena;
  const tn_tensor *weights = column(f, tn_arena_format(arena, "%s_weights", prefix), -1);
  int count = (int)weights->shape[0];
  const int64_t *trees = integers(f, tn_arena_format(arena, "%s_treeids", prefix), count);
  const int64_t *ids = integers(f, tn_arena_format(arena, "%s_nodeids", prefix), count);
  const int64_t *targets = integers(f, tn_arena_format(arena, "%s_ids", prefix), count);
  for (int k = 0; k <= f->read.branches.count; k++) TN_PUSH(arena, f->read.starts, 0);
  int64_t *starts = f->read.starts.items;
  int32_t *owners = TN_NEW_ARRAY(arena, int32_t, count);
  for (int k = 0; k < count; k++) {
    int32_t link = link_to(f, links, trees[k], ids[k]);
    owners[k] = link < 0 ? ~link : link;
    starts[owners[k]]++;
    TN_PUSH(arena, f->read.votes, (tn_vote){0});
  }
  for (int k = 1; k < f->read.starts.count; k++) starts[k] += starts[k - 1];
  for (int k = count - 1; k >= 0; k--)
    f->read.votes.items[--starts[owners[k]]] =
        (tn_vote){real(weights, k), below(f, targets[k], f->read.targets, prefix)};
}

static void read_by_ids(forest *f, const char *prefix) {
  const tn_tensor *thresholds = column(f, "nodes_values", -1);
  int64_t count = thresholds->shape[0];
  const int64_t *modes = read_modes(f, count), *trees = integers(f, "nodes_treeids", count);
  read_tests(f, modes, thresholds);
  tn_map links = index_nodes(f, trees, modes);
  for (int side = 0; side < 2; side++) {
    const int64_t *ids = integers(f, side ? "nodes_truenodeids" : "nodes_falsenodeids", count);
    for (int k = 0; k < count; k++)
      f->read.branches.items[k].next[side] =
          modes[k] == LEAF ? ~k : link_to(f, &links, trees[k], ids[k]);
  }
  read_votes(f, &links, prefix);
}

static tn_value *add_base_values(const forest *f, tn_value *scores) {
  tn_value *base =
      tn_optional_list(f->b, f->node, TN_NAMES("base_values", "base_values_as_tensor"));
  if (!base) return scores;
  return tn_add(f->b, scores, tn_fit(f->b, tn_cast(f->b, base, TN_F64), &scores->type));
}

static tn_value *import_tree_regressor(tn_builder *b, tn_onnx_node *node) {
  static const int aggregates[] = {SUM, AVERAGE, MIN, MAX};
  int choice = tn_choice_attribute(node, "aggregate_function", "SUM AVERAGE MIN MAX");
  forest f = new_forest(b, node, tn_int_attribute(node, "n_targets", 1));
  read_by_ids(&f, "target");
  tn_value *scores = add_base_values(&f, predict(&f, aggregates[choice]));
  return tn_cast(b, tn_transform_scores(b, scores, tn_named_transform(node)), TN_F32);
}

// Where there are two classes and all votes name the same one, they are the second's score: a
// probability if none is negative and nothing is left to make one of it, and else a margin.
static tn_value *import_tree_classifier(tn_builder *b, tn_onnx_node *node) {
  tn_value *labels = tn_class_labels(b, node);
  forest f = new_forest(b, node, tn_list_length(labels));
  read_by_ids(&f, "class");
  tn_value *scores = add_base_values(&f, predict(&f, SUM));
  tn_transform transform = tn_named_transform(node);
  bool one_sided = f.read.targets == 2;
  bool is_probability = transform == TN_NO_TRANSFORM || transform == TN_PROBIT;
  for (int k = 0; k < f.read.votes.count; k++) {
    one_sided &= f.read.votes.items[k].target == f.read.votes.items[0].target;
    is_probability &= f.read.votes.items[k].weight >= 0;
  }
  // Ties are those of the scores as they are given out.
  scores = tn_cast(b, scores, TN_F32);
  tn_value *merit = scores;
  int64_t named = f.read.votes.items[0].target;
  if (one_sided)
    merit = tn_both_classes(b, tn_part(b, scores, 1, named, tn_extent(b, 1)), is_probability);
  // Votes that name the second class are already in its column.
  tn_classify(b, node, labels, merit, named == 0 ? merit : scores);
  return NULL;
}

#define SHARED_ATTRIBUTES                                                               \
  "nodes_falsenodeids nodes_featureids nodes_hitrates nodes_missing_value_tracks_true " \
  "nodes_modes nodes_truenodeids post_transform "
#define ID_ATTRIBUTES                                                         \
  SHARED_ATTRIBUTES                                                           \
  "base_values base_values_as_tensor nodes_hitrates_as_tensor nodes_nodeids " \
  "nodes_treeids nodes_values nodes_values_as_tensor "

const tn_onnx_op tn_onnx_ml_trees[] = {
    {"TreeEnsemble", TN_ML, .since = 5, .inputs = {1, 1}, .import = import_tree_ensemble,
     .variant = BY_POSITIONS,
     .attributes = SHARED_ATTRIBUTES
     "aggregate_function leaf_targetids leaf_weights membership_values n_targets nodes_falseleafs "
     "nodes_splits nodes_trueleafs tree_roots"},
    {"TreeEnsembleClassifier", TN_ML, .since = 1, .inputs = {1, 1},
     .import = import_tree_classifier, .note = TN_CLASSIFIER_NOTE,
     .attributes = ID_ATTRIBUTES "class_ids class_nodeids class_treeids class_weights "
                                 "class_weights_as_tensor classlabels_int64s classlabels_strings"},
    {"TreeEnsembleRegressor", TN_ML, .since = 1, .inputs = {1, 1}, .import = import_tree_regressor,
     .attributes = ID_ATTRIBUTES "aggregate_function n_targets target_ids target_nodeids "
                                 "target_treeids target_weights target_weights_as_tensor"},
    {0},
};
