// opener/cache.h: compiled models on disk.
//
// An entry arrives whole, by renaming, and is verified whenever it is loaded; that alone makes the
// cache safe to share. The lock only spares processes from compiling the same model at once.
#ifndef TENON_OPENER_CACHE_H
#define TENON_OPENER_CACHE_H

#include "opener/origin.h"

// Sets the opening's model, from the cache or else by compiling.
void tn_obtain_model(tn_opening *o, tn_arguments flags);

#endif
