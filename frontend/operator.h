// frontend/operator.h: all that is needed to spell an ONNX operator in primitives.
//
// An operator is a row in a family's table under frontend/ops/, and a function:
//
//   static tn_value *import_softsign(tn_builder *b, tn_onnx_node *node) {
//     tn_value *x = tn_input(node, 0);
//     return tn_div(b, x, tn_add(b, tn_scalar_like(b, x, 1), tn_abs(b, x)));
//   }
//   {"Softsign", .since = 1, .inputs = {1, 1}, .widens = true, .import = import_softsign},
//
// What the row states is checked before the function runs. A failure is raised, usually with
// tn_refuse() or tn_unsupported(), and the importer puts the file and the node before it.
#ifndef TENON_FRONTEND_OPERATOR_H
#define TENON_FRONTEND_OPERATOR_H

#include <limits.h>

#include "frontend/file/wire.h"
#include "ir/analysis/known.h"

typedef struct tn_onnx_node tn_onnx_node;

enum { TN_VARIADIC = INT_MAX };
enum { TN_LIKELY_RANK = 6 };  // The highest that is compiled before an input shows it.

// A family's table ends with {0} and is listed in frontend/ops/families.def.
typedef struct tn_onnx_op {
  const char *name;
  const char *domain;  // NULL for ONNX's own.
  int since;           // The first opset. The row holds until a later one of the same name.
  struct {
    int required;  // So many leading ones cannot be left out.
    int most;
  } inputs;
  const char *attributes;  // Separated by spaces. Any other is refused.
  // float16 and bfloat16 inputs arrive as float32, and float32 outputs get the type that the
  // first input had. An operator that is discontinuous also belongs in
  // frontend/import/half_rounding.c.
  bool widens;
  // Returns the first output, or NULL after setting it like the others. Only If has no function.
  tn_value *(*import)(tn_builder *b, tn_onnx_node *node);
  int variant;       // For a function that serves several rows.
  const char *note;  // Limits that a user should know of, as a sentence.
} tn_onnx_op;

struct tn_onnx_node {
  const tn_onnx_op *op;
  int opset;  // Of the operator's domain.
  int input_count;
  int output_count;
  // The rest is for the importer, and for operators that hold subgraphs.
  const TnPb__Node *proto;
  struct tn_scope *scope;
};

// For what is valid ONNX, but beyond Tenon. What is invalid gets tn_refuse().
_Noreturn void tn_unsupported(tn_builder *b, const char *format, ...) TN_PRINTF(2);

// ---- Inputs and outputs

bool tn_has_input(const tn_onnx_node *node, int k);
tn_value *tn_input(tn_onnx_node *node, int k);
tn_value *tn_optional_input(tn_onnx_node *node, int k);  // NULL where it is left out.
// Requires a rank in [lowest, highest].
tn_value *tn_ranked_input(tn_onnx_node *node, int k, int lowest, int highest);
// Requires one element, and gives it rank 0.
tn_value *tn_scalar_input(tn_onnx_node *node, int k);

bool tn_wants_output(const tn_onnx_node *node, int k);
// Does nothing for an output that is not wanted.
void tn_set_output(tn_onnx_node *node, int k, tn_value *value);
// For an output whose element type does not follow the first input's.
void tn_set_output_as(tn_onnx_node *node, int k, tn_value *value, tn_dtype dtype);

// A number for tn_random() that no other call has had.
int64_t tn_new_stream(tn_onnx_node *node);

// ---- Attributes. One of the wrong kind is refused.

typedef enum tn_attribute_type {
  TN_ONNX_FLOAT = 1,
  TN_ONNX_INT = 2,
  TN_ONNX_STRING = 3,
  TN_ONNX_TENSOR = 4,
  TN_ONNX_GRAPH = 5,
  TN_ONNX_FLOATS = 6,
  TN_ONNX_INTS = 7,
  TN_ONNX_STRINGS = 8,
  TN_ONNX_SPARSE_TENSOR = 11,
  TN_ONNX_TYPE = 13,
} tn_attribute_type;

typedef struct tn_ints {
  const int64_t *items;
  int count;
} tn_ints;

bool tn_has_attribute(const tn_onnx_node *node, const char *name);
void tn_need_attribute(const tn_onnx_node *node, const char *name);
// NULL where it is absent. For the kinds that have no function below.
const TnPb__Attribute *tn_find_attribute(const tn_onnx_node *node, const char *name,
                                         tn_attribute_type type);

int64_t tn_int_attribute(const tn_onnx_node *node, const char *name, int64_t fallback);
double tn_float_attribute(const tn_onnx_node *node, const char *name, double fallback);
const char *tn_string_attribute(const tn_onnx_node *node, const char *name, const char *fallback);
// Entry k of a list of strings.
const char *tn_string_entry(const tn_onnx_node *node, const TnPb__Attribute *list, size_t k);
// The value's position among `choices`, which are separated by spaces; 0 where it is absent.
int tn_choice_attribute(const tn_onnx_node *node, const char *name, const char *choices);
tn_dtype tn_dtype_attribute(const tn_onnx_node *node, const char *name, tn_dtype fallback);
tn_ints tn_ints_attribute(const tn_onnx_node *node, const char *name);  // Empty where absent.
const TnPb__Graph *tn_graph_attribute(const tn_onnx_node *node, const char *name);  // Required.
// A constant, from a tensor, a sparse tensor, a number, a string or a list of either; NULL where
// absent.
tn_value *tn_value_attribute(const tn_onnx_node *node, const char *name);

// ---- Integers that decide shapes
//
// They may be constants, expressions over the model's dimensions, or known only at run time. The
// last kind spans all of int64: bound it, or use tn_saturate(), before any arithmetic.

// The attribute `name` (which may be NULL) of older opsets, or else input k. One must be there.
tn_dim_list tn_dims_argument(tn_onnx_node *node, const char *name, int k);
bool tn_has_argument(const tn_onnx_node *node, const char *name, int k);
const tn_dim *tn_dim_input(tn_onnx_node *node, int k);  // Of one element.
// Where input k is a vector of symbolic length, guards that it is `length`, which makes it known.
void tn_expect_length(tn_onnx_node *node, int k, int length);

// A small number that must be known when compiling, settled as below where it is not.
int64_t tn_static_value(tn_builder *b, const tn_dim *dim, const char *what);
// Requires low <= dim <= high, and returns it under that fact.
const tn_dim *tn_bounded(tn_builder *b, const tn_dim *dim, int64_t low, int64_t high,
                         const char *what);
// An attribute that must be positive and fit 32 bits. With a `fallback` of 0, it is required.
const tn_dim *tn_count_attribute(const tn_onnx_node *node, const char *name, int64_t fallback);
// total / parts, which must leave nothing over. `what` is counted by `total`, as in "channels".
const tn_dim *tn_exact_quotient(tn_builder *b, const tn_dim *total, const tn_dim *parts,
                                const char *what);
// Brings a value that may be huge to just beyond any extent, where it compares the same.
const tn_dim *tn_saturate(tn_builder *b, const tn_dim *dim);
// Requires each entry to be a valid extent.
tn_type tn_shape_of_dims(tn_builder *b, tn_dim_list extents);
// Refuses a shape that would pass TN_MAX_RANK.
void tn_append_extent(tn_builder *b, tn_type *shape, const tn_dim *extent);
void tn_require_size(tn_builder *b, const tn_value *x, int axis, const tn_dim *extent,
                     const char *what);

// ---- What only a run settles
//
// A graph is one specialization of its model. These pick a value for this one and guard it, and
// others are imported for the other values; see frontend/import/premises.h.

// A number on which a rank depends. `range` has the likely ones, and `what` is as in "the length".
int64_t tn_settle(tn_builder *b, const tn_dim *dim, tn_range range, const char *what);
// Likewise a condition. `what` is as in "whether dimension 2 is 1".
bool tn_decide(tn_builder *b, const tn_dim *condition, bool usual, const char *what);
// For a condition without which the spelling is slower. If so, the operator guards it and calls
// tn_assume_guards_from(). If not, it spells the general case.
typedef enum tn_likelihood { TN_LIKELY, TN_NEARLY_SURE } tn_likelihood;
bool tn_may_assume(tn_builder *b, const tn_dim *condition, tn_likelihood likelihood);

// ---- Axes. A negative one counts from the end, and one out of range is refused.

int tn_axis(tn_builder *b, int64_t axis, int rank);
int tn_axis_attribute(const tn_onnx_node *node, const char *name, int64_t fallback, int rank);

// Axes that may be known only at run time, though their number is fixed.
typedef struct tn_axis_list {
  tn_dim_list axes;                   // Not negative, and distinct.
  const tn_dim *listed[TN_MAX_RANK];  // For each axis of the tensor, a condition.
  bool is_static;
  tn_axes set;  // Where it is static.
} tn_axis_list;

tn_axis_list tn_axis_list_of(tn_builder *b, tn_dim_list axes, int rank);
// For operators to which an axis that is listed twice means the same as once.
tn_dim_list tn_distinct_axes(tn_builder *b, tn_dim_list axes, int rank);
tn_axis_list tn_leading_axes(tn_builder *b, int count, int rank);
// The attribute `axes`, or every axis where it is absent or empty.
tn_axis_list tn_axes_attribute(tn_onnx_node *node, int rank);
// The one of `values`, which run parallel to the list, that is meant for `axis`, or `fallback`.
const tn_dim *tn_value_for_axis(tn_builder *b, const tn_axis_list *list, int axis,
                                const tn_dim *const *values, const tn_dim *fallback);
tn_type tn_shape_without(tn_builder *b, const tn_type *shape, const tn_axis_list *list);

// ---- Spellings that several families use

// One-way broadcasting: makes x an element-wise operand that cannot enlarge `shape`.
tn_value *tn_fit(tn_builder *b, tn_value *x, const tn_type *shape);
// x with the extents of `shape`: each axis is cut at its end, or extended there with `fill`.
tn_value *tn_cut_or_extend(tn_builder *b, tn_value *x, const tn_type *shape, double fill);
// Casts float16, bfloat16 and the 8-bit and 4-bit floats to float32.
tn_value *tn_widen(tn_builder *b, tn_value *x);
// x + addend, x * factor and x < limit, with the number in x's element type.
tn_value *tn_plus(tn_builder *b, tn_value *x, double addend);
tn_value *tn_times(tn_builder *b, tn_value *x, double factor);
tn_value *tn_is_below(tn_builder *b, tn_value *x, double limit);
// x brought within the bounds. Where they cross, the upper one wins.
tn_value *tn_clamp(tn_builder *b, tn_value *x, double low, double high);
// A dimension as a scalar of any element type.
tn_value *tn_dim_as(tn_builder *b, const tn_dim *dim, tn_dtype dtype);
// 0, 1, ... extent - 1 along `axis` of an i64 tensor whose other extents are 1.
tn_value *tn_count_along(tn_builder *b, int axis, int rank, const tn_dim *extent);
tn_value *tn_is_nan(tn_builder *b, tn_value *x);
tn_value *tn_sigmoid(tn_builder *b, tn_value *x);
tn_value *tn_softmax(tn_builder *b, tn_value *x, tn_axes axes);
tn_value *tn_mean(tn_builder *b, tn_value *x, tn_axes axes);  // The axes stay.
tn_value *tn_log_softmax(tn_builder *b, tn_value *x, tn_axes axes);
// The p-th root of the sum of |x|^p is tn_root(sum of tn_absolute_power(x, p), p).
tn_value *tn_absolute_power(tn_builder *b, tn_value *x, double p);
tn_value *tn_root(tn_builder *b, tn_value *x, double p);
// Uniform on [0, 1), in float32 or float64, under the node's `seed` attribute if it has one.
tn_value *tn_uniform(tn_onnx_node *node, const tn_type *type);

#endif
