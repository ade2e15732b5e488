// codegen/lower.h: one node of the graph to one kernel, and how to call it.
#ifndef TENON_CODEGEN_LOWER_H
#define TENON_CODEGEN_LOWER_H

#include "codegen/target.h"
#include "ir/graph.h"
#include "ir/loop.h"

typedef enum tn_argument_kind {
  TN_ARGUMENT_INPUT,       // The address of the node's input number `input`.
  TN_ARGUMENT_RESULT,      // The address of its result, which overlaps no input.
  TN_ARGUMENT_DIM,         // The value of `dim`, which holds no index.
  TN_ARGUMENT_RANDOM_KEY,  // The key of base/random.h for the node `random`.
  TN_ARGUMENT_ZEROS,       // The address of `zero_bytes` bytes that are all zero.
} tn_argument_kind;

typedef struct tn_argument {
  tn_argument_kind kind;
  int input;
  const tn_dim *dim;
  const tn_node *random;
  int64_t zero_bytes;
} tn_argument;

typedef struct tn_launch {
  tn_kernel *kernel;  // Named after its schedule and operations, so not uniquely.
  TN_LIST(tn_argument) arguments;
  // Tasks are independent: any split of [0, tasks) among threads gives the same bits. Neighbours
  // share data, so a thread should take them in runs. With no task there is no call.
  const tn_dim *tasks;
  // Roughly, cycles for all the tasks together, to decide whether threads are worth waking.
  const tn_dim *cycles;
  const tn_dim *scratch_bytes;   // For each thread.
  TN_LIST(const char *) faults;  // The message of fault k is at k - 1, and names the ONNX node.
} tn_launch;

typedef struct tn_lowering_options {
  const tn_target *target;
  bool plain;     // -O0: scalar loops in one task.
  bool observed;  // The program shows what each kernel and builtin made; see tn_observe().
} tn_lowering_options;

// For any node but a const, a reshape (which is its input's memory) or one of kind TN_CONTROL.
// Call it under the guards of the node's region. The launch lives in `arena`.
tn_launch tn_lower(tn_arena *arena, const tn_lowering_options *options, const tn_node *node);

#endif
