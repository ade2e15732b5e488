// A function's call and a branch that is sure to run leave no trace in the IR: each is a frame
// whose nodes go to the builder of its caller.
#include "frontend/import/walk.h"

#include "frontend/import/functions.h"

// ---- Frames

static tn_frame *new_frame(tn_scope *scope, TnPb__Node *const *nodes, size_t node_count,
                           tn_frame *caller) {
  tn_arena *arena = scope->values.arena;
  tn_spend_nodes(scope, (int64_t)node_count);
  tn_body *body = TN_NEW(arena, tn_body);
  *body = (tn_body){tn_order_nodes(arena, nodes, node_count), (int)node_count,
                    .last_readers = {.arena = arena}};
  tn_frame *frame = TN_NEW(arena, tn_frame);
  *frame = (tn_frame){body, 0, scope, caller, .depth = caller ? caller->depth + 1 : 0};
  return frame;
}

static tn_frame *graph_frame(tn_scope *scope, const TnPb__Graph *graph, tn_frame *caller) {
  tn_import_initializers(scope, graph);
  tn_frame *frame = new_frame(scope, graph->node, graph->n_node, caller);
  const char **outputs = TN_NEW_ARRAY(scope->values.arena, const char *, graph->n_output);
  for (size_t k = 0; k < graph->n_output; k++) outputs[k] = graph->output[k]->name;
  frame->body->outputs = outputs;
  frame->body->output_count = (int)graph->n_output;
  return frame;
}

void tn_walk_enter_branch(tn_frame **walk, const TnPb__Graph *branch) {
  const tn_scope *outer = (*walk)->scope;
  *walk = graph_frame(tn_scope_nest(outer, outer->builder), branch, *walk);
}

static void enter_function(tn_frame **walk, const TnPb__Node *call,
                           const TnPb__Function *function) {
  const tn_scope *caller = (*walk)->scope;
  tn_builder *b = caller->builder;
  TnPb__Node **nodes = tn_instantiate_function(caller, function, call);
  tn_scope *scope = tn_scope_nest(caller, b);
  scope->outer = NULL;
  scope->opsets = tn_function_opsets(caller->importer->file->model, function);
  scope->call_path = tn_arena_format(b->graph->arena, "%s/", b->origin->name);
  for (size_t k = 0; k < call->n_input; k++) {
    if (!*call->input[k]) continue;
    const tn_bundle *argument = tn_scope_find_bundle(caller, call->input[k]);
    if (!argument) tn_refuse(b, "input '%s' is not defined", call->input[k]);
    tn_scope_define_bundle(scope, function->input[k], argument);
  }
  *walk = new_frame(scope, nodes, function->n_node, *walk);
  (*walk)->body->outputs = (const char *const *)function->output;
  (*walk)->body->output_count = (int)function->n_output;
}

static const tn_bundle *output_of(const tn_frame *frame, int k) {
  const tn_bundle *value = tn_scope_find_bundle(frame->scope, frame->body->outputs[k]);
  if (!value)
    tn_refuse(frame->scope->builder, "output '%s' is not defined", frame->body->outputs[k]);
  return value;
}

// ---- Steps

typedef struct step {
  tn_frame **walk;
  const TnPb__Node *proto;
  tn_branching branching;  // Where the node is an If.
} step;

static void leave_frame(void *argument) {
  const step *s = argument;
  const tn_frame *frame = *s->walk;
  for (size_t k = 0; k < s->proto->n_output; k++)
    if (*s->proto->output[k])
      tn_scope_define_bundle(frame->caller->scope, s->proto->output[k], output_of(frame, (int)k));
  *s->walk = frame->caller;
}

static void visit_node(void *argument) {
  step *s = argument;
  tn_scope *scope = (*s->walk)->scope;
  tn_spend_nodes(scope, 1);
  const tn_onnx_op *op = tn_find_custom_operator(scope, s->proto);
  if (!op) op = tn_find_operator(scope->opsets, s->proto);
  const TnPb__Function *function =
      op ? NULL : tn_find_function(&scope->importer->functions, s->proto);
  if (function) {
    enter_function(s->walk, s->proto, function);
    return;
  }
  tn_onnx_node node = tn_checked_node(scope, op, s->proto);
  if (node.op->import) {
    tn_import_node(&node);
  } else {
    s->branching = tn_read_branching(&node);
  }
}

void tn_walk_step(tn_frame **walk) {
  bool leaves = (*walk)->next == (*walk)->body->node_count;
  tn_frame *frame = leaves ? (*walk)->caller : *walk;
  if (!leaves) frame->next++;
  step s = {walk, .proto = frame->body->nodes[frame->next - 1]};

  tn_builder *b = frame->scope->builder;
  tn_graph *graph = b->graph;
  tn_origin *origin = TN_NEW(graph->arena, tn_origin);
  *origin = (tn_origin){tn_onnx_node_name(s.proto), s.proto->op_type};
  if (frame->scope->call_path)
    origin->name = tn_arena_format(graph->arena, "%s%s", frame->scope->call_path, origin->name);
  b->origin = origin;
  if (tn_try(graph->diag, leaves ? leave_frame : visit_node, &s) != TN_OK)
    tn_raise(graph->diag, graph->diag->status, "%s: %s", tn_origin_string(graph, origin),
             graph->diag->message);
  if (s.branching.condition) tn_walk_branches(walk, &s.branching);
}

const tn_bundle **tn_import_graph(tn_scope *scope, const TnPb__Graph *graph) {
  const tn_origin *origin = scope->builder->origin;
  tn_frame *walk = graph_frame(scope, graph, NULL);
  while (walk->caller || walk->next < walk->body->node_count) tn_walk_step(&walk);
  scope->builder->origin = origin;
  const tn_bundle **outputs = TN_NEW_ARRAY(scope->values.arena, const tn_bundle *, graph->n_output);
  for (size_t k = 0; k < graph->n_output; k++) outputs[k] = output_of(walk, (int)k);
  return outputs;
}

const tn_bundle **tn_import_subgraph(tn_onnx_node *node, tn_builder *b, const TnPb__Graph *graph,
                                     const tn_bundle *const *inputs, int input_count) {
  if (graph->n_input != (size_t)input_count)
    tn_refuse(b, "its body has %zu inputs, but must have %d", graph->n_input, input_count);
  tn_scope *scope = tn_scope_nest(node->scope, b);
  for (int k = 0; k < input_count; k++)
    tn_scope_define_bundle(scope, graph->input[k]->name, inputs[k]);
  return tn_import_graph(scope, graph);
}
