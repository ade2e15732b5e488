#include "base/system/output.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

struct tn_output_file {
  tn_arena *arena;
  const char *path;
  const char *target;  // The same, with links followed.
  const char *folder;  // Of the target: neither a link nor a rename can leave its file system.
  FILE *file;
  bool replaces;
  const char *unnamed;    // How /proc shows a file that has no name yet.
  const char *temporary;  // While a file of that name is ours.
};

static _Noreturn void raise_errno(const tn_output_file *out) {
  tn_raise(tn_arena_diag(out->arena), TN_IO_ERROR, "cannot write %s: %s", out->path,
           strerror(errno));
}

static void discard(void *resource) {
  tn_output_file *out = resource;
  if (out->file) fclose(out->file);
  if (out->temporary) unlink(out->temporary);
}

bool tn_names_descriptor(const char *path) {
  static const char *const prefixes[] = {"/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/fd/",
                                         "/proc/"};
  for (int k = 0; k < TN_COUNT_OF(prefixes); k++)
    if (strncmp(path, prefixes[k], strlen(prefixes[k])) == 0) return true;
  return false;
}

static bool link_as(const tn_output_file *out, const char *name) {
  return linkat(AT_FDCWD, out->unnamed, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
}

// A file that replaces another is private until it has that one's permissions.
static FILE *create(const tn_output_file *out, const char *path, int flags) {
  int descriptor = open(path, flags | O_WRONLY | O_CLOEXEC, out->replaces ? 0600 : 0666);
  FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "wb");
  if (descriptor >= 0 && !file) close(descriptor);
  return file;
}

// For the unnamed file, or else a new one. Unlike mkstemp(), this heeds the user's umask.
static void take_temporary_name(tn_output_file *out) {
  for (int attempt = 0; !out->temporary; attempt++) {
    char *name =
        tn_arena_format(out->arena, "%s/.tenon-%d-%d.tmp", out->folder, (int)getpid(), attempt);
    if (!out->unnamed) out->file = create(out, name, O_CREAT | O_EXCL);
    if (out->unnamed ? link_as(out, name) : out->file != NULL) {
      out->temporary = name;
    } else if (errno != EEXIST) {
      raise_errno(out);
    }
  }
}

// Not every file system has unnamed files, and not every root has /proc.
static void open_unnamed(tn_output_file *out) {
  if (access("/proc/self/fd", F_OK) != 0) return;
  out->file = create(out, out->folder, O_TMPFILE);
  if (out->file) out->unnamed = tn_arena_format(out->arena, "/proc/self/fd/%d", fileno(out->file));
}

// What cannot be carried over leaves the new file more private, never less.
static void inherit_permissions(const tn_output_file *out, const struct stat *old) {
  static const char acl_name[] = "system.posix_acl_access";
  int descriptor = fileno(out->file);
  char *acl = tn_arena_alloc(out->arena, XATTR_SIZE_MAX, 1);
  ssize_t acl_size = getxattr(out->target, acl_name, acl, XATTR_SIZE_MAX);
  fremovexattr(descriptor, acl_name);  // The folder's default.
  bool keeps_group =
      fchown(descriptor, (uid_t)-1, old->st_gid) == 0 &&
      (acl_size <= 0 || fsetxattr(descriptor, acl_name, acl, (size_t)acl_size, 0) == 0);
  fchmod(descriptor, old->st_mode & (S_IRWXU | S_IRWXO | (keeps_group ? S_IRWXG : 0)));
  (void)!fchown(descriptor, old->st_uid, (gid_t)-1);  // Only root may.
}

tn_output_file *tn_output_open(tn_arena *arena, const char *path, size_t block_size) {
  char *buffer = tn_arena_alloc(arena, block_size, 1);
  tn_output_file *out = TN_NEW(arena, tn_output_file);
  *out = (tn_output_file){.arena = arena, .path = path};
  tn_arena_defer(arena, discard, out);

  struct stat status;
  bool exists = stat(path, &status) == 0;
  if (tn_names_descriptor(path) || (exists && !S_ISREG(status.st_mode))) {
    out->file = fopen(path, "wbe");
    if (!out->file) raise_errno(out);
  } else {
    char resolved[PATH_MAX];
    out->target = tn_arena_format(arena, "%s", realpath(path, resolved) ? resolved : path);
    out->folder = dirname(tn_arena_format(arena, "%s", out->target));
    out->replaces = exists;
    open_unnamed(out);
    if (!out->file) take_temporary_name(out);
    if (exists) inherit_permissions(out, &status);
  }
  setvbuf(out->file, buffer, _IOFBF, block_size);
  return out;
}

void tn_output_write(tn_output_file *out, const void *bytes, size_t size) {
  if (size && fwrite(bytes, 1, size, out->file) != size) raise_errno(out);
}

void tn_output_flush(tn_output_file *out) {
  if (fflush(out->file) != 0) raise_errno(out);
  // Or a power cut could leave neither file. EINVAL is a file system that cannot sync.
  if (out->replaces && fsync(fileno(out->file)) != 0 && errno != EINVAL) raise_errno(out);
}

void tn_output_commit(tn_output_file *out) {
  tn_output_flush(out);
  // Only a rename replaces a file, so a whole one has a temporary name for that instant.
  if (out->unnamed && !link_as(out, out->target)) take_temporary_name(out);
  FILE *file = out->file;
  out->file = NULL;
  if (fclose(file) != 0 || (out->temporary && rename(out->temporary, out->target) != 0))
    raise_errno(out);
  out->temporary = NULL;
}
