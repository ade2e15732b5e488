// A grouped product reads its left operand from the thread's scratch memory, where a block of rows
// is staged once for all the columns that follow. The rows take the type and the order that the
// tile's instructions want, and are padded with zeros to whole words and blocks.
#include "codegen/lower/staging.h"

#include "codegen/elementwise.h"
#include "ir/index_map.h"

enum { LEAST_LANES = 16 };

static tn_dtype staged_dtype(const tn_contraction *c) {
  switch (c->method) {
    case TN_DOT_BYTES: return TN_U8;
    case TN_DOT_WIDENED_BYTES: return TN_I16;  // So that no sum of two products can saturate.
    case TN_DOT_BFLOATS: return TN_BF16;
    case TN_DOT_FIELDS: return TN_I8;
    default: return TN_F32;
  }
}

int tn_staged_word_bytes(const tn_contraction *c) {
  return c->grouped.terms * tn_dtype_size(staged_dtype(c));
}

static const tn_dim *whole_lines(tn_lowering *l, const tn_dim *bytes) {
  return tn_dim_scale(tn_dim_ceil_div(bytes, tn_number(l, TN_CACHE_LINE)), TN_CACHE_LINE);
}

// With room for the whole of a last vector.
static const tn_dim *bytes_of_terms(tn_lowering *l, const tn_contraction *c) {
  return tn_dim_offset(whole_lines(l, tn_dim_scale(c->depth, tn_staged_word_bytes(c))),
                       TN_CACHE_LINE);
}

const tn_dim *tn_staged_row_bytes(tn_lowering *l, const tn_contraction *c) {
  if (c->method != TN_DOT_FIELDS) return bytes_of_terms(l, c);
  const tn_dim *blocks = c->grouped.scales->type.dims[1];
  return tn_dim_add(bytes_of_terms(l, c),
                    whole_lines(l, tn_dim_scale(blocks, TN_STAGED_BLOCK_BYTES)));
}

tn_ref tn_staged_row(tn_lowering *l, const tn_contraction *c, const tn_dim *row_in_block) {
  const tn_dim *offset = tn_dim_mul(row_in_block, tn_staged_row_bytes(l, c));
  return tn_loop_offset(l->b, tn_loop_leaf(l->b, TN_LOOP_SCRATCH, 0), tn_lower_dim(l, offset), 1);
}

tn_ref tn_staged_blocks(tn_lowering *l, const tn_contraction *c, tn_ref row) {
  return tn_loop_offset(l->b, row, tn_lower_dim(l, bytes_of_terms(l, c)), 1);
}

// ---- The order of a word's terms

// Moves each lane to where two bits of its number have changed places.
static tn_ref exchange_bits(tn_loop_builder *b, tn_ref terms, int low, int high) {
  tn_ref lane = tn_loop_ramp(b, TN_U8, tn_loop_lanes(b, terms));
  tn_ref moved = tn_loop_binary(b, TN_LOOP_SHR, lane, tn_loop_bits(b, TN_U8, high - low));
  tn_ref differ = tn_loop_binary(b, TN_LOOP_AND, tn_loop_binary(b, TN_LOOP_XOR, lane, moved),
                                 tn_loop_bits(b, TN_U8, 1 << low));
  return tn_loop_select(b, tn_loop_convert(b, differ, TN_BOOL),
                        tn_loop_swap(b, terms, (1 << low) | (1 << high)), terms);
}

// One instruction takes every second byte of a word, or the same field of each byte.
static tn_ref in_dot_order(tn_loop_builder *b, const tn_contraction *c, tn_ref terms) {
  if (c->method == TN_DOT_WIDENED_BYTES) return exchange_bits(b, terms, 0, 1);  // 0 2 | 1 3
  if (c->method != TN_DOT_FIELDS || c->grouped.bits == 8) return terms;
  if (c->grouped.bits == 4)  // 0 2 4 6 | 1 3 5 7
    return exchange_bits(b, exchange_bits(b, terms, 0, 1), 1, 2);
  return exchange_bits(b, exchange_bits(b, terms, 0, 2), 1, 3);  // 0 4 8 12 | 1 5 9 13 | ...
}

// ---- Rows

typedef struct staged_row {
  tn_lowering *l;
  const tn_contraction *c;
  const tn_dim *index[TN_MAX_RANK];
  tn_ref start;
} staged_row;

static tn_ref element_at(staged_row *row, const tn_value *value, const tn_dim *along) {
  row->index[row->c->rows.rank] = along;
  return tn_lower_element(row->l, value, row->index);
}

// The terms come in runs that are neighbours in memory: the blocks of a row that has a scale for
// each, the channels of a convolution's tap, or else the whole row.
static const tn_dim *run_length(tn_lowering *l, const tn_contraction *c) {
  const tn_value *left = tn_node_input(c->node, 0), *source = left;
  const tn_dim *terms = left->type.dims[c->rows.rank];
  if (c->grouped.left_scales && c->method != TN_DOT_FIELDS) return tn_number(l, c->grouped.block);
  if (left->node && left->node->op == TN_OP_REINDEX) source = tn_node_input(left->node, 0);
  const tn_dim *run = source->type.rank ? source->type.dims[source->type.rank - 1] : terms;
  bool divides = tn_dim_is_constant(run) && run->value > 0 && run->value % LEAST_LANES == 0 &&
                 tn_dim_is(tn_dim_mod(terms, run), 0);
  return divides ? run : terms;
}

static void stage_run(staged_row *row, const tn_dim *run, const tn_dim *length) {
  tn_lowering *l = row->l;
  tn_loop_builder *b = l->b;
  const tn_contraction *c = row->c;
  const tn_value *left = tn_node_input(c->node, 0);
  tn_dtype dtype = staged_dtype(c), held = tn_register_dtype(dtype);
  int lanes = l->target->vector_bytes / tn_dtype_size(dtype);
  while (lanes > LEAST_LANES && !tn_dim_is(tn_dim_mod(length, tn_number(l, lanes)), 0)) lanes /= 2;
  if (lanes < LEAST_LANES) lanes = LEAST_LANES;
  bool is_scaled = c->grouped.left_scales && dtype == TN_F32;
  tn_ref scale = is_scaled ? element_at(row, c->grouped.left_scales, run) : 0;

  const tn_dim *first = tn_dim_mul(run, length);
  const tn_dim *rest = tn_dim_sub(left->type.dims[c->rows.rank], first);
  bool is_whole = tn_dim_is(tn_dim_mod(left->type.dims[c->rows.rank], length), 0) ||
                  length == left->type.dims[c->rows.rank];
  for (tn_sweep s = tn_sweep_all(is_whole ? length : tn_dim_min(length, rest), lanes);
       tn_sweep_next(l, &s);) {
    const tn_dim *k = tn_dim_add(first, s.index);
    tn_ref terms = tn_loop_splat(b, element_at(row, left, k), lanes);
    terms = tn_emit_elementwise(b, l->target,
                                &(tn_elementwise){TN_OP_CAST, left->type.dtype, dtype, {terms}});
    if (scale) terms = tn_loop_binary(b, TN_LOOP_MUL, terms, scale);
    if (l->lanes.mask) terms = tn_loop_select(b, l->lanes.mask, terms, tn_loop_bits(b, held, 0));
    if (c->method == TN_DOT_BYTES && l->target->dots_signed_bytes)
      terms = tn_loop_binary(b, TN_LOOP_XOR, terms, tn_loop_bits(b, held, 128));
    tn_ref at = tn_lower_dim(l, tn_lower_first_lane(l, tn_lower_in_lanes(l, k)));
    tn_loop_store(b, tn_loop_offset(b, row->start, at, tn_dtype_size(dtype)),
                  in_dot_order(b, c, terms), 0);
  }
}

static void clear_last_block(const staged_row *row) {
  tn_lowering *l = row->l;
  const tn_contraction *c = row->c;
  const tn_dim *terms = tn_node_input(c->node, 0)->type.dims[c->rows.rank];
  const tn_dim *first = tn_dim_div(terms, tn_number(l, c->grouped.terms));
  if (!c->grouped.block || first == c->depth) return;
  int size = tn_staged_word_bytes(c);
  tn_ref word = tn_lower_dim(l, tn_lower_for(l, c->depth, first, c->depth));
  tn_ref zeros = tn_loop_splat(l->b, tn_loop_bits(l->b, TN_U8, 0), size);
  tn_loop_store(l->b, tn_loop_offset(l->b, row->start, word, size), zeros, 0);
  tn_lower_end(l);
}

static tn_ref sum_of_bytes(tn_loop_builder *b, tn_ref start, int64_t count) {
  int lanes = LEAST_LANES;
  while (count % lanes) lanes /= 2;
  tn_ref sums = tn_loop_variable(b, tn_loop_splat(b, tn_loop_bits(b, TN_I32, 0), lanes));
  tn_ref k = tn_loop_for(b, tn_loop_int(b, 0), tn_loop_int(b, count), lanes);
  tn_ref terms = tn_loop_load(b, TN_I8, lanes, tn_loop_offset(b, start, k, 1), 0);
  terms = tn_loop_convert(b, terms, TN_I32);
  tn_loop_set(b, sums, tn_loop_binary(b, TN_LOOP_ADD, tn_loop_get(b, sums), terms));
  tn_loop_end(b);
  return tn_loop_fold_lanes(b, TN_LOOP_ADD, tn_loop_get(b, sums));
}

static void stage_scales_and_sums(staged_row *row) {
  tn_lowering *l = row->l;
  tn_loop_builder *b = l->b;
  const tn_grouped *g = &row->c->grouped;
  const tn_dim *block = tn_lower_for_all(l, g->scales->type.dims[1]);
  tn_ref number = tn_lower_dim(l, block);
  tn_ref sum = sum_of_bytes(b, tn_loop_offset(b, row->start, number, (int)g->block), g->block);
  sum = tn_loop_binary(b, TN_LOOP_MUL, sum,
                       tn_loop_bits(b, TN_I32, g->zeros ? -1 : -(1 << (g->bits - 1))));
  tn_ref entry =
      tn_loop_offset(b, tn_staged_blocks(l, row->c, row->start), number, TN_STAGED_BLOCK_BYTES);
  tn_loop_store(b, tn_loop_offset(b, entry, tn_loop_int(b, TN_STAGED_SCALE), 1),
                element_at(row, g->left_scales, block), 0);
  tn_loop_store(b, tn_loop_offset(b, entry, tn_loop_int(b, TN_STAGED_SUM), 1),
                tn_loop_convert(b, sum, TN_F32), 0);
  tn_lower_end(l);
}

void tn_stage_rows(tn_lowering *l, const tn_contraction *c, const tn_dim *first,
                   const tn_dim *end) {
  const tn_dim *rows = tn_type_count(l->graph->dims, &c->rows);
  const tn_dim *number = tn_lower_for(l, rows, first, tn_dim_min(end, rows));
  staged_row row = {l, c, .start = tn_staged_row(l, c, tn_dim_sub(number, first))};
  tn_index_unflatten(c->rows.dims, c->rows.rank, number, row.index);
  for (int axis = 0; axis < c->rows.rank; axis++)
    row.index[axis] = tn_lower_counter(l, c->rows.dims[axis], tn_lower_dim(l, row.index[axis]));

  clear_last_block(&row);
  const tn_dim *terms = tn_node_input(c->node, 0)->type.dims[c->rows.rank];
  const tn_dim *length = run_length(l, c);
  if (length == terms) {
    stage_run(&row, tn_number(l, 0), length);
  } else {
    stage_run(&row, tn_lower_for_all(l, tn_dim_ceil_div(terms, length)), length);
    tn_lower_end(l);
  }
  if (c->method == TN_DOT_FIELDS) stage_scales_and_sums(&row);
  tn_lower_end(l);
}

// ---- Panels

void tn_stage_panels(tn_lowering *l, tn_tile *tile, const tn_dim *column_tile) {
  const tn_contraction *c = tile->contraction;
  const tn_value *panels = tn_node_input(c->node, 1);
  int count = tile->shape.panels, panel_axis = panels->type.rank - 3;
  int size = tn_dtype_size(c->panel_dtype);
  const tn_dim *panel_size = tn_dim_scale(c->depth, TN_PANEL_WIDTH);
  l->launch.scratch_bytes =
      tn_dim_max(l->launch.scratch_bytes, tn_dim_scale(panel_size, (int64_t)count * size));
  for (int p = 0; p < count; p++)
    tile->panels[p] = tn_loop_offset(l->b, tn_loop_leaf(l->b, TN_LOOP_SCRATCH, 0),
                                     tn_lower_dim(l, panel_size), p * size);

  const tn_dim *index[TN_MAX_RANK], *all = panels->type.dims[panel_axis];
  for (int axis = 0; axis < panel_axis; axis++)
    index[axis] = axis < c->outer.rank && !tn_dim_is(panels->type.dims[axis], 1) ? tile->outer[axis]
                                                                                 : tn_number(l, 0);
  const tn_dim *k = index[panel_axis + 1] = tn_lower_for_all(l, c->depth);
  for (int p = 0; p < count; p++) {
    const tn_dim *panel =
        tn_dim_min(tn_dim_offset(tn_dim_scale(column_tile, count), p), tn_dim_offset(all, -1));
    index[panel_axis] = tn_lower_counter(l, all, tn_lower_dim(l, panel));
    for (tn_sweep s = tn_sweep_all(tn_number(l, TN_PANEL_WIDTH), TN_PANEL_WIDTH);
         tn_sweep_next(l, &s);) {
      index[panel_axis + 2] = s.index;
      tn_ref row = tn_lower_element(l, panels, index);
      tn_lower_store(l, tile->panels[p], tn_dim_add(tn_dim_scale(k, TN_PANEL_WIDTH), s.index), row);
    }
  }
  tn_lower_end(l);
}
