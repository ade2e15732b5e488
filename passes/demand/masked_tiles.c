// Attention learns which blocks of its keys a mask hides altogether, and skips them in both
// products:
//
//              keys                      A row has a flag for each block, and at most so many
//              blocks,
//            ┌──┬──┬──┬──┐               so the flags take memory in proportion to the queries.
//            They
//    queries │▓░│  │  │  │               are computed when the model runs, once for all the heads
//            │▓▓│▓░│  │  │               and layers that share the mask. It makes no difference
//            │  │░▓│▓░│  │               whether that is causal, a window, blocks or padding.
//            └──┴──┴──┴──┘
#include <math.h>

#include "passes/demand/masks.h"
#include "passes/rewrite.h"

typedef struct masker {
  tn_pass_context *context;
  tn_masks masks;
  tn_saving saving;
} masker;

// The highest penalty in each block.
static tn_value *block_peaks(tn_builder *b, tn_value *penalty, const tn_dim *size) {
  tn_type blocks = tn_type_of(penalty);
  int last = blocks.rank - 1;
  blocks.dims[last] = tn_dim_ceil_div(blocks.dims[last], size);
  tn_type split = blocks;
  split.dims[split.rank++] = size;
  const tn_dim *map[TN_MAX_RANK];
  tn_type_indices(&split, map);
  map[last] = tn_dim_add(tn_dim_mul(map[last], size), map[last + 1]);
  tn_value *keys = tn_reindex(b, penalty, &split, map, tn_scalar_like(b, penalty, -INFINITY));
  return tn_emit_reshape(b, tn_reduce(b, TN_OP_MAX, keys, 1U << (last + 1)), &blocks);
}

// Beside a large penalty, rounding may move a score by a share of that. A NaN hides nothing.
static tn_value *wanted_blocks(tn_builder *b, tn_value *peaks, double margin) {
  tn_value *highest = tn_reduce(b, TN_OP_MAX, peaks, 1U << (peaks->type.rank - 1));
  tn_value *rounding = tn_mul(b, tn_abs(b, highest), tn_scalar_like(b, peaks, 0x1p-6));
  tn_value *limit = tn_sub(b, highest, tn_add(b, rounding, tn_scalar_like(b, peaks, margin)));
  return tn_not(b, tn_le(b, peaks, limit));
}

static bool is_attention(const tn_masked_softmax *softmax, int64_t least_block) {
  const tn_type *type = &softmax->scores->type;
  return softmax->product && type->dtype == TN_F32 && softmax->keys.axis == type->rank - 1 &&
         type->rank >= 2 && type->rank < TN_MAX_RANK &&
         tn_dim_range(softmax->keys.extent).high > least_block;
}

static void add_block_mask(masker *m, tn_builder *b, const tn_masked_softmax *softmax) {
  const tn_planner *planner = m->context->planner;
  int64_t unit = tn_block_size(planner, TN_MASK_BLOCK);
  if (!is_attention(softmax, unit)) return;
  tn_value *penalty = tn_build_penalty(b, softmax);
  int last = softmax->keys.axis;
  // A run of a ragged batch has lost the keys that are hidden from every query.
  bool is_run = b->region->binds.count && b->region->binds.items[0]->limit;
  if (tn_dim_is(tn_size(penalty, last), 1) ||
      (is_run && tn_dim_is(tn_size(penalty, last - 1), 1)) ||
      !tn_may_rewrite(m->context, "mask-tiles"))
    return;
  const tn_dim *units =
      tn_dim_ceil_div(tn_dim_at_limits(softmax->keys.extent),
                      tn_extent(b, unit * tn_block_size(planner, TN_MOST_MASK_BLOCKS)));
  const tn_dim *size = tn_dim_scale(tn_dim_max(units, tn_extent(b, 1)), unit);
  tn_value *inputs[] = {tn_node_input(softmax->peak, 0),
                        wanted_blocks(b, block_peaks(b, penalty, size), m->masks.margin)};
  softmax->peak->inputs.items[0] = softmax->shifted->inputs.items[0] = tn_emit(
      b, TN_OP_BLOCK_MASK, inputs, 2, &(tn_attributes){.sizes = {&size, 1}}, &inputs[0]->type);
  m->saving.count++;
  m->saving.input = tn_input_name(softmax->source);
}

static tn_value *visit(void *state, tn_builder *b, tn_node *node) {
  masker *m = state;
  for (int k = 0; k < m->masks.softmaxes.count && node->op == TN_OP_REDUCE; k++)
    if (m->masks.softmaxes.items[k]->peak == node && tn_node_result(node)->uses == 1)
      add_block_mask(m, b, m->masks.softmaxes.items[k]);
  return NULL;
}

void tn_pass_masked_tiles(tn_pass_context *context, tn_region *region) {
  tn_arena *scratch = tn_arena_child(region->graph->arena);
  tn_builder b = tn_builder_open(region);
  masker m = {context, tn_find_masks(scratch, &b, tn_find_traits(scratch, region)),
              .saving = {.kind = TN_MASKED_TILES}};
  tn_dims_forget(region->graph->dims, b.facts_mark);
  if (m.masks.softmaxes.count) tn_sweep_region(region, visit, &m);
  if (m.saving.count) tn_note_saving(region, m.saving);
  if (m.masks.weak_count)
    tn_note_saving(region, (tn_saving){TN_WEAK_MASK, .count = m.masks.weak_count});
  tn_arena_destroy(scratch);
}
