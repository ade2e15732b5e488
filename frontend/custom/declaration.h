// frontend/custom/declaration.h: a custom operator as a user's file declares it.
//
//   operator org.example.Axpy
//     input x: f32[n]
//     input y: f32[n]
//     attribute alpha: float = 1
//     output z: f32[n] = y
//     call cblas_saxpy(int n, float alpha, x, int 1, z, int 1)
//
// docs/custom-operators.md has the grammar. A formula is kept as its place in the text, and is
// read again for each node, with its names standing for that node's dimensions.
#ifndef TENON_FRONTEND_CUSTOM_DECLARATION_H
#define TENON_FRONTEND_CUSTOM_DECLARATION_H

#include "base/map.h"
#include "frontend/operator.h"

typedef enum tn_declared_kind {
  TN_DECLARED_INPUT,
  TN_DECLARED_OUTPUT,
  TN_DECLARED_TENSOR_ATTRIBUTE,
  TN_DECLARED_STRING_ATTRIBUTE,
  TN_DECLARED_FLOAT_ATTRIBUTE,
  TN_DECLARED_INT_ATTRIBUTE,  // From here on, a term may stand in a formula.
  TN_DECLARED_EXTENT,
  TN_DECLARED_AXES,  // Any number of axes; in a formula, the product of their extents.
} tn_declared_kind;

typedef struct tn_declared_axis {
  const char *formula;                  // Or NULL, and then it is
  const struct tn_declared_term *term;  // an extent that this axis gives its value, or axes.
} tn_declared_axis;

// Anything that a declaration gives a name.
typedef struct tn_declared_term {
  tn_declared_kind kind;
  const char *name;
  int number;    // Among all the terms.
  int position;  // Among the inputs, or the outputs.

  // Of a tensor:
  tn_dtype dtype;
  TN_LIST(tn_declared_axis) axes;
  bool has_any_rank;  // One of `axes` is a TN_DECLARED_AXES.
  const char *type_text;
  const struct tn_declared_term *start;  // The input that an output starts as, or NULL.

  bool has_default;
  int64_t default_int;
  double default_float;
  const char *default_string;
} tn_declared_term;

typedef struct tn_declared_argument {
  tn_dtype dtype;  // Of a number; none for a tensor or a string.
  bool by_address;
  // One of these:
  const tn_declared_term *term;
  const char *formula;
  const char *string;
  uint64_t bits;  // Of a float.
} tn_declared_argument;

typedef struct tn_requirement {
  const char *formula;
  const char *text;
} tn_requirement;

typedef struct tn_declaration {
  tn_onnx_op row;     // First, so that a node's row leads here.
  const char *place;  // "blas.ops:3"
  TN_LIST(tn_declared_term *) terms;
  tn_map terms_by_name;
  TN_LIST(tn_requirement) requirements;

  const char *function;
  TN_LIST(tn_declared_argument) arguments;
  tn_returning returning;
  const tn_declared_term *returned;
} tn_declaration;

typedef TN_LIST(tn_declaration *) tn_declarations;

// Appends the file's declarations, whose rows have no function yet. Raises TN_IO_ERROR, or
// TN_INVALID with the file, the line, the column and the cause.
void tn_read_declarations(tn_arena *arena, const char *path, tn_declarations *declarations);

#endif
