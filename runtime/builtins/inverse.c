// runtime/builtins/inverse.c: inverses, by Gauss-Jordan elimination in place, in float64.
#include <math.h>

#include "runtime/builtins/simd/simd.h"
#include "runtime/memory/pages.h"

enum { LINE = TN_MOST_LANES / 2 };  // Elements in a cache line.

typedef struct matrix {
  tn_loose_real *rows;
  int64_t n, width;
  tn_loose_int *order;  // Which row of the input each row was.
} matrix;

static void swap_rows(const matrix *m, int64_t i, int64_t k) {
  for (int64_t j = 0; j < m->n; j++) {
    double displaced = m->rows[(i * m->width) + j];
    m->rows[(i * m->width) + j] = m->rows[(k * m->width) + j];
    m->rows[(k * m->width) + j] = displaced;
  }
  int64_t displaced = m->order[i];
  m->order[i] = m->order[k];
  m->order[k] = displaced;
}

// Brings the largest of the remaining elements of column k to the diagonal, and divides its row by
// it. That column of the identity takes the column's place.
static void choose_pivot(const matrix *m, int64_t k) {
  int64_t best = k;
  double largest = 0;
  for (int64_t i = k; i < m->n; i++) {
    double size = fabs(m->rows[(i * m->width) + k]);
    best = size > largest ? i : best;
    largest = size > largest ? size : largest;
  }
  if (best != k) swap_rows(m, best, k);
  tn_loose_real *row = m->rows + (k * m->width);
  double reciprocal = 1 / row[k];
  for (int64_t j = 0; j < m->n; j++) row[j] *= reciprocal;
  row[k] = reciprocal;
}

static void load(const matrix *m, const tn_tensor *from, int64_t start) {
  for (int64_t i = 0; i < m->n; i++) {
    m->order[i] = i;
    for (int64_t j = 0; j < m->width; j++)
      m->rows[(i * m->width) + j] = j < m->n ? tn_real_at(from, start + (i * m->n) + j) : 0;
  }
}

// Exchanging rows of a matrix exchanges the columns of its inverse.
static void store(const matrix *m, const tn_tensor *to, int64_t start) {
  for (int64_t i = 0; i < m->n; i++, start += m->n)
    for (int64_t j = 0; j < m->n; j++) {
      double element = m->rows[(i * m->width) + j];
      if (to->dtype == TN_F32)
        ((tn_loose_float *)to->data)[start + m->order[j]] = (float)element;
      else
        ((tn_loose_real *)to->data)[start + m->order[j]] = element;
    }
}

static void invert_each(const void *state, int64_t first, int64_t end, void *scratch) {
  const tn_builtin_call *call = state;
  const tn_simd *simd = tn_simd_for(call->cpu);
  int64_t n = call->inputs->shape[1];
  char *aligned = (char *)scratch + (-(uintptr_t)scratch % (LINE * sizeof(double)));
  matrix m = {(tn_loose_real *)aligned, n, .width = (int64_t)tn_round_up((size_t)n, LINE)};
  m.order = (tn_loose_int *)(m.rows + (n * m.width));
  for (int64_t number = first; number < end; number++) {
    load(&m, call->inputs, number * n * n);
    for (int64_t k = 0; k < n; k++) {
      if (tn_is_set(call->cancelled)) return;
      choose_pivot(&m, k);
      simd->eliminate(m.rows, n, m.width, k);
    }
    store(&m, call->results, number * n * n);
  }
}

tenon_status tn_builtin_invert(const tn_builtin_call *call) {
  const tn_tensor *x = call->inputs, *scratch = &call->results[1];
  int64_t n = x->shape[1];
  if (!tn_is_real(x, 3) || x->shape[2] != n ||
      !tn_tensor_is(call->results, x->dtype, 3, x->shape) ||
      !tn_tensor_is(scratch, TN_F64, 2, (int64_t[]){n + 1, n + TN_ROW_MARGIN}))
    return tn_misfit(call);
  double cycles = (double)n * (double)n * (((double)n / LINE) + LINE);
  return tn_share(call, invert_each, call, n ? x->shape[0] : 0, cycles, scratch);
}
