// The loop IR's builder. It checks nothing: tn_kernel_verify() judges what was built.
#include "ir/loop/loop.h"

#include <assert.h>

#include "base/values/element.h"

const tn_loop_op_info tn_loop_ops[TN_LOOP_OP_COUNT] = {
#define TN_LOOP_OP(id, name, operands, effect) {name, operands, TN_EFFECT_##effect},
#include "ir/loop/loop.def"
#undef TN_LOOP_OP
};

struct tn_loop_builder {
  tn_arena *arena;
  TN_LIST(tn_instruction) instructions;
  tn_map shared;              // From a pure instruction to its tn_ref, which is 0 out of sight.
  TN_LIST(tn_ref *) visible;  // The entries of `shared` that are set, oldest first.
  TN_LIST(int) blocks;        // For each open block, how many of those were there before it.
};

tn_loop_builder *tn_loop_builder_create(tn_arena *arena) {
  tn_loop_builder *b = TN_NEW(arena, tn_loop_builder);
  b->arena = arena;
  b->shared.arena = arena;
  return b;
}

static tn_instruction at(const tn_loop_builder *b, tn_ref value) {
  assert(value > 0 && value <= b->instructions.count);
  return b->instructions.items[value - 1];
}

static tn_ref append(tn_loop_builder *b, tn_instruction instruction) {
  TN_PUSH(b->arena, b->instructions, instruction);
  return b->instructions.count;
}

static tn_ref emit(tn_loop_builder *b, tn_instruction instruction) {
  if (tn_loop_ops[instruction.op].effect != TN_EFFECT_PURE) return append(b, instruction);
  void **place = tn_map_place(&b->shared, &instruction, sizeof instruction);
  if (!*place) *place = TN_NEW(b->arena, tn_ref);
  tn_ref *entry = *place;
  if (!*entry) {
    *entry = append(b, instruction);
    TN_PUSH(b->arena, b->visible, entry);
  }
  return *entry;
}

static void act(tn_loop_builder *b, tn_instruction instruction) {
  instruction.lanes = 1;
  append(b, instruction);
}

tn_kernel *tn_loop_finish(tn_loop_builder *b, const char *name) {
  int count = b->instructions.count;
  bool *used = TN_NEW_ARRAY(b->arena, bool, count + 1);
  for (tn_ref ref = count; ref > 0; ref--) {
    tn_instruction instruction = at(b, ref);
    if (tn_loop_ops[instruction.op].effect == TN_EFFECT_ACTION || instruction.op == TN_LOOP_FOR)
      used[ref] = true;
    for (int k = 0; used[ref] && k < TN_COUNT_OF(instruction.operands); k++)
      used[instruction.operands[k]] = true;
  }

  tn_kernel *kernel = TN_NEW(b->arena, tn_kernel);
  kernel->name = tn_arena_format(b->arena, "%s", name);
  tn_ref *moved = TN_NEW_ARRAY(b->arena, tn_ref, count + 1);
  for (tn_ref ref = 1; ref <= count; ref++) {
    if (!used[ref]) continue;
    tn_instruction instruction = at(b, ref);
    for (int k = 0; k < TN_COUNT_OF(instruction.operands); k++)
      instruction.operands[k] = moved[instruction.operands[k]];
    TN_PUSH(b->arena, kernel->instructions, instruction);
    moved[ref] = kernel->instructions.count;
  }
  return kernel;
}

tn_dtype tn_loop_dtype(const tn_loop_builder *b, tn_ref value) {
  return at(b, value).dtype;
}

int tn_loop_lanes(const tn_loop_builder *b, tn_ref value) {
  return (int)at(b, value).lanes;
}

bool tn_loop_is_constant(const tn_loop_builder *b, tn_ref value, int64_t *bits) {
  if (at(b, value).op != TN_LOOP_CONST) return false;
  *bits = at(b, value).immediate;
  return true;
}

// ---- Leaves

static tn_ref constant(tn_loop_builder *b, tn_dtype dtype, int lanes, int64_t bits) {
  bits = dtype == TN_BOOL ? bits & 1 : tn_element_as_int(dtype, &bits, 0);
  return emit(b, (tn_instruction){TN_LOOP_CONST, dtype, lanes, {0}, bits});
}

tn_ref tn_loop_bits(tn_loop_builder *b, tn_dtype dtype, int64_t bits) {
  return constant(b, dtype, 1, bits);
}

tn_ref tn_loop_int(tn_loop_builder *b, int64_t value) {
  return tn_loop_bits(b, TN_I64, value);
}

tn_ref tn_loop_float(tn_loop_builder *b, tn_dtype dtype, double value) {
  int64_t bits = 0;
  tn_element_set_double(dtype, &bits, 0, value);
  return tn_loop_bits(b, dtype, bits);
}

tn_ref tn_loop_ramp(tn_loop_builder *b, tn_dtype dtype, int lanes) {
  if (lanes == 1) return tn_loop_bits(b, dtype, 0);
  return emit(b, (tn_instruction){TN_LOOP_RAMP, dtype, lanes, {0}, 0});
}

tn_ref tn_loop_leaf(tn_loop_builder *b, tn_loop_op op, int64_t immediate) {
  bool is_pointer = op == TN_LOOP_BUFFER || op == TN_LOOP_LOCAL || op == TN_LOOP_SCRATCH;
  tn_dtype dtype = is_pointer ? TN_POINTER : TN_I64;
  return emit(b, (tn_instruction){op, dtype, 1, {0}, immediate});
}

// ---- Arithmetic

// Splats the scalars among the operands, skipping absent ones, and returns their lanes.
static int match_lanes(tn_loop_builder *b, tn_ref *operands, int count) {
  int lanes = 1;
  for (int k = 0; k < count; k++)
    if (operands[k] && tn_loop_lanes(b, operands[k]) > lanes) lanes = tn_loop_lanes(b, operands[k]);
  for (int k = 0; k < count; k++)
    if (operands[k]) operands[k] = tn_loop_splat(b, operands[k], lanes);
  return lanes;
}

static tn_ref lanewise(tn_loop_builder *b, tn_loop_op op, tn_dtype dtype, tn_ref x, tn_ref y,
                       tn_ref z) {
  tn_instruction instruction = {op, dtype, 1, {x, y, z}, 0};
  instruction.lanes = match_lanes(b, instruction.operands, 3);
  return emit(b, instruction);
}

static bool is_integer_constant(const tn_loop_builder *b, tn_ref x, int64_t *value) {
  return tn_dtype_is(tn_loop_dtype(b, x), TN_BITWISE) && tn_loop_is_constant(b, x, value);
}

tn_ref tn_loop_unary(tn_loop_builder *b, tn_loop_op op, tn_ref x) {
  tn_dtype dtype = tn_loop_dtype(b, x);
  int64_t value;
  if ((op == TN_LOOP_NOT || op == TN_LOOP_NEG) && is_integer_constant(b, x, &value)) {
    uint64_t bits = ~(uint64_t)value + (op == TN_LOOP_NEG);
    return constant(b, dtype, tn_loop_lanes(b, x), (int64_t)bits);
  }
  return lanewise(b, op, dtype, x, 0, 0);
}

static bool fold(tn_loop_op op, tn_dtype dtype, uint64_t x, uint64_t y, uint64_t *result) {
  bool is_signed = tn_dtype_is(dtype, TN_SIGNED);
  bool less = is_signed ? (int64_t)x < (int64_t)y : x < y;
  if ((op == TN_LOOP_DIV || op == TN_LOOP_REM) && (int64_t)y <= 0) return false;
  if ((op == TN_LOOP_SHL || op == TN_LOOP_SHR) && y >= 64) return false;
  switch (op) {
    case TN_LOOP_ADD: *result = x + y; break;
    case TN_LOOP_SUB: *result = x - y; break;
    case TN_LOOP_MUL: *result = x * y; break;
    case TN_LOOP_DIV: *result = is_signed ? (uint64_t)((int64_t)x / (int64_t)y) : x / y; break;
    case TN_LOOP_REM: *result = is_signed ? (uint64_t)((int64_t)x % (int64_t)y) : x % y; break;
    case TN_LOOP_MIN: *result = less ? x : y; break;
    case TN_LOOP_MAX: *result = less ? y : x; break;
    case TN_LOOP_AND: *result = x & y; break;
    case TN_LOOP_OR: *result = x | y; break;
    case TN_LOOP_XOR: *result = x ^ y; break;
    case TN_LOOP_SHL: *result = x << y; break;
    case TN_LOOP_SHR: *result = is_signed ? (uint64_t)((int64_t)x >> y) : x >> y; break;
    case TN_LOOP_EQ: *result = x == y; break;
    case TN_LOOP_NE: *result = x != y; break;
    case TN_LOOP_LT: *result = less; break;
    case TN_LOOP_LE: *result = less || x == y; break;
    default: return false;
  }
  return true;
}

// What `x op y` is when y is a constant that decides it, or else 0.
static tn_ref apply_identity(tn_loop_builder *b, tn_loop_op op, tn_ref x, tn_ref y) {
  int64_t value;
  if (!is_integer_constant(b, y, &value)) return 0;
  bool is_true = value == 1 && tn_loop_dtype(b, y) == TN_BOOL;
  switch (op) {
    case TN_LOOP_ADD:
    case TN_LOOP_SUB:
    case TN_LOOP_XOR:
    case TN_LOOP_SHL:
    case TN_LOOP_SHR: return value == 0 ? x : 0;
    case TN_LOOP_MUL: return value == 0 ? y : value == 1 ? x : 0;
    case TN_LOOP_DIV: return value == 1 ? x : 0;
    case TN_LOOP_REM: return value == 1 ? tn_loop_bits(b, tn_loop_dtype(b, x), 0) : 0;
    case TN_LOOP_AND: return value == 0 ? y : is_true ? x : 0;
    case TN_LOOP_OR: return value == 0 ? x : is_true ? y : 0;
    default: return 0;
  }
}

static bool commutes(tn_loop_op op) {
  return op == TN_LOOP_ADD || op == TN_LOOP_MUL || op == TN_LOOP_AND || op == TN_LOOP_OR ||
         op == TN_LOOP_XOR;
}

tn_ref tn_loop_binary(tn_loop_builder *b, tn_loop_op op, tn_ref x, tn_ref y) {
  tn_dtype operand = tn_loop_dtype(b, x);
  tn_dtype dtype = op >= TN_LOOP_EQ && op <= TN_LOOP_LE ? TN_BOOL : operand;
  if (operand != tn_loop_dtype(b, y)) return lanewise(b, op, dtype, x, y, 0);  // To be refused.
  int lanes = match_lanes(b, (tn_ref[]){x, y}, 2);
  int64_t left;
  int64_t right;
  uint64_t result;
  if (is_integer_constant(b, x, &left) && is_integer_constant(b, y, &right) &&
      fold(op, operand, (uint64_t)left, (uint64_t)right, &result))
    return constant(b, dtype, lanes, (int64_t)result);
  tn_ref same = apply_identity(b, op, x, y);
  if (!same && commutes(op)) same = apply_identity(b, op, y, x);
  return same ? tn_loop_splat(b, same, lanes) : lanewise(b, op, dtype, x, y, 0);
}

tn_ref tn_loop_fma(tn_loop_builder *b, tn_ref x, tn_ref y, tn_ref addend) {
  return tn_loop_accumulate(b, TN_LOOP_FMA, x, y, addend);
}

tn_ref tn_loop_accumulate(tn_loop_builder *b, tn_loop_op op, tn_ref x, tn_ref y, tn_ref sum) {
  return lanewise(b, op, tn_loop_dtype(b, sum), x, y, sum);
}

tn_ref tn_loop_fold_lanes(tn_loop_builder *b, tn_loop_op op, tn_ref x) {
  int lanes = tn_loop_lanes(b, x);
  for (int distance = lanes / 2; distance > 0; distance /= 2)
    x = tn_loop_binary(b, op, x, tn_loop_swap(b, x, distance));
  return lanes > 1 ? tn_loop_lane(b, x, 0) : x;
}

tn_ref tn_loop_lookup(tn_loop_builder *b, tn_ref table, tn_ref indices) {
  return emit(b,
              (tn_instruction){
                  TN_LOOP_LOOKUP, at(b, table).dtype, at(b, indices).lanes, {table, indices}, 0});
}

tn_ref tn_loop_select(tn_loop_builder *b, tn_ref condition, tn_ref x, tn_ref y) {
  int64_t holds = 1;
  if (x == y || tn_loop_is_constant(b, condition, &holds))
    return tn_loop_splat(b, holds ? x : y, match_lanes(b, (tn_ref[]){condition, x, y}, 3));
  return lanewise(b, TN_LOOP_SELECT, tn_loop_dtype(b, x), condition, x, y);
}

// The first operand of `x`, if that is an i32 `op` by the constant; else 0.
static tn_ref bounded(const tn_loop_builder *b, tn_ref x, tn_loop_op op, int64_t bound) {
  int64_t bits;
  bool fits = x && at(b, x).op == op && at(b, x).dtype == TN_I32 &&
              tn_loop_is_constant(b, at(b, x).operands[1], &bits) && bits == bound;
  return fits ? at(b, x).operands[0] : 0;
}

tn_ref tn_loop_convert(tn_loop_builder *b, tn_ref x, tn_dtype dtype) {
  if (tn_loop_dtype(b, x) == dtype) return x;
  tn_ref wide = bounded(b, bounded(b, x, TN_LOOP_MIN, UINT8_MAX), TN_LOOP_MAX, 0);
  if (wide && dtype == TN_U8) return lanewise(b, TN_LOOP_SATURATE, dtype, wide, 0, 0);
  if (at(b, x).op == TN_LOOP_SATURATE) {  // What is widened again need not be narrowed.
    wide = tn_loop_binary(b, TN_LOOP_MAX, at(b, x).operands[0], tn_loop_bits(b, TN_I32, 0));
    wide = tn_loop_binary(b, TN_LOOP_MIN, wide, tn_loop_bits(b, TN_I32, UINT8_MAX));
    return tn_loop_convert(b, wide, dtype);
  }
  int64_t value;
  if (tn_dtype_is(dtype, TN_BITWISE) && is_integer_constant(b, x, &value))
    return constant(b, dtype, tn_loop_lanes(b, x), dtype == TN_BOOL ? value != 0 : value);
  if (tn_loop_dtype(b, x) == TN_BOOL && tn_dtype_is(dtype, TN_FLOAT))  // LLVM goes by an integer.
    return tn_loop_select(b, x, tn_loop_float(b, dtype, 1), tn_loop_float(b, dtype, 0));
  return lanewise(b, TN_LOOP_CONVERT, dtype, x, 0, 0);
}

tn_ref tn_loop_bitcast(tn_loop_builder *b, tn_ref x, tn_dtype dtype) {
  tn_dtype from = tn_loop_dtype(b, x);
  if (from == dtype) return x;
  int64_t bits;
  if (tn_dtype_bits(from) == tn_dtype_bits(dtype) && tn_loop_is_constant(b, x, &bits))
    return constant(b, dtype, tn_loop_lanes(b, x), bits);
  return lanewise(b, TN_LOOP_BITCAST, dtype, x, 0, 0);
}

// ---- Across lanes

tn_ref tn_loop_splat(tn_loop_builder *b, tn_ref x, int lanes) {
  tn_instruction source = at(b, x);
  if (source.lanes == lanes) return x;
  if (source.op == TN_LOOP_CONST) return constant(b, source.dtype, lanes, source.immediate);
  return emit(b, (tn_instruction){TN_LOOP_SPLAT, source.dtype, lanes, {x}, 0});
}

tn_ref tn_loop_lane(tn_loop_builder *b, tn_ref x, int lane) {
  tn_instruction source = at(b, x);
  if (source.lanes == 1) return x;
  if (source.op == TN_LOOP_SPLAT) return source.operands[0];
  if (source.op == TN_LOOP_CONST) return tn_loop_bits(b, source.dtype, source.immediate);
  return emit(b, (tn_instruction){TN_LOOP_LANE, source.dtype, 1, {x}, lane});
}

tn_ref tn_loop_insert(tn_loop_builder *b, tn_ref vector, tn_ref element, int lane) {
  tn_instruction into = at(b, vector);
  return emit(b, (tn_instruction){TN_LOOP_INSERT, into.dtype, into.lanes, {vector, element}, lane});
}

tn_ref tn_loop_swap(tn_loop_builder *b, tn_ref x, int distance) {
  return emit(b, (tn_instruction){TN_LOOP_SWAP, at(b, x).dtype, at(b, x).lanes, {x}, distance});
}

tn_ref tn_loop_shuffle(tn_loop_builder *b, tn_ref x, tn_ref y, const int *picks, int lanes) {
  if (at(b, x).lanes == 1) return tn_loop_splat(b, x, lanes);
  tn_ref ramp = tn_loop_ramp(b, TN_I32, lanes), numbers = ramp;
  for (int k = 0; k < lanes; k++)
    if (picks[k] != k) numbers = tn_loop_insert(b, numbers, tn_loop_bits(b, TN_I32, picks[k]), k);
  if (numbers == ramp && at(b, x).lanes == lanes) return x;
  return emit(b, (tn_instruction){TN_LOOP_SHUFFLE, at(b, x).dtype, lanes, {x, y, numbers}, 0});
}

tn_ref tn_loop_any(tn_loop_builder *b, tn_ref mask) {
  tn_instruction source = at(b, mask);
  if (source.lanes == 1 || source.op == TN_LOOP_SPLAT || source.op == TN_LOOP_CONST)
    return tn_loop_lane(b, mask, 0);
  return emit(b, (tn_instruction){TN_LOOP_ANY, TN_BOOL, 1, {mask}, 0});
}

// ---- Memory

static bool is_always(const tn_loop_builder *b, tn_ref value, int64_t expected) {
  int64_t bits;
  return tn_loop_is_constant(b, value, &bits) && bits == expected;
}

static tn_ref needed_mask(tn_loop_builder *b, tn_ref mask) {
  return mask && !is_always(b, mask, true) ? mask : 0;
}

tn_ref tn_loop_offset(tn_loop_builder *b, tn_ref pointer, tn_ref count, int element_size) {
  if (is_always(b, count, 0)) return pointer;
  return emit(b, (tn_instruction){TN_LOOP_OFFSET, TN_POINTER, 1, {pointer, count}, element_size});
}

tn_ref tn_loop_load(tn_loop_builder *b, tn_dtype dtype, int lanes, tn_ref pointer, tn_ref mask) {
  mask = needed_mask(b, mask);
  if (mask) mask = tn_loop_splat(b, mask, lanes);
  return emit(b, (tn_instruction){TN_LOOP_LOAD, dtype, lanes, {pointer, mask}, 0});
}

void tn_loop_store(tn_loop_builder *b, tn_ref pointer, tn_ref value, tn_ref mask) {
  tn_ref vectors[] = {value, mask};
  match_lanes(b, vectors, 2);
  act(b, (tn_instruction){.op = TN_LOOP_STORE,
                          .operands = {pointer, vectors[0], needed_mask(b, vectors[1])}});
}

tn_ref tn_loop_gather(tn_loop_builder *b, tn_dtype dtype, tn_ref pointer, tn_ref offsets,
                      tn_ref mask) {
  tn_ref vectors[] = {offsets, mask};
  int lanes = match_lanes(b, vectors, 2);
  mask = needed_mask(b, vectors[1]);
  return emit(b, (tn_instruction){TN_LOOP_GATHER, dtype, lanes, {pointer, vectors[0], mask}, 0});
}

tn_ref tn_loop_table(tn_loop_builder *b, tn_ref pointer, tn_ref offsets) {
  return emit(b,
              (tn_instruction){TN_LOOP_TABLE, TN_U8, at(b, offsets).lanes, {pointer, offsets}, 0});
}

void tn_loop_scatter(tn_loop_builder *b, tn_ref pointer, tn_ref offsets, tn_ref value,
                     tn_ref mask) {
  tn_ref vectors[] = {offsets, value, mask};
  match_lanes(b, vectors, 3);
  mask = needed_mask(b, vectors[2]);
  act(b,
      (tn_instruction){.op = TN_LOOP_SCATTER, .operands = {pointer, vectors[0], vectors[1], mask}});
}

void tn_loop_prefetch(tn_loop_builder *b, tn_ref pointer) {
  act(b, (tn_instruction){.op = TN_LOOP_PREFETCH, .operands = {pointer}});
}

void tn_loop_prefetch_near(tn_loop_builder *b, tn_ref pointer) {
  act(b, (tn_instruction){.op = TN_LOOP_PREFETCH_NEAR, .operands = {pointer}});
}

void tn_loop_matrix(tn_loop_builder *b, tn_loop_op op, int number, tn_ref pointer, tn_ref stride) {
  act(b, (tn_instruction){.op = op, .operands = {pointer, stride}, .immediate = number});
}

// ---- Variables

void tn_loop_hold(tn_loop_builder *b, tn_ref x, tn_ref y, tn_ref result) {
  act(b, (tn_instruction){.op = TN_LOOP_HOLD, .operands = {x, y, result}});
}

tn_ref tn_loop_variable(tn_loop_builder *b, tn_ref initial) {
  return lanewise(b, TN_LOOP_VARIABLE, tn_loop_dtype(b, initial), initial, 0, 0);
}

tn_ref tn_loop_get(tn_loop_builder *b, tn_ref variable) {
  return lanewise(b, TN_LOOP_GET, tn_loop_dtype(b, variable), variable, 0, 0);
}

void tn_loop_set(tn_loop_builder *b, tn_ref variable, tn_ref value) {
  value = tn_loop_splat(b, value, tn_loop_lanes(b, variable));
  act(b, (tn_instruction){.op = TN_LOOP_SET, .operands = {variable, value}});
}

// ---- Control

static void open_block(tn_loop_builder *b) {
  TN_PUSH(b->arena, b->blocks, b->visible.count);
}

static void close_block(tn_loop_builder *b) {
  assert(b->blocks.count > 0);
  int outside = b->blocks.items[--b->blocks.count];
  while (b->visible.count > outside) *b->visible.items[--b->visible.count] = 0;
}

tn_ref tn_loop_for(tn_loop_builder *b, tn_ref begin, tn_ref end, int64_t step) {
  open_block(b);
  return emit(b, (tn_instruction){TN_LOOP_FOR, TN_I64, 1, {begin, end}, step});
}

void tn_loop_if(tn_loop_builder *b, tn_ref condition) {
  open_block(b);
  act(b, (tn_instruction){.op = TN_LOOP_IF, .operands = {condition}});
}

void tn_loop_else(tn_loop_builder *b) {
  close_block(b);
  open_block(b);
  act(b, (tn_instruction){.op = TN_LOOP_ELSE});
}

void tn_loop_end(tn_loop_builder *b) {
  close_block(b);
  act(b, (tn_instruction){.op = TN_LOOP_END});
}

void tn_loop_call(tn_loop_builder *b, int kernel, tn_ref memory) {
  act(b, (tn_instruction){.op = TN_LOOP_CALL, .operands = {memory}, .immediate = kernel});
}

void tn_loop_fault(tn_loop_builder *b, tn_ref condition, int number) {
  if (is_always(b, condition, false)) return;
  condition = tn_loop_any(b, condition);
  act(b, (tn_instruction){.op = TN_LOOP_FAULT, .operands = {condition}, .immediate = number});
}

tn_ref tn_loop_copy(tn_loop_builder *b, tn_instruction instruction, const tn_ref *copies) {
  for (int k = 0; k < TN_COUNT_OF(instruction.operands); k++)
    instruction.operands[k] = copies[instruction.operands[k]];
  tn_loop_op op = instruction.op;
  if (op == TN_LOOP_ELSE || op == TN_LOOP_END) close_block(b);
  if (op == TN_LOOP_ELSE || op == TN_LOOP_FOR || op == TN_LOOP_IF) open_block(b);
  return emit(b, instruction);
}
