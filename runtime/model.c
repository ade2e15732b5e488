// runtime/model.c: opening a model: read it, verify it, and let its image run.
#include "runtime/model.h"

#include "runtime/internal.h"
#include "runtime/options.h"

static bool can_stand_in(const tenon_model *other, const tenon_model *model) {
  if (other->inputs.count != model->inputs.count || other->outputs.count != model->outputs.count)
    return false;
  for (size_t k = 0; k < model->kv_caches.count; k++) {
    const tn_kv_cache_record *cache = &model->kv_caches.items[k];
    uint32_t rank = model->inputs.items[cache->input].rank;
    if (other->inputs.items[cache->input].rank != rank ||
        other->outputs.items[cache->output].rank != rank)
      return false;
  }
  return tn_ports_are_akin(other->inputs.items, model->inputs.items, model->inputs.count) &&
         tn_ports_are_akin(other->outputs.items, model->outputs.items, model->outputs.count);
}

static tenon_status add_program(tenon_model *model, int number, tenon_error *error) {
  tenon_model *other = &model->others[number - 1];
  *other = (tenon_model){.allocator = model->allocator,
                         .kv_caches = model->kv_caches,
                         .weights = model->weights,
                         .image = model->image,
                         .first_register = model->demands.register_count,
                         .first_site = model->site_count};
  tn_read_program(model, number, other);
  TN_CHECK(tn_verify_model(other, error));
  if (!can_stand_in(other, model) ||
      __builtin_add_overflow(other->first_register, other->frame.items->register_count,
                             &model->demands.register_count))
    return TN_FAIL_DAMAGED(error, "a specialization has another signature");
  tn_add_demands(&model->demands, other->frame.items);
  model->site_count += other->sites.count;
  if (other->most_operands > model->most_operands) model->most_operands = other->most_operands;
  model->draws_numbers |= other->draws_numbers;
  model->follows_data |= other->follows_data;
  return TENON_OK;
}

static tenon_status open_programs(tenon_model *model, tenon_error *error) {
  model->demands = *model->frame.items;
  model->site_count = model->sites.count;
  int count = 1;
  while (count < TN_MAX_PROGRAMS && tn_read_program(model, count, &(tenon_model){0})) count++;
  model->program_count = count;
  if (count == 1) return TENON_OK;
  model->others = tn_allocate(&model->allocator, (size_t)count - 1, sizeof *model->others);
  if (!model->others) return TN_FAIL_NO_MEMORY(error);
  for (int number = 1; number < count; number++) TN_CHECK(add_program(model, number, error));
  return TENON_OK;
}

// `whole` is the model's source, or that of which a shadow's is a part.
static tenon_status prepare(tenon_model *model, const tn_source *whole, uint32_t flags,
                            tenon_error *error) {
  model->texts.allocator = &model->allocator;
  TN_CHECK(tn_verify_model(model, error));
  TN_CHECK(tn_read_signature(model, error));
  TN_CHECK(open_programs(model, error));
  if (flags & (TENON_CODE_IS_EXECUTABLE | TN_ONLY_TO_READ) || !model->image.count) return TENON_OK;
  return tn_source_map_code(whole, &model->image.items, model->image.count, &model->code, error);
}

static bool ports_agree(const tn_port_record *a, const tn_port_record *b, size_t count) {
  for (size_t k = 0; k < count; k++)
    if (a[k].dtype != b[k].dtype || a[k].rank != b[k].rank) return false;
  return true;
}

static tenon_status open_shadows(tenon_model *model, uint32_t flags, tenon_error *error) {
  enum { HEADER_END = TN_HEADER_OFFSET + sizeof(tn_file_header) };
  for (size_t at = 0; at < model->shadow_section.count; at += -at % TN_ALIGNMENT) {
    const char *bytes = model->shadow_section.items + at;
    size_t left = model->shadow_section.count - at;
    const tn_file_header *header = (const tn_file_header *)(bytes + TN_HEADER_OFFSET);
    if (model->shadow_count == TN_MAX_SHADOWS || left < HEADER_END || header->file_size > left)
      return TN_FAIL_DAMAGED(error, "a lower level's program is out of place");
    tenon_model *shadow = tn_allocate(&model->allocator, 1, sizeof *shadow);
    if (!shadow) return TN_FAIL_NO_MEMORY(error);
    shadow->allocator = model->allocator;
    model->shadows[model->shadow_count++] = shadow;
    shadow->source = (tn_source){.bytes = bytes, .size = header->file_size};
    TN_CHECK(tn_read_sections(shadow, flags, error));
    shadow->weights = model->weights;
    TN_CHECK(prepare(shadow, &model->source, flags, error));
    if (shadow->inputs.count != model->inputs.count ||
        shadow->outputs.count != model->outputs.count ||
        !ports_agree(shadow->inputs.items, model->inputs.items, model->inputs.count) ||
        !ports_agree(shadow->outputs.items, model->outputs.items, model->outputs.count))
      return TN_FAIL_DAMAGED(error, "a lower level's program has another signature");
    at += header->file_size;
  }
  return TENON_OK;
}

// From `path`, or from `bytes` where that is NULL.
static tenon_status load(tenon_model *model, const char *path, const void *bytes, size_t size,
                         uint32_t flags, tenon_error *error) {
  bool is_misaligned = size && (uintptr_t)bytes % TN_ALIGNMENT;
  if (flags & TENON_CODE_IS_EXECUTABLE && (path || is_misaligned))
    return TN_FAIL(error, TENON_INVALID_ARGUMENT,
                   "only bytes in memory, at a multiple of 64, can run in place");
  bool in_place = flags & (TENON_ASSUME_INTACT | TENON_CODE_IS_EXECUTABLE);
  TN_CHECK(path ? tn_source_from_file(&model->source, path, in_place, error)
                : tn_source_from_memory(&model->source, bytes, size, in_place, error));
  TN_CHECK(tn_read_sections(model, flags, error));
  TN_CHECK(prepare(model, &model->source, flags, error));
  TN_CHECK(open_shadows(model, flags, error));
  tn_source_finish(&model->source);
  return TENON_OK;
}

static tenon_status open_model(const char *path, const void *bytes, size_t size,
                               const tenon_model_options *given, uint32_t more_flags,
                               tenon_model **model, tenon_error *error) {
  if (model) *model = NULL;
  if (!model || (!path && !bytes))
    return TN_FAIL(error, TENON_INVALID_ARGUMENT, "cannot open a model: an argument is NULL");
  tenon_model_options options = {0};
  tn_allocator allocator = {0};
  TN_CHECK(tn_read_options(given, &options, sizeof options, error));
  TN_CHECK(tn_read_allocator(options.allocator, &allocator, error));
  if (options.flags &
      ~(uint64_t)(TENON_VERIFY_WEIGHTS | TENON_CODE_IS_EXECUTABLE | TENON_ASSUME_INTACT))
    return TN_FAIL(error, TENON_INVALID_ARGUMENT, "unknown flags 0x%llx",
                   (unsigned long long)options.flags);
  tenon_model *opened = tn_allocate(&allocator, 1, sizeof *opened);
  if (!opened) return TN_FAIL_NO_MEMORY(error);
  opened->allocator = allocator;
  tenon_status status =
      load(opened, path, bytes, size, (uint32_t)options.flags | more_flags, error);
  if (status != TENON_OK) {
    if (path) tn_explain_within(error, path);
    tenon_model_close(opened);
    return status;
  }
  *model = opened;
  return TENON_OK;
}

tenon_status tenon_model_open(const char *path, const tenon_model_options *options,
                              tenon_model **model, tenon_error *error) {
  return open_model(path, NULL, 0, options, 0, model, error);
}

tenon_status tn_model_open_to_read(const char *path, tenon_model **model, tenon_error *error) {
  return open_model(path, NULL, 0, NULL, TN_ONLY_TO_READ, model, error);
}

tenon_status tenon_model_open_memory(const void *bytes, size_t size,
                                     const tenon_model_options *options, tenon_model **model,
                                     tenon_error *error) {
  return open_model(NULL, bytes, size, options, 0, model, error);
}

const void *tn_model_bytes(const tenon_model *model, size_t *size) {
  *size = model->source.size;
  return model->source.bytes;
}

void tenon_model_close(tenon_model *model) {
  if (!model) return;
  for (int k = 0; k < model->shadow_count; k++) tenon_model_close(model->shadows[k]);
  tn_unmap(model->code);
  tn_source_release(&model->source);
  tn_release(&model->allocator, model->ports);
  tn_release(&model->allocator, model->others);
  tn_strings_release(&model->texts);
  tn_release(&model->allocator, model);
}
