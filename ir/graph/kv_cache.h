// ir/graph/kv_cache.h: KV caches: inputs that an `append` turns into outputs in place.
//
// To the evaluator these are ordinary tensors. In a compiled program, the past, the append's result
// and that one's `in_place` views all lie in one piece of memory with room to spare, laid out as
// runtime/abi.h describes.
#ifndef TENON_IR_GRAPH_KV_CACHE_H
#define TENON_IR_GRAPH_KV_CACHE_H

#include "ir/graph/graph.h"

enum { TN_DEPTH_AXIS, TN_COLUMN_AXIS };  // The entries of an append's `layout`.

// The append in whose memory a value of the main region lies, or NULL.
tn_node *tn_kv_cache_of(const tn_value *value);
// Whether the value is an append's result, after any views and casts.
bool tn_is_from_kv_cache(const tn_value *value);
// How many of the past's positions the append keeps.
const tn_dim *tn_kv_cache_kept(const tn_node *append);

// These three hold a symbol that only the VM binds: the room along the axis, in panel widths.
const tn_dim *tn_kv_cache_capacity(const tn_node *append);
// Where the element at `index` of a value that has a KV cache lies in it.
const tn_dim *tn_kv_cache_position(const tn_value *value, const tn_dim *const *index);
// Elements from one panel to the next, for an append that has a layout.
const tn_dim *tn_kv_cache_panel_stride(const tn_node *append);

// The memory that so many positions take.
const tn_dim *tn_kv_cache_bytes(const tn_node *append, const tn_dim *positions);

#endif
