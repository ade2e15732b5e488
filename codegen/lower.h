// codegen/lower.h: one node of the graph to one kernel, and how to call it.
#ifndef TENON_CODEGEN_LOWER_H
#define TENON_CODEGEN_LOWER_H

#include "codegen/emit/frame.h"
#include "codegen/target.h"
#include "ir/loop/loop.h"
#include "plan/planner.h"

typedef struct tn_launch {
  tn_kernel *kernel;  // Named after its schedule and operations, so not uniquely.
  TN_LIST(tn_argument) arguments;
  // Tasks are independent: any split of [0, tasks) among threads gives the same bits. Neighbours
  // share data, so a thread should take them in runs. With no task there is no call.
  const tn_dim *tasks;
  // Where tasks share a result, each leaves its part in memory that all of them see. A second call,
  // of the first so many tasks, then puts the parts together in a fixed order.
  const tn_dim *closing_tasks;
  const tn_dim *shared_bytes;
  // Roughly, cycles for all the tasks together, to decide whether threads are worth waking.
  const tn_dim *cycles;
  const tn_dim *scratch_bytes;   // For each thread.
  bool resumes;                  // See tn_lower_progress().
  TN_LIST(const char *) faults;  // The message of fault k is at k - 1, and names the ONNX node.
} tn_launch;

typedef struct tn_lowering_options {
  const tn_target *target;
  tn_planner *planner;
  bool plain;     // -O0: scalar loops in one task.
  bool may_pair;  // -O3: see gemm/paired.h.
  bool observed;  // The program shows what each kernel and builtin made; see tn_observe().
  bool is_in_loop;
} tn_lowering_options;

// For any node but a const, a reshape (which is its input's memory) or one of kind TN_CONTROL.
// Call it under the guards of the node's region. The launch lives in `arena`.
tn_launch tn_lower(tn_arena *arena, const tn_lowering_options *options, const tn_node *node);
// What it would choose: the names of the plans, and of the general one's schedule.
const char *tn_plan_of(tn_arena *arena, const tn_lowering_options *options, const tn_node *node,
                       const char **schedule);

#endif
