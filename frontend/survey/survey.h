// frontend/survey/survey.h: what an ONNX file says of itself, even with unsupported operators.
#ifndef TENON_FRONTEND_SURVEY_SURVEY_H
#define TENON_FRONTEND_SURVEY_SURVEY_H

#include "ir/graph/graph.h"

typedef struct tn_missing_operator {
  const char *name;    // After its domain, unless that is ONNX's own.
  const char *reason;  // Where Tenon has it in another opset, else NULL.
  const char *first_node;
  int64_t count;
} tn_missing_operator;

typedef struct tn_census {
  int64_t node_count;
  int64_t expanded_count;  // With each function counted wherever it is called.
  TN_LIST(tn_missing_operator *) missing;
} tn_census;

typedef struct tn_declared_port {
  const char *name;
  tn_dtype dtype;                  // TN_NO_DTYPE unless it is a tensor of a type that Tenon has.
  int rank;                        // -1 where none is stated.
  int64_t sizes[TN_MAX_RANK];      // Negative where symbolic,
  const char *names[TN_MAX_RANK];  // and then this is the name, or "?".
} tn_declared_port;

typedef TN_LIST(tn_declared_port) tn_declared_ports;

typedef struct tn_opset_import {
  const char *domain;
  int64_t version;
} tn_opset_import;

typedef struct tn_survey {
  int64_t ir_version;
  const char *producer;  // With its version; may be empty.
  TN_LIST(tn_opset_import) opsets;
  tn_census census;
  tn_declared_ports inputs;  // Without those that have an initializer.
  tn_declared_ports outputs;
} tn_survey;

// `declarations` are the files of --operators. The result lives in `arena`. Raises, with the path.
tn_survey tn_survey_onnx(tn_arena *arena, const char *path, tn_paths declarations);

#endif
