// check/diagnose/text_model.h: text IR in the place of an ONNX model, for pairing and reducing.
//
// Its nodes are those of the main region. A value goes by the name of its port, else by its ONNX
// name, else as the text spells it.
#ifndef TENON_CHECK_DIAGNOSE_TEXT_MODEL_H
#define TENON_CHECK_DIAGNOSE_TEXT_MODEL_H

#include "frontend/edit/draft.h"
#include "frontend/import.h"

typedef struct tn_text_model {
  const tn_graph *graph;         // Every value but the constants is an output, after its own.
  tn_draft_graph outline;        // Names and operators, without types or attributes.
  tn_node_list nodes;            // For each of the outline's.
  const char *const *spellings;  // By value id, as is
  const char **names;
} tn_text_model;

bool tn_is_text_ir(const char *path);
const tn_text_model *tn_read_text_model(tn_arena *arena, const char *path,
                                        const tn_import_options *options);
// Whether the name is just a number of the text's, which says nothing about another text.
bool tn_is_numbered(const tn_text_model *model, const char *name);

// Writes the nodes that are `kept`, as tn_extract_subgraph() describes. It need not be valid.
void tn_write_text_part(tn_arena *arena, const tn_text_model *model, const bool *kept,
                        const char *only_output, const char *path);

#endif
