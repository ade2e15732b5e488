// The typing rules of nodes that call a region, a builtin or a custom operator.
#include "ir/analysis/kernel.h"
#include "ir/graph/ragged.h"
#include "ir/verify/rules.h"

static void has_count(const tn_verifier *v, const char *what, int count, int needed) {
  TN_DEMAND(v, count == needed, "found %d %s where %d are needed", count, what, needed);
}

// Whether the extent takes whatever value arrives, being bound by the node or by its loop body.
static bool is_rebound(const tn_verifier *v, const tn_dim *extent) {
  const tn_node *node = v->node;
  for (int k = 0; k < node->attributes.binds.count; k++)
    if (node->attributes.binds.items[k] == extent) return true;
  for (int k = 0; k < node->regions[0]->binds.count; k++)
    if (node->regions[0]->binds.items[k] == extent) return true;
  return false;
}

// `count` values flow across a region's boundary.
static void flow(const tn_verifier *v, tn_value *const *from, int from_first, tn_value *const *to,
                 int to_first, int count) {
  for (int k = 0; k < count; k++) {
    const tn_type *source = &from[from_first + k]->type;
    const tn_type *target = &to[to_first + k]->type;
    has_form(v, source, target->dtype, target->rank);
    for (int axis = 0; axis < target->rank; axis++)
      if (!is_rebound(v, target->dims[axis]))
        compatible_extent(v, source->dims[axis], target->dims[axis]);
  }
}

// The region takes the inputs from `first` on, and gives the node's results.
static void verify_call(const tn_verifier *v, const tn_region *region, int first) {
  const tn_node *node = v->node;
  has_count(v, "parameters", region->parameters.count, node->inputs.count - first);
  has_count(v, "returned values", region->results.count, node->results.count);
  flow(v, node->inputs.items, first, region->parameters.items, 0, region->parameters.count);
  flow(v, region->results.items, 0, node->results.items, 0, node->results.count);
}

static bool reads_only_parameters(const tn_node *node, const tn_value *except) {
  for (int k = 0; k < node->inputs.count; k++)
    if (tn_node_input(node, k) != except && tn_node_input(node, k)->node) return false;
  return true;
}

static void verify_chain(const tn_verifier *v) {
  const tn_region *body = v->node->regions[0];
  verify_call(v, body, 0);
  tn_node *const *stages = body->nodes.items;
  int last = body->nodes.count - 1;
  TN_DEMAND(v, last > 0, "needs two stages or more");
  for (int n = 1; n <= last; n++) {
    TN_DEMAND(v, tn_can_precede(stages[n - 1]), "stage %d cannot compute a part of its result", n);
    const tn_value *passed = tn_node_result(stages[n - 1]);
    TN_DEMAND(v, tn_can_follow(stages[n], passed) && reads_only_parameters(stages[n], passed),
              "stage %d needs more than a part of the one before", n + 1);
  }
  TN_DEMAND(v, body->results.items[0]->node == stages[last], "does not return its last stage");
}

static void verify_siblings(const tn_verifier *v) {
  const tn_region *body = v->node->regions[0];
  verify_call(v, body, 0);
  int count = body->nodes.count;
  TN_DEMAND(v, count >= 2 && count <= TN_MOST_SIBLINGS, "takes 2 to %d products", TN_MOST_SIBLINGS);
  has_count(v, "results", body->results.count, count);
  for (int n = 0; n < count; n++) {
    const tn_node *node = body->nodes.items[n];
    TN_DEMAND(v, tn_are_siblings(body->nodes.items[0], node) && reads_only_parameters(node, NULL),
              "node %d is no product like the first, of the same left operand", n + 1);
    TN_DEMAND(v, body->results.items[n]->node == node, "does not return its nodes in order");
  }
}

static void verify_loop(const tn_verifier *v) {
  const tn_node *node = v->node;
  const tn_region *body = node->regions[0];
  int carried = node->results.count;
  has_form(v, input(v, 0), TN_I64, 0);
  has_form(v, input(v, 1), TN_BOOL, 0);
  TN_DEMAND(v, carried <= node->inputs.count - 2, "has more results than carried values");
  has_count(v, "parameters", body->parameters.count, node->inputs.count - 1);
  has_count(v, "returned values", body->results.count, carried + 1);
  has_form(v, &body->parameters.items[0]->type, TN_I64, 0);
  has_form(v, &body->results.items[0]->type, TN_BOOL, 0);
  flow(v, node->inputs.items, 2, body->parameters.items, 1, node->inputs.count - 2);
  flow(v, body->results.items, 1, body->parameters.items, 1, carried);
  flow(v, body->parameters.items, 1, node->results.items, 0, carried);
}

static void verify_ragged(const tn_verifier *v) {
  const tn_node *node = v->node;
  const tn_region *body = node->regions[0];
  int lengths = tn_lengths_count(node), captured = node->inputs.count - lengths;
  TN_DEMAND(v, lengths >= 1 && captured >= 0 && body->binds.count % TN_SYMBOLS_PER_LENGTHS == 0,
            "its region must bind two symbols, and two more for each vector of lengths");
  for (int k = 0; k < body->binds.count; k++)
    TN_DEMAND(v, body->binds.items[k]->limit, "'%s' needs a limit", body->binds.items[k]->name);
  for (int n = 0; n < body->nodes.count; n++)
    TN_DEMAND(v, !body->nodes.items[n]->attributes.binds.count, "no node in it may bind a symbol");
  for (int k = 0; k < lengths; k++) {
    has_form(v, input(v, k), TN_I64, 1);
    same_shape(v, input(v, k), input(v, 0));
  }
  has_count(v, "parameters", body->parameters.count, captured);
  has_count(v, "results", node->results.count, 1);
  has_count(v, "returned values", body->results.count, 1);
  for (int k = 0; k < captured; k++) {
    has_dtype(v, &body->parameters.items[k]->type, input(v, lengths + k)->dtype);
    same_shape(v, &body->parameters.items[k]->type, input(v, lengths + k));
  }
  tn_type piece = body->results.items[0]->type;
  TN_DEMAND(v, piece.rank >= 1, "needs a rank of 1 or more");
  has_form(v, result(v), piece.dtype, piece.rank);
  piece.dims[0] = result(v)->dims[0];
  same_shape(v, &piece, result(v));
}

static void verify_builtin(const tn_verifier *v) {
  TN_DEMAND(v, v->node->attributes.builtin, "names no builtin");
  TN_DEMAND(v, v->node->results.count > 0, "gives no result");
  // The others check their own operands when they run.
  if (v->node->attributes.builtin != TN_BUILTIN_NONZERO) return;
  has_count(v, "operands", v->node->inputs.count, 1);
  has_count(v, "results", v->node->results.count, 1);
  has_dtype(v, input(v, 0), TN_BOOL);
  has_form(v, result(v), TN_I64, 2);
  same_extent(v, result(v)->dims[0], constant(v, input(v, 0)->rank));
}

static const tn_type *extern_buffer(const tn_verifier *v, const tn_value_list *values, int k) {
  TN_DEMAND(v, k >= 0 && k < values->count, "its call names an operand or a result that it lacks");
  const tn_type *type = &values->items[k]->type;
  TN_DEMAND(v, type->dtype != TN_STRING, "cannot pass strings");
  return type;
}

static void verify_extern_argument(const tn_verifier *v, const tn_extern_argument *argument) {
  const tn_node *node = v->node;
  switch (argument->passing) {
    case TN_PASS_INPUT: extern_buffer(v, &node->inputs, argument->input); break;
    case TN_PASS_RESULT: extern_buffer(v, &node->results, argument->result); break;
    case TN_PASS_COPY: {
      const tn_type *from = extern_buffer(v, &node->inputs, argument->input);
      const tn_type *to = extern_buffer(v, &node->results, argument->result);
      has_form(v, from, to->dtype, to->rank);
      for (int axis = 0; axis < to->rank; axis++) same_extent(v, from->dims[axis], to->dims[axis]);
      break;
    }
    case TN_PASS_INTEGER: tn_verify_dim(v, argument->integer, NULL); break;
    case TN_PASS_FLOAT: break;
  }
  TN_DEMAND(v, !argument->dtype || tn_dtype_is(argument->dtype, TN_ORDERED), "C has no type %s",
            tn_dtype_name(argument->dtype));
}

static void verify_extern(const tn_verifier *v) {
  const tn_extern *call = v->node->attributes.call;
  if (!call || !*call->function) tn_verifier_fail(v, "names no function");
  TN_DEMAND(v, v->node->results.count > 0, "gives no result");
  TN_DEMAND(v, call->arguments.count <= TN_MAX_C_ARGUMENTS, "passes more than %d arguments",
            TN_MAX_C_ARGUMENTS);
  for (int k = 0; k < call->arguments.count; k++)
    verify_extern_argument(v, &call->arguments.items[k]);
  if (call->returning != TN_RETURNS_RESULT) return;
  const tn_type *returned = extern_buffer(v, &v->node->results, call->result);
  TN_DEMAND(v, returned->rank == 0 && tn_dtype_is(returned->dtype, TN_ORDERED),
            "a returned result must have rank 0 and a type that C has");
}

void tn_verify_control(const tn_verifier *v) {
  const tn_node *node = v->node;
  switch (node->op) {
    case TN_OP_BIND:
      has_form(v, input(v, 0), TN_I64, 0);
      has_entries(v, "binds", node->attributes.binds, 1);
      has_count(v, "results", node->results.count, 0);
      break;
    case TN_OP_IF:
      has_form(v, input(v, 0), TN_BOOL, 0);
      verify_call(v, node->regions[0], 1);
      verify_call(v, node->regions[1], 1);
      break;
    case TN_OP_LOOP: verify_loop(v); break;
    case TN_OP_RAGGED: verify_ragged(v); break;
    case TN_OP_FUSED: verify_call(v, node->regions[0], 0); break;
    case TN_OP_CHAIN: verify_chain(v); break;
    case TN_OP_SIBLINGS: verify_siblings(v); break;
    case TN_OP_EXTERN: verify_extern(v); break;
    default: verify_builtin(v);
  }
}
