// Dimension expressions as loop IR. Whatever holds no index is computed by the VM and passed as
// an argument, so kernels that differ only in their sizes' formulas come out equal.
#include "codegen/emit/elementwise.h"
#include "codegen/emit/lowering.h"

tn_lowering tn_lower_start(tn_arena *arena, const tn_lowering_options *options,
                           const tn_frame *frame) {
  tn_lowering l = {arena, options->planner->graph, options, tn_loop_builder_create(arena),
                   .lanes = {.count = 1}};
  l.launch.tasks = l.launch.scratch_bytes = l.scratch_used = tn_number(&l, 0);
  l.launch.closing_tasks = l.launch.shared_bytes = tn_number(&l, 0);
  tn_lower_enter(&l, frame);
  return l;
}

static bool is_same_argument(const tn_argument *a, const tn_argument *b) {
  return a->kind == b->kind && a->number == b->number && a->dim == b->dim &&
         a->random == b->random && a->data == b->data && a->bytes == b->bytes;
}

tn_ref tn_lower_argument(tn_lowering *l, tn_argument argument) {
  int k = 0;
  while (k < l->launch.arguments.count &&
         !is_same_argument(&l->launch.arguments.items[k], &argument))
    k++;
  if (k == l->launch.arguments.count) TN_PUSH(l->arena, l->launch.arguments, argument);
  bool is_number = argument.kind == TN_ARGUMENT_DIM || argument.kind == TN_ARGUMENT_RANDOM_KEY ||
                   argument.kind == TN_ARGUMENT_TRIP || argument.kind == TN_ARGUMENT_CLOSING;
  return tn_loop_leaf(l->b, is_number ? TN_LOOP_SCALAR : TN_LOOP_BUFFER, k);
}

const tn_dim *tn_lower_counter(tn_lowering *l, const tn_dim *extent, tn_ref value) {
  // The first numbers are those of the graph's index maps.
  do {
    TN_PUSH(l->arena, l->counters, value);
    TN_PUSH(l->arena, l->vectorized, NULL);
  } while (l->counters.count <= TN_MAX_RANK);
  return tn_dim_index(l->counters.count - 1, extent);
}

const tn_dim *tn_lower_named(tn_lowering *l, const tn_dim *extent, const tn_dim *dim) {
  return dim->has_index ? tn_lower_counter(l, extent, tn_lower_dim(l, dim)) : dim;
}

const tn_dim *tn_lower_in_lanes(tn_lowering *l, const tn_dim *dim) {
  if (l->lanes.count == 1) return dim;
  return tn_dim_substitute(tn_lower_in_interior(l, dim), l->vectorized.items, l->vectorized.count);
}

const tn_dim *tn_lower_at_lane(tn_lowering *l, const tn_dim *dim, int lane) {
  if (l->lanes.count == 1) return dim;
  const tn_dim **place = &l->vectorized.items[l->lanes.lane->value];
  *place = tn_number(l, lane);
  dim = tn_lower_in_lanes(l, dim);
  *place = NULL;
  return dim;
}

bool tn_lower_is_irregular(const tn_lowering *l, const tn_dim *dim) {
  if (!dim->has_index || dim == l->lanes.lane) return false;
  if (dim->kind == TN_DIM_INDEX) return tn_loop_lanes(l->b, l->counters.items[dim->value]) > 1;
  for (int k = 0; k < dim->count; k++)
    if (tn_lower_is_irregular(l, dim->args[k])) return true;
  return false;
}

int tn_lower_lanes_at(tn_lowering *l, const tn_dim *const *index, int rank) {
  for (int axis = 0; axis < rank && l->lanes.count > 1; axis++) {
    const tn_dim *dim = tn_lower_in_lanes(l, index[axis]);
    if (tn_dim_contains(dim, l->lanes.lane) || tn_lower_is_irregular(l, dim)) return l->lanes.count;
  }
  return 1;
}

static tn_ref emit(tn_lowering *l, const tn_dim *dim);
static tn_ref emit_condition(tn_lowering *l, const tn_dim *condition);

// One term of a sum over indices: the factors that hold an index, and the product of the rest.
typedef struct indexed_term {
  const tn_dim *indexed;
  const tn_dim *factor;
} indexed_term;

static indexed_term split_term(const tn_lowering *l, const tn_dim *monomial, int64_t coefficient) {
  indexed_term term = {tn_number(l, 1), tn_number(l, coefficient)};
  bool is_product = monomial->kind == TN_DIM_PRODUCT;
  for (int k = 0; k < (is_product ? monomial->count : 1); k++) {
    const tn_dim *atom = is_product ? monomial->args[k] : monomial;
    const tn_dim **side = atom->has_index ? &term.indexed : &term.factor;
    *side = tn_dim_mul(*side, atom);
  }
  return term;
}

static tn_ref emit_indexed_product(tn_lowering *l, const tn_dim *product) {
  if (product->kind != TN_DIM_PRODUCT) return emit(l, product);
  tn_ref result = emit(l, product->args[0]);
  for (int k = 1; k < product->count; k++)
    result = tn_loop_binary(l->b, TN_LOOP_MUL, result, emit(l, product->args[k]));
  return result;
}

static tn_ref emit_polynomial(tn_lowering *l, const tn_dim *dim) {
  bool is_sum = dim->kind == TN_DIM_SUM;
  TN_LIST(indexed_term) terms = {0};
  TN_PUSH(l->arena, terms, (indexed_term){tn_number(l, 1), tn_number(l, is_sum ? dim->value : 0)});
  for (int k = 0; k < (is_sum ? dim->count : 1); k++) {
    indexed_term term =
        is_sum ? split_term(l, dim->args[k], dim->coefficients[k]) : split_term(l, dim, 1);
    int at = 0;
    while (at < terms.count && terms.items[at].indexed != term.indexed) at++;
    if (at == terms.count) {
      TN_PUSH(l->arena, terms, term);
    } else {
      terms.items[at].factor = tn_dim_add(terms.items[at].factor, term.factor);
    }
  }
  // Scalars and vectors are summed apart, so that only one addition is as wide as a vector.
  tn_ref sums[2] = {tn_loop_int(l->b, 0), tn_loop_int(l->b, 0)};
  for (int k = 0; k < terms.count; k++) {
    tn_ref indexed = emit_indexed_product(l, terms.items[k].indexed);
    tn_ref term = tn_loop_binary(l->b, TN_LOOP_MUL, indexed, emit(l, terms.items[k].factor));
    tn_ref *sum = &sums[tn_loop_lanes(l->b, term) > 1];
    *sum = tn_loop_binary(l->b, TN_LOOP_ADD, *sum, term);
  }
  return tn_loop_binary(l->b, TN_LOOP_ADD, sums[1], sums[0]);
}

static tn_ref emit_signed_division(tn_lowering *l, tn_dim_kind kind, tn_ref x, tn_ref y) {
  tn_loop_builder *b = l->b;
  tn_ref zero = tn_loop_int(b, 0);
  tn_ref quotient = tn_lower_combine(l, TN_OP_DIV, TN_I64, x, y);
  tn_ref remainder = tn_loop_binary(b, TN_LOOP_SUB, x, tn_loop_binary(b, TN_LOOP_MUL, quotient, y));
  tn_ref signs_differ =
      tn_loop_binary(b, TN_LOOP_LT, tn_loop_binary(b, TN_LOOP_XOR, remainder, y), zero);
  tn_ref rounded_up =
      tn_loop_binary(b, TN_LOOP_AND, signs_differ, tn_loop_binary(b, TN_LOOP_NE, remainder, zero));
  if (kind == TN_DIM_MOD)
    return tn_loop_binary(b, TN_LOOP_ADD, remainder, tn_loop_select(b, rounded_up, y, zero));
  return tn_loop_binary(b, TN_LOOP_SUB, quotient, tn_loop_convert(b, rounded_up, TN_I64));
}

// Padding that wraps or reflects is rarely longer than the axis, and then needs no division.
static tn_ref emit_wrapped(tn_lowering *l, const tn_dim *mod, tn_ref x) {
  for (int k = l->known.count - 1; k >= 0; k--)
    if (!l->known.items[k].value && l->known.items[k].within == mod)
      return l->known.items[k].element;
  tn_loop_builder *b = l->b;
  tn_ref y = emit(l, mod->args[1]);
  tn_ref near = tn_loop_select(b, tn_loop_binary(b, TN_LOOP_LT, x, y), x,
                               tn_loop_binary(b, TN_LOOP_SUB, x, y));
  near = tn_loop_select(b, tn_loop_binary(b, TN_LOOP_LT, x, tn_loop_int(b, 0)),
                        tn_loop_binary(b, TN_LOOP_ADD, x, y), near);
  tn_ref remainder = tn_loop_variable(b, near);
  tn_lower_if(l, tn_loop_any(b, tn_loop_binary(b, TN_LOOP_LE, tn_loop_bitcast(b, y, TN_U64),
                                               tn_loop_bitcast(b, near, TN_U64))));
  tn_loop_set(b, remainder, emit_signed_division(l, TN_DIM_MOD, x, y));
  tn_lower_end(l);
  remainder = tn_loop_get(b, remainder);
  TN_PUSH(l->arena, l->known, (tn_remembered){.within = mod, .element = remainder});
  return remainder;
}

static tn_ref emit_division(tn_lowering *l, const tn_dim *dim) {
  const tn_dim *dividend = dim->args[0];
  const tn_dim *divisor = dim->args[1];
  tn_ref x = emit(l, dividend);
  bool is_vector = tn_loop_lanes(l->b, x) > 1;
  bool in_sweep = is_vector || (l->lanes.block && !tn_dim_is_constant(l->lanes.block) &&
                                tn_dim_contains(dim, l->lanes.block));
  l->hurdles.irregular += in_sweep;
  if (in_sweep && !l->hurdles.divisor) {
    const tn_dim *stride = is_vector ? NULL : tn_dim_stride(dividend, l->lanes.block);
    bool counts_vectors = stride && tn_dim_is(stride, 1);
    l->hurdles.divisor = counts_vectors ? tn_dim_scale(divisor, l->lanes.count) : divisor;
  }
  bool may_wrap = tn_dim_range(dividend).low < 0 && tn_dim_range(divisor).low >= 0;
  if (may_wrap && dim->kind == TN_DIM_MOD) return emit_wrapped(l, dim, x);
  if (may_wrap || tn_dim_range(divisor).low < 0)
    return emit_signed_division(l, dim->kind, x, emit(l, divisor));

  tn_ref y = emit(l, tn_dim_max(divisor, tn_number(l, 1)));
  tn_ref result =
      tn_emit_division(l->b, dim->kind == TN_DIM_DIV ? TN_LOOP_DIV : TN_LOOP_REM,
                       tn_loop_bitcast(l->b, x, TN_U64), tn_loop_bitcast(l->b, y, TN_U64));
  return tn_loop_bitcast(l->b, result, TN_I64);
}

static tn_ref emit_binary(tn_lowering *l, tn_loop_op op, const tn_dim *dim) {
  tn_ref x = emit(l, dim->args[0]);
  return tn_loop_binary(l->b, op, x, emit(l, dim->args[1]));
}

static tn_ref emit_choice(tn_lowering *l, const tn_dim *condition, const tn_dim *x,
                          const tn_dim *y) {
  tn_ref chosen = emit_condition(l, condition);
  tn_ref first = emit(l, x);
  return tn_loop_select(l->b, chosen, first, emit(l, y));
}

static tn_ref emit(tn_lowering *l, const tn_dim *dim) {
  if (tn_dim_is_constant(dim)) return tn_loop_int(l->b, dim->value);
  if (!dim->has_index)
    return tn_lower_argument(l, (tn_argument){.kind = TN_ARGUMENT_DIM, .dim = dim});
  const tn_dim *const *args = dim->args;
  switch (dim->kind) {
    case TN_DIM_INDEX: return l->counters.items[dim->value];
    case TN_DIM_DIV:
    case TN_DIM_MOD: return emit_division(l, dim);
    case TN_DIM_MIN: return emit_binary(l, TN_LOOP_MIN, dim);
    case TN_DIM_MAX: return emit_binary(l, TN_LOOP_MAX, dim);
    case TN_DIM_EQ:
    case TN_DIM_LE: return tn_loop_convert(l->b, emit_condition(l, dim), TN_I64);
    case TN_DIM_SELECT: return emit_choice(l, args[0], args[1], args[2]);
    case TN_DIM_BROADCAST:
      return emit_choice(l, tn_dim_eq(args[0], tn_number(l, 1)), args[1], args[0]);
    default: return emit_polynomial(l, dim);
  }
}

// A border that runs through a vector is a comparison of the lane numbers with one scalar, which
// 32 bits hold. Returns 0 for any other condition.
static tn_ref emit_border(tn_lowering *l, const tn_dim *le) {
  if (l->lanes.count == 1 || tn_lower_is_irregular(l, le)) return 0;
  const tn_dim *left = tn_dim_stride(le->args[0], l->lanes.lane);
  const tn_dim *right = tn_dim_stride(le->args[1], l->lanes.lane);
  if (!left || !right) return 0;
  bool upper = tn_dim_is(left, 1) && tn_dim_is(right, 0);
  if (!upper && !(tn_dim_is(left, 0) && tn_dim_is(right, 1))) return 0;

  tn_loop_builder *b = l->b;
  tn_ref moving = emit(l, tn_lower_first_lane(l, le->args[!upper]));
  tn_ref fixed = emit(l, le->args[upper]);
  tn_ref low = tn_loop_binary(b, TN_LOOP_SUB, moving, tn_loop_int(b, 1));
  tn_ref high = tn_loop_binary(b, TN_LOOP_ADD, moving, tn_loop_int(b, l->lanes.count));
  fixed = tn_loop_binary(b, TN_LOOP_MIN, tn_loop_binary(b, TN_LOOP_MAX, fixed, low), high);
  tn_ref border = tn_loop_convert(b, tn_loop_binary(b, TN_LOOP_SUB, fixed, moving), TN_I32);
  tn_ref lanes = tn_loop_ramp(b, TN_I32, l->lanes.count);
  return upper ? tn_loop_binary(b, TN_LOOP_LE, lanes, border)
               : tn_loop_binary(b, TN_LOOP_LE, border, lanes);
}

static tn_ref emit_condition(tn_lowering *l, const tn_dim *condition) {
  if (tn_dim_is_constant(condition)) return tn_loop_bits(l->b, TN_BOOL, condition->value != 0);
  tn_dim_kind kind = condition->has_index ? condition->kind : TN_DIM_SYMBOL;
  if (kind == TN_DIM_EQ) return emit_binary(l, TN_LOOP_EQ, condition);
  if (kind == TN_DIM_LE) {
    tn_ref border = emit_border(l, condition);
    return border ? border : emit_binary(l, TN_LOOP_LE, condition);
  }
  if ((kind == TN_DIM_MIN || kind == TN_DIM_MAX) && tn_dim_is_condition(condition->args[0]) &&
      tn_dim_is_condition(condition->args[1])) {
    tn_ref x = emit_condition(l, condition->args[0]);
    return tn_loop_binary(l->b, kind == TN_DIM_MIN ? TN_LOOP_AND : TN_LOOP_OR, x,
                          emit_condition(l, condition->args[1]));
  }
  tn_ref value = emit(l, condition);
  return tn_loop_binary(l->b, TN_LOOP_NE, value, tn_loop_int(l->b, 0));
}

tn_ref tn_lower_dim(tn_lowering *l, const tn_dim *dim) {
  return emit(l, tn_lower_in_lanes(l, dim));
}

tn_ref tn_lower_condition(tn_lowering *l, const tn_dim *condition) {
  return emit_condition(l, tn_lower_in_lanes(l, condition));
}
