// check/diagnose/diagnose.h: explaining what an examination has found.
#ifndef TENON_CHECK_DIAGNOSE_DIAGNOSE_H
#define TENON_CHECK_DIAGNOSE_DIAGNOSE_H

#include "check/examination.h"

// Fills in the blame for a cell of one of Tenon's levels. (blame.c)
void tn_blame_level(tn_examination *e, tn_blame *blame);

// Adds notes on how far --precision moves the outputs. (precision.c)
void tn_note_precision(tn_examination *e);

// Writes the smallest model that is still wrong as the blamed cell is. (reduce.c)
void tn_reduce_mismatch(tn_examination *e);

#endif
