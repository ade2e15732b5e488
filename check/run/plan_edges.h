// check/run/plan_edges.h: the sizes at which the compiled model changes its plans.
#ifndef TENON_CHECK_RUN_PLAN_EDGES_H
#define TENON_CHECK_RUN_PLAN_EDGES_H

#include "check/examination.h"

// Those of the highest level. If that cannot be compiled there are none, and its column says why.
tn_probe_aims tn_aim_at_plans(tn_examination *e);

#endif
