// codegen/bytecode/entry.c: the main region as a program: inputs and their checks, outputs, and
// the signature.
#include <string.h>

#include "codegen/bytecode/emitter.h"
#include "ir/analysis/workload.h"
#include "ir/loop/transform/transform.h"

typedef struct input_extent {
  int input;
  int axis;
  const tn_dim *dim;
  tn_register value;
  bool binds;
} input_extent;

typedef TN_LIST(input_extent) input_extents;

// ---- Inputs

static const char *input_name(tn_emitter *e, int input) {
  return tn_escape_braces(e, e->graph->inputs.items[input].name);
}

static const char *subject_of(tn_emitter *e, const input_extent *extent) {
  return tn_arena_format(e->arena, "input '%s': dimension %d", input_name(e, extent->input),
                         extent->axis);
}

static input_extents read_inputs(tn_emitter *e) {
  const tn_region *main = e->graph->main;
  input_extents extents = {0};
  for (int k = 0; k < main->parameters.count; k++) {
    const tn_value *parameter = main->parameters.items[k];
    for (int axis = 0; axis < parameter->type.rank; axis++) {
      input_extent extent = {.input = k, .axis = axis, .dim = parameter->type.dims[axis]};
      extent.value = tn_assemble_binary(e->program, TN_VM_EXTENT, (uint32_t)k, (uint32_t)axis);
      extent.binds = tn_bind_symbol(e, extent.dim, extent.value);
      if (extent.binds) tn_emit_range_guard(e, extent.dim, subject_of(e, &extent));
      TN_PUSH(e->arena, extents, extent);
    }
  }
  return extents;
}

// The input that gave this extent's symbol its value, or -1.
static int binder_of(const input_extent *extent, const input_extents *extents) {
  for (int k = 0; k < extents->count; k++)
    if (extents->items[k].dim == extent->dim && extents->items[k].binds)
      return extents->items[k].input;
  return -1;
}

// Why an extent must be what its type says, as a template that takes that value.
static const char *reason_for(tn_emitter *e, const input_extent *extent, int binder) {
  if (tn_dim_is_constant(extent->dim)) return "the model takes {}";
  const char *name = tn_escape_braces(e, tn_dim_name(extent->dim));
  if (binder < 0) return tn_arena_format(e->arena, "'%s' is {}", name);
  return tn_arena_format(e->arena, "'%s' is {} from input '%s'", name, input_name(e, binder));
}

static void emit_extents_of_inputs(tn_emitter *e) {
  input_extents extents = read_inputs(e);
  for (int k = 0; k < extents.count; k++) {
    const input_extent *extent = &extents.items[k];
    if (extent->binds) continue;
    tn_register values[] = {extent->value, tn_emit_dim(e, extent->dim)};
    int binder = binder_of(extent, &extents);
    const char *message = tn_arena_format(e->arena, "%s is {}, but %s", subject_of(e, extent),
                                          reason_for(e, extent, binder));
    if (binder >= 0 && e->graph->is_specialized) tn_note_assumption(e, message);
    tn_emit_guard(e, tn_assemble_binary(e->program, TN_VM_EQ, values[0], values[1]), message,
                  values, TN_COUNT_OF(values));
  }
}

// ---- The body and the outputs

// An extent that has no value here is -1.
static void emit_outputs(tn_emitter *e, const tn_register *addresses) {
  const tn_value_list *results = &e->graph->main->results;
  for (int k = 0; k < results->count; k++) {
    const tn_type *type = &results->items[k]->type;
    uint32_t operands[2 + TN_MAX_RANK] = {(uint32_t)k};
    operands[1] = addresses ? addresses[k] : tn_program_constant(e->program, 0);
    for (int axis = 0; axis < type->rank; axis++)
      operands[2 + axis] = addresses || tn_is_bound(e, type->dims[axis])
                               ? tn_emit_dim(e, type->dims[axis])
                               : tn_program_constant(e->program, -1);
    tn_assemble(e->program, TN_VM_OUTPUT, operands, 2 + type->rank);
  }
}

static void emit_inputs(tn_emitter *e) {
  const tn_value_list *parameters = &e->graph->main->parameters;
  for (int k = 0; k < parameters->count; k++) {
    tn_register address = tn_new_register(e->program);
    TN_ASSEMBLE(e->program, INPUT, address, (uint32_t)k);
    tn_state_of(e, parameters->items[k])->address = address;
  }
  tn_prologue *prologue = tn_enter_prologue(e);
  emit_extents_of_inputs(e);
  tn_leave_prologue(e, prologue);
  tn_dim_list symbols = tn_dims_symbols(e->graph->dims);
  while (e->input_symbols < symbols.count && tn_is_bound(e, symbols.items[e->input_symbols]))
    e->input_symbols++;
}

// The format gives output k the block k, so this must be the first to ask for blocks.
static void emit_run(tn_emitter *e) {
  const tn_region *main = e->graph->main;
  uint32_t *blocks = TN_NEW_ARRAY(e->arena, uint32_t, main->results.count);
  for (int k = 0; k < main->results.count; k++) blocks[k] = tn_new_block(e->program);
  tn_prologue prologue;
  tn_open_prologue(e, &prologue);
  emit_inputs(e);
  emit_outputs(e, tn_emit_region(e, main, blocks));
  tn_close_prologue(e);
  tn_assemble(e->program, TN_VM_RETURN, NULL, 0);
  tn_forget_dims(e, 0);
}

static void emit_plan(tn_emitter *e) {
  e->program->frame.plan_entry = (uint32_t)e->program->bytecode.count;
  emit_extents_of_inputs(e);
  tn_emit_bound_guards(e, e->graph->main);
  emit_outputs(e, NULL);
  tn_emit_workspace_plan(e);
}

// ---- The signature

static const tn_weight *fallback_weight(tn_program *program, const tn_tensor *fallback) {
  return tn_program_weight(program, fallback->data, tn_bytes_of(fallback));
}

static tn_port_record describe_port(tn_program *program, const tn_port *port, const tn_type *type) {
  tn_port_record record = {.name = tn_program_string(program, port->name),
                           .dtype = type->dtype,
                           .rank = (uint32_t)type->rank,
                           .role = (uint16_t)port->role};
  for (int axis = 0; axis < type->rank; axis++) {
    const tn_dim *dim = type->dims[axis];
    record.extents[axis] = tn_dim_is_constant(dim) ? dim->value : -1;
    if (!tn_dim_is_constant(dim))
      record.extent_names[axis] = tn_program_string(program, tn_dim_name(dim));
  }
  if (port->fallback) {
    record.has_fallback = true;
    record.fallback_offset = fallback_weight(program, port->fallback)->offset;
    memcpy(record.fallback_shape, port->fallback->shape, (size_t)type->rank * sizeof(int64_t));
  }
  return record;
}

static void describe_texts(tn_program *program, const tn_strings *strings) {
  program->texts.arena = program->arena;
  for (uint64_t number = 1; number <= strings->count; number++) {
    tn_string text = tn_strings_get(strings, number);
    tn_text_append(&program->texts, &(uint64_t){text.size}, sizeof(uint64_t));
    tn_text_append(&program->texts, text.bytes, text.size);
  }
}

static void describe_model(tn_program *program, const tn_graph *graph) {
  const tn_region *main = graph->main;
  tn_text summary = {.arena = program->arena};
  if (graph->summary) tn_text_printf(&summary, "%s", graph->summary);
  tn_add_to_summary(&summary, "workspace_bytes", program->open_workspace);
  tn_add_to_summary(&summary, "scratch_bytes", program->open_scratch);
  if (graph->narrowed_weights)
    tn_add_to_summary(&summary, "narrowed_weights",
                      tn_dim_constant(graph->dims, graph->narrowed_weights));
  program->summary = tn_text_string(&summary);
  for (int k = 0; k < graph->inputs.count; k++)
    TN_PUSH(program->arena, program->inputs,
            describe_port(program, &graph->inputs.items[k], &main->parameters.items[k]->type));
  for (int k = 0; k < graph->outputs.count; k++)
    TN_PUSH(program->arena, program->outputs,
            describe_port(program, &graph->outputs.items[k], &main->results.items[k]->type));
  for (int k = 0; k < graph->metadata.count; k++) {
    tn_property_record record = {.key = tn_program_string(program, graph->metadata.items[k].key)};
    record.value = tn_program_string(program, graph->metadata.items[k].value);
    TN_PUSH(program->arena, program->metadata, record);
  }
}

// By their numbers. Other primitives only move strings, and other builtins read their bytes.
static bool compares_strings(const tn_region *region) {
  for (int n = 0; n < region->nodes.count; n++) {
    const tn_node *node = region->nodes.items[n];
    bool compares = node->op == TN_OP_EQ || node->op == TN_OP_BITCAST ||
                    (node->op == TN_OP_BUILTIN && tn_compares_tokens(node->attributes.builtin));
    if (compares && node->inputs.count && tn_node_input(node, 0)->type.dtype == TN_STRING)
      return true;
    for (int k = 0; k < tn_ops[node->op].regions; k++)
      if (compares_strings(node->regions[k])) return true;
  }
  return false;
}

static void lower(tn_program *program, tn_graph *graph, const tn_lowering_options *options) {
  tn_arena *arena = program->arena;
  tn_kernels *kernels = &program->first->kernels;
  int earlier_kernels = kernels->count;
  tn_emitter e = {
      .graph = graph, .program = program, .arena = tn_arena_child(arena), .options = options};
  e.computed.arena = e.arena;
  e.values = TN_NEW_ARRAY(e.arena, tn_value_state, graph->value_count);
  tn_describe_caches(program, graph);
  emit_run(&e);
  tn_emit_carving(&e);
  emit_plan(&e);
  tn_arena_destroy(e.arena);
  tn_share_nests(arena, kernels, earlier_kernels,
                 (double)tn_block_size(options->planner, TN_LEAST_CALLED_WORK));
}

static void finish(tn_program *program, const tn_graph *graph) {
  // The signature needs the defaults' offsets, so they join the weights before those are laid out.
  for (int k = 0; k < graph->inputs.count; k++)
    if (graph->inputs.items[k].fallback) fallback_weight(program, graph->inputs.items[k].fallback);
  tn_program_finish(program);
  describe_model(program, graph);
}

tn_program *tn_program_compile(tn_arena *arena, tn_graph *graph, tn_weight_store *store,
                               const tn_lowering_options *options) {
  tn_program *program = tn_program_create(arena);
  if (store) program->store = store;
  lower(program, graph, options);
  program->own_kernels = program->kernels.count;
  finish(program, graph);
  describe_texts(program, graph->strings);
  if (!compares_strings(graph->main)) program->traits |= TN_NEVER_COMPARES_STRINGS;
  if (graph->assumes_ranks) program->traits |= TN_ASSUMES_RANKS;
  return program;
}

static bool can_stand_in(const tn_program *other, const tn_program *first) {
  size_t cache_bytes = (size_t)first->caches.count * sizeof(tn_kv_cache_record);
  return other->inputs.count == first->inputs.count &&
         other->outputs.count == first->outputs.count &&
         other->caches.count == first->caches.count &&
         (!cache_bytes || memcmp(other->caches.items, first->caches.items, cache_bytes) == 0) &&
         tn_ports_are_akin(other->inputs.items, first->inputs.items, (size_t)first->inputs.count) &&
         tn_ports_are_akin(other->outputs.items, first->outputs.items,
                           (size_t)first->outputs.count);
}

// Whether all the other programs together add little to the first one's code. LLVM's time follows
// the instructions, and is most of a compile's.
static bool others_add_little(const tn_program *first) {
  enum { NEGLIGIBLE = 2000 };
  int64_t instructions[2] = {0};
  for (int k = 0; k < first->kernels.count; k++)
    instructions[k >= first->own_kernels] += first->kernels.items[k]->instructions.count;
  return instructions[1] <= NEGLIGIBLE || instructions[1] <= instructions[0] / 2;
}

void tn_program_add(tn_program *first, tn_graph *graph, const tn_lowering_options *options) {
  tn_program *program = tn_program_create(first->arena);
  program->first = first;
  program->store = first->store;
  int earlier_kernels = first->kernels.count;
  lower(program, graph, options);
  if (graph->is_last_resort && !others_add_little(first)) {
    tn_program_drop_kernels(first, earlier_kernels);
    return;
  }
  finish(program, graph);
  if (!can_stand_in(program, first)) return;
  for (int k = 0; k < first->caches.count; k++) {
    uint32_t past = first->caches.items[k].input, present = first->caches.items[k].output;
    if (program->inputs.items[past].rank != first->inputs.items[past].rank ||
        program->outputs.items[present].rank != first->outputs.items[present].rank)
      return;
  }
  if (compares_strings(graph->main)) first->traits &= ~(uint64_t)TN_NEVER_COMPARES_STRINGS;
  TN_PUSH(first->arena, first->others, program);
}
