#include "check/cases/probes.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/random.h"
#include "check/cases/landmarks.h"
#include "check/cases/search.h"
#include "check/oracle/flow.h"

// In multiply-adds, for the reference, the truth and the subject together.
static const double work_per_second = 1.5e8;
static const double own_seconds = 1, foreign_seconds = 4;  // The default budgets,
static const double share_of_ordinary = 0.25;              // which grow with the model.
static const double minor_share = 1.0 / 64;   // Of the budget, for a case with no particular aim.
static const double most_elements = 1 << 25;  // Of inputs and outputs, which are all kept.
enum { CASE_WORK = 200000, NODE_WORK = 2000, ELEMENT_WORK = 8, PORT_ELEMENT_WORK = 40 };
enum { SHAPES_IN_A_BUDGET = 6, MOST_CASES = 2000, MOST_SYMBOLS = 8 };
enum { OWN_LANDMARKS = 3, FOREIGN_LANDMARKS = 16, ENOUGH_ELEMENTS = 64, MOST_DRAWS = 8 };

// After 100, where exp overflows: past float16 and int32, and around the usual epsilons.
static const double own_magnitudes[] = {1e-4, 1e5, 1e-10, 1e10};
static const double foreign_magnitudes[] = {1e-3, 1e5,  1e-6,  10,   1e3,  1e10,
                                            1e-9, 1e15, 1e-14, 1e25, 1e-25};
static const double shifts[] = {-1000, 100};
static const int64_t long_sizes[] = {300, 1100, 5000};

typedef struct prober {
  tn_case_search *search;
  tn_case_maker *maker;
  const tn_probe_aims *aims;
  double budget;
  double spent;
  double elements;
  double least_work;    // Of an ordinary case, which is mostly that of reading the weights.
  double excess;        // The most by which the rest of one's work exceeded its estimate.
  const int64_t *base;  // The shape of the cases that probe values.
  bool has_open_loop;
  TN_LIST(const int64_t *) tried;
} prober;

// ---- The budget

static double count_ports(const prober *p, const int64_t *symbols) {
  const tn_region *main = p->maker->graph->main;
  return tn_count_at(&main->parameters, symbols) + tn_count_at(&main->results, symbols);
}

static double estimate(const prober *p, const int64_t *symbols) {
  const tn_graph *graph = p->maker->graph;
  return CASE_WORK + (NODE_WORK * (double)graph->main->nodes.count) + tn_work_at(graph, symbols) +
         (PORT_ELEMENT_WORK * count_ports(p, symbols));
}

// Loops, and sizes that depend on data, make more work than the shapes tell.
static double cost_at(const prober *p, const int64_t *symbols) {
  return fmax(p->least_work, p->excess * estimate(p, symbols));
}

static bool affords(const prober *p, const int64_t *symbols, double share) {
  double cost = cost_at(p, symbols);
  return cost <= share * p->budget && p->spent + cost <= p->budget &&
         p->elements + count_ports(p, symbols) < most_elements &&
         p->maker->cases.count < MOST_CASES;
}

static void pay(prober *p, const tn_case *c) {
  p->spent += fmax(fmax(estimate(p, c->symbols), c->is_given_up ? 0 : c->work),
                   ELEMENT_WORK * c->reference.elements);
  p->elements += count_ports(p, c->symbols);
  if (p->maker->report_progress)
    p->maker->report_progress(p->maker->state, fmin(1, p->spent / p->budget));
}

// No case takes more than half of the budget.
static void add_costly_gap(const prober *p, const char *what, const int64_t *symbols) {
  tn_case_maker *m = p->maker;
  double seconds = ceil(2 * cost_at(p, symbols) / work_per_second);
  const char *need = count_ports(p, symbols) < most_elements / 2
                         ? tn_arena_format(m->arena, "a --budget of %.0f or more", seconds)
                         : "too much memory";
  TN_PUSH(m->arena, m->coverage.gaps, tn_arena_format(m->arena, "%s, which takes %s", what, need));
}

static void keep_probe(prober *p, tn_case c) {
  c.is_probe = true;
  TN_PUSH(p->maker->arena, p->maker->cases, c);
}

// ---- Values

// What turns a loop's condition false at 1 may take for ever at 1e10.
static bool has_open_loop(tn_arena *arena, const tn_graph *graph) {
  tn_node_list nodes = tn_all_nodes(arena, graph);
  for (int n = 0; n < nodes.count; n++) {
    if (nodes.items[n]->op != TN_OP_LOOP) continue;
    const tn_value *goes_on = nodes.items[n]->regions[0]->results.items[0];
    if (goes_on->node && !tn_made_by(goes_on, TN_OP_CONST)) return true;
  }
  return false;
}

static unsigned range_to_watch(const prober *p, double magnitude) {
  return TN_WATCH_OVERFLOW | (magnitude < 1 ? TN_WATCH_UNDERFLOW : 0) |
         (p->maker->is_foreign ? TN_WATCH_WRAPPING : 0);
}

// Other engines may lose in 16 bits what Tenon holds in 32.
static bool is_within_reach(const prober *p, double magnitude) {
  const tn_case_maker *m = p->maker;
  if (p->has_open_loop) return magnitude >= 0.01 && magnitude <= 100;
  return magnitude >= 0.01 || !m->is_foreign || !tn_holds_halves(m->arena, m->graph);
}

static bool takes(const prober *p, const int64_t *symbols, tn_value_aim aim) {
  return tn_takes_aim(p->maker->arena, p->maker->graph, symbols, p->search->defaults, aim);
}

// Returns whether a case was added.
static bool probe_values_at(prober *p, const int64_t *symbols, tn_value_aim aim) {
  tn_case_maker *m = p->maker;
  if (!takes(p, symbols, aim) || !is_within_reach(p, fabs(aim.number))) return false;
  uint64_t seed = tn_random_mix(m->seed, p->search->draws++);
  tn_case c = {.flavor = aim.flavor,
               .symbols = symbols,
               .magnitude = fabs(aim.number),
               .problem = {m->graph, .seed = m->seed}};
  c.problem.inputs = tn_aim_inputs(m->arena, m->graph, symbols, p->search->defaults, aim, seed);
  tn_run_bounded(m->arena, &c, range_to_watch(p, c.magnitude));
  pay(p, &c);
  if (c.reference.outcome.refusal) return false;
  if (c.reference.leaves_range || (m->is_foreign && c.reference.overflows.count)) {
    m->coverage.out_of_range++;
    return false;
  }
  c.label = tn_arena_format(m->arena, "%s, %s %.7g", tn_shape_label(m->arena, m->graph, symbols),
                            aim.flavor == TN_SHIFTED ? "shifted by" : "around", aim.number);
  keep_probe(p, c);
  return true;
}

// Values get half of the budget, but another tool's always get a case. Few elements need more
// draws.
static void probe_values(prober *p, tn_value_aim aim) {
  tn_case_maker *m = p->maker;
  double count = tn_count_at(&m->graph->main->parameters, p->base);
  for (int k = 0; k == 0 || (m->is_foreign && k < MOST_DRAWS && k * count < ENOUGH_ELEMENTS); k++) {
    bool is_owed = m->is_foreign && p->spent == 0;
    if (!is_owed && p->spent + cost_at(p, p->base) > p->budget / 2) {
      m->coverage.unaffordable += k == 0 && takes(p, p->base, aim);
      return;
    }
    if (!probe_values_at(p, p->base, aim)) return;
  }
}

// A small budget may not reach the end of the list, so the seed picks where it starts.
static void probe_magnitudes(prober *p) {
  bool is_foreign = p->maker->is_foreign;
  const double *magnitudes = is_foreign ? foreign_magnitudes : own_magnitudes;
  int count = is_foreign ? TN_COUNT_OF(foreign_magnitudes) : TN_COUNT_OF(own_magnitudes);
  int start = p->maker->case_work ? (int)(p->maker->seed % (uint64_t)count) : 0;
  for (int k = 0; k < count; k++)
    probe_values(p, (tn_value_aim){TN_AROUND, .number = magnitudes[(start + k) % count]});
}

// Tenon's own levels have these among their ordinary cases. A branch or a lone element may hang on
// one of them, so few elements get several draws.
static void probe_non_finite(prober *p) {
  tn_case_maker *m = p->maker;
  double count = tn_count_at(&m->graph->main->parameters, p->base);
  for (int k = 0; k == 0 || (k < MOST_DRAWS && k * count < 4 * ENOUGH_ELEMENTS); k++) {
    if (!m->is_foreign || p->has_open_loop || p->spent + cost_at(p, p->base) > p->budget / 2 ||
        !takes(p, p->base, (tn_value_aim){.flavor = TN_EXTREME}))
      return;
    size_t size = (size_t)tn_dims_symbols(m->graph->dims).count * sizeof *p->base;
    if (!tn_add_extremes(p->search, tn_arena_copy(m->arena, p->base, size))) return;
    m->cases.items[m->cases.count - 1].is_probe = true;
    pay(p, &m->cases.items[m->cases.count - 1]);
  }
}

static void probe_all_values(prober *p, tn_landmark_list landmarks) {
  bool is_foreign = p->maker->is_foreign;
  int end = is_foreign ? FOREIGN_LANDMARKS : OWN_LANDMARKS, k = 0;
  const tn_landmark *items = landmarks.items;
  for (; k < landmarks.count && k < end && items[k].is_new && items[k].is_threshold; k++)
    probe_values(p, (tn_value_aim){TN_AROUND, items[k].number, .moves_indices = true});
  probe_values(p, (tn_value_aim){TN_AROUND, .number = 100});
  probe_non_finite(p);
  probe_magnitudes(p);
  // ONNX itself spells a variance in a way that cancels there, so engines may too.
  for (int j = 0; j < TN_COUNT_OF(shifts) && (p->aims->other || (!is_foreign && j == 0)); j++)
    probe_values(p, (tn_value_aim){TN_SHIFTED, .number = shifts[j]});
  for (; k < landmarks.count && k < end && (is_foreign || items[k].is_threshold); k++)
    probe_values(p, (tn_value_aim){TN_AROUND, items[k].number, items[k].is_new});
}

// ---- Sizes

static bool was_tried(prober *p, const int64_t *symbols) {
  size_t size = (size_t)tn_dims_symbols(p->maker->graph->dims).count * sizeof *symbols;
  for (int k = 0; k < p->tried.count; k++)
    if (!memcmp(p->tried.items[k], symbols, size)) return true;
  return false;
}

static void probe_shape(prober *p, int64_t *symbols) {
  tn_case_maker *m = p->maker;
  size_t size = (size_t)tn_dims_symbols(m->graph->dims).count * sizeof *symbols;
  TN_PUSH(m->arena, p->tried, tn_arena_copy(m->arena, symbols, size));
  tn_case c = tn_run_finite(p->search, symbols, TN_SMOOTH);
  pay(p, &c);
  if (!c.reference.outcome.refusal) keep_probe(p, c);
}

typedef struct size_wish {
  const tn_dim *symbol;
  int64_t size;
  double share;  // Of the budget, the most that it may take.
  bool is_alone;
} size_wish;

// Returns the shape if it is too much work even with the other symbols at their least, else NULL.
static const int64_t *probe_size(prober *p, size_wish wish) {
  int64_t *symbols = tn_shape_with(&p->search->shapes, wish.symbol, wish.size, wish.is_alone);
  if (!symbols || was_tried(p, symbols)) return NULL;
  if (affords(p, symbols, wish.share)) {
    probe_shape(p, symbols);
    return NULL;
  }
  if (wish.is_alone) return symbols;
  wish.is_alone = true;
  return probe_size(p, wish);
}

static const char *size_text(const prober *p, const tn_dim *symbol, int64_t size,
                             const char *role) {
  return tn_arena_format(p->maker->arena, "%s=%" PRId64 " (%s)", tn_dim_string(symbol), size, role);
}

static int count_symbols(const prober *p) {
  int count = p->search->shapes.free.count;
  return count < MOST_SYMBOLS ? count : MOST_SYMBOLS;
}

// Above it first, for every symbol, since the ordinary cases are mostly below.
static void probe_landmark(prober *p, tn_landmark landmark) {
  double share = landmark.is_threshold ? 0.5 : landmark.is_new ? 4 * minor_share : minor_share;
  for (int step = 1; step >= -1; step--) {
    for (int k = 0; k < count_symbols(p); k++) {
      size_wish wish = {p->search->shapes.free.items[k], (int64_t)landmark.number + step,
                        .share = share};
      const int64_t *costly = probe_size(p, wish);
      if (costly && step == 1 && landmark.is_threshold)
        add_costly_gap(p, size_text(p, wish.symbol, costly[wish.symbol->value], "at a constant"),
                       costly);
    }
  }
}

// In the place of an end that is out of reach stands the largest half or quarter that is not.
static void probe_range(prober *p, const tn_dim *symbol) {
  tn_range range = symbol->declared;
  if (range.low > 1) probe_size(p, (size_wish){symbol, range.low, .share = 0.5});
  if (range.high >= TN_MAX_EXTENT) return;
  size_wish wish = {symbol, range.high, .share = 0.5};
  const int64_t *costly = probe_size(p, wish);
  if (costly) add_costly_gap(p, size_text(p, symbol, range.high, "the end of its range"), costly);
  for (wish.share = 0.25; costly && (wish.size /= 2) > range.low;) costly = probe_size(p, wish);
}

static void probe_edge(prober *p, const tn_plan_edge *edge) {
  tn_case_maker *m = p->maker;
  const tn_dim *symbol = tn_dims_symbols(m->graph->dims).items[edge->symbol];
  for (int64_t size = edge->size + 1; size >= edge->size; size--) {
    int64_t *symbols = tn_shape_with(&p->search->shapes, symbol, size, edge->is_alone);
    if (!symbols) return;
    if (was_tried(p, symbols)) continue;
    if (!affords(p, symbols, 0.5)) {
      add_costly_gap(p, tn_arena_format(m->arena, "where plans change at %s", edge->condition),
                     symbols);
      return;
    }
    probe_shape(p, symbols);
  }
  TN_PUSH(m->arena, m->coverage.plan_edges, edge->condition);
}

static void probe_all_sizes(prober *p, tn_landmark_list landmarks) {
  const tn_dim *const *symbols = p->search->shapes.free.items;
  bool is_foreign = p->maker->is_foreign;
  int end = is_foreign ? FOREIGN_LANDMARKS : OWN_LANDMARKS, k = 0;
  const tn_landmark *items = landmarks.items;
  for (; k < landmarks.count && k < end && items[k].is_new && items[k].is_threshold; k++)
    probe_landmark(p, items[k]);
  for (int j = 0; j < count_symbols(p); j++) probe_range(p, symbols[j]);
  for (int j = 0; j < p->aims->edges.count; j++) probe_edge(p, &p->aims->edges.items[j]);
  for (int size = 0; size < p->aims->plan_sizes.count; size++)
    for (int j = 0; j < count_symbols(p); j++)
      probe_size(
          p, (size_wish){symbols[j], p->aims->plan_sizes.items[size], .share = 4 * minor_share});
  for (; k < landmarks.count && k < end && (items[k].is_threshold || items[k].is_new); k++)
    probe_landmark(p, items[k]);
  for (int size = 0; size < (is_foreign ? TN_COUNT_OF(long_sizes) : 1); size++)
    for (int j = 0; j < count_symbols(p); j++)
      probe_size(p, (size_wish){symbols[j], long_sizes[size], .share = minor_share});
  for (; k < landmarks.count && k < end && p->aims->other; k++) probe_landmark(p, items[k]);
}

// ---- What is left of a budget

// Sizes and magnitudes are drawn evenly on a scale of logarithms.
static void probe_at_random(prober *p) {
  enum { MOST_MISSES = 64, DOUBLINGS = 13, DECADES = 12 };
  tn_shape_search *shapes = &p->search->shapes;
  for (int misses = 0; misses < MOST_MISSES;) {
    uint64_t key = tn_random_mix(~p->maker->seed, p->search->draws++);
    int64_t *symbols = tn_draw_shape(shapes, key, 1 + (double)(key % DOUBLINGS));
    misses++;
    if (!symbols || !affords(p, symbols, 4 * minor_share)) continue;
    double power = DECADES * ((2 * tn_random_fraction(key)) - 1);
    tn_value_aim aim = {TN_AROUND, .number = pow(10, power)};
    if (key >> 8 & 1 || !probe_values_at(p, symbols, aim)) probe_shape(p, symbols);
    misses = 0;
  }
}

// ---- The whole

// Values are probed at the cheapest ordinary shape that has enough elements.
static void study_ordinary_cases(prober *p) {
  const tn_region *main = p->maker->graph->main;
  double least = INFINITY, ordinary = 0;
  for (int k = p->search->first_case; k < p->search->end_case; k++) {
    const tn_reference_run *run = &p->maker->cases.items[k].reference;
    if (!run->outcome.refusal) p->least_work = fmin(p->least_work, ELEMENT_WORK * run->elements);
  }
  for (int k = p->search->first_case; k < p->search->end_case; k++) {
    const tn_case *c = &p->maker->cases.items[k];
    if (c->reference.outcome.refusal) continue;
    double cost = estimate(p, c->symbols), count = tn_count_at(&main->parameters, c->symbols);
    TN_PUSH(p->maker->arena, p->tried, c->symbols);
    p->excess = fmax(p->excess, ((ELEMENT_WORK * c->reference.elements) - p->least_work) / cost);
    ordinary += cost;
    // With a symbol at 0 or 1, much of a model does nothing.
    for (int j = 0; j < p->search->shapes.free.count; j++)
      if (c->symbols[p->search->shapes.free.items[j]->value] < 2) cost *= 8;
    cost *= fmax(1, ENOUGH_ELEMENTS / count);
    if (cost < least) p->base = c->symbols, least = cost;
  }
  const tn_case_maker *m = p->maker;
  p->budget = work_per_second * (m->is_foreign ? foreign_seconds : own_seconds);
  p->budget = fmax(p->budget, share_of_ordinary * ordinary);
  if (m->case_work) p->budget = SHAPES_IN_A_BUDGET * m->case_work * (m->is_foreign ? 4 : 1);
  if (p->aims->seconds) p->budget = work_per_second * p->aims->seconds;
  p->budget /= m->searches.count;
}

void tn_add_probes(tn_case_maker *maker, const tn_probe_aims *aims) {
  if (!maker->searches.count) return;
  tn_landmarks landmarks = tn_find_landmarks(maker->arena, maker->graph, aims->other);
  for (int k = 0; k < maker->searches.count; k++) {
    prober p = {maker->searches.items[k], maker, aims, .least_work = INFINITY, .excess = 1};
    p.has_open_loop = has_open_loop(maker->arena, maker->graph) ||
                      (aims->other && has_open_loop(maker->arena, aims->other));
    study_ordinary_cases(&p);
    if (!p.tried.count) continue;
    if (p.base) probe_all_values(&p, landmarks.values);
    probe_all_sizes(&p, landmarks.sizes);
    if (aims->seconds) probe_at_random(&p);
    maker->coverage.budget += p.budget / work_per_second;
    maker->coverage.spent += p.spent / work_per_second;
  }
}
