// ort/values/spares.h: the memory of outputs, on its way from a run to the host and back.
//
// A large output is not copied: the context gives up the block that it lies in. Once the host has
// released the value, a later run gets that block again, and is spared fresh pages.
#ifndef TENON_ORT_VALUES_SPARES_H
#define TENON_ORT_VALUES_SPARES_H

#include "runtime/memory/block.h"

// Of one model. It lasts as long as its loans.
typedef struct tn_ort_spares tn_ort_spares;

typedef struct tn_ort_loan {
  tn_ort_spares *spares;  // NULL for none.
  int output;
  tn_block block;
} tn_ort_loan;

tn_ort_spares *tn_ort_create_spares(int outputs);  // NULL without the memory.
// Lets it keep one more block of each output. The model does so for each of its contexts.
void tn_ort_widen_spares(tn_ort_spares *spares);
// Frees the blocks, and those that come back later. Accepts NULL.
void tn_ort_close_spares(tn_ort_spares *spares);

// The block must have room for a few words.
tn_ort_loan tn_ort_lend(tn_ort_spares *spares, int output, tn_block block);
void tn_ort_end_loan(tn_ort_loan loan);
// An empty block where there is none.
tn_block tn_ort_take_spare(tn_ort_spares *spares, int output);

#endif
