// codegen/bytecode/growth.c: a concat in place, onto what a loop carries.
//
//   block:  | room in front | front | the version before | back | room that `grow` keeps |
//
// When the room in front runs out, the tensor moves up by its own size. So both ends grow in linear
// time.
#include "codegen/bytecode/emitter.h"

// The number of the input that lies in the block already.
static int kept_part(const tn_node *concat) {
  const tn_value *owner = tn_memory_owner(tn_node_result(concat));
  int k = 0;
  while (tn_memory_owner(tn_node_input(concat, k)) != owner) k++;
  return k;
}

bool tn_grows_in_front(const tn_node *node) {
  if (node->op == TN_OP_CONCAT) return tn_node_result(node)->overwrites && kept_part(node) > 0;
  for (int k = 0; k < tn_ops[node->op].regions; k++)
    for (int n = 0; n < node->regions[k]->nodes.count; n++)
      if (tn_grows_in_front(node->regions[k]->nodes.items[n])) return true;
  return false;
}

static tn_register add(tn_emitter *e, tn_register a, tn_register b) {
  return tn_assemble_binary(e->program, TN_VM_ADD, a, b);
}

// Returns the block's address, which may have changed.
static tn_register grow(tn_emitter *e, uint32_t block, tn_register bytes, tn_register kept) {
  tn_register address = tn_new_register(e->program);
  TN_ASSEMBLE(e->program, GROW, address, block, bytes, kept);
  return address;
}

// Returns how far into its block the tensor then starts, which is `front` bytes at least.
static tn_register make_room_in_front(tn_emitter *e, const tn_value_state *tensor, tn_register kept,
                                      tn_register front) {
  tn_program *program = e->program;
  tn_register zero = tn_program_constant(program, 0);
  tn_register start =
      tn_assemble_binary(program, TN_VM_SUB, tensor->address, grow(e, tensor->block, zero, zero));
  tn_register fits = tn_assemble_binary(program, TN_VM_LE, front, start);
  int to_end = tn_jump_unless(program, tn_assemble_binary(program, TN_VM_EQ, fits, zero));
  tn_register end = add(e, start, kept), later = add(e, end, front);
  tn_register block = grow(e, tensor->block, add(e, later, kept), end);
  TN_ASSEMBLE(program, COPY, add(e, block, later), add(e, block, start), kept);
  TN_ASSEMBLE(program, MOVE, start, later);
  tn_land(program, to_end);
  return start;
}

static const tn_dim *bytes_of_parts(const tn_emitter *e, const tn_node *concat, int count) {
  const tn_dim *bytes = tn_dim_constant(e->graph->dims, 0);
  for (int k = 0; k < count; k++)
    bytes = tn_dim_add(bytes, tn_type_bytes(e->graph->dims, &tn_node_input(concat, k)->type));
  return bytes;
}

void tn_emit_growth(tn_emitter *e, const tn_node *concat) {
  tn_value_state *tensor = tn_state_of(e, tn_node_result(concat));
  int own = kept_part(concat);
  const tn_dim *bytes = bytes_of_parts(e, concat, concat->inputs.count);
  tn_register kept = tn_emit_bytes(e, &tn_node_input(concat, own)->type);
  tn_register total = tn_emit_dim(e, bytes);
  tn_note_size(e, tensor->block, tn_dim_scale(bytes, 1 + e->grows_in_front));
  if (e->grows_in_front) {
    tn_register front = tn_emit_dim(e, bytes_of_parts(e, concat, own));
    tn_register old_start = make_room_in_front(e, tensor, kept, front);
    tn_register start = tn_assemble_binary(e->program, TN_VM_SUB, old_start, front);
    tn_register end = add(e, start, total);
    tensor->address = add(e, grow(e, tensor->block, end, add(e, old_start, kept)), start);
  } else {
    tensor->address = grow(e, tensor->block, total, kept);
  }
  for (int k = 0; k < concat->inputs.count; k++) {
    if (k == own) continue;
    const tn_value *part = tn_node_input(concat, k);
    tn_register place = add(e, tensor->address, tn_emit_dim(e, bytes_of_parts(e, concat, k)));
    tn_register size = tn_emit_bytes(e, &part->type);
    TN_ASSEMBLE(e->program, COPY, place, tn_address_of(e, part), size);
  }
}
