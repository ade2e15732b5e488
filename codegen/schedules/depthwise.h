// codegen/schedules/depthwise.h: what the schedules of a depthwise convolution share.
#ifndef TENON_CODEGEN_SCHEDULES_DEPTHWISE_H
#define TENON_CODEGEN_SCHEDULES_DEPTHWISE_H

#include "codegen/schedules/schedule.h"

// The kernel's convolution, if that is depthwise over a line or an image, with a filter of fixed
// size, and only element-wise work follows it. Else NULL.
const tn_node *tn_depthwise_anchor(const tn_planning *p);
// Stores what the kernel makes of the convolution's element. Two calls may have one index.
void tn_store_depthwise(tn_lowering *l, const tn_node *conv, const tn_dim *const *index,
                        tn_ref sum);

#endif
