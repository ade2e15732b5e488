// check/fuzz/fuzz.h: checking generated models, and grouping what is found.
#ifndef TENON_CHECK_FUZZ_FUZZ_H
#define TENON_CHECK_FUZZ_FUZZ_H

#include "check/check.h"
#include "frontend/edit/draft.h"

// What the models are to be made of. An empty list, or 0, leaves that open.
typedef struct tn_aim {
  tn_names op_types;
  tn_names skipped_op_types;
  unsigned dtypes;  // A bit for each.
  int first_opset, last_opset;
} tn_aim;

// From the values of --ops, --skip-ops, --types and --opset, which may be NULL. Raises TN_INVALID.
tn_aim tn_read_aim(tn_arena *arena, const char *op_types, const char *skipped_op_types,
                   const char *dtypes, const char *opsets);

// A model to make mutations of.
typedef struct tn_specimen tn_specimen;
const tn_specimen *tn_read_specimen(tn_arena *arena, const char *path);

typedef struct tn_model_wish {
  uint64_t seed;
  int nodes;  // At least so many; 0 leaves that to the seed.
  // Nothing that ONNX leaves open: no random operator, and no value that is not finite or not in
  // the range of the type that it is cast to.
  bool is_portable;
  tn_aim aim;
  const tn_specimen *specimen;  // For tn_mutate_model().
} tn_model_wish;

// A valid model with symbolic shapes. `path` is used on the way, and holds it in the end. One
// that has no outputs means that the wish could not be met.
tn_draft tn_generate_model(tn_arena *arena, const tn_model_wish *wish, const char *path);
tn_draft tn_mutate_model(tn_arena *arena, const tn_model_wish *wish, const char *path);

enum { TN_FUZZED_CASE_WORK = 1000000 };  // Many models find more than large shapes do.

typedef struct tn_campaign_result tn_campaign_result;

typedef struct tn_campaign {
  tn_check_options check;  // But for the model. Model k has the seed `check.seed` + k.
  tn_model_wish wish;      // Likewise.
  int count;
  int seconds;  // No model is started after that; 0 sets no limit.
  int jobs;
  tn_names known;  // Culprits that are only counted.
  // Called after each model, with the state of `check`. May be NULL.
  void (*report_progress)(void *state, const tn_campaign_result *so_far, double fraction);
  int most_groups;      // Stop at so many; 0 never stops.
  const char *folder;   // Gets a test folder for each group, or is NULL.
  bool only_generates;  // It gets one for each model instead, and none is checked.
} tn_campaign;

typedef struct tn_reduced_form {
  const char *op_types;
  uint64_t first_seed;
} tn_reduced_form;

// Mismatches with one culprit.
typedef struct tn_finding_group {
  const char *culprit;
  uint64_t first_seed;
  int count;
  const char *story;               // Of the first.
  const char *folder;              // Of its reduced model, or NULL.
  TN_LIST(tn_reduced_form) forms;  // What its models were reduced to, where they were.
} tn_finding_group;

struct tn_campaign_result {
  int models;
  int verdicts[TN_MISMATCH + 1];
  const char *reason;  // Where models were checked and none could be judged: why the first was not.
  TN_LIST(tn_finding_group) groups;
  TN_LIST(tn_finding_group) known_groups;
  tn_names unmade;  // The operators that were aimed at, and that no model has.
};

// Adds the culprits that a file lists, or those of a finding's folder, or of a folder of findings.
void tn_read_known_culprits(tn_arena *arena, const char *path, tn_names *known);

tn_campaign_result tn_run_campaign(tn_arena *arena, const tn_campaign *campaign);

#endif
