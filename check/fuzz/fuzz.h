// check/fuzz/fuzz.h: checking generated models, and grouping what is found.
#ifndef TENON_CHECK_FUZZ_FUZZ_H
#define TENON_CHECK_FUZZ_FUZZ_H

#include "check/check.h"
#include "frontend/edit/draft.h"

typedef struct tn_model_wish {
  uint64_t seed;
  int nodes;  // At least so many; 0 leaves that to the seed.
  // Nothing that ONNX leaves open: no random operator, and no value that is not finite or not in
  // the range of the type that it is cast to.
  bool is_portable;
} tn_model_wish;

// A valid model with symbolic shapes. `path` is used on the way, and holds it in the end.
tn_draft tn_generate_model(tn_arena *arena, const tn_model_wish *wish, const char *path);

typedef struct tn_campaign {
  tn_check_options check;  // But for the model. Model k has the seed `check.seed` + k.
  int count;
  int nodes;
  int jobs;
  int most_groups;      // Stop at so many; 0 never stops.
  const char *folder;   // Gets a test folder for each group, or is NULL.
  bool only_generates;  // It gets one for each model instead, and none is checked.
} tn_campaign;

// Mismatches with one culprit.
typedef struct tn_finding_group {
  const char *culprit;
  uint64_t first_seed;
  int count;
  const char *story;   // Of the first.
  const char *folder;  // Of its reduced model, or NULL.
} tn_finding_group;

typedef struct tn_campaign_result {
  int models;
  int verdicts[TN_MISMATCH + 1];
  const char *reason;  // Where models were checked and none could be judged: why the first was not.
  TN_LIST(tn_finding_group) groups;
} tn_campaign_result;

tn_campaign_result tn_run_campaign(tn_arena *arena, const tn_campaign *campaign);

#endif
