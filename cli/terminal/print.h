// cli/terminal/print.h: what the commands show on a terminal.
#ifndef TENON_CLI_TERMINAL_PRINT_H
#define TENON_CLI_TERMINAL_PRINT_H

#include <stdio.h>

#include "base/values/datum.h"
#include "base/values/strings.h"

// Text that may come from a user's file, with its control characters as \xNN.
void tn_print_name(FILE *stream, const char *name);
void tn_print_lines(FILE *stream, const char *text);  // Keeps line breaks and tabs.
// Likewise, but escapes byte by byte, so that text IR parses to the same strings.
void tn_print_listing(const char *text);

void tn_print_type(const char *name, const tn_datum *datum);  // x: float32[2, 3]
void tn_print_first_values(const tn_datum *datum, const tn_strings *strings);

#endif
