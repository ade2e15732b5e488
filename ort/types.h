// ort/types.h: the types of ONNX Runtime's C API that this library uses, under their own names.
//
// They are facts of its binary interface. tests/ort/test_header.py holds them against its header.
#ifndef TENON_ORT_TYPES_H
#define TENON_ORT_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Its enums are passed as ints. Element types have ONNX's numbers, as Tenon's do.
typedef int GraphOptimizationLevel, ONNXTensorElementDataType, ONNXType, OrtAllocatorType,
    OrtDeviceMemoryType, OrtErrorCode, OrtLoggingLevel, OrtMemType, OrtMemoryInfoDeviceType;

enum {
  ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX64 = 14,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX128 = 15,

  ONNX_TYPE_TENSOR = 1,
  ONNX_TYPE_SEQUENCE = 2,
  ONNX_TYPE_MAP = 3,
  ONNX_TYPE_OPTIONAL = 6,

  ORT_FAIL = 1,
  ORT_INVALID_ARGUMENT = 2,
  ORT_NO_SUCHFILE = 3,
  ORT_INVALID_PROTOBUF = 7,
  ORT_NOT_IMPLEMENTED = 9,
  ORT_INVALID_GRAPH = 10,
  ORT_MODEL_LOAD_CANCELED = 12,

  ORT_LOGGING_LEVEL_WARNING = 2,

  ORT_ENABLE_LAYOUT = 3,
  ORT_ENABLE_ALL = 99,

  OrtDeviceAllocator = 0,
  OrtMemTypeDefault = 0,
  OrtMemoryInfoDeviceType_CPU = 0,
  OrtMemoryInfoDeviceType_GPU = 1,
};

typedef struct OrtArenaCfg OrtArenaCfg;
typedef struct OrtEnv OrtEnv;
typedef struct OrtEpDevice OrtEpDevice;
typedef struct OrtHardwareDevice OrtHardwareDevice;
typedef struct OrtIoBinding OrtIoBinding;
typedef struct OrtKeyValuePairs OrtKeyValuePairs;
typedef struct OrtMemoryInfo OrtMemoryInfo;
typedef struct OrtModelMetadata OrtModelMetadata;
typedef struct OrtPrepackedWeightsContainer OrtPrepackedWeightsContainer;
typedef struct OrtRunOptions OrtRunOptions;
typedef struct OrtSession OrtSession;
typedef struct OrtSessionOptions OrtSessionOptions;
typedef struct OrtStatus OrtStatus;
typedef struct OrtSyncStream OrtSyncStream;
typedef struct OrtTensorTypeAndShapeInfo OrtTensorTypeAndShapeInfo;
typedef struct OrtThreadingOptions OrtThreadingOptions;
typedef struct OrtValue OrtValue;
// Here one struct serves for all four.
typedef struct OrtTypeInfo OrtTypeInfo, OrtMapTypeInfo, OrtSequenceTypeInfo, OrtOptionalTypeInfo;

// A host may bring its own. One of an older `version` ends before the later members.
typedef struct OrtAllocator {
  uint32_t version;
  void *(*Alloc)(struct OrtAllocator *self, size_t size);
  void (*Free)(struct OrtAllocator *self, void *memory);
  const OrtMemoryInfo *(*Info)(const struct OrtAllocator *self);
  void *(*Reserve)(struct OrtAllocator *self, size_t size);
  OrtStatus *(*GetStats)(const struct OrtAllocator *self, OrtKeyValuePairs **out);
  void *(*AllocOnStream)(struct OrtAllocator *self, size_t size, OrtSyncStream *stream);
} OrtAllocator;

typedef void (*OrtLoggingFunction)(void *state, OrtLoggingLevel severity, const char *category,
                                   const char *log_id, const char *place, const char *message);
typedef void (*RunAsyncCallbackFn)(void *state, OrtValue **outputs, size_t count,
                                   OrtStatus *status);

typedef struct OrtEnvCreationOptions {
  uint32_t version;
  int32_t logging_severity_level;
  const char *log_id;
  OrtLoggingFunction custom_logging_function;
  void *custom_logging_param;
  const OrtThreadingOptions *threading_options;
  const OrtKeyValuePairs *config_entries;
} OrtEnvCreationOptions;

#endif
