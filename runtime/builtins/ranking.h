// runtime/builtins/ranking.h: the elements of a row in order, a batch at a time.
//
// TopK and NMS mostly want only the first few of a long row. A small sample tells how good an
// element must be to count among those, one pass with vectors collects the ones that are, and a
// radix sort orders them. Should they prove too few, the next batch goes on from there.
#ifndef TENON_RUNTIME_BUILTINS_RANKING_H
#define TENON_RUNTIME_BUILTINS_RANKING_H

#include "runtime/builtins/simd/simd.h"

// Items are ordered by key, and then by position.
typedef struct tn_item {
  tn_loose_int key, position;
} tn_item;

typedef struct tn_ranking {
  const tn_simd *simd;
  const atomic_bool *cancelled;
  tn_dtype dtype;  // f32, f64 or i64.
  const char *row;
  int64_t count;
  bool descends;
  tn_item floor, ceiling;  // The items still to come lie strictly between these.
} tn_ranking;

// Of all the `count` elements of x from `start` on.
static inline tn_ranking tn_rank(const tn_builtin_call *call, const tn_tensor *x, int64_t start,
                                 int64_t count, bool descends) {
  return (tn_ranking){tn_simd_for(call->cpu),
                      call->cancelled,
                      x->dtype,
                      (const char *)x->data + (start * tn_dtype_size(x->dtype)),
                      count,
                      descends,
                      .floor = {INT64_MIN, -1},
                      .ceiling = {INT64_MAX, INT64_MAX}};
}

// The zeros are equal, and so are all NaNs, which are the greatest.
static inline int64_t tn_key_at(const tn_ranking *r, int64_t k) {
  int64_t key;
  if (r->dtype == TN_F32) {
    key = tn_float_key(((const tn_loose_float *)r->row)[k]);
  } else if (r->dtype == TN_F64) {
    key = tn_double_key(((const tn_loose_real *)r->row)[k]);
  } else {
    key = ((const tn_loose_int *)r->row)[k];
  }
  return key ^ -(int64_t)r->descends;
}

// Writes up to `most` of the first among one in `stride` items below the ceiling, in order, and
// returns how many. It is for a small `most`, and needs no other memory.
int64_t tn_first_few(const tn_ranking *r, int64_t stride, tn_item *few, int64_t most);

// Writes the next items in order, and returns how many: about enough for `total` with all the
// earlier batches. `items` has room for twice the row.
int64_t tn_next_batch(tn_ranking *r, int64_t total, tn_item *items);
bool tn_has_batch(const tn_ranking *r);

// By key alone, and stable. `spare` has room for as many.
void tn_sort_items(tn_item *items, int64_t count, tn_item *spare, const atomic_bool *cancelled);

#endif
