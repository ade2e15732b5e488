// Each primitive's typing rule, as ops.def words it.
//
// Extents that one loop nest walks together must be provably equal. Those that meet in a reshape
// or at a region's boundary need only not be provably different: what shows them equal may be a
// fact that holds on one side alone.
#include "ir/analysis/cost.h"
#include "ir/analysis/index_map.h"
#include "ir/analysis/kernel.h"
#include "ir/graph/int8.h"
#include "ir/graph/interleaved.h"
#include "ir/graph/kv_cache.h"
#include "ir/graph/ragged.h"
#include "ir/graph/winograd.h"
#include "ir/verify/verifier.h"

static const tn_type *input(const tn_verifier *v, int k) {
  return &tn_node_input(v->node, k)->type;
}

static const tn_type *result(const tn_verifier *v) {
  return &tn_node_result(v->node)->type;
}

static const tn_dim *constant(const tn_verifier *v, int64_t value) {
  return tn_dim_constant(v->graph->dims, value);
}

static void same_extent(const tn_verifier *v, const tn_dim *a, const tn_dim *b) {
  TN_DEMAND(v, tn_dim_equal(a, b) == TN_YES, "the extents %s and %s are not provably equal",
            tn_dim_string(a), tn_dim_string(b));
}

static void compatible_extent(const tn_verifier *v, const tn_dim *a, const tn_dim *b) {
  TN_DEMAND(v, tn_dim_equal(a, b) != TN_NO, "%s and %s differ", tn_dim_string(a), tn_dim_string(b));
}

static void has_dtype(const tn_verifier *v, const tn_type *type, tn_dtype dtype) {
  TN_DEMAND(v, type->dtype == dtype, "found %s where %s is needed", tn_dtype_name(type->dtype),
            tn_dtype_name(dtype));
}

static void has_rank(const tn_verifier *v, const tn_type *type, int rank) {
  TN_DEMAND(v, type->rank == rank, "found rank %d where %d is needed", type->rank, rank);
}

static void has_form(const tn_verifier *v, const tn_type *type, tn_dtype dtype, int rank) {
  has_dtype(v, type, dtype);
  has_rank(v, type, rank);
}

static void same_shape(const tn_verifier *v, const tn_type *a, const tn_type *b) {
  has_rank(v, a, b->rank);
  for (int axis = 0; axis < a->rank; axis++) same_extent(v, a->dims[axis], b->dims[axis]);
}

static void leading_axes_broadcast(const tn_verifier *v, const tn_type *x, const tn_type *to,
                                   int count) {
  for (int axis = 0; axis < count; axis++)
    if (!tn_dim_is(tn_dim_simplify(x->dims[axis]), 1))
      same_extent(v, x->dims[axis], to->dims[axis]);
}

static void broadcasts(const tn_verifier *v, const tn_type *x, const tn_type *to) {
  if (x->rank) has_rank(v, x, to->rank);
  leading_axes_broadcast(v, x, to, x->rank);
}

static void has_entries(const tn_verifier *v, const char *name, tn_dim_list list, int count) {
  TN_DEMAND(v, list.count == count, "'%s' needs %d entries, not %d", name, count, list.count);
}

static void verify_axis(const tn_verifier *v) {
  int64_t axis = v->node->attributes.axis;
  TN_DEMAND(v, axis >= 0 && axis < result(v)->rank, "'axis' is out of range");
}

static void verify_combine(const tn_verifier *v) {
  tn_op op = v->node->attributes.combine;
  TN_DEMAND(v, op == TN_OP_ADD || op == TN_OP_MUL || op == TN_OP_MIN || op == TN_OP_MAX,
            "'combine' must be add, mul, min or max");
  TN_DEMAND(v, tn_dtype_is(result(v)->dtype, tn_ops[op].dtypes), "cannot combine %s by %s",
            tn_dtype_name(result(v)->dtype), tn_ops[op].name);
}

// The inputs from `first` on are the positions that the map leaves open.
static void verify_map(const tn_verifier *v, int entries, const tn_type *walked, int first) {
  tn_dim_list map = v->node->attributes.map;
  has_entries(v, "map", map, entries);
  int open = 0;
  for (int k = 0; k < map.count; k++) {
    if (map.items[k]) tn_verify_dim(v, map.items[k], walked);
    if (!map.items[k]) open++;
  }
  int positions = v->node->inputs.count - first;
  TN_DEMAND(v, open == positions, "the map leaves %d entries open for %d positions", open,
            positions);
  for (int k = first; k < v->node->inputs.count; k++) {
    has_dtype(v, input(v, k), tn_is_lookup(v->node) ? TN_U8 : TN_I64);
    broadcasts(v, input(v, k), walked);
  }
}

static void verify_slides(const tn_verifier *v, int count) {
  has_entries(v, "strides", v->node->attributes.strides, count);
  has_entries(v, "dilations", v->node->attributes.dilations, count);
  has_entries(v, "pads", v->node->attributes.pads, count);
}

static void verify_elementwise(const tn_verifier *v, int first) {
  const tn_node *node = v->node;
  tn_dtype from = input(v, first)->dtype;
  tn_dtype to = result(v)->dtype;
  for (int k = 0; k < node->inputs.count; k++) {
    has_dtype(v, input(v, k), k < first ? TN_BOOL : from);
    broadcasts(v, input(v, k), result(v));
  }
  if (!tn_ops[node->op].converts) {
    has_dtype(v, result(v), tn_ops[node->op].compares ? TN_BOOL : from);
    return;
  }
  TN_DEMAND(v,
            tn_dtype_is(to, TN_ANY_NUMBER) &&
                (node->op != TN_OP_BITCAST || tn_dtype_bits(from) == tn_dtype_bits(to)),
            "cannot make %s of %s", tn_dtype_name(to), tn_dtype_name(from));
}

static void verify_gather(const tn_verifier *v) {
  verify_map(v, input(v, 0)->rank, result(v), 1);
  if (!tn_is_lookup(v->node)) return;
  has_form(v, input(v, 0), TN_U8, 1);
  same_extent(v, input(v, 0)->dims[0], constant(v, TN_BYTE_VALUES));
  same_shape(v, input(v, 1), result(v));
}

static void verify_concat(const tn_verifier *v) {
  verify_axis(v);
  const tn_type *out = result(v);
  int axis = (int)v->node->attributes.axis;
  const tn_dim *total = constant(v, 0);
  for (int k = 0; k < v->node->inputs.count; k++) {
    const tn_type *part = input(v, k);
    has_form(v, part, out->dtype, out->rank);
    total = tn_dim_add(total, part->dims[axis]);
    for (int other = 0; other < out->rank; other++)
      if (other != axis) same_extent(v, part->dims[other], out->dims[other]);
  }
  same_extent(v, total, out->dims[axis]);
}

// caches.c verifies how these nodes make up a pair.
static void verify_cache_node(const tn_verifier *v) {
  verify_axis(v);
  const tn_node *node = v->node;
  const tn_attributes *attributes = &node->attributes;
  const tn_type *out = result(v);
  for (int k = 0; k < node->inputs.count; k++) {
    has_form(v, input(v, k), out->dtype, out->rank);
    for (int axis = 0; axis < out->rank; axis++)
      if (axis != attributes->axis) same_extent(v, input(v, k)->dims[axis], out->dims[axis]);
  }
  if (attributes->start.count) has_entries(v, "start", attributes->start, 1);
  if (attributes->start.count || node->op == TN_OP_STORE ||
      (node->op == TN_OP_RECALL && !tn_node_input(node, 0)->node))
    same_shape(v, out, input(v, 0));
  tn_dim_list layout = attributes->layout;
  bool fits = layout.count == 0 || (layout.count == 2 && layout.items[0] != layout.items[1]);
  for (int k = 0; k < layout.count; k++)
    fits &= tn_dim_is_constant(layout.items[k]) &&
            (uint64_t)layout.items[k]->value < (uint64_t)out->rank;
  TN_DEMAND(v, fits, "'layout' must be two different axes");
}

static void verify_stretch(const tn_verifier *v) {
  const tn_value *stretch = tn_node_result(v->node);
  const tn_region *region = stretch->region;
  bool is_for_products = true;
  for (int k = 0; k < region->results.count; k++)
    is_for_products &= region->results.items[k] != stretch;
  for (int n = 0; n < region->nodes.count; n++) {
    const tn_node *user = region->nodes.items[n];
    for (int k = 0; k < user->inputs.count; k++)
      is_for_products &= tn_node_input(user, k) != stretch || user->op == TN_OP_MATMUL ||
                         tn_node_kind(user) == TN_KERNEL;
  }
  TN_DEMAND(v, is_for_products, "'in_place' panels are only for products to read");
}

static void verify_in_place(const tn_verifier *v) {
  if (tn_stretch_start(tn_node_result(v->node))) {
    verify_stretch(v);
    return;
  }
  const tn_node *cache = tn_node_input(v->node, 0)->node;
  int panel = result(v)->rank - 3;
  TN_DEMAND(v, tn_is_cache_node(cache) && cache->attributes.layout.count && panel >= 0,
            "'in_place' needs the panels of a KV cache with a layout, or a stretch of its input");
  const tn_dim *index[TN_MAX_RANK], *const *map = v->node->attributes.map.items;
  const tn_dim *const *layout = cache->attributes.layout.items;
  tn_type_indices(result(v), index);
  same_extent(v, map[layout[TN_DEPTH_AXIS]->value], index[panel + 1]);
  same_extent(v, map[layout[TN_COLUMN_AXIS]->value],
              tn_dim_add(tn_dim_scale(index[panel], TN_PANEL_WIDTH), index[panel + 2]));
}

static void verify_block_mask(const tn_verifier *v) {
  tn_dim_list sizes = v->node->attributes.sizes;
  const tn_type *blocks = input(v, 1), *out = result(v);
  same_shape(v, out, input(v, 0));
  has_entries(v, "sizes", sizes, 1);
  TN_DEMAND(v, out->rank >= 1 && tn_dim_range(sizes.items[0]).low >= 1,
            "needs an axis, and blocks that cannot be empty");
  int last = out->rank - 1;
  has_form(v, blocks, TN_BOOL, out->rank);
  leading_axes_broadcast(v, blocks, out, last);
  same_extent(v, blocks->dims[last], tn_dim_ceil_div(out->dims[last], sizes.items[0]));
}

static void verify_reduce(const tn_verifier *v) {
  tn_type kept = *input(v, 0);
  tn_axes axes = v->node->attributes.axes;
  TN_DEMAND(v, axes >> kept.rank == 0, "'axes' is out of range");
  for (int axis = 0; axis < kept.rank; axis++)
    if (tn_axes_has(axes, axis)) kept.dims[axis] = constant(v, 1);
  same_shape(v, result(v), &kept);
}

static void verify_panels(const tn_verifier *v, int panel_axis, const tn_dim *columns) {
  const tn_type *w = input(v, 1);
  same_extent(v, w->dims[w->rank - 1 - v->node->attributes.interleaved],
              constant(v, TN_PANEL_WIDTH));
  const tn_dim *room = tn_dim_scale(w->dims[panel_axis], TN_PANEL_WIDTH);
  TN_DEMAND(v, tn_dim_holds(tn_dim_le(columns, room)) != TN_NO, "has too few panels for %s columns",
            tn_dim_string(columns));
}

// Panels of f16 and bf16 are widened as they are read.
static void has_panels_or_weights(const tn_verifier *v, int rank) {
  const tn_type *w = input(v, 1), *out = result(v);
  bool is_narrow = w->dtype == TN_F16 || w->dtype == TN_BF16;
  bool widens = v->node->attributes.packed && out->dtype == TN_F32 && is_narrow;
  has_form(v, w, widens ? w->dtype : out->dtype, rank);
}

// Returns the number of terms, with the last block's padding.
static const tn_dim *verify_blocks(const tn_verifier *v, const tn_dim *terms) {
  const tn_attributes *attributes = &v->node->attributes;
  const tn_type *a = input(v, 0);
  int64_t bits = attributes->bits, block = attributes->block;
  TN_DEMAND(v, bits == 2 || bits == 4 || bits == 8, "'bits' must be 2, 4 or 8");
  TN_DEMAND(v,
            block > 0 && block <= INT16_MAX + 1 && block * bits / 8 % TN_LANE_BYTES == 0 &&
                block * bits % 8 == 0,
            "'block' must be a small whole number of words");
  if (a->dtype != TN_I8) has_dtype(v, a, TN_F32);
  int beside = v->node->inputs.count - (a->dtype == TN_I8);
  TN_DEMAND(v, beside == 3 || beside == 4, "has the wrong number of operands");
  tn_interleaved g = tn_interleaved_of(v->node);
  const tn_dim *blocks = tn_dim_ceil_div(terms, constant(v, block));
  tn_type each = {TN_F32, 3, {input(v, 1)->dims[0], blocks, constant(v, TN_PANEL_WIDTH)}};
  if (g.scales->type.dtype != TN_F16) has_dtype(v, &g.scales->type, TN_F32);
  same_shape(v, &g.scales->type, &each);
  if (g.zeros) has_dtype(v, &g.zeros->type, TN_U8);
  if (g.zeros) same_shape(v, &g.zeros->type, &each);
  if (g.codebook) {
    TN_DEMAND(v, bits == TN_CODE_BITS && !g.left_scales, "a codebook needs 4 bits and f32 rows");
    has_dtype(v, &g.codebook->type, TN_F32);
    same_extent(v, g.codebook->type.dims[0], constant(v, TN_CODEBOOK_SIZE));
  }
  each = *a;
  each.dims[a->rank - 1] = blocks;
  if (g.left_scales) has_dtype(v, &g.left_scales->type, TN_F32);
  if (g.left_scales) same_shape(v, &g.left_scales->type, &each);
  return tn_dim_scale(blocks, block);
}

static void verify_interleaved(const tn_verifier *v) {
  const tn_type *a = input(v, 0), *b = input(v, 1), *out = result(v);
  int last = out->rank - 1;
  bool has_blocks = v->node->attributes.bits, is_bytes = !has_blocks && a->dtype != TN_BF16;
  TN_DEMAND(v, v->node->attributes.packed, "'grouped' needs 'packed'");
  if (is_bytes) has_dtype(v, a, TN_U8);
  has_form(v, b, is_bytes ? TN_I8 : has_blocks ? TN_U8 : TN_BF16, 4);
  has_dtype(v, out, is_bytes ? TN_I32 : TN_F32);
  for (int axis = 0; axis < last; axis++) same_extent(v, a->dims[axis], out->dims[axis]);
  const tn_dim *terms = has_blocks ? verify_blocks(v, a->dims[last]) : a->dims[last];
  same_extent(v, b->dims[1], tn_dim_ceil_div(terms, constant(v, tn_interleaved_of(v->node).terms)));
  same_extent(v, b->dims[3], constant(v, TN_LANE_BYTES / tn_dtype_size(b->dtype)));
  verify_panels(v, 0, out->dims[last]);
}

static void verify_matmul(const tn_verifier *v) {
  const tn_type *a = input(v, 0);
  const tn_type *b = input(v, 1);
  const tn_type *out = result(v);
  bool packed = v->node->attributes.packed;
  TN_DEMAND(v, out->rank >= 2, "needs a rank of 2 or more");
  has_rank(v, a, out->rank);
  const tn_attributes *attributes = &v->node->attributes;
  TN_DEMAND(
      v,
      attributes->bits ? attributes->interleaved : !attributes->block && v->node->inputs.count == 2,
      "block weights need 'grouped' and 'bits'");
  if (attributes->interleaved) {
    verify_interleaved(v);
    return;
  }
  TN_DEMAND(v, tn_dtype_is(a->dtype, TN_NUMERIC), "is not defined for %s", tn_dtype_name(a->dtype));
  has_panels_or_weights(v, out->rank + packed);
  int row = out->rank - 2;
  leading_axes_broadcast(v, a, out, row);
  leading_axes_broadcast(v, b, out, row);
  same_extent(v, a->dims[row], out->dims[row]);
  same_extent(v, a->dims[row + 1], b->dims[row + packed]);
  if (packed) verify_panels(v, row, out->dims[row + 1]);
  if (!packed) same_extent(v, b->dims[row + 1], out->dims[row + 1]);
}

static void verify_int8_conv(const tn_verifier *v) {
  const tn_type *w = input(v, 1);
  bool packed = v->node->attributes.packed;
  TN_DEMAND(v, v->node->inputs.count == 3, "takes 3 operands in int8");
  TN_DEMAND(v, packed == v->node->attributes.interleaved, "needs 'grouped' with 'packed' in int8");
  has_dtype(v, input(v, 0), TN_U8);
  has_form(v, w, !packed && w->dtype == TN_I16 ? TN_I16 : TN_I8,
           result(v)->rank + (packed ? 3 : 0));
  has_form(v, input(v, 2), TN_U8, 0);
  has_dtype(v, result(v), TN_I32);
  if (packed) same_extent(v, w->dims[w->rank - 1], constant(v, TN_LANE_BYTES));
}

static void verify_conv(const tn_verifier *v) {
  const tn_type *x = input(v, 0);
  const tn_type *w = input(v, 1);
  const tn_type *out = result(v);
  const tn_attributes *attributes = &v->node->attributes;
  TN_DEMAND(v, out->rank >= 2, "needs a rank of 2 or more");
  TN_DEMAND(v, attributes->groups >= 1, "'groups' must be positive");
  has_rank(v, x, out->rank);
  if (tn_conv_fill(v->node) || attributes->interleaved) {
    verify_int8_conv(v);
  } else {
    has_panels_or_weights(v, out->rank + (attributes->packed ? 2 : 0));
  }
  verify_slides(v, out->rank - 2);
  int last = out->rank - 1;
  const tn_dim *groups = constant(v, attributes->groups);
  same_extent(v, x->dims[0], out->dims[0]);
  same_extent(v, x->dims[last], tn_dim_mul(groups, tn_filter_of(v->node).dims[last - 1]));
  TN_DEMAND(v, tn_dim_equal(tn_dim_mod(out->dims[last], groups), constant(v, 0)) != TN_NO,
            "'groups' does not divide the result's channels");
  if (attributes->packed) {
    same_extent(v, w->dims[0], groups);
    verify_panels(v, 1, tn_dim_div(out->dims[last], groups));
  } else {
    same_extent(v, w->dims[last], out->dims[last]);
  }
}

// ---- Regions

static void has_count(const tn_verifier *v, const char *what, int count, int needed) {
  TN_DEMAND(v, count == needed, "found %d %s where %d are needed", count, what, needed);
}

// Whether the extent takes whatever value arrives, being bound by the node or by its loop body.
static bool is_rebound(const tn_verifier *v, const tn_dim *extent) {
  const tn_node *node = v->node;
  for (int k = 0; k < node->attributes.binds.count; k++)
    if (node->attributes.binds.items[k] == extent) return true;
  for (int k = 0; k < node->regions[0]->binds.count; k++)
    if (node->regions[0]->binds.items[k] == extent) return true;
  return false;
}

// `count` values flow across a region's boundary.
static void flow(const tn_verifier *v, tn_value *const *from, int from_first, tn_value *const *to,
                 int to_first, int count) {
  for (int k = 0; k < count; k++) {
    const tn_type *source = &from[from_first + k]->type;
    const tn_type *target = &to[to_first + k]->type;
    has_form(v, source, target->dtype, target->rank);
    for (int axis = 0; axis < target->rank; axis++)
      if (!is_rebound(v, target->dims[axis]))
        compatible_extent(v, source->dims[axis], target->dims[axis]);
  }
}

// The region takes the inputs from `first` on, and gives the node's results.
static void verify_call(const tn_verifier *v, const tn_region *region, int first) {
  const tn_node *node = v->node;
  has_count(v, "parameters", region->parameters.count, node->inputs.count - first);
  has_count(v, "returned values", region->results.count, node->results.count);
  flow(v, node->inputs.items, first, region->parameters.items, 0, region->parameters.count);
  flow(v, region->results.items, 0, node->results.items, 0, node->results.count);
}

static bool reads_only_parameters(const tn_node *node, const tn_value *except) {
  for (int k = 0; k < node->inputs.count; k++)
    if (tn_node_input(node, k) != except && tn_node_input(node, k)->node) return false;
  return true;
}

static void verify_chain(const tn_verifier *v) {
  const tn_region *body = v->node->regions[0];
  verify_call(v, body, 0);
  tn_node *const *stages = body->nodes.items;
  int last = body->nodes.count - 1;
  TN_DEMAND(v, last > 0, "needs two stages or more");
  for (int n = 1; n <= last; n++) {
    TN_DEMAND(v, tn_can_precede(stages[n - 1]), "stage %d cannot compute a part of its result", n);
    const tn_value *passed = tn_node_result(stages[n - 1]);
    TN_DEMAND(v, tn_can_follow(stages[n], passed) && reads_only_parameters(stages[n], passed),
              "stage %d needs more than a part of the one before", n + 1);
  }
  TN_DEMAND(v, body->results.items[0]->node == stages[last], "does not return its last stage");
}

static void verify_siblings(const tn_verifier *v) {
  const tn_region *body = v->node->regions[0];
  verify_call(v, body, 0);
  int count = body->nodes.count;
  TN_DEMAND(v, count >= 2 && count <= TN_MOST_SIBLINGS, "takes 2 to %d products", TN_MOST_SIBLINGS);
  has_count(v, "results", body->results.count, count);
  for (int n = 0; n < count; n++) {
    const tn_node *node = body->nodes.items[n];
    TN_DEMAND(v, tn_are_siblings(body->nodes.items[0], node) && reads_only_parameters(node, NULL),
              "node %d is no product like the first, of the same left operand", n + 1);
    TN_DEMAND(v, body->results.items[n]->node == node, "does not return its nodes in order");
  }
}

static void verify_loop(const tn_verifier *v) {
  const tn_node *node = v->node;
  const tn_region *body = node->regions[0];
  int carried = node->results.count;
  has_form(v, input(v, 0), TN_I64, 0);
  has_form(v, input(v, 1), TN_BOOL, 0);
  TN_DEMAND(v, carried <= node->inputs.count - 2, "has more results than carried values");
  has_count(v, "parameters", body->parameters.count, node->inputs.count - 1);
  has_count(v, "returned values", body->results.count, carried + 1);
  has_form(v, &body->parameters.items[0]->type, TN_I64, 0);
  has_form(v, &body->results.items[0]->type, TN_BOOL, 0);
  flow(v, node->inputs.items, 2, body->parameters.items, 1, node->inputs.count - 2);
  flow(v, body->results.items, 1, body->parameters.items, 1, carried);
  flow(v, body->parameters.items, 1, node->results.items, 0, carried);
}

static void verify_ragged(const tn_verifier *v) {
  const tn_node *node = v->node;
  const tn_region *body = node->regions[0];
  int lengths = tn_lengths_count(node), captured = node->inputs.count - lengths;
  TN_DEMAND(v, lengths >= 1 && captured >= 0 && body->binds.count % TN_SYMBOLS_PER_LENGTHS == 0,
            "its region must bind two symbols, and two more for each vector of lengths");
  for (int k = 0; k < body->binds.count; k++)
    TN_DEMAND(v, body->binds.items[k]->limit, "'%s' needs a limit", body->binds.items[k]->name);
  for (int n = 0; n < body->nodes.count; n++)
    TN_DEMAND(v, !body->nodes.items[n]->attributes.binds.count, "no node in it may bind a symbol");
  for (int k = 0; k < lengths; k++) {
    has_form(v, input(v, k), TN_I64, 1);
    same_shape(v, input(v, k), input(v, 0));
  }
  has_count(v, "parameters", body->parameters.count, captured);
  has_count(v, "results", node->results.count, 1);
  has_count(v, "returned values", body->results.count, 1);
  for (int k = 0; k < captured; k++) {
    has_dtype(v, &body->parameters.items[k]->type, input(v, lengths + k)->dtype);
    same_shape(v, &body->parameters.items[k]->type, input(v, lengths + k));
  }
  tn_type piece = body->results.items[0]->type;
  TN_DEMAND(v, piece.rank >= 1, "needs a rank of 1 or more");
  has_form(v, result(v), piece.dtype, piece.rank);
  piece.dims[0] = result(v)->dims[0];
  same_shape(v, &piece, result(v));
}

static void verify_builtin(const tn_verifier *v) {
  TN_DEMAND(v, v->node->attributes.builtin, "names no builtin");
  TN_DEMAND(v, v->node->results.count > 0, "gives no result");
  // The others check their own operands when they run.
  if (v->node->attributes.builtin != TN_BUILTIN_NONZERO) return;
  has_count(v, "operands", v->node->inputs.count, 1);
  has_count(v, "results", v->node->results.count, 1);
  has_dtype(v, input(v, 0), TN_BOOL);
  has_form(v, result(v), TN_I64, 2);
  same_extent(v, result(v)->dims[0], constant(v, input(v, 0)->rank));
}

static const tn_type *extern_buffer(const tn_verifier *v, const tn_value_list *values, int k) {
  TN_DEMAND(v, k >= 0 && k < values->count, "its call names an operand or a result that it lacks");
  const tn_type *type = &values->items[k]->type;
  TN_DEMAND(v, type->dtype != TN_STRING, "cannot pass strings");
  return type;
}

static void verify_extern_argument(const tn_verifier *v, const tn_extern_argument *argument) {
  const tn_node *node = v->node;
  switch (argument->passing) {
    case TN_PASS_INPUT: extern_buffer(v, &node->inputs, argument->input); break;
    case TN_PASS_RESULT: extern_buffer(v, &node->results, argument->result); break;
    case TN_PASS_COPY: {
      const tn_type *from = extern_buffer(v, &node->inputs, argument->input);
      const tn_type *to = extern_buffer(v, &node->results, argument->result);
      has_form(v, from, to->dtype, to->rank);
      for (int axis = 0; axis < to->rank; axis++) same_extent(v, from->dims[axis], to->dims[axis]);
      break;
    }
    case TN_PASS_INTEGER: tn_verify_dim(v, argument->integer, NULL); break;
    case TN_PASS_FLOAT: break;
  }
  TN_DEMAND(v, !argument->dtype || tn_dtype_is(argument->dtype, TN_ORDERED), "C has no type %s",
            tn_dtype_name(argument->dtype));
}

static void verify_extern(const tn_verifier *v) {
  const tn_extern *call = v->node->attributes.call;
  if (!call || !*call->function) tn_verifier_fail(v, "names no function");
  TN_DEMAND(v, v->node->results.count > 0, "gives no result");
  TN_DEMAND(v, call->arguments.count <= TN_MAX_C_ARGUMENTS, "passes more than %d arguments",
            TN_MAX_C_ARGUMENTS);
  for (int k = 0; k < call->arguments.count; k++)
    verify_extern_argument(v, &call->arguments.items[k]);
  if (call->returning != TN_RETURNS_RESULT) return;
  const tn_type *returned = extern_buffer(v, &v->node->results, call->result);
  TN_DEMAND(v, returned->rank == 0 && tn_dtype_is(returned->dtype, TN_ORDERED),
            "a returned result must have rank 0 and a type that C has");
}

static void verify_control(const tn_verifier *v) {
  const tn_node *node = v->node;
  switch (node->op) {
    case TN_OP_BIND:
      has_form(v, input(v, 0), TN_I64, 0);
      has_entries(v, "binds", node->attributes.binds, 1);
      has_count(v, "results", node->results.count, 0);
      break;
    case TN_OP_IF:
      has_form(v, input(v, 0), TN_BOOL, 0);
      verify_call(v, node->regions[0], 1);
      verify_call(v, node->regions[1], 1);
      break;
    case TN_OP_LOOP: verify_loop(v); break;
    case TN_OP_RAGGED: verify_ragged(v); break;
    case TN_OP_FUSED: verify_call(v, node->regions[0], 0); break;
    case TN_OP_CHAIN: verify_chain(v); break;
    case TN_OP_SIBLINGS: verify_siblings(v); break;
    case TN_OP_EXTERN: verify_extern(v); break;
    default: verify_builtin(v);
  }
}

static void verify_source(const tn_verifier *v) {
  const tn_type *out = result(v);
  if (v->node->op == TN_OP_CONST) {
    int64_t count = tn_type_static_count(out);
    TN_DEMAND(v, count >= 0, "its extents must be constants");
    TN_DEMAND(v, count == 0 || v->node->attributes.data, "has no elements");
    return;
  }
  has_dtype(v, out, v->node->op == TN_OP_IOTA ? TN_I64 : TN_U64);
  if (v->node->op == TN_OP_IOTA) verify_map(v, 1, out, 0);
}

static void verify_gains(const tn_verifier *v) {
  tn_winograd_operands o = tn_winograd_operands_of(v->node);
  has_form(v, &o.gains->type, TN_F32, 1);
  same_extent(v, o.gains->type.dims[0], o.x->type.dims[o.x->type.rank - 1]);
}

static void verify_direct_operands(const tn_verifier *v) {
  tn_winograd_operands o = tn_winograd_operands_of(v->node);
  const tn_type *x = &o.x->type, *w = &o.weights->type;
  int last = result(v)->rank - 1;
  has_form(v, x, TN_F32, last + 1);
  has_form(v, w, TN_F32, last + 1);
  TN_DEMAND(v, tn_dim_is_constant(x->dims[last]), "the channels must be a constant");
  same_extent(v, x->dims[0], result(v)->dims[0]);
  for (int axis = 0; axis < last - 1; axis++)
    same_extent(v, w->dims[axis], v->node->attributes.taps.items[axis]);
  same_extent(v, w->dims[last - 1], x->dims[last]);
  same_extent(v, w->dims[last], result(v)->dims[last]);
}

// Returns how many planes a tile has.
static int64_t verify_tile(const tn_verifier *v, int spatial) {
  const tn_attributes *a = &v->node->attributes;
  has_entries(v, "sizes", a->sizes, spatial);
  has_entries(v, "taps", a->taps, spatial);
  has_entries(v, "dilations", a->dilations, spatial);
  int64_t planes = 1;
  for (int k = 0; k < spatial; k++) {
    const tn_dim *figures[] = {a->sizes.items[k], a->taps.items[k], a->dilations.items[k]};
    for (int j = 0; j < TN_COUNT_OF(figures); j++)
      TN_DEMAND(v,
                tn_dim_is_constant(figures[j]) && figures[j]->value >= 1 &&
                    figures[j]->value <= INT16_MAX,
                "sizes, taps and dilations must be small positive constants");
    if (k < spatial - 2) {
      TN_DEMAND(v, figures[0]->value == 1, "the size along a stack is 1");
      continue;
    }
    int64_t span = figures[0]->value + figures[1]->value - 1;
    TN_DEMAND(v, span == 1 || span == 4 || span == 6 || span == 8, "a tile's span is 1, 4, 6 or 8");
    TN_DEMAND(v,
              v->node->inputs.count == 1 ||
                  tn_winograd_of(v->node, k + 2 - spatial).cores <= TN_MAX_WINOGRAD_CORES,
              "the tile is too large for its filter");
    planes *= span;
  }
  return planes;
}

static void verify_winograd(const tn_verifier *v) {
  bool is_input = v->node->op == TN_OP_WINOGRAD_INPUT;
  const tn_type *image = is_input ? input(v, 0) : result(v);
  const tn_type *tiles = is_input ? result(v) : input(v, 0);
  has_form(v, image, TN_F32, 4);
  has_rank(v, tiles, 5);
  const tn_attributes *a = &v->node->attributes;
  bool is_guarded = v->node->inputs.count > 1;
  has_entries(v, "pads", a->pads, is_input || is_guarded ? 2 : 0);
  has_entries(v, "extents", a->extents, is_input && is_guarded ? 2 : 0);
  same_extent(v, tiles->dims[0], constant(v, verify_tile(v, 2)));
  for (int axis = 0; axis < 2 && !is_input; axis++) {
    tn_winograd w = tn_winograd_of(v->node, axis);
    same_extent(v, tiles->dims[2 + axis], tn_winograd_tiles(&w, image->dims[1 + axis]));
  }
  TN_DEMAND(v, tn_dim_is_constant(image->dims[3]), "the channels must be a constant");
  same_extent(v, tiles->dims[4], image->dims[3]);
  if (!is_guarded) same_extent(v, tiles->dims[1], image->dims[0]);
  if (!is_guarded) return;
  TN_DEMAND(v, v->node->inputs.count == (is_input ? 2 : 3), "has the wrong number of operands");
  (is_input ? verify_gains : verify_direct_operands)(v);
}

static void verify_winograd_conv(const tn_verifier *v) {
  int spatial = result(v)->rank - 2;
  TN_DEMAND(v, spatial >= 1 && spatial <= 3, "needs a rank of 3 to 5");
  has_entries(v, "pads", v->node->attributes.pads, spatial);
  int64_t planes = verify_tile(v, spatial);
  verify_direct_operands(v);
  verify_gains(v);
  const tn_type *panels = &tn_winograd_operands_of(v->node).panels->type;
  const tn_dim *filters = result(v)->dims[spatial + 1], *width = constant(v, TN_PANEL_WIDTH);
  TN_DEMAND(v, tn_dim_is_constant(filters), "the channels must be a constant");
  has_dtype(v, panels, TN_F32);
  const tn_dim *depth =
      tn_dim_scale(input(v, 0)->dims[spatial + 1], tn_winograd_of(v->node, TN_STACK_AXIS).taps);
  same_shape(
      v, panels,
      &(tn_type){TN_F32, 4, {constant(v, planes), tn_dim_ceil_div(filters, width), depth, width}});
}

// The primitives whose result has the element type of their first input.
static void verify_shapes(const tn_verifier *v) {
  const tn_node *node = v->node;
  const tn_type *x = input(v, 0);
  const tn_type *out = result(v);
  if (!node->attributes.interleaved && !tn_conv_fill(node)) has_dtype(v, out, x->dtype);
  if (tn_ops[node->op].attributes & TN_HAS(COMBINE))
    if (node->op != TN_OP_SCATTER || node->attributes.combine != TN_OP_NONE) verify_combine(v);
  switch (node->op) {
    case TN_OP_RESHAPE:
      compatible_extent(v, tn_type_count(v->graph->dims, x), tn_type_count(v->graph->dims, out));
      break;
    case TN_OP_REINDEX:
      TN_DEMAND(v, node->inputs.count <= 2, "takes at most 2 operands");
      if (node->inputs.count == 2) has_form(v, input(v, 1), x->dtype, 0);
      verify_map(v, x->rank, out, node->inputs.count);
      if (node->attributes.in_place) verify_in_place(v);
      break;
    case TN_OP_APPEND:
    case TN_OP_STORE:
    case TN_OP_RECALL: verify_cache_node(v); break;
    case TN_OP_CONCAT: verify_concat(v); break;
    case TN_OP_GATHER: verify_gather(v); break;
    case TN_OP_BLOCK_MASK: verify_block_mask(v); break;
    case TN_OP_REDUCE: verify_reduce(v); break;
    case TN_OP_WINDOW:
      has_rank(v, out, x->rank);
      has_entries(v, "sizes", node->attributes.sizes, x->rank);
      verify_slides(v, x->rank);
      break;
    case TN_OP_MATMUL: verify_matmul(v); break;
    case TN_OP_CONV: verify_conv(v); break;
    case TN_OP_SCATTER:
      same_shape(v, out, x);
      has_dtype(v, input(v, 1), x->dtype);
      verify_map(v, x->rank, input(v, 1), 2);
      break;
    case TN_OP_SCAN:
      same_shape(v, out, x);
      verify_axis(v);
      break;
    case TN_OP_WINOGRAD_INPUT:
    case TN_OP_WINOGRAD_OUTPUT: verify_winograd(v); break;
    case TN_OP_WINOGRAD_CONV: verify_winograd_conv(v); break;
    default: tn_verifier_fail(v, "has no rule");
  }
}

void tn_verify_rule(const tn_verifier *v) {
  tn_op_kind kind = tn_node_kind(v->node);
  if (kind == TN_SOURCE) {
    verify_source(v);
  } else if (kind == TN_KERNEL || kind == TN_CONTROL) {
    verify_control(v);
  } else {
    int first = v->node->op == TN_OP_SELECT;
    tn_dtype dtype = input(v, first)->dtype;
    TN_DEMAND(v, tn_dtype_is(dtype, tn_ops[v->node->op].dtypes), "does not take %s",
              tn_dtype_name(dtype));
    if (kind == TN_ELEMENTWISE) verify_elementwise(v, first);
    if (kind != TN_ELEMENTWISE) verify_shapes(v);
  }
}
