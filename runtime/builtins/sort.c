// runtime/builtins/sort.c: the positions of each row's first items.
#include "runtime/builtins/ranking.h"

enum { ROW_CYCLES = 100, KEPT_CYCLES = 30, LONGEST_SHORT = 128 };

// In a short row many elements get among the first for a while, which no branch predicts. So each
// sinks through all of those by minima and maxima, with its position below its key in one word.
static void sort_short(const tn_ranking *r, tn_loose_int *positions, int64_t kept) {
  int64_t first[TN_SORTED_WITHOUT_SCRATCH], filled = 0;
  tn_ranking floats = {.dtype = TN_F32, .row = r->row, .descends = r->descends};
  for (int64_t at = 0, count = r->count; at < count; at++) {
    int64_t item = (tn_key_at(&floats, at) * LONGEST_SHORT) + at;
    for (int64_t k = 0; k < filled; k++) {
      int64_t earlier = tn_lesser(first[k], item);
      item ^= first[k] ^ earlier;
      first[k] = earlier;
    }
    if (filled < kept) first[filled++] = item;
  }
  for (int64_t k = 0; k < filled; k++) positions[k] = first[k] & (LONGEST_SHORT - 1);
}

static void sort_few(const tn_ranking *r, tn_loose_int *positions, int64_t kept) {
  tn_item few[TN_SORTED_WITHOUT_SCRATCH];
  for (int64_t k = 0, count = tn_first_few(r, 1, few, kept); k < count; k++)
    positions[k] = few[k].position;
}

static void sort_many(tn_ranking *r, tn_loose_int *positions, int64_t kept, tn_item *items) {
  for (int64_t done = 0, total = 2 * kept; done < kept && tn_has_batch(r); total *= 4)
    for (int64_t k = 0, count = tn_next_batch(r, total, items); k < count && done < kept; k++)
      positions[done++] = items[k].position;
}

// Each column sorts the runs of items that those before it have left tied. Meanwhile, `positions`
// has the end of each run at its start.
static void sort_by_columns(const tn_ranking *r, int64_t count, int64_t width,
                            tn_loose_int *positions, int64_t kept, tn_item *items) {
  tn_item *spare = items + count;
  for (int64_t k = 0; k < count; k++) items[k].position = k;
  positions[0] = count;
  bool has_ties = true;
  for (int64_t column = 0; column < width && has_ties && !tn_is_set(r->cancelled); column++) {
    has_ties = false;
    for (int64_t start = 0, end; start < count; start = end) {
      end = positions[start];
      if (end - start == 1) continue;
      for (int64_t k = start; k < end; k++)
        items[k].key = tn_key_at(r, (items[k].position * width) + column);
      tn_sort_items(items + start, end - start, spare, r->cancelled);
      for (int64_t k = end - 1, run_end = end; k >= start; k--) {
        positions[k] = run_end;
        bool is_tied = k > start && items[k - 1].key == items[k].key;
        has_ties |= is_tied;
        if (!is_tied) run_end = k;
      }
    }
  }
  for (int64_t k = 0; k < kept; k++) positions[k] = items[k].position;
}

static int64_t width_of(const tn_tensor *x) {
  return x->rank == 3 ? x->shape[2] : 1;
}

static void sort_rows(const void *state, int64_t first, int64_t end, void *scratch) {
  const tn_builtin_call *call = state;
  const tn_tensor *x = call->inputs;
  int64_t count = x->shape[1], width = width_of(x), kept = call->results->shape[1];
  bool descends = *(const uint8_t *)call->inputs[1].data;
  for (int64_t row = first; row < end && !tn_is_set(call->cancelled); row++) {
    tn_ranking r = tn_rank(call, x, row * count * width, count * width, descends);
    tn_loose_int *positions = (tn_loose_int *)call->results->data + (row * kept);
    if (width != 1) {
      sort_by_columns(&r, count, width, positions, kept, scratch);
    } else if (kept <= TN_SORTED_WITHOUT_SCRATCH && count <= LONGEST_SHORT && r.dtype == TN_F32) {
      sort_short(&r, positions, kept);
    } else if (kept <= TN_SORTED_WITHOUT_SCRATCH) {
      sort_few(&r, positions, kept);
    } else {
      sort_many(&r, positions, kept, scratch);
    }
  }
}

tenon_status tn_builtin_sort(const tn_builtin_call *call) {
  const tn_tensor *x = call->inputs, *scratch = &call->results[1];
  int64_t rows = x->shape[0], count = x->shape[1], width = width_of(x);
  int64_t kept = call->results->shape[1];
  bool needs_scratch = width != 1 || kept > TN_SORTED_WITHOUT_SCRATCH;
  if (!(x->dtype == TN_I64 || tn_is_real(x, x->rank)) || x->rank < 2 || x->rank > 3 ||
      !tn_tensor_is(&call->inputs[1], TN_BOOL, 0, NULL) ||
      !tn_tensor_is(call->results, TN_I64, 2, (int64_t[]){rows, kept}) || kept > count ||
      (width != 1 && kept != count) ||
      (needs_scratch && !tn_tensor_is(scratch, TN_I64, 2, (int64_t[]){count, TN_ITEM_SCRATCH})))
    return tn_misfit(call);
  double cycles = ROW_CYCLES + ((double)count / 4) + ((double)kept * KEPT_CYCLES);
  return tn_share(call, sort_rows, call, kept ? rows : 0, cycles, scratch);
}
