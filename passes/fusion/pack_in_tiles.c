// A large right operand that only has to be copied into panels is copied by the product's tiles
// themselves, each into its own thread's memory. Shared panels would have to cross between the
// cores. And a product that turns out to have few rows can then read the operand where it lies.
//
// This comes after chains are formed, since a chain's tasks would each copy all of it.
#include "ir/analysis/index_map.h"
#include "ir/analysis/kernel.h"
#include "passes/fusion/outline.h"
#include "passes/passes.h"

// Whether the kernel does nothing but move its elements, by strides and in vectors.
static bool only_copies(const tn_node *kernel) {
  tn_kernel_body body = tn_kernel_body_of(&kernel);
  const tn_node *view = tn_made_by(body.result, TN_OP_REINDEX);
  if (!view || view->attributes.in_place || tn_joins_kernels(kernel)) return false;
  for (int n = 0; n < body.nodes.count; n++)
    if (body.nodes.items[n] != view && body.nodes.items[n]->op != TN_OP_CONST) return false;
  return tn_map_is_affine(view->attributes.map) &&
         (tn_keeps_last_axis(view) || tn_turns_panels(view));
}

// The kernel that makes the panels, if this one should take it in; else NULL.
static tn_node *find_packing(const tn_planner *planner, const tn_node *kernel) {
  const tn_node *product = tn_kernel_product(kernel);
  if (!product || product->op != TN_OP_MATMUL || !product->attributes.packed ||
      product->attributes.interleaved)
    return NULL;
  const tn_type *result = &tn_node_result(product)->type;
  const tn_value *panels = tn_node_input(product, 1);
  int64_t large = tn_block_size(planner, TN_LEAST_PACKED_BY_TILE);
  int64_t depth = tn_dim_range(panels->type.dims[panels->type.rank - 2]).high;
  bool is_wide = tn_dim_range(result->dims[result->rank - 1]).high >= large &&
                 depth >= tn_block_size(planner, TN_LEAST_DEPTH_PACKED_BY_TILE);
  // With few rows, there is a single block of them to pack it for.
  if (!is_wide && (depth < large || tn_dim_range(result->dims[result->rank - 2]).high >= large))
    return NULL;
  for (int k = 0; k < kernel->inputs.count; k++) {
    const tn_value *input = tn_node_input(kernel, k);
    if (tn_inner_input(kernel, input) == panels && input->uses == 1 && input->node &&
        tn_node_kind(input->node) != TN_CONTROL && only_copies(input->node))
      return input->node;
  }
  return NULL;
}

void tn_pass_pack_in_tiles(tn_pass_context *context, tn_region *region) {
  tn_arena *scratch = tn_arena_child(region->graph->arena);
  tn_region_count_uses(region);
  for (int n = 0; n < region->nodes.count; n++) {
    tn_node *members[] = {region->nodes.items[n],
                          find_packing(context->planner, region->nodes.items[n])};
    if (members[1] && tn_may_rewrite(context, "pack-in-tiles"))
      region->nodes.items[n] = tn_outline(TN_OP_FUSED, &(tn_node_list){members, 2, 2}, scratch);
  }
  tn_arena_destroy(scratch);
  tn_region_prune(region);
}
