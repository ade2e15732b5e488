// The memory planner, on seeded random graphs whose plans are checked at random symbol values.
#include "base/random.h"
#include "ir/graph/memory_plan.h"
#include "passes/passes.h"
#include "tests/support/compiled.h"

enum { MOST_SYMBOLS = 64 };

static uint64_t draws;

static int below(int bound) {
  return (int)(tn_random_mix(1, draws++) % (uint64_t)bound);
}

static const tn_dim *random_extent(tn_builder *b) {
  tn_dim_list symbols = tn_dims_symbols(b->graph->dims);
  const tn_dim *symbol = symbols.items[below(symbols.count)];
  switch (below(4)) {
    case 0: return tn_extent(b, below(100));
    case 1: return tn_dim_div(symbol, tn_extent(b, 1 + below(5)));
    case 2: return tn_dim_offset(symbol, below(5));
    default: return symbol;
  }
}

static void bind_symbol(tn_builder *b, tn_value *input) {
  const tn_dim *symbol = tn_dim_symbol(b->graph->dims, "k", (tn_range){0, TN_MAX_EXTENT});
  tn_node *bind = tn_node_append(b->region, TN_OP_BIND, NULL);
  TN_PUSH(b->graph->arena, bind->inputs, input);
  bind->attributes.binds = tn_dim_list_of(b, &symbol, 1);
}

// The planner reads only types and uses, so the nodes need not make sense.
static void add_random_node(tn_builder *b, tn_value_list *values) {
  tn_value *inputs[2];
  for (int k = 0; k < 2; k++) {
    int reach = below(4) && values->count > 3 ? 3 : values->count;
    inputs[k] = values->items[values->count - 1 - below(reach)];
  }
  tn_type type = {below(2) ? TN_F32 : TN_U8, 2, {random_extent(b), random_extent(b)}};
  tn_attributes none = {0};
  if (below(25) == 0) {
    bind_symbol(b, inputs[0]);
  } else if (below(6) == 0) {
    TN_PUSH(b->graph->arena, *values,
            tn_emit(b, TN_OP_RESHAPE, inputs, 1, &none, &inputs[0]->type));
  } else {
    TN_PUSH(b->graph->arena, *values, tn_emit(b, TN_OP_ADD, inputs, 2, &none, &type));
  }
}

static const tn_memory_plan *plan(tn_builder *b, int level) {
  tn_pass_plan_memory(&(tn_pass_context){.graph = b->graph, .level = level}, b->region);
  return b->region->memory;
}

static int64_t evaluate(const tn_dim *dim, const int64_t *symbols) {
  int64_t value;
  assert_true(tn_dim_evaluate(dim, symbols, NULL, &value));
  return value;
}

typedef struct span {
  int stage;
  int64_t start, end;
  bool overwritten;
} span;

// Plays the region: a write spoils whatever it overlaps, and nothing spoiled may be read. Inputs
// are looked at after the write, because a result must not overlap them.
static void check_plan(tn_arena *arena, const tn_region *region, const int64_t *symbols,
                       bool reuses) {
  const tn_memory_plan *memory = region->memory;
  int count = region->graph->value_count, stage = -1;
  span *spans = TN_NEW_ARRAY(arena, span, count);
  for (int position = 0; position < region->nodes.count; position++) {
    const tn_node *node = region->nodes.items[position];
    stage +=
        stage + 1 < memory->stages.count && memory->stages.items[stage + 1].first_node == position;
    const tn_value *value = node->op == TN_OP_ADD ? tn_node_result(node) : NULL;
    if (value && value != tn_memory_owner(region->results.items[0])) {
      span own = {.stage = stage, .start = evaluate(tn_planned_offset(memory, value), symbols)};
      own.end = own.start + evaluate(tn_type_bytes(region->graph->dims, &value->type), symbols);
      assert_true(own.start >= 0 && own.start % 64 == 0);
      assert_true(own.end <= evaluate(memory->stages.items[stage].bytes, symbols));
      for (span *other = spans; other < spans + count && own.start < own.end; other++) {
        if (other->stage != stage || other->start == other->end) continue;
        other->overwritten |= other->start < own.end && own.start < other->end;
        assert_true(reuses || !other->overwritten);
      }
      spans[value->id] = own;
    }
    for (int k = 0; k < node->inputs.count; k++)
      assert_false(spans[tn_memory_owner(tn_node_input(node, k))->id].overwritten);
  }
}

// A stage's size may name only the symbols that are bound when it begins.
static void check_stages(const tn_region *region) {
  for (int k = 0; k < region->memory->stages.count; k++) {
    const tn_stage *stage = &region->memory->stages.items[k];
    int bound = region->binds.count;
    for (int position = 0; position < stage->first_node; position++)
      bound += region->nodes.items[position]->op == TN_OP_BIND;
    assert_true(stage->bytes->last_symbol < bound);
  }
}

static void live_buffers_never_overlap(tn_arena *outer) {
  for (int round = 0; round < 80; round++) {
    tn_arena *arena = tn_arena_child(outer);
    tn_builder *b = tn_test_graph(arena);
    tn_value_list values = {0};
    tn_type type = {TN_F32, 2, {tn_test_symbol(b, "m"), tn_test_symbol(b, "n")}};
    TN_PUSH(arena, values, tn_test_input(b, "x", type));
    for (int left = 1 + below(200); left > 0; left--) add_random_node(b, &values);
    tn_builder_yield(b, values.items[values.count - 1]);

    int level = round % 8 != 0;
    plan(b, level);
    check_stages(b->region);
    for (int shape = 0; shape < 6; shape++) {
      int64_t symbols[MOST_SYMBOLS];
      for (int k = 0; k < MOST_SYMBOLS; k++) symbols[k] = below(3) ? below(500) : below(2);
      check_plan(arena, b->region, symbols, level > 0);
    }
    tn_arena_destroy(arena);
  }
}

// A chain of `length` buffers of 256*n bytes; with `gathered`, the last node reads them all.
static int64_t chain_bytes(tn_arena *arena, int length, bool gathered) {
  tn_builder *b = tn_test_graph(arena);
  tn_value **chain = TN_NEW_ARRAY(arena, tn_value *, length);
  tn_value *x =
      tn_test_input(b, "x", (tn_type){TN_F32, 2, {tn_test_symbol(b, "n"), tn_extent(b, 64)}});
  for (int k = 0; k < length; k++) x = chain[k] = tn_neg(b, x);
  // As one node, where the builder would join them in groups.
  tn_type joined = {TN_F32, 2, {x->type.dims[0], tn_extent(b, (int64_t)length * 64)}};
  tn_builder_yield(
      b, gathered ? tn_emit(b, TN_OP_CONCAT, chain, length, &(tn_attributes){.axis = 1}, &joined)
                  : tn_neg(b, x));
  return evaluate(plan(b, 1)->stages.items[0].bytes, (int64_t[]){7});
}

static void large_regions_get_no_more_than_is_live(tn_arena *arena) {
  assert_int_equal(chain_bytes(arena, 20000, false), 2 * 7 * 256);
  assert_int_equal(chain_bytes(arena, 5000, true), 5000 * 7 * 256);
}

static void a_symbol_that_no_size_needs_ends_no_stage(tn_arena *arena) {
  tn_builder *b = tn_test_graph(arena);
  tn_value *x =
      tn_test_input(b, "x", (tn_type){TN_F32, 2, {tn_test_symbol(b, "n"), tn_extent(b, 64)}});
  for (int k = 0; k < 6; k++) bind_symbol(b, x = tn_neg(b, x));
  tn_builder_yield(b, tn_neg(b, x));
  const tn_memory_plan *memory = plan(b, 1);
  assert_int_equal(memory->stages.count, 1);
  assert_int_equal(evaluate(memory->stages.items[0].bytes, (int64_t[]){7}), 2 * 7 * 256);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TN_TEST(live_buffers_never_overlap),
      TN_TEST(a_symbol_that_no_size_needs_ends_no_stage),
      TN_TEST(large_regions_get_no_more_than_is_live),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
