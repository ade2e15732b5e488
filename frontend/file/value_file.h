// frontend/file/value_file.h: ONNX's serialized values, as in the .pb files of test folders.
#ifndef TENON_FRONTEND_FILE_VALUE_FILE_H
#define TENON_FRONTEND_FILE_VALUE_FILE_H

#include "base/text/text.h"
#include "base/values/datum.h"
#include "base/values/intern.h"

// A file does not say which message it is, so `declared` gives the kind. The result lives in
// `arena` and may point into `bytes`. `*name` is "" for a value without one. Raises TN_INVALID or
// TN_UNSUPPORTED.
tn_datum tn_decode_pb(tn_arena *arena, tn_strings *strings, const tn_datum *declared,
                      const void *bytes, size_t size, const char **name);
void tn_encode_pb(tn_text *out, const tn_strings *strings, const tn_datum *datum, const char *name);

// Copies the tensors into a sequence. Refuses one that is not of `dtype`.
tn_datum tn_pack_sequence(tn_arena *arena, tn_dtype dtype, const tn_tensor *elements,
                          int64_t length);

#endif
