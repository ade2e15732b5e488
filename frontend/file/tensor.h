// frontend/file/tensor.h: ONNX's encodings of a tensor's elements.
#ifndef TENON_FRONTEND_FILE_TENSOR_H
#define TENON_FRONTEND_FILE_TENSOR_H

#include "base/text/text.h"
#include "base/values/dtype.h"
#include "frontend/file/model_file.h"

// The element type that ONNX numbers so. Raises where there is none, or Tenon lacks it.
tn_dtype tn_decode_dtype(tn_diag *diag, int64_t number);

// The result points into the message or a mapped file where it can, and else lives in `arena`.
// A failure names the tensor.
tn_tensor tn_decode_tensor(tn_arena *arena, tn_model_file *file, const TnPb__Tensor *proto);
tn_tensor tn_decode_sparse_tensor(tn_arena *arena, tn_model_file *file,
                                  const TnPb__SparseTensor *proto);
// For a tensor outside a model, which cannot have external data.
tn_tensor tn_decode_lone_tensor(tn_arena *arena, tn_strings *strings, const TnPb__Tensor *proto);
// Of rank 1.
tn_tensor tn_decode_strings(tn_arena *arena, tn_strings *strings, const ProtobufCBinaryData *texts,
                            size_t count);

// For tn_wire_write(). The result may point into the tensor.
TnPb__Tensor *tn_encode_tensor(tn_arena *arena, const tn_strings *strings, const tn_tensor *tensor,
                               const char *name);

#endif
