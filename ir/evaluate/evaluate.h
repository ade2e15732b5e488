// ir/evaluate/evaluate.h: the reference evaluator: each primitive in plain C, as ops.def words it.
//
// It shares nothing with the code generator. It checks guards, works out extents from its
// concrete operands wherever they decide them, and holds those against the symbolic types.
#ifndef TENON_IR_EVALUATE_EVALUATE_H
#define TENON_IR_EVALUATE_EVALUATE_H

#include "ir/graph/graph.h"

// One of the ways of rounding that docs/numerics.md allows.
typedef struct tn_latitude {
  uint64_t sample;
  bool has_winograd;
  const bool *is_chained;  // By node id, or NULL: a product that another order would not make.
  bool is_foreign;         // Another engine may also fuse or regroup plain arithmetic.
} tn_latitude;

// Whether two correct implementations may give this node different bits from the same operands.
bool tn_has_latitude(const tn_node *node, bool is_foreign);

typedef struct tn_evaluation {
  // Holds every f32 as an f64, outputs included. Rounding to other types stays.
  bool in_float64;
  bool widens_narrow_floats;    // With that: those too, so that they are never rounded.
  const tn_latitude *latitude;  // With that: rounds every result after all, in this way.
  uint64_t seed;
  uint64_t call_number;
  // Fills the results, which are allocated, or raises on `diag`.
  void (*call_builtin)(void *user, tn_builtin builtin, const tn_tensor *inputs, int input_count,
                       tn_tensor *results, int result_count, tn_diag *diag);
  // Calls the function of an extern node with the words of base/c_call.h, or raises.
  void (*call_extern)(void *user, const tn_node *node, const int64_t *words, int count);
  // Sees each node once it has run, and may point a result at other elements of the same shape.
  void (*observe)(void *user, const tn_node *node, const tn_tensor *inputs, tn_tensor *results);
  // Sees the guard that is about to refuse the call.
  void (*refuse)(void *user, const tn_guard *guard);
  void *user;
} tn_evaluation;

// Runs the graph on one tensor for each input, and allocates the outputs' data in `arena`.
// Raises TN_INVALID where a compiled model would refuse the call, and TN_INTERNAL where a type
// turns out to be wrong.
void tn_evaluate(const tn_graph *graph, const tn_evaluation *how, const tn_tensor *inputs,
                 tn_tensor *outputs, tn_arena *arena);

// Computes the one result of a node that is neither random, fused nor control, given the value of
// each symbol. Returns false, with no failure raised, where running it would be an error.
bool tn_evaluate_node_at(const tn_node *node, const int64_t *symbols, const tn_tensor *inputs,
                         tn_tensor *result, tn_arena *arena);

// For a node that names no symbol.
static inline bool tn_evaluate_node(const tn_node *node, const tn_tensor *inputs, tn_tensor *result,
                                    tn_arena *arena) {
  return tn_evaluate_node_at(node, NULL, inputs, result, arena);
}

#endif
