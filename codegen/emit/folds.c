// One element of a reduction, a window or a product: plain loops around the current lanes. That
// is the whole of -O0, and above it serves what is vectorized across results, such as pooling and
// depthwise convolution.
#include <string.h>

#include "codegen/emit/elementwise.h"
#include "codegen/emit/lowering.h"
#include "ir/analysis/cost.h"
#include "ir/analysis/index_map.h"
#include "ir/graph/int8.h"
#include "ir/graph/interleaved.h"

// A float32 sum loses digits as it grows, and all of them by 2^24 terms.
tn_dtype tn_accumulator_dtype(const tn_node *reduce) {
  enum { LONGEST_FLOAT32_SUM = 8192 };
  const tn_type *type = &tn_node_input(reduce, 0)->type;
  if (type->dtype != TN_F32 || reduce->attributes.combine != TN_OP_ADD) return type->dtype;
  const tn_dim *terms = tn_dim_constant(tn_node_result(reduce)->region->graph->dims, 1);
  for (int axis = 0; axis < type->rank; axis++)
    if (tn_axes_has(reduce->attributes.axes, axis)) terms = tn_dim_mul(terms, type->dims[axis]);
  return tn_dim_range(terms).high > LONGEST_FLOAT32_SUM ? TN_F64 : TN_F32;
}

tn_ref tn_lower_identity(tn_lowering *l, tn_op combine, tn_dtype dtype) {
  int64_t element = 0;
  tn_op_identity(combine, dtype, &element);
  return tn_lower_literal(l, dtype, &element);
}

tn_ref tn_lower_combine(tn_lowering *l, tn_op combine, tn_dtype dtype, tn_ref x, tn_ref y) {
  return tn_emit_elementwise(l->b, l->options->target,
                             &(tn_elementwise){combine, dtype, dtype, {x, y}});
}

tn_ref tn_lower_multiply_add(tn_lowering *l, tn_ref x, tn_ref y, tn_ref sum) {
  if (tn_dtype_is(tn_loop_dtype(l->b, sum), TN_FLOAT)) return tn_loop_fma(l->b, x, y, sum);
  return tn_loop_binary(l->b, TN_LOOP_ADD, sum, tn_loop_binary(l->b, TN_LOOP_MUL, x, y));
}

tn_ref tn_lower_widened(tn_lowering *l, tn_dtype dtype, tn_ref element) {
  if (!tn_dtype_is(dtype, TN_NARROW_FLOAT)) return element;
  return tn_emit_elementwise(l->b, l->options->target,
                             &(tn_elementwise){TN_OP_CAST, dtype, TN_F32, {element}});
}

const tn_dim *tn_slide(const tn_node *node, int axis, const tn_dim *position, const tn_dim *tap) {
  const tn_attributes *a = &node->attributes;
  const tn_dim *start =
      tn_dim_sub(tn_dim_mul(position, a->strides.items[axis]), a->pads.items[axis]);
  return tn_dim_add(start, tn_dim_mul(tap, a->dilations.items[axis]));
}

typedef struct folding {
  tn_lowering *l;
  const tn_node *node;
  const tn_type *type;
  const tn_dim *const *index;
  tn_totals total;
  int open_blocks;
  double trips;  // That its loops are likely to make.
  int taps;      // How many there are, where they are spelled out; else 0.
  int tap;
} folding;

static const tn_dim *loop_over(folding *f, const tn_dim *extent) {
  if (tn_dim_is(extent, 1)) return tn_number(f->l, 0);
  f->open_blocks++;
  f->trips *= tn_likely_extent(f->l->options->planner, extent);
  return tn_lower_for_all(f->l, extent);
}

// A small window is spelled out tap by tap, so that its borders are tested outside the sweep. So is
// a short row, whose terms later nodes may want again.
static int taps_to_spell_out(const tn_lowering *l, const tn_node *node) {
  if (l->options->plain) return 0;
  const tn_type *input = &tn_node_input(node, 0)->type;
  if (input->rank && tn_row_start(node) == input->rank - 1) {
    const tn_dim *length = input->dims[input->rank - 1];
    return tn_dim_is_constant(length) && length->value <= TN_SHORT_AXIS ? (int)length->value : 0;
  }
  if (node->op != TN_OP_WINDOW && node->op != TN_OP_CONV) return 0;
  const tn_dim *taps = tn_terms_per_element(node);
  return tn_dim_is_constant(taps) && taps->value <= TN_UNROLLED_TAPS ? (int)taps->value : 0;
}

static void walk_taps(folding *f, const tn_dim *const *extents, int rank, const tn_dim **taps) {
  if (f->taps) tn_index_unflatten(extents, rank, tn_number(f->l, f->tap), taps);
  for (int axis = 0; axis < rank && !f->taps; axis++) taps[axis] = loop_over(f, extents[axis]);
}

static void add_product(folding *f, tn_ref x, tn_ref y) {
  tn_ref sums = f->total.totals;
  tn_loop_set(f->l->b, sums, tn_lower_multiply_add(f->l, x, y, tn_loop_get(f->l->b, sums)));
}

// Whether the kernel computes `term` as select(condition, y, the fold's identity).
static bool is_masked_term(const folding *f, const tn_value *term) {
  const tn_node *select = tn_made_by(term, TN_OP_SELECT);
  const tn_node *other = select ? tn_made_by(tn_node_input(select, 2), TN_OP_CONST) : NULL;
  if (!other || !tn_type_same_shape(&tn_node_input(select, 1)->type, &term->type)) return false;
  int64_t identity = 0;
  tn_op_identity(f->node->attributes.combine, term->type.dtype, &identity);
  return !memcmp(&identity, other->attributes.data, (size_t)tn_dtype_size(term->type.dtype));
}

// Gathered terms are dear, so a mask that the loops so far settle is tested by a branch. That is
// how a region of interest takes only its own samples. Returns what is left of the term.
static const tn_value *skip_masked(folding *f, const tn_value *term, const tn_dim *const *read,
                                   tn_axes unopened) {
  if (f->taps || !is_masked_term(f, term) || !tn_body_has(&f->l->frame->body, TN_OP_GATHER))
    return term;
  const tn_value *mask = tn_node_input(term->node, 0);
  for (int axis = 0; axis < mask->type.rank; axis++)
    if (tn_axes_has(unopened, axis) && !tn_dim_is(mask->type.dims[axis], 1)) return term;
  const tn_dim *place[TN_MAX_RANK];
  tn_index_broadcast(&mask->type, read, place);
  if (tn_lower_lanes_at(f->l, place, mask->type.rank) > 1) return term;
  tn_lower_if(f->l, tn_loop_any(f->l->b, tn_lower_element(f->l, mask, place)));
  f->open_blocks++;
  return skip_masked(f, tn_node_input(term->node, 1), read, unopened);
}

static void reduce(folding *f) {
  const tn_value *term = tn_node_input(f->node, 0);
  const tn_type *type = &term->type;
  const tn_dim *read[TN_MAX_RANK];
  tn_axes unopened = f->node->attributes.axes;
  for (int axis = 0; axis < type->rank; axis++) read[axis] = f->index[axis];
  for (int axis = 0; axis < type->rank; axis++) {
    if (!tn_axes_has(unopened, axis)) continue;
    read[axis] = f->taps ? tn_number(f->l, f->tap) : loop_over(f, type->dims[axis]);
    unopened &= ~(1U << axis);
    term = skip_masked(f, term, read, unopened);
  }
  tn_totals_add(f->l, &f->total, tn_lower_element(f->l, term, read), 0);
}

// Restates `read`, which is over the result's own indices, at the element that is wanted.
// What follows runs where it lies inside the input.
static tn_within locate(folding *f, const tn_dim **read) {
  const tn_type *input = &tn_node_input(f->node, 0)->type;
  const tn_dim *inside = tn_index_inside(f->l->graph->dims, input, read);
  tn_index_apply((tn_dim_list){read, input->rank}, f->index, f->type->rank, read);
  return tn_lower_within(f->l, tn_dim_substitute(inside, f->index, f->type->rank));
}

static void window(folding *f) {
  const tn_dim *read[TN_MAX_RANK];
  const tn_dim *taps[TN_MAX_RANK];
  tn_type_indices(f->type, read);
  walk_taps(f, f->node->attributes.sizes.items, f->type->rank, taps);
  for (int axis = 0; axis < f->type->rank; axis++)
    read[axis] = tn_slide(f->node, axis, read[axis], taps[axis]);
  tn_within inside = locate(f, read);
  tn_ref element = tn_lower_element(f->l, tn_node_input(f->node, 0), read);
  tn_totals_add(f->l, &f->total, element, inside.mask);
  tn_lower_end_within(f->l, inside);
}

// An operand's element, in the type of the sums.
static tn_ref term(const folding *f, const tn_value *operand, const tn_dim *const *index) {
  tn_ref element =
      tn_lower_widened(f->l, operand->type.dtype, tn_lower_element(f->l, operand, index));
  return tn_loop_convert(f->l->b, element, f->type->dtype);
}

static tn_ref interleaved_weight(const folding *f, const tn_dim *k, const tn_dim *column) {
  tn_lowering *l = f->l;
  tn_loop_builder *b = l->b;
  tn_interleaved g = tn_interleaved_of(f->node);
  const tn_value *right = tn_node_input(f->node, 1);
  const tn_dim *width = tn_number(l, TN_PANEL_WIDTH), *terms = tn_number(l, g.terms);
  const tn_dim *place[] = {tn_dim_div(column, width), tn_dim_div(k, terms),
                           tn_dim_mod(column, width), tn_dim_mod(k, terms)};
  if (!g.bits) return term(f, right, place);

  const tn_dim *in_byte = tn_number(l, 8 / g.bits);
  place[3] = tn_dim_div(place[3], in_byte);
  tn_ref shift = tn_lower_dim(l, tn_dim_scale(tn_dim_mod(k, in_byte), g.bits));
  tn_ref field = tn_loop_binary(b, TN_LOOP_SHR, tn_lower_element(l, right, place),
                                tn_loop_convert(b, shift, TN_U8));
  field = tn_loop_binary(b, TN_LOOP_AND, field, tn_loop_bits(b, TN_U8, (1 << g.bits) - 1));
  place[1] = tn_dim_div(k, tn_number(l, g.block));
  if (g.codebook) {
    tn_ref weight = tn_lower_element(l, g.codebook, (const tn_dim *[]){tn_number(l, 0)});
    for (int code = 1; code < TN_CODEBOOK_SIZE; code++) {
      tn_ref entry = tn_lower_element(l, g.codebook, (const tn_dim *[]){tn_number(l, code)});
      tn_ref is_it = tn_loop_binary(b, TN_LOOP_EQ, field, tn_loop_bits(b, TN_U8, code));
      weight = tn_loop_select(b, is_it, entry, weight);
    }
    return tn_loop_binary(b, TN_LOOP_MUL, weight, term(f, g.scales, place));
  }
  tn_ref zero = g.zeros ? term(f, g.zeros, place) : tn_loop_float(b, TN_F32, 1 << (g.bits - 1));
  tn_ref steps = tn_loop_binary(b, TN_LOOP_SUB, tn_loop_convert(b, field, TN_F32), zero);
  return tn_loop_binary(b, TN_LOOP_MUL, steps, term(f, g.scales, place));
}

static void matmul(folding *f) {
  const tn_value *left = tn_node_input(f->node, 0);
  const tn_value *right = tn_node_input(f->node, 1);
  int last = f->type->rank - 1;
  const tn_dim *column = f->index[last];
  const tn_dim *k = loop_over(f, left->type.dims[last]);
  const tn_dim *read[TN_MAX_RANK];
  tn_index_broadcast(&left->type, f->index, read);
  read[last] = k;
  tn_ref x = term(f, left, read);

  if (f->node->attributes.interleaved) {
    tn_interleaved g = tn_interleaved_of(f->node);
    if (g.left_scales) {
      read[last] = tn_dim_div(k, tn_number(f->l, g.block));
      x = tn_loop_binary(f->l->b, TN_LOOP_MUL, x, term(f, g.left_scales, read));
    }
    add_product(f, x, interleaved_weight(f, k, column));
    return;
  }
  tn_type batch = right->type;
  batch.rank = last - 1;
  tn_index_broadcast(&batch, f->index, read);
  read[last - 1] = k;
  read[last] = column;
  if (f->node->attributes.packed) {
    read[last - 1] = tn_dim_div(column, tn_number(f->l, TN_PANEL_WIDTH));
    read[last] = k;
    read[last + 1] = tn_dim_mod(column, tn_number(f->l, TN_PANEL_WIDTH));
  }
  add_product(f, x, term(f, right, read));
}

static void conv(folding *f) {
  tn_lowering *l = f->l;
  const tn_value *weights = tn_node_input(f->node, 1);
  bool packed = f->node->attributes.packed;
  int last = f->type->rank - 1;
  const tn_dim *read[TN_MAX_RANK];
  const tn_dim *weight[TN_MAX_RANK];
  const tn_dim **taps = packed ? weight + 2 : weight;
  tn_type filter = tn_filter_of(f->node);
  tn_type_indices(f->type, read);
  walk_taps(f, filter.dims, last, taps);
  for (int axis = 1; axis < last; axis++)
    read[axis] = tn_slide(f->node, axis - 1, read[axis], taps[axis - 1]);
  const tn_dim *columns = tn_dim_div(f->type->dims[last], tn_number(l, f->node->attributes.groups));
  read[last] = tn_dim_add(tn_dim_mul(tn_dim_div(read[last], columns), filter.dims[last - 1]),
                          taps[last - 1]);

  taps[last] = f->index[last];
  if (packed) {
    const tn_dim *column = tn_dim_mod(f->index[last], columns);
    weight[0] = tn_dim_div(f->index[last], columns);
    weight[1] = tn_dim_div(column, tn_number(l, TN_PANEL_WIDTH));
    taps[last] = tn_dim_mod(column, tn_number(l, TN_PANEL_WIDTH));
  }
  if (f->node->attributes.interleaved) {
    taps[last + 1] = tn_dim_mod(taps[last - 1], tn_number(l, TN_LANE_BYTES));
    taps[last - 1] = tn_dim_div(taps[last - 1], tn_number(l, TN_LANE_BYTES));
  }
  // Padding is multiplied like any zero, since a weight may be infinite.
  const tn_value *fill = tn_conv_fill(f->node);
  tn_ref zero = fill ? term(f, fill, read) : tn_loop_bits(l->b, f->type->dtype, 0);
  tn_ref x =
      tn_loop_variable(l->b, tn_loop_splat(l->b, zero, tn_loop_lanes(l->b, f->total.totals)));
  tn_within inside = locate(f, read);
  tn_ref element = term(f, tn_node_input(f->node, 0), read);
  if (inside.mask) element = tn_loop_select(l->b, inside.mask, element, zero);
  tn_loop_set(l->b, x, tn_loop_splat(l->b, element, tn_loop_lanes(l->b, x)));
  tn_lower_end_within(l, inside);
  tn_ref factor = term(f, weights, weight);
  add_product(f, tn_loop_get(l->b, x), factor);
}

tn_ref tn_lower_folded_element(tn_lowering *l, const tn_node *node, const tn_dim *const *index) {
  folding f = {l,     node,       &tn_node_result(node)->type,
               index, .trips = 1, .taps = taps_to_spell_out(l, node)};
  tn_hurdles before = l->hurdles;
  tn_op combine = tn_node_kind(node) == TN_PRODUCT ? TN_OP_ADD : node->attributes.combine;
  tn_dtype dtype = node->op == TN_OP_REDUCE ? tn_accumulator_dtype(node) : f.type->dtype;
  f.total = tn_totals_start(l, combine, dtype, tn_lower_lanes_at(l, index, f.type->rank));
  do {
    switch (node->op) {
      case TN_OP_REDUCE: reduce(&f); break;
      case TN_OP_WINDOW: window(&f); break;
      case TN_OP_MATMUL: matmul(&f); break;
      default: conv(&f); break;
    }
  } while (++f.tap < f.taps);
  while (f.open_blocks-- > 0) tn_lower_end(l);
  l->hurdles.irregular += (l->hurdles.irregular - before.irregular) * (f.trips - 1);
  l->hurdles.masks += (l->hurdles.masks - before.masks) * (f.trips - 1);
  l->hurdles.steps += (l->hurdles.steps - before.steps) * (f.trips - 1);
  return tn_loop_convert(l->b, tn_totals_of_lanes(l, &f.total), f.type->dtype);
}
