#include "check/cases/landmarks.h"

#include <math.h>
#include <stdlib.h>

#include "base/map.h"
#include "base/values/element.h"
#include "check/oracle/flow.h"
#include "check/oracle/range.h"

enum { MOST_FLOATS = 4, MOST_INTEGERS = 16 };  // A larger constant is a weight or a table.
enum { LEAST_SIZE = 4, MOST_SIZE = 1 << 24 };  // Every check has the smaller sizes anyway.

typedef struct sighting {
  double number;
  unsigned models;      // Bit k says that model k holds it,
  unsigned thresholds;  // and as a threshold.
} sighting;

typedef struct tally {
  tn_map by_number;
  TN_LIST(sighting *) all;
} tally;

typedef struct survey {
  tn_arena *arena;
  unsigned model;  // Its bit.
  tally values;
  tally sizes;
  tn_map visited[2];  // Dimensions, outside and inside a threshold.
} survey;

static void note(survey *s, tally *t, double number, bool is_threshold) {
  number = fabs(number);
  if (!isfinite(number) || number == 0) return;
  void **place = tn_map_place(&t->by_number, &number, sizeof number);
  if (!*place) {
    *place = tn_arena_copy(s->arena, &(sighting){.number = number}, sizeof(sighting));
    TN_PUSH(s->arena, t->all, *place);
  }
  sighting *seen = *place;
  seen->models |= s->model;
  if (is_threshold) seen->thresholds |= s->model;
}

static void note_size(survey *s, double number, bool is_threshold) {
  if (number == floor(number) && fabs(number) >= LEAST_SIZE && fabs(number) <= MOST_SIZE)
    note(s, &s->sizes, number, is_threshold);
}

static void visit_dim(survey *s, const tn_dim *dim, bool is_threshold) {
  if (!dim || dim->kind == TN_DIM_INDEX) return;
  void **place = tn_map_place(&s->visited[is_threshold], (const void *)&dim, sizeof(void *));
  if (*place) return;
  *place = s;
  if (dim->kind == TN_DIM_CONSTANT || dim->kind == TN_DIM_SUM)
    note_size(s, (double)dim->value, is_threshold);
  is_threshold |= dim->kind == TN_DIM_MIN || dim->kind == TN_DIM_MAX || dim->kind == TN_DIM_EQ ||
                  dim->kind == TN_DIM_LE;
  for (int k = 0; k < dim->count; k++) visit_dim(s, dim->args[k], is_threshold);
}

static const tn_value *before_views_and_casts(const tn_value *value) {
  while (tn_made_by(value, TN_OP_RESHAPE) || tn_made_by(value, TN_OP_REINDEX) ||
         tn_made_by(value, TN_OP_CAST))
    value = tn_node_input(value->node, 0);
  return value;
}

static void visit_constant(survey *s, const tn_value *value, bool bounds_values,
                           bool bounds_sizes) {
  tn_dtype dtype = value->type.dtype;
  if (!tn_made_by(value, TN_OP_CONST) || tn_dtype_is(dtype, TN_TEXT | TN_LOGICAL)) return;
  int64_t count = tn_type_static_count(&value->type);
  if (count > (tn_dtype_is(dtype, TN_ANY_FLOAT) ? MOST_FLOATS : MOST_INTEGERS)) return;
  for (int64_t i = 0; i < count; i++) {
    double number = tn_element_as_double(dtype, value->node->attributes.data, i);
    note(s, &s->values, number, bounds_values);
    note_size(s, number, bounds_sizes);
  }
}

static void visit_comparison(survey *s, const tn_node *node) {
  for (int k = 0; k < 2; k++) {
    tn_dtype compared = before_views_and_casts(tn_node_input(node, 1 - k))->type.dtype;
    visit_constant(s, before_views_and_casts(tn_node_input(node, k)), true,
                   tn_dtype_is(compared, TN_INTEGER));
  }
}

// Sizes, positions and counts start as int64, int32 or bool.
static void visit_cast(survey *s, tn_dtype to, tn_dtype from) {
  if (to == TN_BOOL || to == TN_F64) return;
  tn_limits limits = tn_limits_of(to), source = tn_limits_of(from);
  if (limits.largest < source.largest) note(s, &s->values, limits.largest, true);
  if (limits.last_whole < source.last_whole) note(s, &s->values, limits.last_whole, true);
  if (limits.least_normal < 1 && limits.least_normal > source.least_normal)
    note(s, &s->values, limits.least_normal, true);
  if ((from == TN_I64 || from == TN_I32 || from == TN_BOOL) && limits.last_whole < MOST_SIZE)
    note_size(s, limits.last_whole, true);
}

static void visit_guards(survey *s, const tn_region *region) {
  for (int k = 0; k < region->guards.count; k++)
    visit_dim(s, region->guards.items[k].condition, true);
}

static void visit_node(survey *s, const tn_node *node) {
  for (int k = 0; k < tn_ops[node->op].regions; k++) visit_guards(s, node->regions[k]);
  for (int k = 0; k < node->attributes.map.count; k++)
    visit_dim(s, node->attributes.map.items[k], false);
  for (int k = 0; k < node->results.count; k++) {
    const tn_value *result = node->results.items[k];
    visit_constant(s, result, false, false);
    for (int axis = 0; axis < result->type.rank; axis++)
      visit_dim(s, result->type.dims[axis], false);
  }
  if (tn_ops[node->op].compares || node->op == TN_OP_MIN || node->op == TN_OP_MAX)
    visit_comparison(s, node);
  if (node->op == TN_OP_CAST)
    visit_cast(s, tn_node_result(node)->type.dtype, tn_node_input(node, 0)->type.dtype);
}

static void visit_graph(survey *s, const tn_graph *graph, unsigned model) {
  s->model = model;
  visit_guards(s, graph->main);
  tn_node_list nodes = tn_all_nodes(s->arena, graph);
  for (int n = 0; n < nodes.count; n++) visit_node(s, nodes.items[n]);
}

static int order_landmarks(const void *first, const void *second) {
  const tn_landmark *a = first, *b = second;
  if (a->is_new != b->is_new && a->is_threshold == b->is_threshold) return b->is_new - a->is_new;
  if (a->is_threshold != b->is_threshold) return b->is_threshold - a->is_threshold;
  return (a->number > b->number) - (a->number < b->number);
}

static tn_landmark_list sort(tn_arena *arena, const tally *t, unsigned all_models) {
  tn_landmark_list list = {0};
  for (int k = 0; k < t->all.count; k++) {
    const sighting *seen = t->all.items[k];
    unsigned holders = seen->thresholds ? seen->thresholds : seen->models;
    TN_PUSH(arena, list, (tn_landmark){seen->number, seen->thresholds != 0, holders != all_models});
  }
  if (list.count) qsort(list.items, (size_t)list.count, sizeof *list.items, order_landmarks);
  return list;
}

tn_landmarks tn_find_landmarks(tn_arena *arena, const tn_graph *graph, const tn_graph *other) {
  tn_arena *scratch = tn_arena_child(arena);
  survey s = {scratch, .values.by_number.arena = scratch, .sizes.by_number.arena = scratch,
              .visited = {{.arena = scratch}, {.arena = scratch}}};
  visit_graph(&s, graph, 1);
  if (other) visit_graph(&s, other, 2);
  unsigned all_models = other ? 3 : 1;
  tn_landmarks found = {sort(arena, &s.values, all_models), sort(arena, &s.sizes, all_models)};
  tn_arena_destroy(scratch);
  return found;
}
