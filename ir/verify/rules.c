// Each primitive's typing rule, as ops.def words it.
#include "ir/verify/rules.h"

#include "ir/analysis/cost.h"
#include "ir/analysis/index_map.h"
#include "ir/analysis/kernel.h"
#include "ir/graph/int8.h"
#include "ir/graph/kv_cache.h"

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
    case TN_OP_MATMUL: tn_verify_matmul(v); break;
    case TN_OP_CONV: tn_verify_conv(v); break;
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
    case TN_OP_WINOGRAD_OUTPUT: tn_verify_winograd(v); break;
    case TN_OP_WINOGRAD_CONV: tn_verify_winograd_conv(v); break;
    default: tn_verifier_fail(v, "has no rule");
  }
}

void tn_verify_rule(const tn_verifier *v) {
  tn_op_kind kind = tn_node_kind(v->node);
  if (kind == TN_SOURCE) {
    verify_source(v);
  } else if (kind == TN_KERNEL || kind == TN_CONTROL) {
    tn_verify_control(v);
  } else {
    int first = v->node->op == TN_OP_SELECT;
    tn_dtype dtype = input(v, first)->dtype;
    TN_DEMAND(v, tn_dtype_is(dtype, tn_ops[v->node->op].dtypes), "does not take %s",
              tn_dtype_name(dtype));
    if (kind == TN_ELEMENTWISE) verify_elementwise(v, first);
    if (kind != TN_ELEMENTWISE) verify_shapes(v);
  }
}
