// ort/session/metadata.c: what a model's file says of it. It may outlive its session.
#include "ort/session/session.h"

struct OrtModelMetadata {
  atomic_size_t holders;
  char *texts[TN_MODEL_TEXT_COUNT];
  int64_t version;
  OrtKeyValuePairs properties;
};

OrtStatus *tn_ort_read_metadata(const tenon_model *model, const tn_outline *outline,
                                OrtModelMetadata **out) {
  TN_ORT_NEW(*out);
  OrtModelMetadata *metadata = *out;
  metadata->holders = 1;
  metadata->version = outline->version;
  for (int k = 0; k < TN_MODEL_TEXT_COUNT; k++) {
    metadata->texts[k] = strdup(outline->texts[k]);
    if (!metadata->texts[k]) return tn_ort_no_memory();
  }
  for (int k = 0; k < tenon_model_metadata_count(model); k++)
    TN_ORT_CHECK(tn_ort_set_pair(&metadata->properties, tenon_model_metadata_key(model, k),
                                 tenon_model_metadata_value(model, k)));
  return NULL;
}

OrtStatus *tn_ort_SessionGetModelMetadata(const OrtSession *session, OrtModelMetadata **out) {
  session->metadata->holders++;
  *out = session->metadata;
  return NULL;
}

void tn_ort_ReleaseModelMetadata(OrtModelMetadata *metadata) {
  if (!metadata || --metadata->holders) return;
  for (int k = 0; k < TN_MODEL_TEXT_COUNT; k++) free(metadata->texts[k]);
  tn_ort_clear_pairs(&metadata->properties);
  free(metadata);
}

#define TEXT(Name, which)                                                         \
  OrtStatus *tn_ort_ModelMetadataGet##Name(const OrtModelMetadata *metadata,      \
                                           OrtAllocator *allocator, char **out) { \
    return tn_ort_give_text(metadata->texts[which], allocator, out);              \
  }
TEXT(ProducerName, TN_PRODUCER_NAME)
TEXT(Domain, TN_MODEL_DOMAIN)
TEXT(Description, TN_MODEL_DESCRIPTION)
TEXT(GraphName, TN_GRAPH_NAME)
TEXT(GraphDescription, TN_GRAPH_DESCRIPTION)

OrtStatus *tn_ort_ModelMetadataGetVersion(const OrtModelMetadata *metadata, int64_t *out) {
  *out = metadata->version;
  return NULL;
}

OrtStatus *tn_ort_ModelMetadataLookupCustomMetadataMap(const OrtModelMetadata *metadata,
                                                       OrtAllocator *allocator, const char *key,
                                                       char **out) {
  const char *value = tn_ort_GetKeyValue(&metadata->properties, key);
  *out = NULL;
  return value ? tn_ort_give_text(value, allocator, out) : NULL;
}

OrtStatus *tn_ort_ModelMetadataGetCustomMetadataMapKeys(const OrtModelMetadata *metadata,
                                                        OrtAllocator *allocator, char ***out,
                                                        int64_t *count) {
  const OrtKeyValuePairs *properties = &metadata->properties;
  char **keys = NULL;
  if (properties->count)
    TN_ORT_CHECK(
        tn_ort_AllocatorAlloc(allocator, properties->count * sizeof *keys, (void **)&keys));
  for (size_t k = 0; keys && k < properties->count; k++) {
    OrtStatus *status = tn_ort_give_text(properties->keys[k], allocator, &keys[k]);
    if (!status) continue;
    while (k) allocator->Free(allocator, keys[--k]);
    allocator->Free(allocator, (void *)keys);
    return status;
  }
  *out = keys;
  *count = (int64_t)properties->count;
  return NULL;
}
