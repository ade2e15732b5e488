#include "passes/demand/masks.h"

#include <float.h>
#include <math.h>

#include "base/values/element.h"
#include "ir/analysis/known.h"
#include "ir/analysis/node_key.h"
#include "ir/evaluate/evaluate.h"
#include "passes/demand/bounds.h"
#include "passes/rewrite.h"

enum {
  DEEPEST_TERM = 12,
  SEARCH_STEPS = 64,
  KEY_DEPTH = 8,
  LEAST_PENALTY = 128,
  // exp() of a difference that is as low is exactly 0.
  UNDERFLOW_F32 = 110,
  UNDERFLOW_F64 = 750,
};

// A score past this is taken to have overflowed; see docs/numerics.md.
static const double largest_score = FLT_MAX / 8;

// The softmax's input as a tree. Each node moves by no more than its scores do, times `gain`.
typedef struct tn_score_term {
  enum { SCORE, MASK, NODE } kind;
  tn_value *value;
  double gain;
  const struct tn_score_term *operands[3];  // NULL for one that is taken as it is.
} term;

typedef struct finder {
  tn_arena *arena;
  tn_builder *b;
  const tn_traits *traits;
  tn_masks masks;
} finder;

// What is learnt of one softmax's terms.
typedef struct survey {
  tn_masked_softmax *softmax;
  bool has_scores;
  double weakest;  // The least of the masks' largest numbers.
  bool is_given;   // A mask comes as floats, of any size.
} survey;

// ---- Terms

// The largest number that the value's elements are made of, as a hint of what it is for.
static double largest_number(const tn_value *value, bool *is_given, int *steps) {
  const tn_node *node = value->node;
  if (value->type.dtype == TN_BOOL || value->type.dtype == TN_STRING || --*steps < 0) return 0;
  *is_given |= !node && tn_dtype_is(value->type.dtype, TN_ANY_FLOAT);
  if (!node) return 0;
  double most = node->op == TN_OP_LOG ? INFINITY : 0;
  for (int64_t i = node->op == TN_OP_CONST ? tn_type_static_count(&value->type) : 0; i-- > 0;)
    most = fmax(most, fabs(tn_element_as_double(value->type.dtype, node->attributes.data, i)));
  for (int k = 0; k < (node->op == TN_OP_GATHER ? 1 : node->inputs.count); k++)
    most = fmax(most, largest_number(tn_node_input(node, k), is_given, steps));
  return most;
}

static const term *leaf_term(const finder *f, tn_value *value, survey *s) {
  term *t = TN_NEW(f->arena, term);
  *t = (term){SCORE, value, .gain = 1};
  if (tn_has_trait(f->traits, value, TN_AFTER_PRODUCT)) {
    s->has_scores = true;
    return t;
  }
  bool is_given = false;
  double depth = largest_number(value, &is_given, &(int){SEARCH_STEPS});
  if (depth < LEAST_PENALTY && !is_given) return t;
  t->kind = MASK;
  s->is_given |= is_given;
  s->softmax->can_give_nan |= is_given || isinf(depth);
  if (!is_given) s->weakest = fmin(s->weakest, depth);
  TN_PUSH(f->arena, s->softmax->masks, value);
  return t;
}

static bool keeps_matrices(const tn_node *reshape) {
  const tn_value *x = tn_node_input(reshape, 0), *y = tn_node_result(reshape);
  for (int back = 1; back <= 2; back++)
    if (x->type.rank < 2 || y->type.rank < 2 ||
        tn_size(x, x->type.rank - back) != tn_size(y, y->type.rank - back))
      return false;
  return true;
}

// The operands that the tree goes on through, as a set; 0 for none.
static unsigned branches_of(const finder *f, const tn_node *node, double *gain) {
  bool has_scores = tn_has_trait(f->traits, tn_node_result(node), TN_AFTER_PRODUCT);
  switch (node->op) {
    case TN_OP_ADD:
    case TN_OP_SUB:
    case TN_OP_MAX: return node->op == TN_OP_ADD || has_scores ? 3 : 0;
    case TN_OP_SELECT: return 6;
    case TN_OP_RESHAPE: return has_scores && keeps_matrices(node);
    case TN_OP_CAST:
      return has_scores && tn_dtype_is(tn_node_input(node, 0)->type.dtype, TN_ANY_FLOAT) &&
             tn_dtype_bits(tn_node_input(node, 0)->type.dtype) >= 16;
    case TN_OP_MUL:
    case TN_OP_DIV:
      if (!has_scores || !tn_is_number(f->b, tn_node_input(node, 1), gain) || !isnormal(*gain))
        return 0;
      *gain = fabs(node->op == TN_OP_DIV ? 1 / *gain : *gain);
      return 1;
    default: return 0;
  }
}

static const term *term_of(const finder *f, tn_value *value, survey *s, int depth) {
  term t = {NODE, value, .gain = 1};
  const tn_node *node = value->node;
  unsigned branches = node && depth < DEEPEST_TERM ? branches_of(f, node, &t.gain) : 0;
  if (!branches) return leaf_term(f, value, s);
  int masks_before = s->softmax->masks.count;
  for (int k = 0; k < node->inputs.count; k++)
    if (branches >> k & 1) t.operands[k] = term_of(f, tn_node_input(node, k), s, depth + 1);
  if (s->softmax->masks.count == masks_before) t = (term){SCORE, value, .gain = 1};
  for (int k = 0; k < node->inputs.count && t.kind == NODE; k++)
    if (!t.operands[k]) TN_PUSH(f->arena, s->softmax->masks, tn_node_input(node, k));
  return tn_arena_copy(f->arena, &t, sizeof t);
}

// How far the value can be from its penalty.
static double score_bound(tn_builder *b, const term *t) {
  if (!t || t->kind == MASK) return 0;
  if (t->kind == SCORE) return tn_magnitude_bound(b, t->value);
  double bound = 0;
  for (int k = 0; k < TN_COUNT_OF(t->operands); k++) {
    double own = score_bound(b, t->operands[k]);
    bound = t->value->node->op == TN_OP_SELECT ? fmax(bound, own) : bound + own;
  }
  return bound * t->gain;
}

static tn_value *reshaped_penalty(tn_builder *b, const tn_node *reshape, tn_value *x) {
  tn_type from = tn_type_of(tn_node_input(reshape, 0)), to = tn_type_of(tn_node_result(reshape));
  for (int back = 1; back <= 2; back++)
    from.dims[from.rank - back] = to.dims[to.rank - back] =
        x->type.rank ? tn_size(x, from.rank - back) : tn_extent(b, 1);
  return tn_emit_reshape(b, tn_broadcast_to(b, x, &from), &to);
}

static tn_value *penalty_of(tn_builder *b, const term *t);

static tn_value *operand_penalty(tn_builder *b, const term *t, int k) {
  return t->operands[k] ? penalty_of(b, t->operands[k]) : tn_node_input(t->value->node, k);
}

static tn_value *penalty_of(tn_builder *b, const term *t) {
  if (t->kind != NODE) return t->kind == MASK ? t->value : tn_scalar_like(b, t->value, 0);
  const tn_node *node = t->value->node;
  tn_value *x[TN_COUNT_OF(t->operands)] = {operand_penalty(b, t, 0)};
  for (int k = 1; k < node->inputs.count; k++) x[k] = operand_penalty(b, t, k);
  switch (node->op) {
    case TN_OP_RESHAPE: return reshaped_penalty(b, node, x[0]);
    case TN_OP_CAST: return tn_cast(b, x[0], t->value->type.dtype);
    case TN_OP_SELECT: return tn_select(b, x[0], x[1], x[2]);
    default: break;
  }
  for (int k = 0; k < 2 && node->op == TN_OP_ADD; k++)
    if (t->operands[k] && t->operands[k]->kind == SCORE) return x[1 - k];
  return tn_binary(b, node->op, x[0], x[1]);
}

tn_value *tn_build_penalty(tn_builder *b, const tn_masked_softmax *softmax) {
  tn_value *penalty = penalty_of(b, softmax->terms);
  return tn_unsqueeze(b, penalty,
                      tn_axes_between(0, softmax->scores->type.rank - penalty->type.rank));
}

static void term_key(tn_text *key, const term *t) {
  int head[] = {t->kind, t->kind == NODE ? (int)t->value->node->op : 0, t->value->type.dtype};
  tn_text_append(key, head, sizeof head);
  if (t->kind == MASK) tn_value_key(key, t->value, KEY_DEPTH);
  for (int k = 0; t->kind == NODE && k < t->value->node->inputs.count; k++) {
    if (t->operands[k]) term_key(key, t->operands[k]);
    if (!t->operands[k]) tn_value_key(key, tn_node_input(t->value->node, k), KEY_DEPTH);
  }
}

void tn_penalty_key(tn_text *key, const tn_masked_softmax *softmax) {
  const tn_type *type = &softmax->scores->type;
  int axes[] = {softmax->batch.axis, softmax->batch.extent != NULL, softmax->keys.axis, type->rank};
  tn_text_append(key, axes, sizeof axes);
  tn_text_append(key, (const void *)type->dims, (size_t)type->rank * sizeof(tn_dim *));
  term_key(key, softmax->terms);
}

// ---- Softmaxes

static const tn_value *first_source(const tn_value *value, int *steps) {
  const tn_value *found = value->node || !value->type.rank ? NULL : value;
  for (int k = 0; value->node && k < value->node->inputs.count && !found && --*steps > 0; k++)
    found = first_source(tn_node_input(value->node, k), steps);
  return found;
}

const tn_value *tn_first_source(const tn_value *value) {
  return first_source(value, &(int){SEARCH_STEPS * SEARCH_STEPS});
}

const char *tn_input_name(const tn_value *parameter) {
  const tn_graph *graph = parameter ? parameter->region->graph : NULL;
  for (int k = 0; graph && k < graph->inputs.count; k++)
    if (graph->main->parameters.items[k] == parameter) return graph->inputs.items[k].name;
  return NULL;
}

// exp(x - peak), where the peak is the largest x along one axis, or some floor above that.
static bool match_softmax(const tn_node *exp, tn_masked_softmax *softmax, bool *has_floor) {
  tn_node *shifted = tn_made_by(tn_node_input(exp, 0), TN_OP_SUB);
  if (!shifted || tn_node_result(shifted)->uses > 1) return false;
  tn_value *x = tn_node_input(shifted, 0), *peak = tn_node_input(shifted, 1);
  *has_floor = tn_made_by(peak, TN_OP_MAX);
  tn_node *largest = tn_made_by(*has_floor ? tn_node_input(peak->node, 0) : peak, TN_OP_REDUCE);
  if (!largest || largest->attributes.combine != TN_OP_MAX || tn_node_input(largest, 0) != x ||
      __builtin_popcount(largest->attributes.axes) != 1 ||
      !tn_type_same_shape(&x->type, &tn_node_result(exp)->type))
    return false;
  *softmax =
      (tn_masked_softmax){x, largest, shifted,
                          .keys = tn_whole_axis(&x->type, __builtin_ctz(largest->attributes.axes))};
  return softmax->keys.extent;
}

// Any subaxis would give right results. The one that pays has the mask's first extent.
static void find_batch(tn_masked_softmax *softmax) {
  for (int k = 0; k < softmax->masks.count && !softmax->source; k++)
    softmax->source = tn_first_source(softmax->masks.items[k]);
  const tn_type *type = &softmax->scores->type;
  for (int axis = 0; softmax->source && axis < type->rank && !softmax->batch.extent; axis++)
    if (axis != softmax->keys.axis)
      softmax->batch = tn_outer_factor(type, axis, tn_size(softmax->source, 0));
}

static void add_weights(finder *f, const tn_value *value, tn_weights weights) {
  *tn_map_place(&f->masks.weights, &value->id, sizeof value->id) =
      tn_arena_copy(f->arena, &weights, sizeof weights);
}

static void find_softmax(finder *f, const tn_node *exp) {
  tn_masked_softmax *softmax = TN_NEW(f->arena, tn_masked_softmax);
  bool has_floor;
  if (!match_softmax(exp, softmax, &has_floor)) return;
  survey s = {softmax, .weakest = INFINITY};
  softmax->terms = term_of(f, softmax->scores, &s, 0);
  if (!s.has_scores || !softmax->masks.count) return;
  softmax->can_give_nan &= !has_floor;

  bool needs_proof = s.is_given || s.weakest < FLT_MAX / 2;
  double bound =
      needs_proof ? fmin(score_bound(f->b, softmax->terms), largest_score) : largest_score;
  double margin =
      (2 * bound) + (softmax->scores->type.dtype == TN_F64 ? UNDERFLOW_F64 : UNDERFLOW_F32);
  double strongest = 0;
  for (int k = 0; k < softmax->masks.count; k++)
    strongest =
        fmax(strongest, largest_number(softmax->masks.items[k], &s.is_given, &(int){SEARCH_STEPS}));
  if (!s.is_given && strongest < margin + TN_OPEN_PENALTY) {
    f->masks.weak_count++;
    return;
  }
  f->masks.margin = fmax(f->masks.margin, margin);
  find_batch(softmax);
  TN_PUSH(f->arena, f->masks.softmaxes, softmax);
  add_weights(f, tn_node_result(exp),
              (tn_weights){softmax, softmax->batch, softmax->keys, .element = 0});
}

// ---- From the weights on

const tn_weights *tn_weights_of(const tn_masks *masks, const tn_value *value) {
  return tn_map_get(&masks->weights, &value->id, sizeof value->id);
}

const tn_weights *tn_zero_weights_of(const tn_masks *masks, const tn_value *value) {
  const tn_weights *weights = tn_weights_of(masks, value);
  return weights && tn_element_as_double(value->type.dtype, &weights->element, 0) == 0 ? weights
                                                                                       : NULL;
}

// Of an operand at the hidden keys, or NULL if that is not one number.
static void *element_at_hidden(const finder *f, tn_value *value, const tn_weights *like) {
  const tn_weights *weights = tn_weights_of(&f->masks, value);
  if (weights)
    return weights->softmax == like->softmax && tn_same_subaxis(weights->keys, like->keys)
               ? (void *)&weights->element
               : NULL;
  const tn_tensor *constant =
      tn_type_static_count(&value->type) == 1 ? tn_known_constant(f->b, value) : NULL;
  return constant ? constant->data : NULL;
}

static bool is_zero(const tn_tensor *x) {
  return x->data && tn_element_as_double(x->dtype, x->data, 0) == 0;
}

// Guards against NaN, and quantizing and dequantizing, are evaluated for a weight of zero.
static bool pass_elementwise(const finder *f, const tn_node *node, tn_weights *weights) {
  tn_tensor x[3] = {0}, y;
  bool is_known = true;
  for (int k = 0; k < node->inputs.count; k++) {
    tn_value *operand = tn_node_input(node, k);
    x[k] = (tn_tensor){operand->type.dtype, .data = element_at_hidden(f, operand, weights)};
    is_known &= x[k].data != NULL;
  }
  if (node->op == TN_OP_EQ && tn_node_input(node, 0) == tn_node_input(node, 1))
    weights->softmax->can_give_nan = false;
  weights->element = 0;
  if (node->op == TN_OP_SELECT && !x[0].data) return is_zero(&x[1]) && is_zero(&x[2]);
  if (!is_known)
    return (node->op == TN_OP_MUL && is_zero(&x[1])) ||
           ((node->op == TN_OP_MUL || node->op == TN_OP_DIV) && is_zero(&x[0]));

  tn_value scalars[3 + 1], *places[3 + 1];
  for (int k = 0; k <= node->inputs.count; k++) {
    scalars[k] = (tn_value){
        .type.dtype = k < node->inputs.count ? x[k].dtype : tn_node_result(node)->type.dtype};
    places[k] = &scalars[k];
  }
  tn_node lone = {node->op, .inputs = {places, node->inputs.count, 0},
                  .results = {places + node->inputs.count, 1, 0}};
  if (!tn_evaluate_node(&lone, x, &y, f->arena)) return false;
  memcpy(&weights->element, y.data, (size_t)tn_dtype_size(y.dtype));
  return true;
}

static void pass_weights(finder *f, tn_node *node) {
  const tn_weights *found = NULL;
  int k = 0;
  while (k < node->inputs.count && !(found = tn_weights_of(&f->masks, tn_node_input(node, k)))) k++;
  if (!found || node->results.count != 1) return;
  tn_weights weights = *found;
  const tn_type *from = &tn_node_input(node, k)->type, *to = &tn_node_result(node)->type;
  if (node->op == TN_OP_MATMUL && k == 0 && !weights.softmax->product)
    weights.softmax->product = node;
  if (node->op == TN_OP_RESHAPE
          ? tn_reshape_subaxis(from, to, &weights.batch) &&
                tn_reshape_subaxis(from, to, &weights.keys)
          : tn_node_kind(node) == TN_ELEMENTWISE && pass_elementwise(f, node, &weights))
    add_weights(f, tn_node_result(node), weights);
}

tn_masks tn_find_masks(tn_arena *arena, tn_builder *b, const tn_traits *traits) {
  finder f = {arena, b, traits, {.weights.arena = arena}};
  tn_region_count_uses(b->region);
  for (int n = 0; n < b->region->nodes.count; n++) {
    tn_node *node = b->region->nodes.items[n];
    if (f.masks.softmaxes.count) pass_weights(&f, node);
    if (node->op == TN_OP_EXP) find_softmax(&f, node);
  }
  return f.masks;
}
