// runtime/builtins/ngrams.c: counting the n-grams of a sorted pool in rows of tokens.
#include <string.h>

#include "runtime/builtins/builtins.h"

typedef struct pool {
  const tn_loose_int *rows;
  int64_t count;
  int64_t width;
} pool;

// The row of the `length` tokens that lie `step` apart, or NULL.
static const tn_loose_int *find_gram(const pool *p, const tn_loose_int *tokens, int64_t length,
                                     int64_t step) {
  for (int64_t low = 0, high = p->count; low < high;) {
    int64_t middle = low + ((high - low) / 2);
    const tn_loose_int *row = p->rows + (middle * p->width);
    int64_t held = row[TN_GRAM_LENGTH], sought = length;
    for (int64_t k = 0; k < length && held == sought; k++) {
      held = row[TN_GRAM_TOKENS + k];
      sought = tokens[k * step];
    }
    if (held == sought) return row;
    if (held < sought)
      low = middle + 1;
    else
      high = middle;
  }
  return NULL;
}

static void count_row(const pool *p, const tn_loose_int *tokens, int64_t count, int64_t skips,
                      tn_loose_int *totals, const atomic_bool *cancelled) {
  for (int64_t length = 1; length <= p->width - TN_GRAM_TOKENS; length++) {
    for (int64_t skip = 0; skip <= (length > 1 ? skips : 0); skip++) {
      int64_t span = (length - 1) * (skip + 1);
      if (span >= count) break;
      for (int64_t start = 0; start + span < count; start++) {
        if (tn_is_set(cancelled)) return;
        const tn_loose_int *row = find_gram(p, tokens + start, length, skip + 1);
        if (row) totals[row[TN_GRAM_COLUMN]]++;
      }
    }
  }
}

bool tn_builtin_ngrams(const tn_tensor *inputs, tn_tensor *results, const atomic_bool *cancelled) {
  int64_t rows = inputs[0].shape[0], count = inputs[0].shape[1], columns = results[0].shape[1];
  pool p = {inputs[1].data, inputs[1].shape[0], inputs[1].shape[1]};
  tn_dtype dtype = inputs[0].dtype == TN_STRING ? TN_STRING : TN_I64;
  if (!tn_tensor_is(&inputs[0], dtype, 2, (int64_t[]){rows, count}) ||
      !tn_tensor_is(&inputs[1], TN_I64, 2, (int64_t[]){p.count, p.width}) ||
      p.width < TN_GRAM_TOKENS || !tn_tensor_is(&inputs[2], TN_I64, 0, NULL) ||
      !tn_tensor_is(&results[0], TN_I64, 2, (int64_t[]){rows, columns}))
    return false;
  for (int64_t k = 0; k < p.count; k++)
    if ((uint64_t)p.rows[(k * p.width) + TN_GRAM_COLUMN] >= (uint64_t)columns) return false;

  tn_loose_int *totals = results[0].data;
  if (rows && columns) memset(totals, 0, (size_t)(rows * columns) * sizeof *totals);
  for (int64_t row = 0; count && row < rows && !tn_is_set(cancelled); row++)
    count_row(&p, (const tn_loose_int *)inputs[0].data + (row * count), count,
              *(const tn_loose_int *)inputs[2].data, totals + (row * columns), cancelled);
  return true;
}
