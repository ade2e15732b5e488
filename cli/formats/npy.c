// cli/formats/npy.c: one array, as numpy.lib.format describes it.
//
//   \x93NUMPY | version | header size | {'descr': '<f4', 'fortran_order': False, ...} | data
//
// The header's size takes two bytes in version 1, and four in versions 2 and 3.
#include "cli/formats/npy.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "'<' is taken for the native order");

static const char magic[] = "\x93NUMPY";
enum { MAGIC_SIZE = sizeof magic - 1, DATA_ALIGNMENT = 64 };

static const char *const type_codes[TN_DTYPE_END] = {
    [TN_F16] = "f2", [TN_F32] = "f4", [TN_F64] = "f8", [TN_BOOL] = "b1",
    [TN_I8] = "i1",  [TN_I16] = "i2", [TN_I32] = "i4", [TN_I64] = "i8",
    [TN_U8] = "u1",  [TN_U16] = "u2", [TN_U32] = "u4", [TN_U64] = "u8",
};

typedef struct header {
  tn_arena *arena;
  const char *next;  // What is left of the text, up to a NUL.
  tn_tensor tensor;
  bool big_endian;
  bool column_major;
  bool has_order;
  bool has_shape;
} header;

static _Noreturn void malformed(const header *h) {
  tn_raise(tn_arena_diag(h->arena), TN_INVALID, "the .npy header is malformed");
}

static bool accept(header *h, const char *word) {
  while (isspace((unsigned char)*h->next)) h->next++;
  if (strncmp(h->next, word, strlen(word)) != 0) return false;
  h->next += strlen(word);
  return true;
}

static void expect(header *h, const char *word) {
  if (!accept(h, word)) malformed(h);
}

static const char *parse_string(header *h) {
  if (!accept(h, "\"")) expect(h, "'");
  const char *start = h->next;
  const char *end = strchr(start, start[-1]);
  if (!end) malformed(h);
  h->next = end + 1;
  return tn_arena_format(h->arena, "%.*s", (int)(end - start), start);
}

static void parse_type(header *h) {
  const char *description = accept(h, "[") ? "record" : parse_string(h);
  h->big_endian = description[0] == '>';
  const char *code = description + strspn(description, "<>|=");
  for (int dtype = 0; dtype < TN_DTYPE_END; dtype++) {
    if (type_codes[dtype] && strcmp(code, type_codes[dtype]) == 0) {
      h->tensor.dtype = (tn_dtype)dtype;
      return;
    }
  }
  tn_raise(tn_arena_diag(h->arena), TN_UNSUPPORTED,
           "numpy's type '%s' is not supported; save integers, floats or bools, or use a .pb file",
           description);
}

static void parse_shape(header *h) {
  h->tensor.rank = 0;
  expect(h, "(");
  while (!accept(h, ")")) {
    if (h->tensor.rank == TN_MAX_RANK)
      tn_raise(tn_arena_diag(h->arena), TN_UNSUPPORTED, "the rank is above %d", TN_MAX_RANK);
    if (!isdigit((unsigned char)*h->next)) malformed(h);
    char *end;
    errno = 0;
    h->tensor.shape[h->tensor.rank++] = strtoll(h->next, &end, 10);
    if (errno) malformed(h);
    h->next = end;
    accept(h, "L");  // Python 2 wrote long integers so.
    accept(h, ",");
  }
  h->has_shape = true;
}

static void parse_header(header *h) {
  expect(h, "{");
  while (!accept(h, "}")) {
    const char *key = parse_string(h);
    expect(h, ":");
    if (strcmp(key, "descr") == 0) {
      parse_type(h);
    } else if (strcmp(key, "shape") == 0) {
      parse_shape(h);
    } else if (strcmp(key, "fortran_order") == 0) {
      h->column_major = accept(h, "True");
      if (!h->column_major) expect(h, "False");
      h->has_order = true;
    } else {
      malformed(h);
    }
    accept(h, ",");
  }
  if (!h->tensor.dtype || !h->has_order || !h->has_shape) malformed(h);
}

static size_t data_size(const header *h) {
  int64_t size = tn_dtype_size(h->tensor.dtype);
  for (int axis = 0; axis < h->tensor.rank; axis++) {
    if (__builtin_mul_overflow(size, h->tensor.shape[axis], &size)) malformed(h);
  }
  return (size_t)size;
}

static int64_t column_major_position(const tn_tensor *tensor, int64_t row_major) {
  int64_t position = 0;
  for (int axis = tensor->rank - 1; axis >= 0; axis--) {
    position = position * tensor->shape[axis] + row_major % tensor->shape[axis];
    row_major /= tensor->shape[axis];
  }
  return position;
}

static void copy_elements(const header *h, const unsigned char *source) {
  int size = tn_dtype_size(h->tensor.dtype);
  int64_t count = tn_tensor_count(&h->tensor);
  unsigned char *target = h->tensor.data;
  for (int64_t i = 0; i < count; i++, target += size) {
    int64_t position = h->column_major ? column_major_position(&h->tensor, i) : i;
    const unsigned char *element = source + position * size;
    for (int k = 0; k < size; k++) target[k] = element[h->big_endian ? size - 1 - k : k];
    if (h->tensor.dtype == TN_BOOL) *target = *target != 0;
  }
}

tn_tensor tn_decode_npy(tn_arena *arena, const void *bytes, size_t size) {
  tn_diag *diag = tn_arena_diag(arena);
  const unsigned char *file = bytes;
  if (size < MAGIC_SIZE + 6 || memcmp(file, magic, MAGIC_SIZE) != 0)
    tn_raise(diag, TN_INVALID, "not a .npy file");
  int version = file[MAGIC_SIZE];
  if (version < 1 || version > 3)
    tn_raise(diag, TN_UNSUPPORTED, "version %d of the .npy format is not supported", version);

  size_t field_size = version == 1 ? 2 : 4;
  size_t header_start = MAGIC_SIZE + 2 + field_size;
  uint32_t header_size = 0;
  memcpy(&header_size, file + MAGIC_SIZE + 2, field_size);
  if (header_size > size - header_start) tn_raise(diag, TN_INVALID, "the .npy header is cut short");
  tn_text text = {.arena = arena};
  tn_text_append(&text, file + header_start, header_size);
  header h = {.arena = arena, .next = tn_text_string(&text)};
  parse_header(&h);

  size_t data_start = header_start + header_size;
  if (data_size(&h) != size - data_start)
    tn_raise(diag, TN_INVALID, "the header describes %zu bytes of data, but %zu follow it",
             data_size(&h), size - data_start);
  h.tensor.data = tn_arena_alloc(arena, 1, size - data_start);
  copy_elements(&h, file + data_start);
  return h.tensor;
}

bool tn_npy_holds(tn_dtype dtype) {
  return type_codes[dtype] != NULL;
}

void tn_encode_npy(tn_text *out, const tn_tensor *tensor) {
  int size = tn_dtype_size(tensor->dtype);

  tn_text text = {.arena = out->arena};
  tn_text_printf(&text, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                 size == 1 ? '|' : '<', type_codes[tensor->dtype]);
  for (int axis = 0; axis < tensor->rank; axis++)
    tn_text_printf(&text, "%" PRId64 ", ", tensor->shape[axis]);
  tn_text_printf(&text, ")}");
  while ((MAGIC_SIZE + 4 + text.size + 1) % DATA_ALIGNMENT) tn_text_printf(&text, " ");
  tn_text_printf(&text, "\n");

  uint16_t header_size = (uint16_t)text.size;
  tn_text_append(out, magic, MAGIC_SIZE);
  tn_text_append(out, (const unsigned char[]){1, 0}, 2);
  tn_text_append(out, &header_size, sizeof header_size);
  tn_text_append(out, text.bytes, text.size);
  tn_text_append(out, tensor->data, tn_bytes_of(tensor));
}
