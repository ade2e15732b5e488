// Convolutions by Winograd's algorithm:
//
//   conv(x, w)  =>  winograd_output(matmul(winograd_input(x), transformed w))
//
// The product in the middle is an ordinary one, which is packed and tiled like any other. The
// output transform also gets x and w, for the tiles that hold an outlier. Where the transformed
// weights are few, all three are one winograd_conv instead. A long filter is a sum of such.
#include "ir/graph/winograd_form.h"
#include "passes/rewrite.h"

// [taps..., c, o] to [planes, 1, 1, the stack's taps * c, o], in float64 so that each is rounded
// once. Folding computes it.
static tn_value *transform_weights(tn_builder *b, tn_value *weights, const tn_winograd w[2]) {
  const tn_small_matrix *down = &w[0].weights, *across = &w[1].weights;
  int planes = down->rows * across->rows, taps = down->columns * across->columns;
  double *both_axes =
      tn_arena_alloc(b->graph->arena, (size_t)planes, (size_t)taps * sizeof(double));
  for (int plane = 0; plane < planes; plane++)
    for (int tap = 0; tap < taps; tap++)
      both_axes[plane * taps + tap] = down->at[plane / across->rows][tap / across->columns] *
                                      across->at[plane % across->rows][tap % across->columns];
  tn_value *matrix = tn_constant(b, &(tn_tensor){TN_F64, 2, {planes, taps}, both_axes});

  const tn_dim *channels = tn_size(weights, weights->type.rank - 2);
  if (weights->type.rank == 5) {
    channels = tn_dim_mul(channels, tn_size(weights, 0));
    weights = tn_move_axis(b, weights, 0, 2);
  }
  const tn_dim *filters = tn_size(weights, weights->type.rank - 1);
  const tn_dim *one = tn_extent(b, 1);
  tn_type by_tap = {TN_F64, 2, {tn_extent(b, taps), tn_dim_mul(channels, filters)}};
  tn_type by_plane = {TN_F32, 5, {tn_extent(b, planes), one, one, channels, filters}};
  tn_value *flat = tn_reshape(b, tn_cast(b, weights, TN_F64), &by_tap);
  return tn_cast(b, tn_reshape(b, tn_matmul(b, matrix, flat), &by_plane), TN_F32);
}

// A part of a convolution, with its operands in its form.
typedef struct part {
  const tn_winograd_form *form;
  tn_winograd w[2];
  int64_t groups;
  tn_value *x, *weights;
} part;

// Splits the last axis into the groups and what each has.
static tn_value *by_group(tn_builder *b, const part *p, tn_value *x) {
  tn_type type = x->type;
  const tn_dim *groups = tn_extent(b, p->groups);
  type.dims[type.rank] = tn_dim_div(type.dims[type.rank - 1], groups);
  type.dims[type.rank++ - 1] = groups;
  return tn_emit_reshape(b, x, &type);
}

// One for each channel of the input.
static tn_value *gains_of(tn_builder *b, const part *p) {
  int channels = p->weights->type.rank - 2;
  tn_value *weights = p->groups > 1
                          ? tn_move_axis(b, by_group(b, p, p->weights), channels + 1, channels)
                          : p->weights;
  tn_axes others = tn_axes_between(0, channels) | 1U << (weights->type.rank - 1);
  return tn_emit_reshape(b, tn_reduce(b, TN_OP_ADD, tn_mul(b, weights, weights), others),
                         &(tn_type){TN_F32, 1, {tn_size(p->x, p->x->type.rank - 1)}});
}

// A line is an image of one row.
static tn_type as_image(tn_builder *b, const tn_type *type) {
  if (type->rank == 4) return *type;
  return (tn_type){TN_F32, 4, {type->dims[0], tn_extent(b, 1), type->dims[1], type->dims[2]}};
}

// With an entry for each of so many spatial axes.
static tn_attributes attributes_for(tn_builder *b, const part *p, int spatial) {
  const tn_dim *sizes[3], *taps[3], *dilations[3], *pads[3];
  for (int k = 0; k < spatial; k++) {
    int axis = k + 2 - spatial, own = tn_winograd_entry(p->form->result.rank - 2, axis);
    sizes[k] = tn_extent(b, axis < 0 ? 1 : p->w[axis].size);
    taps[k] = tn_extent(b, axis < 0 ? p->form->axes[own].taps : p->w[axis].taps);
    dilations[k] = tn_extent(b, axis < 0 ? p->form->axes[own].dilation : p->w[axis].dilation);
    pads[k] = own < 0 ? tn_extent(b, 0) : p->form->axes[own].pad;
  }
  return (tn_attributes){.sizes = tn_dim_list_of(b, sizes, spatial),
                         .taps = tn_dim_list_of(b, taps, spatial),
                         .dilations = tn_dim_list_of(b, dilations, spatial),
                         .pads = tn_dim_list_of(b, pads, spatial)};
}

// A group's last panel runs on into the next group's filters, which nothing uses.
static tn_value *panels_of(tn_builder *b, const part *p) {
  tn_value *planes = transform_weights(b, p->weights, p->w);
  const tn_dim *const *dims = planes->type.dims, *width = tn_extent(b, TN_PANEL_WIDTH);
  const tn_dim *filters = tn_extent(b, dims[4]->value / p->groups),
               *each = tn_dim_ceil_div(filters, width);
  const tn_dim *zero = tn_extent(b, 0), *at[TN_MAX_RANK];
  tn_type shape = {TN_F32, 4, {dims[0], tn_dim_scale(each, p->groups), dims[3], width}};
  tn_type_indices(&shape, at);
  const tn_dim *first = tn_dim_add(tn_dim_mul(tn_dim_div(at[1], each), filters),
                                   tn_dim_mul(tn_dim_mod(at[1], each), width));
  const tn_dim *map[] = {at[0], zero, zero, at[2], tn_dim_add(first, at[3])};
  return tn_reindex(b, planes, &shape, map, tn_scalar_like(b, planes, 0));
}

static tn_value *in_one_kernel(tn_builder *b, const part *p) {
  tn_value *panels = panels_of(b, p);
  tn_attributes attributes = attributes_for(b, p, p->form->result.rank - 2);
  return tn_emit(b, TN_OP_WINOGRAD_CONV, (tn_value *[]){p->x, p->weights, gains_of(b, p), panels},
                 4, &attributes, &p->form->result);
}

// Each group of each plane is a product of its own.
static tn_value *multiply_planes(tn_builder *b, const part *p, tn_value *planes) {
  tn_value *weights = transform_weights(b, p->weights, p->w);
  if (p->groups == 1) return tn_matmul(b, planes, weights);
  tn_value *sums = tn_matmul(b, tn_move_axis(b, by_group(b, p, planes), 4, 1),
                             tn_move_axis(b, by_group(b, p, weights), 4, 1));
  tn_type type = planes->type;
  type.dims[4] = tn_size(weights, 4);
  return tn_emit_reshape(b, tn_move_axis(b, sums, 1, 4), &type);
}

static tn_value *in_three_kernels(tn_builder *b, const part *p) {
  const tn_winograd *w = p->w;
  tn_type input = as_image(b, &p->form->input), output = as_image(b, &p->form->result);
  // Tiny images are left out of the planes, and so computed directly.
  const tn_dim *few =
      tn_extent(b, tn_few_winograd_positions(((tn_pass_context *)b->owner)->planner, w));
  const tn_dim *is_tiny = tn_dim_le(tn_dim_product(b->graph->dims, output.dims, 3), few);
  tn_type tiles = {TN_F32,
                   5,
                   {tn_extent(b, (int64_t)w[0].span * w[1].span),
                    tn_dim_select(is_tiny, tn_extent(b, 0), output.dims[0]),
                    tn_winograd_tiles(&w[0], output.dims[1]),
                    tn_winograd_tiles(&w[1], output.dims[2]), input.dims[3]}};
  tn_attributes attributes = attributes_for(b, p, 2);
  attributes.extents = tn_dim_list_of(b, output.dims + 1, 2);
  const tn_dim *const *taps = attributes.taps.items;
  const tn_dim *channels = tn_size(p->weights, p->weights->type.rank - 2);
  tn_value *x = tn_emit_reshape(b, p->x, &input);
  tn_value *weights = tn_emit_reshape(
      b, p->weights, &(tn_type){TN_F32, 4, {taps[0], taps[1], channels, output.dims[3]}});
  tn_value *spread =
      tn_emit(b, TN_OP_WINOGRAD_INPUT, (tn_value *[]){x, gains_of(b, p)}, 2, &attributes, &tiles);
  tn_value *sums = multiply_planes(b, p, spread);
  attributes.extents.count = 0;
  attributes.skips_padding = true;
  return tn_emit(b, TN_OP_WINOGRAD_OUTPUT, (tn_value *[]){sums, x, weights}, 3, &attributes,
                 &output);
}

// The convolution's weights in the form's axes, and of those the part's taps.
static tn_value *weights_of(tn_builder *b, const tn_node *conv, const tn_winograd_form *form) {
  tn_winograd_form whole;
  tn_winograd_form_of(conv, &whole);
  tn_value *weights = tn_node_input(conv, 1);
  tn_type type = {TN_F32, .rank = form->result.rank};
  for (int k = 0; k < type.rank - 2; k++) type.dims[k] = tn_extent(b, whole.axes[k].taps);
  type.dims[type.rank - 2] =
      tn_dim_div(form->input.dims[type.rank - 1], tn_extent(b, conv->attributes.groups));
  type.dims[type.rank - 1] = form->result.dims[type.rank - 1];
  return tn_slice(b, tn_emit_reshape(b, weights, &type), form->long_axis,
                  tn_extent(b, form->first_tap), tn_extent(b, form->axes[form->long_axis].taps),
                  tn_extent(b, 1));
}

// When: the planner says so, which it does only of finite weights.
static tn_value *use_winograd(tn_builder *b, tn_node *conv) {
  if (!tn_suits_winograd(conv)) return NULL;
  tn_convolution_plan plan = tn_algorithm_of(b, conv, false);
  if (plan.algorithm != TN_WINOGRAD && plan.algorithm != TN_FUSED_WINOGRAD) return NULL;
  tn_winograd_form forms[TN_MOST_WINOGRAD_PARTS];
  tn_value *sum = NULL;
  for (int k = 0, count = tn_planned_parts(conv, plan, forms); k < count; k++) {
    part p = {&forms[k], .groups = conv->attributes.groups,
              tn_emit_reshape(b, tn_node_input(conv, 0), &forms[k].input),
              weights_of(b, conv, &forms[k])};
    tn_winograd_for(p.form, plan.tile, p.w);
    tn_value *y = plan.algorithm == TN_WINOGRAD ? in_three_kernels(b, &p) : in_one_kernel(b, &p);
    y = tn_emit_reshape(b, y, &tn_node_result(conv)->type);
    sum = sum ? tn_add(b, sum, y) : y;
  }
  return sum;
}

static const tn_rule rules[] = {
    {.name = "winograd", .root = TN_OP_CONV, .apply = use_winograd},
    {0},
};

void tn_pass_winograd(tn_pass_context *context, tn_region *region) {
  tn_apply_rules(context, region, (const tn_rule *[]){rules, NULL});
}
