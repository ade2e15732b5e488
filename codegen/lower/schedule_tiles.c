// The schedule for packed products. A task is a block of rows times one tile's columns:
//
//   for each row tile of the block:     the block of rows stays in the second-level cache,
//     sum the tile in registers         the panels in the first, while the next are prefetched
//     apply the epilogue and store
//
// The tile reaches its epilogue through the stack. That costs a few cycles in thousands, and the
// epilogue's code exists once rather than once for each register and each size of tile.
#include "codegen/lower/tile.h"
#include "ir/index_map.h"

// What fits beside the other streams on any core of the last ten years.
enum { FIRST_LEVEL_BYTES = 16 << 10, SECOND_LEVEL_BYTES = 192 << 10 };

// Row tiles in a block. When all the panels fit in the cache, blocks are small, so that the
// result is written nearly in order; otherwise each block has to fetch the panels anew.
static const tn_dim *most_tiles_in_block(tn_lowering *l, const tn_contraction *c, int tile_rows) {
  const tn_dim *one = tn_number(l, 1);
  const tn_dim *row_bytes = tn_dim_scale(c->depth, tn_dtype_size(c->operand_dtype));
  const tn_dim *taps = tn_type_count(l->graph->dims, &c->taps);
  const tn_dim *panel_bytes = tn_dim_mul(tn_dim_mul(row_bytes, taps), c->columns);
  const tn_dim *budget =
      tn_dim_select(tn_dim_le(panel_bytes, tn_number(l, SECOND_LEVEL_BYTES)),
                    tn_number(l, FIRST_LEVEL_BYTES), tn_number(l, SECOND_LEVEL_BYTES));
  const tn_dim *tiles = tn_dim_div(budget, tn_dim_max(tn_dim_scale(row_bytes, tile_rows), one));
  return tn_dim_max(tiles, tn_number(l, 4));
}

static void point_at_panels(tn_lowering *l, tn_tile *tile, const tn_dim *column_tile,
                            const tn_dim *tiles_in_block) {
  const tn_contraction *c = tile->contraction;
  int size = tn_dtype_size(c->operand_dtype);
  int count = tile->shape.panels;
  tn_place first = tn_contraction_panels(l, c, tile->outer);
  const tn_dim *steps = tn_dim_mul(tn_type_count(l->graph->dims, &c->taps), c->depth);
  const tn_dim *panel_size = tn_dim_scale(steps, TN_PANEL_WIDTH);
  const tn_dim *last = tn_dim_offset(tn_dim_ceil_div(c->columns, tn_number(l, TN_PANEL_WIDTH)), -1);
  for (int p = 0; p < count; p++) {
    const tn_dim *panel = tn_dim_offset(tn_dim_scale(column_tile, count), p);
    if (p > 0) panel = tn_dim_min(panel, last);
    const tn_dim *position = tn_dim_add(first.position, tn_dim_mul(panel, panel_size));
    tile->panels[p] = tn_loop_offset(l->b, first.pointer, tn_lower_dim(l, position), size);
  }
  // Panels that were just computed are in the cache already; weights come from memory.
  if (c->outer.rank > 0 && c->node->op == TN_OP_MATMUL) return;
  tn_ref next =
      tn_loop_offset(l->b, tile->panels[0], tn_lower_dim(l, tn_dim_scale(panel_size, count)), size);
  tile->ahead = tn_loop_variable(l->b, next);
  const tn_dim *step_bytes = tn_number(l, (int64_t)count * TN_PANEL_WIDTH * size);
  tile->ahead_step = tn_lower_dim(l, tn_dim_ceil_div(step_bytes, tiles_in_block));
}

// A smaller tile for the last rows, where that is quicker.
static void emit_tile_for_rows(tn_lowering *l, const tn_tile *tile, const tn_dim *rows) {
  int full = tile->shape.rows;
  int small = tile->shape.least_rows > full / 2 ? tile->shape.least_rows : full / 2;
  const tn_dim *left_over = tn_dim_mod(rows, tn_number(l, full));
  if (tn_dim_is_constant(left_over)) small = (int)left_over->value;
  if (small == 0 || small >= full) {
    tn_emit_tile(l, tile, full);
    return;
  }
  tn_lower_if(l, tn_lower_condition(l, tn_dim_lt(tn_dim_offset(tile->first_row, small), rows)));
  tn_emit_tile(l, tile, full);
  tn_lower_else(l);
  tn_emit_tile(l, tile, small);
  tn_lower_end(l);
}

// Follows the product's element at `index` through the views between it and the root.
static void carry_index_to_root(const tn_lowering *l, const tn_node *product,
                                const tn_dim **index) {
  const tn_value *last = tn_node_result(product);
  bool *reached = TN_NEW_ARRAY(l->arena, bool, l->nodes.count);
  for (int n = 0; n < l->nodes.count; n++) {
    const tn_node *node = l->nodes.items[n];
    reached[n] = node == product;
    for (int earlier = 0; earlier < n; earlier++)
      for (int k = 0; reached[earlier] && k < node->inputs.count; k++)
        reached[n] |= tn_node_input(node, k)->node == l->nodes.items[earlier];
    if (!reached[n] || node == product) continue;

    const tn_type *type = &tn_node_result(node)->type;
    const tn_dim *before[TN_MAX_RANK];
    for (int axis = 0; axis < last->type.rank; axis++) before[axis] = index[axis];
    int permutation[TN_MAX_RANK];
    if (node->op == TN_OP_RESHAPE && tn_node_input(node, 0) == last) {
      tn_index_reshape(&last->type, before, type, index);
    } else if (tn_is_transpose(node, permutation) && tn_node_input(node, 0) == last) {
      for (int axis = 0; axis < type->rank; axis++) index[axis] = before[permutation[axis]];
    } else if (tn_node_kind(node) != TN_ELEMENTWISE || !tn_type_same_shape(type, &last->type)) {
      tn_raise(l->graph->diag, TN_INVALID, "%s cannot follow a product in a fused node",
               tn_ops[node->op].name);
    }
    last = tn_node_result(node);
  }
}

static void emit_epilogue(tn_lowering *l, const tn_tile *tile, const tn_dim *rows,
                          const tn_dim *column_tile) {
  const tn_contraction *c = tile->contraction;
  int width = tile->shape.panels * TN_PANEL_WIDTH;
  const tn_dim *end = tn_dim_min(tn_dim_offset(tile->first_row, tile->shape.rows), rows);
  const tn_dim *row = tn_lower_for(l, rows, tile->first_row, end);
  const tn_dim *row_index[TN_MAX_RANK];
  tn_index_unflatten(c->rows.dims, c->rows.rank, row, row_index);
  const tn_dim *row_start =
      tn_dim_scale(tn_dim_sub(tn_dim_sub(row, tile->first_row), column_tile), width);

  tn_sweep s = {c->columns, TN_PANEL_WIDTH, .part = column_tile, .part_size = width};
  while (tn_sweep_next(l, &s)) {
    tn_ref sum = tn_lower_load(l, c->sum_dtype, tile->sums, tn_dim_add(row_start, s.index));
    tn_lower_remember(l, tn_node_result(c->node), NULL, sum);
    const tn_dim *index[TN_MAX_RANK];
    tn_contraction_result_index(c, tile->outer, row_index, s.index, index);
    carry_index_to_root(l, c->node, index);
    tn_lower_store_result(l, index, tn_lower_element(l, l->root, index));
  }
  tn_lower_end(l);
}

void tn_schedule_tiles(tn_lowering *l, const tn_node *product) {
  tn_contraction c = tn_describe_contraction(l, product);
  const tn_dim *outer[TN_MAX_RANK];
  tn_tile tile = {.contraction = &c, .shape = tn_choose_tile(l, &c), .outer = outer};
  int width = tile.shape.panels * TN_PANEL_WIDTH;
  const tn_dim *rows = tn_type_count(l->graph->dims, &c.rows);
  const tn_dim *row_tiles = tn_dim_ceil_div(rows, tn_number(l, tile.shape.rows));
  const tn_dim *blocks = tn_dim_ceil_div(row_tiles, most_tiles_in_block(l, &c, tile.shape.rows));
  const tn_dim *one = tn_number(l, 1);
  const tn_dim *tiles_in_block =
      tn_dim_max(tn_dim_ceil_div(row_tiles, tn_dim_max(blocks, one)), one);
  tile.sums = tn_loop_leaf(l->b, TN_LOOP_LOCAL,
                           (int64_t)tile.shape.rows * width * tn_dtype_size(c.sum_dtype));

  enum { OUTER, BLOCK, COLUMNS };
  const tn_dim *counts[] = {tn_type_count(l->graph->dims, &c.outer), blocks,
                            tn_dim_ceil_div(c.columns, tn_number(l, width))};
  const tn_dim *task[3];
  tn_lower_for_task_grid(l, counts, 3, task);
  tn_index_unflatten(c.outer.dims, c.outer.rank, task[OUTER], outer);
  point_at_panels(l, &tile, task[COLUMNS], tiles_in_block);

  const tn_dim *first = tn_dim_mul(task[BLOCK], tiles_in_block);
  const tn_dim *end = tn_dim_min(tn_dim_add(first, tiles_in_block), row_tiles);
  tile.first_row = tn_dim_scale(tn_lower_for(l, row_tiles, first, end), tile.shape.rows);
  emit_tile_for_rows(l, &tile, rows);
  emit_epilogue(l, &tile, rows, task[COLUMNS]);
  tn_lower_end(l);
  tn_lower_end(l);
}

bool tn_can_tile(tn_lowering *l, const tn_node *product) {
  if (!product->attributes.packed) return false;
  tn_contraction c = tn_describe_contraction(l, product);
  if (c.bordered && !tn_dim_is_constant(c.depth)) return false;  // The zeros need a size.
  for (int k = 0; k < 2; k++) {
    const tn_value *operand = tn_node_input(product, k);
    const tn_dim *index[TN_MAX_RANK];
    tn_type_indices(&operand->type, index);
    tn_place place = tn_lower_place(l, operand, index);
    if (!place.pointer || !tn_dim_is_affine(place.position)) return false;
    // Only a matmul's left operand is read by strides.
    bool dense = place.position ==
                 tn_index_flatten(l->graph->dims, operand->type.dims, operand->type.rank, index);
    if (!dense && (k == 1 || product->op == TN_OP_CONV)) return false;
  }
  return true;
}
