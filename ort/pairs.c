// ort/pairs.c: maps from text to text, which hold a few settings each.
#include <stdlib.h>
#include <string.h>

#include "ort/api.h"

static size_t find(const OrtKeyValuePairs *pairs, const char *key) {
  size_t k = 0;
  while (k < pairs->count && strcmp(pairs->keys[k], key) != 0) k++;
  return k;
}

static bool lengthen(char ***list, size_t count) {
  char **longer = realloc((void *)*list, (count + 1) * sizeof *longer);
  if (longer) *list = longer;
  return longer != NULL;
}

OrtStatus *tn_ort_set_pair(OrtKeyValuePairs *pairs, const char *key, const char *value) {
  TN_ORT_REQUIRE(key && value, "a key or a value is NULL");
  char *new_key = strdup(key), *new_value = strdup(value);
  size_t k = find(pairs, key);
  if (!new_key || !new_value || !lengthen(&pairs->keys, pairs->count) ||
      !lengthen(&pairs->values, pairs->count)) {
    free(new_key);
    free(new_value);
    return tn_ort_no_memory();
  }
  if (k < pairs->count) {
    free(pairs->keys[k]);
    free(pairs->values[k]);
  } else {
    pairs->count++;
  }
  pairs->keys[k] = new_key;
  pairs->values[k] = new_value;
  return NULL;
}

OrtStatus *tn_ort_copy_pairs(OrtKeyValuePairs *to, const OrtKeyValuePairs *from) {
  for (size_t k = 0; k < from->count; k++)
    TN_ORT_CHECK(tn_ort_set_pair(to, from->keys[k], from->values[k]));
  return NULL;
}

void tn_ort_clear_pairs(OrtKeyValuePairs *pairs) {
  for (size_t k = 0; k < pairs->count; k++) {
    free(pairs->keys[k]);
    free(pairs->values[k]);
  }
  free((void *)pairs->keys);
  free((void *)pairs->values);
  *pairs = (OrtKeyValuePairs){0};
}

void tn_ort_CreateKeyValuePairs(OrtKeyValuePairs **out) {
  *out = calloc(1, sizeof **out);
}

void tn_ort_ReleaseKeyValuePairs(OrtKeyValuePairs *pairs) {
  if (pairs) tn_ort_clear_pairs(pairs);
  free(pairs);
}

void tn_ort_AddKeyValuePair(OrtKeyValuePairs *pairs, const char *key, const char *value) {
  if (key && *key) tn_ort_ReleaseStatus(tn_ort_set_pair(pairs, key, value));
}

const char *tn_ort_GetKeyValue(const OrtKeyValuePairs *pairs, const char *key) {
  size_t k = key ? find(pairs, key) : pairs->count;
  return k < pairs->count ? pairs->values[k] : NULL;
}

void tn_ort_GetKeyValuePairs(const OrtKeyValuePairs *pairs, const char *const **keys,
                             const char *const **values, size_t *count) {
  *keys = (const char *const *)pairs->keys;
  *values = (const char *const *)pairs->values;
  *count = pairs->count;
}

void tn_ort_RemoveKeyValuePair(OrtKeyValuePairs *pairs, const char *key) {
  size_t k = key ? find(pairs, key) : pairs->count;
  if (k == pairs->count) return;
  free(pairs->keys[k]);
  free(pairs->values[k]);
  pairs->count--;
  pairs->keys[k] = pairs->keys[pairs->count];
  pairs->values[k] = pairs->values[pairs->count];
}
