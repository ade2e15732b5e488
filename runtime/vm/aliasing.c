// runtime/vm/aliasing.c: where outputs are written, and keeping a run from writing what it reads.
//
// An input that lies in one of the context's outputs keeps that memory, and the run writes to a
// spare. An input that overlaps the caller's buffer for an output is copied first.
#include "runtime/context.h"

static const char *output_name(const tenon_context *context, size_t part) {
  return tn_model_string(context->model, context->model->outputs.items[part].name);
}

// The answer is rough for a strided input, which is copied anyway before anything is written.
static bool is_at_risk(const tn_bound_input *input, const tn_block *output) {
  return input->is_bound && tn_block_overlaps(output, input->source, (size_t)input->bytes);
}

// With a fixed workspace, what a run would allocate for this pair is allocated on binding.
static tenon_status anticipate(tenon_context *context, tn_bound_input *input, size_t output,
                               tenon_error *error) {
  if (!is_at_risk(input, &context->blocks[output])) return TENON_OK;
  if (context->blocks[output].is_borrowed)
    return tn_block_reserve(&context->allocator, &input->copy, input->bytes, 0, error);
  tn_output *own = &context->outputs[output];
  return tn_block_reserve(&context->allocator, &own->spare, own->most_bytes, 0, error);
}

tenon_status tn_anticipate_input(tenon_context *context, tn_bound_input *input,
                                 tenon_error *error) {
  if (!context->model->demands.carve_entry) return TENON_OK;
  if (input->needs_copy)
    TN_CHECK(tn_block_reserve(&context->allocator, &input->copy, input->bytes, 0, error));
  for (size_t k = 0; k < context->model->outputs.count; k++)
    TN_CHECK(anticipate(context, input, k, error));
  return TENON_OK;
}

tenon_status tenon_bind_output(tenon_context *context, int index, void *buffer, size_t size,
                               tenon_error *error) {
  if (!context) return TN_FAIL(error, TENON_INVALID_ARGUMENT, "the context is NULL");
  const tenon_port *port = tenon_model_output(context->model, index);
  if (!port) return TN_FAIL(error, TENON_INVALID_ARGUMENT, "the model has no output %d", index);
  size_t part = (size_t)port->first_part;
  if (port->part_count != 1 || port->record->dtype == TN_STRING)
    return TN_FAIL(error, TENON_INVALID_ARGUMENT,
                   "output '%s' is not a tensor of numbers, and so takes no buffer",
                   output_name(context, part));
  if (buffer && tn_is_cached_in_place(port))
    return TN_FAIL(error, TENON_INVALID_ARGUMENT,
                   "output '%s' stays in the context as a cache, and so takes no buffer",
                   output_name(context, part));
  if ((uintptr_t)buffer % (uintptr_t)tn_dtype_size(port->record->dtype))
    return TN_FAIL(error, TENON_INVALID_ARGUMENT,
                   "output '%s': the buffer is not aligned for its elements",
                   output_name(context, part));

  tn_block *block = &context->blocks[part], *parked = &context->outputs[part].parked;
  if (!block->is_borrowed) *parked = *block;
  *block = buffer ? (tn_block){buffer, size, .is_borrowed = true} : *parked;
  if (!buffer) *parked = (tn_block){0};
  for (size_t k = 0; context->model->demands.carve_entry && k < context->model->inputs.count; k++)
    TN_CHECK(anticipate(context, &context->inputs[k], part, error));
  return TENON_OK;
}

static tenon_status check_buffer_is_alone(const tenon_context *context, size_t output,
                                          tenon_error *error) {
  const tn_block *buffer = &context->blocks[output];
  for (size_t k = 0; k < context->model->outputs.count; k++)
    if (k != output && tn_block_overlaps(&context->blocks[k], buffer->data, buffer->capacity))
      return TN_FAIL(error, TENON_INVALID_ARGUMENT, "the buffers of outputs '%s' and '%s' overlap",
                     output_name(context, output), output_name(context, k));
  return TENON_OK;
}

static tenon_status copy_aside(tenon_context *context, tn_bound_input *input, tenon_error *error) {
  if (input->tensor.data != input->source) return TENON_OK;
  TN_CHECK(tn_block_reserve(&context->allocator, &input->copy, input->bytes, 0, error));
  input->tensor.data = memcpy(input->copy.data, input->source, (size_t)input->bytes);
  return TENON_OK;
}

tenon_status tn_shelter_inputs(tenon_context *context, tenon_error *error) {
  const tenon_model *model = context->model;
  for (size_t output = 0; output < model->outputs.count; output++) {
    tn_block *block = &context->blocks[output];
    if (block->is_borrowed) TN_CHECK(check_buffer_is_alone(context, output, error));
    for (size_t k = 0; k < model->inputs.count; k++) {
      if (!is_at_risk(&context->inputs[k], block)) continue;
      if (!block->is_borrowed) {
        tn_block_swap(block, &context->outputs[output].spare);
        break;
      }
      TN_CHECK(copy_aside(context, &context->inputs[k], error));
    }
  }
  return TENON_OK;
}
