#include "base/system/overwrite.h"

#include <sys/stat.h>

#include "base/map.h"

typedef struct identity {
  uint64_t device;
  uint64_t inode;
} identity;

// A device or a pipe has nothing to lose.
static bool identify(const char *path, identity *file) {
  struct stat status;
  if (stat(path, &status) != 0) return false;
  *file = (identity){status.st_dev, status.st_ino};
  return S_ISREG(status.st_mode) || S_ISDIR(status.st_mode);
}

static void forget_outputs(void *diag) {
  ((tn_diag *)diag)->outputs = NULL;
}

bool tn_declare_output(tn_arena *arena, const char *path) {
  tn_diag *diag = tn_arena_diag(arena);
  identity file;
  if (!identify(path, &file)) return false;
  if (!diag->outputs) {
    diag->outputs = tn_arena_copy(arena, &(tn_map){.arena = arena}, sizeof(tn_map));
    tn_arena_defer(arena, forget_outputs, diag);
  }
  char *kept = tn_arena_format(diag->outputs->arena, "%s", path);
  *tn_map_place(diag->outputs, &file, sizeof file) = kept;
  return true;
}

void tn_declare_input(tn_diag *diag, const char *path) {
  identity file, now;
  if (!diag->outputs || !identify(path, &file)) return;
  const char *output = tn_map_get(diag->outputs, &file, sizeof file);
  // Once an output has been replaced, a new file may get its old inode.
  if (!output || !identify(output, &now) || memcmp(&now, &file, sizeof file) != 0) return;
  diag->has_clash = true;
  tn_raise(diag, TN_INVALID, "the output '%s' would overwrite the input '%s'", output, path);
}

bool tn_replaces_files(const tn_diag *diag) {
  return diag->outputs != NULL;
}
