// The text of both IRs. What parses must print as text that parses too.
#include <string.h>

#include "ir/loop/loop.h"
#include "ir/text/text.h"
#include "tests/parsers/harness.h"

typedef struct trip {
  bool is_kernel;
  tn_text text;
} trip;

static void parse_and_print(void *argument) {
  trip *t = argument;
  tn_text printed = {.arena = t->text.arena};
  const char *source = tn_text_string(&t->text);
  if (t->is_kernel) {
    tn_kernel_print(&printed, tn_kernel_parse(printed.arena, &source));
  } else {
    source = tn_arena_copy(printed.arena, source, t->text.size);  // Without the NUL.
    tn_graph_print(&printed, tn_graph_parse(printed.arena, source, t->text.size),
                   &(tn_print_options){0});
  }
  t->text = printed;
}

void tn_harness_read(tn_arena *arena, const uint8_t *bytes, size_t size) {
  trip t = {.text = {.arena = arena}};
  tn_text_append(&t.text, bytes, size);
  t.is_kernel = strncmp(tn_text_string(&t.text), "kernel", strlen("kernel")) == 0;
  parse_and_print(&t);
  const char *first = tn_text_string(&t.text);
  tn_diag *diag = tn_arena_diag(arena);
  if (tn_try(diag, parse_and_print, &t) == TN_INVALID)
    tn_raise(diag, TN_INTERNAL, "%s, in what was printed:\n%s", diag->message, first);
  if (diag->status != TN_OK) tn_reraise(diag);
}
