#include "driver/driver.h"

#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/overwrite.h"
#include "codegen/codegen.h"
#include "codegen/object.h"
#include "ir/graph_text.h"
#include "ir/workload.h"
#include "passes/passes.h"

typedef struct job {
  const char *model;
  const tn_compile_options *options;
  void (*deliver)(const struct job *job);
  const char *path;  // What `deliver` writes to: a file,
  tn_text *text;     // or memory.
  tn_emit_kind emit;
  const char *name;    // Of an object,
  const char *header;  // and the path of its header.

  tn_arena *arena;
  tn_graph *graph;
  tn_codegen_options codegen;
} job;

// Not through tn_read_file(), since this does not make the header an input.
static bool is_our_header(const char *path) {
  char start[sizeof TN_HEADER_BANNER] = {0};
  FILE *file = fopen(path, "rbe");
  if (!file) return false;
  bool is_ours = fgets(start, sizeof start, file) && strcmp(start, TN_HEADER_BANNER) == 0;
  fclose(file);
  return is_ours;
}

void tn_reserve_output(tn_arena *arena, const char *path) {
  if (tn_declare_output(arena, path) && tn_has_suffix(path, ".h") && !is_our_header(path))
    tn_raise(tn_arena_diag(arena), TN_INVALID,
             "the output would replace the header %s, which Tenon did not write", path);
}

static void reserve_outputs(job *j) {
  if (j->path) tn_reserve_output(j->arena, j->path);
  if (!j->path || !j->name) return;
  if (!tn_has_suffix(j->path, ".o"))
    tn_raise(tn_arena_diag(j->arena), TN_INVALID, "an object's name ends in .o, and '%s' does not",
             j->path);
  j->header = tn_arena_format(j->arena, "%.*sh", (int)strlen(j->path) - 1, j->path);
  tn_reserve_output(j->arena, j->header);
}

typedef struct parsing {
  tn_arena *arena;
  tn_text source;
  tn_graph *graph;
} parsing;

static void parse(void *argument) {
  parsing *p = argument;
  p->graph = tn_graph_parse(p->arena, tn_text_string(&p->source), p->source.size);
}

static tn_graph *read_graph(tn_arena *arena, const char *model, const tn_import_options *options) {
  tn_diag *diag = tn_arena_diag(arena);
  if (tn_has_suffix(model, ".tenon"))
    tn_raise(diag, TN_INVALID, "%s: this is compiled already; give the ONNX model", model);
  if (!tn_has_suffix(model, ".tir")) return tn_import_onnx(arena, model, options);

  if (options->bound_count)
    tn_raise(diag, TN_INVALID, "%s: text IR states its own ranges; leave out --dim", model);
  if (options->setting_count || options->freezes_defaults || options->flushes_subnormals)
    tn_raise(diag, TN_INVALID,
             "%s: --shape, --const, --freeze-defaults and --flush-subnormals need an ONNX model",
             model);
  if (options->kv_caches.count)
    tn_raise(diag, TN_INVALID, "%s: text IR states its own appends; leave out --cache", model);
  if (options->custom.declarations.count)
    tn_raise(diag, TN_INVALID, "%s: text IR states its own calls; leave out --operators", model);
  parsing p = {.arena = arena, .source = tn_read_file(arena, model)};
  if (tn_try(diag, parse, &p) != TN_OK)
    tn_raise(diag, diag->status, "%s: %s", model, diag->message);
  p.graph->libraries = options->custom.libraries;
  return p.graph;
}

tn_graph *tn_load_graph(tn_arena *arena, const char *model, const tn_import_options *options) {
  tn_graph *graph = read_graph(arena, model, options);
  if (options->rounds_products) tn_round_products(graph);
  return graph;
}

static void apply_tuning(tn_target *target, const tn_compile_options *options, tn_diag *diag) {
  if (!options->tune) return;
  tn_target tune = tn_target_named(options->tune, diag);
  tn_target_tune(target, &tune);
}

tn_target tn_choose_target(const tn_compile_options *options, tn_diag *diag) {
  tn_target target = tn_target_named(options->target ? options->target : "native", diag);
  apply_tuning(&target, options, diag);
  return target;
}

tn_codegen_options tn_choose_targets(tn_arena *arena, const tn_compile_options *options) {
  tn_targets all = tn_targets_named(arena, options->target ? options->target : "native");
  for (int k = 0; k < all.count; k++) apply_tuning(&all.items[k], options, tn_arena_diag(arena));
  return (tn_codegen_options){all.items[0], options->level,
                              .more_targets = {.items = all.items + 1, .count = all.count - 1}};
}

static void report(const tn_compile_options *options, const char *stage, double fraction) {
  if (options->report_progress) options->report_progress(NULL, stage, fraction);
}

// Reading the model and making its code each count as a few passes.
static void announce_pass(void *options, const tn_pass *pass) {
  enum { BEFORE = 2, AFTER = 6 };
  int count = 0;
  while (tn_pipeline[count].name) count++;
  report(options, pass->name, (double)(BEFORE + (pass - tn_pipeline)) / (BEFORE + count + AFTER));
}

tn_target_traits tn_traits_of_targets(tn_arena *arena, const tn_compile_options *options) {
  tn_codegen_options chosen = tn_choose_targets(arena, options);
  tn_target_traits traits = {0};
  for (int k = -1; k < chosen.more_targets.count; k++) {
    const tn_target *target = k < 0 ? &chosen.target : &chosen.more_targets.items[k];
    traits.dots_bytes |= target->dots_bytes;
    traits.has_narrow_tiles |= target->vector_bytes < TN_PANEL_WIDTH * (int)sizeof(float);
  }
  return traits;
}

void tn_optimize(tn_graph *graph, const tn_compile_options *options) {
  tn_run_pipeline(&(tn_pass_context){.graph = graph,
                                     .level = options->level,
                                     .verify = options->verify,
                                     .traits = tn_traits_of_targets(graph->arena, options),
                                     .announce = announce_pass,
                                     .state = (void *)options});
  report(options, "kernels", 0.75);
}

static void optimize_and_deliver(void *argument) {
  job *j = argument;
  j->graph->summary = tn_summarize(j->graph, j->options->level);
  tn_optimize(j->graph, j->options);
  for (int level = 0; j->codegen.shadows && level < j->options->level; level++)
    tn_run_pipeline(&(tn_pass_context){.graph = j->codegen.shadows[level], .level = level});
  j->deliver(j);
}

static void compile(void *argument) {
  job *j = argument;
  tn_diag *diag = tn_arena_diag(j->arena);
  reserve_outputs(j);
  tn_declare_input(diag, j->model);
  int level = j->options->level;
  if (level < 0 || level > TN_MAX_LEVEL)
    tn_raise(diag, TN_INVALID, "there is no level %d; they go from 0 to %d", level, TN_MAX_LEVEL);
  j->codegen = tn_choose_targets(j->arena, j->options);
  report(j->options, "reading", 0);
  j->graph = tn_load_graph(j->arena, j->model, &j->options->import);
  if (tn_has_suffix(j->model, ".tir")) tn_graph_complete_guards(j->graph);
  j->graph->ranges_fix_memory = j->path != NULL;
  if (j->options->checked) {
    if (level == 0)
      tn_raise(diag, TN_INVALID, "--checked compares with lower levels, and -O0 has none");
    tn_graph **shadows = TN_NEW_ARRAY(j->arena, tn_graph *, level);
    for (int k = 0; k < level; k++)
      shadows[k] = tn_load_graph(j->arena, j->model, &j->options->import);
    j->codegen.shadows = shadows;
  }
  if (tn_try(diag, optimize_and_deliver, j) != TN_OK)
    tn_raise(diag, diag->status, "%s: %s", j->model, diag->message);
}

static tn_status run_job(job j, tn_diag *diag) {
  j.arena = tn_arena_create(diag);
  if (!j.arena) return diag->status;
  tn_status status = tn_try(diag, compile, &j);
  tn_arena_destroy(j.arena);
  return status;
}

static void deliver_file(const job *j) {
  tn_codegen_to_file(j->graph, &j->codegen, j->path);
}

static void deliver_object(const job *j) {
  tn_codegen_to_object(j->graph, &j->codegen, j->name, j->path, j->header);
}

static void deliver_memory(const job *j) {
  size_t size;
  const void *bytes = tn_codegen_to_memory(j->graph, &j->codegen, &size);
  tn_text_append(j->text, bytes, size);
}

static void deliver_text(const job *j) {
  static const tn_listing listings[] = {
      [TN_EMIT_LOOPS] = TN_LISTING_LOOPS,
      [TN_EMIT_LLVM] = TN_LISTING_LLVM,
      [TN_EMIT_ASM] = TN_LISTING_ASM,
      [TN_EMIT_BYTECODE] = TN_LISTING_BYTECODE,
  };
  if (j->emit == TN_EMIT_GRAPH) {
    tn_graph_print(j->text, j->graph, &(tn_print_options){.elide_weights = true});
  } else {
    tn_codegen_to_text(j->graph, &j->codegen, listings[j->emit], j->text);
  }
}

tn_status tn_compile_to_file(const char *model, const tn_compile_options *options,
                             const char *output, tn_diag *diag) {
  return run_job((job){model, options, deliver_file, .path = output}, diag);
}

tn_status tn_compile_to_object(const char *model, const tn_compile_options *options,
                               const char *name, const char *output, tn_diag *diag) {
  return run_job((job){model, options, deliver_object, .path = output, .name = name}, diag);
}

tn_status tn_compile_to_memory(const char *model, const tn_compile_options *options,
                               tn_text *artifact, tn_diag *diag) {
  return run_job((job){model, options, deliver_memory, .text = artifact}, diag);
}

tn_status tn_compile_to_text(const char *model, const tn_compile_options *options,
                             tn_emit_kind emit, tn_text *text, tn_diag *diag) {
  return run_job((job){model, options, deliver_text, .text = text, .emit = emit}, diag);
}
