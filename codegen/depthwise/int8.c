// A walk in int8. A dot product wants several terms of one channel in each 32-bit lane, and the
// image has them a pixel apart. So each lane keeps the last `kr` pixels that it has passed:
//
//   lane = lane << 8 | pixel        [ x-3 | x-2 | x-1 | x ]
//
// One dot product then takes a whole row of a 3x3 filter. A wider filter has several such words.
#include "ir/graph/int8.h"

#include <math.h>

#include "codegen/depthwise/walk.h"

enum { LANE_BITS = 8 * TN_LANE_BYTES };

typedef struct window {
  const tn_walk *walk;
  tn_loop_op dot;
  int terms, bits;  // In a word, and of each.
  int words;        // For a line, or for a row of the filter.
  int fresh;        // The taps that each column brings in.
  tn_ref *kept;     // Variables: the words of each line, the newest first.
} window;

static window describe(const tn_walk *w, const tn_machine *machine) {
  int terms = w->plan->kr;
  window s = {
      w, TN_LOOP_DOT_SMALL, terms, LANE_BITS / terms, (w->taps + terms - 1) / terms, w->taps, NULL};
  if (machine->instructions & TN_DOT_S8S8) s.dot = TN_LOOP_DOT_SIGNED;
  if (machine->instructions & TN_DOT_U8S8) s.dot = TN_LOOP_DOT;
  if (terms < TN_LANE_BYTES) s.dot = terms == 2 ? TN_LOOP_DOT_PAIRS : TN_LOOP_FMA;
  int64_t stride = w->conv->attributes.strides.items[w->across - 1]->value;
  if (stride < w->taps && tn_dim_is(w->conv->attributes.dilations.items[w->across - 1], 1))
    s.fresh = (int)stride;
  return s;
}

// A last word for a single tap is not shifted. It is the word before as that was one pixel ago,
// which has the tap at its top.
static bool is_lagging(const window *s, int word) {
  return word > 0 && word * s->terms == s->walk->taps - 1;
}

static tn_ref shifted(tn_loop_builder *b, tn_loop_op op, tn_ref x, int bits) {
  tn_ref lanes =
      tn_loop_binary(b, op, tn_loop_bitcast(b, x, TN_U32), tn_loop_bits(b, TN_U32, bits));
  return tn_loop_bitcast(b, lanes, TN_I32);
}

static tn_ref word_of_weights(const window *s, int filter_row, int word) {
  tn_lowering *l = s->walk->l;
  tn_loop_builder *b = l->b;
  tn_ref all = tn_loop_bits(b, TN_I32, 0),
         mask = tn_loop_bits(b, TN_I32, (INT64_C(1) << s->bits) - 1);
  for (int k = 0, tap = s->walk->taps - 1 - (word * s->terms); k < s->terms && tap >= 0;
       k++, tap--) {
    tn_ref weight =
        tn_loop_convert(b, tn_walk_weight(s->walk, filter_row, tn_number(l, tap)), TN_I32);
    int place = is_lagging(s, word) ? s->terms - 1 : k;
    weight = shifted(b, TN_LOOP_SHL, tn_loop_binary(b, TN_LOOP_AND, weight, mask), place * s->bits);
    all = tn_loop_binary(b, TN_LOOP_OR, all, weight);
  }
  return all;
}

static void shift_into(const window *s, int line, tn_ref pixel) {
  tn_loop_builder *b = s->walk->l->b;
  const tn_ref *words = &s->kept[(ptrdiff_t)line * s->words];
  if (s->dot == TN_LOOP_DOT_SIGNED)
    pixel = tn_loop_binary(b, TN_LOOP_XOR, pixel, tn_loop_bits(b, TN_U8, INT8_MIN));
  for (int word = s->words - 1; word >= 0; word--) {
    tn_ref next = word ? tn_loop_get(b, words[word - 1]) : tn_loop_convert(b, pixel, TN_I32);
    if (s->terms > 1 && !is_lagging(s, word)) {
      tn_ref older = shifted(b, TN_LOOP_SHL, tn_loop_get(b, words[word]), s->bits);
      next = tn_loop_binary(b, TN_LOOP_OR, older,
                            shifted(b, TN_LOOP_SHR, next, word ? LANE_BITS - s->bits : 0));
    }
    tn_loop_set(b, words[word], next);
  }
}

static void take_tap(const window *s, const tn_dim *tap, tn_ref fill) {
  const tn_walk *w = s->walk;
  const tn_ref *pixels = tn_if_inside(w, tap);
  for (int line = 0; line < w->reaches.count; line++) shift_into(s, line, pixels[line]);
  tn_lower_else(w->l);
  for (int line = 0; line < w->reaches.count; line++) shift_into(s, line, fill);
  tn_lower_end(w->l);
}

static void take_taps_in_loop(const window *s, int first, int end, tn_ref fill) {
  tn_lowering *l = s->walk->l;
  if (first == end) return;
  take_tap(s, tn_lower_for(l, tn_number(l, end), tn_number(l, first), tn_number(l, end)), fill);
  tn_lower_end(l);
}

void tn_walk_int8(tn_walk *w) {
  tn_lowering *l = w->l;
  tn_loop_builder *b = l->b;
  window s = describe(w, &l->options->planner->machine);
  tn_ref zero = tn_loop_splat(b, tn_loop_bits(b, TN_I32, 0), w->plan->nr), lost = zero;
  int count = w->filter_rows * s.words, older = w->taps - s.fresh;
  tn_ref *weights = TN_NEW_ARRAY(l->arena, tn_ref, count);
  for (int k = 0; k < count; k++) {
    weights[k] = word_of_weights(&s, k / s.words, k % s.words);
    if (s.dot == TN_LOOP_DOT_SIGNED)  // Each pixel is then taken as itself less 128.
      lost = tn_loop_accumulate(b, s.dot, tn_loop_bits(b, TN_I32, 0x80808080), weights[k], lost);
  }
  s.kept = TN_NEW_ARRAY(l->arena, tn_ref, (size_t)w->reaches.count * s.words);
  for (int k = 0; k < w->reaches.count * s.words; k++) s.kept[k] = tn_loop_variable(b, zero);
  tn_ref fill = tn_lower_element(l, tn_conv_fill(w->conv), w->index);
  take_taps_in_loop(&s, 0, older, fill);

  tn_for_each_column(w);
  for (int tap = older; s.fresh <= 2 && tap < w->taps; tap++) take_tap(&s, tn_number(l, tap), fill);
  if (s.fresh > 2) take_taps_in_loop(&s, older, w->taps, fill);
  tn_ref sums[TN_MOST_WALKED_ROWS];
  for (int row = 0; row < w->plan->mr; row++) {
    sums[row] = tn_loop_unary(b, TN_LOOP_NEG, lost);
    for (int k = 0; k < count; k++) {
      tn_ref word = s.kept[(tn_line_of(w, row, k / s.words) * s.words) + (k % s.words)];
      sums[row] = tn_loop_accumulate(b, s.dot, tn_loop_get(b, word), weights[k], sums[row]);
    }
  }
  tn_finish_column(w, sums);
}

double tn_int8_column_cycles(const tn_walk *w, const tn_machine *machine) {
  enum { SHIFTING = 3, SPILLING = 2 };  // Instructions, for each word.
  window s = describe(w, machine);
  double each = s.dot == TN_LOOP_DOT_SMALL ? 3 : s.terms < TN_LANE_BYTES ? 2 : 1;
  double kept = w->reaches.count * (s.words - is_lagging(&s, s.words - 1));
  double spilled =
      fmax(0, kept + (w->filter_rows * s.words) + w->plan->mr - machine->vector_registers);
  double instructions =
      (w->plan->mr * ((w->filter_rows * s.words * each) + TN_REQUANTIZING_INSTRUCTIONS)) +
      (kept * s.fresh * SHIFTING) + (spilled * SPILLING);
  return (instructions / TN_VECTOR_PORTS) + (s.fresh * TN_TAP_CYCLES);
}
