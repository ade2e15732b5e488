// runtime/builtins/text/ngrams.c: counting the n-grams of a pool in rows of tokens.
#include <math.h>
#include <string.h>

#include "runtime/builtins/builtins.h"

enum { LOOKUP_CYCLES = 20 };

typedef uint32_t loose_count __attribute__((aligned(1), may_alias));

typedef struct counter {
  const tn_builtin_call *call;
  const tn_loose_int *grams;
  int64_t count;
  int64_t width;
  const tn_loose_int *slots;  // NULL where the pool is to be bisected.
  int64_t slot_count;
  bool counts_in_bits;
} counter;

// With the `length` tokens that lie `step` apart.
static int compare(const tn_loose_int *gram, const tn_loose_int *tokens, int64_t length,
                   int64_t step) {
  int64_t held = gram[TN_GRAM_LENGTH], sought = length;
  for (int64_t k = 0; k < length && held == sought; k++) {
    held = gram[TN_GRAM_TOKENS + k];
    sought = tokens[k * step];
  }
  return (held > sought) - (held < sought);
}

static int64_t bisect(const counter *c, const tn_loose_int *tokens, int64_t length, int64_t step) {
  for (int64_t low = 0, high = c->count; low < high;) {
    int64_t middle = low + ((high - low) / 2);
    int order = compare(c->grams + (middle * c->width), tokens, length, step);
    if (order == 0) return c->grams[(middle * c->width) + TN_GRAM_COLUMN];
    if (order < 0)
      low = middle + 1;
    else
      high = middle;
  }
  return -1;
}

// Its column, or -1.
static int64_t find(const counter *c, const tn_loose_int *tokens, int64_t length, int64_t step) {
  if (!c->slots) return bisect(c, tokens, length, step);
  uint64_t hash = 0;
  for (int64_t k = 0; k < length; k++) hash = tn_hash_token(hash, tokens[k * step]);
  for (int64_t probe = 0; probe < c->slot_count; probe++) {
    uint64_t gram = (uint64_t)c->slots[(hash + (uint64_t)probe) & (uint64_t)(c->slot_count - 1)];
    if (gram >= (uint64_t)c->count) break;
    if (compare(c->grams + (gram * c->width), tokens, length, step) == 0)
      return c->grams[(gram * c->width) + TN_GRAM_COLUMN];
  }
  return -1;
}

// A float32 stops counting at 2^24, so a row that could get that far counts in the bits of each.
static void add_one(const counter *c, int64_t row, int64_t column) {
  const tn_tensor *totals = c->call->results;
  if ((uint64_t)column >= (uint64_t)totals->shape[1]) return;
  int64_t at = (row * totals->shape[1]) + column;
  if (c->counts_in_bits) {
    ((loose_count *)totals->data)[at] += ((loose_count *)totals->data)[at] < UINT32_MAX;
  } else if (totals->dtype == TN_F32) {
    ((tn_loose_float *)totals->data)[at]++;
  } else if (totals->dtype == TN_F64) {
    ((tn_loose_real *)totals->data)[at]++;
  } else {
    ((tn_loose_int *)totals->data)[at]++;
  }
}

static void count_row(const counter *c, int64_t row) {
  const tn_tensor *inputs = c->call->inputs;
  int64_t count = inputs[0].shape[1], skips = *(const tn_loose_int *)inputs[2].data;
  for (int64_t length = 1; length <= c->width - TN_GRAM_TOKENS; length++) {
    for (int64_t skip = 0; skip <= (length > 1 ? skips : 0); skip++) {
      int64_t span = (length - 1) * (skip + 1);
      if (span >= count) break;
      const tn_loose_int *tokens = (const tn_loose_int *)inputs[0].data + (row * count);
      for (int64_t start = 0; start + span < count; start++) {
        if (tn_is_set(c->call->cancelled)) return;
        add_one(c, row, find(c, tokens + start, length, skip + 1));
      }
    }
  }
}

static void count_rows(const void *state, int64_t first, int64_t end, void *scratch) {
  (void)scratch;
  const counter *c = state;
  const tn_tensor *totals = c->call->results;
  int64_t bytes = totals->shape[1] * tn_dtype_size(totals->dtype);
  for (int64_t row = first; bytes && row < end && !tn_is_set(c->call->cancelled); row++) {
    void *own = memset((char *)totals->data + (row * bytes), 0, (size_t)bytes);
    count_row(c, row);
    for (int64_t k = 0; c->counts_in_bits && k < totals->shape[1]; k++)
      ((tn_loose_float *)own)[k] = (float)((loose_count *)own)[k];
  }
}

tenon_status tn_builtin_ngrams(const tn_builtin_call *call) {
  const tn_tensor *inputs = call->inputs, *totals = call->results;
  int64_t rows = inputs[0].shape[0], count = inputs[0].shape[1], columns = totals->shape[1];
  counter c = {call, inputs[1].data, inputs[1].shape[0], .width = inputs[1].shape[1]};
  if (!tn_tensor_is(&inputs[0], inputs[0].dtype == TN_STRING ? TN_STRING : TN_I64, 2,
                    inputs[0].shape) ||
      !tn_tensor_is(&inputs[1], TN_I64, 2, inputs[1].shape) || c.width < TN_GRAM_TOKENS ||
      !tn_tensor_is(&inputs[2], TN_I64, 0, NULL) ||
      !(tn_is_real(totals, 2) || tn_tensor_is(totals, TN_I64, 2, totals->shape)) ||
      totals->shape[0] != rows)
    return tn_misfit(call);
  if (call->builtin == TN_BUILTIN_COUNT_GRAMS) {
    if (!tn_tensor_is(&inputs[3], TN_I64, 1, inputs[3].shape)) return tn_misfit(call);
    c.slots = inputs[3].data;
    c.slot_count = inputs[3].shape[0];
  }
  double skips = fmin((double)*(const tn_loose_int *)inputs[2].data, (double)count);
  c.counts_in_bits =
      totals->dtype == TN_F32 && (double)count * (skips + 1) * (double)c.width > 0x1p24;
  double cycles = ((double)count * LOOKUP_CYCLES) + ((double)columns / 8);
  return tn_share(call, count_rows, &c, rows, cycles, NULL);
}
