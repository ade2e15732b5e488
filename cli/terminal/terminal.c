#include "cli/terminal/terminal.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/terminal/print.h"

bool tn_is_terminal(FILE *stream) {
  const char *kind = getenv("TERM");
  return isatty(fileno(stream)) && !(kind && strcmp(kind, "dumb") == 0);
}

void tn_print_styled(FILE *stream, tn_style style, const char *text) {
  static const char *const codes[] = {
      [TN_STYLE_HEADING] = "1",  [TN_STYLE_ASIDE] = "2",  [TN_STYLE_GOOD] = "1;32",
      [TN_STYLE_DOUBT] = "1;33", [TN_STYLE_BAD] = "1;31",
  };
  const char *forbidden = getenv("NO_COLOR");
  bool coloured = style != TN_STYLE_PLAIN && !(forbidden && *forbidden) && tn_is_terminal(stream);
  if (coloured) fprintf(stream, "\033[%sm", codes[style]);
  tn_print_name(stream, text);
  if (coloured) fputs("\033[0m", stream);
}

void tn_print_heading(const char *title) {
  printf("\n");
  tn_print_styled(stdout, TN_STYLE_HEADING, title);
  printf("\n");
}

void tn_print_notice(const char *kind, const char *text) {
  fputs("tenon: ", stderr);
  tn_print_styled(stderr, TN_STYLE_DOUBT, kind);
  fputs(": ", stderr);
  tn_print_name(stderr, text);
  fputc('\n', stderr);
}
