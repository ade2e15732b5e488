// Every builtin leaves its work undone once it is cancelled.
#include "runtime/builtins/builtins.h"

#include <string.h>

#include "base/trees.h"
#include "tests/support/test.h"

enum { N = 4, MOST_BYTES = 1 << 15, UNWRITTEN = 0xa5 };

#define TENSOR(type, elements, count, ...) \
  {.dtype = TN_##type, .rank = (count), .shape = {__VA_ARGS__}, .data = (void *)(elements)}
#define RESULT(type, count, ...) TENSOR(type, NULL, count, __VA_ARGS__)

static const int64_t zeros[N * N], ones[N] = {1, 1, 1, 1}, counting[N] = {0, 1, 2, 3};
static const double reals[N * N] = {0.5, 0.25, 0.75, 0.125};
static const bool truths[N] = {true, true, true, true};
static const int64_t first_leaf = ~0, gram[] = {[TN_GRAM_LENGTH] = 1, [TN_GRAM_TOKENS] = 1};
static const tn_vote vote = {.weight = 1};
static const tn_tree_node leaf = {.threshold = INT32_MAX};
static const tn_tree_vote leafs_vote = {.weight = 1};
static const int64_t framing[] = {[TN_SPECTRUM_LENGTH] = N, 1, false};

#define TABLE(rows) TENSOR(I64, rows, 1, 2)
#define NOTHING(type) TENSOR(type, zeros, 1, 0)
#define FALSE TENSOR(BOOL, zeros, 0, 0)
#define FFT_SCRATCH RESULT(I64, 1, (TN_SPECTRUM_SCRATCH * N) + TN_SPECTRUM_MARGIN)
#define TEXTS TENSOR(STRING, ones, 1, N)
#define TEXT TENSOR(STRING, ones, 0, 0)
#define ZERO TENSOR(I64, zeros, 0, 0)

static const struct example {
  int input_count, result_count;
  tn_tensor inputs[8], results[5];
} examples[] = {
    [TN_BUILTIN_NONZERO] = {1, 1, {TENSOR(BOOL, truths, 1, N)}, {RESULT(I64, 2, 1, N)}},
    [TN_BUILTIN_ARGSORT] = {1, 1, {TENSOR(I64, counting, 3, 1, N, 1)}, {RESULT(I64, 2, 1, N)}},
    [TN_BUILTIN_SUPPRESS] = {4,
                             3,
                             {TENSOR(F64, reals, 3, 1, N, 4), TENSOR(I64, counting, 3, 1, 1, N),
                              TENSOR(BOOL, truths, 3, 1, 1, N), TENSOR(F64, reals, 0, 0)},
                             {RESULT(I64, 4, 1, 1, N, 3), RESULT(I64, 0, 0), RESULT(I64, 1, N)}},
    [TN_BUILTIN_DETERMINANT] = {1,
                                2,
                                {TENSOR(F64, reals, 3, 1, 2, 2)},
                                {RESULT(F64, 1, 1), RESULT(F64, 2, 2, 2)}},
    [TN_BUILTIN_FOURIER] = {1,
                            2,
                            {TENSOR(F64, reals, 3, 1, 3, 2)},
                            {RESULT(F64, 3, 1, 3, 2), RESULT(F64, 3, TN_FOURIER_SCRATCH, 3, 2)}},
    [TN_BUILTIN_FOREST] = {6,
                           1,
                           {TENSOR(F64, reals, 2, N, 1), TENSOR(I64, &first_leaf, 1, 1), ZERO,
                            TENSOR(I64, counting, 1, 2), TENSOR(U8, &vote, 1, sizeof vote), ZERO},
                           {RESULT(F64, 2, N, 1)}},
    [TN_BUILTIN_COUPLE] = {1,
                           2,
                           {TENSOR(F64, reals, 2, 1, 3)},
                           {RESULT(F64, 2, 1, 3), RESULT(F64, 2, 4, 3)}},
    [TN_BUILTIN_SORT] = {2,
                         2,
                         {TENSOR(I64, counting, 3, 1, N, 1), FALSE},
                         {RESULT(I64, 2, 1, N), RESULT(I64, 2, 0, TN_ITEM_SCRATCH)}},
    [TN_BUILTIN_SELECT_BOXES] = {5,
                                 3,
                                 {TENSOR(F64, reals, 3, 1, N, 4), TENSOR(F64, reals, 3, 1, 1, N),
                                  NOTHING(F64), TENSOR(F64, reals, 0, 0), FALSE},
                                 {RESULT(I64, 4, 1, 1, N, 3), RESULT(I64, 0, 0),
                                  RESULT(I64, 1, MOST_BYTES / 8)}},
    [TN_BUILTIN_SPECTRUM] = {3,
                             3,
                             {TENSOR(F64, reals, 3, 1, N, 2), NOTHING(F64),
                              TENSOR(I64, framing, 1, 3)},
                             {RESULT(F64, 4, 1, 1, N, 2), FFT_SCRATCH, FFT_SCRATCH}},
    [TN_BUILTIN_TREES] = {8,
                          2,
                          {TENSOR(F64, reals, 2, N, 1), TABLE(zeros), NOTHING(I64), TABLE(zeros),
                           TABLE(&leaf), NOTHING(I64), TABLE(&leafs_vote), ZERO},
                          {RESULT(F64, 2, N, 1), RESULT(I32, 3, 1, 1, TN_TREE_PANEL)}},
    [TN_BUILTIN_INVERT] = {1,
                           2,
                           {TENSOR(F64, reals, 3, 1, 2, 2)},
                           {RESULT(F64, 3, 1, 2, 2), RESULT(F64, 2, 3, 2 + TN_ROW_MARGIN)}},
    [TN_BUILTIN_WARP] = {1,
                         4,
                         {TENSOR(F64, reals, 2, 2, 2)},
                         {RESULT(I32, 2, 2, 4), RESULT(I64, 0, 0), RESULT(U8, 2, 2, 2),
                          RESULT(F64, 1, 2)}},
    [TN_BUILTIN_GROUP] = {1,
                          5,
                          {TENSOR(I64, counting, 2, N, 1)},
                          {RESULT(I64, 1, N), RESULT(I64, 1, N), RESULT(I64, 1, N),
                           RESULT(I64, 0, 0), RESULT(I64, 2, N, TN_GROUP_SCRATCH)}},
    [TN_BUILTIN_JOIN] = {2, 1, {TEXTS, TEXTS}, {RESULT(STRING, 1, N)}},
    [TN_BUILTIN_SPLIT] = {3, 2, {TEXTS, TEXT, ZERO}, {RESULT(STRING, 2, N, 1), RESULT(I64, 1, N)}},
    [TN_BUILTIN_CHANGE_CASE] = {2, 1, {TEXTS, TENSOR(BOOL, truths, 0, 0)}, {RESULT(STRING, 1, N)}},
    [TN_BUILTIN_FORMAT] = {1, 1, {TENSOR(F64, reals, 1, N)}, {RESULT(STRING, 1, N)}},
    [TN_BUILTIN_PARSE] = {1, 1, {TEXTS}, {RESULT(F64, 1, N)}},
    [TN_BUILTIN_MATCH] = {2, 1, {TEXTS, TEXT}, {RESULT(BOOL, 1, N)}},
    [TN_BUILTIN_NGRAMS] = {3,
                           1,
                           {TENSOR(I64, ones, 2, 1, N), TENSOR(I64, gram, 2, 1, 3), ZERO},
                           {RESULT(I64, 2, 1, 1)}},
    [TN_BUILTIN_COLLATE] = {1, 1, {TEXTS}, {RESULT(I64, 1, N)}},
    [TN_BUILTIN_ACCEPT] = {2, 1, {TEXTS, NOTHING(I64)}, {RESULT(BOOL, 1, N)}},
    [TN_BUILTIN_COUNT_GRAMS] = {4,
                                1,
                                {TENSOR(I64, ones, 2, 1, N), TENSOR(I64, gram, 2, 1, 3), ZERO,
                                 TENSOR(I64, zeros, 1, 1)},
                                {RESULT(F32, 2, 1, 1)}},
    [TN_BUILTIN_TOKENIZE] = {5,
                             2,
                             {TEXTS, NOTHING(I64), TENSOR(I64, zeros, 1, 1), FALSE, ZERO},
                             {RESULT(STRING, 2, N, 1), RESULT(I64, 1, N)}},
    [TN_BUILTIN_MURMUR] = {2, 1, {TEXTS, TENSOR(U32, zeros, 0, 0)}, {RESULT(U32, 1, N)}},
};

// Returns the first result's memory.
static const void *run(tn_arena *arena, tn_builtin builtin, bool is_cancelled) {
  assert_in_range(builtin, 0, TN_COUNT_OF(examples) - 1);
  struct example e = examples[builtin];
  for (int k = 0; k < e.result_count; k++)
    e.results[k].data = memset(tn_arena_alloc(arena, 1, MOST_BYTES), UNWRITTEN, MOST_BYTES);
  tn_strings strings = {0};
  atomic_bool cancelled = is_cancelled;
  assert_true(tn_strings_intern(&strings, "7", 1, &(uint64_t){0}));
  tn_builtin_call call = {builtin,        e.inputs, e.input_count,          e.results,
                          e.result_count, &strings, .cancelled = &cancelled};
  assert_int_equal(tn_builtin_run(call), is_cancelled ? TENON_CANCELLED : TENON_OK);
  tn_strings_release(&strings);
  return e.results[0].data;
}

static void every_builtin_heeds_cancellation(tn_arena *arena) {
  static const tn_builtin all[] = {
#define TN_BUILTIN(id, number, name) TN_BUILTIN_##id,
#include "base/builtin.def"
#undef TN_BUILTIN
  };
  for (int k = 0; k < TN_COUNT_OF(all); k++)
    if (memcmp(run(arena, all[k], false), run(arena, all[k], true), MOST_BYTES) == 0)
      fail_msg("builtin %d did all of its work", all[k]);
}

int main(void) {
  const struct CMUnitTest tests[] = {TN_TEST(every_builtin_heeds_cancellation)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
