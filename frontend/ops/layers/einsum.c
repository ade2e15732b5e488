// Einsum as a chain of matrix products, from left to right.
//
// Every axis has a label: a letter, or its place in the ellipsis. For each pair, the labels that
// both have are batch axes if something later needs them, and are contracted if not; the others
// become the rows and the columns.
#include <string.h>

#include "frontend/operator.h"

// The ellipsis comes first and the letters follow in ASCII order, which is the order of an
// implicit output.
enum { FIRST_LETTER = TN_MAX_RANK, LABEL_COUNT = FIRST_LETTER + 52 };
_Static_assert(LABEL_COUNT <= 64, "a set of labels is one word");

typedef uint64_t label_set;

typedef struct term {
  tn_value *value;
  int rank;
  int labels[TN_MAX_RANK];
  label_set set;
  label_set repeated;
} term;

static const label_set ellipsis_labels = (UINT64_C(1) << FIRST_LETTER) - 1;

static bool has(label_set set, int label) {
  return (set >> label) & 1;
}

static void add_label(tn_builder *b, term *t, int label) {
  if (t->rank == TN_MAX_RANK) tn_unsupported(b, "ranks above %d are not supported", TN_MAX_RANK);
  t->labels[t->rank++] = label;
  t->repeated |= t->set & (UINT64_C(1) << label);
  t->set |= UINT64_C(1) << label;
}

static void add_labels(tn_builder *b, term *t, label_set set) {
  for (int label = 0; label < LABEL_COUNT; label++)
    if (has(set, label)) add_label(b, t, label);
}

// Adds the labels of `from` that are in `set`, in the order that they have there.
static void add_labels_of(tn_builder *b, term *t, const term *from, label_set set) {
  for (int axis = 0; axis < from->rank; axis++)
    if (has(set, from->labels[axis])) add_label(b, t, from->labels[axis]);
}

// ---- The equation

// The term that `text` spells, where an ellipsis stands for `ellipsis`.
static term parse_term(tn_builder *b, const char *text, label_set ellipsis) {
  term t = {0};
  const char *dots = strstr(text, "...");
  for (const char *at = text; *at; at += at == dots ? 3 : 1) {
    if (at == dots)
      add_labels(b, &t, ellipsis);
    else if (*at >= 'A' && *at <= 'Z')
      add_label(b, &t, FIRST_LETTER + *at - 'A');
    else if (*at >= 'a' && *at <= 'z')
      add_label(b, &t, FIRST_LETTER + 26 + *at - 'a');
    else
      tn_refuse(b, "the equation has a malformed term '%s'", text);
  }
  return t;
}

static term parse_operand(tn_builder *b, const char *text, tn_value *value) {
  int spare = value->type.rank - parse_term(b, text, 0).rank;
  // Ellipses align on the right, as broadcasting does.
  term t = parse_term(b, text, spare > 0 ? ellipsis_labels & ~(ellipsis_labels >> spare) : 0);
  if (t.rank != value->type.rank)
    tn_refuse(b, "the term '%s' does not fit an input of rank %d", text, value->type.rank);
  t.value = value;
  return t;
}

// Fills a term for each input, and returns the output's.
static term parse_equation(tn_builder *b, tn_onnx_node *node, term *operands) {
  tn_need_attribute(node, "equation");
  const char *equation = tn_string_attribute(node, "equation", "");
  char *text = TN_NEW_ARRAY(b->graph->arena, char, strlen(equation) + 1);
  for (char *end = text; *equation; equation++)
    if (*equation != ' ') *end++ = *equation;
  char *arrow = strstr(text, "->");
  if (arrow) *arrow = '\0';

  label_set all = 0;
  label_set repeated = 0;
  for (int k = 0; k < node->input_count; k++) {
    const char *spelled = strsep(&text, ",");
    if (!spelled || (text && k + 1 == node->input_count))
      tn_refuse(b, "the equation must have a term for each of the %d inputs", node->input_count);
    operands[k] = parse_operand(b, spelled, tn_input(node, k));
    repeated |= operands[k].repeated | (all & operands[k].set);
    all |= operands[k].set;
  }
  term output = {0};
  if (arrow)
    output = parse_term(b, arrow + 2, all & ellipsis_labels);
  else
    add_labels(b, &output, all & (ellipsis_labels | ~repeated));
  if (output.repeated || (output.set & ~all))
    tn_refuse(b, "the equation's output has a letter twice, or one that no input has");
  return output;
}

// ---- The products

static int axis_of(const term *t, int label) {
  int axis = 0;
  while (t->labels[axis] != label) axis++;
  return axis;
}

static term take_diagonals(tn_builder *b, const term *t) {
  term result = {0};
  tn_type shape = {0};
  const tn_dim *map[TN_MAX_RANK];
  for (int axis = 0; axis < t->rank; axis++) {
    int label = t->labels[axis];
    if (!has(result.set, label)) {
      add_label(b, &result, label);
      tn_append_extent(b, &shape, tn_size(t->value, axis));
    }
    int place = axis_of(&result, label);
    tn_require_size(b, t->value, axis, shape.dims[place], "an input with a repeated letter");
    map[axis] = tn_dim_index(place, shape.dims[place]);
  }
  result.value = tn_reindex(b, t->value, &shape, map, NULL);
  return result;
}

// The value of `t` with the axes of `order`, summed over all others.
static tn_value *arrange(tn_builder *b, const term *t, const term *order) {
  tn_axes summed = 0;
  for (int axis = 0; axis < t->rank; axis++)
    if (!has(order->set, t->labels[axis])) summed |= 1U << axis;
  tn_value *value = t->value;
  if (summed) value = tn_squeeze(b, tn_reduce(b, TN_OP_ADD, value, summed), summed);
  term left = {0};
  add_labels_of(b, &left, t, order->set);
  int permutation[TN_MAX_RANK];
  for (int axis = 0; axis < order->rank; axis++)
    permutation[axis] = axis_of(&left, order->labels[axis]);
  return tn_transpose(b, value, permutation);
}

// `t` as [batch..., rows, columns]; each of the three gives labels in order.
static tn_value *as_matrices(tn_builder *b, const term *t, const term *batch, const term *rows,
                             const term *columns) {
  term order = *batch;
  add_labels_of(b, &order, rows, rows->set);
  add_labels_of(b, &order, columns, columns->set);
  tn_value *value = arrange(b, t, &order);
  tn_type shape = tn_type_of(value);
  const tn_dim *const *inner = shape.dims + batch->rank;
  const tn_dim *height = tn_dim_product(b->graph->dims, inner, rows->rank);
  const tn_dim *width = tn_dim_product(b->graph->dims, inner + rows->rank, columns->rank);
  shape.rank = batch->rank;
  tn_append_extent(b, &shape, height);
  tn_append_extent(b, &shape, width);
  return tn_reshape(b, value, &shape);
}

// Broadcasts both along the labels that they contract. The product does so for the batch.
static void match_extents(tn_builder *b, term *x, term *y, const term *inner) {
  tn_type x_shape = tn_type_of(x->value);
  tn_type y_shape = tn_type_of(y->value);
  for (int k = 0; k < inner->rank; k++) {
    const tn_dim **x_extent = &x_shape.dims[axis_of(x, inner->labels[k])];
    const tn_dim **y_extent = &y_shape.dims[axis_of(y, inner->labels[k])];
    *x_extent = *y_extent = tn_broadcast_shapes(b, &(tn_type){x_shape.dtype, 1, {*x_extent}},
                                                &(tn_type){y_shape.dtype, 1, {*y_extent}})
                                .dims[0];
  }
  x->value = tn_broadcast_to(b, x->value, &x_shape);
  y->value = tn_broadcast_to(b, y->value, &y_shape);
}

static term contract(tn_builder *b, term x, term y, label_set needed) {
  term batch = {0};
  term rows = {0};
  term inner = {0};
  term columns = {0};
  add_labels_of(b, &batch, &x, y.set & needed);
  add_labels_of(b, &rows, &x, ~y.set & needed);
  add_labels_of(b, &inner, &x, y.set & ~needed);
  add_labels_of(b, &columns, &y, ~x.set & needed);
  match_extents(b, &x, &y, &inner);
  tn_value *left = as_matrices(b, &x, &batch, &rows, &inner);
  tn_value *product = tn_matmul(b, left, as_matrices(b, &y, &batch, &inner, &columns));

  term result = batch;
  add_labels_of(b, &result, &rows, rows.set);
  add_labels_of(b, &result, &columns, columns.set);
  tn_type shape = tn_type_of(product);
  shape.rank = result.rank;
  for (int axis = batch.rank; axis < result.rank; axis++) {
    const term *owner = has(rows.set, result.labels[axis]) ? &x : &y;
    shape.dims[axis] = tn_size(owner->value, axis_of(owner, result.labels[axis]));
  }
  result.value = tn_reshape(b, product, &shape);
  return result;
}

static tn_value *import_einsum(tn_builder *b, tn_onnx_node *node) {
  int count = node->input_count;
  term *operands = TN_NEW_ARRAY(b->graph->arena, term, count);
  term output = parse_equation(b, node, operands);
  for (int k = 0; k < count; k++)
    if (operands[k].repeated) operands[k] = take_diagonals(b, &operands[k]);
  term result = operands[0];
  for (int k = 1; k < count; k++) {
    label_set needed = output.set;
    for (int later = k + 1; later < count; later++) needed |= operands[later].set;
    result = contract(b, result, operands[k], needed);
  }
  return arrange(b, &result, &output);
}

const tn_onnx_op tn_onnx_einsum[] = {
    {"Einsum", .since = 12, .inputs = {1, TN_VARIADIC}, .attributes = "equation", .widens = true,
     .import = import_einsum},
    {0},
};
