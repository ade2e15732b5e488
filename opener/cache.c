#include "opener/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <poll.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "opener/flags.h"
#include "opener/key.h"
#include "opener/program.h"

enum { DEFAULT_MEGABYTES = 10000, ABANDONED_AFTER_SECONDS = 24 * 3600, LOCK_PATIENCE_MS = 20 };

typedef struct cache {
  tn_opening *opening;
  tn_arena *arena;
  const char *folder;
  tn_arguments flags;
  tn_key key;  // With the salt of the last entry of its group that was seen, if any was.
} cache;

typedef TN_LIST(const char *) names;

static const char *path_in(const cache *c, const char *name, const char *suffix) {
  return tn_arena_format(c->arena, "%s/%s%s", c->folder, name, suffix);
}

// As long as an entry's name, by which the cache knows its own files.
static char *group_path(const cache *c, const char *suffix) {
  return tn_arena_format(c->arena, "%s/%s-%048d%s", c->folder, c->key.group, 0, suffix);
}

static void compile_to(const cache *c, const char *artifact) {
  tn_arguments flags = {0};
  for (int k = 0; k < c->flags.count; k++) TN_PUSH(c->arena, flags, c->flags.items[k]);
  TN_PUSH(c->arena, flags, (tn_argument){"-o", .path = artifact});
  tn_run_program(c->opening, "compile", flags, (tn_arguments){0});
  tn_load_artifact(c->opening, artifact);
}

// ---- The folder

// Returns false.
static bool warn(const cache *c, const char *reason) {
  const tn_listener *listener = &c->opening->listener;
  const char *message = tn_arena_format(
      c->arena, "%s cannot cache compiled models: %s; set TENON_COMPILE_CACHE", c->folder, reason);
  if (listener->warn) listener->warn(listener->state, message);
  tn_heed_cancellation(c->opening);
  return false;
}

static const char *home_folder(const cache *c) {
  enum { ROOM = 16 << 10 };
  const char *home = tn_origin_variable(c->opening->origin, "HOME");
  struct passwd user, *found = NULL;
  if (!home) getpwuid_r(getuid(), &user, tn_arena_alloc(c->arena, ROOM, 1), ROOM, &found);
  return found ? found->pw_dir : home;
}

// A failure shows when the folder itself is made.
static void make_parents(const cache *c) {
  char *path = tn_arena_format(c->arena, "%s", c->folder);
  for (char *slash = path; (slash = strchr(slash + 1, '/')) && slash[1]; *slash = '/') {
    *slash = '\0';
    mkdir(path, 0777);
  }
}

static bool find_folder(cache *c) {
  const tn_model_origin *origin = c->opening->origin;
  c->folder = tn_origin_variable(origin, "TENON_COMPILE_CACHE");
  if (c->folder && strcmp(c->folder, "off") == 0) return false;
  const char *caches = tn_origin_variable(origin, "XDG_CACHE_HOME");
  if (!c->folder) c->folder = tn_arena_format(c->arena, "%s/tenon", caches ? caches : "~/.cache");
  if (c->folder[0] == '~' && (!c->folder[1] || c->folder[1] == '/')) {
    const char *home = home_folder(c);
    if (!home) return warn(c, "this user has no home");
    c->folder = tn_arena_format(c->arena, "%s%s", home, c->folder + 1);
  }
  struct stat status;
  if (stat(c->folder, &status) != 0) {
    make_parents(c);
    if ((mkdir(c->folder, 0700) != 0 && errno != EEXIST) || stat(c->folder, &status) != 0)
      return warn(c, strerror(errno));
  }
  if (status.st_mode & S_IWOTH || (status.st_uid != 0 && status.st_uid != geteuid()))
    return warn(c, "they are native code, and another user may write there");
  return true;
}

static void close_folder(void *folder) {
  closedir(folder);
}

static names list_folder(const cache *c, const char *prefix) {
  names found = {0};
  tn_arena *scope = tn_arena_child(c->arena);
  DIR *folder = opendir(c->folder);
  if (folder) tn_arena_defer(scope, close_folder, folder);
  for (const struct dirent *file; folder && (file = readdir(folder));)
    if (tn_starts_with(file->d_name, prefix))
      TN_PUSH(c->arena, found, tn_arena_format(c->arena, "%s", file->d_name));
  tn_arena_destroy(scope);
  return found;
}

// ---- Hits

static bool try_entry(cache *c, const char *name, bool wants_other_targets) {
  tn_key entry;
  if (!tn_parse_key(name, &entry)) return false;
  if (strcmp(entry.salt, c->key.salt) != 0) {
    memcpy(c->key.salt, entry.salt, sizeof entry.salt);
    tn_digest_key(c->opening, c->flags, &c->key);
  }
  bool is_exact = strcmp(entry.targets, c->key.targets) == 0;
  bool fits = wants_other_targets ? !is_exact && entry.count[0] > '1' : is_exact;
  if (!fits || strcmp(entry.digest, c->key.digest) != 0) return false;
  const char *path = path_in(c, name, "");
  // It may be damaged, gone, or for other CPUs.
  if (tenon_model_open(path, &c->opening->load_options, &c->opening->model, NULL) != TENON_OK)
    return false;
  utimensat(AT_FDCWD, path, NULL, 0);
  return true;
}

// Whoever names no target is also served by an entry for several, such as a container's build
// leaves. One for a single target might be far below this CPU.
static bool reuse(cache *c) {
  names group = list_folder(c, c->key.group);
  int rounds = tn_find_flag(c->flags, "--target") ? 1 : 2;
  for (int round = 0; round < rounds; round++)
    for (int k = 0; k < group.count; k++)
      if (try_entry(c, group.items[k], round > 0)) return true;
  return false;
}

// ---- The lock, of a group, so that its first entries agree on their salt

typedef struct lock {
  const char *path;
  int descriptor;
  bool is_held;
} lock;

static void unlock(void *resource) {
  const lock *l = resource;
  if (l->is_held) unlink(l->path);
  flock(l->descriptor, LOCK_UN);  // A forked child may keep the file open.
  close(l->descriptor);
}

static bool take_lock(const cache *c) {
  lock *l = TN_NEW(c->arena, lock);
  l->path = group_path(c, ".lock");
  l->descriptor = open(l->path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
  if (l->descriptor < 0) return warn(c, strerror(errno));
  tn_arena_defer(c->arena, unlock, l);
  // Not every file system has locks.
  while (flock(l->descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    poll(NULL, 0, LOCK_PATIENCE_MS);
    tn_heed_cancellation(c->opening);
  }
  l->is_held = true;
  return true;
}

// ---- Trimming

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *walk) {
  (void)status, (void)kind, (void)walk;
  remove(path);
  return 0;
}

static void remove_tree(void *path) {
  nftw(path, remove_one, 2, FTW_DEPTH | FTW_PHYS);
}

static int64_t size_limit(const cache *c) {
  static const char variable[] = "TENON_COMPILE_CACHE_MB";
  const char *text = tn_origin_variable(c->opening->origin, variable);
  if (text && text[strspn(text, "0123456789")])
    tn_abandon(c->opening, TENON_UNSUPPORTED, "%s must be a whole number, not '%s'", variable,
               text);
  int64_t bytes, megabytes = text ? strtoll(text, NULL, 10) : DEFAULT_MEGABYTES;
  return __builtin_mul_overflow(megabytes, 1000000, &bytes) ? INT64_MAX : bytes;
}

typedef struct old_entry {
  const char *path;
  int64_t size;
  struct timespec used;
} old_entry;

static int by_recency(const void *a, const void *b) {
  struct timespec x = ((const old_entry *)a)->used, y = ((const old_entry *)b)->used;
  if (x.tv_sec != y.tv_sec) return x.tv_sec < y.tv_sec ? 1 : -1;
  return (x.tv_nsec < y.tv_nsec) - (x.tv_nsec > y.tv_nsec);
}

// The suffix of a file that the cache has made, and otherwise "". The user may keep others there.
static const char *our_suffix(const char *name) {
  size_t length = strspn(name, "0123456789abcdef-");
  return length >= 64 && name[length] == '.' ? strrchr(name, '.') : "";
}

// Removes the entries that were used longest ago. Whoever has one open keeps it.
static void trim(const cache *c, const char *newest, int64_t room) {
  TN_LIST(old_entry) entries = {0};
  names all = list_folder(c, "");
  for (int k = 0; k < all.count; k++) {
    const char *suffix = our_suffix(all.items[k]), *path = path_in(c, all.items[k], "");
    struct stat status;
    if (!*suffix || lstat(path, &status) != 0) continue;  // Another process may be trimming too.
    if (strcmp(path, newest) == 0) {
      room -= status.st_size;
    } else if (strcmp(suffix, ".tenon") == 0) {
      TN_PUSH(c->arena, entries, (old_entry){path, status.st_size, status.st_mtim});
    } else if ((strcmp(suffix, ".lock") == 0 || tn_starts_with(suffix, ".work")) &&
               status.st_mtime < time(NULL) - ABANDONED_AFTER_SECONDS) {
      remove_tree((void *)path);
    }
  }
  if (entries.count) qsort(entries.items, (size_t)entries.count, sizeof(old_entry), by_recency);
  for (int k = 0; k < entries.count; k++) {
    room -= entries.items[k].size;
    if (room < 0) unlink(entries.items[k].path);
  }
}

// ---- Misses

// Whether every user may read it. Only then may they read an entry that was made from it.
static bool is_public(const tn_argument *source) {
  char path[PATH_MAX];
  struct stat status;
  if (tn_is_in_memory(source) || !realpath(source->path, path) || stat(path, &status) != 0 ||
      !(status.st_mode & S_IROTH))
    return false;
  for (char *slash; (slash = strrchr(path, '/'));) {
    *slash = '\0';
    if (stat(*path ? path : "/", &status) != 0 || !(status.st_mode & S_IXOTH)) return false;
  }
  return true;
}

static bool restrict_access(const tn_model_origin *origin, const char *artifact) {
  for (int k = 0; k < origin->sources.count; k++)
    if (!is_public(&origin->sources.items[k].file)) return chmod(artifact, 0600) == 0;
  return true;
}

// The artifact is made in a folder that nobody else may enter. Its name shows in the compiler's
// command line, and so has no salt.
static bool add(cache *c) {
  tn_opening *o = c->opening;
  int64_t room = size_limit(c);
  char *work = group_path(c, ".work-XXXXXX");
  if (!mkdtemp(work)) return warn(c, strerror(errno));
  tn_arena_defer(c->arena, remove_tree, work);
  if (!*c->key.salt) tn_draw_salt(&c->key);
  tn_digest_key(o, c->flags, &c->key);
  const char *artifact = tn_arena_format(c->arena, "%s/model.tenon", work);
  compile_to(c, artifact);

  tn_key after = c->key;
  tn_digest_key(o, c->flags, &after);
  const char *entry = path_in(c, tn_key_text(c->arena, &c->key), ".tenon");
  if (strcmp(after.digest, c->key.digest) == 0 && tn_sources_are_unchanged(o->origin) &&
      restrict_access(o->origin, artifact) && rename(artifact, entry) == 0)
    trim(c, entry, room);
  return true;
}

static bool may_cache(const tn_model_origin *origin) {
  bool is_from_memory = false;
  for (int k = 0; k < origin->sources.count; k++)
    is_from_memory |= tn_is_in_memory(&origin->sources.items[k].file);
  const char *consent = tn_origin_variable(origin, "TENON_COMPILE_CACHE_BYTES");
  return !is_from_memory || origin->caches_memory || (consent && strcmp(consent, "1") == 0);
}

void tn_obtain_model(tn_opening *o, tn_arguments flags) {
  cache c = {o, o->arena, .flags = flags};
  if (may_cache(o->origin) && find_folder(&c) && tn_start_key(o, flags, &c.key)) {
    if (reuse(&c)) return;
    // The lock's last holder may have made the entry.
    if (take_lock(&c) && (reuse(&c) || add(&c))) return;
  }
  compile_to(&c, tn_unnamed_file(o));
}
