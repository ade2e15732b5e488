// codegen/codegen.c: the steps from a graph to each kind of output.
#include "codegen/codegen.h"

#include <string.h>

#include "codegen/artifact.h"

static tn_program *compile_program(tn_arena *arena, tn_graph *graph, tn_weight_store *store,
                                   const tn_codegen_options *options) {
  tn_lowering_options lowering = {&options->target, options->level == 0, options->observed};
  return tn_program_compile(arena, graph, store, &lowering);
}

static tn_artifact link_program(const tn_program *program, const tn_codegen_options *options) {
  const tn_target *target = &options->target;
  tn_image image = {0};
  if (program->kernels.count)
    image = tn_llvm_compile(program->arena, target, program->kernels.items, program->kernels.count,
                            options->cache);
  return tn_artifact_build(program, &image, (tn_target_id)target->x86_level);
}

static tn_artifact compile_artifact(tn_arena *arena, tn_graph *graph,
                                    const tn_codegen_options *options) {
  tn_program *program = compile_program(arena, graph, NULL, options);
  program->shadows.arena = arena;
  for (int level = 0; options->shadows && level < options->level; level++) {
    tn_program *shadow = compile_program(arena, options->shadows[level], program->store,
                                         &(tn_codegen_options){options->target, .level = level});
    shadow->is_shadow = true;
    // It ends where its empty weights would start, and so at a multiple of the alignment.
    tn_text file = link_program(shadow, options).head;
    tn_text_append(&program->shadows, file.bytes, file.size);
  }
  return link_program(program, options);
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
  const tn_program *program = compile_program(scratch, graph, NULL, options);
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

const char *tn_schedule_name(tn_arena *arena, const tn_node *node,
                             const tn_codegen_options *options) {
  if (tn_node_kind(node) == TN_CONTROL) return tn_ops[node->op].name;
  const tn_region *region = tn_node_result(node)->region;
  int facts = tn_region_enter(region);
  const char *name =
      tn_lower(arena, &(tn_lowering_options){&options->target, .plain = options->level == 0}, node)
          .kernel->name;
  tn_dims_forget(region->graph->dims, facts);
  return tn_arena_format(arena, "%.*s", (int)strcspn(name, "_"), name);
}
