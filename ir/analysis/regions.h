// ir/analysis/regions.h: which part of each operand a part of a result needs.
//
// This is Halide's bounds inference. An answer may be too large, never too small, and it may reach
// outside the operand where that is padded. An origin may hold indices, as it does when a loop
// moves a box along; the sizes then hold none unless those of the given box do.
#ifndef TENON_IR_ANALYSIS_REGIONS_H
#define TENON_IR_ANALYSIS_REGIONS_H

#include "ir/analysis/kernel.h"

// Along each axis, `size` elements from `origin`.
typedef struct tn_box {
  int rank;
  const tn_dim *origin[TN_MAX_RANK];
  const tn_dim *size[TN_MAX_RANK];
} tn_box;

tn_box tn_whole_box(const tn_type *type);
// Whether the box holds all of `type` along the axes from `first` on.
bool tn_box_is_whole(const tn_box *box, const tn_type *type, int first);
// Takes `count` entries of an index within the box, from axis `first` on, to the tensor's own.
void tn_box_locate(const tn_box *box, int first, int count, const tn_dim **index);
// Whether the node is a reindex that only cuts a box out of its input. If so, stores that.
bool tn_is_slice(const tn_node *node, tn_box *box);

// Of input k, for a box of the result of a node that is no kernel and no control.
tn_box tn_operand_region(const tn_node *node, int k, const tn_box *result);
// Of a kernel's `input`, for a box of the value `from` inside it. False if that does not read it.
bool tn_input_region(const tn_kernel_body *body, const tn_value *from, const tn_box *box,
                     const tn_value *input, tn_box *region);

#endif
