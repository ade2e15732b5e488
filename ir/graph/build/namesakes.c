// Axes that have one name, but a symbol each. Where two of them meet in a broadcast, the name is
// probably true, and assuming so spares all that follows the broadcast.
#include "ir/graph/build/internal.h"

// Each namesake in the condition, with the first of its name that is there too.
static tn_namesakes meeting_namesakes(tn_graph *graph, const tn_dim *condition) {
  tn_namesakes present = {0}, pairs = {0};
  for (int k = 0; k < graph->namesakes.count; k++) {
    tn_namesake own = graph->namesakes.items[k];
    if (!tn_dim_contains(condition, own.symbol)) continue;
    const tn_dim *other = tn_dim_contains(condition, own.first) ? own.first : NULL;
    for (int n = 0; n < present.count && !other; n++)
      if (present.items[n].first == own.first) other = present.items[n].symbol;
    TN_PUSH(graph->arena, present, own);
    if (other) TN_PUSH(graph->arena, pairs, (tn_namesake){own.symbol, other});
  }
  return pairs;
}

void tn_tie_namesakes(tn_builder *b, const tn_dim *x, const tn_dim *y) {
  if (!b->graph->namesakes.count) return;
  const tn_dim *equal = tn_dim_eq(tn_dim_simplify(x), tn_dim_simplify(y));
  tn_namesakes pairs = meeting_namesakes(b->graph, equal);
  if (!pairs.count) return;
  int facts = tn_dims_mark(b->graph->dims);
  for (int k = 0; k < pairs.count; k++)
    tn_dims_assume(tn_dim_eq(pairs.items[k].symbol, pairs.items[k].first));
  bool proves = tn_dim_holds(equal) == TN_YES;
  tn_dims_forget(b->graph->dims, facts);
  int guards = b->region->guards.count;
  for (int k = 0; proves && k < pairs.count; k++) {
    tn_namesake pair = pairs.items[k];
    tn_require(b, tn_dim_eq(pair.symbol, pair.first), "axes of one name are {} and {}", pair.first,
               pair.symbol);
  }
  tn_assume_guards_from(b, guards);
}
