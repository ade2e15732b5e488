// plan/planner.h: choosing among the legal ways to compute something.
//
// Whoever has a choice lists its candidates, each with its estimated cycles at three sets of likely
// sizes, and tn_choose() picks. Since every choice passes through here, each can be printed, forced
// or drawn at random. One planner serves one graph and one target, from the passes to the kernels.
#ifndef TENON_PLAN_PLANNER_H
#define TENON_PLAN_PLANNER_H

#include "base/map.h"
#include "ir/graph/graph.h"
#include "plan/machine.h"

typedef enum tn_scenario { TN_SMALL, TN_USUAL, TN_LARGE, TN_SCENARIOS } tn_scenario;

// One part of a request, such as "gemm mr=4 node=fc1".
typedef struct tn_wish {
  const char *text;
  const char *node;  // NULL for every node.
  TN_LIST(const char *) words;
  bool was_met;
} tn_wish;

typedef struct tn_planner {
  tn_graph *graph;
  tn_machine machine;
  tn_scenario scenario;  // The one that tn_likely() answers for.
  struct {
    int64_t *values[TN_SCENARIOS];  // By symbol.
    int count;
  } sizes;

  TN_LIST(tn_wish) wishes;
  bool is_random;
  uint64_t seed;
  int shrink;  // What tn_block_size() divides by.

  tn_map preferences;             // These three are for plan/measured.h.
  struct tn_choice_notes *notes;  // May be NULL.
  int site;                       // Of the kernel at hand, or -1 during the passes.

  tn_text *log;         // NULL, or where each choice is explained.
  tn_map convolutions;  // From a result's id to its algorithm.
} tn_planner;

// `request` is NULL, or what --plan takes; see docs/plans.md. The planner lives with the graph.
tn_planner *tn_planner_create(tn_graph *graph, tn_machine machine, const char *request);
// Raises TN_INVALID if a part of the request has fitted no candidate.
void tn_planner_finish(const tn_planner *planner);

static inline bool tn_is_forcing(const tn_planner *planner) {
  return planner->is_random || planner->wishes.count;
}

// The size of a block or a cache. A random request shrinks all, so that small tensors fill several.
static inline int64_t tn_block_size(const tn_planner *planner, int64_t size) {
  return (size + planner->shrink - 1) / planner->shrink;
}
static inline int64_t tn_l2_bytes(const tn_planner *planner) {
  return tn_block_size(planner, planner->machine.l2_bytes);
}

// ---- Likely sizes (sizes.c)

// Gives each symbol that a `bind` computes from other sizes the value that it would get.
void tn_size_bound_symbols(tn_planner *planner);
// The value in the planner's scenario of a dimension that holds no index.
double tn_likely(tn_planner *planner, const tn_dim *dim);
// Likewise, and at least 1.
double tn_likely_extent(tn_planner *planner, const tn_dim *dim);
double tn_likely_count(tn_planner *planner, const tn_dim *const *extents, int rank);
double tn_likely_bytes(tn_planner *planner, const tn_type *type);
// How many blocks of `size` cover `extent`. One that is not fixed is as likely to end anywhere.
double tn_likely_blocks(tn_planner *planner, const tn_dim *extent, double size);
// A line for each of the inputs' symbols.
void tn_print_sizes(tn_text *text, tn_planner *planner);

// ---- Choosing (choice.c)

typedef struct tn_cycles {
  double arithmetic;
  double memory;    // Waiting for it.
  double overhead;  // Loops, addresses, and threads that wait for each other.
} tn_cycles;

static inline double tn_total(tn_cycles cycles) {
  return cycles.arithmetic + cycles.memory + cycles.overhead;
}

static inline void tn_add_cycles(tn_cycles *sum, tn_cycles part, double times) {
  sum->arithmetic += times * part.arithmetic;
  sum->memory += times * part.memory;
  sum->overhead += times * part.overhead;
}

typedef struct tn_candidate {
  const char *name;    // Words between spaces. It may be NULL unless tn_wants_names().
  const tn_dim *when;  // The run-time sizes that it serves; NULL for all.
  tn_cycles cycles[TN_SCENARIOS];
} tn_candidate;

static inline bool tn_wants_names(const tn_planner *planner) {
  return planner->log || planner->wishes.count || planner->preferences.count || planner->notes;
}

enum { TN_MOST_PLANS = 3 };

// Positions among the candidates. A run takes the first whose `when` holds, and the last has none.
typedef struct tn_choice {
  int items[TN_MOST_PLANS];
  int count;
} tn_choice;

// At least one candidate has no `when`. Of equals, the first wins.
tn_choice tn_choose(tn_planner *planner, const tn_node *subject, const tn_candidate *candidates,
                    int count);

// The share by which so few tasks slow down so much work.
double tn_imbalance(double tasks, double cycles);

#endif
