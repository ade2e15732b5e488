// codegen/schedules/winograd.h: what the schedules of Winograd's algorithm share.
#ifndef TENON_CODEGEN_SCHEDULES_WINOGRAD_H
#define TENON_CODEGEN_SCHEDULES_WINOGRAD_H

#include "codegen/schedules/schedule.h"

// The transform that the kernel is built around, or NULL.
const tn_node *tn_kernel_transform(const tn_planning *p);

#endif
