// runtime/context.c: a context's life, its settings, and one run from the outside.
#include "runtime/context.h"

#include <sys/random.h>

#include "base/random.h"
#include "runtime/options.h"
#include "runtime/threads/forks.h"
#include "runtime/threads/thread.h"

enum { DEFAULT_CHECK_INTERVAL = 100 };

// Where the system refuses, the time and the address still differ between contexts.
static uint64_t fresh_seed(const tenon_context *context) {
  uint64_t seed;
  if (getrandom(&seed, sizeof seed, GRND_NONBLOCK) == (ssize_t)sizeof seed) return seed;
  return tn_random_mix((uint64_t)tn_nanoseconds(), (uintptr_t)context);
}

void tn_draw_seed(tenon_context *context) {
  context->seed = fresh_seed(context);
  context->seed_generation = tn_process_generation();
}

static void load_constants(tenon_context *context, const tenon_model *program) {
  for (size_t k = 0; k < program->constants.count; k++) {
    const tn_constant_record *constant = &program->constants.items[k];
    context->all_registers[program->first_register + constant->target] =
        constant->is_weight ? (intptr_t)(program->weights.items + constant->value)
                            : constant->value;
  }
}

static tenon_status allocate_tables(tenon_context *context, tenon_error *error) {
  const tenon_model *model = context->model;
  const tn_frame_record *frame = &model->demands;
  const tn_allocator *allocator = &context->allocator;
  context->inputs = tn_allocate(allocator, model->inputs.count, sizeof *context->inputs);
  context->outputs = tn_allocate(allocator, model->outputs.count, sizeof *context->outputs);
  context->results = tn_allocate(allocator, model->outputs.count, sizeof *context->results);
  context->all_registers =
      tn_allocate(allocator, frame->register_count, sizeof *context->all_registers);
  context->arguments = tn_allocate(allocator, model->most_operands, sizeof *context->arguments);
  context->blocks = tn_allocate(allocator, frame->block_count, sizeof *context->blocks);
  context->kv_caches = tn_allocate(allocator, model->kv_caches.count, sizeof *context->kv_caches);
  if (!context->kv_caches || !context->inputs || !context->outputs || !context->results ||
      !context->all_registers || !context->arguments || !context->blocks)
    return TN_FAIL_NO_MEMORY(error);

  context->strings = (tn_strings){.base = &model->texts,
                                  .allocator = allocator,
                                  .allows_repeats = tn_has_trait(model, TN_NEVER_COMPARES_STRINGS)};
  for (size_t k = 0; k < model->inputs.count; k++) context->inputs[k].strings = context->strings;
  for (size_t k = 0; k < model->kv_caches.count; k++)
    context->kv_caches[k] = (tn_kv_cache){.context = context, .record = &model->kv_caches.items[k]};
  for (size_t k = 0; k < model->outputs.count; k++)
    context->outputs[k].tensor.dtype = model->outputs.items[k].dtype;
  return TENON_OK;
}

static tenon_status take_pool(tenon_context *context, const tenon_context_options *options,
                              tenon_error *error) {
  if (options->pool && options->threads)
    return TN_FAIL(error, TENON_INVALID_ARGUMENT,
                   "give a context a pool or a thread count, not both");
  context->pool = options->pool;
  context->owns_pool = !options->pool;
  if (context->owns_pool) {
    TN_CHECK(tn_pool_create(options->threads, &context->allocator, &context->pool, error));
    // Starting a thread allocates, which a run with a fixed workspace must not.
    if (context->model->demands.carve_entry) tn_pool_start_workers(context->pool);
  }
  context->threads = tn_pool_threads(context->pool);
  return TENON_OK;
}

static tenon_status initialize(tenon_context *context, const tenon_context_options *options,
                               tenon_error *error) {
  const tenon_model *model = context->model;
  TN_CHECK(allocate_tables(context, error));
  for (int k = 0; k < model->program_count; k++)
    load_constants(context, tn_model_program(model, k));
  tn_select_program(context, 0);
  context->shapes_number = 1;
  context->heeded = &context->stopping;
  if (model->draws_numbers && !tn_watch_forks()) return TN_FAIL_NO_MEMORY(error);
  tn_draw_seed(context);
  if (model->shadow_count) context->checking.interval = DEFAULT_CHECK_INTERVAL;
  TN_CHECK(take_pool(context, options, error));
  if (options->workspace)
    TN_CHECK(tn_borrow_workspace(context, options->workspace, options->workspace_bytes, error));
  return tn_prepare_workspace(context, error);
}

tenon_status tenon_context_create(const tenon_model *model, const tenon_context_options *options,
                                  tenon_context **context, tenon_error *error) {
  if (context) *context = NULL;
  if (!model || !context)
    return TN_FAIL(error, TENON_INVALID_ARGUMENT, "cannot create a context: an argument is NULL");
  tenon_context_options chosen = {0};
  tn_allocator allocator = model->allocator;
  TN_CHECK(tn_read_options(options, &chosen, sizeof chosen, error));
  TN_CHECK(tn_read_allocator(chosen.allocator, &allocator, error));
  tenon_context *created = tn_allocate(&allocator, 1, sizeof *created);
  if (!created) return TN_FAIL_NO_MEMORY(error);
  created->model = model;
  created->allocator = allocator;
  tenon_status status = initialize(created, &chosen, error);
  if (status != TENON_OK) {
    tenon_context_destroy(created);
    return status;
  }
  *context = created;
  return TENON_OK;
}

void tn_visit_blocks(tenon_context *context, void (*visit)(tn_block *, void *), void *state) {
  const tenon_model *model = context->model;
  for (size_t k = 0; context->inputs && k < model->inputs.count; k++) {
    visit(&context->inputs[k].copy, state);
    visit(&context->inputs[k].held, state);
  }
  for (size_t k = 0; context->outputs && k < model->outputs.count; k++) {
    visit(&context->outputs[k].spare, state);
    visit(&context->outputs[k].parked, state);
    visit(&context->outputs[k].views, state);
  }
  for (int k = 0; context->results && k < model->output_count; k++)
    visit(&context->results[k].elements, state);
  for (size_t k = 0; context->blocks && k < model->demands.block_count; k++)
    visit(&context->blocks[k], state);
  for (size_t k = 0; context->kv_caches && k < model->kv_caches.count; k++)
    visit(&context->kv_caches[k].carried, state);
  visit(&context->scratch, state);
  visit(&context->fixed, state);
}

static void release_block(tn_block *block, void *allocator) {
  tn_block_release(allocator, block);
}

void tenon_context_destroy(tenon_context *context) {
  if (!context) return;
  const tn_allocator *allocator = &context->allocator;
  if (context->owns_pool) tenon_pool_destroy(context->pool);
  tn_visit_blocks(context, release_block, &context->allocator);
  for (size_t k = 0; context->inputs && k < context->model->inputs.count; k++)
    tn_strings_release(&context->inputs[k].strings);
  tn_strings_release(&context->strings);
  void *tables[] = {context->inputs,        context->outputs,   context->results,
                    context->all_registers, context->arguments, context->blocks,
                    context->profile,       context->functions, context->kv_caches};
  for (size_t k = 0; k < sizeof tables / sizeof *tables; k++) tn_release(allocator, tables[k]);
  tn_release(allocator, context);
}

// ---- Settings

void tenon_context_set_cancelled(tenon_context *context, int cancelled) {
  atomic_store(&context->cancelled, cancelled != 0);
  if (cancelled) atomic_store(&context->stopping, true);
}

int tenon_context_threads(const tenon_context *context) {
  return context->threads;
}

void tenon_context_set_seed(tenon_context *context, uint64_t seed) {
  context->seed = seed;
  context->seed_generation = 0;
  context->call_number = 0;
}

void tn_observe(tenon_context *context, tn_observer *observer, void *state) {
  context->observer = observer;
  context->observer_state = state;
}

tenon_status tn_profile_start(tenon_context *context, tenon_error *error) {
  const tenon_model *model = context->model;
  if (!context->profile)
    context->profile = tn_allocate(&context->allocator, model->site_count, sizeof(tn_site_profile));
  if (!context->profile) return TN_FAIL_NO_MEMORY(error);
  for (int number = 0; number < model->program_count; number++) {
    const tenon_model *program = tn_model_program(model, number);
    for (size_t k = 0; k < program->sites.count; k++)
      context->profile[program->first_site + k] = (tn_site_profile){
          .kernel = tn_model_string(program, program->sites.items[k].name),
          .nodes = tn_model_string(program, program->sites.items[k].nodes),
      };
  }
  return TENON_OK;
}

void tn_profile_stop(tenon_context *context) {
  tn_release(&context->allocator, context->profile);
  context->profile = NULL;
  context->listener = NULL;
}

void tn_profile_listen(tenon_context *context, tn_call_listener *listener, void *state) {
  context->listener = listener;
  context->listener_state = state;
}

const tn_site_profile *tn_profile_sites(const tenon_context *context, int *count) {
  *count = context->profile ? (int)context->model->site_count : 0;
  return context->profile;
}

// ---- Running

// Clears before it looks, so that a cancellation at that very moment is not lost.
static tenon_status begin_run(tenon_context *context, tenon_error *error) {
  if (atomic_load(&context->stopping)) atomic_store(&context->stopping, false);
  return atomic_load(&context->cancelled) ? TN_FAIL_CANCELLED(error) : TENON_OK;
}

tenon_status tenon_run(tenon_context *context, tenon_error *error) {
  if (!context) return TN_FAIL(error, TENON_INVALID_ARGUMENT, "the context is NULL");
  context->has_outputs = context->was_declined = false;
  context->checking.status = TENON_OK;
  TN_CHECK(begin_run(context, error));
  // Forked children would otherwise all draw the same numbers.
  if (context->seed_generation && context->seed_generation != tn_process_generation())
    tn_draw_seed(context);
  tn_strings_clear(&context->strings);
  TN_CHECK(tn_shape_inputs(context, NULL, error));
  TN_CHECK(tn_read_bindings(context, error));
  TN_CHECK(tn_prepare_workspace(context, error));
  TN_CHECK(tn_read_pasts(context, tn_check_is_due(context), error));
  TN_CHECK(tn_shelter_inputs(context, error));

  tn_float_mode mode = tn_float_mode_reset();
  tenon_status status = tn_dispatch(context, false, error);
  context->call_number++;
  if (status == TENON_OK) status = tn_collect_results(context, error);
  if (status == TENON_OK) status = tn_commit_kv_caches(context, error);
  context->has_outputs = status == TENON_OK;
  if (status == TENON_OK) tn_check_run(context);
  tn_float_mode_restore(mode);
  return status;
}
