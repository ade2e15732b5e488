// Faults that only some plans have, and those only at sizes that reach several blocks.
#include "codegen/gemm/macrokernel.h"
#include "tests/faults/faults.h"

TN_WRAP(void, tn_emit_tile, tn_lowering *l, const tn_tile *tile, int rows, int columns) {
  tn_tile changed = *tile;
  const tn_plan *plan = tile->plan;
  if (tn_fault_is("depth-block-ends-early") && plan->kc) {
    const tn_dim *early = tn_dim_offset(tile->end_step, -TN_DEPTH_BLOCK_UNIT);
    changed.end_step = tn_dim_select(tn_dim_lt(tile->end_step, tile->contraction->depth),
                                     tn_dim_max(early, tile->first_step), tile->end_step);
  }
  if (tn_fault_is("tail-tile-lacks-a-row") && rows > 1 && rows < plan->mr) rows--;
  real_tn_emit_tile(l, &changed, rows, columns);
}

// The online softmax does not scale down what it summed under a lower peak.
TN_WRAP(void, tn_gemm_scale_row, const tn_gemm *g, const tn_partial_sums *sums, const tn_dim *row,
        tn_ref factor) {
  bool is_decay = factor && !g->tile.first_step;
  if (!is_decay || !tn_fault_is("sums-do-not-decay")) real_tn_gemm_scale_row(g, sums, row, factor);
}

TN_WRAP(bool, tn_input_region, const tn_kernel_body *body, const tn_value *from, const tn_box *box,
        const tn_value *input, tn_box *region) {
  if (!real_tn_input_region(body, from, box, input, region)) return false;
  for (int axis = 1; tn_fault_is("stage-lacks-its-halo") && axis < region->rank - 1; axis++)
    if (region->size[axis] != box->size[axis] && region->size[axis] != input->type.dims[axis])
      region->size[axis] = tn_dim_offset(region->size[axis], -1);
  return true;
}
