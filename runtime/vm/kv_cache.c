// runtime/vm/kv_cache.c: keeping a present where it is, as the next run's past.
#include "runtime/vm/kv_cache.h"

#include <inttypes.h>
#include <string.h>

#include "runtime/context.h"

enum { LEAST_PANELS = 8 };

static const tn_port_record *past_record(const tn_kv_cache *cache) {
  return &cache->context->model->inputs.items[cache->record->input];
}

static const char *past_name(const tn_kv_cache *cache) {
  return tn_model_string(cache->context->model, past_record(cache)->name);
}

tn_block *tn_kv_cache_block(const tn_kv_cache *cache) {
  return &cache->context->blocks[cache->record->output];
}

static int64_t panels_for(int64_t count) {
  return (count / TN_KV_CACHE_PANEL) + (count % TN_KV_CACHE_PANEL != 0);
}

tn_kv_cache *tn_kv_cache_for(const tenon_context *context, const tenon_port *port) {
  return port->kv_cache ? &context->kv_caches[port->kv_cache - context->model->kv_caches.items]
                        : NULL;
}

// ---- The layout of runtime/abi.h

typedef struct layout {
  int rank;
  int column_axis;  // Its stride is that of a whole panel. -1 where there are no panels.
  int64_t size;     // Of an element.
  int64_t strides[TN_MAX_RANK];
  int64_t bytes;  // -1 where that does not fit in 64 bits.
} layout;

static void add_axis(layout *l, int axis, int64_t extent) {
  l->strides[axis] = l->bytes;
  if (l->bytes < 0 || __builtin_mul_overflow(l->bytes, extent, &l->bytes)) l->bytes = -1;
}

static layout lay_out(const tn_kv_cache *cache, int64_t panels) {
  const tn_kv_cache_record *record = cache->record;
  int64_t room[TN_MAX_RANK], size = tn_dtype_size(past_record(cache)->dtype);
  layout l = {(int)past_record(cache)->rank, -1, size, .bytes = size};
  memcpy(room, cache->shape, sizeof room);
  if (__builtin_mul_overflow(panels, TN_KV_CACHE_PANEL, &room[record->axis])) l.bytes = -1;
  int depth_axis = -1;
  if (l.bytes > 0 && record->depth_axis != record->column_axis) {
    depth_axis = (int)record->depth_axis;
    l.column_axis = (int)record->column_axis;
    l.bytes *= TN_KV_CACHE_PANEL;
    add_axis(&l, depth_axis, room[depth_axis]);
    add_axis(&l, l.column_axis, panels_for(room[l.column_axis]));
  }
  for (int axis = l.rank - 1; axis >= 0; axis--)
    if (axis != depth_axis && axis != l.column_axis) add_axis(&l, axis, room[axis]);
  return l;
}

// Copies the axes from `axis` on, into `stored` or out of it. Returns the end of the dense part.
static char *transfer(const layout *l, const int64_t *shape, int axis, char *stored, char *dense,
                      bool stores) {
  for (int64_t i = 0; i < shape[axis]; i++) {
    char *at = stored + (i * l->strides[axis]);
    if (axis == l->column_axis)
      at = stored + (i / TN_KV_CACHE_PANEL * l->strides[axis]) + (i % TN_KV_CACHE_PANEL * l->size);
    if (axis + 1 < l->rank) {
      dense = transfer(l, shape, axis + 1, at, dense, stores);
      continue;
    }
    char *to = stores ? at : dense;
    const char *from = stores ? dense : at;
    if (l->size == sizeof(float)) {  // A size that the compiler can see spares a call.
      memcpy(to, from, sizeof(float));
    } else {
      memcpy(to, from, (size_t)l->size);
    }
    dense += l->size;
  }
  return dense;
}

static tenon_status copy_out(const tn_kv_cache *cache, const tn_tensor *like, tn_block *copy,
                             tenon_error *error) {
  int64_t bytes;
  tn_shape_bytes(like->dtype, like->rank, like->shape, &bytes);
  TN_CHECK(tn_block_reserve(&cache->context->allocator, copy, bytes, 0, error));
  layout l = lay_out(cache, cache->panels);
  if (bytes) transfer(&l, like->shape, 0, tn_kv_cache_block(cache)->data, copy->data, false);
  return TENON_OK;
}

// ---- Before a run

// That of the first ordinary input with a dimension of that name, or -1.
static int64_t extent_called(const tenon_context *context, const char *name) {
  const tenon_model *model = context->model;
  for (int k = 0; k < model->input_count; k++) {
    const tenon_port *port = &model->ports[k];
    for (int axis = 0; !port->kv_cache && axis < tenon_port_rank(port); axis++) {
      const char *own = tenon_port_extent_name(port, axis);
      if (own && strcmp(own, name) == 0)
        return context->inputs[port->record - model->inputs.items].extents[axis];
    }
  }
  return -1;
}

// An empty cache takes any batch.
static tenon_status shape_when_empty(const tn_kv_cache *cache, int64_t *shape, tenon_error *error) {
  const tn_port_record *past = past_record(cache);
  for (uint32_t axis = 0; axis < past->rank; axis++) {
    shape[axis] = axis == cache->record->axis ? 0 : past->extents[axis];
    const char *name = tn_model_string(cache->context->model, past->extent_names[axis]);
    if (shape[axis] < 0) shape[axis] = extent_called(cache->context, name);
    if (shape[axis] < 0 && cache->has_shape) shape[axis] = cache->shape[axis];
    if (shape[axis] < 0)
      return TN_FAIL(error, TENON_INVALID_ARGUMENT,
                     "input '%s' is an empty cache, and no other input tells its dimension '%s'; "
                     "bind it for the first run",
                     past_name(cache), name);
  }
  return TENON_OK;
}

tenon_status tn_prepare_past(tn_kv_cache *cache, tenon_error *error) {
  const tn_port_record *past = past_record(cache);
  tn_tensor *tensor = &cache->context->inputs[cache->record->input].tensor;
  *tensor = (tn_tensor){.dtype = past->dtype, .rank = (int)past->rank};
  if (cache->is_spoiled)
    return TN_FAIL(error, TENON_INVALID_ARGUMENT,
                   "a run that failed has overwritten the cache '%s' from position %" PRId64
                   "; rewind it, or bind that input",
                   past_name(cache), cache->intact);
  if (cache->shape[cache->record->axis] == 0) return shape_when_empty(cache, tensor->shape, error);
  memcpy(tensor->shape, cache->shape, sizeof tensor->shape);
  return TENON_OK;
}

tenon_status tn_copy_pasts(tenon_context *context, tenon_error *error) {
  for (size_t k = 0; k < context->model->kv_caches.count; k++) {
    const tn_kv_cache *cache = &context->kv_caches[k];
    tn_bound_input *input = &context->inputs[cache->record->input];
    if (input->is_bound) continue;
    TN_CHECK(copy_out(cache, &input->tensor, &input->copy, error));
    input->tensor.data = input->copy.data;
  }
  return TENON_OK;
}

// ---- In a run

// Memory is runs of positions, one for each index of the axes that are stored before the growing
// one.
static void move_content(const tn_kv_cache *cache, char *to, int64_t panels) {
  uint32_t axis = cache->record->axis;
  layout old = lay_out(cache, cache->panels);
  int64_t panel_bytes = old.strides[axis] * ((int)axis == old.column_axis ? 1 : TN_KV_CACHE_PANEL);
  int64_t used = panels_for(cache->shape[axis]) * panel_bytes;
  const char *from = tn_kv_cache_block(cache)->data;
  for (int64_t at = 0; at < old.bytes; at += cache->panels * panel_bytes) {
    memcpy(to, from + at, (size_t)used);
    to += panels * panel_bytes;
  }
}

// Growth is geometric, so that over a whole text a position is moved about once.
static tenon_status make_room(tn_kv_cache *cache, int64_t length, int64_t room,
                              tenon_error *error) {
  const tn_allocator *allocator = &cache->context->allocator;
  tn_block *block = tn_kv_cache_block(cache), grown = {0};
  int64_t needed = panels_for(length), unit = lay_out(cache, 1).bytes;
  int64_t least = lay_out(cache, needed).bytes;
  if (unit < 0 || least < 0) return TN_FAIL_NO_MEMORY(error);
  bool is_empty = cache->shape[cache->record->axis] == 0;
  if (block->data && (uint64_t)least <= block->capacity) {
    if (is_empty || unit == 0) cache->panels = unit ? (int64_t)block->capacity / unit : needed;
    return tn_block_reserve(allocator, block, least, 0, error);  // Only notes the need.
  }
  int64_t ample = room > length ? panels_for(room) : 2 * needed;
  int64_t bytes = lay_out(cache, ample > LEAST_PANELS ? ample : LEAST_PANELS).bytes;
  if (bytes < 0 || tn_block_reserve(allocator, &grown, bytes, 0, NULL) != TENON_OK)
    TN_CHECK(tn_block_reserve(allocator, &grown, least, 0, error));
  int64_t panels = unit ? (int64_t)grown.capacity / unit : needed;
  if (!is_empty) move_content(cache, grown.data, panels);
  tn_block_release(allocator, block);
  *block = grown;
  cache->panels = panels;
  return TENON_OK;
}

tenon_status tn_open_kv_cache(tn_kv_cache *cache, int64_t kept, int64_t length, int64_t room,
                              tenon_error *error) {
  const tn_bound_input *input = &cache->context->inputs[cache->record->input];
  int64_t *held = &cache->shape[cache->record->axis];
  int64_t past = input->tensor.shape[cache->record->axis];
  if (kept < 0 || kept > past || past > length)
    return TN_FAIL(error, TENON_INVALID_ARGUMENT,
                   "the cache '%s' cannot keep %" PRId64 " of its %" PRId64 " positions",
                   past_name(cache), kept, past);
  bool starts_anew = input->is_bound || past == 0;
  if (starts_anew) {
    cache->is_spoiled |= *held > 0;
    memcpy(cache->shape, input->tensor.shape, sizeof cache->shape);
    cache->has_shape = true;
    cache->intact = *held = 0;
  }
  TN_CHECK(make_room(cache, length, room, error));
  if (input->is_bound && input->bytes) {
    layout l = lay_out(cache, cache->panels);
    transfer(&l, input->tensor.shape, 0, tn_kv_cache_block(cache)->data, input->tensor.data, true);
  }
  *held = past;
  // Until the run ends, the other KV caches may still hold what came before a bound past.
  cache->intact = input->is_bound ? 0 : kept;
  cache->is_spoiled |= cache->intact < past;
  return TENON_OK;
}

// ---- After a run

static void settle(tn_kv_cache *cache, int64_t length) {
  cache->intact = cache->shape[cache->record->axis] = length;
  cache->is_spoiled = false;
}

void tn_commit_kv_caches(tenon_context *context) {
  for (size_t k = 0; k < context->model->kv_caches.count; k++) {
    tn_kv_cache *cache = &context->kv_caches[k];
    settle(cache, context->outputs[cache->record->output].tensor.shape[cache->record->axis]);
    cache->dense = NULL;
  }
}

tenon_status tn_copy_present(tn_kv_cache *cache, const tn_tensor *present, tenon_error *error) {
  if (cache->dense) return TENON_OK;
  tn_block *copy = &cache->context->outputs[cache->record->output].spare;
  TN_CHECK(copy_out(cache, present, copy, error));
  cache->dense = copy->data;
  return TENON_OK;
}

tenon_status tenon_context_rewind(tenon_context *context, int64_t length, tenon_error *error) {
  if (!context || length < 0)
    return TN_FAIL(error, TENON_INVALID_ARGUMENT, "the context is NULL, or the length negative");
  size_t count = context->model->kv_caches.count;
  if (!count)
    return TN_FAIL(error, TENON_INVALID_ARGUMENT, "the model was compiled without --cache");
  for (size_t k = 0; k < count; k++)
    if (context->kv_caches[k].intact < length)
      return TN_FAIL(error, TENON_INVALID_ARGUMENT,
                     "cannot rewind to %" PRId64 " positions: the cache '%s' has only %" PRId64,
                     length, past_name(&context->kv_caches[k]), context->kv_caches[k].intact);
  for (size_t k = 0; k < count; k++) settle(&context->kv_caches[k], length);
  return TENON_OK;
}
