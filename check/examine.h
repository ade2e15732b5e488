// check/examine.h: running a subject on every case, with no verdict or diagnosis yet.
#ifndef TENON_CHECK_EXAMINE_H
#define TENON_CHECK_EXAMINE_H

#include "check/examination.h"

// Fills in the report's columns. The result lives in `arena`, of which its scratch is a child.
tn_examination *tn_examine(tn_arena *arena, const tn_graph *graph, const tn_check_options *options,
                           tn_column_maker *add_columns);

#endif
