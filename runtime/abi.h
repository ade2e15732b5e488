// runtime/abi.h: the .tenon format, on which the compiler and the runtime agree.
//
//   ELF headers | tn_file_header | tn_section... | checksum of all that | the sections' bytes
//
// The ELF headers are there for profilers; the loader only checksums them. Numbers are
// little-endian, checksums are XXH3's 64-bit hash, and a string is an offset into the strings
// section. No number or record here ever changes, and lists grow only at their ends.
// docs/artifact.md has more, and names the parts of base/ that belong to the format too.
#ifndef TENON_RUNTIME_ABI_H
#define TENON_RUNTIME_ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/system/cpu.h"

#define TN_MAGIC "TENON\r\n\x1a"

enum {
  TN_FORMAT_VERSION = 1,
  TN_HEADER_OFFSET = 128,
  TN_ALIGNMENT = 64,    // Of sections, of each weight and of workspace.
  TN_PAGE_SIZE = 4096,  // The alignment of images and of the weights section.
  TN_HUGE_PAGE_SIZE = 2 << 20,
  TN_FORMAT_MAX_RANK = 12,
  TN_MAX_SHADOWS = 3,
  TN_KV_CACHE_PANEL = 16,
};

// ---- The container

typedef struct tn_file_header {
  char magic[8];
  uint32_t version;
  uint32_t section_count;
  uint64_t file_size;
} tn_file_header;

// A loader skips a tag that it does not know, and a section for a target that it has not taken.
// Each target has its own of all but the weights, the symbols, the shadows and the summary.
typedef enum tn_section_tag {
  TN_SECTION_STRINGS = 1,  // Each ends in a NUL, and the first is empty.
  TN_SECTION_INPUTS,       // tn_port_record...
  TN_SECTION_OUTPUTS,      // tn_port_record...
  TN_SECTION_METADATA,     // tn_property_record...
  TN_SECTION_WEIGHTS,
  TN_SECTION_FRAME,      // tn_frame_record
  TN_SECTION_CONSTANTS,  // tn_constant_record...
  TN_SECTION_SITES,      // tn_site_record...
  TN_SECTION_BYTECODE,   // uint32_t...
  TN_SECTION_IMAGE,      // Position-independent machine code.
  TN_SECTION_SYMBOLS,    // ELF's section and symbol tables.
  TN_SECTION_TEXTS,      // What string elements stand for, from 1 on: a uint64_t size, then bytes.
  // Of `compile --checked`: for each lower level in order, a whole artifact that starts at a
  // multiple of TN_ALIGNMENT. Its weights section is empty, and this file's serves.
  TN_SECTION_SHADOWS,
  TN_SECTION_SUMMARY,    // For `tenon inspect`: lines of a word and a formula. A run needs none.
  TN_SECTION_KV_CACHES,  // tn_kv_cache_record...; a file may lack it.
  TN_SECTION_TRAITS,     // A uint64_t of the bits below; a file may lack it.
  // uint32_t...: the messages of the guards that check an assumption. A file may lack it.
  TN_SECTION_ASSUMPTIONS,
  TN_SECTION_TAG_END
} tn_section_tag;

// What a runtime may use to save work, or to give advice.
enum {
  TN_NEVER_COMPARES_STRINGS = 1 << 0,  // So equal texts need not have equal numbers.
  TN_ASSUMES_RANKS = 1 << 1,           // The model would take some input at another rank too.
};

// A target may have more programs than its first: other specializations of the model, which a run
// tries in order. Each has its own strings, inputs, outputs, frame, constants, sites, bytecode and
// assumptions, whose target has the program's number, from 1 on, in its upper half.
enum { TN_MAX_PROGRAMS = 64 };
static inline uint32_t tn_program_target(uint32_t target, int number) {
  return target | (uint32_t)number << 16;
}

typedef struct tn_section {
  uint32_t tag;
  uint32_t target;
  uint64_t offset;
  uint64_t size;
  uint64_t checksum;
} tn_section;

// ---- The signature

typedef struct tn_port_record {
  uint32_t name;
  uint32_t dtype;
  uint32_t rank;
  uint16_t has_fallback;
  uint16_t role;  // A tn_role: a value that is not a tensor takes several records.
  int64_t extents[TN_FORMAT_MAX_RANK];        // -1 where symbolic,
  uint32_t extent_names[TN_FORMAT_MAX_RANK];  // and then this is the name or formula.
  uint64_t fallback_offset;                   // In the weights.
  int64_t fallback_shape[TN_FORMAT_MAX_RANK];
} tn_port_record;

// Whether they differ only as two programs' ports may: in their shapes.
static inline bool tn_ports_are_akin(const tn_port_record *a, const tn_port_record *b,
                                     size_t count) {
  for (size_t k = 0; k < count; k++)
    if (a[k].dtype != b[k].dtype || a[k].role != b[k].role || (a[k].role && a[k].rank != b[k].rank))
      return false;
  return true;
}

typedef struct tn_property_record {
  uint32_t key;
  uint32_t value;
} tn_property_record;

// A past and its present. If their kind is in place, both lie in the output's block, row-major,
// with room along `axis` for a multiple of TN_KV_CACHE_PANEL positions. Where the last two fields
// differ, those axes are stored after the others, as
// [column / TN_KV_CACHE_PANEL, depth, column % TN_KV_CACHE_PANEL].
typedef struct tn_kv_cache_record {
  uint32_t input;
  uint32_t output;
  int16_t axis;   // -1 for a state that has none.
  uint16_t kind;  // A tn_cache_kind.
  uint32_t depth_axis;
  uint32_t column_axis;
} tn_kv_cache_record;

// ---- The program

// Registers hold an int64_t or an address. Blocks are memory that a context keeps from run to
// run, and output k lies in block k. A run starts at position 0 of the bytecode.
typedef struct tn_frame_record {
  uint32_t register_count;
  uint32_t block_count;
  uint32_t plan_entry;      // Where the code starts that only works out sizes,
  uint32_t carve_entry;     // and that which lays out a fixed workspace; 0 where there is none.
  int64_t workspace_bytes;  // Of a fixed workspace,
  int64_t scratch_bytes;    // and what that needs more for each thread.
} tn_frame_record;

// Programs share a context's blocks, so the workspace is fixed only if it is in each of them.
static inline void tn_add_demands(tn_frame_record *all, const tn_frame_record *frame) {
  if (frame->block_count > all->block_count) all->block_count = frame->block_count;
  if (frame->workspace_bytes > all->workspace_bytes) all->workspace_bytes = frame->workspace_bytes;
  if (frame->scratch_bytes > all->scratch_bytes) all->scratch_bytes = frame->scratch_bytes;
  if (!frame->carve_entry) all->carve_entry = 0;
}

// A register that is set before the first run, and that no instruction writes.
typedef struct tn_constant_record {
  uint32_t target;
  uint32_t is_weight;  // The register holds the address of that offset in the weights.
  int64_t value;
} tn_constant_record;

// The entry of a site that calls the custom function of its name.
#define TN_EXTERN_ENTRY UINT64_MAX

// A place that calls a kernel, a builtin or a custom function.
typedef struct tn_site_record {
  uint64_t entry;  // A kernel's offset in the image, or a builtin's number.
  uint32_t name;
  uint32_t nodes;   // The ONNX nodes that it computes.
  uint32_t faults;  // The first of `fault_count` messages that follow one another.
  uint32_t fault_count;
} tn_site_record;

// Runs the tasks in [first_task, end_task). Returns 0, or a fault's number, counted from 1.
// `scratch` is the calling thread's alone, starts at a multiple of 64, and holds anything.
typedef int32_t (*tn_kernel_function)(const int64_t *arguments, int64_t first_task,
                                      int64_t end_task, void *scratch);

// An instruction is a word that holds `opcode | operand count << 8`, then a word an operand.
// Operands are: w a register that is written, r one that is read, * any number of those,
// b a block, j the position of an instruction, s a string, i an input, o an output, a an axis,
// t an element type, k a kernel's site, u a builtin's site, x a custom function's, c a KV cache.
//
// X(id, name, operands), numbered from 0.
#define TN_OPCODES(X)                                                                              \
  X(RETURN, "return", "")                                                                          \
  X(JUMP, "jump", "j")                                                                             \
  X(JUMP_UNLESS, "jump_unless", "rj")                                                              \
  X(GUARD, "guard", "rs*") /* Fails on 0. Each {} takes the next register; {{ is {. */             \
  X(MOVE, "move", "wr")                                                                            \
  X(ADD, "add", "wrr") /* These three fail on overflow. */                                         \
  X(SUB, "sub", "wrr")                                                                             \
  X(MUL, "mul", "wrr")                                                                             \
  X(DIV, "div", "wrr") /* Rounds down; x / 0 is 0. */                                              \
  X(MOD, "mod", "wrr") /* What div leaves. */                                                      \
  X(MIN, "min", "wrr")                                                                             \
  X(MAX, "max", "wrr")                                                                             \
  X(EQ, "eq", "wrr")                                                                               \
  X(LE, "le", "wrr")                                                                               \
  X(BROADCAST, "broadcast", "wrr") /* The second where the first is 1, else the first. */          \
  X(MIX, "mix", "wrr")             /* tn_random_mix() */                                           \
  X(SEED, "seed", "w")                                                                             \
  X(CALL_NUMBER, "call_number", "w")                                                               \
  X(INPUT, "input", "wi")                                                                          \
  X(EXTENT, "extent", "wia")                                                                       \
  X(OUTPUT, "output", "or*")   /* Address, extents. */                                             \
  X(RESERVE, "reserve", "wbr") /* The address of at least that many bytes. */                      \
  X(GROW, "grow", "wbrr")      /* Likewise, and keeps the last operand's count of bytes. */        \
  X(SWAP, "swap", "bb")                                                                            \
  X(COPY, "copy", "rrr")   /* To, from, bytes. */                                                  \
  X(LOAD, "load", "wrt")   /* A bool or a signed integer. */                                       \
  X(STORE, "store", "rr")  /* Address, int64_t. */                                                 \
  X(CALL, "call", "krrr*") /* Tasks, estimated cycles, scratch bytes, arguments. */                \
  /* The number of inputs; then type, rank, address and extents of each input and result. */       \
  X(BUILTIN, "builtin", "ur*")                                                                     \
  X(PROFILING, "profiling", "w")                                                                   \
  /* For the profile: one call's operations, bytes, bytes of weights, and bytes that are live. */  \
  X(COST, "cost", "krrrr")                                                                         \
  /* Shows a value to the checker: its number, type, rank, address and extents. In no file. */     \
  X(OBSERVE, "observe", "r*")                                                                      \
  X(SHAPES, "shapes", "w")    /* A number above 0 that changes with the inputs' extents. */        \
  X(REFRESH, "refresh", "rj") /* Jumps unless the register holds that number. */                   \
  X(CARVE, "carve", "br")     /* The most bytes that the block will need. */                       \
  X(PLAN, "plan", "rr")       /* Bytes of workspace, and more for each thread; or -1. */           \
  X(EXTERN, "extern", "xrr*") /* The words of base/c_call.h. */                                    \
  /* Address, room in panels; then the positions that are kept, needed, and worth allocating. */   \
  X(KV_CACHE, "cache", "wwcrrr")                                                                   \
  X(WANTED, "wanted", "wr") /* Whether the caller wants any of that set of outputs. */             \
  /* As `call`, and the first word of a thread's scratch memory is 0 until that thread sets it. */ \
  X(CALL_RESUMING, "call_resuming", "krrr*")                                                       \
  /* As `cache`, for a run that replaces the positions from the one up to the other. */            \
  X(KV_CACHE_PART, "cache_part", "wwcrr")                                                          \
  /* Likewise for all of them: the positions that are worth allocating, and the new extents. */    \
  X(KV_CACHE_ANEW, "cache_anew", "wwcr*")

#define TN_ALL_OUTPUTS UINT64_MAX
static inline uint64_t tn_output_bit(int part) {
  return UINT64_C(1) << part % 64;
}

typedef enum tn_opcode {
#define TN_OPCODE(id, name, operands) TN_VM_##id,
  TN_OPCODES(TN_OPCODE)
#undef TN_OPCODE
      TN_VM_OPCODE_COUNT
} tn_opcode;

enum { TN_OPCODE_BITS = 8, TN_MAX_OPERANDS = (1 << 24) - 1 };

static inline uint32_t tn_word_opcode(uint32_t word) {
  return word & ((1U << TN_OPCODE_BITS) - 1);
}

static inline uint32_t tn_word_operand_count(uint32_t word) {
  return word >> TN_OPCODE_BITS;
}

#endif
