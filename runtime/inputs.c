// runtime/inputs.c: binding tensors, and giving the program its inputs. Type and rank are checked
// here, and extents by the bytecode.
#include "runtime/inputs.h"

#include <string.h>

static const char *part_name(const tenon_context *context, int part) {
  return tn_model_string(context->model, context->model->inputs.items[part].name);
}

tenon_status tn_start_binding(tenon_context *context, int index, tn_kind kind, int *part,
                              tenon_error *error) {
  static const char *const kinds[] = {"tensor", "sequence", "map", "sequence of maps"};
  if (!context) return TN_FAIL(error, TENON_INVALID_ARGUMENT, "the context is NULL");
  const tenon_port *port = tenon_model_input(context->model, index);
  if (!port) return TN_FAIL(error, TENON_INVALID_ARGUMENT, "the model has no input %d", index);
  tenon_unbind(context, index);
  if (kind != port->type.kind)
    return TN_FAIL(error, TENON_INVALID_ARGUMENT,
                   "input '%s': this is a %s, but the model takes a %s", tenon_port_name(port),
                   kinds[kind], kinds[port->type.kind]);
  *part = port->first_part + port->type.is_optional;
  return TENON_OK;
}

tenon_status tn_check_elements(const tenon_context *context, int part, tenon_dtype dtype, int rank,
                               const int64_t *shape, const void *data, tn_tensor *tensor,
                               tenon_error *error) {
  const char *name = part_name(context, part);
  tn_dtype declared = context->model->inputs.items[part].dtype;
  int64_t bytes;
  if (dtype != (tenon_dtype)declared)
    return TN_FAIL(error, TENON_INVALID_ARGUMENT,
                   "input '%s': the element type is %s, but the model takes %s", name,
                   tn_dtype_exists(dtype) ? tn_dtype_long_name((tn_dtype)dtype) : "unknown",
                   tn_dtype_long_name(declared));
  if (rank < 0 || rank > TN_MAX_RANK)
    return TN_FAIL(error, TENON_INVALID_ARGUMENT, "input '%s': the rank is %d, but must be 0 to %d",
                   name, rank, TN_MAX_RANK);
  if (rank && !shape)
    return TN_FAIL(error, TENON_INVALID_ARGUMENT, "input '%s': the shape is NULL", name);
  if (!tn_shape_bytes(declared, rank, shape, &bytes))
    return TN_FAIL(error, TENON_INVALID_ARGUMENT,
                   "input '%s': a dimension is negative, or the size is too large", name);
  if (bytes && !data)
    return TN_FAIL(error, TENON_INVALID_ARGUMENT, "input '%s': the data is NULL", name);
  *tensor = (tn_tensor){.dtype = declared, .rank = rank, .data = (void *)data};
  for (int axis = 0; axis < rank; axis++) tensor->shape[axis] = shape[axis];
  return TENON_OK;
}

// ---- Binding one part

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

static tenon_status borrow(tenon_context *context, int part, tenon_dtype dtype, int rank,
                           const int64_t *shape, const int64_t *strides, const void *data,
                           tenon_error *error) {
  const tn_port_record *record = &context->model->inputs.items[part];
  tn_bound_input *input = &context->inputs[part];
  input->is_bound = false;
  if (dtype == (tenon_dtype)record->dtype && !tn_takes_rank(context->model, part, rank)) {
    tn_explain(error, "input '%s': the rank is %d, but the model takes rank %d",
               part_name(context, part), rank, (int)record->rank);
    return tn_has_trait(context->model, TN_ASSUMES_RANKS) ? tn_decline(context, error)
                                                          : TENON_INVALID_ARGUMENT;
  }
  TN_CHECK(tn_check_elements(context, part, dtype, rank, shape, data, &input->tensor, error));
  tn_shape_bytes(input->tensor.dtype, rank, shape, &input->bytes);
  input->source = data;
  bool is_aligned = (uintptr_t)data % (uintptr_t)tn_dtype_size((tn_dtype)dtype) == 0;
  input->needs_copy = input->bytes && (!take_strides(input, strides) || !is_aligned);
  return TENON_OK;
}

tenon_status tn_start_holding(tn_bound_input *input, int64_t bytes, tenon_error *error) {
  tn_strings_clear(&input->strings);
  TN_CHECK(tn_block_reserve(input->strings.allocator, &input->held, bytes, 0, error));
  input->source = input->held.data;
  input->needs_copy = false;
  return TENON_OK;
}

tenon_status tn_hold_string(tn_bound_input *input, int64_t position, const tenon_string *string,
                            tenon_error *error) {
  if (string->size && !string->bytes)
    return TN_FAIL(error, TENON_INVALID_ARGUMENT, "a string has a size, but its bytes are NULL");
  uint64_t *number = (uint64_t *)input->held.data + position;
  if (tn_strings_intern(&input->strings, string->bytes, string->size, number)) return TENON_OK;
  return TN_FAIL_NO_MEMORY(error);
}

static tenon_status hold_strings(tn_bound_input *input, const tenon_string *strings,
                                 tenon_error *error) {
  bool is_dense = !input->needs_copy;
  TN_CHECK(tn_start_holding(input, input->bytes, error));
  const tn_tensor *tensor = &input->tensor;
  for (int64_t k = 0, count = tn_tensor_count(tensor); k < count; k++) {
    int64_t rest = k, offset = is_dense ? k : 0;
    for (int axis = tensor->rank - 1; !is_dense && axis >= 0; rest /= tensor->shape[axis--])
      offset += rest % tensor->shape[axis] * input->strides[axis];
    TN_CHECK(tn_hold_string(input, k, strings + offset, error));
  }
  return TENON_OK;
}

tenon_status tn_bind_part(tenon_context *context, int part, const tn_tensor *tensor,
                          const tn_strings *strings, tenon_error *error) {
  tn_bound_input *input = &context->inputs[part];
  TN_CHECK(borrow(context, part, (tenon_dtype)tensor->dtype, tensor->rank, tensor->shape, NULL,
                  tensor->data, error));
  if (tensor->dtype == TN_STRING) {
    TN_CHECK(tn_start_holding(input, input->bytes, error));
    if (!tn_strings_translate(&input->strings, strings, tensor, (uint64_t *)input->held.data))
      return TN_FAIL_NO_MEMORY(error);
  }
  input->is_bound = true;
  return TENON_OK;
}

// ---- Binding an input

tenon_status tn_bind_datum(tenon_context *context, int index, const tn_datum *datum,
                           const tn_strings *strings, tenon_error *error) {
  int part;
  TN_CHECK(tn_start_binding(context, index, datum->kind, &part, error));
  for (bool more = !datum->is_absent; more; part++) {
    tn_role role = context->model->inputs.items[part].role;
    tn_tensor tensor = tn_datum_part(datum, role);
    TN_CHECK(tn_bind_part(context, part, &tensor, strings, error));
    more = tn_role_continues(role);
  }
  return TENON_OK;
}

tenon_status tenon_bind_index(tenon_context *context, int index, tenon_dtype dtype, int rank,
                              const int64_t *shape, const int64_t *strides, const void *data,
                              tenon_error *error) {
  int part;
  TN_CHECK(tn_start_binding(context, index, TN_KIND_TENSOR, &part, error));
  TN_CHECK(borrow(context, part, dtype, rank, shape, strides, data, error));
  if (dtype == TENON_STRING) TN_CHECK(hold_strings(&context->inputs[part], data, error));
  context->inputs[part].is_bound = true;
  tenon_status status = tn_anticipate_input(context, &context->inputs[part], error);
  context->inputs[part].is_bound = status == TENON_OK;
  return status;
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

void tenon_unbind(tenon_context *context, int index) {
  const tenon_port *port = tenon_model_input(context->model, index);
  for (int k = 0; port && k < port->part_count; k++)
    context->inputs[port->first_part + k].is_bound = false;
}

void tenon_unbind_all(tenon_context *context) {
  for (size_t k = 0; k < context->model->inputs.count; k++) context->inputs[k].is_bound = false;
}

// ---- Data, before a run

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

// Gives the input's strings their numbers in this run. That is slow enough to heed a cancellation.
static tenon_status translate_strings(tenon_context *context, tn_bound_input *input,
                                      tenon_error *error) {
  enum { PIECE = 4096 };
  for (int64_t at = 0, count = tn_tensor_count(&input->tensor); at < count; at += PIECE) {
    TN_CHECK(tn_unless_cancelled(context->heeded, error));
    tn_tensor piece = {.dtype = TN_STRING,
                       .rank = 1,
                       .shape = {count - at < PIECE ? count - at : PIECE},
                       .data = (uint64_t *)input->tensor.data + at};
    if (!tn_strings_translate(&context->strings, &input->strings, &piece,
                              (uint64_t *)input->copy.data + at))
      return TN_FAIL_NO_MEMORY(error);
  }
  return TENON_OK;
}

static tenon_status use_binding(tenon_context *context, tn_bound_input *input, tenon_error *error) {
  tn_tensor *tensor = &input->tensor;
  tensor->data = (void *)input->source;
  if (!input->needs_copy && tensor->dtype != TN_STRING) return TENON_OK;
  if (!input->needs_copy && context->strings.count == 0)
    return tn_strings_copy(&context->strings, &input->strings) ? TENON_OK
                                                               : TN_FAIL_NO_MEMORY(error);
  TN_CHECK(tn_block_reserve(&context->allocator, &input->copy, input->bytes, 0, error));
  if (input->needs_copy) {
    densify(input, 0, input->source, input->copy.data);
  } else {
    TN_CHECK(translate_strings(context, input, error));
  }
  tensor->data = input->copy.data;
  return TENON_OK;
}

tenon_status tn_read_bindings(tenon_context *context, tenon_error *error) {
  for (size_t k = 0; k < context->model->inputs.count; k++)
    if (context->inputs[k].is_bound) TN_CHECK(use_binding(context, &context->inputs[k], error));
  return TENON_OK;
}

// ---- Shapes, before a run or a plan

bool tn_repeats_last_run(const tenon_context *context) {
  bool repeats = !context->model->follows_data && !tn_check_is_due(context);
  for (size_t k = 0; repeats && k < context->model->inputs.count; k++) {
    const tn_bound_input *input = &context->inputs[k];
    repeats =
        input->is_bound && input->tensor.dtype != TN_STRING && input->tensor.rank == input->rank;
    for (int axis = 0; axis < input->tensor.rank; axis++)
      repeats &= input->tensor.shape[axis] == input->extents[axis];
  }
  return repeats;
}

static void set_extents(tenon_context *context, int part, int rank, const int64_t *shape) {
  int64_t *extents = context->inputs[part].extents;
  context->inputs[part].rank = rank;
  for (int axis = 0; axis < rank; axis++) {
    if (extents[axis] == shape[axis]) continue;
    extents[axis] = shape[axis];
    context->shapes_number++;
  }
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

static tenon_status stand_in(tenon_context *context, const tenon_port *port, int part,
                             tenon_error *error) {
  const tn_port_record *record = &context->model->inputs.items[part];
  tn_tensor *tensor = &context->inputs[part].tensor;
  if (port->kv_cache) return tn_prepare_past(tn_kv_cache_for(context, port), error);
  if (!port->type.is_optional) return use_fallback(context->model, record, tensor, error);
  // An optional is present if its value is bound.
  const tn_bound_input *last = &context->inputs[port->first_part + port->part_count - 1];
  tn_datum optional = port->type;
  optional.is_absent = record->role != TN_ROLE_PRESENCE || !last->is_bound;
  *tensor = tn_datum_part(&optional, record->role);
  return TENON_OK;
}

static tenon_status take_shape(tenon_context *context, const tenon_port *port, tenon_error *error) {
  for (int part = port->first_part; part < port->first_part + port->part_count; part++) {
    if (!context->inputs[part].is_bound) TN_CHECK(stand_in(context, port, part, error));
    const tn_tensor *tensor = &context->inputs[part].tensor;
    set_extents(context, part, tensor->rank, tensor->shape);
  }
  return TENON_OK;
}

static tenon_status assume_shape(tenon_context *context, const tenon_port *port,
                                 const int64_t *shape, tenon_error *error) {
  int64_t bytes;
  if (port->part_count != 1)
    return TN_FAIL(error, TENON_INVALID_ARGUMENT,
                   "input '%s' is not a plain tensor: bind it, and give NULL as its shape",
                   tenon_port_name(port));
  if (!tn_shape_bytes(port->record->dtype, (int)port->record->rank, shape, &bytes))
    return TN_FAIL(error, TENON_INVALID_ARGUMENT,
                   "input '%s': a dimension is negative, or the size is too large",
                   tenon_port_name(port));
  set_extents(context, port->first_part, (int)port->record->rank, shape);
  return TENON_OK;
}

// The pasts come last, since an empty one takes its extents from the other inputs.
tenon_status tn_shape_inputs(tenon_context *context, const int64_t *const *assumed,
                             tenon_error *error) {
  for (int pasts = 0; pasts < 2; pasts++) {
    for (int k = 0; k < context->model->input_count; k++) {
      const tenon_port *port = &context->model->ports[k];
      if ((port->kv_cache != NULL) != pasts) continue;
      TN_CHECK(assumed && assumed[k] ? assume_shape(context, port, assumed[k], error)
                                     : take_shape(context, port, error));
    }
  }
  return TENON_OK;
}
