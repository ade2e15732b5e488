#include "runtime/memory/pages.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runtime/abi.h"

size_t tn_page_size(void) {
  return (size_t)sysconf(_SC_PAGESIZE);
}

static tn_mapping mapping_at(void *address, size_t size) {
  return address == MAP_FAILED ? (tn_mapping){0} : (tn_mapping){address, size};
}

static tn_mapping map_anonymous(size_t size, int protection, int sharing) {
  return mapping_at(mmap(NULL, size, protection, sharing | MAP_ANONYMOUS, -1, 0), size);
}

void tn_unmap(tn_mapping mapping) {
  if (mapping.address) munmap(mapping.address, mapping.size);
}

tn_mapping tn_map_memory(size_t size) {
  // Small pages lie anywhere, and so crowd some sets of L2: weights that should fit there do not.
  if (size % TN_HUGE_PAGE_SIZE >= TN_HUGE_PAGE_SIZE / 4)
    size = tn_round_up(size, TN_HUGE_PAGE_SIZE);
  if (size < TN_HUGE_PAGE_SIZE) return map_anonymous(size, PROT_READ | PROT_WRITE, MAP_PRIVATE);
  // The system only gives a huge page to an aligned range, so map more and trim the ends.
  size = tn_round_up(size, tn_page_size());
  tn_mapping wide = map_anonymous(size + TN_HUGE_PAGE_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE);
  if (!wide.address) return wide;
  size_t lead = -(uintptr_t)wide.address % TN_HUGE_PAGE_SIZE;
  char *start = wide.address + lead;
  if (lead) munmap(wide.address, lead);
  munmap(start + size, TN_HUGE_PAGE_SIZE - lead);
  madvise(start, size, MADV_HUGEPAGE);  // Only a wish.
  return (tn_mapping){start, size};
}

tn_mapping tn_map_file(int descriptor, size_t offset, size_t size, int protection) {
  return mapping_at(mmap(NULL, size, protection, MAP_PRIVATE, descriptor, (off_t)offset), size);
}

// ---- Code

static tn_mapping keep_if(bool succeeded, tn_mapping mapping) {
  if (succeeded) return mapping;
  tn_unmap(mapping);
  return (tn_mapping){0};
}

static tn_mapping write_then_protect(const void *code, size_t size) {
  tn_mapping pages = map_anonymous(size, PROT_READ | PROT_WRITE, MAP_PRIVATE);
  if (!pages.address) return pages;
  memcpy(pages.address, code, size);
  return keep_if(mprotect(pages.address, size, PROT_READ | PROT_EXEC) == 0, pages);
}

// Under memory-deny-write-execute (PR_SET_MDWE, or systemd's filter) a mapping cannot become
// executable. So this one starts out so, and is filled through a short-lived second view of its
// pages. Unlike a memfd, that is not subject to RLIMIT_FSIZE or to vm.memfd_noexec.
static tn_mapping write_through_alias(const void *code, size_t size) {
  tn_mapping pages = map_anonymous(size, PROT_READ | PROT_EXEC, MAP_SHARED);
  if (!pages.address) return pages;
  tn_mapping alias = mapping_at(mremap(pages.address, 0, size, MREMAP_MAYMOVE), size);
  bool is_writable = alias.address && mprotect(alias.address, size, PROT_READ | PROT_WRITE) == 0;
  if (is_writable) memcpy(alias.address, code, size);
  tn_unmap(alias);
  return keep_if(is_writable, pages);
}

tn_mapping tn_map_code(const void *code, size_t size) {
  tn_mapping pages = write_then_protect(code, size);
  if (!pages.address) pages = write_through_alias(code, size);
  if (pages.address) __builtin___clear_cache(pages.address, pages.address + size);
  return pages;
}
