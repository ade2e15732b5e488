// A kernel computes its root on demand, so a producer may join it wherever that does not compute
// the producer's elements over and over. The group grows backward from the root, and keeps track
// of how each value that it wants is read.
#include "passes/fusion/fusion_group.h"

#include "ir/analysis/index_map.h"
#include "ir/graph/int8.h"
#include "ir/graph/memory_plan.h"
#include "passes/fusion/epilogue.h"
#include "passes/memory/placement.h"

enum { MAX_GROUP_NODES = 64, MAX_FUSED_PARTS = 8, MAX_NESTED_VIEWS = 8, MAX_FORMULA_NODES = 12 };

typedef enum frequency {
  ONCE,          // Each element, in each pass over a row.
  ONCE_PER_ROW,  // Broadcast along trailing axes, where it is a loop invariant.
  REPEATEDLY,
} frequency;

typedef struct demand {
  tn_value *value;
  frequency how_often;
  const tn_node *frame;  // The last member to change the index on the way; NULL for the root's.
  int owned_uses;        // By members that are computed nowhere else.
  int nested_views;      // On the way; see nesting_of().
  bool is_left_operand;  // Of a packed product, which reads by strides.
  bool is_image;         // And of an int8 convolution, whose channels must be neighbours.
  bool is_packed;        // Or by an interleaved one, which takes any view and any cheap conversion.
  bool is_read_by_pixel;  // By a convolution that finds each pixel by itself.
  bool needs_memory;      // Its user does not compute it on demand.
  bool is_narrow;         // A few elements at a time, which leaves most lanes idle.
  bool is_parameter;      // See takes_parameters().
  bool decided;
} demand;

typedef struct group {
  tn_arena *arena;
  const tn_fusion_tables *tables;
  const tn_node *root;
  const tn_node *product;  // Whose epilogue the root ends.
  int row_start;           // The first axis that the group's row reductions fold, or -1.
  tn_node_list members;
  TN_LIST(demand) demands;
} group;

static bool is_row_statistic(const tn_type *operand, const tn_type *result) {
  int axis = 0;
  while (axis < operand->rank && operand->dims[axis] == result->dims[axis]) axis++;
  while (axis < operand->rank && tn_dim_is(operand->dims[axis], 1)) axis++;
  return axis == operand->rank;
}

// Whether the view reads each element at most once, give or take a border.
static bool is_injective(const tn_node *view) {
  const tn_type *type = &tn_node_result(view)->type;
  tn_dim_list map = view->attributes.map;
  if (view->op == TN_OP_RESHAPE || view->op == TN_OP_CONCAT) return true;
  if (!tn_map_is_affine(map)) return false;
  for (int axis = 0; axis < type->rank; axis++) {
    bool moves = tn_dim_is(type->dims[axis], 1);
    for (int k = 0; k < map.count && !moves; k++)
      moves =
          tn_dim_holds(tn_dim_stride(map.items[k], tn_dim_index(axis, type->dims[axis]))) == TN_YES;
    if (!moves) return false;
  }
  return true;
}

// Whether the view makes rows too short for a vector, as of an image's colours, from longer ones.
// What it reads is better computed before, in vectors.
static bool interleaves_few(const tn_node *view) {
  const tn_type *type = &tn_node_result(view)->type;
  return view->op == TN_OP_REINDEX && !tn_keeps_last_axis(view) &&
         tn_dim_range(type->dims[type->rank - 1]).high < TN_LEAST_LANES;
}

// Whether it is a concat's part whose rows are much shorter than a vector, as of a point's axes.
static bool is_narrow_part(const tn_node *user, const tn_value *part) {
  int last = part->type.rank - 1;
  return user->op == TN_OP_CONCAT && user->attributes.axis == last &&
         tn_dim_range(part->type.dims[last]).high < TN_PANEL_WIDTH / 2;
}

// Whether its scalars may be a quantized layer's scales and zero points. As operands rather than
// literals, those let the layers share their code.
static bool takes_parameters(const group *g, const tn_node *user) {
  return g->product && tn_node_result(g->product)->type.dtype == TN_I32 &&
         (user->op == TN_OP_MUL || user->op == TN_OP_ADD || user->op == TN_OP_SUB);
}

static bool is_read_twice(const tn_node *user, int k) {
  for (int other = 0; other < k; other++)
    if (tn_node_input(user, other) == tn_node_input(user, k)) return true;
  return false;
}

// A view that divides or reflects multiplies the size of the index's formula. One whose own formula
// is long counts as all that a kernel may nest.
static int nesting_of(const tn_node *node) {
  enum { LONG_FORMULA = 100 };
  tn_dim_list map = node->attributes.map;
  if (node->op != TN_OP_REINDEX || tn_map_is_affine(map)) return node->op == TN_OP_RESHAPE;
  for (int k = 0; k < map.count; k++)
    if (!tn_dim_is_short(map.items[k], LONG_FORMULA)) return MAX_NESTED_VIEWS;
  return 1;
}

static bool is_read_by_pixel(const tn_node *user, int k) {
  const tn_type *type = &tn_node_input(user, k)->type;
  if (tn_node_kind(user) == TN_TRANSFORM) return k == (user->op == TN_OP_WINOGRAD_OUTPUT);
  return k == 0 && user->op == TN_OP_CONV && user->attributes.packed &&
         tn_dim_range(type->dims[type->rank - 1]).low >=
             TN_LEAST_VIEWED_CHANNELS * user->attributes.groups;
}

// The group's first reduction over the same terms as `reduce`. They may go through one loop.
static const tn_node *first_sibling(const group *g, const tn_node *reduce) {
  for (int n = 0; n < g->members.count; n++) {
    const tn_node *other = g->members.items[n];
    if (other->op == TN_OP_REDUCE && other->attributes.axes == reduce->attributes.axes &&
        tn_type_same_shape(&tn_node_input(other, 0)->type, &tn_node_input(reduce, 0)->type))
      return other;
  }
  return reduce;
}

// How `user`, itself read as `own`, reads its input k.
static demand demand_of(const group *g, const tn_node *user, demand own, int k) {
  demand d = {.value = tn_node_input(user, k), .how_often = own.how_often, .frame = user};
  const tn_type *result = &tn_node_result(user)->type;
  d.nested_views = own.nested_views + nesting_of(user);
  d.is_narrow = own.is_narrow || is_narrow_part(user, d.value);
  d.is_parameter = takes_parameters(g, user);
  bool once = false;
  if ((tn_is_lookup(user) && k == 0) || (user->op == TN_OP_BLOCK_MASK && k == 1)) {
    d.needs_memory = true;
  } else if (tn_maps_elements(user) || user->op == TN_OP_BLOCK_MASK) {
    d.frame = own.frame;
    once = tn_type_same_shape(&d.value->type, result);
    if (!once && !own.frame && own.how_often != REPEATEDLY &&
        is_row_statistic(&d.value->type, result)) {
      d.how_often = ONCE_PER_ROW;
      return d;
    }
  } else if (user->op == TN_OP_REDUCE) {
    bool folds_rows = tn_row_start(user) >= 0 && tn_row_start(user) == g->row_start;
    d.frame = folds_rows ? NULL : first_sibling(g, user);
    d.how_often = ONCE;
    once = true;
  } else if (user->op == TN_OP_GATHER) {
    once = k > 0 && tn_type_same_shape(&d.value->type, result);
  } else if (tn_node_kind(user) == TN_MOVEMENT) {
    once = !is_read_twice(user, k) && is_injective(user) && !interleaves_few(user);
  } else if (tn_conv_fill(user)) {
    d.is_left_operand = d.is_image = k == 0;
    d.needs_memory = k > 0;
  } else if (user->attributes.packed || user->attributes.planar ||
             tn_node_kind(user) == TN_TRANSFORM) {
    d.is_packed = k == 0 && (user->attributes.interleaved || user->attributes.planar);
    d.is_read_by_pixel = is_read_by_pixel(user, k);
    d.is_left_operand = k == 0 && user->op == TN_OP_MATMUL && !d.is_packed;
    d.needs_memory = !d.is_left_operand && !d.is_packed && !d.is_read_by_pixel;
  } else {
    once = tn_node_kind(user) == TN_UPDATE;
  }
  if (!once) d.how_often = REPEATEDLY;
  return d;
}

static void add_demand(group *g, demand added) {
  for (int k = 0; k < g->demands.count; k++) {
    demand *d = &g->demands.items[k];
    if (d->value != added.value) continue;
    if (added.how_often > d->how_often) d->how_often = added.how_often;
    if (added.frame != d->frame) d->how_often = REPEATEDLY;
    if (added.nested_views > d->nested_views) d->nested_views = added.nested_views;
    d->owned_uses += added.owned_uses;
    d->is_left_operand |= added.is_left_operand;
    d->is_image |= added.is_image;
    d->is_packed |= added.is_packed;
    d->is_read_by_pixel |= added.is_read_by_pixel;
    d->needs_memory |= added.needs_memory;
    d->is_narrow |= added.is_narrow;
    d->is_parameter |= added.is_parameter;
    return;
  }
  TN_PUSH(g->arena, g->demands, added);
}

static void add_member(group *g, tn_node *node, demand own, bool owned) {
  TN_PUSH(g->arena, g->members, node);
  if (node->op == TN_OP_REDUCE && g->row_start < 0) g->row_start = tn_row_start(node);
  for (int k = 0; k < node->inputs.count; k++) {
    demand d = demand_of(g, node, own, k);
    d.owned_uses = owned;
    // What lies under the strides must be memory.
    d.needs_memory |= own.is_left_operand || own.is_read_by_pixel;
    d.is_packed |= own.is_packed;
    add_demand(g, d);
  }
}

// Whether it only restates each element of one tensor, at no more cost than reading it. A cast is
// better left to its operand's kernel, unless that operand is stored anyway.
static bool converts(const tn_node *node) {
  if (node->op == TN_OP_CAST)
    return tn_node_input(node, 0)->uses > 1 || !tn_node_input(node, 0)->node;
  return node->op == TN_OP_BITCAST || (node->op == TN_OP_XOR && !tn_node_input(node, 1)->type.rank);
}

// Whether a vector of the view's last axis is one of its input's.
static bool keeps_channels(const tn_node *view) {
  const tn_type *type = &tn_node_result(view)->type;
  tn_dim_list map = view->attributes.map;
  const tn_dim *channel = tn_dim_index(type->rank - 1, type->dims[type->rank - 1]);
  return map.count && tn_keeps_last_axis(view) && !tn_dim_is_constant(channel) &&
         tn_dim_is(tn_dim_stride(map.items[map.count - 1], channel), 1);
}

// Whether it is one instruction on a tensor that is stored anyway and on a smaller one, as is x
// less its mean. Each kernel that wants it then does better to compute it.
static bool is_cheap_to_repeat(const tn_node *node) {
  if (node->op != TN_OP_SUB && node->op != TN_OP_ADD && node->op != TN_OP_MUL) return false;
  const tn_value *x = tn_node_input(node, 0), *y = tn_node_input(node, 1);
  const tn_type *type = &tn_node_result(node)->type;
  return (x->uses > 1 || !x->node) && tn_type_same_shape(&x->type, type) && y->type.rank &&
         !tn_type_same_shape(&y->type, type);
}

// Whether a few cheap steps make `value` of things much smaller than `elements`, as a causal mask
// is made of its rows' and columns' numbers. Sets `*has_condition` if one of them is no float.
static bool is_outer_product(const group *g, const tn_value *value, double elements,
                             bool *has_condition, int *steps) {
  const tn_node *node = value->node;
  *has_condition |= !tn_dtype_is(value->type.dtype, TN_ANY_FLOAT);
  if (tn_likely_count(g->tables->planner, value->type.dims, value->type.rank) *
          TN_LEAST_MASK_GROWTH <=
      elements)
    return true;
  bool is_cheap = node && (tn_node_kind(node) == TN_ELEMENTWISE
                               ? tn_ops[node->op].cost <= 1
                               : node->op == TN_OP_IOTA || node->op == TN_OP_RESHAPE);
  if (!is_cheap || --*steps < 0) return false;
  for (int k = 0; k < node->inputs.count; k++)
    if (!is_outer_product(g, tn_node_input(node, k), elements, has_condition, steps)) return false;
  return true;
}

// Stored, such a mask would take memory in the square of a text's length.
static bool is_mask_formula(const group *g, const tn_value *value) {
  tn_planner *planner = g->tables->planner;
  tn_scenario scenario = planner->scenario;
  planner->scenario = TN_LARGE;
  bool has_condition = false;
  bool is_formula =
      is_outer_product(g, value, tn_likely_count(planner, value->type.dims, value->type.rank),
                       &has_condition, &(int){MAX_FORMULA_NODES});
  planner->scenario = scenario;
  return is_formula && has_condition;
}

// These two return what keeps a value out of the group, in a user's words, or else NULL.

static const char *fold_obstacle(const group *g, const tn_node *fold, const demand *d) {
  static const char other_axes[] = "the next kernel does not walk the rows that it reduces";
  const tn_type *root = &tn_node_result(g->root)->type;
  const tn_type *type = &d->value->type;
  if (g->product) return "a reduction does not fit into a product's tiles";
  if (d->frame || tn_node_kind(g->root) == TN_UPDATE) return other_axes;
  int start = tn_row_start(fold);
  if (start < 0)  // A loop around each vector.
    return d->how_often == ONCE && g->row_start < 0 ? NULL : other_axes;

  // A pass of its own over each row.
  if (g->row_start >= 0 && g->row_start != start) return other_axes;
  for (int axis = 0; axis < start; axis++)
    if (type->dims[axis] != root->dims[axis]) return other_axes;
  return NULL;
}

// Whether the parts are stored whatever happens to the concat, so that it need cost nothing.
static bool joins_in_place(const group *g, const tn_node *concat) {
  for (int k = 0; k < concat->inputs.count; k++) {
    const tn_value *part = tn_node_input(concat, k);
    if (!part->node || tn_node_kind(part->node) == TN_SOURCE ||
        tn_node_kind(part->node) == TN_CONTROL || tn_is_alias(part->node) ||
        !tn_suits_placing(g->tables->planner, &part->type, (int)concat->attributes.axis) ||
        (part->uses == 1 && !g->tables->epilogues[part->node->position]))
      return false;
  }
  return true;
}

// Whether an update in place will have changed one of the node's operands when the root runs.
static bool reads_overwritten(const group *g, const tn_node *node) {
  for (int k = 0; k < node->inputs.count; k++) {
    const tn_value *operand = tn_node_input(node, k);
    while (tn_made_by(operand, TN_OP_RESHAPE)) operand = tn_node_input(operand->node, 0);
    if (operand->overwritten_by && operand->overwritten_by->node->position <= g->root->position)
      return true;
  }
  return false;
}

static const char *obstacle(const group *g, const demand *d) {
  static const char operand[] = "a product reads its operands from memory";
  static const char repeated[] = "each element would be computed many times";
  const tn_node *node = d->value->node;
  const tn_node *product = g->tables->epilogues[node->position];
  if (product && product == g->product) return NULL;
  if (d->needs_memory) return operand;
  if (d->value->overwrites) return "it is an update in place";
  if (reads_overwritten(g, node)) return "it reads what is then updated in place";
  if (d->is_read_by_pixel) return !product && tn_moves_whole_pixels(node) ? NULL : operand;
  if (product && (d->is_left_operand || d->is_packed)) return operand;
  if (product) return d->value->unfused ? d->value->unfused : "it ends a product's kernel";
  if (d->is_left_operand) {
    bool has_strides = node->op == TN_OP_REINDEX && node->inputs.count == 1 &&
                       tn_map_is_affine(node->attributes.map);
    return has_strides && (!d->is_image || keeps_channels(node)) ? NULL : operand;
  }
  if (d->is_packed && node->op != TN_OP_CONST)
    return node->op == TN_OP_REINDEX || converts(node) ? NULL : operand;
  if (node->op == TN_OP_CONST)
    return tn_type_static_count(&d->value->type) == 1 && !d->is_parameter ? NULL : "it is a weight";
  if (g->members.count >= MAX_GROUP_NODES || d->nested_views + nesting_of(node) > MAX_NESTED_VIEWS)
    return "the next kernel is as large as one may be";
  if (node->op == TN_OP_IOTA || is_mask_formula(g, d->value)) return NULL;
  if (node->op == TN_OP_REINDEX)
    return tn_keeps_last_axis(node) || (d->how_often != REPEATEDLY && g->row_start < 0)
               ? NULL
               : "it moves the last axis, and is read more than once";

  if (d->owned_uses < d->value->uses && !tn_is_dequantized(d->value) && !is_cheap_to_repeat(node))
    return "it is needed in more than one place";
  if (tn_node_kind(node) >= TN_UPDATE) return "it cannot be computed one element at a time";
  if (d->how_often == REPEATEDLY) return repeated;
  if (d->is_narrow && tn_ops[node->op].cost >= TN_KEPT_COST)
    return "it is dear, and would be computed a few elements at a time";
  if (node->op == TN_OP_RESHAPE) return NULL;
  if (tn_node_kind(node) >= TN_FOLD) return fold_obstacle(g, node, d);
  if (node->op == TN_OP_CONCAT && joins_in_place(g, node)) return "its parts are written in place";
  return node->inputs.count <= MAX_FUSED_PARTS ? NULL : "it joins too many parts";
}

// The undecided demand that comes last, so that every user in the group has been seen.
static demand *next_demand(const group *g) {
  demand *next = NULL;
  for (int k = 0; k < g->demands.count; k++) {
    demand *d = &g->demands.items[k];
    if (d->decided || !d->value->node) continue;
    if (!next || d->value->node->position > next->value->node->position) next = d;
  }
  return next;
}

tn_node_list tn_choose_group(tn_node *root, const tn_fusion_tables *tables, tn_arena *arena) {
  group g = {arena, tables, root, tables->epilogues[root->position], .row_start = -1};
  add_member(&g, root, (demand){.how_often = ONCE}, true);
  if (root->inputs.count > MAX_GROUP_NODES) return g.members;
  for (demand *d; (d = next_demand(&g));) {
    d->decided = true;
    const char *reason = obstacle(&g, d);
    if (reason) {
      d->value->unfused = reason;
    } else {
      add_member(&g, d->value->node, *d, d->owned_uses == d->value->uses);
    }
  }
  return g.members;
}
