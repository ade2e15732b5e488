#include "cli/progress.h"

#include <unistd.h>

static void draw(void *state, const char *stage, double fraction) {
  static const char bar[] = "##############################";
  enum { WIDTH = sizeof bar - 1 };
  (void)state;
  fprintf(stderr, "\r%-12s [%-*.*s] %3.0f%%\033[K", stage, WIDTH, (int)(fraction * WIDTH), bar,
          100 * fraction);
}

static void wipe(void *unused) {
  (void)unused;
  fputs("\r\033[K", stderr);
}

void tn_attach_progress(tn_arena *arena, tn_check_options *options) {
  if (!isatty(STDERR_FILENO)) return;
  options->report_progress = draw;
  tn_arena_defer(arena, wipe, NULL);
}
