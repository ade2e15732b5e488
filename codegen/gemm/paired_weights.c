// What the compiler learns of the weights of a paired product.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "codegen/gemm/paired.h"
#include "ir/graph/winograd.h"
#include "plan/machine.h"

enum { SAMPLES = 8, LEVELS = 4 };

typedef float panel_row[TN_PANEL_WIDTH];

static const tn_value *weights_of(const tn_contraction *c) {
  return tn_node_input(c->node, 1);
}

// Each counts as a panel here.
static int64_t parts_of_panel(const tn_contraction *c) {
  return c->pairs_by_tap ? tn_type_static_count(&c->taps) : 1;
}

static int64_t panel_count(const tn_contraction *c) {
  return weights_of(c)->type.dims[tn_panel_axis(c)]->value * parts_of_panel(c);
}

// Without its padding.
static int width_of(const tn_contraction *c, int64_t panel) {
  int64_t left = c->columns->value - (panel / parts_of_panel(c) * TN_PANEL_WIDTH);
  return left < TN_PANEL_WIDTH ? (int)left : TN_PANEL_WIDTH;
}

static float from_bits(uint32_t bits) {
  float x;
  memcpy(&x, &bits, sizeof x);
  return x;
}

// A NaN comes out as an infinity.
static float from_float16(uint32_t bits) {
  enum { EXPONENT = 0x7c00, INFINITE = 0x7f800000 };
  uint32_t size = (bits & 0x7fff) << 13 | ((bits & EXPONENT) == EXPONENT ? INFINITE : 0);
  return from_bits((bits & 0x8000) << 16 | size) * 0x1p112F;
}

// `number` counts through all the panels.
static void read_row(const char *weights, tn_dtype dtype, int64_t number, panel_row row) {
  uint16_t narrow[TN_PANEL_WIDTH];
  if (dtype == TN_F32) {
    memcpy(row, weights + (number * sizeof(panel_row)), sizeof(panel_row));
    return;
  }
  memcpy(narrow, weights + (number * sizeof narrow), sizeof narrow);
  for (int j = 0; j < TN_PANEL_WIDTH; j++)
    row[j] = dtype == TN_F16 ? from_float16(narrow[j]) : from_bits((uint32_t)narrow[j] << 16);
}

// The squares at which weights are clipped, in units.
static const float levels[LEVELS] = {0x1p-4F, 0x1p-6F, 0x1p-8F, 0x1p-10F};

// Sums down each column of a panel. All but the excess are in units.
typedef struct column_sums {
  double excess[TN_PANEL_WIDTH];
  panel_row pairs;  // The squares of their products.
  panel_row squares, clipped[LEVELS];
} column_sums;

static column_sums sum_columns(const tn_contraction *c, int64_t panel, float unit) {
  const char *weights = tn_constant_elements(c->frame, weights_of(c));
  int64_t steps = tn_packed_steps(c)->value, paired = steps - (steps % TN_PAIRED_STEPS);
  float inverse = 1 / (unit * unit);
  column_sums s = {0};
  panel_row row, before = {0};
  for (int64_t k = 0; k < steps; k++) {
    read_row(weights, c->panel_dtype, (panel * steps) + k, row);
    for (int j = 0; j < TN_PANEL_WIDTH; j++) {
      float square = row[j] * row[j] * inverse;
      s.squares[j] += square;
#pragma GCC unroll LEVELS
      for (int n = 0; n < LEVELS; n++) s.clipped[n][j] += square < levels[n] ? square : levels[n];
    }
    if (k % TN_PAIR_DISTANCE == 0) memcpy(before, row, sizeof row);
    if (k % TN_PAIR_DISTANCE != 1 || k >= paired) continue;
    float sign = k % TN_PAIRED_STEPS < TN_PAIR_DISTANCE ? 1 : -1;
    for (int j = 0; j < TN_PANEL_WIDTH; j++) {
      float product = before[j] * row[j];
      s.excess[j] += sign * product;
      s.pairs[j] += (product * inverse) * (product * inverse);
    }
  }
  return s;
}

// With w = min(a², 1) and any level t, a result's squared terms sum to at least
//
//   sum of w * min(b², t)  >=  sum of min(b², t) - t * steps * (1 - fill)
//
// Those of its excess sum to the column's `pairs`, and 1 for each of the row's.
static float least_fill(const column_sums *s, int j, float steps) {
  enum { MOST_EXCESS = 64 };
  float needed = ((s->pairs[j] + (steps / TN_PAIR_DISTANCE)) / (MOST_EXCESS * MOST_EXCESS)) +
                 (s->squares[j] * TN_OUTLIER_WEIGHT);
  float least = INFINITY;
  for (int n = 0; n < LEVELS; n++)
    least = fminf(least, 1 - ((s->clipped[n][j] - needed) / (levels[n] * steps)));
  return least;
}

static tn_paired_panel pair_panel(const tn_contraction *c, int64_t panel, float unit) {
  column_sums s = sum_columns(c, panel, unit);
  tn_paired_panel paired = {.unit = unit, .steps = (float)tn_packed_steps(c)->value};
  for (int j = 0; j < width_of(c, panel); j++) {
    paired.excess[j] = (float)s.excess[j];
    paired.least_fill = fmaxf(paired.least_fill, least_fill(&s, j, paired.steps));
  }
  return paired;
}

// ---- Samples

static int sample_count(const tn_contraction *c) {
  return panel_count(c) < SAMPLES ? (int)panel_count(c) : SAMPLES;
}

static int64_t sample(const tn_contraction *c, int number) {
  return number * panel_count(c) / sample_count(c);
}

static int compare_floats(const void *a, const void *b) {
  return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

// That of the median column.
static float unit_of(const tn_contraction *products, int count) {
  float pairs[TN_MOST_SIBLINGS * SAMPLES * TN_PANEL_WIDTH];
  size_t columns = 0;
  for (const tn_contraction *c = products; c < products + count; c++) {
    for (int number = 0; number < sample_count(c); number++) {
      column_sums s = sum_columns(c, sample(c, number), 1);
      for (int j = 0; j < width_of(c, sample(c, number)); j++)
        pairs[columns++] = fminf(s.pairs[j], INFINITY);
    }
  }
  qsort(pairs, columns, sizeof *pairs, compare_floats);
  float mean = pairs[columns / 2] * TN_PAIR_DISTANCE / (float)tn_packed_steps(products)->value;
  return fminf(fmaxf(sqrtf(sqrtf(mean)), 0x1p-20F), 0x1p20F);
}

// Whether the first panel's weights are all multiples of 2^-16 of the largest. Their plain sums
// may well be exact, and must stay so.
static bool is_coarse(const tn_contraction *c) {
  const char *weights = tn_constant_elements(c->frame, weights_of(c));
  float largest = 0;
  panel_row row;
  for (int64_t k = 0; k < tn_packed_steps(c)->value; k++) {
    read_row(weights, c->panel_dtype, k, row);
    for (int j = 0; j < TN_PANEL_WIDTH; j++) largest = fmaxf(largest, fabsf(row[j]));
    for (int j = 0; j < TN_PANEL_WIDTH; j++)
      if (row[j] != 0 &&
          fmod(row[j], ldexp(1, (int)logbf(fminf(largest, 0x1p20F)) - TN_COARSE_BITS)) != 0)
        return false;
  }
  return true;
}

bool tn_can_pair(const tn_contraction *c, int lanes) {
  (void)lanes;
  const tn_value *left = tn_node_input(c->node, 0);
  const tn_dim *stride = tn_stride_of(c->frame, left, left->type.rank - 1);
  return c->sum_dtype == TN_F32 && tn_constant_elements(c->frame, weights_of(c)) &&
         tn_type_static_count(&c->outer) == 1 && stride && tn_dim_is(stride, 1) &&
         tn_dim_is_constant(c->columns) && c->columns->value > 0 &&
         tn_packed_steps(c)->value >= TN_PAIRED_STEPS &&
         (tn_type_static_count(&c->taps) == 1 || c->depth->value % TN_PAIRED_STEPS == 0) &&
         !is_coarse(c);
}

double tn_paired_share(const tn_contraction *products, int count) {
  float unit = unit_of(products, count);
  double share = 0;
  for (const tn_contraction *c = products; c < products + count; c++)
    for (int number = 0; number < sample_count(c); number++)
      if (pair_panel(c, sample(c, number), unit).least_fill <= tn_percent(TN_USUAL_FILL))
        share += 1.0 / sample_count(c) / count;
  return share;
}

tn_argument tn_pair_panels(tn_arena *arena, const tn_contraction *products, int count, int k) {
  float unit = unit_of(products, count);
  tn_paired_panel *panels = TN_NEW_ARRAY(arena, tn_paired_panel, panel_count(&products[k]));
  for (int64_t panel = 0; panel < panel_count(&products[k]); panel++)
    panels[panel] = pair_panel(&products[k], panel, unit);
  return (tn_argument){TN_ARGUMENT_DATA, .data = panels,
                       .bytes = panel_count(&products[k]) * (int64_t)sizeof *panels};
}
