#include "runtime/caches/mirror.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/memory/pages.h"

// With their views, these take half of the mappings that Linux gives a process by default.
enum { MOST_MIRRORS = 8192 };
static atomic_int mirror_count;

// ---- Mappings

static int create_file(size_t size) {
  enum { CLOSE_ON_EXEC = 1 };  // MFD_CLOEXEC, which older C libraries lack.
  struct rlimit limit;         // Past this, the system would send a signal.
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || size > limit.rlim_cur) return -1;
  int file = (int)syscall(SYS_memfd_create, "tenon-cache", CLOSE_ON_EXEC);
  if (file < 0 || ftruncate(file, (off_t)size) == 0) return file;
  close(file);
  return -1;
}

static char *map(int file, size_t size, int sharing) {
  void *address = mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_NORESERVE, file, 0);
  return address == MAP_FAILED ? NULL : address;
}

void tn_mirror_destroy(const tn_mirror *mirror) {
  tn_unmap((tn_mapping){mirror->data, mirror->size});
  for (int k = 0; k < TN_MIRROR_VIEWS; k++) tn_unmap((tn_mapping){mirror->views[k], mirror->size});
  mirror_count--;
}

// All views are made now, so that no file stays open.
static bool create(tn_mirror *mirror, size_t size) {
  *mirror = (tn_mirror){.size = size};
  int file = ++mirror_count <= MOST_MIRRORS ? create_file(size) : -1;
  bool is_whole = file >= 0 && (mirror->data = map(file, size, MAP_SHARED));
  for (int k = 0; is_whole && k < TN_MIRROR_VIEWS; k++)
    is_whole = (mirror->views[k] = map(file, size, MAP_PRIVATE)) != NULL;
  if (file >= 0) close(file);
  if (!is_whole) tn_mirror_destroy(mirror);
  return is_whole;
}

// ---- Views

// That fails for locked memory, whose views have had pages of their own from the start.
bool tn_mirror_reset(const tn_mirror *mirror, int view) {
  return madvise(mirror->views[view], mirror->size, MADV_DONTNEED) == 0;
}

// An entry of the page map, as proc_pid_pagemap(5) has it.
static bool is_own_page(uint64_t entry) {
  enum { OF_FILE = 61, SWAPPED, PRESENT };
  return (entry >> PRESENT & 1 || entry >> SWAPPED & 1) && !(entry >> OF_FILE & 1);
}

int tn_open_page_map(void) {
  return open("/proc/thread-self/pagemap", O_RDONLY | O_CLOEXEC);
}

bool tn_mirror_is_unchanged(const tn_mirror *mirror, int view, size_t end, int page_map) {
  enum { AT_ONCE = 1024 };
  size_t page = tn_page_size(), first = (uintptr_t)mirror->views[view] / page;
  bool is_unchanged = true;
  for (size_t at = 0, pages = (end + page - 1) / page; at < pages && is_unchanged; at += AT_ONCE) {
    uint64_t entries[AT_ONCE];
    size_t count = pages - at < AT_ONCE ? pages - at : AT_ONCE, bytes = count * sizeof *entries;
    is_unchanged =
        pread(page_map, entries, bytes, (off_t)((first + at) * sizeof *entries)) == (ssize_t)bytes;
    for (size_t k = 0; k < count && is_unchanged; k++) is_unchanged = !is_own_page(entries[k]);
  }
  return is_unchanged;
}

// A write that changes nothing, and loses none that another thread makes at the same time.
void tn_mirror_freeze(const tn_mirror *mirror, int view, size_t first, size_t end) {
  static volatile const char nothing = 0;  // A compiler would make a load of adding a plain 0.
  size_t page = tn_page_size();
  for (size_t at = first / page * page; at < end; at += page)
    __atomic_fetch_add(mirror->views[view] + at, nothing, __ATOMIC_RELAXED);
}

// ---- Whether the system does all that

static bool is_supported;

// Answers depend on it, and emulators and sandboxes take these calls without heeding them.
static void probe(void) {
  tn_mirror mirror;
  if (!create(&mirror, tn_page_size())) return;
  volatile char *data = mirror.data, *view = mirror.views[0];
  int page_map = tn_open_page_map();
  *data = 1;
  bool holds = *view == 1 && tn_mirror_is_unchanged(&mirror, 0, 1, page_map);
  tn_mirror_freeze(&mirror, 0, 0, 1);
  *data = 2;
  holds = holds && *view == 1 && !tn_mirror_is_unchanged(&mirror, 0, 1, page_map);
  holds = holds && tn_mirror_reset(&mirror, 0) && *view == 2;
  *data = 3;
  is_supported = holds && *view == 3 && tn_mirror_is_unchanged(&mirror, 0, 1, page_map);
  if (page_map >= 0) close(page_map);
  tn_mirror_destroy(&mirror);
}

bool tn_mirror_create(tn_mirror *mirror, size_t size) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, probe);
  return is_supported && create(mirror, size);
}
