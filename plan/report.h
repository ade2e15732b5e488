// plan/report.h: what `--emit plan` prints of a choice.
#ifndef TENON_PLAN_REPORT_H
#define TENON_PLAN_REPORT_H

#include "plan/planner.h"

// Appends to the planner's log. `how` is a word such as "chosen".
void tn_report_choice(tn_planner *planner, const tn_node *subject, const tn_candidate *candidates,
                      int count, tn_choice choice, const char *how);

#endif
