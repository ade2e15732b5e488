// ir/evaluate/step.h: one node at work on concrete tensors; private to the evaluator.
#ifndef TENON_IR_EVALUATE_STEP_H
#define TENON_IR_EVALUATE_STEP_H

#include "ir/evaluate/evaluate.h"

typedef struct tn_step {
  const tn_node *node;
  const tn_tensor *inputs;
  tn_tensor *result;  // Zeroed, in the shape that its type promises.
  const int64_t *symbols;
  tn_arena *scratch;     // Gone after the step.
  bool sums_magnitudes;  // Whether a transform's matrices and unpacked operands lose their signs.
} tn_step;

// Raises with the name of the node.
_Noreturn void tn_step_fail(const tn_step *step, tn_status status, const char *format, ...)
    TN_PRINTF(3);
// Holds an extent that the operands decide against the one that a type gave.
void tn_step_expect(const tn_step *step, int64_t actual, int64_t typed);
// `index` may be NULL where `dim` holds none.
int64_t tn_step_dim(const tn_step *step, const tn_dim *dim, const int64_t *index);
// Zeroed memory for the tensor's type and shape.
void tn_step_allocate(const tn_step *step, tn_tensor *tensor, tn_arena *arena);
// Fills the result of a node that is neither a constant, random, fused nor control.
void tn_step_compute(const tn_step *step);
// A function of each of a float tensor's elements, in scratch memory.
tn_tensor tn_step_map(const tn_step *step, const tn_tensor *x, double (*function)(double));
// Rounds results that were computed in float64. `count` tells this step from all others.
void tn_step_round(const tn_step *step, const tn_latitude *latitude, uint64_t count);

// ---- Walking a tensor

// The product of the extents from `first` up to, and without, `end`.
int64_t tn_extents_between(const tn_tensor *tensor, int first, int end);
// Steps to the next index in row-major order; false, and all zeros again, after the last.
static inline bool tn_next_index(int64_t *index, const int64_t *shape, int rank) {
  for (int axis = rank - 1; axis >= 0; axis--) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}
// The row-major position of `index`, where an extent of 1 stands for any.
static inline int64_t tn_broadcast_position(const tn_tensor *tensor, const int64_t *index) {
  int64_t position = 0;
  for (int axis = 0; axis < tensor->rank; axis++)
    if (tensor->shape[axis] != 1) position = position * tensor->shape[axis] + index[axis];
  return position;
}
// The k-th input, repeated along its constant extents of 1 to the shape of `like`.
tn_tensor tn_step_broadcast(const tn_step *step, int k, const tn_tensor *like);

// ---- Arithmetic

// An element of any type that is computed in: `real` for floats, else `integer`.
typedef union tn_number {
  double real;
  int64_t integer;
} tn_number;

void tn_numbers_load(tn_number *numbers, const tn_tensor *from, int64_t first, int64_t count);
void tn_numbers_store(const tn_number *numbers, tn_tensor *to, int64_t first, int64_t count);
// One step of a fold, rounded as `dtype` rounds.
tn_number tn_numbers_combine(tn_op combine, tn_dtype dtype, tn_number a, tn_number b);

// ---- The primitives

void tn_step_elementwise(const tn_step *step);
void tn_step_iota(const tn_step *step);
void tn_step_reshape(const tn_step *step);
void tn_step_reindex(const tn_step *step);
void tn_step_concat(const tn_step *step);
void tn_step_append(const tn_step *step);
void tn_step_last_positions(const tn_step *step);
void tn_step_gather(const tn_step *step);
void tn_step_block_mask(const tn_step *step);
void tn_step_scatter(const tn_step *step);
void tn_step_reduce(const tn_step *step);
void tn_step_window(const tn_step *step);
void tn_step_scan(const tn_step *step);
void tn_step_matmul(const tn_step *step);
void tn_step_conv(const tn_step *step);
void tn_step_winograd_input(const tn_step *step);
void tn_step_winograd_output(const tn_step *step);
void tn_step_winograd_conv(const tn_step *step);
void tn_step_extern(const tn_step *step, const tn_evaluation *how);

// The strides, dilations and pads of a window or a convolution.
typedef struct tn_slide {
  int64_t stride;
  int64_t dilation;
  int64_t pad;
} tn_slide;

void tn_step_slides(const tn_step *step, tn_slide *slides);
// The row-major position in `shape` that `tap` reads for `index`, or -1 outside.
int64_t tn_tap_position(const tn_slide *slides, const int64_t *shape, int rank,
                        const int64_t *index, const int64_t *tap);

#endif
