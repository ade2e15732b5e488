// base/values/datum.h: a concrete value of any kind, held as the parts that base/values/role.h
// describes.
#ifndef TENON_BASE_VALUES_DATUM_H
#define TENON_BASE_VALUES_DATUM_H

#include "base/values/role.h"

// Where only its type is meant, the tensors have no data and a symbolic extent is -1.
typedef struct tn_datum {
  tn_kind kind;
  bool is_optional;
  bool is_absent;
  tn_tensor data;   // The tensor, a sequence's data or a map's values.
  tn_tensor index;  // A sequence's table or a map's keys.
} tn_datum;

static inline tn_datum tn_absent(const tn_datum *type) {
  return (tn_datum){type->kind, true, true, type->data, type->index};
}

// Puts a part in its place. Start with a zeroed datum.
void tn_datum_add_part(tn_datum *datum, tn_role role, const tn_tensor *part);
// The part with that role, which for an absent optional is as empty as its type allows.
tn_tensor tn_datum_part(const tn_datum *datum, tn_role role);

// The elements of a sequence of either kind, the entries of a map, and 0 for a tensor.
int64_t tn_datum_length(const tn_datum *datum);
// A view of the k-th tensor or map of a sequence.
tn_datum tn_datum_element(const tn_datum *sequence, int64_t k);

// Fills the row of a sequence's table for an element that starts at `offset`.
void tn_describe_element(int64_t *row, int64_t offset, const tn_tensor *element);

#endif
