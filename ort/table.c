#include "ort/table.h"

#include "ort/api.h"

// The release whose behaviour the tests hold this library to. Hosts check that it is new enough.
#define RELEASE "1.32.0"

static void *do_nothing(void) {
  return NULL;
}

static void *lack(const char *name) {
  return tn_ort_fail(ORT_NOT_IMPLEMENTED, "%s is not implemented by Tenon's libonnxruntime", name);
}

static void *lack_unnamed(void) {
  return lack("this function");
}

#define TN_ORT_LACKS(name)         \
  static void *lack_##name(void) { \
    return lack(#name);            \
  }
#include "ort/api.def"

static void *other_table(void);

static const tn_ort_table table = {
#define TN_ORT(result, name, ...) tn_ort_##name,
#define TN_ORT_NOTHING(name) do_nothing,
#define TN_ORT_LACKS(name) lack_##name,
#define TN_ORT_TABLE(name) other_table,
#include "ort/api.def"
    {[0 ... TN_ORT_LATER_SLOTS - 1] = lack_unnamed},
};

// A binding may read the tables of the other APIs as it starts, so those are not NULL either.
static void *other_table(void) {
  return (void *)table.later;
}

const char *tn_ort_GetBuildInfoString(void) {
  return "Tenon " TENON_VERSION ", in place of ONNX Runtime " RELEASE;
}

static const tn_ort_table *get_api(uint32_t version) {
  return version ? &table : NULL;
}

static const char *get_version(void) {
  return RELEASE;
}

TENON_API const tn_ort_base *OrtGetApiBase(void);

const tn_ort_base *OrtGetApiBase(void) {
  static const tn_ort_base base = {get_api, get_version};
  return &base;
}
