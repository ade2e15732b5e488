// runtime/memory/trim.c: giving back the memory that a context's recent runs have not needed.
#include "runtime/context.h"

// Growth and rounding can leave a block three times as large as was asked.
static bool is_oversized(size_t capacity, size_t asked) {
  return asked < capacity / 4;
}

static void count_block(tn_block *block, void *total) {
  if (!block->is_borrowed) *(size_t *)total += block->capacity;
}

// What a KV cache holds is state, and not workspace.
size_t tn_trimmable_bytes(tenon_context *context) {
  const tenon_model *model = context->model;
  size_t total = tn_strings_bytes(&context->strings);
  for (size_t k = 0; k < model->inputs.count; k++)
    total += tn_strings_bytes(&context->inputs[k].strings);
  tn_visit_blocks(context, count_block, &total);
  for (tn_kv_cache *cache = context->kv_caches; cache < context->kv_caches + model->kv_caches.count;
       cache++)
    if (cache->is_held) total -= tn_kv_cache_block(cache)->capacity;
  return total;
}

static void trim_block(tn_block *block, void *allocator) {
  if (!block->is_borrowed && is_oversized(block->capacity, block->most_asked))
    tn_block_release(allocator, block);
  block->most_asked = 0;
}

void tn_trim_context(tenon_context *context) {
  const tenon_model *model = context->model;
  tenon_unbind_all(context);
  context->has_outputs = false;

  // A fixed workspace goes or stays whole, with the blocks that are carved from it.
  size_t asked = (size_t)tn_workspace_bytes(context);
  if (is_oversized(context->fixed.capacity, asked)) tenon_context_release_workspace(context);
  context->fixed.most_asked = context->fixed.capacity;
  for (tn_kv_cache *cache = context->kv_caches; cache < context->kv_caches + model->kv_caches.count;
       cache++)
    if (cache->is_held) tn_kv_cache_block(cache)->most_asked = tn_kv_cache_block(cache)->capacity;
  tn_visit_blocks(context, trim_block, &context->allocator);

  for (size_t k = 0; k < model->inputs.count; k++) tn_strings_release(&context->inputs[k].strings);
  tn_strings_release(&context->strings);
}
