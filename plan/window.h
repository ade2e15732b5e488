// plan/window.h: whether a pool is worth taking one axis at a time.
#ifndef TENON_PLAN_WINDOW_H
#define TENON_PLAN_WINDOW_H

#include "plan/planner.h"

// The axis to fold first by itself, or -1 to leave the window whole.
int tn_plan_window(tn_planner *planner, const tn_node *window);

#endif
