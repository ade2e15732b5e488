// Tokens, types and elements. There is no token stream: the parser asks for what may come next.
#include "ir/text/scanner.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/values/element.h"
#include "ir/text/literal.h"

#define DIGITS "0123456789"
#define WORD_CHARACTERS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_."

enum { MAX_DEPTH = 256, MAX_LITERAL_LENGTH = 127 };

tn_scanner tn_scanner_open(tn_graph *graph, const char *text, size_t size) {
  char *copy = tn_arena_alloc(graph->arena, 1, size + 1);
  if (size) memcpy(copy, text, size);
  const char *start = strncmp(copy, "\xef\xbb\xbf", 3) == 0 ? copy + 3 : copy;
  return (tn_scanner){graph, .source = start, .at = start, .token = start, .end = copy + size};
}

void tn_scan_refuse_nul(tn_scanner *s) {
  s->token = s->source + strlen(s->source);
  if (s->token != s->end) tn_scan_fail(s, "text may not hold a NUL; save it as UTF-8");
  s->token = s->at;
}

const char *tn_scan_place(const tn_scanner *s, const char *place) {
  size_t line = 1;
  size_t column = 1;
  for (const char *c = s->source; c < place; c++) {
    line += *c == '\n';
    column = *c == '\n' ? 1 : column + ((*c & 0xc0) != 0x80);  // Whole UTF-8 characters.
  }
  return tn_arena_format(s->graph->arena, "line %zu, column %zu", line, column);
}

void tn_scan_fail(const tn_scanner *s, const char *format, ...) {
  tn_diag *diag = s->graph->diag;
  va_list arguments;
  va_start(arguments, format);
  tn_vreport(diag, TN_INVALID, format, arguments);
  va_end(arguments);
  tn_reraise(diag);
}

char tn_scan_peek(tn_scanner *s) {
  for (s->at += strspn(s->at, " \t\r\n"); *s->at == ';'; s->at += strspn(s->at, " \t\r\n"))
    s->at += strcspn(s->at, "\n");
  s->token = s->at;
  return *s->at;
}

bool tn_scan_on_same_line(tn_scanner *s) {
  tn_scan_peek(s);
  const char *before = s->at;
  while (before > s->source && strchr(" \t\r", before[-1])) before--;
  return before > s->source && before[-1] != '\n';
}

bool tn_scan_accept(tn_scanner *s, const char *token) {
  tn_scan_peek(s);
  size_t length = strlen(token);
  if (strncmp(s->at, token, length) != 0) return false;
  if (token[0] >= 'a' && token[0] <= 'z' && strspn(s->at, WORD_CHARACTERS) != length) return false;
  s->at += length;
  return true;
}

void tn_scan_expect(tn_scanner *s, const char *token) {
  if (!tn_scan_accept(s, token)) tn_scan_fail(s, "expected '%s'", token);
}

bool tn_scan_next_item(tn_scanner *s, int count, const char *close) {
  if (tn_scan_accept(s, close)) return false;
  if (count && !tn_scan_accept(s, ",")) tn_scan_fail(s, "expected ',' or '%s'", close);
  return true;
}

void tn_scan_descend(tn_scanner *s) {
  if (++s->depth > MAX_DEPTH) tn_scan_fail(s, "this is nested more than %d deep", MAX_DEPTH);
}

const char *tn_scan_word(tn_scanner *s, const char *what) {
  tn_scan_peek(s);
  size_t length = strspn(s->at, WORD_CHARACTERS);
  if (length == 0) tn_scan_fail(s, "expected %s", what);
  s->at += length;
  return memcpy(tn_arena_alloc(s->graph->arena, 1, length + 1), s->token, length);
}

// The character that the escape at s->at stands for.
static char scan_escape(tn_scanner *s) {
  const char *escape = s->at;
  s->at += 2;
  if (escape[1] == '"' || escape[1] == '\\') return escape[1];
  if (escape[1] == 'x' && strspn(s->at, DIGITS "abcdefABCDEF") >= 2) {
    long code = strtol((char[]){escape[2], escape[3], '\0'}, NULL, 16);
    s->at += 2;
    if (code) return (char)code;
  }
  s->token = escape;
  tn_scan_fail(s, "the escapes are \\\", \\\\ and \\x01 to \\xff");
}

const char *tn_scan_string(tn_scanner *s) {
  if (!tn_scan_accept(s, "\"")) tn_scan_fail(s, "expected a string");
  tn_text text = {.arena = s->graph->arena};
  for (;;) {
    size_t plain = strcspn(s->at, "\"\\\n");
    tn_text_append(&text, s->at, plain);
    s->at += plain;
    if (*s->at != '\\') break;
    tn_text_append(&text, &(char){scan_escape(s)}, 1);
  }
  if (*s->at != '"') tn_scan_fail(s, "this string does not end on its line");
  s->at++;
  return tn_text_string(&text);
}

const char *tn_scan_symbol_name(tn_scanner *s) {
  char first = tn_scan_peek(s);
  if (first >= '0' && first <= '9') tn_scan_fail(s, "expected a symbol");
  return first == '"' ? tn_scan_string(s) : tn_scan_word(s, "a symbol or a number");
}

int64_t tn_scan_integer(tn_scanner *s) {
  tn_scan_peek(s);
  char *end;
  errno = 0;
  int64_t value = strtoll(s->at, &end, 10);
  if (end == s->at) tn_scan_fail(s, "expected an integer");
  if (errno) tn_scan_fail(s, "this integer does not fit in 64 bits");
  s->at = end;
  return value;
}

tn_dtype tn_scan_dtype(tn_scanner *s) {
  const char *name = tn_scan_word(s, "a type");
  for (tn_dtype dtype = 0; dtype < TN_DTYPE_END; dtype++)
    if (tn_dtype_exists(dtype) && strcmp(tn_dtype_name(dtype), name) == 0) return dtype;
  tn_scan_fail(s, "there is no element type '%s'; they are spelled like f32, i64 and bool", name);
}

tn_type tn_scan_type(tn_scanner *s) {
  tn_type type = {.dtype = tn_scan_dtype(s)};
  tn_scan_expect(s, "[");
  while (tn_scan_next_item(s, type.rank, "]")) {
    if (type.rank == TN_MAX_RANK) tn_scan_fail(s, "a rank may not pass %d", TN_MAX_RANK);
    type.dims[type.rank++] = tn_scan_dim(s);
  }
  return type;
}

uint64_t tn_scan_element(tn_scanner *s, tn_dtype dtype) {
  tn_scan_peek(s);
  size_t length = strspn(s->at, WORD_CHARACTERS "+-");
  char word[MAX_LITERAL_LENGTH + 1] = {0};
  if (length <= MAX_LITERAL_LENGTH) memcpy(word, s->at, length);
  uint64_t element = 0;
  if (!tn_literal_read(word, dtype, &element))
    tn_scan_fail(s, "expected a value of type %s", tn_dtype_name(dtype));
  s->at += length;
  return element;
}

static void scan_element(tn_scanner *s, tn_dtype dtype, tn_text *bytes) {
  tn_text_append(bytes, &(uint64_t){tn_scan_element(s, dtype)}, (size_t)tn_dtype_size(dtype));
}

static void scan_base64(tn_scanner *s, tn_dtype dtype, tn_text *bytes) {
  if (!tn_base64_read(tn_scan_string(s), bytes)) tn_scan_fail(s, "this is not base64");
  for (size_t i = 0; tn_dtype_size(dtype) == 1 && i < bytes->size; i++)
    if (!tn_literal_is_valid(dtype, bytes->bytes + i))
      tn_scan_fail(s, "element %zu is no value of type %s", i, tn_dtype_name(dtype));
}

static int64_t count_elements(const tn_scanner *s, const tn_type *type) {
  int64_t count = 1;
  int64_t bound = 1;
  for (int axis = 0; axis < type->rank; axis++) {
    const tn_dim *dim = type->dims[axis];
    if (!tn_dim_is_constant(dim) || dim->value < 0)
      tn_scan_fail(s, "elements need constant extents, not %s", tn_dim_string(dim));
    if (dim->value && (__builtin_mul_overflow(bound, dim->value, &bound) || bound > TN_MAX_EXTENT))
      tn_scan_fail(s, "these are too many elements");
    count *= dim->value;
  }
  return count;
}

// A number that no text has would come to stand for one of the caller's.
static void check_strings(const tn_scanner *s, const tn_text *numbers) {
  for (size_t i = 0; i < numbers->size / sizeof(uint64_t); i++) {
    uint64_t number = (uint64_t)tn_element_as_int(TN_STRING, numbers->bytes, (int64_t)i);
    if (number > s->graph->strings->count) tn_scan_fail(s, "there is no string %" PRIu64, number);
  }
}

void *tn_scan_elements(tn_scanner *s, const tn_type *type) {
  char first = tn_scan_peek(s);
  const char *start = s->at;
  size_t count = (size_t)count_elements(s, type);
  size_t size = (size_t)tn_dtype_size(type->dtype);
  tn_text bytes = {.arena = s->graph->arena};
  bool is_splat = first != '"' && first != '[';
  if (tn_scan_accept(s, "..."))
    tn_scan_fail(s, "this listing leaves its weights out; 'tenon opt' writes text that holds them");
  if (is_splat) {
    if (count > TN_MAX_SPLAT)
      tn_scan_fail(s, "one number may stand for %d elements at most", TN_MAX_SPLAT);
    scan_element(s, type->dtype, &bytes);
  } else if (tn_scan_accept(s, "[")) {
    while (tn_scan_next_item(s, bytes.size != 0, "]")) scan_element(s, type->dtype, &bytes);
  } else {
    scan_base64(s, type->dtype, &bytes);
  }
  s->token = start;
  if (type->dtype == TN_STRING) check_strings(s, &bytes);
  if (is_splat) {
    char *splat = tn_arena_alloc(s->graph->arena, count, size);
    for (size_t i = 0; i < count; i++) memcpy(splat + i * size, bytes.bytes, size);
    return splat;
  }
  if (bytes.size != count * size)
    tn_scan_fail(s, "the type has %zu elements, but %zu are given", count, bytes.size / size);
  return (void *)tn_text_string(&bytes);
}

void tn_scan_skip_to_types(tn_scanner *s) {
  const char *start = s->at;
  for (char next; (next = tn_scan_peek(s)) != ':';) {
    bool starts_statement = next == '%' && !tn_scan_on_same_line(s);
    if (next == '\0' || next == '{' || next == '}' || starts_statement) {
      s->token = start;
      tn_scan_fail(s, "expected ':' and a type after this");
    }
    if (next == '"') tn_scan_string(s);
    if (next != '"') s->at++;
  }
  s->at++;
}
