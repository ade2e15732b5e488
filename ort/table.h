// ort/table.h: the table OrtApi as a struct, and OrtApiBase, which leads to it.
#ifndef TENON_ORT_TABLE_H
#define TENON_ORT_TABLE_H

#include "ort/types.h"

// The caller of a function that is not implemented passes arguments, and expects its own type of
// result. On the supported ABIs, one that ignores the former and returns a pointer serves for all.
typedef void *tn_ort_stand_in(void);

// A table only grows. A host of a later release may call past the end of api.def.
enum { TN_ORT_LATER_SLOTS = 512 };

// NOLINTBEGIN(bugprone-macro-parentheses): these are declarations.
typedef struct tn_ort_table {
#define TN_ORT(result, name, ...) result (*name)(__VA_ARGS__);
#define TN_ORT_NOTHING(name) tn_ort_stand_in *name;
#define TN_ORT_LACKS(name) tn_ort_stand_in *name;
#define TN_ORT_TABLE(name) tn_ort_stand_in *name;
#include "ort/api.def"
  tn_ort_stand_in *later[TN_ORT_LATER_SLOTS];
} tn_ort_table;
// NOLINTEND(bugprone-macro-parentheses)

typedef struct tn_ort_base {
  const tn_ort_table *(*GetApi)(uint32_t version);
  const char *(*GetVersionString)(void);
} tn_ort_base;

#endif
