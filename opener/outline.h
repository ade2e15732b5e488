// opener/outline.h: the little that a host must know of an ONNX file without starting the compiler.
#ifndef TENON_OPENER_OUTLINE_H
#define TENON_OPENER_OUTLINE_H

#include <stdint.h>

#include "base/arena.h"

// No string here is NULL. One that the file lacks is empty.
typedef struct tn_declared_axis {
  const char *name;
  const char *denotation;
  int64_t size;  // -1 unless it is fixed.
} tn_declared_axis;

typedef struct tn_declared_port {
  const char *name;
  bool has_shape;  // Of the tensor, which may be optional or the element of a sequence.
  TN_LIST(tn_declared_axis) axes;
} tn_declared_port;

typedef TN_LIST(tn_declared_port) tn_declared_ports;

typedef enum tn_model_text {
  TN_PRODUCER_NAME,
  TN_MODEL_DOMAIN,
  TN_MODEL_DESCRIPTION,
  TN_GRAPH_NAME,
  TN_GRAPH_DESCRIPTION,
  TN_MODEL_TEXT_COUNT
} tn_model_text;

typedef struct tn_outline {
  bool is_compiled;  // It is a .tenon file, which has none of the rest.
  bool is_whole;     // Otherwise it is for the compiler to say what is wrong.
  const char *texts[TN_MODEL_TEXT_COUNT];
  int64_t version;  // INT64_MAX where it has none, as ONNX Runtime reports it.
  tn_declared_ports inputs;
  tn_declared_ports outputs;
  TN_LIST(const char *) data_files;  // Each location of external data, once.
} tn_outline;

// Of the file at `path`, or of the bytes where that is NULL. It raises only for want of memory.
tn_outline tn_read_outline(tn_arena *arena, const char *path, const void *bytes, size_t size);

const tn_declared_port *tn_find_declared(const tn_declared_ports *ports, const char *name);
// Whether an input has an axis of that name.
bool tn_declares_dimension(const tn_outline *outline, const char *name);

#endif
