// The importer alone, for docs/operators.md, which takes thousands of questions to write.
//
// Prints a line for each row of its tables, and an empty line. Then, for each path on standard
// input, prints why that model is refused, or an empty line.
#include <stdio.h>
#include <string.h>

#include "frontend/import.h"
#include "frontend/operator/registry.h"

static const char *or_empty(const char *text) {
  return text ? text : "";
}

static void print_rows(void) {
  for (const tn_onnx_family *family = tn_onnx_families; family->ops; family++)
    for (const tn_onnx_op *op = family->ops; op->name; op++)
      printf("%s\t%s\t%s\t%d\t%d\t%d\t%s\t%s\n", family->title, or_empty(op->domain), op->name,
             op->since, op->inputs.required, op->inputs.most, or_empty(op->attributes),
             or_empty(op->note));
  puts("");
}

typedef struct attempt {
  tn_arena *arena;
  const char *path;
} attempt;

static void import(void *argument) {
  const attempt *a = argument;
  tn_import_onnx(a->arena, a->path, NULL);
}

int main(void) {
  print_rows();
  char path[PATH_MAX];
  while (fflush(stdout) == 0 && fgets(path, sizeof path, stdin)) {
    path[strcspn(path, "\n")] = 0;
    tn_diag diag = {0};
    attempt a = {tn_arena_create(&diag), path};
    if (!a.arena) return 1;
    tn_status status = tn_try(&diag, import, &a);
    tn_arena_destroy(a.arena);
    if (status != TN_OK && status != TN_INVALID && status != TN_UNSUPPORTED) {
      fprintf(stderr, "%s\n", diag.message);
      return 1;
    }
    printf("%.*s\n", status == TN_OK ? 0 : (int)strcspn(diag.message, "\n"), diag.message);
  }
  return 0;
}
