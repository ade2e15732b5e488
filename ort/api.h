// ort/api.h: libonnxruntime.so.1, which is ONNX Runtime's C API over Tenon's runtime.
//
// A host finds every function in one table, api.def. The one called Name there is tn_ort_Name here,
// and keeps the contract that ONNX Runtime documents for it. A NULL status is success.
#ifndef TENON_ORT_API_H
#define TENON_ORT_API_H

#include "base/diag.h"
#include "ort/types.h"
#include "runtime/tenon.h"

#define TN_ORT(result, name, ...) result tn_ort_##name(__VA_ARGS__);
#include "ort/api.def"

#define TN_ORT_PROVIDER "CPUExecutionProvider"

// ---- Failures (status.c)

OrtStatus *tn_ort_fail(OrtErrorCode code, const char *format, ...) TN_PRINTF(2)
    __attribute__((returns_nonnull));
OrtStatus *tn_ort_no_memory(void) __attribute__((returns_nonnull));
// NULL for TENON_OK.
OrtStatus *tn_ort_status(tenon_status status, const char *message);

#define TN_ORT_CHECK(call)           \
  do {                               \
    OrtStatus *tn_check_ = (call);   \
    if (tn_check_) return tn_check_; \
  } while (0)

#define TN_ORT_REQUIRE(condition, ...)                                       \
  do {                                                                       \
    if (!(condition)) return tn_ort_fail(ORT_INVALID_ARGUMENT, __VA_ARGS__); \
  } while (0)

// Returns the failure, if there is no memory for a zeroed object.
#define TN_ORT_NEW(pointer)                    \
  do {                                         \
    (pointer) = calloc(1, sizeof *(pointer));  \
    if (!(pointer)) return tn_ort_no_memory(); \
  } while (0)

// ---- Memory (memory.c)

struct OrtMemoryInfo {
  const struct tn_ort_device *device;
  OrtAllocatorType allocator_type;
  int id;
  OrtMemType type;
};

extern const OrtMemoryInfo tn_ort_cpu_memory;
OrtStatus *tn_ort_require_host_memory(const OrtMemoryInfo *info);
// Whether it is one of this library's, whose memory is the C library's.
bool tn_ort_is_own_allocator(const OrtAllocator *allocator);
// The host frees the copy with that allocator.
OrtStatus *tn_ort_give_text(const char *text, OrtAllocator *allocator, char **out);

// ---- Maps from text to text (pairs.c), in the order of their keys' arrival. They start zeroed.

struct OrtKeyValuePairs {
  char **keys;
  char **values;
  size_t count;
};

OrtStatus *tn_ort_set_pair(OrtKeyValuePairs *pairs, const char *key, const char *value);
OrtStatus *tn_ort_copy_pairs(OrtKeyValuePairs *to, const OrtKeyValuePairs *from);
void tn_ort_clear_pairs(OrtKeyValuePairs *pairs);

#endif
