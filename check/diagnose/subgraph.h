// check/diagnose/subgraph.h: an ONNX model with the type and the elements of every value in one
// run, so that any part of it can be cut out and run on just what it saw in the whole.
#ifndef TENON_CHECK_DIAGNOSE_SUBGRAPH_H
#define TENON_CHECK_DIAGNOSE_SUBGRAPH_H

#include "check/diagnose/text_model.h"
#include "check/examination.h"

typedef struct tn_recorded_value {
  int output;  // Of the problem's graph.
  const tn_value *value;
  const tn_tensor *tensor;  // NULL where the run ended before it.
} tn_recorded_value;

typedef struct tn_recorded_model {
  tn_draft draft;
  tn_map makers;
  tn_problem problem;         // Its graph has every value as an output.
  tn_map values;              // By name.
  tn_import_options import;   // What applies to any part of the model.
  const tn_text_model *text;  // Where it is text IR, whose draft cannot be written; else NULL.
} tn_recorded_model;

// For each input of `graph`, the problem's of that name, else its default, else the one in its
// place. NULL if one has none of these.
const tn_tensor *tn_inputs_for(tn_arena *arena, const tn_graph *graph, const tn_problem *problem);

// The model at `path`, whose problem is yet to get inputs, and which has no values so far.
tn_recorded_model tn_expose_model(tn_arena *arena, const char *path,
                                  const tn_import_options *options);
// Runs its problem, and fills in the values.
void tn_record_values(tn_arena *arena, tn_recorded_model *model);
// Both, on the inputs of a row.
tn_recorded_model tn_record_model(tn_examination *e, const char *path,
                                  const tn_import_options *options, int row);
// By position, the nodes that the value is computed from.
bool *tn_ancestors_of(tn_arena *arena, const tn_recorded_model *model, const char *name);

typedef struct tn_subgraph {
  tn_draft draft;
  const char *path;
  tn_problem problem;  // Without a graph if it is no valid model.
} tn_subgraph;

// A model of the nodes that are `kept`. What they read of the rest becomes an input, with its
// symbols, or a constant. Its outputs are `only_output`, or if that is NULL, all that none of them
// reads. It is written to `path`, and lives in `arena`.
tn_subgraph tn_extract_subgraph(tn_arena *arena, const tn_recorded_model *model, const bool *kept,
                                const char *only_output, const char *path);
// The subject of `e` on just that problem. The result lives in `arena`.
tn_examination *tn_examine_again(tn_arena *arena, const tn_examination *e,
                                 const tn_subgraph *subgraph);
// Whether the blamed level is wrong on it in the same way.
bool tn_is_still_wrong(const tn_examination *e, const tn_subgraph *subgraph);

#endif
