// frontend/import/kv_cache.h: what --cache makes of a pair of an input and an output.
#ifndef TENON_FRONTEND_IMPORT_KV_CACHE_H
#define TENON_FRONTEND_IMPORT_KV_CACHE_H

#include "frontend/import.h"

// Turns the concat behind each pair of a pruned graph into an append. Raises TN_INVALID on a name
// that matches nothing, and TN_UNSUPPORTED on a pair that cannot be updated in place.
void tn_pair_kv_caches(tn_graph *graph, tn_kv_cache_pairs pairs);

#endif
