#include "check/oracle/oracle.h"

#include <math.h>
#include <string.h>

#include "base/values/element.h"
#include "check/oracle/flow.h"

// An element that rounding can flip does so in at least half of the samples.
enum { MOST_SAMPLES = 64, MOST_SLOW_SAMPLES = 16, QUICK_RUN_ELEMENTS = 1 << 20 };
enum { MASKED_SAMPLE = MOST_SAMPLES + 1 };  // It has no rounding, but leaves out masked terms.

// An error that is nothing beside 1 may be all there is where every input is tiny.
static double scale_of_inputs(const tn_problem *problem) {
  enum { TINY = 256 };
  double peak = 0;
  for (int k = 0; k < problem->graph->inputs.count; k++) {
    const tn_tensor *x = &problem->inputs[k];
    if (tn_dtype_is(x->dtype, TN_NARROW_FLOAT)) return 1;
    for (int64_t i = 0; tn_dtype_is(x->dtype, TN_FLOAT) && i < tn_tensor_count(x); i++) {
      peak = fmax(peak, fabs(tn_element_as_double(x->dtype, x->data, i)));
      if (TINY * peak > 1) return 1;
    }
  }
  return peak ? peak : 1;
}

tn_oracle *tn_oracle_create(tn_arena *arena, const tn_problem *problem, bool is_foreign,
                            const tn_reference_run *reference) {
  const tn_graph *graph = problem->graph;
  tn_oracle *o = TN_NEW(arena, tn_oracle);
  *o = (tn_oracle){arena, *problem, {.is_foreign = is_foreign}, .explanations.arena = arena};
  o->values = tn_values_by_id(arena, graph);
  o->latitude.is_chained = tn_find_chained(arena, graph);
  o->reference = *reference;
  o->truth = tn_run_reference(arena, problem, (tn_evaluation){.in_float64 = true}).outcome;
  o->is_disputed = !o->truth.refusal != !o->reference.outcome.refusal;

  const bool *inexact =
      tn_find_inexact(arena, graph, problem->forced ? problem->watched : NULL, is_foreign);
  double scale = is_foreign ? scale_of_inputs(problem) : 1;
  const tn_trace *trace = o->reference.outcome.trace;
  o->expected = TN_NEW_ARRAY(arena, tn_expectation, trace->points.count);
  o->own = TN_NEW_ARRAY(arena, tn_comparison, trace->points.count);
  for (int k = 0; k < trace->points.count; k++) {
    const tn_point *point = &trace->points.items[k];
    const tn_tensor *truth = tn_trace_find(o->truth.trace, point->key, point->occurrence);
    int id = problem->watched ? point->key : graph->main->results.items[point->key]->id;
    o->expected[k] = tn_expect_at_scale(arena, truth ? truth : &point->tensor, &point->tensor,
                                        !inexact[id], is_foreign, scale);
    o->own[k] = tn_compare(&o->expected[k], &point->tensor);
  }
  return o;
}

void tn_oracle_allow_winograd(tn_oracle *oracle) {
  oracle->latitude.has_winograd = true;
  oracle->samples = 0;
}

static void allow(tn_oracle *o, const tn_problem *problem, tn_evaluation how, int number) {
  tn_arena *scratch = tn_arena_child(o->arena);
  tn_outcome sample = tn_run_reference(scratch, problem, how).outcome;
  o->is_disputed |= !sample.refusal != !o->reference.outcome.refusal;
  const tn_trace *trace = o->reference.outcome.trace;
  for (int k = 0; k < trace->points.count; k++) {
    const tn_point *point = &trace->points.items[k];
    tn_expect_also(&o->expected[k], tn_trace_find(sample.trace, point->key, point->occurrence),
                   number);
  }
  tn_arena_destroy(scratch);
}

// False where enough have been taken.
static bool take_sample(tn_oracle *o) {
  if (o->takes_no_samples) return false;
  if (o->samples == (o->reference.elements < QUICK_RUN_ELEMENTS ? MOST_SAMPLES : MOST_SLOW_SAMPLES))
    return false;
  if (o->samples++ == 0) {
    tn_problem masked = o->problem;
    masked.leaves_out_masked_terms = true;
    allow(o, &masked, (tn_evaluation){.in_float64 = true}, MASKED_SAMPLE);
  }
  allow(o, &o->problem, tn_sampling(o, o->samples), o->samples);
  return true;
}

static const char *label_of(const tn_oracle *o, int key) {
  if (o->problem.watched) return tn_value_label(o->arena, o->values[key]);
  return tn_arena_format(o->arena, "output '%s'", o->problem.graph->outputs.items[key].name);
}

// A few slow samples cannot bound an output that rounding decides. Replays judge what made it.
static bool is_left_to_replays(const tn_oracle *o, const tn_expectation *expected) {
  return !o->latitude.is_foreign && !o->problem.watched &&
         o->reference.elements >= QUICK_RUN_ELEMENTS && tn_is_chaotic(expected);
}

static const char *explain(tn_oracle *o, int key, const tn_expectation *expected,
                           const tn_tensor *actual, tn_comparison comparison) {
  tn_text text = {.arena = o->arena};
  tn_text_printf(&text, "%s", label_of(o, key));
  if (comparison.fit == TN_ALL_NAN) {
    tn_text_printf(&text, " is all NaN in the reference too");
  } else {
    tn_explain_element(&text, expected, actual, comparison.element);
  }
  if (comparison.fit == TN_AMPLIFIED && is_left_to_replays(o, expected)) {
    tn_text_printf(&text, ", because rounding decides most of it");
  } else if (comparison.fit == TN_AMPLIFIED) {
    int sample = tn_same_shape(&expected->truth, &expected->reference) ? o->samples : 0;
    if (comparison.element >= 0)
      sample = expected->widest ? expected->widest[comparison.element] : 0;
    tn_text_printf(&text, ", because %s",
                   sample == MASKED_SAMPLE ? "a mask hides a term that is not finite"
                                           : tn_explain_conditioning(o, key, sample));
  }
  return tn_text_string(&text);
}

static tn_finding judge_points(tn_oracle *o, const tn_trace *trace) {
  static const tn_verdict verdicts[] = {[TN_CLOSE] = TN_AGREE,
                                        [TN_AMPLIFIED] = TN_ILL_CONDITIONED,
                                        [TN_ALL_NAN] = TN_INCONCLUSIVE,
                                        [TN_WRONG] = TN_MISMATCH};
  const tn_trace *reference = o->reference.outcome.trace;
  tn_finding finding = {.key = -1};
  tn_comparison worst = {0};
  int position = 0;
  for (int k = 0; k < reference->points.count && worst.fit != TN_WRONG; k++) {
    const tn_point *point = &reference->points.items[k];
    const tn_tensor *actual = tn_trace_find(trace, point->key, point->occurrence);
    if (!actual) continue;
    tn_comparison comparison =
        tn_is_copy(actual, &point->tensor) ? o->own[k] : tn_compare(&o->expected[k], actual);
    if (comparison.fit == TN_WRONG && comparison.element >= 0 &&
        is_left_to_replays(o, &o->expected[k]))
      comparison.fit = TN_AMPLIFIED;
    while (comparison.fit == TN_WRONG && !o->expected[k].is_exact && take_sample(o))
      comparison = tn_compare(&o->expected[k], actual);
    if (comparison.difference > finding.difference) finding.difference = comparison.difference;
    if (comparison.fit <= worst.fit) continue;
    worst = comparison;
    position = k;
  }
  if (worst.fit == TN_CLOSE) return finding;
  const tn_point *point = &reference->points.items[position];
  finding.verdict = verdicts[worst.fit];
  finding.key = point->key;
  if (worst.fit == TN_ALL_NAN) finding.obstacle = "all NaN";
  // No element was compared, and only Tenon's own levels can be replayed to make up for that.
  if (worst.fit == TN_AMPLIFIED && worst.element < 0 && o->latitude.is_foreign) {
    finding.verdict = TN_INCONCLUSIVE;
    finding.obstacle = "any shape";
  }
  finding.reason = explain(o, point->key, &o->expected[position],
                           tn_trace_find(trace, point->key, point->occurrence), worst);
  return finding;
}

static tn_finding judge_refusal(tn_oracle *o, const char *refusal) {
  const char *own = o->reference.outcome.refusal;
  tn_finding finding = {.refused = refusal != NULL, .key = -1};
  if (own && refusal) return finding;
  if (own && !o->reference.broken_guard)
    return tn_unjudged("ran",
                       "a bad index or divisor is an error only where its element is needed");
  while (!o->is_disputed && take_sample(o)) continue;
  if (o->is_disputed) {
    finding = tn_unjudged(refusal ? "refused" : "ran",
                          "whether the model accepts these inputs depends on rounding");
    finding.refused = refusal != NULL;
    return finding;
  }
  finding.verdict = TN_MISMATCH;
  finding.reason =
      own ? tn_arena_format(o->arena, "only the reference refuses: %s", own)
          : tn_arena_format(o->arena, "it refuses what the reference takes: %s", refusal);
  return finding;
}

static tn_finding judge(tn_oracle *oracle, const tn_outcome *outcome) {
  const tn_outcome *reference = &oracle->reference.outcome;
  if (reference->failure || outcome->failure)
    return (tn_finding){
        TN_MISMATCH, .key = -1,
        .reason = tn_arena_format(oracle->arena, "%s",
                                  reference->failure ? reference->failure : outcome->failure)};
  if (reference->refusal || outcome->refusal) return judge_refusal(oracle, outcome->refusal);
  return judge_points(oracle, outcome->trace);
}

// Another engine may also round to 16 bits after every operator. That is a second truth, while an
// engine that rounds only here and there is covered by the first one's samples.
tn_finding tn_judge(tn_oracle *oracle, const tn_outcome *outcome) {
  tn_finding held = judge(oracle, outcome);
  if (held.verdict == TN_AGREE || !oracle->latitude.is_foreign ||
      !tn_holds_halves(oracle->arena, oracle->problem.graph))
    return held;
  if (!oracle->rounding) {
    tn_problem problem = oracle->problem;
    problem.rounds_halves = true;
    tn_reference_run reference = tn_run_reference(oracle->arena, &problem, (tn_evaluation){0});
    oracle->rounding = tn_oracle_create(oracle->arena, &problem, true, &reference);
  }
  tn_finding rounded = judge(oracle->rounding, outcome);
  return rounded.verdict == TN_MISMATCH ? held : rounded;
}
