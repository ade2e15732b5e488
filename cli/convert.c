#include "cli/convert.h"

#include <inttypes.h>
#include <math.h>

#include "base/values/element.h"
#include "cli/terminal/terminal.h"

// The 8-bit floats are quantized, which no cast does for the user.
static bool is_plain_float(tn_dtype dtype) {
  return tn_dtype_is(dtype, TN_ANY_FLOAT) && tn_dtype_bits(dtype) >= 16;
}

static bool are_akin(tn_dtype a, tn_dtype b) {
  return (is_plain_float(a) && is_plain_float(b)) ||
         (tn_dtype_is(a, TN_INTEGER) && tn_dtype_is(b, TN_INTEGER));
}

static bool survives(const tn_tensor *from, const tn_tensor *to, int64_t k) {
  double before = tn_element_as_double(from->dtype, from->data, k);
  double after = tn_element_as_double(to->dtype, to->data, k);
  if (is_plain_float(to->dtype)) return !isfinite(before) == !isfinite(after);
  return (before < 0) == (after < 0) &&
         tn_element_as_int(from->dtype, from->data, k) == tn_element_as_int(to->dtype, to->data, k);
}

static const char *element_string(tn_arena *arena, const tn_tensor *tensor, int64_t k) {
  if (is_plain_float(tensor->dtype))
    return tn_arena_format(arena, "%g", tn_element_as_double(tensor->dtype, tensor->data, k));
  int64_t bits = tn_element_as_int(tensor->dtype, tensor->data, k);
  return tensor->dtype == TN_U64 ? tn_arena_format(arena, "%" PRIu64, (uint64_t)bits)
                                 : tn_arena_format(arena, "%" PRId64, bits);
}

static _Noreturn void refuse(tn_arena *arena, const tn_input *input, int64_t k) {
  const tn_tensor *given = &input->value->data;
  const char *place = "";
  int64_t rest = k;
  for (int axis = given->rank - 1; axis >= 0; rest /= given->shape[axis--])
    place = tn_arena_format(arena, "[%" PRId64 "]%s", rest % given->shape[axis], place);
  tn_raise(tn_arena_diag(arena), TN_INVALID, "input '%s'%s%s: %s is no %s", input->name,
           *place ? " at " : "", place, element_string(arena, given, k),
           tn_dtype_long_name(input->declared.data.dtype));
}

static void convert(tn_arena *arena, tn_input *input) {
  const tn_tensor *given = &input->value->data;
  tn_datum *converted = tn_arena_copy(arena, input->value, sizeof *converted);
  tn_tensor *tensor = &converted->data;
  tensor->dtype = input->declared.data.dtype;
  tensor->data = tn_arena_alloc(arena, 1, tn_bytes_of(tensor));
  int64_t count = tn_tensor_count(tensor);
  tn_elements_cast(tensor->dtype, tensor->data, given->dtype, given->data, count);
  for (int64_t k = 0; k < count; k++)
    if (!survives(given, tensor, k)) refuse(arena, input, k);
  input->value = converted;
  tn_print_notice(
      "note", tn_arena_format(arena, "input '%s' is %s, and is converted to %s", input->name,
                              tn_dtype_long_name(given->dtype), tn_dtype_long_name(tensor->dtype)));
}

void tn_convert_inputs(tn_arena *arena, tn_inputs inputs) {
  for (int k = 0; k < inputs.count; k++) {
    tn_input *input = &inputs.items[k];
    const tn_datum *value = input->value;
    if (!value || value->is_absent || value->kind != input->declared.kind) continue;
    tn_dtype given = value->data.dtype, declared = input->declared.data.dtype;
    if (given != declared && are_akin(given, declared)) convert(arena, input);
  }
}
