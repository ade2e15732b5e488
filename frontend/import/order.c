// ONNX wants nodes in order, but graph editors do not all keep it. A node needs its inputs and
// whatever its subgraphs read from outside. The search keeps its own stack, since a chain of nodes
// may be longer than the machine's.
#include "frontend/import/scope.h"

typedef struct vertex {
  const TnPb__Node *node;
  TN_LIST(struct vertex *) needs;
  int next_need;
  struct vertex *needed_by;  // The stack of the search.
  enum { UNSEEN, OPEN, PLACED } state;
} vertex;

// The names of a graph. In the outermost, each leads to the vertex that makes it; those of a
// subgraph only hide outer ones.
typedef struct names {
  tn_map makers;
  const struct names *outer;
} names;

static void declare(names *scope, const char *name, void *maker) {
  if (*name) tn_map_set(&scope->makers, name, maker);
}

static void note_name(vertex *user, const names *scope, const char *name) {
  for (; scope; scope = scope->outer) {
    void *maker = tn_map_find(&scope->makers, name);
    if (!maker) continue;
    if (!scope->outer) TN_PUSH(scope->makers.arena, user->needs, maker);
    return;
  }
}

static void note_node(vertex *user, const names *scope, const TnPb__Node *node);

static void note_subgraph(vertex *user, const names *outer, const TnPb__Graph *graph) {
  names scope = {{.arena = outer->makers.arena}, outer};
  for (size_t k = 0; k < graph->n_input; k++) declare(&scope, graph->input[k]->name, user);
  for (size_t k = 0; k < graph->n_initializer; k++)
    declare(&scope, graph->initializer[k]->name, user);
  for (size_t n = 0; n < graph->n_node; n++) {
    note_node(user, &scope, graph->node[n]);
    for (size_t k = 0; k < graph->node[n]->n_output; k++)
      declare(&scope, graph->node[n]->output[k], user);
  }
  for (size_t k = 0; k < graph->n_output; k++) note_name(user, &scope, graph->output[k]->name);
}

static void note_node(vertex *user, const names *scope, const TnPb__Node *node) {
  for (size_t k = 0; k < node->n_input; k++) note_name(user, scope, node->input[k]);
  for (size_t a = 0; a < node->n_attribute; a++) {
    const TnPb__Attribute *attribute = node->attribute[a];
    if (attribute->g) note_subgraph(user, scope, attribute->g);
    for (size_t g = 0; g < attribute->n_graphs; g++)
      note_subgraph(user, scope, attribute->graphs[g]);
  }
}

// Writes `top` after all that it needs, and returns the next free place.
static const TnPb__Node **place(tn_diag *diag, vertex *top, const TnPb__Node **next) {
  while (top) {
    top->state = OPEN;
    if (top->next_need == top->needs.count) {
      top->state = PLACED;
      *next++ = top->node;
      top = top->needed_by;
      continue;
    }
    vertex *need = top->needs.items[top->next_need++];
    if (need->state == OPEN)
      tn_raise(diag, TN_INVALID, "node '%s' (%s) depends on its own output",
               tn_onnx_node_name(need->node), need->node->op_type);
    if (need->state == PLACED) continue;
    need->needed_by = top;
    top = need;
  }
  return next;
}

const TnPb__Node **tn_order_nodes(tn_arena *arena, TnPb__Node *const *nodes, size_t count) {
  tn_arena *scratch = tn_arena_child(arena);
  vertex *vertices = TN_NEW_ARRAY(scratch, vertex, count);
  names scope = {.makers = {.arena = scratch}};
  for (size_t n = 0; n < count; n++) {
    vertices[n].node = nodes[n];
    for (size_t k = 0; k < nodes[n]->n_output; k++)
      declare(&scope, nodes[n]->output[k], &vertices[n]);
  }
  for (size_t n = 0; n < count; n++) note_node(&vertices[n], &scope, nodes[n]);

  const TnPb__Node **ordered = TN_NEW_ARRAY(arena, const TnPb__Node *, count);
  const TnPb__Node **next = ordered;
  for (size_t n = 0; n < count; n++)
    if (vertices[n].state == UNSEEN) next = place(tn_arena_diag(arena), &vertices[n], next);
  tn_arena_destroy(scratch);
  return ordered;
}
