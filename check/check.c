// The references run first, on every case. Then one level at a time is compiled, run and let go,
// so that only one copy of the weights is ever packed.
#include "check/check.h"

#include "base/random.h"
#include "check/compare.h"
#include "check/inputs.h"
#include "check/run.h"
#include "check/shapes.h"
#include "driver/driver.h"

// Further samples of the reference's error, taken before a level is called wrong.
enum { SECOND_OPINIONS = 4 };

typedef struct trial {
  const tn_tensor *inputs;
  const char *refusal;
  bool disputed;             // One reference refused and the other did not.
  tn_expectation *expected;  // For each output, where both ran.
  int opinions;
} trial;

typedef struct checker {
  tn_arena *arena;  // The report's.
  tn_arena *scratch;
  const tn_graph *graph;
  uint64_t seed;
  const tn_graph *algorithms;  // The graph whose rounding second opinions sample.
} checker;

static trial start_trial(const checker *c, const tn_tensor *inputs) {
  const tn_graph *graph = c->graph;
  tn_outcome reference = tn_run_reference(c->scratch, graph, inputs, c->seed, false);
  tn_outcome truth = tn_run_reference(c->scratch, graph, inputs, c->seed, true);
  trial t = {inputs, reference.refusal, .disputed = !reference.refusal != !truth.refusal};
  if (reference.refusal || truth.refusal) return t;
  t.expected = TN_NEW_ARRAY(c->scratch, tn_expectation, graph->outputs.count);
  for (int k = 0; k < graph->outputs.count; k++)
    t.expected[k] = tn_expect(c->scratch, graph->outputs.items[k].name, &truth.outputs[k],
                              &reference.outputs[k]);
  return t;
}

// False where there is none to be had.
static bool take_second_opinion(const checker *c, trial *t) {
  if (t->opinions == SECOND_OPINIONS) return false;
  tn_arena *arena = tn_arena_child(c->scratch);
  const tn_tensor *inputs = tn_nudge_inputs(arena, t->inputs, c->graph->inputs.count,
                                            tn_random_mix(~c->seed, (uint64_t)t->opinions++));
  if (!inputs && c->algorithms != c->graph && t->opinions == 1) inputs = t->inputs;
  if (inputs) {
    tn_outcome reference = tn_run_reference(arena, c->algorithms, inputs, c->seed, false);
    tn_outcome truth = tn_run_reference(arena, c->algorithms, inputs, c->seed, true);
    for (int k = 0; k < c->graph->outputs.count && reference.outputs && truth.outputs; k++)
      tn_expect_also(arena, &t->expected[k], &truth.outputs[k], &reference.outputs[k]);
  }
  tn_arena_destroy(arena);
  return inputs != NULL;
}

static tn_finding judge(const checker *c, trial *t, const tn_outcome *outcome) {
  tn_finding finding = {.refused = outcome->refusal != NULL};
  if (t->disputed) {
    finding.verdict = TN_INCONCLUSIVE;
    finding.reason = "whether the model accepts these inputs depends on rounding";
  } else if (finding.refused != (t->refusal != NULL)) {
    finding.verdict = TN_MISMATCH;
    finding.reason = tn_arena_format(c->arena, "only the %s refuses: %s",
                                     t->refusal ? "reference" : "compiled model",
                                     t->refusal ? t->refusal : outcome->refusal);
  } else if (!finding.refused) {
    do {
      finding = (tn_finding){0};
      for (int k = 0; k < c->graph->outputs.count; k++)
        tn_compare(c->arena, &t->expected[k], &outcome->outputs[k], &finding);
    } while (finding.verdict == TN_MISMATCH && take_second_opinion(c, t));
  }
  return finding;
}

static tn_check_case describe(const checker *c, const trial *t, const int64_t *symbols) {
  tn_check_case row = {.label = tn_shape_label(c->arena, c->graph, symbols)};
  if (t->refusal) row.refusal = tn_arena_format(c->arena, "%s", t->refusal);
  for (int k = 0; t->expected && k < c->graph->outputs.count; k++)
    if (t->expected[k].yardstick > row.yardstick) row.yardstick = t->expected[k].yardstick;
  return row;
}

static tn_verdict overall_verdict(const tn_check_report *report) {
  tn_verdict overall = TN_INCONCLUSIVE;
  for (int k = 0; k < report->cases.count; k++) {
    const tn_check_case *row = &report->cases.items[k];
    tn_verdict worst = TN_AGREE;
    for (int level = 0; level <= TN_MAX_LEVEL; level++)
      if (row->levels[level].verdict > worst) worst = row->levels[level].verdict;
    if (worst == TN_MISMATCH) return TN_MISMATCH;
    if (worst == TN_AGREE && !row->refusal) overall = TN_AGREE;
  }
  return overall;
}

// The caller's inputs and the defaults. `*complete` says whether the caller left none to generate.
static const tn_tensor *given_inputs(const checker *c, const tn_tensor *own, bool *complete) {
  tn_tensor *given = TN_NEW_ARRAY(c->scratch, tn_tensor, c->graph->inputs.count);
  *complete = own != NULL;
  for (int k = 0; k < c->graph->inputs.count; k++) {
    const tn_tensor *fallback = c->graph->inputs.items[k].fallback;
    if (fallback) given[k] = *fallback;
    if (own && own[k].dtype) given[k] = own[k];
    if (!given[k].dtype) *complete = false;
    const tn_port *port = &c->graph->inputs.items[k];
    if (!given[k].dtype && port->role != TN_ROLE_TENSOR)
      tn_raise(c->graph->diag, TN_INVALID,
               "input '%s' is not a tensor, so it cannot be generated; give it a value",
               port->name);
  }
  return given;
}

// Winograd's algorithm rounds differently by design. How much is measured between its own two
// references, so a fault in the rewrite, which both would share, widens no bound.
static void allow_for_winograd(checker *c, const tn_check_options *options, trial *trials,
                               int count) {
  tn_pass_context context = {.graph = tn_load_graph(c->scratch, options->model, &options->import)};
  tn_run_pass(&context, tn_pass_named("winograd"));
  if (!context.rewrites) return;
  c->algorithms = context.graph;
  for (int k = 0; k < count; k++) trials[k].opinions = 0;
}

tn_check_report tn_check(tn_arena *arena, const tn_graph *graph, const tn_check_options *options) {
  checker c = {arena, tn_arena_child(arena), graph, options->seed, graph};
  tn_diag *diag = tn_arena_diag(arena);
  bool complete;
  const tn_tensor *given = given_inputs(&c, options->inputs, &complete);
  tn_shape_list shapes = tn_choose_shapes(c.scratch, graph, given);
  if (!shapes.count)
    tn_raise(diag, TN_UNSUPPORTED, "%s: the inputs are too large to check", options->model);

  tn_check_report report = {0};
  trial *trials = TN_NEW_ARRAY(c.scratch, trial, shapes.count);
  for (int k = 0; k < shapes.count; k++) {
    uint64_t seed = tn_random_mix(c.seed, (uint64_t)k);
    trials[k] = start_trial(&c, tn_generate_inputs(c.scratch, graph, shapes.items[k], given, seed));
    if (complete && trials[k].refusal)
      tn_raise(diag, TN_INVALID, "%s: %s", options->model, trials[k].refusal);
    TN_PUSH(arena, report.cases, describe(&c, &trials[k], shapes.items[k]));
  }
  for (int level = 0; level <= TN_MAX_LEVEL; level++) {
    if (level == tn_pass_named("winograd")->level)
      allow_for_winograd(&c, options, trials, shapes.count);
    tn_arena *compiled = tn_arena_child(c.scratch);
    const tenon_model *model = tn_compile_level(compiled, options, level);
    for (int k = 0; k < shapes.count; k++) {
      tn_arena *run = tn_arena_child(compiled);
      tn_outcome outcome = tn_run_compiled(run, graph, model, trials[k].inputs, c.seed);
      report.cases.items[k].levels[level] = judge(&c, &trials[k], &outcome);
      tn_arena_destroy(run);
    }
    tn_arena_destroy(compiled);
  }
  report.verdict = overall_verdict(&report);
  tn_arena_destroy(c.scratch);
  return report;
}
