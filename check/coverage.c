// What the judged cases have covered, and what was left out, in a few lines.
#include "check/coverage.h"

#include <inttypes.h>
#include <math.h>

#include "check/run/level.h"

enum { MOST_GAPS = 6, MOST_EDGES = 3 };

static void describe_sizes(tn_examination *e) {
  tn_text text = {.arena = e->arena};
  for (int k = 0; k < e->graph->main->binds.count; k++) {
    const tn_dim *symbol = e->graph->main->binds.items[k];
    tn_range range = {INT64_MAX, 0};
    for (int row = 0; row < e->report.rows.count; row++) {
      int64_t size = e->maker.cases.items[row].symbols[symbol->value];
      if (e->report.rows.items[row].is_judged && size < range.low) range.low = size;
      if (e->report.rows.items[row].is_judged && size > range.high) range.high = size;
    }
    tn_text_printf(&text, "%s %s=%" PRId64, k ? "" : "sizes", tn_dim_string(symbol), range.low);
    if (range.high > range.low) tn_text_printf(&text, "..%" PRId64, range.high);
  }
  if (text.size) TN_PUSH(e->arena, e->report.covered, tn_text_string(&text));
}

static void describe_values(tn_examination *e) {
  double least = 1, most = 1;
  bool has_extremes = false;
  for (int row = 0; row < e->report.rows.count; row++) {
    const tn_case *c = &e->maker.cases.items[row];
    if (!e->report.rows.items[row].is_judged) continue;
    has_extremes |= c->flavor == TN_EXTREME || c->flavor == TN_LONE_EXTREME;
    if (c->magnitude) least = fmin(least, c->magnitude), most = fmax(most, c->magnitude);
  }
  const char *magnitudes =
      least < most ? tn_arena_format(e->arena, "magnitudes from %.3g to %.3g", least, most)
                   : "ordinary values";
  TN_PUSH(e->arena, e->report.covered,
          tn_arena_format(e->arena, "%s%s", magnitudes, has_extremes ? ", and extremes" : ""));
}

static void describe_plans(tn_examination *e) {
  tn_lines edges = e->maker.coverage.plan_edges;
  tn_text text = {.arena = e->arena};
  for (int k = 0; k < edges.count && k < MOST_EDGES; k++)
    tn_text_printf(&text, "%s%s", k ? "; " : "plans on both sides of ", edges.items[k]);
  if (edges.count > MOST_EDGES) tn_text_printf(&text, "; and %d more", edges.count - MOST_EDGES);
  if (text.size) TN_PUSH(e->arena, e->report.covered, tn_text_string(&text));
  bool varies = false;
  for (int row = 0; row < e->report.rows.count; row++)
    varies |= e->report.rows.items[row].is_judged && tn_varies_threads(e, row);
  TN_PUSH(e->arena, e->report.covered, varies ? "1, 2 and 3 threads" : "2 threads");
}

static void describe_gaps(tn_examination *e) {
  const tn_coverage *coverage = &e->maker.coverage;
  tn_lines *gaps = &e->report.uncovered;
  for (int k = 0; k < coverage->gaps.count && k < MOST_GAPS; k++)
    TN_PUSH(e->arena, *gaps, tn_keep(e, coverage->gaps.items[k]));
  const struct {
    int count;
    const char *what;
  } counts[] = {
      {coverage->gaps.count - MOST_GAPS, "more of the sizes, for lack of --budget"},
      {coverage->unaffordable, "of the magnitudes, for lack of --budget"},
      {coverage->out_of_range, "of the magnitudes, at which the model nears its types' limits"}};
  for (int k = 0; k < TN_COUNT_OF(counts); k++)
    if (counts[k].count > 0)
      TN_PUSH(e->arena, *gaps, tn_arena_format(e->arena, "%d %s", counts[k].count, counts[k].what));
}

void tn_describe_coverage(tn_examination *e) {
  const tn_coverage *coverage = &e->maker.coverage;
  if (!coverage->budget || !e->report.judged) return;
  describe_sizes(e);
  describe_values(e);
  if (e->options->subject == TN_LEVELS) describe_plans(e);
  TN_PUSH(e->arena, e->report.covered,
          tn_arena_format(e->arena, "probes for %.2g s of a budget of %.3g s", coverage->spent,
                          coverage->budget));
  describe_gaps(e);
}
