// codegen/codegen.c: the steps from a graph to each kind of output.
#include "codegen/codegen.h"

#include <string.h>

#include "codegen/artifact.h"

static tn_program *compile_program(tn_arena *arena, tn_graph *graph,
                                   const tn_codegen_options *options) {
  tn_lowering_options lowering = {.target = &options->target, .plain = options->level == 0};
  return tn_program_compile(arena, graph, &lowering);
}

static tn_artifact compile_artifact(tn_arena *arena, tn_graph *graph,
                                    const tn_codegen_options *options) {
  const tn_program *program = compile_program(arena, graph, options);
  tn_image image = {0};
  if (program->kernels.count)
    image =
        tn_llvm_compile(arena, &options->target, program->kernels.items, program->kernels.count);
  return tn_artifact_build(program, &image, (tn_target_id)options->target.x86_level);
}

void tn_codegen_to_file(tn_graph *graph, const tn_codegen_options *options, const char *path) {
  tn_arena *scratch = tn_arena_child(graph->arena);
  tn_artifact artifact = compile_artifact(scratch, graph, options);
  tn_artifact_save(&artifact, path);
  tn_arena_destroy(scratch);
}

static void write_to_memory(void *state, const void *bytes, size_t size) {
  char **cursor = (char **)state;
  memcpy(*cursor, bytes, size);
  *cursor += size;
}

const void *tn_codegen_to_memory(tn_graph *graph, const tn_codegen_options *options, size_t *size) {
  tn_arena *scratch = tn_arena_child(graph->arena);
  tn_artifact artifact = compile_artifact(scratch, graph, options);
  char *bytes = tn_arena_alloc(graph->arena, 1, artifact.size + TN_ALIGNMENT);
  bytes += -(uintptr_t)bytes % TN_ALIGNMENT;
  char *cursor = bytes;
  tn_artifact_write(&artifact, write_to_memory, (void *)&cursor);
  tn_arena_destroy(scratch);
  *size = artifact.size;
  return bytes;
}

void tn_codegen_to_text(tn_graph *graph, const tn_codegen_options *options, tn_listing listing,
                        tn_text *text) {
  tn_arena *scratch = tn_arena_child(graph->arena);
  const tn_program *program = compile_program(scratch, graph, options);
  if (listing == TN_LISTING_BYTECODE) {
    tn_program_print(text, program);
  } else if (listing == TN_LISTING_LOOPS) {
    for (int k = 0; k < program->kernels.count; k++)
      tn_kernel_print(text, program->kernels.items[k]);
  } else {
    tn_llvm_print(text, &options->target, program->kernels.items, program->kernels.count,
                  listing == TN_LISTING_ASM);
  }
  tn_arena_destroy(scratch);
}
