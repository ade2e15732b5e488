// base/values/role.h: how tensors make up the values that are not tensors.
//
// The graph IR and the VM know only tensors. Any other input or output of a model is a run of
// ports with one name, whose roles say how they compose:
//
//   value = [presence] (tensor | data table | keys values)
#ifndef TENON_BASE_VALUES_ROLE_H
#define TENON_BASE_VALUES_ROLE_H

#include "base/values/dtype.h"

// The last is a sequence of maps that share their keys.
typedef enum tn_kind { TN_KIND_TENSOR, TN_KIND_SEQUENCE, TN_KIND_MAP, TN_KIND_MAPS } tn_kind;

// Artifacts store these numbers.
typedef enum tn_role {
  TN_ROLE_TENSOR,
  TN_ROLE_PRESENCE,  // bool[]: whether an optional holds the value that follows.
  TN_ROLE_DATA,      // [total]: a sequence's elements in order, each flat, with no gaps.
  TN_ROLE_TABLE,     // i64[length, TN_ROW_WIDTH]: a row for each of those elements.
  TN_ROLE_KEYS,      // [count]
  TN_ROLE_VALUES,    // [count] for a map; [length, count] for a sequence of maps.
  TN_ROLE_COUNT
} tn_role;

// A row of a sequence's table. The extents past the element's rank are 1.
enum {
  TN_ROW_OFFSET,
  TN_ROW_SIZE,
  TN_ROW_RANK,
  TN_ROW_EXTENTS,
  TN_ROW_WIDTH = TN_ROW_EXTENTS + TN_MAX_RANK
};

enum { TN_MAX_PARTS = 3 };  // Of one value.

// Whether the next port belongs to the same value.
static inline bool tn_role_continues(tn_role role) {
  return role == TN_ROLE_PRESENCE || role == TN_ROLE_DATA || role == TN_ROLE_KEYS;
}

#endif
