#include "base/file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static _Noreturn void raise_errno(tn_arena *arena, const char *path) {
  tn_raise(tn_arena_diag(arena), TN_IO_ERROR, "%s: %s", path, strerror(errno));
}

static void close_file(void *file) {
  fclose(file);
}

tn_text tn_read_file(tn_arena *arena, const char *path) {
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
  FILE *file = fopen(path, "wbe");
  if (!file) raise_errno(content->arena, path);
  bool written = fwrite(tn_text_string(content), 1, content->size, file) == content->size;
  if (fclose(file) != 0 || !written) raise_errno(content->arena, path);
}

bool tn_has_suffix(const char *path, const char *suffix) {
  size_t length = strlen(path);
  return length >= strlen(suffix) && strcasecmp(path + length - strlen(suffix), suffix) == 0;
}
