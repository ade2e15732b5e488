#include "plan/report.h"

#include <math.h>

#include "plan/measured.h"

enum { RUNNERS_UP = 3 };

static void print_cycles(tn_text *text, double cycles) {
  static const char *const units[] = {"", "k", "M", "G", "T"};
  int unit = 0;
  for (; cycles >= 999.5 && unit < TN_COUNT_OF(units) - 1; unit++) cycles /= 1000;
  tn_text_printf(text, cycles < 1 ? "%.0f%s" : "%.3g%s", cycles, units[unit]);
}

static void print_candidate(tn_planner *planner, const char *how, const tn_candidate *candidate) {
  tn_text *text = planner->log;
  tn_text_printf(text, "  %-7s %s", how, candidate->name);
  if (candidate->when) tn_text_printf(text, ", when %s", tn_dim_string(candidate->when));
  tn_text_printf(text, "\n          cycles");
  tn_scenario shown = TN_SMALL;
  for (tn_scenario s = 0; s < TN_SCENARIOS; s++) {
    planner->scenario = s;
    tn_text_printf(text, s ? " / " : " ");
    if (candidate->when && tn_likely(planner, candidate->when) == 0) {
      tn_text_printf(text, "-");
      continue;
    }
    print_cycles(text, tn_total(candidate->cycles[s]));
    if (shown != TN_USUAL) shown = s;
  }
  tn_cycles parts = candidate->cycles[shown];
  double share = 100 / fmax(1, tn_total(parts));
  tn_text_printf(text, ": %.0f%% arithmetic, %.0f%% memory, %.0f%% overhead\n",
                 parts.arithmetic * share, parts.memory * share, parts.overhead * share);
}

void tn_report_choice(tn_planner *planner, const tn_node *subject, const tn_candidate *candidates,
                      int count, tn_choice choice, const char *how) {
  tn_graph *graph = planner->graph;
  tn_text_printf(
      planner->log, "\n%s: %s\n",
      subject->origin ? tn_origin_string(graph, subject->origin) : tn_ops[subject->op].name,
      tn_type_string(graph, &tn_node_result(subject)->type));
  bool *is_shown = TN_NEW_ARRAY(graph->arena, bool, count);
  for (int k = 0; k < choice.count; k++) {
    print_candidate(planner, how, &candidates[choice.items[k]]);
    is_shown[choice.items[k]] = true;
  }
  int left = count - choice.count;
  for (int place = 0; place < RUNNERS_UP && left > 0; place++, left--) {
    int next = -1;
    double least = INFINITY;
    for (int k = 0; k < count; k++) {
      double cycles = candidates[k].when ? HUGE_VAL : tn_total(candidates[k].cycles[TN_USUAL]);
      if (!is_shown[k] && (next < 0 || cycles < least)) next = k, least = cycles;
    }
    print_candidate(planner, "not", &candidates[next]);
    is_shown[next] = true;
  }
  if (count == 1) return;
  tn_text_printf(planner->log, "  ");
  tn_print_preference(planner->log, tn_fingerprint(subject, candidates, count),
                      tn_arena_format(graph->arena, "has %d plans\n", count));
}
