// driver/plans_file.h: the text file in which `tenon compile --measure` keeps its winners.
#ifndef TENON_DRIVER_PLANS_FILE_H
#define TENON_DRIVER_PLANS_FILE_H

#include "driver/driver.h"

// The one that --plans has `named`, or where that is NULL, the model's path with .plans added.
const char *tn_plans_path(tn_arena *arena, const char *model, const char *named);

// Adds the file's preferences to the options' `plan`. It need only exist if it is `named`. Raises.
void tn_read_plans(tn_arena *arena, const char *model, const char *named,
                   tn_compile_options *options);

// Raises if the file is not ours to replace, or cannot be written. Leaves it as it is.
void tn_reserve_plans(tn_arena *arena, const char *path);
// `lines` each hold a preference, and perhaps a comment after a #.
void tn_write_plans(tn_arena *arena, const char *path, const char *lines);

#endif
