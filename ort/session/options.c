#include "ort/session/options.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/map.h"

enum { HIGHEST_LEVEL = 3 };

const OrtSessionOptions tn_ort_default_options = {HIGHEST_LEVEL, .logger.level = -1};

// ---- Their life

static OrtStatus *add_data_file(OrtSessionOptions *options, const char *location, const char *bytes,
                                size_t size) {
  TN_ORT_REQUIRE(location && (bytes || !size), "a data file's name or content is NULL");
  tn_ort_data_file *file = malloc(sizeof *file + strlen(location) + 1),
                   **end = &options->data_files;
  if (!file) return tn_ort_no_memory();
  *file = (tn_ort_data_file){NULL, bytes ? bytes : "", size};
  stpcpy(file->location, location);
  while (*end) end = &(*end)->next;
  *end = file;
  return NULL;
}

static OrtStatus *copy_lists(OrtSessionOptions *to, const OrtSessionOptions *from) {
  to->entries = to->named_sizes = to->denoted_sizes = (OrtKeyValuePairs){0};
  to->data_files = NULL;
  TN_ORT_CHECK(tn_ort_copy_pairs(&to->entries, &from->entries));
  TN_ORT_CHECK(tn_ort_copy_pairs(&to->named_sizes, &from->named_sizes));
  TN_ORT_CHECK(tn_ort_copy_pairs(&to->denoted_sizes, &from->denoted_sizes));
  for (const tn_ort_data_file *file = from->data_files; file; file = file->next)
    TN_ORT_CHECK(add_data_file(to, file->location, file->bytes, file->size));
  return NULL;
}

OrtStatus *tn_ort_CloneSessionOptions(const OrtSessionOptions *options, OrtSessionOptions **out) {
  OrtSessionOptions *copy;
  TN_ORT_NEW(copy);
  *copy = *options;
  OrtStatus *status = copy_lists(copy, options);
  if (status) tn_ort_ReleaseSessionOptions(copy);
  *out = status ? NULL : copy;
  return status;
}

OrtStatus *tn_ort_CreateSessionOptions(OrtSessionOptions **out) {
  return tn_ort_CloneSessionOptions(&tn_ort_default_options, out);
}

void tn_ort_ReleaseSessionOptions(OrtSessionOptions *options) {
  if (!options) return;
  tn_ort_clear_pairs(&options->entries);
  tn_ort_clear_pairs(&options->named_sizes);
  tn_ort_clear_pairs(&options->denoted_sizes);
  for (tn_ort_data_file *file = options->data_files, *next; file; file = next) {
    next = file->next;
    free(file);
  }
  free(options);
}

// ---- Settings

// ONNX Runtime keeps its fast kernels at every level, and -O0 has none.
OrtStatus *tn_ort_SetSessionGraphOptimizationLevel(OrtSessionOptions *options,
                                                   GraphOptimizationLevel level) {
  TN_ORT_REQUIRE(level == ORT_ENABLE_ALL || (level >= 0 && level <= ORT_ENABLE_LAYOUT),
                 "there is no optimization level %d", level);
  options->level = level < 1 ? 1 : level;
  if (level > HIGHEST_LEVEL) options->level = HIGHEST_LEVEL;
  return NULL;
}

OrtStatus *tn_ort_SetIntraOpNumThreads(OrtSessionOptions *options, int threads) {
  options->threads = threads > 0 ? threads : 0;
  return NULL;
}

OrtStatus *tn_ort_DisablePerSessionThreads(OrtSessionOptions *options) {
  options->shares_pool = true;
  return NULL;
}

OrtStatus *tn_ort_EnableProfiling(OrtSessionOptions *options, const char *prefix) {
  (void)prefix;
  options->wants_profile = true;
  return NULL;
}

OrtStatus *tn_ort_DisableProfiling(OrtSessionOptions *options) {
  options->wants_profile = false;
  return NULL;
}

OrtStatus *tn_ort_SetOptimizedModelFilePath(OrtSessionOptions *options, const char *path) {
  options->wants_optimized_model = path && *path;
  return NULL;
}

OrtStatus *tn_ort_SessionOptionsSetLoadCancellationFlag(OrtSessionOptions *options, bool cancels) {
  options->is_cancelled = cancels;
  return NULL;
}

OrtStatus *tn_ort_SetSessionLogId(OrtSessionOptions *options, const char *id) {
  snprintf(options->logger.id, sizeof options->logger.id, "%s", id ? id : "");
  return NULL;
}

OrtStatus *tn_ort_SetSessionLogSeverityLevel(OrtSessionOptions *options, int level) {
  options->logger.level = level;
  return NULL;
}

OrtStatus *tn_ort_SetUserLoggingFunction(OrtSessionOptions *options, OrtLoggingFunction function,
                                         void *state) {
  options->logger.function = function;
  options->logger.state = state;
  return NULL;
}

static OrtStatus *set_size(OrtKeyValuePairs *sizes, const char *key, int64_t size) {
  char text[24];
  snprintf(text, sizeof text, "%" PRId64, size);
  return tn_ort_set_pair(sizes, key, text);
}

OrtStatus *tn_ort_AddFreeDimensionOverride(OrtSessionOptions *options, const char *denotation,
                                           int64_t size) {
  return set_size(&options->denoted_sizes, denotation, size);
}

OrtStatus *tn_ort_AddFreeDimensionOverrideByName(OrtSessionOptions *options, const char *name,
                                                 int64_t size) {
  return set_size(&options->named_sizes, name, size);
}

OrtStatus *tn_ort_AddExternalInitializersFromFilesInMemory(OrtSessionOptions *options,
                                                           const char *const *locations,
                                                           char *const *contents,
                                                           const size_t *sizes, size_t count) {
  for (size_t k = 0; k < count; k++)
    TN_ORT_CHECK(add_data_file(options, locations[k], contents[k], sizes[k]));
  return NULL;
}

// ---- Config entries

OrtStatus *tn_ort_AddSessionConfigEntry(OrtSessionOptions *options, const char *key,
                                        const char *value) {
  TN_ORT_REQUIRE(key && *key, "a config entry needs a key");
  return tn_ort_set_pair(&options->entries, key, value);
}

OrtStatus *tn_ort_HasSessionConfigEntry(const OrtSessionOptions *options, const char *key,
                                        int *out) {
  *out = tn_ort_GetKeyValue(&options->entries, key) != NULL;
  return NULL;
}

OrtStatus *tn_ort_GetSessionConfigEntry(const OrtSessionOptions *options, const char *key,
                                        char *buffer, size_t *size) {
  const char *value = tn_ort_GetKeyValue(&options->entries, key);
  TN_ORT_REQUIRE(value, "there is no config entry '%s'", key ? key : "");
  size_t room = *size;
  *size = strlen(value) + 1;
  TN_ORT_REQUIRE(!buffer || room >= *size, "the config entry takes %zu bytes", *size);
  if (buffer) stpcpy(buffer, value);
  return NULL;
}

OrtStatus *tn_ort_GetSessionOptionsConfigEntries(const OrtSessionOptions *options,
                                                 OrtKeyValuePairs **out) {
  OrtKeyValuePairs *copy;
  TN_ORT_NEW(copy);
  OrtStatus *status = tn_ort_copy_pairs(copy, &options->entries);
  if (status) tn_ort_ReleaseKeyValuePairs(copy);
  *out = status ? NULL : copy;
  return status;
}

// ---- As flags

static const char *size_for(const OrtSessionOptions *options, const tn_declared_axis *axis) {
  const char *size = *axis->name ? tn_ort_GetKeyValue(&options->named_sizes, axis->name) : NULL;
  for (size_t k = 0; !size && *axis->denotation && k < options->denoted_sizes.count; k++)
    if (strcasecmp(options->denoted_sizes.keys[k], axis->denotation) == 0)
      size = options->denoted_sizes.values[k];
  return axis->size < 0 ? size : NULL;
}

// One set of options may serve several models, so an override that fits no axis is no failure.
static void add_dims(tn_arena *arena, const OrtSessionOptions *options, tn_argument model,
                     tn_arguments *flags) {
  if (!options->named_sizes.count && !options->denoted_sizes.count) return;
  tn_outline outline = tn_read_outline(arena, model.path, model.bytes, model.size);
  tn_map seen = {.arena = arena};
  for (int k = 0; k < outline.inputs.count; k++) {
    const tn_declared_port *input = &outline.inputs.items[k];
    for (int at = 0; at < input->axes.count; at++) {
      const tn_declared_axis *axis = &input->axes.items[at];
      const char *size = size_for(options, axis);
      const char *name =
          *axis->name ? axis->name : tn_arena_format(arena, "%s.%d", input->name, at);
      if (!size || tn_map_find(&seen, name)) continue;
      tn_map_set(&seen, name, size);
      const char *flag = tn_arena_format(arena, "--dim=%s=%s..%s", name, size, size);
      TN_PUSH(arena, *flags, (tn_argument){.text = flag});
    }
  }
}

tn_arguments tn_ort_flags(tn_arena *arena, const OrtSessionOptions *options, tn_argument model) {
  tn_arguments flags = {0};
  TN_PUSH(arena, flags, (tn_argument){.text = tn_arena_format(arena, "-O%d", options->level)});
  add_dims(arena, options, model, &flags);
  for (const tn_ort_data_file *file = options->data_files; file; file = file->next) {
    const char *text = tn_arena_format(arena, TN_DATA_FILE "%s=", file->location);
    TN_PUSH(arena, flags, (tn_argument){text, .bytes = file->bytes, .size = file->size});
  }
  const char *folder =
      tn_ort_GetKeyValue(&options->entries, "session.model_external_initializers_file_folder_path");
  if (folder && *folder && model.bytes)
    TN_PUSH(arena, flags, (tn_argument){TN_DATA_FOLDER, .path = folder});
  return flags;
}
