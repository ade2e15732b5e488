// A product of interleaved terms reads its left operand from the thread's scratch memory, where a
// block of rows is packed once for all the columns that follow. The rows take the type and the
// order that the micro-kernel wants, and are padded with zeros to whole steps and blocks.
#include "codegen/gemm/packing.h"

#include "codegen/emit/elementwise.h"
#include "codegen/emit/lanes.h"
#include "ir/analysis/index_map.h"

enum { LEAST_LANES = 16 };

int tn_packed_step_bytes(const tn_microkernel *m, const tn_contraction *c) {
  return (c->interleaved.terms ? c->interleaved.terms : 1) * tn_dtype_size(m->lhs);
}

static const tn_dim *whole_lines(const tn_dim *bytes) {
  return tn_dim_scale(tn_dim_ceil_div(bytes, tn_dim_constant(bytes->pool, TN_CACHE_LINE)),
                      TN_CACHE_LINE);
}

// With room for the whole of a last vector.
static const tn_dim *bytes_of_terms(const tn_microkernel *m, const tn_contraction *c) {
  return tn_dim_offset(whole_lines(tn_dim_scale(tn_packed_steps(c), tn_packed_step_bytes(m, c))),
                       TN_CACHE_LINE);
}

const tn_dim *tn_packed_row_bytes(const tn_microkernel *m, const tn_contraction *c) {
  if (!m->sums_blocks) return bytes_of_terms(m, c);
  const tn_dim *blocks = c->interleaved.scales->type.dims[1];
  return tn_dim_add(bytes_of_terms(m, c), whole_lines(tn_dim_scale(blocks, TN_PACKED_BLOCK_BYTES)));
}

// Rows past the last repeat it.
static tn_ref row_in_place(tn_lowering *l, const tn_tile *tile, const tn_dim *row) {
  const tn_contraction *c = tile->contraction;
  const tn_dim *index[TN_MAX_RANK];
  for (int axis = 0; axis < c->rows.rank; axis++) index[axis] = c->box.origin[axis];
  index[c->rows.rank] = c->outer.rank
                            ? tn_dim_scale(tn_dim_mul(tile->outer[0], c->depth), TN_LANE_BYTES)
                            : tn_number(l, 0);
  tn_location first = tn_locate(c->frame, tn_node_input(c->node, 0), index);
  row = tn_dim_min(row, tn_dim_offset(tn_contraction_rows(c), -1));
  first.position = tn_dim_add(first.position, tn_dim_mul(row, c->row_stride));
  return tn_lower_address(l, TN_U8, first);
}

tn_ref tn_packed_row(tn_lowering *l, const tn_tile *tile, const tn_dim *row) {
  if (!tn_packs_rows(tile->plan->microkernel, tile->contraction)) return row_in_place(l, tile, row);
  const tn_dim *offset =
      tn_dim_mul(tn_dim_sub(row, tile->first_packed_row),
                 tn_packed_row_bytes(tile->plan->microkernel, tile->contraction));
  return tn_loop_offset(l->b, tile->packed_rows, tn_lower_dim(l, offset), 1);
}

tn_ref tn_packed_blocks(tn_lowering *l, const tn_tile *tile, tn_ref row) {
  const tn_dim *offset = bytes_of_terms(tile->plan->microkernel, tile->contraction);
  return tn_loop_offset(l->b, row, tn_lower_dim(l, offset), 1);
}

tn_ref tn_exchange_lane_bits(tn_loop_builder *b, tn_ref terms, int low, int high) {
  tn_ref lane = tn_loop_ramp(b, TN_U8, tn_loop_lanes(b, terms));
  tn_ref moved = tn_loop_binary(b, TN_LOOP_SHR, lane, tn_loop_bits(b, TN_U8, high - low));
  tn_ref differ = tn_loop_binary(b, TN_LOOP_AND, tn_loop_binary(b, TN_LOOP_XOR, lane, moved),
                                 tn_loop_bits(b, TN_U8, 1 << low));
  return tn_loop_select(b, tn_loop_convert(b, differ, TN_BOOL),
                        tn_loop_swap(b, terms, (1 << low) | (1 << high)), terms);
}

tn_ref tn_arrange_terms(tn_loop_builder *b, const tn_tile *tile, tn_ref terms) {
  const tn_microkernel *m = tile->plan->microkernel;
  if (m->shifts_lhs) terms = tn_loop_binary(b, TN_LOOP_XOR, terms, tn_loop_bits(b, TN_U8, 128));
  return m->reorder ? m->reorder(b, tile->contraction, terms) : terms;
}

// ---- Rows

typedef struct packed_row {
  tn_lowering *l;
  const tn_tile *tile;
  const tn_contraction *c;
  const tn_microkernel *m;
  const tn_dim *index[TN_MAX_RANK];
  tn_ref start;
} packed_row;

static tn_ref element_at(packed_row *row, const tn_value *value, const tn_dim *along) {
  row->index[row->c->rows.rank] = along;
  return tn_lower_element(row->l, value, row->index);
}

// The terms come in runs that are neighbours in memory: the blocks of a row that has a scale for
// each, the channels of a convolution's tap, or else the whole row.
static const tn_dim *run_length(const packed_row *row) {
  const tn_contraction *c = row->c;
  const tn_value *left = tn_node_input(c->node, 0), *source = left;
  const tn_dim *terms = left->type.dims[c->rows.rank];
  if (c->interleaved.left_scales && !row->m->sums_blocks)
    return tn_number(row->l, c->interleaved.block);
  if (left->node && left->node->op == TN_OP_REINDEX) source = tn_node_input(left->node, 0);
  const tn_dim *run = source->type.rank ? source->type.dims[source->type.rank - 1] : terms;
  bool divides = tn_dim_is_constant(run) && run->value > 0 && run->value % LEAST_LANES == 0 &&
                 tn_dim_is(tn_dim_mod(terms, run), 0);
  return divides ? run : terms;
}

static void pack_run(packed_row *row, const tn_dim *run, const tn_dim *length) {
  tn_lowering *l = row->l;
  tn_loop_builder *b = l->b;
  const tn_contraction *c = row->c;
  const tn_value *left = tn_node_input(c->node, 0);
  tn_dtype dtype = row->m->lhs, held = tn_register_dtype(dtype);
  int lanes = l->options->target->machine.vector_bytes / tn_dtype_size(dtype);
  while (lanes > LEAST_LANES && !tn_dim_is(tn_dim_mod(length, tn_number(l, lanes)), 0)) lanes /= 2;
  if (lanes < LEAST_LANES) lanes = LEAST_LANES;
  bool is_scaled = c->interleaved.left_scales && dtype == TN_F32;
  tn_ref scale = is_scaled ? element_at(row, c->interleaved.left_scales, run) : 0;

  const tn_dim *first = tn_dim_mul(run, length);
  const tn_dim *rest = tn_dim_sub(left->type.dims[c->rows.rank], first);
  bool is_whole = tn_dim_is(tn_dim_mod(left->type.dims[c->rows.rank], length), 0) ||
                  length == left->type.dims[c->rows.rank];
  for (tn_sweep s = tn_sweep_all(is_whole ? length : tn_dim_min(length, rest), lanes);
       tn_sweep_next(l, &s);) {
    const tn_dim *k = tn_dim_add(first, s.index);
    tn_ref terms = tn_loop_splat(b, element_at(row, left, k), lanes);
    terms = tn_emit_elementwise(b, l->options->target,
                                &(tn_elementwise){TN_OP_CAST, left->type.dtype, dtype, {terms}});
    if (scale) terms = tn_loop_binary(b, TN_LOOP_MUL, terms, scale);
    if (l->lanes.mask) terms = tn_loop_select(b, l->lanes.mask, terms, tn_loop_bits(b, held, 0));
    tn_ref at = tn_lower_dim(l, tn_lower_first_lane(l, tn_lower_in_lanes(l, k)));
    tn_loop_store(b, tn_loop_offset(b, row->start, at, tn_dtype_size(dtype)),
                  tn_arrange_terms(b, row->tile, terms), 0);
  }
}

static void clear_last_block(const packed_row *row) {
  tn_lowering *l = row->l;
  const tn_contraction *c = row->c;
  const tn_dim *terms = tn_node_input(c->node, 0)->type.dims[c->rows.rank];
  const tn_dim *first = tn_dim_div(terms, tn_number(l, c->interleaved.terms));
  if (!c->interleaved.block || first == c->depth) return;
  int size = tn_packed_step_bytes(row->m, c);
  tn_ref step = tn_lower_dim(l, tn_lower_for(l, c->depth, first, c->depth));
  tn_ref zeros = tn_loop_splat(l->b, tn_loop_bits(l->b, TN_U8, 0), size);
  tn_loop_store(l->b, tn_loop_offset(l->b, row->start, step, size), zeros, 0);
  tn_lower_end(l);
}

static tn_ref sum_of_terms(tn_loop_builder *b, tn_dtype dtype, tn_ref start, int64_t count) {
  int lanes = LEAST_LANES;
  while (count % lanes) lanes /= 2;
  tn_ref sums = tn_loop_variable(b, tn_loop_splat(b, tn_loop_bits(b, TN_I32, 0), lanes));
  tn_ref k = tn_loop_for(b, tn_loop_int(b, 0), tn_loop_int(b, count), lanes);
  tn_ref terms =
      tn_loop_load(b, dtype, lanes, tn_loop_offset(b, start, k, tn_dtype_size(dtype)), 0);
  terms = tn_loop_convert(b, terms, TN_I32);
  tn_loop_set(b, sums, tn_loop_binary(b, TN_LOOP_ADD, tn_loop_get(b, sums), terms));
  tn_loop_end(b);
  return tn_loop_fold_lanes(b, TN_LOOP_ADD, tn_loop_get(b, sums));
}

static void pack_scales_and_sums(packed_row *row) {
  tn_lowering *l = row->l;
  tn_loop_builder *b = l->b;
  const tn_interleaved *g = &row->c->interleaved;
  const tn_dim *block = tn_lower_for_all(l, g->scales->type.dims[1]);
  tn_ref number = tn_lower_dim(l, block);
  tn_ref terms = tn_loop_offset(b, row->start, number, (int)g->block * tn_dtype_size(row->m->lhs));
  tn_ref sum = sum_of_terms(b, row->m->lhs, terms, g->block);
  sum = tn_loop_binary(b, TN_LOOP_MUL, sum,
                       tn_loop_bits(b, TN_I32, g->zeros ? -1 : -(1 << (g->bits - 1))));
  tn_ref entry =
      tn_loop_offset(b, tn_packed_blocks(l, row->tile, row->start), number, TN_PACKED_BLOCK_BYTES);
  tn_loop_store(b, tn_loop_offset(b, entry, tn_loop_int(b, TN_PACKED_SCALE), 1),
                element_at(row, g->left_scales, block), 0);
  tn_loop_store(b, tn_loop_offset(b, entry, tn_loop_int(b, TN_PACKED_SUM), 1),
                tn_loop_convert(b, sum, TN_F32), 0);
  tn_lower_end(l);
}

void tn_pack_rows(tn_lowering *l, const tn_tile *tile, const tn_dim *count) {
  const tn_contraction *c = tile->contraction;
  const tn_dim *rows = tn_contraction_rows(c), *first = tile->first_packed_row;
  const tn_dim *number = tn_lower_for(l, rows, first, tn_dim_min(tn_dim_add(first, count), rows));
  packed_row row = {l, tile, c, tile->plan->microkernel, .start = tn_packed_row(l, tile, number)};
  tn_index_unflatten(c->rows.dims, c->rows.rank, number, row.index);
  tn_box_locate(&c->box, 0, c->rows.rank, row.index);
  const tn_dim *const *extents = tn_node_result(c->node)->type.dims;
  for (int axis = 0; axis < c->rows.rank; axis++)
    row.index[axis] = tn_lower_counter(l, extents[axis], tn_lower_dim(l, row.index[axis]));

  clear_last_block(&row);
  const tn_dim *terms = tn_node_input(c->node, 0)->type.dims[c->rows.rank];
  const tn_dim *length = run_length(&row);
  if (length == terms) {
    pack_run(&row, tn_number(l, 0), length);
  } else {
    pack_run(&row, tn_lower_for_all(l, tn_dim_ceil_div(terms, length)), length);
    tn_lower_end(l);
  }
  if (row.m->sums_blocks) pack_scales_and_sums(&row);
  tn_lower_end(l);
}

// ---- Panels

// The steps of a panel that the tile sums.
typedef struct step_range {
  const tn_dim *first, *count;
  const tn_dim *room;  // For any such range, in whole squares.
} step_range;

static step_range steps_of(tn_lowering *l, const tn_tile *tile) {
  const tn_dim *all = tn_contraction_steps(tile->contraction), *side = tn_number(l, TN_PANEL_WIDTH);
  const tn_dim *room =
      tn_dim_mul(tn_dim_ceil_div(tile->first_step ? tile->plan->kc : all, side), side);
  if (!tile->first_step) return (step_range){tn_number(l, 0), all, room};
  return (step_range){
      tn_step_in_panel(tile, tile->first_step),
      tn_lower_named(l, tn_dim_offset(room, 1), tn_dim_sub(tile->end_step, tile->first_step)),
      room};
}

static tn_ref at_step(tn_lowering *l, tn_ref panel, const tn_dim *step, tn_dtype dtype) {
  return tn_loop_offset(l->b, panel, tn_lower_dim(l, step), TN_PANEL_WIDTH * tn_dtype_size(dtype));
}

// Returns where the range's first step lies, in the first of `count` panels.
static tn_ref reserve_panels(tn_lowering *l, step_range steps, const tn_dim *count,
                             tn_dtype dtype) {
  const tn_dim *bytes =
      tn_dim_scale(tn_dim_mul(steps.room, count), (int64_t)TN_PANEL_WIDTH * tn_dtype_size(dtype));
  return tn_lower_scratch(l, tn_reserve_scratch(l, bytes));
}

// Panels past `last` repeat it.
static void point_at_scratch(tn_lowering *l, tn_tile *tile, step_range steps, tn_ref start,
                             const tn_dim *first, const tn_dim *last, tn_dtype dtype) {
  for (int p = 0; p < tile->panel_count; p++) {
    const tn_dim *panel = p ? tn_dim_min(tn_dim_offset(first, p), last) : first;
    tile->panels[p] =
        at_step(l, start, tn_dim_sub(tn_dim_mul(panel, steps.room), steps.first), dtype);
  }
}

bool tn_has_narrow_panels(const tn_contraction *c, int lanes) {
  (void)lanes;
  return c->panel_dtype != c->sum_dtype && !c->packs_panels;
}

void tn_widen_floats(tn_lowering *l, tn_tile *tile) {
  step_range steps = steps_of(l, tile);
  for (int p = 0; p < tile->panel_count; p++) tile->narrow[p] = tile->panels[p];
  point_at_scratch(l, tile, steps,
                   reserve_panels(l, steps, tn_number(l, tile->panel_count), TN_F32),
                   tn_number(l, 0), tn_number(l, tile->panel_count - 1), TN_F32);
}

typedef struct panel_packer {
  tn_lowering *l;
  const tn_value *panels;
  step_range steps;
  tn_ref start;
  const tn_dim *first, *count;  // Of the panels, some of which the operand may not have.
  const tn_dim *index[TN_MAX_RANK];
} panel_packer;

// Opens a branch in which the k-th is the one at hand, and returns its memory.
static tn_ref if_panel_exists(panel_packer *p, const tn_dim *k) {
  tn_lowering *l = p->l;
  int axis = p->panels->type.rank - 3;
  const tn_dim *all = p->panels->type.dims[axis];
  tn_lower_if(l, tn_lower_condition(l, tn_dim_lt(tn_dim_add(p->first, k), all)));
  p->index[axis] = tn_lower_named(l, all, tn_dim_add(p->first, k));
  return at_step(l, p->start, tn_dim_mul(k, p->steps.room), p->panels->type.dtype);
}

// Across so many panels at once. The rows lie too far apart for a hardware prefetcher.
static void copy_rows(panel_packer *p, int across) {
  tn_lowering *l = p->l;
  int last = p->panels->type.rank - 1;
  const tn_dim *first =
      tn_dim_scale(tn_lower_for_all(l, tn_dim_div(p->count, tn_number(l, across))), across);
  const tn_dim *k = tn_lower_for(l, p->steps.room, tn_number(l, 0), p->steps.count);
  p->index[last - 1] =
      tn_lower_named(l, p->panels->type.dims[last - 1], tn_dim_add(p->steps.first, k));
  l->lookahead = (tn_lookahead){.index = p->index[last - 1], .steps = TN_PACKED_ROWS_AHEAD};
  for (int j = 0; j < across; j++) {
    tn_ref row = at_step(l, if_panel_exists(p, tn_dim_offset(first, j)), k, p->panels->type.dtype);
    for (tn_sweep s = tn_sweep_all(tn_number(l, TN_PANEL_WIDTH), TN_PANEL_WIDTH);
         tn_sweep_next(l, &s);) {
      p->index[last] = s.index;
      tn_lower_store(l, row, s.index, tn_lower_element(l, p->panels, p->index));
    }
    tn_lower_end(l);
  }
  l->lookahead.index = NULL;
  tn_lower_end(l);
  tn_lower_end(l);
}

// Each square is filled column by column, and then transposed where it lies.
static void turn_columns(panel_packer *p) {
  tn_lowering *l = p->l;
  const tn_type *type = &p->panels->type;
  int last = type->rank - 1;
  const tn_dim *side = tn_number(l, TN_PANEL_WIDTH);
  tn_ref panel = if_panel_exists(p, tn_lower_for_all(l, p->count));
  const tn_dim *number = tn_lower_for(l, tn_dim_div(p->steps.room, side), tn_number(l, 0),
                                      tn_dim_ceil_div(p->steps.count, side));
  tn_ref square = at_step(l, panel, tn_dim_mul(number, side), type->dtype);
  p->index[last] = tn_lower_for_all(l, side);
  for (tn_sweep s = {p->steps.count, TN_PANEL_WIDTH, .part = number, .part_size = TN_PANEL_WIDTH};
       tn_sweep_next(l, &s);) {
    p->index[last - 1] = tn_dim_add(p->steps.first, s.index);
    tn_ref column = tn_lower_element(l, p->panels, p->index);
    l->lanes.mask = 0;  // The square has room for every lane.
    tn_lower_store(l, at_step(l, square, p->index[last], type->dtype), l->lanes.lane, column);
  }
  tn_lower_end(l);
  tn_transpose_square(l, tn_register_dtype(type->dtype), square);
  for (int open = 0; open < 3; open++) tn_lower_end(l);
}

tn_ref tn_pack_panels(tn_lowering *l, const tn_tile *tile, const tn_dim *first_tile,
                      const tn_dim *tiles) {
  const tn_contraction *c = tile->contraction;
  panel_packer p = {l, tn_node_input(c->node, 1), steps_of(l, tile),
                    .first = tn_dim_scale(first_tile, tile->panel_count),
                    .count = tn_dim_scale(tiles, tile->panel_count)};
  p.start = reserve_panels(l, p.steps, p.count, c->panel_dtype);
  for (int axis = 0; axis < p.panels->type.rank - 3; axis++)
    p.index[axis] = axis < c->outer.rank && !tn_dim_is(p.panels->type.dims[axis], 1)
                        ? tn_dim_add(c->box.origin[axis], tile->outer[axis])
                        : tn_number(l, 0);
  if (tn_turns_panels(p.panels->node)) {
    turn_columns(&p);
  } else {
    copy_rows(&p, tile->panel_count);
  }
  return p.start;
}

void tn_point_at_packed(tn_lowering *l, tn_tile *tile, tn_ref packed, const tn_dim *first_tile,
                        const tn_dim *column_tile) {
  const tn_contraction *c = tile->contraction;
  const tn_dim *all = tn_node_input(c->node, 1)->type.dims[tn_panel_axis(c)];
  const tn_dim *last =
      tn_dim_sub(tn_dim_offset(all, -1), tn_dim_scale(first_tile, tile->panel_count));
  point_at_scratch(l, tile, steps_of(l, tile), packed, tn_dim_scale(column_tile, tile->panel_count),
                   last, c->panel_dtype);
}
