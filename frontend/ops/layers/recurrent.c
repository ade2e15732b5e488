// RNN, GRU and LSTM: for each direction, one product of all the inputs, and then a loop that has
// only the recurrent product left to do.
//
//   projected = X·Wᵀ + bias                     [steps, batch, gates * hidden]
//   for each step t:  state = cell(projected[t], state·Rᵀ)
//
// Everything is sequence-first inside. A sequence shorter than the others keeps its state through
// the steps that it lacks, which also starts a reversed one at its own end.
//
// DynamicQuantizeLSTM has 8-bit weights, and quantizes the other operand of each product over its
// whole range. So there it matters which steps of a batch's sequences go together.
#include <inttypes.h>

#include "frontend/ops/layers/recurrent_activations.h"
#include "frontend/ops/microsoft/microsoft.h"
#include "ir/graph/build/iterate.h"

// The inputs.
enum { X, W, R, BIAS, LENGTHS, INITIAL_H, INITIAL_C, PEEPHOLES, W_SCALE, W_ZERO, R_SCALE, R_ZERO };
enum { FORWARD, REVERSE, BIDIRECTIONAL };
enum { HIDDEN, CELL, MAX_STATES };

typedef struct layer layer;

typedef struct cell {
  int gate_count;
  bool has_cell_state;
  int activation_count;
  const char *activations[3];
  void (*step)(tn_builder *b, const layer *l, tn_value *projected, tn_value **state);
  bool is_quantized;
} cell;

struct layer {
  tn_onnx_node *node;
  const cell *cell;
  const tn_dim *steps, *batch, *hidden, *directions;
  bool batch_first;
  bool resets_after_product;  // GRU's linear_before_reset.
  tn_value *lengths;          // i64[batch, 1], or NULL.
  const tn_dim *longest;      // Of those.
  // The rest is of one direction.
  bool is_reversed;
  const tn_activation *activations;
  tn_value *projected;
  tn_quantized recurrence;   // Rᵀ, which has no scale unless the cell is quantized.
  tn_value *recurrent_bias;  // Where it cannot be part of `projected`, else NULL.
  tn_value *peepholes;       // May be NULL.
};

static int state_count(const layer *l) {
  return l->cell->has_cell_state ? 2 : 1;
}

// ---- Cells

// `count` gates from `first`, of those that lie side by side on the last axis.
static tn_value *gates_of(tn_builder *b, const layer *l, tn_value *all, int first, int count) {
  return tn_slice(b, all, all->type.rank - 1, tn_dim_scale(l->hidden, first),
                  tn_dim_scale(l->hidden, count), tn_extent(b, 1));
}

static tn_value *gate_of(tn_builder *b, const layer *l, tn_value *all, int gate) {
  return gates_of(b, l, all, gate, 1);
}

static tn_value *clip_and_activate(tn_builder *b, const layer *l, int activation, tn_value *x) {
  if (tn_has_attribute(l->node, "clip")) {
    double clip = tn_float_attribute(l->node, "clip", 0);
    x = tn_clamp(b, x, -clip, clip);
  }
  return tn_activate(b, &l->activations[activation], x);
}

static tn_value *multiply(tn_builder *b, tn_value *x, tn_quantized w) {
  if (!w.scale) return tn_matmul(b, x, w.values);
  return tn_quantized_product(b, tn_quantize_dynamically(b, x), w);
}

static tn_value *complement(tn_builder *b, tn_value *gate) {
  return tn_sub(b, tn_scalar_like(b, gate, 1), gate);
}

static void step_rnn(tn_builder *b, const layer *l, tn_value *projected, tn_value **state) {
  tn_value *sum = tn_add(b, multiply(b, state[HIDDEN], l->recurrence), projected);
  state[HIDDEN] = clip_and_activate(b, l, 0, sum);
}

static void step_gru(tn_builder *b, const layer *l, tn_value *projected, tn_value **state) {
  enum { UPDATE, RESET, CANDIDATE };
  tn_value *h = state[HIDDEN];
  int early_gates = l->resets_after_product ? 3 : 2;
  tn_value *product = tn_matmul(b, h, gates_of(b, l, l->recurrence.values, 0, early_gates));
  tn_value *gates[CANDIDATE];
  for (int gate = 0; gate < CANDIDATE; gate++) {
    tn_value *recalled = gate_of(b, l, product, gate);
    gates[gate] = clip_and_activate(b, l, 0, tn_add(b, recalled, gate_of(b, l, projected, gate)));
  }
  tn_value *recalled;
  if (l->resets_after_product) {
    recalled = gate_of(b, l, product, CANDIDATE);
    if (l->recurrent_bias) recalled = tn_add(b, recalled, l->recurrent_bias);
    recalled = tn_mul(b, gates[RESET], recalled);
  } else {
    tn_value *reset = tn_mul(b, gates[RESET], h);
    recalled = tn_matmul(b, reset, gate_of(b, l, l->recurrence.values, CANDIDATE));
  }
  tn_value *candidate =
      clip_and_activate(b, l, 1, tn_add(b, recalled, gate_of(b, l, projected, CANDIDATE)));
  tn_value *fresh = tn_mul(b, complement(b, gates[UPDATE]), candidate);
  state[HIDDEN] = tn_add(b, fresh, tn_mul(b, gates[UPDATE], h));
}

static tn_value *lstm_gate(tn_builder *b, const layer *l, tn_value *sums, int gate, tn_value *c) {
  tn_value *sum = gate_of(b, l, sums, gate);
  if (l->peepholes) sum = tn_add(b, sum, tn_mul(b, gate_of(b, l, l->peepholes, gate), c));
  return clip_and_activate(b, l, 0, sum);
}

static void step_lstm(tn_builder *b, const layer *l, tn_value *projected, tn_value **state) {
  enum { INPUT, OUTPUT, FORGET, CANDIDATE };
  tn_value *sums = tn_add(b, multiply(b, state[HIDDEN], l->recurrence), projected);
  tn_value *input = lstm_gate(b, l, sums, INPUT, state[CELL]);
  tn_value *forget = tn_int_attribute(l->node, "input_forget", 0)
                         ? complement(b, input)
                         : lstm_gate(b, l, sums, FORGET, state[CELL]);
  tn_value *candidate = clip_and_activate(b, l, 1, gate_of(b, l, sums, CANDIDATE));
  tn_value *kept = tn_mul(b, forget, state[CELL]);
  state[CELL] = tn_add(b, kept, tn_mul(b, input, candidate));
  tn_value *output = lstm_gate(b, l, sums, OUTPUT, state[CELL]);
  state[HIDDEN] = tn_mul(b, output, tn_activate(b, &l->activations[2], state[CELL]));
}

enum { RNN, GRU, LSTM, QUANTIZED_LSTM };

static const cell cells[] = {
    [RNN] = {1, false, 1, {"Tanh"}, .step = step_rnn},
    [GRU] = {3, false, 2, {"Sigmoid", "Tanh"}, .step = step_gru},
    [LSTM] = {4, true, 3, {"Sigmoid", "Tanh", "Tanh"}, .step = step_lstm},
    [QUANTIZED_LSTM] = {4, true, 3, {"Sigmoid", "Tanh", "Tanh"}, step_lstm, .is_quantized = true},
};

// ---- Inputs

// Input k, which is required to have that shape; NULL where it is left out.
static tn_value *shaped_input(tn_builder *b, const layer *l, int k, tn_type shape) {
  static const char *const names[] = {"X",         "W",           "R", "B",       "sequence_lens",
                                      "initial_h", "initial_c",   "P", "W_scale", "W_zero_point",
                                      "R_scale",   "R_zero_point"};
  if (k > R && k < W_SCALE && !tn_has_input(l->node, k)) return NULL;
  tn_value *x = tn_ranked_input(l->node, k, shape.rank, shape.rank);
  for (int axis = 0; axis < shape.rank; axis++)
    tn_require_size(b, x, axis, shape.dims[axis], names[k]);
  return tn_reshape(b, x, &shape);
}

// One direction's part of input k: `gates` blocks of rows, with `columns` unless that is NULL.
static tn_value *weights_of(tn_builder *b, const layer *l, int k, int direction, int gates,
                            const tn_dim *columns) {
  tn_type shape = {.rank = columns ? 3 : 2,
                   .dims = {l->directions, tn_dim_scale(l->hidden, gates), columns}};
  tn_value *all = shaped_input(b, l, k, shape);
  return all ? tn_pick(b, all, 0, tn_extent(b, direction)) : NULL;
}

// One direction's scale or zero point, for all the columns or for each.
static tn_value *parameter_of(tn_builder *b, const layer *l, int k, int direction) {
  if (tn_ranked_input(l->node, k, 1, 2)->type.rank == 2)
    return weights_of(b, l, k, direction, l->cell->gate_count, NULL);
  tn_value *all = shaped_input(b, l, k, (tn_type){.rank = 1, .dims = {l->directions}});
  return tn_pick(b, all, 0, tn_extent(b, direction));
}

// One direction's Wᵀ or Rᵀ. Quantized weights are stored transposed already.
static tn_quantized matrix_of(tn_builder *b, const layer *l, int k, int direction,
                              const tn_dim *depth) {
  int gates = l->cell->gate_count;
  if (!l->cell->is_quantized)
    return (tn_quantized){.values =
                              tn_move_axis(b, weights_of(b, l, k, direction, gates, depth), 0, 1)};
  tn_type shape = {.rank = 3, .dims = {l->directions, depth, tn_dim_scale(l->hidden, gates)}};
  tn_quantized w = {.values = tn_pick(b, shaped_input(b, l, k, shape), 0, tn_extent(b, direction))};
  w.scale = parameter_of(b, l, k == W ? W_SCALE : R_SCALE, direction);
  w.zero_point = parameter_of(b, l, k == W ? W_ZERO : R_ZERO, direction);
  return w;
}

static tn_value *initial_state(tn_builder *b, const layer *l, int k, int direction) {
  int axis = l->batch_first;
  tn_type shape = {.rank = 3, .dims = {l->batch, l->batch, l->hidden}};
  shape.dims[axis] = l->directions;
  tn_value *given = shaped_input(b, l, k, shape);
  if (given) return tn_pick(b, given, axis, tn_extent(b, direction));
  return tn_broadcast_to(b, tn_scalar_like(b, l->projected, 0),
                         &(tn_type){.rank = 2, .dims = {l->batch, l->hidden}});
}

static tn_value *read_lengths(tn_builder *b, layer *l) {
  tn_value *lengths = shaped_input(b, l, LENGTHS, (tn_type){.rank = 1, .dims = {l->batch}});
  if (!lengths) return NULL;
  if (!tn_dtype_is(lengths->type.dtype, TN_INTEGER)) tn_refuse(b, "sequence_lens must be integers");
  lengths = tn_cast(b, lengths, TN_I64);
  const tn_dim *shortest = tn_elements_as_dims(b, tn_reduce(b, TN_OP_MIN, lengths, 1)).items[0];
  l->longest = tn_elements_as_dims(b, tn_reduce(b, TN_OP_MAX, lengths, 1)).items[0];
  tn_require(b, tn_dim_le(tn_extent(b, 0), shortest), "a sequence length is {}", shortest);
  tn_require(b, tn_dim_le(l->longest, l->steps), "a sequence length is {}, but X has {} steps",
             l->longest, l->steps);
  return tn_unsqueeze(b, lengths, 1U << 1);
}

// Rb can join Wb outside the loop, except where GRU's reset gate scales it.
static void add_bias(tn_builder *b, layer *l, tn_value *both) {
  int count = l->cell->gate_count;
  tn_value *recurrent = gates_of(b, l, both, count, count);
  if (l->resets_after_product) {
    l->recurrent_bias = gate_of(b, l, recurrent, count - 1);
    tn_type shape = tn_type_of(recurrent);
    recurrent = tn_cut_or_extend(b, gates_of(b, l, recurrent, 0, count - 1), &shape, 0);
  }
  l->projected = tn_add(b, l->projected, tn_add(b, gates_of(b, l, both, 0, count), recurrent));
}

static void prepare_direction(tn_builder *b, layer *l, tn_value *x, int direction) {
  int gates = l->cell->gate_count;
  const tn_dim *width = tn_size(tn_ranked_input(l->node, W, 3, 3), l->cell->is_quantized ? 1 : 2);
  tn_require_size(b, x, 2, width, "X");
  // As one tall matrix, so that a batch of 1 does not make it a row at a time.
  x = tn_reshape(b, x, &(tn_type){.rank = 2, .dims = {tn_dim_mul(l->steps, l->batch), width}});
  l->projected = multiply(b, x, matrix_of(b, l, W, direction, width));
  tn_value *bias = weights_of(b, l, BIAS, direction, 2 * gates, NULL);
  if (bias) add_bias(b, l, bias);
  tn_type by_step = {.rank = 3, .dims = {l->steps, l->batch, tn_dim_scale(l->hidden, gates)}};
  l->projected = tn_reshape(b, l->projected, &by_step);
  l->recurrence = matrix_of(b, l, R, direction, l->hidden);
  l->peepholes = weights_of(b, l, PEEPHOLES, direction, 3, NULL);
}

// ---- Quantized sequences of several lengths, whose ranges are taken as in ONNX Runtime

static bool has_ragged_ranges(const layer *l) {
  return l->lengths && l->cell->is_quantized;
}

// Steps that no sequence has are no part of the range of x.
static tn_value *without_idle_steps(tn_builder *b, const layer *l, tn_value *x) {
  tn_value *is_used = tn_lt(b, tn_count_along(b, 0, 3, l->steps), tn_dim_scalar(b, l->longest));
  return tn_select(b, is_used, x, tn_scalar_like(b, x, 0));
}

// Each sequence of x[steps, batch, width] reversed within its length, so that all start together.
static tn_value *reverse_each(tn_builder *b, const layer *l, tn_value *x) {
  tn_value *step = tn_count_along(b, 0, 3, l->steps);
  tn_value *mirrored = tn_sub(b, tn_plus(b, l->lengths, -1), step);
  step = tn_select(b, tn_is_below(b, mirrored, 0), step, mirrored);
  tn_type shape = tn_type_of(x);
  const tn_dim *map[3];
  tn_type_indices(&shape, map);
  map[0] = NULL;
  return tn_gather(b, x, &shape, map, &step);
}

// ---- The loop

// `value` for the sequences that have step t, and `otherwise` for the rest.
static tn_value *where_running(tn_builder *b, const layer *l, const tn_dim *t, tn_value *value,
                               tn_value *otherwise) {
  if (!l->lengths) return value;
  tn_value *running = tn_lt(b, tn_dim_scalar(b, t), l->lengths);
  return tn_select(b, running, value, otherwise ? otherwise : tn_scalar_like(b, value, 0));
}

static void make_step(tn_trip *trip, void *argument) {
  const layer *l = argument;
  tn_builder *b = trip->builder;
  const tn_dim *t = tn_trip_index(trip);
  if (l->is_reversed && !has_ragged_ranges(l)) t = tn_dim_sub(tn_dim_offset(l->steps, -1), t);
  tn_value *state[MAX_STATES] = {0};
  for (int k = 0; k < state_count(l); k++) state[k] = trip->carried[k];
  // The state of a sequence that has ended is read back from Y.
  if (has_ragged_ranges(l) && tn_wants_output(l->node, 0))
    state[HIDDEN] = where_running(b, l, tn_dim_offset(t, -1), state[HIDDEN], NULL);
  l->cell->step(b, l, tn_pick(b, l->projected, 0, t), state);
  for (int k = 0; k < state_count(l); k++)
    trip->carried[k] = where_running(b, l, t, state[k], trip->carried[k]);
  if (tn_wants_output(l->node, 0)) tn_trip_stack(trip, where_running(b, l, t, state[HIDDEN], NULL));
}

// Writes the node's outputs for one direction, with that axis of length 1. Y may be NULL.
static void run_direction(tn_builder *b, layer *l, int direction, tn_value **outputs) {
  int count = state_count(l);
  tn_value *initial[MAX_STATES];
  for (int k = 0; k < count; k++) initial[k] = initial_state(b, l, INITIAL_H + k, direction);
  bool reverses_each = l->is_reversed && has_ragged_ranges(l);
  if (reverses_each) l->projected = reverse_each(b, l, l->projected);
  tn_value **results = tn_iterate(b, &(tn_iteration){.limit = tn_dim_scalar(b, l->steps),
                                                     .carried = initial,
                                                     .carried_count = count,
                                                     .body = make_step,
                                                     .state = l});
  // As in ONNX Runtime, a sequence of length 0 ends in zeros.
  for (int k = 0; k < count; k++)
    outputs[1 + k] = tn_unsqueeze(b, where_running(b, l, tn_extent(b, 0), results[k], NULL),
                                  1U << l->batch_first);
  if (!tn_wants_output(l->node, 0)) return;
  tn_value *y = results[count];
  if (l->is_reversed) y = reverses_each ? reverse_each(b, l, y) : tn_reverse(b, y, 0);
  if (l->batch_first) y = tn_move_axis(b, y, 1, 0);
  outputs[0] = tn_unsqueeze(b, y, 1U << (1 + l->batch_first));
}

static const tn_dim *hidden_size(tn_onnx_node *node) {
  if (tn_has_attribute(node, "hidden_size")) return tn_count_attribute(node, "hidden_size", 0);
  return tn_size(tn_ranked_input(node, R, 3, 3), node->op->variant == QUANTIZED_LSTM ? 1 : 2);
}

static tn_value *import_recurrent(tn_builder *b, tn_onnx_node *node) {
  int heading = tn_choice_attribute(node, "direction", "forward reverse bidirectional");
  int directions = heading == BIDIRECTIONAL ? 2 : 1;
  int64_t layout = tn_int_attribute(node, "layout", 0);
  if (layout != 0 && layout != 1) tn_refuse(b, "attribute 'layout' is %" PRId64, layout);
  if (!(tn_float_attribute(node, "clip", 1) > 0)) tn_refuse(b, "attribute 'clip' must be positive");
  tn_value *x = tn_move_axis(b, tn_ranked_input(node, X, 3, 3), (int)layout, 0);
  layer l = {.node = node,
             .cell = &cells[node->op->variant],
             .steps = tn_size(x, 0),
             .batch = tn_size(x, 1),
             .hidden = hidden_size(node),
             .directions = tn_extent(b, directions),
             .batch_first = layout == 1,
             .resets_after_product = tn_int_attribute(node, "linear_before_reset", 0) != 0};
  l.lengths = read_lengths(b, &l);
  if (has_ragged_ranges(&l)) x = without_idle_steps(b, &l, x);
  l.activations =
      tn_read_activations(b, node, l.cell->activations, l.cell->activation_count, directions);

  tn_value *outputs[2][1 + MAX_STATES] = {0};
  for (int direction = 0; direction < directions; direction++) {
    l.is_reversed = heading == REVERSE || direction == 1;
    prepare_direction(b, &l, x, direction);
    run_direction(b, &l, direction, outputs[direction]);
    l.activations += l.cell->activation_count;
  }
  for (int k = 0; k <= state_count(&l); k++) {
    if (!tn_wants_output(node, k)) continue;
    tn_value *parts[] = {outputs[0][k], outputs[1][k]};
    tn_set_output(node, k, tn_concat(b, parts, directions, l.batch_first + (k == 0)));
  }
  return NULL;
}

#define RECURRENT_ROW(name, most_inputs, more_attributes)                                    \
  #name, .since = 1, .inputs = {3, most_inputs}, .widens = true, .import = import_recurrent, \
      .variant = (name),                                                                     \
      .attributes =                                                                          \
          "activation_alpha activation_beta activations clip direction "                     \
          "hidden_size layout output_sequence" more_attributes

const tn_onnx_op tn_onnx_recurrent[] = {
    {"DynamicQuantizeLSTM", TN_MICROSOFT, .inputs = {3, 12},
     .attributes = "activation_alpha activation_beta activations clip direction hidden_size "
                   "input_forget",
     .import = import_recurrent, .variant = QUANTIZED_LSTM,
     .note =
         "The state of the whole batch is quantized together, as by ONNX Runtime on one thread."},
    {RECURRENT_ROW(GRU, 6, " linear_before_reset")},
    {RECURRENT_ROW(LSTM, 8, " input_forget")},
    {RECURRENT_ROW(RNN, 6, "")},
    {0},
};
