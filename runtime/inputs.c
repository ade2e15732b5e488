// runtime/inputs.c: binding inputs. Type and rank are checked here, and extents by the bytecode.
#include <string.h>

#include "runtime/context.h"

static tenon_status check_type(const tenon_port *port, tenon_dtype dtype, int rank,
                               tenon_error *error) {
  const char *name = tenon_port_name(port);
  if (dtype != tenon_port_dtype(port))
    return TN_FAIL(error, TENON_INVALID_ARGUMENT,
                   "input '%s': the element type is %s, but the model takes %s", name,
                   tn_dtype_exists(dtype) ? tn_dtype_long_name((tn_dtype)dtype) : "unknown",
                   tn_dtype_long_name(port->record->dtype));
  if (rank != tenon_port_rank(port))
    return TN_FAIL(error, TENON_INVALID_ARGUMENT,
                   "input '%s': the rank is %d, but the model takes rank %d", name, rank,
                   tenon_port_rank(port));
  return TENON_OK;
}

// For a tensor with elements. Sets the input's strides, and returns whether they are dense.
static bool take_strides(tn_bound_input *input, const int64_t *strides) {
  bool is_dense = true;
  int64_t dense = 1;
  for (int axis = input->tensor.rank - 1; axis >= 0; axis--) {
    int64_t extent = input->tensor.shape[axis];
    input->strides[axis] = strides && extent > 1 ? strides[axis] : dense;
    is_dense &= input->strides[axis] == dense;
    dense *= extent;
  }
  return is_dense;
}

tenon_status tenon_bind_index(tenon_context *context, int index, tenon_dtype dtype, int rank,
                              const int64_t *shape, const int64_t *strides, const void *data,
                              tenon_error *error) {
  if (!context) return TN_FAIL(error, TENON_INVALID_ARGUMENT, "the context is NULL");
  const tenon_port *port = tenon_model_input(context->model, index);
  if (!port) return TN_FAIL(error, TENON_INVALID_ARGUMENT, "the model has no input %d", index);
  const char *name = tenon_port_name(port);
  tn_bound_input *input = &context->inputs[index];
  input->is_bound = false;

  TN_CHECK(check_type(port, dtype, rank, error));
  if (rank && !shape)
    return TN_FAIL(error, TENON_INVALID_ARGUMENT, "input '%s': the shape is NULL", name);
  if (!tn_shape_bytes((tn_dtype)dtype, rank, shape, &input->bytes))
    return TN_FAIL(error, TENON_INVALID_ARGUMENT,
                   "input '%s': a dimension is negative, or the size is too large", name);
  if (input->bytes && !data)
    return TN_FAIL(error, TENON_INVALID_ARGUMENT, "input '%s': the data is NULL", name);

  input->tensor = (tn_tensor){.dtype = (tn_dtype)dtype, .rank = rank};
  for (int axis = 0; axis < rank; axis++) input->tensor.shape[axis] = shape[axis];
  input->source = data;
  bool is_aligned = (uintptr_t)data % (uintptr_t)tn_dtype_size((tn_dtype)dtype) == 0;
  input->needs_copy = input->bytes && (!take_strides(input, strides) || !is_aligned);
  input->is_bound = true;
  return TENON_OK;
}

tenon_status tenon_bind(tenon_context *context, const char *name, tenon_dtype dtype, int rank,
                        const int64_t *shape, const int64_t *strides, const void *data,
                        tenon_error *error) {
  if (!context || !name)
    return TN_FAIL(error, TENON_INVALID_ARGUMENT, "the context or the input's name is NULL");
  int index = tenon_model_find_input(context->model, name);
  if (index < 0) return TN_FAIL(error, TENON_INVALID_ARGUMENT, "the model has no input '%s'", name);
  return tenon_bind_index(context, index, dtype, rank, shape, strides, data, error);
}

void tenon_unbind_all(tenon_context *context) {
  for (size_t k = 0; k < context->model->inputs.count; k++) context->inputs[k].is_bound = false;
}

// Copies the part of the input that starts at `from` and spans the axes from `axis` on. Returns
// the end of what it wrote.
static char *densify(const tn_bound_input *input, int axis, const char *from, char *to) {
  const tn_tensor *tensor = &input->tensor;
  int64_t size = tn_dtype_size(tensor->dtype);
  bool is_dense_row = axis == tensor->rank - 1 && input->strides[axis] == 1;
  if (axis == tensor->rank || is_dense_row) {
    if (is_dense_row) size *= tensor->shape[axis];
    memcpy(to, from, (size_t)size);
    return to + size;
  }
  for (int64_t k = 0; k < tensor->shape[axis]; k++)
    to = densify(input, axis + 1, from + (k * input->strides[axis] * size), to);
  return to;
}

static tenon_status use_fallback(const tenon_model *model, const tn_port_record *port,
                                 tn_tensor *tensor, tenon_error *error) {
  if (!port->has_fallback)
    return TN_FAIL(error, TENON_INVALID_ARGUMENT, "input '%s' is missing",
                   tn_model_string(model, port->name));
  tensor->dtype = port->dtype;
  tensor->rank = (int)port->rank;
  memcpy(tensor->shape, port->fallback_shape, sizeof tensor->shape);
  tensor->data = (void *)(model->weights.items + port->fallback_offset);
  return TENON_OK;
}

tenon_status tn_prepare_inputs(tenon_context *context, tenon_error *error) {
  const tenon_model *model = context->model;
  for (size_t k = 0; k < model->inputs.count; k++) {
    tn_bound_input *input = &context->inputs[k];
    if (!input->is_bound) {
      TN_CHECK(use_fallback(model, &model->inputs.items[k], &input->tensor, error));
    } else if (input->needs_copy) {
      TN_CHECK(tn_block_reserve(&input->copy, input->bytes, 0, error));
      densify(input, 0, input->source, input->copy.data);
      input->tensor.data = input->copy.data;
    } else {
      input->tensor.data = (void *)input->source;
    }
  }
  return TENON_OK;
}
