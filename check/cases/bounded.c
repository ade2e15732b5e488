// The work of a case is foreseen from its shape, but data may ask for far more, as a random speed
// does of a voice. Such a run is given up as soon as its sizes are known.
#include <math.h>

#include "check/cases/search.h"

static const double most_work = 1e9;  // Of any case, or
enum { MOST_EXCESS = 4 };             // so many times what its shape tells.

typedef struct meter {
  const tn_graph *graph;
  int64_t *symbols;
  double work, limit;
} meter;

// A loop would have the whole graph weighed in each turn.
static bool allows_size(void *state, const tn_node *bind, int64_t size) {
  meter *m = state;
  if (tn_node_input(bind, 0)->region != m->graph->main) return true;
  m->symbols[bind->attributes.binds.items[0]->value] = size;
  m->work = tn_work_at(m->graph, m->symbols);
  return m->work <= m->limit;
}

void tn_run_bounded(tn_arena *arena, tn_case *c, unsigned range_to_watch) {
  const tn_graph *graph = c->problem.graph;
  size_t size = (size_t)tn_dims_symbols(graph->dims).count * sizeof *c->symbols;
  meter m = {graph, tn_arena_copy(arena, c->symbols, size), .work = tn_work_at(graph, c->symbols)};
  m.limit = fmax(most_work, MOST_EXCESS * m.work);
  tn_problem problem = c->problem;
  problem.range_to_watch = range_to_watch;
  problem.allows_size = allows_size;
  problem.state = &m;
  c->reference = tn_run_reference(arena, &problem, (tn_evaluation){0});
  c->work = m.work;
  c->is_given_up = m.work > m.limit;
}
