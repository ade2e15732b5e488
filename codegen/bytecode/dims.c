// codegen/bytecode/dims.c: dimension expressions as register arithmetic, and guards on them.
//
// Nothing here builds a condition with ir/dim/dim.h: under a region's facts, the very condition
// that a guard must check would simplify to true.
#include <inttypes.h>

#include "codegen/bytecode/emitter.h"

// ---- What is in registers

static const tn_dim_binding *find(const tn_emitter *e, const tn_dim *dim) {
  return tn_map_get(&e->computed, &dim->id, sizeof dim->id);
}

static void remember(tn_emitter *e, const tn_dim *dim, tn_register value) {
  tn_dim_binding *binding = TN_NEW(e->arena, tn_dim_binding);
  *binding = (tn_dim_binding){dim, value};
  *tn_map_place(&e->computed, &dim->id, sizeof dim->id) = binding;
  TN_PUSH(e->arena, e->bindings, binding);
}

void tn_forget_dims(tn_emitter *e, int mark) {
  while (e->bindings.count > mark) {
    const tn_dim *dim = e->bindings.items[--e->bindings.count]->dim;
    *tn_map_place(&e->computed, &dim->id, sizeof dim->id) = NULL;
  }
}

bool tn_bind_symbol(tn_emitter *e, const tn_dim *dim, tn_register value) {
  if (dim->kind != TN_DIM_SYMBOL || find(e, dim)) return false;
  remember(e, dim, value);
  return true;
}

static bool has_register(const tn_dim *symbol, const void *emitter) {
  return find(emitter, symbol) != NULL;
}

bool tn_is_bound(tn_emitter *e, const tn_dim *dim) {
  if (dim->last_symbol < 0 || find(e, dim)) return true;
  // The newest symbol is the likeliest to be missing.
  return find(e, tn_dims_symbols(dim->pool).items[dim->last_symbol]) &&
         tn_dim_all_variables(dim, has_register, e);
}

// ---- Arithmetic

static tn_register emit_sum(tn_emitter *e, const tn_dim *sum) {
  tn_program *program = e->program;
  tn_register total = tn_program_constant(program, sum->value);
  for (int k = 0; k < sum->count; k++) {
    int64_t coefficient = sum->coefficients[k];
    tn_register term = tn_emit_dim(e, sum->args[k]);
    if (coefficient == -1) {
      total = tn_assemble_binary(program, TN_VM_SUB, total, term);
      continue;
    }
    if (coefficient != 1)
      term =
          tn_assemble_binary(program, TN_VM_MUL, term, tn_program_constant(program, coefficient));
    total = k == 0 && sum->value == 0 ? term : tn_assemble_binary(program, TN_VM_ADD, total, term);
  }
  return total;
}

static void emit_arm(tn_emitter *e, tn_register result, const tn_dim *arm) {
  int mark = e->bindings.count;
  tn_prologue *prologue = e->prologue;
  e->prologue = NULL;
  tn_register value = tn_emit_dim(e, arm);
  e->prologue = prologue;
  TN_ASSEMBLE(e->program, MOVE, result, value);
  tn_forget_dims(e, mark);
}

// A branch, because the arm that is not chosen may overflow: select(end < 0, end + n, end) meets
// the largest integer whenever a slice runs to the end.
static tn_register emit_select(tn_emitter *e, const tn_dim *select) {
  tn_register result = tn_new_register(e->program);
  int to_second = tn_jump_unless(e->program, tn_emit_dim(e, select->args[0]));
  emit_arm(e, result, select->args[1]);
  int to_end = tn_jump(e->program);
  tn_land(e->program, to_second);
  emit_arm(e, result, select->args[2]);
  tn_land(e->program, to_end);
  return result;
}

static tn_register emit_chain(tn_emitter *e, tn_opcode opcode, const tn_dim *dim) {
  tn_register result = tn_emit_dim(e, dim->args[0]);
  for (int k = 1; k < dim->count; k++)
    result = tn_assemble_binary(e->program, opcode, result, tn_emit_dim(e, dim->args[k]));
  return result;
}

static tn_register compute(tn_emitter *e, const tn_dim *dim) {
  switch (dim->kind) {
    case TN_DIM_CONSTANT: return tn_program_constant(e->program, dim->value);
    case TN_DIM_DIV: return emit_chain(e, TN_VM_DIV, dim);
    case TN_DIM_MOD: return emit_chain(e, TN_VM_MOD, dim);
    case TN_DIM_MIN: return emit_chain(e, TN_VM_MIN, dim);
    case TN_DIM_MAX: return emit_chain(e, TN_VM_MAX, dim);
    case TN_DIM_EQ: return emit_chain(e, TN_VM_EQ, dim);
    case TN_DIM_LE: return emit_chain(e, TN_VM_LE, dim);
    case TN_DIM_BROADCAST: return emit_chain(e, TN_VM_BROADCAST, dim);
    case TN_DIM_PRODUCT: return emit_chain(e, TN_VM_MUL, dim);
    case TN_DIM_SELECT: return emit_select(e, dim);
    case TN_DIM_SUM: return emit_sum(e, dim);
    case TN_DIM_SYMBOL:
    case TN_DIM_INDEX: break;
  }
  tn_raise(e->graph->diag, TN_INTERNAL, "the dimension %s is used where it has no value",
           tn_dim_string(dim));
}

tn_register tn_emit_dim(tn_emitter *e, const tn_dim *dim) {
  const tn_dim_binding *known = find(e, dim);
  if (known) return known->value;
  tn_prologue *prologue = tn_follows_from_shapes(e, dim) ? tn_enter_prologue(e) : NULL;
  tn_register value = compute(e, dim);
  tn_leave_prologue(e, prologue);
  remember(e, dim, value);
  return value;
}

tn_register tn_emit_bytes(tn_emitter *e, const tn_type *type) {
  return tn_emit_dim(e, tn_type_bytes(e->graph->dims, type));
}

void tn_emit_extents(tn_emitter *e, const tn_type *type, tn_words *registers) {
  for (int axis = 0; axis < type->rank; axis++)
    TN_PUSH(e->arena, *registers, tn_emit_dim(e, type->dims[axis]));
}

// ---- Guards

const char *tn_escape_braces(tn_emitter *e, const char *text) {
  tn_text escaped = {.arena = e->arena};
  for (; *text; text++) {
    if (*text == '{') tn_text_append(&escaped, text, 1);
    tn_text_append(&escaped, text, 1);
  }
  return tn_text_string(&escaped);
}

const char *tn_message_prefix(tn_emitter *e, const tn_origin *origin) {
  if (!origin) return "";
  return tn_arena_format(e->arena, "%s: ", tn_escape_braces(e, tn_origin_string(e->graph, origin)));
}

void tn_emit_guard(tn_emitter *e, tn_register condition, const char *message,
                   const tn_register *details, int count) {
  uint32_t *operands = TN_NEW_ARRAY(e->arena, uint32_t, 2 + count);
  operands[0] = condition;
  operands[1] = tn_program_string(e->program, message);
  for (int k = 0; k < count; k++) operands[2 + k] = details[k];
  tn_assemble(e->program, TN_VM_GUARD, operands, 2 + count);
}

void tn_note_assumption(tn_emitter *e, const char *message) {
  tn_program *program = e->program;
  uint32_t string = tn_program_string(program, message);
  for (int k = 0; k < program->assumptions.count; k++)
    if (program->assumptions.items[k] == string) return;
  TN_PUSH(program->arena, program->assumptions, string);
}

void tn_emit_range_guard(tn_emitter *e, const tn_dim *symbol, const char *subject) {
  tn_register value = tn_emit_dim(e, symbol);
  const char *name = tn_escape_braces(e, symbol->name);
  for (int is_high = 0; is_high < 2; is_high++) {
    int64_t bound = is_high ? symbol->declared.high : symbol->declared.low;
    if (bound == (is_high ? INT64_MAX : INT64_MIN)) continue;
    tn_register limit = tn_program_constant(e->program, bound);
    tn_register holds =
        tn_assemble_binary(e->program, TN_VM_LE, is_high ? value : limit, is_high ? limit : value);
    const char *message = tn_arena_format(e->arena, "%s is {}, but '%s' must be at %s %" PRId64,
                                          subject, name, is_high ? "most" : "least", bound);
    tn_emit_guard(e, holds, message, &value, 1);
  }
  if (!symbol->limit) return;
  tn_register values[] = {value, tn_emit_dim(e, symbol->limit)};
  tn_emit_guard(e, tn_assemble_binary(e->program, TN_VM_LE, values[0], values[1]),
                tn_arena_format(e->arena, "%s is {}, but '%s' must be at most {}", subject, name),
                values, TN_COUNT_OF(values));
}
