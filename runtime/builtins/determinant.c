// runtime/builtins/determinant.c: determinants, in float64.
#include <math.h>
#include <string.h>

#include "runtime/builtins/builtins.h"

// Gaussian elimination with partial pivoting, which destroys the matrix.
static double eliminate(tn_loose_real *matrix, int64_t n, const atomic_bool *cancelled) {
  double product = 1;
  for (int64_t k = 0; k < n && !tn_is_set(cancelled); k++) {
    tn_loose_real *top = matrix + (k * n), *pivot = top;
    for (int64_t i = k + 1; i < n; i++)
      if (fabs(matrix[(i * n) + k]) > fabs(pivot[k]) || isnan(matrix[(i * n) + k]))
        pivot = matrix + (i * n);
    if (pivot[k] == 0) return 0;
    product *= pivot == top ? pivot[k] : -pivot[k];
    for (int64_t j = k; j < n; j++) {
      double displaced = top[j];
      top[j] = pivot[j];
      pivot[j] = displaced;
    }
    for (int64_t i = k + 1; i < n; i++) {
      tn_loose_real *row = matrix + (i * n);
      double factor = row[k] / top[k];
      for (int64_t j = k + 1; j < n; j++) row[j] -= factor * top[j];
    }
  }
  return product;
}

bool tn_builtin_determinant(const tn_tensor *inputs, tn_tensor *results,
                            const atomic_bool *cancelled) {
  int64_t count = inputs[0].shape[0], n = inputs[0].shape[1];
  if (!tn_tensor_is(&inputs[0], TN_F64, 3, (int64_t[]){count, n, n}) ||
      !tn_tensor_is(&results[0], TN_F64, 1, &count) ||
      !tn_tensor_is(&results[1], TN_F64, 2, (int64_t[]){n, n}))
    return false;

  size_t bytes = (size_t)(n * n) * sizeof(double);
  for (int64_t k = 0; k < count && !tn_is_set(cancelled); k++) {
    if (bytes) memcpy(results[1].data, (const char *)inputs[0].data + (k * bytes), bytes);
    ((tn_loose_real *)results[0].data)[k] = eliminate(results[1].data, n, cancelled);
  }
  return true;
}
