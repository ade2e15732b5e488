// cli/formats/json.c: cJSON reads each number as a double, and knows no NaN or Infinity, which
// Python writes all the same. Such a number is blanked out for cJSON, and then gets its own text
// back as its `valuestring`, to be read exactly. An element may also be that text in quotes.
#include "cli/formats/json.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/values/element.h"
#include "base/values/float_format.h"
#include "frontend/file/value_file.h"

// From here on, two integers may share a double.
#define FIRST_INEXACT_INTEGER 0x1p53

static void delete_json(void *json) {
  cJSON_Delete(json);
}

cJSON *tn_own_json(tn_arena *arena, cJSON *json) {
  if (!json) tn_raise(tn_arena_diag(arena), TN_NO_MEMORY, "out of memory");
  tn_arena_defer(arena, delete_json, json);
  return json;
}

// ---- Text to trees

typedef struct spelling {
  int64_t place;  // Among the numbers of the text.
  const char *text;
} spelling;

typedef struct parsing {
  tn_arena *arena;
  TN_LIST(spelling) spellings;
  int restored;
  int64_t numbers_seen;
  const char *stop;  // Where it failed, in the source.
} parsing;

static bool needs_own_text(const char *number, size_t length) {
  enum { EXACT_DIGITS = 15 };
  size_t sign = *number == '-', rest = length - sign;
  if (rest > EXACT_DIGITS && strspn(number + sign, "0123456789") == rest) return true;
  return (length == 3 && strncmp(number, "NaN", 3) == 0) ||
         (rest == 8 && strncmp(number + sign, "Infinity", 8) == 0);
}

// Returns what follows the closing quote.
static char *skip_string(const parsing *p, char *c) {
  for (c++; *c && *c != '"'; c += c[0] == '\\' && c[1] ? 2 : 1)
    if (strncmp(c, "\\u0000", 6) == 0)
      tn_raise(tn_arena_diag(p->arena), TN_UNSUPPORTED,
               "a string with \\u0000 in it would be cut short; use a .pb file");
  return c + (*c != '\0');
}

// Every position stays, for messages.
static void blank_out_numbers(parsing *p, char *text) {
  int64_t count = 0;
  for (char *c = text; *c;) {
    if (*c == '"') {
      c = skip_string(p, c);
    } else if (isdigit((unsigned char)*c) || strchr("-NI", *c)) {
      size_t length = strcspn(c, ",]} \t\r\n\"");
      if (needs_own_text(c, length)) {
        const char *number = tn_arena_format(p->arena, "%.*s", (int)length, c);
        TN_PUSH(p->arena, p->spellings, (spelling){count, number});
        memset(c, ' ', length);
        *c = '0';
      }
      count++;
      c += length;
    } else {
      c++;
    }
  }
}

static void restore_numbers(parsing *p, cJSON *json) {
  for (; json && p->restored < p->spellings.count; json = json->next) {
    restore_numbers(p, json->child);
    if (!cJSON_IsNumber(json) || p->numbers_seen++ != p->spellings.items[p->restored].place)
      continue;
    json->valuestring = (char *)p->spellings.items[p->restored++].text;
    json->type |= cJSON_IsReference;  // The arena owns the text.
  }
}

// NULL where it is not JSON.
static const cJSON *parse(parsing *p, const char *source) {
  char *text = tn_arena_copy(p->arena, source, strlen(source) + 1);
  blank_out_numbers(p, text);
  const char *stop = text;
  cJSON *json = cJSON_ParseWithOpts(text, &stop, true);
  p->stop = source + (stop - text);
  if (json) restore_numbers(p, tn_own_json(p->arena, json));
  return json;
}

static const char *complaint_at(tn_arena *arena, const char *start, const char *stop) {
  enum { SHOWN_BYTES = 20 };
  static const char blanks[] = " \t\r\n";
  if (!start[strspn(start, blanks)]) return "the file is empty";
  // In an object, cJSON stops one character late.
  const char *at = stop > start && (stop[-1] == '}' || stop[-1] == '/') ? stop - 1 : stop;
  const char *before = at;
  while (before > start && strchr(blanks, before[-1])) before--;
  if ((*at == '}' || *at == ']') && before > start && before[-1] == ',')
    return "a comma comes before the closing bracket";
  if (*at == '/' || *at == '#') return "JSON has no comments";
  int length = (int)strcspn(stop, "\r\n");
  if (!stop[strspn(stop, blanks)]) return "the text ends too soon";
  return tn_arena_format(arena, "it cannot go on with '%.*s'",
                         length < SHOWN_BYTES ? length : SHOWN_BYTES, stop);
}

const cJSON *tn_parse_json(tn_arena *arena, const tn_text *source) {
  const char *start = tn_text_string(source);
  if (strlen(start) != source->size)
    tn_raise(tn_arena_diag(arena), TN_INVALID, "not UTF-8 text; save the JSON as UTF-8");
  parsing p = {.arena = arena};
  const cJSON *json = parse(&p, start);
  if (json) return json;

  int64_t line = 1;
  const char *line_start = start;
  for (const char *c = start; c < p.stop; c++) {
    if (*c != '\n') continue;
    line++;
    line_start = c + 1;
  }
  tn_raise(tn_arena_diag(arena), TN_INVALID, "not valid JSON at line %" PRId64 ", column %td: %s",
           line, p.stop - line_start + 1, complaint_at(arena, start, p.stop));
}

static bool read_float(const char *text, double *number) {
  char *end;
  errno = 0;
  *number = strtod(text, &end);
  return end != text && !*end && !(errno && isinf(*number));
}

const cJSON *tn_parse_literal(tn_arena *arena, const char *source) {
  if (strcasecmp(source, "true") == 0) return tn_own_json(arena, cJSON_CreateTrue());
  if (strcasecmp(source, "false") == 0) return tn_own_json(arena, cJSON_CreateFalse());
  if (read_float(source, &(double){0})) return tn_own_json(arena, cJSON_CreateString(source));
  return parse(&(parsing){.arena = arena}, source);
}

// ---- Lists to tensors

typedef struct filler {
  tn_arena *arena;
  tn_strings *strings;
  const char *label;
  tn_tensor tensor;
  int64_t position[TN_MAX_RANK];
  tn_text elements;  // It grows with the text, whatever shape the first lists promise.
} filler;

static _Noreturn void refuse(const filler *f, int depth, const char *complaint) {
  tn_text place = {.arena = f->arena};
  for (int axis = 0; axis < depth; axis++)
    tn_text_printf(&place, "%s[%" PRId64 "]", axis ? "" : " at ", f->position[axis]);
  tn_raise(tn_arena_diag(f->arena), TN_INVALID, "%s%s: %s", f->label, tn_text_string(&place),
           complaint);
}

static bool store_integer(tn_dtype dtype, void *element, bool negative, uint64_t magnitude) {
  int64_t bits = (int64_t)(negative ? 0 - magnitude : magnitude);
  tn_element_set_int(dtype, element, 0, bits);
  bool stored_negative = tn_element_as_double(dtype, element, 0) < 0;
  return tn_element_as_int(dtype, element, 0) == bits && stored_negative == (negative && magnitude);
}

// Some types have no infinity or NaN to show an overflow with. In float4e2m1, 7 rounds past 6.
static bool would_saturate(tn_dtype dtype, double number) {
  if (!tn_dtype_is(dtype, TN_NARROW_FLOAT)) return false;
  const tn_float_format *format = tn_float_format_of(dtype);
  if (format->overflow != format->largest) return false;
  uint8_t codes[] = {(uint8_t)format->largest, (uint8_t)(format->largest - 1)};
  double largest = tn_element_as_double(dtype, codes, 0);
  return fabs(number) >= largest + (largest - tn_element_as_double(dtype, codes, 1)) / 2;
}

static bool store_number(tn_dtype dtype, void *element, double number) {
  if (!tn_dtype_is(dtype, TN_ANY_FLOAT)) {
    return fabs(number) < FIRST_INEXACT_INTEGER && number == trunc(number) &&
           store_integer(dtype, element, number < 0, (uint64_t)fabs(number));
  }
  if (would_saturate(dtype, number)) return false;
  tn_element_set_double(dtype, element, 0, number);
  return !isfinite(number) == !isfinite(tn_element_as_double(dtype, element, 0));
}

static bool store_text(tn_dtype dtype, void *element, const char *text) {
  const char *digits = text + (*text == '-');
  if (!tn_dtype_is(dtype, TN_ANY_FLOAT) && isdigit((unsigned char)*digits)) {
    char *end;
    errno = 0;
    uint64_t magnitude = strtoull(digits, &end, 10);
    if (!*end) return !errno && store_integer(dtype, element, *text == '-', magnitude);
  }
  double number;
  return read_float(text, &number) && store_number(dtype, element, number);
}

static void add_element(filler *f, const cJSON *json) {
  tn_dtype dtype = f->tensor.dtype;
  uint64_t element = 0;
  double number = json->valuedouble;
  const char *shown = cJSON_IsArray(json) ? "a list" : cJSON_IsNull(json) ? "null" : "an object";
  const char *remedy = "";
  bool stored = false;
  if (dtype == TN_STRING) {
    const char *text = cJSON_GetStringValue(json);
    if (!text) refuse(f, f->tensor.rank, "expected a string in quotes");
    element = tn_intern(tn_arena_diag(f->arena), f->strings, text, strlen(text));
    stored = true;
  } else if (cJSON_IsBool(json)) {
    stored = store_number(dtype, &element, cJSON_IsTrue(json));
    shown = "a truth value";
  } else if (json->valuestring) {
    stored = store_text(dtype, &element, json->valuestring);
    shown = json->valuestring;
  } else if (cJSON_IsNumber(json)) {
    stored = isfinite(number) && store_number(dtype, &element, number);
    if (!stored) shown = tn_arena_format(f->arena, "%.15g", number);
    if ((dtype == TN_I64 || dtype == TN_U64) && fabs(number) >= FIRST_INEXACT_INTEGER)
      remedy = " that is known exactly; write out its digits";
  }
  if (!stored) {
    refuse(f, f->tensor.rank,
           tn_arena_format(f->arena, "%s is no %s%s", shown, tn_dtype_long_name(dtype), remedy));
  }
  tn_text_append(&f->elements, &element, (size_t)tn_dtype_size(dtype));
}

static void add_elements(filler *f, const cJSON *json, int axis) {
  if (axis == f->tensor.rank) {
    add_element(f, json);
    return;
  }
  if (!cJSON_IsArray(json) || cJSON_GetArraySize(json) != f->tensor.shape[axis]) {
    refuse(f, axis,
           tn_arena_format(f->arena, "expected a list of %" PRId64 ", like the first",
                           f->tensor.shape[axis]));
  }
  f->position[axis] = 0;
  for (const cJSON *item = json->child; item; item = item->next, f->position[axis]++)
    add_elements(f, item, axis + 1);
}

// [] cannot say what it would have held, so the declaration does, where its sizes are fixed.
static void complete_empty_shape(tn_tensor *tensor, const tn_tensor *declared) {
  while (tensor->rank < declared->rank && declared->shape[tensor->rank] >= 0) {
    tensor->shape[tensor->rank] = declared->shape[tensor->rank];
    tensor->rank++;
  }
}

// `f` is fresh.
static tn_tensor read_tensor(filler f, const cJSON *json, const tn_tensor *declared) {
  f.tensor.dtype = declared->dtype;
  for (const cJSON *first = json; cJSON_IsArray(first); first = first->child) {
    if (f.tensor.rank == TN_MAX_RANK) refuse(&f, 0, "the lists are nested too deeply");
    f.tensor.shape[f.tensor.rank++] = cJSON_GetArraySize(first);
    if (!first->child) break;
  }
  add_elements(&f, json, 0);
  if (!f.elements.size) complete_empty_shape(&f.tensor, declared);
  f.tensor.data = tn_arena_copy(f.arena, f.elements.bytes, f.elements.size);
  return f.tensor;
}

// ---- Containers

static tn_datum read_sequence(filler f, const cJSON *json, tn_dtype dtype) {
  if (!cJSON_IsArray(json)) refuse(&f, 0, "expected a list of tensors");
  const char *label = f.label;
  TN_LIST(tn_tensor) elements = {0};
  for (const cJSON *item = json->child; item; item = item->next) {
    f.label = tn_arena_format(f.arena, "%s: element %d", label, elements.count);
    TN_PUSH(f.arena, elements, read_tensor(f, item, &(tn_tensor){.dtype = dtype}));
  }
  return tn_pack_sequence(f.arena, dtype, elements.items, elements.count);
}

static tn_datum read_map(filler f, const cJSON *json, const tn_datum *declared) {
  if (!cJSON_IsObject(json)) refuse(&f, 0, "expected an object");
  cJSON *keys = tn_own_json(f.arena, cJSON_CreateArray());
  cJSON values = {.type = cJSON_Array, .child = json->child};
  for (const cJSON *item = json->child; item; item = item->next)
    if (!cJSON_AddItemToArray(keys, cJSON_CreateString(item->string)))
      tn_raise(tn_arena_diag(f.arena), TN_NO_MEMORY, "out of memory");
  return (tn_datum){.kind = TN_KIND_MAP,
                    .data = read_tensor(f, &values, &declared->data),
                    .index = read_tensor(f, keys, &declared->index)};
}

tn_datum tn_json_to_datum(tn_arena *arena, tn_strings *strings, const cJSON *json,
                          const tn_datum *declared, const char *label) {
  filler f = {arena, strings, label, .elements.arena = arena};
  if (declared->is_optional && cJSON_IsNull(json)) return tn_absent(declared);
  if (declared->kind == TN_KIND_SEQUENCE) return read_sequence(f, json, declared->data.dtype);
  if (declared->kind == TN_KIND_MAP) return read_map(f, json, declared);
  return (tn_datum){.data = read_tensor(f, json, &declared->data)};
}
