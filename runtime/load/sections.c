// runtime/load/sections.c: the artifact's container: its header, checksums and choice of target.
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "runtime/load/hash_avx2.h"
#include "runtime/model.h"

enum { TABLE_OFFSET = TN_HEADER_OFFSET + sizeof(tn_file_header) };

typedef struct container {
  tn_source *source;
  tn_cpu_features cpu;
  const tn_section *sections;
  uint32_t count;
  uint32_t target;
} container;

#ifdef __x86_64__
#define BELOW_ALL_TARGETS "below x86-64-v2, the lowest target"
#else
#define BELOW_ALL_TARGETS "neither x86-64 nor aarch64"
#endif

// Of the bytes from `start` to `end`, which it fetches.
static tenon_status hash(const container *file, size_t start, size_t end, uint64_t *checksum,
                         tenon_error *error) {
  enum { PIECE = 256 << 10 };  // It fits L2 beside the bytes that it is copied from.
  XXH3_state_t state;
  XXH3_INITSTATE(&state);
  XXH3_64bits_reset(&state);
  for (size_t at = start; at < end; at += PIECE) {
    size_t size = end - at < PIECE ? end - at : PIECE;
    TN_CHECK(tn_source_fetch(file->source, at + size, error));
    if (file->cpu & TN_CPU_X86_64_V3) {
      tn_hash_update_avx2(&state, file->source->bytes + at, size);
    } else {
      XXH3_64bits_update(&state, file->source->bytes + at, size);
    }
  }
  *checksum = XXH3_64bits_digest(&state);
  return TENON_OK;
}

static tenon_status read_table(container *file, tenon_error *error) {
  size_t size = file->source->size;
  tn_file_header header = {0};
  TN_CHECK(tn_source_fetch(file->source, size < TABLE_OFFSET ? size : TABLE_OFFSET, error));
  if (size >= TABLE_OFFSET) memcpy(&header, file->source->bytes + TN_HEADER_OFFSET, sizeof header);
  if (memcmp(header.magic, TN_MAGIC, sizeof header.magic) != 0)
    return TN_FAIL(error, TENON_BAD_ARTIFACT, "not a compiled model; `tenon compile` makes one");
  if (header.version > TN_FORMAT_VERSION)
    return TN_FAIL(error, TENON_UNSUPPORTED,
                   "format version %" PRIu32 " is newer than this runtime's %d; upgrade Tenon",
                   header.version, TN_FORMAT_VERSION);
  if (header.file_size != size)
    return TN_FAIL(error, TENON_BAD_ARTIFACT,
                   "the compiled model is %s: it has %zu bytes, and should have %" PRIu64,
                   size < header.file_size ? "truncated" : "too long", size, header.file_size);

  uint64_t checksum;
  uint64_t end = TABLE_OFFSET + ((uint64_t)header.section_count * sizeof(tn_section));
  if (end + sizeof checksum > size) return TN_FAIL_DAMAGED(error, "its header is wrong");
  TN_CHECK(tn_source_fetch(file->source, end + sizeof checksum, error));
  TN_CHECK(hash(file, 0, end, &checksum, error));
  if (memcmp(&checksum, file->source->bytes + end, sizeof checksum) != 0)
    return TN_FAIL_DAMAGED(error, "the checksum of its header is wrong");
  file->sections = (const tn_section *)(file->source->bytes + TABLE_OFFSET);
  file->count = header.section_count;
  return TENON_OK;
}

static tenon_status check_sections(const container *file, uint32_t flags, tenon_error *error) {
  size_t size = file->source->size;
  bool skips_weights = flags & TENON_ASSUME_INTACT && !(flags & TENON_VERIFY_WEIGHTS);
  for (uint32_t k = 0; k < file->count; k++) {
    const tn_section *section = &file->sections[k];
    if (section->offset % TN_ALIGNMENT || section->offset > size ||
        section->size > size - section->offset)
      return TN_FAIL_DAMAGED(error, "a section is out of place");
    bool is_weights = section->tag == TN_SECTION_WEIGHTS;
    if (is_weights && skips_weights) continue;
    uint64_t checksum;
    TN_CHECK(hash(file, section->offset, section->offset + section->size, &checksum, error));
    if (checksum != section->checksum)
      return TN_FAIL_DAMAGED(error, is_weights ? "the checksum of its weights is wrong"
                                               : "the checksum of a section is wrong");
  }
  return TENON_OK;
}

static tenon_status refuse_cpu(const container *file, tn_target_id cpu, tenon_error *error) {
  char offered[160] = "";
  for (uint32_t k = 0; k < file->count; k++) {
    if (file->sections[k].tag != TN_SECTION_IMAGE) continue;
    size_t length = strlen(offered);
    snprintf(offered + length, sizeof offered - length, "%s%s", length ? ", " : "",
             tn_target_name(file->sections[k].target));
  }
  if (!*offered) return TN_FAIL_DAMAGED(error, "it has no code");
  if (cpu == TN_TARGET_ANY)
    return TN_FAIL(error, TENON_UNSUPPORTED,
                   "the model was compiled for %s, and this CPU is " BELOW_ALL_TARGETS, offered);
  return TN_FAIL(
      error, TENON_UNSUPPORTED,
      "the model was compiled for %s, which this CPU does not run; add %s to its --target", offered,
      tn_target_name(cpu));
}

static tenon_status choose_target(container *file, uint32_t flags, tenon_error *error) {
  tn_cpu_features cpu = file->cpu;
  for (uint32_t k = 0; k < file->count; k++) {
    const tn_section *section = &file->sections[k];
    if (section->tag != TN_SECTION_IMAGE) continue;
    tn_cpu_features needed = tn_target_features(section->target);
    if (needed & cpu & TN_CPU_AMX && !tn_claim_amx()) cpu &= ~(tn_cpu_features)TN_CPU_AMX;
    if (tn_target_runs_on(section->target, cpu) && needed > tn_target_features(file->target))
      file->target = section->target;
  }
  for (uint32_t k = 0; flags & TN_ONLY_TO_READ && !file->target && k < file->count; k++)
    if (file->sections[k].tag == TN_SECTION_IMAGE) file->target = file->sections[k].target;
  return file->target == TN_TARGET_ANY ? refuse_cpu(file, tn_best_target(cpu), error) : TENON_OK;
}

// NULL unless the section is there and holds a whole number of items.
static const void *find(const container *file, tn_section_tag tag, size_t item_size,
                        size_t *count) {
  for (uint32_t k = 0; k < file->count; k++) {
    const tn_section *section = &file->sections[k];
    if (section->tag != tag) continue;
    if (section->target != TN_TARGET_ANY && section->target != file->target) continue;
    *count = section->size / item_size;
    return section->size % item_size ? NULL : file->source->bytes + section->offset;
  }
  return NULL;
}

#define FIND(file, tag, view) ((view).items = find(file, tag, sizeof *(view).items, &(view).count))

bool tn_read_program(const tenon_model *model, int number, tenon_model *program) {
  const tn_file_header *header = (const tn_file_header *)(model->source.bytes + TN_HEADER_OFFSET);
  container file = {(tn_source *)&model->source, .sections = (const tn_section *)(header + 1),
                    .count = header->section_count,
                    .target = tn_program_target(model->target, number)};
  FIND(&file, TN_SECTION_ASSUMPTIONS, program->assumptions);
  if (!program->assumptions.items) program->assumptions.count = 0;
  if (!program->assumptions.items && number) return false;
  return FIND(&file, TN_SECTION_STRINGS, program->strings) &&
         FIND(&file, TN_SECTION_INPUTS, program->inputs) &&
         FIND(&file, TN_SECTION_OUTPUTS, program->outputs) &&
         FIND(&file, TN_SECTION_FRAME, program->frame) &&
         FIND(&file, TN_SECTION_CONSTANTS, program->constants) &&
         FIND(&file, TN_SECTION_SITES, program->sites) &&
         FIND(&file, TN_SECTION_BYTECODE, program->bytecode);
}

tenon_status tn_read_sections(tenon_model *model, uint32_t flags, tenon_error *error) {
  container file = {.source = &model->source, .cpu = tn_this_cpu()};
  TN_CHECK(read_table(&file, error));
  TN_CHECK(check_sections(&file, flags, error));
  TN_CHECK(tn_source_fetch(file.source, file.source->size, error));
  TN_CHECK(choose_target(&file, flags, error));
  model->target = file.target;
  model->cpu = tn_target_features(file.target) & file.cpu;
  FIND(&file, TN_SECTION_SHADOWS, model->shadow_section);
  FIND(&file, TN_SECTION_KV_CACHES, model->kv_caches);
  if (!model->kv_caches.items) model->kv_caches.count = 0;
  FIND(&file, TN_SECTION_TRAITS, model->traits);
  if (!model->traits.count) model->traits.items = NULL;
  bool complete = tn_read_program(model, 0, model) &&
                  FIND(&file, TN_SECTION_METADATA, model->metadata) &&
                  FIND(&file, TN_SECTION_TEXTS, model->text_section) &&
                  FIND(&file, TN_SECTION_WEIGHTS, model->weights) &&
                  FIND(&file, TN_SECTION_IMAGE, model->image);
  return complete ? TENON_OK : TN_FAIL_DAMAGED(error, "a section is missing or cut short");
}

const char *tenon_model_target(const tenon_model *model) {
  return model ? tn_target_name(model->target) : NULL;
}
