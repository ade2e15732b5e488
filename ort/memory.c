// ort/memory.c: where memory is, and allocators. There is only the host's, from the C library.
#include <stdlib.h>
#include <string.h>

#include "base/allocator.h"
#include "ort/api.h"

// ---- Memory info. A host may describe a GPU's, though no tensor can be there.

typedef struct tn_ort_device {
  const char *name;
  OrtMemoryInfoDeviceType type;
} device;

static const device devices[] = {
    {"Cpu", OrtMemoryInfoDeviceType_CPU},       {"CudaPinned", OrtMemoryInfoDeviceType_CPU},
    {"HipPinned", OrtMemoryInfoDeviceType_CPU}, {"Cuda", OrtMemoryInfoDeviceType_GPU},
    {"Hip", OrtMemoryInfoDeviceType_GPU},
};

const OrtMemoryInfo tn_ort_cpu_memory = {devices, OrtDeviceAllocator, 0, OrtMemTypeDefault};

OrtStatus *tn_ort_require_host_memory(const OrtMemoryInfo *info) {
  TN_ORT_REQUIRE(info, "the memory info is NULL");
  TN_ORT_REQUIRE(info->device->type == OrtMemoryInfoDeviceType_CPU,
                 "Tenon runs on the CPU, and cannot use the memory of '%s'", info->device->name);
  return NULL;
}

OrtStatus *tn_ort_CreateMemoryInfo(const char *name, OrtAllocatorType allocator_type, int id,
                                   OrtMemType type, OrtMemoryInfo **out) {
  const device *found = NULL;
  for (int k = 0; name && k < TN_COUNT_OF(devices); k++)
    if (strcmp(devices[k].name, name) == 0) found = &devices[k];
  TN_ORT_REQUIRE(found, "there is no device '%s'", name ? name : "");
  TN_ORT_NEW(*out);
  **out = (OrtMemoryInfo){found, allocator_type, found == devices ? 0 : id, type};
  return NULL;
}

OrtStatus *tn_ort_CreateCpuMemoryInfo(OrtAllocatorType allocator_type, OrtMemType type,
                                      OrtMemoryInfo **out) {
  return tn_ort_CreateMemoryInfo(devices->name, allocator_type, 0, type, out);
}

OrtStatus *tn_ort_CreateMemoryInfo_V2(const char *name, OrtMemoryInfoDeviceType device_type,
                                      uint32_t vendor, int32_t id, OrtDeviceMemoryType type,
                                      size_t alignment, OrtAllocatorType allocator_type,
                                      OrtMemoryInfo **out) {
  (void)vendor, (void)type, (void)alignment;
  if (device_type == OrtMemoryInfoDeviceType_CPU) name = devices->name;
  return tn_ort_CreateMemoryInfo(name, allocator_type, id, OrtMemTypeDefault, out);
}

void tn_ort_ReleaseMemoryInfo(OrtMemoryInfo *info) {
  free(info);
}

OrtStatus *tn_ort_CompareMemoryInfo(const OrtMemoryInfo *a, const OrtMemoryInfo *b, int *out) {
  bool are_equal = a->device == b->device && a->allocator_type == b->allocator_type &&
                   a->id == b->id && a->type == b->type;
  *out = are_equal ? 0 : -1;
  return NULL;
}

OrtStatus *tn_ort_MemoryInfoGetName(const OrtMemoryInfo *info, const char **out) {
  *out = info->device->name;
  return NULL;
}

OrtStatus *tn_ort_MemoryInfoGetId(const OrtMemoryInfo *info, int *out) {
  *out = info->id;
  return NULL;
}

OrtStatus *tn_ort_MemoryInfoGetMemType(const OrtMemoryInfo *info, OrtMemType *out) {
  *out = info->type;
  return NULL;
}

OrtStatus *tn_ort_MemoryInfoGetType(const OrtMemoryInfo *info, OrtAllocatorType *out) {
  *out = info->allocator_type;
  return NULL;
}

void tn_ort_MemoryInfoGetDeviceType(const OrtMemoryInfo *info, OrtMemoryInfoDeviceType *out) {
  *out = info->device->type;
}

// ---- Allocators

static void *allocate(OrtAllocator *self, size_t size) {
  (void)self;
  return size ? tn_allocate_raw(NULL, 1, size) : NULL;
}

static void *allocate_on_stream(OrtAllocator *self, size_t size, OrtSyncStream *stream) {
  (void)stream;
  return allocate(self, size);
}

static void release(OrtAllocator *self, void *memory) {
  (void)self;
  free(memory);
}

static const OrtMemoryInfo *describe(const OrtAllocator *self) {
  (void)self;
  return &tn_ort_cpu_memory;
}

static OrtStatus *give_no_statistics(const OrtAllocator *self, OrtKeyValuePairs **out) {
  (void)self;
  TN_ORT_NEW(*out);
  return NULL;
}

// It has no state, so it is also every session's, and releasing it does nothing.
enum { VERSION_OF_LAST_MEMBER = 23 };
static OrtAllocator own = {VERSION_OF_LAST_MEMBER, allocate,          release, describe, allocate,
                           give_no_statistics,     allocate_on_stream};

bool tn_ort_is_own_allocator(const OrtAllocator *allocator) {
  return allocator == &own;
}

OrtStatus *tn_ort_GetAllocatorWithDefaultOptions(OrtAllocator **out) {
  *out = &own;
  return NULL;
}

OrtStatus *tn_ort_CreateAllocator(const OrtSession *session, const OrtMemoryInfo *info,
                                  OrtAllocator **out) {
  (void)session;
  TN_ORT_CHECK(tn_ort_require_host_memory(info));
  return tn_ort_GetAllocatorWithDefaultOptions(out);
}

OrtStatus *tn_ort_GetSharedAllocator(OrtEnv *env, const OrtMemoryInfo *info, OrtAllocator **out) {
  (void)env;
  *out = info->device->type == OrtMemoryInfoDeviceType_CPU ? &own : NULL;
  return NULL;
}

OrtStatus *tn_ort_AllocatorAlloc(OrtAllocator *allocator, size_t size, void **out) {
  TN_ORT_REQUIRE(allocator, "the allocator is NULL");
  *out = allocator->Alloc(allocator, size);
  return *out || !size ? NULL : tn_ort_no_memory();
}

OrtStatus *tn_ort_AllocatorFree(OrtAllocator *allocator, void *memory) {
  allocator->Free(allocator, memory);
  return NULL;
}

OrtStatus *tn_ort_AllocatorGetInfo(const OrtAllocator *allocator, const OrtMemoryInfo **out) {
  *out = allocator->Info(allocator);
  return NULL;
}

OrtStatus *tn_ort_AllocatorGetStats(const OrtAllocator *allocator, OrtKeyValuePairs **out) {
  bool has_any = allocator->version >= VERSION_OF_LAST_MEMBER && allocator->GetStats;
  return (has_any ? allocator->GetStats : give_no_statistics)(allocator, out);
}

OrtStatus *tn_ort_give_text(const char *text, OrtAllocator *allocator, char **out) {
  TN_ORT_CHECK(tn_ort_AllocatorAlloc(allocator, strlen(text) + 1, (void **)out));
  stpcpy(*out, text);
  return NULL;
}

// ---- Settings of arenas, and shared weights. Neither holds anything: there is no arena, and
// sessions of one model share its weights anyway.

static char nothing;

OrtStatus *tn_ort_CreateArenaCfg(size_t limit, int strategy, int first_bytes, int dead_bytes,
                                 OrtArenaCfg **out) {
  (void)limit, (void)strategy, (void)first_bytes, (void)dead_bytes;
  *out = (OrtArenaCfg *)&nothing;
  return NULL;
}

OrtStatus *tn_ort_CreateArenaCfgV2(const char *const *keys, const size_t *values, size_t count,
                                   OrtArenaCfg **out) {
  (void)keys, (void)values, (void)count;
  *out = (OrtArenaCfg *)&nothing;
  return NULL;
}

OrtStatus *tn_ort_CreatePrepackedWeightsContainer(OrtPrepackedWeightsContainer **out) {
  *out = (OrtPrepackedWeightsContainer *)&nothing;
  return NULL;
}
