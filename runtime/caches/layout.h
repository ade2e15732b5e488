// runtime/caches/layout.h: a KV cache's elements in the layout of runtime/abi.h, and moving them.
#ifndef TENON_RUNTIME_CACHES_LAYOUT_H
#define TENON_RUNTIME_CACHES_LAYOUT_H

#include "runtime/model.h"

// Along a cache's axis, from `first` up to `end`.
typedef struct tn_positions {
  int64_t first, end;
} tn_positions;

typedef struct tn_cache_layout {
  int rank;
  int axis;
  int depth_axis, column_axis;   // -1 where there are no panels.
  int64_t size;                  // Of an element.
  int64_t shape[TN_MAX_RANK];    // With all the room along `axis`.
  int64_t strides[TN_MAX_RANK];  // In bytes. That of the columns is a whole panel's.
  int64_t bytes;                 // -1 where that does not fit in 64 bits.
} tn_cache_layout;

static inline int64_t tn_panels_for(int64_t count) {
  return (count / TN_KV_CACHE_PANEL) + (count % TN_KV_CACHE_PANEL != 0);
}

// With room for so many panel widths along the axis, whatever `shape` has there.
tn_cache_layout tn_lay_out_cache(const tenon_model *model, const tn_kv_cache_record *record,
                                 const int64_t *shape, int64_t panels);

// The same tensor in ONNX's own order: row-major, with room for so many positions. `data` is where
// position 0 lies.
typedef struct tn_plain_tensor {
  char *data;
  int64_t room;
} tn_plain_tensor;

// These share their work among the pool's threads.
void tn_store_positions(tenon_pool *pool, const tn_cache_layout *layout, char *stored,
                        tn_plain_tensor from, tn_positions positions);
void tn_load_positions(tenon_pool *pool, const tn_cache_layout *layout, const char *stored,
                       tn_plain_tensor to, tn_positions positions);
// Moves those positions to the front of `to`, which may be the same memory.
void tn_move_positions(tenon_pool *pool, const tn_cache_layout *layout, const char *stored,
                       tn_positions positions, const tn_cache_layout *to_layout, char *to);

#endif
