// runtime/caches/mirror.h: memory that can be shown to several callers, as if each had a copy.
//
//   `data` ── shared mapping ──▶ a file in memory ◀── private mappings ── `views`
//
// A view shows what is written through `data`. But a write through a view goes to a page of that
// view's own, which the system makes at that moment: nobody else sees it, and the process's page
// table tells that it happened.
#ifndef TENON_RUNTIME_CACHES_MIRROR_H
#define TENON_RUNTIME_CACHES_MIRROR_H

#include <stdbool.h>
#include <stddef.h>

// A loop holds two: its past and its present.
enum { TN_MIRROR_VIEWS = 3 };

typedef struct tn_mirror {
  size_t size;
  char *data;
  char *views[TN_MIRROR_VIEWS];
} tn_mirror;

// False where the system has no such memory, or no more of it. Pages cost nothing until they are
// written.
bool tn_mirror_create(tn_mirror *mirror, size_t size);
void tn_mirror_destroy(const tn_mirror *mirror);

// Has the view show `data` again, in all its pages. False where the system refuses.
bool tn_mirror_reset(const tn_mirror *mirror, int view);
// A descriptor for the next function, or -1. Close it soon: after a fork it would show the parent.
int tn_open_page_map(void);
// Whether the view still shows `data` in the bytes up to `end`.
bool tn_mirror_is_unchanged(const tn_mirror *mirror, int view, size_t end, int page_map);
// Has the view keep what it shows now in those bytes, whatever is written through `data`.
void tn_mirror_freeze(const tn_mirror *mirror, int view, size_t first, size_t end);

#endif
