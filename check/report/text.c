// A report for a terminal.
#include <inttypes.h>
#include <string.h>

#include "check/check.h"

enum { LEAST_COLUMN = 9, MOST_REASONS = 4, MOST_LOSSES = 5, MOST_QUIET_ROWS = 80 };

const char *tn_verdict_name(tn_verdict verdict) {
  static const char *const names[] = {[TN_AGREE] = "agree",
                                      [TN_ILL_CONDITIONED] = "ill-conditioned",
                                      [TN_INCONCLUSIVE] = "inconclusive",
                                      [TN_MISMATCH] = "mismatch"};
  return names[verdict];
}

const tn_check_column *tn_worst_column(const tn_check_report *report, int row) {
  const tn_check_column *worst = &report->columns.items[0];
  for (int k = 1; k < report->columns.count; k++)
    if (report->columns.items[k].findings[row].verdict > worst->findings[row].verdict)
      worst = &report->columns.items[k];
  return worst;
}

const char *tn_judged_text(tn_arena *arena, const tn_check_report *report) {
  return tn_arena_format(arena, "judged %d of %d case%s", report->judged, report->rows.count,
                         report->rows.count == 1 ? "" : "s");
}

static const char *difference_text(tn_arena *arena, const tn_check_row *row, double difference) {
  if (difference) return tn_arena_format(arena, "%.1e", difference);
  return row->is_empty ? "empty" : "0";
}

const char *tn_cell_text(tn_arena *arena, const tn_check_row *row, const tn_finding *finding) {
  static const char *const marks[] = {
      [TN_AGREE] = "", [TN_ILL_CONDITIONED] = "~ ", [TN_INCONCLUSIVE] = "? ", [TN_MISMATCH] = "! "};
  if (!finding && row->refusal) return "refused";
  if (!finding) return row->is_all_nan ? "all NaN" : difference_text(arena, row, row->yardstick);
  const char *text = difference_text(arena, row, finding->difference);
  if (finding->obstacle) {
    text = finding->obstacle;
  } else if (finding->refused) {
    text = "refused";
  } else if (finding->verdict != TN_AGREE && finding->key < 0) {
    text = row->refusal ? "ran" : "failed";
  } else if (finding->verdict != TN_AGREE && !finding->difference) {
    text = "differs";
  }
  return tn_arena_format(arena, "%s%s", marks[finding->verdict], text);
}

tn_lines tn_overflow_lines(tn_arena *arena, const tn_check_report *report) {
  tn_lines lines = {0};
  for (int k = 0; k < report->overflows.count && k < MOST_REASONS; k++) {
    const tn_check_overflow *o = &report->overflows.items[k];
    const char *value = o->value ? tn_arena_format(arena, "'%s'", o->value) : "a value";
    TN_PUSH(arena, lines,
            tn_arena_format(arena, "%s of %s reaches %.6g at %s, which %s hardware makes infinite",
                            value, o->node, o->element, report->rows.items[o->row].label,
                            tn_dtype_long_name(o->dtype)));
  }
  int more = report->overflows.count - lines.count;
  if (more) TN_PUSH(arena, lines, tn_arena_format(arena, "%d more, which --json lists", more));
  return lines;
}

static int width_of(const char *text, int least) {
  return (int)strlen(text) > least ? (int)strlen(text) : least;
}

static void print_table(tn_text *text, const tn_check_report *report) {
  int width = (int)strlen("shape"), column = LEAST_COLUMN, hidden = 0;
  for (int k = 0; k < report->rows.count; k++) width = width_of(report->rows.items[k].label, width);
  for (int k = 0; k < report->columns.count; k++)
    column = width_of(report->columns.items[k].name, column);
  tn_text_printf(text, "Largest difference from the float64 reference:\n\n");
  tn_text_printf(text, "%-*s  %*s", width, "shape", column, "reference");
  for (int k = 0; k < report->columns.count; k++)
    tn_text_printf(text, "  %*s", column, report->columns.items[k].name);
  for (int r = 0; r < report->rows.count; r++) {
    const tn_check_row *row = &report->rows.items[r];
    if (r >= MOST_QUIET_ROWS && tn_worst_column(report, r)->findings[r].verdict != TN_MISMATCH) {
      hidden++;
      continue;
    }
    tn_text_printf(text, "\n%-*s  %*s", width, row->label, column,
                   tn_cell_text(text->arena, row, NULL));
    for (int k = 0; k < report->columns.count; k++)
      tn_text_printf(text, "  %*s", column,
                     tn_cell_text(text->arena, row, &report->columns.items[k].findings[r]));
  }
  if (hidden) tn_text_printf(text, "\nand %d more with no mismatch, which --json lists", hidden);
  tn_text_printf(text, "\n\n");
}

// For a few rows of each verdict, the first column that has it.
static void print_reasons(tn_text *text, const tn_check_report *report, tn_verdict verdict) {
  const char *last = "";
  for (int r = 0, shown = 0; r < report->rows.count && shown < MOST_REASONS; r++) {
    for (int k = 0; k < report->columns.count; k++) {
      const tn_finding *finding = &report->columns.items[k].findings[r];
      if (finding->verdict != verdict) continue;
      if (verdict == TN_INCONCLUSIVE && report->rows.items[r].refusal) break;  // As was said.
      if (!strcmp(finding->reason, last)) break;
      last = finding->reason;
      tn_text_printf(text, "%s at %s: %s\n", report->rows.items[r].label,
                     report->columns.items[k].name, last);
      shown++;
      break;
    }
  }
}

static void print_losses(tn_text *text, const tn_check_report *report) {
  if (!report->losses.count) return;
  tn_text_printf(
      text, "\nThe layers that add the most error, as a share of their result's norm, at %s:\n\n",
      report->rows.items[report->losses_row].label);
  tn_text_printf(text, "by itself   so far  layer\n");
  for (int k = 0; k < report->losses.count && k < MOST_LOSSES; k++) {
    const tn_loss *loss = &report->losses.items[k];
    tn_text_printf(text, "%9.1e %8.1e  node '%s' (%s)\n", loss->error, loss->accumulated,
                   loss->node, loss->op_type);
  }
  if (report->losses.count > MOST_LOSSES)
    tn_text_printf(text, "and %d more, which --json lists\n", report->losses.count - MOST_LOSSES);
  if (report->verdict != TN_MISMATCH) tn_text_printf(text, "\n");
}

void tn_print_blame(tn_text *text, const tn_check_report *report) {
  const tn_blame *blame = &report->blame;
  const tn_check_column *column = &report->columns.items[blame->column];
  tn_text_printf(text, "level:    %s\nshape:    %s\n", column->name,
                 report->rows.items[blame->row].label);
  if (blame->pass) tn_text_printf(text, "pass:     %s\n", blame->pass);
  if (blame->needs) tn_text_printf(text, "needs:    %s\n", blame->needs);
  if (blame->rewrite)
    tn_text_printf(text, "rewrite:  %s, number %" PRId64 "\n", blame->rewrite, blame->number);
  if (blame->schedule) tn_text_printf(text, "schedule: %s\n", blame->schedule);
  if (blame->plan) tn_text_printf(text, "plan:     %s\n", blame->plan);
  if (blame->value)
    tn_text_printf(text, "value:    '%s' %s\n", blame->value,
                   blame->is_loss ? "loses the most" : "is the first that is wrong");
  if (blame->node) tn_text_printf(text, "from:     %s\n", blame->node);
  tn_text_printf(text, "because:  %s\n",
                 blame->detail ? blame->detail : column->findings[blame->row].reason);
  if (blame->difference) tn_text_printf(text, "differs:  %s\n", blame->difference);
  if (report->reduced_nodes >= 0)
    tn_text_printf(text, "reduced:  to %d node%s: %s\n", report->reduced_nodes,
                   report->reduced_nodes == 1 ? "" : "s", report->reduced_operators);
}

void tn_print_sides(tn_text *text, const tn_blame *blame) {
  if (blame->before) tn_text_printf(text, "\n%s:\n%s", tn_before_heading(blame), blame->before);
  if (blame->after) tn_text_printf(text, "\n%s:\n%s", tn_after_heading(blame), blame->after);
}

void tn_check_print(tn_text *text, const tn_check_report *report) {
  print_table(text, report);
  for (int r = 0; r < report->rows.count; r++) {
    const tn_check_row *row = &report->rows.items[r];
    if (row->refusal) tn_text_printf(text, "%s is refused: %s\n", row->label, row->refusal);
  }
  for (tn_verdict verdict = TN_ILL_CONDITIONED; verdict <= TN_MISMATCH; verdict++)
    print_reasons(text, report, verdict);
  for (int k = 0; k < report->unvisited.count; k++)
    tn_text_printf(text, "never ran: %s\n", report->unvisited.items[k]);
  for (int k = 0; k < report->covered.count; k++)
    tn_text_printf(text, "covered: %s\n", report->covered.items[k]);
  for (int k = 0; k < report->uncovered.count; k++)
    tn_text_printf(text, "not covered: %s\n", report->uncovered.items[k]);
  tn_lines overflows = tn_overflow_lines(text->arena, report);
  for (int k = 0; k < overflows.count; k++)
    tn_text_printf(text, "overflow: %s\n", overflows.items[k]);
  for (int k = 0; k < report->notes.count; k++)
    tn_text_printf(text, "note: %s\n", report->notes.items[k]);
  print_losses(text, report);
  if (report->verdict == TN_MISMATCH) {
    tn_text_printf(text, "\n");
    tn_print_blame(text, report);
    tn_print_sides(text, &report->blame);
    tn_text_printf(text, "\n");
  }
  tn_text_printf(text, "%s\nverdict: %s\n", tn_judged_text(text->arena, report),
                 tn_verdict_name(report->verdict));
}
