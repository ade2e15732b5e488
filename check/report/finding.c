#include "check/report/finding.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/system/file.h"
#include "check/diagnose/tool.h"
#include "check/run/tool.h"
#include "ir/text/text.h"
#include "runtime/tenon.h"

const char *const tn_finding_files[] = {"transformed.onnx", "transformed.tir", "message.txt",
                                        "versions.txt",     "cause.txt",       "tool.py",
                                        "reproduce.py",     "README.md",       NULL};
static const char title_mark[] = "<!-- A finding of `tenon check`. -->\n";

static const char script[] = {
#include <reproduce.inc>
    '\0'};

typedef struct writer {
  tn_examination *e;
  const char *folder;
  tn_text readme;
} writer;

static const char *path_of(const writer *w, const char *name) {
  return tn_arena_format(w->e->scratch, "%s/%s", w->folder, name);
}

static void write_text(const writer *w, const char *name, const char *content) {
  tn_text text = {.arena = w->e->scratch};
  tn_text_printf(&text, "%s\n", content);
  tn_write_file(path_of(w, name), &text);
}

static bool copy_file(const writer *w, const char *from, const char *name) {
  if (!from || access(from, F_OK) != 0) return false;
  tn_text content = tn_read_file(w->e->scratch, from);
  tn_write_file(path_of(w, name), &content);
  return true;
}

// Indented, so that nothing of a model's or a tool's is taken for Markdown.
static void add_block(writer *w, const char *heading, const char *text) {
  tn_text_printf(&w->readme, "\n## %s\n\n", heading);
  for (const char *line = text; *line;) {
    size_t length = strcspn(line, "\r\n");
    tn_text_printf(&w->readme, "%s%.*s\n", length ? "    " : "", (int)length, line);
    line += length + (line[length] != '\0');
  }
}

// The script's constants are a paragraph of their own, which is written anew.
static void write_script(const writer *w, const char *command) {
  const tn_check_report *report = &w->e->report;
  const char *constants = strstr(script, "\nCOMMAND = ");
  tn_text text = {.arena = w->e->scratch};
  tn_text_printf(&text, "%.*s\nCOMMAND = ", (int)(constants - script), script);
  tn_text_quote(&text, command ? command : "");
  tn_text_printf(&text, "\nENGINE_LEVEL = ");
  bool is_engine = w->e->options->subject == TN_ENGINE;
  tn_text_quote(&text, is_engine ? report->columns.items[report->blame.column].name : "");
  double difference = tn_blamed_finding(report)->difference;
  tn_text_printf(&text, "\nTOLERANCE = %.3g  # Half of the difference that was seen.%s",
                 isfinite(difference) ? difference / 2 : 1, strstr(constants, "\n\n"));
  tn_write_file(path_of(w, "reproduce.py"), &text);
}

// An earlier finding's files must not pass for this one's, and a README of the user's must stay.
static bool clear_folder(const writer *w) {
  char head[sizeof title_mark] = "";
  FILE *readme = fopen(path_of(w, "README.md"), "re");  // tn_read_file() would forbid replacing it.
  bool is_ours = readme && fgets(head, sizeof head, readme) && !strcmp(head, title_mark);
  if (readme) fclose(readme);
  for (const char *const *name = tn_finding_files; *name; name++) {
    if (is_ours) unlink(path_of(w, *name));
    if (access(path_of(w, *name), F_OK) != 0) continue;
    tn_add_note(w->e, "no report is written: '%s' is in the way", path_of(w, *name));
    return false;
  }
  return true;
}

void tn_write_finding(tn_examination *e, const char *folder, const char *notes) {
  tn_arena *arena = e->scratch;
  const tn_blame *blame = &e->report.blame;
  const char *reason = tn_blamed_finding(&e->report)->reason;
  writer w = {e, folder, .readme.arena = arena};
  if (!clear_folder(&w)) return;
  bool is_engine = e->options->subject == TN_ENGINE, is_text = tn_is_text_ir(e->options->model);
  const char *written = is_text ? "transformed.tir" : "transformed.onnx";
  tn_text_printf(&w.readme, "%s# %s\n\n", title_mark,
                 tn_blamed_finding(&e->report)->key < 0 ? "A valid model fails" : "A wrong result");
  tn_text_printf(
      &w.readme,
      "`model.%s` shows it on the inputs in `test_data_set_0`, which also has the right outputs.\n",
      is_text ? "tir" : "onnx");
  if (copy_file(&w, e->written_path, written))
    tn_text_printf(&w.readme, "`%s` is what the tool makes of it.\n", written);

  tn_text story = {.arena = arena};
  tn_print_blame(&story, &e->report);
  if (is_engine && blame->detail) tn_text_printf(&story, "seen:     %s\n", reason);
  tn_print_sides(&story, blame);
  add_block(&w, "What happens", tn_text_string(&story));
  write_text(&w, "message.txt", reason);
  write_text(&w, "cause.txt", blame->cause);

  const char *command = tn_whole_command(arena, e->options->tool);
  if (!is_text) {
    bool has_source = copy_file(&w, tn_arena_format(arena, "%s/tool.py", notes), "tool.py");
    write_script(&w, has_source ? NULL : command);
    add_block(&w, "To reproduce",
              has_source ? "python reproduce.py  # tool.py has the calls." : "python reproduce.py");
    if (!has_source && command) add_block(&w, "The command that it runs", command);
  }
  const char *versions = tn_read_note(arena, notes, "versions.txt");
  versions = tn_arena_format(arena, "%sfound by Tenon %s", versions ? versions : "", TENON_VERSION);
  write_text(&w, "versions.txt", versions);
  add_block(&w, "Versions", versions);
  tn_write_file(path_of(&w, "README.md"), &w.readme);
}
