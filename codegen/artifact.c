// codegen/artifact.c: laying out the sections that runtime/abi.h describes.
#include "codegen/artifact.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { SECTION_COUNT = TN_SECTION_TAG_END - 1 };  // One with each tag.

// What follows the ELF headers.
typedef struct table {
  tn_file_header header;
  tn_section sections[SECTION_COUNT];
} table;

typedef struct layout {
  tn_text file;
  tn_target_id target;
  table table;
} layout;

static void write_zeros(tn_sink *sink, void *state, uint64_t size) {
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
    write_zeros(sink, state, weight->offset - written);
    if (weight->data) {
      sink(state, weight->data, weight->size);
    } else {
      write_zeros(sink, state, weight->size);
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
static tn_section *begin_section(layout *l, tn_section_tag tag) {
  size_t unit = tag == TN_SECTION_IMAGE || tag == TN_SECTION_WEIGHTS ? TN_PAGE_SIZE : TN_ALIGNMENT;
  write_zeros(append_to_text, &l->file, (unit - (l->file.size % unit)) % unit);
  tn_section *section = &l->table.sections[tag - 1];
  bool is_targeted = tag >= TN_SECTION_FRAME && tag <= TN_SECTION_SYMBOLS;
  *section = (tn_section){
      .tag = tag, .target = is_targeted ? l->target : TN_TARGET_ANY, .offset = l->file.size};
  return section;
}

static const tn_section *add_section(layout *l, tn_section_tag tag, const void *bytes,
                                     size_t size) {
  tn_section *section = begin_section(l, tag);
  tn_text_append(&l->file, bytes, size);
  section->size = size;
  section->checksum = XXH3_64bits(l->file.bytes + section->offset, size);
  return section;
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

static void add_code(layout *l, const tn_program *program, const tn_image *image,
                     const tn_section *strings) {
  const tn_section *code = add_section(l, TN_SECTION_IMAGE, image->bytes, image->size);
  uint64_t offset = begin_section(l, TN_SECTION_SYMBOLS)->offset;
  tn_text tables = tn_elf_tables(program, image, offset, code->offset, strings->offset);
  const tn_section *symbols = add_section(l, TN_SECTION_SYMBOLS, tables.bytes, tables.size);
  tn_elf_headers(l->file.bytes, code, symbols);
}

// The weights come last, so the file's head can be gathered without them.
static uint64_t add_weights(layout *l, const tn_program *program) {
  XXH3_state_t hash;
  XXH3_INITSTATE(&hash);
  XXH3_64bits_reset(&hash);
  write_weights(program, add_to_hash, &hash);
  tn_section *section = begin_section(l, TN_SECTION_WEIGHTS);
  section->size = program->is_shadow ? 0 : program->store->bytes;
  section->checksum = XXH3_64bits_digest(&hash);
  return section->offset + section->size;
}

static void seal(layout *l, uint64_t size) {
  tn_file_header *header = &l->table.header;
  *header = (tn_file_header){
      .version = TN_FORMAT_VERSION, .section_count = SECTION_COUNT, .file_size = size};
  memcpy(header->magic, TN_MAGIC, sizeof header->magic);
  memcpy(l->file.bytes + TN_HEADER_OFFSET, &l->table, sizeof l->table);
  uint64_t checksum = XXH3_64bits(l->file.bytes, TN_HEADER_OFFSET + sizeof l->table);
  memcpy(l->file.bytes + TN_HEADER_OFFSET + sizeof l->table, &checksum, sizeof checksum);
}

tn_artifact tn_artifact_build(const tn_program *program, const tn_image *image,
                              tn_target_id target) {
  layout l = {.file.arena = program->arena, .target = target};
  write_zeros(append_to_text, &l.file, TN_HEADER_OFFSET + sizeof l.table + sizeof(uint64_t));
  const tn_section *strings =
      add_section(&l, TN_SECTION_STRINGS, program->strings.bytes, program->strings.size);
  ADD_LIST(&l, TN_SECTION_INPUTS, program->inputs);
  ADD_LIST(&l, TN_SECTION_OUTPUTS, program->outputs);
  ADD_LIST(&l, TN_SECTION_METADATA, program->metadata);
  add_section(&l, TN_SECTION_TEXTS, program->texts.bytes, program->texts.size);
  add_section(&l, TN_SECTION_FRAME, &program->frame, sizeof program->frame);
  ADD_LIST(&l, TN_SECTION_CONSTANTS, program->constants);
  add_sites(&l, program, image);
  ADD_LIST(&l, TN_SECTION_BYTECODE, program->bytecode);
  add_code(&l, program, image, strings);
  add_section(&l, TN_SECTION_SHADOWS, program->shadows.bytes, program->shadows.size);
  uint64_t size = add_weights(&l, program);
  seal(&l, size);
  return (tn_artifact){.head = l.file, .program = program, .size = size};
}

void tn_artifact_write(const tn_artifact *artifact, tn_sink *sink, void *state) {
  sink(state, artifact->head.bytes, artifact->head.size);
  write_weights(artifact->program, sink, state);
}
