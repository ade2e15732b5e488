// codegen/bytecode/program.h: a model as the VM will run it: bytecode, and the tables that it
// refers to.
#ifndef TENON_CODEGEN_PROGRAM_H
#define TENON_CODEGEN_PROGRAM_H

#include "codegen/lower.h"
#include "runtime/abi.h"

// Registers and blocks are numbered from 0 and never reused.
typedef uint32_t tn_register;
typedef TN_LIST(uint32_t) tn_words;

typedef struct tn_weight {
  const void *data;  // NULL for zeros.
  uint64_t size;
  uint64_t hash;
  uint64_t offset;  // Set by tn_program_finish().
  tn_register address;
} tn_weight;

// The weights section, which the programs of one artifact share. Start it zeroed.
typedef struct tn_weight_store {
  TN_LIST(const tn_weight *) weights;
  uint64_t bytes;
  tn_map by_content;
} tn_weight_store;

typedef struct tn_site {
  tn_site_record record;  // Where there is a kernel, the artifact writer sets `entry`.
  int kernel;             // Or -1.
} tn_site;

typedef struct tn_program {
  tn_arena *arena;
  // Of a model's specializations, the first holds the kernels of all, and lists the others.
  struct tn_program *first;
  TN_LIST(struct tn_program *) others;
  tn_text strings;
  tn_text texts;        // As TN_SECTION_TEXTS holds them.
  const char *summary;  // May be NULL.
  // NULL unless the workspace follows sizes that the data decides: then it, and each thread's part.
  const tn_dim *open_workspace;
  const tn_dim *open_scratch;
  tn_frame_record frame;
  uint64_t traits;
  tn_words bytecode;
  TN_LIST(tn_constant_record) constants;
  TN_LIST(tn_weight *) weights;
  tn_weight_store *store;

  bool is_shadow;   // Its artifact goes inside another, which holds the store.
  tn_text shadows;  // As TN_SECTION_SHADOWS holds them.
  TN_LIST(tn_site) sites;
  tn_kernels kernels;
  int own_kernels;  // The first so many; the rest are those that only its others call.
  TN_LIST(tn_port_record) inputs;
  TN_LIST(tn_port_record) outputs;
  TN_LIST(tn_property_record) metadata;
  TN_LIST(tn_kv_cache_record) caches;
  tn_words assumptions;

  // So that each is stored once.
  tn_map known_strings;
  tn_map known_constants;
  tn_map known_weights;
  tn_map known_kernels;
} tn_program;

// Lowers the whole graph. The program lives in `arena`, and borrows the graph's constants. `store`
// is NULL for one of its own.
tn_program *tn_program_compile(tn_arena *arena, tn_graph *graph, tn_weight_store *store,
                               const tn_lowering_options *options);
// Adds another specialization of its model. One whose ports or KV caches would differ in more than
// their shapes is left out, and so is a last resort that needs much code of its own.
void tn_program_add(tn_program *first, tn_graph *graph, const tn_lowering_options *options);
void tn_program_print(tn_text *text, const tn_program *program);

// ---- Assembling

tn_program *tn_program_create(tn_arena *arena);
// What a context must provide so that it can run the program or any of its others.
tn_frame_record tn_program_demands(const tn_program *first);
// Ends the bytecode and lays out the weights.
void tn_program_finish(tn_program *program);

uint32_t tn_program_string(tn_program *program, const char *string);
// Stores the strings one after another, and returns the first.
uint32_t tn_program_strings(tn_program *program, const char *const *strings, int count);
tn_register tn_program_constant(tn_program *program, int64_t value);
// Equal data is stored once. NULL stands for zeros, stored at the largest size asked for.
const tn_weight *tn_program_weight(tn_program *program, const void *data, uint64_t size);
// The number of an equal kernel, or else of a copy with a name of its own.
int tn_program_kernel(tn_program *program, const tn_kernel *kernel);
// Keeps only the first so many.
void tn_program_drop_kernels(tn_program *program, int count);

static inline tn_register tn_new_register(tn_program *program) {
  return program->frame.register_count++;
}
static inline uint32_t tn_new_block(tn_program *program) {
  return program->frame.block_count++;
}

void tn_assemble(tn_program *program, tn_opcode opcode, const uint32_t *operands, int count);

#define TN_ASSEMBLE(program, id, ...)                               \
  tn_assemble(program, TN_VM_##id, (const uint32_t[]){__VA_ARGS__}, \
              (int)(sizeof((const uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t)))

// An instruction of two operands, into a new register.
tn_register tn_assemble_binary(tn_program *program, tn_opcode opcode, tn_register a, tn_register b);
// A new register that starts as a copy of `value`, and may be written again.
tn_register tn_assemble_variable(tn_program *program, tn_register value);

// Forward jumps return what tn_land() takes, once the place to jump to is reached.
int tn_jump(tn_program *program);
int tn_jump_unless(tn_program *program, tn_register condition);
void tn_land(tn_program *program, int jump);

#endif
