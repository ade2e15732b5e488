#include "check/oracle/trace.h"

tn_trace *tn_trace_create(tn_arena *arena) {
  tn_trace *trace = TN_NEW(arena, tn_trace);
  trace->arena = trace->positions.arena = trace->counts.arena = arena;
  return trace;
}

int tn_trace_add(tn_trace *trace, int key, const tn_tensor *tensor) {
  void **count = tn_map_place(&trace->counts, &key, sizeof key);
  if (!*count) *count = TN_NEW(trace->arena, int);
  int occurrence = (*(int *)*count)++;
  *tn_map_place(&trace->positions, (int[]){key, occurrence}, sizeof(int[2])) =
      tn_arena_copy(trace->arena, &trace->points.count, sizeof(int));
  TN_PUSH(trace->arena, trace->points, (tn_point){key, occurrence, *tensor});
  return occurrence;
}

int tn_trace_add_copy(tn_trace *trace, int key, const tn_tensor *tensor) {
  tn_tensor copy = *tensor;
  copy.data = tn_arena_copy(trace->arena, tensor->data, tn_bytes_of(tensor));
  return tn_trace_add(trace, key, &copy);
}

const tn_tensor *tn_trace_find(const tn_trace *trace, int key, int occurrence) {
  const int *position = tn_map_get(&trace->positions, (int[]){key, occurrence}, sizeof(int[2]));
  return position ? &trace->points.items[*position].tensor : NULL;
}
