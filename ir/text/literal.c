// Elements as text, without losing a bit.
#include "ir/text/literal.h"

#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/values/element.h"

const char *const tn_role_spellings[] = {"tensor", "presence", "data", "table", "keys", "values"};

static const struct {
  tn_builtin builtin;
  const char *name;
} builtins[] = {
#define TN_BUILTIN(id, number, name) {TN_BUILTIN_##id, name},
#include "base/builtin.def"
#undef TN_BUILTIN
};

const char *tn_builtin_spelling(tn_builtin builtin) {
  for (int k = 0; k < TN_COUNT_OF(builtins); k++)
    if (builtins[k].builtin == builtin) return builtins[k].name;
  return NULL;
}

bool tn_builtin_spelled(const char *name, tn_builtin *builtin) {
  for (int k = 0; k < TN_COUNT_OF(builtins); k++) {
    if (strcmp(builtins[k].name, name) != 0) continue;
    *builtin = builtins[k].builtin;
    return true;
  }
  return false;
}

bool tn_literal_is_valid(tn_dtype dtype, const void *element) {
  int bits = tn_dtype_bits(dtype);
  if (bits >= 8) return true;
  uint8_t byte = *(const uint8_t *)element;
  if (tn_dtype_is(dtype, TN_ANY_SIGNED))
    return tn_element_as_int(dtype, element, 0) == (int8_t)byte;
  return byte >> bits == 0;
}

static bool read_bits(const char *word, tn_dtype dtype, void *element) {
  char *end;
  errno = 0;
  uint64_t bits = strtoull(word, &end, 16);
  size_t size = (size_t)tn_dtype_size(dtype);
  if (errno || *end || (size < sizeof bits && bits >> (8 * size))) return false;
  memcpy(element, &bits, size);
  return tn_literal_is_valid(dtype, element);
}

static bool read_integer(const char *word, tn_dtype dtype, void *element) {
  bool is_signed = tn_dtype_is(dtype, TN_ANY_SIGNED);
  char *end;
  errno = 0;
  int64_t value = is_signed ? strtoll(word, &end, 10) : (int64_t)strtoull(word, &end, 10);
  if (errno || *end || (!is_signed && word[0] == '-')) return false;
  tn_element_set_int(dtype, element, 0, value);
  return tn_element_as_int(dtype, element, 0) == value;
}

// A number is rounded, but one that is too large does not become infinity or NaN.
static bool read_float(const char *word, tn_dtype dtype, void *element) {
  char *end;
  errno = 0;
  double value = strtod(word, &end);
  bool is_number = isfinite(value) || errno == ERANGE;
  tn_element_set_double(dtype, element, 0, value);
  return *end == '\0' && (!is_number || isfinite(tn_element_as_double(dtype, element, 0)));
}

bool tn_literal_read(const char *word, tn_dtype dtype, void *element) {
  if (word[0] == '\0') return false;
  if (strncmp(word, "0x", 2) == 0) return read_bits(word, dtype, element);
  if (dtype == TN_BOOL && strcmp(word, "true") == 0) return read_integer("1", dtype, element);
  if (dtype == TN_BOOL && strcmp(word, "false") == 0) return read_integer("0", dtype, element);
  if (!tn_dtype_is(dtype, TN_ANY_FLOAT)) return read_integer(word, dtype, element);
  return read_float(word, dtype, element);
}

static bool reads_as(const char *word, tn_dtype dtype, const void *element) {
  uint64_t read;
  return tn_literal_read(word, dtype, &read) &&
         memcmp(&read, element, (size_t)tn_dtype_size(dtype)) == 0;
}

static void print_float(tn_text *text, tn_dtype dtype, const void *element) {
  double value = tn_element_as_double(dtype, element, 0);
  char word[32];
  if (value == trunc(value) && fabs(value) < 1e9) {
    tn_text_printf(text, "%.1f", value);
    return;
  }
  for (int digits = 1; digits <= DBL_DECIMAL_DIG; digits++) {
    snprintf(word, sizeof word, "%.*g", digits, value);
    if (!reads_as(word, dtype, element)) continue;
    tn_text_printf(text, "%s", word);
    return;
  }
  uint64_t bits = 0;
  memcpy(&bits, element, (size_t)tn_dtype_size(dtype));
  tn_text_printf(text, "0x%" PRIx64, bits);
}

void tn_literal_print(tn_text *text, tn_dtype dtype, const void *element) {
  if (tn_dtype_is(dtype, TN_ANY_FLOAT)) {
    print_float(text, dtype, element);
  } else if (dtype == TN_BOOL) {
    tn_text_printf(text, "%s", tn_element_as_int(dtype, element, 0) ? "true" : "false");
  } else if (tn_dtype_is(dtype, TN_ANY_SIGNED)) {
    tn_text_printf(text, "%" PRId64, tn_element_as_int(dtype, element, 0));
  } else {
    tn_text_printf(text, "%" PRIu64, (uint64_t)tn_element_as_int(dtype, element, 0));
  }
}

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void tn_base64_print(tn_text *text, const void *bytes, size_t size) {
  for (size_t first = 0; first < size; first += 3) {
    size_t count = size - first < 3 ? size - first : 3;
    uint32_t group = 0;
    for (size_t k = 0; k < count; k++)
      group |= (uint32_t)((const uint8_t *)bytes)[first + k] << (16 - 8 * k);
    char digits[] = "====";
    for (size_t k = 0; k <= count; k++) digits[k] = alphabet[group >> (18 - 6 * k) & 63];
    tn_text_append(text, digits, 4);
  }
}

bool tn_base64_read(const char *digits, tn_text *bytes) {
  uint32_t pending = 0;
  int bits = 0;
  for (; *digits && *digits != '='; digits++) {
    const char *digit = strchr(alphabet, *digits);
    if (!digit) return false;
    pending = pending << 6 | (uint32_t)(digit - alphabet);
    bits += 6;
    if (bits < 8) continue;
    bits -= 8;
    tn_text_append(bytes, &(uint8_t){(uint8_t)(pending >> bits)}, 1);
  }
  return digits[strspn(digits, "=")] == '\0';
}
