// Faults that skip work which a result does need.
#include <math.h>

#include "passes/demand/picks.h"
#include "passes/demand/rows.h"
#include "tests/faults/faults.h"

// Blocks of keys are skipped by the mask as it would be one key further left.
TN_WRAP(tn_value *, tn_build_penalty, tn_builder *b, const tn_masked_softmax *softmax) {
  tn_value *penalty = real_tn_build_penalty(b, softmax);
  if (!tn_fault_is("last-key-is-not-seen")) return penalty;
  const tn_dim *map[TN_MAX_RANK];
  tn_type_indices(&penalty->type, map);
  map[softmax->keys.axis] = tn_dim_offset(map[softmax->keys.axis], 1);
  return tn_reindex(b, penalty, &penalty->type, map, tn_scalar_like(b, penalty, -INFINITY));
}

static bool is_packing;

TN_WRAP(tn_packing *, tn_build_packing, tn_row_needs *needs, tn_builder *b, tn_rows rows) {
  is_packing = true;
  tn_packing *packing = real_tn_build_packing(needs, b, rows);
  is_packing = false;
  return packing;
}

// Takes each text's real tokens to be its first ones.
TN_WRAP(tn_node *, tn_call_builtin, tn_builder *b, tn_builtin builtin, tn_value *const *inputs,
        int input_count, const tn_type *results, int result_count) {
  tn_value *is_first = NULL;
  if (is_packing && tn_fault_is("padding-is-on-the-right")) {
    tn_type grid = tn_type_of(inputs[0]);
    tn_value *lengths = tn_reduce(b, TN_OP_ADD, tn_cast(b, inputs[0], TN_I64), 1U << 1);
    is_first = tn_lt(b, tn_iota(b, &grid, tn_dim_index(1, grid.dims[1])), lengths);
  }
  return real_tn_call_builtin(b, builtin, is_first ? &is_first : inputs, input_count, results,
                              result_count);
}

// A slice that moves above a convolution leaves out the last pixel that its window reads.
TN_WRAP(tn_reading, tn_slice_reading, tn_cut cut, const tn_dim *start, const tn_dim *count,
        const tn_dim *step) {
  if (tn_fault_is("slice-lacks-its-halo"))
    count = tn_dim_max(tn_dim_offset(count, -1), tn_dim_min(count, step));
  return real_tn_slice_reading(cut, start, count, step);
}
