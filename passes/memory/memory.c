// Placing values in the workspace, at offsets that suit every shape.
//
// Buffers are first packed at nominal sizes, each into the lowest gap that is free while it lives.
// A few sequences are tried, and of the tightest only the order is kept: which of two buffers that
// live together lies below. An offset is then the highest end of the buffers below, as an
// expression. Other sizes may make the packing looser, but never wrong.
#include <stdlib.h>
#include <string.h>

#include "ir/graph/memory_plan.h"
#include "passes/memory/placement.h"

enum {
  LINE = 64,     // The unit of sizes and offsets.
  PERIOD = 64,   // Nodes; the grain at which packed buffers are indexed by time.
  CROWD = 2048,  // With more neighbours, a buffer goes on top, so that time stays near linear.
};

typedef struct buffer buffer;
typedef TN_LIST(buffer *) buffer_list;

struct buffer {
  const tn_value *value;
  int first, last;  // The positions of its node and of its last reader.
  const tn_dim *lines;
  int64_t nominal_lines, nominal_start;
  int64_t pressure;   // The most nominal lines that are live at once in its time.
  buffer_list below;  // Those right below it at some time; the rest follow by transitivity.
  bool is_covered;    // Whether it is below another.
  const tn_dim *end;
};

typedef struct period {
  buffer_list packed;
  int64_t top;
} period;

typedef struct planner {
  tn_region *region;
  tn_dims *dims;
  tn_arena *scratch;
  tn_map buffers;    // From a value's id.
  int64_t *nominal;  // By symbol.
  buffer_list neighbours;
} planner;

// ---- Lifetimes

static int64_t clamp(int64_t value, int64_t low, int64_t high) {
  if (value < low) return low;
  return value > high ? high : value;
}

static int64_t *nominal_values(const planner *p) {
  tn_dim_list symbols = tn_dims_symbols(p->dims);
  int64_t *values = TN_NEW_ARRAY(p->scratch, int64_t, symbols.count);
  for (int k = 0; k < symbols.count; k++) {
    tn_range range = symbols.items[k]->declared;
    values[k] = clamp(TN_NOMINAL_EXTENT, range.low, range.high);
    if (symbols.items[k]->limit) tn_dim_evaluate(symbols.items[k]->limit, values, NULL, &values[k]);
  }
  return values;
}

static buffer *add_buffer(planner *p, const tn_value *value, int position) {
  buffer *b = TN_NEW(p->scratch, buffer);
  *b = (buffer){.value = value, .first = position, .last = position};
  const tn_dim *bytes = tn_type_bytes(p->dims, &value->type);
  int64_t skew = tn_placement_of(value).skew * tn_dtype_size(value->type.dtype);
  if (skew) bytes = tn_dim_add(bytes, tn_dim_scale(value->type.dims[0], skew));
  b->lines = tn_dim_ceil_div(bytes, tn_dim_constant(p->dims, LINE));
  if (!tn_dim_evaluate(b->lines, p->nominal, NULL, &b->nominal_lines))
    b->nominal_lines = TN_MAX_EXTENT;
  b->nominal_lines = clamp(b->nominal_lines, 1, TN_MAX_EXTENT);
  *tn_map_place(&p->buffers, &value->id, sizeof value->id) = b;
  return b;
}

static bool writes_workspace(const tn_node *node) {
  return node->op != TN_OP_CONST && !tn_is_alias(node) && node->op != TN_OP_IF &&
         node->op != TN_OP_LOOP;
}

static const tn_value *workspace_of(planner *p, const tn_node *ragged) {
  tn_graph *graph = p->region->graph;
  tn_memory_plan *inner = ragged->regions[0]->memory;
  const tn_dim *bytes =
      inner->stages.count ? inner->stages.items[0].bytes : tn_dim_constant(p->dims, 0);
  tn_value workspace = {
      {TN_U8, 1, {tn_dim_at_limits(bytes)}}, graph->value_count++, .region = p->region};
  return inner->workspace = tn_arena_copy(graph->arena, &workspace, sizeof workspace);
}

// Every buffer of the region, in the order of its nodes.
static buffer_list find_buffers(planner *p) {
  const tn_region *region = p->region;
  tn_map results = {.arena = p->scratch};
  for (int k = 0; k < region->results.count; k++) {
    int id = tn_memory_owner(region->results.items[k])->id;
    *tn_map_place(&results, &id, sizeof id) = p;
  }

  buffer_list all = {0};
  for (int position = 0; position < region->nodes.count; position++) {
    const tn_node *node = region->nodes.items[position];
    for (int k = 0; k < node->inputs.count; k++) {
      int id = tn_placement_of(tn_memory_owner(tn_node_input(node, k))).whole->id;
      buffer *read = tn_map_get(&p->buffers, &id, sizeof id);
      if (read) read->last = position;
    }
    for (int k = 0; writes_workspace(node) && k < node->results.count; k++) {
      if (node->results.items[k]->overwrites) continue;
      const tn_value *value = tn_placement_of(node->results.items[k]).whole;
      buffer *begun = tn_map_get(&p->buffers, &value->id, sizeof value->id);
      if (begun) begun->last = position;
      if (!begun && !tn_map_get(&results, &value->id, sizeof value->id))
        TN_PUSH(p->scratch, all, add_buffer(p, value, position));
    }
    if (node->op == TN_OP_RAGGED)
      TN_PUSH(p->scratch, all, add_buffer(p, workspace_of(p, node), position));
  }
  return all;
}

static const tn_dim **count_live_bytes(const planner *p, buffer_list buffers) {
  int count = p->region->nodes.count;
  const tn_dim **live = TN_NEW_ARRAY(p->region->graph->arena, const tn_dim *, count + 1);
  for (int n = 0; n <= count; n++) live[n] = tn_dim_constant(p->dims, 0);
  for (int k = 0; k < buffers.count; k++) {  // The changes first, and then their running sum.
    const buffer *b = buffers.items[k];
    const tn_dim *bytes = tn_type_bytes(p->dims, &b->value->type);
    live[b->first] = tn_dim_add(live[b->first], bytes);
    live[b->last + 1] = tn_dim_sub(live[b->last + 1], bytes);
  }
  for (int n = 1; n < count; n++) live[n] = tn_dim_add(live[n], live[n - 1]);
  return live;
}

// ---- Packing at nominal sizes

static int compare(int64_t a, int64_t b) {
  return (a > b) - (a < b);
}

static int largest_first(const void *left, const void *right) {
  const buffer *a = *(buffer *const *)left, *b = *(buffer *const *)right;
  int order = compare(b->nominal_lines, a->nominal_lines);
  return order ? order : compare(a->value->id, b->value->id);
}

static int largest_and_latest_first(const void *left, const void *right) {
  const buffer *a = *(buffer *const *)left, *b = *(buffer *const *)right;
  return a->nominal_lines == b->nominal_lines ? largest_first(right, left)
                                              : largest_first(left, right);
}

static int most_pressed_first(const void *left, const void *right) {
  int order = compare((*(buffer *const *)right)->pressure, (*(buffer *const *)left)->pressure);
  return order ? order : largest_first(left, right);
}

static int longest_lived_first(const void *left, const void *right) {
  const buffer *a = *(buffer *const *)left, *b = *(buffer *const *)right;
  int order = compare(b->last - b->first, a->last - a->first);
  return order ? order : largest_first(left, right);
}

static int lowest_first(const void *left, const void *right) {
  const buffer *a = *(buffer *const *)left, *b = *(buffer *const *)right;
  int order = compare(a->nominal_start, b->nominal_start);
  return order ? order : compare(a->value->id, b->value->id);
}

static void sort(buffer_list list, int (*order)(const void *, const void *)) {
  if (list.count) qsort((void *)list.items, (size_t)list.count, sizeof *list.items, order);
}

static buffer_list sorted(planner *p, buffer_list list, int (*order)(const void *, const void *)) {
  size_t size = (size_t)list.count * sizeof *list.items;
  list.items = (buffer **)tn_arena_copy(p->scratch, (const void *)list.items, size);
  sort(list, order);
  return list;
}

// `periods` are the `count` in which `b` lives.
static int64_t lowest_gap(planner *p, const buffer *b, const period *periods, int count) {
  int64_t crowd = 0, top = 0;
  for (int k = 0; k < count; k++) {
    crowd += periods[k].packed.count;
    if (periods[k].top > top) top = periods[k].top;
  }
  if (crowd > CROWD) return top;

  p->neighbours.count = 0;
  for (int k = 0; k < count; k++) {
    for (int j = 0; j < periods[k].packed.count; j++) {
      buffer *other = periods[k].packed.items[j];
      if (other->first <= b->last && b->first <= other->last)
        TN_PUSH(p->scratch, p->neighbours, other);
    }
  }
  sort(p->neighbours, lowest_first);
  int64_t start = 0;
  for (int k = 0; k < p->neighbours.count; k++) {
    const buffer *other = p->neighbours.items[k];
    if (start + b->nominal_lines <= other->nominal_start) break;
    int64_t end = other->nominal_start + other->nominal_lines;
    if (end > start) start = end;
  }
  return start;
}

// Returns the height. No buffer of the stage is born after `last`, so nothing later can conflict.
static int64_t pack(planner *p, buffer_list stage, int (*sequence)(const void *, const void *)) {
  int64_t height = 0;
  int first = stage.items[0]->first, last = stage.items[stage.count - 1]->first;
  period *periods = TN_NEW_ARRAY(p->scratch, period, ((last - first) / PERIOD) + 1);
  buffer_list queue = sorted(p, stage, sequence);
  for (int k = 0; k < queue.count; k++) {
    buffer *b = queue.items[k];
    int from = (b->first - first) / PERIOD;
    int to = ((b->last < last ? b->last : last) - first) / PERIOD;
    b->nominal_start = lowest_gap(p, b, periods + from, to - from + 1);
    for (period *during = periods + from; during <= periods + to; during++) {
      TN_PUSH(p->scratch, during->packed, b);
      int64_t end = b->nominal_start + b->nominal_lines;
      if (end > during->top) during->top = end;
      if (end > height) height = end;
    }
  }
  return height;
}

// Returns the highest, which no packing can go below. Only a buffer's first period is looked at.
static int64_t measure_pressure(planner *p, buffer_list stage) {
  int first = stage.items[0]->first, count = stage.items[stage.count - 1]->first - first + 1;
  int64_t *live = TN_NEW_ARRAY(p->scratch, int64_t, count), highest = 0;
  for (int k = 0; k < stage.count; k++) {
    const buffer *b = stage.items[k];
    live[b->first - first] += b->nominal_lines;
    if (b->last - first + 1 < count) live[b->last - first + 1] -= b->nominal_lines;
  }
  for (int n = 1; n < count; n++) live[n] += live[n - 1];
  for (int k = 0; k < stage.count; k++) {
    buffer *b = stage.items[k];
    for (int n = b->first; n <= b->last && n < b->first + PERIOD && n - first < count; n++)
      if (live[n - first] > b->pressure) b->pressure = live[n - first];
    if (b->pressure > highest) highest = b->pressure;
  }
  return highest;
}

static void pack_tightly(planner *p, buffer_list stage) {
  static int (*const sequences[])(const void *, const void *) = {
      largest_first, largest_and_latest_first, most_pressed_first, longest_lived_first};
  int64_t least_possible = measure_pressure(p, stage), least = INT64_MAX;
  int best = 0;
  for (int k = 0; k < TN_COUNT_OF(sequences); k++) {
    int64_t height = pack(p, stage, sequences[k]);
    if (height == least_possible) return;
    if (height < least) best = k, least = height;
  }
  pack(p, stage, sequences[best]);
}

// ---- From the packing to an order, and from the order to expressions

static void put_above(planner *p, buffer *upper, buffer *lower) {
  TN_PUSH(p->scratch, upper->below, lower);
  lower->is_covered = true;
}

// Sweeps through time with the live buffers from low to high, and ties each new one to the two
// beside it.
static void order_as_packed(planner *p, buffer_list stage) {
  buffer **live = TN_NEW_ARRAY(p->scratch, buffer *, stage.count);
  int count = 0;
  for (int k = 0; k < stage.count; k++) {
    buffer *b = stage.items[k];
    int kept = 0, place = 0;
    for (int j = 0; j < count; j++) {
      if (live[j]->last < b->first) continue;
      place += live[j]->nominal_start < b->nominal_start;
      live[kept++] = live[j];
    }
    if (place > 0) put_above(p, b, live[place - 1]);
    if (place < kept) put_above(p, live[place], b);
    memmove((void *)(live + place + 1), (void *)(live + place),
            (size_t)(kept - place) * sizeof *live);
    live[place] = b;
    count = kept + 1;
  }
}

static void order_without_reuse(planner *p, buffer_list stage) {
  for (int k = 1; k < stage.count; k++) {
    stage.items[k]->nominal_start = k;
    put_above(p, stage.items[k], stage.items[k - 1]);
  }
}

// Layers repeat, so most ends are the same few expressions.
static const tn_dim *highest_end(planner *p, buffer_list buffers) {
  if (buffers.count == 0) return tn_dim_constant(p->dims, 0);
  const tn_dim *highest = buffers.items[0]->end;
  tn_map seen = {.arena = p->scratch};
  for (int k = 1; k < buffers.count; k++) {
    const tn_dim *end = buffers.items[k]->end;
    if (end == buffers.items[0]->end) continue;
    void **place = tn_map_place(&seen, &end->id, sizeof end->id);
    if (!*place) highest = tn_dim_max(highest, end);
    *place = p;
  }
  return highest;
}

// Records the offsets, and returns the stage's size in bytes.
static const tn_dim *place_stage(planner *p, buffer_list stage) {
  buffer_list upward = sorted(p, stage, lowest_first);
  buffer_list uncovered = {0};
  for (int k = 0; k < upward.count; k++) {
    buffer *b = upward.items[k];
    const tn_dim *start = highest_end(p, b->below);
    b->end = tn_dim_add(start, b->lines);
    *tn_map_place(&p->region->memory->offsets, &b->value->id, sizeof b->value->id) =
        (void *)tn_dim_scale(start, LINE);
    if (!b->is_covered) TN_PUSH(p->scratch, uncovered, b);
  }
  return tn_dim_scale(highest_end(p, uncovered), LINE);
}

static bool is_absent(const tn_dim *symbol, const void *symbols) {
  return !tn_map_get(symbols, &symbol->id, sizeof symbol->id);
}

// The first of `rest`, and those after it for as long as their sizes are known by then.
static buffer_list take_stage(planner *p, buffer_list *rest) {
  tn_map bound_since = {.arena = p->scratch};
  buffer_list stage = {.items = rest->items, .count = 1};
  for (int position = rest->items[0]->first; stage.count < rest->count; stage.count++) {
    const buffer *next = rest->items[stage.count];
    for (; position < next->first; position++) {
      tn_dim_list binds = p->region->nodes.items[position]->attributes.binds;
      for (int k = 0; k < binds.count; k++)
        *tn_map_place(&bound_since, &binds.items[k]->id, sizeof binds.items[k]->id) = p;
    }
    if (!tn_dim_all_variables(next->lines, is_absent, &bound_since)) break;
  }
  // A node's results share a stage.
  while (stage.count < rest->count &&
         stage.items[stage.count - 1]->first == rest->items[stage.count]->first)
    stage.count--;
  rest->items += stage.count;
  rest->count -= stage.count;
  return stage;
}

void tn_pass_plan_memory(tn_pass_context *context, tn_region *region) {
  tn_graph *graph = region->graph;
  region->memory = TN_NEW(graph->arena, tn_memory_plan);
  region->memory->offsets.arena = region->memory->placements.arena = graph->arena;
  if (context->level >= 2 && !context->keeps_values_dense) tn_place_in_wholes(context, region);

  planner p = {.region = region, .dims = graph->dims, .scratch = tn_arena_child(graph->arena)};
  p.buffers.arena = p.scratch;
  p.nominal = nominal_values(&p);
  buffer_list rest = find_buffers(&p);
  region->memory->live_bytes = count_live_bytes(&p, rest);
  bool reuse = context->level >= 1 && rest.count > 1 && tn_may_rewrite(context, "reuse-buffers");
  while (rest.count) {
    buffer_list stage = take_stage(&p, &rest);
    if (reuse) {
      pack_tightly(&p, stage);
      order_as_packed(&p, stage);
    } else {
      order_without_reuse(&p, stage);
    }
    tn_stage placed = {.first_node = stage.items[0]->first, .bytes = place_stage(&p, stage)};
    TN_PUSH(graph->arena, region->memory->stages, placed);
  }
  tn_arena_destroy(p.scratch);
}
