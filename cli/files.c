#include "cli/files.h"

#include <dirent.h>
#include <fnmatch.h>
#include <link.h>

#include "base/system/overwrite.h"
#include "check/report/finding.h"
#include "runtime/vm/functions.h"

static const char *output_suffix(const tn_request *request) {
  return request->as_pb ? "pb" : "npy";
}

const char *tn_output_path(tn_arena *arena, const tn_request *request, int number) {
  return tn_arena_format(arena, "%s/output_%d.%s", request->output, number, output_suffix(request));
}

// ---- Outputs

static void close_folder(void *folder) {
  closedir(folder);
}

// How many files of a series a command writes or removes is not known yet, so this takes them all.
static void declare_series(tn_arena *arena, const char *path, const char *stem,
                           const char *suffix) {
  const char *pattern = tn_arena_format(arena, "%s_+([0-9]).%s", stem, suffix);
  DIR *folder = opendir(path);
  if (!folder) return;
  tn_arena_defer(arena, close_folder, folder);
  for (const struct dirent *entry; (entry = readdir(folder));)
    if (fnmatch(pattern, entry->d_name, FNM_EXTMATCH) == 0)
      tn_declare_output(arena, tn_arena_format(arena, "%s/%s", path, entry->d_name));
}

// The folders count too: new files there would hide those that --expect has read.
static void declare_test_folder(tn_arena *arena, const char *folder) {
  const char *data_set = tn_arena_format(arena, "%s/test_data_set_0", folder);
  tn_declare_output(arena, folder);
  tn_declare_output(arena, tn_arena_format(arena, "%s/model.onnx", folder));
  tn_declare_output(arena, tn_arena_format(arena, "%s/model.tir", folder));
  tn_declare_output(arena, data_set);
  for (const char *const *name = tn_finding_files; *name; name++)
    tn_declare_output(arena, tn_arena_format(arena, "%s/%s", folder, *name));
  declare_series(arena, data_set, "input", "pb");
  declare_series(arena, data_set, "output", "pb");
}

// ---- Inputs

typedef struct loaded_files {
  tn_arena *arena;
  tn_words paths;
} loaded_files;

static int note_loaded(struct dl_phdr_info *info, size_t size, void *argument) {
  (void)size;
  loaded_files *loaded = argument;
  TN_PUSH(loaded->arena, loaded->paths, info->dlpi_name);
  return 0;
}

// Only the dynamic linker knows which file a name stands for, and which others that one needs.
static void declare_libraries(tn_arena *arena, const tn_paths *libraries) {
  tn_diag *diag = tn_arena_diag(arena);
  tenon_error error;  // The command reports it.
  for (int k = 0; k < libraries->count; k++)
    tn_find_in_library(libraries->items[k], NULL, 0, &error);
  loaded_files loaded = {.arena = arena};
  dl_iterate_phdr(note_loaded, &loaded);
  for (int k = 0; k < loaded.paths.count; k++) tn_declare_input(diag, loaded.paths.items[k]);
}

void tn_declare_files(tn_arena *arena, const tn_command *command, const tn_request *request) {
  const char *outputs[] = {request->output, request->report, request->drawing, request->trace};
  if (request->output && command->writes_folder) {
    declare_series(arena, request->output, "output", output_suffix(request));
    outputs[0] = NULL;
  }
  for (int k = 0; k < TN_COUNT_OF(outputs); k++)
    if (outputs[k]) tn_reserve_output(arena, outputs[k]);
  if (request->reduce) declare_test_folder(arena, request->reduce);

  tn_diag *diag = tn_arena_diag(arena);
  if (!tn_replaces_files(diag)) return;
  const char *inputs[] = {request->model, request->against, request->expect};
  for (int k = 0; k < TN_COUNT_OF(inputs); k++)
    if (inputs[k]) tn_declare_input(diag, inputs[k]);
  declare_libraries(arena, &request->compile.import.custom.libraries);
}
