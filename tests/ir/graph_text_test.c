// The text form keeps everything, and refuses what the verifier or the grammar does, with a place.
#include <string.h>

#include "base/random.h"
#include "ir/text/literal.h"
#include "ir/text/text.h"
#include "ir/verify/verify.h"
#include "tests/support/test.h"

// As the printer spells it. Text that earlier releases wrote must stay readable.
static const char whole[] =
    "version 1\n"
    "metadata \"a \\\"key\\\"\" = \"two\\x0alines\"\n"
    "symbol n in 1..512\n"
    "symbol \"past + 1\"\n"
    "symbol count in -9223372036854775808..9223372036854775807\n"
    "symbol k\n"
    "symbol total\n"
    "symbol either\n"
    "func @main(%0: f32[n, 4] as \"x\", %1: bool[\"past + 1\"] as \"mask\" = [true, false] : "
    "bool[2], %2: i64[] as \"c\") -> f32[total], i64[1, count] {\n"
    "  guard n == \"past + 1\" else \"{} against {}\" [n, \"past + 1\"] from \"Add_3\" \"Add\"\n"
    "  guard 0 <= count\n"
    "  guard n % 3 == 1\n"
    "  %3 = const [-0.0, 0.1, 0x7fc00001, -inf] : f32[1, 4] as \"bias\"\n"
    "  %4 = fused %0, %3 : f32[n, 4] from \"Add_3\" \"Add\" (%5: f32[n, 4], %6: f32[1, 4]) {\n"
    "    %7 = add %5, %6 : f32[n, 4]\n"
    "    return %7\n"
    "  }\n"
    "  %8 = reindex %4 map=[#0/4, #0 % 4] : f32[4*n]\n"
    "  %9 = gather %4, %2 map=[?, #0] : f32[4]\n"
    "  %10 = reduce %4 combine=max axes=[0, 1] : f32[1, 1]\n"
    "  %11 = random stream=2 seeded seed=-1 : u64[n]\n"
    "  bind %2 binds=[count]\n"
    "  %12 = builtin %1 builtin=nonzero : i64[1, count]\n"
    "  %13 = const true : bool[]\n"
    "  %14 = loop %2, %13, %8, %13 binds=[total] : f32[total] (%15: i64[], %16: f32[k], %17: "
    "bool[]) binds=[k] {\n"
    "    %18 = concat %16, %16 : f32[2*k]\n"
    "    return %17, %18\n"
    "  }\n"
    "  %19, %20 = if %13, %2 binds=[either] : i64[], i64[either] (%21: i64[]) {\n"
    "    guard n <= 7\n"
    "    %22 = iota map=[min(#0, 3)] : i64[n]\n"
    "    return %21, %22\n"
    "  } else (%23: i64[]) {\n"
    "    %24 = const [] : i64[0]\n"
    "    return %23, %24\n"
    "  }\n"
    "  %25, %26 = extern %0 call=\"f\"(i32 2*n, f32 -0.5, input 0, result 0 = input 0) -> result 1 "
    ": "
    "f32[n, 4], u8[]\n"
    "  %27 = extern call=\"g\"(result 0, f64 0.1) == 0 : f16[n]\n"
    "  return %14 as \"y\", %12 as \"z\"\n"
    "}\n";

typedef struct reading {
  tn_arena *arena;
  const char *source;
  tn_graph *graph;
} reading;

static void parse(void *argument) {
  reading *r = argument;
  r->graph = tn_graph_parse(r->arena, r->source, strlen(r->source));
}

static const char *reprint(tn_arena *arena, const char *source, tn_print_options options) {
  tn_text text = {.arena = arena};
  tn_graph_print(&text, tn_graph_parse(arena, source, strlen(source)), &options);
  return tn_text_string(&text);
}

static void refuses(tn_arena *arena, const char *source, const char *fragment) {
  tn_expect_raise(arena, parse, &(reading){arena, source, NULL}, TN_INVALID, fragment);
}

static void everything_survives(tn_arena *arena) {
  assert_string_equal(reprint(arena, whole, (tn_print_options){0}), whole);
}

static void expect_words(tn_arena *arena, const char *words, const char *form,
                         const char *unknown) {
  char *rest = tn_arena_format(arena, "%s", words);
  const char *gap = strchr(form, '_');
  for (const char *word; (word = strtok_r(rest, " ", &rest));) {
    reading r = {arena,
                 tn_arena_format(arena, "func @main(%%x: f32[]) {\n%.*s%s%s }", (int)(gap - form),
                                 form, word, gap + 1),
                 NULL};
    tn_diag *diag = tn_arena_diag(arena);
    if (tn_try(diag, parse, &r) != TN_OK && strstr(diag->message, unknown))
      fail_msg("%s: %s", word, diag->message);
  }
  refuses(arena, tn_arena_format(arena, "func @main(%%x: f32[]) {\n%s }", form), unknown);
}

// These lists only ever grow.
static void every_word_of_version_1_is_known(tn_arena *arena) {
  expect_words(
      arena,
      "const iota random neg abs not floor ceil round sqrt exp expm1 log log1p tanh erf "
      "sin cos atan cast bitcast add sub mul div rem pow min max and or xor shl shr eq lt "
      "le select reshape reindex concat gather reduce window matmul conv scatter scan "
      "append winograd_input winograd_output winograd_conv fused chain bind builtin extern "
      "if loop",
      "%y = _ : f32[] return", "no primitive");
  expect_words(arena,
               "map combine axis axes sizes taps strides dilations pads groups flushes packed "
               "skips_padding planar grouped bits block output layout in_place stream seeded seed "
               "binds builtin call",
               "%y = neg %x _ : f32[] return", "expected an attribute");
  expect_words(arena,
               "f32 u8 i8 u16 i16 i32 i64 str bool f16 f64 u32 u64 bf16 f8e4m3fn f8e4m3fnuz f8e5m2 "
               "f8e5m2fnuz u4 i4 f4e2m1 f8e8m0 u2 i2 f6e2m3 f6e3m2",
               "%y = cast %x : _[] return", "no element type");
  expect_words(arena,
               "nonzero argsort suppress determinant fourier forest couple join split change_case "
               "format parse match ngrams collate",
               "%y = builtin builtin=_ : f32[] return", "no such builtin");
  expect_words(arena, "tensor presence data table keys values", "return %x role=_",
               "expected a role");
}

static void hand_written_text_is_short(tn_arena *arena) {
  const char *source =
      "\xef\xbb\xbf; A comment.\r\nfunc @main(%x: f32[n,m]) {\r\n  guard m > 1\r\n"
      "  %y = neg %x : f32[n,m] as \"y\"  ; Another.\r\n  return %y\r\n}\r\n";
  assert_string_equal(reprint(arena, source, (tn_print_options){.bare = true}),
                      "symbol n\nsymbol m\nfunc @main(%0: f32[n, m]) -> f32[n, m] {\n"
                      "  guard 2 <= m\n  %1 = neg %0 : f32[n, m]\n  return %1\n}\n");
}

// Random bits, in lists and in base64 of every length modulo 3.
static void constants_keep_their_bits(tn_arena *arena) {
  for (tn_dtype dtype = 0; dtype < TN_DTYPE_END; dtype++) {
    for (int count = 63; tn_dtype_exists(dtype) && count < 68; count++) {
      const char *source =
          tn_arena_format(arena, "func @main() {\n%%c = const 0x0 : %s[%d]\nreturn %%c }",
                          tn_dtype_name(dtype), count);
      tn_graph *graph = tn_graph_parse(arena, source, strlen(source));
      uint8_t *data = (uint8_t *)graph->main->nodes.items[0]->attributes.data;
      size_t size = (size_t)count * (size_t)tn_dtype_size(dtype);
      uint64_t draws = 0;
      for (size_t i = 0; i < size; i++) {
        do {
          data[i] = (uint8_t)tn_random_mix((uint64_t)count, draws++);
        } while (!tn_literal_is_valid(dtype, data + i));
      }
      for (int k = 0; dtype == TN_STRING && k < count; k++) {  // Those bits become a text.
        uint64_t *element = (uint64_t *)data + k;
        *element = tn_intern(graph->diag, graph->strings, element, sizeof *element);
      }
      tn_text text = {.arena = arena};
      tn_graph_print(&text, graph, &(tn_print_options){0});
      tn_graph *read = tn_graph_parse(arena, text.bytes, text.size);
      assert_memory_equal(read->main->nodes.items[0]->attributes.data, data, size);
    }
  }
}

static void bad_nodes_are_refused(tn_arena *arena) {
  static const char *const rows[][2] = {
      {"%y = nag %x : f32[n, 4]", "line 2, column 6: there is no primitive 'nag'"},
      {"%y = neg %q : f32[n, 4]", "line 2, column 10: %q is not defined"},
      {"%x = neg %x : f32[n, 4]", "%x is defined twice"},
      {"%y = neg %x", "expected ':'"},
      {"%y = neg %x : f33[n, 4]", "no element type 'f33'"},
      {"%y = const [1, 2] : i8[3]", "3 elements, but 2"},
      {"%y = const 128 : i8[]", "a value of type i8"},
      {"%y = const \"Ag==\" : bool[1]", "no value of type bool"},
      {"%y = const 1e39 : f32[]", "a value of type f32"},
      {"%y = const -1e999 : f64[]", "a value of type f64"},
      {"%y = const 500 : f8e4m3fn[]", "a value of type f8e4m3fn"},
      {"%y = const [0, 1] : str[2]", "there is no string 1"},
      {"%y = const ... : f32[100]", "leaves its weights out"},
      {"%y\xc2\xa0= neg %x : f32[n, 4]", "column 3: expected ',' or '=', but found the byte 0xc2"},
      {"%y = const 0 : f32[n]", "constant extents"},
      {"%y = const 0 : f32[1000000, 1000000]", "at most"},
      {"%y = iota map=[#1] : i64[n]", "no such index"},
      {"%y = neg %x : f32[m, 4]", "line 2, column 1: neg: the extents n and m are not provably"},
      {"%y = neg %x : f32[q, 4]", "'q' is not bound"},
      {"%y = neg %x : f32[n, -4]", "an extent is -4"},
      {"%y = neg %x, %x : f32[n, 4]", "takes 1 operands, not 2"},
      {"neg %x", "one result"},
      {"%y = neg %x axis=1 : f32[n, 4]", "takes no 'axis'"},
      {"%y = not %x : f32[n, 4]", "does not take f32"},
      {"%y = add %x, %i : f32[n, 4]", "found i64 where f32"},
      {"%y = add %x, %v : f32[n, 4]", "rank 1 where 2"},
      {"%y = lt %x, %x : f32[n, 4]", "where bool"},
      {"%y = select %x, %x, %x : f32[n, 4]", "where bool"},
      {"%y = bitcast %x : i64[n, 4]", "cannot make i64 of f32"},
      {"%y = reshape %x : f32[4*n + 1]", "differ"},
      {"%y = reindex %x map=[#0] : f32[n]", "'map' needs 2 entries"},
      {"%y = reindex %x map=[#0, ?] : f32[n]", "1 entries open for 0"},
      {"%y = gather %x, %v map=[?, 0] : f32[m]", "where i64"},
      {"%y = concat %x, %x axis=2 : f32[n, 8]", "'axis' is out of range"},
      {"%y = concat %x, %x axis=1 : f32[n, 9]", "8 and 9"},
      {"%y = reduce %x axes=[1] : f32[n, 1]", "'combine' must be"},
      {"%y = reduce %x combine=add axes=[2] : f32[n, 4]", "'axes' is out of range"},
      {"%y = reduce %c combine=add : bool[]", "cannot combine bool by add"},
      {"%y = window %x combine=max : f32[n, 4]", "'sizes' needs 2"},
      {"%y = matmul %x, %x : f32[n, 4]", "4 and n"},
      {"%y = matmul %x, %x packed : f32[n, 4]", "rank 2 where 3"},
      {"%y = conv %x, %x : f32[n, 4]", "'groups' must be positive"},
      {"%y = builtin %x : i64[2, n]", "names no builtin"},
      {"builtin builtin=argsort", "gives no result"},
      {"%y = extern %x : f32[]", "names no function"},
      {"%y = extern %x call=\"f\"(input 1) : f32[]", "an operand or a result that it lacks"},
      {"%y = extern %x call=\"f\"(result 0 = input 0) : f32[m, 4]", "n and m"},
      {"%y = extern call=\"f\"(i32 q) : f32[]", "'q' is not bound"},
      {"%y = extern call=\"f\"(f16 1) : f32[]", "C has no type f16"},
      {"%y = extern call=\"f\"() -> result 0 : f32[n]", "must have rank 0"},
      {"bind %i binds=[n]", "'n' is bound twice"},
      {"guard n", "no condition"},
      {"guard q == r\nbind %i binds=[r]\nbind %i binds=[q]", "'q' is bound after 'r'"},
      {"%y = fused %i : i64[] (%p: i64[]) {\nguard n == 7\nreturn %p }", "cannot have guards"},
      {"guard q <= 3", "'q' is not bound"},
      {"%y = fused %x : f32[n, 4] () {\nreturn %x }", "%x is not defined in this region"},
      {"%y = fused %x : f32[n, 4] (%p: f32[n, 5]) {\nreturn %p }", "4 and 5 differ"},
      {"%y = fused %i : i64[] (%p: i64[]) {\nbind %p binds=[q]\nreturn %p }", "cannot be fused"},
      {"if %c, %i (%p: i64[]) {\nbind %p binds=[q]\nreturn } else (%p: i64[]) { return }\n"
       "%y = random : u64[q]",
       "line 5, column 1: random: the symbol 'q' is not bound"},
      {"if %c () {\nguard n == m\nreturn } else () { return }\n%y = neg %v : f32[n]", "m and n"},
      {"%y = loop %i, %c : f32[m] (%t: i64[]) { return }", "more results than carried"},
  };
  for (int k = 0; k < TN_COUNT_OF(rows); k++)
    refuses(
        arena,
        tn_arena_format(arena,
                        "func @main(%%x: f32[n, 4], %%v: f32[m], %%i: i64[], %%c: bool[]) {\n%s\n"
                        "return }",
                        rows[k][0]),
        rows[k][1]);
}

static void bad_files_are_refused(tn_arena *arena) {
  refuses(arena, "", "line 1, column 1: expected 'symbol'");
  refuses(arena, "version 2", "only version 1");
  refuses(arena, "symbol n in 3..2", "empty");
  refuses(arena, "func @main(%x: f32[2*n]) { return }", "'n' is not bound");
  refuses(arena, "func @main(%x: f32[2] = 0 : f32[3]) { return }", "default of input 'x'");
  refuses(arena, "func @main(%x: f32[2]) -> f32[3] { return %x }", "result 0 is f32[2]");
  refuses(arena, "func @main(%x: f32[2] role=presence, %y: f32[]) { return }", "role of 'x'");
  refuses(arena,
          "symbol k func @main(%x: f32[n], %i: i64[]) {\nguard k == n\nbind %i binds=[k]\nreturn }",
          "'k' is bound after 'n'");
  tn_text brackets = {.arena = arena};
  tn_text regions = {.arena = arena};
  tn_text_printf(&brackets, "func @main(%%x: f32[");
  tn_text_printf(&regions, "func @main() {");
  for (int k = 0; k < 100000; k++) {
    tn_text_printf(&brackets, "(");
    tn_text_printf(&regions, "fused () {");
  }
  refuses(arena, brackets.bytes, "nested more than");
  refuses(arena, regions.bytes, "nested more than");
}

static void verify(void *graph) {
  tn_graph_verify(graph, TN_INTERNAL);
}

// No text can spell this fault, but a pass can make it.
static void use_before_definition_is_caught(tn_arena *arena) {
  const char *source =
      "func @main(%x: f32[]) {\n%a = neg %x : f32[]\n%b = neg %a : f32[]\nreturn }";
  tn_graph *graph = tn_graph_parse(arena, source, strlen(source));
  tn_node **nodes = graph->main->nodes.items;
  nodes[0]->inputs.items[0] = tn_node_result(nodes[1]);
  tn_expect_raise(arena, verify, graph, TN_INTERNAL, "not defined before its use");
}

// Damaged text is refused, or else is a graph that prints and reads back.
static void damage_is_survived(tn_arena *arena) {
  int accepted = 0;
  for (uint64_t seed = 0; seed < 5000; seed++) {
    tn_arena *scratch = tn_arena_child(arena);
    char *source = tn_arena_copy(scratch, whole, sizeof whole);
    size_t length = 1 + tn_random_mix(seed, 0) % (seed % 2 ? 1 : 8);
    memcpy(source + tn_random_mix(seed, 1) % (sizeof whole - length),
           whole + tn_random_mix(seed, 2) % (sizeof whole - length), length);
    tn_status status = tn_try(tn_arena_diag(arena), parse, &(reading){scratch, source, NULL});
    if (status == TN_OK) {
      const char *printed = reprint(scratch, source, (tn_print_options){0});
      assert_string_equal(reprint(scratch, printed, (tn_print_options){0}), printed);
      accepted++;
    } else {
      assert_int_equal(status, TN_INVALID);
    }
    tn_arena_destroy(scratch);
  }
  assert_in_range(accepted, 100, 2500);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TN_TEST(everything_survives),       TN_TEST(hand_written_text_is_short),
      TN_TEST(constants_keep_their_bits), TN_TEST(bad_nodes_are_refused),
      TN_TEST(bad_files_are_refused),     TN_TEST(use_before_definition_is_caught),
      TN_TEST(damage_is_survived),        TN_TEST(every_word_of_version_1_is_known),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
