#include "base/dtype.h"

static const struct {
  const char *name;
  const char *long_name;
  unsigned kind;
  int bits;
  int size;
} dtypes[TN_DTYPE_END] = {
    [TN_NO_DTYPE] = {"none", "none", 0, 0, 0},
#define TN_DTYPE(id, number, ...) [number] = {__VA_ARGS__},
#include "base/dtype.def"
#undef TN_DTYPE
};

bool tn_dtype_exists(int64_t number) {
  return number > 0 && number < TN_DTYPE_END && dtypes[number].name;
}

bool tn_dtype_is(tn_dtype dtype, unsigned set) {
  return (dtypes[dtype].kind & set) != 0;
}

const char *tn_dtype_name(tn_dtype dtype) {
  return dtypes[dtype].name;
}

const char *tn_dtype_long_name(tn_dtype dtype) {
  return dtypes[dtype].long_name;
}

int tn_dtype_bits(tn_dtype dtype) {
  return dtypes[dtype].bits;
}

int tn_dtype_size(tn_dtype dtype) {
  return dtypes[dtype].size;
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
