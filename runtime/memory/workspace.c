// runtime/memory/workspace.c: the memory for intermediate values, and asking for sizes ahead.
//
// Blocks grow as runs need them. Where every dimension is bounded, a part of the bytecode instead
// carves them out of one piece, each at its largest:
//
//   scratch for each thread | the blocks that are not outputs
#include <inttypes.h>

#include "runtime/context.h"

// -1 where it is not known, or too large.
static int64_t total_bytes(int64_t blocks, int64_t scratch, int threads) {
  int64_t total;
  if (blocks < 0 || scratch < 0 || __builtin_mul_overflow(scratch, threads, &total) ||
      __builtin_add_overflow(total, blocks, &total))
    return -1;
  return total;
}

int64_t tenon_model_workspace_bytes(const tenon_model *model, int threads) {
  const tn_frame_record *frame = &model->demands;
  if (!frame->carve_entry || threads < 0) return -1;
  return total_bytes(frame->workspace_bytes, frame->scratch_bytes,
                     threads ? threads : tn_default_threads());
}

int64_t tn_workspace_bytes(const tenon_context *context) {
  const tenon_model *model = context->model;
  size_t bytes = context->scratch.most_asked;
  for (size_t k = model->outputs.count; k < model->demands.block_count; k++)
    bytes += context->blocks[k].most_asked;
  return (int64_t)bytes;
}

// ---- A fixed workspace

tenon_status tn_borrow_workspace(tenon_context *context, void *memory, size_t size,
                                 tenon_error *error) {
  int64_t needed = tenon_model_workspace_bytes(context->model, context->threads);
  if (needed < 0)
    return TN_FAIL(error, TENON_INVALID_ARGUMENT,
                   "the model's workspace has no bound; compile it with --dim NAME=LO..HI for "
                   "every dimension");
  if ((uintptr_t)memory % TN_ALIGNMENT)
    return TN_FAIL(error, TENON_INVALID_ARGUMENT, "the workspace must start at a multiple of 64");
  if (size < (uint64_t)needed)
    return TN_FAIL(error, TENON_INVALID_ARGUMENT,
                   "the workspace has %zu bytes, but the model needs %" PRId64 " on %d threads",
                   size, needed, context->threads);
  context->fixed = (tn_block){memory, size, .is_borrowed = true};
  return TENON_OK;
}

static tenon_status carve(tenon_context *context, tn_block *block, int64_t size,
                          tenon_error *error) {
  if (size % TN_ALIGNMENT || (uint64_t)size > context->fixed.capacity - context->carved_bytes)
    return TN_FAIL_DAMAGED(error, "its blocks do not fit its workspace");
  tn_block_release(&context->allocator, block);
  *block =
      (tn_block){context->fixed.data + context->carved_bytes, (size_t)size, .is_borrowed = true};
  context->carved_bytes += (size_t)size;
  return TENON_OK;
}

static tn_kv_cache *cache_of(const tenon_context *context, uint32_t output) {
  for (size_t k = 0; k < context->model->kv_caches.count; k++)
    if (context->kv_caches[k].record->output == output) return &context->kv_caches[k];
  return NULL;
}

// A present that is not in place takes turns between two blocks, and starts as zeros in a third.
static tenon_status reserve_for_carrying(tn_kv_cache *cache, int64_t size, tenon_error *error) {
  tenon_context *context = cache->context;
  tn_block *zeros = &context->inputs[cache->record->input].copy;
  if (!zeros->data) TN_CHECK(tn_block_reserve(&context->allocator, zeros, size, 0, error));
  return tn_block_reserve(&context->allocator, &cache->carried, size, 0, error);
}

// Outputs stay outside, so that they outlast another context's run in the same workspace.
tenon_status tn_carve_block(tenon_context *context, uint32_t block, int64_t size,
                            tenon_error *error) {
  if (block >= context->model->outputs.count)
    return carve(context, &context->blocks[block], size, error);
  if (size > context->outputs[block].most_bytes) context->outputs[block].most_bytes = size;
  tn_kv_cache *cache = cache_of(context, block);
  if (cache && cache->is_held) return TENON_OK;  // Growing the block would lose its positions.
  if (cache && !tn_is_kept_in_place(cache)) TN_CHECK(reserve_for_carrying(cache, size, error));
  if (context->blocks[block].is_borrowed) return TENON_OK;
  return tn_block_reserve(&context->allocator, &context->blocks[block], size, 0, error);
}

tenon_status tn_carve_workspace(tenon_context *context, tenon_error *error) {
  const tn_frame_record *demands = &context->model->demands;
  if (!demands->carve_entry || context->carved_for == context->program) return TENON_OK;
  context->carved_for = NULL;
  context->carved_bytes = 0;
  TN_CHECK(carve(context, &context->scratch, demands->scratch_bytes * context->threads, error));
  TN_CHECK(tn_execute(context, context->program->frame.items->carve_entry, error));
  context->carved_for = context->program;
  return TENON_OK;
}

// For each program in turn, so that the outputs have room for any.
tenon_status tn_prepare_workspace(tenon_context *context, tenon_error *error) {
  if (!context->model->demands.carve_entry || context->carved_for) return TENON_OK;
  int64_t size = tenon_model_workspace_bytes(context->model, context->threads);
  if (size < 0) return TN_FAIL_NO_MEMORY(error);
  TN_CHECK(tn_block_reserve(&context->allocator, &context->fixed, size, 0, error));
  for (int number = context->model->program_count - 1; number >= 0; number--) {
    tn_select_program(context, number);
    TN_CHECK(tn_carve_workspace(context, error));
  }
  return TENON_OK;
}

void tenon_context_release_workspace(tenon_context *context) {
  const tenon_model *model = context->model;
  if (context->fixed.is_borrowed) return;
  for (size_t k = model->outputs.count; k < model->demands.block_count; k++)
    tn_block_release(&context->allocator, &context->blocks[k]);
  tn_block_release(&context->allocator, &context->scratch);
  tn_block_release(&context->allocator, &context->fixed);
  context->carved_for = NULL;
}

// ---- Sizes without a run

tenon_status tenon_plan(tenon_context *context, const int64_t *const *input_shapes,
                        int64_t *const *output_shapes, int64_t *workspace_bytes,
                        tenon_error *error) {
  if (!context) return TN_FAIL(error, TENON_INVALID_ARGUMENT, "the context is NULL");
  const tenon_model *model = context->model;
  TN_CHECK(tn_shape_inputs(context, input_shapes, error));
  TN_CHECK(tn_dispatch(context, true, error));

  for (int k = 0; output_shapes && k < model->output_count; k++) {
    const tenon_port *port = tenon_model_output(model, k);
    const tn_tensor *planned = &context->outputs[port->record - model->outputs.items].tensor;
    for (int axis = 0; output_shapes[k] && axis < tenon_port_rank(port); axis++)
      output_shapes[k][axis] = planned->shape[axis];
  }
  if (workspace_bytes)
    *workspace_bytes =
        model->demands.carve_entry
            ? tenon_model_workspace_bytes(model, context->threads)
            : total_bytes(context->planned_bytes, context->planned_scratch_bytes, context->threads);
  return TENON_OK;
}
