#include "base/system/file.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/system/output.h"
#include "base/system/overwrite.h"
#include "base/system/process.h"

static _Noreturn void raise_errno(tn_arena *arena, const char *path) {
  tn_raise(tn_arena_diag(arena), TN_IO_ERROR, "%s: %s", path, strerror(errno));
}

static void close_file(void *file) {
  fclose(file);
}

tn_text tn_read_file(tn_arena *arena, const char *path) {
  tn_declare_input(tn_arena_diag(arena), path);
  tn_arena *scope = tn_arena_child(arena);
  FILE *file = fopen(path, "rbe");
  if (!file) raise_errno(arena, path);
  tn_arena_defer(scope, close_file, file);

  tn_text content = {.arena = arena};
  char block[BUFSIZ];
  while (!feof(file)) {
    size_t count = fread(block, 1, sizeof block, file);
    if (ferror(file)) raise_errno(arena, path);
    tn_text_append(&content, block, count);
  }
  tn_arena_destroy(scope);
  return content;
}

void tn_write_file(const char *path, const tn_text *content) {
  tn_arena *scope = tn_arena_child(content->arena);
  tn_output_file *out = tn_output_open(scope, path, BUFSIZ);
  tn_output_write(out, content->bytes, content->size);
  tn_output_commit(out);
  tn_arena_destroy(scope);
}

const char *tn_memory_file(tn_arena *arena) {
  int descriptor = memfd_create("tenon", 0);
  FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "rb");
  if (!file) raise_errno(arena, "a file in memory");
  tn_arena_defer(arena, close_file, file);
  return tn_arena_format(arena, "/proc/self/fd/%d", descriptor);
}

bool tn_has_suffix(const char *path, const char *suffix) {
  size_t length = strlen(path);
  return length >= strlen(suffix) && strcasecmp(path + length - strlen(suffix), suffix) == 0;
}

// ---- Folders

void tn_make_folder(tn_arena *arena, const char *path) {
  char *prefix = tn_arena_format(arena, "%s/", path);
  for (char *slash = strchr(prefix + (*path == '/'), '/'); slash; slash = strchr(slash + 1, '/')) {
    *slash = '\0';
    if (mkdir(prefix, 0777) != 0 && errno != EEXIST)
      tn_raise(tn_arena_diag(arena), TN_IO_ERROR, "cannot create '%s': %s", path, strerror(errno));
    *slash = '/';
  }
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
  (void)status, (void)kind, (void)walk;
  remove(path);
  return 0;
}

static void remove_tree(void *path) {
  enum { OPEN_FOLDERS = 8 };
  nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

// The processes that were writing there may take a moment to die too.
static void remove_abandoned_tree(void *path) {
  for (int attempt = 0; attempt < 100 && access(path, F_OK) == 0; attempt++) {
    nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
    remove_tree(path);
  }
}

const char *tn_temporary_folder(tn_arena *arena) {
  const char *parent = getenv("TMPDIR");
  char *path = tn_arena_format(arena, "%s/tenon-XXXXXX", parent && *parent ? parent : "/tmp");
  if (!mkdtemp(path)) raise_errno(arena, path);
  tn_upon_death(arena, remove_abandoned_tree, path);
  tn_arena_defer(arena, remove_tree, path);
  return path;
}
