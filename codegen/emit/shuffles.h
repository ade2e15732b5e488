// codegen/emit/shuffles.h: what memory.c tries before it goes lane by lane. Positions are in
// lanes. Each function gives 0 where it does not apply, and has then emitted nothing.
#ifndef TENON_CODEGEN_EMIT_SHUFFLES_H
#define TENON_CODEGEN_EMIT_SHUFFLES_H

#include "codegen/emit/lowering.h"

// For lanes that lie at constant distances from one place, or from a few.
tn_ref tn_load_shuffled(tn_lowering *l, tn_dtype dtype, tn_ref pointer, const tn_dim *position);
// Stores the first lane of each vector, then the second of each, and so on.
bool tn_store_interleaved(tn_lowering *l, tn_ref address, const tn_ref *elements, int count);
// The gathered index that `position` holds with a stride of 1, if nothing else in it varies.
const tn_dim *tn_gathered_index(const tn_lowering *l, const tn_dim *position);
// A gather along the last axis. It loads a few registers wherever the lanes turn out to lie in
// them.
tn_ref tn_gather_nearby(tn_lowering *l, tn_dtype dtype, tn_ref pointer, const tn_dim *position);

#endif
