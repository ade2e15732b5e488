// DequantizePacked: the block formats of GGUF files. Each is a row that says where a block keeps
//
//   weight = (integer - zero) * scale + offset
//
// with a scale and an offset for the block, or for each of its equal parts. That spelling lets the
// `blocks` pass keep a product's weights packed, where the format has no offset.
//
// Every value here is [block, element].
#include <math.h>
#include <string.h>

#include "frontend/ops/axis.h"
#include "frontend/ops/layers/quantization.h"

// From byte `start`, each run of bytes gives first its low `bits` of each, then the next, and so
// on.
typedef struct field {
  int start, bits, run;
} field;

typedef struct integers {
  field low, high;  // Of each. The second may be absent.
  tn_dtype dtype;   // The narrowest that holds them.
  int zero;
  const int8_t *table;  // If it is not NULL, the bits are a position in this.
} integers;

typedef struct format format;

typedef struct blocks {
  tn_builder *b;
  const format *format;
  tn_value *bytes;
} blocks;

typedef struct scaling {
  tn_value *scales;
  tn_value *offsets;  // May be NULL.
} scaling;

struct format {
  const char *name;
  int elements, bytes;
  integers weights;  // Without fields, they are digits in base 3.
  scaling (*read_scaling)(const blocks *);
  int half;  // Where the block's float16 scale is. One for the offsets follows it.
  int parts;
  integers factors;  // Of that scale, for each part.
};

// ---- Bytes and bits

static tn_value *bytes_at(const blocks *s, int start, int count) {
  return tn_part(s->b, s->bytes, 1, start, tn_extent(s->b, count));
}

static tn_value *shifted(tn_builder *b, tn_op op, tn_value *x, int bits) {
  return bits ? tn_binary(b, op, x, tn_scalar_like(b, x, bits)) : x;
}

static tn_value *bits_of(tn_builder *b, tn_value *x, int first, int count) {
  return tn_and(b, shifted(b, TN_OP_SHR, x, first), tn_scalar_like(b, x, (1 << count) - 1));
}

// x's elements in so many rows for each block, or with `rows` of 0 as one.
static tn_value *in_rows(tn_builder *b, tn_value *x, int rows, int count) {
  tn_type shape = {.rank = 2, .dims = {tn_size(x, 0), tn_extent(b, rows ? rows : count)}};
  if (rows) tn_append_extent(b, &shape, tn_extent(b, count / rows));
  return tn_reshape(b, x, &shape);
}

static tn_value *read_field(const blocks *s, field f, int count) {
  int planes = 8 / f.bits, size = count / planes;
  tn_value *runs = in_rows(s->b, bytes_at(s, f.start, size), size / f.run, size), *parts[8];
  for (int k = 0; k < planes; k++) parts[k] = bits_of(s->b, runs, k * f.bits, f.bits);
  return in_rows(s->b, tn_concat(s->b, parts, planes, 2), 0, count);
}

// A float16 or a float32, as a float32.
static tn_value *read_float(const blocks *s, int start, tn_dtype dtype) {
  tn_dtype word = dtype == TN_F16 ? TN_U16 : TN_U32;
  tn_value *bits = NULL;
  for (int k = 0; k < tn_dtype_size(dtype); k++) {
    tn_value *byte =
        shifted(s->b, TN_OP_SHL, tn_cast(s->b, bytes_at(s, start + k, 1), word), 8 * k);
    bits = bits ? tn_or(s->b, bits, byte) : byte;
  }
  return tn_cast(s->b, tn_bitcast(s->b, bits, dtype), TN_F32);
}

static tn_value *look_up(tn_builder *b, tn_tensor table, tn_value *positions) {
  table.data = tn_arena_copy(b->graph->arena, table.data, tn_bytes_of(&table));
  return tn_take(b, tn_constant(b, &table), positions, 0);
}

// A byte is a fraction whose first digits in base 3 are wanted. The last run has only four.
static tn_value *read_ternary_digits(const blocks *s) {
  static const struct {
    int length, digits;
  } runs[] = {{32, 5}, {16, 5}, {4, 4}};
  tn_builder *b = s->b;
  tn_value *parts[5 * TN_COUNT_OF(runs)];
  int count = 0;
  for (int k = 0, start = 0; k < TN_COUNT_OF(runs); start += runs[k++].length) {
    tn_value *rest = bytes_at(s, start, runs[k].length);
    for (int digit = 0; digit < runs[k].digits; digit++) {
      tn_value *tripled = tn_times(b, tn_cast(b, rest, TN_U16), 3);
      parts[count++] = tn_cast(b, shifted(b, TN_OP_SHR, tripled, 8), TN_U8);
      rest = tn_cast(b, tripled, TN_U8);
    }
  }
  return tn_concat(b, parts, count, 1);
}

static tn_value *read_integers(const blocks *s, const integers *spec, int count) {
  tn_builder *b = s->b;
  int bits = spec->low.bits;
  tn_value *x = bits ? read_field(s, spec->low, count) : read_ternary_digits(s);
  if (spec->high.bits)
    x = tn_or(b, x, shifted(b, TN_OP_SHL, read_field(s, spec->high, count), bits));
  if (spec->table) x = look_up(b, (tn_tensor){TN_I8, 1, {1 << bits}, (void *)spec->table}, x);
  return tn_cast(b, x, spec->dtype);
}

// NULL where it is 0.
static tn_value *zero_of(tn_builder *b, const integers *spec) {
  return spec->zero ? tn_scalar_int(b, spec->dtype, spec->zero) : NULL;
}

// ---- Scales and offsets

static scaling half_scale(const blocks *s) {
  const format *f = s->format;
  tn_value *scale = read_float(s, f->half, TN_F16);
  if (!f->parts) return (scaling){.scales = scale};
  tn_value *factors =
      tn_centered(s->b, read_integers(s, &f->factors, f->parts), zero_of(s->b, &f->factors));
  return (scaling){.scales = tn_mul(s->b, scale, tn_cast(s->b, factors, TN_F32))};
}

static scaling float_scale(const blocks *s) {
  return (scaling){.scales = read_float(s, 0, TN_F32)};
}

static scaling half_scale_and_offset(const blocks *s) {
  return (scaling){half_scale(s).scales, read_float(s, s->format->half + 2, TN_F16)};
}

// From the parts' own factors, of which the second are subtracted.
static scaling by_factors(const blocks *s, tn_value *of_scale, tn_value *of_offset) {
  tn_builder *b = s->b;
  scaling block = half_scale_and_offset(s);
  return (scaling){tn_mul(b, block.scales, tn_cast(b, of_scale, TN_F32)),
                   tn_neg(b, tn_mul(b, block.offsets, tn_cast(b, of_offset, TN_F32)))};
}

static scaling four_bit_factors(const blocks *s) {
  tn_value *both = bytes_at(s, 0, 16);
  return by_factors(s, bits_of(s->b, both, 0, 4), bits_of(s->b, both, 4, 4));
}

// Four bytes hold the first four scales' factors, and four the offsets'. The other factors have
// their top bits above those, and the rest in the nibbles of four more bytes.
static scaling six_bit_factors(const blocks *s) {
  tn_builder *b = s->b;
  tn_value *factors[2];
  for (int k = 0; k < 2; k++) {
    tn_value *first = bytes_at(s, 4 + (4 * k), 4);
    tn_value *last = tn_or(b, bits_of(b, bytes_at(s, 12, 4), 4 * k, 4),
                           shifted(b, TN_OP_SHL, bits_of(b, first, 6, 2), 4));
    factors[k] = tn_concat(b, (tn_value *[]){bits_of(b, first, 0, 6), last}, 2, 1);
  }
  return by_factors(s, factors[0], factors[1]);
}

// The block starts with `count` scales of a byte each.
static scaling byte_scales(const blocks *s, int count, float (*decode)(int code)) {
  float table[256];
  for (int code = 0; code < TN_COUNT_OF(table); code++) table[code] = decode(code);
  tn_tensor tensor = {TN_F32, 1, {TN_COUNT_OF(table)}, table};
  return (scaling){.scales = look_up(s->b, tensor, bytes_at(s, 0, count))};
}

// These two are halved, since the table of 4-bit floats is doubled. Neither has a NaN.
static float halved_e8m0(int code) {
  return ldexpf(1, code - 128);
}

static float halved_e4m3(int code) {
  int exponent = (code >> 3) & 15, mantissa = code & 7;
  if (code == 127) return 0;
  return exponent ? ldexpf((float)(8 + mantissa), exponent - 11) : ldexpf((float)mantissa, -10);
}

static scaling e8m0_scale(const blocks *s) {
  return byte_scales(s, 1, halved_e8m0);
}

static scaling e4m3_scales(const blocks *s) {
  return byte_scales(s, 4, halved_e4m3);
}

// ---- The formats

static const int8_t signs[] = {-1, 1};
static const int8_t nonlinear[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                   1,    13,   25,  38,  53,  69,  89,  113};
static const int8_t doubled_e2m1[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

static const format formats[] = {
    {"q4_0", 32, 18, {{2, 4, 16}, .dtype = TN_U4, .zero = 8}, half_scale, .half = 0},
    {"q4_1", 32, 20, {{4, 4, 16}, .dtype = TN_U4}, half_scale_and_offset, .half = 0},
    {"q5_0", 32, 22, {{6, 4, 16}, {2, 1, 1}, TN_U8, .zero = 16}, half_scale, .half = 0},
    {"q5_1", 32, 24, {{8, 4, 16}, {4, 1, 1}, .dtype = TN_U8}, half_scale_and_offset, .half = 0},
    {"q8_0", 32, 34, {{2, 8, 32}, .dtype = TN_I8}, half_scale, .half = 0},
    {"q8_1", 32, 36, {{4, 8, 32}, .dtype = TN_I8}, half_scale, .half = 0},
    {"q2_k", 256, 84, {{16, 2, 32}, .dtype = TN_U2}, four_bit_factors, .half = 80},
    {"q3_k",
     256,
     110,
     {{32, 2, 32}, {0, 1, 32}, TN_U4, .zero = 4},
     half_scale,
     .half = 108,
     .parts = 16,
     .factors = {{96, 4, 8}, {104, 2, 4}, TN_U8, .zero = 32}},
    {"q4_k", 256, 144, {{16, 4, 32}, .dtype = TN_U4}, six_bit_factors, .half = 0},
    {"q5_k", 256, 176, {{48, 4, 32}, {16, 1, 32}, .dtype = TN_U8}, six_bit_factors, .half = 0},
    {"q6_k",
     256,
     210,
     {{0, 4, 64}, {128, 2, 32}, TN_U8, .zero = 32},
     half_scale,
     .half = 208,
     .parts = 16,
     .factors = {{192, 8, 16}, .dtype = TN_I8}},
    {"q8_k", 256, 292, {{4, 8, 256}, .dtype = TN_I8}, .read_scaling = float_scale},
    {"iq4_nl", 32, 18, {{2, 4, 16}, .dtype = TN_I8, .table = nonlinear}, half_scale, .half = 0},
    {"iq4_xs",
     256,
     136,
     {{8, 4, 16}, .dtype = TN_I8, .table = nonlinear},
     half_scale,
     .half = 0,
     .parts = 8,
     .factors = {{4, 4, 1}, {2, 2, 1}, TN_U8, .zero = 32}},
    {"tq1_0", 256, 54, {.dtype = TN_U2, .zero = 1}, half_scale, .half = 52},
    {"tq2_0", 256, 66, {{0, 2, 32}, .dtype = TN_U2, .zero = 1}, half_scale, .half = 64},
    {"mxfp4",
     32,
     17,
     {{1, 4, 16}, .dtype = TN_I8, .table = doubled_e2m1},
     .read_scaling = e8m0_scale},
    {"nvfp4",
     64,
     36,
     {{4, 4, 8}, .dtype = TN_I8, .table = doubled_e2m1},
     .read_scaling = e4m3_scales},
    {"q1_0", 128, 18, {{2, 1, 1}, .dtype = TN_I2, .table = signs}, half_scale, .half = 0},
    {"q2_0", 64, 18, {{2, 2, 1}, .dtype = TN_U2, .zero = 1}, half_scale, .half = 0},
};

static const format *find_format(tn_builder *b, const tn_onnx_node *node) {
  static const char prefix[] = "gguf:";
  tn_need_attribute(node, "format");
  const char *name = tn_string_attribute(node, "format", "");
  for (int k = 0; k < TN_COUNT_OF(formats) && !strncmp(name, prefix, strlen(prefix)); k++)
    if (!strcmp(name + strlen(prefix), formats[k].name)) return &formats[k];
  tn_text known = {.arena = b->graph->arena};
  for (int k = 0; k < TN_COUNT_OF(formats); k++) tn_text_printf(&known, " %s", formats[k].name);
  tn_unsupported(b, "format '%s' is not supported; after '%s' may come%s", name, prefix,
                 tn_text_string(&known));
}

// As [block, part, element]. Constant bytes are taken apart at once, so that passes find just what
// DequantizeLinear would give them.
static tn_value *decode(const blocks *s, bool is_constant) {
  tn_builder *b = s->b;
  const format *f = s->format;
  scaling each = f->read_scaling(s);
  tn_value *scales = tn_unsqueeze(b, each.scales, 1U << 2), *zeros = zero_of(b, &f->weights);
  tn_value *y = read_integers(s, &f->weights, f->elements);
  y = in_rows(b, y, (int)tn_size(scales, 1)->value, f->elements);
  if (is_constant) {
    y = tn_precompute(b, y);
    scales = tn_precompute(b, scales);
    if (zeros) zeros = tn_precompute(b, tn_broadcast_to(b, zeros, &scales->type));
  }
  y = tn_mul(b, tn_cast(b, tn_centered(b, y, zeros), TN_F32), scales);
  return each.offsets ? tn_add(b, y, tn_unsqueeze(b, each.offsets, 1U << 2)) : y;
}

static tn_value *import_dequantize_packed(tn_builder *b, tn_onnx_node *node) {
  const format *f = find_format(b, node);
  tn_dtype dtype = tn_dtype_attribute(node, "output_dtype", TN_F32);
  if (!tn_dtype_is(dtype, TN_ANY_FLOAT) || tn_dtype_bits(dtype) < 16)
    tn_refuse(b, "the output cannot be %s", tn_dtype_long_name(dtype));
  tn_type shape = tn_shape_of_dims(b, tn_dims_argument(node, "shape", 1));
  if (shape.rank == 0) tn_refuse(b, "attribute 'shape' is empty");
  const tn_dim *elements = tn_extent(b, f->elements);
  tn_exact_quotient(b, shape.dims[shape.rank - 1], elements, "elements of a row");
  const tn_dim *count = tn_dim_div(tn_type_count(b->graph->dims, &shape), elements);
  tn_value *x = tn_ranked_input(node, 0, 1, 1);
  if (x->type.dtype != TN_U8)
    tn_refuse(b, "the input is %s, but must be uint8", tn_dtype_long_name(x->type.dtype));
  tn_require_size(b, x, 0, tn_dim_scale(count, f->bytes), "the input");

  blocks s = {b, f,
              tn_reshape(b, x, &(tn_type){.rank = 2, .dims = {count, tn_extent(b, f->bytes)}})};
  return tn_cast(b, tn_reshape(b, decode(&s, tn_known_constant(b, x) != NULL), &shape), dtype);
}

const tn_onnx_op tn_onnx_gguf[] = {
    {"DequantizePacked", .since = 29, .inputs = {1, 1}, .attributes = "format output_dtype shape",
     .import = import_dequantize_packed,
     .note = "Not the formats `iq1_*`, `iq2_*` and `iq3_*`, which need GGML's codebooks."},
    {0},
};
