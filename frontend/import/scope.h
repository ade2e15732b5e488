// frontend/import/scope.h: importing the nodes of one ONNX graph, whose names form a scope.
#ifndef TENON_FRONTEND_IMPORT_SCOPE_H
#define TENON_FRONTEND_IMPORT_SCOPE_H

#include "frontend/custom/node.h"
#include "frontend/file/model_file.h"
#include "frontend/operator/bundle.h"
#include "frontend/operator/registry.h"

// What all the scopes of a model share.
typedef struct tn_importer {
  tn_model_file *file;
  tn_map functions;  // See frontend/import/functions.h.
  tn_declarations declarations;
  int64_t stream_count;
  tn_map forks;  // The branches of each If whose sides were found never to rejoin.
} tn_importer;

typedef struct tn_scope {
  tn_importer *importer;
  const struct tn_scope *outer;  // Whose names are visible here too, or NULL.
  tn_builder *builder;
  tn_opsets opsets;
  tn_map values;          // From a name to its tn_bundle. Start it as {.arena = arena}.
  const char *call_path;  // The calls that led to this function, as "outer/inner/", or NULL.
} tn_scope;

// An empty scope inside `outer`, whose nodes go to `b`.
tn_scope *tn_scope_nest(const tn_scope *outer, tn_builder *b);
// Refuses a name that this scope has already.
void tn_scope_define(tn_scope *scope, const char *name, tn_value *value);
void tn_scope_define_bundle(tn_scope *scope, const char *name, const tn_bundle *bundle);
// NULL where neither this scope nor an outer one has the name.
const tn_bundle *tn_scope_find_bundle(const tn_scope *scope, const char *name);
// Likewise, and refuses what is not a tensor.
tn_value *tn_scope_find(const tn_scope *scope, const char *name);

// Defines as constants the graph's initializers, but for those that are inputs of this scope.
void tn_import_initializers(tn_scope *scope, const TnPb__Graph *graph);
// Imports the initializers and nodes of a graph whose inputs `scope` has, and returns its outputs.
// The nodes may be in any order. A failure names the node.
const tn_bundle **tn_import_graph(tn_scope *scope, const TnPb__Graph *graph);
// Likewise for a graph that is an attribute of `node`, in a scope of its own.
const tn_bundle **tn_import_subgraph(tn_onnx_node *node, tn_builder *b, const TnPb__Graph *graph,
                                     const tn_bundle *const *inputs, int input_count);

// Holds a node against its row, which is NULL if there is none.
tn_onnx_node tn_checked_node(tn_scope *scope, const tn_onnx_op *op, const TnPb__Node *proto);
// Calls the row's function, which defines the node's outputs.
void tn_import_node(tn_onnx_node *node);
// Counts nodes that are about to be copied or imported, and refuses a model that takes too many.
void tn_spend_nodes(const tn_scope *scope, int64_t count);

// The nodes with each after those that it needs, and otherwise as given. Refuses a cycle.
const TnPb__Node **tn_order_nodes(tn_arena *arena, TnPb__Node *const *nodes, size_t count);
// The node's own name, or else its first output's.
const char *tn_onnx_node_name(const TnPb__Node *node);
// Refuses an attribute that the node's row does not list, or that it has twice.
void tn_check_attributes(const tn_onnx_node *node);

#endif
