// frontend/import/walk.h: going through a graph, and into its branches and functions.
//
// Where the walk stands is data rather than the C stack, so that an If can split it in two and let
// each half run on past the If's end, and even past the end of the graph that holds it.
#ifndef TENON_FRONTEND_IMPORT_WALK_H
#define TENON_FRONTEND_IMPORT_WALK_H

#include "frontend/import/scope.h"

// A graph or a function, ready to import.
typedef struct tn_body {
  const TnPb__Node **nodes;  // In order.
  int node_count;
  const char *const *outputs;
  int output_count;
  tn_map last_readers;  // From a name to the last place in `nodes` that reads it; filled on demand.
} tn_body;

typedef struct tn_frame {
  tn_body *body;
  int next;  // Of the nodes.
  tn_scope *scope;
  struct tn_frame *caller;  // Whose node next - 1 takes this frame's outputs. NULL for the first.
  int depth;
  struct tn_frame *original;  // Of a copy that an If made for one of its branches.
} tn_frame;

// A walk is its innermost frame, which these replace.

// Imports one node, or leaves a frame that has none left. That must not be the first frame.
void tn_walk_step(tn_frame **walk);
// Makes the nodes of an If's branch the next to be imported.
void tn_walk_enter_branch(tn_frame **walk, const TnPb__Graph *branch);

typedef struct tn_branching {
  const tn_origin *origin;
  tn_value *condition;  // bool[]
  const TnPb__Graph *graphs[2];
} tn_branching;

// Reads and checks an If node.
tn_branching tn_read_branching(tn_onnx_node *node);
// Imports the If that the walk has just passed, and as much of what follows as that takes.
void tn_walk_branches(tn_frame **walk, const tn_branching *branching);

#endif
