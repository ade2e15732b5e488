// base/values/dtype.h: element types, and concrete tensors of them.
#ifndef TENON_BASE_VALUES_DTYPE_H
#define TENON_BASE_VALUES_DTYPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { TN_MAX_RANK = 12 };

typedef enum tn_dtype {
  TN_NO_DTYPE = 0,
#define TN_DTYPE(id, number, ...) TN_##id = (number),
#include "base/values/dtype.def"
#undef TN_DTYPE
  TN_DTYPE_END
} tn_dtype;

// Sets of element types. The narrow ones are only stored, moved and cast, never computed in.
enum {
  TN_FLOAT = 1 << 0,
  TN_SIGNED = 1 << 1,
  TN_UNSIGNED = 1 << 2,
  TN_LOGICAL = 1 << 3,
  TN_TEXT = 1 << 4,
  TN_NARROW_FLOAT = 1 << 5,
  TN_NARROW_SIGNED = 1 << 6,
  TN_NARROW_UNSIGNED = 1 << 7,

  TN_INTEGER = TN_SIGNED | TN_UNSIGNED,
  TN_NUMERIC = TN_FLOAT | TN_INTEGER,
  TN_BITWISE = TN_INTEGER | TN_LOGICAL,
  TN_ORDERED = TN_NUMERIC | TN_LOGICAL,
  TN_NARROW = TN_NARROW_FLOAT | TN_NARROW_SIGNED | TN_NARROW_UNSIGNED,
  TN_ANY_FLOAT = TN_FLOAT | TN_NARROW_FLOAT,
  TN_ANY_SIGNED = TN_SIGNED | TN_NARROW_SIGNED,
  TN_ANY_NUMBER = TN_ORDERED | TN_NARROW,
  TN_ANY_DTYPE = TN_ANY_NUMBER | TN_TEXT,
};

typedef struct tn_dtype_info {
  const char *name;
  const char *long_name;
  unsigned kind;
  int bits;
  int size;
} tn_dtype_info;

extern const tn_dtype_info tn_dtypes[TN_DTYPE_END];

// Whether a number read from a file names an element type.
bool tn_dtype_exists(int64_t number);
const char *tn_dtype_name(tn_dtype dtype);       // "f32"
const char *tn_dtype_long_name(tn_dtype dtype);  // "float32"

// Inline, since loops over whole weights ask them of each element.
static inline bool tn_dtype_is(tn_dtype dtype, unsigned set) {
  return (tn_dtypes[dtype].kind & set) != 0;
}
static inline int tn_dtype_bits(tn_dtype dtype) {
  return tn_dtypes[dtype].bits;
}
static inline int tn_dtype_size(tn_dtype dtype) {  // Bytes in memory.
  return tn_dtypes[dtype].size;
}

// Dense and row-major. The data need not be aligned.
typedef struct tn_tensor {
  tn_dtype dtype;
  int rank;
  int64_t shape[TN_MAX_RANK];
  void *data;
} tn_tensor;

int64_t tn_tensor_count(const tn_tensor *tensor);

static inline size_t tn_bytes_of(const tn_tensor *tensor) {
  return (size_t)tn_tensor_count(tensor) * (size_t)tn_dtype_size(tensor->dtype);
}
bool tn_same_shape(const tn_tensor *a, const tn_tensor *b);

#endif
