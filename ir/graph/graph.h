// ir/graph/graph.h: the graph IR: SSA values that are tensors of static rank and symbolic extents.
//
//   graph ── main region ── parameters, guards, nodes in order, results
//                                                 └── regions of their own (fused, chain, if, loop)
//
// A region is closed: it sees outer values only through its parameters. It does see the outer
// symbols, and what the outer guards teach.
#ifndef TENON_IR_GRAPH_GRAPH_H
#define TENON_IR_GRAPH_GRAPH_H

#include "base/values/intern.h"
#include "base/values/role.h"
#include "ir/graph/op.h"

typedef struct tn_graph tn_graph;
typedef struct tn_region tn_region;
typedef struct tn_node tn_node;
typedef struct tn_value tn_value;

typedef struct tn_type {
  tn_dtype dtype;
  int rank;
  const tn_dim *dims[TN_MAX_RANK];
} tn_type;

// An ONNX node, for messages. A fused node's origins are those of the nodes inside it.
typedef struct tn_origin {
  const char *name;  // The node's own, or else its first output's.
  const char *op_type;
} tn_origin;

struct tn_value {
  tn_type type;
  int id;  // Dense in the graph: a key for side tables.
  tn_region *region;
  tn_node *node;                   // NULL for a parameter.
  const char *name;                // The ONNX value that this is, or NULL.
  const char *channels_last_name;  // The ONNX value that this is, with its axis 1 moved last.
  const char *unfused;             // Why fusion left it in memory, for people to read; or NULL.
  // The version before this one and the one after, where they share memory; see passes/updates.
  const tn_value *overwrites, *overwritten_by;
  tn_dtype half;  // Of an operator's f32 result: the 16-bit type that the model gives it.
  int uses;       // As of the last tn_region_count_uses().
  int number;     // Dense in the region, as of the last tn_region_number().
};

typedef TN_LIST(tn_value *) tn_value_list;
typedef TN_LIST(tn_node *) tn_node_list;

struct tn_node {
  tn_op op;
  int id;        // Dense in the graph.
  int position;  // In the region's list, as of the last tn_region_number().
  tn_value_list inputs;
  tn_value_list results;
  tn_attributes attributes;
  tn_region *regions[2];
  const tn_origin *origin;  // May be NULL.
};

// A condition on symbols. It is checked, in the order of the list, as soon as all of them are
// bound: on entering its region or right after the node that binds the last. So every node of
// the region may rely on it.
typedef struct tn_guard {
  const tn_dim *condition;
  const char *message;  // Each "{}" stands for the next of `details`; "{{" is a brace.
  tn_dim_list details;
  const tn_origin *origin;
  bool is_assumed;  // The model makes no such demand: another specialization takes what fails it.
} tn_guard;

struct tn_region {
  tn_graph *graph;
  tn_value_list parameters;
  // Symbols that take their values on entry, each from the first parameter extent that is that
  // symbol. In the main region, every other extent and each declared range is checked.
  TN_LIST(const tn_dim *) binds;
  TN_LIST(tn_guard) guards;
  tn_node_list nodes;
  tn_value_list results;
  struct tn_memory_plan *memory;  // Set by the last pass; see ir/graph/memory_plan.h.
};

// An input or output, or a part of one. The k-th is the main region's k-th parameter or result.
typedef struct tn_port {
  const char *name;
  const tn_tensor *fallback;  // Of an input that the caller may leave out, else NULL.
  tn_role role;
  struct tn_cache_pair *cache;  // Of a present, else NULL; see kv_cache.h.
} tn_port;

typedef struct tn_property {
  const char *key;
  const char *value;
} tn_property;

// Work that a pass found to be needless, for people to read.
typedef struct tn_saving {
  enum {
    TN_UNUSED_ROWS,
    TN_PACKED_ROWS,
    TN_MASKED_TILES,
    TN_WEAK_MASK,  // Nothing is saved: it may leave its keys some weight.
  } kind;
  const char *input;  // The one that the mask comes from, or NULL.
  double share;       // Of its region's multiply-adds, at likely sizes.
  int count;          // Of the softmaxes.
} tn_saving;

typedef TN_LIST(tn_saving) tn_savings;

// What --precision int8 or int4 has done.
typedef struct tn_quantization_figures {
  int64_t bits;  // Of the products' weights, or 0 where nothing was quantized.
  int64_t products;
  int64_t tables;
  int64_t error_ppm;  // The norm of the weights' change, in millionths of their own.
} tn_quantization_figures;

typedef TN_LIST(const char *) tn_paths;

// An input's extent that has the name of an earlier one, but a symbol of its own.
typedef struct tn_namesake {
  const tn_dim *symbol;
  const tn_dim *first;  // Of that name.
} tn_namesake;

typedef TN_LIST(tn_namesake) tn_namesakes;

struct tn_graph {
  tn_arena *arena;  // Owns everything that the graph points to, the mapped model included.
  tn_diag *diag;
  tn_dims *dims;
  tn_strings *strings;  // What the elements of string constants stand for.
  tn_region *main;
  TN_LIST(tn_port) inputs;
  TN_LIST(tn_port) outputs;
  TN_LIST(tn_property) metadata;
  tn_savings savings;
  tn_quantization_figures quantization;
  const char *summary;     // NULL, or what the artifact keeps as TN_SECTION_SUMMARY.
  bool ranges_fix_memory;  // Ranges on all input dimensions must bound the workspace too.
  tn_paths libraries;      // Where whoever evaluates the graph finds the functions of extern nodes.
  bool has_cache_nodes;  // Whether one was ever made, so that most graphs need no search for them.
  int64_t narrowed_weights;  // The elements of float32 weights that are stored in 16 bits.
  bool is_specialized;       // The model may take inputs that this graph refuses.
  bool is_last_resort;     // An unlikely specialization, worth keeping only if it adds little code.
  bool assumes_ranks;      // The model would take some input at another rank too.
  tn_namesakes namesakes;  // Those to tie where they are broadcast together.
  struct tn_inquiry *inquiry;  // The importer's; see frontend/import/premises.h.
  int value_count;
  int node_count;
};

typedef TN_LIST(tn_graph *) tn_graphs;

// An empty graph in `arena`, which it lives and dies with. Like all below, this may raise.
tn_graph *tn_graph_create(tn_arena *arena);

tn_region *tn_region_create(tn_graph *graph);
tn_value *tn_region_add_parameter(tn_region *region, const tn_type *type);
// Assumes the region's guards, and returns the mark to hand to tn_dims_forget() on leaving.
int tn_region_enter(const tn_region *region);
void tn_region_count_uses(tn_region *region);
// Numbers the region's values and nodes, and returns how many values it has. A pass keys its tables
// by these: tables by id would cost the whole graph's size for every branch.
int tn_region_number(tn_region *region);
// Drops the nodes that nothing needs, in this region alone, and counts uses. Returns how many.
int tn_region_prune(tn_region *region);

// Appends a node without inputs or results. Nothing is inferred or checked: see build/build.h.
tn_node *tn_node_append(tn_region *region, tn_op op, const tn_origin *origin);
void tn_node_set_op(tn_graph *graph, tn_node *node, tn_op op);
tn_value *tn_node_add_result(tn_region *region, tn_node *node, const tn_type *type);

static inline tn_value *tn_node_input(const tn_node *node, int k) {
  return node->inputs.items[k];
}
static inline tn_value *tn_node_result(const tn_node *node) {
  return node->results.items[0];
}
static inline tn_op_kind tn_node_kind(const tn_node *node) {
  return tn_ops[node->op].kind;
}
// The node that makes `value` if it is an `op`, else NULL.
static inline tn_node *tn_made_by(const tn_value *value, tn_op op) {
  return value->node && value->node->op == op ? value->node : NULL;
}

// As tn_dim_all_variables(), for every dimension in the node's results, attributes and regions.
bool tn_node_all_variables(const tn_node *node, tn_variable_test *test, const void *state);
bool tn_guard_all_variables(const tn_guard *guard, tn_variable_test *test, const void *state);

// "node 'encoder/Add_3' (Add)", in the graph's arena.
const char *tn_origin_string(tn_graph *graph, const tn_origin *origin);
// Appends a guard's message, with the given spellings of its `count` details.
void tn_guard_message_print(tn_text *text, const char *message, const char *const *details,
                            int count);

// ---- Types

const tn_dim *tn_type_count(tn_dims *pool, const tn_type *type);
const tn_dim *tn_type_bytes(tn_dims *pool, const tn_type *type);
// The number of elements where every extent is a constant, else -1.
int64_t tn_type_static_count(const tn_type *type);
// Whether the shapes are provably equal.
bool tn_type_same_shape(const tn_type *a, const tn_type *b);
// Fills `indices` with #0, #1, ... over the type's extents: the identity map.
void tn_type_indices(const tn_type *type, const tn_dim **indices);
void tn_type_print(tn_text *text, const tn_type *type);  // f32[batch, 384]
const char *tn_type_string(tn_graph *graph, const tn_type *type);

#endif
