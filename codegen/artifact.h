// codegen/artifact.h: a program and its machine code as the bytes of a .tenon file.
#ifndef TENON_CODEGEN_ARTIFACT_H
#define TENON_CODEGEN_ARTIFACT_H

#include "codegen/llvm.h"
#include "codegen/program.h"

// Weights stay where the graph has them until they are written.
typedef struct tn_artifact {
  tn_text head;  // Everything before the weights.
  const tn_program *program;
  uint64_t size;
} tn_artifact;

// Lives in the program's arena.
tn_artifact tn_artifact_build(const tn_program *program, const tn_image *image,
                              tn_target_id target);

typedef void tn_sink(void *state, const void *bytes, size_t size);

// Hands every byte to `sink`, in order.
void tn_artifact_write(const tn_artifact *artifact, tn_sink *sink, void *state);
// Under a temporary name, which is renamed. Raises TN_IO_ERROR.
void tn_artifact_save(const tn_artifact *artifact, const char *path);

// ---- What lets a profiler read the file as ELF (artifact_elf.c)

// The content of the symbols section, which will lie at `offset`.
tn_text tn_elf_tables(const tn_program *program, const tn_image *image, uint64_t offset,
                      uint64_t image_offset, uint64_t strings_offset);
// Fills the file's first TN_HEADER_OFFSET bytes.
void tn_elf_headers(char *file, const tn_section *image, const tn_section *symbols);

#endif
