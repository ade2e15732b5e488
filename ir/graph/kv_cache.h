// ir/graph/kv_cache.h: KV caches: outputs that stay in the context as the next run's inputs.
//
// The output's port has the pair. One that is in place also has *cache nodes*, which name that
// output. On each path through the graph's branches, the present is one of these:
//
//   append(past, added)            more at the end, or in the place of some positions
//   recall(append(past, added))    the last positions of that
//   store(x)                       anything else; the past is read, if at all, as recall(past)
//   an empty tensor                likewise, for cross-attention
//
// To the evaluator these are ordinary tensors. In a compiled program, the past, the nodes' results
// and their `in_place` views all lie in one piece of memory with room to spare, laid out as
// runtime/abi.h describes.
#ifndef TENON_IR_GRAPH_KV_CACHE_H
#define TENON_IR_GRAPH_KV_CACHE_H

#include "base/values/cache_kind.h"
#include "ir/graph/graph.h"

enum { TN_DEPTH_AXIS, TN_COLUMN_AXIS };  // The entries of a `layout`.

typedef struct tn_cache_pair {
  tn_cache_kind kind;
  int input;
  int axis;          // That of the positions; -1 for a state that has none.
  bool is_laid_out;  // The layout of its nodes is chosen, and
  int layout[2];     // has panels unless these are equal.
  const tn_dim *capacities[2];
} tn_cache_pair;

extern const char *const tn_cache_kind_spellings[TN_CACHE_KIND_COUNT];

static inline bool tn_is_cache_node(const tn_node *node) {
  return node && (node->op == TN_OP_APPEND || node->op == TN_OP_STORE || node->op == TN_OP_RECALL);
}
// What an append or a store writes.
static inline tn_value *tn_kv_cache_added(const tn_node *node) {
  return tn_node_input(node, node->inputs.count - 1);
}

tn_cache_pair *tn_pair_of(const tn_node *node);
// The cache nodes of the region and of its branches, in order.
tn_node_list tn_cache_nodes(tn_arena *arena, const tn_region *region);
// The pair that an output's maker shows by itself, as a plain append to an input does; else NULL.
tn_cache_pair *tn_implied_pair(const tn_graph *graph, int output);
// Gives each pair the layout that its namesake has in another specialization of the model.
void tn_adopt_cache_layouts(tn_graph *graph, const tn_graph *first);

// The cache node in whose memory a value lies, or NULL.
tn_node *tn_kv_cache_of(const tn_value *value);
// Whether the value is a cache node's result, after any views and casts.
bool tn_is_from_kv_cache(const tn_value *value);
// The first position that a cache node writes. Those before it stay as they are.
const tn_dim *tn_kv_cache_kept(const tn_node *node);

// These two hold a symbol that only the VM binds: the room along the axis, in panel widths.
const tn_dim *tn_kv_cache_capacity(const tn_node *node);
// Where the element at `index` of a value that has a KV cache lies in it.
const tn_dim *tn_kv_cache_position(const tn_value *value, const tn_dim *const *index);

// The memory that so many positions take.
const tn_dim *tn_kv_cache_bytes(const tn_node *node, const tn_dim *positions);

// The most heads that attend as the rows of one. They fill a register tile, and more would only
// leave fewer tasks for the threads.
enum { TN_MAX_SHARED_HEADS = 8 };

#endif
