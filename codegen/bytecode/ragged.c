// codegen/bytecode/ragged.c: the loop over a ragged node's runs.
//
// Each run writes its piece straight into the node's result, and all share one part of the outer
// region's workspace.
#include "ir/graph/ragged.h"

#include "codegen/bytecode/emitter.h"

typedef struct runs {
  tn_emitter *e;
  const tn_node *node;
  int count;  // Of the vectors of lengths.
  tn_register items, next, filled;
  tn_register *lengths, *starts;
} runs;

static tn_register number(const runs *r, int64_t value) {
  return tn_program_constant(r->e->program, value);
}

static tn_register compute(const runs *r, tn_opcode opcode, tn_register a, tn_register b) {
  return tn_assemble_binary(r->e->program, opcode, a, b);
}

static tn_register next_length(const runs *r, int k) {
  tn_register offset = compute(r, TN_VM_MUL, r->next, number(r, sizeof(int64_t)));
  tn_register lengths = tn_address_of(r->e, tn_node_input(r->node, k));
  return compute(r, TN_VM_LOAD, compute(r, TN_VM_ADD, lengths, offset), TN_I64);
}

static int jump_at_end(const runs *r) {
  tn_register after = compute(r, TN_VM_ADD, r->next, number(r, 1));
  return tn_jump_unless(r->e->program, compute(r, TN_VM_LE, after, r->items));
}

// Reads the lengths at `next`, and moves it past all items that have the same.
static void find_run(const runs *r) {
  tn_program *program = r->e->program;
  for (int k = 0; k < r->count; k++) r->lengths[k] = next_length(r, k);
  int *exits = TN_NEW_ARRAY(r->e->arena, int, r->count + 1);
  uint32_t top = (uint32_t)program->bytecode.count;
  TN_ASSEMBLE(program, ADD, r->next, r->next, number(r, 1));
  exits[r->count] = jump_at_end(r);
  for (int k = 0; k < r->count; k++)
    exits[k] = tn_jump_unless(program, compute(r, TN_VM_EQ, next_length(r, k), r->lengths[k]));
  TN_ASSEMBLE(program, JUMP, top);
  for (int k = 0; k <= r->count; k++) tn_land(program, exits[k]);
}

static void bind(const runs *r, int which, int k, tn_register value) {
  tn_emitter *e = r->e;
  const tn_dim *symbol = tn_run_symbol(r->node->regions[0], which, k);
  tn_bind_symbol(e, symbol, value);
  tn_emit_range_guard(
      e, symbol, tn_arena_format(e->arena, "%sa value", tn_message_prefix(e, r->node->origin)));
}

static void require_filled(const runs *r, tn_opcode comparison) {
  tn_emitter *e = r->e;
  tn_register whole = tn_emit_bytes(e, &tn_node_result(r->node)->type);
  const char *prefix = tn_message_prefix(e, r->node->origin);
  tn_emit_guard(e, compute(r, comparison, r->filled, whole),
                tn_arena_format(e->arena, "%s" TN_RUNS_DO_NOT_FIT, prefix), NULL, 0);
}

// The body has a prologue of its own, since it may never run.
static void emit_piece(const runs *r, tn_register workspace) {
  tn_emitter *e = r->e;
  const tn_region *body = r->node->regions[0];
  tn_register place = compute(r, TN_VM_ADD, tn_address_of(e, tn_node_result(r->node)), r->filled);
  tn_register bytes = tn_emit_bytes(e, &body->results.items[0]->type);
  TN_ASSEMBLE(e->program, ADD, r->filled, r->filled, bytes);
  require_filled(r, TN_VM_LE);
  int is_empty = tn_jump_unless(e->program, bytes);
  tn_prologue prologue;
  tn_open_prologue(e, &prologue);
  tn_emit_run_body(e, body, workspace, place);
  tn_close_prologue(e);
  tn_land(e->program, is_empty);
}

static void emit_run(const runs *r, tn_register workspace) {
  tn_program *program = r->e->program;
  int mark = r->e->bindings.count;
  tn_register first = tn_assemble_variable(program, r->next);
  find_run(r);
  tn_register count = compute(r, TN_VM_SUB, r->next, first);
  bind(r, TN_RUN_FIRST, 0, first);
  bind(r, TN_RUN_COUNT, 0, count);
  for (int k = 0; k < r->count; k++) {
    bind(r, TN_RUN_LENGTH, k, r->lengths[k]);
    bind(r, TN_RUN_START, k, r->starts[k]);
  }
  emit_piece(r, workspace);
  for (int k = 0; k < r->count; k++)
    TN_ASSEMBLE(program, ADD, r->starts[k], r->starts[k],
                compute(r, TN_VM_MUL, count, r->lengths[k]));
  tn_forget_dims(r->e, mark);
}

void tn_emit_ragged(tn_emitter *e, const tn_node *node, tn_register workspace) {
  tn_program *program = e->program;
  const tn_value_list *parameters = &node->regions[0]->parameters;
  runs r = {e, node, tn_lengths_count(node),
            .items = tn_emit_dim(e, tn_node_input(node, 0)->type.dims[0])};
  for (int k = 0; k < parameters->count; k++)
    tn_state_of(e, parameters->items[k])->address =
        tn_address_of(e, tn_node_input(node, r.count + k));
  r.next = tn_assemble_variable(program, number(&r, 0));
  r.filled = tn_assemble_variable(program, number(&r, 0));
  r.lengths = TN_NEW_ARRAY(e->arena, tn_register, r.count);
  r.starts = TN_NEW_ARRAY(e->arena, tn_register, r.count);
  for (int k = 0; k < r.count; k++) r.starts[k] = tn_assemble_variable(program, number(&r, 0));

  uint32_t top = (uint32_t)program->bytecode.count;
  int finished = jump_at_end(&r);
  emit_run(&r, workspace);
  TN_ASSEMBLE(program, JUMP, top);
  tn_land(program, finished);
  require_filled(&r, TN_VM_EQ);
}
