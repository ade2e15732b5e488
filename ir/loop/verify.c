// What a kernel must keep to, so that LLVM is never handed anything malformed:
// - Blocks nest and are closed, and an else belongs to an if.
// - An operand is an earlier result whose block is still open.
// - A variable is only read by get and written by set.
// - Types, lanes and immediates are as ir/loop/loop.def says.
#include "ir/loop/loop.h"

enum { MAX_LANES = 1024, MAX_LOCAL_BYTES = 1 << 24 };

typedef struct verifier {
  const tn_kernel *kernel;
  tn_arena *arena;
  tn_ref position;
  const tn_instruction *self;
  bool *hidden;            // By result.
  TN_LIST(tn_ref) blocks;  // What opened each.
} verifier;

static const tn_instruction *at(const verifier *v, tn_ref ref) {
  return &v->kernel->instructions.items[ref - 1];
}

static const tn_instruction *operand(const verifier *v, int k) {
  return at(v, v->self->operands[k]);
}

static void require(const verifier *v, bool holds, const char *rule) {
  if (holds) return;
  tn_raise(tn_arena_diag(v->arena), TN_INVALID, "kernel %s, instruction %d (%s): %s",
           v->kernel->name, v->position, tn_loop_ops[v->self->op].name, rule);
}

static bool has_type(const tn_instruction *value, tn_dtype dtype, int64_t lanes) {
  return value->dtype == dtype && value->lanes == lanes;
}

static void require_operand(const verifier *v, int k, tn_dtype dtype, int64_t lanes) {
  if (has_type(operand(v, k), dtype, lanes)) return;
  require(v, false,
          tn_arena_format(v->arena, "operand %d must be %s with %d lane(s)", k + 1,
                          dtype == TN_POINTER ? "a pointer" : tn_dtype_name(dtype), (int)lanes));
}

static void require_result(const verifier *v, tn_dtype dtype, int64_t lanes) {
  require(v, has_type(v->self, dtype, lanes), "the result has the wrong type");
}

static void require_class(const verifier *v, const tn_instruction *value, unsigned set) {
  require(v, tn_dtype_is(value->dtype, set), "it is not defined for this type");
}

static void require_immediate(const verifier *v, int64_t lowest, int64_t highest) {
  require(v, v->self->immediate >= lowest && v->self->immediate <= highest,
          "the immediate is out of range");
}

static bool takes_mask(tn_loop_op op) {
  return op == TN_LOOP_LOAD || op == TN_LOOP_STORE || op == TN_LOOP_GATHER || op == TN_LOOP_SCATTER;
}

static void check_operands(const verifier *v) {
  tn_loop_op op = v->self->op;
  int count = tn_loop_ops[op].operands;
  for (int k = 0; k < TN_COUNT_OF(v->self->operands); k++) {
    tn_ref ref = v->self->operands[k];
    if (!ref) {
      require(v, k >= count - takes_mask(op), "an operand is missing");
      continue;
    }
    require(v, k < count, "it has too many operands");
    require(v, ref > 0 && ref < v->position && !v->hidden[ref], "an operand is not visible here");
    require(v, tn_loop_ops[at(v, ref)->op].effect != TN_EFFECT_ACTION, "an operand has no result");
    bool wants_variable = k == 0 && (op == TN_LOOP_GET || op == TN_LOOP_SET);
    require(v, (at(v, ref)->op == TN_LOOP_VARIABLE) == wants_variable,
            wants_variable ? "operand 1 must be a variable" : "a variable is read without get");
  }
}

static void check_result(const verifier *v) {
  tn_dtype dtype = v->self->dtype;
  int64_t lanes = v->self->lanes;
  require(v, lanes > 0 && lanes <= MAX_LANES && (lanes & (lanes - 1)) == 0,
          "the lanes must be a power of two");
  if (dtype == TN_POINTER)
    require(v, lanes == 1, "there are no vectors of pointers");
  else
    require(v, dtype == TN_F16 || tn_dtype_is(dtype, TN_ORDERED), "the loop IR has no such type");
}

// The operands from `first` on have the result's type.
static void check_uniform(const verifier *v, int first) {
  for (int k = first; k < tn_loop_ops[v->self->op].operands; k++)
    require_operand(v, k, v->self->dtype, v->self->lanes);
}

static void check_arithmetic(const verifier *v, unsigned set) {
  require_class(v, v->self, set);
  check_uniform(v, 0);
}

static void check_comparison(const verifier *v) {
  require_class(v, operand(v, 0), TN_ORDERED);
  require_operand(v, 1, operand(v, 0)->dtype, operand(v, 0)->lanes);
  require_result(v, TN_BOOL, operand(v, 0)->lanes);
}

static void check_conversion(const verifier *v) {
  tn_dtype from = operand(v, 0)->dtype;
  tn_dtype to = v->self->dtype;
  require(v, from != TN_POINTER && to != TN_POINTER, "it is not defined for pointers");
  require_result(v, to, operand(v, 0)->lanes);
  if (v->self->op == TN_LOOP_BITCAST)
    require(v, tn_dtype_bits(from) == tn_dtype_bits(to), "the widths differ");
  else if (from == TN_F16 || to == TN_F16)
    require(v, from == TN_F32 || to == TN_F32, "f16 converts only to and from f32");
}

static void check_access(const verifier *v, const tn_instruction *data) {
  tn_loop_op op = v->self->op;
  require_operand(v, 0, TN_POINTER, 1);
  bool is_scattered = op == TN_LOOP_GATHER || op == TN_LOOP_SCATTER;
  if (is_scattered || data->dtype != TN_POINTER) require_class(v, data, TN_ORDERED);
  if (is_scattered) {
    require(v, tn_dtype_is(operand(v, 1)->dtype, TN_SIGNED), "the offsets must be signed integers");
    require_operand(v, 1, operand(v, 1)->dtype, data->lanes);
  }
  int mask = tn_loop_ops[op].operands - 1;
  if (!v->self->operands[mask]) return;
  require(v, data->lanes > 1, "a scalar access has no mask");
  require_operand(v, mask, TN_BOOL, data->lanes);
}

static void check_shuffle(const verifier *v) {
  int64_t sources = 2 * operand(v, 0)->lanes;
  require(v, sources > 2 && v->self->lanes > 1, "it takes and gives vectors");
  for (int k = 0; k < 2; k++) require_operand(v, k, v->self->dtype, sources / 2);
  require_operand(v, 2, TN_I32, v->self->lanes);
  bool is_set[MAX_LANES] = {0};
  const tn_instruction *numbers = operand(v, 2);
  for (; numbers->op == TN_LOOP_INSERT; numbers = at(v, numbers->operands[0])) {
    const tn_instruction *pick = at(v, numbers->operands[1]);
    require(v, pick->op == TN_LOOP_CONST && pick->immediate >= -1 && pick->immediate < sources,
            "a lane's number must be a constant in range");
    is_set[numbers->immediate] = true;
  }
  require(v, numbers->op == TN_LOOP_RAMP, "the lanes' numbers must start from a ramp");
  for (int64_t k = sources; k < v->self->lanes; k++)
    require(v, is_set[k], "a lane's number must be a constant in range");
}

static void check_types(const verifier *v) {
  const tn_instruction *self = v->self;
  switch (self->op) {
    case TN_LOOP_CONST: require_class(v, self, TN_ANY_NUMBER); break;
    case TN_LOOP_RAMP: require_class(v, self, TN_NUMERIC); break;
    case TN_LOOP_BUFFER:
    case TN_LOOP_SCRATCH:
    case TN_LOOP_LOCAL:
      require_result(v, TN_POINTER, 1);
      require_immediate(v, 0, self->op == TN_LOOP_LOCAL ? MAX_LOCAL_BYTES : INT32_MAX);
      break;
    case TN_LOOP_SCALAR:
    case TN_LOOP_FIRST_TASK:
    case TN_LOOP_END_TASK:
      require_result(v, TN_I64, 1);
      require_immediate(v, 0, INT32_MAX);
      break;
    case TN_LOOP_ADD:
    case TN_LOOP_SUB:
    case TN_LOOP_MUL:
    case TN_LOOP_DIV:
    case TN_LOOP_FMA:
    case TN_LOOP_NEG:
    case TN_LOOP_ABS: check_arithmetic(v, TN_NUMERIC); break;
    case TN_LOOP_DOT_BFLOATS:
      require_result(v, TN_F32, self->lanes);
      for (int k = 0; k < 2; k++) require_operand(v, k, TN_I32, self->lanes);
      check_uniform(v, 2);
      break;
    case TN_LOOP_SHUFFLE: check_shuffle(v); break;
    case TN_LOOP_LOOKUP:
      require(v, operand(v, 0)->lanes > 1, "the table must be a vector");
      require_operand(v, 0, self->dtype, operand(v, 0)->lanes);
      require_operand(v, 1, TN_I32, self->lanes);
      break;
    case TN_LOOP_DOT:
    case TN_LOOP_DOT_SIGNED:
    case TN_LOOP_DOT_SMALL:
    case TN_LOOP_DOT_HALVES:
    case TN_LOOP_DOT_PAIRS:
    case TN_LOOP_DOT_EVEN:
    case TN_LOOP_DOT_ODD:
      require_result(v, TN_I32, self->lanes);
      check_arithmetic(v, TN_INTEGER);
      break;
    case TN_LOOP_REM:
    case TN_LOOP_SHL:
    case TN_LOOP_SHR: check_arithmetic(v, TN_INTEGER); break;
    case TN_LOOP_MIN:
    case TN_LOOP_MAX: check_arithmetic(v, TN_ORDERED); break;
    case TN_LOOP_SQRT:
    case TN_LOOP_FLOOR:
    case TN_LOOP_CEIL:
    case TN_LOOP_ROUND: check_arithmetic(v, TN_FLOAT); break;
    case TN_LOOP_AND:
    case TN_LOOP_OR:
    case TN_LOOP_XOR:
    case TN_LOOP_NOT: check_arithmetic(v, TN_BITWISE); break;
    case TN_LOOP_EQ:
    case TN_LOOP_NE:
    case TN_LOOP_LT:
    case TN_LOOP_LE: check_comparison(v); break;
    case TN_LOOP_SELECT:
      require_operand(v, 0, TN_BOOL, self->lanes);
      check_uniform(v, 1);
      break;
    case TN_LOOP_CONVERT:
    case TN_LOOP_BITCAST: check_conversion(v); break;
    case TN_LOOP_SATURATE:
      require_operand(v, 0, TN_I32, self->lanes);
      require_result(v, TN_U8, self->lanes);
      break;
    case TN_LOOP_SPLAT:
      require(v, self->lanes > 1, "the result must be a vector");
      require_operand(v, 0, self->dtype, 1);
      break;
    case TN_LOOP_INSERT:
      require(v,
              operand(v, 0)->lanes > 1 && operand(v, 1)->lanes == 1 &&
                  operand(v, 1)->dtype == operand(v, 0)->dtype,
              "the operands must be a vector and one of its elements");
      require_result(v, operand(v, 0)->dtype, operand(v, 0)->lanes);
      require_immediate(v, 0, operand(v, 0)->lanes - 1);
      break;
    case TN_LOOP_LANE:
    case TN_LOOP_SWAP:
    case TN_LOOP_ANY:
      require(v, operand(v, 0)->lanes > 1, "operand 1 must be a vector");
      require_result(v, operand(v, 0)->dtype, self->op == TN_LOOP_SWAP ? operand(v, 0)->lanes : 1);
      require_immediate(v, 0, operand(v, 0)->lanes - 1);
      if (self->op == TN_LOOP_ANY) require_class(v, self, TN_LOGICAL);
      break;
    case TN_LOOP_OFFSET:
      require_operand(v, 0, TN_POINTER, 1);
      require_operand(v, 1, TN_I64, 1);
      require_result(v, TN_POINTER, 1);
      break;
    case TN_LOOP_LOAD:
    case TN_LOOP_GATHER: check_access(v, self); break;
    case TN_LOOP_TABLE:
      require_operand(v, 0, TN_POINTER, 1);
      require_result(v, TN_U8, self->lanes);
      check_uniform(v, 1);
      break;
    case TN_LOOP_STORE: check_access(v, operand(v, 1)); break;
    case TN_LOOP_SCATTER: check_access(v, operand(v, 2)); break;
    case TN_LOOP_HOLD:
      for (int k = 1; k < 3; k++) require_operand(v, k, operand(v, 0)->dtype, operand(v, 0)->lanes);
      break;
    case TN_LOOP_PREFETCH:
    case TN_LOOP_PREFETCH_NEAR:
    case TN_LOOP_MATRIX_BEGIN: require_operand(v, 0, TN_POINTER, 1); break;
    case TN_LOOP_MATRIX_LOAD:
    case TN_LOOP_MATRIX_STORE:
      require_operand(v, 0, TN_POINTER, 1);
      require_operand(v, 1, TN_I64, 1);
      require_immediate(v, 0, TN_MATRIX_REGISTERS - 1);
      break;
    case TN_LOOP_MATRIX_ZERO: require_immediate(v, 0, TN_MATRIX_REGISTERS - 1); break;
    case TN_LOOP_MATRIX_DOT:
    case TN_LOOP_MATRIX_DOT_SWAPPED:
    case TN_LOOP_MATRIX_DOT_BFLOATS: require_immediate(v, 0, TN_MATRIX_LEFT - 1); break;
    case TN_LOOP_VARIABLE:
    case TN_LOOP_GET: check_uniform(v, 0); break;
    case TN_LOOP_SET: require_operand(v, 1, operand(v, 0)->dtype, operand(v, 0)->lanes); break;
    case TN_LOOP_FOR:
      require_result(v, TN_I64, 1);
      check_uniform(v, 0);
      require_immediate(v, 1, INT64_MAX);
      break;
    case TN_LOOP_CALL:
      require_operand(v, 0, TN_POINTER, 1);
      require_immediate(v, 0, INT32_MAX);
      break;
    case TN_LOOP_IF:
    case TN_LOOP_FAULT:
      require_operand(v, 0, TN_BOOL, 1);
      if (self->op == TN_LOOP_FAULT) require_immediate(v, 1, INT32_MAX);
      break;
    case TN_LOOP_MATRIX_END:
    case TN_LOOP_ELSE:
    case TN_LOOP_END:
    case TN_LOOP_OP_COUNT: break;
  }
}

static void track_blocks(verifier *v) {
  tn_loop_op op = v->self->op;
  if (op == TN_LOOP_ELSE || op == TN_LOOP_END) {
    require(v, v->blocks.count > 0, "no block is open");
    tn_ref opener = v->blocks.items[--v->blocks.count];
    require(v, op == TN_LOOP_END || at(v, opener)->op == TN_LOOP_IF, "it follows no if");
    for (tn_ref ref = opener; ref < v->position; ref++) v->hidden[ref] = true;
  }
  if (op == TN_LOOP_FOR || op == TN_LOOP_IF || op == TN_LOOP_ELSE)
    TN_PUSH(v->arena, v->blocks, v->position);
}

void tn_kernel_verify(const tn_kernel *kernel, tn_arena *scratch) {
  int count = kernel->instructions.count;
  verifier v = {.kernel = kernel, .arena = scratch};
  v.hidden = TN_NEW_ARRAY(scratch, bool, count + 1);
  for (v.position = 1; v.position <= count; v.position++) {
    v.self = at(&v, v.position);
    check_operands(&v);
    check_result(&v);
    check_types(&v);
    track_blocks(&v);
  }
  if (v.blocks.count == 0) return;
  v.position = v.blocks.items[v.blocks.count - 1];
  v.self = at(&v, v.position);
  require(&v, false, "its block has no end");
}
