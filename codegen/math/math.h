// codegen/math/math.h: casts and math functions as loop IR, with no call and no constant table.
// docs/numerics.md has their accuracy.
#ifndef TENON_CODEGEN_MATH_MATH_H
#define TENON_CODEGEN_MATH_MATH_H

#include "codegen/target.h"
#include "ir/graph/op.h"
#include "ir/loop/loop.h"

// A primitive such as exp or sin of x, or pow or rem of x and y.
tn_ref tn_math_function(tn_loop_builder *b, const tn_target *target, tn_op op, tn_ref x, tn_ref y);
// What exp gives, in fewer steps, for an x that is NaN or at most 0, as in a softmax.
tn_ref tn_math_decay(tn_loop_builder *b, const tn_target *target, tn_ref x);

// As base/values/element.h casts, between the registers of two element types.
tn_ref tn_math_cast(tn_loop_builder *b, const tn_target *target, tn_ref x, tn_dtype from,
                    tn_dtype to);
// The low bits of an integer as a value of `to`, in its register.
tn_ref tn_math_wrap(tn_loop_builder *b, tn_ref x, tn_dtype to);

#endif
