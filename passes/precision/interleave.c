#include "passes/precision/interleave.h"

#include "ir/analysis/cost.h"
#include "ir/analysis/index_map.h"
#include "passes/rewrite.h"

enum {
  WINDOW_VECTOR = 16,  // A window's channels are read so many at a time.
  MOST_VIEWS = 12,
};

bool tn_has_one_matrix(const tn_node *product) {
  const tn_type *x = &tn_node_input(product, 0)->type, *w = &tn_node_input(product, 1)->type;
  if (product->attributes.packed || tn_type_static_count(w) <= 0 ||
      !tn_dim_is_constant(tn_terms_per_element(product)) ||
      tn_follows_from_constants(tn_node_result(product)))
    return false;
  if (product->op == TN_OP_MATMUL)
    return tn_type_static_count(w) == w->dims[w->rank - 2]->value * w->dims[w->rank - 1]->value;
  const tn_dim *channels = x->dims[x->rank - 1];
  return product->attributes.groups == 1 && tn_dim_is_constant(channels) &&
         (channels == tn_terms_per_element(product) || channels->value % WINDOW_VECTOR == 0);
}

tn_value *tn_as_rows(tn_builder *b, const tn_node *product, tn_value *left, tn_value *fill) {
  if (product->op == TN_OP_MATMUL) return left;
  const tn_attributes *a = &product->attributes;
  tn_type shape = tn_node_result(product)->type;
  int last = shape.rank - 1;
  shape.dims[last] = tn_terms_per_element(product);
  const tn_dim *map[TN_MAX_RANK], *within[TN_MAX_RANK];
  tn_type_indices(&shape, map);
  tn_index_unflatten(tn_node_input(product, 1)->type.dims, last, map[last], within);
  for (int axis = 0; axis < last - 1; axis++) {
    const tn_dim *start =
        tn_dim_sub(tn_dim_mul(map[1 + axis], a->strides.items[axis]), a->pads.items[axis]);
    map[1 + axis] = tn_dim_add(start, tn_dim_mul(within[axis], a->dilations.items[axis]));
  }
  map[last] = within[last - 1];
  return tn_reindex(b, left, &shape, map, fill ? fill : tn_scalar_like(b, left, 0));
}

tn_value *tn_as_matrix(tn_builder *b, const tn_node *product, tn_value *right) {
  const tn_dim *columns = right->type.dims[right->type.rank - 1];
  return tn_emit_reshape(
      b, right, &(tn_type){right->type.dtype, 2, {tn_terms_per_element(product), columns}});
}

tn_value *tn_multiply_interleaved(tn_builder *b, const tn_node *product, tn_value *rows,
                                  tn_value *matrix, tn_dtype result) {
  const tn_dim *width = tn_extent(b, TN_PANEL_WIDTH);
  const tn_dim *terms = tn_extent(b, TN_LANE_BYTES / tn_dtype_size(matrix->type.dtype));
  tn_type shape = {.rank = 4,
                   .dims = {tn_dim_ceil_div(tn_size(matrix, 1), width),
                            tn_dim_ceil_div(tn_size(matrix, 0), terms), width, terms}};
  const tn_dim *at[TN_MAX_RANK];
  tn_type_indices(&shape, at);
  const tn_dim *map[] = {tn_dim_add(tn_dim_mul(at[1], terms), at[3]),
                         tn_dim_add(tn_dim_mul(at[0], width), at[2])};
  tn_value *lanes = tn_reindex(b, matrix, &shape, map, tn_scalar_like(b, matrix, 0));
  tn_type type = tn_node_result(product)->type;
  type.dtype = result;
  return tn_emit(b, TN_OP_MATMUL, (tn_value *[]){rows, lanes}, 2,
                 &(tn_attributes){.packed = true, .interleaved = true}, &type);
}

static tn_value *narrow_source(tn_builder *b, tn_value *value, int views) {
  const tn_node *node = value->node;
  if (!node || node->inputs.count != 1 || views == MOST_VIEWS) return NULL;
  tn_value *source = tn_node_input(node, 0);
  if (node->op == TN_OP_CAST)
    return source->type.dtype == TN_F16 || source->type.dtype == TN_BF16 ? source : NULL;
  if (node->op != TN_OP_RESHAPE && node->op != TN_OP_REINDEX) return NULL;
  source = narrow_source(b, source, views + 1);
  if (!source) return NULL;
  tn_type type = value->type;
  type.dtype = source->type.dtype;
  return tn_emit(b, node->op, &source, 1, &node->attributes, &type);
}

tn_value *tn_narrow_source(tn_builder *b, tn_value *value) {
  return value->type.dtype == TN_F32 ? narrow_source(b, value, 0) : NULL;
}
