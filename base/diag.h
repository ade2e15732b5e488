// base/diag.h: how the compiler reports failure.
//
// Everything that the compiler allocates belongs to an arena, so a failure has nothing to undo.
// tn_raise() therefore leaves straight for the nearest tn_try(), and the code between the two
// never runs on a half-built value. A function that returns tn_status has its own tn_try() and
// never raises. Whoever holds something other than arena memory (a file, an LLVM handle) hands
// it to tn_arena_defer().
#ifndef TENON_BASE_DIAG_H
#define TENON_BASE_DIAG_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>

#define TN_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define TN_COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

typedef enum tn_status {
  TN_OK,
  TN_INVALID,      // The input is malformed.
  TN_UNSUPPORTED,  // The input is valid, but not implemented or past a limit.
  TN_IO_ERROR,
  TN_NO_MEMORY,
  TN_INTERNAL,  // A fault in Tenon itself.
} tn_status;

enum { TN_MESSAGE_CAPACITY = 4096 };

// Start it zeroed. It must outlive the arenas and graphs that report to it.
typedef struct tn_diag {
  tn_status status;
  char message[TN_MESSAGE_CAPACITY];
  jmp_buf *handler;
  // For base/system/overwrite.h:
  struct tn_map *outputs;
  bool has_clash;  // The failure is the command's, and says nothing about the file being read.
} tn_diag;

// Runs `body` and returns TN_OK, or the status that it raised.
tn_status tn_try(tn_diag *diag, void (*body)(void *), void *argument);
// Likewise, but only says whether it got through. Any failure but TN_INVALID or TN_UNSUPPORTED is
// raised again.
bool tn_is_accepted(tn_diag *diag, void (*body)(void *), void *argument);

// The arguments may include diag->message, to put a context before a caught failure.
_Noreturn void tn_raise(tn_diag *diag, tn_status status, const char *format, ...) TN_PRINTF(3);
_Noreturn void tn_reraise(tn_diag *diag);

// Record a failure and return its status, without raising it.
tn_status tn_report(tn_diag *diag, tn_status status, const char *format, ...) TN_PRINTF(3);
tn_status tn_vreport(tn_diag *diag, tn_status status, const char *format, va_list arguments);

#endif
