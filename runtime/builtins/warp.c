// runtime/builtins/warp.c: dynamic time warping, with which Whisper aligns its tokens to the audio.
#include <math.h>
#include <string.h>

#include "runtime/builtins/builtins.h"

typedef int32_t loose_place __attribute__((aligned(1)));

enum { FROM_ABOVE = 1, FROM_LEFT = 2 };  // Both make a diagonal step.

// Replaces the totals of the row above. As in Whisper, the step is from the left unless another is
// cheaper than both of its rivals.
static void fill_row(const tn_tensor *costs, int64_t row, tn_loose_real *totals, uint8_t *steps) {
  int64_t columns = costs->shape[1];
  bool is_narrow = costs->dtype == TN_F32;
  double corner = row ? INFINITY : 0, left = INFINITY;
  for (int64_t k = 0; k < columns; k++) {
    double above = row ? totals[k] : INFINITY, other = corner < above ? corner : above;
    bool turns = other < left && islessgreater(corner, above);
    steps[k] = (uint8_t)(!turns ? FROM_LEFT : corner < above ? FROM_ABOVE | FROM_LEFT : FROM_ABOVE);
    left = (turns ? other : left) + tn_real_at(costs, (row * columns) + k);
    if (is_narrow) left = (float)left;
    totals[k] = left;
    corner = above;
  }
}

bool tn_builtin_warp(const tn_tensor *inputs, tn_tensor *results, const atomic_bool *cancelled) {
  int64_t rows = inputs->shape[0], columns = inputs->shape[1];
  if (!tn_is_real(inputs, 2) || rows > INT32_MAX || columns > INT32_MAX ||
      !tn_tensor_is(&results[0], TN_I32, 2, (int64_t[]){2, rows + columns}) ||
      !tn_tensor_is(&results[1], TN_I64, 0, NULL) ||
      !tn_tensor_is(&results[2], TN_U8, 2, inputs->shape) ||
      !tn_tensor_is(&results[3], TN_F64, 1, &columns))
    return false;
  uint8_t *steps = results[2].data;
  for (int64_t row = 0; columns && row < rows; row++) {
    if (tn_is_set(cancelled)) return true;
    fill_row(inputs, row, results[3].data, steps + (row * columns));
  }
  loose_place *path = results[0].data;
  int64_t room = rows + columns, length = 0;
  if (room) memset(path, 0, tn_bytes_of(results));
  for (int64_t row = rows - 1, column = columns - 1; row >= 0 && column >= 0;) {
    length++;
    path[room - length] = (int32_t)row;
    path[(2 * room) - length] = (int32_t)column;
    int step = steps[(row * columns) + column];
    row -= (step & FROM_ABOVE) != 0;
    column -= (step & FROM_LEFT) != 0;
  }
  *(tn_loose_int *)results[1].data = length;
  return true;
}
