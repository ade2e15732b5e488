#include "cli/help/help.h"

#include <string.h>

#include "cli/terminal/terminal.h"

enum { WIDTH = 80, HELP_COLUMN = 24 };

void tn_print_overview(FILE *stream) {
  fprintf(stream, "Tenon compiles ONNX models to native code.\n\nusage: tenon COMMAND ...\n\n");
  for (int k = 0; k < tn_all_commands.count; k++) {
    const tn_command *command = &tn_all_commands.items[k];
    fprintf(stream, "  ");
    tn_print_styled(stream, TN_STYLE_HEADING, command->name);
    fprintf(stream, "%*s%s\n", 9 - (int)strlen(command->name), "", command->summary);
  }
  fprintf(stream,
          "\n'tenon COMMAND --help' has a command's options and examples. 'tenon --version'\n"
          "prints the version, '--man' a man page, and '--completion' a script for bash.\n");
}

// The cursor is at `indent` already.
static void print_wrapped(const char *text, int indent) {
  for (int column = indent; *text;) {
    int length = (int)strcspn(text, " ");
    if (column > indent && column + 1 + length > WIDTH) column = printf("\n%*s", indent, "") - 1;
    column += printf("%s%.*s", column > indent ? " " : "", length, text);
    text += length + (text[length] == ' ');
  }
  printf("\n");
}

void tn_print_command_help(const tn_command *command) {
  printf("usage: tenon %s %s%s[options]\n\n%s\n\n", command->name, command->operands,
         *command->operands ? " " : "", command->summary);
  print_wrapped(command->details, 0);
  tn_print_heading("Options");
  for (const tn_flag *f = NULL; (f = tn_next_flag(command, f));) {
    int width = printf("  %s%s%s", f->name, f->value ? " " : "", f->value ? f->value : "");
    bool fits = width + 2 <= HELP_COLUMN;
    printf("%s%*s", fits ? "" : "\n", fits ? HELP_COLUMN - width : HELP_COLUMN, "");
    print_wrapped(f->help, HELP_COLUMN);
  }
  tn_print_heading("Examples");
  for (int k = 0; k < TN_COUNT_OF(command->examples) && command->examples[k].words; k++) {
    printf("  tenon %s %s\n      ", command->name, command->examples[k].words);
    tn_print_styled(stdout, TN_STYLE_ASIDE, command->examples[k].purpose);
    printf("\n");
  }
}
