// ir/loop/loop.h: the loop IR: one kernel as a flat list of typed instructions in nested blocks.
//
// It is what a schedule writes and what LLVM is given: loops, explicit vectors, masks and
// pointers. A buffer has no shape here; extents and strides are separate scalars, and buffers
// may overlap. Element types are f32, f64, the whole-byte integers and bool. An f16 may also be
// converted to and from f32, and bitcast, on targets that have instructions for it.
#ifndef TENON_IR_LOOP_LOOP_H
#define TENON_IR_LOOP_LOOP_H

#include "base/map.h"
#include "base/text/text.h"
#include "base/values/dtype.h"

typedef enum tn_loop_op {
#define TN_LOOP_OP(id, ...) TN_LOOP_##id,
#include "ir/loop/loop.def"
#undef TN_LOOP_OP
  TN_LOOP_OP_COUNT
} tn_loop_op;

typedef enum tn_loop_effect { TN_EFFECT_PURE, TN_EFFECT_VALUE, TN_EFFECT_ACTION } tn_loop_effect;

typedef struct tn_loop_op_info {
  const char *name;
  int operands;
  tn_loop_effect effect;
} tn_loop_op_info;

extern const tn_loop_op_info tn_loop_ops[TN_LOOP_OP_COUNT];

// An instruction's result: its position in the kernel, from 1. Zero is no operand.
typedef int32_t tn_ref;

#define TN_POINTER TN_NO_DTYPE

typedef struct tn_instruction {
  tn_loop_op op;
  tn_dtype dtype;  // Of the result.
  int64_t lanes;   // 1 for a scalar; otherwise a power of two.
  tn_ref operands[4];
  int64_t immediate;
} tn_instruction;  // Without padding, so that equal kernels have equal bytes.

// A function (arguments, first task, end task, scratch) that returns 0 or the number of a fault.
typedef struct tn_kernel {
  const char *name;
  TN_LIST(tn_instruction) instructions;
  bool may_be_brief;  // A run may take so little time that one more call would show.
} tn_kernel;

typedef TN_LIST(tn_kernel *) tn_kernels;

typedef struct tn_loop_builder tn_loop_builder;

// The builder shares equal pure instructions while they are visible, folds integer arithmetic on
// constants and identities (x + 0, x * 1, a select or an `and` with a constant condition), and
// splats a scalar operand that meets a vector.
tn_loop_builder *tn_loop_builder_create(tn_arena *arena);
// Drops unused results, and returns the kernel, which lives in the builder's arena.
tn_kernel *tn_loop_finish(tn_loop_builder *b, const char *name);

tn_dtype tn_loop_dtype(const tn_loop_builder *b, tn_ref value);
int tn_loop_lanes(const tn_loop_builder *b, tn_ref value);
// Whether `value` is a constant or a splat of one; if so, stores its bits, sign-extended for a
// signed type.
bool tn_loop_is_constant(const tn_loop_builder *b, tn_ref value, int64_t *bits);

tn_ref tn_loop_bits(tn_loop_builder *b, tn_dtype dtype, int64_t bits);
tn_ref tn_loop_int(tn_loop_builder *b, int64_t value);  // An i64.
tn_ref tn_loop_float(tn_loop_builder *b, tn_dtype dtype, double value);
tn_ref tn_loop_ramp(tn_loop_builder *b, tn_dtype dtype, int lanes);
// For buffer, scalar, first_task, end_task, scratch and local.
tn_ref tn_loop_leaf(tn_loop_builder *b, tn_loop_op op, int64_t immediate);

tn_ref tn_loop_unary(tn_loop_builder *b, tn_loop_op op, tn_ref x);
tn_ref tn_loop_binary(tn_loop_builder *b, tn_loop_op op, tn_ref x, tn_ref y);
tn_ref tn_loop_fma(tn_loop_builder *b, tn_ref x, tn_ref y, tn_ref addend);
// For fma and the dot products.
tn_ref tn_loop_accumulate(tn_loop_builder *b, tn_loop_op op, tn_ref x, tn_ref y, tn_ref sum);
tn_ref tn_loop_select(tn_loop_builder *b, tn_ref condition, tn_ref x, tn_ref y);
tn_ref tn_loop_convert(tn_loop_builder *b, tn_ref x, tn_dtype dtype);
tn_ref tn_loop_bitcast(tn_loop_builder *b, tn_ref x, tn_dtype dtype);

// Gives x itself where it has that many lanes already.
tn_ref tn_loop_splat(tn_loop_builder *b, tn_ref x, int lanes);
tn_ref tn_loop_lane(tn_loop_builder *b, tn_ref x, int lane);
tn_ref tn_loop_insert(tn_loop_builder *b, tn_ref vector, tn_ref element, int lane);
tn_ref tn_loop_swap(tn_loop_builder *b, tn_ref x, int distance);
enum { TN_ANY_LANE = -1 };
// `picks` has an entry for each of the result's lanes. A scalar x stands for every lane.
tn_ref tn_loop_shuffle(tn_loop_builder *b, tn_ref x, tn_ref y, const int *picks, int lanes);
// A scalar: the lanes combined pairwise by `op`.
tn_ref tn_loop_fold_lanes(tn_loop_builder *b, tn_loop_op op, tn_ref x);
tn_ref tn_loop_lookup(tn_loop_builder *b, tn_ref table, tn_ref indices);
tn_ref tn_loop_any(tn_loop_builder *b, tn_ref mask);  // A scalar is its own answer.

tn_ref tn_loop_offset(tn_loop_builder *b, tn_ref pointer, tn_ref count, int element_size);
// A mask is 0, or has as many lanes as the access; scalar accesses have none.
tn_ref tn_loop_load(tn_loop_builder *b, tn_dtype dtype, int lanes, tn_ref pointer, tn_ref mask);
void tn_loop_store(tn_loop_builder *b, tn_ref pointer, tn_ref value, tn_ref mask);
tn_ref tn_loop_gather(tn_loop_builder *b, tn_dtype dtype, tn_ref pointer, tn_ref offsets,
                      tn_ref mask);
tn_ref tn_loop_table(tn_loop_builder *b, tn_ref pointer, tn_ref offsets);
void tn_loop_scatter(tn_loop_builder *b, tn_ref pointer, tn_ref offsets, tn_ref value, tn_ref mask);
void tn_loop_prefetch(tn_loop_builder *b, tn_ref pointer);
void tn_loop_prefetch_near(tn_loop_builder *b, tn_ref pointer);

// The first matrix register of each role, and how many there are in all.
enum { TN_MATRIX_SUMS = 0, TN_MATRIX_LEFT = 4, TN_MATRIX_RIGHT = 6, TN_MATRIX_REGISTERS = 8 };
// Operands that `op` does not take are 0.
void tn_loop_matrix(tn_loop_builder *b, tn_loop_op op, int number, tn_ref pointer, tn_ref stride);

tn_ref tn_loop_variable(tn_loop_builder *b, tn_ref initial);
tn_ref tn_loop_get(tn_loop_builder *b, tn_ref variable);
void tn_loop_set(tn_loop_builder *b, tn_ref variable, tn_ref value);
void tn_loop_hold(tn_loop_builder *b, tn_ref x, tn_ref y, tn_ref result);

tn_ref tn_loop_for(tn_loop_builder *b, tn_ref begin, tn_ref end, int64_t step);
void tn_loop_if(tn_loop_builder *b, tn_ref condition);
void tn_loop_else(tn_loop_builder *b);
void tn_loop_end(tn_loop_builder *b);
void tn_loop_call(tn_loop_builder *b, int kernel, tn_ref memory);
void tn_loop_fault(tn_loop_builder *b, tn_ref condition, int number);

// An instruction of another kernel, whose operands stand here for what `copies` has at their
// tn_ref.
tn_ref tn_loop_copy(tn_loop_builder *b, tn_instruction instruction, const tn_ref *copies);

// Raises TN_INVALID on a kernel that breaks a rule of loop.def.
void tn_kernel_verify(const tn_kernel *kernel, tn_arena *scratch);
void tn_kernel_print(tn_text *text, const tn_kernel *kernel);
// Reads one kernel and moves `*source` past it. Raises TN_INVALID with a line number.
tn_kernel *tn_kernel_parse(tn_arena *arena, const char **source);

#endif
