// Running regions: binding symbols, checking guards and types, and control flow.
//
// A node's results live in an arena of their own, which goes after their last use. A region
// borrows its arguments and hands back copies of its results.
#include <inttypes.h>
#include <string.h>

#include "base/random.h"
#include "base/values/element.h"
#include "ir/evaluate/evaluate.h"
#include "ir/evaluate/step.h"
#include "ir/graph/ragged.h"

typedef struct node_state {
  tn_arena *arena;
  const tn_node *last_user;  // NULL where the region's results need it.
} node_state;

typedef struct machine {
  const tn_graph *graph;
  const tn_evaluation *how;
  tn_arena *arena;
  tn_tensor *values;  // By id, as are the nodes.
  node_state *nodes;
  int64_t *symbols;  // By number, as is `bound`.
  bool *bound;
  TN_LIST(int64_t) trips;  // Of the enclosing loops, outermost first.
  uint64_t steps;
} machine;

static void run_region(machine *m, const tn_step *caller, const tn_region *region,
                       const tn_tensor *arguments, tn_tensor *results, tn_arena *arena);

static tn_dtype held_type(const machine *m, tn_dtype dtype) {
  if (m->how->widens_narrow_floats && tn_dtype_is(dtype, TN_NARROW_FLOAT)) return TN_F64;
  return m->how->in_float64 && dtype == TN_F32 ? TN_F64 : dtype;
}

// `x` itself, unless its type is held wider.
static tn_tensor hold(const machine *m, const tn_step *step, const tn_tensor *x, tn_arena *arena) {
  tn_tensor held = *x;
  held.dtype = held_type(m, x->dtype);
  if (held.dtype == x->dtype) return held;
  tn_step_allocate(step, &held, arena);
  tn_elements_cast(held.dtype, held.data, x->dtype, x->data, tn_tensor_count(x));
  return held;
}

static tn_tensor copy_tensor(const tn_tensor *x, tn_arena *arena) {
  tn_tensor copy = *x;
  copy.data = tn_arena_copy(arena, x->data, tn_bytes_of(x));
  return copy;
}

static tn_tensor shape_of(const tn_step *step, const tn_type *type) {
  tn_tensor tensor = {.dtype = type->dtype, .rank = type->rank};
  for (int axis = 0; axis < type->rank; axis++)
    tensor.shape[axis] = tn_step_dim(step, type->dims[axis], NULL);
  return tensor;
}

static void expect_types(const tn_step *step, const tn_value_list *values, const tn_tensor *given) {
  for (int k = 0; k < values->count; k++) {
    tn_tensor typed = shape_of(step, &values->items[k]->type);
    for (int axis = 0; axis < typed.rank; axis++)
      tn_step_expect(step, given[k].shape[axis], typed.shape[axis]);
  }
}

// ---- Symbols and guards

static void bind(machine *m, const tn_step *step, const tn_dim *symbol, int64_t value) {
  tn_range range = symbol->declared;
  int64_t limit = symbol->limit ? tn_step_dim(step, symbol->limit, NULL) : range.high;
  if (limit < range.high) range.high = limit;
  if (value < range.low || value > range.high)
    tn_step_fail(step, TN_INVALID, "'%s' is %" PRId64 ", outside %" PRId64 "..%" PRId64,
                 symbol->name, value, range.low, range.high);
  m->symbols[symbol->value] = value;
  m->bound[symbol->value] = true;
}

static void bind_to_extent(machine *m, const tn_step *step, const tn_dim *symbol,
                           const tn_value_list *values, const tn_tensor *given) {
  for (int k = 0; k < values->count; k++) {
    const tn_type *type = &values->items[k]->type;
    for (int axis = 0; axis < type->rank; axis++) {
      if (type->dims[axis] != symbol) continue;
      bind(m, step, symbol, given[k].shape[axis]);
      return;
    }
  }
}

static void unbind(machine *m, const tn_dim *const *symbols, int count) {
  for (int k = 0; k < count; k++) m->bound[symbols[k]->value] = false;
}

static bool is_marked(const tn_dim *symbol, const void *marks) {
  return ((const bool *)marks)[symbol->value];
}

static bool is_bound(const machine *m, const tn_dim *dim) {
  if (dim->last_symbol < 0) return true;
  return m->bound[dim->last_symbol] && tn_dim_all_variables(dim, is_marked, m->bound);
}

static _Noreturn void fail_guard(const machine *m, const tn_step *step, const tn_guard *guard) {
  if (m->how->refuse) m->how->refuse(m->how->user, guard);
  tn_text text = {.arena = m->arena};
  if (guard->origin)
    tn_text_printf(&text, "node '%s' (%s): ", guard->origin->name, guard->origin->op_type);
  const char **details = TN_NEW_ARRAY(m->arena, const char *, guard->details.count);
  for (int k = 0; k < guard->details.count; k++) {
    const tn_dim *dim = guard->details.items[k];
    details[k] = is_bound(m, dim)
                     ? tn_arena_format(m->arena, "%" PRId64, tn_step_dim(step, dim, NULL))
                     : tn_dim_string(dim);
  }
  tn_guard_message_print(&text, guard->message, details, guard->details.count);
  tn_raise(tn_arena_diag(m->arena), TN_INVALID, "%s", tn_text_string(&text));
}

// Checks those that have become checkable.
static void check_guards(const machine *m, const tn_step *step, const tn_region *region,
                         bool *checked) {
  for (int k = 0; k < region->guards.count; k++) {
    const tn_guard *guard = &region->guards.items[k];
    if (checked[k] || !is_bound(m, guard->condition)) continue;
    checked[k] = true;
    if (!tn_step_dim(step, guard->condition, NULL)) fail_guard(m, step, guard);
  }
}

// ---- Nodes

static void draw(const machine *m, const tn_step *step) {
  const tn_attributes *attributes = &step->node->attributes;
  uint64_t seed = attributes->seeded ? (uint64_t)attributes->seed : m->how->seed;
  uint64_t key =
      tn_random_mix(tn_random_mix(seed, m->how->call_number), (uint64_t)attributes->stream);
  for (int k = 0; k < m->trips.count; k++) key = tn_random_mix(key, (uint64_t)m->trips.items[k]);
  uint64_t *bits = step->result->data;
  for (int64_t i = 0, count = tn_tensor_count(step->result); i < count; i++)
    bits[i] = tn_random_mix(key, (uint64_t)i);
}

static int64_t scalar(const tn_tensor *x) {
  return tn_element_as_int(x->dtype, x->data, 0);
}

static void run_loop(machine *m, const tn_step *step, tn_arena *arena) {
  const tn_node *node = step->node;
  int carried = node->results.count;
  // The trip's number takes the place of `go`, before the carried and captured values.
  tn_tensor *arguments = tn_arena_copy(step->scratch, step->inputs + 1,
                                       (size_t)(node->inputs.count - 1) * sizeof(tn_tensor));
  tn_tensor *next = TN_NEW_ARRAY(step->scratch, tn_tensor, carried + 1);
  tn_arena *state = NULL;
  int64_t limit = scalar(&step->inputs[0]);
  bool go = scalar(&step->inputs[1]);
  for (int64_t trip = 0; go && trip < limit; trip++) {
    arguments[0] = (tn_tensor){.dtype = TN_I64, .data = &trip};
    tn_arena *next_state = tn_arena_child(step->scratch);
    TN_PUSH(m->arena, m->trips, trip);
    run_region(m, step, node->regions[0], arguments, next, next_state);
    m->trips.count--;
    tn_arena_destroy(state);
    state = next_state;
    go = scalar(&next[0]);
    for (int k = 1; k <= carried; k++) arguments[k] = next[k];
  }
  for (int k = 0; k < carried; k++) step->result[k] = copy_tensor(&arguments[k + 1], arena);
}

static int64_t length_of(const tn_step *step, int k, int64_t item) {
  return tn_element_as_int(TN_I64, step->inputs[k].data, item);
}

// Binds the symbols of the run that starts at `first`, and returns its end.
static int64_t bind_run(machine *m, const tn_step *step, int64_t first, int64_t *starts) {
  const tn_region *body = step->node->regions[0];
  int64_t end = step->inputs[0].shape[0];
  for (int64_t item = first; item < end; item++)
    for (int k = 0; k < tn_lengths_count(step->node); k++)
      if (length_of(step, k, item) != length_of(step, k, first)) end = item;
  bind(m, step, tn_run_symbol(body, TN_RUN_FIRST, 0), first);
  bind(m, step, tn_run_symbol(body, TN_RUN_COUNT, 0), end - first);
  for (int k = 0; k < tn_lengths_count(step->node); k++) {
    bind(m, step, tn_run_symbol(body, TN_RUN_LENGTH, k), length_of(step, k, first));
    bind(m, step, tn_run_symbol(body, TN_RUN_START, k), starts[k]);
    for (int64_t item = first; item < end; item++)
      if (__builtin_add_overflow(starts[k], length_of(step, k, item), &starts[k]))
        tn_step_fail(step, TN_INVALID, "the lengths' sum does not fit in 64 bits");
  }
  return end;
}

static void run_ragged(machine *m, const tn_step *step, tn_arena *arena) {
  const tn_region *body = step->node->regions[0];
  int lengths = tn_lengths_count(step->node);
  tn_tensor *whole = step->result;
  *whole = shape_of(step, &tn_node_result(step->node)->type);
  whole->dtype = held_type(m, whole->dtype);
  tn_step_allocate(step, whole, arena);
  int64_t *starts = TN_NEW_ARRAY(step->scratch, int64_t, lengths);
  size_t filled = 0;
  for (int64_t first = 0; first < step->inputs[0].shape[0] && filled <= tn_bytes_of(whole);) {
    first = bind_run(m, step, first, starts);
    tn_tensor piece = shape_of(step, &body->results.items[0]->type);
    if (!tn_tensor_count(&piece)) continue;
    run_region(m, step, body, step->inputs + lengths, &piece, step->scratch);
    size_t bytes = tn_bytes_of(&piece);
    if (filled + bytes <= tn_bytes_of(whole))
      memcpy((char *)whole->data + filled, piece.data, bytes);
    filled += bytes;
  }
  unbind(m, body->binds.items, body->binds.count);
  if (filled != tn_bytes_of(whole)) tn_step_fail(step, TN_INVALID, TN_RUNS_DO_NOT_FIT);
}

// For the nodes whose results come out of a region.
static void run_nested(machine *m, const tn_step *step, tn_arena *arena) {
  const tn_node *node = step->node;
  if (node->op == TN_OP_LOOP) {
    run_loop(m, step, arena);
  } else if (node->op == TN_OP_RAGGED) {
    run_ragged(m, step, arena);
  } else if (node->op == TN_OP_IF) {
    const tn_region *branch = node->regions[scalar(step->inputs) ? 0 : 1];
    run_region(m, step, branch, step->inputs + 1, step->result, arena);
  } else {
    run_region(m, step, node->regions[0], step->inputs, step->result, arena);
  }
  for (int k = 0; k < node->attributes.binds.count; k++)
    bind_to_extent(m, step, node->attributes.binds.items[k], &node->results, step->result);
  expect_types(step, &node->results, step->result);
}

static void run_step(machine *m, const tn_step *step, tn_arena *arena) {
  const tn_node *node = step->node;
  if (node->regions[0]) {
    run_nested(m, step, arena);
    return;
  }
  for (int k = 0; k < node->results.count; k++) {
    tn_tensor *result = &step->result[k];
    *result = shape_of(step, &node->results.items[k]->type);
    if (node->op == TN_OP_CONST) {
      result->data = (void *)node->attributes.data;
      *result = hold(m, step, result, arena);
      return;
    }
    result->dtype = held_type(m, result->dtype);
    tn_step_allocate(step, result, arena);
  }
  switch (node->op) {
    case TN_OP_RANDOM: draw(m, step); break;
    case TN_OP_BIND: bind(m, step, node->attributes.binds.items[0], scalar(step->inputs)); break;
    case TN_OP_BUILTIN:
      if (!m->how->call_builtin) tn_step_fail(step, TN_UNSUPPORTED, "builtins are not at hand");
      m->how->call_builtin(m->how->user, node->attributes.builtin, step->inputs, node->inputs.count,
                           step->result, node->results.count, tn_arena_diag(arena));
      break;
    case TN_OP_EXTERN: tn_step_extern(step, m->how); break;
    default: tn_step_compute(step);
  }
  if (m->how->latitude) tn_step_round(step, m->how->latitude, m->steps);
  m->steps += (uint64_t)node->results.count;
}

static void release_after(machine *m, const tn_node *maker, const tn_node *user) {
  if (!maker || m->nodes[maker->id].last_user != user) return;
  tn_arena_destroy(m->nodes[maker->id].arena);
  m->nodes[maker->id].arena = NULL;
}

static void run_node(machine *m, const tn_node *node, tn_arena *frame) {
  tn_arena *scratch = tn_arena_child(frame);
  tn_tensor *inputs = TN_NEW_ARRAY(scratch, tn_tensor, node->inputs.count);
  tn_tensor *results = TN_NEW_ARRAY(scratch, tn_tensor, node->results.count);
  for (int k = 0; k < node->inputs.count; k++) inputs[k] = m->values[tn_node_input(node, k)->id];
  m->nodes[node->id].arena = tn_arena_child(frame);
  run_step(m, &(tn_step){node, inputs, results, m->symbols, .scratch = scratch},
           m->nodes[node->id].arena);
  if (m->how->observe) m->how->observe(m->how->user, node, inputs, results);
  for (int k = 0; k < node->results.count; k++) m->values[node->results.items[k]->id] = results[k];
  tn_arena_destroy(scratch);
  for (int k = 0; k < node->inputs.count; k++) release_after(m, tn_node_input(node, k)->node, node);
  release_after(m, node, node);
}

// ---- Regions

static void note_user(machine *m, const tn_value_list *values, const tn_node *user) {
  for (int k = 0; k < values->count; k++)
    if (values->items[k]->node) m->nodes[values->items[k]->node->id].last_user = user;
}

static void find_last_users(machine *m, const tn_region *region) {
  for (int n = 0; n < region->nodes.count; n++) {
    const tn_node *node = region->nodes.items[n];
    m->nodes[node->id].last_user = node;
    note_user(m, &node->inputs, node);
  }
  note_user(m, &region->results, NULL);
}

static void check_input_extents(const machine *m, const tn_step *step, const tn_tensor *inputs) {
  for (int k = 0; k < m->graph->inputs.count; k++) {
    tn_tensor typed = shape_of(step, &m->graph->main->parameters.items[k]->type);
    for (int axis = 0; axis < typed.rank; axis++) {
      if (inputs[k].shape[axis] == typed.shape[axis]) continue;
      tn_step_fail(step, TN_INVALID, "input '%s': axis %d is %" PRId64 " but must be %" PRId64,
                   m->graph->inputs.items[k].name, axis, inputs[k].shape[axis], typed.shape[axis]);
    }
  }
}

static void run_region(machine *m, const tn_step *caller, const tn_region *region,
                       const tn_tensor *arguments, tn_tensor *results, tn_arena *arena) {
  tn_arena *frame = tn_arena_child(m->arena);
  bool *checked = TN_NEW_ARRAY(frame, bool, region->guards.count);
  for (int k = 0; k < region->binds.count; k++)
    if (!region->binds.items[k]->limit)
      bind_to_extent(m, caller, region->binds.items[k], &region->parameters, arguments);
  if (region == m->graph->main) check_input_extents(m, caller, arguments);
  check_guards(m, caller, region, checked);
  expect_types(caller, &region->parameters, arguments);
  for (int k = 0; k < region->parameters.count; k++)
    m->values[region->parameters.items[k]->id] = arguments[k];

  find_last_users(m, region);
  for (int n = 0; n < region->nodes.count; n++) {
    const tn_node *node = region->nodes.items[n];
    run_node(m, node, frame);
    if (node->attributes.binds.count) check_guards(m, caller, region, checked);
  }
  for (int k = 0; k < region->results.count; k++)
    results[k] = copy_tensor(&m->values[region->results.items[k]->id], arena);

  unbind(m, region->binds.items, region->binds.count);
  for (int n = 0; n < region->nodes.count; n++) {
    tn_dim_list binds = region->nodes.items[n]->attributes.binds;
    unbind(m, binds.items, binds.count);
  }
  tn_arena_destroy(frame);
}

void tn_evaluate(const tn_graph *graph, const tn_evaluation *how, const tn_tensor *inputs,
                 tn_tensor *outputs, tn_arena *arena) {
  machine m = {.graph = graph, .how = how, .arena = tn_arena_child(arena)};
  int symbol_count = tn_dims_symbols(graph->dims).count;
  m.values = TN_NEW_ARRAY(m.arena, tn_tensor, graph->value_count);
  m.nodes = TN_NEW_ARRAY(m.arena, node_state, graph->node_count);
  m.symbols = TN_NEW_ARRAY(m.arena, int64_t, symbol_count);
  m.bound = TN_NEW_ARRAY(m.arena, bool, symbol_count);

  tn_step entry = {.symbols = m.symbols, .scratch = m.arena};
  tn_tensor *arguments = TN_NEW_ARRAY(m.arena, tn_tensor, graph->inputs.count);
  for (int k = 0; k < graph->inputs.count; k++) {
    const tn_type *type = &graph->main->parameters.items[k]->type;
    if (inputs[k].dtype != type->dtype || inputs[k].rank != type->rank)
      tn_step_fail(&entry, TN_INVALID, "input '%s' is %s of rank %d but must be %s of rank %d",
                   graph->inputs.items[k].name, tn_dtype_long_name(inputs[k].dtype), inputs[k].rank,
                   tn_dtype_long_name(type->dtype), type->rank);
    arguments[k] = hold(&m, &entry, &inputs[k], m.arena);
  }
  run_region(&m, &entry, graph->main, arguments, outputs, arena);
  tn_arena_destroy(m.arena);
}
