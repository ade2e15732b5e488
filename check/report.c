// A report as a table of the largest differences from the truth.
#include <stdio.h>
#include <string.h>

#include "check/check.h"

enum { COLUMN = 11 };

const char *tn_verdict_name(tn_verdict verdict) {
  static const char *const names[] = {
      [TN_AGREE] = "agree", [TN_INCONCLUSIVE] = "inconclusive", [TN_MISMATCH] = "mismatch"};
  return names[verdict];
}

// The word, where there is one, else the difference.
static void print_cell(tn_text *text, const char *word, double difference, tn_verdict verdict) {
  static const char *const marks[] = {
      [TN_AGREE] = "", [TN_INCONCLUSIVE] = "? ", [TN_MISMATCH] = "! "};
  char cell[32];
  if (word) {
    snprintf(cell, sizeof cell, "%s%s", marks[verdict], word);
  } else {
    snprintf(cell, sizeof cell, difference ? "%s%.1e" : "%s%.0f", marks[verdict], difference);
  }
  tn_text_printf(text, "%*s", COLUMN, cell);
}

static void print_table(tn_text *text, const tn_check_report *report) {
  int width = (int)strlen("shape");
  for (int k = 0; k < report->cases.count; k++) {
    int length = (int)strlen(report->cases.items[k].label);
    if (length > width) width = length;
  }
  tn_text_printf(text, "Largest difference from the float64 reference:\n\n");
  tn_text_printf(text, "%-*s%*s", width, "shape", COLUMN, "reference");
  for (int level = 0; level <= TN_MAX_LEVEL; level++)
    tn_text_printf(text, "%*s%d", COLUMN - 1, "-O", level);
  for (int k = 0; k < report->cases.count; k++) {
    const tn_check_case *row = &report->cases.items[k];
    tn_text_printf(text, "\n%-*s", width, row->label);
    print_cell(text, row->refusal ? "refused" : NULL, row->yardstick, TN_AGREE);
    for (int level = 0; level <= TN_MAX_LEVEL; level++) {
      const tn_finding *finding = &row->levels[level];
      const char *accepted = row->refusal ? "ran" : NULL;
      print_cell(text, finding->refused ? "refused" : accepted, finding->difference,
                 finding->verdict);
    }
  }
  tn_text_printf(text, "\n\n");
}

// Of each case, the refusal and the lowest level with the worst verdict.
static void print_reasons(tn_text *text, const tn_check_case *row) {
  if (row->refusal) tn_text_printf(text, "%s is refused: %s\n", row->label, row->refusal);
  int worst = 0;
  for (int level = 1; level <= TN_MAX_LEVEL; level++)
    if (row->levels[level].verdict > row->levels[worst].verdict) worst = level;
  if (row->levels[worst].reason)
    tn_text_printf(text, "%s at -O%d: %s\n", row->label, worst, row->levels[worst].reason);
}

void tn_check_print(tn_text *text, const tn_check_report *report) {
  print_table(text, report);
  for (int k = 0; k < report->cases.count; k++) print_reasons(text, &report->cases.items[k]);
  tn_text_printf(text, "verdict: %s\n", tn_verdict_name(report->verdict));
}
