#include "check/subjects/interface.h"

#include <string.h>

#include "frontend/survey/survey.h"

typedef struct side {
  const tn_port *ports;
  const tn_value_list *values;
} side;

static int find(side s, const tn_port *port) {
  for (int k = 0; k < s.values->count; k++)
    if (s.ports[k].role == port->role && !strcmp(s.ports[k].name, port->name)) return k;
  return -1;
}

static bool same_default(const tn_tensor *a, const tn_tensor *b) {
  return a->dtype == TN_STRING ? tn_same_shape(a, b) : tn_is_copy(a, b);
}

static const char *change_of(tn_arena *arena, side before, side after, int k) {
  const tn_port *port = &before.ports[k];
  int found = find(after, port);
  if (found < 0 && port->fallback) return "has a default, and can no longer be given";
  if (found < 0 && k < after.values->count && find(before, &after.ports[k]) < 0)
    return tn_arena_format(arena, "is now called '%s'", after.ports[k].name);
  if (found < 0) return "is gone";
  tn_dtype old = before.values->items[k]->type.dtype, now = after.values->items[found]->type.dtype;
  if (old != now)
    return tn_arena_format(arena, "is now %s, not %s", tn_dtype_long_name(now),
                           tn_dtype_long_name(old));
  const tn_tensor *fallback = after.ports[found].fallback;
  if (port->fallback && !fallback) return "has lost its default";
  return port->fallback && !same_default(port->fallback, fallback) ? "has another default" : NULL;
}

// A new input that has a default breaks no caller, wherever it stands.
static const char *compare_ports(tn_arena *arena, const char *kind, side before, side after) {
  const char *change = NULL, *name = NULL;
  for (int k = 0; k < before.values->count && !change; k++)
    change = change_of(arena, before, after, k), name = before.ports[k].name;
  for (int k = 0, last = -1; k < after.values->count && !change; k++) {
    int found = find(before, &after.ports[k]);
    name = after.ports[k].name;
    if (after.ports[k].fallback) continue;
    change = found < 0 ? "is new" : found < last ? "has changed its place" : NULL;
    last = found;
  }
  return change
             ? tn_arena_format(arena, "the interface has changed: %s '%s' %s", kind, name, change)
             : NULL;
}

const char *tn_interface_change(tn_arena *arena, const tn_graph *graph, const tn_graph *other) {
  const char *change =
      compare_ports(arena, "input", (side){graph->inputs.items, &graph->main->parameters},
                    (side){other->inputs.items, &other->main->parameters});
  if (change) return change;
  return compare_ports(arena, "output", (side){graph->outputs.items, &graph->main->results},
                       (side){other->outputs.items, &other->main->results});
}

typedef struct inquiry {
  const tn_examination *e;
  const char *path;
  bool has_unknown;
} inquiry;

// Tenon has every operator of ONNX's own domain, and those of others are named after theirs.
static void inquire(void *argument) {
  inquiry *q = argument;
  tn_census census =
      tn_survey_onnx(q->e->scratch, q->path, q->e->options->import.custom.declarations).census;
  for (int k = 0; k < census.missing.count; k++)
    q->has_unknown |= !strchr(census.missing.items[k]->name, '.');
}

bool tn_has_unknown_operator(const tn_examination *e, const char *path) {
  inquiry q = {e, path, .has_unknown = false};
  tn_try(e->graph->diag, inquire, &q);
  e->graph->diag->status = TN_OK;
  return q.has_unknown;
}
