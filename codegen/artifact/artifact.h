// codegen/artifact/artifact.h: programs and their machine code as the bytes of a .tenon file.
#ifndef TENON_CODEGEN_ARTIFACT_H
#define TENON_CODEGEN_ARTIFACT_H

#include "codegen/artifact/elf.h"
#include "codegen/bytecode/program.h"
#include "codegen/llvm/compile.h"

// The model as one target runs it.
typedef struct tn_variant {
  tn_target_id target;
  tn_program *program;
  tn_image image;
} tn_variant;

// Weights stay where the graph has them until they are written.
typedef struct tn_artifact {
  tn_text head;  // Everything before the weights.
  const tn_variant *variants;
  int variant_count;
  uint64_t *image_offsets;  // By variant.
  uint64_t size;
} tn_artifact;

// The programs share a weight store, and the first has the shadows. The artifact lives in that
// one's arena.
tn_artifact tn_artifact_build(const tn_variant *variants, int count);

typedef void tn_sink(void *state, const void *bytes, size_t size);
typedef void tn_source(const void *subject, tn_sink *sink, void *state);

void tn_write_zeros(tn_sink *sink, void *state, uint64_t size);
// Hands every byte to `sink`, in order.
void tn_artifact_write(const tn_artifact *artifact, tn_sink *sink, void *state);

// These write all or nothing, as base/system/output.h does. They raise TN_IO_ERROR.
void tn_save(tn_arena *arena, const char *path, tn_source *source, const void *subject);
void tn_artifact_save(const tn_artifact *artifact, const char *path);

// ---- What lets a profiler read the file as ELF (elf.c)

// Fills the first TN_HEADER_OFFSET bytes, and returns the symbols section, to lie at `offset`.
tn_text tn_artifact_describe(tn_artifact *artifact, uint64_t offset);
// Adds a local symbol for each kernel, whose value is its offset in the artifact.
void tn_artifact_name_kernels(const tn_artifact *artifact, tn_elf_tables *tables, int section);

#endif
