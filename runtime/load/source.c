#include "runtime/load/source.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/abi.h"
#include "runtime/error.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23  // Of Linux 5.14.
#endif

static tenon_status fail_with_errno(tenon_error *error, const char *action) {
  tenon_status status = errno == ENOMEM ? TENON_NO_MEMORY : TENON_IO_ERROR;
  return TN_FAIL(error, status, "cannot %s: %s", action, strerror(errno));
}

static tenon_status read_original(const tn_source *source, size_t offset, size_t size, char *to,
                                  tenon_error *error) {
  if (!source->has_descriptor) {
    memcpy(to, source->original + offset, size);
    return TENON_OK;
  }
  for (size_t done = 0; done < size;) {
    ssize_t count = pread(source->descriptor, to + done, size - done, (off_t)(offset + done));
    if (count == 0)
      return TN_FAIL(error, TENON_BAD_ARTIFACT, "the file was truncated while it was being read");
    if (count < 0 && errno != EINTR) return fail_with_errno(error, "read the file");
    if (count > 0) done += (size_t)count;
  }
  return TENON_OK;
}

// ---- Copies. The models of a process that have equal bytes share one.

// It lies in its own mapping, on the page after the bytes.
typedef struct tn_copy {
  tn_mapping mapping;
  size_t size;
  size_t users;
  struct tn_copy *next;
} tn_copy;

static tn_copy *full_copies;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;  // For that list, and for `users`.

static void take_mutex(void) {
  pthread_mutex_lock(&mutex);
}

static void unlock(void) {
  pthread_mutex_unlock(&mutex);
}

// A child must not inherit the mutex from a thread that it lacks.
static void hold_across_forks(void) {
  pthread_atfork(take_mutex, unlock, unlock);
}

static void lock(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, hold_across_forks);
  take_mutex();
}

static void release_copy(tn_copy *copy) {
  lock();
  bool is_last = --copy->users == 0;
  tn_copy **link = &full_copies;
  while (*link && *link != copy) link = &(*link)->next;
  if (is_last && *link) *link = copy->next;
  unlock();
  if (is_last) tn_unmap(copy->mapping);
}

static tn_copy *take_copy_starting_with(const char *head, size_t head_size, size_t size) {
  lock();
  tn_copy *copy = full_copies;
  while (copy && (copy->size != size || memcmp(copy->mapping.address, head, head_size) != 0))
    copy = copy->next;
  if (copy) copy->users++;
  unlock();
  return copy;
}

// The first piece holds the checksums, and so singles out a copy. The rest is compared too, so that
// a damaged file is refused whatever else is open.
static tn_copy *take_equal_copy(const tn_source *source) {
  char piece[16 << 10];
  tn_copy *copy = NULL;
  for (size_t at = 0; at < source->size; at += sizeof piece) {
    size_t size = source->size - at < sizeof piece ? source->size - at : sizeof piece;
    bool was_read = read_original(source, at, size, piece, NULL) == TENON_OK;
    if (was_read && at == 0) copy = take_copy_starting_with(piece, size, source->size);
    if (!copy) return NULL;
    if (!was_read || memcmp(copy->mapping.address + at, piece, size) != 0) {
      release_copy(copy);
      return NULL;
    }
  }
  return copy;
}

static tenon_status begin_copy(tn_source *source, tenon_error *error) {
  source->copy = take_equal_copy(source);
  if (!source->copy) {
    size_t room = tn_round_up(source->size, tn_page_size());
    tn_mapping mapping = tn_map_memory(room + sizeof(tn_copy));
    if (!mapping.address) return fail_with_errno(error, "hold the model in memory");
    madvise(mapping.address, mapping.size, MADV_DONTDUMP);  // Weights may be large, and secret.
    source->copy = (tn_copy *)(mapping.address + room);
    *source->copy = (tn_copy){mapping, source->size, .users = 1};
    source->missing = source->size;
  }
  source->bytes = source->copy->mapping.address;
  return TENON_OK;
}

static void offer_copy(tn_copy *copy) {
  mprotect(copy->mapping.address, copy->size, PROT_READ);  // Against the program's stray writes.
  lock();
  copy->next = full_copies;
  full_copies = copy;
  unlock();
}

// ---- Sources

tenon_status tn_source_from_file(tn_source *source, const char *path, bool in_place,
                                 tenon_error *error) {
  source->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);  // A pipe must not block.
  if (source->descriptor < 0) return fail_with_errno(error, "open the file");
  source->has_descriptor = true;
  struct stat status;
  if (fstat(source->descriptor, &status) != 0) return fail_with_errno(error, "read the file");
  if (!S_ISREG(status.st_mode)) return TN_FAIL(error, TENON_IO_ERROR, "not a regular file");
  source->size = (size_t)status.st_size;
  if (source->size == 0) return TENON_OK;
  if (!in_place) return begin_copy(source, error);

  source->mapping = tn_map_file(source->descriptor, 0, source->size, PROT_READ);
  source->bytes = source->mapping.address;
  if (!source->bytes) return fail_with_errno(error, "map the file");
  madvise(source->mapping.address, source->size, MADV_HUGEPAGE);  // For what is yet to be read.
  return TENON_OK;
}

tenon_status tn_source_from_memory(tn_source *source, const void *bytes, size_t size, bool in_place,
                                   tenon_error *error) {
  source->bytes = source->original = bytes;
  source->size = size;
  if (size == 0 || (in_place && (uintptr_t)bytes % TN_ALIGNMENT == 0)) return TENON_OK;
  return begin_copy(source, error);
}

tenon_status tn_source_fetch(tn_source *source, size_t end, tenon_error *error) {
  size_t start = source->size - source->missing;
  if (end <= start) return TENON_OK;
  end = tn_round_up(end, tn_page_size());
  size_t size = (end < source->size ? end : source->size) - start;
  char *to = source->copy->mapping.address + start;
  madvise(to, size, MADV_POPULATE_WRITE);  // Without huge pages, cheaper than a fault for each.
  TN_CHECK(read_original(source, start, size, to, error));
  source->missing -= size;
  if (!source->missing) offer_copy(source->copy);
  return TENON_OK;
}

// A mapped file's code comes from the file, where processes share it and perf finds its names.
// That fails on a noexec mount.
tenon_status tn_source_map_code(const tn_source *source, const char **code, size_t size,
                                tn_mapping *mapping, tenon_error *error) {
  if (source->mapping.address) {
    size_t offset = (size_t)(*code - source->bytes), lead = offset % tn_page_size();
    *mapping = tn_map_file(source->descriptor, offset - lead, lead + size, PROT_READ | PROT_EXEC);
  }
  if (!mapping->address) *mapping = tn_map_code(*code, size);
  if (!mapping->address) return fail_with_errno(error, "make the model's code executable");
  *code = mapping->address + mapping->size - size;
  return TENON_OK;
}

void tn_source_finish(tn_source *source) {
  if (source->has_descriptor) close(source->descriptor);
  source->has_descriptor = false;
  source->original = NULL;
}

void tn_source_release(tn_source *source) {
  tn_source_finish(source);
  tn_unmap(source->mapping);
  if (source->copy) release_copy(source->copy);
}
