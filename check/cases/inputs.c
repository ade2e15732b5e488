// What a use needs of a value (an index below some extent, a positive number, a 0 or a 1) flows
// backward through the graph to the inputs. It is a guess: a wrong one costs a refused case.
#include "check/cases/inputs.h"

#include <math.h>
#include <string.h>

#include "base/random.h"
#include "base/values/element.h"
#include "check/cases/masks.h"
#include "check/oracle/range.h"

enum { MOST_LANDMARKS = 4 };

typedef struct need {
  int64_t limit;  // Of an index, else 0.
  bool positive;
  bool mask;
  bool scores;   // A softmax is taken of it.
  bool penalty;  // It is added to such, as it is.
  bool sizes;    // It decides a shape or a number of trips, so it must stay small.
  bool decides;  // Which branch runs.
  int landmark_count;
  double landmarks[MOST_LANDMARKS];  // The constants that it is compared with.
} need;

static void add_landmark(need *into, double value) {
  for (int k = 0; k < into->landmark_count; k++)
    if (into->landmarks[k] == value) return;
  if (into->landmark_count < MOST_LANDMARKS) into->landmarks[into->landmark_count++] = value;
}

static void merge(need *into, need other) {
  if (other.limit > 0 && (!into->limit || other.limit < into->limit)) into->limit = other.limit;
  into->positive |= other.positive;
  into->mask |= other.mask;
  into->scores |= other.scores;
  into->penalty |= other.penalty;
  into->sizes |= other.sizes;
  into->decides |= other.decides;
  for (int k = 0; k < other.landmark_count; k++) add_landmark(into, other.landmarks[k]);
}

static void note_positions(need *needs, const tn_node *node, const int64_t *symbols) {
  const tn_type *indexed = &tn_node_input(node, 0)->type;
  int k = node->op == TN_OP_GATHER ? 1 : 2;
  for (int axis = 0; axis < indexed->rank; axis++) {
    if (node->attributes.map.items[axis]) continue;
    need *position = &needs[tn_node_input(node, k++)->id];
    int64_t extent;
    if (tn_dim_evaluate(indexed->dims[axis], symbols, NULL, &extent))
      merge(position, (need){.limit = extent});
  }
}

static need need_of_compared(const tn_value *other) {
  need use = {0};
  while (tn_made_by(other, TN_OP_RESHAPE) || tn_made_by(other, TN_OP_CAST))
    other = tn_node_input(other->node, 0);
  if (!tn_made_by(other, TN_OP_CONST) || tn_type_static_count(&other->type) != 1 ||
      other->type.dtype == TN_STRING)
    return use;
  double value = tn_element_as_double(other->type.dtype, other->node->attributes.data, 0);
  if (isfinite(value)) add_landmark(&use, value);
  return use;
}

// A mask is smaller than the scores that it is added to, and may be scaled on the way.
static need need_of_term(const tn_node *node, int k, need result) {
  const tn_value *term = tn_node_input(node, k), *peak = tn_node_input(node, 1);
  if (tn_made_by(peak, TN_OP_RESHAPE)) peak = tn_node_input(peak->node, 0);
  if (node->op == TN_OP_SUB && tn_made_by(peak, TN_OP_REDUCE) &&
      peak->node->attributes.combine == TN_OP_MAX)
    return (need){.scores = k == 0};
  if (node->op == TN_OP_ADD) {
    result.penalty |=
        result.scores && !tn_type_same_shape(&term->type, &tn_node_result(node)->type);
    return result;
  }
  return (need){.mask = result.penalty || (result.mask && node->op == TN_OP_SUB),
                .scores = result.scores && !result.penalty && k == 0};
}

// What `node` needs of its k-th input, given what is needed of its result.
static need need_of_input(const tn_node *node, int k, need result) {
  bool is_float = tn_dtype_is(tn_node_input(node, k)->type.dtype, TN_ANY_FLOAT);
  if (tn_ops[node->op].compares) return need_of_compared(tn_node_input(node, 1 - k));
  switch (node->op) {
    case TN_OP_LOG:
    case TN_OP_LOG1P:
    case TN_OP_SQRT: return (need){.positive = true};
    case TN_OP_DIV:
    case TN_OP_REM: return (need){.positive = k == 1 && !is_float};
    case TN_OP_CAST: result.mask |= tn_node_result(node)->type.dtype == TN_BOOL; return result;
    case TN_OP_BIND: return (need){.sizes = true};
    case TN_OP_LOOP: return (need){.sizes = k == 0};
    case TN_OP_IF: return (need){.decides = k == 0};
    case TN_OP_REDUCE: return node->attributes.combine == TN_OP_ADD ? (need){0} : result;
    case TN_OP_ADD:
    case TN_OP_SUB:
    case TN_OP_MUL: return need_of_term(node, k, result);
    case TN_OP_SELECT: return k == 0 ? (need){.mask = result.scores || result.mask} : result;
    case TN_OP_APPEND:
    case TN_OP_STORE:
    case TN_OP_RECALL:
    case TN_OP_CONCAT: return result;
    default: return k == 0 && tn_node_kind(node) == TN_MOVEMENT ? result : (need){0};
  }
}

static void trace_needs(need *needs, const tn_region *region, const int64_t *symbols) {
  for (int n = region->nodes.count - 1; n >= 0; n--) {
    const tn_node *node = region->nodes.items[n];
    if (node->op == TN_OP_GATHER || node->op == TN_OP_SCATTER) note_positions(needs, node, symbols);
    need result = {0};
    for (int k = 0; k < node->results.count; k++) merge(&result, needs[node->results.items[k]->id]);
    for (int k = 0; k < node->inputs.count; k++) {
      need use = need_of_input(node, k, result);
      use.sizes |= result.sizes;
      use.decides |= result.decides;
      merge(&needs[tn_node_input(node, k)->id], use);
    }
    for (int r = 0; r < tn_ops[node->op].regions; r++) {
      const tn_value_list *parameters = &node->regions[r]->parameters;
      trace_needs(needs, node->regions[r], symbols);
      int first = node->inputs.count - parameters->count;
      for (int k = 0; k < parameters->count; k++)
        merge(&needs[tn_node_input(node, first + k)->id], needs[parameters->items[k]->id]);
    }
  }
}

// ---- Drawing

static double draw(tn_dtype dtype, const need *use, tn_flavor flavor, uint64_t bits) {
  bool is_signed = tn_dtype_is(dtype, TN_ANY_SIGNED);
  double fraction = tn_random_fraction(bits);
  if (use->limit) {
    bool from_end = flavor == TN_COARSE && is_signed && fraction < 0.25;
    return (double)((int64_t)(bits % (uint64_t)use->limit) - (from_end ? use->limit : 0));
  }
  if (dtype == TN_BOOL) return (double)(bits % 2);
  if (tn_dtype_is(dtype, TN_ANY_FLOAT)) {
    // Added to a whole number, this is lost in a narrow float and kept in a wide one.
    if (flavor == TN_COARSE && !use->positive && bits % 8 == 0)
      return copysign(0x1p-13, fraction - 0.5);
    if (flavor == TN_COARSE)
      return use->positive ? ceil(6 * fraction) / 2 : round(12 * fraction - 6) / 2;
    return use->positive ? 0.125 + 2 * fraction : 4 * fraction - 2;
  }
  // Narrow integers are quantized data. Wider ones are often sizes, counts or divisors.
  int width = tn_dtype_bits(dtype);
  if (use->positive || use->sizes || (width > 8 && flavor == TN_SMOOTH))
    return (double)(1 + bits % 6);
  if (width > 8) return (double)(bits % 15) - (is_signed ? 7 : 0);
  return (double)(bits % (1U << width)) - (is_signed << (width - 1));
}

static void set_extreme(tn_tensor *x, int64_t i, tn_flavor flavor, uint64_t bits) {
  static const double floats[] = {NAN, INFINITY, -INFINITY, -0.0};
  static const int64_t integers[] = {
      INT32_MAX, INT32_MIN, INT64_C(1) << 31, (INT64_C(1) << 53) + 1, INT64_MAX, INT64_MIN,
      255,       32768};
  if (tn_dtype_is(x->dtype, TN_ANY_FLOAT)) {
    uint64_t choices = TN_COUNT_OF(floats) - (flavor == TN_LONE_EXTREME);  // -0 is too mild.
    tn_element_set_double(x->dtype, x->data, i, floats[bits % choices]);
  } else if (tn_dtype_is(x->dtype, TN_INTEGER)) {
    tn_element_set_int(x->dtype, x->data, i, integers[bits % TN_COUNT_OF(integers)]);
  }
}

static tn_tensor generate(tn_arena *arena, const tn_type *type, const int64_t *symbols,
                          const need *use, tn_flavor flavor, uint64_t key) {
  tn_tensor x = {.dtype = type->dtype, .rank = type->rank};
  for (int axis = 0; axis < type->rank; axis++)
    tn_dim_evaluate(type->dims[axis], symbols, NULL, &x.shape[axis]);
  int64_t count = tn_tensor_count(&x);
  x.data = tn_arena_alloc(arena, (size_t)count, (size_t)tn_dtype_size(type->dtype));
  bool is_float = tn_dtype_is(x.dtype, TN_ANY_FLOAT);
  bool is_additive = is_float && use->penalty && !use->mask;
  // What is taken for a float mask may be a bias, so some cases have any numbers there.
  if ((use->mask || is_additive) && !use->limit && !use->decides &&
      (!is_float || flavor == TN_SMOOTH || key % 2)) {
    tn_fill_mask(&x, (tn_mask_wish){is_additive, flavor == TN_COARSE}, key);
    return x;
  }
  bool is_free = !use->limit && !use->mask && !use->sizes;
  // A landmark is the whole tensor where a branch hangs on it, and otherwise a few ties.
  bool is_level = use->decides && key % 2;
  for (int64_t i = 0; i < count; i++) {
    uint64_t bits = tn_random_mix(key, (uint64_t)i);
    uint64_t choice = tn_random_mix(is_level ? key : bits, UINT64_MAX - 1);
    double value = draw(x.dtype, use, flavor, bits);
    if (use->landmark_count && (is_level || (flavor == TN_COARSE && is_free && choice % 8 == 0))) {
      double near = use->landmarks[(choice >> 8) % (uint64_t)use->landmark_count];
      near += (choice >> 16) % 2 ? 0 : (double)((choice >> 17) % 2 * 2) - 1;
      if (!use->limit || (near >= 0 && near < (double)use->limit)) value = near;
    }
    tn_element_set_double(x.dtype, x.data, i, value);
    if (flavor == TN_EXTREME && is_free && choice % 12 == 0)
      set_extreme(&x, i, flavor, choice >> 8);
  }
  if (tn_is_extreme(flavor) && is_free && count)  // So that a small tensor has one too.
    set_extreme(&x, (int64_t)(key % (uint64_t)count), TN_LONE_EXTREME, key >> 32);
  return x;
}

// The model's own texts, which it is likely to look for, and a few others. Those after these were
// made by runs, and fed back they could double in length from case to case.
static need need_of_strings(const tn_graph *graph) {
  static const char *const samples[] = {"0", "7", "-2.5", "Monday", "two  words"};
  uint64_t last = 0;
  for (int k = 0; k < TN_COUNT_OF(samples); k++) {
    uint64_t number = tn_intern(graph->diag, graph->strings, samples[k], strlen(samples[k]));
    if (number > last) last = number;
  }
  return (need){.limit = (int64_t)last + 1};
}

// For each input. They live in `arena`.
static need *needs_of_inputs(tn_arena *arena, const tn_graph *graph, const int64_t *symbols) {
  need *needs = TN_NEW_ARRAY(arena, need, graph->value_count);
  need *uses = TN_NEW_ARRAY(arena, need, graph->inputs.count);
  trace_needs(needs, graph->main, symbols);
  for (int k = 0; k < graph->inputs.count; k++) {
    const tn_value *parameter = graph->main->parameters.items[k];
    need use = needs[parameter->id];
    use.mask |= !use.penalty && strcasestr(graph->inputs.items[k].name, "mask") != NULL;
    use.mask |= use.penalty && !tn_dtype_is(parameter->type.dtype, TN_ANY_FLOAT);
    uses[k] = parameter->type.dtype == TN_STRING ? need_of_strings(graph) : use;
  }
  return uses;
}

// ---- Aiming

static bool takes_aim(tn_dtype dtype, const need *use, tn_value_aim aim) {
  if (use->mask || use->penalty || use->sizes || tn_dtype_is(dtype, TN_TEXT | TN_LOGICAL))
    return false;
  bool is_float = tn_dtype_is(dtype, TN_ANY_FLOAT);
  if (aim.flavor < TN_AROUND) return is_float && !use->limit;
  tn_limits limits = tn_limits_of(dtype);
  double size = fabs(aim.number);
  if (use->limit) return aim.moves_indices && !is_float && size >= 1 && size < (double)use->limit;
  if (aim.flavor == TN_SHIFTED && (!is_float || (use->positive && aim.number < 0))) return false;
  return size >= limits.least_normal && size <= limits.largest;
}

// The number itself, its neighbours in the type, and others ever further from it.
static void set_around(tn_tensor *x, int64_t i, const need *use, double number, uint64_t bits) {
  tn_limits limits = tn_limits_of(x->dtype);
  bool is_float = tn_dtype_is(x->dtype, TN_ANY_FLOAT), is_beside = bits & 1;
  bool is_negative = bits >> 1 & 1 && !use->positive && !use->limit &&
                     (is_float || tn_dtype_is(x->dtype, TN_ANY_SIGNED));
  int side = (int)((bits >> 2) % 3) - 1;
  double fraction = tn_random_fraction(tn_random_mix(bits, 0));
  double value = is_beside ? number : 2 * number * fraction;
  if (is_float) {
    double step = bits >> 8 & 1 ? ldexp(2, ilogb(number)) / limits.last_whole
                                : number * pow(limits.last_whole, -fraction) / 2;
    value = fmin(value + (is_beside ? side * step : 0), limits.largest);
    tn_element_set_double(x->dtype, x->data, i, is_negative ? -value : value);
    return;
  }
  // A double cannot tell 2^53 + 1 from its neighbours.
  double most = use->limit ? (double)use->limit - 1 : fmin(limits.largest, 0x1p62);
  int64_t whole = (int64_t)fmin(value, most) + (is_beside ? side : 0);
  if (whole > (int64_t)most) whole = (int64_t)most;
  if (whole < use->positive) whole = use->positive;
  tn_element_set_int(x->dtype, x->data, i, is_negative ? -whole : whole);
}

static tn_tensor generate_aimed(tn_arena *arena, const tn_type *type, const int64_t *symbols,
                                const need *use, tn_value_aim aim, uint64_t key) {
  bool is_taken = takes_aim(type->dtype, use, aim);
  tn_flavor flavor = is_taken && aim.flavor < TN_AROUND ? aim.flavor : TN_SMOOTH;
  tn_tensor x = generate(arena, type, symbols, use, flavor, key);
  for (int64_t i = 0, count = tn_tensor_count(&x); is_taken && i < count; i++) {
    if (aim.flavor == TN_AROUND)
      set_around(&x, i, use, aim.number, tn_random_mix(~key, (uint64_t)i));
    if (aim.flavor == TN_SHIFTED)
      tn_element_set_double(x.dtype, x.data, i,
                            tn_element_as_double(x.dtype, x.data, i) + aim.number);
  }
  return x;
}

// ---- All inputs

static tn_tensor *generate_all(tn_arena *arena, const tn_graph *graph, const int64_t *symbols,
                               const tn_tensor *given, tn_value_aim aim, bool is_aimed,
                               uint64_t seed) {
  tn_arena *scratch = tn_arena_child(arena);
  const need *uses = needs_of_inputs(scratch, graph, symbols);
  tn_tensor *inputs = TN_NEW_ARRAY(arena, tn_tensor, graph->inputs.count);
  for (int k = 0; k < graph->inputs.count; k++) {
    const tn_type *type = &graph->main->parameters.items[k]->type;
    uint64_t key = tn_random_mix(seed, (uint64_t)k);
    inputs[k] = given[k].dtype ? given[k]
                : is_aimed     ? generate_aimed(arena, type, symbols, &uses[k], aim, key)
                               : generate(arena, type, symbols, &uses[k], aim.flavor, key);
  }
  tn_arena_destroy(scratch);
  return inputs;
}

tn_tensor *tn_generate_inputs(tn_arena *arena, const tn_graph *graph, const int64_t *symbols,
                              const tn_tensor *given, tn_flavor flavor, uint64_t seed) {
  return generate_all(arena, graph, symbols, given, (tn_value_aim){.flavor = flavor}, false, seed);
}

tn_tensor *tn_aim_inputs(tn_arena *arena, const tn_graph *graph, const int64_t *symbols,
                         const tn_tensor *given, tn_value_aim aim, uint64_t seed) {
  return generate_all(arena, graph, symbols, given, aim, true, seed);
}

bool tn_takes_aim(tn_arena *arena, const tn_graph *graph, const int64_t *symbols,
                  const tn_tensor *given, tn_value_aim aim) {
  tn_arena *scratch = tn_arena_child(arena);
  const need *uses = needs_of_inputs(scratch, graph, symbols);
  bool is_taken = false;
  for (int k = 0; k < graph->inputs.count; k++)
    is_taken |=
        !given[k].dtype && takes_aim(graph->main->parameters.items[k]->type.dtype, &uses[k], aim);
  tn_arena_destroy(scratch);
  return is_taken;
}
