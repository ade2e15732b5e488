// codegen/bytecode/control.c: if and loop.
//
// Both branches of an if write to the same blocks. A loop's carried value has two: the body reads
// one and writes the other, and they are swapped between trips. One that is only passed on or
// updated in place stays in the first, which branches and loops within may then take over.
#include "codegen/bytecode/emitter.h"

// Registers that hold a tensor whose address and extents depend on the path taken.
typedef struct varying {
  tn_register address;
  tn_register extents[TN_MAX_RANK];
} varying;

static void bind_parameter(tn_emitter *e, const tn_value *parameter, const varying *argument) {
  tn_state_of(e, parameter)->address = argument->address;
  for (int axis = 0; axis < parameter->type.rank; axis++)
    tn_bind_symbol(e, parameter->type.dims[axis], argument->extents[axis]);
}

static void bind_results(tn_emitter *e, const tn_node *node, const varying *results) {
  for (int k = 0; k < node->results.count; k++) {
    const tn_value *result = node->results.items[k];
    tn_state_of(e, result)->address = results[k].address;
    for (int axis = 0; axis < result->type.rank; axis++)
      tn_bind_symbol(e, result->type.dims[axis], results[k].extents[axis]);
  }
}

static varying describe(tn_emitter *e, tn_register address, const tn_type *type) {
  varying tensor = {.address = address};
  for (int axis = 0; axis < type->rank; axis++)
    tensor.extents[axis] = tn_emit_dim(e, type->dims[axis]);
  return tensor;
}

// A copy in new registers.
static varying duplicate(tn_emitter *e, varying tensor, int rank) {
  tensor.address = tn_assemble_variable(e->program, tensor.address);
  for (int axis = 0; axis < rank; axis++)
    tensor.extents[axis] = tn_assemble_variable(e->program, tensor.extents[axis]);
  return tensor;
}

static void assign(tn_emitter *e, const varying *to, const varying *from, int rank) {
  TN_ASSEMBLE(e->program, MOVE, to->address, from->address);
  for (int axis = 0; axis < rank; axis++)
    TN_ASSEMBLE(e->program, MOVE, to->extents[axis], from->extents[axis]);
}

// The last `count` parameters of `region` are the last inputs of `node`.
static void bind_captured(tn_emitter *e, const tn_node *node, const tn_region *region, int count) {
  for (int k = 0; k < count; k++) {
    const tn_value *outer = tn_node_input(node, node->inputs.count - count + k);
    varying argument = describe(e, tn_address_of(e, outer), &outer->type);
    const tn_value *parameter = region->parameters.items[region->parameters.count - count + k];
    *tn_state_of(e, parameter) = *tn_state_of(e, outer);
    bind_parameter(e, parameter, &argument);
  }
}

// ---- If

static void emit_branch(tn_emitter *e, const tn_node *node, const tn_region *branch,
                        const uint32_t *blocks, const varying *results) {
  int mark = e->bindings.count;
  tn_prologue prologue;
  tn_open_prologue(e, &prologue);
  bind_captured(e, node, branch, branch->parameters.count);
  const tn_register *addresses = tn_emit_region(e, branch, blocks);
  for (int k = 0; k < branch->results.count; k++) {
    const tn_type *type = &branch->results.items[k]->type;
    varying result = describe(e, addresses[k], type);
    assign(e, &results[k], &result, type->rank);
  }
  tn_close_prologue(e);
  tn_forget_dims(e, mark);
}

void tn_emit_if(tn_emitter *e, const tn_node *node) {
  uint32_t *blocks = TN_NEW_ARRAY(e->arena, uint32_t, node->results.count);
  varying *results = TN_NEW_ARRAY(e->arena, varying, node->results.count);
  for (int k = 0; k < node->results.count; k++) {
    blocks[k] = tn_block_of(e, node->results.items[k]);
    results[k].address = tn_new_register(e->program);
    for (int axis = 0; axis < node->results.items[k]->type.rank; axis++)
      results[k].extents[axis] = tn_new_register(e->program);
  }
  int to_else = tn_jump_unless(e->program, tn_emit_load(e, tn_node_input(node, 0)));
  emit_branch(e, node, node->regions[0], blocks, results);
  int to_end = tn_jump(e->program);
  tn_land(e->program, to_else);
  emit_branch(e, node, node->regions[1], blocks, results);
  tn_land(e->program, to_end);
  bind_results(e, node, results);
}

// ---- Loop

typedef struct loop {
  const tn_node *node;
  const tn_region *body;
  int count;  // Of carried values.
  varying *carried;
  uint32_t *blocks;
  tn_register go;
  tn_register trip;
} loop;

// The block that the body writes carried value k to, or TN_NO_BLOCK where it stays in its own.
static uint32_t next_block(tn_emitter *e, const loop *l, int k) {
  bool stays = tn_memory_owner(l->body->results.items[1 + k]) == l->body->parameters.items[1 + k];
  return stays ? TN_NO_BLOCK : tn_new_block(e->program);
}

// Reads all that is new before it writes anything old: one carried value may become another.
static void advance(tn_emitter *e, const loop *l, const tn_register *addresses,
                    const uint32_t *next_blocks) {
  tn_register go = tn_emit_load(e, l->body->results.items[0]);
  varying *next = TN_NEW_ARRAY(e->arena, varying, l->count);
  for (int k = 0; k < l->count; k++) {
    const tn_type *type = &l->body->results.items[1 + k]->type;
    next[k] = duplicate(e, describe(e, addresses[k], type), type->rank);
  }
  TN_ASSEMBLE(e->program, MOVE, l->go, go);
  for (int k = 0; k < l->count; k++) {
    assign(e, &l->carried[k], &next[k], l->node->results.items[k]->type.rank);
    if (next_blocks[k] == TN_NO_BLOCK) continue;
    TN_ASSEMBLE(e->program, SWAP, l->blocks[k], next_blocks[k]);
    TN_PUSH(e->arena, e->swapped, l->blocks[k]);
    TN_PUSH(e->arena, e->swapped, next_blocks[k]);
  }
}

static void emit_trip(tn_emitter *e, const loop *l) {
  tn_program *program = e->program;
  int mark = e->bindings.count;
  tn_prologue prologue;
  tn_open_prologue(e, &prologue);
  const tn_dim *trip_size = tn_dim_constant(e->graph->dims, sizeof(int64_t));
  tn_register trip_address = tn_emit_reserve(e, tn_new_block(program), trip_size);
  TN_ASSEMBLE(program, STORE, trip_address, l->trip);
  tn_state_of(e, l->body->parameters.items[0])->address = trip_address;

  uint32_t *blocks = TN_NEW_ARRAY(e->arena, uint32_t, 1 + l->count);
  blocks[0] = TN_NO_BLOCK;
  for (int k = 0; k < l->count; k++) {
    const tn_value *parameter = l->body->parameters.items[1 + k];
    *tn_state_of(e, parameter) = (tn_value_state){.has_block = true, .block = l->blocks[k]};
    bind_parameter(e, parameter, &l->carried[k]);
    blocks[1 + k] = next_block(e, l, k);
  }
  bind_captured(e, l->node, l->body, l->body->parameters.count - 1 - l->count);

  TN_PUSH(e->arena, e->trips, l->trip);
  const tn_register *addresses = tn_emit_region(e, l->body, blocks);
  e->trips.count--;
  advance(e, l, addresses + 1, blocks + 1);
  tn_close_prologue(e);
  tn_forget_dims(e, mark);
}

void tn_emit_loop(tn_emitter *e, const tn_node *node) {
  tn_program *program = e->program;
  loop l = {.node = node, .body = node->regions[0], .count = node->results.count};
  l.carried = TN_NEW_ARRAY(e->arena, varying, l.count);
  l.blocks = TN_NEW_ARRAY(e->arena, uint32_t, l.count);
  for (int k = 0; k < l.count; k++) {
    const tn_value *initial = tn_node_input(node, 2 + k);
    l.blocks[k] = tn_block_of(e, node->results.items[k]);
    // An output's block may be the caller's buffer, which can neither trade places nor grow.
    if (tn_is_output_block(e, l.blocks[k])) l.blocks[k] = tn_new_block(program);
    tn_register address = node->results.items[k]->overwrites
                              ? tn_address_of(e, initial)
                              : tn_emit_copy(e, l.blocks[k], initial);
    l.carried[k] = duplicate(e, describe(e, address, &initial->type), initial->type.rank);
  }
  tn_register limit = tn_emit_load(e, tn_node_input(node, 0));
  l.go = tn_emit_load(e, tn_node_input(node, 1));
  l.trip = tn_assemble_variable(program, tn_program_constant(program, 0));

  uint32_t top = (uint32_t)program->bytecode.count;
  int stopped = tn_jump_unless(program, l.go);
  tn_register next =
      tn_assemble_binary(program, TN_VM_ADD, l.trip, tn_program_constant(program, 1));
  int finished = tn_jump_unless(program, tn_assemble_binary(program, TN_VM_LE, next, limit));
  if (!e->trips.count) e->grows_in_front = tn_grows_in_front(node);
  emit_trip(e, &l);
  TN_ASSEMBLE(program, MOVE, l.trip, next);
  TN_ASSEMBLE(program, JUMP, top);
  tn_land(program, stopped);
  tn_land(program, finished);
  bind_results(e, node, l.carried);
  for (int k = 0; k < l.count; k++) {
    tn_value_state *result = tn_state_of(e, node->results.items[k]);
    if (result->has_block && result->block != l.blocks[k])
      result->address = tn_emit_copy(e, result->block, node->results.items[k]);
  }
}
