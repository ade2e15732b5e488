// codegen/artifact/object.c: the object file, which needs no relocation.
//
//   ELF header | .tenon: the artifact, then its size | ELF's tables
#include "codegen/artifact/object.h"

#include <inttypes.h>

// The section lies between a program's code and its data, and x86-64 code reaches only 2 GiB.
static const uint64_t largest_artifact = UINT64_C(3) << 29;

typedef struct object {
  const tn_artifact *artifact;
  Elf64_Ehdr header;
  uint64_t size_offset;  // In the section.
  tn_text tables;
} object;

// Hidden, or a program that took these from a shared library would get a copy that cannot run.
static void add_global(tn_elf_tables *tables, const char *name, int section, uint64_t offset,
                       uint64_t size) {
  tn_elf_add_symbol(tables, name,
                    (Elf64_Sym){.st_info = ELF64_ST_INFO(STB_GLOBAL, STT_OBJECT),
                                .st_other = STV_HIDDEN,
                                .st_shndx = (Elf64_Section)section,
                                .st_value = offset,
                                .st_size = size});
}

static object lay_out(const tn_artifact *artifact, const char *name) {
  tn_arena *arena = artifact->head.arena;
  object o = {artifact, .size_offset = artifact->size + (-artifact->size % sizeof(uint64_t))};
  Elf64_Shdr contents = {.sh_type = SHT_PROGBITS,
                         .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
                         .sh_offset = TN_PAGE_SIZE,
                         .sh_size = o.size_offset + sizeof(uint64_t),
                         .sh_addralign = TN_PAGE_SIZE};
  tn_elf_tables tables = tn_elf_begin(arena);
  // Not in .text, where the weights would put the program's functions out of each other's reach.
  int section = tn_elf_add_section(&tables, ".tenon", contents);
  // Without this one, linkers make the stack executable.
  tn_elf_add_section(&tables, ".note.GNU-stack", (Elf64_Shdr){.sh_type = SHT_PROGBITS});
  tn_artifact_name_kernels(artifact, &tables, section);
  add_global(&tables, tn_arena_format(arena, "%s_artifact", name), section, 0, artifact->size);
  add_global(&tables, tn_arena_format(arena, "%s_artifact_size", name), section, o.size_offset,
             sizeof(uint64_t));

  uint64_t end = contents.sh_offset + contents.sh_size;
  o.header = tn_elf_header(&tables, ET_REL, artifact->variants->target, end);
  o.tables = tn_elf_finish(&tables, end);
  return o;
}

static void write_object(const void *subject, tn_sink *sink, void *state) {
  const object *o = subject;
  sink(state, &o->header, sizeof o->header);
  tn_write_zeros(sink, state, TN_PAGE_SIZE - sizeof o->header);
  tn_artifact_write(o->artifact, sink, state);
  tn_write_zeros(sink, state, o->size_offset - o->artifact->size);
  sink(state, &o->artifact->size, sizeof(uint64_t));
  sink(state, o->tables.bytes, o->tables.size);
}

void tn_object_save(const tn_artifact *artifact, const char *name, const char *path) {
  tn_arena *arena = artifact->head.arena;
  if (artifact->size > largest_artifact)
    tn_raise(tn_arena_diag(arena), TN_UNSUPPORTED,
             "%" PRIu64 " bytes are too many to link into a program; ship a .tenon file instead",
             artifact->size);
  object o = lay_out(artifact, name);
  tn_save(arena, path, write_object, &o);
}
