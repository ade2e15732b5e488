#include "codegen/gemm/tile.h"

#include "codegen/emit/elementwise.h"
#include "codegen/gemm/microkernel.h"
#include "codegen/gemm/packing.h"
#include "ir/analysis/index_map.h"

int tn_tile_lanes(const tn_machine *machine, const tn_contraction *c) {
  int lanes = machine->vector_bytes / tn_dtype_size(c->sum_dtype);
  return lanes < TN_PANEL_WIDTH ? lanes : TN_PANEL_WIDTH;
}

void tn_clear_sums(const tn_tile_sums *t, tn_dtype dtype, tn_tile_registers sums) {
  tn_loop_builder *b = t->l->b;
  tn_ref zero = tn_loop_splat(b, tn_loop_bits(b, dtype, 0), t->tile->lanes);
  for (int r = 0; r < t->rows; r++)
    for (int v = 0; v < t->vectors; v++) sums[r][v] = tn_loop_variable(b, zero);
}

tn_ref tn_load_listed(tn_lowering *l, const tn_tile *tile, const tn_dim *entry,
                      tn_listed_field field) {
  entry = tn_dim_min(entry, tn_dim_offset(tile->listed_count, -1));
  return tn_lower_load(l, TN_I64, tile->listed,
                       tn_dim_offset(tn_dim_scale(entry, TN_LISTED_FIELDS), field));
}

tn_ref tn_listed_row(tn_lowering *l, const tn_tile *tile, const tn_dim *entry) {
  const tn_contraction *c = tile->contraction;
  const tn_dim *origin[TN_MAX_RANK];
  for (int axis = 0; axis < TN_MAX_RANK; axis++) origin[axis] = tn_number(l, 0);
  tn_location left = tn_locate(c->frame, tn_node_input(c->node, 0), origin);
  tn_ref start = tn_lower_address(l, c->sum_dtype, (tn_location){left.view, origin[0]});
  return tn_loop_offset(l->b, start, tn_load_listed(l, tile, entry, TN_LISTED_POSITION),
                        tn_dtype_size(c->sum_dtype));
}

tn_ref tn_place_of_sum(const tn_tile_sums *t, int r, int v) {
  int64_t position =
      (t->places[r] ? 0 : (int64_t)r * t->tile->plan->nr) + ((int64_t)v * t->tile->lanes);
  return tn_loop_offset(t->l->b, t->places[r] ? t->places[r] : t->tile->sums,
                        tn_loop_int(t->l->b, position), tn_dtype_size(t->c->sum_dtype));
}

void tn_store_sums(const tn_tile_sums *t) {
  tn_loop_builder *b = t->l->b;
  for (int r = 0; r < t->rows; r++) {
    for (int v = 0; v < t->vectors; v++) {
      tn_ref place = tn_place_of_sum(t, r, v);
      tn_loop_store(b, place, tn_loop_get(b, t->sums[r][v]), 0);
    }
  }
}

void tn_add_stored_sums(const tn_tile_sums *t) {
  tn_loop_builder *b = t->l->b;
  for (int r = 0; r < t->rows; r++) {
    for (int v = 0; v < t->vectors; v++) {
      tn_ref stored = tn_loop_load(b, t->c->sum_dtype, t->tile->lanes, tn_place_of_sum(t, r, v), 0);
      tn_loop_set(b, t->sums[r][v],
                  tn_loop_binary(b, TN_LOOP_ADD, stored, tn_loop_get(b, t->sums[r][v])));
    }
  }
}

void tn_add_product(tn_loop_builder *b, tn_loop_op op, tn_ref x, tn_ref y, tn_ref sum) {
  tn_loop_set(b, sum, tn_loop_accumulate(b, op, x, y, tn_loop_get(b, sum)));
}

tn_ref tn_place_in_panels(const tn_tile_sums *t, const tn_ref *panels, tn_dtype dtype, tn_ref k,
                          int offset, int v) {
  tn_loop_builder *b = t->l->b;
  int size = tn_dtype_size(dtype);
  int lanes = t->tile->lanes;
  tn_ref row = tn_loop_offset(b, panels[v * lanes / TN_PANEL_WIDTH], k, TN_PANEL_WIDTH * size);
  tn_ref within = tn_loop_int(b, (offset * TN_PANEL_WIDTH) + (v * lanes % TN_PANEL_WIDTH));
  return tn_loop_offset(b, row, within, size);
}

tn_ref tn_load_from_panels(const tn_tile_sums *t, const tn_ref *panels, tn_dtype dtype, tn_ref k,
                           int offset, int v) {
  return tn_loop_load(t->l->b, tn_register_dtype(dtype), t->tile->lanes,
                      tn_place_in_panels(t, panels, dtype, k, offset, v), 0);
}

tn_ref tn_load_packed_left(const tn_tile_sums *t, tn_dtype dtype, int r, tn_ref k, int offset,
                           int part) {
  tn_loop_builder *b = t->l->b;
  int size = tn_packed_step_bytes(t->microkernel, t->c);
  tn_ref further = tn_loop_int(b, (offset * size) + (part * TN_LANE_BYTES));
  return tn_loop_load(b, dtype, 1,
                      tn_loop_offset(b, tn_loop_offset(b, t->left[r], k, size), further, 1), 0);
}

void tn_start_prefetching(tn_lowering *l, tn_tile *tile, const tn_dim *panel_stride,
                          const tn_dim *tiles, const tn_dim *next, const tn_dim *steps) {
  if (!tile->plan->prefetches) return;
  const tn_contraction *c = tile->contraction;
  int size = tn_dtype_size(c->panel_dtype),
      step_bytes = TN_PANEL_WIDTH * size / TN_STREAMS_PER_PANEL;
  tile->ahead =
      tn_loop_variable(l->b, tn_loop_offset(l->b, tile->panels[0], tn_lower_dim(l, next), size));
  tile->panel_bytes = tn_lower_dim(l, tn_dim_scale(panel_stride, size));
  tile->stream_bytes = tn_lower_dim(l, tn_dim_scale(steps, step_bytes));
  // A lone tile reads as fast as memory gives, and prefetches would only get in its way.
  const tn_dim *step = tn_dim_ceil_div(tn_number(l, step_bytes), tiles);
  tile->ahead_step = tn_lower_dim(
      l, c->interleaved.bits ? step : tn_dim_mul(step, tn_dim_lt(tn_number(l, 1), tiles)));
}

// Where the rows of `tile` start, if they all lie back to back in memory. Else 0.
static tn_ref start_of_dense_rows(tn_lowering *l, const tn_tile *tile, const tn_dim *first_row) {
  const tn_contraction *c = tile->contraction;
  const tn_dim *rows = tn_contraction_rows(c), *row[TN_MAX_RANK], *tap[TN_MAX_RANK];
  if (tn_type_static_count(&c->taps) != 1 || c->bordered) return 0;
  for (int axis = 0; axis < c->taps.rank; axis++) tap[axis] = tn_number(l, 0);
  const tn_dim *number = tn_lower_counter(l, rows, tn_lower_dim(l, first_row));
  tn_index_unflatten(c->rows.dims, c->rows.rank, number, row);
  tn_location left = tn_contraction_left(c, tile->outer, row, tap, tn_number(l, 0)).location;
  return tn_dim_stride(left.position, number) == c->depth ? tn_lower_address(l, c->sum_dtype, left)
                                                          : 0;
}

bool tn_start_prefetching_rows(tn_lowering *l, tn_tile *tile, const tn_dim *first_row) {
  tn_loop_builder *b = l->b;
  tn_ref start = tile->plan->prefetches && !tile->plan->microkernel->lhs
                     ? start_of_dense_rows(l, tile, first_row)
                     : 0;
  if (!start) return false;
  tile->ahead =
      tn_loop_variable(b, tn_loop_offset(b, start, tn_loop_int(b, TN_ROW_BYTES_AHEAD), 1));
  tile->ahead_step =
      tn_loop_int(b, (int64_t)tile->plan->mr * tn_dtype_size(tile->contraction->sum_dtype));
  tile->stream_bytes = tn_loop_int(b, TN_CACHE_LINE);
  tile->panel_bytes = 0;
  return true;
}

// A line for each stream and four steps keeps up whenever two or more row tiles share the panels.
void tn_prefetch_panels(const tn_tile_sums *t, int steps) {
  if (!t->tile->ahead) return;
  tn_loop_builder *b = t->l->b;
  tn_ref ahead = tn_loop_get(b, t->tile->ahead);
  for (int panel = 0; panel < (t->tile->panel_bytes ? t->tile->panel_count : 1); panel++) {
    tn_ref request = panel ? tn_loop_offset(b, ahead, t->tile->panel_bytes, panel) : ahead;
    tn_loop_prefetch(b, request);
    tn_loop_prefetch(b, tn_loop_offset(b, request, t->tile->stream_bytes, 1));
  }
  tn_ref advance = tn_loop_binary(b, TN_LOOP_MUL, t->tile->ahead_step, tn_loop_int(b, steps));
  tn_loop_set(b, t->tile->ahead, tn_loop_offset(b, ahead, advance, 1));
}

void tn_emit_tile(tn_lowering *l, const tn_tile *tile, int rows, int columns) {
  const tn_microkernel *microkernel = tile->plan->microkernel;
  tn_tile_sums t = {l,           tile, tile->contraction,
                    microkernel, rows, .vectors = columns / tile->lanes};
  if (microkernel->matrices) {
    microkernel->sum(&t);
    return;
  }
  tn_clear_sums(&t, t.c->sum_dtype, t.sums);
  for (int r = 0; microkernel->lhs && r < rows; r++)
    t.left[r] = tn_packed_row(l, tile, tn_dim_offset(tile->first_row, r));
  for (int p = 0; p < tile->panel_count; p++) t.panels[p] = tile->panels[p];
  microkernel->sum(&t);
  if (microkernel->spills_sums) return;
  if (tile->listed) {
    int row_bytes = tile->plan->nr * tn_dtype_size(t.c->sum_dtype);
    for (int r = 0; r < rows; r++)
      t.places[r] = tn_loop_offset(
          l->b, tile->sums,
          tn_load_listed(l, tile, tn_dim_offset(tile->first_row, r), TN_LISTED_ROW), row_bytes);
    tn_add_stored_sums(&t);
  } else if (tile->first_step) {
    tn_lower_if(l, tn_lower_condition(
                       l, tn_dim_lt(tn_number(l, 0), tn_step_in_panel(tile, tile->first_step))));
    tn_add_stored_sums(&t);
    tn_lower_end(l);
  }
  tn_store_sums(&t);
}
