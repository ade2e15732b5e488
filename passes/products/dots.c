// A product of one column would fill a sixteenth of its panel. Its results are sums along the rows:
//
//   matmul(a[m, k], b[k, 1])  =>  reduce(a * b[1, k])
//
// Where `a` lies transposed, it is rather the right operand of one row. And a product by a tiny
// matrix, such as a rotation or a change of colours, is element-wise work on the columns of `a`.
#include "ir/analysis/index_map.h"
#include "passes/rewrite.h"

// When: the rows fill vectors.
static tn_value *sum_along_rows(tn_builder *b, tn_node *matmul) {
  tn_value *left = tn_node_input(matmul, 0), *column = tn_node_input(matmul, 1);
  const tn_type *result = &tn_node_result(matmul)->type;
  int last = result->rank - 1;
  if (matmul->attributes.packed || !tn_dim_is(result->dims[last], 1) ||
      tn_dim_range(left->type.dims[last]).high < TN_LEAST_DOT_TERMS)
    return NULL;
  tn_type shape = column->type;
  shape.dims[last] = shape.dims[last - 1];
  shape.dims[last - 1] = result->dims[last];
  tn_value *row = tn_emit_reshape(b, column, &shape);
  if (tn_made_by(left, TN_OP_REINDEX) && !tn_keeps_last_axis(left->node) &&
      !tn_dim_is(result->dims[last - 1], 1))
    return tn_emit_reshape(b, tn_matmul(b, row, tn_move_axis(b, left, last, last - 1)), result);
  return tn_reduce(b, TN_OP_ADD, tn_mul(b, left, row), 1U << last);
}

static tn_value *spell_out_terms(tn_builder *b, tn_node *matmul) {
  tn_value *left = tn_node_input(matmul, 0), *right = tn_node_input(matmul, 1), *sum = NULL;
  int last = right->type.rank - 1;
  const tn_dim *depth = right->type.dims[last - 1], *one = tn_extent(b, 1);
  if (matmul->attributes.packed || !tn_dim_is_constant(depth) ||
      depth->value > TN_MOST_SPELLED_SIDE || !tn_dim_is_constant(right->type.dims[last]) ||
      right->type.dims[last]->value > TN_MOST_SPELLED_SIDE)
    return NULL;
  for (int k = 0; k < depth->value; k++) {
    tn_value *column = tn_slice(b, left, last, tn_extent(b, k), one, one);
    tn_value *term = tn_mul(b, column, tn_slice(b, right, last - 1, tn_extent(b, k), one, one));
    // A sum starts from zero, and so is never -0.
    sum = tn_add(b, sum ? sum : tn_scalar_like(b, term, 0), term);
  }
  return sum;
}

void tn_pass_dots(tn_pass_context *context, tn_region *region) {
  static const tn_rule rules[] = {
      {.name = "sum-along-rows", .root = TN_OP_MATMUL, .apply = sum_along_rows},
      {.name = "spell-out-terms", .root = TN_OP_MATMUL, .apply = spell_out_terms},
      {0}};
  tn_apply_rules(context, region, (const tn_rule *[]){rules, NULL});
}
