// codegen/depthwise/walk.h: one vector of channels, on its way along a few rows of a depthwise
// convolution's result. The rows share the lines of the image that they read.
#ifndef TENON_CODEGEN_DEPTHWISE_WALK_H
#define TENON_CODEGEN_DEPTHWISE_WALK_H

#include "codegen/schedules/schedule.h"

enum { TN_MOST_WALKED_ROWS = 8 };

typedef struct tn_walk {
  const tn_plan *plan;
  const tn_node *conv;
  int across;                // The axis that it walks along.
  int filter_rows, taps;     // The taps of each row.
  int64_t stride, dilation;  // Between rows.
  TN_LIST(int64_t) reaches;  // Of each line, from the first.

  // While it is emitted.
  tn_lowering *l;
  tn_ref *lines;  // Where each starts, in the image or in padding.
  const tn_dim *rows[TN_MOST_WALKED_ROWS];
  const tn_dim *index[TN_MAX_RANK];  // Of the result. Its column is the current one.
  const tn_dim *end;                 // Of the columns.
} tn_walk;

tn_walk tn_describe_walk(tn_arena *arena, const tn_plan *plan);
// Which line a row of the filter reads for a row of the result, or -1.
int tn_line_of(const tn_walk *w, int row, int filter_row);
void tn_emit_walks(tn_lowering *l, const tn_plan *plan, const tn_box *box,
                   void (*walk)(tn_walk *w));

// ---- For `walk`

tn_ref tn_walk_weight(const tn_walk *w, int filter_row, const tn_dim *tap);
// Opens the loop over the columns.
void tn_for_each_column(tn_walk *w);
// Opens a branch for where the current column's tap lies inside the image, and loads it from each
// line.
tn_ref *tn_if_inside(const tn_walk *w, const tn_dim *tap);
// Takes one sum for each row, and ends the loop.
void tn_finish_column(tn_walk *w, const tn_ref *sums);

// ---- The walks, and the cycles of one column (floats.c, int8.c)

void tn_walk_floats(tn_walk *w);
double tn_float_column_cycles(const tn_walk *w, const tn_machine *machine);
void tn_walk_int8(tn_walk *w);
double tn_int8_column_cycles(const tn_walk *w, const tn_machine *machine);

#endif
