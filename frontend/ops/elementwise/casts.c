// Casts. The primitive rounds to nearest and overflows; ONNX's other rules for the 8-bit floats
// are spelled out around it.
#include "frontend/ops/elementwise/casts.h"

#include <math.h>

#include "frontend/ops/text/strings.h"

// The largest finite value of a type that `saturate` applies to, else 0.
static double saturation_limit(tn_dtype dtype) {
  switch (dtype) {
    case TN_F8E4M3FN: return 448;
    case TN_F8E4M3FNUZ: return 240;
    case TN_F8E5M2:
    case TN_F8E5M2FNUZ: return 57344;
    default: return 0;
  }
}

static tn_value *saturate(tn_builder *b, const tn_onnx_node *node, tn_value *x, tn_dtype dtype) {
  if (x->type.dtype != TN_F64) x = tn_cast(b, x, TN_F32);
  double limit = saturation_limit(dtype);
  tn_value *clamped = tn_clamp(b, x, -limit, limit);
  // Before opset 24, infinity became NaN in the types without a negative zero.
  if (node->opset >= 24 || (dtype != TN_F8E4M3FNUZ && dtype != TN_F8E5M2FNUZ)) return clamped;
  return tn_select(b, tn_eq(b, tn_abs(b, x), tn_scalar_like(b, x, INFINITY)), x, clamped);
}

// A float8e8m0 is the exponent field of a float32, so rounding is a carry out of the fraction.
static tn_value *to_power_of_two(tn_builder *b, const tn_onnx_node *node, tn_value *x,
                                 bool saturates) {
  enum { FRACTION_BITS = 23, NAN_CODE = 255 };
  static const int carries[] = {(1 << FRACTION_BITS) - 1, 0, 1 << (FRACTION_BITS - 1)};
  int carry = carries[tn_choice_attribute(node, "round_mode", "up down nearest")];
  x = tn_abs(b, tn_cast(b, x, TN_F32));
  tn_value *bits = tn_add(b, tn_bitcast(b, x, TN_U32), tn_scalar_int(b, TN_U32, carry));
  tn_value *code = tn_binary(b, TN_OP_SHR, bits, tn_scalar_int(b, TN_U32, FRACTION_BITS));
  if (saturates) code = tn_min(b, code, tn_scalar_int(b, TN_U32, NAN_CODE - 1));
  code = tn_select(b, tn_is_nan(b, x), tn_scalar_int(b, TN_U32, NAN_CODE), code);
  return tn_bitcast(b, tn_cast(b, code, TN_U8), TN_F8E8M0);
}

tn_value *tn_convert(tn_builder *b, const tn_onnx_node *node, tn_value *x, tn_dtype dtype) {
  bool saturates = tn_int_attribute(node, "saturate", 1) != 0;
  if (x->type.dtype == dtype) return x;
  if (dtype == TN_STRING) return tn_to_strings(b, x);
  if (x->type.dtype == TN_STRING) x = tn_from_strings(b, x, dtype);
  if (dtype == TN_F8E8M0) return to_power_of_two(b, node, x, saturates);
  if (saturates && saturation_limit(dtype) > 0) x = saturate(b, node, x, dtype);
  // ONNX leaves a float that is out of range undefined, but its own cases wrap these types.
  if (tn_dtype_is(dtype, TN_NARROW_SIGNED | TN_NARROW_UNSIGNED) &&
      tn_dtype_is(x->type.dtype, TN_ANY_FLOAT))
    x = tn_cast(b, x, TN_I32);
  return tn_cast(b, x, dtype);
}

static tn_value *import_cast_by_name(tn_builder *b, tn_onnx_node *node) {
  static const tn_dtype dtypes[] = {TN_F32, TN_U8,   TN_I8,  TN_U16, TN_I16, TN_I32,
                                    TN_I64, TN_BOOL, TN_F16, TN_F64, TN_U32, TN_U64};
  const char *names = "FLOAT UINT8 INT8 UINT16 INT16 INT32 INT64 BOOL FLOAT16 DOUBLE UINT32 UINT64";
  tn_need_attribute(node, "to");
  return tn_cast(b, tn_input(node, 0), dtypes[tn_choice_attribute(node, "to", names)]);
}

static tn_value *import_cast(tn_builder *b, tn_onnx_node *node) {
  tn_need_attribute(node, "to");
  return tn_convert(b, node, tn_input(node, 0), tn_dtype_attribute(node, "to", TN_NO_DTYPE));
}

static tn_value *import_cast_like(tn_builder *b, tn_onnx_node *node) {
  return tn_convert(b, node, tn_input(node, 0), tn_input(node, 1)->type.dtype);
}

const tn_onnx_op tn_onnx_casts[] = {
    {"Cast", .since = 1, .inputs = {1, 1}, .attributes = "to", .import = import_cast_by_name},
    {"Cast", .since = 6, .inputs = {1, 1}, .attributes = "to saturate round_mode",
     .import = import_cast},
    {"CastLike", .since = 15, .inputs = {2, 2}, .attributes = "saturate round_mode",
     .import = import_cast_like},
    {0},
};
