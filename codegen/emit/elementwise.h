// codegen/emit/elementwise.h: the element-wise primitives of ops.def as loop IR, at any vector
// width.
#ifndef TENON_CODEGEN_ELEMENTWISE_H
#define TENON_CODEGEN_ELEMENTWISE_H

#include "codegen/target.h"
#include "ir/graph/op.h"
#include "ir/loop/loop.h"

// The loop IR's type for an element: itself, or the integer that holds a narrow type or a string.
tn_dtype tn_register_dtype(tn_dtype dtype);

typedef struct tn_elementwise {
  tn_op op;
  tn_dtype operand_dtype;  // Of the last operand.
  tn_dtype result_dtype;
  tn_ref operands[3];  // Scalars and vectors may be mixed.
} tn_elementwise;

// Never traps, whatever the operands hold: an integer's zero divisor gives any value, and is the
// caller's to report. A lane's result does not depend on the other lanes or on their number.
tn_ref tn_emit_elementwise(tn_loop_builder *b, const tn_target *target, const tn_elementwise *e);
// The loop IR's div or rem of integers, for operands that do not trap.
tn_ref tn_emit_division(tn_loop_builder *b, tn_loop_op op, tn_ref x, tn_ref y);

#endif
