// codegen/codegen.c: the steps from a graph to each kind of output.
#include "codegen/codegen.h"

#include <string.h>

#include "base/system/output.h"
#include "codegen/artifact/object.h"
#include "ir/graph/memory_plan.h"

static tn_lowering_options lowering_for(tn_graph *graph, const tn_codegen_options *options) {
  tn_planner *planner =
      options->planner ? options->planner : tn_planner_create(graph, options->target.machine, NULL);
  return (tn_lowering_options){&options->target, planner, options->level == 0,
                               .may_pair = options->level >= 3, .observed = options->observed};
}

static tn_program *compile_program(tn_arena *arena, tn_graph *graph, tn_weight_store *store,
                                   const tn_codegen_options *options) {
  tn_lowering_options lowering = lowering_for(graph, options);
  return tn_program_compile(arena, graph, store, &lowering);
}

typedef struct addition {
  tn_program *first;
  tn_target_build build;
} addition;

static void add_specialization(void *argument) {
  const addition *a = argument;
  tn_lowering_options lowering = lowering_for(a->build.graph, a->build.options);
  tn_program_add(a->first, a->build.graph, &lowering);
}

// One that cannot be compiled leaves the others as good as they are.
static void add_specializations(tn_program *first, const tn_codegen_options *options) {
  for (int k = 0; k < options->specializations.count && k + 1 < TN_MAX_PROGRAMS; k++)
    tn_is_accepted(tn_arena_diag(first->arena), add_specialization,
                   &(addition){first, options->specializations.items[k]});
}

static int target_count(const tn_codegen_options *options) {
  return 1 + options->more_targets.count;
}

static bool uses_matrices(const tn_program *program) {
  for (int k = 0; k < program->kernels.count; k++) {
    const tn_kernel *kernel = program->kernels.items[k];
    for (int n = 0; n < kernel->instructions.count; n++)
      if (kernel->instructions.items[n].op == TN_LOOP_MATRIX_BEGIN) return true;
  }
  return false;
}

// Loading code for AMX changes the whole process, so a lone target demands it only where it is
// used.
static tn_target_id demanded(const tn_codegen_options *options, const tn_target *target,
                             const tn_program *program) {
  bool is_lone_amx = target->id == TN_TARGET_X86_64_V4_AMX && target_count(options) == 1;
  return is_lone_amx && !uses_matrices(program) ? TN_TARGET_X86_64_V4_BF16 : target->id;
}

// One for each target, of the graph itself or else of its shadow at `level`. The store keeps once
// the weights that they have in common.
static tn_variant *compile_variants(tn_arena *arena, tn_graph *graph, tn_weight_store *store,
                                    const tn_codegen_options *options, int level) {
  tn_variant *variants = TN_NEW_ARRAY(arena, tn_variant, target_count(options));
  for (int v = 0; v < target_count(options); v++) {
    tn_codegen_options own = *options;
    tn_target_build build = v ? options->more_targets.items[v - 1] : (tn_target_build){graph, &own};
    const tn_target *target = &build.options->target;
    if (level < options->level) build = build.options->shadows[level];
    tn_program *program = compile_program(arena, build.graph, store, build.options);
    add_specializations(program, build.options);
    variants[v] = (tn_variant){.target = demanded(options, target, program), .program = program};
    if (program->kernels.count)
      variants[v].image = tn_llvm_compile(arena, target, program->kernels.items,
                                          program->kernels.count, build.options->cache);
  }
  return variants;
}

static tn_artifact compile_artifact(tn_arena *arena, tn_graph *graph,
                                    const tn_codegen_options *options) {
  tn_weight_store *store = TN_NEW(arena, tn_weight_store);
  tn_variant *variants = compile_variants(arena, graph, store, options, options->level);
  tn_text *shadows = &variants->program->shadows;
  shadows->arena = arena;
  for (int level = 0; options->shadows && level < options->level; level++) {
    tn_variant *shadow = compile_variants(arena, graph, store, options, level);
    shadow->program->is_shadow = true;
    // It ends where its empty weights would start, and so at a multiple of the alignment.
    tn_text file = tn_artifact_build(shadow, target_count(options)).head;
    tn_text_append(shadows, file.bytes, file.size);
  }
  return tn_artifact_build(variants, target_count(options));
}

void tn_codegen_to_file(tn_graph *graph, const tn_codegen_options *options, const char *path) {
  tn_arena *scratch = tn_arena_child(graph->arena);
  tn_artifact artifact = compile_artifact(scratch, graph, options);
  tn_artifact_save(&artifact, path);
  tn_arena_destroy(scratch);
}

void tn_codegen_to_object(tn_graph *graph, const tn_codegen_options *options, const char *name,
                          const char *path, const char *header_path) {
  tn_check_object_name(name, graph->diag);
  for (int k = 0; k < options->more_targets.count; k++)
    if (tn_target_is_x86(options->more_targets.items[k].options->target.id) !=
        tn_target_is_x86(options->target.id))
      tn_raise(graph->diag, TN_INVALID,
               "an object is for one architecture; compile x86-64 and aarch64 apart");
  tn_arena *scratch = tn_arena_child(graph->arena);
  tn_artifact artifact = compile_artifact(scratch, graph, options);
  tn_text header = tn_object_header(graph, &artifact, name);
  // Neither is replaced unless there is room for both.
  tn_output_file *header_file = tn_output_open(scratch, header_path, header.size);
  tn_output_write(header_file, header.bytes, header.size);
  tn_output_flush(header_file);
  tn_object_save(&artifact, name, path);
  tn_output_commit(header_file);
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
  if (target_count(options) > 1)
    tn_raise(graph->diag, TN_INVALID, "a listing shows one target's code; give --target one name");
  tn_arena *scratch = tn_arena_child(graph->arena);
  const tn_program *program = compile_program(scratch, graph, NULL, options);
  if (listing == TN_LISTING_BYTECODE) {
    tn_program_print(text, program);
  } else if (listing == TN_LISTING_LOOPS) {
    for (int k = 0; k < program->kernels.count; k++)
      tn_kernel_print(text, program->kernels.items[k]);
  } else if (listing != TN_LISTING_PLAN) {
    tn_llvm_print(text, &options->target, program->kernels.items, program->kernels.count,
                  listing == TN_LISTING_ASM);
  }
  tn_arena_destroy(scratch);
}

const tn_program *tn_codegen_to_program(tn_graph *graph, const tn_codegen_options *options) {
  return compile_program(graph->arena, graph, NULL, options);
}

tn_plan_names tn_name_plans(tn_arena *arena, const tn_node *node,
                            const tn_codegen_options *options) {
  tn_plan_names names = {.schedule = tn_ops[node->op].name};
  if (tn_is_in_place(node)) return (tn_plan_names){.schedule = "in place"};
  if (tn_node_kind(node) == TN_CONTROL) return names;
  const tn_region *region = tn_node_result(node)->region;
  tn_lowering_options lowering = lowering_for(region->graph, options);
  int facts = tn_region_enter(region);
  names.plans = tn_plan_of(arena, &lowering, node, &names.schedule);
  tn_dims_forget(region->graph->dims, facts);
  return names;
}
