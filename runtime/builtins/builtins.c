// runtime/builtins/builtins.c: the work of base/builtin.def. Each builtin checks its operands.
#include "runtime/builtins/builtins.h"

#include <string.h>

#include "runtime/error.h"
#include "runtime/memory/block.h"

bool tn_tensor_is(const tn_tensor *tensor, tn_dtype dtype, int rank, const int64_t *shape) {
  bool fits = tensor->dtype == dtype && tensor->rank == rank;
  for (int axis = 0; fits && axis < rank; axis++) fits = tensor->shape[axis] == shape[axis];
  return fits;
}

static bool nonzero(const tn_tensor *inputs, tn_tensor *results, const atomic_bool *cancelled) {
  const tn_tensor *mask = &inputs[0];
  tn_tensor *result = &results[0];
  if (mask->dtype != TN_BOOL || result->dtype != TN_I64 || result->rank != 2 ||
      result->shape[0] != mask->rank)
    return false;

  int64_t index[TN_MAX_RANK] = {0};
  int last = mask->rank - 1;
  int64_t room = result->shape[1], found = 0, width = last < 0 ? 1 : mask->shape[last];
  tn_loose_int *places = result->data;
  for (int64_t start = 0, count = tn_tensor_count(mask); start < count; start += width) {
    const uint8_t *line = (const uint8_t *)mask->data + start;
    for (int64_t k = 0; k < width; k++) {
      if (!line[k]) continue;
      if (found == room || tn_is_set(cancelled)) return false;
      for (int axis = 0; axis <= last; axis++)
        places[(axis * room) + found] = axis == last ? k : index[axis];
      found++;
    }
    for (int axis = last - 1; axis >= 0 && ++index[axis] == mask->shape[axis]; axis--)
      index[axis] = 0;
  }
  return found == room;
}

static const struct {
  int input_count;
  int result_count;
  tn_builtin_function *run;
  tn_text_function *run_on_texts;  // In its place.
} builtins[] = {
    [TN_BUILTIN_NONZERO] = {1, 1, .run = nonzero},
    [TN_BUILTIN_ARGSORT] = {1, 1, .run = tn_builtin_argsort},
    [TN_BUILTIN_SUPPRESS] = {4, 3, .run = tn_builtin_suppress},
    [TN_BUILTIN_DETERMINANT] = {1, 2, .run = tn_builtin_determinant},
    [TN_BUILTIN_FOURIER] = {1, 2, .run = tn_builtin_fourier},
    [TN_BUILTIN_FOREST] = {6, 1, .run = tn_builtin_forest},
    [TN_BUILTIN_COUPLE] = {1, 2, .run = tn_builtin_couple},
    [TN_BUILTIN_JOIN] = {2, 1, .run_on_texts = tn_builtin_join},
    [TN_BUILTIN_SPLIT] = {3, 2, .run_on_texts = tn_builtin_split},
    [TN_BUILTIN_CHANGE_CASE] = {2, 1, .run_on_texts = tn_builtin_change_case},
    [TN_BUILTIN_FORMAT] = {1, 1, .run_on_texts = tn_builtin_format},
    [TN_BUILTIN_PARSE] = {1, 1, .run_on_texts = tn_builtin_parse},
    [TN_BUILTIN_MATCH] = {2, 1, .run_on_texts = tn_builtin_match},
    [TN_BUILTIN_NGRAMS] = {3, 1, .run = tn_builtin_ngrams},
    [TN_BUILTIN_COLLATE] = {1, 1, .run_on_texts = tn_builtin_collate},
};

bool tn_builtin_exists(uint64_t number) {
  return number < sizeof builtins / sizeof *builtins && builtins[number].result_count > 0;
}

tenon_status tn_builtin_run(tn_builtin builtin, const tn_tensor *inputs, int input_count,
                            tn_tensor *results, int result_count, tn_strings *strings,
                            const atomic_bool *cancelled, tenon_error *error) {
  if (!tn_builtin_exists(builtin))
    return TN_FAIL(error, TENON_UNSUPPORTED, "there is no builtin %d", (int)builtin);
  bool counts_fit = input_count == builtins[builtin].input_count &&
                    result_count == builtins[builtin].result_count;
  if (counts_fit && builtins[builtin].run_on_texts) {
    tn_block scratch = {0};
    tenon_status status = builtins[builtin].run_on_texts(
        &(tn_text_call){inputs, results, strings, &scratch, cancelled, error});
    tn_block_release(strings->allocator, &scratch);
    return status;
  }
  bool fits = counts_fit && builtins[builtin].run(inputs, results, cancelled);
  if (fits || tn_is_set(cancelled)) return tn_unless_cancelled(cancelled, error);
  return TN_FAIL(error, TENON_INVALID_ARGUMENT, "the operands of builtin %d do not fit together",
                 (int)builtin);
}
