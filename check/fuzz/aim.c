// From the words that a user aims the fuzzer with.
#include <stdlib.h>
#include <string.h>

#include "base/text/suggest.h"
#include "check/fuzz/recipe.h"

enum { OLDEST_OPSET = 13, NEWEST_OPSET = 29 };

bool tn_is_listed(tn_names names, const char *name) {
  for (int k = 0; k < names.count; k++)
    if (!strcmp(names.items[k], name)) return true;
  return false;
}

tn_names tn_split_names(tn_arena *arena, const char *list) {
  tn_names names = {0};
  char *rest = tn_arena_format(arena, "%s", list ? list : "");
  for (const char *name; (name = strtok_r(rest, ", ", &rest));) TN_PUSH(arena, names, name);
  return names;
}

static _Noreturn void refuse(tn_arena *arena, const char *what, const char *typed,
                             tn_candidates known) {
  const char *nearest = tn_nearest(typed, known);
  tn_raise(tn_arena_diag(arena), TN_INVALID, "%s '%s'%s", what, typed,
           nearest ? tn_arena_format(arena, "; did you mean '%s'?", nearest) : "");
}

static tn_names read_op_types(tn_arena *arena, const char *list) {
  tn_names made = tn_recipe_op_types(arena), names = tn_split_names(arena, list);
  for (int k = 0; k < names.count; k++)
    if (!tn_is_listed(made, names.items[k]))
      refuse(arena, "no recipe makes the operator", names.items[k],
             (tn_candidates){made.items, made.count, made.capacity});
  return names;
}

static unsigned read_dtypes(tn_arena *arena, const char *list) {
  tn_names names = tn_split_names(arena, list);
  unsigned dtypes = 0;
  for (int k = 0; k < names.count; k++) {
    tn_candidates known = {0};
    unsigned found = 0;
    for (tn_dtype dtype = 0; dtype < TN_DTYPE_END; dtype++) {
      if (!(TN_MOVABLE >> dtype & 1)) continue;
      TN_PUSH(arena, known, tn_dtype_long_name(dtype));
      if (!strcmp(names.items[k], tn_dtype_long_name(dtype))) found = 1U << dtype;
    }
    if (!found) refuse(arena, "no recipe computes on the type", names.items[k], known);
    dtypes |= found;
  }
  return dtypes;
}

static void read_opsets(tn_arena *arena, const char *range, tn_aim *aim) {
  char *end;
  long first = strtol(range, &end, 10);
  long last = strncmp(end, "..", 2) == 0 ? strtol(end + 2, &end, 10) : first;
  if (*end || first < OLDEST_OPSET || last < first || last > NEWEST_OPSET)
    tn_raise(tn_arena_diag(arena), TN_INVALID, "--opset takes N or N..M, from %d to %d, not '%s'",
             OLDEST_OPSET, NEWEST_OPSET, range);
  aim->first_opset = (int)first;
  aim->last_opset = (int)last;
}

tn_aim tn_read_aim(tn_arena *arena, const char *op_types, const char *skipped_op_types,
                   const char *dtypes, const char *opsets) {
  tn_aim aim = {read_op_types(arena, op_types), read_op_types(arena, skipped_op_types),
                .dtypes = read_dtypes(arena, dtypes)};
  if (opsets) read_opsets(arena, opsets, &aim);
  for (int k = 0; k < aim.op_types.count; k++)
    if (tn_is_listed(aim.skipped_op_types, aim.op_types.items[k]))
      tn_raise(tn_arena_diag(arena), TN_INVALID, "'%s' is both in --ops and in --skip-ops",
               aim.op_types.items[k]);
  return aim;
}
