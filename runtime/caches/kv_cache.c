// runtime/caches/kv_cache.c: keeping a present where it is, as the next run's past.
#include "runtime/caches/kv_cache.h"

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

static tn_bound_input *past_of(const tn_kv_cache *cache) {
  return &cache->context->inputs[cache->record->input];
}

static tn_output *present_of(const tn_kv_cache *cache) {
  return &cache->context->outputs[cache->record->output];
}

static tn_kv_cache *end_of_caches(const tenon_context *context) {
  return context->kv_caches + context->model->kv_caches.count;
}

tn_kv_cache *tn_kv_cache_for(const tenon_context *context, const tenon_port *port) {
  return port->kv_cache ? &context->kv_caches[port->kv_cache - context->model->kv_caches.items]
                        : NULL;
}

tn_block *tn_kv_cache_block(tn_kv_cache *cache) {
  return tn_is_kept_in_place(cache) ? &cache->context->blocks[cache->record->output]
                                    : &cache->carried;
}

static tn_cache_layout layout_with(const tn_kv_cache *cache, int64_t panels) {
  return tn_lay_out_cache(cache->context->model, cache->record, cache->shape, panels);
}

tn_cache_layout tn_kv_cache_layout(const tn_kv_cache *cache) {
  return layout_with(cache, cache->panels);
}

void tn_settle_kv_cache(tn_kv_cache *cache, int64_t length) {
  cache->intact = cache->shape[cache->record->axis] = length;
  cache->is_held = length > 0;
  cache->is_spoiled = false;
}

void tn_empty_kv_cache(tn_kv_cache *cache) {
  cache->is_held = cache->is_spoiled = false;
  cache->intact = cache->dropped = 0;
}

// ---- Dense copies

void tn_write_present(tn_kv_cache *cache, const tn_tensor *present, void *to) {
  if (cache->lent) tn_copy_lent_present(cache->lent, to);
  if (cache->lent || !tn_tensor_count(present)) return;
  int64_t length = present->shape[cache->record->axis];
  tn_cache_layout layout = tn_kv_cache_layout(cache);
  tn_load_positions(cache->context->pool, &layout, tn_kv_cache_block(cache)->data,
                    (tn_plain_tensor){to, length}, (tn_positions){0, length});
}

static tenon_status reserve_for(const tn_kv_cache *cache, const tn_tensor *like, tn_block *block,
                                tenon_error *error) {
  int64_t bytes;
  if (!tn_shape_bytes(like->dtype, like->rank, like->shape, &bytes))
    return TN_FAIL_NO_MEMORY(error);
  return tn_block_reserve(&cache->context->allocator, block, bytes, 0, error);
}

tenon_status tn_copy_present(tn_kv_cache *cache, const tn_tensor *present, tenon_error *error) {
  if (cache->dense) return TENON_OK;
  tn_block *copy = &present_of(cache)->spare;
  TN_CHECK(reserve_for(cache, present, copy, error));
  tn_write_present(cache, present, copy->data);
  cache->dense = copy->data;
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

// An empty cache takes any batch. One that must have positions starts as zeros.
static int64_t extent_when_empty(const tn_kv_cache *cache, int axis) {
  tn_cache_kind kind = cache->record->kind;
  const tn_port_record *past = past_record(cache);
  bool is_positions = axis == cache->record->axis;
  if (is_positions && tn_cache_grows(kind)) return 0;
  if (past->extents[axis] >= 0) return past->extents[axis];
  int64_t named = extent_called(cache->context,
                                tn_model_string(cache->context->model, past->extent_names[axis]));
  if (named >= 0) return named;
  if (is_positions && kind != TN_CACHE_BUFFER) return 0;
  return cache->has_shape ? cache->shape[axis] : -1;
}

tenon_status tn_prepare_past(tn_kv_cache *cache, tenon_error *error) {
  const tn_port_record *past = past_record(cache);
  tn_tensor *tensor = &past_of(cache)->tensor;
  *tensor = (tn_tensor){.dtype = past->dtype, .rank = (int)past->rank};
  if (cache->is_spoiled)
    return TN_FAIL(error, TENON_INVALID_ARGUMENT,
                   "a run that failed has overwritten the cache '%s' from position %" PRId64
                   "; rewind it, or bind that input",
                   past_name(cache), cache->intact);
  for (int axis = 0; axis < tensor->rank; axis++) {
    tensor->shape[axis] = cache->is_held ? cache->shape[axis] : extent_when_empty(cache, axis);
    if (tensor->shape[axis] < 0)
      return TN_FAIL(error, TENON_INVALID_ARGUMENT,
                     "input '%s' is an empty cache, and no other input tells its dimension '%s'; "
                     "bind it for the first run",
                     past_name(cache),
                     tn_model_string(cache->context->model, past->extent_names[axis]));
  }
  return TENON_OK;
}

// The positions that a rewind has left of a cache that is not in place.
static void copy_beginning(const tn_kv_cache *cache, const tn_tensor *past, char *to) {
  size_t rows = 1, bytes = tn_bytes_of(past);
  for (int axis = 0; axis < cache->record->axis; axis++) rows *= (size_t)past->shape[axis];
  for (size_t row = 0; bytes && row < rows; row++) {
    size_t kept = bytes / rows, all = kept / (size_t)cache->intact * (size_t)cache->length;
    memcpy(to + (row * kept), cache->carried.data + (row * all), kept);
  }
}

static tenon_status read_past(tn_kv_cache *cache, bool copies, tenon_error *error) {
  tn_bound_input *input = past_of(cache);
  tn_tensor *past = &input->tensor;
  if (input->is_bound || (tn_is_kept_in_place(cache) && !copies)) return TENON_OK;
  if (!tn_is_kept_in_place(cache) && cache->is_held && cache->intact == cache->length) {
    past->data = cache->carried.data;
    return TENON_OK;
  }
  TN_CHECK(reserve_for(cache, past, &input->copy, error));
  past->data = input->copy.data;
  if (!cache->is_held) {
    memset(past->data, 0, tn_bytes_of(past));
  } else if (tn_is_kept_in_place(cache)) {
    tn_write_present(cache, past, past->data);
  } else {
    copy_beginning(cache, past, past->data);
  }
  return TENON_OK;
}

tenon_status tn_read_pasts(tenon_context *context, bool copies, tenon_error *error) {
  for (tn_kv_cache *cache = context->kv_caches; cache < end_of_caches(context); cache++) {
    cache->update = (tn_cache_update){0};
    TN_CHECK(read_past(cache, copies, error));
  }
  return TENON_OK;
}

// ---- In a run

// Growth is geometric, so that over a whole text a position is moved about once.
static int64_t ample_panels(const tn_kv_cache *cache, int64_t length, int64_t room) {
  tn_cache_kind kind = cache->record->kind;
  if (kind == TN_CACHE_BUFFER || kind == TN_CACHE_CROSS) return tn_panels_for(length);
  int64_t ample = room > length ? tn_panels_for(room) : 2 * tn_panels_for(length);
  return ample > LEAST_PANELS ? ample : LEAST_PANELS;
}

static tenon_status make_room(tn_kv_cache *cache, int64_t length, int64_t room,
                              tenon_error *error) {
  const tn_allocator *allocator = &cache->context->allocator;
  tn_block *block = tn_kv_cache_block(cache), grown = {0};
  int64_t needed = tn_panels_for(length), unit = layout_with(cache, 1).bytes;
  int64_t least = layout_with(cache, needed).bytes;
  if (unit < 0 || least < 0) return TN_FAIL_NO_MEMORY(error);
  if (block->data && (uint64_t)least <= block->capacity) {
    if (!cache->is_held || !unit) cache->panels = unit ? (int64_t)block->capacity / unit : needed;
    return tn_block_reserve(allocator, block, least, 0, error);  // Only notes the need.
  }
  int64_t bytes = layout_with(cache, ample_panels(cache, length, room)).bytes;
  if (bytes < 0 || tn_block_reserve(allocator, &grown, bytes, 0, NULL) != TENON_OK)
    TN_CHECK(tn_block_reserve(allocator, &grown, least, 0, error));
  tn_cache_layout before = tn_kv_cache_layout(cache);
  cache->panels = unit ? (int64_t)grown.capacity / unit : needed;
  tn_cache_layout after = tn_kv_cache_layout(cache);
  if (cache->is_held)
    tn_move_positions(cache->context->pool, &before, block->data,
                      (tn_positions){0, cache->shape[cache->record->axis]}, &after, grown.data);
  tn_block_release(allocator, block);
  *block = grown;
  return TENON_OK;
}

// Until the run ends, the other caches may still hold what came before. So this one is spoiled.
static void give_up_positions(tn_kv_cache *cache, const int64_t *shape) {
  bool is_spoiled = cache->is_spoiled || cache->is_held;
  tn_empty_kv_cache(cache);
  memcpy(cache->shape, shape, past_record(cache)->rank * sizeof *shape);
  cache->is_spoiled = is_spoiled;
  cache->has_shape = cache->update.is_anew = true;
}

static void note_update(tn_kv_cache *cache, tn_positions written, int64_t length) {
  cache->update.has_opened = true;
  cache->update.written = written;
  cache->length = length;
}

tenon_status tn_open_kv_cache(tn_kv_cache *cache, tn_positions written, int64_t length,
                              int64_t room, tenon_error *error) {
  const tn_bound_input *input = past_of(cache);
  int64_t past = input->tensor.shape[cache->record->axis];
  if (written.first < 0 || written.first > past || written.first > written.end ||
      written.end > length)
    return TN_FAIL(error, TENON_INVALID_ARGUMENT,
                   "the cache '%s' cannot keep %" PRId64 " of its %" PRId64 " positions",
                   past_name(cache), written.first, past);
  if (input->is_bound || !cache->is_held) give_up_positions(cache, input->tensor.shape);
  TN_CHECK(make_room(cache, length > past ? length : past, room, error));
  note_update(cache, written, length);
  if (cache->is_held) {
    cache->intact = written.first < written.end ? written.first : past;
    cache->is_spoiled |= cache->intact < past;
    return TENON_OK;
  }
  tn_cache_layout layout = tn_kv_cache_layout(cache);
  char *stored = tn_kv_cache_block(cache)->data;
  if (input->is_bound) {
    tn_store_positions(cache->context->pool, &layout, stored,
                       (tn_plain_tensor){input->tensor.data, past}, (tn_positions){0, past});
    cache->is_spoiled |= past > 0;
  } else if (past) {
    memset(stored, 0, (size_t)layout.bytes);
  }
  return TENON_OK;
}

tenon_status tn_renew_kv_cache(tn_kv_cache *cache, const int64_t *shape, int64_t room,
                               tenon_error *error) {
  int64_t length = shape[cache->record->axis];
  give_up_positions(cache, shape);
  note_update(cache, (tn_positions){0, length}, length);
  return make_room(cache, length, room, error);
}

// ---- After a run

static void commit_in_place(tn_kv_cache *cache) {
  cache->dense = NULL;
  if (!cache->update.has_opened) return;
  tn_cache_kind kind = cache->record->kind;
  int64_t length =
      kind == TN_CACHE_CROSS ? cache->length : present_of(cache)->tensor.shape[cache->record->axis];
  if (kind == TN_CACHE_WINDOW && length < cache->length) {
    tn_cache_layout layout = tn_kv_cache_layout(cache);
    char *stored = tn_kv_cache_block(cache)->data;
    tn_positions last = {cache->length - length, cache->length};
    tn_move_positions(cache->context->pool, &layout, stored, last, &layout, stored);
    cache->dropped += last.first;
  }
  tn_settle_kv_cache(cache, length);
}

// The context's own memory for that output.
static tn_block *own_block(const tn_kv_cache *cache) {
  tn_block *block = &cache->context->blocks[cache->record->output];
  return block->is_borrowed ? &present_of(cache)->parked : block;
}

static void carry(tn_kv_cache *cache) {
  const tn_tensor *present = &present_of(cache)->tensor;
  tn_block *own = own_block(cache);
  if (own->data != present->data) memcpy(own->data, present->data, tn_bytes_of(present));
  tn_block_swap(own, &cache->carried);
  memcpy(cache->shape, present->shape, sizeof cache->shape);
  cache->has_shape = cache->is_held = true;
  if (cache->record->kind == TN_CACHE_COPIED)
    tn_settle_kv_cache(cache, cache->length = present->shape[cache->record->axis]);
}

tenon_status tn_commit_kv_caches(tenon_context *context, tenon_error *error) {
  tn_kv_cache *end = end_of_caches(context);
  for (tn_kv_cache *cache = context->kv_caches; cache < end && !context->lender; cache++)
    if (!tn_is_kept_in_place(cache))
      TN_CHECK(reserve_for(cache, &present_of(cache)->tensor, own_block(cache), error));
  for (tn_kv_cache *cache = context->kv_caches; cache < end; cache++) {
    if (tn_is_kept_in_place(cache)) {
      commit_in_place(cache);
    } else if (!context->lender) {
      carry(cache);
    }
  }
  return TENON_OK;
}

// ---- Between runs

static tenon_status check_rewind(const tn_kv_cache *cache, int64_t length, tenon_error *error) {
  tn_cache_kind kind = cache->record->kind;
  const char *obstacle = kind == TN_CACHE_BUFFER  ? "is a buffer of a fixed size"
                         : kind == TN_CACHE_STATE ? "is a state that each run replaces"
                         : cache->dropped         ? "is a window that has dropped some"
                                                  : NULL;
  if (obstacle)
    return TN_FAIL(error, TENON_INVALID_ARGUMENT,
                   "cannot rewind to %" PRId64 " positions, only to 0: the cache '%s' %s", length,
                   past_name(cache), obstacle);
  if (kind == TN_CACHE_CROSS ? !cache->is_spoiled : cache->intact >= length) return TENON_OK;
  return TN_FAIL(error, TENON_INVALID_ARGUMENT,
                 "cannot rewind to %" PRId64 " positions: the cache '%s' has only %" PRId64, length,
                 past_name(cache), cache->intact);
}

tenon_status tenon_context_rewind(tenon_context *context, int64_t length, tenon_error *error) {
  if (!context || length < 0)
    return TN_FAIL(error, TENON_INVALID_ARGUMENT, "the context is NULL, or the length negative");
  tn_kv_cache *end = end_of_caches(context);
  if (end == context->kv_caches)
    return TN_FAIL(error, TENON_INVALID_ARGUMENT,
                   "the model was compiled without --cache, or that found no pair");
  for (tn_kv_cache *cache = context->kv_caches; cache < end && length; cache++)
    TN_CHECK(check_rewind(cache, length, error));
  for (tn_kv_cache *cache = context->kv_caches; cache < end; cache++) {
    if (!length) {
      tn_empty_kv_cache(cache);
    } else if (cache->record->kind != TN_CACHE_CROSS) {
      tn_settle_kv_cache(cache, length);
    }
  }
  return TENON_OK;
}

void tn_take_back_run(tenon_context *context) {
  for (tn_kv_cache *cache = context->kv_caches; cache < end_of_caches(context); cache++) {
    tn_bound_input *past = past_of(cache);
    bool has_room = tn_is_kept_in_place(cache) && cache->is_held;
    for (int axis = 0; has_room && axis < past->rank; axis++)
      has_room = axis == cache->record->axis ? past->extents[axis] <= cache->shape[axis]
                                             : past->extents[axis] == cache->shape[axis];
    if (!has_room) continue;
    tn_settle_kv_cache(cache, past->extents[cache->record->axis]);
    past->is_bound = false;
  }
}
