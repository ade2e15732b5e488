// runtime/caches/kv_cache.h: the memory that a context keeps for each pair of a past and a present.
//
// A cache of a kind that is in place lies in its output's block, and that output's spare holds a
// dense copy on demand. Any other is written as a plain output, whose block is then put aside to be
// the next run's input.
#ifndef TENON_RUNTIME_CACHES_KV_CACHE_H
#define TENON_RUNTIME_CACHES_KV_CACHE_H

#include "runtime/caches/layout.h"
#include "runtime/caches/lending.h"
#include "runtime/memory/block.h"

// What the last run did to a cache that is in place.
typedef struct tn_cache_update {
  bool has_opened;
  bool is_anew;          // It kept nothing that the cache held.
  tn_positions written;  // Before a window dropped any.
} tn_cache_update;

typedef struct tn_kv_cache {
  tenon_context *context;
  const tn_kv_cache_record *record;
  bool is_held;  // Otherwise the next run starts from no positions, or from zeros.
  bool has_shape;
  int64_t shape[TN_MAX_RANK];  // Of what it holds, or held last,
  int64_t intact;              // and how many of those positions no failed run has overwritten.
  bool is_spoiled;             // A run has overwritten what it held, and has not succeeded.
  int64_t length;              // The positions that the last run wrote or kept.
  int64_t dropped;             // By a window, since the text began.
  int64_t panels;              // The room along the axis, in units of TN_KV_CACHE_PANEL.
  tn_cache_update update;
  const void *dense;  // The last run's output, once it has been asked for.
  tn_block carried;   // Of a kind that is not in place.
  // With a lender:
  struct tn_lent_text *text;    // The one whose cache this run has.
  const tn_lent_present *lent;  // The last run's output, if that was lent.
  bool is_away;                 // Its block has left the context, and nothing was lent.
} tn_kv_cache;

// The KV cache of an input or an output; NULL for any other port.
tn_kv_cache *tn_kv_cache_for(const tenon_context *context, const tenon_port *port);

static inline bool tn_is_kept_in_place(const tn_kv_cache *cache) {
  return cache && tn_cache_is_in_place(cache->record->kind);
}
// The one in which its elements lie.
tn_block *tn_kv_cache_block(tn_kv_cache *cache);
tn_cache_layout tn_kv_cache_layout(const tn_kv_cache *cache);
// It then holds so many positions, all of them intact.
void tn_settle_kv_cache(tn_kv_cache *cache, int64_t length);
void tn_empty_kv_cache(tn_kv_cache *cache);

// Gives a past that is not bound its shape, once the other inputs have their extents.
tenon_status tn_prepare_past(tn_kv_cache *cache, tenon_error *error);
// After that, and before a run: gives them their data. One that is in place gets a dense copy only
// if `copies`.
tenon_status tn_read_pasts(tenon_context *context, bool copies, tenon_error *error);

// The instruction `cache` or `cache_part`, for a run that leaves `length` positions.
tenon_status tn_open_kv_cache(tn_kv_cache *cache, tn_positions written, int64_t length,
                              int64_t room, tenon_error *error);
// The instruction `cache_anew`.
tenon_status tn_renew_kv_cache(tn_kv_cache *cache, const int64_t *shape, int64_t room,
                               tenon_error *error);
// After a run that succeeded, each present becomes the next past. A failure changes none.
tenon_status tn_commit_kv_caches(tenon_context *context, tenon_error *error);

// Of a cache that is in place. `present` has the shape that the last run gave.
void tn_write_present(tn_kv_cache *cache, const tn_tensor *present, void *to);
// Likewise, into memory of the context's. Sets `dense`.
tenon_status tn_copy_present(tn_kv_cache *cache, const tn_tensor *present, tenon_error *error);

#endif
