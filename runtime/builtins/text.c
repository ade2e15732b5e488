// runtime/builtins/text.c: the builtins that read and make strings.
//
// None depends on the process's locale: each that would sets its own, for the calling thread.
#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

#include "runtime/builtins/builtins.h"
#include "runtime/error.h"
#include "runtime/memory/block.h"

enum { SHOWN_BYTES = 60 };

static bool is_like(const tn_tensor *tensor, tn_dtype dtype, const tn_tensor *other) {
  return tn_tensor_is(tensor, dtype, other->rank, other->shape);
}

static tenon_status misfit(const tn_text_call *call) {
  return TN_FAIL_DAMAGED(call->error, "the operands of a builtin do not fit together");
}

static tenon_status unless_cancelled(const tn_text_call *call) {
  return tn_unless_cancelled(call->cancelled, call->error);
}

static tn_string read_text(const tn_text_call *call, int input, int64_t k) {
  return tn_string_at(call->strings, &call->inputs[input], k);
}

static tenon_status write_text(const tn_text_call *call, int64_t k, const char *bytes,
                               size_t size) {
  TN_CHECK(unless_cancelled(call));
  uint64_t number;
  if (!tn_strings_intern(call->strings, bytes, size, &number))
    return TN_FAIL_NO_MEMORY(call->error);
  ((tn_loose_int *)call->results[0].data)[k] = (int64_t)number;
  return TENON_OK;
}

static tenon_status reserve_scratch(const tn_text_call *call, size_t size) {
  return tn_block_reserve(call->strings->allocator, call->scratch, (int64_t)size, 0, call->error);
}

static tenon_status in_locale(const char *name, tn_text_function *work, const tn_text_call *call) {
  locale_t own = newlocale(LC_CTYPE_MASK, name, NULL);
  if (!own) return TN_FAIL(call->error, TENON_UNSUPPORTED, "the system lacks the locale %s", name);
  locale_t callers = uselocale(own);
  tenon_status status = work(call);
  uselocale(callers);
  freelocale(own);
  return status;
}

// ---- Joining and splitting

tenon_status tn_builtin_join(const tn_text_call *call) {
  const tn_tensor *result = call->results;
  if (result->dtype != TN_STRING || !is_like(&call->inputs[0], TN_STRING, result) ||
      !is_like(&call->inputs[1], TN_STRING, result))
    return misfit(call);
  for (int64_t k = 0, count = tn_tensor_count(result); k < count; k++) {
    tn_string left = read_text(call, 0, k), right = read_text(call, 1, k);
    TN_CHECK(reserve_scratch(call, left.size + right.size));
    memcpy(mempcpy(call->scratch->data, left.bytes, left.size), right.bytes, right.size);
    TN_CHECK(write_text(call, k, call->scratch->data, left.size + right.size));
  }
  return TENON_OK;
}

static bool is_blank(char c) {
  return c == ' ' || (c >= '\t' && c <= '\r');
}

static size_t wide_space_size(const char *at, const char *end) {
  static const char *const wide[] = {"\xc2\x85", "\u00a0", "\u1680", "\u2000", "\u2001",
                                     "\u2002",   "\u2003", "\u2004", "\u2005", "\u2006",
                                     "\u2007",   "\u2008", "\u2009", "\u200a", "\u2028",
                                     "\u2029",   "\u202f", "\u205f", "\u3000", NULL};
  for (const char *const *space = wide; *space; space++) {
    if (**space != *at) continue;
    size_t size = strlen(*space);
    if (size <= (size_t)(end - at) && memcmp(at, *space, size) == 0) return size;
  }
  return 0;
}

// The bytes of the whitespace character at `at`, or 0. These are the ones that Python splits at.
static inline size_t space_size(const char *at, const char *end) {
  if (at == end) return 0;
  if ((unsigned char)*at >= 0x80) return wide_space_size(at, end);
  return *at <= ' ' && (is_blank(*at) || *at >= 0x1c);
}

static const char *word_end(const char *at, const char *end) {
  while (at < end && !space_size(at, end)) at++;
  return at;
}

static const char *skip_spaces(const char *at, const char *end) {
  for (size_t size; (size = space_size(at, end));) at += size;
  return at;
}

// Takes the next piece off `rest`, whose bytes are NULL after the last. False where there is none.
static bool take_piece(tn_string *rest, tn_string delimiter, bool is_last, tn_string *piece) {
  if (!rest->bytes) return false;
  const char *start = rest->bytes, *end = start + rest->size, *stop = end;
  if (delimiter.size) {
    const char *found = is_last ? NULL : memmem(start, rest->size, delimiter.bytes, delimiter.size);
    if (found) stop = found;
  } else {
    start = skip_spaces(start, end);
    if (start == end) return false;
    stop = word_end(start, end);
    while (is_last && skip_spaces(stop, end) < end) stop = word_end(skip_spaces(stop, end), end);
  }
  *piece = (tn_string){start, (size_t)(stop - start)};
  *rest = stop == end || is_last
              ? (tn_string){0}
              : (tn_string){stop + delimiter.size, (size_t)(end - stop) - delimiter.size};
  return true;
}

tenon_status tn_builtin_split(const tn_text_call *call) {
  int64_t count = call->inputs[0].shape[0], width = call->results[0].shape[1];
  if (!tn_tensor_is(&call->inputs[0], TN_STRING, 1, &count) ||
      !tn_tensor_is(&call->inputs[1], TN_STRING, 0, NULL) ||
      !tn_tensor_is(&call->inputs[2], TN_I64, 0, NULL) ||
      !tn_tensor_is(&call->results[0], TN_STRING, 2, (int64_t[]){count, width}) ||
      !tn_tensor_is(&call->results[1], TN_I64, 1, &count))
    return misfit(call);
  tn_string delimiter = read_text(call, 1, 0);
  int64_t most_splits = *(const tn_loose_int *)call->inputs[2].data;
  for (int64_t k = 0; k < count; k++) {
    tn_string rest = read_text(call, 0, k), piece;
    int64_t found = 0;
    for (; take_piece(&rest, delimiter, found == most_splits, &piece); found++)
      TN_CHECK(found < width ? write_text(call, (k * width) + found, piece.bytes, piece.size)
                             : unless_cancelled(call));
    ((tn_loose_int *)call->results[1].data)[k] = found;
    for (; found < width; found++) TN_CHECK(write_text(call, (k * width) + found, "", 0));
  }
  return TENON_OK;
}

// ---- Order and case

typedef struct placed_text {
  tn_string text;
  int64_t position;
} placed_text;

static int compare_texts(tn_string a, tn_string b) {
  int order = memcmp(a.bytes, b.bytes, a.size < b.size ? a.size : b.size);
  return order ? order : (a.size > b.size) - (a.size < b.size);
}

// A merge sort, since qsort() cannot be cancelled. `spare` has room for half of the items.
static tenon_status sort_texts(const tn_text_call *call, placed_text *items, int64_t count,
                               placed_text *spare) {
  if (count < 2) return TENON_OK;
  int64_t half = count / 2;
  TN_CHECK(sort_texts(call, items, half, spare));
  TN_CHECK(sort_texts(call, items + half, count - half, spare));
  memcpy(spare, items, (size_t)half * sizeof *items);
  for (int64_t left = 0, right = half, to = 0; left < half; to++) {
    TN_CHECK(unless_cancelled(call));
    bool takes_right = right < count && compare_texts(items[right].text, spare[left].text) < 0;
    items[to] = takes_right ? items[right++] : spare[left++];
  }
  return TENON_OK;
}

tenon_status tn_builtin_collate(const tn_text_call *call) {
  if (call->inputs->dtype != TN_STRING || !is_like(call->results, TN_I64, call->inputs))
    return misfit(call);
  int64_t count = tn_tensor_count(call->inputs);
  TN_CHECK(reserve_scratch(call, (size_t)(count + (count / 2)) * sizeof(placed_text)));
  placed_text *sorted = (placed_text *)call->scratch->data;
  for (int64_t k = 0; k < count; k++) sorted[k] = (placed_text){read_text(call, 0, k), k};
  TN_CHECK(sort_texts(call, sorted, count, sorted + count));
  for (int64_t k = 0, before = 0; k < count; k++) {
    TN_CHECK(unless_cancelled(call));
    before += k > 0 && compare_texts(sorted[k - 1].text, sorted[k].text) != 0;
    ((tn_loose_int *)call->results->data)[sorted[k].position] = before;
  }
  return TENON_OK;
}

// Marks and punctuation that stand inside a word, and that Unicode's rules of case look past.
static bool is_case_ignorable(wint_t code) {
  return (code && wcschr(L"'.:^`\u00ad\u00b7\u0387\u2018\u2019", (wchar_t)code)) ||
         iswctype(code, wctype("combining"));
}

static bool is_cased(wint_t code) {
  return iswupper(code) || iswlower(code);
}

static bool word_goes_on(const char *at, const char *end) {
  while (at < end) {
    wchar_t code;
    size_t taken = mbrtowc(&code, at, (size_t)(end - at), &(mbstate_t){0});
    if (taken > (size_t)(end - at)) return false;
    if (!is_case_ignorable((wint_t)code)) return is_cased((wint_t)code);
    at += taken;
  }
  return false;
}

// Whether a cased letter comes before `at`, in a text that is valid up to there.
static bool word_has_begun(const char *start, const char *at) {
  for (const char *end = at; end > start; end = at) {
    do at--;
    while ((*at & 0xc0) == 0x80);
    wchar_t code = 0;
    (void)mbrtowc(&code, at, (size_t)(end - at), &(mbstate_t){0});
    if (!is_case_ignorable((wint_t)code)) return is_cased((wint_t)code);
  }
  return false;
}

// Unicode has two rules of lower case that towlower() cannot follow: a sigma that ends a word has
// its own form, and a dotted I keeps its dot as a second character.
static tenon_status change_one_case(const tn_text_call *call, int64_t k, bool upper) {
  tn_string text = read_text(call, 0, k);
  TN_CHECK(reserve_scratch(call, text.size * MB_CUR_MAX));
  char *to = call->scratch->data;
  for (size_t at = 0; at < text.size;) {
    TN_CHECK(unless_cancelled(call));
    char first = text.bytes[at];
    if ((unsigned char)first < 0x80) {
      bool changes = upper ? first >= 'a' && first <= 'z' : first >= 'A' && first <= 'Z';
      *to++ = (char)(changes ? first ^ ('a' - 'A') : first);
      at++;
      continue;
    }
    wchar_t code;
    size_t taken = mbrtowc(&code, text.bytes + at, text.size - at, &(mbstate_t){0});
    if (taken > text.size - at)
      return TN_FAIL(call->error, TENON_INVALID_ARGUMENT, "string %" PRId64 " is not UTF-8", k);
    at += taken;
    wchar_t changed = (wchar_t)(upper ? towupper((wint_t)code) : towlower((wint_t)code));
    if (!upper && code == L'Σ' && word_has_begun(text.bytes, text.bytes + at - taken) &&
        !word_goes_on(text.bytes + at, text.bytes + text.size))
      changed = L'ς';
    to += wcrtomb(to, changed, &(mbstate_t){0});
    if (!upper && code == L'İ') to += wcrtomb(to, L'\u0307', &(mbstate_t){0});
  }
  return write_text(call, k, call->scratch->data, (size_t)(to - call->scratch->data));
}

static tenon_status change_case(const tn_text_call *call) {
  for (int64_t k = 0, count = tn_tensor_count(call->inputs); k < count; k++)
    TN_CHECK(change_one_case(call, k, *(const uint8_t *)call->inputs[1].data));
  return TENON_OK;
}

tenon_status tn_builtin_change_case(const tn_text_call *call) {
  if (call->inputs[0].dtype != TN_STRING || !tn_tensor_is(&call->inputs[1], TN_BOOL, 0, NULL) ||
      !is_like(call->results, TN_STRING, call->inputs))
    return misfit(call);
  return in_locale("C.UTF-8", change_case, call);
}

// ---- Numbers

static bool is_wide_number(tn_dtype dtype) {
  return dtype == TN_F64 || dtype == TN_I64 || dtype == TN_U64;
}

static void spell(char *word, size_t size, const tn_tensor *numbers, int64_t k) {
  int64_t integer = ((const tn_loose_int *)numbers->data)[k];
  double real = ((const tn_loose_real *)numbers->data)[k];
  if (numbers->dtype != TN_F64) {
    snprintf(word, size, numbers->dtype == TN_I64 ? "%" PRId64 : "%" PRIu64, integer);
  } else if (isfinite(real)) {
    snprintf(word, size, "%.8g", real);
  } else {
    snprintf(word, size, "%s", isnan(real) ? "NaN" : real < 0 ? "-INF" : "INF");
  }
}

static tenon_status format(const tn_text_call *call) {
  for (int64_t k = 0, count = tn_tensor_count(call->inputs); k < count; k++) {
    char word[32];
    spell(word, sizeof word, call->inputs, k);
    TN_CHECK(write_text(call, k, word, strlen(word)));
  }
  return TENON_OK;
}

tenon_status tn_builtin_format(const tn_text_call *call) {
  if (!is_wide_number(call->inputs->dtype) || !is_like(call->results, TN_STRING, call->inputs))
    return misfit(call);
  return in_locale("C", format, call);
}

static bool ends_at(tn_string text, const char *end) {
  if (end == text.bytes) return false;
  while (is_blank(*end)) end++;
  return end == text.bytes + text.size;
}

// An integer may be written as a float, which is then rounded toward zero.
static bool parse_one(tn_string text, tn_tensor *numbers, int64_t k) {
  char *end;
  double real = strtod(text.bytes, &end);
  if (!ends_at(text, end)) return false;
  if (numbers->dtype == TN_F64) {
    ((tn_loose_real *)numbers->data)[k] = real;
    return true;
  }
  bool is_signed = numbers->dtype == TN_I64;
  tn_loose_int *integer = (tn_loose_int *)numbers->data + k;
  errno = 0;
  *integer = is_signed ? strtoll(text.bytes, &end, 10) : (int64_t)strtoull(text.bytes, &end, 10);
  if (ends_at(text, end)) return errno == 0 && (is_signed || real >= 0);
  if (!(is_signed ? fabs(real) < 0x1p63 : real > -1 && real < 0x1p64)) return false;
  *integer = is_signed ? (int64_t)real : (int64_t)(uint64_t)real;
  return true;
}

static tenon_status parse(const tn_text_call *call) {
  for (int64_t k = 0, count = tn_tensor_count(call->inputs); k < count; k++) {
    TN_CHECK(unless_cancelled(call));
    tn_string text = read_text(call, 0, k);
    if (!parse_one(text, call->results, k))
      return TN_FAIL(call->error, TENON_INVALID_ARGUMENT,
                     "'%.*s' is not a number, or is out of range", SHOWN_BYTES, text.bytes);
  }
  return TENON_OK;
}

tenon_status tn_builtin_parse(const tn_text_call *call) {
  if (!is_wide_number(call->results->dtype) || !is_like(call->inputs, TN_STRING, call->results))
    return misfit(call);
  return in_locale("C", parse, call);
}

// ---- Patterns

#ifdef __GLIBC__
static tenon_status match_each(const tn_text_call *call, const regex_t *pattern) {
  for (int64_t k = 0, count = tn_tensor_count(call->inputs); k < count; k++) {
    TN_CHECK(unless_cancelled(call));
    tn_string text = read_text(call, 0, k);
    if (text.size > INT32_MAX / 2)
      return TN_FAIL(call->error, TENON_INVALID_ARGUMENT, "string %" PRId64 " is too long", k);
    regmatch_t whole = {0, (regoff_t)text.size};
    errno = 0;  // glibc reports a lack of memory as no match.
    int outcome = regexec(pattern, text.bytes, 1, &whole, REG_STARTEND);
    if (outcome && errno == ENOMEM) return TN_FAIL_NO_MEMORY(call->error);
    ((uint8_t *)call->results->data)[k] = outcome == 0;
  }
  return TENON_OK;
}

static tenon_status match(const tn_text_call *call) {
  regex_t pattern;
  if (regcomp(&pattern, read_text(call, 1, 0).bytes, REG_EXTENDED | REG_NOSUB) != 0)
    return TN_FAIL(call->error, TENON_UNSUPPORTED, "the C library cannot compile the pattern");
  tenon_status status = match_each(call, &pattern);
  regfree(&pattern);
  return status;
}
#else
// Patterns use GNU's extensions, which musl would take for ordinary characters.
static tenon_status match(const tn_text_call *call) {
  return TN_FAIL(call->error, TENON_UNSUPPORTED, "regular expressions need a runtime with glibc");
}
#endif

tenon_status tn_builtin_match(const tn_text_call *call) {
  if (call->inputs[0].dtype != TN_STRING || !tn_tensor_is(&call->inputs[1], TN_STRING, 0, NULL) ||
      !is_like(call->results, TN_BOOL, call->inputs))
    return misfit(call);
  return in_locale("C", match, call);
}
