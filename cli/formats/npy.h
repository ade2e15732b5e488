// cli/formats/npy.h: numpy's .npy and .npz files. These raise on the arena's diag.
#ifndef TENON_CLI_FORMATS_NPY_H
#define TENON_CLI_FORMATS_NPY_H

#include "base/text/text.h"
#include "base/values/dtype.h"

typedef struct tn_named_tensor {
  const char *name;  // "" where the file gives none.
  tn_tensor tensor;
} tn_named_tensor;

typedef TN_LIST(tn_named_tensor) tn_named_tensors;

// The result is a copy in `arena`: row-major, in this machine's byte order.
tn_tensor tn_decode_npy(tn_arena *arena, const void *bytes, size_t size);
bool tn_npy_holds(tn_dtype dtype);
void tn_encode_npy(tn_text *out, const tn_tensor *tensor);

// The arrays that numpy.savez was given by position have no name.
tn_named_tensors tn_decode_npz(tn_arena *arena, const void *bytes, size_t size);

#endif
