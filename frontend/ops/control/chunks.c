// A tensor cut along an axis into the chunks of a sequence, and joined again.
//
// Seen as [outer, along, inner], the tensor and the sequence's data hold the same rows of `inner`
// elements in different orders. One scatter or gather moves them all, whatever the chunks' number.
#include "frontend/operator/sequence.h"
#include "frontend/ops/axis.h"
#include "ir/graph/build/iterate.h"

enum { MAX_LISTED_CHUNKS = 256 };

typedef struct chunks {
  const tn_dim *outer, *along, *inner;
  tn_value *lengths;  // i64[count]: not negative, and `along` together.
  tn_value *starts;
} chunks;

static chunks chunks_of(tn_builder *b, const tn_type *whole, int axis, tn_value *lengths) {
  tn_dims *pool = b->graph->dims;
  return (chunks){tn_dim_product(pool, whole->dims, axis), whole->dims[axis],
                  tn_dim_product(pool, whole->dims + axis + 1, whole->rank - axis - 1), lengths,
                  tn_sub(b, tn_scan(b, TN_OP_ADD, lengths, 0), lengths)};
}

static tn_type vector_of(const tn_dim *length) {
  return (tn_type){.rank = 1, .dims = {length}};
}

static tn_value *as_rows(tn_builder *b, const chunks *c, tn_value *x) {
  return tn_reshape(b, x,
                    &(tn_type){.rank = 2, .dims = {tn_dim_mul(c->outer, c->along), c->inner}});
}

// i64[outer * along]: where each row of the tensor lies in the data.
static tn_value *row_places(tn_builder *b, const chunks *c) {
  // A position belongs to the last chunk that starts at it or before.
  const tn_dim *zero = tn_extent(b, 0), *one = tn_extent(b, 1);
  tn_type slots = vector_of(tn_dim_offset(c->along, 1)), each = tn_type_of(c->starts);
  tn_value *begun = tn_scatter(b, TN_OP_ADD, tn_iota(b, &slots, zero), tn_iota(b, &each, one),
                               (const tn_dim *[]){NULL}, &c->starts);
  begun = tn_slice(b, tn_scan(b, TN_OP_ADD, begun, 0), 0, zero, c->along, one);
  tn_value *owners = tn_sub(b, begun, tn_scalar_int(b, TN_I64, 1));

  tn_type grid = {.rank = 2, .dims = {c->outer, c->along}};
  tn_value *start = tn_take(b, c->starts, owners, 0);
  tn_value *places =
      tn_mul(b, tn_take(b, c->lengths, owners, 0), tn_iota(b, &grid, tn_dim_index(0, c->outer)));
  places = tn_add(b, places, tn_mul(b, start, tn_dim_scalar(b, tn_dim_offset(c->outer, -1))));
  places = tn_add(b, places, tn_iota(b, &grid, tn_dim_index(1, c->along)));
  return tn_flatten(b, places);
}

static const tn_dim *fold_to_dim(tn_builder *b, tn_op op, tn_value *x, const char *what) {
  tn_value *folded = tn_reduce(b, op, x, tn_axes_between(0, x->type.rank));
  return tn_bind(b, folded, tn_arena_format(b->graph->arena, "%s.%s", b->origin->name, what),
                 (tn_range){0, TN_MAX_EXTENT});
}

// ---- SplitToSequence

static bool is_listable(const tn_dim *count) {
  return tn_dim_is_constant(count) && count->value <= MAX_LISTED_CHUNKS;
}

static tn_value *even_lengths(tn_builder *b, const tn_dim *along, const tn_dim *step) {
  tn_type shape = vector_of(tn_dim_ceil_div(along, step));
  const tn_dim *rest = tn_dim_sub(along, tn_dim_mul(tn_dim_index(0, shape.dims[0]), step));
  return tn_iota(b, &shape, tn_dim_min(step, rest));
}

static void require_total(tn_builder *b, const tn_dim *sum, const tn_dim *along) {
  tn_require(b, tn_dim_eq(sum, along), "the lengths add up to {}, but the axis has {}", sum, along);
}

// The length that all chunks are known to have, else NULL. TorchScript cuts a tensor into its rows
// by a vector of ones.
static const tn_dim *uniform_length(tn_builder *b, tn_value *split) {
  const tn_dim *any = tn_dim_index(0, tn_size(split, 0));
  const tn_dim *length = tn_known_element(b, split, &any);
  bool is_uniform =
      length && tn_dim_is_constant(length) && length->value >= 1 && length->value <= INT32_MAX;
  return is_uniform ? length : NULL;
}

static tn_value *given_lengths(tn_builder *b, tn_value *split, const tn_dim *along) {
  split = tn_cast(b, split, TN_I64);
  const tn_dim *sum = tn_extent(b, 0);
  if (is_listable(tn_size(split, 0))) {
    tn_dim_list lengths = tn_elements_as_dims(b, split);
    for (int k = 0; k < lengths.count; k++)
      sum = tn_dim_add(sum, tn_bounded(b, lengths.items[k], 0, TN_MAX_EXTENT, "a length"));
  } else {
    tn_value *wrong = tn_or(b, tn_lt(b, split, tn_scalar_like(b, split, 0)),
                            tn_lt(b, tn_dim_scalar(b, along), split));
    const tn_dim *count = fold_to_dim(b, TN_OP_ADD, tn_cast(b, wrong, TN_I64), "wrong");
    tn_require(b, tn_dim_eq(count, sum), "{} of the lengths lie outside 0 to {}", count, along);
    sum = fold_to_dim(b, TN_OP_ADD, split, "sum");
  }
  require_total(b, sum, along);
  return split;
}

// A chunk's row is linear in its length and its start. `axis` is -1 where the chunks lose it.
static tn_value *table_of(tn_builder *b, const chunks *c, const tn_type *element, int axis) {
  const tn_dim *fixed[TN_ROW_WIDTH], *by_length[TN_ROW_WIDTH], *by_start[TN_ROW_WIDTH];
  for (int column = 0; column < TN_ROW_WIDTH; column++) {
    int k = column - TN_ROW_EXTENTS;
    by_start[column] = tn_extent(b, 0);
    by_length[column] = tn_extent(b, k >= 0 && k == axis);
    fixed[column] = k < 0 || k == axis  ? tn_extent(b, 0)
                    : k < element->rank ? element->dims[k]
                                        : tn_extent(b, 1);
  }
  fixed[TN_ROW_RANK] = tn_extent(b, element->rank);
  by_length[TN_ROW_SIZE] = by_start[TN_ROW_OFFSET] = tn_dim_mul(c->outer, c->inner);
  tn_value *table =
      tn_mul(b, tn_unsqueeze(b, c->starts, 2), tn_dim_vector(b, by_start, TN_ROW_WIDTH));
  table = tn_add(b, table, tn_dim_vector(b, fixed, TN_ROW_WIDTH));
  return tn_add(
      b, table,
      tn_mul(b, tn_unsqueeze(b, c->lengths, 2), tn_dim_vector(b, by_length, TN_ROW_WIDTH)));
}

static tn_value *data_of(tn_builder *b, const chunks *c, tn_value *x, int axis, bool are_slices) {
  tn_value *rows = as_rows(b, c, are_slices ? tn_move_axis(b, x, axis, 0) : x);
  if (!are_slices && !tn_dim_is(c->outer, 1)) {
    tn_value *places = tn_unsqueeze(b, row_places(b, c), 2);
    rows = tn_scatter(b, TN_OP_NONE, rows, rows,
                      (const tn_dim *[]){NULL, tn_dim_index(1, c->inner)}, &places);
  }
  return tn_flatten(b, rows);
}

static tn_value_list list_chunks(tn_builder *b, const chunks *c, tn_value *x, int axis,
                                 bool drops) {
  tn_value_list list = {0};
  tn_dim_list lengths = tn_elements_as_dims(b, c->lengths);
  const tn_dim *start = tn_extent(b, 0);
  for (int k = 0; k < lengths.count; k++) {
    tn_value *chunk = tn_slice(b, x, axis, start, lengths.items[k], tn_extent(b, 1));
    TN_PUSH(b->graph->arena, list, drops ? tn_squeeze(b, chunk, 1U << axis) : chunk);
    start = tn_dim_add(start, lengths.items[k]);
  }
  return list;
}

static tn_value *import_split(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  int axis = tn_axis_attribute(node, "axis", 0, x->type.rank);
  tn_value *split = tn_has_input(node, 1) ? tn_ranked_input(node, 1, 0, 1) : NULL;
  bool drops = !split && tn_int_attribute(node, "keepdims", 1) == 0;
  const tn_dim *step = NULL;
  tn_value *lengths;
  if (split && split->type.rank == 1) {
    if (!tn_dtype_is(split->type.dtype, TN_INTEGER)) tn_refuse(b, "'split' must hold integers");
    step = uniform_length(b, split);
    if (step) require_total(b, tn_dim_mul(step, tn_size(split, 0)), tn_size(x, axis));
    lengths = step ? tn_cast(b, split, TN_I64) : given_lengths(b, split, tn_size(x, axis));
  } else {
    step = split ? tn_dim_input(node, 1) : tn_extent(b, 1);
    step = tn_saturate(b, tn_bounded(b, step, 1, INT64_MAX, "'split'"));
    lengths = even_lengths(b, tn_size(x, axis), step);
  }
  tn_type whole = tn_type_of(x), element = {0};
  chunks c = chunks_of(b, &whole, axis, lengths);

  bool is_even = step && tn_dim_is(tn_dim_mod(c.along, step), 0);
  tn_bundle sequence = {.form = {.kind = TN_KIND_SEQUENCE, .dtype = whole.dtype}};
  for (int k = 0; k < whole.rank; k++) {
    if (k == axis && drops) continue;
    sequence.form.extents[element.rank] = k != axis ? whole.dims[k] : is_even ? step : NULL;
    element.dims[element.rank++] = whole.dims[k];
  }
  sequence.form.ranks = 1U << element.rank;
  sequence.data = data_of(b, &c, x, axis, step && tn_dim_is(step, 1));
  sequence.index = table_of(b, &c, &element, drops ? -1 : axis);
  sequence.is_listed = is_listable(tn_size(lengths, 0));
  if (sequence.is_listed) sequence.elements = list_chunks(b, &c, x, axis, drops);
  tn_set_bundle_output(node, 0, tn_new_bundle(b, &sequence));
  return NULL;
}

// ---- ConcatFromSequence

// The shape that all the elements are required to have, but along `axis`, which may be -1.
static tn_type shared_shape(tn_builder *b, const tn_bundle *sequence, int axis) {
  const tn_dim *zero = tn_extent(b, 0), *one = tn_extent(b, 1);
  tn_type shape = {.rank = tn_sequence_rank(b, sequence, zero)};
  const tn_dim *expected[TN_ROW_WIDTH], *compared[TN_ROW_WIDTH];
  bool is_proved = shape.rank > 0;
  for (int column = 0; column < TN_ROW_WIDTH; column++) expected[column] = compared[column] = zero;
  for (int k = 0; k < shape.rank; k++) {
    shape.dims[k] = sequence->form.extents[k];
    is_proved &= shape.dims[k] != NULL;
    if (k == axis) continue;
    if (!shape.dims[k]) shape.dims[k] = tn_sequence_entry(b, sequence, zero, TN_ROW_EXTENTS + k);
    expected[TN_ROW_EXTENTS + k] = shape.dims[k];
    compared[TN_ROW_EXTENTS + k] = one;
  }
  if (is_proved) return shape;
  expected[TN_ROW_RANK] = tn_extent(b, shape.rank);
  compared[TN_ROW_RANK] = one;
  tn_value *actual = tn_mul(b, sequence->index, tn_dim_vector(b, compared, TN_ROW_WIDTH));
  tn_value *differs = tn_not(b, tn_eq(b, actual, tn_dim_vector(b, expected, TN_ROW_WIDTH)));
  tn_require(b, tn_dim_eq(fold_to_dim(b, TN_OP_MAX, differs, "differ"), zero),
             "the elements must have rank {}, and one shape but along the axis",
             expected[TN_ROW_RANK]);
  return shape;
}

// The elements side by side along a new axis.
static tn_value *stack(tn_builder *b, const tn_bundle *sequence, const tn_type *element, int axis) {
  tn_type shape = vector_of(tn_sequence_length(sequence));
  for (int k = 0; k < element->rank; k++) tn_append_extent(b, &shape, element->dims[k]);
  return tn_move_axis(b, tn_reshape(b, sequence->data, &shape), 0, axis);
}

static tn_value *join(tn_builder *b, const tn_bundle *sequence, int axis) {
  tn_type shape = shared_shape(b, sequence, axis);
  if (shape.dims[axis]) {
    tn_value *stacked = stack(b, sequence, &shape, axis);
    shape.dims[axis] = tn_dim_mul(shape.dims[axis], tn_sequence_length(sequence));
    return tn_reshape(b, stacked, &shape);
  }
  tn_value *lengths = tn_pick(b, sequence->index, 1, tn_extent(b, TN_ROW_EXTENTS + axis));
  shape.dims[axis] = fold_to_dim(b, TN_OP_ADD, lengths, "sum");
  chunks c = chunks_of(b, &shape, axis, lengths);
  tn_value *rows = as_rows(b, &c, sequence->data);
  if (!tn_dim_is(c.outer, 1)) rows = tn_take(b, rows, row_places(b, &c), 0);
  return tn_reshape(b, rows, &shape);
}

static tn_value *import_concat(tn_builder *b, tn_onnx_node *node) {
  const tn_bundle *sequence = tn_input_of_kind(node, 0, TN_KIND_SEQUENCE);
  tn_need_attribute(node, "axis");
  bool stacks = tn_int_attribute(node, "new_axis", 0) != 0;
  tn_require(b, tn_dim_le(tn_extent(b, 1), tn_sequence_length(sequence)), "the sequence is empty");
  const tn_value_list *listed = &sequence->elements;
  int rank = sequence->is_listed ? listed->items[0]->type.rank
                                 : tn_sequence_rank(b, sequence, tn_extent(b, 0));
  int axis = tn_axis_attribute(node, "axis", 0, rank + stacks);
  if (sequence->is_listed) {
    tn_value **parts = TN_NEW_ARRAY(b->graph->arena, tn_value *, listed->count);
    for (int k = 0; k < listed->count; k++)
      parts[k] = tn_unsqueeze(b, listed->items[k], (tn_axes)stacks << axis);
    return tn_concat(b, parts, listed->count, axis);
  }
  if (!stacks) return join(b, sequence, axis);
  tn_type element = shared_shape(b, sequence, -1);
  return stack(b, sequence, &element, axis);
}

const tn_onnx_op tn_onnx_chunks[] = {
    {"ConcatFromSequence", .since = 11, .inputs = {1, 1}, .attributes = "axis new_axis",
     .import = import_concat},
    {"SplitToSequence", .since = 11, .inputs = {1, 2}, .attributes = "axis keepdims",
     .import = import_split},
    {0},
};
