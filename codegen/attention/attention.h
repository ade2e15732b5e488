// codegen/attention/attention.h: one task of codegen/schedules/attention.c, and the steps that it
// takes between its two products.
#ifndef TENON_CODEGEN_ATTENTION_ATTENTION_H
#define TENON_CODEGEN_ATTENTION_ATTENTION_H

#include "codegen/gemm/macrokernel.h"
#include "codegen/schedules/parts.h"
#include "ir/analysis/softmax.h"

enum { TN_ROW_PEAK, TN_ROW_TOTAL, TN_ROW_DECAY, TN_ROW_FIGURES };

typedef struct tn_attention {
  tn_lowering *l;
  const tn_plan *plan;
  tn_softmax_form form;
  tn_box box;              // Of the scores: the task's rows, and every key.
  tn_contraction scoring;  // The first product,
  tn_gemm *gemm;           // and the second.
  // The rows' state is a stretch of scratch memory: the figures, and then the sums.
  const tn_dim *state_bytes, *figure_bytes;
  tn_ref figures[TN_ROW_FIGURES];
  tn_partial_sums sums;
  tn_ref wanted;                        // Under a block mask: its bools for any of the rows.
  const tn_dim *first_key, *key_count;  // Of this step.
  const tn_dim *row;                    // Within the box,
  const tn_dim *index[TN_MAX_RANK];     // and in the scores.
} tn_attention;

// ---- softmax.c

// Opens a loop that sets `row` and `index`.
void tn_for_each_query(tn_attention *a);
// Of a value that broadcasts to the scores, at `index`.
tn_ref tn_query_element(tn_attention *a, const tn_value *value);
// Reserves the state of up to so many rows, and starts the task's.
void tn_start_softmax(tn_attention *a, const tn_dim *rows);
// Turns the step's scores into weights, and scales down what was summed under a lower peak.
void tn_weigh_keys(tn_attention *a);
// Applies each row's factor to its sums.
void tn_finish_softmax(tn_attention *a);

// With the keys in parts.
void tn_share_part(const tn_attention *a, tn_ref shared);
void tn_join_parts(tn_attention *a, const tn_parts *p);

// ---- masks.c

void tn_find_wanted_blocks(tn_attention *a);
// Narrows the keys from `*begin` to `*end` to those that are wanted, in whole tiles. They may end
// before they begin.
void tn_narrow_to_wanted(const tn_attention *a, const tn_dim **begin, const tn_dim **end);

#endif
