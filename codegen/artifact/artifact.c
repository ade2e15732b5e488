// codegen/artifact/artifact.c: laying out the sections that runtime/abi.h describes.
#include "codegen/artifact/artifact.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
  SHARED_TAGS = 4,  // The weights, the symbols, the shadows and the summary.
  TARGETED_TAGS = TN_SECTION_TAG_END - 1 - SHARED_TAGS,
  PROGRAM_TAGS = 8,  // Those that add_program() adds.
};

typedef struct layout {
  tn_text *file;
  uint32_t target;  // Of the sections being added.
  TN_LIST(tn_section) sections;
} layout;

void tn_write_zeros(tn_sink *sink, void *state, uint64_t size) {
  static const char zeros[TN_PAGE_SIZE];
  while (size) {
    size_t piece = size < sizeof zeros ? size : sizeof zeros;
    sink(state, zeros, piece);
    size -= piece;
  }
}

static void write_weights(const tn_program *program, tn_sink *sink, void *state) {
  uint64_t written = 0;
  for (int k = 0; !program->is_shadow && k < program->store->weights.count; k++) {
    const tn_weight *weight = program->store->weights.items[k];
    tn_write_zeros(sink, state, weight->offset - written);
    if (weight->data) {
      sink(state, weight->data, weight->size);
    } else {
      tn_write_zeros(sink, state, weight->size);
    }
    written = weight->offset + weight->size;
  }
}

static void append_to_text(void *text, const void *bytes, size_t size) {
  tn_text_append(text, bytes, size);
}

static void add_to_hash(void *hash, const void *bytes, size_t size) {
  XXH3_64bits_update(hash, bytes, size);
}

// Pads the file to where the section begins.
static uint64_t begin_section(layout *l, tn_section_tag tag) {
  size_t unit = tag == TN_SECTION_IMAGE || tag == TN_SECTION_WEIGHTS ? TN_PAGE_SIZE : TN_ALIGNMENT;
  tn_write_zeros(append_to_text, l->file, (unit - (l->file->size % unit)) % unit);
  return l->file->size;
}

// Another target's section with the same tag and content, or NULL.
static const tn_section *find_equal(const layout *l, const tn_section *section, const void *bytes) {
  for (int k = 0; section->size && k < l->sections.count; k++) {
    const tn_section *other = &l->sections.items[k];
    if (other->tag == section->tag && other->size == section->size &&
        memcmp(l->file->bytes + other->offset, bytes, section->size) == 0)
      return other;
  }
  return NULL;
}

// Returns its offset.
static uint64_t add_section(layout *l, tn_section_tag tag, const void *bytes, size_t size) {
  tn_section section = {.tag = tag, .target = l->target, .size = size};
  const tn_section *equal = find_equal(l, &section, bytes);
  section.offset = equal ? equal->offset : begin_section(l, tag);
  if (!equal) tn_text_append(l->file, bytes, size);
  section.checksum = XXH3_64bits(l->file->bytes + section.offset, size);
  TN_PUSH(l->file->arena, l->sections, section);
  return section.offset;
}

#define ADD_LIST(l, tag, list) \
  add_section(l, tag, (list).items, (size_t)(list).count * sizeof *(list).items)

static void add_sites(layout *l, const tn_program *program, const tn_image *image) {
  TN_LIST(tn_site_record) records = {0};
  for (int k = 0; k < program->sites.count; k++) {
    tn_site site = program->sites.items[k];
    if (site.kernel >= 0) site.record.entry = image->kernel_offsets[site.kernel];
    TN_PUSH(program->arena, records, site.record);
  }
  ADD_LIST(l, TN_SECTION_SITES, records);
}

static void add_program(layout *l, const tn_program *program, const tn_image *image) {
  add_section(l, TN_SECTION_STRINGS, program->strings.bytes, program->strings.size);
  ADD_LIST(l, TN_SECTION_INPUTS, program->inputs);
  ADD_LIST(l, TN_SECTION_OUTPUTS, program->outputs);
  add_section(l, TN_SECTION_FRAME, &program->frame, sizeof program->frame);
  ADD_LIST(l, TN_SECTION_CONSTANTS, program->constants);
  add_sites(l, program, image);
  ADD_LIST(l, TN_SECTION_BYTECODE, program->bytecode);
  ADD_LIST(l, TN_SECTION_ASSUMPTIONS, program->assumptions);
}

static void add_variant(layout *l, const tn_variant *variant) {
  const tn_program *first = variant->program;
  l->target = variant->target;
  add_program(l, first, &variant->image);
  ADD_LIST(l, TN_SECTION_METADATA, first->metadata);
  add_section(l, TN_SECTION_TEXTS, first->texts.bytes, first->texts.size);
  ADD_LIST(l, TN_SECTION_KV_CACHES, first->caches);
  add_section(l, TN_SECTION_TRAITS, &first->traits, sizeof first->traits);
  for (int k = 0; k < first->others.count; k++) {
    l->target = tn_program_target(variant->target, k + 1);
    add_program(l, first->others.items[k], &variant->image);
  }
}

static void add_variants(layout *l, tn_artifact *artifact) {
  const tn_variant *variants = artifact->variants;
  for (int v = 0; v < artifact->variant_count; v++) add_variant(l, &variants[v]);
  for (int v = 0; v < artifact->variant_count; v++) {
    l->target = variants[v].target;
    artifact->image_offsets[v] =
        add_section(l, TN_SECTION_IMAGE, variants[v].image.bytes, variants[v].image.size);
  }
  l->target = TN_TARGET_ANY;
}

// The weights come last, so the file's head can be gathered without them.
static uint64_t add_weights(layout *l, const tn_program *program) {
  XXH3_state_t hash;
  XXH3_INITSTATE(&hash);
  XXH3_64bits_reset(&hash);
  write_weights(program, add_to_hash, &hash);
  tn_section section = {.tag = TN_SECTION_WEIGHTS,
                        .offset = begin_section(l, TN_SECTION_WEIGHTS),
                        .size = program->is_shadow ? 0 : program->store->bytes,
                        .checksum = XXH3_64bits_digest(&hash)};
  TN_PUSH(l->file->arena, l->sections, section);
  return section.offset + section.size;
}

static size_t table_end(int section_count) {
  return TN_HEADER_OFFSET + sizeof(tn_file_header) + ((size_t)section_count * sizeof(tn_section));
}

static void seal(layout *l, uint64_t size) {
  tn_file_header header = {.version = TN_FORMAT_VERSION,
                           .section_count = (uint32_t)l->sections.count,
                           .file_size = size};
  memcpy(header.magic, TN_MAGIC, sizeof header.magic);
  char *bytes = l->file->bytes;
  size_t start = table_end(0), end = table_end(l->sections.count);
  memcpy(bytes + TN_HEADER_OFFSET, &header, sizeof header);
  memcpy(bytes + start, l->sections.items, end - start);
  uint64_t checksum = XXH3_64bits(bytes, end);
  memcpy(bytes + end, &checksum, sizeof checksum);
}

tn_artifact tn_artifact_build(const tn_variant *variants, int count) {
  const tn_program *first = variants->program;
  tn_arena *arena = first->arena;
  tn_artifact artifact = {.head.arena = arena,
                          .variants = tn_arena_copy(arena, variants, count * sizeof *variants),
                          .variant_count = count,
                          .image_offsets = TN_NEW_ARRAY(arena, uint64_t, count)};
  layout l = {.file = &artifact.head};
  int section_count = SHARED_TAGS;
  for (int v = 0; v < count; v++)
    section_count += TARGETED_TAGS + (variants[v].program->others.count * PROGRAM_TAGS);
  tn_write_zeros(append_to_text, l.file, table_end(section_count) + sizeof(uint64_t));
  add_variants(&l, &artifact);
  tn_text symbols = tn_artifact_describe(&artifact, begin_section(&l, TN_SECTION_SYMBOLS));
  add_section(&l, TN_SECTION_SYMBOLS, symbols.bytes, symbols.size);
  add_section(&l, TN_SECTION_SHADOWS, first->shadows.bytes, first->shadows.size);
  add_section(&l, TN_SECTION_SUMMARY, first->summary, first->summary ? strlen(first->summary) : 0);
  artifact.size = add_weights(&l, first);
  seal(&l, artifact.size);
  return artifact;
}

void tn_artifact_write(const tn_artifact *artifact, tn_sink *sink, void *state) {
  sink(state, artifact->head.bytes, artifact->head.size);
  write_weights(artifact->variants->program, sink, state);
}
