#include "base/values/dtype.h"

const tn_dtype_info tn_dtypes[TN_DTYPE_END] = {
    [TN_NO_DTYPE] = {"none", "none", 0, 0, 0},
#define TN_DTYPE(id, number, ...) [number] = {__VA_ARGS__},
#include "base/values/dtype.def"
#undef TN_DTYPE
};

bool tn_dtype_exists(int64_t number) {
  return number > 0 && number < TN_DTYPE_END && tn_dtypes[number].name;
}

const char *tn_dtype_name(tn_dtype dtype) {
  return tn_dtypes[dtype].name;
}

const char *tn_dtype_long_name(tn_dtype dtype) {
  return tn_dtypes[dtype].long_name;
}

int64_t tn_tensor_count(const tn_tensor *tensor) {
  uint64_t count = 1;  // The extents before a zero may overflow.
  for (int axis = 0; axis < tensor->rank; axis++) count *= (uint64_t)tensor->shape[axis];
  return (int64_t)count;
}

bool tn_same_shape(const tn_tensor *a, const tn_tensor *b) {
  bool same = a->rank == b->rank;
  for (int axis = 0; same && axis < a->rank; axis++) same = a->shape[axis] == b->shape[axis];
  return same;
}
