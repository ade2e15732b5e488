// frontend/tensor.h: ONNX's encodings of a tensor's elements.
#ifndef TENON_FRONTEND_TENSOR_H
#define TENON_FRONTEND_TENSOR_H

#include "base/dtype.h"
#include "base/text.h"
#include "frontend/model_file.h"

// The element type that ONNX numbers so. Raises where there is none, or Tenon lacks it.
tn_dtype tn_decode_dtype(tn_diag *diag, int64_t number);

// The result points into the message or a mapped file where it can, and else lives in `arena`.
// Without a `file`, external data is refused. A failure names the tensor.
tn_tensor tn_decode_tensor(tn_arena *arena, tn_model_file *file, const TnPb__Tensor *proto);
tn_tensor tn_decode_sparse_tensor(tn_arena *arena, tn_model_file *file,
                                  const TnPb__SparseTensor *proto);

// The elements as raw_data holds them. The result may point into the tensor.
tn_bytes tn_encode_elements(tn_arena *arena, const tn_tensor *tensor);

#endif
