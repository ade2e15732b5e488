// CausalConvWithState, ONNX's and ONNX Runtime's: a depthwise convolution of a line, whose padding
// is the end of the call before. Inside, everything is [batch, token, channel].
#include "frontend/ops/elementwise/activations.h"
#include "frontend/ops/microsoft/microsoft.h"

enum { INPUT, WEIGHT, BIAS, PAST_STATE };
enum { BATCH, TOKEN, CHANNEL };

// With channels last, they may be spread over several axes.
static tn_value *to_inner_layout(tn_builder *b, tn_value *x, bool has_channels_last) {
  if (!has_channels_last) return tn_move_axis(b, x, 1, 2);
  tn_type shape = tn_type_of(x);
  shape.dims[CHANNEL] = tn_dim_product(b->graph->dims, shape.dims + CHANNEL, shape.rank - CHANNEL);
  shape.rank = 3;
  return tn_reshape(b, x, &shape);
}

// The sum over the taps of `line`, which has the history before its `count` tokens.
static tn_value *convolve(tn_builder *b, tn_value *line, tn_value *weights, const tn_dim *dilation,
                          const tn_dim *count) {
  const tn_dim *channels = tn_size(line, CHANNEL);
  weights = tn_transpose(b, weights, (int[]){2, 1, 0});
  if (tn_dim_is_constant(channels) && channels->value > 0) {
    tn_sliding axis = {NULL, tn_extent(b, 1), dilation, tn_extent(b, 0), count};
    return tn_conv(b, line, weights, &axis, channels->value);
  }
  // The primitive needs to know its groups.
  tn_type shape = {.rank = 4, .dims = {tn_size(line, BATCH), tn_size(weights, 0), count, channels}};
  const tn_dim *index[TN_MAX_RANK];
  tn_type_indices(&shape, index);
  const tn_dim *map[] = {index[0], tn_dim_add(index[2], tn_dim_mul(index[1], dilation)), index[3]};
  tn_value *terms = tn_mul(b, tn_reindex(b, line, &shape, map, NULL), weights);
  return tn_squeeze(b, tn_reduce(b, TN_OP_ADD, terms, 1U << 1), 1U << 1);
}

static tn_value *import_causal_convolution(tn_builder *b, tn_onnx_node *node) {
  bool has_channels_last = tn_int_attribute(node, "channels_last", 0) != 0;
  tn_value *input = tn_ranked_input(node, INPUT, 3, has_channels_last ? TN_MAX_RANK : 3);
  tn_value *x = to_inner_layout(b, input, has_channels_last);
  tn_value *weights = tn_ranked_input(node, WEIGHT, 3, 3);
  tn_require_size(b, weights, 0, tn_size(x, CHANNEL), "the weights");
  tn_require_size(b, weights, 1, tn_extent(b, 1), "the weights");
  tn_require(b, tn_dim_le(tn_extent(b, 1), tn_size(weights, 2)), "the kernel is empty");
  const tn_dim *dilation = tn_count_attribute(node, "dilation", 1);
  const tn_dim *history = tn_dim_mul(tn_dim_offset(tn_size(weights, 2), -1), dilation);

  tn_type shape = tn_type_of(input), state = shape;
  state.dims[has_channels_last ? 1 : 2] = history;
  tn_value *past = tn_has_input(node, PAST_STATE)
                       ? tn_ranked_input(node, PAST_STATE, state.rank, state.rank)
                       : tn_broadcast_to(b, tn_scalar_like(b, x, 0), &state);
  for (int axis = 0; axis < state.rank; axis++)
    tn_require_size(b, past, axis, state.dims[axis], "past_state");
  past = to_inner_layout(b, past, has_channels_last);
  tn_value *line = tn_concat(b, (tn_value *[]){past, x}, 2, TOKEN);

  const tn_dim *count = tn_size(x, TOKEN);
  tn_value *y = tn_add_bias(b, node, BIAS, convolve(b, line, weights, dilation, count));
  if (tn_choice_attribute(node, "activation", "none silu swish")) y = tn_swish(b, y, 1);
  tn_value *present = tn_slice(b, line, TOKEN, count, history, tn_extent(b, 1));
  tn_set_output(
      node, 1, has_channels_last ? tn_reshape(b, present, &state) : tn_move_axis(b, present, 2, 1));
  return has_channels_last ? tn_reshape(b, y, &shape) : tn_move_axis(b, y, 2, 1);
}

static tn_value *import_microsoft(tn_builder *b, tn_onnx_node *node) {
  static const char *const for_gpus[] = {"input_channel_offset", "input_channels", "state_length",
                                         "state_update_capacity", "state_window"};
  for (int k = 0; k < TN_COUNT_OF(for_gpus); k++) tn_forbid_attribute(b, node, for_gpus[k]);
  if (tn_int_attribute(node, "ndim", 1) != 1)
    tn_unsupported(b, "attribute 'ndim' is not supported, unless it is 1");
  if (tn_int_attribute(node, "state_channels_last", -1) != -1)
    tn_unsupported(b, "attribute 'state_channels_last' is not supported, unless it is -1");
  return import_causal_convolution(b, node);
}

#define ROW(function) .inputs = {2, 4}, .widens = true, .import = (function)

const tn_onnx_op tn_onnx_causal_convolution[] = {
    {"CausalConvWithState", .since = 27, ROW(import_causal_convolution),
     .attributes = "activation"},
    {"CausalConvWithState", .since = 29, ROW(import_causal_convolution),
     .attributes = "activation dilation"},
    {"CausalConvWithState", TN_MICROSOFT, ROW(import_microsoft),
     .attributes = "activation channels_last dilation input_channel_offset input_channels ndim "
                   "state_channels_last state_length state_update_capacity state_window",
     .note = "Only `activation`, `channels_last` and `dilation` may differ from their defaults, as "
             "in ONNX Runtime on CPUs."},
    {0},
};
