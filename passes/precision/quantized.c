#include "passes/precision/quantized.h"

#include <math.h>

#include "ir/analysis/index_map.h"
#include "ir/graph/int8.h"
#include "ir/graph/interleaved.h"
#include "passes/rewrite.h"

enum { MOST_DEPTH = 12 };

// A zero point or a scale as the view shows it, with an extent of 1 where it plainly does not vary.
static tn_value *view_parameter(tn_builder *b, const tn_node *view, tn_value *p) {
  if (!p) return NULL;
  tn_type shape = tn_node_result(view)->type;
  shape.dtype = p->type.dtype;
  int64_t count = tn_type_static_count(&p->type);
  if (count == 1) return tn_emit_reshape(b, p, &(tn_type){.dtype = shape.dtype});
  if (view->op == TN_OP_RESHAPE) {
    const tn_dim *last = p->type.dims[p->type.rank - 1];
    if (shape.rank && tn_dim_is(last, count) && last == shape.dims[shape.rank - 1]) {
      for (int axis = 0; axis < shape.rank - 1; axis++) shape.dims[axis] = tn_extent(b, 1);
    } else {
      p = tn_broadcast_to(b, p, &tn_node_input(view, 0)->type);
    }
    return tn_emit_reshape(b, p, &shape);
  }
  const tn_dim *map[TN_MAX_RANK];
  tn_index_broadcast(&p->type, view->attributes.map.items, map);
  for (int axis = 0; axis < shape.rank; axis++) {
    bool varies = false;
    for (int k = 0; k < p->type.rank; k++)
      varies |= tn_dim_contains(map[k], tn_dim_index(axis, shape.dims[axis]));
    if (!varies) shape.dims[axis] = tn_extent(b, 1);
  }
  return tn_reindex(b, p, &shape, map, NULL);
}

tn_value *tn_emit_as(tn_builder *b, const tn_node *node, tn_value *const *inputs) {
  tn_type type = tn_node_result(node)->type;
  type.dtype = inputs[0]->type.dtype;
  return tn_emit(b, node->op, inputs, node->inputs.count, &node->attributes, &type);
}

static tn_quantized match(tn_builder *b, tn_value *value, int depth);

static tn_quantized match_view(tn_builder *b, const tn_node *view, int depth) {
  tn_quantized q = match(b, tn_node_input(view, 0), depth);
  if (!q.integers) return q;
  q.zero = view_parameter(b, view, q.zero);
  q.scale = view_parameter(b, view, q.scale);
  q.integers = tn_emit_as(b, view, &q.integers);
  return q;
}

// Operand k of the node, unless broadcasting enlarges it.
static tn_quantized match_operand(tn_builder *b, const tn_node *node, int k, int depth) {
  tn_value *operand = tn_node_input(node, k);
  return tn_type_same_shape(&operand->type, &tn_node_result(node)->type) ? match(b, operand, depth)
                                                                         : (tn_quantized){0};
}

static bool is_bare(tn_quantized q) {
  return q.integers && !q.zero && !q.scale && !q.codebook;
}

static tn_quantized match_lookup(tn_builder *b, const tn_node *gather, int depth) {
  tn_value *table = tn_node_input(gather, 0);
  if (table->type.dtype != TN_F32 || table->type.rank != 1 ||
      !tn_dim_is(table->type.dims[0], TN_CODEBOOK_SIZE))
    return (tn_quantized){0};
  tn_quantized q = match_operand(b, gather, 1, depth);
  if (!is_bare(q) || q.integers->type.dtype != TN_U4) return (tn_quantized){0};
  q.codebook = table;
  return q;
}

static tn_quantized match_difference(tn_builder *b, const tn_node *sub, int depth) {
  tn_quantized q = match_operand(b, sub, 0, depth);
  if (!is_bare(q)) return (tn_quantized){0};
  tn_quantized zero = match(b, tn_node_input(sub, 1), depth);
  if (!is_bare(zero) || zero.integers->type.dtype != q.integers->type.dtype)
    return (tn_quantized){0};
  q.zero = zero.integers;
  return q;
}

static tn_quantized match_scaling(tn_builder *b, const tn_node *mul, int depth) {
  for (int k = 0; k < 2 && tn_node_result(mul)->type.dtype == TN_F32; k++) {
    tn_quantized q = match_operand(b, mul, k, depth);
    if (q.integers && !q.scale)
      return (tn_quantized){q.integers, q.zero, tn_node_input(mul, 1 - k), q.codebook};
  }
  return (tn_quantized){0};
}

// The value is i32 or f32, either of which holds any difference of bytes.
static tn_quantized match(tn_builder *b, tn_value *value, int depth) {
  const tn_node *node = value->node;
  if (!node || depth++ == MOST_DEPTH) return (tn_quantized){0};
  if (node->op == TN_OP_RESHAPE || (node->op == TN_OP_REINDEX && node->inputs.count == 1))
    return match_view(b, node, depth);
  if (node->op == TN_OP_SUB) return match_difference(b, node, depth);
  if (node->op == TN_OP_MUL) return match_scaling(b, node, depth);
  if (node->op == TN_OP_GATHER) return match_lookup(b, node, depth);
  if (node->op != TN_OP_CAST) return (tn_quantized){0};
  tn_value *source = tn_node_input(node, 0);
  if (tn_dtype_is(source->type.dtype, TN_ANY_SIGNED | TN_UNSIGNED | TN_NARROW_UNSIGNED) &&
      tn_dtype_bits(source->type.dtype) <= 8)
    return (tn_quantized){.integers = source};
  return source->type.dtype == TN_I32 ? match(b, source, depth) : (tn_quantized){0};
}

tn_quantized tn_as_quantized_or_coded(tn_builder *b, tn_value *value) {
  bool holds_integers = value->type.dtype == TN_I32 || value->type.dtype == TN_F32;
  return holds_integers ? match(b, value, 0) : (tn_quantized){0};
}

tn_quantized tn_as_quantized(tn_builder *b, tn_value *value) {
  tn_quantized q = tn_as_quantized_or_coded(b, value);
  return q.codebook ? (tn_quantized){0} : q;
}

static int sign_bit(tn_dtype dtype) {
  return dtype == TN_U8 ? -INT8_MIN : INT8_MIN;
}

tn_value *tn_flip_sign(tn_builder *b, tn_value *bytes) {
  tn_value *source = tn_flipped_from(b, bytes);
  if (source) return source;
  tn_dtype dtype = bytes->type.dtype == TN_U8 ? TN_I8 : TN_U8;
  tn_value *sign = tn_scalar_int(b, dtype, sign_bit(dtype));
  return tn_binary(b, TN_OP_XOR, tn_bitcast(b, bytes, dtype), sign);
}

// The first operand of the node that makes `value`, if that is an `op` by one constant number.
static tn_value *operand_beside(tn_builder *b, const tn_value *value, tn_op op, double *number) {
  const tn_node *node = tn_made_by(value, op);
  if (!node || !tn_type_same_shape(&tn_node_input(node, 0)->type, &value->type)) return NULL;
  return tn_is_number(b, tn_node_input(node, 1), number) ? tn_node_input(node, 0) : NULL;
}

tn_value *tn_flipped_from(tn_builder *b, const tn_value *value) {
  double sign = 0;
  const tn_value *bits = tn_is_byte(value) ? operand_beside(b, value, TN_OP_XOR, &sign) : NULL;
  if (!bits || sign != sign_bit(value->type.dtype) || !tn_made_by(bits, TN_OP_BITCAST)) return NULL;
  tn_value *source = tn_node_input(bits->node, 0);
  return tn_is_byte(source) && source->type.dtype != value->type.dtype ? source : NULL;
}

tn_quantization tn_as_quantization(tn_builder *b, const tn_node *cast) {
  if (!cast || cast->op != TN_OP_CAST || !tn_is_byte(tn_node_result(cast)) ||
      tn_node_input(cast, 0)->type.dtype != TN_F32)
    return (tn_quantization){0};
  double zero = 0, scale = 1, factor = 0;
  const tn_value *steps = operand_beside(b, tn_node_input(cast, 0), TN_OP_ADD, &zero);
  const tn_node *round = tn_made_by(steps ? steps : tn_node_input(cast, 0), TN_OP_ROUND);
  if (tn_node_result(cast)->type.dtype == TN_I8) zero -= INT8_MIN;
  if (!round || zero != floor(zero) || zero < 0 || zero > UINT8_MAX) return (tn_quantization){0};

  // A division by a power of two has become a product by now.
  tn_value *real = operand_beside(b, tn_node_input(round, 0), TN_OP_MUL, &factor);
  if (real && frexp(factor, &(int){0}) == 0.5) {
    scale = 1 / factor;
  } else {
    real = operand_beside(b, tn_node_input(round, 0), TN_OP_DIV, &scale);
    if (!real) real = tn_node_input(round, 0);
  }
  return (tn_quantization){scale > 0x1p-60 && scale < 0x1p60 ? real : NULL, (float)scale,
                           tn_node_input(round, 0), (int)zero};
}
