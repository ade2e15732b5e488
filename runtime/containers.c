// runtime/containers.c: binding sequences and maps, which are copied into the parts that the
// program takes.
#include <string.h>

#include "runtime/inputs.h"

// Gives a part room for a tensor of this type.
static tenon_status hold(tn_bound_input *input, const tn_tensor *type, tenon_error *error) {
  if (!tn_shape_bytes(type->dtype, type->rank, type->shape, &input->bytes))
    return TN_FAIL_NO_MEMORY(error);
  input->tensor = *type;
  return tn_start_holding(input, input->bytes, error);
}

// Copies the caller's dense elements into a part that is held, from `offset` on.
static tenon_status fill(tn_bound_input *input, int64_t offset, int64_t count, const void *data,
                         tenon_error *error) {
  if (input->tensor.dtype == TN_STRING) {
    for (int64_t k = 0; k < count; k++)
      TN_CHECK(tn_hold_string(input, offset + k, (const tenon_string *)data + k, error));
  } else if (count) {
    int64_t size = tn_dtype_size(input->tensor.dtype);
    memcpy(input->held.data + (offset * size), data, (size_t)(count * size));
  }
  return TENON_OK;
}

tenon_status tenon_bind_sequence(tenon_context *context, int index, tenon_dtype dtype,
                                 int64_t length, const int *ranks, const int64_t *const *shapes,
                                 const void *const *data, tenon_error *error) {
  int part;
  TN_CHECK(tn_start_binding(context, index, TN_KIND_SEQUENCE, &part, error));
  if (length < 0 || (length && (!ranks || !shapes || !data)))
    return TN_FAIL(error, TENON_INVALID_ARGUMENT,
                   "input '%s': the length is negative, or a list is NULL",
                   tenon_port_name(tenon_model_input(context->model, index)));
  tn_tensor all, element;
  TN_CHECK(tn_check_elements(context, part, dtype, 1, &(int64_t){0}, NULL, &all, error));

  tn_bound_input *elements = &context->inputs[part], *table = elements + 1;
  TN_CHECK(hold(table, &(tn_tensor){TN_I64, 2, .shape = {length, TN_ROW_WIDTH}}, error));
  int64_t(*rows)[TN_ROW_WIDTH] = (void *)table->held.data;
  for (int64_t k = 0; k < length; k++) {
    TN_CHECK(
        tn_check_elements(context, part, dtype, ranks[k], shapes[k], data[k], &element, error));
    tn_describe_element(rows[k], all.shape[0], &element);
    if (__builtin_add_overflow(all.shape[0], rows[k][TN_ROW_SIZE], &all.shape[0]))
      return TN_FAIL_NO_MEMORY(error);
  }
  TN_CHECK(hold(elements, &all, error));
  for (int64_t k = 0; k < length; k++)
    TN_CHECK(fill(elements, rows[k][TN_ROW_OFFSET], rows[k][TN_ROW_SIZE], data[k], error));
  elements->is_bound = table->is_bound = true;
  return TENON_OK;
}

static tenon_status hold_vector(tenon_context *context, int part, tenon_dtype dtype, int64_t length,
                                const void *data, tenon_error *error) {
  tn_tensor vector;
  TN_CHECK(tn_check_elements(context, part, dtype, 1, &length, data, &vector, error));
  TN_CHECK(hold(&context->inputs[part], &vector, error));
  return fill(&context->inputs[part], 0, length, data, error);
}

tenon_status tenon_bind_map(tenon_context *context, int index, int64_t length,
                            tenon_dtype key_dtype, const void *keys, tenon_dtype dtype,
                            const void *values, tenon_error *error) {
  int part;
  TN_CHECK(tn_start_binding(context, index, TN_KIND_MAP, &part, error));
  TN_CHECK(hold_vector(context, part, key_dtype, length, keys, error));
  TN_CHECK(hold_vector(context, part + 1, dtype, length, values, error));
  context->inputs[part].is_bound = context->inputs[part + 1].is_bound = true;
  return TENON_OK;
}
