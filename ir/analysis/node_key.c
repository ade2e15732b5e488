#include "ir/analysis/node_key.h"

// Larger constants are equal only if they are the same memory.
enum { MAX_COMPARED_BYTES = 256 };

static void describe_dims(tn_text *key, const tn_dim *const *dims, int count) {
  tn_text_append(key, &count, sizeof count);
  for (int k = 0; k < count; k++) {
    int id = dims[k] ? dims[k]->id : -1;
    tn_text_append(key, &id, sizeof id);
  }
}

void tn_value_key(tn_text *key, const tn_value *value, int depth) {
  const tn_node *node = value->node;
  bool is_pure = node && node->op != TN_OP_RANDOM && tn_node_kind(node) < TN_KERNEL;
  bool is_spelled = is_pure && depth > 0 && node->inputs.count <= 3;
  int id = is_spelled ? -1 : value->id;
  tn_text_append(key, &id, sizeof id);
  if (is_spelled) tn_node_key(key, node, depth - 1);
}

void tn_node_key(tn_text *key, const tn_node *node, int depth) {
  const tn_type *type = &tn_node_result(node)->type;
  int head[] = {(int)node->op, (int)type->dtype, node->inputs.count};
  tn_text_append(key, head, sizeof head);
  describe_dims(key, type->dims, type->rank);

  bool swapped =
      tn_ops[node->op].commutative && tn_node_input(node, 0)->id > tn_node_input(node, 1)->id;
  for (int k = 0; k < node->inputs.count; k++)
    tn_value_key(key, tn_node_input(node, swapped ? 1 - k : k), depth);
  tn_attributes_key(key, node);
}

void tn_attributes_key(tn_text *key, const tn_node *node) {
  const tn_type *type = &tn_node_result(node)->type;
  for (int field = 0; field < TN_FIELD_COUNT; field++) {
    if (!(tn_ops[node->op].attributes & (1U << field))) continue;
    const tn_attribute_info *info = &tn_attribute_fields[field];
    const void *place = (const char *)&node->attributes + info->offset;
    int64_t bytes = tn_type_static_count(type) * tn_dtype_size(type->dtype);
    if (info->kind == TN_ATTRIBUTE_DIMS) {
      const tn_dim_list *list = place;
      describe_dims(key, list->items, list->count);
    } else if (info->kind == TN_ATTRIBUTE_ELEMENTS && bytes <= MAX_COMPARED_BYTES) {
      tn_text_append(key, node->attributes.data, (size_t)bytes);
    } else {
      tn_text_append(key, place, info->size);
    }
  }
}
