// A walk in floats. Each tap loads a pixel from each line, which the columns before have left in
// L1, and multiplies it for every row that reads it. A tap in the padding is left out.
#include <math.h>

#include "codegen/depthwise/walk.h"

static void add_tap(const tn_walk *w, const tn_dim *tap, const tn_ref *totals) {
  tn_lowering *l = w->l;
  const tn_ref *pixels = tn_if_inside(w, tap);
  for (int k = 0; k < w->filter_rows; k++) {
    tn_ref weight = tn_walk_weight(w, k, tap);
    for (int row = 0; row < w->plan->mr; row++)
      tn_loop_set(
          l->b, totals[row],
          tn_loop_fma(l->b, pixels[tn_line_of(w, row, k)], weight, tn_loop_get(l->b, totals[row])));
  }
  tn_lower_end(l);
}

void tn_walk_floats(tn_walk *w) {
  tn_lowering *l = w->l;
  tn_ref zero =
      tn_loop_splat(l->b, tn_loop_bits(l->b, tn_node_result(w->conv)->type.dtype, 0), w->plan->nr);
  tn_ref sums[TN_MOST_WALKED_ROWS];
  tn_for_each_column(w);
  for (int row = 0; row < w->plan->mr; row++) sums[row] = tn_loop_variable(l->b, zero);
  if (w->plan->kc) {
    add_tap(w, tn_lower_for_all(l, tn_number(l, w->taps)), sums);
    tn_lower_end(l);
  }
  for (int tap = 0; tap < w->taps && !w->plan->kc; tap++) add_tap(w, tn_number(l, tap), sums);
  for (int row = 0; row < w->plan->mr; row++) sums[row] = tn_loop_get(l->b, sums[row]);
  tn_finish_column(w, sums);
}

double tn_float_column_cycles(const tn_walk *w, const tn_machine *machine) {
  int rows = w->plan->mr;
  double registers = ceil((double)w->plan->nr * tn_dtype_size(tn_node_result(w->conv)->type.dtype) /
                          machine->vector_bytes);
  // A weight meets one line for each row, and those lines wait in registers for the next weights.
  double spilled = fmax(0, (2 * rows) + 1 - (machine->vector_registers / registers));
  double loads = registers * (w->reaches.count + (w->filter_rows * (1 + spilled))) / TN_LOAD_PORTS;
  // Each sum is one chain, and only a short one overlaps with the next column's.
  double fmas = rows * registers,
         overlap = fmax(1, TN_OVERLAPPED_FMAS / (fmas * w->filter_rows * w->taps));
  double sums = w->filter_rows * fmax(fmas / TN_FMA_PORTS, TN_FMA_LATENCY / overlap);
  return (w->taps * (fmax(sums, loads) + (loads * tn_percent(TN_EXPOSED_LOADS)) +
                     (w->plan->kc ? TN_TAP_CYCLES : 1))) +
         (registers * rows * TN_EPILOGUE_CYCLES);
}
