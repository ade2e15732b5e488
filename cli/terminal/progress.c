#include "cli/terminal/progress.h"

#include "cli/terminal/terminal.h"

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

tn_progress *tn_open_progress(tn_arena *arena) {
  if (!tn_is_terminal(stderr)) return NULL;
  tn_arena_defer(arena, wipe, NULL);
  return draw;
}
