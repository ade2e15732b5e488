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

// An element, or with `within` the position that it names on an axis of that extent. Without a
// value, `within` is itself what was computed.
typedef struct tn_remembered {
  const tn_value *value;
  const tn_dim *index[TN_MAX_RANK];
  bool at_any_index;
  const tn_dim *within;
  tn_ref element;
} tn_remembered;

// What makes a kernel's sweeps dearer than their arithmetic, for planning.
typedef struct tn_hurdles {
  double irregular;       // Gathers and divisions, which go lane by lane.
  double masks;           // At borders.
  double gaps;            // Loads that are skipped in places, which hardware does not prefetch.
  double steps;           // Shuffles and checks, each of one register.
  const tn_dim *divisor;  // Of the first such division, or NULL.
} tn_hurdles;

// The stretch of a swept axis in which its formulas are affine (interior.c).
typedef struct tn_interior {
  tn_arena *arena;  // Set while the bounds are learnt, from a kernel that is then thrown away.
  TN_LIST(const tn_dim *) bounds[2];  // It starts at each of the first, and ends at the second.
  int border_lanes;    // Of the loops outside it; 0 for its own, and it is then of whole vectors.
  tn_hurdles borders;  // What those loops hold.
} tn_interior;

// The lanes of the innermost sweep.
typedef struct tn_lanes {
  int count;              // 1 outside a sweep.
  const tn_dim *lane;     // The index of a lane, and
  const tn_dim *block;    // of the vector.
  tn_ref mask;            // 0 where all are active.
  const tn_dim *index;    // The sweep's own,
  tn_interior *interior;  // and NULL, or what it stays within.
} tn_lanes;

// Makes each access to an input or the result prefetch what it will want `steps` of `index` later.
typedef struct tn_lookahead {
  const tn_dim *index;
  int steps;
  const tn_dim *times;  // NULL, or what `steps` is multiplied by. If that is 0, nothing is fetched.
  bool only_gathers;    // Instead, each gather along the last axis prefetches that later row.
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

  tn_hurdles hurdles;
  const tn_dim *backward;  // NULL, or the condition under which tasks go from last to first.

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
// Of an expression in lanes: its value in one of them.
const tn_dim *tn_lower_at_lane(tn_lowering *l, const tn_dim *dim, int lane);
static inline const tn_dim *tn_lower_first_lane(tn_lowering *l, const tn_dim *dim) {
  return tn_lower_at_lane(l, dim, 0);
}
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
// Has the next loop over tasks go backward on every other trip of the graph's loop. What one trip
// read last is still in the cache, and the next then reads that first.
void tn_lower_alternate_tasks(tn_lowering *l);
// Adds tasks as tn_lower_task_range() does, and loops over them.
const tn_dim *tn_lower_for_tasks(tn_lowering *l, const tn_dim *count);
// Likewise for a grid of tasks, the last axis running fastest.
void tn_lower_for_task_grid(tn_lowering *l, const tn_dim *const *counts, int rank,
                            const tn_dim **task);
// The one to prefetch for, a few after `row` of so many.
const tn_dim *tn_lower_later_row(tn_lowering *l, const tn_dim *row, const tn_dim *rows);
void tn_lower_if(tn_lowering *l, tn_ref condition);
void tn_lower_else(tn_lowering *l);
void tn_lower_end(tn_lowering *l);

// Runs what follows for the lanes where `condition` holds. Returns the mask to restore.
tn_ref tn_lower_where(tn_lowering *l, tn_ref condition);
void tn_lower_end_where(tn_lowering *l, tn_ref outer_mask);
// Likewise for a dimension's condition. What is the same in all lanes is a branch, and only the
// rest a mask, which outer loops then need not change.
typedef struct tn_within {
  tn_ref outer_mask;
  tn_ref mask;  // 0 if the condition is the same in all lanes.
} tn_within;
tn_within tn_lower_within(tn_lowering *l, const tn_dim *condition);
void tn_lower_end_within(tn_lowering *l, tn_within within);

// A vector loop, whose body is emitted once for whole vectors and once for a masked tail:
//
//   for (tn_sweep s = tn_sweep_all(extent, lanes); tn_sweep_next(l, &s);) ... s.index ...
typedef struct tn_sweep {
  const tn_dim *extent;
  int lanes;
  // The part to cover: `part_size` elements, a multiple of `lanes`, from part * part_size.
  const tn_dim *part;
  int64_t part_size;
  const tn_dim *origin;   // NULL, or where it starts on an axis
  const tn_dim *limit;    // of this extent.
  tn_interior *interior;  // NULL, or what it stays within.
  bool is_masked;         // The body is emitted only once, with a mask.

  const tn_dim *index;
  int stage;
} tn_sweep;

static inline tn_sweep tn_sweep_all(const tn_dim *extent, int lanes) {
  return (tn_sweep){.extent = extent, .lanes = lanes};
}
// Over a stretch of an axis, where 0 <= begin <= end <= extent.
tn_sweep tn_sweep_between(tn_lowering *l, const tn_dim *extent, const tn_dim *begin,
                          const tn_dim *end, int lanes);
bool tn_sweep_next(tn_lowering *l, tn_sweep *sweep);
int tn_sweep_lanes(const tn_lowering_options *options, const tn_dim *extent);
static inline int tn_register_lanes(const tn_lowering_options *options) {
  return options->target->machine.vector_bytes / (int)sizeof(float);
}

// ---- Interiors (interior.c)

// What `dim` comes to in the current sweep.
const tn_dim *tn_lower_in_interior(tn_lowering *l, const tn_dim *dim);
// The end may lie before the beginning, and either outside the axis.
void tn_interior_range(const tn_interior *interior, const tn_dim *extent, const tn_dim **begin,
                       const tn_dim **end);

// ---- Memory (memory.c). A position counts elements from a pointer.

tn_ref tn_lower_load(tn_lowering *l, tn_dtype dtype, tn_ref pointer, const tn_dim *position);
void tn_lower_store(tn_lowering *l, tn_ref pointer, const tn_dim *position, tn_ref element);
tn_ref tn_lower_load_result(tn_lowering *l, const tn_dim *const *index);
void tn_lower_store_result(tn_lowering *l, const tn_dim *const *index, tn_ref element);
// At `index` and after it along the last axis, which the lanes do not run along.
void tn_lower_store_neighbours(tn_lowering *l, const tn_dim *const *index, const tn_ref *elements,
                               int count);

// Sets so many bytes of the thread's scratch memory aside, and returns their offset.
const tn_dim *tn_reserve_scratch(tn_lowering *l, const tn_dim *bytes);
tn_ref tn_lower_scratch(tn_lowering *l, const tn_dim *offset);
// A pointer to an i64 that starts as 0. A thread gets its tasks in several calls, and this and its
// scratch memory last from one to the next, if it is the first that a kernel's plan reserves.
tn_ref tn_lower_progress(tn_lowering *l);
tn_ref tn_lower_address(tn_lowering *l, tn_dtype dtype, tn_location location);
tn_ref tn_lower_zeros(tn_lowering *l, int64_t bytes);  // The address of so many.
tn_ref tn_lower_load_input(tn_lowering *l, tn_dtype dtype, tn_location location);

// ---- Running totals (totals.c)

enum { TN_LONGEST_SWEEP = 64 };  // In lanes.

typedef struct tn_totals {
  tn_op combine;
  tn_ref identity;
  tn_ref totals;  // A variable, as is
  tn_ref watch;   // what watches for NaN in a minimum or a maximum; else 0.
} tn_totals;

tn_totals tn_totals_start(tn_lowering *l, tn_op combine, tn_dtype dtype, int lanes);
// A minimum or a maximum that is started so gives only its total across the lanes.
tn_totals tn_totals_start_row(tn_lowering *l, tn_op combine, tn_dtype dtype, int lanes);
// In the lanes of `mask`, or in all if that is 0.
void tn_totals_add(tn_lowering *l, const tn_totals *t, tn_ref x, tn_ref mask);
tn_ref tn_totals_of_lanes(tn_lowering *l, const tn_totals *t);
tn_ref tn_totals_across_lanes(tn_lowering *l, const tn_totals *t);  // A scalar.

// ---- Elements (elements.c, folds.c)

tn_ref tn_lower_element(tn_lowering *l, const tn_value *value, const tn_dim *const *index);
// Answers later requests in this block with `element`; for every index if `index` is NULL.
void tn_lower_remember(tn_lowering *l, const tn_value *value, const tn_dim *const *index,
                       tn_ref element);
// Computes beforehand what the value's elements share along the `free` axes, whose entries of
// `index` are ignored. LLVM cannot move loads and checks out of a loop.
void tn_lower_invariants(tn_lowering *l, const tn_value *value, const tn_dim *const *index,
                         tn_axes free);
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
