// ir/graph/build/build.h: making nodes. Each function works out its result's type, guards what it
// cannot prove, and raises TN_INVALID on what is provably wrong.
//
// Axes are never negative here. A value from an enclosing builder may be used freely: it is
// captured as a parameter, or copied if it follows from constants.
#ifndef TENON_IR_GRAPH_BUILD_BUILD_H
#define TENON_IR_GRAPH_BUILD_BUILD_H

#include "base/map.h"
#include "ir/graph/graph.h"

typedef struct tn_builder {
  tn_graph *graph;
  tn_region *region;
  const tn_origin *origin;  // Given to new nodes and guards.
  struct tn_builder *outer;
  tn_value_list captured;  // The outer values behind the region's last parameters.
  tn_map captures;         // From an outer value to what stands for it here.
  tn_map known;            // What ir/analysis/known.h has worked out.
  tn_map bound;            // From the key of a value that tn_bind() was given to its symbol.
  int facts_mark;
  void *owner;  // For whoever opened it.
} tn_builder;

// Starts appending to `region`, under its guards.
tn_builder tn_builder_open(tn_region *region);
// Starts a new region for a branch or a loop body. Add its own parameters before any node, and
// leave `outer` alone until this builder is closed.
tn_builder tn_builder_nest(tn_builder *outer);
void tn_builder_yield(tn_builder *b, tn_value *result);
// Restates the region's types with all that its guards taught, then forgets those facts.
void tn_builder_close(tn_builder *b);

_Noreturn void tn_refuse(tn_builder *b, const char *format, ...) TN_PRINTF(2);

// ---- Dimensions

static inline const tn_dim *tn_extent(tn_builder *b, int64_t value) {
  return tn_dim_constant(b->graph->dims, value);
}
// x's extent along `axis`, under the facts of the moment. Prefer it to reading the type.
static inline const tn_dim *tn_size(const tn_value *x, int axis) {
  return tn_dim_simplify(x->type.dims[axis]);
}
tn_type tn_type_of(const tn_value *x);  // Likewise.

// Demands `condition`: nothing if it is proved, a refusal if it is disproved, else a guard.
// Each "{}" in `message` takes one more argument, a const tn_dim *.
void tn_require(tn_builder *b, const tn_dim *condition, const char *message, ...);
// Marks as assumed the guards that the region has gained since it had `count`.
void tn_assume_guards_from(tn_builder *b, int count);
// Binds a symbol to a one-element integer tensor at run time. It is a new one, unless the same
// computation has been bound before.
const tn_dim *tn_bind(tn_builder *b, tn_value *scalar, const char *name, tn_range range);
// Likewise, but always a new one, which the caller knows not to exceed `limit`.
const tn_dim *tn_bind_up_to(tn_builder *b, tn_value *scalar, const char *name, const tn_dim *limit);

// ---- Sources

// `data` is borrowed and must live as long as the graph.
tn_value *tn_constant(tn_builder *b, const tn_tensor *tensor);
tn_value *tn_scalar(tn_builder *b, tn_dtype dtype, double value);
tn_value *tn_scalar_int(tn_builder *b, tn_dtype dtype, int64_t value);
tn_value *tn_scalar_like(tn_builder *b, const tn_value *x, double value);
tn_value *tn_scalar_string(tn_builder *b, const void *bytes, size_t size);
// `element` is over the indices of `shape`, whose element type is ignored (as in all below).
tn_value *tn_iota(tn_builder *b, const tn_type *shape, const tn_dim *element);
tn_value *tn_dim_scalar(tn_builder *b, const tn_dim *dim);                     // i64[]
tn_value *tn_dim_vector(tn_builder *b, const tn_dim *const *dims, int count);  // i64[count]
// `stream` must be unique in the graph. `seed` is NULL for the context's.
tn_value *tn_random(tn_builder *b, const tn_type *shape, int64_t stream, const int64_t *seed);

// ---- Element-wise, with numpy's broadcasting

tn_value *tn_unary(tn_builder *b, tn_op op, tn_value *x);
tn_value *tn_binary(tn_builder *b, tn_op op, tn_value *x, tn_value *y);
tn_value *tn_select(tn_builder *b, tn_value *condition, tn_value *x, tn_value *y);
tn_value *tn_cast(tn_builder *b, tn_value *x, tn_dtype dtype);
tn_value *tn_bitcast(tn_builder *b, tn_value *x, tn_dtype dtype);

#define TN_UNARY(name, op)                                   \
  static inline tn_value *name(tn_builder *b, tn_value *x) { \
    return tn_unary(b, op, x);                               \
  }
#define TN_BINARY(name, op)                                               \
  static inline tn_value *name(tn_builder *b, tn_value *x, tn_value *y) { \
    return tn_binary(b, op, x, y);                                        \
  }
TN_UNARY(tn_neg, TN_OP_NEG)
TN_UNARY(tn_abs, TN_OP_ABS)
TN_UNARY(tn_not, TN_OP_NOT)
TN_UNARY(tn_floor, TN_OP_FLOOR)
TN_UNARY(tn_sqrt, TN_OP_SQRT)
TN_UNARY(tn_exp, TN_OP_EXP)
TN_UNARY(tn_log, TN_OP_LOG)
TN_BINARY(tn_add, TN_OP_ADD)
TN_BINARY(tn_sub, TN_OP_SUB)
TN_BINARY(tn_mul, TN_OP_MUL)
TN_BINARY(tn_div, TN_OP_DIV)
TN_BINARY(tn_min, TN_OP_MIN)
TN_BINARY(tn_max, TN_OP_MAX)
TN_BINARY(tn_and, TN_OP_AND)
TN_BINARY(tn_or, TN_OP_OR)
TN_BINARY(tn_eq, TN_OP_EQ)
TN_BINARY(tn_lt, TN_OP_LT)
TN_BINARY(tn_le, TN_OP_LE)
#undef TN_UNARY
#undef TN_BINARY

// The shape that two shapes broadcast to, guarded.
tn_type tn_broadcast_shapes(tn_builder *b, const tn_type *x, const tn_type *y);

// ---- Movement

// Requires as many elements as x has.
tn_value *tn_reshape(tn_builder *b, tn_value *x, const tn_type *shape);
// `map` has an entry for each axis of x, over tn_type_indices(shape). `fill` is a one-element
// tensor, or NULL where the caller has required that the map stays inside x.
tn_value *tn_reindex(tn_builder *b, tn_value *x, const tn_type *shape, const tn_dim *const *map,
                     tn_value *fill);
// Axis k of the result is axis permutation[k] of x.
tn_value *tn_transpose(tn_builder *b, tn_value *x, const int *permutation);
tn_value *tn_move_axis(tn_builder *b, tn_value *x, int from, int to);
// `count` elements from `start`, `step` apart, which the caller has required to lie inside x.
tn_value *tn_slice(tn_builder *b, tn_value *x, int axis, const tn_dim *start, const tn_dim *count,
                   const tn_dim *step);
// Aligns x on the right, and requires each of its extents to be 1 or the shape's.
tn_value *tn_broadcast_to(tn_builder *b, tn_value *x, const tn_type *shape);
// Repeats each element `block` times along `axis`, up to `extent`, which x must reach.
tn_value *tn_repeat_blocks(tn_builder *b, tn_value *x, int axis, const tn_dim *block,
                           const tn_dim *extent);
// `axes` are axes of the result.
tn_value *tn_unsqueeze(tn_builder *b, tn_value *x, tn_axes axes);
// Requires those extents to be 1.
tn_value *tn_squeeze(tn_builder *b, tn_value *x, tn_axes axes);
tn_value *tn_concat(tn_builder *b, tn_value *const *parts, int count, int axis);
// One of `positions`, of any integer type, for each NULL in `map`. They are broadcast to `shape`.
tn_value *tn_gather(tn_builder *b, tn_value *x, const tn_type *shape, const tn_dim *const *map,
                    tn_value *const *positions);
// numpy's take: the axes of `positions` replace `axis`.
tn_value *tn_take(tn_builder *b, tn_value *x, tn_value *positions, int axis);

// ---- Folds, products and updates

tn_value *tn_reduce(tn_builder *b, tn_op combine, tn_value *x, tn_axes axes);

// How one axis of a window or a convolution slides.
typedef struct tn_sliding {
  const tn_dim *size;  // Ignored by tn_conv(), whose weights say it.
  const tn_dim *stride;
  const tn_dim *dilation;
  const tn_dim *pad;    // Before the first element.
  const tn_dim *count;  // Of positions: the result's extent.
} tn_sliding;

// One of `axes` for each axis of x.
tn_value *tn_window(tn_builder *b, tn_op combine, tn_value *x, const tn_sliding *axes);
// Both have rank 2 or more, and their batch axes broadcast as numpy's do.
tn_value *tn_matmul(tn_builder *b, tn_value *x, tn_value *y);
// In the layout of ops.def, with one of `axes` for each spatial axis.
tn_value *tn_conv(tn_builder *b, tn_value *x, tn_value *weights, const tn_sliding *axes,
                  int64_t groups);
tn_value *tn_scatter(tn_builder *b, tn_op combine, tn_value *base, tn_value *updates,
                     const tn_dim *const *map, tn_value *const *positions);
tn_value *tn_scan(tn_builder *b, tn_op combine, tn_value *x, int axis);

// ---- Control

// Requires one element of `dtype`, and gives it rank 0. `role` names it in a refusal.
tn_value *tn_as_scalar(tn_builder *b, tn_value *x, tn_dtype dtype, const char *role);
tn_node *tn_call_builtin(tn_builder *b, tn_builtin builtin, tn_value *const *inputs,
                         int input_count, const tn_type *results, int result_count);
// The node takes `call` over.
tn_node *tn_call_extern(tn_builder *b, tn_extern *call, tn_value *const *inputs, int input_count,
                        const tn_type *results, int result_count);
// Both branches are closed builders, nested in `b`, whose results agree in element type and rank.
// Where two extents are not provably equal, the result gets a new symbol.
tn_node *tn_if(tn_builder *b, tn_value *condition, tn_builder *then, tn_builder *otherwise);
// `body` is closed and has the parameters and results that ops.def gives. Extents that change
// are symbols that the caller made and pushed to body->region->binds; the others must provably
// stay as they are.
tn_node *tn_loop(tn_builder *b, tn_value *limit, tn_value *go, tn_value *const *carried,
                 int carried_count, tn_builder *body);
// `body` is closed, and binds the symbols of ir/graph/ragged.h for these `lengths`. Its results
// make `total` rows in all.
tn_value *tn_ragged(tn_builder *b, tn_value *const *lengths, int count, tn_builder *body,
                    const tn_dim *total);

// ---- For passes

// Appends a node with one result of the given type. Only that type's size is checked.
tn_value *tn_emit(tn_builder *b, tn_op op, tn_value *const *inputs, int input_count,
                  const tn_attributes *attributes, const tn_type *type);
// A reshape without a guard, for shapes that are known to hold equally many elements.
tn_value *tn_emit_reshape(tn_builder *b, tn_value *x, const tn_type *shape);
// A copy in the graph's arena.
tn_dim_list tn_dim_list_of(tn_builder *b, const tn_dim *const *dims, int count);

#endif
