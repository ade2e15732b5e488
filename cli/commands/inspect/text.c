// An explanation as text. The long lists come first, so that what a terminal still shows at the end
// is the summary.
#include <inttypes.h>

#include "base/text/utf8.h"
#include "cli/commands/inspect/inspect.h"
#include "cli/terminal/print.h"
#include "cli/terminal/terminal.h"

enum {
  MOST_COLUMNS = 8,
  WIDEST_COLUMN = 56,
  SHOWN_METADATA_BYTES = 60,
  SHOWN_SUBNORMALS = 5,
  LONGEST_TOTAL = 300
};

static const char *count_string(tn_arena *arena, int64_t count) {
  return tn_figure_string(arena, tn_number_figure(count));
}

static const char *plural(int64_t count) {
  return count == 1 ? "" : "s";
}

// ---- Tables

typedef struct row {
  const char *cells[MOST_COLUMNS];
  tn_style style;
} row;

typedef struct table {
  tn_arena *arena;
  const char *alignment;  // For each column, '<' or '>'.
  TN_LIST(row) rows;
} table;

#define ADD_ROW(t, ...) TN_PUSH((t).arena, (t).rows, (row){.cells = {__VA_ARGS__}})

static int width_of(tn_arena *arena, const char *cell) {
  int width = 0;
  for (const char *c = tn_printable(arena, cell, ""); *c; c += tn_utf8_length(c)) width++;
  return width;
}

static void print_table(const table *t) {
  int columns = (int)strlen(t->alignment), widths[MOST_COLUMNS] = {0};
  for (const row *r = t->rows.items; r && r < t->rows.items + t->rows.count; r++) {
    for (int c = 0; c < columns; c++) {
      int width = width_of(t->arena, r->cells[c]);
      if (width > widths[c] && width <= WIDEST_COLUMN) widths[c] = width;
    }
  }
  for (int k = 0; k < t->rows.count; k++) {
    const row *r = &t->rows.items[k];
    int owed = 0;  // Blanks, which are left out at the end of a line; negative after a wide cell.
    for (int c = 0; c < columns; c++) {
      int padding = widths[c] - width_of(t->arena, r->cells[c]);
      owed += 2 + (t->alignment[c] == '>' ? padding : 0);
      if (*r->cells[c]) {
        int blanks = owed > 2 ? owed : 2;
        printf("%*s", blanks, "");
        owed -= blanks;
        tn_print_styled(stdout, r->style, r->cells[c]);
      }
      if (t->alignment[c] == '<') owed += padding;
    }
    printf("\n");
  }
}

// ---- Nodes and kernels

static const char *outputs_of(tn_arena *arena, const tn_flow_step *step) {
  tn_text text = {.arena = arena};
  for (int k = 0; k < step->outputs.count; k++)
    tn_text_printf(&text, "%s%s", k ? ", " : "", tn_shown_type(arena, &step->outputs.items[k]));
  return tn_text_string(&text);
}

static const char *located(tn_arena *arena, const char *text, const char *within) {
  return within ? tn_arena_format(arena, "%s, in %s", text, within) : text;
}

static void print_nodes(tn_arena *arena, const tn_flow *flow) {
  tn_print_heading("Nodes");
  table t = {arena, .alignment = "<<>>>><"};
  ADD_ROW(t, "operator", "outputs", "elements", "MACs", "weight bytes", "activation bytes", "name");
  t.rows.items[0].style = TN_STYLE_ASIDE;
  for (int k = 0; k < flow->steps.count; k++) {
    const tn_flow_step *step = &flow->steps.items[k];
    const char *name = step->origins.count ? step->origins.items[0]->name : "";
    const char *kind =
        step->is_rounded ? tn_arena_format(arena, "%s (bf16)", step->kind) : step->kind;
    ADD_ROW(t, kind, outputs_of(arena, step), tn_figure_string(arena, step->elements),
            tn_figure_is_zero(step->macs) ? "-" : tn_figure_string(arena, step->macs),
            step->weight_bytes ? count_string(arena, step->weight_bytes) : "-",
            tn_figure_string(arena, step->activation_bytes), located(arena, name, step->within));
  }
  print_table(&t);
}

static void print_kernels(tn_arena *arena, const tn_explanation *e) {
  tn_print_heading(tn_arena_format(arena, "Kernels at -O%d%s", e->level,
                                   e->level < 2 ? " (fusion starts at -O2)" : ""));
  for (int k = 0; k < e->kernels->steps.count; k++) {
    const tn_flow_step *step = &e->kernels->steps.items[k];
    tn_text line = {.arena = arena};
    tn_text_printf(&line, "  %s", step->kind);
    if (step->outputs.count) tn_text_printf(&line, " -> %s", outputs_of(arena, step));
    if (!tn_figure_is_zero(step->macs))
      tn_text_printf(&line, ", %s MACs", tn_figure_string(arena, step->macs));
    tn_print_name(stdout, located(arena, tn_text_string(&line), step->within));
    for (int n = 0; n < step->origins.count; n++) {
      const tn_origin *origin = step->origins.items[n];
      printf("\n      ");
      tn_print_name(stdout, tn_arena_format(arena, "%s '%s'", origin->op_type, origin->name));
    }
    if (step->unfused) {
      printf("\n      ");
      tn_print_styled(stdout, TN_STYLE_ASIDE, tn_arena_format(arena, "stored: %s", step->unfused));
    }
    printf("\n");
  }
}

// ---- The summary

static void print_title(tn_arena *arena, const tn_explanation *e) {
  tn_text title = {.arena = arena};
  const tn_survey *survey = e->survey;
  if (survey) {
    tn_text_printf(&title, ": %s node%s", count_string(arena, survey->census.node_count),
                   plural(survey->census.node_count));
    for (int k = 0; k < survey->opsets.count; k++)
      tn_text_printf(&title, ", %s %" PRId64, survey->opsets.items[k].domain,
                     survey->opsets.items[k].version);
    if (*survey->producer) tn_text_printf(&title, ", from %s", survey->producer);
  } else if (e->is_artifact) {
    tn_text_printf(&title, ": compiled");
    if (e->level >= 0) tn_text_printf(&title, " at -O%d", e->level);
    for (int k = 0; k < e->targets.count; k++)
      tn_text_printf(&title, "%s %s", k ? "," : " for", e->targets.items[k]);
    tn_text_printf(&title, "; every checksum is right");
  }
  tn_print_styled(stdout, TN_STYLE_HEADING, e->path);
  tn_print_name(stdout, tn_text_string(&title));
  printf("\n");
}

static void print_metadata(tn_arena *arena, const tn_explanation *e) {
  if (e->metadata.count) tn_print_heading("Metadata");
  table t = {arena, .alignment = "<<"};
  for (int k = 0; k < e->metadata.count; k++) {
    const char *value = e->metadata.items[k].value;
    int shown = (int)strnlen(value, SHOWN_METADATA_BYTES);
    while (shown && (value[shown] & 0xc0) == 0x80) shown--;  // Not within a character.
    ADD_ROW(t, e->metadata.items[k].key,
            tn_arena_format(arena, "%.*s%s", shown, value, value[shown] ? "..." : ""));
  }
  print_table(&t);
}

static void print_ports(tn_arena *arena, const char *title, const tn_shown_values *ports) {
  if (ports->count) tn_print_heading(title);
  table t = {arena, .alignment = "<<<"};
  for (int k = 0; k < ports->count; k++) {
    const tn_shown_value *port = &ports->items[k];
    ADD_ROW(t, port->name, tn_shown_type(arena, port), port->has_default ? "has a default" : "");
  }
  print_table(&t);
}

static void print_guards(tn_arena *arena, const tn_explanation *e) {
  if (e->guards.count) tn_print_heading("Guards");
  int remote = 0;
  for (int k = 0; k < e->guards.count; k++) {
    const tn_shown_guard *guard = &e->guards.items[k];
    remote += guard->is_remote;
    if (guard->is_remote) continue;
    printf("  ");
    tn_print_name(stdout, located(arena, guard->condition, guard->within));
    printf("\n      ");
    tn_print_styled(stdout, TN_STYLE_ASIDE, tn_arena_format(arena, "else: %s", guard->message));
    printf("\n");
  }
  if (remote) printf("  %d against sizes that would overflow\n", remote);
}

// "4,089,184,256 (4.09 G)"
static const char *rounded(tn_arena *arena, tn_figure figure) {
  const char *exact = tn_figure_string(arena, figure), *prefix = " kMGTPE";
  if (figure.kind == TN_FIGURE_FORMULA) {
    if (strlen(figure.formula) <= LONGEST_TOTAL || figure.brief == figure.formula)
      return figure.formula;
    return tn_arena_format(arena, "%s, which --json spells out", exact);
  }
  if (figure.number < 1000000) return exact;
  double value = (double)figure.number;
  for (; value >= 999.5; prefix++) value /= 1000;
  return tn_arena_format(arena, "%s (%.3g %c)", exact, value, *prefix);
}

static void add_total(table *t, const char *label, tn_figure figure) {
  if (figure.kind != TN_FIGURE_UNKNOWN) ADD_ROW(*t, label, rounded(t->arena, figure));
}

static void print_totals(tn_arena *arena, const tn_explanation *e) {
  tn_print_heading(e->is_artifact ? "Totals" : "Totals, as written");
  table t = {arena, .alignment = "<<"};
  add_total(&t, "MACs", e->macs);
  add_total(&t, "parameters", e->parameters);
  add_total(&t, "weight bytes", e->weight_bytes);
  if (e->nodes) add_total(&t, "activation bytes", e->nodes->activation_bytes);
  if (!e->is_artifact) {
    print_table(&t);
    if (e->refusal) return;
    t.rows.count = 0;
    tn_print_heading(
        tn_arena_format(arena, "Compiled at -O%d for %s", e->level, e->targets.items[0]));
  }
  if (e->kernels) {
    ADD_ROW(t, "kernels", count_string(arena, e->kernels->call_count));
    add_total(&t, "MACs", e->kernels->macs);
    add_total(&t, "activation bytes", e->kernels->activation_bytes);
  }
  add_total(&t, "stored weight bytes", e->stored_weight_bytes);
  if (e->narrowed_weights)
    add_total(&t, "weights exact in 16 bits", tn_number_figure(e->narrowed_weights));
  ADD_ROW(t, "workspace bytes",
          e->workspace_bytes.kind ? rounded(arena, e->workspace_bytes) : "known only in a run");
  if (!tn_figure_is_zero(e->scratch_bytes)) add_total(&t, "for each more thread", e->scratch_bytes);
  print_table(&t);
}

static void print_precision(const tn_explanation *e) {
  int64_t count = e->rounded_products.number;
  const tn_quantization_figures *q = &e->quantization;
  if (count || q->bits || e->precision) tn_print_heading("Precision");
  if (q->bits) {
    printf("  int%" PRId64 " in %" PRId64
           " product%s, with a scale for each %d weights, and %" PRId64
           " quantized table%s.\n"
           "  The weights move by %.2f%% of their norm, and activations are rounded to int8.\n"
           "  `tenon check` with the same flags says how far the outputs move.\n",
           q->bits, q->products, plural(q->products), TN_QUANTIZED_BLOCK, q->tables,
           plural(q->tables), (double)q->error_ppm / 1e4);
  } else if (count) {
    printf("  bfloat16 in %" PRId64
           " product%s: both operands keep 8 of their 24 bits.\n"
           "  Each term of a sum may be off by 0.8%%, and subnormals count as zero.\n"
           "  The sums themselves, and all other work, stay as the model has them.\n",
           count, plural(count));
  } else if (e->precision) {
    printf("  --precision %s changes nothing: no product by weights would gain from it.\n",
           tn_precision_name(e->precision));
  }
}

static void print_mask(const char *before, const char *input, const char *after) {
  printf("%s%s", before, input ? "'" : "a mask");
  if (input) tn_print_name(stdout, input);
  printf("%s%s", input ? "'" : "", after);
}

static void print_saving(tn_saving s) {
  const char *softmaxes = s.count == 1 ? "softmax" : "softmaxes";
  switch (s.kind) {
    case TN_UNUSED_ROWS:
      printf("  Unused rows: %.0f%% of the MACs cannot reach an output.\n", 100 * s.share);
      break;
    case TN_PACKED_ROWS:
      printf("  Padding: %.0f%% of the MACs run only on the tokens", 100 * s.share);
      print_mask(" that ", s.input, " shows.\n");
      break;
    case TN_MASKED_TILES:
      printf("  Masked tiles: attention leaves out what is hidden from %d %s.\n", s.count,
             softmaxes);
      break;
    case TN_WEAK_MASK:
      printf("  Nothing for %d %s: the mask may leave its keys some weight.\n", s.count, softmaxes);
      break;
  }
}

static void print_savings(const tn_explanation *e) {
  if (e->savings.count) tn_print_heading("Skipped work");
  for (int k = 0; k < e->savings.count; k++) print_saving(e->savings.items[k]);
  if (!e->padding.input) return;
  printf("  The outputs show the padded tokens. If zeros will do there, give --padding ");
  tn_print_name(stdout, e->padding.input);
  printf(":\n  then %.0f%% of the MACs run only on the real tokens.\n", 100 * e->padding.share);
}

static void print_data_symbols(const tn_explanation *e) {
  for (int k = 0; k < e->data_symbols.count; k++) {
    printf("%s'", k ? ", " : "\nThe data decides ");
    tn_print_name(stdout, e->data_symbols.items[k]);
    printf(k + 1 < e->data_symbols.count ? "'" : "'.\n");
  }
}

static void print_unsupported(tn_arena *arena, const tn_census *census) {
  if (census->missing.count) tn_print_heading("Unsupported operators");
  table t = {arena, .alignment = "<><<"};
  for (int k = 0; k < census->missing.count; k++) {
    const tn_missing_operator *missing = census->missing.items[k];
    ADD_ROW(t, missing->name,
            tn_arena_format(arena, "%" PRId64 " node%s", missing->count, plural(missing->count)),
            tn_arena_format(arena, "first '%s'", missing->first_node),
            missing->reason ? missing->reason : "");
  }
  print_table(&t);
}

static void warn_of_subnormals(tn_arena *arena, const tn_explanation *e) {
  if (!e->subnormals.count) return;
  printf("\n");
  tn_print_styled(stdout, TN_STYLE_DOUBT, "Warning:");
  printf(
      " some weights are subnormal, which many CPUs multiply slowly.\n"
      "--flush-subnormals makes them zero.\n");
  table t = {arena, .alignment = "<<"};
  for (int k = 0; k < e->subnormals.count && k < SHOWN_SUBNORMALS; k++) {
    const tn_subnormal_weight *weight = &e->subnormals.items[k];
    ADD_ROW(t, weight->name,
            tn_arena_format(arena, "%s of %s", count_string(arena, weight->count),
                            count_string(arena, weight->elements)));
  }
  print_table(&t);
  if (e->subnormals.count > SHOWN_SUBNORMALS)
    printf("  and %d more\n", e->subnormals.count - SHOWN_SUBNORMALS);
}

void tn_print_explanation(tn_arena *arena, const tn_explanation *e) {
  bool is_inferred = e->nodes || e->is_artifact;
  print_title(arena, e);
  if (e->nodes) print_nodes(arena, e->nodes);
  if (e->kernels) print_kernels(arena, e);
  print_metadata(arena, e);
  print_guards(arena, e);
  print_ports(arena, is_inferred ? "Inputs" : "Inputs, as declared", &e->inputs);
  print_ports(arena, is_inferred ? "Outputs" : "Outputs, as declared", &e->outputs);
  if (e->specializations)
    printf("  and %d more specialization%s, for other ranks and ties\n", e->specializations,
           e->specializations == 1 ? "" : "s");
  if (is_inferred) print_totals(arena, e);
  print_savings(e);
  print_precision(e);
  print_data_symbols(e);
  if (e->survey) print_unsupported(arena, &e->survey->census);
  warn_of_subnormals(arena, e);
}
