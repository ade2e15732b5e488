// cli/terminal/terminal.h: colour, where a stream is a terminal and NO_COLOR does not forbid it.
#ifndef TENON_CLI_TERMINAL_TERMINAL_H
#define TENON_CLI_TERMINAL_TERMINAL_H

#include <stdbool.h>
#include <stdio.h>

typedef enum tn_style {
  TN_STYLE_PLAIN,
  TN_STYLE_HEADING,
  TN_STYLE_ASIDE,
  TN_STYLE_GOOD,
  TN_STYLE_DOUBT,
  TN_STYLE_BAD,
} tn_style;

// One that takes escape sequences.
bool tn_is_terminal(FILE *stream);
// As tn_print_name() does, so `text` may come from a user's file.
void tn_print_styled(FILE *stream, tn_style style, const char *text);
// On standard output, after an empty line.
void tn_print_heading(const char *title);
// A line on standard error about something that did not stop the command.
void tn_print_notice(const char *kind, const char *text);

#endif
