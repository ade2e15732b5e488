// Pack and Unpack. Along one axis, digits are joined into codes, and the codes' bits are laid end
// to end in words. Everything counts from the least significant end.
//
//   digits, radix 3   0 1 2 │ 2 0 1      codes of 5 bits   21 │ 11      bytes   0x75 │ 0x01
#include "frontend/operator.h"

enum { MOST_RADIX = 256, MOST_DIGITS = 62 };

typedef struct packing {
  int axis;
  int64_t radix;
  int digits;                   // In a code.
  int64_t powers[MOST_DIGITS];  // Of the radix, from 1.
  int bits;                     // Of a code.
  int word_bits;
  tn_dtype dtype;  // Holds a code, and a word.
} packing;

static int64_t bounded_attribute(tn_builder *b, const tn_onnx_node *node, const char *name,
                                 int64_t low, int64_t high) {
  tn_need_attribute(node, name);
  const char *what = tn_arena_format(b->graph->arena, "attribute '%s'", name);
  return tn_bounded(b, tn_extent(b, tn_int_attribute(node, name, 0)), low, high, what)->value;
}

static packing read_packing(tn_builder *b, const tn_onnx_node *node, int rank, tn_dtype word) {
  if (word != TN_U8 && word != TN_U32)
    tn_refuse(b, "the words are %s, but must be uint8 or uint32", tn_dtype_long_name(word));
  packing p = {tn_axis_attribute(node, "axis", -1, rank), .digits = 1,
               .word_bits = tn_dtype_bits(word)};
  bool is_grouped = tn_has_attribute(node, "radix") || tn_has_attribute(node, "group_size");
  if (is_grouped == tn_has_attribute(node, "bits"))
    tn_refuse(b, "it needs either attribute 'bits', or 'radix' and 'group_size'");
  if (is_grouped) {
    p.radix = bounded_attribute(b, node, "radix", 2, MOST_RADIX);
    p.digits = (int)bounded_attribute(b, node, "group_size", 1, MOST_DIGITS);
  } else {
    p.radix = INT64_C(1) << bounded_attribute(b, node, "bits", 1, 8);
  }
  int64_t codes = 1;
  for (int k = 0; k < p.digits; k++) {
    p.powers[k] = codes;
    if (__builtin_mul_overflow(codes, p.radix, &codes))
      tn_refuse(b, "'radix' to the power 'group_size' does not fit an int64");
  }
  p.bits = 64 - __builtin_clzll((uint64_t)codes - 1);
  p.dtype = p.bits > 32 ? TN_U64 : p.bits > 8 ? TN_U32 : word;
  return p;
}

static const tn_dim *code_count(tn_builder *b, const packing *p, const tn_dim *digits) {
  return tn_dim_ceil_div(digits, tn_extent(b, p->digits));
}

static const tn_dim *word_count(tn_builder *b, const packing *p, const tn_dim *digits) {
  return tn_dim_ceil_div(tn_dim_scale(code_count(b, p, digits), p->bits),
                         tn_extent(b, p->word_bits));
}

// ---- Formulas of the index along the axis, which has `count` positions

// x at `place`, or 0 past its end.
static tn_value *read_at(tn_builder *b, const packing *p, tn_value *x, const tn_dim *count,
                         const tn_dim *place) {
  tn_type shape = tn_type_of(x);
  shape.dims[p->axis] = count;
  const tn_dim *map[TN_MAX_RANK];
  tn_type_indices(&shape, map);
  map[p->axis] = place;
  return tn_cast(b, tn_reindex(b, x, &shape, map, tn_scalar_like(b, x, 0)), p->dtype);
}

// The formula's values, as an element-wise operand beside x.
static tn_value *values_of(tn_builder *b, const packing *p, const tn_value *x,
                           const tn_dim *formula) {
  if (tn_dim_is_constant(formula)) return tn_dim_scalar(b, formula);
  tn_type shape = tn_type_of(x);
  for (int axis = 0; axis < shape.rank; axis++)
    if (axis != p->axis) shape.dims[axis] = tn_extent(b, 1);
  return tn_iota(b, &shape, formula);
}

// Cuts the bits of x, `from` to an element, into `count` pieces of `to` bits. Above those, a piece
// has whatever follows.
static tn_value *recut(tn_builder *b, const packing *p, tn_value *x, int from, int to,
                       const tn_dim *count) {
  const tn_dim *start = tn_dim_scale(tn_dim_index(p->axis, count), to), *width = tn_extent(b, from);
  const tn_dim *first = tn_dim_div(start, width), *skipped = tn_dim_mod(start, width);
  int most_skipped = 0;
  for (int k = 0; k < from; k++)
    if (k * to % from > most_skipped) most_skipped = k * to % from;

  tn_value *pieces = NULL;
  for (int k = 0; k * from < most_skipped + to; k++) {
    tn_value *part = read_at(b, p, x, count, tn_dim_offset(first, k));
    const tn_dim *shift = k ? tn_dim_sub(tn_dim_scale(width, k), skipped) : skipped;
    part = tn_binary(b, k ? TN_OP_SHL : TN_OP_SHR, part,
                     tn_cast(b, values_of(b, p, part, shift), p->dtype));
    pieces = pieces ? tn_or(b, pieces, part) : part;
  }
  return pieces;
}

// ---- The operators

static tn_value *import_pack(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_ranked_input(node, 0, 1, TN_MAX_RANK);
  if (x->type.dtype != TN_U8)
    tn_refuse(b, "the input is %s, but must be uint8", tn_dtype_long_name(x->type.dtype));
  tn_dtype word = tn_dtype_attribute(node, "output_type", TN_U8);
  packing p = read_packing(b, node, x->type.rank, word);
  const tn_dim *length = tn_size(x, p.axis), *count = code_count(b, &p, length);
  const tn_dim *first = tn_dim_scale(tn_dim_index(p.axis, count), p.digits);
  tn_value *codes = p.digits > 1 ? read_at(b, &p, x, count, first) : x;
  for (int k = 1; k < p.digits; k++) {
    tn_value *digit = read_at(b, &p, x, count, tn_dim_offset(first, k));
    codes = tn_add(b, codes, tn_mul(b, digit, tn_scalar_int(b, p.dtype, p.powers[k])));
  }
  return tn_cast(b, recut(b, &p, codes, p.bits, p.word_bits, word_count(b, &p, length)), word);
}

static tn_value *split_codes(tn_builder *b, const packing *p, tn_value *codes,
                             const tn_dim *length) {
  const tn_dim *index = tn_dim_index(p->axis, length), *digits = tn_extent(b, p->digits);
  codes = read_at(b, p, codes, length, tn_dim_div(index, digits));
  tn_tensor table = {
      TN_I64, 1, {p->digits}, tn_arena_copy(b->graph->arena, p->powers, sizeof p->powers)};
  tn_value *powers = tn_take(b, tn_cast(b, tn_constant(b, &table), p->dtype),
                             values_of(b, p, codes, tn_dim_mod(index, digits)), 0);
  return tn_binary(b, TN_OP_REM, tn_div(b, codes, powers), tn_scalar_int(b, p->dtype, p->radix));
}

static tn_value *import_unpack(tn_builder *b, tn_onnx_node *node) {
  tn_value *words = tn_ranked_input(node, 0, 1, TN_MAX_RANK);
  packing p = read_packing(b, node, words->type.rank, words->type.dtype);
  const tn_dim *length = tn_bounded(b, tn_dim_input(node, 1), 0, TN_MAX_EXTENT, "the count");
  tn_require_size(b, words, p.axis, word_count(b, &p, length), "the input");
  tn_value *codes = recut(b, &p, words, p.word_bits, p.bits, code_count(b, &p, length));
  codes = tn_and(b, codes, tn_scalar_int(b, p.dtype, (int64_t)((UINT64_C(1) << p.bits) - 1)));
  return tn_cast(b, p.digits > 1 ? split_codes(b, &p, codes, length) : codes, TN_U8);
}

const tn_onnx_op tn_onnx_packing[] = {
    {"Pack", .since = 29, .inputs = {1, 1}, .attributes = "axis bits group_size output_type radix",
     .import = import_pack},
    {"Unpack", .since = 29, .inputs = {2, 2}, .attributes = "axis bits group_size radix",
     .import = import_unpack},
    {0},
};
