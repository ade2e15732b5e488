// codegen/artifact/elf.h: writing ELF's tables of sections, symbols and names.
#ifndef TENON_CODEGEN_ELF_H
#define TENON_CODEGEN_ELF_H

#include <elf.h>

#include "base/text/text.h"
#include "runtime/abi.h"

typedef struct tn_elf_tables {
  tn_arena *arena;
  TN_LIST(Elf64_Shdr) sections;
  TN_LIST(Elf64_Sym) symbols;
  tn_text names;  // Of both.
} tn_elf_tables;

tn_elf_tables tn_elf_begin(tn_arena *arena);
// Returns the section's number.
int tn_elf_add_section(tn_elf_tables *tables, const char *name, Elf64_Shdr section);
// Local symbols must come first.
void tn_elf_add_symbol(tn_elf_tables *tables, const char *name, Elf64_Sym symbol);

// In both of these the tables are complete, and will lie at `offset`, a multiple of 8.
Elf64_Ehdr tn_elf_header(const tn_elf_tables *tables, Elf64_Half type, tn_target_id target,
                         uint64_t offset);
tn_text tn_elf_finish(tn_elf_tables *tables, uint64_t offset);

#endif
