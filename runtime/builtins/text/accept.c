// runtime/builtins/text/accept.c: whether a regular expression matches the whole of each string.
#include "runtime/builtins/text/matcher.h"

static tenon_status match_each(const tn_builtin_call *call, tn_matcher *m) {
  for (int64_t k = 0, count = tn_tensor_count(call->inputs); k < count; k++) {
    TN_CHECK(tn_heed(call));
    tn_string text = tn_read_text(call, 0, k);
    int32_t state = tn_first_state(m, text, 0);
    size_t at = 0;
    while (state >= 0) state = tn_next_state(m, state, text, at++);
    if (state == TN_MATCHER_FAILED) return tn_matcher_failure(call);
    ((uint8_t *)call->results->data)[k] = state == TN_LAST_MATCH && at > text.size;
  }
  return TENON_OK;
}

tenon_status tn_builtin_accept(const tn_builtin_call *call) {
  const tn_tensor *steps = &call->inputs[1];
  if (call->inputs[0].dtype != TN_STRING || !tn_is_like(call->results, TN_BOOL, call->inputs) ||
      !tn_tensor_is(steps, TN_I64, 1, steps->shape))
    return tn_misfit(call);
  tn_matcher m;
  tenon_status status = tn_matcher_open(&m, call, steps->data, steps->shape[0]);
  if (status == TENON_OK) status = match_each(call, &m);
  tn_matcher_close(&m);
  return status;
}
