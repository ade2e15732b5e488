// runtime/vm/kv_cache.h: the memory that a context keeps for each pair of a past and a present.
//
// A KV cache lies in its output's block, and that output's spare holds a dense copy on demand.
#ifndef TENON_RUNTIME_VM_KV_CACHE_H
#define TENON_RUNTIME_VM_KV_CACHE_H

#include "runtime/memory/block.h"
#include "runtime/model.h"

typedef struct tn_kv_cache {
  tenon_context *context;
  const tn_kv_cache_record *record;
  bool has_shape;
  int64_t shape[TN_MAX_RANK];  // Of what it holds,
  int64_t intact;              // and how many of those positions no failed run has overwritten.
  bool is_spoiled;             // A run has overwritten what it held, and has not succeeded.
  int64_t panels;              // The room along the axis, in units of TN_KV_CACHE_PANEL.
  const void *dense;           // The last run's output, once it has been asked for.
} tn_kv_cache;

// The KV cache of an input or an output; NULL for any other port.
tn_kv_cache *tn_kv_cache_for(const tenon_context *context, const tenon_port *port);

tn_block *tn_kv_cache_block(const tn_kv_cache *cache);

// Gives a past that is not bound its shape, once the other inputs have their extents.
tenon_status tn_prepare_past(tn_kv_cache *cache, tenon_error *error);
// The instruction `cache`.
tenon_status tn_open_kv_cache(tn_kv_cache *cache, int64_t kept, int64_t length, int64_t room,
                              tenon_error *error);
// After a run that succeeded, each present becomes the next past.
void tn_commit_kv_caches(tenon_context *context);

// Sets `dense`. `present` has the shape that the last run gave.
tenon_status tn_copy_present(tn_kv_cache *cache, const tn_tensor *present, tenon_error *error);
// Before a run: makes the tensor of each past that is not bound a dense copy.
tenon_status tn_copy_pasts(tenon_context *context, tenon_error *error);

#endif
