#include "cli/commands/check/data_sets.h"

#include <unistd.h>

#include "cli/convert.h"

static tn_inputs declare(tn_arena *arena, const tn_port *ports, const tn_value_list *values) {
  tn_inputs inputs = {0};
  tn_datum declared = {0};
  for (int k = 0; k < values->count; k++) {
    const tn_type *type = &values->items[k]->type;
    tn_tensor part = {type->dtype, .rank = type->rank};
    for (int axis = 0; axis < type->rank; axis++)
      part.shape[axis] = tn_dim_is_constant(type->dims[axis]) ? type->dims[axis]->value : -1;
    tn_datum_add_part(&declared, ports[k].role, &part);
    if (tn_role_continues(ports[k].role)) continue;
    TN_PUSH(arena, inputs, (tn_input){ports[k].name, declared, .has_default = ports[k].fallback});
    declared = (tn_datum){0};
  }
  return inputs;
}

// A tensor for each part of each port, or NULL if none is given. An optional that is not is empty.
static const tn_tensor *read_parts(tn_arena *arena, const tn_graph *graph, const tn_port *ports,
                                   const tn_value_list *values, tn_words words) {
  tn_inputs inputs = declare(arena, ports, values);
  tn_read_inputs(arena, graph->strings, words, inputs);
  if (ports == graph->inputs.items) tn_convert_inputs(arena, inputs);
  tn_tensor *given = TN_NEW_ARRAY(arena, tn_tensor, values->count);
  bool has_any = false;
  for (int k = 0, part = 0; k < inputs.count; k++) {
    const tn_input *input = &inputs.items[k];
    tn_datum none = tn_absent(&input->declared);
    const tn_datum *value = input->value || !input->declared.is_optional ? input->value : &none;
    if (value && value->kind != none.kind)
      tn_raise(graph->diag, TN_INVALID, "'%s' is not a tensor", input->name);
    has_any |= value != NULL;
    for (bool more = true; more; part++) {
      if (value) given[part] = tn_datum_part(value, ports[part].role);
      more = tn_role_continues(ports[part].role);
    }
  }
  return has_any ? given : NULL;
}

static bool add_file(tn_arena *arena, tn_words *words, const char *stem) {
  static const char *const suffixes[] = {"pb", "npy", "npz", "json"};
  for (int k = 0; k < TN_COUNT_OF(suffixes); k++) {
    const char *path = tn_arena_format(arena, "%s.%s", stem, suffixes[k]);
    if (access(path, F_OK) != 0) continue;
    TN_PUSH(arena, *words, path);
    return true;
  }
  return false;
}

// `words`, and the folder's KINDs.npz or KIND_0.npy, KIND_1.npy, ..., with any suffix.
static tn_words with_files(tn_arena *arena, tn_words words, const char *folder, const char *kind) {
  tn_words all = {0};
  for (int k = 0; k < words.count; k++) TN_PUSH(arena, all, words.items[k]);
  add_file(arena, &all, tn_arena_format(arena, "%s/%ss", folder, kind));
  for (int k = 0; add_file(arena, &all, tn_arena_format(arena, "%s/%s_%d", folder, kind, k)); k++)
    continue;
  return all;
}

static tn_data_set read_saved(tn_arena *arena, const tn_graph *graph, const tn_request *request,
                              const char *folder) {
  tn_words outputs = with_files(arena, (tn_words){0}, folder, "output");
  if (!outputs.count)
    tn_raise(graph->diag, TN_INVALID,
             "--expect: '%s' holds no output_0.npy, output_0.pb or outputs.npz", folder);
  const tn_tensor *inputs = read_parts(arena, graph, graph->inputs.items, &graph->main->parameters,
                                       with_files(arena, request->inputs, folder, "input"));
  const tn_tensor *expected =
      read_parts(arena, graph, graph->outputs.items, &graph->main->results, outputs);
  if (!expected) tn_raise(graph->diag, TN_INVALID, "--expect: '%s' holds no output", folder);
  return (tn_data_set){inputs ? inputs : TN_NEW_ARRAY(arena, tn_tensor, graph->inputs.count),
                       expected};
}

void tn_read_data_sets(tn_arena *arena, const tn_graph *graph, const tn_request *request,
                       tn_check_options *options) {
  if (!request->expect) {
    const tn_tensor *inputs =
        read_parts(arena, graph, graph->inputs.items, &graph->main->parameters, request->inputs);
    if (inputs) TN_PUSH(arena, options->data_sets, (tn_data_set){.inputs = inputs});
    return;
  }
  for (int k = 0;; k++) {
    const char *folder = tn_arena_format(arena, "%s/test_data_set_%d", request->expect, k);
    if (access(folder, F_OK) != 0) break;
    TN_PUSH(arena, options->data_sets, read_saved(arena, graph, request, folder));
  }
  if (!options->data_sets.count)
    TN_PUSH(arena, options->data_sets, read_saved(arena, graph, request, request->expect));
}
