// Weights of 2, 4 or 8 bits, packed into bytes from the low bits up, with a scale and a zero point
// for each block of them. Where no zero point is given, it is the middle of the range.
#include "frontend/ops/microsoft/block_weights.h"

#include "frontend/ops/axis.h"
#include "frontend/ops/layers/products.h"
#include "frontend/ops/microsoft/microsoft.h"
#include "ir/graph/build/rounding.h"

int tn_bits_attribute(tn_builder *b, const tn_onnx_node *node, const char *name, int fallback) {
  int bits = (int)tn_count_attribute(node, name, fallback)->value;
  if (bits != 2 && bits != 4 && bits != 8)
    tn_unsupported(b, "attribute '%s' is %d, but only 2, 4 and 8 are supported", name, bits);
  return bits;
}

static int read_bits(tn_builder *b, const tn_onnx_node *node) {
  return tn_bits_attribute(b, node, "bits", 4);
}

const tn_dim *tn_packed_bytes(tn_builder *b, const tn_dim *count, int bits) {
  return tn_dim_ceil_div(count, tn_extent(b, 8 / bits));
}

static tn_dtype weight_dtype(int bits) {
  return bits == 8 ? TN_U8 : bits == 4 ? TN_U4 : TN_U2;
}

// Each place in a byte is taken out whole, so that no node on the way is larger than its inputs,
// and folding can do the work.
static tn_value *unpack_integers(tn_builder *b, tn_value *bytes, int bits, const tn_dim *count) {
  tn_value *places[4];
  int in_byte = 8 / bits, last = bytes->type.rank - 1;
  for (int k = 0; k < in_byte; k++) {
    tn_value *low = k ? tn_binary(b, TN_OP_SHR, bytes, tn_scalar_like(b, bytes, k * bits)) : bytes;
    places[k] = tn_unsqueeze(b, tn_cast(b, low, weight_dtype(bits)), 1);
  }
  tn_type shape = tn_type_of(bytes);
  shape.dims[last] = count;
  const tn_dim *map[TN_MAX_RANK + 1];
  tn_type_indices(&shape, map + 1);
  map[0] = tn_dim_mod(map[1 + last], tn_extent(b, in_byte));
  map[1 + last] = tn_dim_div(map[1 + last], tn_extent(b, in_byte));
  return tn_reindex(b, tn_concat(b, places, in_byte, 0), &shape, map, NULL);
}

tn_value *tn_unpack_weights(tn_builder *b, tn_value *bytes, int bits, const tn_dim *count) {
  return tn_cast(b, unpack_integers(b, bytes, bits, count), TN_F32);
}

// ---- Products

// From [N, blocks] to [N, K].
static tn_value *per_weight(tn_builder *b, const tn_block_weights *m, tn_value *x) {
  return m->groups ? tn_take(b, x, m->groups, 1) : tn_repeat_blocks(b, x, 1, m->block, m->depth);
}

static tn_value *zero_points(tn_builder *b, const tn_block_weights *m) {
  tn_value *given = m->zero_points;
  if (!given)
    return tn_cast(b, tn_scalar_int(b, weight_dtype(m->bits), 1 << (m->bits - 1)), TN_F32);
  if (given->type.dtype == TN_U8)
    given = tn_unpack_weights(b, given, m->bits, tn_size(m->scales, 1));
  return per_weight(b, m, given);
}

tn_value *tn_multiply_blocks(tn_builder *b, tn_value *x, const tn_block_weights *w) {
  tn_value *steps = tn_unpack_weights(b, w->bytes, w->bits, w->depth);
  steps = tn_sub(b, steps, zero_points(b, w));
  tn_value *weights = tn_mul(b, steps, per_weight(b, w, w->scales));
  if (w->rounds_input && x->type.dtype == TN_F32) {
    tn_require_size(b, x, x->type.rank - 1, w->depth, "input 'A'");
    x = tn_round_to_int8(b, x, w->block);
  }
  return tn_numpy_matmul(b, x, tn_move_axis(b, weights, 0, 1));
}

bool tn_allows_int8(const tn_onnx_node *node) {
  enum { INT8_LEVEL = 4 };
  return tn_int_attribute(node, "accuracy_level", 0) == INT8_LEVEL;
}

// ---- MatMulNBits

enum { A, B, SCALES, ZERO_POINTS, GROUPS, BIAS };

// Input k as [N, width]. Older files store it flat.
static tn_value *by_column(tn_builder *b, tn_onnx_node *node, int k, const tn_dim *width) {
  tn_type shape = {.rank = 2, .dims = {tn_count_attribute(node, "N", 0), width}};
  return tn_reshape(b, tn_input(node, k), &shape);
}

static tn_value *import_matmul(tn_builder *b, tn_onnx_node *node) {
  tn_forbid_attribute(b, node, "weight_prepacked");
  if (tn_input(node, B)->type.dtype != TN_U8) tn_unsupported(b, "input 'B' must be uint8");
  tn_block_weights m = {.bits = read_bits(b, node), .rounds_input = tn_allows_int8(node)};
  m.depth = tn_count_attribute(node, "K", 0);
  m.block = tn_count_attribute(node, "block_size", 0);
  const tn_dim *bytes =
      tn_exact_quotient(b, m.block, tn_extent(b, 8 / m.bits), "weights in a block");
  const tn_dim *blocks = tn_dim_ceil_div(m.depth, m.block);
  m.bytes = by_column(b, node, B, tn_dim_mul(blocks, bytes));
  m.scales = by_column(b, node, SCALES, blocks);
  if (tn_has_input(node, ZERO_POINTS)) {
    bool is_packed = tn_input(node, ZERO_POINTS)->type.dtype == TN_U8;
    m.zero_points =
        by_column(b, node, ZERO_POINTS, is_packed ? tn_packed_bytes(b, blocks, m.bits) : blocks);
  }
  if (tn_has_input(node, GROUPS)) {
    tn_value *groups = tn_ranked_input(node, GROUPS, 1, 1);
    tn_require(b, tn_dim_le(m.depth, tn_size(groups, 0)), "g_idx has {} entries, but K is {}",
               tn_size(groups, 0), m.depth);
    m.groups = tn_part(b, groups, 0, 0, m.depth);
  }
  tn_value *x = tn_ranked_input(node, A, 1, TN_MAX_RANK - 1);
  return tn_add_bias(b, node, BIAS, tn_multiply_blocks(b, x, &m));
}

// ---- MatMulBnb4. A weight is one of 16 numbers times its block's scale. The blocks run through
// the whole of [N, K], and a byte has its first weight in the high bits.

static tn_value *codebook(tn_builder *b, const tn_onnx_node *node) {
  // FP4 has a sign and three bits. NF4 has quantiles of the normal distribution, as in QLoRA.
  static const float books[][16] = {
      {0, 1 / 192.F, 2 / 3.F, 1, 1 / 3.F, 0.5F, 1 / 6.F, 0.25F, -0.F, -1 / 192.F, -2 / 3.F, -1,
       -1 / 3.F, -0.5F, -1 / 6.F, -0.25F},
      {-1, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F, 0,
       0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1}};
  tn_need_attribute(node, "quant_type");
  const tn_dim *type = tn_extent(b, tn_int_attribute(node, "quant_type", 0));
  const float *book = books[tn_bounded(b, type, 0, 1, "attribute 'quant_type'")->value];
  return tn_constant(b, &(tn_tensor){TN_F32, 1, {TN_COUNT_OF(*books)}, (void *)book});
}

// Input k as a vector of which `count` elements are used.
static tn_value *flat_input(tn_builder *b, tn_onnx_node *node, int k, const tn_dim *count) {
  tn_value *x = tn_flatten(b, tn_input(node, k));
  tn_require(b, tn_dim_le(count, tn_size(x, 0)), "input {} has {} elements, but needs {}",
             tn_extent(b, k), tn_size(x, 0), count);
  return x;
}

static tn_value *import_coded_matmul(tn_builder *b, tn_onnx_node *node) {
  if (tn_input(node, B)->type.dtype != TN_U8) tn_refuse(b, "input 'B' must be uint8");
  tn_type shape = {.rank = 2, .dims = {tn_count_attribute(node, "N", 0)}};
  shape.dims[1] = tn_count_attribute(node, "K", 0);
  const tn_dim *count = tn_type_count(b->graph->dims, &shape);
  const tn_dim *block = tn_count_attribute(node, "block_size", 0);
  tn_value *bytes = flat_input(b, node, B, tn_packed_bytes(b, count, 4));
  tn_value *four = tn_scalar_like(b, bytes, 4), *first = tn_binary(b, TN_OP_SHR, bytes, four);
  bytes = tn_or(b, first, tn_binary(b, TN_OP_SHL, bytes, four));
  tn_value *w =
      tn_take(b, codebook(b, node), tn_cast(b, unpack_integers(b, bytes, 4, count), TN_I64), 0);
  tn_value *scales = flat_input(b, node, SCALES, tn_dim_ceil_div(count, block));
  w = tn_reshape(b, tn_mul(b, w, tn_repeat_blocks(b, scales, 0, block, count)), &shape);
  if (tn_int_attribute(node, "transB", 1)) w = tn_move_axis(b, w, 0, 1);
  return tn_numpy_matmul(b, tn_input(node, A), w);
}

// ---- GatherBlockQuantized. Only what has been gathered is unpacked and scaled.

typedef struct blocked_table {
  tn_type shape;  // Unpacked.
  int gathered;   // Axes of the table.
  int quantized;
  const tn_dim *block;
  int bits;  // 8 where the element type needs no unpacking.
  tn_value *indices;
} blocked_table;

static blocked_table read_table(tn_builder *b, tn_onnx_node *node) {
  blocked_table t = {.shape = tn_type_of(tn_ranked_input(node, 0, 1, TN_MAX_RANK)), .bits = 8};
  t.gathered = tn_axis_attribute(node, "gather_axis", 0, t.shape.rank);
  t.quantized = tn_axis_attribute(node, "quantize_axis", 1, t.shape.rank);
  t.block = tn_count_attribute(node, "block_size", 128);
  if (t.shape.dtype == TN_U8)
    t.bits = read_bits(b, node);
  else if (t.shape.dtype != TN_I4 && t.shape.dtype != TN_U4)
    tn_unsupported(b, "data of type %s is not supported", tn_dtype_long_name(t.shape.dtype));
  else if (read_bits(b, node) != 4)
    tn_refuse(b, "attribute 'bits' must be 4 for 4-bit data");
  int last = t.shape.rank - 1;
  if (t.bits < 8 && (t.quantized != last || t.gathered == last))
    tn_unsupported(b, "for packed bytes, the last axis must be quantize_axis and not gather_axis");
  t.shape.dims[last] = tn_dim_scale(t.shape.dims[last], 8 / t.bits);
  return t;
}

// The scale or the zero point of each gathered element.
static tn_value *gather_parameter(tn_builder *b, tn_onnx_node *node, const blocked_table *t, int k,
                                  int bits) {
  tn_value *x = tn_ranked_input(node, k, t->shape.rank, t->shape.rank);
  const tn_dim *extent = t->shape.dims[t->quantized], *blocks = tn_dim_ceil_div(extent, t->block);
  for (int axis = 0; axis < t->shape.rank; axis++)
    tn_require_size(b, x, axis,
                    axis == t->quantized ? tn_packed_bytes(b, blocks, bits) : t->shape.dims[axis],
                    k == SCALES ? "the scales" : "the zero points");
  if (t->gathered == t->quantized) {
    tn_value *chosen = tn_div(b, t->indices, tn_dim_scalar(b, t->block));
    return tn_cast(b, tn_take(b, x, chosen, t->gathered), TN_F32);
  }
  x = tn_take(b, x, t->indices, t->gathered);
  x = bits < 8 ? tn_unpack_weights(b, x, bits, blocks) : tn_cast(b, x, TN_F32);
  int axis = t->quantized + (t->quantized > t->gathered ? t->indices->type.rank - 1 : 0);
  return tn_repeat_blocks(b, x, axis, t->block, extent);
}

static tn_value *gather_zero_points(tn_builder *b, tn_onnx_node *node, const blocked_table *t) {
  if (!tn_has_input(node, ZERO_POINTS))
    return tn_scalar(b, TN_F32, t->shape.dtype == TN_U8 ? 1 << (t->bits - 1) : 0);
  if (tn_input(node, ZERO_POINTS)->type.dtype != t->shape.dtype)
    tn_refuse(b, "the zero points must have the data's type");
  return gather_parameter(b, node, t, ZERO_POINTS, t->bits);
}

// Unlike Gather's, an index out of range gives zeros.
static tn_value *import_gather(tn_builder *b, tn_onnx_node *node) {
  blocked_table t = read_table(b, node);
  tn_value *rows = tn_dim_scalar(b, t.shape.dims[t.gathered]), *zero = tn_scalar_like(b, rows, 0);
  tn_value *indices = tn_cast(b, tn_input(node, 1), TN_I64);
  indices = tn_select(b, tn_lt(b, indices, zero), tn_add(b, indices, rows), indices);
  tn_value *is_inside = tn_le(b, zero, indices);
  is_inside = tn_and(b, is_inside, tn_lt(b, indices, rows));
  t.indices = tn_select(b, is_inside, indices, zero);

  tn_value *y = tn_take(b, tn_input(node, 0), t.indices, t.gathered);
  y = t.bits < 8 ? tn_unpack_weights(b, y, t.bits, t.shape.dims[t.quantized])
                 : tn_cast(b, y, TN_F32);
  y = tn_sub(b, y, gather_zero_points(b, node, &t));
  y = tn_mul(b, y, gather_parameter(b, node, &t, SCALES, 8));
  tn_axes trailing = tn_axes_between(indices->type.rank, y->type.rank - t.gathered);
  y = tn_select(b, tn_unsqueeze(b, is_inside, trailing), y, tn_scalar_like(b, y, 0));
  return tn_cast(b, y, tn_input(node, SCALES)->type.dtype);
}

const tn_onnx_op tn_onnx_microsoft_block_weights[] = {
    {"GatherBlockQuantized", TN_MICROSOFT, .inputs = {3, 4},
     .attributes = "bits block_size gather_axis quantize_axis", .import = import_gather,
     .note = "The data is uint8, int4 or uint4. Bytes that hold several values are quantized "
             "along the last axis."},
    {"MatMulBnb4", TN_MICROSOFT, .inputs = {3, 3},
     .attributes = "K N block_size quant_type training_mode transB", .widens = true,
     .import = import_coded_matmul,
     .note = "`transB=0` multiplies by the weights as they are stored, as specified. ONNX Runtime "
             "transposes them all the same."},
    {"MatMulNBits", TN_MICROSOFT, .inputs = {3, 6},
     .attributes = "K N accuracy_level bits block_size weight_prepacked", .widens = true,
     .import = import_matmul,
     .note = "2, 4 or 8 bits. `accuracy_level` 4 rounds each block of `A` to int8; the others are "
             "computed in float32. Refuses "
             "`weight_prepacked` and an empty `B`."},
    {0},
};
