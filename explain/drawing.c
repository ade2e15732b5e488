// The steps as a picture. Graphviz lays it out, as a program of its own, so that only those who
// draw need to have it.
#include <sys/wait.h>
#include <unistd.h>

#include "base/system/file.h"
#include "base/system/process.h"
#include "base/text/utf8.h"
#include "explain/explain.h"

enum { LINE_CHARACTERS = 56, WRAP_BYTES = 36, MOST_OUTPUTS = 3 };

// Inside one of Graphviz's HTML labels, where a backslash would still start an escape.
static void put_text(tn_text *dot, const char *text) {
  const char *c = text = tn_printable(dot->arena, text, "");
  for (int shown = 0; *c && shown < LINE_CHARACTERS; shown++) {
    size_t length = tn_utf8_length(c);
    if (strchr("<>&\"'[]", *c)) {
      tn_text_printf(dot, "&#%d;", *c);
    } else {
      tn_text_append(dot, *c == '\\' ? "\\\\" : c, *c == '\\' ? 2 : length);
    }
    c += length;
  }
  tn_text_printf(dot, *c ? "..." : *text ? "" : " ");  // Graphviz refuses an empty line.
}

static void put_line(tn_text *dot, const char *before, const char *text, const char *after) {
  tn_text_printf(dot, "%s", before);
  put_text(dot, text);
  tn_text_printf(dot, "%s<br/>", after);
}

static void put_note(tn_text *dot, const char *colour, const char *text) {
  const char *font = tn_arena_format(dot->arena, "<font point-size=\"9\" color=\"%s\">", colour);
  put_line(dot, font, text, "</font>");
}

static void put_wrapped_note(tn_text *dot, const char *colour, const char *text) {
  for (const char *space; strlen(text) > WRAP_BYTES && (space = strchr(text + WRAP_BYTES, ' '));) {
    put_note(dot, colour, tn_arena_format(dot->arena, "%.*s", (int)(space - text), text));
    text = space + 1;
  }
  put_note(dot, colour, text);
}

static void put_step(tn_text *dot, const tn_flow_step *step, bool is_kernel) {
  tn_arena *arena = dot->arena;
  tn_text_printf(dot, " [fillcolor=\"%s\" label=<",
                 tn_figure_is_zero(step->macs) ? "#f1f3f5" : "#d6e6fb");
  put_line(dot, "<b>", step->kind, "</b>");
  tn_text operators = {.arena = arena};
  for (int k = 0; k < step->origins.count; k++)
    tn_text_printf(&operators, "%s%s", k ? " " : "", step->origins.items[k]->op_type);
  if (is_kernel && operators.size) put_wrapped_note(dot, "#1c2024", tn_text_string(&operators));
  if (step->origins.count)
    put_note(dot, "#6b7480", step->origins.items[step->origins.count - 1]->name);
  if (step->within) put_note(dot, "#6b7480", tn_arena_format(arena, "in %s", step->within));
  for (int k = 0; k < step->outputs.count && k < MOST_OUTPUTS; k++)
    put_note(dot, "#1c2024", tn_shown_type(arena, &step->outputs.items[k]));
  if (!tn_figure_is_zero(step->macs))
    put_note(dot, "#1b4f9c",
             tn_arena_format(arena, "%s MACs", tn_figure_string(arena, step->macs)));
  if (step->unfused)
    put_wrapped_note(dot, "#a2481b", tn_arena_format(arena, "stored: %s", step->unfused));
  tn_text_printf(dot, ">];\n");
}

static void put_port(tn_text *dot, const char *id, const tn_shown_value *port) {
  tn_text_printf(dot, "%s [fillcolor=\"#dff3e4\" label=<", id);
  put_line(dot, "<b>", port->name, "</b>");
  put_note(dot, "#1c2024", tn_shown_type(dot->arena, port));
  tn_text_printf(dot, ">];\n");
}

static void put_edges(tn_text *dot, const char *side, const tn_sources *sources, const char *to) {
  for (int k = 0; k < sources->count; k++) {
    int source = sources->items[k];
    tn_text_printf(dot, "%s_%s%d -> %s;\n", side, source < 0 ? "input" : "step",
                   source < 0 ? -1 - source : source, to);
  }
}

static void put_flow(tn_text *dot, const tn_explanation *e, const tn_flow *flow, const char *side,
                     const char *title) {
  tn_arena *arena = dot->arena;
  tn_text_printf(dot, "subgraph cluster_%s {\nlabel=\"%s\";\n", side, title);
  for (int k = 0; k < e->inputs.count; k++)
    if (!e->inputs.items[k].has_default)
      put_port(dot, tn_arena_format(arena, "%s_input%d", side, k), &e->inputs.items[k]);
  for (int k = 0; k < flow->steps.count; k++) {
    const char *id = tn_arena_format(arena, "%s_step%d", side, k);
    tn_text_printf(dot, "%s", id);
    put_step(dot, &flow->steps.items[k], flow == e->kernels);
    put_edges(dot, side, &flow->steps.items[k].sources, id);
  }
  for (int k = 0; k < e->outputs.count; k++) {
    const char *id = tn_arena_format(arena, "%s_output%d", side, k);
    put_port(dot, id, &e->outputs.items[k]);
    put_edges(dot, side, &flow->outputs.items[k], id);
  }
  tn_text_printf(dot, "}\n");
}

static tn_text source_of(tn_arena *arena, const tn_explanation *e) {
  tn_text dot = {.arena = arena};
  // The limits keep the layout of a large model to seconds.
  tn_text_printf(
      &dot,
      "digraph model {\n"
      "graph [fontname=Helvetica color=\"#c9ced4\" ranksep=0.25 pad=0.3 nslimit=2 mclimit=0.2];\n"
      "node [fontname=Helvetica fontsize=11 shape=box style=\"rounded,filled\" "
      "color=\"#9aa3ad\"];\n"
      "edge [color=\"#6b7480\" arrowsize=0.6];\n");
  put_flow(&dot, e, e->nodes, "before",
           tn_arena_format(arena, "As written: %d nodes", e->nodes->steps.count));
  if (e->kernels)
    put_flow(&dot, e, e->kernels, "after",
             tn_arena_format(arena, "At -O%d: %d kernels", e->level, e->kernels->call_count));
  tn_text_printf(&dot, "}\n");
  return dot;
}

static tn_text lay_out(tn_arena *arena, const tn_text *source) {
  tn_diag *diag = tn_arena_diag(arena);
  enum { NOT_STARTED = 127 };
  const char *input = tn_memory_file(arena), *output = tn_memory_file(arena);
  tn_write_file(input, source);
  pid_t child = tn_fork(diag);
  if (child == 0) {
    execlp("dot", "dot", "-q", "-Tsvg", "-o", output, input, (char *)NULL);
    _exit(NOT_STARTED);
  }
  int status = tn_wait(child);
  if (WIFEXITED(status) && WEXITSTATUS(status) == NOT_STARTED)
    tn_raise(diag, TN_IO_ERROR,
             "cannot run 'dot'; install Graphviz, or draw to a .dot file, which needs none");
  if (status) tn_raise(diag, TN_IO_ERROR, "Graphviz failed; a .dot file gets what it was given");
  return tn_read_file(arena, output);
}

void tn_draw_model(tn_arena *arena, const tn_explanation *explanation, const char *path) {
  tn_text picture = source_of(arena, explanation);
  if (!tn_has_suffix(path, ".dot")) picture = lay_out(arena, &picture);
  tn_write_file(path, &picture);
}
