// runtime/builtins/retired/order.c: sorting, and the suppression of overlapping boxes that follows
// it.
//
// The compiler turns values of every type into i64 keys, so there is one comparison. Positions
// break ties, which makes a heap sort stable; it needs no memory but its result, and finds the
// first k of n in O(n log k).
#include <string.h>

#include "runtime/builtins/builtins.h"

typedef struct heap {
  const tn_loose_int *keys;
  int64_t width;  // Keys for each item.
  tn_loose_int *items;
  int64_t count;
  const atomic_bool *cancelled;
} heap;

static inline bool precedes(const heap *h, int64_t a, int64_t b) {
  for (int64_t k = 0; k < h->width; k++) {
    int64_t x = h->keys[(a * h->width) + k], y = h->keys[(b * h->width) + k];
    if (x != y) return x < y;
  }
  return a < b;
}

// Puts `item` at `hole` or below. The root is the item that comes last.
static void sift(const heap *h, int64_t hole, int64_t item) {
  for (int64_t child; (child = (2 * hole) + 1) < h->count; hole = child) {
    child += child + 1 < h->count && precedes(h, h->items[child], h->items[child + 1]);
    if (precedes(h, h->items[child], item)) break;
    h->items[hole] = h->items[child];
  }
  h->items[hole] = item;
}

static void heapify(const heap *h) {
  for (int64_t k = (h->count / 2) - 1; k >= 0 && !tn_is_set(h->cancelled); k--)
    sift(h, k, h->items[k]);
}

static void sort_heap(heap h) {
  while (--h.count > 0 && !tn_is_set(h.cancelled)) {
    int64_t displaced = h.items[h.count];
    h.items[h.count] = h.items[0];
    sift(&h, 0, displaced);
  }
}

// The first item from `item` on that precedes the root, or `end`. Most of a top-k is spent here.
static int64_t find_better(heap h, int64_t item, int64_t end) {
  int64_t root = h.items[0], bar = h.width ? h.keys[root * h.width] : 0;
  for (; item < end; item++) {
    while (h.width && item < end - 1 && h.keys[item * h.width] > bar) item++;
    if (precedes(&h, item, root)) break;
  }
  return item;
}

bool tn_builtin_argsort(const tn_tensor *inputs, tn_tensor *results, const atomic_bool *cancelled) {
  const tn_tensor *keys = &inputs[0];
  int64_t rows = keys->shape[0], count = keys->shape[1], width = keys->shape[2];
  int64_t kept = results[0].shape[1];
  if (!tn_tensor_is(keys, TN_I64, 3, keys->shape) || kept > count ||
      !tn_tensor_is(&results[0], TN_I64, 2, (int64_t[]){rows, kept}))
    return false;

  for (int64_t row = 0; row < rows && kept > 0 && !tn_is_set(cancelled); row++) {
    heap h = {(const tn_loose_int *)keys->data + (row * count * width), width,
              (tn_loose_int *)results[0].data + (row * kept), kept, cancelled};
    for (int64_t item = 0; item < kept; item++) h.items[item] = item;
    heapify(&h);
    for (int64_t item = kept; (item = find_better(h, item, count)) < count; item++) {
      if (tn_is_set(cancelled)) return false;
      sift(&h, 0, item);
    }
    sort_heap(h);
  }
  return true;
}

// ---- Non-maximum suppression. Overlaps are worked out in float32, which decides the cases that
// lie on the threshold as other runtimes decide them.

static float common_length(const tn_loose_real *a, const tn_loose_real *b, int axis) {
  double low = a[axis] > b[axis] ? a[axis] : b[axis];
  double high = a[2 + axis] < b[2 + axis] ? a[2 + axis] : b[2 + axis];
  return high > low ? (float)high - (float)low : 0;
}

static float common_area(const tn_loose_real *a, const tn_loose_real *b) {
  return common_length(a, b, 0) * common_length(a, b, 1);
}

static bool overlap(const tn_loose_real *a, const tn_loose_real *b, float threshold) {
  float common = common_area(a, b);
  return common > 0 && common / (common_area(a, a) + common_area(b, b) - common) > threshold;
}

// Moves up to `most` of the sorted candidates to their front, and returns how many.
static int64_t suppress(const heap *candidates, const tn_loose_real *boxes, float threshold,
                        int64_t most) {
  tn_loose_int *items = candidates->items;
  int64_t kept = 0;
  for (int64_t next = 0; next < candidates->count && kept < most; next++) {
    if (tn_is_set(candidates->cancelled)) break;
    int64_t k = 0;
    while (k < kept && !overlap(boxes + (4 * items[k]), boxes + (4 * items[next]), threshold)) k++;
    if (k == kept) items[kept++] = items[next];
  }
  return kept;
}

bool tn_builtin_suppress(const tn_tensor *inputs, tn_tensor *results,
                         const atomic_bool *cancelled) {
  const tn_tensor *boxes = &inputs[0], *keys = &inputs[1], *eligible = &inputs[2];
  int64_t batch = keys->shape[0], classes = keys->shape[1], count = keys->shape[2];
  int64_t most = results[0].shape[2];
  if (!tn_tensor_is(keys, TN_I64, 3, keys->shape) ||
      !tn_tensor_is(boxes, TN_F64, 3, (int64_t[]){batch, count, 4}) ||
      !tn_tensor_is(eligible, TN_BOOL, 3, keys->shape) ||
      !tn_tensor_is(&inputs[3], TN_F64, 0, NULL) ||
      !tn_tensor_is(&results[0], TN_I64, 4, (int64_t[]){batch, classes, most, 3}) ||
      !tn_tensor_is(&results[1], TN_I64, 0, NULL) || !tn_tensor_is(&results[2], TN_I64, 1, &count))
    return false;

  float threshold = (float)*(const tn_loose_real *)inputs[3].data;
  int64_t total = 0;
  // Where the result is empty, the product of its other extents may overflow.
  for (int64_t row = 0; most > 0 && row < batch * classes && !tn_is_set(cancelled); row++) {
    heap h = {(const tn_loose_int *)keys->data + (row * count), 1, results[2].data, 0, cancelled};
    for (int64_t box = 0; box < count; box++)
      if (((const uint8_t *)eligible->data)[(row * count) + box]) h.items[h.count++] = box;
    heapify(&h);
    sort_heap(h);
    const tn_loose_real *image = (const tn_loose_real *)boxes->data + (row / classes * count * 4);
    for (int64_t k = 0, kept = suppress(&h, image, threshold, most); k < kept; k++) {
      int64_t found[] = {row / classes, row % classes, h.items[k]};
      memcpy((char *)results[0].data + (total++ * sizeof found), found, sizeof found);
    }
  }
  *(tn_loose_int *)results[1].data = total;
  return true;
}
