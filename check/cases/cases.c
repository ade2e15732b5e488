// A branch's guards and a branch's condition cannot be solved in advance, since which branch runs
// may depend on values. So the reference is run, and what it meets is solved afterwards: a guard
// that it broke, or the condition of a branch that no case has taken.
#include "check/cases/cases.h"

#include <math.h>

#include "base/random.h"
#include "base/values/element.h"
#include "check/cases/search.h"
#include "check/oracle/flow.h"
#include "ir/analysis/known.h"
#include "ir/graph/kv_cache.h"

enum { MOST_MENDINGS = 12, MOST_BRANCH_TRIES = 24, LEAST_CASES = 6, MOST_SLOW_FLOODS = 4 };
enum { MOST_REDRAWS = 3 };
static const double most_unforeseen_work = 6e9;  // Of all ordinary cases.
static const double cheap_work = 1e8;  // Below this, a shape is worth running more than once.

typedef tn_branch branch;
typedef tn_case_search search;

// ---- Branches

static tn_dim_list with(search *s, tn_dim_list list, const tn_dim *condition) {
  if (!condition || !tn_shapes_decide(s->maker->graph, condition)) return list;
  tn_dim_list longer = {TN_NEW_ARRAY(s->maker->arena, const tn_dim *, list.count + 1), 0};
  for (int k = 0; k < list.count; k++) longer.items[longer.count++] = list.items[k];
  longer.items[longer.count++] = condition;
  return longer;
}

static void list_branches(search *s, tn_region *region, tn_dim_list conditions) {
  tn_builder b = tn_builder_open(region);
  for (int n = 0; n < region->nodes.count; n++) {
    const tn_node *node = region->nodes.items[n];
    if (node->op == TN_OP_LOOP) list_branches(s, node->regions[0], conditions);
    if (node->op != TN_OP_IF) continue;
    const tn_dim *condition = tn_known_element(&b, tn_node_input(node, 0), NULL);
    for (int k = 0; k < 2; k++) {
      tn_region *taken = node->regions[k];
      branch added = {node, k,
                      with(s, conditions, k && condition ? tn_dim_not(condition) : condition)};
      for (int g = 0; g < taken->guards.count; g++)
        added.conditions = with(s, added.conditions, taken->guards.items[g].condition);
      TN_PUSH(s->maker->arena, s->branches, added);
      list_branches(s, taken, added.conditions);
    }
  }
  tn_dims_forget(region->graph->dims, b.facts_mark);
}

// The importer makes such a region of a branch that cannot be right for any input.
static bool always_refuses(const tn_region *region) {
  for (int k = 0; k < region->guards.count; k++)
    if (tn_dim_is(region->guards.items[k].condition, 0)) return true;
  return false;
}

static bool has_run(const tn_case_maker *maker, const tn_node *node, int region) {
  for (int k = 0; k < maker->cases.count; k++) {
    const tn_reference_run *run = &maker->cases.items[k].reference;
    if (!run->outcome.refusal && run->branches[node->id] >> region & 1) return true;
  }
  return false;
}

tn_lines tn_unvisited_branches(tn_arena *arena, const tn_case_maker *maker) {
  tn_lines lines = {0};
  tn_map seen = {.arena = maker->arena};
  tn_node_list nodes = tn_all_nodes(maker->arena, maker->graph);
  // One If of the file may have become several, and has run if any of them has.
  for (int wanted = 1; wanted >= 0; wanted--) {
    for (int n = 0; n < nodes.count; n++) {
      const tn_node *node = nodes.items[n];
      for (int k = 0;
           tn_node_kind(node) == TN_CONTROL && node->origin && k < tn_ops[node->op].regions; k++) {
        if (has_run(maker, node, k) != wanted || always_refuses(node->regions[k])) continue;
        const char *part = node->op != TN_OP_IF ? "body" : k ? "else branch" : "then branch";
        const char *line = tn_arena_format(arena, "the %s of node '%s' (%s)", part,
                                           node->origin->name, node->origin->op_type);
        if (!wanted && !tn_map_find(&seen, line)) TN_PUSH(arena, lines, line);
        tn_map_set(&seen, line, line);
      }
    }
  }
  return lines;
}

// ---- Cases

static tn_case run_case(search *s, const int64_t *symbols, tn_flavor flavor, uint64_t draw) {
  static const char *const notes[] = {[TN_SMOOTH] = "",
                                      [TN_COARSE] = ", with ties",
                                      [TN_EXTREME] = ", with extremes",
                                      [TN_LONE_EXTREME] = ", with one extreme"};
  const tn_case_maker *m = s->maker;
  const char *label = tn_shape_label(m->arena, m->graph, symbols);
  tn_case c = {tn_arena_format(m->arena, "%s%s", label, notes[flavor]), flavor,
               .problem = {m->graph, .seed = m->seed}};
  const tn_tensor *given = flavor == TN_COARSE ? s->given : s->defaults;
  uint64_t seed = tn_random_mix(m->seed, draw);
  c.symbols = tn_arena_copy(m->arena, symbols,
                            (size_t)tn_dims_symbols(m->graph->dims).count * sizeof *symbols);
  c.problem.inputs = m->is_foreign && tn_is_extreme(flavor)
                         ? tn_aim_inputs(m->arena, m->graph, symbols, given,
                                         (tn_value_aim){.flavor = flavor}, seed)
                         : tn_generate_inputs(m->arena, m->graph, symbols, given, flavor, seed);
  tn_run_bounded(m->arena, &c, 0);
  if (c.is_given_up && !tn_is_extreme(flavor) && (!s->cheapest.work || c.work < s->cheapest.work))
    s->cheapest = c;
  return c;
}

static void keep_at_any_cost(tn_case_maker *m, tn_case c) {
  if (c.is_given_up) c.reference = tn_run_reference(m->arena, &c.problem, (tn_evaluation){0});
  c.is_given_up = false;
  TN_PUSH(m->arena, m->cases, c);
}

// The conditions that keep out of the branch that holds `guard`, if it refuses everything.
static const tn_dim *way_around(const search *s, const tn_guard *guard) {
  for (int k = 0; k < s->branches.count; k++) {
    const branch *b = &s->branches.items[k];
    const tn_region *region = b->node->regions[b->region];
    if (guard < region->guards.items || guard >= region->guards.items + region->guards.count)
      continue;
    tn_builder builder = tn_builder_open(tn_node_input(b->node, 0)->region);
    const tn_dim *condition = tn_known_element(&builder, tn_node_input(b->node, 0), NULL);
    tn_dims_forget(region->graph->dims, builder.facts_mark);
    return condition && b->region == 0 ? tn_dim_not(condition) : condition;
  }
  return NULL;
}

// Runs at `symbols`, or as near as the guards on its way allow.
static tn_case run_mending(search *s, int64_t *symbols, tn_flavor flavor, tn_dim_list conditions) {
  uint64_t draw = s->draws++;
  tn_case c = run_case(s, symbols, flavor, draw);
  for (int k = 0; k < MOST_MENDINGS && c.reference.broken_guard; k++) {
    const tn_dim *condition = c.reference.broken_guard->condition;
    if (tn_dim_is(condition, 0)) condition = way_around(s, c.reference.broken_guard);
    tn_dim_list more = with(s, conditions, condition);
    if (more.count == conditions.count || !tn_mend_shape(&s->shapes, symbols, more)) break;
    conditions = more;
    c = run_case(s, symbols, flavor, draw);
  }
  return c;
}

static bool has_accepted_case(const tn_case_maker *m) {
  for (int k = 0; k < m->cases.count; k++)
    if (!m->cases.items[k].reference.outcome.refusal) return true;
  return false;
}

// Some demands on shapes show only as an index out of range, as when a mask must span both a KV
// cache and the new tokens. So each symbol is tried at the sum of the others.
static tn_case stretch(search *s, const int64_t *symbols, tn_case refused) {
  if (refused.is_given_up || refused.reference.broken_guard ||
      (!s->longest && has_accepted_case(s->maker)))
    return refused;
  const tn_graph *graph = s->maker->graph;
  size_t size = (size_t)tn_dims_symbols(graph->dims).count * sizeof *symbols;
  for (int k = 0; k < s->shapes.free.count; k++) {
    const tn_dim *symbol = s->shapes.free.items[k];
    int64_t *stretched = tn_arena_copy(s->maker->arena, symbols, size), others = 0;
    for (int j = 0; j < s->shapes.free.count; j++)
      if (j != k) others += symbols[s->shapes.free.items[j]->value];
    stretched[symbol->value] = others;
    if ((s->longest && s->longest != symbol) || others <= symbols[symbol->value] ||
        others > symbol->declared.high || !tn_mend_shape(&s->shapes, stretched, (tn_dim_list){0}))
      continue;
    tn_case c = run_mending(s, stretched, TN_SMOOTH, (tn_dim_list){0});
    if (c.reference.outcome.refusal) continue;
    s->longest = symbol;
    return c;
  }
  return refused;
}

static void keep(search *s, const tn_case *c) {
  tn_case_maker *m = s->maker;
  int refused = 0;
  for (int k = 0; k < m->cases.count; k++)
    refused += m->cases.items[k].reference.outcome.refusal != NULL;
  if (!c->reference.outcome.refusal || (refused < 2 && !c->is_given_up))
    TN_PUSH(m->arena, m->cases, *c);
}

static void seek_branch(search *s, const branch *b, tn_shape_list shapes) {
  const tn_region *region = b->node->regions[b->region];
  for (int k = 0; k < MOST_BRANCH_TRIES && !has_run(s->maker, b->node, b->region); k++) {
    size_t size = (size_t)tn_dims_symbols(region->graph->dims).count * sizeof(int64_t);
    int64_t *symbols = tn_arena_copy(s->maker->arena, shapes.items[k % shapes.count], size);
    if (always_refuses(region) || !tn_mend_shape(&s->shapes, symbols, b->conditions) ||
        (k > 1 && tn_work_at(region->graph, symbols) > cheap_work))
      return;
    tn_case c = run_mending(s, symbols, k % 2 ? TN_COARSE : TN_SMOOTH, b->conditions);
    if (!c.reference.outcome.refusal && c.reference.branches[b->node->id] >> b->region & 1)
      keep(s, &c);
  }
}

// A sum spreads one NaN over all that reads it, and an output that is mostly NaN shows little.
// Returns whether the case has one, and counts the elements that are left in all its outputs.
static bool is_flooded(const tn_case *c, int64_t *left) {
  const tn_trace *outputs = c->reference.outcome.trace;
  bool floods = false;
  for (int k = 0; k < outputs->points.count; k++) {
    const tn_tensor *x = &outputs->points.items[k].tensor;
    int64_t count = tn_tensor_count(x), nans = 0;
    for (int64_t i = 0; i < count && tn_dtype_is(x->dtype, TN_ANY_FLOAT); i++)
      nans += isnan(tn_element_as_double(x->dtype, x->data, i)) != 0;
    floods |= 4 * nans > 3 * count;
    *left += count - nans;
  }
  return floods;
}

static bool has_input_elements(const tn_problem *problem) {
  for (int k = 0; k < problem->graph->inputs.count; k++)
    if (tn_tensor_count(&problem->inputs[k])) return true;
  return false;
}

bool tn_add_extremes(search *s, int64_t *symbols) {
  if (s->floods >= MOST_SLOW_FLOODS && tn_work_at(s->maker->graph, symbols) > cheap_work)
    return false;
  for (tn_flavor flavor = TN_EXTREME; flavor <= TN_LONE_EXTREME; flavor++) {
    tn_case c = run_mending(s, symbols, flavor, (tn_dim_list){0});
    if (!has_input_elements(&c.problem)) return false;
    if (c.reference.outcome.refusal) continue;
    int64_t left = 0;
    if (!is_flooded(&c, &left)) {
      keep(s, &c);
      return true;
    }
    if (!s->floods++ || left > s->left) s->flooded = c, s->left = left;
  }
  return false;
}

// A mask's odd value of 3 does, where the model multiplies it by the lowest float.
static bool overflows_into_nan(const search *s, const tn_case *c) {
  const tn_trace *outputs = c->reference.outcome.trace;
  int64_t count = 0, left = 0;
  is_flooded(c, &left);
  for (int k = 0; k < outputs->points.count; k++)
    count += tn_tensor_count(&outputs->points.items[k].tensor);
  if (left == count) return false;
  tn_arena *scratch = tn_arena_child(s->maker->arena);
  tn_problem watching = c->problem;
  watching.range_to_watch = TN_WATCH_OVERFLOW;
  bool overflows = tn_run_reference(scratch, &watching, (tn_evaluation){0}).leaves_range;
  tn_arena_destroy(scratch);
  return overflows;
}

tn_case tn_run_finite(search *s, int64_t *symbols, tn_flavor flavor) {
  tn_case c = run_mending(s, symbols, flavor, (tn_dim_list){0});
  if (flavor != TN_SMOOTH && (c.reference.outcome.refusal || overflows_into_nan(s, &c)))
    c = run_mending(s, symbols, TN_SMOOTH, (tn_dim_list){0});
  for (int k = 0; k < MOST_REDRAWS && c.is_given_up; k++)
    c = run_mending(s, symbols, TN_SMOOTH, (tn_dim_list){0});
  return c.reference.outcome.refusal ? stretch(s, symbols, c) : c;
}

static int find_largest(const tn_graph *graph, tn_shape_list shapes) {
  int largest = 0;
  for (int k = 1; k < shapes.count; k++)
    if (tn_work_at(graph, shapes.items[k]) > tn_work_at(graph, shapes.items[largest])) largest = k;
  return largest;
}

// The shapes take turns at the flavors, but the largest always has ordinary values. So has one at
// which extremes leave nothing to judge, and the next shape is then tried with them.
static void take_turns(search *s, tn_shape_list shapes) {
  static const tn_flavor turns[] = {TN_SMOOTH, TN_COARSE, TN_EXTREME, TN_SMOOTH, TN_COARSE};
  tn_case_maker *m = s->maker;
  int count = shapes.count, largest = find_largest(m->graph, shapes);
  if (count && count < LEAST_CASES && tn_work_at(m->graph, shapes.items[0]) < cheap_work)
    count = LEAST_CASES;
  bool has_extremes = !m->is_foreign;  // Others get them among the probes.
  bool are_due = false, have_bitten = false;
  double least_given_up = INFINITY, unforeseen = 0;
  for (int k = 0; k < count && unforeseen < most_unforeseen_work; k++) {
    if (m->report_progress) m->report_progress(m->state, (double)k / count);
    int64_t *symbols = shapes.items[k % shapes.count];
    double foreseen = tn_work_at(m->graph, symbols);
    if (foreseen >= least_given_up) continue;
    tn_flavor flavor = turns[k % TN_COUNT_OF(turns)];
    are_due |= flavor == TN_EXTREME && has_extremes;
    if (flavor == TN_EXTREME || k == largest) flavor = TN_SMOOTH;
    if (are_due && flavor == TN_SMOOTH && k != largest) {
      are_due = !tn_add_extremes(s, symbols);
      have_bitten |= !are_due;
      if (!are_due) continue;
    }
    tn_case c = tn_run_finite(s, symbols, flavor);
    keep(s, &c);
    if (c.is_given_up) {
      least_given_up = foreseen;
    } else {
      unforeseen += c.work - foreseen;
    }
  }
  if (s->cheapest.work && !has_accepted_case(m)) keep_at_any_cost(m, s->cheapest);
  if (isfinite(least_given_up))
    TN_PUSH(m->arena, m->coverage.gaps, "larger shapes, at which the data asks for too much work");
  // It still shows a level that loses a NaN, and the report says what became of the extremes.
  if (s->floods && !have_bitten) keep(s, &s->flooded);
}

// ---- Steps of a text

// The inputs that are given for the step after that case. NULL where the model has no cache.
static tn_tensor *pasts_after(const search *s, const tn_case *c) {
  const tn_graph *graph = s->maker->graph;
  tn_tensor *given = NULL;
  for (int k = 0; k < graph->outputs.count; k++) {
    const tn_cache_pair *pair = graph->outputs.items[k].cache;
    if (!pair) continue;
    if (!given)
      given =
          tn_arena_copy(s->maker->arena, s->defaults, (size_t)graph->inputs.count * sizeof *given);
    const tn_tensor *present = tn_trace_find(c->reference.outcome.trace, k, 0);
    bool stays = pair->kind == TN_CACHE_CROSS && !tn_tensor_count(present);
    given[pair->input] = stays ? c->problem.inputs[pair->input] : *present;
  }
  return given;
}

// Returns whether the model takes a step after that row.
static bool add_step(search *s, int row) {
  tn_case_maker *m = s->maker;
  const tn_tensor *given = pasts_after(s, &m->cases.items[row]);
  if (!given) return false;
  search step = {m,
                 tn_start_shape_search(m->arena, m->graph, given),
                 given,
                 given,
                 .draws = s->draws++,
                 .longest = s->longest};
  step.shapes.case_work = s->shapes.case_work;
  tn_shape_list shapes = tn_choose_shapes(&step.shapes);
  if (!shapes.count) return false;
  int64_t *symbols = shapes.items[step.draws % (uint64_t)shapes.count];
  if (tn_work_at(m->graph, symbols) > cheap_work) return false;
  tn_case c = run_mending(&step, symbols, TN_SMOOTH, (tn_dim_list){0});
  if (c.reference.outcome.refusal) c = stretch(&step, symbols, c);
  if (c.reference.outcome.refusal) return false;
  c.label = tn_arena_format(m->arena, "%s, as the next step", c.label);
  c.is_step = true;
  c.previous = row;
  TN_PUSH(m->arena, m->cases, c);
  return true;
}

// Texts start from the last cases, among which are those that branches needed.
static void add_texts(search *s) {
  enum { TEXTS = 3, STEPS = 3 };
  tn_case_maker *m = s->maker;
  for (int row = m->cases.count - 1, texts = 0; row >= 0 && texts < TEXTS; row--) {
    const tn_case *c = &m->cases.items[row];
    if (c->reference.outcome.refusal || tn_is_extreme(c->flavor)) continue;
    texts++;
    for (int last = row, k = 0; k < STEPS && add_step(s, last); k++) last = m->cases.count - 1;
  }
}

// ---- All of them

static void add_generated(search *s) {
  tn_case_maker *m = s->maker;
  tn_shape_list shapes = tn_choose_shapes(&s->shapes);
  list_branches(s, m->graph->main, (tn_dim_list){0});
  take_turns(s, shapes);
  for (int k = 0; shapes.count && k < s->branches.count; k++)
    seek_branch(s, &s->branches.items[k], shapes);
  add_texts(s);

  const int64_t *refused = tn_refused_shape(&s->shapes);
  if (!refused || (m->is_foreign && shapes.count)) return;
  tn_case c = run_case(s, refused, TN_SMOOTH, 0);
  c.is_meant_to_fail = shapes.count > 0;
  keep_at_any_cost(m, c);
}

bool tn_add_cases(tn_case_maker *maker, const tn_tensor *given) {
  const tn_graph *graph = maker->graph;
  tn_tensor *defaults = TN_NEW_ARRAY(maker->arena, tn_tensor, graph->inputs.count);
  tn_tensor *varied = TN_NEW_ARRAY(maker->arena, tn_tensor, graph->inputs.count);
  bool complete = given != NULL;
  for (int k = 0; k < graph->inputs.count; k++) {
    const tn_port *port = &graph->inputs.items[k];
    if (port->fallback) defaults[k] = *port->fallback;
    if (given && given[k].dtype) defaults[k] = given[k];
    // Some cases override small float defaults; large ones are weights, and integers are shapes.
    bool varies = port->fallback && !given && tn_dtype_is(defaults[k].dtype, TN_ANY_FLOAT) &&
                  tn_tensor_count(port->fallback) <= TN_PANEL_WIDTH;
    if (!varies) varied[k] = defaults[k];
    complete &= defaults[k].dtype != TN_NO_DTYPE;
    if (!defaults[k].dtype && port->role != TN_ROLE_TENSOR)
      tn_raise(graph->diag, TN_INVALID,
               "input '%s' is not a tensor, so it cannot be generated; give it a value",
               port->name);
  }
  search s = {maker, tn_start_shape_search(maker->arena, graph, defaults), varied,
              .defaults = defaults};
  if (maker->case_work) s.shapes.case_work = maker->case_work;
  if (complete) {
    keep_at_any_cost(maker, run_case(&s, s.shapes.values, TN_SMOOTH, 0));
  } else {
    s.first_case = maker->cases.count;
    add_generated(&s);
    s.end_case = maker->cases.count;
    TN_PUSH(maker->arena, maker->searches, tn_arena_copy(maker->arena, &s, sizeof s));
  }
  return complete;
}
