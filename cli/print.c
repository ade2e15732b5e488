#include "cli/print.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/element.h"

enum { SHOWN_VALUES = 40 };

static void print_escaped(FILE *stream, const char *text, const char *kept) {
  for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
    // U+0080 to U+009F are controls too.
    bool high_control = c[0] == 0xc2 && c[1] >= 0x80 && c[1] <= 0x9f;
    if (high_control) c++;
    if (high_control || *c == 0x7f || (*c < ' ' && !strchr(kept, *c))) {
      fprintf(stream, "\\x%02x", *c);
    } else {
      fputc(*c, stream);
    }
  }
}

void tn_print_name(FILE *stream, const char *name) {
  print_escaped(stream, name, "");
}

void tn_print_lines(FILE *stream, const char *text) {
  print_escaped(stream, text, "\n\t");
}

void tn_print_type(const char *name, const tn_tensor *tensor) {
  tn_print_name(stdout, name);
  printf(": %s[", tn_dtype_long_name(tensor->dtype));
  for (int axis = 0; axis < tensor->rank; axis++)
    printf("%s%" PRId64, axis ? ", " : "", tensor->shape[axis]);
  printf("]");
}

static void print_element(const tn_tensor *tensor, int64_t index) {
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

static void print_axis(const tn_tensor *tensor, int axis, int64_t *printed) {
  if (axis == tensor->rank) {
    print_element(tensor, (*printed)++);
    return;
  }
  printf("[");
  for (int64_t i = 0; i < tensor->shape[axis]; i++) {
    if (i) printf(", ");
    if (*printed == SHOWN_VALUES) {
      printf("...");
      break;
    }
    print_axis(tensor, axis + 1, printed);
  }
  printf("]");
}

void tn_print_first_values(const tn_tensor *tensor) {
  if (tn_tensor_count(tensor) == 0) {
    printf("[]");
  } else {
    print_axis(tensor, 0, &(int64_t){0});
  }
}
