// runtime/builtins.c: the work of base/builtin.def. Each builtin checks its operands.
#include "runtime/builtins.h"

#include <string.h>

#include "runtime/error.h"

// Returns false where the operands do not fit.
typedef bool builtin_function(const tn_tensor *inputs, tn_tensor *results);

static bool nonzero(const tn_tensor *inputs, tn_tensor *results) {
  const tn_tensor *mask = &inputs[0];
  tn_tensor *result = &results[0];
  if (mask->dtype != TN_BOOL || result->dtype != TN_I64 || result->rank != 2 ||
      result->shape[0] != mask->rank)
    return false;

  const uint8_t *elements = mask->data;
  int64_t index[TN_MAX_RANK] = {0};
  int64_t room = result->shape[1], found = 0;
  for (int64_t k = 0, count = tn_tensor_count(mask); k < count; k++) {
    if (elements[k]) {
      if (found == room) return false;
      for (int axis = 0; axis < mask->rank; axis++)
        memcpy((char *)result->data + (((axis * room) + found) * sizeof *index), &index[axis],
               sizeof *index);
      found++;
    }
    for (int axis = mask->rank - 1; axis >= 0 && ++index[axis] == mask->shape[axis]; axis--)
      index[axis] = 0;
  }
  return found == room;
}

static const struct {
  builtin_function *run;
  int input_count;
  int result_count;
} builtins[] = {
    [TN_BUILTIN_NONZERO] = {nonzero, 1, 1},
};

bool tn_builtin_exists(uint64_t number) {
  return number < sizeof builtins / sizeof *builtins && builtins[number].run;
}

tenon_status tn_builtin_run(tn_builtin builtin, const tn_tensor *inputs, int input_count,
                            tn_tensor *results, int result_count, tenon_error *error) {
  if (!tn_builtin_exists(builtin))
    return TN_FAIL(error, TENON_UNSUPPORTED, "there is no builtin %d", (int)builtin);
  if (input_count != builtins[builtin].input_count ||
      result_count != builtins[builtin].result_count || !builtins[builtin].run(inputs, results))
    return TN_FAIL(error, TENON_INVALID_ARGUMENT, "the operands of builtin %d do not fit together",
                   (int)builtin);
  return TENON_OK;
}
