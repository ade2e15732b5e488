// Runs every .tir file below this folder; docs/ir.md describes them. The passes must give the
// expected graph, and that graph must compute what the first one did.
#include "base/file.h"

#include <ftw.h>
#include <stdio.h>
#include <string.h>

#include "check/compare.h"
#include "check/inputs.h"
#include "check/run.h"
#include "check/shapes.h"
#include "ir/graph_text.h"
#include "tests/support/test.h"

enum { MAX_FILES = 1024, SEED = 1 };

static const char *current_path;

static const char *bare_text(tn_arena *arena, const tn_graph *graph) {
  tn_text text = {.arena = arena};
  tn_graph_print(&text, graph, &(tn_print_options){.bare = true});
  return tn_text_string(&text);
}

static const char *find_directive(const char *source, const char *directive) {
  const char *found = strstr(source, directive);
  if (!found) fail_msg("there is no line '%s'", directive);
  return found;
}

static void run_passes(tn_graph *graph, const char *source) {
  const char *line = find_directive(source, "; pass:") + strlen("; pass:");
  char *names = tn_arena_format(graph->arena, "%.*s", (int)strcspn(line, "\r\n"), line);
  tn_pass_context context = {.graph = graph, .level = TN_MAX_LEVEL, .verify = true};
  for (const char *name; (name = strtok_r(names, ", ", &names));) {
    if (!tn_pass_named(name)) fail_msg("there is no pass '%s'", name);
    tn_run_pass(&context, tn_pass_named(name));
  }
}

// What comes before it is blanked, so that messages give the lines of the file.
static tn_graph *parse_expected(tn_arena *arena, const tn_text *file, size_t start) {
  char *text = tn_arena_copy(arena, file->bytes, file->size);
  for (size_t k = 0; k < start; k++)
    if (text[k] != '\n') text[k] = ' ';
  return tn_graph_parse(arena, text, file->size);
}

// False where both refuse.
static bool agree_at(tn_arena *arena, const tn_graph *before, const tn_graph *after,
                     const int64_t *symbols, const tn_tensor *given) {
  const char *label = tn_shape_label(arena, before, symbols);
  const tn_tensor *inputs = tn_generate_inputs(arena, before, symbols, given, SEED);
  tn_outcome reference = tn_run_reference(arena, before, inputs, SEED, false);
  tn_outcome truth = tn_run_reference(arena, before, inputs, SEED, true);
  tn_outcome actual = tn_run_reference(arena, after, inputs, SEED, false);
  if (!reference.refusal != !actual.refusal)
    fail_msg("%s: only one side refuses: %s", label,
             actual.refusal ? actual.refusal : reference.refusal);
  if (reference.refusal || truth.refusal) return false;
  // A pass may bring in an algorithm with rounding of its own.
  tn_outcome precise = tn_run_reference(arena, after, inputs, SEED, true);
  tn_finding finding = {0};
  for (int k = 0; k < before->outputs.count; k++) {
    tn_expectation expected =
        tn_expect(arena, before->outputs.items[k].name, &truth.outputs[k], &reference.outputs[k]);
    tn_expect_also(arena, &expected, &precise.outputs[k], &actual.outputs[k]);
    tn_compare(arena, &expected, &actual.outputs[k], &finding);
  }
  if (finding.verdict == TN_MISMATCH) fail_msg("%s: %s", label, finding.reason);
  return true;
}

static void check_file(tn_arena *arena) {
  tn_text file = tn_read_file(arena, current_path);
  const char *source = tn_text_string(&file);
  size_t split = (size_t)(find_directive(source, "; expect:") - source);
  const tn_graph *before = tn_graph_parse(arena, source, split);
  tn_graph *after = tn_graph_parse(arena, source, split);
  run_passes(after, source);

  const char *actual = bare_text(arena, after);
  const char *expected = bare_text(arena, parse_expected(arena, &file, split));
  if (strcmp(actual, expected) != 0) {
    fprintf(stderr, "---- expected\n%s---- but the passes gave\n%s", expected, actual);
    fail();
  }
  const tn_tensor *given = TN_NEW_ARRAY(arena, tn_tensor, before->inputs.count);
  tn_shape_list shapes = tn_choose_shapes(arena, before, given);
  bool ran = false;
  for (int k = 0; k < shapes.count; k++)
    ran |= agree_at(arena, before, after, shapes.items[k], given);
  if (!ran && !strstr(source, "; refuses")) fail_msg("every input was refused");
}

static struct CMUnitTest tests[MAX_FILES];
static char paths[MAX_FILES][512];
static size_t test_count;

static void run_file(void **state) {
  current_path = *state;
  tn_test_run(&(void *){&(tn_test_body){check_file}});
}

static int add_file(const char *path, const struct stat *status, int kind) {
  (void)status;
  if (kind != FTW_F || !tn_has_suffix(path, ".tir")) return 0;
  if (test_count == MAX_FILES || strlen(path) >= sizeof paths[0]) return 1;
  char *copy = memcpy(paths[test_count], path, strlen(path));
  tests[test_count++] = (struct CMUnitTest){
      .name = copy + sizeof TN_TESTS_DIR, .test_func = run_file, .initial_state = copy};
  return 0;
}

int main(void) {
  if (ftw(TN_TESTS_DIR "/passes", add_file, 8) != 0 || test_count == 0) {
    fprintf(stderr, "cannot list the .tir files\n");
    return 1;
  }
  return _cmocka_run_group_tests("passes", tests, test_count, NULL, NULL);
}
