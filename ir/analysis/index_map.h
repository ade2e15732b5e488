// ir/analysis/index_map.h: following an element through the primitives that only move it.
//
// An index is an array with one expression for each axis.
#ifndef TENON_IR_ANALYSIS_INDEX_MAP_H
#define TENON_IR_ANALYSIS_INDEX_MAP_H

#include "ir/graph/graph.h"

// The row-major position of `index` among `rank` extents, and back.
const tn_dim *tn_index_flatten(tn_dims *pool, const tn_dim *const *extents, int rank,
                               const tn_dim *const *index);
void tn_index_unflatten(const tn_dim *const *extents, int rank, const tn_dim *position,
                        const tn_dim **index);

// The index in `to` of the element that has `index` in `from`, a reshaped form of it.
void tn_index_reshape(const tn_type *from, const tn_dim *const *index, const tn_type *to,
                      const tn_dim **reshaped);
// Where an element-wise result at `index` reads `operand`.
void tn_index_broadcast(const tn_type *operand, const tn_dim *const *index, const tn_dim **read);
// `map` at an `index` of `rank` axes. NULL entries stay NULL.
void tn_index_apply(tn_dim_list map, const tn_dim *const *index, int rank, const tn_dim **mapped);
// The condition that `index` lies inside `type`.
const tn_dim *tn_index_inside(tn_dims *pool, const tn_type *type, const tn_dim *const *index);

// `walked`, with 1 for each axis whose index `formula` does not hold.
tn_type tn_shape_of_formula(tn_type walked, const tn_dim *formula);

bool tn_map_is_affine(tn_dim_list map);
// Whether the node is a reindex that only reorders axes, with those of extent 1 put anywhere. If
// so, axis k of its result is axis permutation[k] of its input.
bool tn_is_transpose(const tn_node *node, int *permutation);

// For a value that an `in_place` reindex makes of one stretch of a dense tensor, how many elements
// come before it; else NULL.
const tn_dim *tn_stretch_start(const tn_value *value);

// Whether a reindex leaves neighbours along the last axis neighbours, so that vectors need no
// gather.
bool tn_keeps_last_axis(const tn_node *reindex);

// Whether a reindex that makes panels finds neighbours along their depth side by side.
bool tn_turns_panels(const tn_node *reindex);

// Whether the node is a reindex without a fill that leaves each pixel's channels side by side, as a
// nearest upsampling, a reflection and a slice do. It may be NULL.
bool tn_moves_whole_pixels(const tn_node *node);

// For a reduce over whole rows, that is over one axis and all after it, that axis; else -1.
int tn_row_start(const tn_node *node);

#endif
