// ort/providers.c: execution providers and their devices, of which there is one: the CPU.
#include <string.h>

#include "ort/api.h"

OrtStatus *tn_ort_GetAvailableProviders(char ***names, int *count) {
  static char *all[] = {TN_ORT_PROVIDER};
  *names = all;
  *count = TN_COUNT_OF(all);
  return NULL;
}

OrtStatus *tn_ort_SessionOptionsAppendExecutionProvider(OrtSessionOptions *options,
                                                        const char *name, const char *const *keys,
                                                        const char *const *values, size_t count) {
  (void)options, (void)keys, (void)values, (void)count;
  TN_ORT_REQUIRE(name, "the provider's name is NULL");
  TN_ORT_REQUIRE(strcmp(name, "CPU") == 0 || strcmp(name, TN_ORT_PROVIDER) == 0,
                 "Tenon runs on the CPU, and has no provider '%s'", name);
  return NULL;
}

// A program that was linked with one of these must load, whether or not it calls it.
#define LEGACY(name)                                                                         \
  TENON_API OrtStatus *OrtSessionOptionsAppendExecutionProvider_##name(OrtSessionOptions *); \
  OrtStatus *OrtSessionOptionsAppendExecutionProvider_##name(OrtSessionOptions *options) {   \
    return tn_ort_SessionOptionsAppendExecutionProvider(options, #name, NULL, NULL, 0);      \
  }
LEGACY(CPU)
LEGACY(ACL)
LEGACY(ArmNN)
LEGACY(CUDA)
LEGACY(Dnnl)
LEGACY(MIGraphX)
LEGACY(OpenVINO)
LEGACY(ROCM)
LEGACY(Tensorrt)

// ---- The device

struct OrtHardwareDevice {
  OrtKeyValuePairs metadata;
};

struct OrtEpDevice {
  OrtHardwareDevice hardware;
  OrtKeyValuePairs metadata;
  OrtKeyValuePairs options;
};

static const OrtEpDevice cpu;

OrtStatus *tn_ort_GetEpDevices(const OrtEnv *env, const OrtEpDevice *const **devices,
                               size_t *count) {
  static const OrtEpDevice *const all[] = {&cpu};
  (void)env;
  *devices = all;
  *count = TN_COUNT_OF(all);
  return NULL;
}

const char *tn_ort_EpDevice_EpName(const OrtEpDevice *device) {
  (void)device;
  return TN_ORT_PROVIDER;
}

const char *tn_ort_EpDevice_EpVendor(const OrtEpDevice *device) {
  (void)device;
  return "Tenon";
}

const OrtKeyValuePairs *tn_ort_EpDevice_EpMetadata(const OrtEpDevice *device) {
  return &device->metadata;
}

const OrtKeyValuePairs *tn_ort_EpDevice_EpOptions(const OrtEpDevice *device) {
  return &device->options;
}

const OrtHardwareDevice *tn_ort_EpDevice_Device(const OrtEpDevice *device) {
  return &device->hardware;
}

const char *tn_ort_HardwareDevice_Vendor(const OrtHardwareDevice *device) {
  (void)device;
  return "";
}

const OrtKeyValuePairs *tn_ort_HardwareDevice_Metadata(const OrtHardwareDevice *device) {
  return &device->metadata;
}
