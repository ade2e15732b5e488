#include "codegen/llvm/link.h"

#include <elf.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { IMAGE_ALIGNMENT = 64 };

typedef struct linker {
  tn_text *image;
  const char *object;  // Of unknown alignment, so its records are copied out.
  const char *name;
  const tn_linked_function *functions;  // Of all objects.
  int function_count;
  Elf64_Ehdr header;
  Elf64_Shdr *sections;  // Once placed, sh_addr is a section's offset in the image.
  const Elf64_Shdr *symbols;
} linker;

static _Noreturn void refuse(const linker *l, const char *problem, const char *subject) {
  tn_raise(tn_arena_diag(l->image->arena), TN_INTERNAL, "cannot link kernel %s: %s '%s'", l->name,
           problem, subject);
}

static const char *string_at(const linker *l, size_t table, size_t offset) {
  return l->object + l->sections[table].sh_offset + offset;
}

static const char *section_name(const linker *l, const Elf64_Shdr *section) {
  return string_at(l, l->header.e_shstrndx, section->sh_name);
}

static const char *symbol_name(const linker *l, const Elf64_Sym *symbol) {
  return string_at(l, l->symbols->sh_link, symbol->st_name);
}

static Elf64_Sym symbol_at(const linker *l, size_t index) {
  Elf64_Sym symbol;
  memcpy(&symbol, l->object + l->symbols->sh_offset + index * sizeof symbol, sizeof symbol);
  return symbol;
}

static size_t symbol_offset(const linker *l, const Elf64_Sym *symbol) {
  const char *name = symbol_name(l, symbol);
  if (!strncmp(name, TN_CALLEE_PREFIX, strlen(TN_CALLEE_PREFIX))) {
    long callee = strtol(name + strlen(TN_CALLEE_PREFIX), NULL, 10);
    if (callee < l->function_count) return l->functions[callee].offset;
  }
  if (symbol->st_shndx >= l->header.e_shnum ||
      !(l->sections[symbol->st_shndx].sh_flags & SHF_ALLOC))
    refuse(l, "it needs the undefined symbol", name);
  return l->sections[symbol->st_shndx].sh_addr + symbol->st_value;
}

static void place_section(const linker *l, Elf64_Shdr *section) {
  if (section->sh_type != SHT_PROGBITS || (section->sh_flags & SHF_WRITE))
    refuse(l, "it has data that is not constant in", section_name(l, section));
  // Constants wider than any register ask for more, but are read a register at a time.
  size_t alignment =
      section->sh_addralign < IMAGE_ALIGNMENT ? section->sh_addralign : IMAGE_ALIGNMENT;
  while (alignment > 1 && l->image->size % alignment != 0) tn_text_append(l->image, "", 1);
  section->sh_addr = l->image->size;
  tn_text_append(l->image, l->object + section->sh_offset, section->sh_size);
}

// These are the only steps that depend on the architecture.

static bool patch_x86_64(char *place, uint32_t type, int64_t distance) {
  if ((type != R_X86_64_PC32 && type != R_X86_64_PLT32) || distance != (int32_t)distance)
    return false;
  memcpy(place, &(int32_t){(int32_t)distance}, sizeof(int32_t));
  return true;
}

static void set_bits(char *place, uint32_t bits) {
  uint32_t instruction;
  memcpy(&instruction, place, sizeof instruction);
  instruction |= bits;
  memcpy(place, &instruction, sizeof instruction);
}

// ADR and a load of a literal both keep a distance's bits 2 to 20 in their bits 5 to 23. ADR has
// the lowest two as well.
static bool patch_aarch64(char *place, uint32_t type, int64_t distance) {
  enum { REACH = 1 << 20, WORDS_MASK = 0x7ffff, WORDS_SHIFT = 5, BYTES_SHIFT = 29 };
  uint32_t words = ((uint32_t)distance >> 2) & WORDS_MASK, bytes = (uint32_t)distance & 3;
  bool is_known = type == R_AARCH64_ADR_PREL_LO21 || (type == R_AARCH64_LD_PREL_LO19 && !bytes);
  if (!is_known || distance < -REACH || distance >= REACH) return false;
  set_bits(place, words << WORDS_SHIFT | bytes << BYTES_SHIFT);
  return true;
}

// BL keeps bits 2 to 27 in its lowest.
static bool patch_aarch64_call(char *place, int64_t distance) {
  enum { REACH = 1 << 27, WORDS_MASK = 0x3ffffff };
  if (distance < -REACH || distance >= REACH) return false;
  set_bits(place, ((uint32_t)distance >> 2) & WORDS_MASK);
  return true;
}

static bool patch(const linker *l, size_t place, uint32_t type, int64_t distance) {
  char *bytes = l->image->bytes + place;
  if (l->header.e_machine != EM_AARCH64) return patch_x86_64(bytes, type, distance);
  return type == R_AARCH64_CALL26 ? patch_aarch64_call(bytes, distance)
                                  : patch_aarch64(bytes, type, distance);
}

static void relocate(const linker *l, const Elf64_Shdr *relocations) {
  const Elf64_Shdr *section = &l->sections[relocations->sh_info];
  if (!(section->sh_flags & SHF_ALLOC)) return;
  for (size_t at = 0; at < relocations->sh_size; at += sizeof(Elf64_Rela)) {
    Elf64_Rela relocation;
    memcpy(&relocation, l->object + relocations->sh_offset + at, sizeof relocation);
    Elf64_Sym symbol = symbol_at(l, ELF64_R_SYM(relocation.r_info));
    size_t place = section->sh_addr + relocation.r_offset;
    int64_t distance = (int64_t)symbol_offset(l, &symbol) + relocation.r_addend - (int64_t)place;
    if (!patch(l, place, ELF64_R_TYPE(relocation.r_info), distance))
      refuse(l, "there is an unsupported relocation in", section_name(l, section));
  }
}

static tn_linked_function find_function(const linker *l) {
  for (size_t i = 0; i < l->symbols->sh_size / sizeof(Elf64_Sym); i++) {
    Elf64_Sym symbol = symbol_at(l, i);
    if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && strcmp(symbol_name(l, &symbol), l->name) == 0)
      return (tn_linked_function){symbol_offset(l, &symbol), symbol.st_size};
  }
  refuse(l, "the object lacks", l->name);
}

static void place_object(linker *l) {
  memcpy(&l->header, l->object, sizeof l->header);
  int count = l->header.e_shnum;
  l->sections =
      tn_arena_copy(l->image->arena, l->object + l->header.e_shoff, count * sizeof *l->sections);
  for (int i = 0; i < count; i++) {
    if (l->sections[i].sh_type == SHT_SYMTAB) l->symbols = &l->sections[i];
    if (l->sections[i].sh_flags & SHF_ALLOC) place_section(l, &l->sections[i]);
  }
  if (!l->symbols) refuse(l, "the object lacks", ".symtab");
}

void tn_link_objects(tn_text *image, const tn_object *objects, int count,
                     tn_linked_function *functions) {
  linker *placed = TN_NEW_ARRAY(image->arena, linker, count), *l = NULL;
  for (int k = 0; k < count; k++) {
    if (!l || l->object != objects[k].bytes) {
      l = l ? l + 1 : placed;
      *l = (linker){image, objects[k].bytes, objects[k].name, functions, .function_count = count};
      place_object(l);
    }
    l->name = objects[k].name;
    functions[k] = find_function(l);
  }
  for (; l && placed <= l; placed++)
    for (int i = 0; i < placed->header.e_shnum; i++)
      if (placed->sections[i].sh_type == SHT_RELA) relocate(placed, &placed->sections[i]);
}
