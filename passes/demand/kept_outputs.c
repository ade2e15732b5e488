// The outputs that are not kept go, with all that only they need.
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/text/suggest.h"
#include "ir/graph/build/build.h"
#include "ir/graph/kv_cache.h"
#include "passes/demand/wanted.h"

// ---- Slices

typedef struct slicer {
  tn_builder *b;
  const char *whole;  // The option's value.
  const char *at;
} slicer;

static _Noreturn void refuse(const slicer *s, const char *cause) {
  tn_refuse(s->b, "--keep '%s': %s", s->whole, cause);
}

static bool accept(slicer *s, const char *token) {
  s->at += strspn(s->at, " ");
  bool is_there = !strncmp(s->at, token, strlen(token));
  if (is_there) s->at += strlen(token);
  return is_there;
}

// A place along an axis, counted from its end if negative; NULL if there is no number.
static const tn_dim *parse_place(slicer *s, const tn_dim *extent) {
  char *end;
  errno = 0;
  long long number = strtoll(s->at, &end, 10);
  if (end == s->at) return NULL;
  if (errno || number > TN_MAX_EXTENT || number < -TN_MAX_EXTENT)
    refuse(s, "a number is too large");
  s->at = end;
  return number < 0 ? tn_dim_offset(extent, number) : tn_extent(s->b, number);
}

// Adds the axis to `dropped` if it is indexed by one number.
static tn_value *slice_axis(slicer *s, tn_value *x, int axis, tn_axes *dropped) {
  tn_builder *b = s->b;
  const tn_dim *extent = tn_size(x, axis), *zero = tn_extent(b, 0), *one = tn_extent(b, 1);
  const tn_dim *start = parse_place(s, extent);
  if (accept(s, ":")) {
    const tn_dim *end = parse_place(s, extent);
    start = start ? tn_dim_min(tn_dim_max(start, zero), extent) : zero;
    end = end ? tn_dim_min(tn_dim_max(end, zero), extent) : extent;
    return tn_slice(b, x, axis, start, tn_dim_max(tn_dim_sub(end, start), zero), one);
  }
  if (!start) refuse(s, "expected a number or a range, as in logits[:, -1] or logits[:, -1:]");
  tn_require(b, tn_dim_and(tn_dim_le(zero, start), tn_dim_lt(start, extent)),
             "--keep: an index is out of range for an axis of size {}", extent);
  *dropped |= 1U << axis;
  return tn_slice(b, x, axis, start, one, one);
}

static tn_value *apply_slices(slicer *s, tn_value *x) {
  tn_axes dropped = 0;
  int axis = 0;
  do {
    if (accept(s, "...")) {
      int later = 0;
      for (const char *c = s->at; *c; c++) later += *c == ',';
      if (axis < x->type.rank - later) axis = x->type.rank - later;
      continue;
    }
    if (axis == x->type.rank) refuse(s, "the output has fewer axes");
    x = slice_axis(s, x, axis++, &dropped);
  } while (accept(s, ","));
  if (!accept(s, "]") || *s->at) refuse(s, "expected ',' or a last ']'; a range takes no step");
  return tn_squeeze(s->b, x, dropped);
}

// ---- Outputs

static int output_named(const tn_graph *graph, const char *name, size_t length) {
  for (int k = 0; k < graph->outputs.count; k++)
    if (strlen(graph->outputs.items[k].name) == length &&
        !strncmp(graph->outputs.items[k].name, name, length))
      return k;
  return -1;
}

// A name may hold brackets itself.
static void keep(tn_builder *b, const char *text, bool *is_kept) {
  tn_graph *graph = b->graph;
  const char *bracket = strrchr(text, '[');
  slicer s = {b, text, NULL};
  int k = output_named(graph, text, strlen(text));
  if (k < 0 && bracket) {
    k = output_named(graph, text, (size_t)(bracket - text));
    s.at = bracket + 1;
  }
  if (k < 0) {
    tn_candidates names = {0};
    for (int n = 0; n < graph->outputs.count; n++)
      TN_PUSH(graph->arena, names, graph->outputs.items[n].name);
    const char *name = tn_arena_format(graph->arena, "%.*s",
                                       bracket ? (int)(bracket - text) : (int)strlen(text), text);
    tn_refuse(b, "--keep: no output is called '%s'; %s", name,
              tn_offer(graph->arena, name, names, "none"));
  }
  if (is_kept[k]) refuse(&s, "this output is named twice");
  tn_value **output = &graph->main->results.items[k];
  if (s.at && (graph->outputs.items[k].role || graph->outputs.items[k].cache))
    refuse(&s, "only a plain tensor that is no KV cache can be sliced");
  b->origin = (*output)->node ? (*output)->node->origin : NULL;
  if (s.at) *output = apply_slices(&s, *output);
  do is_kept[k] = true;
  while (tn_role_continues(graph->outputs.items[k++].role));
}

static void drop_outputs(tn_graph *graph, const bool *is_kept) {
  tn_value_list *results = &graph->main->results;
  int count = 0, *places = TN_NEW_ARRAY(graph->arena, int, results->count);
  for (int k = 0; k < results->count; k++) {
    if (!is_kept[k] && !graph->outputs.items[k].cache) continue;
    places[k] = count;
    graph->outputs.items[count] = graph->outputs.items[k];
    results->items[count++] = results->items[k];
  }
  tn_node_list nodes = tn_cache_nodes(graph->arena, graph->main);
  for (int n = 0; n < nodes.count; n++)
    nodes.items[n]->attributes.output = places[nodes.items[n]->attributes.output];
  graph->outputs.count = results->count = count;
}

// ---- Sizes that only the dropped outputs had

static bool note_symbol(const tn_dim *variable, const void *is_named) {
  if (variable->kind == TN_DIM_SYMBOL) ((bool *)is_named)[variable->value] = true;
  return true;
}

// A symbol that a guard has replaced is still relied on, under the other's name.
static bool is_needed(const tn_node *node, const bool *is_named) {
  bool needed = false;
  for (int k = 0; k < node->results.count; k++) needed |= node->results.items[k]->uses > 0;
  for (int k = 0; k < node->attributes.binds.count; k++) {
    const tn_dim *symbol = node->attributes.binds.items[k];
    needed |= is_named[symbol->value] || tn_dim_simplify(symbol) != symbol;
  }
  return needed;
}

// A guard goes with the node that binds its newest symbol, since it teaches only of that.
static void settle_guards(tn_region *main, const tn_dim *symbol, bool stays, bool *is_named) {
  int count = 0;
  for (int k = 0; k < main->guards.count; k++) {
    tn_guard guard = main->guards.items[k];
    bool is_own = guard.condition->last_symbol == symbol->value;
    if (is_own && stays) tn_guard_all_variables(&guard, note_symbol, is_named);
    if (!is_own || stays) main->guards.items[count++] = guard;
  }
  main->guards.count = count;
}

static void drop_unused_sizes(tn_region *main) {
  tn_graph *graph = main->graph;
  bool *is_named = TN_NEW_ARRAY(graph->arena, bool, tn_dims_symbols(graph->dims).count);
  for (int k = 0; k < main->guards.count; k++) {
    const tn_guard *guard = &main->guards.items[k];
    for (int d = 0; d < guard->details.count; d++)
      if (guard->details.items[d]->last_symbol > guard->condition->last_symbol)
        tn_dim_all_variables(guard->details.items[d], note_symbol, is_named);
  }
  tn_region_count_uses(main);
  for (int n = main->nodes.count - 1; n >= 0; n--) {
    tn_node *node = main->nodes.items[n];
    bool stays = is_needed(node, is_named);
    for (int k = 0; k < node->attributes.binds.count; k++)
      settle_guards(main, node->attributes.binds.items[k], stays, is_named);
    if (stays) tn_node_all_variables(node, note_symbol, is_named);
    for (int k = 0; k < node->inputs.count && !stays; k++) tn_node_input(node, k)->uses--;
    if (!stays) node->attributes.binds.count = 0;
  }
  tn_region_prune(main);
}

void tn_keep_outputs(tn_graph *graph, tn_paths outputs) {
  tn_builder b = tn_builder_open(graph->main);
  bool *is_kept = TN_NEW_ARRAY(graph->arena, bool, graph->outputs.count);
  for (int k = 0; k < outputs.count; k++) keep(&b, outputs.items[k], is_kept);
  drop_outputs(graph, is_kept);
  drop_unused_sizes(graph->main);
  tn_builder_close(&b);
}
