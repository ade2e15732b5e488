// The interior of an axis is where its formulas are affine: past the padding, no reflection turns
// and no window is cut off. Each comparison, minimum, maximum and remainder of the swept index is
// replaced by the piece that holds in the middle of the axis, and that bounds the interior:
//
//   min(max(i - 3, 0), w - 1)  =>  i - 3,  for 3 <= i < w + 3
#include "codegen/emit/lowering.h"

// The least value of a sum, whatever the indices in it are. NULL if that is not known.
static const tn_dim *least_of(const tn_dim *sum) {
  if (!sum->has_index) return sum;
  bool is_sum = sum->kind == TN_DIM_SUM;
  const tn_dim *least = sum;
  for (int k = 0; k < (is_sum ? sum->count : 1); k++) {
    const tn_dim *index = is_sum ? sum->args[k] : sum;
    int64_t factor = is_sum ? sum->coefficients[k] : 1;
    if (!index->has_index) continue;
    if (index->kind != TN_DIM_INDEX || index->args[0]->has_index) return NULL;
    least = tn_dim_sub(least, tn_dim_scale(index, factor));
    if (factor < 0)
      least = tn_dim_add(least, tn_dim_scale(tn_dim_offset(index->args[0], -1), factor));
  }
  return least;
}

static bool lies_past_middle(tn_lowering *l, const tn_dim *bound) {
  tn_planner *planner = l->options->planner;
  tn_scenario scenario = planner->scenario;
  planner->scenario = TN_LARGE;
  bool is_past = 2 * tn_likely(planner, bound) > tn_likely(planner, l->lanes.index->args[0]);
  planner->scenario = scenario;
  return is_past;
}

static bool is_modest(const tn_dim *dim) {
  const int64_t limit = INT64_MAX / 4;
  return tn_dim_range(dim).low > -limit && tn_dim_range(dim).high < limit;
}

// Whether a + slack <= b throughout the interior, which is narrowed to that while it is learnt.
static bool holds(tn_lowering *l, const tn_dim *a, int slack, const tn_dim *b) {
  if (!is_modest(a) || !is_modest(b)) return false;
  const tn_dim *index = l->lanes.index, *margin = tn_dim_offset(tn_dim_sub(b, a), -slack);
  const tn_dim *slope = tn_dim_stride(margin, index);
  if (!slope || !tn_dim_is_constant(slope) || slope->value == 0) return false;
  const tn_dim *rest = least_of(tn_dim_sub(margin, tn_dim_mul(slope, index)));
  if (!rest) return false;

  bool is_end = slope->value < 0;
  const tn_dim *quotient = tn_dim_div(rest, is_end ? tn_dim_scale(slope, -1) : slope);
  const tn_dim *bound = is_end ? tn_dim_offset(quotient, 1) : tn_dim_scale(quotient, -1);
  tn_interior *interior = l->lanes.interior;
  for (int k = 0; k < interior->bounds[is_end].count; k++)
    if (interior->bounds[is_end].items[k] == bound) return true;
  if (!interior->arena || lies_past_middle(l, bound) != is_end) return false;
  TN_PUSH(interior->arena, interior->bounds[is_end], bound);
  return true;
}

static const tn_dim *straighten(const tn_dim *dim, void *state) {
  tn_lowering *l = state;
  if (dim->kind == TN_DIM_INDEX || !tn_dim_contains(dim, l->lanes.index)) return dim;
  tn_dim_kind kind = dim->kind;
  if (kind != TN_DIM_LE && kind != TN_DIM_MIN && kind != TN_DIM_MAX && kind != TN_DIM_MOD)
    return tn_dim_rebuild(dim, straighten, l);

  const tn_dim *a = straighten(dim->args[0], l), *b = straighten(dim->args[1], l);
  if (kind == TN_DIM_MOD)
    return holds(l, tn_number(l, 0), 0, a) && holds(l, a, 1, b) ? a : tn_dim_mod(a, b);
  if (kind == TN_DIM_LE) {
    if (holds(l, a, 0, b)) return tn_number(l, 1);
    return holds(l, b, 1, a) ? tn_number(l, 0) : tn_dim_le(a, b);
  }
  if (holds(l, a, 0, b)) return kind == TN_DIM_MIN ? a : b;
  if (holds(l, b, 0, a)) return kind == TN_DIM_MIN ? b : a;
  return kind == TN_DIM_MIN ? tn_dim_min(a, b) : tn_dim_max(a, b);
}

const tn_dim *tn_lower_in_interior(tn_lowering *l, const tn_dim *dim) {
  return l->lanes.interior ? straighten(dim, l) : dim;
}

void tn_interior_range(const tn_interior *interior, const tn_dim *extent, const tn_dim **begin,
                       const tn_dim **end) {
  *begin = tn_dim_constant(extent->pool, 0);
  *end = extent;
  for (int k = 0; k < interior->bounds[0].count; k++)
    *begin = tn_dim_max(*begin, interior->bounds[0].items[k]);
  for (int k = 0; k < interior->bounds[1].count; k++)
    *end = tn_dim_min(*end, interior->bounds[1].items[k]);
}
