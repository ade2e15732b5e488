// The guilty step is the one with which the mismatch begins, as more and more of them are run. It
// may need others to prepare the ground; those are found in the same way, with it kept on.
#include "base/system/file.h"
#include "check/diagnose/tool.h"
#include "check/run/tool.h"

typedef struct bisection {
  const tn_examination *e;
  tn_tool tool;
  tn_lines steps;
  bool *needed;
} bisection;

static bool is_wrong(const bisection *b) {
  tn_examination e = *b->e;
  tn_check_options options = *e.options;
  options.tool = &b->tool;
  e.options = &options;
  return tn_is_still_wrong(
      &e, &(tn_subgraph){.path = options.model,
                         .problem = e.maker.cases.items[e.report.blame.row].problem});
}

// With the first `count` steps, and those that are needed.
static bool is_wrong_with(bisection *b, int count) {
  tn_lines run = {0}, skipped = {0};
  for (int k = 0; k < b->steps.count; k++) {
    tn_lines *list = k < count || b->needed[k] ? &run : &skipped;
    TN_PUSH(b->e->scratch, *list, b->steps.items[k]);
  }
  tn_choose_steps(b->e->scratch, &b->tool, run, skipped);
  tn_show_progress(b->e, "steps", 1 - ((double)count / b->steps.count));
  return is_wrong(b);
}

const char *tn_blame_step(tn_examination *e, tn_blame *blame) {
  bisection b = {e, .tool = *e->options->tool};
  b.tool.notes = tn_temporary_folder(e->scratch);
  if (!is_wrong(&b)) {
    tn_add_note(e, "the mismatch does not come back when the tool is run again");
    return b.tool.notes;
  }
  b.steps = tn_steps_of(e->scratch, &b.tool);
  b.needed = TN_NEW_ARRAY(e->scratch, bool, b.steps.count);
  tn_text others = {.arena = e->arena};
  for (int wrong = b.steps.count; wrong > 0 && !is_wrong_with(&b, 0); wrong--) {
    for (int right = 0; wrong - right > 1;) {
      int middle = (right + wrong) / 2;
      *(is_wrong_with(&b, middle) ? &wrong : &right) = middle;
    }
    b.needed[wrong - 1] = true;
    if (blame->pass)
      tn_text_printf(&others, "%s%s", others.size ? ", " : "", b.steps.items[wrong - 1]);
    if (!blame->pass) blame->pass = tn_keep(e, b.steps.items[wrong - 1]);
  }
  if (others.size) blame->needs = tn_text_string(&others);
  if (b.steps.count && !blame->pass) tn_add_note(e, "it is wrong with all its named steps skipped");
  return b.tool.notes;
}
