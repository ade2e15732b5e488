// Common subexpression elimination: a node that repeats an earlier one gives way to it.
#include "passes/rewrite.h"

// Larger constants are equal only if they are the same memory.
enum { MAX_COMPARED_BYTES = 256 };

typedef struct eliminator {
  tn_pass_context *context;
  tn_map seen;
} eliminator;

static void describe_dims(tn_text *key, const tn_dim *const *dims, int count) {
  tn_text_append(key, &count, sizeof count);
  for (int k = 0; k < count; k++) {
    int id = dims[k] ? dims[k]->id : -1;
    tn_text_append(key, &id, sizeof id);
  }
}

static void describe(tn_text *key, const tn_node *node) {
  const tn_type *type = &tn_node_result(node)->type;
  int head[] = {(int)node->op, (int)type->dtype, node->inputs.count};
  tn_text_append(key, head, sizeof head);
  describe_dims(key, type->dims, type->rank);

  bool swapped =
      tn_ops[node->op].commutative && tn_node_input(node, 0)->id > tn_node_input(node, 1)->id;
  for (int k = 0; k < node->inputs.count; k++)
    tn_text_append(key, &tn_node_input(node, swapped ? 1 - k : k)->id, sizeof(int));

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

static tn_value *find_earlier(void *state, tn_builder *b, tn_node *node) {
  (void)b;
  eliminator *e = state;
  if (node->op == TN_OP_RANDOM || tn_ops[node->op].regions > 0) return NULL;
  tn_text key = {.arena = e->seen.arena};
  describe(&key, node);
  void **earlier = tn_map_place(&e->seen, key.bytes, key.size);
  if (*earlier) return tn_may_rewrite(e->context, "cse") ? *earlier : NULL;
  *earlier = tn_node_result(node);
  return NULL;
}

void tn_pass_cse(tn_pass_context *context, tn_region *region) {
  eliminator e = {context, {.arena = tn_arena_child(region->graph->arena)}};
  tn_sweep_region(region, find_earlier, &e);
  tn_arena_destroy(e.seen.arena);
}
