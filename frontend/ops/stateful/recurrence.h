// frontend/ops/stateful/recurrence.h: the recurrence of linear attention.
//
// Each head has a state S[key feature, value feature]. A token decays it, writes to it and reads
// it:
//
//   S = decay * S
//   u = rate * (v - kᵀS)     the delta rule; without a rate, u = v
//   S = S + k uᵀ
//   y = scale * qᵀS
#ifndef TENON_FRONTEND_OPS_STATEFUL_RECURRENCE_H
#define TENON_FRONTEND_OPS_STATEFUL_RECURRENCE_H

#include "frontend/operator.h"

// The tensors are float32 [batch, token, head, feature]. Neighbouring heads of the queries may
// share a state, and neighbouring states a head of any tensor.
typedef struct tn_tokens {
  tn_value *queries;
  tn_value *keys;
  tn_value *values;
  tn_value *decays;  // Factors: one for each of a key's features, or one for all. May be NULL.
  tn_value *rates;   // Of one feature. May be NULL.
  tn_value *scale;   // A scalar.
} tn_tokens;

// The results: y, as [batch, token, head * feature]; the last state; and, if it is asked for, the
// state after each token, with the tokens as a new axis 0.
enum { TN_READINGS, TN_LAST_STATE, TN_EVERY_STATE };

// `state` is [batch, head, key feature, value feature].
tn_value_list tn_recur(tn_builder *b, const tn_tokens *tokens, tn_value *state,
                       bool gives_every_state);

#endif
