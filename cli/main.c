// cli/main.c: picks the command, and turns how it ended into an exit status.
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/system/file.h"
#include "base/system/process.h"
#include "base/text/suggest.h"
#include "cli/external_passes.h"
#include "cli/files.h"
#include "cli/help/help.h"
#include "cli/terminal/print.h"
#include "cli/terminal/terminal.h"
#include "driver/plans_file.h"
#include "runtime/tenon.h"

typedef struct invocation {
  tn_arena *arena;
  char **words;  // After the program's name.
  int count;
  tn_exit status;
  bool runs_commands;
} invocation;

// A crash may then be the user's own.
static volatile sig_atomic_t has_libraries;

static const tn_command *find_command(tn_arena *arena, const char *name) {
  tn_candidates names = {0};
  for (int k = 0; k < tn_all_commands.count; k++) {
    const tn_command *command = &tn_all_commands.items[k];
    if (strcmp(command->name, name) == 0) return command;
    TN_PUSH(arena, names, command->name);
  }
  static const char *const others[] = {"help", "--help", "--version", "--man", "--completion"};
  for (int k = 0; k < TN_COUNT_OF(others); k++) TN_PUSH(arena, names, others[k]);
  const char *nearest = tn_nearest(name, names);
  if (tn_has_suffix(name, ".onnx") || tn_has_suffix(name, ".tenon"))
    nearest = tn_arena_format(arena, "inspect %s", name);
  tn_raise(
      tn_arena_diag(arena), TN_INVALID, "there is no command '%s'; %s", name,
      nearest ? tn_arena_format(arena, "did you mean 'tenon %s'?", nearest) : "see 'tenon --help'");
}

static bool asks_for_help(const char *word) {
  return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
}

static void dispatch(void *argument) {
  invocation *call = argument;
  tn_diag *diag = tn_arena_diag(call->arena);
  const char *first = call->words[0];
  if (asks_for_help(first)) {
    if (call->count > 1 && call->words[1][0] != '-' && !asks_for_help(call->words[1])) {
      tn_print_command_help(find_command(call->arena, call->words[1]));
    } else {
      tn_print_overview(stdout);
    }
  } else if (strcmp(first, "--man") == 0) {
    tn_print_man_page();
  } else if (strcmp(first, "--completion") == 0) {
    tn_print_bash_completion();
  } else if (strcmp(first, "--version") == 0) {
    printf("tenon %s\n", TENON_VERSION);
  } else {
    const tn_command *command = find_command(call->arena, first);
    tn_request request = tn_parse_request(call->arena, command, call->words + 1, call->count - 1);
    has_libraries = request.compile.import.custom.libraries.count > 0;
    if (request.help) {
      tn_print_command_help(command);
    } else {
      tn_declare_files(call->arena, command, &request);
      if (strstr(command->flags, " --plans ") && !request.measures)
        tn_read_plans(call->arena, request.model, request.plans, &request.compile);
      call->runs_commands = request.external_passes.count > 0;
      tn_add_external_passes(call->arena, command, &request);
      call->status = command->run(call->arena, &request);
    }
  }
  if (fflush(stdout) != 0 || ferror(stdout))
    tn_raise(diag, TN_IO_ERROR, "standard output: %s", strerror(errno));
}

#ifdef __SANITIZE_ADDRESS__
static void catch_crashes(void) {}  // The sanitizer's own report says more.
#else
static void report_crash(int signal_number) {
  (void)signal_number;
  static const char message[] = "tenon: internal error: a crash; please report it\n";
  static const char doubt[] =
      "tenon: a crash; first check that each custom operator is declared as its function is\n";
  const char *said = has_libraries ? doubt : message;
  (void)!write(STDERR_FILENO, said, strlen(said));
  _exit(TN_EXIT_FAULT);
}

static void catch_crashes(void) {
  static const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
  for (int k = 0; k < TN_COUNT_OF(crashes); k++) signal(crashes[k], report_crash);
}
#endif

// The Python package names itself here, because it cannot safely run code between fork and exec.
static void follow_parent(void) {
  static const char variable[] = "TENON_PARENT_PID";
  const char *parent = getenv(variable);
  if (parent) tn_die_with((pid_t)strtol(parent, NULL, 10));
  unsetenv(variable);
}

int main(int argc, char **argv) {
  follow_parent();
  if (argc < 2) {
    tn_print_overview(stderr);
    return TN_EXIT_REFUSED;
  }
  catch_crashes();
  tn_diag diag = {0};
  invocation call = {.arena = tn_arena_create(&diag), .words = argv + 1, .count = argc - 1};
  if (call.arena) tn_try(&diag, dispatch, &call);
  tn_arena_destroy(call.arena);
  if (diag.status == TN_OK) return (int)call.status;

  bool fault = diag.status == TN_INTERNAL;
  tn_print_styled(stderr, TN_STYLE_BAD, fault ? "tenon: internal error:" : "tenon:");
  fputc(' ', stderr);
  // A refusal is one line, so a break in it comes from a name. A fault may quote LLVM, and a pass
  // that failed is quoted too.
  (fault || call.runs_commands ? tn_print_lines : tn_print_name)(stderr, diag.message);
  fputc('\n', stderr);
  return fault ? TN_EXIT_FAULT : TN_EXIT_REFUSED;
}
