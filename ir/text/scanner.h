// ir/text/scanner.h: reading the words, dimensions, types and elements of the text form.
//
// Whatever reads skips blanks and comments first. "Accept" reads only what is there, and says
// whether it was; the others raise TN_INVALID, with a line and a column.
#ifndef TENON_IR_TEXT_SCANNER_H
#define TENON_IR_TEXT_SCANNER_H

#include "ir/graph/graph.h"

typedef struct tn_scanner {
  tn_graph *graph;
  const char *source;  // Ends in its only NUL.
  const char *at;
  const char *token;      // The start of what was looked at last, for messages.
  const tn_type *walked;  // What the indices run over, or NULL where there are none.
  int depth;
  int operators;  // In the dimension being read.
  // What a name in a dimension stands for. With NULL, it is the graph's symbol.
  const tn_dim *(*find_symbol)(struct tn_scanner *s, const char *name);
  // Unless it is NULL, this is told what must hold for a dimension to have a value.
  void (*demand)(struct tn_scanner *s, const tn_dim *condition, const char *otherwise);
  const char *end;
} tn_scanner;

// Over a copy of the text, past any byte order mark. Call tn_scan_refuse_nul() before the rest.
tn_scanner tn_scanner_open(tn_graph *graph, const char *text, size_t size);
void tn_scan_refuse_nul(tn_scanner *s);
// "line 3, column 14"
const char *tn_scan_place(const tn_scanner *s, const char *place);

_Noreturn void tn_scan_fail(const tn_scanner *s, const char *format, ...) TN_PRINTF(2);
// The next character, which is not read.
char tn_scan_peek(tn_scanner *s);
// Whether the next token is on the line of the last.
bool tn_scan_on_same_line(tn_scanner *s);
// A sign, or a whole word.
bool tn_scan_accept(tn_scanner *s, const char *token);
void tn_scan_expect(tn_scanner *s, const char *token);
// After the opening bracket of a list with `count` items so far: whether another follows.
bool tn_scan_next_item(tn_scanner *s, int count, const char *close);
// Brackets and regions count against one limit.
void tn_scan_descend(tn_scanner *s);

// Strings are in the graph's arena. `what` is for the message.
const char *tn_scan_word(tn_scanner *s, const char *what);
const char *tn_scan_string(tn_scanner *s);
const char *tn_scan_symbol_name(tn_scanner *s);
int64_t tn_scan_integer(tn_scanner *s);

// A symbol that is new gets the default range.
const tn_dim *tn_scan_dim(tn_scanner *s);
// In brackets. "?" is NULL.
tn_dim_list tn_scan_dims(tn_scanner *s);
tn_dtype tn_scan_dtype(tn_scanner *s);
tn_type tn_scan_type(tn_scanner *s);
uint64_t tn_scan_element(tn_scanner *s, tn_dtype dtype);  // Its bits.
void *tn_scan_elements(tn_scanner *s, const tn_type *type);
// Moves past the colon before the types that say how to read the text up to it.
void tn_scan_skip_to_types(tn_scanner *s);

#endif
