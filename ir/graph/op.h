// ir/graph/op.h: the primitives and their attributes, as tables.
#ifndef TENON_IR_GRAPH_OP_H
#define TENON_IR_GRAPH_OP_H

#include "base/builtin.h"
#include "base/values/dtype.h"
#include "ir/dim/dim.h"
#include "ir/graph/extern.h"

// One cache line of float32. Every target's tile is a whole number of panels wide.
enum { TN_PANEL_WIDTH = 16 };
// A lane of a dot-product instruction, which takes several narrow terms of one column.
enum { TN_LANE_BYTES = 4 };

typedef enum tn_op {
  TN_OP_NONE,
#define TN_OP(id, ...) TN_OP_##id,
#include "ir/graph/ops.def"
#undef TN_OP
  TN_OP_COUNT
} tn_op;

// The sections of ops.def.
typedef enum tn_op_kind {
  TN_SOURCE,
  TN_ELEMENTWISE,
  TN_MOVEMENT,
  TN_FOLD,
  TN_PRODUCT,
  TN_UPDATE,
  TN_TRANSFORM,
  TN_KERNEL,
  TN_CONTROL,
} tn_op_kind;

typedef struct tn_op_info {
  const char *name;
  tn_op_kind kind;
  int inputs;
  bool variadic;
  unsigned dtypes;
  unsigned attributes;
  int regions;
  int cost;  // Roughly, vector instructions an element.
  bool commutative;
  bool compares;  // The result is bool.
  bool converts;  // The result's element type is free.
} tn_op_info;

extern const tn_op_info tn_ops[TN_OP_COUNT];

// Bit k stands for axis k.
typedef uint32_t tn_axes;

static inline bool tn_axes_has(tn_axes axes, int axis) {
  return (axes >> axis) & 1;
}
// The axes from `first` up to, and without, `end`.
static inline tn_axes tn_axes_between(int first, int end) {
  return (1U << end) - (1U << first);
}

typedef struct tn_attributes {
#define TN_ATTRIBUTE(id, field, text, type, kind) type field;
#include "ir/graph/attributes.def"
#undef TN_ATTRIBUTE
} tn_attributes;

typedef enum tn_attribute {
#define TN_ATTRIBUTE(id, ...) TN_FIELD_##id,
#include "ir/graph/attributes.def"
#undef TN_ATTRIBUTE
  TN_FIELD_COUNT
} tn_attribute;

#define TN_HAS(id) (1U << TN_FIELD_##id)
_Static_assert(TN_FIELD_COUNT <= 32, "a set of attributes is one unsigned");

typedef enum tn_attribute_kind {
  TN_ATTRIBUTE_ELEMENTS,
  TN_ATTRIBUTE_DIMS,
  TN_ATTRIBUTE_OP,
  TN_ATTRIBUTE_INT,
  TN_ATTRIBUTE_AXES,
  TN_ATTRIBUTE_FLAG,
  TN_ATTRIBUTE_BUILTIN,
  TN_ATTRIBUTE_CALL,
} tn_attribute_kind;

typedef struct tn_attribute_info {
  const char *name;
  tn_attribute_kind kind;
  size_t offset;  // In tn_attributes.
  size_t size;
} tn_attribute_info;

extern const tn_attribute_info tn_attribute_fields[TN_FIELD_COUNT];

// Whether the field holds anything but its default.
static inline bool tn_attribute_is_set(const tn_attributes *attributes,
                                       const tn_attribute_info *info) {
  const char *field = (const char *)attributes + info->offset;
  if (info->kind == TN_ATTRIBUTE_DIMS) return ((const tn_dim_list *)field)->count != 0;
  for (size_t k = 0; k < info->size; k++)
    if (field[k]) return true;
  return false;
}

// Writes the identity of the fold `combine` as one element of `dtype`.
void tn_op_identity(tn_op combine, tn_dtype dtype, void *element);

#endif
