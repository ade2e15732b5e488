// The typing rules of matrix products and convolutions, in all their forms.
#include "ir/analysis/cost.h"
#include "ir/graph/int8.h"
#include "ir/graph/interleaved.h"
#include "ir/graph/winograd.h"
#include "ir/verify/rules.h"

static void verify_panels(const tn_verifier *v, int panel_axis, const tn_dim *columns) {
  const tn_type *w = input(v, 1);
  same_extent(v, w->dims[w->rank - 1 - v->node->attributes.interleaved],
              constant(v, TN_PANEL_WIDTH));
  const tn_dim *room = tn_dim_scale(w->dims[panel_axis], TN_PANEL_WIDTH);
  TN_DEMAND(v, tn_dim_holds(tn_dim_le(columns, room)) != TN_NO, "has too few panels for %s columns",
            tn_dim_string(columns));
}

// Panels of f16 and bf16 are widened as they are read.
static void has_panels_or_weights(const tn_verifier *v, int rank) {
  const tn_type *w = input(v, 1), *out = result(v);
  bool is_narrow = w->dtype == TN_F16 || w->dtype == TN_BF16;
  bool widens = v->node->attributes.packed && out->dtype == TN_F32 && is_narrow;
  has_form(v, w, widens ? w->dtype : out->dtype, rank);
}

// Returns the number of terms, with the last block's padding.
static const tn_dim *verify_blocks(const tn_verifier *v, const tn_dim *terms) {
  const tn_attributes *attributes = &v->node->attributes;
  const tn_type *a = input(v, 0);
  int64_t bits = attributes->bits, block = attributes->block;
  TN_DEMAND(v, bits == 2 || bits == 4 || bits == 8, "'bits' must be 2, 4 or 8");
  TN_DEMAND(v,
            block > 0 && block <= INT16_MAX + 1 && block * bits / 8 % TN_LANE_BYTES == 0 &&
                block * bits % 8 == 0,
            "'block' must be a small whole number of words");
  if (a->dtype != TN_I8) has_dtype(v, a, TN_F32);
  int beside = v->node->inputs.count - (a->dtype == TN_I8);
  TN_DEMAND(v, beside == 3 || beside == 4, "has the wrong number of operands");
  tn_interleaved g = tn_interleaved_of(v->node);
  const tn_dim *blocks = tn_dim_ceil_div(terms, constant(v, block));
  tn_type each = {TN_F32, 3, {input(v, 1)->dims[0], blocks, constant(v, TN_PANEL_WIDTH)}};
  if (g.scales->type.dtype != TN_F16) has_dtype(v, &g.scales->type, TN_F32);
  same_shape(v, &g.scales->type, &each);
  if (g.zeros) has_dtype(v, &g.zeros->type, TN_U8);
  if (g.zeros) same_shape(v, &g.zeros->type, &each);
  if (g.codebook) {
    TN_DEMAND(v, bits == TN_CODE_BITS && !g.left_scales, "a codebook needs 4 bits and f32 rows");
    has_dtype(v, &g.codebook->type, TN_F32);
    same_extent(v, g.codebook->type.dims[0], constant(v, TN_CODEBOOK_SIZE));
  }
  each = *a;
  each.dims[a->rank - 1] = blocks;
  if (g.left_scales) has_dtype(v, &g.left_scales->type, TN_F32);
  if (g.left_scales) same_shape(v, &g.left_scales->type, &each);
  return tn_dim_scale(blocks, block);
}

static void verify_interleaved(const tn_verifier *v) {
  const tn_type *a = input(v, 0), *b = input(v, 1), *out = result(v);
  int last = out->rank - 1;
  bool has_blocks = v->node->attributes.bits, is_bytes = !has_blocks && a->dtype != TN_BF16;
  TN_DEMAND(v, v->node->attributes.packed, "'grouped' needs 'packed'");
  if (is_bytes) has_dtype(v, a, TN_U8);
  has_form(v, b, is_bytes ? TN_I8 : has_blocks ? TN_U8 : TN_BF16, 4);
  has_dtype(v, out, is_bytes ? TN_I32 : TN_F32);
  for (int axis = 0; axis < last; axis++) same_extent(v, a->dims[axis], out->dims[axis]);
  const tn_dim *terms = has_blocks ? verify_blocks(v, a->dims[last]) : a->dims[last];
  same_extent(v, b->dims[1], tn_dim_ceil_div(terms, constant(v, tn_interleaved_of(v->node).terms)));
  same_extent(v, b->dims[3], constant(v, TN_LANE_BYTES / tn_dtype_size(b->dtype)));
  verify_panels(v, 0, out->dims[last]);
}

void tn_verify_matmul(const tn_verifier *v) {
  const tn_type *a = input(v, 0);
  const tn_type *b = input(v, 1);
  const tn_type *out = result(v);
  bool packed = v->node->attributes.packed;
  TN_DEMAND(v, out->rank >= 2, "needs a rank of 2 or more");
  has_rank(v, a, out->rank);
  const tn_attributes *attributes = &v->node->attributes;
  TN_DEMAND(
      v,
      attributes->bits ? attributes->interleaved : !attributes->block && v->node->inputs.count == 2,
      "block weights need 'grouped' and 'bits'");
  if (attributes->interleaved) {
    verify_interleaved(v);
    return;
  }
  TN_DEMAND(v, tn_dtype_is(a->dtype, TN_NUMERIC), "is not defined for %s", tn_dtype_name(a->dtype));
  has_panels_or_weights(v, out->rank + packed);
  int row = out->rank - 2;
  leading_axes_broadcast(v, a, out, row);
  leading_axes_broadcast(v, b, out, row);
  same_extent(v, a->dims[row], out->dims[row]);
  same_extent(v, a->dims[row + 1], b->dims[row + packed]);
  if (packed) verify_panels(v, row, out->dims[row + 1]);
  if (!packed) same_extent(v, b->dims[row + 1], out->dims[row + 1]);
}

static void verify_int8_conv(const tn_verifier *v) {
  const tn_type *w = input(v, 1);
  bool packed = v->node->attributes.packed;
  TN_DEMAND(v, v->node->inputs.count == 3, "takes 3 operands in int8");
  TN_DEMAND(v, packed == v->node->attributes.interleaved, "needs 'grouped' with 'packed' in int8");
  has_dtype(v, input(v, 0), TN_U8);
  has_form(v, w, !packed && w->dtype == TN_I16 ? TN_I16 : TN_I8,
           result(v)->rank + (packed ? 3 : 0));
  has_form(v, input(v, 2), TN_U8, 0);
  has_dtype(v, result(v), TN_I32);
  if (packed) same_extent(v, w->dims[w->rank - 1], constant(v, TN_LANE_BYTES));
}

void tn_verify_conv(const tn_verifier *v) {
  const tn_type *x = input(v, 0);
  const tn_type *w = input(v, 1);
  const tn_type *out = result(v);
  const tn_attributes *attributes = &v->node->attributes;
  TN_DEMAND(v, out->rank >= 2, "needs a rank of 2 or more");
  TN_DEMAND(v, attributes->groups >= 1, "'groups' must be positive");
  has_rank(v, x, out->rank);
  if (tn_conv_fill(v->node) || attributes->interleaved) {
    verify_int8_conv(v);
  } else {
    has_panels_or_weights(v, out->rank + (attributes->packed ? 2 : 0));
  }
  verify_slides(v, out->rank - 2);
  int last = out->rank - 1;
  const tn_dim *groups = constant(v, attributes->groups);
  same_extent(v, x->dims[0], out->dims[0]);
  same_extent(v, x->dims[last], tn_dim_mul(groups, tn_filter_of(v->node).dims[last - 1]));
  TN_DEMAND(v, tn_dim_equal(tn_dim_mod(out->dims[last], groups), constant(v, 0)) != TN_NO,
            "'groups' does not divide the result's channels");
  if (attributes->packed) {
    same_extent(v, w->dims[0], groups);
    verify_panels(v, 1, tn_dim_div(out->dims[last], groups));
  } else {
    same_extent(v, w->dims[last], out->dims[last]);
  }
}

// ---- Winograd's algorithm

static void verify_gains(const tn_verifier *v) {
  tn_winograd_operands o = tn_winograd_operands_of(v->node);
  has_form(v, &o.gains->type, TN_F32, 1);
  same_extent(v, o.gains->type.dims[0], o.x->type.dims[o.x->type.rank - 1]);
}

static void verify_direct_operands(const tn_verifier *v) {
  tn_winograd_operands o = tn_winograd_operands_of(v->node);
  const tn_type *x = &o.x->type, *w = &o.weights->type;
  int last = result(v)->rank - 1;
  has_form(v, x, TN_F32, last + 1);
  has_form(v, w, TN_F32, last + 1);
  TN_DEMAND(v, tn_dim_is_constant(x->dims[last]), "the channels must be a constant");
  same_extent(v, x->dims[0], result(v)->dims[0]);
  for (int axis = 0; axis < last - 1; axis++)
    same_extent(v, w->dims[axis], v->node->attributes.taps.items[axis]);
  same_extent(v, w->dims[last], result(v)->dims[last]);
  TN_DEMAND(v,
            tn_type_static_count(w) > 0 && x->dims[last]->value > 0 &&
                x->dims[last]->value % w->dims[last - 1]->value == 0 &&
                w->dims[last]->value % tn_winograd_groups(v->node) == 0,
            "the channels must be whole groups");
}

// Returns how many planes a tile has.
static int64_t verify_tile(const tn_verifier *v, int spatial) {
  const tn_attributes *a = &v->node->attributes;
  has_entries(v, "sizes", a->sizes, spatial);
  has_entries(v, "taps", a->taps, spatial);
  has_entries(v, "dilations", a->dilations, spatial);
  int64_t planes = 1;
  for (int k = 0; k < spatial; k++) {
    const tn_dim *figures[] = {a->sizes.items[k], a->taps.items[k], a->dilations.items[k]};
    for (int j = 0; j < TN_COUNT_OF(figures); j++)
      TN_DEMAND(v,
                tn_dim_is_constant(figures[j]) && figures[j]->value >= 1 &&
                    figures[j]->value <= INT16_MAX,
                "sizes, taps and dilations must be small positive constants");
    if (k < spatial - 2) {
      TN_DEMAND(v, figures[0]->value == 1, "the size along a stack is 1");
      continue;
    }
    int64_t span = figures[0]->value + figures[1]->value - 1;
    TN_DEMAND(v, span == 1 || span == 4 || span == 6 || span == 8, "a tile's span is 1, 4, 6 or 8");
    TN_DEMAND(v,
              v->node->inputs.count == 1 ||
                  tn_winograd_of(v->node, k + 2 - spatial).cores <= TN_MAX_WINOGRAD_CORES,
              "the tile is too large for its filter");
    planes *= span;
  }
  return planes;
}

void tn_verify_winograd(const tn_verifier *v) {
  bool is_input = v->node->op == TN_OP_WINOGRAD_INPUT;
  const tn_type *image = is_input ? input(v, 0) : result(v);
  const tn_type *tiles = is_input ? result(v) : input(v, 0);
  has_form(v, image, TN_F32, 4);
  has_rank(v, tiles, 5);
  const tn_attributes *a = &v->node->attributes;
  bool is_guarded = v->node->inputs.count > 1;
  has_entries(v, "pads", a->pads, is_input || is_guarded ? 2 : 0);
  has_entries(v, "extents", a->extents, is_input && is_guarded ? 2 : 0);
  same_extent(v, tiles->dims[0], constant(v, verify_tile(v, 2)));
  for (int axis = 0; axis < 2 && !is_input; axis++) {
    tn_winograd w = tn_winograd_of(v->node, axis);
    same_extent(v, tiles->dims[2 + axis], tn_winograd_tiles(&w, image->dims[1 + axis]));
  }
  TN_DEMAND(v, tn_dim_is_constant(image->dims[3]), "the channels must be a constant");
  same_extent(v, tiles->dims[4], image->dims[3]);
  if (!is_guarded) same_extent(v, tiles->dims[1], image->dims[0]);
  if (!is_guarded) return;
  TN_DEMAND(v, v->node->inputs.count == (is_input ? 2 : 3), "has the wrong number of operands");
  (is_input ? verify_gains : verify_direct_operands)(v);
}

void tn_verify_winograd_conv(const tn_verifier *v) {
  int spatial = result(v)->rank - 2;
  TN_DEMAND(v, spatial >= 1 && spatial <= 3, "needs a rank of 3 to 5");
  has_entries(v, "pads", v->node->attributes.pads, spatial);
  int64_t planes = verify_tile(v, spatial);
  verify_direct_operands(v);
  verify_gains(v);
  tn_winograd_operands o = tn_winograd_operands_of(v->node);
  const tn_dim *const *w = o.weights->type.dims, *width = constant(v, TN_PANEL_WIDTH);
  int64_t groups = tn_winograd_groups(v->node);
  const tn_dim *panels =
      tn_dim_scale(tn_dim_ceil_div(constant(v, w[spatial + 1]->value / groups), width), groups);
  const tn_dim *depth = tn_dim_scale(w[spatial], tn_winograd_of(v->node, TN_STACK_AXIS).taps);
  TN_DEMAND(v, tn_dim_is_constant(result(v)->dims[spatial + 1]), "the channels must be a constant");
  has_dtype(v, &o.panels->type, TN_F32);
  same_shape(v, &o.panels->type,
             &(tn_type){TN_F32, 4, {constant(v, planes), panels, depth, width}});
}
