// check/diagnose/diagnose.h: explaining what an examination has found.
#ifndef TENON_CHECK_DIAGNOSE_DIAGNOSE_H
#define TENON_CHECK_DIAGNOSE_DIAGNOSE_H

#include "check/diagnose/subgraph.h"

// Fills in the blame for a cell of one of Tenon's levels. (blame.c)
void tn_blame_level(tn_examination *e, tn_blame *blame);

// Fills in the report's losses, if there is --precision or another model in lower precision. Where
// that model is wrong, the worst of them gets the blame. (losses.c)
void tn_rank_losses(tn_examination *e);
// Whether the other model is such a copy, and losses are asked for.
bool tn_other_is_narrower(const tn_examination *e);
// The case that says the most about accuracy, or -1.
int tn_largest_ordinary_row(const tn_examination *e);

// Adds notes on how far --precision moves the outputs. (precision.c)
void tn_note_precision(tn_examination *e);

// Writes the smallest model that is still wrong as the blamed cell is. (reduce.c)
void tn_reduce_mismatch(tn_examination *e);
// Its last step: smaller sizes and rounder inputs.
void tn_reduce_inputs(tn_examination *e, tn_subgraph *subgraph);
// Likewise for two given models, and writes both. (reduce_pair.c)
void tn_reduce_pair(tn_examination *e);

#endif
