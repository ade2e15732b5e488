// opener/opener.h: opening an ONNX model from a process that has no compiler in it.
//
//   model + flags ─▶ origin ─┬─ a .tenon file ──────────────────────────┬─▶ tenon_model
//                            ├─ an entry of the cache ──────────────────┤
//                            └─ `tenon compile`, in a child process ────┘
//
// The compiler has a process of its own so that Ctrl-C ends it, its memory goes back to the system,
// and LLVM never meets another copy of itself. What the caller holds in memory, such as a decrypted
// model, goes there in files that have no name and never reach the disk.
//
// A failure is explained in `diag`, which starts zeroed. TENON_INVALID_ARGUMENT means that the
// model or a flag is refused. Any number of threads may share an origin.
#ifndef TENON_OPENER_OPENER_H
#define TENON_OPENER_OPENER_H

#include "opener/outline.h"
#include "runtime/tenon.h"

// One word of the compiler's command line: `text`, and then the name of a file if there is one.
// A flag holds its value, as in "--padding=mask", or "--operators=" with a path.
typedef struct tn_argument {
  const char *text;
  const char *path;   // The file is on the disk,
  const void *bytes;  // or in memory.
  size_t size;
} tn_argument;

typedef TN_LIST(tn_argument) tn_arguments;

// The texts of the arguments that say where external data is. A file's goes on with "LOCATION=".
#define TN_DATA_FOLDER "--data-folder="
#define TN_DATA_FILE "--data-file="

// The text of an argument from a host that has ONNX Runtime's interface. It stands for
// --cache=auto, unless the other flags say something else of caches or of outputs.
#define TN_CACHE_BY_DEFAULT "--cache-by-default"

typedef struct tn_origin_request {
  const char *program;  // The path of `tenon`, which need not exist until something is compiled.
  tn_argument model;    // ONNX or .tenon. Its text is empty.
  tn_arguments flags;
  // An artifact holds the weights and the constants. So if any come from memory, it stays there
  // too, unless this is set.
  bool caches_memory;
} tn_origin_request;

// Called on the caller's thread. Either function may be NULL.
typedef struct tn_listener {
  bool (*is_cancelled)(void *state);  // Asked often while waiting, and after a warning.
  void (*warn)(void *state, const char *message);
  void *state;
} tn_listener;

// All that a model is compiled from. It outlives the first compile, since calls may need more.
typedef struct tn_model_origin tn_model_origin;

// This is quick, and is the only function that reads the environment or the working folder. It
// copies all but `bytes`.
tenon_status tn_origin_create(const tn_origin_request *request, tn_model_origin **origin,
                              tn_diag *diag);
// Copies those too, before other threads share the origin.
tenon_status tn_origin_copy_bytes(tn_model_origin *origin, tn_diag *diag);
// Accepts NULL. The models that it has opened stay open.
void tn_origin_destroy(tn_model_origin *origin);

const tn_outline *tn_origin_outline(const tn_model_origin *origin);
// Whether it is compiled with a flag such as "--keep", which may have come from the environment.
bool tn_origin_has_flag(const tn_model_origin *origin, const char *flag);

// With `more` flags, which are only text, the files must still be what they were at first. If the
// caller `assumes_intact`, an artifact in a file is used in place. Its weights are verified anyway.
tenon_status tn_origin_open(tn_model_origin *origin, tn_arguments more, bool assumes_intact,
                            const tn_listener *listener, tenon_model **model, tn_diag *diag);

// For a call that was `declined` with that message, where --like has not helped for that `cause`.
// Puts what to tell the caller in `diag`. From now on, opening with those flags fails at once.
void tn_origin_give_up(tn_model_origin *origin, tn_arguments like, const char *declined,
                       const char *cause, tn_diag *diag);

// Runs any `tenon COMMAND FLAG... MODEL INPUT...`, with the request's own flags. A report of a
// mismatch or of a refusal is no failure. The caller frees what it has `printed`.
tenon_status tn_origin_call(tn_model_origin *origin, const char *command, tn_arguments inputs,
                            const tn_listener *listener, char **printed, tn_diag *diag);

#endif
