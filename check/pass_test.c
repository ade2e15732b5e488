#include "check/pass_test.h"

#include <string.h>

#include "base/system/file.h"
#include "check/cases/cases.h"
#include "check/oracle/oracle.h"
#include "ir/text/text.h"

static const char *bare_text(tn_arena *arena, const tn_graph *graph) {
  tn_text text = {.arena = arena};
  tn_graph_print(&text, graph, &(tn_print_options){.bare = true});
  return tn_text_string(&text);
}

static const char *find_directive(const tn_text *file, const char *directive) {
  const char *found = strstr(tn_text_string(file), directive);
  if (!found) tn_raise(tn_arena_diag(file->arena), TN_INVALID, "there is no line '%s'", directive);
  return found;
}

// What comes before it is blanked, so that messages give the lines of the file.
static tn_graph *parse_expected(tn_arena *arena, const tn_text *file, size_t start) {
  char *text = tn_arena_copy(arena, file->bytes, file->size);
  for (size_t k = 0; k < start; k++)
    if (text[k] != '\n') text[k] = ' ';
  return tn_graph_parse(arena, text, file->size);
}

static const char *compare_answers(tn_arena *arena, const tn_graph *before, const tn_graph *after,
                                   bool may_refuse) {
  tn_case_maker maker = {arena, before, .seed = 1};
  tn_add_cases(&maker, NULL);
  bool ran = false;
  for (int k = 0; k < maker.cases.count; k++) {
    const tn_case *c = &maker.cases.items[k];
    tn_oracle *oracle = tn_oracle_create(arena, &c->problem, false, &c->reference);
    tn_oracle_allow_winograd(oracle);
    tn_problem problem = {after, c->problem.inputs, .seed = c->problem.seed};
    tn_outcome outcome = tn_run_reference(arena, &problem, (tn_evaluation){0}).outcome;
    tn_finding finding = tn_judge(oracle, &outcome);
    if (finding.verdict == TN_MISMATCH)
      return tn_arena_format(arena, "%s: %s", c->label, finding.reason);
    ran |= !outcome.refusal;
  }
  return ran || may_refuse ? NULL : "every input was refused";
}

static const char *rest_of_line(tn_arena *arena, const char *text) {
  return tn_arena_format(arena, "%.*s", (int)strcspn(text, "\r\n"), text);
}

const char *tn_run_pass_test(tn_arena *arena, const char *path, const tn_pipeline *known) {
  tn_text file = tn_read_file(arena, path);
  size_t split = (size_t)(find_directive(&file, "; expect:") - file.bytes);
  const char *names = find_directive(&file, "; pass:") + strlen("; pass:");
  const tn_graph *before = tn_graph_parse(arena, file.bytes, split);
  tn_graph *after = tn_graph_parse(arena, file.bytes, split);
  tn_text subjects = {.arena = arena};
  tn_pipeline named = tn_pipeline_of_names(arena, known, rest_of_line(arena, names));
  tn_run_pipeline(&(tn_pass_context){after, TN_MAX_LEVEL, .verify = true, .subjects = &subjects,
                                     .pipeline = &named});
  const char *listed = strstr(file.bytes, "; rewritten:");
  if (listed &&
      strcmp(rest_of_line(arena, strchr(listed, ':') + 1), tn_text_string(&subjects)) != 0)
    return tn_arena_format(arena, "the passes rewrote:%s", tn_text_string(&subjects));

  const char *actual = bare_text(arena, after);
  const char *expected = bare_text(arena, parse_expected(arena, &file, split));
  if (strcmp(actual, expected) != 0)
    return tn_arena_format(arena, "expected\n%sbut the passes gave\n%s", expected, actual);
  after->strings = before->strings;
  return compare_answers(arena, before, after, strstr(file.bytes, "; refuses") != NULL);
}
