// runtime/builtins/text/pieces.h: the results of the builtins that cut strings into pieces.
#ifndef TENON_RUNTIME_BUILTINS_TEXT_PIECES_H
#define TENON_RUNTIME_BUILTINS_TEXT_PIECES_H

#include "runtime/builtins/text/text.h"

// Where one string's pieces go. Those past the width are only counted.
typedef struct tn_piece_row {
  const tn_builtin_call *call;
  int64_t number, width;
  int64_t found;
} tn_piece_row;

// Whether the first input is str[n], and the results str[n, width] and i64[n].
static inline bool tn_fits_pieces(const tn_builtin_call *call) {
  int64_t count = call->inputs[0].shape[0], width = call->results[0].shape[1];
  return tn_tensor_is(&call->inputs[0], TN_STRING, 1, &count) &&
         tn_tensor_is(&call->results[0], TN_STRING, 2, (int64_t[]){count, width}) &&
         tn_tensor_is(&call->results[1], TN_I64, 1, &count);
}

static inline tn_piece_row tn_open_row(const tn_builtin_call *call, int64_t number) {
  return (tn_piece_row){call, number, call->results[0].shape[1], 0};
}

static inline tenon_status tn_add_piece(tn_piece_row *r, const char *start, const char *end) {
  if (r->found++ >= r->width) return TENON_OK;
  return tn_write_text(r->call, (r->number * r->width) + r->found - 1, start,
                       (size_t)(end - start));
}

static inline void tn_close_row(const tn_piece_row *r) {
  const tn_tensor *results = r->call->results;
  ((tn_loose_int *)results[1].data)[r->number] = r->found;
  for (int64_t k = r->found; k < r->width; k++)
    ((tn_loose_int *)results[0].data)[(r->number * r->width) + k] = 0;
}

#endif
