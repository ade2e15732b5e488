// codegen/artifact/symbols.c: just enough ELF for perf to name and annotate kernels.
//
// An address is a file offset. The images lie side by side, so one section spans them all.
#include <string.h>

#include "codegen/artifact/artifact.h"
#include "codegen/artifact/elf.h"

_Static_assert(sizeof(Elf64_Ehdr) + sizeof(Elf64_Phdr) <= TN_HEADER_OFFSET, "the headers must fit");

static Elf64_Shdr text_section(const tn_artifact *artifact) {
  int last = artifact->variant_count - 1;
  uint64_t start = artifact->image_offsets[0];
  return (Elf64_Shdr){
      .sh_type = SHT_PROGBITS,
      .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
      .sh_addr = start,
      .sh_offset = start,
      .sh_size = artifact->image_offsets[last] + artifact->variants[last].image.size - start};
}

void tn_artifact_name_kernels(const tn_artifact *artifact, tn_elf_tables *tables, int section) {
  for (int v = 0; v < artifact->variant_count; v++) {
    const tn_variant *variant = &artifact->variants[v];
    for (int k = 0; k < variant->program->kernels.count; k++) {
      const char *name = variant->program->kernels.items[k]->name;
      if (artifact->variant_count > 1)
        name = tn_arena_format(tables->arena, "%s.%s", name, tn_target_name(variant->target));
      tn_elf_add_symbol(
          tables, name,
          (Elf64_Sym){.st_info = ELF64_ST_INFO(STB_LOCAL, STT_FUNC),
                      .st_shndx = (Elf64_Section)section,
                      .st_value = artifact->image_offsets[v] + variant->image.kernel_offsets[k],
                      .st_size = variant->image.kernel_sizes[k]});
    }
  }
}

tn_text tn_artifact_describe(tn_artifact *artifact, uint64_t offset) {
  Elf64_Shdr text = text_section(artifact);
  tn_elf_tables tables = tn_elf_begin(artifact->head.arena);
  tn_artifact_name_kernels(artifact, &tables, tn_elf_add_section(&tables, ".text", text));

  Elf64_Ehdr header = tn_elf_header(&tables, ET_DYN, artifact->variants->target, offset);
  header.e_phoff = sizeof header;
  header.e_phentsize = sizeof(Elf64_Phdr);
  header.e_phnum = 1;
  Elf64_Phdr segment = {
      .p_type = PT_LOAD,
      .p_flags = PF_R | PF_X,
      .p_offset = text.sh_offset,
      .p_vaddr = text.sh_addr,
      .p_filesz = text.sh_size,
      .p_memsz = text.sh_size,
      .p_align = TN_PAGE_SIZE,
  };
  memcpy(artifact->head.bytes, &header, sizeof header);
  memcpy(artifact->head.bytes + sizeof header, &segment, sizeof segment);
  return tn_elf_finish(&tables, offset);
}
