// runtime/vm/programs.c: finding the specialization of a model that takes the inputs.
//
// Each program guards all that it assumes, so whichever gets through has the right answer, and they
// are simply tried in order. A guard on shapes fails before any kernel has run. The programs have
// registers of their own, and share the rest of a context.
#include <string.h>

#include "runtime/context.h"

void tn_select_program(tenon_context *context, int number) {
  const tenon_model *program = tn_model_program(context->model, number);
  if (program == context->program) return;
  context->program = program;
  context->registers = context->all_registers + program->first_register;
  for (size_t k = 0; k < program->outputs.count; k++) {
    tn_tensor *tensor = &context->outputs[k].tensor;
    tensor->rank = (int)program->outputs.items[k].rank;
    // A linked model's function reads as many extents as the first program has.
    for (int axis = tensor->rank; axis < TN_MAX_RANK; axis++) tensor->shape[axis] = 1;
  }
}

bool tn_takes_rank(const tenon_model *model, int part, int rank) {
  for (int number = 0; number < model->program_count; number++)
    if ((int)tn_model_program(model, number)->inputs.items[part].rank == rank) return true;
  return false;
}

bool tn_makes_assumptions(const tenon_model *model) {
  return model->assumptions.count || tn_has_trait(model, TN_ASSUMES_RANKS);
}

tenon_status tn_decline(tenon_context *context, tenon_error *error) {
  context->was_declined = true;
  return TN_FAIL(error, TENON_INVALID_ARGUMENT, "%s" TN_ADVICE_TO_SPECIALIZE,
                 error ? error->message : "");
}

bool tn_take_declined(tenon_context *context) {
  bool was_declined = context->was_declined;
  context->was_declined = false;
  return was_declined;
}

// A plan's caller has room for the ranks of the model's ports, and no more.
static bool has_the_ranks(const tenon_context *context, const tenon_model *program,
                          bool only_plans) {
  const tenon_model *model = context->model;
  for (size_t k = 0; k < model->inputs.count; k++)
    if ((int)program->inputs.items[k].rank != context->inputs[k].rank) return false;
  for (size_t k = 0; only_plans && k < model->outputs.count; k++)
    if (program->outputs.items[k].rank != model->outputs.items[k].rank) return false;
  return true;
}

static bool has_lost_a_past(const tenon_context *context) {
  for (size_t k = 0; k < context->model->kv_caches.count; k++) {
    const tn_kv_cache *cache = &context->kv_caches[k];
    if (cache->is_spoiled && !context->inputs[cache->record->input].is_bound) return true;
  }
  return false;
}

static tenon_status attempt(tenon_context *context, int number, bool only_plans,
                            tenon_error *error) {
  tn_select_program(context, number);
  context->refusal = TN_NOT_BY_GUARD;
  if (only_plans) return tn_execute(context, context->program->frame.items->plan_entry, error);
  TN_CHECK(tn_carve_workspace(context, error));
  return tn_execute(context, 0, error);
}

// The first failure says what is unusual about the inputs. Where that is only an assumption, the
// first that is none says why they will not do. Any guard may fail for a wrong assumption, since
// one on shapes is checked before one on data.
tenon_status tn_dispatch(tenon_context *context, bool only_plans, tenon_error *error) {
  const tenon_model *model = context->model;
  if (model->program_count == 1) {
    tenon_status status = attempt(context, 0, only_plans, error);
    return context->refusal == TN_BY_ASSUMPTION ? tn_decline(context, error) : status;
  }
  tenon_error report, own;
  tn_refusal refusal = TN_NOT_BY_GUARD;
  for (int number = 0; number < model->program_count; number++) {
    if (!has_the_ranks(context, tn_model_program(model, number), only_plans)) continue;
    tenon_status status = attempt(context, number, only_plans, &own);
    if (status == TENON_OK) return status;
    if (context->refusal == TN_NOT_BY_GUARD) return TN_FAIL(error, status, "%s", own.message);
    if (refusal == TN_NOT_BY_GUARD) {
      report = own;
    } else if (refusal == TN_BY_ASSUMPTION && context->refusal == TN_BY_GUARD &&
               strcmp(report.message, own.message) != 0) {
      tn_explain(&report, "%s; %s", report.message, own.message);
    }
    if (refusal != TN_BY_GUARD) refusal = context->refusal;
    if (has_lost_a_past(context)) break;
  }
  tn_explain(error, "%s",
             refusal ? report.message : "the inputs do not have these ranks all at once");
  return refusal == TN_BY_GUARD ? TENON_INVALID_ARGUMENT : tn_decline(context, error);
}
