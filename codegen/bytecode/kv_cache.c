// codegen/bytecode/kv_cache.c: giving each KV cache its memory for this run, and describing it.
//
// That is done just before its first use rather than on entry, since a length may come from data.
#include "ir/graph/kv_cache.h"

#include "codegen/bytecode/emitter.h"

_Static_assert((int)TN_KV_CACHE_PANEL == (int)TN_PANEL_WIDTH, "products read a cache's panels");

static uint32_t add_record(tn_emitter *e, const tn_node *append) {
  const tn_attributes *attributes = &append->attributes;
  tn_kv_cache_record record = {.output = (uint32_t)attributes->output,
                               .axis = (uint32_t)attributes->axis};
  while (e->graph->main->parameters.items[record.input] != tn_node_input(append, 0)) record.input++;
  if (attributes->layout.count) {
    record.depth_axis = (uint32_t)attributes->layout.items[TN_DEPTH_AXIS]->value;
    record.column_axis = (uint32_t)attributes->layout.items[TN_COLUMN_AXIS]->value;
  }
  TN_PUSH(e->program->arena, e->program->caches, record);
  return (uint32_t)e->program->caches.count - 1;
}

// The longest past that --dim allows, or 0.
static int64_t longest_past(const tn_dim *extent) {
  bool is_bounded = extent->kind == TN_DIM_SYMBOL && extent->declared.high < TN_MAX_EXTENT;
  return is_bounded ? extent->declared.high : 0;
}

static void open_cache(tn_emitter *e, const tn_node *append) {
  const tn_dim *capacity = tn_kv_cache_capacity(append);
  if (tn_is_bound(e, capacity)) return;
  const tn_value *past = tn_node_input(append, 0), *present = tn_node_result(append);
  int64_t axis = append->attributes.axis;
  const tn_dim *length = tn_dim_max(present->type.dims[axis], past->type.dims[axis]);
  tn_note_size(e, (uint32_t)append->attributes.output, tn_kv_cache_bytes(append, length));
  const tn_dim *room =
      tn_dim_offset(tn_node_input(append, 1)->type.dims[axis], longest_past(past->type.dims[axis]));
  tn_register sizes[] = {tn_emit_dim(e, tn_kv_cache_kept(append)), tn_emit_dim(e, length),
                         tn_emit_dim(e, room)};
  tn_register address = tn_new_register(e->program), panels = tn_new_register(e->program);
  TN_ASSEMBLE(e->program, KV_CACHE, address, panels, add_record(e, append), sizes[0], sizes[1],
              sizes[2]);
  tn_bind_symbol(e, capacity, panels);
  tn_state_of(e, past)->address = tn_state_of(e, present)->address = address;
}

void tn_open_caches(tn_emitter *e, const tn_node *node) {
  for (int k = 0; k < node->inputs.count; k++) {
    const tn_node *append = tn_kv_cache_of(tn_node_input(node, k));
    if (append) open_cache(e, append);
  }
}
