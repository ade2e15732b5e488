// codegen/bytecode/region.c: one region: its guards, the places of its values, its nodes in order.
#include "codegen/bytecode/emitter.h"
#include "ir/analysis/cost.h"
#include "ir/analysis/index_map.h"
#include "ir/graph/kv_cache.h"

typedef struct kernel_call {
  int position;
  uint32_t site;
} kernel_call;

typedef struct region_walk {
  const tn_region *region;
  TN_LIST(const tn_guard *) waiting;  // For their symbols.
  int stage_count;                    // Of those begun.
  tn_register stage;                  // The address of the last.
  int position;                       // Of the node at hand.
  TN_LIST(kernel_call) calls;
  tn_span span;
} region_walk;

// ---- Guards

// A guard cannot wait for its details, because nodes rely on it. One whose symbols are bound later
// is shown as its formula.
static void emit_guard(tn_emitter *e, const tn_guard *guard) {
  tn_register condition = tn_emit_dim(e, guard->condition);
  tn_text message = {.arena = e->arena};
  tn_text_printf(&message, "%s", tn_message_prefix(e, guard->origin));
  tn_words details = {0};
  const char *rest = guard->message;
  for (int k = 0; *rest && k < guard->details.count;) {
    size_t length = rest[0] == '{' && (rest[1] == '{' || rest[1] == '}') ? 2 : 1;
    const tn_dim *detail = length == 2 && rest[1] == '}' ? guard->details.items[k++] : NULL;
    if (detail && !tn_is_bound(e, detail)) {
      tn_text_printf(&message, "%s", tn_escape_braces(e, tn_dim_string(detail)));
    } else {
      if (detail) TN_PUSH(e->arena, details, tn_emit_dim(e, detail));
      tn_text_append(&message, rest, length);
    }
    rest += length;
  }
  tn_text_printf(&message, "%s", rest);
  tn_emit_guard(e, condition, tn_text_string(&message), details.items, details.count);
  if (guard->is_assumed) tn_note_assumption(e, tn_text_string(&message));
}

static bool is_about_shapes(const tn_emitter *e, const tn_guard *guard) {
  for (int k = 0; k < guard->details.count; k++)
    if (!tn_follows_from_shapes(e, guard->details.items[k])) return false;
  return tn_follows_from_shapes(e, guard->condition);
}

void tn_emit_bound_guards(tn_emitter *e, const tn_region *region) {
  for (int k = 0; k < region->guards.count; k++)
    if (tn_is_bound(e, region->guards.items[k].condition)) emit_guard(e, &region->guards.items[k]);
}

static void emit_ready_guards(tn_emitter *e, region_walk *walk) {
  int kept = 0;
  for (int k = 0; k < walk->waiting.count; k++) {
    const tn_guard *guard = walk->waiting.items[k];
    if (tn_is_bound(e, guard->condition)) {
      tn_prologue *prologue = is_about_shapes(e, guard) ? tn_enter_prologue(e) : NULL;
      emit_guard(e, guard);
      tn_leave_prologue(e, prologue);
    } else {
      walk->waiting.items[kept++] = guard;
    }
  }
  walk->waiting.count = kept;
}

// ---- Memory

uint32_t tn_block_of(tn_emitter *e, const tn_value *value) {
  const tn_value_state *state = tn_state_of(e, value);
  return state->has_block ? state->block : tn_new_block(e->program);
}

tn_register tn_emit_reserve(tn_emitter *e, uint32_t block, const tn_dim *bytes) {
  tn_note_size(e, block, bytes);
  return tn_assemble_binary(e->program, TN_VM_RESERVE, block, tn_emit_dim(e, bytes));
}

tn_register tn_emit_copy(tn_emitter *e, uint32_t block, const tn_value *value) {
  const tn_dim *bytes = tn_type_bytes(e->graph->dims, &value->type);
  tn_register copy = tn_emit_reserve(e, block, bytes);
  TN_ASSEMBLE(e->program, COPY, copy, tn_address_of(e, value), tn_emit_dim(e, bytes));
  return copy;
}

tn_register tn_emit_load(tn_emitter *e, const tn_value *scalar) {
  return tn_assemble_binary(e->program, TN_VM_LOAD, tn_address_of(e, scalar), scalar->type.dtype);
}

static void begin_stage_if_due(tn_emitter *e, region_walk *walk) {
  const tn_memory_plan *plan = walk->region->memory;
  if (walk->stage_count == plan->stages.count) return;
  const tn_stage *stage = &plan->stages.items[walk->stage_count];
  if (stage->first_node != walk->position) return;
  tn_serve_outputs(e, &walk->span, TN_ALL_OUTPUTS);
  walk->stage = tn_emit_reserve(e, tn_new_block(e->program), stage->bytes);
  walk->stage_count++;
}

static tn_register emit_offset(tn_emitter *e, tn_register start, const tn_dim *bytes) {
  return tn_dim_is(bytes, 0)
             ? start
             : tn_assemble_binary(e->program, TN_VM_ADD, start, tn_emit_dim(e, bytes));
}

// From the start of its whole.
static const tn_dim *bytes_before(const tn_emitter *e, const tn_value *value) {
  tn_placement place = tn_placement_of(value);
  const tn_type *whole = &place.whole->type;
  return tn_dim_scale(tn_index_flatten(e->graph->dims, whole->dims, whole->rank, place.origin),
                      tn_dtype_size(whole->dtype));
}

static tn_register emit_place(tn_emitter *e, const region_walk *walk, const tn_value *value) {
  if (value->overwrites || tn_state_of(e, value)->is_placed) return tn_address_of(e, value);
  const tn_dim *offset = tn_planned_offset(walk->region->memory, tn_placement_of(value).whole);
  if (!offset)
    return tn_emit_reserve(e, tn_block_of(e, value), tn_type_bytes(e->graph->dims, &value->type));
  return emit_offset(e, walk->stage, tn_dim_add(offset, bytes_before(e, value)));
}

// Its whole may belong to an earlier stage, so it is found from its first input.
static void emit_in_place(tn_emitter *e, const tn_node *node) {
  const tn_value *result = tn_node_result(node);
  const tn_value *source =
      tn_kernel_concat(node) ? tn_stored_part(node, 0) : tn_node_input(node, 0);
  tn_state_of(e, result)->address = emit_offset(
      e, tn_address_of(e, source), tn_dim_sub(bytes_before(e, result), bytes_before(e, source)));
}

// ---- Nodes

static void emit_constant(tn_emitter *e, const tn_node *node) {
  const tn_value *value = tn_node_result(node);
  uint64_t size =
      (uint64_t)tn_type_static_count(&value->type) * (uint64_t)tn_dtype_size(value->type.dtype);
  tn_state_of(e, value)->address =
      tn_program_weight(e->program, node->attributes.data, size)->address;
}

static void emit_bind(tn_emitter *e, const tn_node *node) {
  const tn_dim *symbol = node->attributes.binds.items[0];
  tn_bind_symbol(e, symbol, tn_emit_load(e, tn_node_input(node, 0)));
  tn_emit_range_guard(e, symbol,
                      tn_arena_format(e->arena, "%sa value", tn_message_prefix(e, node->origin)));
}

static void emit_call(tn_emitter *e, region_walk *walk, const tn_node *node) {
  if (node->op == TN_OP_CONCAT && tn_node_result(node)->overwrites) {
    tn_emit_growth(e, node);
    return;
  }
  // A cache node has its cache's address, and is no dense tensor that an observer could be shown.
  int placed = tn_is_cache_node(node) ? 0 : node->results.count;
  for (int k = 0; k < placed; k++)
    tn_state_of(e, node->results.items[k])->address = emit_place(e, walk, node->results.items[k]);
  if (node->op == TN_OP_BUILTIN) {
    tn_emit_builtin_call(e, node);
  } else if (node->op == TN_OP_RAGGED) {
    tn_emit_ragged(e, node, emit_place(e, walk, node->regions[0]->memory->workspace));
  } else if (node->op == TN_OP_EXTERN) {
    tn_emit_extern_call(e, node);
  } else {
    TN_PUSH(e->arena, walk->calls, (kernel_call){walk->position, tn_emit_kernel_call(e, node)});
  }
  for (int k = 0; e->options->observed && k < placed; k++)
    tn_emit_observation(e, node->results.items[k]);
}

static void emit_node(tn_emitter *e, region_walk *walk, const tn_node *node) {
  if (tn_is_alias(node)) return;
  if (tn_is_in_place(node)) {
    emit_in_place(e, node);
    return;
  }
  tn_open_caches(e, node);
  switch (node->op) {
    case TN_OP_CONST: emit_constant(e, node); break;
    case TN_OP_BIND: emit_bind(e, node); break;
    case TN_OP_IF: tn_emit_if(e, node); break;
    case TN_OP_LOOP: tn_emit_loop(e, node); break;
    default: emit_call(e, walk, node); break;
  }
}

// All in one place, so that a run without a profile skips them in one jump.
static void emit_costs(tn_emitter *e, const region_walk *walk) {
  if (!walk->calls.count) return;
  tn_register profiling = tn_new_register(e->program);
  TN_ASSEMBLE(e->program, PROFILING, profiling);
  int skip = tn_jump_unless(e->program, profiling);
  int mark = e->bindings.count;
  tn_prologue *prologue = e->prologue;
  e->prologue = NULL;
  for (int k = 0; k < walk->calls.count; k++) {
    kernel_call call = walk->calls.items[k];
    tn_cost cost = tn_node_cost(walk->region->nodes.items[call.position]);
    const tn_dim *figures[] = {cost.operations, cost.bytes, cost.weight_bytes,
                               walk->region->memory->live_bytes[call.position]};
    uint32_t operands[1 + TN_COUNT_OF(figures)] = {call.site};
    for (int f = 0; f < TN_COUNT_OF(figures); f++) operands[1 + f] = tn_emit_dim(e, figures[f]);
    tn_assemble(e->program, TN_VM_COST, operands, TN_COUNT_OF(operands));
  }
  e->prologue = prologue;
  tn_forget_dims(e, mark);
  tn_land(e->program, skip);
}

// ---- Results

// Has each result written straight to its block. A parameter, a constant or a repeat cannot be.
static void assign_blocks(tn_emitter *e, const tn_region *region, const uint32_t *blocks) {
  for (int k = 0; k < region->results.count; k++) {
    const tn_node *maker = tn_memory_owner(region->results.items[k])->node;
    tn_value_state *state = tn_state_of(e, region->results.items[k]);
    if (blocks[k] == TN_NO_BLOCK || !maker || maker->op == TN_OP_CONST || state->has_block)
      continue;
    state->has_block = true;
    state->block = blocks[k];
  }
}

static tn_register *deliver_results(tn_emitter *e, region_walk *walk, const uint32_t *blocks) {
  const tn_region *region = walk->region;
  tn_register *addresses = TN_NEW_ARRAY(e->arena, tn_register, region->results.count);
  for (int k = 0; k < region->results.count; k++) {
    const tn_value *result = region->results.items[k];
    const tn_value_state *state = tn_state_of(e, result);
    bool in_place = blocks[k] == TN_NO_BLOCK || (state->has_block && state->block == blocks[k]);
    if (!in_place && region == e->graph->main)
      tn_serve_outputs(e, &walk->span, tn_set_of_output(e->graph, k));
    addresses[k] = in_place ? state->address : tn_emit_copy(e, blocks[k], result);
    tn_serve_outputs(e, &walk->span, TN_ALL_OUTPUTS);
  }
  return addresses;
}

static tn_register *emit_region(tn_emitter *e, region_walk walk, const uint32_t *blocks) {
  const tn_region *region = walk.region;
  if (!region->memory) tn_raise(e->graph->diag, TN_INTERNAL, "a region has no memory plan");
  for (int k = 0; k < region->guards.count; k++)
    TN_PUSH(e->arena, walk.waiting, &region->guards.items[k]);
  emit_ready_guards(e, &walk);

  int facts = tn_region_enter(region);
  assign_blocks(e, region, blocks);
  const uint64_t *served = region == e->graph->main ? tn_find_served_outputs(e) : NULL;
  walk.span.outputs = TN_ALL_OUTPUTS;
  for (; walk.position < region->nodes.count; walk.position++) {
    const tn_node *node = region->nodes.items[walk.position];
    if (node->origin) e->origin = node->origin;
    begin_stage_if_due(e, &walk);
    if (served && node->op != TN_OP_CONST && !tn_is_alias(node))
      tn_serve_outputs(e, &walk.span, served[walk.position]);
    emit_node(e, &walk, node);
    if (node->attributes.binds.count) emit_ready_guards(e, &walk);
  }
  tn_serve_outputs(e, &walk.span, TN_ALL_OUTPUTS);
  if (walk.waiting.count)
    tn_raise(e->graph->diag, TN_INTERNAL, "the guard %s names a symbol that nothing binds",
             tn_dim_string(walk.waiting.items[0]->condition));
  emit_costs(e, &walk);
  tn_register *addresses = deliver_results(e, &walk, blocks);
  tn_dims_forget(e->graph->dims, facts);
  return addresses;
}

tn_register *tn_emit_region(tn_emitter *e, const tn_region *region, const uint32_t *blocks) {
  return emit_region(e, (region_walk){.region = region}, blocks);
}

void tn_emit_run_body(tn_emitter *e, const tn_region *body, tn_register stage, tn_register result) {
  const tn_value *piece = body->results.items[0];
  if (tn_memory_owner(piece)->node)
    *tn_state_of(e, piece) = (tn_value_state){.address = result, .is_placed = true};
  region_walk walk = {body, .stage_count = body->memory->stages.count, .stage = stage};
  uint32_t *blocks = TN_NEW_ARRAY(e->arena, uint32_t, body->results.count);
  blocks[0] = TN_NO_BLOCK;
  tn_register written = *emit_region(e, walk, blocks);
  if (written != result)
    TN_ASSEMBLE(e->program, COPY, result, written, tn_emit_bytes(e, &piece->type));
}
