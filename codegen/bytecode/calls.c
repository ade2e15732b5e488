// codegen/bytecode/calls.c: calls of kernels and builtins, and the sites that describe them.
#include <string.h>

#include "codegen/bytecode/emitter.h"
#include "ir/analysis/index_map.h"

static const char *const builtin_names[] = {
#define TN_BUILTIN(id, number, name) [number] = (name),
#include "base/builtin.def"
#undef TN_BUILTIN
};

// ---- Sites

static void list_origins(tn_text *names, tn_map *seen, const tn_node *node) {
  if (tn_node_kind(node) == TN_KERNEL) {
    const tn_node_list *inside = &node->regions[0]->nodes;
    for (int k = 0; k < inside->count; k++) list_origins(names, seen, inside->items[k]);
  }
  if (!node->origin || node->op == TN_OP_CONST) return;
  const char *name = node->origin->name;
  void **place = tn_map_place(seen, name, strlen(name));
  if (!*place) tn_text_printf(names, "%s%s", names->size ? ", " : "", name);
  *place = seen;
}

static uint32_t add_site(tn_emitter *e, const tn_node *node, tn_site site, const char *name,
                         const char *const *faults, int fault_count) {
  tn_text nodes = {.arena = e->arena};
  list_origins(&nodes, &(tn_map){.arena = e->arena}, node);
  site.record.name = tn_program_string(e->program, name);
  site.record.nodes = tn_program_string(e->program, tn_text_string(&nodes));
  site.record.faults = tn_program_strings(e->program, faults, fault_count);
  site.record.fault_count = (uint32_t)fault_count;
  TN_PUSH(e->program->arena, e->program->sites, site);
  return (uint32_t)e->program->sites.count - 1;
}

uint32_t tn_add_function_site(tn_emitter *e, const tn_node *node, uint64_t entry,
                              const char *name) {
  const char *culprit = node->origin ? tn_origin_string(e->graph, node->origin) : name;
  return add_site(e, node, (tn_site){.record.entry = entry, .kernel = -1}, name, &culprit, 1);
}

// ---- Kernels

static tn_register emit_query(tn_emitter *e, tn_opcode opcode) {
  tn_register answer = tn_new_register(e->program);
  tn_assemble(e->program, opcode, &answer, 1);
  return answer;
}

static tn_register emit_random_key(tn_emitter *e, const tn_attributes *random) {
  tn_program *program = e->program;
  tn_register key =
      random->seeded ? tn_program_constant(program, random->seed) : emit_query(e, TN_VM_SEED);
  key = tn_assemble_binary(program, TN_VM_MIX, key, emit_query(e, TN_VM_CALL_NUMBER));
  key = tn_assemble_binary(program, TN_VM_MIX, key, tn_program_constant(program, random->stream));
  for (int k = 0; k < e->trips.count; k++)
    key = tn_assemble_binary(program, TN_VM_MIX, key, e->trips.items[k]);
  return key;
}

static tn_register input_address(tn_emitter *e, const tn_value *input) {
  const tn_dim *start = tn_stretch_start(input);
  if (!start) return tn_address_of(e, input);
  tn_register bytes = tn_emit_dim(e, tn_dim_scale(start, tn_dtype_size(input->type.dtype)));
  return tn_assemble_binary(e->program, TN_VM_ADD, tn_address_of(e, input), bytes);
}

static tn_register emit_shared(tn_emitter *e, const tn_dim *bytes) {
  if (!e->shared_block) e->shared_block = tn_new_block(e->program);
  return tn_emit_reserve(e, e->shared_block, bytes);
}

static tn_register emit_argument(tn_emitter *e, const tn_node *node, const tn_launch *launch,
                                 const tn_argument *argument) {
  switch (argument->kind) {
    case TN_ARGUMENT_INPUT: return input_address(e, tn_node_input(node, argument->number));
    case TN_ARGUMENT_RESULT: return tn_address_of(e, node->results.items[argument->number]);
    case TN_ARGUMENT_DIM: return tn_emit_dim(e, argument->dim);
    case TN_ARGUMENT_RANDOM_KEY: return emit_random_key(e, &argument->random->attributes);
    case TN_ARGUMENT_TRIP: return e->trips.items[e->trips.count - 1];
    case TN_ARGUMENT_SHARED: return emit_shared(e, launch->shared_bytes);
    case TN_ARGUMENT_CLOSING: return tn_program_constant(e->program, 0);
    case TN_ARGUMENT_DATA: break;
  }
  size_t size = (size_t)argument->bytes;
  const void *copy = argument->data ? tn_arena_copy(e->program->arena, argument->data, size) : NULL;
  return tn_program_weight(e->program, copy, size)->address;
}

// `operands` are those of the first call. This one is too brief for threads.
static void emit_closing_call(tn_emitter *e, const tn_launch *launch, tn_words operands) {
  enum { SITE, TASKS, CYCLES, SCRATCH, ARGUMENTS };
  operands.items[TASKS] = tn_emit_dim(e, launch->closing_tasks);
  operands.items[CYCLES] = tn_program_constant(e->program, 0);
  for (int k = 0; k < launch->arguments.count; k++)
    if (launch->arguments.items[k].kind == TN_ARGUMENT_CLOSING)
      operands.items[ARGUMENTS + k] = tn_program_constant(e->program, 1);
  int skip = tn_jump_unless(e->program, operands.items[TASKS]);
  tn_assemble(e->program, TN_VM_CALL, operands.items, operands.count);
  tn_land(e->program, skip);
}

uint32_t tn_emit_kernel_call(tn_emitter *e, const tn_node *node) {
  tn_arena *scratch = tn_arena_child(e->arena);
  tn_lowering_options options = *e->options;
  options.is_in_loop = e->trips.count > 0;
  options.planner->site = e->program->sites.count;
  tn_launch launch = tn_lower(scratch, &options, node);
  tn_site site = {.kernel = tn_program_kernel(e->program, launch.kernel)};
  const char *name = e->program->first->kernels.items[site.kernel]->name;

  uint32_t number = add_site(e, node, site, name, launch.faults.items, launch.faults.count);
  tn_words operands = {0};
  TN_PUSH(scratch, operands, number);
  TN_PUSH(scratch, operands, tn_emit_dim(e, launch.tasks));
  TN_PUSH(scratch, operands, tn_emit_dim(e, launch.cycles));
  TN_PUSH(scratch, operands, tn_emit_dim(e, launch.scratch_bytes));
  tn_note_size(e, TN_SCRATCH, launch.scratch_bytes);
  for (int k = 0; k < launch.arguments.count; k++)
    TN_PUSH(scratch, operands, emit_argument(e, node, &launch, &launch.arguments.items[k]));
  tn_assemble(e->program, launch.resumes ? TN_VM_CALL_RESUMING : TN_VM_CALL, operands.items,
              operands.count);
  if (!tn_dim_is(launch.closing_tasks, 0)) emit_closing_call(e, &launch, operands);
  tn_arena_destroy(scratch);
  return number;
}

// ---- Builtins

static void emit_tensor(tn_emitter *e, const tn_value *value, tn_words *operands) {
  TN_PUSH(e->arena, *operands, tn_program_constant(e->program, value->type.dtype));
  TN_PUSH(e->arena, *operands, tn_program_constant(e->program, value->type.rank));
  TN_PUSH(e->arena, *operands, tn_address_of(e, value));
  tn_emit_extents(e, &value->type, operands);
}

static void emit_tensors(tn_emitter *e, const tn_value_list *values, tn_words *operands) {
  for (int k = 0; k < values->count; k++) emit_tensor(e, values->items[k], operands);
}

void tn_emit_observation(tn_emitter *e, const tn_value *value) {
  tn_words operands = {0};
  TN_PUSH(e->arena, operands, tn_program_constant(e->program, value->id));
  emit_tensor(e, value, &operands);
  tn_assemble(e->program, TN_VM_OBSERVE, operands.items, operands.count);
}

void tn_emit_builtin_call(tn_emitter *e, const tn_node *node) {
  tn_builtin builtin = node->attributes.builtin;
  tn_words operands = {0};
  TN_PUSH(e->arena, operands, tn_add_function_site(e, node, builtin, builtin_names[builtin]));
  TN_PUSH(e->arena, operands, tn_program_constant(e->program, node->inputs.count));
  emit_tensors(e, &node->inputs, &operands);
  emit_tensors(e, &node->results, &operands);
  if (tn_has_threads_scratch(builtin)) {
    const tn_type *scratch = &node->results.items[node->results.count - 1]->type;
    const tn_dim *lines = tn_dim_ceil_div(tn_type_bytes(e->graph->dims, scratch),
                                          tn_dim_constant(e->graph->dims, TN_ALIGNMENT));
    tn_note_size(e, TN_SCRATCH, tn_dim_scale(lines, TN_ALIGNMENT));
  }
  tn_assemble(e->program, TN_VM_BUILTIN, operands.items, operands.count);
}
