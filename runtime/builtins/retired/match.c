// runtime/builtins/retired/match.c: regular expressions by the C library.
#include <errno.h>
#include <inttypes.h>
#include <regex.h>

#include "runtime/builtins/text/text.h"

#ifdef __GLIBC__
static tenon_status match_each(const tn_builtin_call *call, const regex_t *pattern) {
  for (int64_t k = 0, count = tn_tensor_count(call->inputs); k < count; k++) {
    TN_CHECK(tn_heed(call));
    tn_string text = tn_read_text(call, 0, k);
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

static tenon_status match(const tn_builtin_call *call) {
  regex_t pattern;
  if (regcomp(&pattern, tn_read_text(call, 1, 0).bytes, REG_EXTENDED | REG_NOSUB) != 0)
    return TN_FAIL(call->error, TENON_UNSUPPORTED, "the C library cannot compile the pattern");
  tenon_status status = match_each(call, &pattern);
  regfree(&pattern);
  return status;
}
#else
// Patterns use GNU's extensions, which musl would take for ordinary characters.
static tenon_status match(const tn_builtin_call *call) {
  return TN_FAIL(call->error, TENON_UNSUPPORTED, "regular expressions need a runtime with glibc");
}
#endif

tenon_status tn_builtin_match(const tn_builtin_call *call) {
  if (call->inputs[0].dtype != TN_STRING || !tn_tensor_is(&call->inputs[1], TN_STRING, 0, NULL) ||
      !tn_is_like(call->results, TN_BOOL, call->inputs))
    return tn_misfit(call);
  return tn_in_locale("C", match, call);
}
