// Every operation builds the data and the table, and keeps the list of elements while it can.
// What a model never needs of the three is pruned.
#include "frontend/operator/sequence.h"

#include "frontend/ops/axis.h"

enum { MAX_LISTED = 1024 };  // Each change copies the list.

static const tn_dim *size_of(tn_builder *b, const tn_value *x) {
  tn_type type = tn_type_of(x);
  return tn_type_count(b->graph->dims, &type);
}

static tn_value *row_of(tn_builder *b, const tn_value *x, const tn_dim *offset) {
  const tn_dim *row[TN_ROW_WIDTH] = {offset, size_of(b, x), tn_extent(b, x->type.rank)};
  for (int axis = 0; axis < TN_MAX_RANK; axis++)
    row[TN_ROW_EXTENTS + axis] = axis < x->type.rank ? tn_size(x, axis) : tn_extent(b, 1);
  return tn_unsqueeze(b, tn_dim_vector(b, row, TN_ROW_WIDTH), 1);
}

static void admit(tn_builder *b, tn_form *form, const tn_value *element) {
  if (element->type.dtype != form->dtype)
    tn_refuse(b, "%s cannot hold a tensor of %s", tn_form_string(b, form),
              tn_dtype_long_name(element->type.dtype));
  tn_form one = {.kind = TN_KIND_SEQUENCE, .dtype = form->dtype, .ranks = 1U << element->type.rank};
  for (int axis = 0; axis < element->type.rank; axis++) one.extents[axis] = tn_size(element, axis);
  tn_form_join(b, form, &one, INT_MAX);
}

const tn_bundle *tn_sequence_of(tn_builder *b, tn_dtype dtype, tn_value *const *elements,
                                int count) {
  tn_arena *arena = b->graph->arena;
  tn_bundle sequence = {.form = {.kind = TN_KIND_SEQUENCE, .dtype = dtype}, .is_listed = true};
  tn_value **flats = TN_NEW_ARRAY(arena, tn_value *, count);
  tn_value **rows = TN_NEW_ARRAY(arena, tn_value *, count);
  const tn_dim *offset = tn_extent(b, 0);
  for (int k = 0; k < count; k++) {
    admit(b, &sequence.form, elements[k]);
    TN_PUSH(arena, sequence.elements, elements[k]);
    flats[k] = tn_flatten(b, elements[k]);
    rows[k] = row_of(b, elements[k], offset);
    offset = tn_dim_add(offset, tn_size(flats[k], 0));
  }
  void *nothing = TN_NEW(arena, int64_t);
  sequence.data =
      count ? tn_concat(b, flats, count, 0) : tn_constant(b, &(tn_tensor){dtype, 1, {0}, nothing});
  sequence.index = count ? tn_concat(b, rows, count, 0)
                         : tn_constant(b, &(tn_tensor){TN_I64, 2, {0, TN_ROW_WIDTH}, nothing});
  return tn_new_bundle(b, &sequence);
}

// ---- Shifted offsets

// i64[]: the offset that stands for the start of the data.
static tn_value *origin_of(tn_builder *b, const tn_bundle *sequence) {
  const tn_dim *index[] = {tn_extent(b, 0), tn_extent(b, TN_ROW_OFFSET)};
  return tn_reindex(b, sequence->index, &(tn_type){.rank = 0}, index, tn_scalar_int(b, TN_I64, 0));
}

static tn_value *shift_rows(tn_builder *b, tn_value *rows, tn_value *distance) {
  const tn_dim *is_offset[TN_ROW_WIDTH];
  for (int column = 0; column < TN_ROW_WIDTH; column++)
    is_offset[column] = tn_extent(b, column == TN_ROW_OFFSET);
  return tn_add(b, rows, tn_mul(b, distance, tn_dim_vector(b, is_offset, TN_ROW_WIDTH)));
}

// For an element that is to start `offset` from the present start of the data.
static tn_value *new_row(tn_builder *b, const tn_bundle *sequence, const tn_value *element,
                         const tn_dim *offset) {
  tn_value *row = row_of(b, element, offset);
  return sequence->form.is_shifted ? shift_rows(b, row, origin_of(b, sequence)) : row;
}

const tn_bundle *tn_unshifted(tn_builder *b, const tn_bundle *bundle) {
  if (!bundle->form.is_shifted) return bundle;
  tn_bundle plain = *bundle;
  plain.form.is_shifted = false;
  plain.index = shift_rows(b, bundle->index, tn_neg(b, origin_of(b, bundle)));
  return tn_new_bundle(b, &plain);
}

// ---- Reading

const tn_dim *tn_sequence_length(const tn_bundle *sequence) {
  return tn_size(sequence->index, 0);
}

// Requires -length <= position < length + beyond, and counts it from the start.
static const tn_dim *from_start(tn_builder *b, const tn_bundle *sequence, const tn_dim *position,
                                int beyond) {
  const tn_dim *length = tn_sequence_length(sequence);
  const tn_dim *modest = tn_saturate(b, position);
  const char *message = "position {} is out of range for a sequence of length {}";
  tn_require(b, tn_dim_le(tn_dim_scale(length, -1), modest), message, position, length);
  tn_require(b, tn_dim_lt(modest, tn_dim_offset(length, beyond)), message, position, length);
  return tn_dim_select(tn_dim_lt(modest, tn_extent(b, 0)), tn_dim_add(modest, length), modest);
}

int tn_sequence_rank(tn_builder *b, const tn_bundle *sequence, const tn_dim *row) {
  int rank = tn_form_rank(&sequence->form);
  if (rank >= 0) return rank;
  unsigned ranks = sequence->form.ranks;
  if (!ranks)
    tn_unsupported(b,
                   "the rank of the sequence's elements must be known when compiling, but it "
                   "has none yet");
  tn_range likely = {__builtin_ctz(ranks),
                     ranks == TN_ANY_RANK ? TN_LIKELY_RANK : 31 - __builtin_clz(ranks)};
  return (int)tn_settle(b, tn_sequence_entry(b, sequence, row, TN_ROW_RANK), likely,
                        "the rank of the sequence's element");
}

const tn_dim *tn_sequence_entry(tn_builder *b, const tn_bundle *sequence, const tn_dim *row,
                                int column) {
  const tn_dim *index[] = {row, tn_extent(b, column)};
  bool is_shifted = column == TN_ROW_OFFSET && sequence->form.is_shifted;
  const tn_dim *known = is_shifted ? NULL : tn_known_element(b, sequence->index, index);
  if (known) return known;
  static const char *const fields[] = {"offset", "size", "rank"};
  tn_arena *arena = b->graph->arena;
  const char *name =
      column < TN_ROW_EXTENTS
          ? tn_arena_format(arena, "%s.%s", b->origin->name, fields[column])
          : tn_arena_format(arena, "%s.%d", b->origin->name, column - TN_ROW_EXTENTS);
  tn_value *entry = tn_reindex(b, sequence->index, &(tn_type){.rank = 0}, index, NULL);
  if (is_shifted) entry = tn_sub(b, entry, origin_of(b, sequence));
  return tn_bind(b, entry, name, (tn_range){0, TN_MAX_EXTENT});
}

static tn_value *between(tn_builder *b, tn_value *x, const tn_dim *start, const tn_dim *end) {
  return tn_slice(b, x, 0, start, tn_dim_sub(end, start), tn_extent(b, 1));
}

tn_value *tn_sequence_at(tn_builder *b, const tn_bundle *sequence, const tn_dim *position) {
  const tn_dim *row = from_start(b, sequence, position, 0);
  if (sequence->is_listed && tn_dim_is_constant(row)) return sequence->elements.items[row->value];

  tn_type shape = {.rank = tn_sequence_rank(b, sequence, row)};
  bool is_uniform = shape.rank > 0;
  for (int axis = 0; axis < shape.rank; axis++) {
    const tn_dim *shared = sequence->form.extents[axis];
    shape.dims[axis] = shared ? shared : tn_sequence_entry(b, sequence, row, TN_ROW_EXTENTS + axis);
    is_uniform &= shared != NULL;
  }
  const tn_dim *size = tn_type_count(b->graph->dims, &shape);
  const tn_dim *offset = tn_dim_mul(row, size);
  if (!is_uniform) {
    const tn_dim *rank = tn_sequence_entry(b, sequence, row, TN_ROW_RANK);
    tn_require(b, tn_dim_eq(rank, tn_extent(b, shape.rank)),
               "element {} of the sequence has rank {}, but the model declares {}", row, rank,
               tn_extent(b, shape.rank));
    offset = tn_sequence_entry(b, sequence, row, TN_ROW_OFFSET);
  }
  tn_value *elements = tn_slice(b, sequence->data, 0, offset, size, tn_extent(b, 1));
  return tn_reshape(b, elements, &shape);
}

// ---- Changing

// The list with `removed` elements at `row` replaced by `element`, unless that is NULL.
static tn_value_list spliced_list(tn_builder *b, tn_value_list old, int row, int removed,
                                  tn_value *element) {
  tn_value_list list = {0};
  for (int k = 0; k <= old.count; k++) {
    if (k == row && element) TN_PUSH(b->graph->arena, list, element);
    if (k < old.count && (k < row || k >= row + removed))
      TN_PUSH(b->graph->arena, list, old.items[k]);
  }
  return list;
}

static bool stays_listed(const tn_bundle *sequence, const tn_dim *row) {
  return sequence->is_listed && tn_dim_is_constant(row) && sequence->elements.count < MAX_LISTED;
}

const tn_bundle *tn_sequence_append(tn_builder *b, const tn_bundle *sequence, tn_value *element) {
  tn_bundle longer = {.form = sequence->form};
  admit(b, &longer.form, element);
  tn_value *row = new_row(b, sequence, element, tn_size(sequence->data, 0));
  longer.data = tn_concat(b, (tn_value *[]){sequence->data, tn_flatten(b, element)}, 2, 0);
  longer.index = tn_concat(b, (tn_value *[]){sequence->index, row}, 2, 0);
  longer.is_listed = stays_listed(sequence, tn_sequence_length(sequence));
  if (longer.is_listed)
    longer.elements = spliced_list(b, sequence->elements, sequence->elements.count, 0, element);
  return tn_new_bundle(b, &longer);
}

static const tn_bundle *prepend(tn_builder *b, const tn_bundle *sequence, tn_value *element) {
  tn_bundle longer = {.form = sequence->form};
  admit(b, &longer.form, element);
  longer.form.is_shifted = true;
  tn_value *row = new_row(b, sequence, element, tn_dim_scale(size_of(b, element), -1));
  longer.data = tn_concat(b, (tn_value *[]){tn_flatten(b, element), sequence->data}, 2, 0);
  longer.index = tn_concat(b, (tn_value *[]){row, sequence->index}, 2, 0);
  return tn_new_bundle(b, &longer);
}

// Where the element of `row` starts in the data; past the last row, where the data ends.
static const tn_dim *offset_of(tn_builder *b, const tn_bundle *sequence, const tn_dim *row) {
  const tn_dim *total = tn_size(sequence->data, 0);
  const tn_dim *index[] = {row, tn_extent(b, TN_ROW_OFFSET)};
  tn_value *entry =
      tn_reindex(b, sequence->index, &(tn_type){.rank = 0}, index, tn_dim_scalar(b, total));
  const char *name = tn_arena_format(b->graph->arena, "%s.offset", b->origin->name);
  return tn_dim_min(tn_bind(b, entry, name, (tn_range){0, TN_MAX_EXTENT}), total);
}

// Puts `element` before `row`, or where it is NULL takes that row out.
static const tn_bundle *splice(tn_builder *b, const tn_bundle *sequence, const tn_dim *row,
                               tn_value *element) {
  if (stays_listed(sequence, row)) {
    tn_value_list list = spliced_list(b, sequence->elements, (int)row->value, !element, element);
    return tn_sequence_of(b, sequence->form.dtype, list.items, list.count);
  }
  if (element && tn_dim_is(row, 0)) return prepend(b, sequence, element);
  sequence = tn_unshifted(b, sequence);
  const tn_dim *zero = tn_extent(b, 0);
  const tn_dim *next = tn_dim_offset(row, !element);
  const tn_dim *start = offset_of(b, sequence, row);
  const tn_dim *end = element ? start : offset_of(b, sequence, next);
  tn_bundle head = {.form = sequence->form,
                    .data = between(b, sequence->data, zero, start),
                    .index = between(b, sequence->index, zero, row)};
  if (element) head = *tn_sequence_append(b, &head, element);

  tn_value *rows = between(b, sequence->index, next, tn_sequence_length(sequence));
  rows = shift_rows(b, rows, tn_dim_scalar(b, tn_dim_sub(tn_size(head.data, 0), end)));
  tn_value *rest = between(b, sequence->data, end, tn_size(sequence->data, 0));
  head.data = tn_concat(b, (tn_value *[]){head.data, rest}, 2, 0);
  head.index = tn_concat(b, (tn_value *[]){head.index, rows}, 2, 0);
  return tn_new_bundle(b, &head);
}

const tn_bundle *tn_sequence_insert(tn_builder *b, const tn_bundle *sequence, tn_value *element,
                                    const tn_dim *position) {
  const tn_dim *row = from_start(b, sequence, position, 1);
  if (tn_dim_equal(row, tn_sequence_length(sequence)) == TN_YES)
    return tn_sequence_append(b, sequence, element);
  return splice(b, sequence, row, element);
}

const tn_bundle *tn_sequence_erase(tn_builder *b, const tn_bundle *sequence,
                                   const tn_dim *position) {
  return splice(b, sequence, from_start(b, sequence, position, 0), NULL);
}
