#include "cli/terminal/print.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/text/utf8.h"
#include "base/values/element.h"

enum { SHOWN_VALUES = 40 };

static void print_escaped(FILE *stream, tn_string text, const char *kept, const char *quoted) {
  for (const char *c = text.bytes; c < text.bytes + text.size;) {
    tn_shown_character shown;
    if (*c && strchr(quoted, *c)) fputc('\\', stream);
    c += tn_show_character(c, kept, shown);
    fputs(shown, stream);
  }
}

void tn_print_name(FILE *stream, const char *name) {
  print_escaped(stream, (tn_string){name, strlen(name)}, "", "");
}

void tn_print_lines(FILE *stream, const char *text) {
  print_escaped(stream, (tn_string){text, strlen(text)}, "\n\t", "");
}

void tn_print_listing(const char *text) {
  while (*text) {
    tn_shown_character shown;
    size_t length = tn_show_character(text, "\n\t", shown);
    bool is_plain = strlen(shown) == length;  // An escape is longer than what it stands for.
    for (; length; length--, text++) printf(is_plain ? "%c" : "\\x%02x", (unsigned char)*text);
  }
}

void tn_print_type(const char *name, const tn_datum *datum) {
  const tn_tensor *tensor = &datum->data;
  tn_print_name(stdout, name);
  printf(": %s", datum->is_optional ? "optional " : "");
  if (datum->kind == TN_KIND_SEQUENCE || datum->kind == TN_KIND_MAPS)
    printf("sequence[%" PRId64 "] of ", tn_datum_length(datum));
  if (datum->kind == TN_KIND_MAP || datum->kind == TN_KIND_MAPS)
    printf("map from %s to ", tn_dtype_long_name(datum->index.dtype));
  printf("%s", tn_dtype_long_name(tensor->dtype));
  if (datum->kind != TN_KIND_TENSOR || datum->is_absent) return;
  printf("[");
  for (int axis = 0; axis < tensor->rank; axis++)
    printf("%s%" PRId64, axis ? ", " : "", tensor->shape[axis]);
  printf("]");
}

// ---- Values

typedef struct printer {
  const tn_strings *strings;
  int shown;
} printer;

static void print_element(const printer *p, const tn_tensor *tensor, int64_t index) {
  if (tensor->dtype == TN_STRING) {
    printf("\"");
    print_escaped(stdout, tn_string_at(p->strings, tensor, index), "", "\"\\");
    printf("\"");
    return;
  }
  if (tn_dtype_is(tensor->dtype, TN_ANY_FLOAT)) {
    double value = tn_element_as_double(tensor->dtype, tensor->data, index);
    printf("%.*g", tensor->dtype == TN_F64 ? 15 : 6, isnan(value) ? fabs(value) : value);
    return;
  }
  int64_t value = tn_element_as_int(tensor->dtype, tensor->data, index);
  if (tensor->dtype == TN_BOOL) {
    fputs(value ? "true" : "false", stdout);
  } else if (tensor->dtype == TN_U64) {
    printf("%" PRIu64, (uint64_t)value);
  } else {
    printf("%" PRId64, value);
  }
}

// Separates the k-th item of a list from the last, and returns whether there is room for it.
static bool start_item(const printer *p, int64_t k) {
  printf("%s%s", k ? ", " : "", p->shown < SHOWN_VALUES ? "" : "...");
  return p->shown < SHOWN_VALUES;
}

static void print_axis(printer *p, const tn_tensor *tensor, int axis, int64_t *index) {
  if (axis == tensor->rank) {
    print_element(p, tensor, (*index)++);
    p->shown++;
    return;
  }
  printf("[");
  for (int64_t i = 0; i < tensor->shape[axis] && start_item(p, i); i++)
    print_axis(p, tensor, axis + 1, index);
  printf("]");
}

static void print_datum(printer *p, const tn_datum *datum) {
  if (datum->is_absent) {
    printf("null");
  } else if (datum->kind == TN_KIND_MAP) {
    printf("{");
    for (int64_t k = 0; k < tn_datum_length(datum) && start_item(p, k); k++, p->shown++) {
      print_element(p, &datum->index, k);
      printf(": ");
      print_element(p, &datum->data, k);
    }
    printf("}");
  } else if (datum->kind != TN_KIND_TENSOR) {
    printf("[");
    for (int64_t k = 0; k < tn_datum_length(datum) && start_item(p, k); k++) {
      tn_datum element = tn_datum_element(datum, k);
      print_datum(p, &element);
    }
    printf("]");
  } else if (tn_tensor_count(&datum->data) == 0) {
    printf("[]");
    p->shown++;
  } else {
    print_axis(p, &datum->data, 0, &(int64_t){0});
  }
}

void tn_print_first_values(const tn_datum *datum, const tn_strings *strings) {
  print_datum(&(printer){.strings = strings}, datum);
}
