// codegen/bytecode/kv_cache.c: giving each KV cache its memory for this run, and describing it.
//
// That is done just before its first use rather than on entry, since a length may come from data.
#include "ir/graph/kv_cache.h"

#include "codegen/bytecode/emitter.h"

_Static_assert((int)TN_KV_CACHE_PANEL == (int)TN_PANEL_WIDTH, "products read a cache's panels");

void tn_describe_caches(tn_program *program, const tn_graph *graph) {
  for (int k = 0; k < graph->outputs.count; k++) {
    const tn_cache_pair *pair = graph->outputs.items[k].cache;
    if (!pair) continue;
    tn_kv_cache_record record = {.input = (uint32_t)pair->input,
                                 .output = (uint32_t)k,
                                 .axis = (int16_t)pair->axis,
                                 .kind = (uint16_t)pair->kind,
                                 .depth_axis = (uint32_t)pair->layout[TN_DEPTH_AXIS],
                                 .column_axis = (uint32_t)pair->layout[TN_COLUMN_AXIS]};
    TN_PUSH(program->arena, program->caches, record);
  }
}

static uint32_t record_of(const tn_emitter *e, const tn_node *node) {
  uint32_t number = 0;
  while (e->program->caches.items[number].output != node->attributes.output) number++;
  return number;
}

// The longest past that --dim allows, or 0.
static int64_t longest_past(const tn_dim *extent) {
  bool is_bounded = extent->kind == TN_DIM_SYMBOL && extent->declared.high < TN_MAX_EXTENT;
  return is_bounded ? extent->declared.high : 0;
}

// The positions that are worth allocating at once.
static const tn_dim *room_for(const tn_emitter *e, const tn_node *node) {
  const tn_cache_pair *pair = tn_pair_of(node);
  const tn_value *past = e->graph->main->parameters.items[pair->input];
  if (node->op == TN_OP_RECALL) return tn_dim_constant(e->graph->dims, 0);
  return tn_dim_offset(tn_kv_cache_added(node)->type.dims[pair->axis],
                       longest_past(past->type.dims[pair->axis]));
}

// Adds the operands that follow the cache's number.
static tn_opcode choose_instruction(tn_emitter *e, const tn_node *node, tn_words *operands) {
  const tn_type *type = &tn_node_result(node)->type;
  int64_t axis = node->attributes.axis;
  if (node->op == TN_OP_STORE) {
    TN_PUSH(e->arena, *operands, tn_emit_dim(e, room_for(e, node)));
    tn_emit_extents(e, type, operands);
    return TN_VM_KV_CACHE_ANEW;
  }
  const tn_dim *kept = tn_kv_cache_kept(node);
  TN_PUSH(e->arena, *operands, tn_emit_dim(e, kept));
  if (node->attributes.start.count) {
    const tn_dim *end = tn_dim_add(kept, tn_kv_cache_added(node)->type.dims[axis]);
    TN_PUSH(e->arena, *operands, tn_emit_dim(e, end));
    return TN_VM_KV_CACHE_PART;
  }
  TN_PUSH(e->arena, *operands, tn_emit_dim(e, type->dims[axis]));
  TN_PUSH(e->arena, *operands, tn_emit_dim(e, room_for(e, node)));
  return TN_VM_KV_CACHE;
}

static void open_cache(tn_emitter *e, const tn_node *node) {
  const tn_dim *capacity = tn_kv_cache_capacity(node);
  if (tn_is_bound(e, capacity)) return;
  const tn_value *before = tn_node_input(node, 0), *after = tn_node_result(node);
  int64_t axis = node->attributes.axis;
  const tn_dim *length = tn_dim_max(after->type.dims[axis], before->type.dims[axis]);
  tn_note_size(e, (uint32_t)node->attributes.output, tn_kv_cache_bytes(node, length));
  tn_register address = tn_new_register(e->program), panels = tn_new_register(e->program);
  tn_words operands = {0};
  TN_PUSH(e->arena, operands, address);
  TN_PUSH(e->arena, operands, panels);
  TN_PUSH(e->arena, operands, record_of(e, node));
  tn_opcode opcode = choose_instruction(e, node, &operands);
  tn_assemble(e->program, opcode, operands.items, operands.count);
  tn_bind_symbol(e, capacity, panels);
  tn_state_of(e, after)->address = address;
  if (node->op == TN_OP_APPEND) tn_state_of(e, before)->address = address;
}

void tn_open_caches(tn_emitter *e, const tn_node *node) {
  for (int k = 0; k < node->inputs.count; k++) {
    const tn_node *cache = tn_kv_cache_of(tn_node_input(node, k));
    if (cache) open_cache(e, cache);
  }
  if (node->op == TN_OP_STORE) open_cache(e, node);
}
