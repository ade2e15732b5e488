// check/subjects/subjects.h: what can be checked against the model.
#ifndef TENON_CHECK_SUBJECTS_SUBJECTS_H
#define TENON_CHECK_SUBJECTS_SUBJECTS_H

#include "check/examination.h"

// Each adds its subject's columns.
void tn_examine_levels(tn_examination *e);
void tn_examine_other_model(tn_examination *e);
void tn_examine_engine(tn_examination *e);

// Widens every row's latitude by what Winograd's convolutions need, if the model suits them.
void tn_allow_for_winograd(tn_examination *e);

// Each fills in the blame for a cell. That of a level is in check/diagnose/diagnose.h.
void tn_blame_other_model(tn_examination *e, tn_blame *blame);
void tn_blame_engine(tn_examination *e, tn_blame *blame);

// Each fills in the report's steps for a cell.
void tn_trace_level(tn_examination *e, int row, int column);
void tn_trace_other_model(tn_examination *e, int row);

#endif
