// frontend/value_file.h: ONNX's serialized values, as in the .pb files of test folders.
#ifndef TENON_FRONTEND_VALUE_FILE_H
#define TENON_FRONTEND_VALUE_FILE_H

#include "base/dtype.h"
#include "base/text.h"

// The result lives in `arena` and may point into `bytes`. `*name` is "" for a tensor without
// one. Raises TN_INVALID or TN_UNSUPPORTED.
tn_tensor tn_decode_tensor_pb(tn_arena *arena, const void *bytes, size_t size, const char **name);
void tn_encode_tensor_pb(tn_text *out, const tn_tensor *tensor, const char *name);

#endif
