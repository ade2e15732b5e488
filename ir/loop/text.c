// The loop IR as text: an instruction a line, its immediate after its operands.
//
//   kernel double {
//     %1 = buffer 0 : ptr
//     %2 = load %1 : f32x8
//     %3 = const 2 : f32x8
//     %4 = mul %2, %3 : f32x8
//     store %1, %4
//   }
//
// A result's number is its position, counting the lines that have none. A comment runs from ';'.
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/values/element.h"
#include "ir/loop/loop.h"

static bool has_immediate(tn_loop_op op) {
  switch (op) {
    case TN_LOOP_CONST:
    case TN_LOOP_BUFFER:
    case TN_LOOP_SCALAR:
    case TN_LOOP_LANE:
    case TN_LOOP_INSERT:
    case TN_LOOP_SWAP:
    case TN_LOOP_LOCAL:
    case TN_LOOP_OFFSET:
    case TN_LOOP_MATRIX_ZERO:
    case TN_LOOP_MATRIX_LOAD:
    case TN_LOOP_MATRIX_STORE:
    case TN_LOOP_MATRIX_DOT:
    case TN_LOOP_MATRIX_DOT_SWAPPED:
    case TN_LOOP_MATRIX_DOT_BFLOATS:
    case TN_LOOP_FOR:
    case TN_LOOP_CALL:
    case TN_LOOP_FAULT: return true;
    default: return false;
  }
}

static bool is_float_constant(const tn_instruction *instruction) {
  return instruction->op == TN_LOOP_CONST && tn_dtype_is(instruction->dtype, TN_FLOAT);
}

static const char *type_name(tn_dtype dtype) {
  return dtype == TN_POINTER ? "ptr" : tn_dtype_name(dtype);
}

// ---- Printing

static void print_immediate(tn_text *text, const tn_instruction *instruction) {
  if (!is_float_constant(instruction)) {
    tn_text_printf(text, "%" PRId64, instruction->immediate);
    return;
  }
  double value = tn_element_as_double(instruction->dtype, &instruction->immediate, 0);
  if (isnan(value))
    tn_text_printf(text, "0x%" PRIx64, (uint64_t)instruction->immediate);
  else
    tn_text_printf(text, "%.*g", instruction->dtype == TN_F32 ? 9 : 17, value);
}

static void print_instruction(tn_text *text, const tn_instruction *instruction, tn_ref ref) {
  const tn_loop_op_info *info = &tn_loop_ops[instruction->op];
  if (info->effect != TN_EFFECT_ACTION) tn_text_printf(text, "%%%d = ", ref);
  tn_text_printf(text, "%s", info->name);
  const char *separator = " ";
  for (int k = 0; k < info->operands && instruction->operands[k]; k++, separator = ", ")
    tn_text_printf(text, "%s%%%d", separator, instruction->operands[k]);
  if (has_immediate(instruction->op)) {
    tn_text_printf(text, "%s", separator);
    print_immediate(text, instruction);
  }
  if (info->effect != TN_EFFECT_ACTION)
    tn_text_printf(text, " : %s", type_name(instruction->dtype));
  if (instruction->lanes > 1) tn_text_printf(text, "x%" PRId64, instruction->lanes);
}

void tn_kernel_print(tn_text *text, const tn_kernel *kernel) {
  tn_text_printf(text, "kernel %s {\n", kernel->name);
  int depth = 1;
  for (int i = 0; i < kernel->instructions.count; i++) {
    tn_loop_op op = kernel->instructions.items[i].op;
    if (op == TN_LOOP_ELSE || op == TN_LOOP_END) depth--;
    tn_text_printf(text, "%*s", 2 * depth, "");
    print_instruction(text, &kernel->instructions.items[i], i + 1);
    tn_text_printf(text, "\n");
    if (op == TN_LOOP_FOR || op == TN_LOOP_IF || op == TN_LOOP_ELSE) depth++;
  }
  tn_text_printf(text, "}\n");
}

// ---- Parsing

typedef struct parser {
  tn_arena *arena;
  const char *next;
  int line;
} parser;

static _Noreturn void expected(const parser *p, const char *what) {
  tn_raise(tn_arena_diag(p->arena), TN_INVALID, "line %d: expected %s", p->line, what);
}

static void skip_blanks(parser *p) {
  p->next += strspn(p->next, " \t\r");
  if (*p->next == ';') p->next += strcspn(p->next, "\n");
}

static bool accept(parser *p, char mark) {
  skip_blanks(p);
  if (*p->next != mark) return false;
  p->next++;
  p->line += mark == '\n';
  return true;
}

static void expect(parser *p, char mark) {
  if (!accept(p, mark)) expected(p, tn_arena_format(p->arena, "'%c'", mark));
}

static void skip_lines(parser *p) {
  while (accept(p, '\n')) continue;
}

// A name or a number; empty when there is neither.
static char *read_word(parser *p) {
  skip_blanks(p);
  const char *start = p->next;
  while (*p->next && (isalnum((unsigned char)*p->next) || strchr("_.+-", *p->next))) p->next++;
  return tn_arena_format(p->arena, "%.*s", (int)(p->next - start), start);
}

static int64_t to_integer(const parser *p, const char *word, int64_t lowest, int64_t highest) {
  char *end;
  errno = 0;
  int64_t value = strtoll(word, &end, 10);
  if (end == word || *end || errno || value < lowest || value > highest)
    expected(p, "an integer in range");
  return value;
}

static int64_t to_float_bits(const parser *p, const char *word, tn_dtype dtype) {
  char *end;
  int64_t bits = 0;
  if (strncmp(word, "0x", 2) == 0)
    bits = (int64_t)strtoull(word, &end, 16);
  else
    tn_element_set_double(dtype, &bits, 0, strtod(word, &end));
  if (end == word || *end) expected(p, "a number");
  return bits;
}

static tn_loop_op read_op(parser *p) {
  const char *word = read_word(p);
  for (tn_loop_op op = 0; op < TN_LOOP_OP_COUNT; op++)
    if (strcmp(word, tn_loop_ops[op].name) == 0) return op;
  expected(p, "an instruction");
}

static void read_type(parser *p, tn_instruction *instruction) {
  char *word = read_word(p);
  char *times = strchr(word, 'x');
  if (times) {
    instruction->lanes = to_integer(p, times + 1, 1, INT32_MAX);
    *times = '\0';
  }
  for (tn_dtype dtype = TN_POINTER; dtype < TN_DTYPE_END; dtype++) {
    if ((dtype == TN_POINTER || tn_dtype_exists(dtype)) && strcmp(word, type_name(dtype)) == 0) {
      instruction->dtype = dtype;
      return;
    }
  }
  expected(p, "a type");
}

static tn_instruction read_instruction(parser *p, tn_ref position) {
  bool named = accept(p, '%');
  if (named) {
    if (to_integer(p, read_word(p), 1, INT32_MAX) != position)
      expected(p, tn_arena_format(p->arena, "the result to be %%%d", position));
    expect(p, '=');
  }
  tn_instruction instruction = {.op = read_op(p), .lanes = 1};
  const tn_loop_op_info *info = &tn_loop_ops[instruction.op];
  if (named == (info->effect == TN_EFFECT_ACTION)) expected(p, named ? "no result" : "a result");
  for (int k = 0; k < info->operands && accept(p, '%'); k++) {
    instruction.operands[k] = (tn_ref)to_integer(p, read_word(p), 1, INT32_MAX);
    accept(p, ',');
  }
  const char *immediate = has_immediate(instruction.op) ? read_word(p) : "0";
  if (named) {
    expect(p, ':');
    read_type(p, &instruction);
  }
  instruction.immediate = is_float_constant(&instruction)
                              ? to_float_bits(p, immediate, instruction.dtype)
                              : to_integer(p, immediate, INT64_MIN, INT64_MAX);
  if (!accept(p, '\n')) expected(p, "the end of the line");
  return instruction;
}

tn_kernel *tn_kernel_parse(tn_arena *arena, const char **source) {
  parser p = {arena, *source, 1};
  skip_lines(&p);
  if (strcmp(read_word(&p), "kernel") != 0) expected(&p, "'kernel'");
  tn_kernel *kernel = TN_NEW(arena, tn_kernel);
  kernel->name = read_word(&p);
  if (!*kernel->name) expected(&p, "a name");
  expect(&p, '{');
  for (skip_lines(&p); !accept(&p, '}'); skip_lines(&p)) {
    tn_instruction instruction = read_instruction(&p, kernel->instructions.count + 1);
    TN_PUSH(arena, kernel->instructions, instruction);
  }
  skip_lines(&p);
  *source = p.next;
  return kernel;
}
