// Random expressions of every constructor, each carrying its values at many points as plain
// integers. Whatever the algebra builds or claims must hold at every point where the expression
// means something: no zero divisor, no misfit broadcast, no index into nothing, no broken fact.
#include "ir/dim/dim.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "ir/text/scanner.h"
#include "tests/support/test.h"

enum { SYMBOLS = 4, INDICES = 3, POINTS = 96, STEPS = 40, ROUNDS = 600, LARGEST = 1 << 24 };

typedef struct expression {
  const tn_dim *dim;
  bool is_condition;
  bool valid[POINTS];
  int64_t values[POINTS];
} expression;

typedef struct world {
  tn_graph *graph;
  uint64_t seed;
  uint64_t draws;
  int64_t symbols[POINTS][SYMBOLS];
  int64_t indices[POINTS][INDICES];
  bool possible[POINTS];  // The facts hold there.
  tn_type extents;
  expression *index_expressions[INDICES];
  TN_LIST(expression *) made;
} world;

typedef enum operation {
  ADD,
  SUB,
  MUL,
  DIV,
  CEIL_DIV,
  MOD,
  MIN,
  MAX,
  BROADCAST,
  SELECT,
  EQ,
  LE,
  LT,
  NOT,
  AND,
  OR,
  OPERATIONS
} operation;

static int64_t draw(world *w, int64_t low, int64_t high) {
  return low + (int64_t)(tn_random_mix(w->seed, w->draws++) % (uint64_t)(high - low + 1));
}

static int64_t floor_quotient(int64_t a, int64_t b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static bool compute(operation op, int64_t a, int64_t b, int64_t c, int64_t *result) {
  if (op >= DIV && op <= MOD && b == 0) return false;
  if (op == BROADCAST && (a < 0 || b < 0 || (a != b && a != 1 && b != 1))) return false;
  switch (op) {
    case ADD: *result = a + b; break;
    case SUB: *result = a - b; break;
    case MUL: *result = a * b; break;
    case DIV: *result = floor_quotient(a, b); break;
    case CEIL_DIV: *result = -floor_quotient(-a, b); break;
    case MOD: *result = a - b * floor_quotient(a, b); break;
    case MIN: *result = a < b ? a : b; break;
    case MAX: *result = a > b ? a : b; break;
    case BROADCAST: *result = a == 1 ? b : a; break;
    case SELECT: *result = c ? a : b; break;
    case EQ: *result = a == b; break;
    case LE: *result = a <= b; break;
    case LT: *result = a < b; break;
    case NOT: *result = !a; break;
    case AND: *result = a && b; break;
    default: *result = a || b;
  }
  return llabs(*result) <= LARGEST;
}

static const tn_dim *construct(operation op, const tn_dim *a, const tn_dim *b, const tn_dim *c) {
  static const tn_dim *(*const binary[OPERATIONS])(const tn_dim *, const tn_dim *) = {
      [ADD] = tn_dim_add,
      [SUB] = tn_dim_sub,
      [MUL] = tn_dim_mul,
      [DIV] = tn_dim_div,
      [CEIL_DIV] = tn_dim_ceil_div,
      [MOD] = tn_dim_mod,
      [MIN] = tn_dim_min,
      [MAX] = tn_dim_max,
      [BROADCAST] = tn_dim_broadcast,
      [EQ] = tn_dim_eq,
      [LE] = tn_dim_le,
      [LT] = tn_dim_lt,
      [AND] = tn_dim_and,
      [OR] = tn_dim_or};
  if (op == SELECT) return tn_dim_select(c, a, b);
  return op == NOT ? tn_dim_not(a) : binary[op](a, b);
}

static bool counts(const world *w, const expression *e, int point) {
  return w->possible[point] && e->valid[point];
}

static void expect_at(const world *w, const char *what, const tn_dim *dim, int point,
                      const int64_t *indices, int64_t expected) {
  const int64_t *symbols = w->symbols[point];
  int64_t actual;
  tn_range range = tn_dim_range(dim);
  if (!tn_dim_evaluate(dim, symbols, indices, &actual)) return;  // Overflow is no wrong answer.
  if (actual == expected && range.low <= actual && actual <= range.high) return;
  fail_msg("seed %" PRIu64 ": %s: %s is %" PRId64 " in %" PRId64 "..%" PRId64 ", not %" PRId64
           ", at a=%" PRId64 " b=%" PRId64 " c=%" PRId64 " d=%" PRId64 " #0=%" PRId64 " #1=%" PRId64
           " #2=%" PRId64,
           w->seed, what, tn_dim_string(dim), actual, range.low, range.high, expected, symbols[0],
           symbols[1], symbols[2], symbols[3], indices[0], indices[1], indices[2]);
}

static void expect_values(const world *w, const char *what, const tn_dim *dim,
                          const expression *e) {
  for (int point = 0; point < POINTS; point++)
    if (counts(w, e, point)) expect_at(w, what, dim, point, w->indices[point], e->values[point]);
}

static expression *add_expression(world *w, const tn_dim *dim) {
  expression *e = TN_NEW(w->graph->arena, expression);
  e->dim = dim;
  memset(e->valid, true, sizeof e->valid);
  TN_PUSH(w->graph->arena, w->made, e);
  return e;
}

static expression *add_constant(world *w, int64_t value) {
  expression *e = add_expression(w, tn_dim_constant(w->graph->dims, value));
  for (int point = 0; point < POINTS; point++) e->values[point] = value;
  e->is_condition = value == 0 || value == 1;
  return e;
}

static expression *combine(world *w, operation op, const expression *a, const expression *b,
                           const expression *c) {
  expression *e = add_expression(w, construct(op, a->dim, b->dim, c->dim));
  e->is_condition = op >= EQ;
  for (int p = 0; p < POINTS; p++)
    e->valid[p] = a->valid[p] && b->valid[p] && c->valid[p] &&
                  compute(op, a->values[p], b->values[p], c->values[p], &e->values[p]);
  const char *what = tn_arena_format(w->graph->arena, "operation %d of %s and %s", op,
                                     tn_dim_string(a->dim), tn_dim_string(b->dim));
  expect_values(w, what, e->dim, e);
  return e;
}

static int weight(const tn_dim *dim) {
  int total = 1;
  for (int k = 0; k < dim->count; k++) total += weight(dim->args[k]);
  return total;
}

// Light ones only, so that nothing nears the pool's limits.
static expression *pick(world *w, bool condition) {
  for (;;) {
    expression *e = w->made.items[draw(w, 0, w->made.count - 1)];
    if ((!condition || e->is_condition) && weight(e->dim) < 24) return e;
  }
}

static expression *grow(world *w, operation op) {
  expression *a = pick(w, op >= NOT);
  expression *b = op == NOT ? a : pick(w, op > NOT);
  return combine(w, op, a, b, op == SELECT ? pick(w, true) : a);
}

static void add_symbols(world *w) {
  static const tn_range ranges[] = {{0, TN_MAX_EXTENT},
                                    {0, TN_MAX_EXTENT},
                                    {1, TN_MAX_EXTENT},
                                    {0, 1},
                                    {1, 8},
                                    {2, 5},
                                    {-6, 6},
                                    {-9, -1},
                                    {3, 3},
                                    {INT64_MIN, INT64_MAX}};
  for (int k = 0; k < SYMBOLS; k++) {
    tn_range range = ranges[draw(w, 0, k < 2 ? 5 : TN_COUNT_OF(ranges) - 1)];
    expression *e = add_expression(w, tn_dim_symbol(w->graph->dims, (char[]){"abcd"[k], 0}, range));
    for (int point = 0; point < POINTS; point++) {
      int64_t reach = point % 4 ? 4 : 20;
      e->values[point] = w->symbols[point][k] =
          draw(w, range.low < -reach ? -reach : range.low, range.high > reach ? reach : range.high);
      e->valid[point] = true;
    }
  }
}

// Each runs over a symbol or a constant, and the row-major position of the first two is added too.
static void add_indices(world *w) {
  expression *extents[INDICES];
  for (int k = 0; k < INDICES; k++) {
    extents[k] = draw(w, 0, 1) ? w->made.items[draw(w, 0, 1)] : add_constant(w, draw(w, 1, 8));
    w->extents.dims[w->extents.rank++] = extents[k]->dim;
    expression *e = w->index_expressions[k] = add_expression(w, tn_dim_index(k, extents[k]->dim));
    for (int point = 0; point < POINTS; point++) {
      int64_t extent = extents[k]->values[point];
      e->valid[point] = extent > 0;
      e->values[point] = w->indices[point][k] = extent > 0 ? draw(w, 0, extent - 1) : 0;
    }
  }
  expression *row = combine(w, MUL, w->index_expressions[0], extents[1], extents[1]);
  expression *position = combine(w, ADD, row, w->index_expressions[1], row);
  expression *divisor = pick(w, false);
  expression *quotient = combine(w, DIV, position, divisor, divisor);
  combine(w, ADD, combine(w, MUL, quotient, divisor, divisor),
          combine(w, MOD, position, divisor, divisor), divisor);
}

// A guard runs as the machine computes it, so a point where it means nothing is left out.
static void assume_some(world *w) {
  for (int k = 0; k < 3; k++) {
    expression *fact = grow(w, (operation)draw(w, EQ, OR));
    int remaining = 0;
    for (int p = 0; p < POINTS; p++) remaining += counts(w, fact, p) && fact->values[p];
    if (remaining < 4 || fact->dim->has_index) continue;
    for (int p = 0; p < POINTS; p++) w->possible[p] = counts(w, fact, p) && fact->values[p];
    tn_dims_assume(fact->dim);
  }
}

static void populate(world *w, bool with_facts) {
  memset(w->possible, true, sizeof w->possible);
  add_symbols(w);
  add_constant(w, 1);
  for (int k = 0; k < 4; k++) add_constant(w, draw(w, -3, 8));
  for (int step = 0; step < STEPS; step++) {
    if (step == STEPS / 4 && with_facts) assume_some(w);
    if (step == STEPS / 2) add_indices(w);
    grow(w, (operation)draw(w, 0, draw(w, 0, 1) ? MOD : OPERATIONS - 1));
  }
}

typedef void (*property)(world *w, const expression *e);

// TENON_TEST_ROUNDS asks for a longer search.
static void hold(tn_arena *arena, uint64_t first_seed, bool with_facts, property check) {
  const char *asked = getenv("TENON_TEST_ROUNDS");
  uint64_t rounds = asked ? strtoull(asked, NULL, 10) : ROUNDS;
  for (uint64_t round = 0; round < rounds; round++) {
    tn_arena *scratch = tn_arena_child(arena);
    world w = {.graph = tn_graph_create(scratch), .seed = first_seed * 10000000 + round};
    populate(&w, with_facts && round % 2);
    for (int k = 0, count = w.made.count; k < count; k++)
      if (weight(w.made.items[k]->dim) < 48) check(&w, w.made.items[k]);
    tn_arena_destroy(scratch);
  }
}

static void keeps_values(world *w, const expression *e) {
  expect_values(w, tn_dim_string(e->dim), tn_dim_simplify(e->dim), e);
  expect_values(w, tn_dim_string(e->dim), tn_dim_cancel_remainders(e->dim), e);
}

static void answers_truly(world *w, const expression *e) {
  const expression *other = pick(w, false);
  tn_answer equal = tn_dim_equal(e->dim, other->dim);
  tn_answer holds = e->is_condition ? tn_dim_holds(e->dim) : TN_UNKNOWN;
  for (int p = 0; p < POINTS; p++) {
    if (!counts(w, e, p)) continue;
    if (holds != TN_UNKNOWN && holds != e->values[p])
      fail_msg("seed %" PRIu64 ": wrong about %s", w->seed, tn_dim_string(e->dim));
    if (equal != TN_UNKNOWN && other->valid[p] && equal != (e->values[p] == other->values[p]))
      fail_msg("seed %" PRIu64 ": wrong about %s == %s", w->seed, tn_dim_string(e->dim),
               tn_dim_string(other->dim));
  }
}

// Wherever another expression happens to equal an index, it may stand for it.
static void substitutes(world *w, const expression *e) {
  int k = (int)draw(w, 0, INDICES - 1);
  const expression *replacement = pick(w, false);
  const tn_dim *indices[INDICES] = {0};
  indices[k] = replacement->dim;
  const tn_dim *substituted = tn_dim_substitute(e->dim, indices, INDICES);
  for (int p = 0; p < POINTS; p++)
    if (counts(w, e, p) && replacement->valid[p] && replacement->values[p] == w->indices[p][k])
      expect_at(w, tn_dim_string(e->dim), substituted, p, w->indices[p], e->values[p]);
}

static void has_true_strides(world *w, const expression *e) {
  for (int k = 0; k < INDICES; k++) {
    const tn_dim *index = w->index_expressions[k]->dim;
    const tn_dim *stride = tn_dim_stride(e->dim, index);
    if (tn_dim_is_affine(e->dim)) assert_true(stride && !stride->has_index);
    for (int p = 0; stride && p < POINTS; p++) {
      if (!counts(w, e, p) || !counts(w, w->index_expressions[k], p)) continue;
      int64_t origin[INDICES];
      memcpy(origin, w->indices[p], sizeof origin);
      origin[k] = 0;
      int64_t start;
      int64_t step;
      if (tn_dim_evaluate(e->dim, w->symbols[p], origin, &start) &&
          tn_dim_evaluate(stride, w->symbols[p], origin, &step))
        assert_int_equal(start + step * w->indices[p][k], e->values[p]);
    }
  }
}

static void reads_back(world *w, const expression *e) {
  const char *text = tn_dim_string(e->dim);
  tn_scanner scanner = {.graph = w->graph, .source = text, .at = text, .walked = &w->extents};
  const tn_dim *read = tn_scan_dim(&scanner);
  assert_int_equal(*scanner.at, '\0');
  expect_values(w, text, read, e);
  // A symbol of one value is folded wherever it is built upon, and reading builds in another order.
  for (int k = 0; k < SYMBOLS; k++) {
    const tn_dim *symbol = w->made.items[k]->dim;
    if (symbol->declared.low == symbol->declared.high) return;
  }
  if (read != e->dim)
    fail_msg("seed %" PRIu64 ": %s reads back as %s", w->seed, text, tn_dim_string(read));
}

static void simplifying_keeps_values(tn_arena *arena) {
  hold(arena, 1, true, keeps_values);
}

static void answers_are_true(tn_arena *arena) {
  hold(arena, 2, true, answers_truly);
}

static void substitution_keeps_values(tn_arena *arena) {
  hold(arena, 3, true, substitutes);
}

static void strides_are_true(tn_arena *arena) {
  hold(arena, 4, true, has_true_strides);
}

static void text_reads_back(tn_arena *arena) {
  hold(arena, 5, false, reads_back);
}

static void facts_end_when_forgotten(tn_arena *arena) {
  tn_dims *pool = tn_dims_create(arena);
  const tn_dim *a = tn_dim_symbol(pool, "a", (tn_range){0, 100});
  const tn_dim *b = tn_dim_symbol(pool, "b", (tn_range){0, 100});
  int mark = tn_dims_mark(pool);
  tn_dims_assume(tn_dim_eq(b, tn_dim_offset(a, 1)));
  assert_int_equal(tn_dim_equal(a, b), TN_NO);
  assert_int_equal(tn_dim_equal(tn_dim_max(a, b), b), TN_YES);
  tn_dims_forget(pool, mark);
  assert_int_equal(tn_dim_equal(a, b), TN_UNKNOWN);
  assert_int_equal(tn_dim_range(b).low, 0);
}

static void a_product_outgrows_its_factor(tn_arena *arena) {
  tn_dims *pool = tn_dims_create(arena);
  const tn_dim *n = tn_dim_symbol(pool, "n", (tn_range){1, TN_MAX_EXTENT});
  const tn_dim *m = tn_dim_symbol(pool, "m", (tn_range){0, TN_MAX_EXTENT});
  assert_int_equal(tn_dim_holds(tn_dim_lt(n, tn_dim_scale(tn_dim_mul(n, n), 2))), TN_YES);
  assert_int_equal(tn_dim_holds(tn_dim_le(m, tn_dim_mul(n, m))), TN_YES);
  assert_int_equal(tn_dim_holds(tn_dim_le(n, tn_dim_mul(n, m))), TN_UNKNOWN);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TN_TEST(simplifying_keeps_values),
      TN_TEST(answers_are_true),
      TN_TEST(substitution_keeps_values),
      TN_TEST(strides_are_true),
      TN_TEST(text_reads_back),
      TN_TEST(facts_end_when_forgotten),
      TN_TEST(a_product_outgrows_its_factor),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
