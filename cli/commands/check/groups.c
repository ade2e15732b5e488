#include "cli/commands/check/groups.h"

#include <string.h>

#include "cli/commands/check/data_sets.h"
#include "cli/inputs.h"

static void add_types(tn_text *text, const tn_value_list *values) {
  for (int k = 0; k < values->count; k++) tn_type_print(text, &values->items[k]->type);
}

// Two specializations of a model differ in a port or in a guard.
static const char *fingerprint(tn_arena *arena, const tn_graph *graph) {
  tn_text text = {.arena = arena};
  const tn_region *main = graph->main;
  add_types(&text, &main->parameters);
  for (int k = 0; k < main->guards.count; k++)
    tn_text_printf(&text, " %s", tn_dim_string(main->guards.items[k].condition));
  tn_text_printf(&text, " %d", graph->value_count);
  return tn_text_string(&text);
}

static tn_examples examples_of(tn_arena *arena, const tn_graph *graph, const tn_tensor *inputs) {
  tn_examples examples = {0};
  for (int k = 0; k < graph->inputs.count; k++) {
    bool is_part = graph->inputs.items[k].role ||
                   (k > 0 && tn_role_continues(graph->inputs.items[k - 1].role));
    if (!is_part && inputs[k].dtype)
      TN_PUSH(arena, examples, tn_example_of(graph->inputs.items[k].name, &inputs[k]));
  }
  return examples;
}

typedef struct loading {
  tn_arena *arena;
  tn_check_group group;
} loading;

static void load(void *argument) {
  loading *l = argument;
  l->group.graph = tn_load_graph(l->arena, l->group.options.model, &l->group.options.import);
}

// Inputs that no specialization takes stay with the usual one, whose refusal the check reports.
static tn_check_group group_for(tn_arena *arena, tn_check_group usual, const tn_tensor *inputs) {
  if (!usual.graph->is_specialized || usual.options.import.examples.count) return usual;
  loading l = {tn_arena_child(arena), usual};
  l.group.options.import.examples = examples_of(arena, usual.graph, inputs);
  if (tn_is_accepted(tn_arena_diag(arena), load, &l) &&
      strcmp(fingerprint(l.arena, l.group.graph), fingerprint(l.arena, usual.graph)) != 0)
    return l.group;
  tn_arena_destroy(l.arena);
  return usual;
}

tn_check_groups tn_group_data_sets(tn_arena *arena, const tn_graph *graph,
                                   const tn_request *request, const tn_check_options *options) {
  tn_check_options all = *options;
  tn_read_data_sets(arena, graph, request, &all);
  tn_check_groups groups = {0};
  tn_check_group usual = {graph, *options};
  for (int k = 0; k < all.data_sets.count; k++) {
    tn_data_set set = all.data_sets.items[k];
    tn_check_group own = group_for(arena, usual, set.inputs);
    const char *mark = fingerprint(arena, own.graph);
    int n = 0;
    while (n < groups.count && strcmp(fingerprint(arena, groups.items[n].graph), mark) != 0) n++;
    if (n == groups.count) TN_PUSH(arena, groups, own);
    if (groups.items[n].graph != graph) {  // Each graph numbers the strings in its own way.
      tn_check_options again = *options;
      tn_read_data_sets(arena, groups.items[n].graph, request, &again);
      set = again.data_sets.items[k];
    }
    TN_PUSH(arena, groups.items[n].options.data_sets, set);
  }
  if (!groups.count) TN_PUSH(arena, groups, usual);
  return groups;
}
