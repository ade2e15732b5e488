// A task is a block of `mc` rows times `nc` columns:
//
//   for each block of a tap's depth:      The block of rows stays in L2,
//     for each tile of columns:           while the next panels are prefetched.
//       for each tile of rows:
//         sum the tile in registers
//         after the last block, apply the epilogue and store
//
// The tile reaches its epilogue through memory. That costs a few cycles in thousands, and the
// epilogue's code exists once rather than once for each register and each size of tile.
#include "codegen/gemm/macrokernel.h"

#include "codegen/gemm/packing.h"
#include "codegen/gemm/paired.h"
#include "ir/analysis/index_map.h"

// A run of row tiles.
typedef struct row_block {
  const tn_dim *first;
  const tn_dim *most;
} row_block;

int tn_describe_products(tn_arena *arena, const tn_frame *frame, const tn_box *box,
                         tn_contraction products[TN_MOST_SIBLINGS]) {
  if (frame->node->op != TN_OP_SIBLINGS) {
    const tn_node *product = tn_kernel_product(frame->node);
    if (!product || !product->attributes.packed) return 0;
    products[0] = tn_describe_contraction(frame, box);
    return 1;
  }
  int count = frame->body.nodes.count;
  for (int k = 0; k < count; k++) {
    tn_box whole = tn_whole_box(&tn_kernel_domain(frame->body.nodes.items[k])->type);
    products[k] = tn_describe_contraction(tn_inner_frame(arena, frame, k), &whole);
  }
  return count;
}

tn_gemm *tn_gemm_begin(tn_lowering *l, const tn_frame *frame, const tn_plan *plan,
                       const tn_box *box) {
  tn_gemm *g = TN_NEW(l->arena, tn_gemm);
  g->l = l;
  g->plan = plan;
  g->count = tn_describe_products(l->arena, frame, box, g->products);
  g->tile = (tn_tile){g->products, plan, tn_tile_lanes(&l->options->target->machine, g->products),
                      .panel_count = plan->nr / TN_PANEL_WIDTH};
  if (plan->microkernel->matrices) g->tile.lanes = TN_PANEL_WIDTH;
  for (int axis = 0; axis < g->products->outer.rank; axis++) g->tile.outer[axis] = tn_number(l, 0);
  g->products->pairs_by_tap = plan->microkernel->pairs && tn_lists_rows(plan, g->products);
  for (int k = 0; k < g->count && plan->microkernel->pairs; k++)
    g->products[k].paired_panels = tn_pair_panels(l->arena, g->products, g->count, k);
  return g;
}

// ---- Tiles of columns, which are numbered through all the products

static const tn_dim *tiles_of(const tn_gemm *g, const tn_contraction *c) {
  return tn_dim_ceil_div(tn_column_count(c), tn_number(g->l, g->plan->nr));
}

// Of the products before the k-th.
static const tn_dim *tiles_before(const tn_gemm *g, int k) {
  const tn_dim *tiles = tn_number(g->l, 0);
  while (k-- > 0) tiles = tn_dim_add(tiles, tiles_of(g, &g->products[k]));
  return tiles;
}

// Which tile of all the k-th product's columns it is, if it is that product's.
static const tn_dim *own_tile(const tn_gemm *g, int k, const tn_dim *column_tile) {
  const tn_dim *first = tn_dim_div(tn_first_column(&g->products[k]), tn_number(g->l, g->plan->nr));
  return tn_dim_add(tn_dim_sub(column_tile, tiles_before(g, k)), first);
}

static const tn_dim *rows_of(const tn_gemm *g) {
  return tn_rows_at_hand(&g->tile);
}

static const tn_dim *row_tiles_of(const tn_gemm *g) {
  return tn_dim_ceil_div(rows_of(g), tn_number(g->l, g->plan->mr));
}

// Of the scales, the zero points or the codebook of block weights.
static tn_ref panel_of(tn_lowering *l, const tn_contraction *c, const tn_value *operand,
                       const tn_dim *panel) {
  if (!operand) return 0;
  const tn_dim *index[] = {panel, tn_number(l, 0), tn_number(l, 0)};
  return tn_lower_address(l, operand->type.dtype, tn_locate(c->frame, operand, index));
}

// Where `is_later` holds, the tile keeps what it points at.
static void point_at(tn_loop_builder *b, tn_ref *pointer, tn_ref is_later, tn_ref own) {
  *pointer = is_later && own ? tn_loop_select(b, is_later, *pointer, own) : own;
}

static void point_at_panels(tn_gemm *g, const tn_dim *column_tile) {
  tn_lowering *l = g->l;
  tn_tile *tile = &g->tile;
  for (int k = g->count - 1; k >= 0; k--) {
    const tn_contraction *c = &g->products[k];
    tn_ref is_later = k == g->count - 1
                          ? 0
                          : tn_lower_condition(l, tn_dim_le(tiles_before(g, k + 1), column_tile));
    const tn_dim *last =
        tn_dim_offset(tn_dim_ceil_div(c->columns, tn_number(l, TN_PANEL_WIDTH)), -1);
    for (int p = 0; p < tile->panel_count; p++) {
      const tn_dim *panel =
          tn_dim_offset(tn_dim_scale(own_tile(g, k, column_tile), tile->panel_count), p);
      if (p > 0) panel = tn_dim_min(panel, last);
      tn_location start = tn_contraction_panels(c, tile->outer);
      start.position = tn_dim_add(start.position, tn_dim_mul(panel, tn_panel_stride(c)));
      point_at(l->b, &tile->panels[p], is_later, tn_lower_address(l, c->panel_dtype, start));
      point_at(l->b, &tile->scales[p], is_later, panel_of(l, c, c->interleaved.scales, panel));
      point_at(l->b, &tile->zeros[p], is_later, panel_of(l, c, c->interleaved.zeros, panel));
      if (!c->paired_panels.data) continue;
      if (c->pairs_by_tap)
        panel = tn_dim_add(tn_dim_scale(panel, tn_type_static_count(&c->taps)), tile->tap);
      point_at(l->b, &tile->paired[p], is_later,
               tn_loop_offset(l->b, tn_lower_argument(l, c->paired_panels), tn_lower_dim(l, panel),
                              sizeof(tn_paired_panel)));
    }
    point_at(l->b, &tile->codebook, is_later,
             panel_of(l, c, c->interleaved.codebook, tn_number(l, 0)));
  }
}

// ---- One tile

// The plan's smaller tile for the last rows, or exactly as many as are known to be left.
static void emit_tile_for_rows(const tn_gemm *g, int width) {
  tn_lowering *l = g->l;
  const tn_dim *rows = rows_of(g);
  int full = g->plan->mr, small = g->plan->tail_mr;
  const tn_dim *left_over = tn_dim_mod(rows, tn_number(l, full));
  if (tn_dim_is_constant(left_over)) small = (int)left_over->value;
  if (small == 0 || small >= full) {
    tn_emit_tile(l, &g->tile, full, width);
    return;
  }
  tn_lower_if(l, tn_lower_condition(l, tn_dim_lt(tn_dim_offset(g->tile.first_row, small), rows)));
  tn_emit_tile(l, &g->tile, full, width);
  tn_lower_else(l);
  tn_emit_tile(l, &g->tile, small, width);
  tn_lower_end(l);
}

// Likewise half a tile for the last columns.
static void emit_fitting_tile(const tn_gemm *g, const tn_dim *column_tile) {
  tn_lowering *l = g->l;
  int width = g->plan->nr, half = width / 2;
  const tn_dim *is_half = tn_number(l, 0);
  bool is_always_half = true;
  for (int k = 0; k < g->count; k++) {
    const tn_dim *columns = g->products[k].columns;
    const tn_dim *left_over = tn_dim_mod(columns, tn_number(l, width));
    is_always_half &= tn_dim_range(columns).high <= half;
    if (tn_dim_is_constant(left_over) && (left_over->value == 0 || left_over->value > half))
      continue;
    const tn_dim *left = tn_dim_sub(columns, tn_dim_scale(own_tile(g, k, column_tile), width));
    is_half = tn_dim_or(
        is_half, tn_dim_and(tn_dim_lt(tn_number(l, 0), left), tn_dim_le(left, tn_number(l, half))));
  }
  if (half % g->tile.lanes || g->plan->mr <= TN_FEW_ROWS || tn_dim_is(is_half, 0)) {
    emit_tile_for_rows(g, width);
  } else if (is_always_half) {
    emit_tile_for_rows(g, half);
  } else {
    tn_lower_if(l, tn_lower_condition(l, is_half));
    tn_emit_tile(l, &g->tile, g->plan->mr, half);
    tn_lower_else(l);
    emit_tile_for_rows(g, width);
    tn_lower_end(l);
  }
}

int tn_epilogue_lanes(const tn_contraction *c, int nr) {
  return tn_epilogue_width(c->frame, c->columns, nr & -nr);
}

// For `count` rows from the tile's first, or up to the last. The sweep counts from column `first`.
static void sweep_rows(const tn_gemm *g, const tn_contraction *c, const tn_dim *tile_number,
                       const tn_dim *count, tn_sweep s, const tn_dim *first) {
  tn_lowering *l = g->l;
  const tn_tile *tile = &g->tile;
  const tn_dim *rows = tn_contraction_rows(c);
  const tn_dim *row =
      tn_lower_for(l, rows, tile->first_row, tn_dim_min(tn_dim_add(tile->first_row, count), rows));
  const tn_dim *row_index[TN_MAX_RANK];
  tn_index_unflatten(c->rows.dims, c->rows.rank, row, row_index);
  const tn_dim *row_start =
      tn_dim_scale(tn_dim_sub(tn_dim_sub(row, tile->first_row), tile_number), g->plan->nr);

  // The result and the residual are walked down a column, which no hardware prefetcher follows.
  l->lookahead = (tn_lookahead){row, .steps = g->plan->mr};
  while (tn_sweep_next(l, &s)) {
    const tn_dim *column = tn_dim_add(first, s.index), *index[TN_MAX_RANK];
    tn_ref sum = tn_lower_load(l, c->sum_dtype, tile->sums, tn_dim_add(row_start, column));
    tn_contraction_result_index(c, tile->outer, row_index, column, index);
    tn_lower_epilogue(l, c->node, index, sum);
  }
  l->lookahead.index = NULL;
  tn_lower_end(l);
}

// Where one vector is a whole row of a tile, the last tile's is only as wide as its columns.
static void emit_epilogue_of(const tn_gemm *g, const tn_contraction *c, const tn_dim *tile_number,
                             const tn_dim *count) {
  tn_lowering *l = g->l;
  int width = g->plan->nr, lanes = tn_epilogue_lanes(c, width);
  int64_t rest = tn_dim_is_constant(c->columns) ? c->columns->value % width : 0;
  if (lanes < width || !rest || c->columns->value < width) {
    sweep_rows(g, c, tile_number, count,
               (tn_sweep){c->columns, lanes, .part = tile_number, .part_size = width},
               tn_number(l, 0));
    return;
  }
  const tn_dim *last = tn_number(l, c->columns->value / width);
  tn_lower_if(l, tn_lower_condition(l, tn_dim_lt(tile_number, last)));
  const tn_dim *whole = tn_lower_named(l, last, tile_number);
  sweep_rows(g, c, whole, count, tn_sweep_all(tn_number(l, width), lanes),
             tn_dim_scale(whole, width));
  tn_lower_else(l);
  while (lanes / 2 >= rest && lanes > TN_LEAST_LANES) lanes /= 2;
  sweep_rows(g, c, last, count, tn_sweep_all(tn_number(l, rest), lanes), tn_dim_scale(last, width));
  tn_lower_end(l);
}

static void emit_epilogue(const tn_gemm *g, const tn_dim *column_tile, const tn_dim *count) {
  tn_lowering *l = g->l;
  const tn_frame *outer = l->frame;
  for (int k = 0; k < g->count; k++) {
    const tn_contraction *c = &g->products[k];
    if (k > 0) tn_lower_else(l);
    if (k < g->count - 1)
      tn_lower_if(l, tn_lower_condition(l, tn_dim_lt(column_tile, tiles_before(g, k + 1))));
    const tn_dim *all = tn_dim_ceil_div(c->columns, tn_number(l, g->plan->nr));
    tn_lower_enter(l, c->frame);
    emit_epilogue_of(g, c, tn_lower_named(l, all, own_tile(g, k, column_tile)), count);
  }
  for (int k = 1; k < g->count; k++) tn_lower_end(l);
  tn_lower_enter(l, outer);
}

// ---- One column of tiles

// Opens the loop over the block's row tiles, and returns a tile's number within the block.
static const tn_dim *for_each_tile(tn_gemm *g, row_block block) {
  const tn_dim *row_tiles = row_tiles_of(g);
  const tn_dim *end = tn_dim_min(tn_dim_add(block.first, block.most), row_tiles);
  const tn_dim *number = tn_lower_for(g->l, row_tiles, block.first, end);
  g->tile.first_row = tn_dim_scale(number, g->plan->mr);
  return tn_dim_sub(number, block.first);
}

// The first tile of a block widens the panels on its way. In a block of few, each does so for
// itself.
static void sum_tile(tn_gemm *g, row_block block, const tn_dim *number, const tn_dim *column_tile) {
  tn_lowering *l = g->l;
  tn_tile wide = g->tile;
  if (wide.narrow[0]) {
    tn_lower_if(l, tn_lower_condition(l, tn_dim_le(block.most, tn_number(l, g->plan->few_tiles))));
    for (int p = 0; p < wide.panel_count; p++) {
      g->tile.panels[p] = wide.narrow[p];
      g->tile.narrow[p] = 0;
    }
    emit_fitting_tile(g, column_tile);
    tn_lower_else(l);
    tn_lower_if(l, tn_lower_condition(l, tn_dim_eq(number, tn_number(l, 0))));
    g->tile = wide;
    g->tile.widens = true;
    tn_emit_tile(l, &g->tile, g->plan->mr, g->plan->nr);
    tn_lower_else(l);
    g->tile = wide;
  }
  emit_fitting_tile(g, column_tile);
  for (int open = 0; wide.narrow[0] && open < 2; open++) tn_lower_end(l);
}

// Such weights stay in the cache, and the rows pass by them faster than the hardware fetches.
static bool has_few_weights(const tn_gemm *g) {
  const tn_dim *weights = tn_dim_mul(tn_contraction_steps(g->products),
                                     tn_dim_scale(tiles_before(g, g->count), g->plan->nr));
  return tn_dim_range(weights).high <= TN_FEW_WEIGHTS;
}

static void emit_column(tn_gemm *g, row_block block, const tn_dim *column_tile) {
  tn_lowering *l = g->l;
  const tn_plan *plan = g->plan;
  const tn_contraction *c = g->products;
  if (c->packs_panels) {
    tn_ref packed = tn_pack_panels(l, &g->tile, own_tile(g, 0, column_tile), tn_number(l, 1));
    tn_point_at_packed(l, &g->tile, packed, own_tile(g, 0, column_tile), tn_number(l, 0));
  } else {
    point_at_panels(g, column_tile);
    const tn_dim *next = tn_dim_scale(tn_panel_stride(c), g->tile.panel_count);
    if (l->backward) next = tn_dim_select(l->backward, tn_dim_scale(next, -1), next);
    if (!has_few_weights(g) ||
        !tn_start_prefetching_rows(l, &g->tile, tn_dim_scale(block.first, plan->mr)))
      tn_start_prefetching(l, &g->tile, tn_panel_stride(c), block.most, next,
                           tn_contraction_steps(c));
  }
  if (plan->microkernel->pack_rhs) plan->microkernel->pack_rhs(l, &g->tile);
  sum_tile(g, block, for_each_tile(g, block), column_tile);
  emit_epilogue(g, column_tile, tn_number(l, plan->mr));
  tn_lower_end(l);
}

// ---- Partial sums

static tn_partial_sums reserve_sums(const tn_gemm *g, const tn_dim *rows,
                                    const tn_dim *column_tiles) {
  int64_t row_bytes = (int64_t)g->plan->nr * tn_dtype_size(g->products->sum_dtype);
  rows = tn_dim_scale(tn_dim_ceil_div(rows, tn_number(g->l, g->plan->mr)), g->plan->mr);
  const tn_dim *bytes = tn_dim_scale(tn_dim_mul(rows, column_tiles), row_bytes);
  return (tn_partial_sums){tn_lower_scratch(g->l, tn_reserve_scratch(g->l, bytes)), rows,
                           column_tiles};
}

tn_partial_sums tn_reserve_sums(const tn_gemm *g, const tn_dim *rows) {
  return reserve_sums(g, rows, tiles_before(g, g->count));
}

static tn_ref sums_at(const tn_gemm *g, const tn_partial_sums *sums, const tn_dim *column,
                      const tn_dim *row) {
  const tn_dim *place = tn_dim_add(tn_dim_mul(column, sums->rows), row);
  return tn_loop_offset(g->l->b, sums->start, tn_lower_dim(g->l, place),
                        g->plan->nr * tn_dtype_size(g->products->sum_dtype));
}

// Adds the tile's block of the depth to the sums of the column tiles from `first` on. Leaves two
// loops open, at a tile that is summed, and returns its column tile.
static const tn_dim *accumulate(tn_gemm *g, const tn_partial_sums *sums, row_block block,
                                const tn_dim *first) {
  tn_lowering *l = g->l;
  const tn_dim *all = tiles_before(g, g->count);
  const tn_dim *end = tn_dim_min(tn_dim_add(first, sums->column_tiles), all);
  tn_ref packed = g->products->packs_panels
                      ? tn_pack_panels(l, &g->tile, own_tile(g, 0, first), sums->column_tiles)
                      : 0;
  const tn_dim *column_tile = tn_lower_for(l, all, first, end),
               *column = tn_dim_sub(column_tile, first);
  if (packed) {
    tn_point_at_packed(l, &g->tile, packed, own_tile(g, 0, first), column);
  } else {
    point_at_panels(g, column_tile);
  }
  if (g->plan->prefetches) {  // The next column's block, or else the first column's next block.
    const tn_dim *across = tn_dim_scale(tn_panel_stride(g->products), g->tile.panel_count);
    const tn_dim *begin = tn_step_in_panel(&g->tile, g->tile.first_step),
                 *after = tn_step_in_panel(&g->tile, g->tile.end_step);
    const tn_dim *next = tn_dim_select(
        tn_dim_lt(tn_dim_offset(column_tile, 1), end),
        tn_dim_add(across, tn_dim_scale(begin, TN_PANEL_WIDTH)),
        tn_dim_select(tn_dim_lt(after, tn_contraction_steps(g->products)),
                      tn_dim_sub(tn_dim_scale(after, TN_PANEL_WIDTH), tn_dim_mul(column, across)),
                      across));
    tn_start_prefetching(l, &g->tile, tn_panel_stride(g->products), block.most, next, g->plan->kc);
  }
  if (g->plan->microkernel->pack_rhs) g->plan->microkernel->pack_rhs(l, &g->tile);
  const tn_dim *number = for_each_tile(g, block), *row = tn_dim_scale(number, g->plan->mr);
  g->tile.sums = sums_at(g, sums, column, g->tile.listed ? tn_number(l, 0) : row);
  sum_tile(g, block, number, column_tile);
  return column_tile;
}

void tn_gemm_accumulate(tn_gemm *g, const tn_partial_sums *sums, const tn_dim *begin,
                        const tn_dim *end) {
  g->tile.first_step = begin;
  g->tile.end_step = end;
  accumulate(g, sums, (row_block){tn_number(g->l, 0), row_tiles_of(g)}, tn_number(g->l, 0));
  tn_lower_end(g->l);
  tn_lower_end(g->l);
}

void tn_gemm_scale_row(const tn_gemm *g, const tn_partial_sums *sums, const tn_dim *row,
                       tn_ref factor) {
  tn_lowering *l = g->l;
  tn_dtype dtype = g->products->sum_dtype;
  tn_ref start = sums_at(g, sums, tn_lower_for_all(l, sums->column_tiles), row);
  for (int column = 0; column < g->plan->nr; column += TN_PANEL_WIDTH) {
    tn_ref at = tn_loop_offset(l->b, start, tn_loop_int(l->b, column), tn_dtype_size(dtype));
    tn_ref sum = tn_loop_load(l->b, dtype, TN_PANEL_WIDTH, at, 0);
    sum = factor ? tn_loop_binary(l->b, TN_LOOP_MUL, sum, factor)
                 : tn_loop_splat(l->b, tn_loop_bits(l->b, dtype, 0), TN_PANEL_WIDTH);
    tn_loop_store(l->b, at, sum, 0);
  }
  tn_lower_end(l);
}

void tn_gemm_add_row(const tn_gemm *g, const tn_partial_sums *sums, const tn_dim *row,
                     tn_ref others, tn_ref factor) {
  tn_lowering *l = g->l;
  tn_dtype dtype = g->products->sum_dtype;
  const tn_dim *column_tile = tn_lower_for_all(l, sums->column_tiles);
  tn_ref to = sums_at(g, sums, column_tile, row);
  tn_ref from = sums_at(g, &(tn_partial_sums){others, .rows = sums->rows}, column_tile, row);
  for (tn_sweep s = tn_sweep_all(tn_number(l, g->plan->nr), TN_PANEL_WIDTH); tn_sweep_next(l, &s);)
    tn_lower_store(l, to, s.index,
                   tn_loop_fma(l->b, tn_lower_load(l, dtype, from, s.index), factor,
                               tn_lower_load(l, dtype, to, s.index)));
  tn_lower_end(l);
}

void tn_gemm_finish(tn_gemm *g, const tn_partial_sums *sums) {
  const tn_dim *column_tile = tn_lower_for_all(g->l, sums->column_tiles);
  g->tile.first_row = tn_number(g->l, 0);
  g->tile.sums = sums_at(g, sums, column_tile, g->tile.first_row);
  emit_epilogue(g, column_tile, sums->rows);
  tn_lower_end(g->l);
}

static void for_each_depth_block(tn_gemm *g) {
  const tn_dim *depth = g->products->depth, *kc = g->plan->kc;
  const tn_dim *blocks = tn_dim_max(tn_dim_ceil_div(depth, kc), tn_number(g->l, 1));
  g->tile.first_step = tn_dim_mul(tn_lower_for_all(g->l, blocks), kc);
  g->tile.end_step = tn_dim_min(tn_dim_add(g->tile.first_step, kc), depth);
}

static void emit_depth_blocks(tn_gemm *g, row_block block, const tn_dim *first,
                              const tn_dim *column_tiles) {
  tn_lowering *l = g->l;
  tn_partial_sums sums = reserve_sums(g, g->plan->mc, column_tiles);
  g->tile.tap = tn_lower_for_all(l, tn_type_count(l->graph->dims, &g->products->taps));
  for_each_depth_block(g);
  const tn_dim *column_tile = accumulate(g, &sums, block, first);
  tn_lower_if(l, tn_lower_condition(l, tn_dim_le(tn_contraction_steps(g->products),
                                                 tn_step_in_panel(&g->tile, g->tile.end_step))));
  emit_epilogue(g, column_tile, tn_number(l, g->plan->mr));
  for (int open = 0; open < 5; open++) tn_lower_end(l);
}

static void reserve_packed_rows(tn_gemm *g, const tn_dim *count, const tn_dim *first) {
  const tn_dim *bytes = tn_packed_row_bytes(g->plan->microkernel, g->products);
  g->tile.packed_rows = tn_lower_scratch(g->l, tn_reserve_scratch(g->l, tn_dim_mul(count, bytes)));
  g->tile.first_packed_row = first;
}

// Lists the block's rows for which the tile's tap lies inside the input.
static void list_rows(tn_gemm *g, const tn_dim *first, const tn_dim *end) {
  tn_lowering *l = g->l;
  const tn_contraction *c = g->products;
  const tn_dim *bytes = tn_dim_scale(g->plan->mc, TN_LISTED_FIELDS * (int64_t)sizeof(int64_t));
  tn_ref list = tn_lower_scratch(l, tn_reserve_scratch(l, bytes));
  tn_ref count = tn_loop_variable(l->b, tn_loop_int(l->b, 0));
  const tn_dim *row = tn_lower_for(l, tn_contraction_rows(c), first, end), *index[TN_MAX_RANK],
               *tap[TN_MAX_RANK];
  tn_index_unflatten(c->rows.dims, c->rows.rank, row, index);
  tn_index_unflatten(c->taps.dims, c->taps.rank, g->tile.tap, tap);
  tn_left_operand left = tn_contraction_left(c, g->tile.outer, index, tap, tn_number(l, 0));
  tn_ref before = tn_loop_get(l->b, count);
  tn_ref entry = tn_loop_offset(l->b, list, before, TN_LISTED_FIELDS * sizeof(int64_t));
  tn_lower_store(l, entry, tn_number(l, TN_LISTED_POSITION),
                 tn_lower_dim(l, left.location.position));
  tn_lower_store(l, entry, tn_number(l, TN_LISTED_ROW), tn_lower_dim(l, tn_dim_sub(row, first)));
  tn_loop_set(l->b, count, tn_loop_binary(l->b, TN_LOOP_ADD, before, tn_lower_dim(l, left.inside)));
  tn_lower_end(l);
  g->tile.listed = list;
  g->tile.listed_count =
      tn_lower_counter(l, tn_dim_offset(g->plan->mc, 1), tn_loop_get(l->b, count));
}

// Likewise where padding is skipped. The sums are in memory anyway, so each tap can be taken for
// just the rows that it has a pixel for, wherever those lie.
static void emit_listed_blocks(tn_gemm *g, row_block block, const tn_dim *first,
                               const tn_dim *column_tiles) {
  tn_lowering *l = g->l;
  const tn_contraction *c = g->products;
  tn_partial_sums sums = reserve_sums(g, g->plan->mc, column_tiles);
  const tn_dim *zero = tn_number(l, 0), *rows = tn_dim_scale(block.most, g->plan->mr);
  const tn_dim *column = tn_lower_for_all(l, column_tiles);
  tn_ref row = sums_at(g, &sums, column, tn_lower_for_all(l, rows));
  tn_ref zeros = tn_loop_splat(l->b, tn_loop_bits(l->b, c->sum_dtype, 0), TN_PANEL_WIDTH);
  for (int p = 0; p < g->tile.panel_count; p++)
    tn_loop_store(l->b,
                  tn_loop_offset(l->b, row, tn_loop_int(l->b, p),
                                 TN_PANEL_WIDTH * tn_dtype_size(c->sum_dtype)),
                  zeros, 0);
  tn_lower_end(l);
  tn_lower_end(l);

  const tn_dim *first_row = tn_dim_scale(block.first, g->plan->mr);
  g->tile.tap = tn_lower_for_all(l, tn_type_count(l->graph->dims, &c->taps));
  list_rows(g, first_row, tn_dim_min(tn_dim_add(first_row, rows), tn_contraction_rows(c)));
  tn_lower_if(l, tn_lower_condition(l, tn_dim_lt(zero, rows_of(g))));
  if (c->pairs_by_tap) {
    reserve_packed_rows(g, g->plan->mc, zero);
    g->plan->microkernel->pack_lhs(l, &g->tile, g->plan->mc);
  }
  for_each_depth_block(g);
  accumulate(g, &sums, (row_block){zero, row_tiles_of(g)}, first);
  for (int open = 0; open < 5; open++) tn_lower_end(l);

  const tn_dim *all = tiles_before(g, g->count);
  const tn_dim *column_tile =
      tn_lower_for(l, all, first, tn_dim_min(tn_dim_add(first, column_tiles), all));
  g->tile.listed = 0;
  g->tile.first_row = first_row;
  g->tile.sums = sums_at(g, &sums, tn_dim_sub(column_tile, first), zero);
  emit_epilogue(g, column_tile, rows);
  tn_lower_end(l);
}

// ---- Tasks

// Most of a thread's tasks share their block of rows. `packed_block` points at its number, from 1.
static void pack_if_new(tn_gemm *g, row_block block, tn_ref packed_block) {
  tn_lowering *l = g->l;
  const tn_dim *rows = tn_dim_scale(block.most, g->plan->mr);
  reserve_packed_rows(g, rows->has_index ? g->plan->mc : rows,
                      tn_dim_scale(block.first, g->plan->mr));
  const tn_dim *group = g->products->outer.rank ? g->tile.outer[0] : tn_number(l, 0);
  tn_ref wanted = tn_lower_dim(
      l, tn_dim_offset(tn_dim_add(tn_dim_mul(group, row_tiles_of(g)), block.first), 1));
  tn_lower_if(
      l, tn_loop_binary(l->b, TN_LOOP_NE, tn_loop_load(l->b, TN_I64, 1, packed_block, 0), wanted));
  tn_loop_store(l->b, packed_block, wanted, 0);
  const tn_frame *outer = l->frame;
  tn_lower_enter(l, g->products->frame);
  if (g->plan->microkernel->pack_lhs) {
    g->plan->microkernel->pack_lhs(l, &g->tile, rows);
  } else {
    (g->products->node->op == TN_OP_CONV ? tn_pack_windows : tn_pack_rows)(l, &g->tile, rows);
  }
  tn_lower_enter(l, outer);
  tn_lower_end(l);
}

void tn_emit_gemm(tn_lowering *l, const tn_plan *plan, const tn_box *box) {
  tn_gemm *g = tn_gemm_begin(l, l->frame, plan, box);
  const tn_contraction *c = g->products;
  const tn_microkernel *microkernel = plan->microkernel;
  int64_t tile_bytes = (int64_t)plan->mr * plan->nr * tn_dtype_size(c->sum_dtype);
  if (microkernel->spills_sums) {  // From the stack, LLVM would take them back into registers.
    g->tile.sums = tn_lower_scratch(l, tn_reserve_scratch(l, tn_number(l, tile_bytes)));
  } else if (!plan->kc) {
    g->tile.sums = tn_loop_leaf(l->b, TN_LOOP_LOCAL, tile_bytes);
  }
  // The blocks are made equal, since a last short one would have to fetch every panel too.
  const tn_dim *one = tn_number(l, 1), *row_tiles = row_tiles_of(g);
  const tn_dim *blocks =
      plan->mc ? tn_dim_ceil_div(row_tiles, tn_dim_div(plan->mc, tn_number(l, plan->mr))) : one;
  const tn_dim *most = tn_dim_max(tn_dim_ceil_div(row_tiles, tn_dim_max(blocks, one)), one);
  const tn_dim *tiles_in_task = plan->nc ? tn_dim_div(plan->nc, tn_number(l, plan->nr)) : one;

  enum { OUTER, BLOCK, COLUMNS };
  const tn_dim *counts[] = {tn_type_count(l->graph->dims, &c->outer), blocks,
                            tn_dim_ceil_div(tiles_before(g, g->count), tiles_in_task)};
  const tn_dim *task[3];
  tn_ref packed_block =
      tn_packs_rows(microkernel, c) && !c->pairs_by_tap ? tn_lower_progress(l) : 0;
  if (microkernel->matrices) microkernel->matrices->begin(l, plan);
  tn_lower_for_task_grid(l, counts, 3, task);
  row_block block = {tn_dim_mul(task[BLOCK], most), most};
  tn_index_unflatten(c->outer.dims, c->outer.rank, task[OUTER], g->tile.outer);
  if (packed_block) pack_if_new(g, block, packed_block);
  if (plan->kc) {
    (tn_lists_rows(plan, c) ? emit_listed_blocks : emit_depth_blocks)(
        g, block, tn_dim_mul(task[COLUMNS], tiles_in_task), tiles_in_task);
  } else {
    emit_column(g, block, task[COLUMNS]);
  }
  tn_lower_end(l);
  if (microkernel->matrices) microkernel->matrices->end(l);
}
