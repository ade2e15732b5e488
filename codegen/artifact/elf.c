// The tables are written as one run of bytes: section headers, symbols, names.
#include "codegen/artifact/elf.h"

#include <string.h>

enum { SYMBOLS = 1, NAMES };  // The sections that every file has.

static Elf64_Word add_name(tn_elf_tables *tables, const char *name) {
  Elf64_Word offset = (Elf64_Word)tables->names.size;
  tn_text_append(&tables->names, name, strlen(name) + 1);
  return offset;
}

int tn_elf_add_section(tn_elf_tables *tables, const char *name, Elf64_Shdr section) {
  section.sh_name = add_name(tables, name);
  TN_PUSH(tables->arena, tables->sections, section);
  return tables->sections.count - 1;
}

void tn_elf_add_symbol(tn_elf_tables *tables, const char *name, Elf64_Sym symbol) {
  symbol.st_name = add_name(tables, name);
  TN_PUSH(tables->arena, tables->symbols, symbol);
  if (ELF64_ST_BIND(symbol.st_info) == STB_LOCAL) tables->sections.items[SYMBOLS].sh_info++;
}

tn_elf_tables tn_elf_begin(tn_arena *arena) {
  tn_elf_tables tables = {.arena = arena, .names.arena = arena};
  tn_elf_add_section(&tables, "", (Elf64_Shdr){0});
  tn_elf_add_section(&tables, ".symtab",
                     (Elf64_Shdr){.sh_type = SHT_SYMTAB,
                                  .sh_link = NAMES,
                                  .sh_addralign = _Alignof(Elf64_Sym),
                                  .sh_entsize = sizeof(Elf64_Sym)});
  tn_elf_add_section(&tables, ".strtab", (Elf64_Shdr){.sh_type = SHT_STRTAB, .sh_addralign = 1});
  TN_PUSH(arena, tables.symbols, (Elf64_Sym){0});
  tables.sections.items[SYMBOLS].sh_info = 1;  // The number of local symbols.
  return tables;
}

Elf64_Ehdr tn_elf_header(const tn_elf_tables *tables, Elf64_Half type, tn_target_id target,
                         uint64_t offset) {
  return (Elf64_Ehdr){
      .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
      .e_type = type,
      .e_machine = tn_target_is_x86(target) ? EM_X86_64 : EM_AARCH64,
      .e_version = EV_CURRENT,
      .e_shoff = offset,
      .e_ehsize = sizeof(Elf64_Ehdr),
      .e_shentsize = sizeof(Elf64_Shdr),
      .e_shnum = (Elf64_Half)tables->sections.count,
      .e_shstrndx = NAMES,
  };
}

tn_text tn_elf_finish(tn_elf_tables *tables, uint64_t offset) {
  size_t headers_size = (size_t)tables->sections.count * sizeof(Elf64_Shdr);
  Elf64_Shdr *symbols = &tables->sections.items[SYMBOLS], *names = &tables->sections.items[NAMES];
  symbols->sh_offset = offset + headers_size;
  symbols->sh_size = (size_t)tables->symbols.count * sizeof(Elf64_Sym);
  names->sh_offset = symbols->sh_offset + symbols->sh_size;
  names->sh_size = tables->names.size;

  tn_text bytes = {.arena = tables->arena};
  tn_text_append(&bytes, tables->sections.items, headers_size);
  tn_text_append(&bytes, tables->symbols.items, symbols->sh_size);
  tn_text_append(&bytes, tables->names.bytes, names->sh_size);
  return bytes;
}
