// frontend/edit/draft.h: an ONNX model that can be taken apart, built up and written, by code that
// knows no protobuf. Only the top-level graph is open: attributes, subgraphs and functions that
// were read are carried along as they are. Anything here may raise.
#ifndef TENON_FRONTEND_EDIT_DRAFT_H
#define TENON_FRONTEND_EDIT_DRAFT_H

#include "base/map.h"
#include "ir/graph/graph.h"

typedef TN_LIST(const char *) tn_names;

typedef struct tn_draft_port {
  const char *name;
  const void *type;  // From the file, or from tn_draft_port_of().
} tn_draft_port;

typedef struct tn_draft_constant {
  const char *name;
  tn_tensor value;
} tn_draft_constant;

typedef struct tn_draft_node {
  const char *name;
  const char *op_type;
  const char *domain;
  const char *overload;
  tn_names inputs;  // "" stands for one that is left out.
  tn_names outputs;
  tn_names captured;       // What its subgraphs read of this graph.
  const tn_tensor *value;  // Of a Constant that holds a dense tensor.
  TN_LIST(const void *) attributes;
} tn_draft_node;

typedef struct tn_draft_graph {
  TN_LIST(tn_draft_port) inputs;
  TN_LIST(tn_draft_constant) constants;  // One that has an input's name is that input's default.
  TN_LIST(tn_draft_node) nodes;          // Each after those that it needs.
  TN_LIST(tn_draft_port) outputs;
} tn_draft_graph;

typedef struct tn_draft {
  tn_arena *arena;
  tn_strings *strings;
  const void *envelope;  // The opsets, functions and metadata.
  tn_draft_graph graph;
} tn_draft;

// A draft lives in `arena`, which also keeps the file mapped.
tn_draft tn_draft_read(tn_arena *arena, const char *path);
// It imports that version of the default domain, com.microsoft and, from 29, ai.onnx.preview.
tn_draft tn_draft_create(tn_arena *arena, int opset);
// By renaming, so that whoever has the old file mapped keeps it. Refuses over 2 GiB.
void tn_draft_write(const tn_draft *draft, const char *path);

// A symbolic extent is named by its formula, unless the port `is_output`.
tn_draft_port tn_draft_port_of(tn_arena *arena, const char *name, const tn_type *type,
                               bool is_output);
// The node's own name, or else its first output's.
const char *tn_draft_node_name(const tn_draft_node *node);
// From each output's name to its tn_draft_node.
tn_map tn_draft_makers(tn_arena *arena, const tn_draft_graph *graph);
const tn_draft_constant *tn_draft_find_constant(const tn_draft_graph *graph, const char *name);

// Of a node's attribute number `k`.
const char *tn_draft_attribute_name(const tn_draft_node *node, int k);
// Its value in the spelling below, or NULL where there is none, as for a tensor or a graph. A list
// of floats is spelled too, though it cannot be added.
const char *tn_draft_attribute_text(tn_arena *arena, const tn_draft_node *node, int k);
bool tn_draft_same_attribute(tn_arena *arena, const tn_draft_node *a, int in_a,
                             const tn_draft_node *b, int in_b);
// Of the default domain, or 0.
int tn_draft_opset(const tn_draft *draft);

// Adds attributes spelled as "axis=-1 alpha=0.5 pads=[1,0] mode=edge": a number with a point is a
// float, and a word is a string.
void tn_draft_add_attributes(tn_arena *arena, tn_draft_node *node, const char *spelling);
void tn_draft_add_tensor(const tn_draft *draft, tn_draft_node *node, const char *name,
                         const tn_tensor *value);
void tn_draft_add_graph(const tn_draft *draft, tn_draft_node *node, const char *name,
                        const tn_draft_graph *graph);

#endif
