#include "base/values/datum.h"

#include <string.h>

void tn_datum_add_part(tn_datum *datum, tn_role role, const tn_tensor *part) {
  if (role == TN_ROLE_PRESENCE) {
    datum->is_optional = true;
    datum->is_absent = part->data && !*(const uint8_t *)part->data;
  } else if (role == TN_ROLE_TABLE || role == TN_ROLE_KEYS) {
    datum->index = *part;
  } else {
    datum->data = *part;
  }
  if (role == TN_ROLE_DATA) datum->kind = TN_KIND_SEQUENCE;
  if (role == TN_ROLE_VALUES) datum->kind = part->rank == 1 ? TN_KIND_MAP : TN_KIND_MAPS;
}

tn_tensor tn_datum_part(const tn_datum *datum, tn_role role) {
  static const uint64_t zero = 0;
  static const bool truths[] = {false, true};
  if (role == TN_ROLE_PRESENCE)
    return (tn_tensor){.dtype = TN_BOOL, .data = (void *)&truths[!datum->is_absent]};
  tn_tensor part = role == TN_ROLE_TABLE || role == TN_ROLE_KEYS ? datum->index : datum->data;
  if (!datum->is_absent) return part;
  memset(part.shape, 0, sizeof part.shape);
  if (role == TN_ROLE_TABLE) part.shape[1] = TN_ROW_WIDTH;
  part.data = (void *)&zero;
  return part;
}

int64_t tn_datum_length(const tn_datum *datum) {
  if (datum->is_absent || datum->kind == TN_KIND_TENSOR) return 0;
  return datum->kind == TN_KIND_MAPS ? datum->data.shape[0] : datum->index.shape[0];
}

tn_datum tn_datum_element(const tn_datum *sequence, int64_t k) {
  tn_datum element = {.data = {.dtype = sequence->data.dtype, .data = sequence->data.data}};
  int64_t offset;
  if (sequence->kind == TN_KIND_MAPS) {
    element.kind = TN_KIND_MAP;
    element.index = sequence->index;
    element.data.rank = 1;
    element.data.shape[0] = sequence->data.shape[1];
    offset = k * element.data.shape[0];
  } else {
    const int64_t *row = (const int64_t *)sequence->index.data + (k * TN_ROW_WIDTH);
    element.data.rank = (int)row[TN_ROW_RANK];
    memcpy(element.data.shape, row + TN_ROW_EXTENTS, sizeof element.data.shape);
    offset = row[TN_ROW_OFFSET];
  }
  if (offset)
    element.data.data = (char *)element.data.data + (offset * tn_dtype_size(element.data.dtype));
  return element;
}

void tn_describe_element(int64_t *row, int64_t offset, const tn_tensor *element) {
  row[TN_ROW_OFFSET] = offset;
  row[TN_ROW_SIZE] = tn_tensor_count(element);
  row[TN_ROW_RANK] = element->rank;
  for (int axis = 0; axis < TN_MAX_RANK; axis++)
    row[TN_ROW_EXTENTS + axis] = axis < element->rank ? element->shape[axis] : 1;
}
