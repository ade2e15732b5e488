// frontend/caches/pairs.h: what --cache makes of a pair of an input and an output.
#ifndef TENON_FRONTEND_CACHES_PAIRS_H
#define TENON_FRONTEND_CACHES_PAIRS_H

#include "frontend/import.h"

// Gives the presents of a pruned graph their pairs and their nodes, as ir/graph/kv_cache.h has
// them. Raises TN_INVALID on a name that matches nothing, and TN_UNSUPPORTED on a named output
// that could not be fed to its input.
void tn_pair_kv_caches(tn_graph *graph, const tn_import_options *options);
// Likewise for another specialization, which has the pairs of the first.
void tn_pair_kv_caches_as(tn_graph *graph, const tn_graph *first);
// Makes float16 of the float32 pairs that are in place, ports and all. (float16.c)
void tn_narrow_kv_caches(tn_graph *graph);

#endif
