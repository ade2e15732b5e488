// For a depthwise convolution in int8. A dot product wants several terms of one channel in each
// 32-bit lane, and the image has them a pixel apart. So a vector of channels slides along `mr`
// rows, and each lane keeps the last `kr` pixels that it has passed:
//
//   lane = lane << 8 | pixel        [ x-3 | x-2 | x-1 | x ]
//
// One dot product then takes a whole row of a 3x3 filter. A wider filter has several such words.
#include <math.h>
#include <stdlib.h>

#include "codegen/schedules/depthwise.h"
#include "ir/analysis/index_map.h"
#include "ir/graph/int8.h"

enum { MOST_ROWS = 4, LANE_BITS = 8 * TN_LANE_BYTES };

typedef struct line {
  int64_t reach;  // From the first line that the rows read.
  tn_ref start;   // In the image, or in a line of padding.
  tn_ref *words;  // Variables, with the newest pixels first.
} line;

typedef struct sliding {
  const tn_node *conv;
  const tn_value *x;
  const tn_plan *plan;
  tn_loop_op dot;
  int across;                // The axis that it slides along.
  int rows, taps, words;     // Of the filter, and the last two for each of its rows.
  int fresh;                 // The pixels that a step brings into the window.
  int64_t stride, dilation;  // Between rows.
  TN_LIST(line) lines;
} sliding;

static line *line_at(const sliding *s, int row, int filter_row) {
  for (int k = 0; k < s->lines.count; k++)
    if (s->lines.items[k].reach == (row * s->stride) + (filter_row * s->dilation))
      return &s->lines.items[k];
  return NULL;
}

static sliding describe(tn_arena *arena, const tn_machine *machine, const tn_plan *plan) {
  const tn_attributes *a = &plan->anchor->attributes;
  const tn_dim *const *filter = tn_node_input(plan->anchor, 1)->type.dims;
  int last = a->strides.count - 1;
  sliding s = {plan->anchor,
               tn_node_input(plan->anchor, 0),
               plan,
               .across = last + 1,
               .rows = last ? (int)filter[0]->value : 1,
               .taps = (int)filter[last]->value,
               .stride = a->strides.items[0]->value,
               .dilation = a->dilations.items[0]->value};
  s.dot = plan->kr == 1                         ? TN_LOOP_FMA
          : plan->kr == 2                       ? TN_LOOP_DOT_PAIRS
          : machine->instructions & TN_DOT_U8S8 ? TN_LOOP_DOT
          : machine->instructions & TN_DOT_S8S8 ? TN_LOOP_DOT_SIGNED
                                                : TN_LOOP_DOT_SMALL;
  s.words = (s.taps + plan->kr - 1) / plan->kr;
  int64_t step = a->strides.items[last]->value;
  s.fresh = tn_dim_is(a->dilations.items[last], 1) && step < s.taps ? (int)step : s.taps;
  for (int row = 0; row < plan->mr; row++)
    for (int k = 0; k < s.rows; k++)
      if (!line_at(&s, row, k))
        TN_PUSH(arena, s.lines, (line){.reach = (row * s.stride) + (k * s.dilation)});
  return s;
}

// A last word for a single tap is not shifted. It is the word before as that was one pixel ago,
// which has the tap at its top.
static bool is_lagging(const sliding *s, int word) {
  return word > 0 && word * s->plan->kr == s->taps - 1;
}

static tn_ref shifted(tn_loop_builder *b, tn_loop_op op, tn_ref x, int bits) {
  tn_ref lanes =
      tn_loop_binary(b, op, tn_loop_bitcast(b, x, TN_U32), tn_loop_bits(b, TN_U32, bits));
  return tn_loop_bitcast(b, lanes, TN_I32);
}

static tn_ref word_of_weights(tn_lowering *l, const sliding *s, int row, int word,
                              const tn_dim *channel) {
  tn_loop_builder *b = l->b;
  int terms = s->plan->kr, bits = LANE_BITS / terms;
  tn_ref all = tn_loop_bits(b, TN_I32, 0);
  for (int k = 0, tap = s->taps - 1 - (word * terms); k < terms && tap >= 0; k++, tap--) {
    const tn_dim *at[] = {tn_number(l, row), tn_number(l, tap), tn_number(l, 0), channel};
    tn_ref weight = tn_lower_element(l, tn_node_input(s->conv, 1), at + (s->across == 1));
    weight = tn_loop_binary(b, TN_LOOP_AND, tn_loop_convert(b, weight, TN_I32),
                            tn_loop_bits(b, TN_I32, (INT64_C(1) << bits) - 1));
    int place = is_lagging(s, word) ? terms - 1 : k;
    all = tn_loop_binary(b, TN_LOOP_OR, all, shifted(b, TN_LOOP_SHL, weight, place * bits));
  }
  return all;
}

static void shift_into(tn_loop_builder *b, const sliding *s, const line *into, tn_ref pixel) {
  int bits = LANE_BITS / s->plan->kr;
  if (s->dot == TN_LOOP_DOT_SIGNED)
    pixel = tn_loop_binary(b, TN_LOOP_XOR, pixel, tn_loop_bits(b, TN_U8, INT8_MIN));
  for (int word = s->words - 1; word >= 0; word--) {
    tn_ref next = word ? tn_loop_get(b, into->words[word - 1]) : tn_loop_convert(b, pixel, TN_I32);
    if (bits < LANE_BITS && !is_lagging(s, word)) {
      tn_ref kept = shifted(b, TN_LOOP_SHL, tn_loop_get(b, into->words[word]), bits);
      next = tn_loop_binary(b, TN_LOOP_OR, kept,
                            shifted(b, TN_LOOP_SHR, next, word ? LANE_BITS - bits : 0));
    }
    tn_loop_set(b, into->words[word], next);
  }
}

// Takes in the taps from `first` up to `end` of the window at `column`.
static void slide(tn_lowering *l, const sliding *s, const tn_dim *column, int first, int end,
                  tn_ref padding) {
  tn_loop_builder *b = l->b;
  if (first == end) return;
  const tn_dim *tap = tn_number(l, first);
  bool loops = end - first > 2 || end < s->taps;
  if (loops) tap = tn_lower_for(l, tn_number(l, s->taps), tap, tn_number(l, end));
  for (int k = 0; k < (loops ? 1 : end - first); k++) {
    const tn_dim *read = tn_slide(s->conv, s->across - 1, column, tn_dim_offset(tap, k));
    tn_type width = {.rank = 1, .dims = {s->x->type.dims[s->across]}};
    tn_lower_if(l, tn_lower_condition(l, tn_index_inside(l->graph->dims, &width, &read)));
    tn_ref offset = tn_lower_dim(l, tn_dim_mul(read, tn_stride_of(l->frame, s->x, s->across)));
    for (const line *into = s->lines.items; into < s->lines.items + s->lines.count; into++) {
      tn_ref at = tn_loop_offset(b, into->start, offset, 1);
      shift_into(b, s, into, tn_loop_load(b, TN_U8, s->plan->nr, at, 0));
    }
    tn_lower_else(l);
    for (int n = 0; n < s->lines.count; n++) shift_into(b, s, &s->lines.items[n], padding);
    tn_lower_end(l);
  }
  if (loops) tn_lower_end(l);
}

// `index` is that of the first row's first pixel, at the vector's first channel.
static void point_at_lines(tn_lowering *l, const sliding *s, const tn_dim *const *index,
                           tn_ref padding) {
  tn_loop_builder *b = l->b;
  tn_ref zero = tn_loop_splat(b, tn_loop_bits(b, TN_I32, 0), s->plan->nr);
  const tn_dim *read[TN_MAX_RANK] = {index[0]}, *inside = tn_number(l, 1);
  read[s->across] = tn_number(l, 0);
  read[s->across + 1] = index[s->across + 1];
  for (line *own = s->lines.items; own < s->lines.items + s->lines.count; own++) {
    if (s->across > 1) {
      read[1] = tn_dim_offset(tn_slide(s->conv, 0, index[1], tn_number(l, 0)), own->reach);
      inside = tn_index_inside(l->graph->dims, &(tn_type){.rank = 1, .dims = {s->x->type.dims[1]}},
                               &read[1]);
    }
    tn_ref start = tn_lower_address(l, TN_U8, tn_locate(l->frame, s->x, read));
    own->start = tn_loop_select(b, tn_lower_condition(l, inside), start, padding);
    own->words = TN_NEW_ARRAY(l->arena, tn_ref, s->words);
    for (int word = 0; word < s->words; word++) own->words[word] = tn_loop_variable(b, zero);
  }
}

// Over the columns from the one in `index` up to `end`. Rows that overhang the image are stored on
// its last, before that row's own.
static void emit_rows(tn_lowering *l, const sliding *s, const tn_dim **index, const tn_dim *end,
                      tn_ref padding) {
  tn_loop_builder *b = l->b;
  const tn_dim *const *extents = tn_node_result(s->conv)->type.dims;
  tn_ref *weights = TN_NEW_ARRAY(l->arena, tn_ref, s->rows * s->words);
  tn_ref initial = tn_loop_splat(b, tn_loop_bits(b, TN_I32, 0), s->plan->nr);
  for (int k = 0; k < s->rows * s->words; k++) {
    weights[k] = word_of_weights(l, s, k / s->words, k % s->words, index[s->across + 1]);
    if (s->dot == TN_LOOP_DOT_SIGNED)  // Each pixel is then taken as itself less 128.
      initial =
          tn_loop_accumulate(b, s->dot, tn_loop_bits(b, TN_I32, 0x80808080), weights[k], initial);
  }
  initial = tn_loop_unary(b, TN_LOOP_NEG, initial);
  const tn_dim *rows[MOST_ROWS];
  for (int row = 0; row < s->plan->mr && s->across > 1; row++)
    rows[row] = tn_lower_counter(
        l, extents[1],
        tn_lower_dim(l, tn_dim_min(tn_dim_offset(index[1], row), tn_dim_offset(extents[1], -1))));

  slide(l, s, index[s->across], 0, s->taps - s->fresh, padding);
  index[s->across] = tn_lower_for(l, extents[s->across], index[s->across], end);
  slide(l, s, index[s->across], s->taps - s->fresh, s->taps, padding);
  for (int row = s->plan->mr - 1; row >= 0; row--) {
    tn_ref sum = initial;
    for (int k = 0; k < s->rows * s->words; k++) {
      tn_ref word = tn_loop_get(b, line_at(s, row, k / s->words)->words[k % s->words]);
      sum = tn_loop_accumulate(b, s->dot, word, weights[k], sum);
    }
    if (s->across > 1) index[1] = rows[row];
    tn_store_depthwise(l, s->conv, index, sum);
  }
  tn_lower_end(l);
}

static void emit(tn_lowering *l, const tn_plan *plan, const tn_box *box) {
  sliding s = describe(l->arena, &l->options->planner->machine, plan);
  const tn_dim *width = box->size[s.across], *channels = box->size[s.across + 1];
  const tn_dim *lanes = tn_number(l, plan->nr), *vectors = tn_dim_ceil_div(channels, lanes);
  tn_ref padding =
      tn_loop_splat(l->b, tn_lower_element(l, tn_conv_fill(s.conv), box->origin), plan->nr);
  const tn_dim *line_bytes =
      tn_dim_mul(s.x->type.dims[s.across], tn_stride_of(l->frame, s.x, s.across));
  tn_ref stored_padding =
      tn_lower_padding(l, s.conv, s.across > 1 ? tn_dim_add(line_bytes, lanes) : tn_number(l, 0));

  // The last vector overlaps the one before, since few targets can mask bytes. So one task has
  // both.
  const tn_dim *counts[TN_MAX_RANK] = {box->size[0],
                                       tn_dim_ceil_div(box->size[1], tn_number(l, plan->mr))};
  const tn_dim *in_task = tn_dim_div(plan->nc, lanes), *index[TN_MAX_RANK];
  const tn_dim *blocks = counts[s.across + 1] =
      tn_dim_ceil_div(tn_dim_div(channels, lanes), in_task);
  counts[s.across] = tn_dim_ceil_div(width, plan->mc);
  tn_lower_for_task_grid(l, counts, box->rank, index);
  if (s.across > 1) index[1] = tn_dim_scale(index[1], plan->mr);
  index[s.across] = tn_dim_mul(index[s.across], plan->mc);
  const tn_dim *next = tn_dim_offset(index[s.across + 1], 1);
  const tn_dim *vector =
      tn_lower_for(l, vectors, tn_dim_mul(index[s.across + 1], in_task),
                   tn_dim_select(tn_dim_lt(next, blocks), tn_dim_mul(next, in_task), vectors));
  const tn_dim *last = tn_dim_sub(channels, lanes);
  index[s.across + 1] =
      tn_lower_named(l, tn_dim_offset(last, 1), tn_dim_min(tn_dim_mul(vector, lanes), last));
  point_at_lines(l, &s, index, stored_padding);
  for (tn_sweep sweep = tn_sweep_all(lanes, plan->nr); tn_sweep_next(l, &sweep);) {
    index[s.across + 1] = tn_dim_add(index[s.across + 1], sweep.index);
    emit_rows(l, &s, index, tn_dim_min(tn_dim_add(index[s.across], plan->mc), width), padding);
  }
  tn_lower_end(l);
  tn_lower_end(l);
}

// ---- Plans

static tn_cycles cost(tn_planning *p, const tn_plan *plan) {
  enum { SHIFTING = 3 };  // Instructions.
  tn_planner *planner = p->planner;
  sliding s = describe(p->arena, &planner->machine, plan);
  double registers = ceil((double)plan->nr * TN_LANE_BYTES / planner->machine.vector_bytes);
  double each = s.dot == TN_LOOP_DOT_SMALL                    ? 3
                : s.dot == TN_LOOP_DOT_PAIRS || plan->kr == 1 ? 2
                                                              : 1;
  double kept = s.words - is_lagging(&s, s.words - 1);
  // What finds no register is loaded, and stored too if it changes.
  double room = (planner->machine.vector_registers - TN_SLIDING_SPARE_REGISTERS) / registers;
  double spilled = fmax(0, (s.lines.count * kept) - room);
  double step = (plan->mr * ((s.rows * s.words * each) + TN_REQUANTIZING_INSTRUCTIONS)) +
                (s.lines.count * kept * s.fresh * SHIFTING) + (spilled * 2 * s.fresh);

  const tn_dim *const *size = p->box.size;
  double walks = tn_likely_extent(planner, size[0]) *
                 (s.across > 1 ? tn_likely_blocks(planner, size[1], plan->mr) : 1) *
                 tn_likely_blocks(planner, size[s.across + 1], plan->nr);
  double steps = walks * tn_likely_extent(planner, size[s.across]);
  return (tn_cycles){
      steps * step * registers / TN_VECTOR_PORTS,
      .overhead = (steps * TN_TAP_CYCLES * s.fresh) +
                  (walks * ((s.rows * s.taps * registers) + (s.lines.count * TN_LOOP_CYCLES)))};
}

// Whether any two weights, times any bytes, add up to no more than an i16 holds.
static bool has_small_weights(const tn_planning *p, const tn_value *weights) {
  const int8_t *all = tn_constant_elements(p->frame, weights);
  for (int64_t k = 0; all && k < tn_type_static_count(&weights->type); k++)
    if (2 * UINT8_MAX * abs(all[k]) > INT16_MAX) return false;
  return all != NULL;
}

static void offer(tn_planning *p) {
  tn_plan plan = {.anchor = tn_depthwise_anchor(p), .mc = tn_planned_block(p, TN_SLIDING_COLUMNS)};
  if (!plan.anchor || !tn_conv_fill(plan.anchor) || p->is_stage) return;
  const tn_value *weights = tn_node_input(plan.anchor, 1);
  const tn_machine *machine = &p->planner->machine;
  int across = p->box.rank - 2;
  if (!tn_stride_of(p->frame, tn_node_input(plan.anchor, 0), across)) return;
  bool takes_bytes = machine->instructions & (TN_DOT_U8S8 | TN_DOT_S8S8) ||
                     (machine->instructions & TN_DOT_SMALL && weights->type.dtype == TN_I8 &&
                      has_small_weights(p, weights));
  plan.kr = takes_bytes && weights->type.dtype == TN_I8 ? TN_LANE_BYTES
            : machine->instructions & TN_DOT_I16        ? 2
                                                        : 1;
  int64_t taps = tn_type_static_count(&weights->type) / plan.anchor->attributes.groups;
  plan.nr = machine->vector_bytes / TN_LANE_BYTES;
  while (plan.nr > plan.anchor->attributes.groups) plan.nr /= 2;
  plan.nc = tn_dim_scale(tn_planned_block(p, TN_SLIDING_CHANNELS / plan.nr), plan.nr);
  for (plan.mr = across > 1 ? MOST_ROWS : 1; plan.mr >= 1; plan.mr--)
    if (taps * plan.mr <= TN_DEPTHWISE_CODE) tn_offer_plan(p, plan);
}

const tn_schedule tn_sliding_schedule = {"sliding", offer, cost, emit, .competes = false};
