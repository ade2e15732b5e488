#include "cli/external_passes.h"

#include "check/run/external_pass.h"

void tn_add_external_passes(tn_arena *arena, const tn_command *command, tn_request *request) {
  if (!request->external_passes.count) return;
  bool is_under_test =
      command->run == tn_command_check || command->run == tn_command_fuzz || request->tests;
  tn_pipeline *pipeline = TN_NEW(arena, tn_pipeline);
  *pipeline = tn_standard_pipeline(arena);
  for (int k = 0; k < request->external_passes.count; k++)
    tn_add_external_pass(arena, pipeline, request->external_passes.items[k], is_under_test);
  request->compile.pipeline = pipeline;
}
