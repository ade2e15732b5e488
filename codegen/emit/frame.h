// codegen/emit/frame.h: a kernel, and where its inputs and results lie.
//
// Every buffer is a view: an address, and a formula from an index to a position. A dense tensor, a
// part of a concat, a box in scratch memory and a KV cache differ only in that formula.
#ifndef TENON_CODEGEN_EMIT_FRAME_H
#define TENON_CODEGEN_EMIT_FRAME_H

#include "ir/analysis/regions.h"

typedef enum tn_argument_kind {
  TN_ARGUMENT_INPUT,       // The address of the node's input `number`.
  TN_ARGUMENT_RESULT,      // The address of its result `number`, which overlaps no input.
  TN_ARGUMENT_DIM,         // The value of `dim`, which holds no index.
  TN_ARGUMENT_RANDOM_KEY,  // The key of base/random.h for the node `random`.
  TN_ARGUMENT_TRIP,        // The number of the innermost loop's trip.
  TN_ARGUMENT_SHARED,      // The address of the launch's `shared_bytes`.
  TN_ARGUMENT_CLOSING,     // 1 in the call of its `closing_tasks`, and 0 in the first.
  TN_ARGUMENT_DATA,        // The address of a copy of so many `bytes` of `data`, or of zeros.
} tn_argument_kind;

typedef struct tn_argument {
  tn_argument_kind kind;
  int number;
  const tn_dim *dim;
  const tn_node *random;
  const void *data;
  int64_t bytes;
} tn_argument;

typedef struct tn_view {
  tn_argument address;  // An input's or a result's,
  const tn_dim
      *scratch_offset;     // unless this is set: then so far into the thread's scratch memory.
  const tn_dim *position;  // In elements, over the indices #0, #1, ...; NULL if dense.
  const void *constant;    // The elements, where they are known.
} tn_view;

// A box of `type`, densely but for its rows, which start `row_stride` elements apart.
tn_view tn_scratch_view(const tn_dim *offset, const tn_type *type, const tn_box *box,
                        const tn_dim *row_stride);

typedef struct tn_frame {
  const tn_node *node;
  tn_kernel_body body;
  tn_view *inputs;
  tn_view *results;
} tn_frame;

// Of a node of the graph, with its values where the memory plan has them.
tn_frame *tn_frame_of(tn_arena *arena, const tn_node *node);
// Of the kernel at `position` inside a chain or siblings. The caller sets the views of what is
// neither an input nor a result of the whole.
tn_frame *tn_inner_frame(tn_arena *arena, const tn_frame *outer, int position);

typedef struct tn_location {
  const tn_view *view;  // NULL if the element is computed.
  const tn_dim *position;
} tn_location;

bool tn_is_input(const tn_frame *frame, const tn_value *value);
// Where an element lies, if the value is an input, or a reshape or a reindex of one without a fill.
tn_location tn_locate(const tn_frame *frame, const tn_value *value, const tn_dim *const *index);
tn_location tn_locate_result(const tn_frame *frame, const tn_dim *const *index);
// Those of an input that is a constant; else NULL.
const void *tn_constant_elements(const tn_frame *frame, const tn_value *value);
// The elements from one index to the next along `axis`; NULL if that varies, or the value is
// computed.
const tn_dim *tn_stride_of(const tn_frame *frame, const tn_value *value, int axis);
// Whether the value's axes from `first` on lie in memory as in a dense tensor.
bool tn_is_dense_from(const tn_frame *frame, const tn_value *value, int first);

#endif
