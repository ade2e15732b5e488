#include "driver/driver.h"

#include <stdio.h>
#include <string.h>

#include "base/system/file.h"
#include "base/system/overwrite.h"
#include "codegen/artifact/object.h"
#include "codegen/codegen.h"
#include "ir/analysis/workload.h"
#include "ir/graph/kv_cache.h"
#include "ir/text/text.h"
#include "passes/demand/wanted.h"
#include "passes/pipeline.h"
#include "passes/precision/lowering.h"
#include "plan/measured.h"

typedef struct job {
  const char *model;
  const tn_compile_options *options;
  void (*deliver)(const struct job *job);
  const char *path;  // What `deliver` writes to: a file,
  tn_text *text;     // or memory.
  bool is_listing;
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
  if (options->examples.count)
    tn_raise(diag, TN_INVALID, "%s: text IR states its own ranks; leave out --like", model);
  if (options->kv_caches.count || options->narrows_kv_caches)
    tn_raise(diag, TN_INVALID, "%s: text IR states its own appends; leave out --cache", model);
  if (options->custom.declarations.count)
    tn_raise(diag, TN_INVALID, "%s: text IR states its own calls; leave out --operators", model);
  parsing p = {.arena = arena, .source = tn_read_file(arena, model)};
  if (tn_try(diag, parse, &p) != TN_OK)
    tn_raise(diag, diag->status, "%s: %s", model, diag->message);
  p.graph->libraries = options->custom.libraries;
  return p.graph;
}

typedef struct loaded {
  tn_graph *graph;
  const tn_import_options *options;
} loaded;

static void apply_options(void *argument) {
  const loaded *l = argument;
  tn_lower_precision(l->graph, &l->options->lowering);
  if (l->options->exposes_values) return;
  for (int k = 0; k < l->options->paddings.count; k++)
    tn_declare_padding(l->graph, l->options->paddings.items[k]);
  if (l->options->kept_outputs.count) tn_keep_outputs(l->graph, l->options->kept_outputs);
}

tn_graph *tn_load_graph(tn_arena *arena, const char *model, const tn_import_options *options) {
  tn_graph *graph = read_graph(arena, model, options);
  tn_diag *diag = graph->diag;
  if (tn_try(diag, apply_options, &(loaded){graph, options}) != TN_OK)
    tn_raise(diag, diag->status, "%s: %s", model, diag->message);
  return graph;
}

static tn_target tuned(tn_target target, const tn_compile_options *options, tn_diag *diag) {
  tn_target tune = options->tune ? tn_target_named(options->tune, diag) : target;
  tn_target_tune(&target, &tune);
  return target;
}

tn_targets tn_choose_targets(tn_arena *arena, const tn_compile_options *options) {
  tn_targets all = tn_targets_named(arena, options->target ? options->target : "native");
  for (int k = 0; k < all.count; k++)
    all.items[k] = tuned(all.items[k], options, tn_arena_diag(arena));
  return all;
}

tn_codegen_options tn_prepare_codegen(tn_graph *graph, tn_target target,
                                      const tn_compile_options *options) {
  tn_planner *planner = tn_planner_create(graph, target.machine, options->plan);
  if (options->notes) tn_start_noting(planner, options->notes);
  return (tn_codegen_options){target, options->level, planner, .cache = options->cache};
}

static void report(const tn_compile_options *options, const char *stage, double fraction) {
  if (options->report_progress) options->report_progress(NULL, stage, fraction);
}

static const double SHARE_BEFORE_KERNELS = 0.75;

typedef struct announcer {
  const tn_compile_options *options;
  int done;
  int count;
} announcer;

// Reading the model counts as a few passes.
static void announce_pass(void *state, const tn_pass *pass) {
  enum { BEFORE = 2 };
  announcer *a = state;
  report(a->options, pass->name, SHARE_BEFORE_KERNELS * (BEFORE + a->done++) / (BEFORE + a->count));
}

void tn_optimize(tn_planner *planner, const tn_compile_options *options) {
  tn_pipeline pipeline =
      tn_pipeline_at_level(planner->graph->arena, options->pipeline, options->level);
  tn_run_pipeline(&(tn_pass_context){.graph = planner->graph,
                                     .level = options->level,
                                     .verify = options->verify,
                                     .planner = planner,
                                     .announce = announce_pass,
                                     .state = &(announcer){options, 0, pipeline.passes.count},
                                     .pipeline = &pipeline});
  report(options, "kernels", SHARE_BEFORE_KERNELS);
}

typedef struct specializing {
  const tn_compile_options *options;
  tn_graph *graph;
  tn_codegen_options *first;
} specializing;

static void add_specialization(void *argument) {
  const specializing *s = argument;
  tn_import_options import = s->options->import;
  import.lowering.is_for_part = true;
  apply_options(&(loaded){s->graph, &import});
  tn_adopt_cache_layouts(s->graph, s->first->planner->graph);
  tn_codegen_options *own = TN_NEW(s->graph->arena, tn_codegen_options);
  *own = tn_prepare_codegen(s->graph, s->first->target, s->options);
  tn_optimize(own->planner, s->options);
  TN_PUSH(s->graph->arena, s->first->specializations, (tn_target_build){s->graph, own});
}

// Listings and measurements are of the first specialization. One that an option does not fit is
// left out.
static void specialize_and_optimize(const job *j, tn_codegen_options *codegen,
                                    tn_compile_options options) {
  tn_graph *first = codegen->planner->graph;
  tn_graphs others =
      j->is_listing || options.notes ? (tn_graphs){0} : tn_import_specializations(first);
  tn_optimize(codegen->planner, &options);
  options.report_progress = NULL;
  for (int k = 0; k < others.count; k++) {
    others.items[k]->ranges_fix_memory = first->ranges_fix_memory;
    tn_is_accepted(first->diag, add_specialization,
                   &(specializing){&options, others.items[k], codegen});
  }
}

static void optimize_for_target(const job *j, tn_codegen_options *codegen) {
  tn_graph *graph = codegen->planner->graph;
  graph->summary = tn_summarize(graph, codegen->level);
  specialize_and_optimize(j, codegen, *j->options);
  for (int level = 0; codegen->shadows && level < codegen->level; level++)
    specialize_and_optimize(j, codegen->shadows[level].options,
                            (tn_compile_options){level, .import = j->options->import});
}

static void optimize_and_deliver(void *argument) {
  job *j = argument;
  if (j->emit == TN_EMIT_PLAN) {
    j->codegen.planner->log = j->text;
    tn_print_sizes(j->text, j->codegen.planner);
  }
  optimize_for_target(j, &j->codegen);
  for (int k = 0; k < j->codegen.more_targets.count; k++)
    optimize_for_target(j, j->codegen.more_targets.items[k].options);
  // A wish may be for a kernel, and must be refused before anything is written.
  if (j->codegen.planner->wishes.count && j->emit != TN_EMIT_PLAN) {
    tn_codegen_to_program(j->graph, &j->codegen);
    tn_planner_finish(j->codegen.planner);
  }
  j->deliver(j);
  tn_planner_finish(j->codegen.planner);
}

static tn_codegen_options load_for_target(const job *j, tn_target target) {
  tn_graph *graph = tn_load_graph(j->arena, j->model, &j->options->import);
  if (tn_has_suffix(j->model, ".tir")) tn_graph_complete_guards(graph);
  graph->ranges_fix_memory = j->path != NULL;
  tn_codegen_options codegen = tn_prepare_codegen(graph, target, j->options);
  if (!j->options->checked) return codegen;
  tn_target_build *shadows = TN_NEW_ARRAY(j->arena, tn_target_build, codegen.level);
  for (int level = 0; level < codegen.level; level++) {
    tn_graph *shadow = tn_load_graph(j->arena, j->model, &j->options->import);
    shadows[level] = (tn_target_build){shadow, TN_NEW(j->arena, tn_codegen_options)};
    *shadows[level].options =
        tn_prepare_codegen(shadow, target, &(tn_compile_options){.level = level});
  }
  codegen.shadows = shadows;
  return codegen;
}

static void compile(void *argument) {
  job *j = argument;
  tn_diag *diag = tn_arena_diag(j->arena);
  reserve_outputs(j);
  tn_declare_input(diag, j->model);
  int level = j->options->level;
  if (level < 0 || level > TN_MAX_LEVEL)
    tn_raise(diag, TN_INVALID, "there is no level %d; they go from 0 to %d", level, TN_MAX_LEVEL);
  if (j->options->checked && level == 0)
    tn_raise(diag, TN_INVALID, "--checked compares with lower levels, and -O0 has none");
  tn_targets targets = tn_choose_targets(j->arena, j->options);
  report(j->options, "reading", 0);
  j->codegen = load_for_target(j, targets.items[0]);
  j->graph = j->codegen.planner->graph;
  for (int k = 1; k < targets.count; k++) {
    tn_codegen_options *other = TN_NEW(j->arena, tn_codegen_options);
    *other = load_for_target(j, targets.items[k]);
    TN_PUSH(j->arena, j->codegen.more_targets, (tn_target_build){other->planner->graph, other});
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
      [TN_EMIT_PLAN] = TN_LISTING_PLAN,         [TN_EMIT_LOOPS] = TN_LISTING_LOOPS,
      [TN_EMIT_LLVM] = TN_LISTING_LLVM,         [TN_EMIT_ASM] = TN_LISTING_ASM,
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
  return run_job(
      (job){model, options, deliver_text, .text = text, .is_listing = true, .emit = emit}, diag);
}
