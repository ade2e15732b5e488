// ir/graph/winograd_form.h: a convolution, brought to a form that Winograd's nodes can compute.
//
//   1 x 3 x 3    the slices of a volume are a batch of images
//   3 x 1 x 1    its rows and columns are one axis
//   3 x 300      over an input that is 300 wide, such as a text's embeddings, those are channels
//   5 x 5        an image is a stack of lines, since only 3 x 3 is accurate along two axes
//   11           a long filter is the sum of shorter parts, here of 5 and 6 taps
#ifndef TENON_IR_GRAPH_WINOGRAD_FORM_H
#define TENON_IR_GRAPH_WINOGRAD_FORM_H

#include "ir/graph/winograd.h"

enum { TN_MOST_WINOGRAD_PARTS = 4 };

typedef struct tn_winograd_form {
  tn_type input, result;  // Reshapes of the convolution's, with one to three spatial axes.
  struct tn_filter_axis {
    int64_t taps, dilation;
    const tn_dim *pad;
  } axes[3];
  int long_axis;      // The last that has several taps,
  int64_t first_tap;  // and where a part starts along it.
} tn_winograd_form;

// False if the node has none. Otherwise it can be computed whole, or in parts.
bool tn_winograd_form_of(const tn_node *node, tn_winograd_form *form);
bool tn_suits_winograd(const tn_node *node);

static inline bool tn_is_stack(const tn_winograd_form *form) {
  return form->result.rank == 5;
}

// Whether it can be computed whole, in tiles of so many results along each of its last two axes
// that has several taps.
bool tn_winograd_fits(const tn_winograd_form *form, int tile);
// Returns how many parts its filter is cut into: 1 for a short one.
int tn_winograd_parts(const tn_winograd_form *form, tn_winograd_form parts[TN_MOST_WINOGRAD_PARTS]);
// The algorithm along its rows and its columns, in the largest tiles up to `tile` that fit.
void tn_winograd_for(const tn_winograd_form *form, int tile, tn_winograd axes[2]);

#endif
