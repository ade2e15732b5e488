// ort/values/value.h: tensors, sequences and maps, as a host holds them.
//
// A value counts its holders, so a binding can keep one that the host has released. It needs no
// session, and may be released on any thread.
#ifndef TENON_ORT_VALUES_VALUE_H
#define TENON_ORT_VALUES_VALUE_H

#include <stdatomic.h>

#include "ort/api.h"
#include "ort/values/spares.h"
#include "runtime/caches/lending.h"

struct OrtValue {
  atomic_size_t holders;
  ONNXType kind;
  bool is_absent;  // An empty optional.
  // Of a tensor, or of a sequence's tensors, or of a map's values.
  ONNXTensorElementDataType dtype;

  // A sequence's values. A map has two tensors: its keys, which rise, and its values.
  OrtValue **elements;
  size_t length;

  // A tensor. Each string is a tenon_string with memory of its own, and types of 2 or 4 bits are
  // packed, the first element lowest.
  void *data;  // Read it only through tn_ort_data().
  size_t count;
  size_t bytes;
  OrtMemoryInfo memory;
  OrtAllocator *allocator;   // Frees the data, unless it is NULL.
  tn_ort_loan loan;          // Or it lies where a run has written it.
  tn_lent_present *present;  // Or it is this,
  atomic_bool is_unseen;     // which has gaps, and is copied to `data` once the host asks for it.
  size_t rank;
  int64_t shape[];
};

// What a run reads in the place of the tensor's data, or NULL.
static inline const tn_lent_present *tn_ort_unseen_present(const OrtValue *tensor) {
  return tensor->is_unseen ? tensor->present : NULL;
}

void tn_ort_show_present(const OrtValue *tensor);

// The one way to a tensor's elements.
static inline void *tn_ort_data(const OrtValue *tensor) {
  if (tensor->is_unseen) tn_ort_show_present(tensor);
  return tensor->data;
}

static inline OrtValue *tn_ort_retain(const OrtValue *value) {
  atomic_fetch_add_explicit(&((OrtValue *)value)->holders, 1, memory_order_relaxed);
  return (OrtValue *)value;
}

// How many bits an element takes in a host's tensor. 0 for a type that does not exist.
size_t tn_ort_bits(ONNXTensorElementDataType dtype);

// With room for its elements, which are unset unless they are strings.
OrtStatus *tn_ort_new_tensor(ONNXTensorElementDataType dtype, const int64_t *shape, size_t rank,
                             OrtValue **out);
// Without that room: the caller sets `data`.
OrtStatus *tn_ort_new_view(ONNXTensorElementDataType dtype, const int64_t *shape, size_t rank,
                           OrtValue **out);
// It gives the present back in the end, unless this fails.
OrtStatus *tn_ort_new_present(ONNXTensorElementDataType dtype, const int64_t *shape, size_t rank,
                              tn_lent_present *present, OrtValue **out);
// Whose elements are all NULL.
OrtStatus *tn_ort_new_container(ONNXType kind, ONNXTensorElementDataType dtype, size_t length,
                                OrtValue **out);
OrtStatus *tn_ort_new_absent(ONNXType kind, ONNXTensorElementDataType dtype, OrtValue **out);
// Returns `status`. Unless that is success, it releases the value and forgets it.
OrtStatus *tn_ort_settle(OrtStatus *status, OrtValue **value);

OrtStatus *tn_ort_require_tensor(const OrtValue *value);
bool tn_ort_has_shape(const OrtValue *tensor, const int64_t *shape, size_t rank);
OrtStatus *tn_ort_set_string(OrtValue *tensor, size_t index, const char *bytes, size_t size);
// To a tensor of the same type and size.
OrtStatus *tn_ort_copy_elements(OrtValue *to, const OrtValue *from);

// Where each of the rising keys is among these, with the first of any that are equal. The caller
// frees `*order`.
OrtStatus *tn_ort_order_keys(ONNXTensorElementDataType dtype, const void *keys, size_t *count,
                             size_t **order);
// A vector of the elements at those places.
OrtStatus *tn_ort_gather(ONNXTensorElementDataType dtype, const void *data, const size_t *order,
                         size_t count, OrtValue **out);

#endif
