// codegen/emit/lowering.h: what schedules are written with.
//
// A schedule opens loops and asks for a value's element at an index. The request travels back
// through the kernel's nodes until it reaches memory, so a fused kernel needs no temporaries.
//
// Indices are dimension expressions over loop counters. A sweep makes one counter a vector of
// consecutive values, and whether an access is then a load, a broadcast or a gather is read off
// the stride of its address. At least one lane is active wherever code runs, so an access that is
// the same in every lane never needs a mask.
#ifndef TENON_CODEGEN_LOWER_LOWERING_H
#define TENON_CODEGEN_LOWER_LOWERING_H

#include "codegen/lower.h"

typedef struct tn_remembered {
  const tn_value *value;
  const tn_dim *index[TN_MAX_RANK];
  bool at_any_index;
  tn_ref element;
} tn_remembered;

// The lanes of the innermost sweep.
typedef struct tn_lanes {
  int count;            // 1 outside a sweep.
  const tn_dim *lane;   // The index of a lane, and
  const tn_dim *block;  // of the vector.
  tn_ref mask;          // 0 where all are active.
} tn_lanes;

// Makes each access to an input or the result prefetch what it will want `steps` of `index` later.
typedef struct tn_lookahead {
  const tn_dim *index;
  int steps;
} tn_lookahead;

typedef struct tn_lowering {
  tn_arena *arena;
  tn_graph *graph;
  const tn_lowering_options *options;
  tn_loop_builder *b;
  tn_launch launch;
  const tn_dim *scratch_used;  // By the plan at hand.

  const tn_frame *frame;  // The kernel whose elements are asked for,
  const tn_value *root;   // and its result.
  bool is_stage;          // It runs within another kernel's task, so its own tasks are plain loops.

  int irregular;  // Counts gathers, masks and divisions in sweeps, for planning.
  tn_lanes lanes;
  tn_lookahead lookahead;
  bool only_prefetches;  // Makes each vector load prefetch its lines, for a result that is dropped.
  TN_LIST(tn_ref) counters;            // By index number.
  TN_LIST(const tn_dim *) vectorized;  // By index number: block * lanes + lane, or NULL.
  TN_LIST(tn_remembered) known;        // Those of the open blocks.
  TN_LIST(int) block_starts;           // In `known`.
} tn_lowering;

static inline const tn_dim *tn_number(const tn_lowering *l, int64_t value) {
  return tn_dim_constant(l->graph->dims, value);
}

// An empty kernel, within `frame`.
tn_lowering tn_lower_start(tn_arena *arena, const tn_lowering_options *options,
                           const tn_frame *frame);

static inline void tn_lower_enter(tn_lowering *l, const tn_frame *frame) {
  l->frame = frame;
  l->root = frame->body.result;
}

// ---- Arguments and dimensions (dims.c)

tn_ref tn_lower_argument(tn_lowering *l, tn_argument argument);
// A new index that holds `value`, which lies below `extent`.
const tn_dim *tn_lower_counter(tn_lowering *l, const tn_dim *extent, tn_ref value);
// Likewise for an expression, which is then computed once. One without an index stays as it is.
const tn_dim *tn_lower_named(tn_lowering *l, const tn_dim *extent, const tn_dim *dim);
// `dim` in terms of the current sweep's block and lane.
const tn_dim *tn_lower_in_lanes(tn_lowering *l, const tn_dim *dim);
// Whether the expression holds a counter whose value is a vector that no stride describes.
bool tn_lower_is_irregular(const tn_lowering *l, const tn_dim *dim);
// Of an expression in lanes: its value in the first lane.
const tn_dim *tn_lower_first_lane(tn_lowering *l, const tn_dim *dim);
// The number of lanes of anything that is read at `index`.
int tn_lower_lanes_at(tn_lowering *l, const tn_dim *const *index, int rank);
tn_ref tn_lower_dim(tn_lowering *l, const tn_dim *dim);              // An i64.
tn_ref tn_lower_condition(tn_lowering *l, const tn_dim *condition);  // A bool.

// ---- Loops and branches (loops.c). Elements that are computed in one are forgotten at its end.

// A counter from `begin` up to `end`, within [0, extent).
const tn_dim *tn_lower_for(tn_lowering *l, const tn_dim *extent, const tn_dim *begin,
                           const tn_dim *end);
const tn_dim *tn_lower_for_all(tn_lowering *l, const tn_dim *extent);
// Adds `count` tasks to the launch, and gives those of them that this call is to run.
void tn_lower_task_range(tn_lowering *l, const tn_dim *count, const tn_dim **begin,
                         const tn_dim **end);
// Likewise, and loops over them.
const tn_dim *tn_lower_for_tasks(tn_lowering *l, const tn_dim *count);
// Likewise for a grid of tasks, the last axis running fastest.
void tn_lower_for_task_grid(tn_lowering *l, const tn_dim *const *counts, int rank,
                            const tn_dim **task);
void tn_lower_if(tn_lowering *l, tn_ref condition);
void tn_lower_else(tn_lowering *l);
void tn_lower_end(tn_lowering *l);

// Runs what follows for the lanes where `condition` holds. Returns the mask to restore.
tn_ref tn_lower_where(tn_lowering *l, tn_ref condition);
void tn_lower_end_where(tn_lowering *l, tn_ref outer_mask);

// A vector loop, whose body is emitted once for whole vectors and once for a masked tail:
//
//   for (tn_sweep s = tn_sweep_all(extent, lanes); tn_sweep_next(l, &s);) ... s.index ...
typedef struct tn_sweep {
  const tn_dim *extent;
  int lanes;
  // The part to cover: `part_size` elements, a multiple of `lanes`, from part * part_size.
  const tn_dim *part;
  int64_t part_size;

  const tn_dim *index;
  int stage;
} tn_sweep;

static inline tn_sweep tn_sweep_all(const tn_dim *extent, int lanes) {
  return (tn_sweep){.extent = extent, .lanes = lanes};
}
bool tn_sweep_next(tn_lowering *l, tn_sweep *sweep);
int tn_sweep_lanes(const tn_lowering_options *options, const tn_dim *extent);

// ---- Memory (memory.c). A position counts elements from a pointer.

tn_ref tn_lower_load(tn_lowering *l, tn_dtype dtype, tn_ref pointer, const tn_dim *position);
void tn_lower_store(tn_lowering *l, tn_ref pointer, const tn_dim *position, tn_ref element);
tn_ref tn_lower_load_result(tn_lowering *l, const tn_dim *const *index);
void tn_lower_store_result(tn_lowering *l, const tn_dim *const *index, tn_ref element);

// Sets so many bytes of the thread's scratch memory aside, and returns their offset.
const tn_dim *tn_reserve_scratch(tn_lowering *l, const tn_dim *bytes);
tn_ref tn_lower_scratch(tn_lowering *l, const tn_dim *offset);
tn_ref tn_lower_address(tn_lowering *l, tn_dtype dtype, tn_location location);
tn_ref tn_lower_zeros(tn_lowering *l, int64_t bytes);  // The address of so many.
tn_ref tn_lower_load_input(tn_lowering *l, tn_dtype dtype, tn_location location);

// ---- Elements (elements.c, folds.c)

tn_ref tn_lower_element(tn_lowering *l, const tn_value *value, const tn_dim *const *index);
// Answers later requests in this block with `element`; for every index if `index` is NULL.
void tn_lower_remember(tn_lowering *l, const tn_value *value, const tn_dim *const *index,
                       tn_ref element);
// Stores what the kernel makes of `element`, which is `producer`'s at `index`.
void tn_lower_epilogue(tn_lowering *l, const tn_node *producer, const tn_dim *const *index,
                       tn_ref element);
// The lanes to take `columns` through the kernel's epilogue in: a power of two up to `most`.
int tn_epilogue_width(const tn_frame *frame, const tn_dim *columns, int most);
// Where a gather or a scatter points, for its walked element `index`. The positions are checked.
void tn_lower_positions(tn_lowering *l, const tn_node *node, const tn_dim *const *index, int rank,
                        const tn_dim **pointed);
// A fold's or a product's element, by loops around the current lanes.
tn_ref tn_lower_folded_element(tn_lowering *l, const tn_node *node, const tn_dim *const *index);
// The type to fold a reduce's elements in.
tn_dtype tn_accumulator_dtype(const tn_node *reduce);
tn_ref tn_lower_identity(tn_lowering *l, tn_op combine, tn_dtype dtype);
tn_ref tn_lower_combine(tn_lowering *l, tn_op combine, tn_dtype dtype, tn_ref x, tn_ref y);
tn_ref tn_lower_multiply_add(tn_lowering *l, tn_ref x, tn_ref y, tn_ref sum);
// An f16 or bf16 as an f32, and any other as it is.
tn_ref tn_lower_widened(tn_lowering *l, tn_dtype dtype, tn_ref element);
tn_ref tn_lower_literal(tn_lowering *l, tn_dtype dtype, const void *element);
// Where one spatial axis of a window or a convolution reads.
const tn_dim *tn_slide(const tn_node *node, int axis, const tn_dim *position, const tn_dim *tap);

#endif
