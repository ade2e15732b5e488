// passes/fusion/epilogue.h: which nodes are applied to a product's tile before it is stored.
#ifndef TENON_PASSES_FUSION_EPILOGUE_H
#define TENON_PASSES_FUSION_EPILOGUE_H

#include "ir/graph/graph.h"

// For each node, by position, the packed product or winograd_output whose kernel it belongs in, or
// NULL. That node belongs to itself. Only the last node of each such set is used outside it. Uses
// must be counted. It numbers the region.
tn_node **tn_find_epilogues(tn_region *region, tn_arena *arena);

// Whether it is made of bytes by a cast and a few scalars, which is quicker than reading it.
bool tn_is_dequantized(const tn_value *value);

#endif
