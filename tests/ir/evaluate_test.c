// Each primitive on small operands, against values worked out by hand from ops.def.
#include "ir/evaluate/evaluate.h"

#include <string.h>

#include "base/random.h"
#include "ir/text/literal.h"
#include "ir/text/text.h"
#include "tests/support/test.h"

typedef struct run {
  tn_arena *arena;
  const char *body;  // Defines %y.
  tn_evaluation how;
  tn_tensor y;
} run;

static void evaluate(void *argument) {
  run *r = argument;
  const char *source = tn_arena_format(r->arena, "func @main() {\n%s\nreturn %%y }", r->body);
  tn_evaluate(tn_graph_parse(r->arena, source, strlen(source)), &r->how, NULL, &r->y, r->arena);
}

static void gives_as(run r, const char *expected) {
  evaluate(&r);
  tn_text text = {.arena = r.arena};
  for (int64_t i = 0; i < tn_tensor_count(&r.y); i++) {
    if (i) tn_text_printf(&text, " ");
    tn_literal_print(&text, r.y.dtype, (char *)r.y.data + i * tn_dtype_size(r.y.dtype));
  }
  if (strcmp(tn_text_string(&text), expected) != 0)
    fail_msg("%s\ngives %s, not %s", r.body, tn_text_string(&text), expected);
}

static void gives(tn_arena *arena, const char *body, const char *expected) {
  gives_as((run){.arena = arena, .body = body}, expected);
}

static void fails(tn_arena *arena, const char *body, tn_status status, const char *fragment) {
  tn_expect_raise(arena, evaluate, &(run){.arena = arena, .body = body}, status, fragment);
}

static void elementwise(tn_arena *arena) {
  static const char *const rows[][5] = {
      // The primitive, the type, the operands and the result.
      {"add", "i8[2]", "[127, -128]", "[1, -1]", "-128 127"},
      {"add", "f32[1]", "16777216", "1", "16777216.0"},
      {"sub", "u16[1]", "0", "1", "65535"},
      {"mul", "f64[2]", "[0.1, -0.0]", "3", "0.30000000000000004 -0.0"},
      {"div", "i64[2]", "[-7, -9223372036854775808]", "[2, -1]", "-3 -9223372036854775808"},
      {"div", "u64[1]", "18446744073709551615", "2", "9223372036854775807"},
      {"rem", "i32[3]", "[-7, 7, -2147483648]", "[2, -2, -1]", "-1 1 0"},
      {"rem", "f32[1]", "-7.5", "2", "-1.5"},
      {"pow", "i32[5]", "[3, 2, -1, 0, 0]", "[4, -1, -3, -1, 0]", "81 0 -1 0 1"},
      {"pow", "f32[1]", "9", "0.5", "3.0"},
      {"min", "f32[4]", "[nan, 1, 0.0, -0.0]", "[1, nan, -0.0, 0.0]", "nan nan 0.0 -0.0"},
      {"max", "f32[4]", "[nan, 1, -0.0, 1]", "[1, nan, 0.0, 2]", "nan nan -0.0 2.0"},
      {"max", "u64[1]", "18446744073709551615", "1", "18446744073709551615"},
      {"and", "u8[1]", "12", "10", "8"},
      {"or", "u8[1]", "12", "10", "14"},
      {"xor", "bool[2]", "true", "[true, false]", "false true"},
      {"shl", "u8[3]", "129", "[1, 8, 64]", "2 0 0"},
      {"shr", "u32[2]", "4294967295", "[31, 32]", "1 0"},
      {"neg", "f32[1]", "0.0", NULL, "-0.0"},
      {"abs", "i8[2]", "[-128, -3]", NULL, "-128 3"},
      {"not", "bool[2]", "[true, false]", NULL, "false true"},
      {"not", "u8[1]", "1", NULL, "254"},
      {"floor", "f32[1]", "-0.5", NULL, "-1.0"},
      {"ceil", "f32[1]", "-0.5", NULL, "-0.0"},
      {"round", "f32[3]", "[0.5, 1.5, -2.5]", NULL, "0.0 2.0 -2.0"},
      {"sqrt", "f32[1]", "2", NULL, "1.4142135"},
      {"exp", "f32[1]", "1", NULL, "2.7182817"},
      {"expm1", "f32[1]", "1e-10", NULL, "1e-10"},
      {"log", "f32[2]", "[2, 0]", NULL, "0.6931472 -inf"},
      {"log1p", "f32[1]", "1e-10", NULL, "1e-10"},
      {"tanh", "f32[1]", "1", NULL, "0.7615942"},
      {"erf", "f32[1]", "1", NULL, "0.8427008"},
      {"sin", "f32[1]", "1", NULL, "0.84147096"},
      {"cos", "f32[1]", "1", NULL, "0.5403023"},
      {"atan", "f32[1]", "1", NULL, "0.7853982"},
  };
  for (int k = 0; k < TN_COUNT_OF(rows); k++) {
    const char *const *row = rows[k];
    gives(arena,
          tn_arena_format(arena, "%%a = const %s : %s\n%%b = const %s : %s\n%%y = %s %%a%s : %s",
                          row[2], row[1], row[3] ? row[3] : "0", row[1], row[0],
                          row[3] ? ", %b" : "", row[1]),
          row[4]);
  }
}

#define X "%x = const [1, 2, 3, 4, 5, 6] : i32[2, 3]\n"
#define PAIR "%a = const [1, nan, 2] : f32[3, 1]\n%b = const [1, 2] : f32[1, 2]\n"

static void comparisons_and_conversions(tn_arena *arena) {
  gives(arena, PAIR "%y = eq %a, %b : bool[3, 2]", "true false false false false true");
  gives(arena, PAIR "%y = le %a, %b : bool[3, 2]", "true true false false false true");
  gives(arena, PAIR "%c = lt %a, %b : bool[3, 2]\n%y = select %c, %a, %b : f32[3, 2]",
        "1.0 1.0 1.0 2.0 1.0 2.0");
  gives(arena, "%a = const [300.5, -1.9] : f32[2]\n%y = cast %a : i8[2]", "127 -1");
  gives(arena, "%a = const -1 : i4[]\n%y = bitcast %a : u4[]", "15");
  gives(arena, "%a = const 15 : u4[]\n%y = bitcast %a : i4[]", "-1");
}

static void float64_mode(tn_arena *arena) {
  static const char *const rows[][2] = {
      {"%a = const 16777216 : f32[]\n%b = const 1 : f32[]\n%y = add %a, %b : f32[]", "16777217.0"},
      {"%a = const 1 : f32[]\n%y = bitcast %a : u32[]", "1065353216"},
      {"%a = const 1065353216 : u32[]\n%y = bitcast %a : f32[]", "1.0"},
      {"%a = const 2049 : f32[]\n%h = cast %a : f16[]\n%y = cast %h : f32[]", "2048.0"},
      // Each of the four terms is (3 * 0.5) * ((130 - 128) * 0.25).
      {"%a = const 3 : i8[1, 4]\n%w = const 130 : u8[1, 1, 16, 4]\n"
       "%s = const 0.25 : f32[1, 1, 16]\n%t = const 0.5 : f32[1, 1]\n"
       "%y = matmul %a, %w, %s, %t packed grouped bits=8 block=4 : f32[1, 1]",
       "3.0"},
  };
  for (int k = 0; k < TN_COUNT_OF(rows); k++)
    gives_as((run){arena, rows[k][0], .how = {.in_float64 = true}}, rows[k][1]);
}

static void movement(tn_arena *arena) {
  gives(arena, "%y = iota map=[10*#0 - #1] : i64[2, 2]", "0 -1 10 9");
  gives(arena, X "%y = reindex %x map=[#1, #0] : i32[3, 2]", "1 4 2 5 3 6");
  gives(arena, X "%y = reindex %x map=[1, 2 - 2*#0] : i32[2, 1]", "6 4");
  gives(arena, X "%y = reindex %x map=[#0 % 2, #0/2] : i32[6]", "1 4 2 5 3 6");
  gives(arena, X "%f = const 9 : i32[]\n%y = reindex %x, %f map=[#0 + 1, #1 - 1] : i32[2, 5]",
        "9 4 5 6 9 9 9 9 9 9");
  gives(arena, X "%f = const 9 : i32[]\n%y = reindex %x, %f map=[0, #0*#0] : i32[3]", "1 2 9");
  gives(arena, X "%z = const [7, 8] : i32[2, 1]\n%y = concat %z, %x axis=1 : i32[2, 4]",
        "7 1 2 3 8 4 5 6");
  gives(arena, X "%p = const [-1, 0] : i64[1, 2]\n%y = gather %x, %p map=[#0, ?] : i32[2, 2]",
        "3 1 6 4");
  gives(arena,
        "%x = iota map=[10*#0 + #1] : i64[130, 2]\n%t = reindex %x map=[#1, #0] : i64[2, 130]\n"
        "%y = reindex %t map=[#0, 43*#1] : i64[2, 4]",
        "0 430 860 1290 1 431 861 1291");
#define UPDATES X "%u = const [10, 20] : i32[2]\n%p = const [2, -1] : i64[2]\n"
  gives(arena, UPDATES "%y = scatter %x, %u, %p map=[1, ?] : i32[2, 3]", "1 2 3 4 5 20");
  gives(arena, UPDATES "%y = scatter %x, %u, %p map=[1, ?] combine=add : i32[2, 3]",
        "1 2 3 4 5 36");
}

static void folds(tn_arena *arena) {
  gives(arena, X "%y = reduce %x combine=add axes=[0] : i32[1, 3]", "5 7 9");
  gives(arena, X "%y = reduce %x combine=mul axes=[1] : i32[2, 1]", "6 120");
  gives(arena, "%x = const [] : f32[0]\n%y = reduce %x combine=max axes=[0] : f32[1]", "-inf");
  gives(arena, X "%y = scan %x combine=add axis=1 : i32[2, 3]", "1 3 6 4 9 15");
  gives(arena, X "%y = scan %x combine=mul : i32[2, 3]", "1 2 3 4 10 18");
  gives(arena,
        X
        "%y = window %x combine=add sizes=[2, 2] strides=[1, 1] dilations=[1, 2] pads=[0, 1]"
        " : i32[1, 3]",
        "7 14 7");
}

static void products(tn_arena *arena) {
  gives(arena, X "%w = const [1, 0, 2, 1, -1, 3] : i32[3, 2]\n%y = matmul %x, %w : i32[2, 2]",
        "2 11 8 23");
  gives(arena,
        "%x = const [1, 2] : f32[1, 1, 2]\n%w = const [3, 4, 5, 6] : f32[2, 2, 1]\n"
        "%y = matmul %x, %w : f32[2, 1, 1]",
        "11.0 17.0");
  // Row k of the weights is 100*k + the column.
  gives(arena,
        "%x = const [1, 2] : i64[1, 2]\n%w = iota map=[16*#0 + 100*#1 + #2] : i64[2, 2, 16]\n"
        "%p = matmul %x, %w packed : i64[1, 18]\n%y = reindex %p map=[0, #0 + 15] : i64[3]",
        "245 248 251");
#define IMAGE "%x = const [1, 2, 3, 4, 5, 6] : i64[1, 3, 2]\n"
#define SLIDE "strides=[2] dilations=[1] pads=[1] groups=2"
  gives(arena,
        IMAGE
        "%w = const [1, 10, 100, 1000] : i64[2, 1, 2]\n"
        "%y = conv %x, %w " SLIDE " : i64[1, 2, 2]",
        "100 2000 503 6040");
  gives(arena,
        IMAGE
        "%w = iota map=[(1 + 9*#0)*(1 + 99*#2) + #4] : i64[2, 1, 2, 1, 16]\n"
        "%y = conv %x, %w " SLIDE " packed : i64[1, 2, 4]",
        "100 101 2000 2002 503 511 6040 6050");
}

#define APPENDING(trips)                                             \
  "%n = const " trips                                                \
  " : i64[]\n%go = const true : bool[]\n"                            \
  "%x = const 7 : i64[1]\n%y = loop %n, %go, %x binds=[m] : i64[m] " \
  "(%i: i64[], %c: i64[k]) binds=[k] {\n%t = reshape %i : i64[1]\n"  \
  "%d = concat %c, %t : i64[k + 1]\n%two = const 2 : i64[]\n"        \
  "%more = lt %i, %two : bool[]\nreturn %more, %d }"

static void control(tn_arena *arena) {
  gives(arena, "%n = const 3 : i64[]\nbind %n binds=[k]\n%y = iota map=[k - #0] : i64[k]", "3 2 1");
  gives(arena,
        X "%y = fused %x : i32[2, 3] (%p: i32[2, 3]) {\n%q = neg %p : i32[2, 3]\nreturn %q }",
        "-1 -2 -3 -4 -5 -6");
  gives(arena,
        "%c = const false : bool[]\n%y = if %c binds=[k] : i8[k] () {\nguard 0\n"
        "%a = const 1 : i8[1]\nreturn %a } else () {\n%b = const 2 : i8[2]\nreturn %b }",
        "2 2");
  gives(arena, APPENDING("0"), "7");
  gives(arena, APPENDING("2"), "7 0 1");
  gives(arena, APPENDING("9"), "7 0 1 2");
}

static void random_follows_its_key(tn_arena *arena) {
  run r = {arena,
           "%n = const 2 : i64[]\n%go = const true : bool[]\n%x = const 0 : u64[2]\n"
           "%y = loop %n, %go, %x : u64[2] (%i: i64[], %c: u64[2]) {\n"
           "%r = random stream=5 : u64[2]\n%go = const true : bool[]\nreturn %go, %r }",
           .how = {.seed = 3, .call_number = 4}};
  evaluate(&r);
  uint64_t key = tn_random_mix(tn_random_mix(tn_random_mix(3, 4), 5), 1);
  assert_int_equal(((uint64_t *)r.y.data)[1], tn_random_mix(key, 1));
}

#define BOUND "%n = const 3 : i64[]\nbind %n binds=[k]\n"

static void faults(tn_arena *arena) {
  fails(arena, X "%z = const 0 : i32[]\n%y = div %x, %z : i32[2, 3] from \"share\" \"Div\"",
        TN_INVALID, "node 'share' (Div): integer division by zero");
  fails(arena, X "%p = const -4 : i64[]\n%y = gather %x, %p map=[#0, ?] : i32[2]", TN_INVALID,
        "index -4 is out of range");
  fails(arena,
        "%x = const 0 : i32[0, 3]\n%p = const 3 : i64[]\n%y = gather %x, %p map=[#0, ?] : i32[0]",
        TN_INVALID, "index 3 is out of range");
  fails(arena, "%y = const -1 : i64[]\nbind %y binds=[k]", TN_INVALID, "'k' is -1");
  fails(arena, "guard k <= 2 else \"{{ {} of {}\" [k, 2]\n" BOUND "%y = neg %n : i64[]", TN_INVALID,
        "{ 3 of 2");
  fails(arena, X BOUND "%y = reshape %x : i32[k]", TN_INTERNAL, "is 6 where the types say 3");
  fails(arena, X "%y = reindex %x map=[0, #0] : i32[4]", TN_INTERNAL, "leaves its tensor");
}

static void one_node_on_unaligned_data(tn_arena *arena) {
  const char *source =
      "func @main(%a: f32[1, 2], %b: f32[2, 1], %n: i8[]) {\n"
      "%y = matmul %a, %b : f32[1, 1]\n%q = div %n, %n : i8[]\nreturn %y, %q }";
  tn_node **nodes = tn_graph_parse(arena, source, strlen(source))->main->nodes.items;
  char *data = (char *)tn_arena_alloc(arena, 1, 16) + 1;
  memcpy(data, (float[]){3, 4}, 2 * sizeof(float));
  tn_tensor result;
  assert_true(tn_evaluate_node(nodes[0],
                               (tn_tensor[]){{TN_F32, 2, {1, 2}, data}, {TN_F32, 2, {2, 1}, data}},
                               &result, arena));
  assert_true(*(float *)result.data == 25);
  tn_tensor zero = {TN_I8, .data = &(int8_t){0}};
  assert_false(tn_evaluate_node(nodes[1], (tn_tensor[]){zero, zero}, &result, arena));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TN_TEST(elementwise),  TN_TEST(comparisons_and_conversions),
      TN_TEST(float64_mode), TN_TEST(movement),
      TN_TEST(folds),        TN_TEST(products),
      TN_TEST(control),      TN_TEST(random_follows_its_key),
      TN_TEST(faults),       TN_TEST(one_node_on_unaligned_data),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
