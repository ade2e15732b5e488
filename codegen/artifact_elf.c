// codegen/artifact_elf.c: just enough ELF for perf to name and annotate kernels.
//
// An address is a file offset, and names are in the artifact's own strings section.
#include <elf.h>
#include <string.h>

#include "codegen/artifact.h"

enum { NO_SECTION, TEXT, SYMBOLS, NAMES, SECTION_NAMES, SECTION_COUNT };

// The names of the sections above, each in a field of one width.
static const char section_names[SECTION_COUNT][16] = {"", ".text", ".symtab", ".strtab",
                                                      ".shstrtab"};

_Static_assert(sizeof(Elf64_Ehdr) + sizeof(Elf64_Phdr) <= TN_HEADER_OFFSET, "the headers must fit");

// The first is ELF's null symbol.
static Elf64_Sym *make_symbols(const tn_program *program, const tn_image *image,
                               uint64_t image_offset) {
  Elf64_Sym *symbols = TN_NEW_ARRAY(program->arena, Elf64_Sym, 1 + program->kernels.count);
  for (int k = 0; k < program->sites.count; k++) {
    const tn_site *site = &program->sites.items[k];
    if (site->kernel < 0) continue;
    symbols[1 + site->kernel] = (Elf64_Sym){
        .st_name = site->record.name,
        .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
        .st_shndx = TEXT,
        .st_value = image_offset + image->kernel_offsets[site->kernel],
        .st_size = image->kernel_sizes[site->kernel],
    };
  }
  return symbols;
}

tn_text tn_elf_tables(const tn_program *program, const tn_image *image, uint64_t offset,
                      uint64_t image_offset, uint64_t strings_offset) {
  size_t symbols_size = (size_t)(1 + program->kernels.count) * sizeof(Elf64_Sym);
  uint64_t symbols_offset = offset + (SECTION_COUNT * sizeof(Elf64_Shdr));
  Elf64_Shdr sections[SECTION_COUNT] = {
      [TEXT] = {.sh_type = SHT_PROGBITS,
                .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
                .sh_addr = image_offset,
                .sh_offset = image_offset,
                .sh_size = image->size},
      [SYMBOLS] = {.sh_type = SHT_SYMTAB,
                   .sh_offset = symbols_offset,
                   .sh_size = symbols_size,
                   .sh_link = NAMES,
                   .sh_info = 1,  // The first global symbol.
                   .sh_entsize = sizeof(Elf64_Sym)},
      [NAMES] = {.sh_type = SHT_STRTAB,
                 .sh_offset = strings_offset,
                 .sh_size = program->strings.size},
      [SECTION_NAMES] = {.sh_type = SHT_STRTAB,
                         .sh_offset = symbols_offset + symbols_size,
                         .sh_size = sizeof section_names},
  };
  for (uint32_t k = 0; k < SECTION_COUNT; k++) sections[k].sh_name = k * sizeof *section_names;

  tn_text tables = {.arena = program->arena};
  tn_text_append(&tables, sections, sizeof sections);
  tn_text_append(&tables, make_symbols(program, image, image_offset), symbols_size);
  tn_text_append(&tables, section_names, sizeof section_names);
  return tables;
}

void tn_elf_headers(char *file, const tn_section *image, const tn_section *symbols) {
  Elf64_Ehdr header = {
      .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
      .e_type = ET_DYN,
      .e_machine = EM_X86_64,
      .e_version = EV_CURRENT,
      .e_phoff = sizeof(Elf64_Ehdr),
      .e_shoff = symbols->offset,
      .e_ehsize = sizeof(Elf64_Ehdr),
      .e_phentsize = sizeof(Elf64_Phdr),
      .e_phnum = 1,
      .e_shentsize = sizeof(Elf64_Shdr),
      .e_shnum = SECTION_COUNT,
      .e_shstrndx = SECTION_NAMES,
  };
  Elf64_Phdr segment = {
      .p_type = PT_LOAD,
      .p_flags = PF_R | PF_X,
      .p_offset = image->offset,
      .p_vaddr = image->offset,
      .p_filesz = image->size,
      .p_memsz = image->size,
      .p_align = TN_PAGE_SIZE,
  };
  memcpy(file, &header, sizeof header);
  memcpy(file + sizeof header, &segment, sizeof segment);
}
