// codegen/bytecode/emitter.h: the walk that turns regions into bytecode, shared by the files of
// this folder.
//
// A value is a register that holds its address, and a dimension one that holds its value.
#ifndef TENON_CODEGEN_BYTECODE_H
#define TENON_CODEGEN_BYTECODE_H

#include "codegen/bytecode/program.h"
#include "ir/graph/memory_plan.h"

#define TN_NO_BLOCK UINT32_MAX
#define TN_SCRATCH (UINT32_MAX - 1)  // Stands for a block in a note.

typedef struct tn_value_state {
  tn_register address;
  bool has_block;  // Its node writes it to `block`.
  bool is_placed;  // Its node writes it to `address`.
  uint32_t block;
} tn_value_state;

typedef struct tn_dim_binding {
  const tn_dim *dim;
  tn_register value;
} tn_dim_binding;

typedef struct tn_prologue {
  struct tn_prologue *outer;
  tn_words code;
  tn_register seen;  // The shapes that it last ran for.
  int back;          // The position that it returns to.
} tn_prologue;

// That some place needs this much of a block.
typedef struct tn_size_note {
  uint32_t block;
  const tn_dim *bytes;
  int64_t most;
  const tn_dim *open;  // NULL, or a symbol in `bytes` that has no bound.
  const tn_origin *origin;
} tn_size_note;

typedef struct tn_emitter {
  tn_graph *graph;
  tn_program *program;
  tn_arena *arena;
  const tn_lowering_options *options;
  tn_value_state *values;              // By id.
  tn_map computed;                     // From a dimension's id to its binding.
  TN_LIST(tn_dim_binding *) bindings;  // Those in force, oldest first.
  tn_words trips;                      // The registers of the enclosing loops' trip numbers.
  tn_prologue *prologue;               // NULL where arithmetic must stay in its place.
  int input_symbols;                   // The first so many symbols come from the inputs' extents.
  const tn_origin *origin;             // Of the node at hand.
  TN_LIST(tn_size_note) sizes;
  uint32_t shared_block;  // For every launch's `shared_bytes`; 0 until one has any.
  tn_words swapped;       // Pairs of blocks.
  bool grows_in_front;    // In the loops at hand, a carried tensor may start anywhere in its block.
} tn_emitter;

static inline bool tn_follows_from_shapes(const tn_emitter *e, const tn_dim *dim) {
  return dim->last_symbol < e->input_symbols;
}
static inline bool tn_is_output_block(const tn_emitter *e, uint32_t block) {
  return block < (uint32_t)e->graph->main->results.count;
}
static inline tn_value_state *tn_state_of(const tn_emitter *e, const tn_value *value) {
  return &e->values[tn_memory_owner(value)->id];
}
static inline tn_register tn_address_of(const tn_emitter *e, const tn_value *value) {
  return tn_state_of(e, value)->address;
}

// ---- Dimensions and guards (dims.c)

// Computes `dim` as it is written, unless a register holds it on every path to here.
tn_register tn_emit_dim(tn_emitter *e, const tn_dim *dim);
tn_register tn_emit_bytes(tn_emitter *e, const tn_type *type);
void tn_emit_extents(tn_emitter *e, const tn_type *type, tn_words *registers);

// Binds `dim` to `value` if it is a symbol that is not bound yet. Returns whether it did.
bool tn_bind_symbol(tn_emitter *e, const tn_dim *dim, tn_register value);
// Whether every symbol in `dim` has a value here.
bool tn_is_bound(tn_emitter *e, const tn_dim *dim);
// On leaving code that may not have run: forgets all since `bindings.count` was `mark`.
void tn_forget_dims(tn_emitter *e, int mark);

// A guard's message is a template, so text from the model must have its braces doubled.
const char *tn_escape_braces(tn_emitter *e, const char *text);
// The origin, as the beginning of a template.
const char *tn_message_prefix(tn_emitter *e, const tn_origin *origin);
void tn_emit_guard(tn_emitter *e, tn_register condition, const char *message,
                   const tn_register *details, int count);
// Lists the guards that have this message as assumptions.
void tn_note_assumption(tn_emitter *e, const char *message);
// Demands that a symbol's value is in its declared range. `subject` is a template's beginning.
void tn_emit_range_guard(tn_emitter *e, const tn_dim *symbol, const char *subject);

// ---- Prologues (prologue.c)

// These two go around the code that `prologue` serves.
void tn_open_prologue(tn_emitter *e, tn_prologue *prologue);
void tn_close_prologue(tn_emitter *e);
// Between these two, instructions go to the prologue if there is one.
tn_prologue *tn_enter_prologue(tn_emitter *e);
void tn_leave_prologue(tn_emitter *e, tn_prologue *prologue);

// ---- Sizes ahead of a run (sizes.c)

void tn_note_size(tn_emitter *e, uint32_t block, const tn_dim *bytes);
// After the run's code: the entry that lays out a fixed workspace, where there can be one.
void tn_emit_carving(tn_emitter *e);
// After that, and with only the inputs' symbols bound.
void tn_emit_workspace_plan(tn_emitter *e);

// ---- Regions (region.c)

// Those of the region's guards whose symbols are bound.
void tn_emit_bound_guards(tn_emitter *e, const tn_region *region);

// Emits the guards and nodes of a region whose parameters and own symbols are bound. Result k ends
// up in blocks[k], or wherever it is if that is TN_NO_BLOCK; returns the results' addresses.
tn_register *tn_emit_region(tn_emitter *e, const tn_region *region, const uint32_t *blocks);
// Likewise for a ragged node's region, whose stage and result have these addresses.
void tn_emit_run_body(tn_emitter *e, const tn_region *body, tn_register stage, tn_register result);
// The block of a value that the memory plan has no place for.
uint32_t tn_block_of(tn_emitter *e, const tn_value *value);
tn_register tn_emit_reserve(tn_emitter *e, uint32_t block, const tn_dim *bytes);
// Returns the copy's address.
tn_register tn_emit_copy(tn_emitter *e, uint32_t block, const tn_value *value);
tn_register tn_emit_load(tn_emitter *e, const tn_value *scalar);

// ---- Unwanted outputs (wanted.c)

// Code that runs only if one of a set of outputs is wanted.
typedef struct tn_span {
  uint64_t outputs;
  int jump, mark;
} tn_span;

uint64_t tn_set_of_output(const tn_graph *graph, int k);
// The set that needs each node of the main region.
const uint64_t *tn_find_served_outputs(tn_emitter *e);
// Ends the span unless it is for the same set, and starts the next. TN_ALL_OUTPUTS always runs.
void tn_serve_outputs(tn_emitter *e, tn_span *span, uint64_t outputs);

// ---- Concats in place (growth.c)

// Whether the node, or one within it, puts a part before the one that stays in place.
bool tn_grows_in_front(const tn_node *node);
void tn_emit_growth(tn_emitter *e, const tn_node *concat);

// ---- Caches (kv_cache.c)

// Before any code is emitted.
void tn_describe_caches(tn_program *program, const tn_graph *graph);
// Gives their addresses to the caches that the node is the first to use.
void tn_open_caches(tn_emitter *e, const tn_node *node);

// ---- Nodes (calls.c, extern.c, control.c, ragged.c)

// These three find their results' addresses set. The first returns the call's site.
uint32_t tn_emit_kernel_call(tn_emitter *e, const tn_node *node);
void tn_emit_builtin_call(tn_emitter *e, const tn_node *node);
void tn_emit_extern_call(tn_emitter *e, const tn_node *node);
// A C function words its own failures, and its site's one message says whose they are.
uint32_t tn_add_function_site(tn_emitter *e, const tn_node *node, uint64_t entry, const char *name);

void tn_emit_observation(tn_emitter *e, const tn_value *value);

void tn_emit_if(tn_emitter *e, const tn_node *node);
void tn_emit_loop(tn_emitter *e, const tn_node *node);
// It finds its result's address set.
void tn_emit_ragged(tn_emitter *e, const tn_node *node, tn_register workspace);

#endif
