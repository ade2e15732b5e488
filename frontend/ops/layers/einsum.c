// Einsum. Every axis has a label: a letter, or its place in the ellipsis.
//
// ONNX leaves the order of the products open. The one taken here suits large sizes, and the pass
// `reorder` adds others where the sizes call for them.
#include "ir/graph/build/einsum.h"

#include <math.h>
#include <string.h>

#include "frontend/operator.h"

// The ellipsis comes first and the letters follow in ASCII order, which is the order of an
// implicit output.
enum { FIRST_LETTER = TN_MAX_RANK, LABEL_COUNT = FIRST_LETTER + 52 };
_Static_assert(LABEL_COUNT <= (int)TN_MOST_LABELS, "a set of labels is one word");

static const tn_labels ellipsis_labels = (UINT64_C(1) << FIRST_LETTER) - 1;

static void add_labels(tn_builder *b, tn_factor *t, tn_labels set) {
  for (int label = 0; label < LABEL_COUNT; label++)
    if (tn_labels_have(set, label)) tn_add_label(b, t, label);
}

// ---- The equation

// The term that `text` spells, where an ellipsis stands for `ellipsis`.
static tn_factor parse_term(tn_builder *b, const char *text, tn_labels ellipsis) {
  tn_factor t = {0};
  const char *dots = strstr(text, "...");
  for (const char *at = text; *at; at += at == dots ? 3 : 1) {
    if (at == dots)
      add_labels(b, &t, ellipsis);
    else if (*at >= 'A' && *at <= 'Z')
      tn_add_label(b, &t, FIRST_LETTER + *at - 'A');
    else if (*at >= 'a' && *at <= 'z')
      tn_add_label(b, &t, FIRST_LETTER + 26 + *at - 'a');
    else
      tn_refuse(b, "the equation has a malformed term '%s'", text);
  }
  return t;
}

static tn_factor parse_operand(tn_builder *b, const char *text, tn_value *value) {
  int spare = value->type.rank - parse_term(b, text, 0).rank;
  // Ellipses align on the right, as broadcasting does.
  tn_factor t = parse_term(b, text, spare > 0 ? ellipsis_labels & ~(ellipsis_labels >> spare) : 0);
  if (t.rank != value->type.rank)
    tn_refuse(b, "the term '%s' does not fit an input of rank %d", text, value->type.rank);
  t.value = value;
  return t;
}

// Fills a term for each input, and returns the output's.
static tn_factor parse_equation(tn_builder *b, tn_onnx_node *node, tn_factor *operands) {
  tn_need_attribute(node, "equation");
  const char *equation = tn_string_attribute(node, "equation", "");
  char *text = TN_NEW_ARRAY(b->graph->arena, char, strlen(equation) + 1);
  for (char *end = text; *equation; equation++)
    if (*equation != ' ') *end++ = *equation;
  char *arrow = strstr(text, "->");
  if (arrow) *arrow = '\0';

  tn_labels all = 0;
  tn_labels repeated = 0;
  for (int k = 0; k < node->input_count; k++) {
    const char *spelled = strsep(&text, ",");
    if (!spelled || (text && k + 1 == node->input_count))
      tn_refuse(b, "the equation must have a term for each of the %d inputs", node->input_count);
    operands[k] = parse_operand(b, spelled, tn_input(node, k));
    repeated |= operands[k].repeated | (all & operands[k].set);
    all |= operands[k].set;
  }
  tn_factor output = {0};
  if (arrow)
    output = parse_term(b, arrow + 2, all & ellipsis_labels);
  else
    add_labels(b, &output, all & (ellipsis_labels | ~repeated));
  if (output.repeated || (output.set & ~all))
    tn_refuse(b, "the equation's output has a letter twice, or one that no input has");
  return output;
}

// ---- The products

static tn_factor take_diagonals(tn_builder *b, const tn_factor *t) {
  tn_factor result = {0};
  tn_type shape = {0};
  const tn_dim *map[TN_MAX_RANK];
  for (int axis = 0; axis < t->rank; axis++) {
    int label = t->labels[axis];
    if (!tn_labels_have(result.set, label)) {
      tn_add_label(b, &result, label);
      tn_append_extent(b, &shape, tn_size(t->value, axis));
    }
    int place = tn_axis_of_label(&result, label);
    tn_require_size(b, t->value, axis, shape.dims[place], "an input with a repeated letter");
    map[axis] = tn_dim_index(place, shape.dims[place]);
  }
  result.value = tn_reindex(b, t->value, &shape, map, NULL);
  return result;
}

// Broadcasts the operands to one extent for each label, but for a constant 1. Otherwise that would
// happen between the products, and hide their chain.
static void align_operands(tn_builder *b, tn_factor *operands, int count, double *sizes) {
  enum { LARGE_EXTENT = 1024 };
  const tn_dim *extents[LABEL_COUNT] = {0};
  for (const tn_factor *x = operands; x < operands + count; x++) {
    for (int axis = 0; axis < x->rank; axis++) {
      const tn_dim **extent = &extents[x->labels[axis]], *own = tn_size(x->value, axis);
      tn_type so_far = {.rank = 1, .dims = {*extent ? *extent : own}};
      *extent = tn_broadcast_shapes(b, &so_far, &(tn_type){.rank = 1, .dims = {own}}).dims[0];
      tn_range range = tn_dim_range(*extent);
      sizes[x->labels[axis]] = fmax((double)range.low, fmin(LARGE_EXTENT, (double)range.high));
    }
  }
  for (tn_factor *x = operands; x < operands + count; x++) {
    tn_type shape = tn_type_of(x->value);
    for (int axis = 0; axis < x->rank; axis++)
      if (!tn_dim_is(shape.dims[axis], 1)) shape.dims[axis] = extents[x->labels[axis]];
    x->value = tn_broadcast_to(b, x->value, &shape);
  }
}

// From left to right, unless another is clearly cheaper.
static const tn_factor_pair *choose_order(tn_builder *b, tn_factor *operands, int count,
                                          tn_labels output) {
  static const double clear_gain = 1.25;
  tn_arena *arena = b->graph->arena;
  tn_labels *sets = TN_NEW_ARRAY(arena, tn_labels, count);
  tn_factor_pair *in_turn = TN_NEW_ARRAY(arena, tn_factor_pair, count);
  for (int k = 0; k < count; k++) {
    sets[k] = operands[k].set;
    in_turn[k] = (tn_factor_pair){.factors = {k ? count + k - 1 : 0, k + 1}};
  }
  tn_network network = {count, sets, output};
  tn_label_order(&network, in_turn);
  if (count < 3) return in_turn;
  double sizes[TN_MOST_LABELS] = {0};
  align_operands(b, operands, count, sizes);
  const tn_factor_pair *cheapest = tn_cheapest_order(arena, &network, sizes);
  double least = tn_order_cost(&network, cheapest, sizes);
  return tn_order_cost(&network, in_turn, sizes) > clear_gain * least ? cheapest : in_turn;
}

static tn_value *import_einsum(tn_builder *b, tn_onnx_node *node) {
  int count = node->input_count;
  tn_factor *operands = TN_NEW_ARRAY(b->graph->arena, tn_factor, count);
  tn_factor output = parse_equation(b, node, operands);
  for (int k = 0; k < count; k++)
    if (operands[k].repeated) operands[k] = take_diagonals(b, &operands[k]);
  return tn_einsum(b, operands, count, &output, choose_order(b, operands, count, output.set));
}

const tn_onnx_op tn_onnx_einsum[] = {
    {"Einsum", .since = 12, .inputs = {1, TN_VARIADIC}, .attributes = "equation", .widens = true,
     .import = import_einsum},
    {0},
};
