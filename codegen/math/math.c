#include <assert.h>

#include "codegen/math/formula.h"

tn_ref tn_math_function(tn_loop_builder *b, const tn_target *target, tn_op op, tn_ref x, tn_ref y) {
  tn_formula f = formula_for(b, target, tn_loop_dtype(b, x));
  switch (op) {
    case TN_OP_EXP: return tn_math_exp(&f, x);
    case TN_OP_EXPM1: return tn_math_expm1(&f, x);
    case TN_OP_TANH: return tn_math_tanh(&f, x);
    case TN_OP_SIGMOID: return tn_math_sigmoid(&f, x);
    case TN_OP_ERF: return tn_math_erf(&f, x);
    case TN_OP_LOG: return tn_math_log(&f, x);
    case TN_OP_LOG1P: return tn_math_log1p(&f, x);
    case TN_OP_SIN: return tn_math_sin(&f, x);
    case TN_OP_COS: return tn_math_cos(&f, x);
    case TN_OP_ATAN: return tn_math_atan(&f, x);
    case TN_OP_POW: return tn_math_pow(&f, x, y);
    default: assert(op == TN_OP_REM); return tn_math_rem(&f, x, y);
  }
}

tn_ref tn_math_decay(tn_loop_builder *b, const tn_target *target, tn_ref x) {
  tn_formula f = formula_for(b, target, tn_loop_dtype(b, x));
  return tn_math_falling_exp(&f, x);
}
