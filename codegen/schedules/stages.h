// codegen/schedules/stages.h: what the schedules of a chain share.
#ifndef TENON_CODEGEN_SCHEDULES_STAGES_H
#define TENON_CODEGEN_SCHEDULES_STAGES_H

#include "codegen/schedules/schedule.h"
#include "plan/stages.h"

// The frames of a chain's stages. Stage n passes its result on through `views[n]`.
tn_frame **tn_stage_frames(tn_arena *arena, const tn_frame *chain, const tn_view *views);
// For a box of `passed` in scratch memory. Sets `*bytes` to its size.
tn_view tn_passing_view(const tn_dim *offset, const tn_value *passed, const tn_box *box,
                        const tn_dim **bytes);
// The box at the origin, as plans take it.
tn_box tn_box_to_plan(const tn_box *box);
// The part of `box` that lies inside `type`.
tn_box tn_clip_box(tn_lowering *l, const tn_box *box, const tn_type *type);
// The likely number of tasks.
double tn_likely_stage_tasks(tn_planning *p, const tn_dim *rows);
// The condition under which a plan of one token's rows serves, or NULL if that is too rare to repay
// it. A token has several where heads share keys.
const tn_dim *tn_has_single_token(const tn_planning *p, const tn_dim **its_rows);

#endif
