// check/diagnose/tool.h: explaining a mismatch of another tool, whose insides cannot be seen.
#ifndef TENON_CHECK_DIAGNOSE_TOOL_H
#define TENON_CHECK_DIAGNOSE_TOOL_H

#include "check/diagnose/pairing.h"

static inline const tn_finding *tn_blamed_finding(const tn_check_report *report) {
  return &report->columns.items[report->blame.column].findings[report->blame.row];
}

// Asks the tool for its steps, and bisects them. Returns the folder of its notes. (steps.c)
const char *tn_blame_step(tn_examination *e, tn_blame *blame);

// Says how the nodes that make `name` differ from those that make its partner, where their
// operators are the same. (differences.c)
void tn_blame_difference(tn_examination *e, const tn_pairing *pairing, const char *name,
                         tn_blame *blame);

// The blame's cause where its message tells that, and otherwise NULL. (cause.c)
const char *tn_cause_in_message(const tn_examination *e);
// The cause from all that is known. It is best where `e` is of a reduced model.
const char *tn_cause_of(tn_examination *e, const tn_blame *blame);

#endif
