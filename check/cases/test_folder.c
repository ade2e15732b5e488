#include "check/cases/test_folder.h"

#include <unistd.h>

#include "base/system/file.h"
#include "frontend/file/value_file.h"

static const char *file_of(tn_arena *arena, const char *folder, const char *kind, int number) {
  return tn_arena_format(arena, "%s/%s_%d.pb", folder, kind, number);
}

static void write_values(tn_arena *arena, const char *folder, const char *kind,
                         const tn_graph *graph, const tn_port *ports, const tn_tensor *parts,
                         int count) {
  tn_datum datum = {0};
  int number = 0;
  for (int k = 0; k < count; k++) {
    tn_datum_add_part(&datum, ports[k].role, &parts[k]);
    if (tn_role_continues(ports[k].role)) continue;
    tn_text file = {.arena = arena};
    tn_encode_pb(&file, graph->strings, &datum, ports[k].name);
    tn_write_file(file_of(arena, folder, kind, number++), &file);
    datum = (tn_datum){0};
  }
  // Those of an earlier model must not pass for this one's.
  while (unlink(file_of(arena, folder, kind, number)) == 0) number++;
}

const char *tn_write_inputs(tn_arena *arena, const char *folder, int number,
                            const tn_problem *problem) {
  const tn_graph *graph = problem->graph;
  folder = tn_arena_format(arena, "%s/test_data_set_%d", folder, number);
  tn_make_folder(arena, folder);
  write_values(arena, folder, "input", graph, graph->inputs.items, problem->inputs,
               graph->inputs.count);
  return folder;
}

void tn_write_test_folder(tn_arena *arena, const char *folder, const tn_draft *model,
                          const tn_problem *problem) {
  const char *data_set = tn_write_inputs(arena, folder, 0, problem);
  if (model) tn_draft_write(model, tn_arena_format(arena, "%s/model.onnx", folder));
  const tn_trace *trace = tn_run_reference(arena, problem, (tn_evaluation){0}).outcome.trace;
  tn_tensor *outputs = TN_NEW_ARRAY(arena, tn_tensor, trace->points.count);
  for (int k = 0; k < trace->points.count; k++) outputs[k] = trace->points.items[k].tensor;
  write_values(arena, data_set, "output", problem->graph, problem->graph->outputs.items, outputs,
               trace->points.count);
}

tn_trace *tn_read_outputs(tn_arena *arena, const char *folder, const tn_graph *graph) {
  tn_trace *trace = tn_trace_create(arena);
  for (int k = 0, number = 0; k < graph->outputs.count; k++) {
    tn_role role = graph->outputs.items[k].role;
    if (tn_role_continues(role)) continue;
    const char *path = file_of(arena, folder, "output", number++);
    if (k > 0 && tn_role_continues(graph->outputs.items[k - 1].role)) continue;
    if (access(path, F_OK) != 0) return NULL;
    tn_text file = tn_read_file(arena, path);
    tn_datum datum = tn_decode_pb(arena, graph->strings, &(tn_datum){0}, tn_text_string(&file),
                                  file.size, &(const char *){NULL});
    tn_trace_add(trace, k, &datum.data);
  }
  return trace;
}
