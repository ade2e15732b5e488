// runtime/builtins/text/numbers.c: numbers as strings, and strings as numbers.
//
// The C library is several times slower than the plain forms need, so it gets only the others.
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/builtins/text/text.h"

enum { SHOWN_BYTES = 60, WORD_BYTES = 40, EXACT_DIGITS = 15 };

static const double powers_of_ten[EXACT_DIGITS + 1] = {
    1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};

static bool is_wide_number(tn_dtype dtype) {
  return dtype == TN_F64 || dtype == TN_I64 || dtype == TN_U64;
}

// ---- Writing. Each function fills a buffer backward from `end`, and returns the word's start.

// Two at a time, so it may write zeros before the start.
static inline char *spell_digits(char *end, uint64_t magnitude, int fewest) {
  static const char pairs[] =
      "00010203040506070809101112131415161718192021222324252627282930313233343536373839"
      "40414243444546474849505152535455565758596061626364656667686970717273747576777879"
      "8081828384858687888990919293949596979899";
  for (; magnitude >= 100 || fewest > 2; magnitude /= 100, fewest -= 2)
    end = memcpy(end - 2, pairs + (2 * (magnitude % 100)), 2);
  memcpy(end - 2, pairs + (2 * magnitude), 2);
  int count = (magnitude > 0) + (magnitude > 9);
  return end - (count > fewest ? count : fewest);
}

static char *with_sign(char *word, bool is_negative) {
  if (is_negative) *--word = '-';
  return word;
}

// As "%.8g" does. NULL where that has an exponent, or the rounding is too close to call.
static char *spell_fixed(char *end, double real) {
  enum { MOST_DECIMALS = 11 };
  double size = fabs(real);
  if (!(size >= 1e-4 && size < 99999999)) return NULL;
  int decimals = 0;
  while (decimals < MOST_DECIMALS && size * powers_of_ten[decimals] < 1e7) decimals++;
  double scaled = size * powers_of_ten[decimals];
  int64_t digits = (int64_t)scaled;
  double rest = scaled - (double)digits;
  if (fabs(rest - 0.5) < 1e-6) return NULL;
  for (digits += rest > 0.5; decimals && digits % 10 == 0; decimals--) digits /= 10;
  int64_t one = (int64_t)powers_of_ten[decimals];
  end = spell_digits(end, (uint64_t)(digits % one), decimals);
  if (decimals) *--end = '.';
  return with_sign(spell_digits(end, (uint64_t)(digits / one), 1), real < 0);
}

static char *spell(char *end, const tn_tensor *numbers, int64_t k) {
  if (numbers->dtype != TN_F64) {
    uint64_t bits = (uint64_t)((const tn_loose_int *)numbers->data)[k];
    bool is_negative = numbers->dtype == TN_I64 && bits > INT64_MAX;
    return with_sign(spell_digits(end, is_negative ? -bits : bits, 1), is_negative);
  }
  double real = ((const tn_loose_real *)numbers->data)[k];
  char *fixed = spell_fixed(end, real), word[WORD_BYTES];
  if (fixed) return fixed;
  int size = isfinite(real) ? snprintf(word, sizeof word, "%.8g", real)
                            : snprintf(word, sizeof word, "%s",
                                       isnan(real) ? "NaN"
                                       : real < 0  ? "-INF"
                                                   : "INF");
  return memcpy(end - size, word, (size_t)size);
}

static tenon_status format(const tn_builtin_call *call) {
  tn_tensor numbers = *call->inputs;
  for (int64_t k = 0, count = tn_tensor_count(call->inputs); k < count; k++) {
    char buffer[WORD_BYTES], *end = buffer + sizeof buffer;
    const char *word = spell(end, &numbers, k);
    TN_CHECK(tn_write_text(call, k, word, (size_t)(end - word)));
  }
  return TENON_OK;
}

tenon_status tn_builtin_format(const tn_builtin_call *call) {
  if (!is_wide_number(call->inputs->dtype) || !tn_is_like(call->results, TN_STRING, call->inputs))
    return tn_misfit(call);
  return tn_in_locale("C", format, call);
}

// ---- Reading

// For a few digits around a point. They and the power of ten are exact, so one division rounds
// their quotient correctly.
static bool parse_fixed(tn_string text, double *real) {
  const char *end = text.bytes + text.size, *point = end;
  bool is_negative = *text.bytes == '-';
  int64_t digits = 0, count = 0;
  for (const char *at = text.bytes + is_negative; at < end; at++) {
    if (*at == '.' && point == end) {
      point = at;
    } else if (*at >= '0' && *at <= '9' && count++ < EXACT_DIGITS) {
      digits = (10 * digits) + (*at - '0');
    } else {
      return false;
    }
  }
  *real = (double)digits / powers_of_ten[point == end ? 0 : end - point - 1];
  if (is_negative) *real = -*real;
  return count > 0;
}

static bool ends_at(tn_string text, const char *end) {
  if (end == text.bytes) return false;
  while (tn_is_blank(*end)) end++;
  return end == text.bytes + text.size;
}

// An integer may be written as a float, which is then rounded toward zero.
static bool parse_one(tn_string text, tn_tensor *numbers, int64_t k) {
  char *end;
  double real;
  bool is_fixed = parse_fixed(text, &real);
  if (!is_fixed) {
    real = strtod(text.bytes, &end);
    if (!ends_at(text, end)) return false;
  }
  if (numbers->dtype == TN_F64) {
    ((tn_loose_real *)numbers->data)[k] = real;
    return true;
  }
  bool is_signed = numbers->dtype == TN_I64;
  tn_loose_int *integer = (tn_loose_int *)numbers->data + k;
  if (!is_fixed) {
    errno = 0;
    *integer = is_signed ? strtoll(text.bytes, &end, 10) : (int64_t)strtoull(text.bytes, &end, 10);
    if (ends_at(text, end)) return errno == 0 && (is_signed || real >= 0);
  }
  if (!(is_signed ? fabs(real) < 0x1p63 : real > -1 && real < 0x1p64)) return false;
  *integer = is_signed ? (int64_t)real : (int64_t)(uint64_t)real;
  return true;
}

static tenon_status parse(const tn_builtin_call *call) {
  for (int64_t k = 0, count = tn_tensor_count(call->inputs); k < count; k++) {
    TN_CHECK(tn_heed(call));
    tn_string text = tn_read_text(call, 0, k);
    if (!parse_one(text, call->results, k))
      return TN_FAIL(call->error, TENON_INVALID_ARGUMENT,
                     "'%.*s' is not a number, or is out of range", SHOWN_BYTES, text.bytes);
  }
  return TENON_OK;
}

tenon_status tn_builtin_parse(const tn_builtin_call *call) {
  if (!is_wide_number(call->results->dtype) || !tn_is_like(call->inputs, TN_STRING, call->results))
    return tn_misfit(call);
  return tn_in_locale("C", parse, call);
}
