#include "passes/demand/selection.h"

#include "ir/analysis/index_map.h"

enum { MOST_FACTORS = (2 * TN_MOST_PICKS) + 1, MOST_RECOMPUTED = 24 };

// ---- Cuts

static bool has_axis(const tn_value *value, int axis) {
  return value->type.rank && !tn_dim_is(tn_size(value, axis), 1);
}

// Whether pick k's positions depend on the index along pick `other`.
static bool needs(const tn_selection *selection, int k, int other) {
  const tn_dim *count = selection->picks[other].count;
  return k != other && count && !tn_dim_is(count, 1) &&
         tn_dim_contains(selection->picks[k].position, tn_pick_index(selection, other));
}

static bool is_empty(const tn_cut *cut) {
  for (int k = 0; k < TN_MOST_PICKS; k++)
    if (cut->along[k].extent) return false;
  return true;
}

// Keeps the axes of the frame that the value has, or that its part must gain.
static tn_cut fit_cut(const tn_selection *selection, const tn_value *value, const tn_cut *cut) {
  tn_cut fitted = {.frame = tn_type_of(value)};
  for (int k = 0; k < TN_MOST_PICKS; k++) {
    if (!cut->along[k].extent || !has_axis(value, cut->along[k].axis)) continue;
    for (int other = 0; other < TN_MOST_PICKS; other++) {
      int axis = cut->along[other].axis;
      if (cut->along[other].extent && needs(selection, k, other))
        fitted.frame.dims[axis] = cut->frame.dims[axis];
    }
  }
  for (int k = 0; k < TN_MOST_PICKS && fitted.frame.rank; k++)
    if (cut->along[k].extent && !tn_dim_is(fitted.frame.dims[cut->along[k].axis], 1))
      fitted.along[k] = cut->along[k];
  return fitted;
}

static void add_factor(tn_factors *f, const tn_dim *whole, const tn_dim *part, int pick) {
  if (pick < 0 && tn_dim_is(whole, 1)) return;
  f->whole[f->count] = whole;
  f->part[f->count] = part;
  f->pick[f->count++] = pick;
}

// Of the picks on `axis` that are left, the one that lies outside all others; or -1.
static int outermost_pick(const tn_cut *cut, int axis, unsigned taken) {
  int found = -1;
  for (int k = 0; k < TN_MOST_PICKS; k++) {
    tn_subaxis s = cut->along[k];
    if (!s.extent || s.axis != axis || taken >> k & 1) continue;
    if (found < 0 ||
        tn_factor_out(s.stride, tn_dim_mul(cut->along[found].stride, cut->along[found].extent)))
      found = k;
  }
  return found;
}

// The count is -1 where two subaxes overlap.
tn_factors tn_factors_of(const tn_selection *selection, const tn_cut *cut, int axis) {
  tn_factors f = {0};
  const tn_dim *left = tn_dim_simplify(cut->frame.dims[axis]);
  unsigned taken = 0;
  for (int k; (k = outermost_pick(cut, axis, taken)) >= 0; taken |= 1U << k) {
    tn_subaxis s = cut->along[k];
    const tn_dim *outside = tn_factor_out(left, tn_dim_mul(s.stride, s.extent));
    if (!outside) return (tn_factors){.count = -1};
    add_factor(&f, outside, outside, -1);
    add_factor(&f, s.extent, selection->picks[k].count, k);
    left = s.stride;
  }
  add_factor(&f, left, left, -1);
  return f;
}

tn_type tn_part_type(const tn_selection *selection, const tn_value *value, const tn_cut *cut) {
  tn_type type = cut->frame;
  type.dtype = value->type.dtype;
  for (int axis = 0; axis < type.rank; axis++) {
    tn_factors f = tn_factors_of(selection, cut, axis);
    type.dims[axis] = tn_dim_product(type.dims[axis]->pool, f.part, f.count);
  }
  return type;
}

// Whether input k is read at the result's own index along `axis`, or broadcast.
static bool is_broadcast_along(const tn_node *node, int k, int axis) {
  if (node->op == TN_OP_MATMUL) return axis < tn_node_result(node)->type.rank - 2;
  return tn_node_kind(node) == TN_ELEMENTWISE || (node->op == TN_OP_GATHER && k > 0);
}

static bool is_sound(const tn_selection *selection, const tn_cut *cut) {
  for (int k = 0; k < TN_MOST_PICKS; k++)
    if (cut->along[k].extent && tn_factors_of(selection, cut, cut->along[k].axis).count < 0)
      return false;
  return true;
}

static bool follow_cut(const tn_selection *selection, const tn_node *node, int k, const tn_cut *cut,
                       tn_cut *followed) {
  const tn_value *operand = tn_node_input(node, k);
  tn_cut own = {.frame = tn_type_of(operand)};
  for (int p = 0; p < TN_MOST_PICKS && operand->type.rank; p++) {
    tn_subaxis s = own.along[p] = cut->along[p];
    if (!s.extent) continue;
    if (is_broadcast_along(node, k, s.axis)) {
      own.frame.dims[s.axis] = cut->frame.dims[s.axis];
    } else if (!has_axis(tn_node_result(node), s.axis) ||
               tn_follow_subaxis(node, k, &own.along[p]) == TN_MIXED) {
      return false;
    }
  }
  *followed = fit_cut(selection, operand, &own);
  for (int p = 0; p < TN_MOST_PICKS; p++)
    for (int other = 0; other < TN_MOST_PICKS && followed->along[p].extent; other++)
      if (cut->along[other].extent && !followed->along[other].extent && needs(selection, p, other))
        return false;
  return is_sound(selection, followed);
}

bool tn_can_recompute(const tn_selection *selection, const tn_node *node, const tn_cut *cut) {
  if (!node || !node->inputs.count || node->results.count != 1 || !is_sound(selection, cut))
    return false;
  tn_cut followed;
  for (int k = 0; k < node->inputs.count; k++)
    if (!follow_cut(selection, node, k, cut, &followed)) return false;
  return tn_node_kind(node) < TN_KERNEL;
}

tn_cut tn_operand_cut(const tn_selection *selection, const tn_node *node, int k,
                      const tn_cut *cut) {
  tn_cut followed;
  follow_cut(selection, node, k, cut, &followed);
  return followed;
}

// ---- Indices

// An index of a part, taken apart.
typedef struct coordinates {
  tn_factors factors[TN_MAX_RANK];
  const tn_dim *of_factor[TN_MAX_RANK][MOST_FACTORS];
  const tn_dim *of_pick[TN_MOST_PICKS];
} coordinates;

static void take_apart(const tn_selection *selection, const tn_cut *cut, const tn_type *part,
                       coordinates *c) {
  for (int k = 0; k < TN_MOST_PICKS; k++) c->of_pick[k] = tn_dim_constant(part->dims[0]->pool, 0);
  for (int axis = 0; axis < part->rank; axis++) {
    const tn_factors *f = &c->factors[axis];
    c->factors[axis] = tn_factors_of(selection, cut, axis);
    tn_index_unflatten(f->part, f->count, tn_dim_index(axis, part->dims[axis]), c->of_factor[axis]);
    for (int k = 0; k < f->count; k++)
      if (f->pick[k] >= 0) c->of_pick[f->pick[k]] = c->of_factor[axis][k];
  }
}

// A gather's or a scatter's operands.
typedef struct addressing {
  const tn_dim *map[TN_MAX_RANK];
  tn_value *positions[TN_MAX_RANK];
  int count;
} addressing;

typedef struct addresser {
  tn_builder *b;
  const tn_selection *selection, *within;
  tn_type part;
  coordinates c;
} addresser;

static void address_axis(const addresser *a, int axis, addressing *out) {
  tn_builder *b = a->b;
  const tn_factors *f = &a->c.factors[axis];
  const tn_dim *formula = tn_extent(b, 0), *stride = tn_extent(b, 1);
  tn_value *looked_up = NULL;
  for (int k = f->count - 1; k >= 0; k--) {
    const tn_pick *pick = f->pick[k] < 0 ? NULL : &a->selection->picks[f->pick[k]];
    const tn_dim *position = pick ? tn_dim_substitute(pick->position, a->c.of_pick, TN_MOST_PICKS)
                                  : a->c.of_factor[axis][k];
    if (pick && pick->table) {
      tn_type shape = tn_shape_of_formula(a->part, position);
      tn_value *term = tn_reindex(b, pick->table, &shape, &position, NULL);
      if (!tn_dim_is(stride, 1)) term = tn_mul(b, term, tn_dim_scalar(b, stride));
      looked_up = looked_up ? tn_add(b, looked_up, term) : term;
    } else {
      formula = tn_dim_add(formula, tn_dim_mul(position, stride));
    }
    stride =
        tn_dim_mul(stride, pick && a->within ? a->within->picks[f->pick[k]].count : f->whole[k]);
  }
  formula = tn_dim_cancel_remainders(formula);
  out->map[axis] = looked_up ? NULL : formula;
  if (!looked_up) return;
  tn_type shape = tn_shape_of_formula(a->part, formula);
  out->positions[out->count++] =
      tn_dim_is(formula, 0) ? looked_up : tn_add(b, looked_up, tn_iota(b, &shape, formula));
}

static addressing address_part(addresser *a, const tn_value *whole, const tn_cut *cut) {
  addressing out = {0};
  take_apart(a->selection, cut, &a->part, &a->c);
  for (int axis = 0; axis < a->part.rank; axis++) {
    out.map[axis] = tn_extent(a->b, 0);
    if (has_axis(whole, axis)) address_axis(a, axis, &out);
  }
  return out;
}

tn_value *tn_fetch_part(tn_builder *b, const tn_selection *selection, const tn_value *value,
                        const tn_cut *cut, const tn_selection *within, tn_value *source) {
  addresser a = {b, selection, within, .part = tn_part_type(selection, value, cut)};
  addressing at = address_part(&a, value, cut);
  return tn_gather(b, source, &a.part, at.map, at.positions);
}

tn_value *tn_spread_part(tn_builder *b, const tn_selection *selection, const tn_cut *cut,
                         tn_value *part) {
  static const int64_t zero;
  tn_value *fill = tn_constant(b, &(tn_tensor){part->type.dtype, .data = (void *)&zero});
  tn_value *base = tn_broadcast_to(b, fill, &cut->frame);
  addressing at = address_part(&(addresser){b, selection, .part = part->type}, base, cut);
  return tn_scatter(b, TN_OP_NONE, base, part, at.map, at.positions);
}

// The map is read at the coordinate 0 of each pick. The picks' own indices are then put in.
static tn_dim_list map_of_part(const tn_selector *s, const tn_node *node, const tn_cut *cut,
                               const tn_type *part) {
  tn_builder *b = s->b;
  coordinates c;
  take_apart(&s->selection, cut, part, &c);
  const tn_dim *index[TN_MAX_RANK], *map[TN_MAX_RANK];
  for (int axis = 0; axis < part->rank; axis++) {
    const tn_factors *f = &c.factors[axis];
    for (int k = 0; k < f->count; k++)
      if (f->pick[k] >= 0) c.of_factor[axis][k] = tn_extent(b, 0);
    index[axis] = tn_index_flatten(b->graph->dims, f->whole, f->count, c.of_factor[axis]);
  }
  tn_index_apply(node->attributes.map, index, part->rank, map);
  tn_cut read = tn_operand_cut(&s->selection, node, 0, cut);
  for (int axis = 0; axis < read.frame.rank; axis++) {
    if (outermost_pick(&read, axis, 0) < 0) continue;
    tn_factors f = tn_factors_of(&s->selection, &read, axis);
    const tn_dim *at[MOST_FACTORS];
    tn_index_unflatten(f.whole, f.count, map[axis], at);
    for (int k = 0; k < f.count; k++)
      if (f.pick[k] >= 0) at[k] = c.of_pick[f.pick[k]];
    map[axis] = tn_index_flatten(b->graph->dims, f.part, f.count, at);
  }
  return tn_dim_list_of(b, map, read.frame.rank);
}

// ---- Parts

tn_value *tn_recompute_part(tn_selector *s, const tn_node *node, const tn_cut *cut) {
  tn_builder *b = s->b;
  tn_value **inputs = TN_NEW_ARRAY(s->parts.arena, tn_value *, node->inputs.count);
  for (int k = 0; k < node->inputs.count; k++)
    inputs[k] = tn_part_of(s, tn_node_input(node, k), tn_operand_cut(&s->selection, node, k, cut));
  tn_type type = tn_part_type(&s->selection, tn_node_result(node), cut);
  tn_attributes attributes = node->attributes;
  if (node->op == TN_OP_REINDEX || node->op == TN_OP_GATHER)
    attributes.map = map_of_part(s, node, cut, &type);
  const tn_origin *outer = b->origin;
  b->origin = node->origin;
  tn_value *part = tn_emit(b, node->op, inputs, node->inputs.count, &attributes, &type);
  b->origin = outer;
  part->half = tn_node_result(node)->half;
  return part;
}

// Whether all that it is made of is smaller than itself, as with a mask or dequantized integers.
static bool has_smaller_sources(const tn_value *value, int *budget) {
  const tn_node *node = value->node;
  if (!node || --*budget < 0 ||
      (tn_node_kind(node) != TN_ELEMENTWISE && node->op != TN_OP_RESHAPE &&
       node->op != TN_OP_REINDEX))
    return false;
  tn_dims *pool = value->region->graph->dims;
  for (int k = 0; k < node->inputs.count; k++) {
    const tn_value *operand = tn_node_input(node, k);
    const tn_dim *repeats = tn_factor_out(tn_dim_simplify(tn_type_count(pool, &value->type)),
                                          tn_dim_simplify(tn_type_count(pool, &operand->type)));
    bool is_smaller = (repeats && !tn_dim_is(repeats, 1)) ||
                      (node->op == TN_OP_CAST &&
                       tn_dtype_bits(operand->type.dtype) < tn_dtype_bits(value->type.dtype));
    if (!is_smaller && !has_smaller_sources(operand, budget)) return false;
  }
  return true;
}

static bool adds_leading_axes(const tn_node *node) {
  const tn_value *x = tn_node_input(node, 0), *result = tn_node_result(node);
  int added = result->type.rank - x->type.rank;
  bool adds = node->op == TN_OP_RESHAPE && added > 0;
  for (int axis = 0; axis < x->type.rank && adds; axis++)
    adds = tn_size(x, axis) == tn_size(result, added + axis);
  return adds;
}

// The same formula, with those axes in all its steps. A part needs one where it differs from text
// to text.
static tn_value *with_leading_axes(tn_builder *b, tn_value *x, int added) {
  const tn_node *node = x->node;
  if (!x->type.rank) return x;
  if (!has_smaller_sources(x, &(int){MOST_RECOMPUTED}) || tn_node_kind(node) != TN_ELEMENTWISE)
    return tn_unsqueeze(b, x, tn_axes_between(0, added));
  tn_value *inputs[3];
  for (int k = 0; k < node->inputs.count; k++)
    inputs[k] = with_leading_axes(b, tn_node_input(node, k), added);
  tn_type type = {x->type.dtype, .rank = x->type.rank + added};
  for (int axis = 0; axis < type.rank; axis++)
    type.dims[axis] = axis < added ? tn_extent(b, 1) : tn_size(x, axis - added);
  return tn_emit(b, node->op, inputs, node->inputs.count, &node->attributes, &type);
}

static tn_value *part_of_formula(tn_selector *s, tn_value *value, const tn_cut *cut) {
  const tn_node *node = value->node;
  if (!has_smaller_sources(value, &(int){MOST_RECOMPUTED})) return NULL;
  if (tn_can_recompute(&s->selection, node, cut)) return tn_recompute_part(s, node, cut);
  if (!adds_leading_axes(node)) return NULL;
  tn_value *x = tn_node_input(node, 0);
  node = with_leading_axes(s->b, x, value->type.rank - x->type.rank)->node;
  return tn_can_recompute(&s->selection, node, cut) ? tn_recompute_part(s, node, cut) : NULL;
}

static void **place_of_part(tn_selector *s, const tn_value *value, const tn_cut *cut) {
  int key[1 + (3 * TN_MOST_PICKS)] = {value->id};
  for (int k = 0; k < TN_MOST_PICKS; k++) {
    tn_subaxis along = cut->along[k];
    if (!along.extent) continue;
    key[1 + (3 * k)] = along.axis + 1;
    key[2 + (3 * k)] = along.stride->id;
    key[3 + (3 * k)] = cut->frame.dims[along.axis]->id;
  }
  return tn_map_place(&s->parts, key, sizeof key);
}

tn_value *tn_part_of(tn_selector *s, tn_value *value, tn_cut cut) {
  cut = fit_cut(&s->selection, value, &cut);
  tn_value *part = *place_of_part(s, value, &cut);
  if (!part && s->provide && (s->provides_wholes || !is_empty(&cut)))
    part = s->provide(s, value, &cut);
  if (!part) part = is_empty(&cut) ? value : part_of_formula(s, value, &cut);
  if (!part) part = tn_fetch_part(s->b, &s->selection, value, &cut, NULL, value);
  return *place_of_part(s, value, &cut) = part;
}
