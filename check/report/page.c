// A report as one HTML page, with no script and nothing to fetch. Whatever may come from a model
// goes through put_text().
#include <math.h>
#include <string.h>

#include "base/text/utf8.h"
#include "check/check.h"

static const char style[] =
    "body{font:15px/1.45 system-ui,sans-serif;color:#1c2024;background:#fff;"
    "max-width:68rem;margin:2rem auto;padding:0 1rem}"
    "h1{font-size:1.4rem;overflow-wrap:anywhere}h2{font-size:1.1rem;margin-top:2rem}"
    "h1 span{padding:.1em .5em;border-radius:.3em;white-space:nowrap}"
    "table{border-collapse:collapse;font-variant-numeric:tabular-nums}"
    "th,td{padding:.2rem .8rem;text-align:right;border-bottom:1px solid #e3e6e9}"
    "th:first-child{text-align:left;font-weight:400}td{white-space:nowrap}"
    "li{overflow-wrap:anywhere}"
    "pre{background:#f4f5f7;padding:.8rem;overflow-x:auto;font-size:13px}.wide{overflow-x:auto}"
    ".agree{background:#dff3e4}.ill-conditioned{background:#fdf0c9}"
    ".inconclusive{background:#e6e8eb}.mismatch{background:#fbd9d6}"
    "svg{width:100%;font-size:12px}svg line{stroke:#e3e6e9}"
    ".losses{width:100%}.losses th{overflow-wrap:anywhere}.losses td:last-child{width:35%}"
    ".losses div{height:.9em;min-width:1px;background:#b4331f}"
    ".reference{color:#6b7480}.subject{color:#b4331f}"
    "polyline{fill:none;stroke:currentColor}circle{fill:currentColor}";

static void put_text(tn_text *page, const char *text) {
  for (const char *c = tn_printable(page->arena, text, "\n"); *c; c++) {
    if (strchr("<>&\"'", *c)) {
      tn_text_printf(page, "&#%d;", *c);
    } else {
      tn_text_append(page, c, 1);
    }
  }
}

static void put(tn_text *page, const char *before, const char *text, const char *after) {
  tn_text_printf(page, "%s", before);
  put_text(page, text);
  tn_text_printf(page, "%s", after);
}

static void put_table(tn_text *page, const tn_check_report *report) {
  tn_text_printf(page,
                 "<h2>Largest difference from the float64 reference</h2>\n"
                 "<div class=wide><table><tr><th>shape<th>reference");
  for (int k = 0; k < report->columns.count; k++)
    put(page, "<th>", report->columns.items[k].name, "");
  for (int r = 0; r < report->rows.count; r++) {
    const tn_check_row *row = &report->rows.items[r];
    put(page, "\n<tr><th>", row->label, "");
    put(page, "<td title=\"", row->refusal ? row->refusal : "", "\">");
    put_text(page, tn_cell_text(page->arena, row, NULL));
    for (int k = 0; k < report->columns.count; k++) {
      const tn_finding *finding = &report->columns.items[k].findings[r];
      put(page, "<td class=", tn_verdict_name(finding->verdict), "");
      put(page, " title=\"", finding->reason ? finding->reason : "", "\">");
      put_text(page, tn_cell_text(page->arena, row, finding));
    }
  }
  tn_text_printf(page, "</table></div>\n<p>! mismatch, ~ ill-conditioned, ? not judged</p>\n");
}

static void put_remarks(tn_text *page, const tn_check_report *report) {
  tn_text_printf(page, "<ul>");
  for (int r = 0; r < report->rows.count; r++) {
    const tn_check_column *worst = tn_worst_column(report, r);
    if (!worst->findings[r].reason) continue;
    put(page, "<li>", report->rows.items[r].label, " at ");
    put(page, "", worst->name, ": ");
    put_text(page, worst->findings[r].reason);
  }
  for (int k = 0; k < report->unvisited.count; k++)
    put(page, "<li>Never ran: ", report->unvisited.items[k], "");
  for (int k = 0; k < report->covered.count; k++)
    put(page, "<li>Covered: ", report->covered.items[k], "");
  for (int k = 0; k < report->uncovered.count; k++)
    put(page, "<li>Not covered: ", report->uncovered.items[k], "");
  tn_lines overflows = tn_overflow_lines(page->arena, report);
  for (int k = 0; k < overflows.count; k++) put(page, "<li>Overflow: ", overflows.items[k], "");
  for (int k = 0; k < report->notes.count; k++) put(page, "<li>", report->notes.items[k], "");
  tn_text_printf(page, "</ul>\n");
}

// ---- The chart: values from left to right, and their error on a scale of powers of ten

enum { LEFT = 50, WIDTH = 920, TOP = 10, DECADE = 24, DECADES = 10 };

static double height_of(double deviation) {
  return TOP + (DECADE * fmin(DECADES, -log10(fmax(deviation, 1e-30))));
}

static void put_series(tn_text *page, const tn_check_report *report, bool is_subject) {
  int count = report->steps.count;
  tn_text line = {.arena = page->arena};
  tn_text_printf(page, "<g class=%s>", is_subject ? "subject" : "reference");
  for (int k = 0; k < count; k++) {
    const tn_error_step *step = &report->steps.items[k];
    double deviation = is_subject ? step->subject : step->reference;
    double x = LEFT + (WIDTH * (k + 0.5) / count), y = height_of(deviation);
    tn_text_printf(&line, "%.1f,%.1f ", x, y);
    tn_text_printf(page, "<circle cx=%.1f cy=%.1f r=%d>", x, y, is_subject ? 3 : 4);
    put(page, "<title>", step->name,
        tn_arena_format(page->arena, ": %.1e</title></circle>\n", deviation));
  }
  tn_text_printf(page, "<polyline points=\"%s\"/></g>\n", tn_text_string(&line));
}

static void put_chart(tn_text *page, const tn_check_report *report) {
  int bottom = TOP + (DECADES * DECADE);
  put(page,
      "<h2>Error along the graph</h2>\n<p>Each value's largest error over its mean magnitude, up "
      "to 1, for <b class=subject>",
      report->traced,
      "</b> and for <b class=reference>the reference</b>. Point at a dot for its name.</p>\n");
  tn_text_printf(page, "<svg viewBox=\"0 0 %d %d\" role=img aria-label=\"Error along the graph\">",
                 LEFT + WIDTH, bottom + 30);
  for (int k = 0; k <= DECADES; k++) {
    int y = TOP + (k * DECADE);
    const char *label = k == DECADES ? "0" : k ? tn_arena_format(page->arena, "1e-%d", k) : "1";
    tn_text_printf(page,
                   "<line x1=%d x2=%d y1=%d y2=%d /><text x=%d y=%d text-anchor=end>%s</text>\n",
                   LEFT, LEFT + WIDTH, y, y, LEFT - 6, y + 4, label);
  }
  put(page, tn_arena_format(page->arena, "<text x=%d y=%d>", LEFT, bottom + 22),
      report->steps.items[0].name, "</text>");
  put(page,
      tn_arena_format(page->arena, "<text x=%d y=%d text-anchor=end>", LEFT + WIDTH, bottom + 22),
      report->steps.items[report->steps.count - 1].name, "</text>\n");
  put_series(page, report, false);
  put_series(page, report, true);
  tn_text_printf(page, "</svg>\n");
}

// A bar for each of the worst, in proportion to the first.
static void put_losses(tn_text *page, const tn_check_report *report) {
  enum { MOST_BARS = 30 };
  const tn_loss *losses = report->losses.items;
  put(page,
      "<h2>Which layer lost the accuracy</h2>\n<p>Each layer's error as a share of its result's "
      "norm, at ",
      report->rows.items[report->losses_row].label,
      ": what it adds by itself, and with all that came before.</p>\n");
  tn_text_printf(page, "<table class=losses><tr><th>layer<td>so far<td>by itself<td>");
  for (int k = 0; k < report->losses.count && k < MOST_BARS; k++) {
    put(page, "\n<tr><th title=\"", losses[k].value, "\">");
    put_text(page, losses[k].node);
    put(page, " (", losses[k].op_type, ")");
    tn_text_printf(page, "<td>%.1e<td>%.1e<td><div style=\"width:%.1f%%\"></div>",
                   losses[k].accumulated, losses[k].error, 100 * losses[k].error / losses[0].error);
  }
  tn_text_printf(page, "</table>\n");
  if (report->losses.count > MOST_BARS)
    tn_text_printf(page, "<p>%d more layers add less.</p>\n", report->losses.count - MOST_BARS);
}

static void put_blame(tn_text *page, const tn_check_report *report) {
  const tn_blame *blame = &report->blame;
  tn_text facts = {.arena = page->arena};
  tn_print_blame(&facts, report);
  put(page, "<h2>The cause</h2>\n<pre>", tn_text_string(&facts), "</pre>\n");
  const char *parts[][2] = {{tn_before_heading(blame), blame->before},
                            {tn_after_heading(blame), blame->after}};
  for (int k = 0; k < TN_COUNT_OF(parts); k++) {
    if (!parts[k][1]) continue;
    put(page, "<h2>", parts[k][0], "</h2>\n");
    put(page, "<pre>", parts[k][1], "</pre>\n");
  }
}

void tn_check_write_page(tn_text *page, const tn_check_report *report, const char *title) {
  const char *verdict = tn_verdict_name(report->verdict);
  tn_text_printf(page,
                 "<!doctype html>\n<html lang=en><meta charset=utf-8>"
                 "<meta name=viewport content=\"width=device-width\">\n"
                 "<meta http-equiv=Content-Security-Policy "
                 "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n");
  put(page, "<title>tenon check: ", title, "</title>\n");
  tn_text_printf(page, "<style>%s</style>\n<h1><span class=%s>%s</span> ", style, verdict, verdict);
  put(page, "", title, "</h1>\n");
  put(page, "<p>The check ", tn_judged_text(page->arena, report), "");
  if (report->reason) put(page, ": ", report->reason, "");
  tn_text_printf(page, ".</p>\n");
  if (report->losses.count) put_losses(page, report);
  if (report->verdict == TN_MISMATCH) put_blame(page, report);
  if (report->steps.count) put_chart(page, report);
  put_table(page, report);
  put_remarks(page, report);
  tn_text_printf(page, "</html>\n");
}
