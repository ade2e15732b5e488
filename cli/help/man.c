// cli/help/man.c: the man page, in roff.
#include "cli/help/help.h"
#include "runtime/tenon.h"

static void put(const char *before, const char *text, const char *after) {
  printf("%s\\&", before);  // So that a leading point starts no request.
  for (; *text; text++) {
    switch (*text) {
      case '-': printf("\\-"); break;
      case '\'': printf("\\(aq"); break;
      case '\\': printf("\\e"); break;
      default: putchar(*text);
    }
  }
  printf("%s", after);
}

static void put_command(const tn_command *command) {
  printf(".SS tenon %s\n", command->name);
  put("", command->summary, "\n");
  put("", command->details, "\n");
  for (const tn_flag *f = NULL; (f = tn_next_flag(command, f));) {
    put(".TP\n\\fB", f->name, "\\fR");
    if (f->value) put(" \\fI", f->value, "\\fR");
    put("\n", f->help, "\n");
  }
}

static void put_examples(const tn_command *command) {
  for (int k = 0; k < TN_COUNT_OF(command->examples) && command->examples[k].words; k++) {
    printf(".TP\n\\fBtenon %s ", command->name);
    put("", command->examples[k].words, "\\fR\n");
    put("", command->examples[k].purpose, "\n");
  }
}

void tn_print_man_page(void) {
  const tn_command *first = tn_all_commands.items, *end = first + tn_all_commands.count;
  printf(".TH TENON 1 \"\" \"Tenon %s\"\n.nh\n.ad l\n", TENON_VERSION);
  printf(".SH NAME\ntenon \\- compile ONNX models to native code\n.SH SYNOPSIS\n.nf\n");
  for (const tn_command *command = first; command < end; command++) {
    printf("\\fBtenon %s\\fR ", command->name);
    put("", command->operands, *command->operands ? " [options]\n" : "[options]\n");
  }
  printf(
      "\\fBtenon\\fR \\-\\-help | \\-\\-version | \\-\\-man | \\-\\-completion\n.fi\n"
      ".SH DESCRIPTION\n"
      "Tenon compiles an ONNX model ahead of time, once for every input shape.\n"
      "A small C library runs the result.\n"
      "A .tenon file is native code: trust it as you would a shared library.\n"
      ".SH COMMANDS\n");
  for (const tn_command *command = first; command < end; command++) put_command(command);
  printf(".SH EXAMPLES\n");
  for (const tn_command *command = first; command < end; command++) put_examples(command);
  printf(
      ".SH EXIT STATUS\n"
      ".TP\n0\nSuccess.\n"
      ".TP\n1\nA check found a mismatch.\n"
      ".TP\n2\nThe input or the call is refused; standard error says why.\n"
      ".TP\n3\nA fault in Tenon itself.\n"
      ".TP\n4\nA check could judge nothing; standard error says why.\n"
      ".SH ENVIRONMENT\n"
      ".TP\n.B NO_COLOR\nUnless it is empty, nothing is coloured.\n"
      ".TP\n.B TMPDIR\nWhere temporary files go.\n"
      ".SH SEE ALSO\n"
      "The manual, in share/doc/tenon/docs.\n");
}
