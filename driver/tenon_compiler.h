// tenon_compiler.h: compiling ONNX models, from C or C++. docs/compiler-api.md has an example.
//
// The library never prints or exits, except that LLVM ends the process if it runs out of memory.
// Any number of threads may compile at once. Statuses and errors are those of tenon.h. Each option
// is the flag of `tenon compile` that its comment names, and messages call it by that name.
#ifndef TENON_COMPILER_H
#define TENON_COMPILER_H

#include "tenon.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tenon_compiler tenon_compiler;  // Options, for any number of models.

// With the defaults of `tenon compile`. On failure `*compiler` is NULL.
TENON_API tenon_status tenon_compiler_create(tenon_compiler **compiler, tenon_error *error);
// Accepts NULL.
TENON_API void tenon_compiler_destroy(tenon_compiler *compiler);

// These copy what they are given, and a failure changes nothing. Each replaces an earlier call
// about the same thing. The target, and what depends on a file or the model, is checked when
// compiling. None may be called while `compiler` is in use on another thread.

// -O
TENON_API tenon_status tenon_compiler_set_level(tenon_compiler *compiler, int level,
                                                tenon_error *error);
// --target
TENON_API tenon_status tenon_compiler_set_target(tenon_compiler *compiler, const char *target,
                                                 tenon_error *error);
// --precision
TENON_API tenon_status tenon_compiler_set_precision(tenon_compiler *compiler, const char *precision,
                                                    tenon_error *error);
// --keep-float
TENON_API tenon_status tenon_compiler_keep_float(tenon_compiler *compiler, const char *nodes,
                                                 tenon_error *error);
// --dim NAME=LOW..HIGH
TENON_API tenon_status tenon_compiler_set_dim(tenon_compiler *compiler, const char *name,
                                              int64_t low, int64_t high, tenon_error *error);
// --shape: axis k is called names[k], or where `names` or that entry is NULL, is fixed at sizes[k].
TENON_API tenon_status tenon_compiler_set_shape(tenon_compiler *compiler, const char *input,
                                                int rank, const char *const *names,
                                                const int64_t *sizes, tenon_error *error);
// --like
TENON_API tenon_status tenon_compiler_set_like(tenon_compiler *compiler, const char *input,
                                               int rank, const int64_t *shape, tenon_error *error);
// --const, from dense numbers. An input has either a shape or a constant.
TENON_API tenon_status tenon_compiler_set_constant(tenon_compiler *compiler, const char *input,
                                                   tenon_dtype dtype, int rank,
                                                   const int64_t *shape, const void *data,
                                                   tenon_error *error);
// --cache PAST=PRESENT; each call adds a pair.
TENON_API tenon_status tenon_compiler_add_cache(tenon_compiler *compiler, const char *past,
                                                const char *present, tenon_error *error);
// --cache auto
TENON_API tenon_status tenon_compiler_find_caches(tenon_compiler *compiler, tenon_error *error);
// --cache float16
TENON_API tenon_status tenon_compiler_find_float16_caches(tenon_compiler *compiler,
                                                          tenon_error *error);
// --padding; each call adds a mask.
TENON_API tenon_status tenon_compiler_add_padding(tenon_compiler *compiler, const char *input,
                                                  tenon_error *error);
// --keep; each call adds an output, or a slice of one.
TENON_API tenon_status tenon_compiler_keep_output(tenon_compiler *compiler, const char *output,
                                                  tenon_error *error);
// --operators; each call adds a file.
TENON_API tenon_status tenon_compiler_add_operators(tenon_compiler *compiler, const char *path,
                                                    tenon_error *error);
// --data-folder
TENON_API tenon_status tenon_compiler_set_data_folder(tenon_compiler *compiler, const char *folder,
                                                      tenon_error *error);
// --data-file LOCATION=PATH
TENON_API tenon_status tenon_compiler_set_data_file(tenon_compiler *compiler, const char *location,
                                                    const char *path, tenon_error *error);
// --tune
TENON_API tenon_status tenon_compiler_set_tune(tenon_compiler *compiler, const char *target,
                                               tenon_error *error);
// --plan
TENON_API tenon_status tenon_compiler_set_plan(tenon_compiler *compiler, const char *words,
                                               tenon_error *error);
// --plans. Unlike the command, the library reads no such file unless it is named.
TENON_API tenon_status tenon_compiler_set_plans(tenon_compiler *compiler, const char *path,
                                                tenon_error *error);
// --freeze-defaults, --flush-subnormals, --checked and --verify, each unless `on` is 0.
TENON_API tenon_status tenon_compiler_set_freeze_defaults(tenon_compiler *compiler, int on,
                                                          tenon_error *error);
TENON_API tenon_status tenon_compiler_set_flush_subnormals(tenon_compiler *compiler, int on,
                                                           tenon_error *error);
TENON_API tenon_status tenon_compiler_set_checked(tenon_compiler *compiler, int on,
                                                  tenon_error *error);
TENON_API tenon_status tenon_compiler_set_verify(tenon_compiler *compiler, int on,
                                                 tenon_error *error);

// Writes a .tenon file and no other; a failure leaves whatever was at `output` as it was. An
// `output` that is the model, its external data or a declaration is refused. `compiler` is only
// read, and NULL stands for the defaults. A malformed model is TENON_INVALID_ARGUMENT, and a valid
// one that Tenon cannot compile is TENON_UNSUPPORTED.
TENON_API tenon_status tenon_compile(const tenon_compiler *compiler, const char *model,
                                     const char *output, tenon_error *error);

#ifdef __cplusplus
}
#endif

#endif
