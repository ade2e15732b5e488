// codegen/schedules/parts.h: a few long sums would leave threads idle, so their steps are cut into
// parts. Each part leaves its state in shared memory, and a closing call of the kernel joins them
// in order. The sizes alone decide the cuts, so the number of threads changes no bit.
//
//   if closing:  join the parts' states      else:  take this part's steps
//   if one of several parts:  share          else:  finish the sum
#ifndef TENON_CODEGEN_SCHEDULES_PARTS_H
#define TENON_CODEGEN_SCHEDULES_PARTS_H

#include "codegen/schedules/schedule.h"

typedef struct tn_parts {
  tn_lowering *l;
  const tn_dim *sums, *steps;
  const tn_dim *count, *steps_in_part;  // For each sum.
  // That shared memory has room for. NULL without a `split`: then only tn_enter_part() applies.
  const tn_dim *states;

  // Of the task at hand.
  const tn_dim *part, *sum, *state_bytes;
  const tn_dim *first_step, *end_step;
} tn_parts;

// No part of several has fewer than about `least_steps`.
tn_parts tn_cut_into_parts(tn_lowering *l, const tn_plan *plan, const tn_dim *sums,
                           const tn_dim *steps, const tn_dim *least_steps);
// The part must be the outermost axis of the tasks, since the closing call has one for each sum.
void tn_enter_part(tn_parts *p, const tn_dim *part, const tn_dim *sum, const tn_dim *state_bytes);

// These open the two branches. The second returns where the part's state goes.
void tn_if_closing(const tn_parts *p);
tn_ref tn_if_sharing(const tn_parts *p);
// Opens a loop over the sum's parts, and returns the state of one.
tn_ref tn_for_each_part(const tn_parts *p);

// For a plan's `split`: 0 unless there can be few sums, of terms enough for two parts.
int tn_split_for(const tn_planning *p, const tn_dim *sums, const tn_dim *terms_in_sum);

#endif
