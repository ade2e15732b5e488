// Gives files to a harness without libFuzzer, so that any compiler can replay a corpus.
#include <stdio.h>

#include "base/system/file.h"
#include "tests/parsers/harness.h"

typedef struct replay {
  tn_arena *arena;
  char **paths;
} replay;

static void replay_all(void *argument) {
  const replay *r = argument;
  tn_harness_require(r->arena, *r->paths != NULL, "the corpus has a file");
  for (char **path = r->paths; *path; path++) {
    fprintf(stderr, "%s\n", *path);
    tn_text file = tn_read_file(r->arena, *path);
    // A copy has no spare room after it.
    LLVMFuzzerTestOneInput(tn_arena_copy(r->arena, file.bytes, file.size), file.size);
  }
}

int main(int argc, char **argv) {
  (void)argc;
  tn_diag diag = {0};
  replay r = {tn_arena_create(&diag), argv + 1};
  if (r.arena) tn_try(&diag, replay_all, &r);
  tn_arena_destroy(r.arena);
  if (diag.status != TN_OK) fprintf(stderr, "%s\n", diag.message);
  return diag.status != TN_OK;
}
