#include "driver/plans_file.h"

#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include "base/system/file.h"
#include "base/system/output.h"

static const char banner[] = "# Tenon's measured plans\n";

const char *tn_plans_path(tn_arena *arena, const char *model, const char *named) {
  return named ? named : tn_arena_format(arena, "%s.plans", model);
}

// The lines after the banner.
static char *read_lines(tn_arena *arena, const char *path) {
  tn_text file = tn_read_file(arena, path);
  size_t length = strlen(banner) - 1;  // An editor may have changed the line ends.
  if (strncmp(tn_text_string(&file), banner, length) != 0)
    tn_raise(tn_arena_diag(arena), TN_INVALID,
             "%s: this is not a file of measured plans; name another with --plans", path);
  return file.bytes + length;
}

void tn_read_plans(tn_arena *arena, const char *model, const char *named,
                   tn_compile_options *options) {
  const char *path = tn_plans_path(arena, model, named);
  if (!named && access(path, F_OK) != 0) return;
  tn_text plan = {.arena = arena};
  tn_text_printf(&plan, "%s", options->plan ? options->plan : "");
  char *rest = read_lines(arena, path);
  for (int number = 1; rest; number++) {
    char *line = strsep(&rest, "\n");
    size_t length = strcspn(line, "#\r");
    while (length && line[length - 1] == ' ') length--;
    line[length] = '\0';
    if (!length) continue;
    if (fnmatch("choice=+([0-9a-f]) +([!;])", line, FNM_EXTMATCH) != 0)
      tn_raise(tn_arena_diag(arena), TN_INVALID, "%s:%d: this is no measured plan; measure again",
               path, number);
    tn_text_printf(&plan, ";%s", line);
  }
  options->plan = tn_text_string(&plan);
}

void tn_reserve_plans(tn_arena *arena, const char *path) {
  tn_arena *scratch = tn_arena_child(arena);
  if (access(path, F_OK) == 0) read_lines(scratch, path);
  tn_output_open(scratch, path, 0);
  tn_arena_destroy(scratch);
}

void tn_write_plans(tn_arena *arena, const char *path, const char *lines) {
  tn_text text = {.arena = arena};
  tn_text_printf(&text, "%s%s", banner, lines);
  tn_write_file(path, &text);
}
