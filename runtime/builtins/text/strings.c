// runtime/builtins/text/strings.c: joining and ordering strings, and changing their
// case.
#include <inttypes.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

#include "runtime/builtins/text/text.h"

tenon_status tn_builtin_join(const tn_builtin_call *call) {
  const tn_tensor *result = call->results;
  if (result->dtype != TN_STRING || !tn_is_like(&call->inputs[0], TN_STRING, result) ||
      !tn_is_like(&call->inputs[1], TN_STRING, result))
    return tn_misfit(call);
  for (int64_t k = 0, count = tn_tensor_count(result); k < count; k++) {
    tn_string left = tn_read_text(call, 0, k), right = tn_read_text(call, 1, k);
    char *joined = tn_strings_reserve(call->strings, left.size + right.size);
    if (!joined) return TN_FAIL_NO_MEMORY(call->error);
    memcpy(mempcpy(joined, left.bytes, left.size), right.bytes, right.size);
    TN_CHECK(tn_write_text(call, k, joined, left.size + right.size));
  }
  return TENON_OK;
}

// ---- Order and case

enum { MOST_UTF8_BYTES = 4 };

typedef struct placed_text {
  tn_string text;
  int64_t position;
} placed_text;

static int compare_texts(tn_string a, tn_string b) {
  int order = memcmp(a.bytes, b.bytes, a.size < b.size ? a.size : b.size);
  return order ? order : (a.size > b.size) - (a.size < b.size);
}

// A merge sort, since qsort() cannot be cancelled. `spare` has room for half of the items.
static tenon_status sort_texts(const tn_builtin_call *call, placed_text *items, int64_t count,
                               placed_text *spare) {
  if (count < 2) return TENON_OK;
  int64_t half = count / 2;
  TN_CHECK(sort_texts(call, items, half, spare));
  TN_CHECK(sort_texts(call, items + half, count - half, spare));
  memcpy(spare, items, (size_t)half * sizeof *items);
  for (int64_t left = 0, right = half, to = 0; left < half; to++) {
    TN_CHECK(tn_heed(call));
    bool takes_right = right < count && compare_texts(items[right].text, spare[left].text) < 0;
    items[to] = takes_right ? items[right++] : spare[left++];
  }
  return TENON_OK;
}

tenon_status tn_builtin_collate(const tn_builtin_call *call) {
  if (call->inputs->dtype != TN_STRING || !tn_is_like(call->results, TN_I64, call->inputs))
    return tn_misfit(call);
  int64_t count = tn_tensor_count(call->inputs);
  TN_CHECK(tn_reserve_scratch(call, (size_t)(count + (count / 2)) * sizeof(placed_text)));
  placed_text *sorted = (placed_text *)call->scratch->data;
  for (int64_t k = 0; k < count; k++) sorted[k] = (placed_text){tn_read_text(call, 0, k), k};
  TN_CHECK(sort_texts(call, sorted, count, sorted + count));
  for (int64_t k = 0, before = 0; k < count; k++) {
    TN_CHECK(tn_heed(call));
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

static char ascii_case(char c, bool upper) {
  bool changes = (unsigned char)(c - (upper ? 'a' : 'A')) <= 'z' - 'a';
  return (char)(c ^ (changes * ('a' - 'A')));
}

// Unicode has two rules of lower case that towlower() cannot follow: a sigma that ends a word has
// its own form, and a dotted I keeps its dot as a second character.
static tenon_status change_one_case(const tn_builtin_call *call, int64_t k, bool upper) {
  tn_string text = tn_read_text(call, 0, k);
  TN_CHECK(tn_reserve_scratch(call, text.size * MOST_UTF8_BYTES));
  char *to = call->scratch->data;
  for (size_t at = 0; at < text.size;) {
    TN_CHECK(tn_heed(call));
    while ((signed char)text.bytes[at] > 0) *to++ = ascii_case(text.bytes[at++], upper);
    if (at == text.size) break;
    if (!text.bytes[at]) {
      *to++ = text.bytes[at++];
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
  return tn_write_text(call, k, call->scratch->data, (size_t)(to - call->scratch->data));
}

static tenon_status change_case(const tn_builtin_call *call) {
  for (int64_t k = 0, count = tn_tensor_count(call->inputs); k < count; k++)
    TN_CHECK(change_one_case(call, k, *(const uint8_t *)call->inputs[1].data));
  return TENON_OK;
}

static bool is_all_ascii(const tn_builtin_call *call) {
  unsigned all = 0;
  for (int64_t k = 0, count = tn_tensor_count(call->inputs); k < count && all < 0x80; k++) {
    tn_string text = tn_read_text(call, 0, k);
    for (size_t at = 0; at < text.size; at++) all |= (unsigned char)text.bytes[at];
  }
  return all < 0x80;
}

tenon_status tn_builtin_change_case(const tn_builtin_call *call) {
  if (call->inputs[0].dtype != TN_STRING || !tn_tensor_is(&call->inputs[1], TN_BOOL, 0, NULL) ||
      !tn_is_like(call->results, TN_STRING, call->inputs))
    return tn_misfit(call);
  // Opening the locale reads files.
  return is_all_ascii(call) ? change_case(call) : tn_in_locale("C.UTF-8", change_case, call);
}
