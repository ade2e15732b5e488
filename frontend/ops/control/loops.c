// Loop and Scan. If has only its row here, because it steers the walk: see import/branches.c.
#include "frontend/import/scope.h"
#include "ir/graph/build/iterate.h"

static tn_value **inputs_from(tn_builder *b, tn_onnx_node *node, int first) {
  int count = node->input_count > first ? node->input_count - first : 0;
  tn_value **inputs = TN_NEW_ARRAY(b->graph->arena, tn_value *, count);
  for (int k = 0; k < count; k++) inputs[k] = tn_input(node, first + k);
  return inputs;
}

static tn_value *tensor_of(tn_builder *b, const tn_bundle *output) {
  if (!tn_is_tensor(output))
    tn_refuse(b, "its body gives %s in place of a tensor", tn_form_string(b, &output->form));
  return output->data;
}

// Returns how many outputs the body gives the node, which are those from `first` on.
static int count_outputs(tn_onnx_node *node, const TnPb__Graph *body, int first, int carried) {
  int least = first + (carried > node->output_count ? carried : node->output_count);
  if (body->n_output < (size_t)least)
    tn_refuse(node->scope->builder, "its body has %zu outputs, but must have %d", body->n_output,
              least);
  return (int)body->n_output - first;
}

static void stack_outputs(tn_trip *trip, const tn_bundle *const *outputs, int count) {
  for (int k = 0; k < count; k++) tn_trip_stack(trip, tensor_of(trip->builder, outputs[k]));
}

// ---- Loop. What is known of a carried sequence or optional is found by trial, as extents are.

typedef struct carried {
  tn_form form;
  int first_part;
  bool ends_present;  // Whether the body gives a value that is no optional.
} carried;

typedef struct loop {
  tn_onnx_node *node;
  const TnPb__Graph *body;
  carried *carried;
  int carried_count;
  int output_count;
  int symbol_count;  // From before the loop.
  tn_value *limit, *go;
  const tn_bundle **initial;
  const tn_bundle **peeled;  // The body's outputs, once the first trip is built before the loop.
  bool must_peel;
} loop;

// Some exporters declare the trip's number and the condition as vectors of one element.
static tn_value *as_declared(tn_builder *b, tn_value *scalar, const TnPb__Graph *body, size_t k) {
  const TnPb__Type *type = k < body->n_input ? body->input[k]->type : NULL;
  const TnPb__TensorType *tensor = type ? type->tensor_type : NULL;
  return tensor && tensor->shape && tensor->shape->n_dim == 1 ? tn_unsqueeze(b, scalar, 1) : scalar;
}

// Returns whether a form had to be widened.
static bool cover(tn_builder *b, const loop *l, const tn_bundle *const *next) {
  bool widened = false;
  for (int k = 0; k < l->carried_count; k++) {
    widened |= tn_form_join(b, &l->carried[k].form, &next[k]->form, l->symbol_count);
    l->carried[k].ends_present = !next[k]->form.is_optional;
  }
  return widened;
}

static const tn_bundle **import_body(tn_builder *b, const loop *l, tn_value *number,
                                     const tn_bundle *const *values) {
  const tn_bundle **inputs = TN_NEW_ARRAY(b->graph->arena, const tn_bundle *, 2 + l->carried_count);
  inputs[0] = tn_tensor_bundle(b, as_declared(b, number, l->body, 0));
  inputs[1] = tn_tensor_bundle(b, as_declared(b, tn_scalar_int(b, TN_BOOL, 1), l->body, 1));
  for (int k = 0; k < l->carried_count; k++) inputs[2 + k] = values[k];
  return tn_import_subgraph(l->node, b, l->body, inputs, 2 + l->carried_count);
}

static bool changes_rank(const loop *l, const tn_bundle *const *next) {
  for (int k = 0; k < l->carried_count; k++)
    if (tn_is_tensor(l->initial[k]) && tn_is_tensor(next[k]) &&
        l->initial[k]->data->type.rank != next[k]->data->type.rank)
      return true;
  return false;
}

static void loop_trip(tn_trip *trip, void *state) {
  loop *l = state;
  tn_builder *b = trip->builder;
  const tn_bundle **values = TN_NEW_ARRAY(b->graph->arena, const tn_bundle *, l->carried_count);
  for (int k = 0; k < l->carried_count; k++)
    values[k] = tn_bundle_rebuild(b, &l->carried[k].form, trip->carried + l->carried[k].first_part);
  tn_value *number = l->peeled ? tn_plus(b, trip->number, 1) : trip->number;
  const tn_bundle **outputs = import_body(b, l, number, values);
  l->must_peel = !l->peeled && changes_rank(l, outputs + 1);
  trip->is_abandoned = l->must_peel || cover(b, l, outputs + 1);
  if (trip->is_abandoned) return;

  // The specification ignores this where the node has no condition, but ONNX Script writes a for
  // loop with a break that way.
  trip->go = tensor_of(b, outputs[0]);
  for (int k = 0; k < l->carried_count; k++) {
    tn_parts parts = tn_bundle_flatten(b, outputs[1 + k], &l->carried[k].form);
    for (int part = 0; part < parts.count; part++)
      trip->carried[l->carried[k].first_part + part] = parts.items[part];
  }
  stack_outputs(trip, outputs + 1 + l->carried_count, l->output_count - l->carried_count);
}

static void start_from(tn_builder *b, loop *l, const tn_bundle **values) {
  l->initial = values;
  l->symbol_count = tn_dims_symbols(b->graph->dims).count;
  for (int k = 0; k < l->carried_count; k++) l->carried[k].form = values[k]->form;
}

// Without a trip the ranks stay as they were, but nothing tells those of the scan outputs.
static bool allows_trip(tn_builder *b, const loop *l, tn_value *allows, const char *what) {
  const tn_dim *condition = tn_dim_eq(tn_elements_as_dims(b, allows).items[0], tn_extent(b, 1));
  bool could_skip = l->node->output_count <= l->carried_count;
  if (could_skip && tn_dim_holds(condition) != TN_YES && !tn_may_assume(b, condition, TN_LIKELY))
    return tn_decide(b, condition, false, what);
  int guards = b->region->guards.count;
  tn_require(b, condition,
             "its first trip changes the rank of a carried value, so it must make that trip");
  if (could_skip) tn_assume_guards_from(b, guards);
  return true;
}

// A sum that starts as a scalar 0 gets its rank from the first trip, so that one is built apart.
// Returns false where the loop makes none.
static bool peel_first_trip(tn_builder *b, loop *l) {
  tn_value *zero = tn_scalar_int(b, TN_I64, 0);
  if (l->go && !allows_trip(b, l, tn_as_scalar(b, l->go, TN_BOOL, "condition"),
                            "whether the condition holds at first"))
    return false;
  if (l->limit) {
    tn_value *limit = tn_as_scalar(b, l->limit, TN_I64, "trip count");
    if (!allows_trip(b, l, tn_lt(b, zero, limit), "whether it makes a trip")) return false;
    l->limit = tn_plus(b, limit, -1);
  }
  l->peeled = import_body(b, l, zero, l->initial);
  l->go = tensor_of(b, l->peeled[0]);
  start_from(b, l, l->peeled + 1);
  return true;
}

static tn_value *prepend(tn_builder *b, tn_value *first, tn_value *stack) {
  first = tn_unsqueeze(b, first, 1);
  if (first->type.rank != stack->type.rank) tn_refuse(b, "a scan output must keep its rank");
  // An empty stack may not know its other extents.
  tn_type shape = tn_type_of(first);
  shape.dims[0] = tn_size(stack, 0);
  for (int axis = 1; axis < shape.rank; axis++)
    tn_require(b,
               tn_dim_or(tn_dim_eq(shape.dims[0], tn_extent(b, 0)),
                         tn_dim_eq(shape.dims[axis], tn_size(stack, axis))),
               "a scan output must keep its shape");
  return tn_concat(b, (tn_value *[]){first, tn_reshape(b, stack, &shape)}, 2, 0);
}

// Sets the node's outputs, unless the forms prove too narrow or the first trip must be peeled.
static bool try_loop(tn_builder *b, loop *l) {
  tn_onnx_node *node = l->node;
  tn_value_list initial = {0};
  for (int k = 0; k < l->carried_count; k++) {
    l->carried[k].first_part = initial.count;
    tn_parts parts = tn_bundle_flatten(b, l->initial[k], &l->carried[k].form);
    for (int part = 0; part < parts.count; part++)
      TN_PUSH(b->graph->arena, initial, parts.items[part]);
  }
  tn_value **results = tn_iterate(b, &(tn_iteration){.limit = l->limit,
                                                     .go = l->go,
                                                     .carried = initial.items,
                                                     .carried_count = initial.count,
                                                     .body = loop_trip,
                                                     .state = l});
  if (!results) return false;
  for (int k = 0; k < l->carried_count; k++) {
    if (!tn_wants_output(node, k)) continue;
    const carried *c = &l->carried[k];
    const tn_bundle *last = tn_bundle_rebuild(b, &c->form, results + c->first_part);
    tn_set_bundle_output(node, k, c->ends_present ? tn_optional_value(b, last) : last);
  }
  for (int k = l->carried_count; k < node->output_count; k++) {
    tn_value *stack = results[initial.count + k - l->carried_count];
    tn_set_output(node, k, l->peeled ? prepend(b, tensor_of(b, l->peeled[1 + k]), stack) : stack);
  }
  return true;
}

static tn_value *import_loop(tn_builder *b, tn_onnx_node *node) {
  loop l = {node, .body = tn_graph_attribute(node, "body")};
  l.carried_count = node->input_count > 2 ? node->input_count - 2 : 0;
  l.output_count = count_outputs(node, l.body, 1, l.carried_count);
  l.limit = tn_optional_input(node, 0);
  l.go = tn_optional_input(node, 1);
  l.carried = TN_NEW_ARRAY(b->graph->arena, carried, l.carried_count);
  const tn_bundle **initial = TN_NEW_ARRAY(b->graph->arena, const tn_bundle *, l.carried_count);
  for (int k = 0; k < l.carried_count; k++) initial[k] = tn_bundle_input(node, 2 + k);
  start_from(b, &l, initial);
  while (!try_loop(b, &l)) {
    if (!l.must_peel || peel_first_trip(b, &l)) continue;
    for (int k = 0; k < l.carried_count; k++) tn_set_bundle_output(node, k, initial[k]);
    break;
  }
  return NULL;
}

// ---- Scan

typedef struct scan {
  tn_onnx_node *node;
  const TnPb__Graph *body;
  tn_value **inputs;  // The states, then those that are scanned along their axis 0.
  int state_count;
  int scanned_count;
  int output_count;
  const int64_t *backwards;  // For each scanned input.
  const tn_dim *length;
} scan;

// An attribute with `count` entries, which are zeros where it is absent.
static const int64_t *entries_of(tn_onnx_node *node, const char *name, int count) {
  tn_builder *b = node->scope->builder;
  tn_ints given = tn_ints_attribute(node, name);
  if (given.count == 0) return TN_NEW_ARRAY(b->graph->arena, int64_t, count);
  if (given.count != count)
    tn_refuse(b, "attribute '%s' has %d entries, but must have %d", name, given.count, count);
  return given.items;
}

static const int64_t *directions_of(tn_onnx_node *node, const char *name, int count) {
  const int64_t *directions = entries_of(node, name, count);
  for (int k = 0; k < count; k++)
    if (directions[k] != 0 && directions[k] != 1)
      tn_refuse(node->scope->builder, "attribute '%s' must hold only 0 and 1", name);
  return directions;
}

static scan read_scan(tn_builder *b, tn_onnx_node *node, int first_input, const char *directions) {
  tn_need_attribute(node, "num_scan_inputs");
  int64_t scanned = tn_int_attribute(node, "num_scan_inputs", 0);
  int count = node->input_count - first_input;
  if (scanned < 1 || scanned > count)
    tn_refuse(b, "attribute 'num_scan_inputs' must be from 1 to %d", count);
  scan s = {node, tn_graph_attribute(node, "body"), inputs_from(b, node, first_input),
            .state_count = count - (int)scanned, .scanned_count = (int)scanned};
  s.output_count = count_outputs(node, s.body, 0, s.state_count);
  s.backwards = directions_of(node, directions, s.scanned_count);
  return s;
}

// The extent along `axis` that `count` values must share.
static const tn_dim *shared_extent(tn_builder *b, tn_value *const *values, int count, int axis) {
  for (int k = 0; k < count; k++) {
    tn_axis(b, axis, values[k]->type.rank);
    const tn_dim *first = tn_size(values[0], axis);
    tn_require(b, tn_dim_eq(tn_size(values[k], axis), first),
               "its inputs differ in length: {} and {}", first, tn_size(values[k], axis));
  }
  return tn_size(values[0], axis);
}

static void scan_trip(tn_trip *trip, void *state) {
  const scan *s = state;
  tn_builder *b = trip->builder;
  int count = s->state_count + s->scanned_count;
  const tn_dim *forward = tn_trip_index(trip);
  const tn_dim *backward = tn_dim_sub(tn_dim_offset(s->length, -1), forward);
  const tn_bundle **inputs = TN_NEW_ARRAY(b->graph->arena, const tn_bundle *, count);
  for (int k = 0; k < s->state_count; k++) inputs[k] = tn_tensor_bundle(b, trip->carried[k]);
  for (int k = s->state_count; k < count; k++) {
    const tn_dim *position = s->backwards[k - s->state_count] ? backward : forward;
    inputs[k] = tn_tensor_bundle(b, tn_pick(b, s->inputs[k], 0, position));
  }
  const tn_bundle **outputs = tn_import_subgraph(s->node, b, s->body, inputs, count);
  for (int k = 0; k < s->state_count; k++) trip->carried[k] = tensor_of(b, outputs[k]);
  stack_outputs(trip, outputs + s->state_count, s->output_count - s->state_count);
}

static tn_value *set_outputs(tn_onnx_node *node, tn_value *const *values) {
  for (int k = 0; k < node->output_count; k++) tn_set_output(node, k, values[k]);
  return NULL;
}

static tn_value **run_scan(tn_builder *b, scan *s) {
  return tn_iterate(b, &(tn_iteration){.limit = tn_dim_scalar(b, s->length),
                                       .carried = s->inputs,
                                       .carried_count = s->state_count,
                                       .body = scan_trip,
                                       .state = s});
}

static tn_value *import_scan(tn_builder *b, tn_onnx_node *node) {
  scan s = read_scan(b, node, 0, "scan_input_directions");
  tn_value **scanned = s.inputs + s.state_count;
  const int64_t *axes = entries_of(node, "scan_input_axes", s.scanned_count);
  for (int k = 0; k < s.scanned_count; k++)
    scanned[k] = tn_move_axis(b, scanned[k], tn_axis(b, axes[k], scanned[k]->type.rank), 0);
  s.length = shared_extent(b, scanned, s.scanned_count, 0);

  tn_value **results = run_scan(b, &s);
  tn_value **stacks = results + s.state_count;
  int stack_count = s.output_count - s.state_count;
  const int64_t *prepends = directions_of(node, "scan_output_directions", stack_count);
  axes = entries_of(node, "scan_output_axes", stack_count);
  for (int k = 0; k < stack_count; k++) {
    if (prepends[k]) stacks[k] = tn_reverse(b, stacks[k], 0);
    stacks[k] = tn_move_axis(b, stacks[k], 0, tn_axis(b, axes[k], stacks[k]->type.rank));
  }
  return set_outputs(node, results);
}

// ---- Scan of opset 8: one scan for each member of a batch, each with a length of its own

static tn_value *pad_with_zeros(tn_builder *b, tn_value *stack, const tn_dim *length) {
  tn_type shape = tn_type_of(stack);
  shape.dims[0] = tn_dim_simplify(length);
  return tn_cut_or_extend(b, stack, &shape, 0);
}

static void batch_trip(tn_trip *trip, void *state) {
  const scan *batch = state;
  tn_builder *b = trip->builder;
  const tn_dim *index = tn_trip_index(trip);
  scan s = *batch;
  s.inputs = TN_NEW_ARRAY(b->graph->arena, tn_value *, s.state_count + s.scanned_count);
  for (int k = 0; k < s.state_count + s.scanned_count; k++)
    s.inputs[k] = tn_pick(b, batch->inputs[k], 0, index);
  tn_value *lengths = tn_optional_input(s.node, 0);
  if (lengths) {
    const tn_dim *given = tn_elements_as_dims(b, tn_pick(b, lengths, 0, index)).items[0];
    s.length = tn_bounded(b, given, 0, TN_MAX_EXTENT, "a sequence length");
    tn_require(b, tn_dim_le(s.length, batch->length),
               "a sequence length is {}, but the inputs have {} steps", s.length, batch->length);
  }
  tn_value **results = run_scan(b, &s);
  for (int k = 0; k < s.output_count; k++) {
    bool pads = lengths && k >= s.state_count;
    tn_trip_stack(trip, pads ? pad_with_zeros(b, results[k], batch->length) : results[k]);
  }
}

static tn_value *import_batched_scan(tn_builder *b, tn_onnx_node *node) {
  scan s = read_scan(b, node, 1, "directions");
  const tn_dim *batch = shared_extent(b, s.inputs, s.state_count + s.scanned_count, 0);
  s.length = shared_extent(b, s.inputs + s.state_count, s.scanned_count, 1);
  if (tn_has_input(node, 0))
    tn_require_size(b, tn_ranked_input(node, 0, 1, 1), 0, batch, "sequence_lens");
  tn_iteration members = {.limit = tn_dim_scalar(b, batch), .body = batch_trip, .state = &s};
  return set_outputs(node, tn_iterate(b, &members));
}

const tn_onnx_op tn_onnx_loops[] = {
    {"If", .since = 1, .inputs = {1, 1}, .attributes = "then_branch else_branch",
     .note = "Where the rank of an output of a loop's body depends on the branch, every trip must "
             "take the same."},
    {"Loop", .since = 1, .inputs = {0, TN_VARIADIC}, .attributes = "body", .import = import_loop,
     .note = "A carried tensor may change its rank only in the first trip, which scan outputs then "
             "require."},
    {"Scan", .since = 8, .inputs = {0, TN_VARIADIC},
     .attributes = "body directions num_scan_inputs", .import = import_batched_scan},
    {"Scan", .since = 9, .inputs = {1, TN_VARIADIC},
     .attributes = "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
                   "scan_output_directions",
     .import = import_scan},
    {0},
};
