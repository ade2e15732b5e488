// codegen/schedules/schedule.h: schedules, and the plans that they offer.
//
// A schedule is a way to arrange a kernel's loops. It lists the plans that are legal for a kernel,
// estimates their cycles, and emits the one that plan/planner.h picks. Emitting decides nothing.
#ifndef TENON_CODEGEN_SCHEDULES_SCHEDULE_H
#define TENON_CODEGEN_SCHEDULES_SCHEDULE_H

#include "codegen/emit/lowering.h"

typedef struct tn_schedule tn_schedule;
typedef struct tn_plan tn_plan;
typedef TN_LIST(tn_plan) tn_plans;

// A schedule uses the fields that it needs, and leaves the rest zero. Sizes hold no index.
struct tn_plan {
  const tn_schedule *schedule;
  const tn_node *anchor;  // The product, reduction or transform that the loops are built around.
  const tn_dim *when;     // The run-time sizes that it serves; NULL for all.

  const struct tn_microkernel *microkernel;
  int mr, nr;                  // The register tile: rows or pixels, and columns.
  int tail_mr;                 // A smaller tile for the last rows.
  int kr;                      // The steps of the depth that one instruction takes.
  const tn_dim *mc, *nc, *kc;  // A task's rows and columns, and a block of the depth; NULL for all.
  bool prefetches;
  int few_tiles;    // Up to so many of a block do not repay sharing their widened panels.
  bool alternates;  // See tn_lower_alternate_tasks().

  int split;  // 0, or the depth is cut into parts until there are up to so many tasks.

  int axis;               // The one that is transposed, or cut into tasks.
  int swept_axes;         // How many trailing axes a vector loop runs over as one,
  tn_hurdles hurdles;     // and what this leaves in it.
  const tn_dim *period;   // NULL, or the last axis runs as two, of which this is the second.
  tn_interior *interior;  // NULL, or the swept axis has a loop for this and one for its borders.
  bool rows_inside;       // The loop over a task's rows lies within the sweep.
  bool sums_together;     // The lanes of a group's rows are folded in one go.
  tn_plans stages;

  tn_cycles cycles[TN_SCENARIOS];
};

// What plans are made for: a box of a kernel's domain, whose sizes hold no index.
typedef struct tn_planning {
  tn_arena *arena;
  const tn_lowering_options *options;
  tn_planner *planner;
  const tn_frame *frame;
  tn_box box;
  bool is_stage;
  bool aligns_columns;  // The box starts at a multiple of `nr` along its last axis, whatever that
                        // is.
  const tn_schedule *schedule;  // The one that is asked,
  const void *notes;            // and what its offer leaves for its cost.
  tn_plans offers;
} tn_planning;

struct tn_schedule {
  const char *name;
  void (*offer)(tn_planning *p);  // Calls tn_offer_plan() for each legal plan.
  tn_cycles (*cost)(tn_planning *p, const tn_plan *plan);  // In the planner's scenario.
  // The box is no larger than the one that was planned for, and is whole wherever that was.
  void (*emit)(tn_lowering *l, const tn_plan *plan, const tn_box *box);
  // Its box is of the kernel's domain. The others' is of the result, where those two differ.
  bool walks_domain;
  bool competes;  // With the schedules before it. Otherwise it is asked only where they have no
                  // plan.
};

#define TN_SCHEDULE(name) extern const tn_schedule tn_##name##_schedule;
#include "codegen/schedules/schedules.def"
#undef TN_SCHEDULE

void tn_offer_plan(tn_planning *p, tn_plan plan);
// The plans for a node of the graph, in the order in which a run tries their conditions.
tn_plans tn_plan_kernel(tn_arena *arena, const tn_lowering_options *options, const tn_frame *frame);
// The one plan for a stage of the kernel that `outer` is about.
tn_plan tn_plan_stage(const tn_planning *outer, const tn_frame *frame, const tn_box *box,
                      bool aligns_columns);
// `box` is of the domain of the kernel that `l` is in.
void tn_emit_plan(tn_lowering *l, const tn_plan *plan, const tn_box *box);
void tn_emit_stage(tn_lowering *l, const tn_frame *frame, const tn_plan *plan, const tn_box *box);
// Words such as "gemm fma mr=6 nr=64 mc=96", with sizes as they usually come out.
const char *tn_plan_name(tn_arena *arena, tn_planner *planner, const tn_plan *plan);

// ---- For offers and costs (estimates.c)

static inline const tn_dim *tn_planned_number(const tn_planning *p, int64_t value) {
  return tn_dim_constant(p->planner->graph->dims, value);
}
static inline const tn_dim *tn_planned_block(const tn_planning *p, int64_t size) {
  return tn_planned_number(p, tn_block_size(p->planner, size));
}
// Whether schedules that only speed things up may be used, as they may above -O0.
static inline bool tn_may_optimize(const tn_planning *p) {
  return !p->options->plain;
}
// The kernel's result, if a node of that kind makes it.
static inline const tn_node *tn_root_made_by(const tn_planning *p, tn_op op) {
  return tn_made_by(p->frame->body.result, op);
}

// Offers the plan for one swept axis and for more, up to `most`, for as long as no access gets less
// regular. Emitting the loops to see is simpler than predicting that, and takes microseconds.
void tn_offer_sweeps(tn_planning *p, tn_plan plan, int most);
tn_hurdles tn_count_hurdles(const tn_planning *p, const tn_plan *plan);
// Sets the plan's hurdles. A sweep that gathers or shuffles has enough to do with one register, and
// gets that as its `nr`.
void tn_fit_sweep(const tn_planning *p, tn_plan *plan);
static inline bool tn_is_hindered(tn_hurdles hurdles) {
  return hurdles.irregular + hurdles.masks > 0;
}
// For one vector.
double tn_hurdle_cycles(const tn_planning *p, tn_hurdles hurdles, double lanes);
// Of a sweep: `nr`, if that is set and the extent is not too short for it.
int tn_plan_lanes(const tn_lowering_options *options, const tn_plan *plan, const tn_dim *extent);
// Of the kernel's arithmetic in vector loops over the trailing `swept_axes` of `extents`.
tn_cycles tn_sweep_cycles(tn_planning *p, const tn_plan *plan, const tn_dim *const *extents,
                          int rank);
// The condition that a tensor is large enough to be worth prefetching. It has at least one axis.
const tn_dim *tn_outgrows_caches(const tn_type *type);
// The share of the whole domain that the box is.
double tn_share_of_domain(tn_planning *p);
// For a schedule that has a single plan: the kernel's effort at full speed.
tn_cycles tn_effort_cycles(tn_planning *p, const tn_plan *plan);

#endif
