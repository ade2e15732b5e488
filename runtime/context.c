// runtime/context.c: a context's life, its settings, and one run from the outside.
#include "runtime/context.h"

#include <stdlib.h>
#include <sys/random.h>

#include "base/random.h"
#include "runtime/thread.h"

enum { DEFAULT_CHECK_INTERVAL = 100 };

// Where the system refuses, the time and the address still differ between contexts.
static uint64_t fresh_seed(const tenon_context *context) {
  uint64_t seed;
  if (getrandom(&seed, sizeof seed, GRND_NONBLOCK) == (ssize_t)sizeof seed) return seed;
  return tn_random_mix((uint64_t)tn_nanoseconds(), (uintptr_t)context);
}

static void load_constants(tenon_context *context) {
  const tenon_model *model = context->model;
  for (size_t k = 0; k < model->constants.count; k++) {
    const tn_constant_record *constant = &model->constants.items[k];
    context->registers[constant->target] =
        constant->is_weight ? (intptr_t)(model->weights.items + constant->value) : constant->value;
  }
}

static tenon_status initialize(tenon_context *context, tenon_error *error) {
  const tenon_model *model = context->model;
  const tn_frame_record *frame = model->frame.items;
  // One more of each, because calloc() may answer an empty request with NULL.
  context->inputs = calloc(model->inputs.count + 1, sizeof *context->inputs);
  context->outputs = calloc(model->outputs.count + 1, sizeof *context->outputs);
  context->results = calloc(model->outputs.count + 1, sizeof *context->results);
  context->registers = calloc((size_t)frame->register_count + 1, sizeof *context->registers);
  context->arguments = calloc((size_t)model->most_operands + 1, sizeof *context->arguments);
  context->blocks = calloc((size_t)frame->block_count + 1, sizeof *context->blocks);
  if (!context->inputs || !context->outputs || !context->results || !context->registers ||
      !context->arguments || !context->blocks)
    return TN_FAIL_NO_MEMORY(error);

  for (size_t k = 0; k < model->outputs.count; k++) {
    context->outputs[k].tensor.dtype = model->outputs.items[k].dtype;
    context->outputs[k].tensor.rank = (int)model->outputs.items[k].rank;
  }
  load_constants(context);
  context->strings.base = &model->texts;
  context->seed = fresh_seed(context);
  if (model->shadow_count) context->checking.interval = DEFAULT_CHECK_INTERVAL;
  return tenon_context_set_threads(context, 0, error);
}

tenon_status tenon_context_create(const tenon_model *model, tenon_context **context,
                                  tenon_error *error) {
  if (context) *context = NULL;
  if (!model || !context)
    return TN_FAIL(error, TENON_INVALID_ARGUMENT, "cannot create a context: an argument is NULL");
  tenon_context *created = calloc(1, sizeof *created);
  if (!created) return TN_FAIL_NO_MEMORY(error);
  created->model = model;
  tenon_status status = initialize(created, error);
  if (status != TENON_OK) {
    tenon_context_destroy(created);
    return status;
  }
  *context = created;
  return TENON_OK;
}

void tenon_context_destroy(tenon_context *context) {
  if (!context) return;
  const tenon_model *model = context->model;
  tn_pool_destroy(context->pool);
  for (size_t k = 0; context->inputs && k < model->inputs.count; k++) {
    tn_block_release(&context->inputs[k].copy);
    tn_block_release(&context->inputs[k].held);
    tn_strings_release(&context->inputs[k].strings);
  }
  for (size_t k = 0; context->outputs && k < model->outputs.count; k++) {
    tn_block_release(&context->outputs[k].spare);
    tn_block_release(&context->outputs[k].views);
  }
  for (int k = 0; context->results && k < model->output_count; k++)
    tn_block_release(&context->results[k].elements);
  for (size_t k = 0; context->blocks && k < model->frame.items->block_count; k++)
    tn_block_release(&context->blocks[k]);
  free(context->inputs);
  free(context->outputs);
  free(context->results);
  tn_strings_release(&context->strings);
  free(context->registers);
  free(context->arguments);
  tn_block_release(&context->scratch);
  free(context->blocks);
  free(context->profile);
  free(context);
}

// ---- Settings

tenon_status tenon_context_set_threads(tenon_context *context, int count, tenon_error *error) {
  if (!context) return TN_FAIL(error, TENON_INVALID_ARGUMENT, "the context is NULL");
  if (count < 0 || count > TN_MAX_THREADS)
    return TN_FAIL(error, TENON_INVALID_ARGUMENT, "the thread count is %d, but must be 0 to %d",
                   count, TN_MAX_THREADS);
  if (count == 0) count = tn_default_threads();
  if (count == context->threads) return TENON_OK;
  tn_pool *pool = tn_pool_create(count);
  if (!pool) return TN_FAIL_NO_MEMORY(error);
  tn_pool_destroy(context->pool);
  context->pool = pool;
  context->threads = count;
  return TENON_OK;
}

int tenon_context_threads(const tenon_context *context) {
  return context->threads;
}

void tenon_context_set_seed(tenon_context *context, uint64_t seed) {
  context->seed = seed;
  context->call_number = 0;
}

void tn_observe(tenon_context *context, tn_observer *observer, void *state) {
  context->observer = observer;
  context->observer_state = state;
}

tenon_status tn_profile_start(tenon_context *context, tenon_error *error) {
  const tenon_model *model = context->model;
  if (!context->profile) context->profile = calloc(model->sites.count + 1, sizeof(tn_site_profile));
  if (!context->profile) return TN_FAIL_NO_MEMORY(error);
  for (size_t k = 0; k < model->sites.count; k++)
    context->profile[k] = (tn_site_profile){
        .kernel = tn_model_string(model, model->sites.items[k].name),
        .nodes = tn_model_string(model, model->sites.items[k].nodes),
    };
  return TENON_OK;
}

const tn_site_profile *tn_profile_sites(const tenon_context *context, int *count) {
  *count = context->profile ? (int)context->model->sites.count : 0;
  return context->profile;
}

int64_t tn_workspace_bytes(const tenon_context *context) {
  const tenon_model *model = context->model;
  size_t bytes = context->scratch.most_asked;
  for (size_t k = model->outputs.count; k < model->frame.items->block_count; k++)
    bytes += context->blocks[k].most_asked;
  return (int64_t)bytes;
}

// ---- Running

// An output that is fed back keeps its memory, and this run writes to the spare.
static void shelter_fed_back_outputs(tenon_context *context) {
  const tenon_model *model = context->model;
  for (size_t output = 0; output < model->outputs.count; output++) {
    for (size_t k = 0; k < model->inputs.count; k++) {
      const tn_bound_input *input = &context->inputs[k];
      if (!input->is_bound || !tn_block_holds(&context->blocks[output], input->source)) continue;
      tn_block_swap(&context->blocks[output], &context->outputs[output].spare);
      break;
    }
  }
}

tenon_status tenon_run(tenon_context *context, tenon_error *error) {
  if (!context) return TN_FAIL(error, TENON_INVALID_ARGUMENT, "the context is NULL");
  context->has_outputs = false;
  context->checking.status = TENON_OK;
  tn_strings_clear(&context->strings);
  TN_CHECK(tn_prepare_inputs(context, error));
  shelter_fed_back_outputs(context);

  tn_float_mode mode = tn_float_mode_reset();
  tenon_status status = tn_execute(context, error);
  tn_float_mode_restore(mode);
  context->call_number++;
  if (status == TENON_OK) status = tn_collect_results(context, error);
  context->has_outputs = status == TENON_OK;
  if (status == TENON_OK) tn_check_run(context);
  return status;
}
