// ir/graph/precision.h: what --precision asks for.
#ifndef TENON_IR_GRAPH_PRECISION_H
#define TENON_IR_GRAPH_PRECISION_H

#include "ir/graph/graph.h"

typedef enum tn_precision {
  TN_AS_WRITTEN,
  TN_IN_BF16,
  TN_IN_INT8,
  TN_IN_INT4,
  TN_PRECISIONS
} tn_precision;

static inline const char *tn_precision_name(tn_precision precision) {
  return (const char *[]){"f32", "bf16", "int8", "int4"}[precision];
}

typedef struct tn_precision_options {
  tn_precision precision;
  tn_paths float_nodes;  // --keep-float: names of ONNX nodes, in which * stands for any text.
  bool is_for_part;      // Of a model, which need not have every such node.
} tn_precision_options;

enum { TN_QUANTIZED_BLOCK = 32 };

#endif
