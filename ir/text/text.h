// ir/text/text.h: the graph IR as text; docs/ir.md has the grammar.
#ifndef TENON_IR_TEXT_TEXT_H
#define TENON_IR_TEXT_TEXT_H

#include "ir/graph/graph.h"

typedef struct tn_print_options {
  bool elide_weights;  // For reading only: such text does not parse.
  bool bare;           // No ONNX names, origins or metadata, so that structure can be compared.
  bool by_id;  // Values keep their numbers from pass to pass, so that lines can be compared.
  const char *const *spellings;  // NULL, or by id what each value is called after its %.
} tn_print_options;

void tn_graph_print(tn_text *text, const tn_graph *graph, const tn_print_options *options);
// For reading. `spellings` may be NULL.
void tn_node_print(tn_text *text, const tn_graph *graph, const tn_node *node,
                   const char *const *spellings);

// Builds a verified graph in `arena`. Raises TN_INVALID, with a line and a column.
tn_graph *tn_graph_parse(tn_arena *arena, const char *source, size_t size);
// Also tells what the text calls each value, by id.
tn_graph *tn_graph_parse_spelled(tn_arena *arena, const char *source, size_t size,
                                 const char *const **spellings);
// Replaces the graph's main region, ports and metadata by those of a text that was printed from it
// `by_id`, and then edited. Symbols and strings stay, and so does the id of each value that is
// still called by it. A failure leaves the graph half read.
void tn_graph_reparse(tn_graph *graph, const char *source, size_t size);
// Before a parsed graph is compiled: adds the guards that its nodes rely on and that it lacks.
void tn_graph_complete_guards(tn_graph *graph);

#endif
