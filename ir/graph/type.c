// Tensor types.
#include "ir/graph/graph.h"

const tn_dim *tn_type_count(tn_dims *pool, const tn_type *type) {
  return tn_dim_product(pool, type->dims, type->rank);
}

const tn_dim *tn_type_bytes(tn_dims *pool, const tn_type *type) {
  return tn_dim_scale(tn_type_count(pool, type), tn_dtype_size(type->dtype));
}

int64_t tn_type_static_count(const tn_type *type) {
  for (int axis = 0; axis < type->rank; axis++)
    if (!tn_dim_is_constant(type->dims[axis])) return -1;
  return type->rank ? tn_type_count(type->dims[0]->pool, type)->value : 1;
}

bool tn_type_same_shape(const tn_type *a, const tn_type *b) {
  if (a->rank != b->rank) return false;
  for (int axis = 0; axis < a->rank; axis++)
    if (tn_dim_equal(a->dims[axis], b->dims[axis]) != TN_YES) return false;
  return true;
}

void tn_type_indices(const tn_type *type, const tn_dim **indices) {
  for (int axis = 0; axis < type->rank; axis++)
    indices[axis] = tn_dim_index(axis, type->dims[axis]);
}

void tn_type_print(tn_text *text, const tn_type *type) {
  tn_text_printf(text, "%s[", tn_dtype_name(type->dtype));
  for (int axis = 0; axis < type->rank; axis++) {
    if (axis) tn_text_printf(text, ", ");
    tn_dim_print(text, type->dims[axis]);
  }
  tn_text_printf(text, "]");
}

const char *tn_type_string(tn_graph *graph, const tn_type *type) {
  tn_text text = {.arena = graph->arena};
  tn_text_printf(&text, "%s[", tn_dtype_name(type->dtype));
  for (int axis = 0; axis < type->rank; axis++)
    tn_text_printf(&text, "%s%s", axis ? ", " : "", tn_dim_string(type->dims[axis]));
  tn_text_printf(&text, "]");
  return tn_text_string(&text);
}
