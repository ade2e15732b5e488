// codegen/bytecode/print.c: a listing of the bytecode, with constants shown as their values.
#include <inttypes.h>

#include "base/text/utf8.h"
#include "codegen/bytecode/program.h"

static const struct {
  const char *name;
  const char *operands;
} opcodes[TN_VM_OPCODE_COUNT] = {
#define TN_OPCODE(id, name, operands) {name, operands},
    TN_OPCODES(TN_OPCODE)
#undef TN_OPCODE
};

typedef struct printer {
  tn_text *text;
  const tn_program *program;
  const tn_constant_record **constants;  // By register.
} printer;

static void print_register(const printer *p, tn_register number) {
  const tn_constant_record *constant = p->constants[number];
  if (constant) {
    tn_text_printf(p->text, "%s%" PRId64, constant->is_weight ? "weights+" : "", constant->value);
  } else {
    tn_text_printf(p->text, "r%" PRIu32, number);
  }
}

// It holds a model's names, and nothing reads a listing back.
static void print_string(const printer *p, uint32_t offset) {
  tn_text quoted = {.arena = p->program->arena};
  tn_text_quote(&quoted, p->program->strings.bytes + offset);
  tn_text_printf(p->text, "%s", tn_printable(quoted.arena, tn_text_string(&quoted), ""));
}

static void print_site(const printer *p, const tn_site_record *site) {
  tn_text_printf(p->text, "%s for ", p->program->strings.bytes + site->name);
  print_string(p, site->nodes);
}

static void print_operand(const printer *p, char kind, uint32_t operand) {
  switch (kind) {
    case 'b': tn_text_printf(p->text, "block%" PRIu32, operand); break;
    case 'j': tn_text_printf(p->text, "@%" PRIu32, operand); break;
    case 'c':
    case 'i':
    case 'o':
    case 'a': tn_text_printf(p->text, "#%" PRIu32, operand); break;
    case 's': print_string(p, operand); break;
    case 't': tn_text_printf(p->text, "%s", tn_dtype_name(operand)); break;
    case 'k':
    case 'x':
    case 'u': print_site(p, &p->program->sites.items[operand].record); break;
    default: print_register(p, operand); break;
  }
}

void tn_program_print(tn_text *text, const tn_program *program) {
  printer p = {.text = text, .program = program};
  p.constants =
      TN_NEW_ARRAY(program->arena, const tn_constant_record *, program->frame.register_count);
  for (int k = 0; k < program->constants.count; k++)
    p.constants[program->constants.items[k].target] = &program->constants.items[k];

  const uint32_t *words = program->bytecode.items;
  for (int at = 0; at < program->bytecode.count;) {
    uint32_t opcode = tn_word_opcode(words[at]), count = tn_word_operand_count(words[at]);
    tn_text_printf(text, "%6d  %s", at++, opcodes[opcode].name);
    const char *kind = opcodes[opcode].operands;
    for (uint32_t k = 0; k < count; k++) {
      tn_text_append(text, k ? ", " : " ", k ? 2 : 1);
      print_operand(&p, *kind, words[at++]);
      if (*kind != '*') kind++;
    }
    tn_text_append(text, "\n", 1);
  }
}
