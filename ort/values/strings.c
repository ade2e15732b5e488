// ort/values/strings.c: tensors of strings.
#include "ort/values/value.h"

static OrtStatus *require_strings(const OrtValue *value) {
  TN_ORT_CHECK(tn_ort_require_tensor(value));
  TN_ORT_REQUIRE(value->dtype == TENON_STRING, "the tensor does not hold strings");
  return NULL;
}

static OrtStatus *find_string(const OrtValue *value, size_t index, tenon_string **string) {
  TN_ORT_CHECK(require_strings(value));
  TN_ORT_REQUIRE(index < value->count, "the index is %zu, but the tensor has %zu strings", index,
                 value->count);
  *string = (tenon_string *)tn_ort_data(value) + index;
  return NULL;
}

// ---- Writing

// What it had stays, and any more is zeros.
OrtStatus *tn_ort_GetResizedStringTensorElementBuffer(OrtValue *value, size_t index, size_t size,
                                                      char **out) {
  tenon_string *string;
  TN_ORT_CHECK(find_string(value, index, &string));
  char *bytes = size < PTRDIFF_MAX ? realloc((void *)string->bytes, size + 1) : NULL;
  if (!bytes) return tn_ort_no_memory();
  size_t kept = string->size < size ? string->size : size;
  memset(bytes + kept, 0, size + 1 - kept);
  *string = (tenon_string){bytes, size};
  *out = bytes;
  return NULL;
}

OrtStatus *tn_ort_set_string(OrtValue *tensor, size_t index, const char *bytes, size_t size) {
  char *room;
  TN_ORT_CHECK(tn_ort_GetResizedStringTensorElementBuffer(tensor, index, size, &room));
  if (size) memcpy(room, bytes, size);
  return NULL;
}

OrtStatus *tn_ort_FillStringTensorElement(OrtValue *value, const char *text, size_t index) {
  TN_ORT_REQUIRE(text, "a string is NULL");
  return tn_ort_set_string(value, index, text, strlen(text));
}

OrtStatus *tn_ort_FillStringTensor(OrtValue *value, const char *const *texts, size_t count) {
  TN_ORT_CHECK(require_strings(value));
  TN_ORT_REQUIRE(count == value->count, "these are %zu strings, but the tensor has %zu", count,
                 value->count);
  for (size_t k = 0; k < count; k++)
    TN_ORT_CHECK(tn_ort_FillStringTensorElement(value, texts[k], k));
  return NULL;
}

// ---- Reading. No NUL is counted or written.

OrtStatus *tn_ort_GetStringTensorElementLength(const OrtValue *value, size_t index, size_t *out) {
  tenon_string *string;
  TN_ORT_CHECK(find_string(value, index, &string));
  *out = string->size;
  return NULL;
}

OrtStatus *tn_ort_GetStringTensorElement(const OrtValue *value, size_t room, size_t index,
                                         void *buffer) {
  tenon_string *string;
  TN_ORT_CHECK(find_string(value, index, &string));
  TN_ORT_REQUIRE(room >= string->size, "the string takes %zu bytes, but the buffer has %zu",
                 string->size, room);
  if (string->size) memcpy(buffer, string->bytes, string->size);
  return NULL;
}

OrtStatus *tn_ort_GetStringTensorDataLength(const OrtValue *value, size_t *out) {
  TN_ORT_CHECK(require_strings(value));
  const tenon_string *strings = tn_ort_data(value);
  *out = 0;
  for (size_t k = 0; k < value->count; k++) *out += strings[k].size;
  return NULL;
}

OrtStatus *tn_ort_GetStringTensorContent(const OrtValue *value, void *buffer, size_t room,
                                         size_t *offsets, size_t count) {
  size_t size;
  TN_ORT_CHECK(tn_ort_GetStringTensorDataLength(value, &size));
  TN_ORT_REQUIRE(count == value->count && room >= size,
                 "the tensor has %zu strings of %zu bytes in all, but there is room for %zu of %zu",
                 value->count, size, count, room);
  const tenon_string *strings = tn_ort_data(value);
  for (size_t k = 0, at = 0; k < count; at += strings[k++].size) {
    offsets[k] = at;
    if (strings[k].size) memcpy((char *)buffer + at, strings[k].bytes, strings[k].size);
  }
  return NULL;
}
