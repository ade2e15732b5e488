// codegen/bytecode/program.c: the assembler.
#include "codegen/bytecode/program.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

static _Noreturn void raise_too_large(const tn_program *program, const char *what) {
  tn_raise(tn_arena_diag(program->arena), TN_UNSUPPORTED, "the model has too many %s", what);
}

tn_program *tn_program_create(tn_arena *arena) {
  tn_program *program = TN_NEW(arena, tn_program);
  program->first = program;
  program->arena = program->strings.arena = arena;
  program->known_strings.arena = program->known_constants.arena = arena;
  program->known_weights.arena = program->known_kernels.arena = arena;
  program->store = TN_NEW(arena, tn_weight_store);
  tn_program_string(program, "");
  return program;
}

tn_frame_record tn_program_demands(const tn_program *first) {
  tn_frame_record demands = first->frame;
  for (int k = 0; k < first->others.count; k++)
    tn_add_demands(&demands, &first->others.items[k]->frame);
  return demands;
}

// The place in `map` of the weight with this content, or for it. All zeros share one.
static void **find_weight(tn_map *map, const tn_weight *weight) {
  uint64_t key[] = {weight->data ? weight->size + 1 : 0, weight->hash};
  void **place = tn_map_place(map, key, sizeof key);
  while (weight->data && *place &&
         memcmp(((tn_weight *)*place)->data, weight->data, weight->size) != 0) {
    key[1]++;
    place = tn_map_place(map, key, sizeof key);
  }
  return place;
}

static uint64_t store_weight(tn_program *program, tn_weight *weight) {
  tn_weight_store *store = program->store;
  store->by_content.arena = program->arena;
  void **place = find_weight(&store->by_content, weight);
  const tn_weight *stored = *place;
  if (stored && stored->size >= weight->size) return stored->offset;
  uint64_t offset = (store->bytes + TN_ALIGNMENT - 1) / TN_ALIGNMENT * TN_ALIGNMENT;
  store->bytes = offset + weight->size;
  TN_PUSH(program->arena, store->weights, weight);
  *place = weight;
  return offset;
}

void tn_program_finish(tn_program *program) {
  tn_assemble(program, TN_VM_RETURN, NULL, 0);
  for (int k = 0; k < program->weights.count; k++) {
    tn_weight *weight = program->weights.items[k];
    weight->offset = store_weight(program, weight);
    tn_constant_record address = {weight->address, true, (int64_t)weight->offset};
    TN_PUSH(program->arena, program->constants, address);
  }
}

// ---- Tables

// Gives a new key the number `*number`, and returns true; else reads the key's number into it.
static bool claim(tn_map *map, const void *key, size_t size, uint32_t *number) {
  void **place = tn_map_place(map, key, size);
  bool is_new = !*place;
  if (is_new) *place = tn_arena_copy(map->arena, number, sizeof *number);
  *number = *(const uint32_t *)*place;
  return is_new;
}

static uint32_t intern(tn_program *program, const char *bytes, size_t size) {
  if (program->strings.size + size > UINT32_MAX) raise_too_large(program, "bytes of text");
  uint32_t offset = (uint32_t)program->strings.size;
  if (claim(&program->known_strings, bytes, size, &offset))
    tn_text_append(&program->strings, bytes, size);
  return offset;
}

uint32_t tn_program_string(tn_program *program, const char *string) {
  return intern(program, string, strlen(string) + 1);
}

uint32_t tn_program_strings(tn_program *program, const char *const *strings, int count) {
  tn_text run = {.arena = program->arena};
  for (int k = 0; k < count; k++) tn_text_append(&run, strings[k], strlen(strings[k]) + 1);
  return count ? intern(program, run.bytes, run.size) : 0;
}

tn_register tn_program_constant(tn_program *program, int64_t value) {
  tn_register target = program->frame.register_count;
  if (claim(&program->known_constants, &value, sizeof value, &target)) {
    tn_constant_record constant = {.target = tn_new_register(program), .value = value};
    TN_PUSH(program->arena, program->constants, constant);
  }
  return target;
}

const tn_weight *tn_program_weight(tn_program *program, const void *data, uint64_t size) {
  // By content: each branch or loop body that uses a weight has folded and packed its own copy.
  tn_weight added = {data, size, .hash = data ? XXH3_64bits(data, size) : 0};
  void **place = find_weight(&program->known_weights, &added);
  if (!*place) {
    added.address = tn_new_register(program);
    *place = tn_arena_copy(program->arena, &added, sizeof added);
    TN_PUSH(program->arena, program->weights, *place);
  }
  tn_weight *weight = *place;
  if (size > weight->size) weight->size = size;
  return weight;
}

int tn_program_kernel(tn_program *program, const tn_kernel *kernel) {
  program = program->first;
  size_t size = (size_t)kernel->instructions.count * sizeof(tn_instruction);
  uint32_t number = (uint32_t)program->kernels.count;
  if (claim(&program->known_kernels, kernel->instructions.items, size, &number)) {
    tn_kernel *copy = tn_arena_copy(program->arena, kernel, sizeof *kernel);
    copy->name = tn_arena_format(program->arena, "%s_%u", kernel->name, (unsigned)number);
    copy->instructions.items = tn_arena_copy(program->arena, kernel->instructions.items, size);
    copy->instructions.capacity = copy->instructions.count;
    TN_PUSH(program->arena, program->kernels, copy);
  }
  program->kernels.items[number]->may_be_brief |= kernel->may_be_brief;
  return (int)number;
}

void tn_program_drop_kernels(tn_program *program, int count) {
  program->kernels.count = count;
  program->known_kernels = (tn_map){.arena = program->arena};
}

// ---- Instructions

void tn_assemble(tn_program *program, tn_opcode opcode, const uint32_t *operands, int count) {
  if (count > TN_MAX_OPERANDS) raise_too_large(program, "operands in one node");
  TN_PUSH(program->arena, program->bytecode, opcode | (uint32_t)count << TN_OPCODE_BITS);
  for (int k = 0; k < count; k++) TN_PUSH(program->arena, program->bytecode, operands[k]);
}

tn_register tn_assemble_binary(tn_program *program, tn_opcode opcode, tn_register a,
                               tn_register b) {
  uint32_t operands[] = {tn_new_register(program), a, b};
  tn_assemble(program, opcode, operands, TN_COUNT_OF(operands));
  return operands[0];
}

tn_register tn_assemble_variable(tn_program *program, tn_register value) {
  tn_register variable = tn_new_register(program);
  TN_ASSEMBLE(program, MOVE, variable, value);
  return variable;
}

int tn_jump(tn_program *program) {
  TN_ASSEMBLE(program, JUMP, 0);
  return program->bytecode.count - 1;
}

int tn_jump_unless(tn_program *program, tn_register condition) {
  TN_ASSEMBLE(program, JUMP_UNLESS, condition, 0);
  return program->bytecode.count - 1;
}

void tn_land(tn_program *program, int jump) {
  program->bytecode.items[jump] = (uint32_t)program->bytecode.count;
}
