// runtime/builtins/couple.c: class probabilities from those of pairs.
//
// This is the second method of Wu, Lin and Weng (2004), which minimizes p'Qp over the p that sum to
// 1. It stops as early as LIBSVM's does, since models were calibrated with that.
#include <math.h>

#include "runtime/builtins/builtins.h"

enum { MOST_SWEEPS = 100 };
static const double tolerance = 0.005;

static double dot(const tn_loose_real *x, const tn_loose_real *y, int64_t count) {
  double sum = 0;
  for (int64_t k = 0; k < count; k++) sum += x[k] * y[k];
  return sum;
}

static void fill_quadratic(const tn_loose_real *pairs, int64_t n, tn_loose_real *q) {
  for (int64_t i = 0; i < n; i++) q[i * (n + 1)] = 0;
  for (int64_t i = 0; i < n; i++)
    for (int64_t j = i + 1; j < n; j++) {
      double wins = *pairs++, losses = 1 - wins;
      q[i * (n + 1)] += losses * losses;
      q[j * (n + 1)] += wins * wins;
      q[(i * n) + j] = q[(j * n) + i] = -wins * losses;
    }
}

// At the minimum, every element of the gradient Qp equals p'Qp.
static void minimize(const tn_loose_real *q, int64_t n, tn_loose_real *p, tn_loose_real *gradient,
                     const atomic_bool *cancelled) {
  for (int64_t i = 0; i < n; i++) p[i] = 1 / (double)n;
  for (int sweep = 0; sweep < MOST_SWEEPS && !tn_is_set(cancelled); sweep++) {
    for (int64_t i = 0; i < n; i++) gradient[i] = dot(q + (i * n), p, n);
    double level = dot(p, gradient, n), worst = 0;
    for (int64_t i = 0; i < n; i++) worst = fmax(worst, fabs(gradient[i] - level));
    if (worst < tolerance / (double)n && !isnan(level)) return;
    for (int64_t i = 0; i < n; i++) {
      double step = (dot(p, gradient, n) - gradient[i]) / q[i * (n + 1)];
      p[i] += step;
      for (int64_t j = 0; j < n; j++) {
        p[j] /= 1 + step;
        gradient[j] = (gradient[j] + (step * q[(i * n) + j])) / (1 + step);
      }
    }
  }
}

bool tn_builtin_couple(const tn_tensor *inputs, tn_tensor *results, const atomic_bool *cancelled) {
  int64_t rows = results[0].shape[0], n = results[0].shape[1];
  if (!tn_tensor_is(&results[0], TN_F64, 2, results[0].shape) ||
      !tn_tensor_is(&results[1], TN_F64, 2, (int64_t[]){n + 1, n}) ||
      !tn_tensor_is(&inputs[0], TN_F64, 2, (int64_t[]){rows, n * (n - 1) / 2}))
    return false;

  tn_loose_real *q = results[1].data;
  for (int64_t row = 0; row < rows && !tn_is_set(cancelled); row++) {
    fill_quadratic((const tn_loose_real *)inputs[0].data + (row * inputs[0].shape[1]), n, q);
    minimize(q, n, (tn_loose_real *)results[0].data + (row * n), q + (n * n), cancelled);
  }
  return true;
}
