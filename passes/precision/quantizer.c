// Each block tries a few steps, around the one that takes its largest weight to an end of the
// integers' range. Each gives a set of integers, whose best scale follows by least squares. The
// set with the least error wins.
//
// The error is weighted. A term counts by the square of its gain, and a weight by its own square:
// the plain squared error would clip the large weights, which tend to meet the large activations.
// On SmolLM2 that predicts worse than rounding with no search at all.
//
// Neighbouring columns go through this together, as the lanes of the host's vectors.
#include "passes/precision/quantizer.h"

#include <math.h>

#include "base/values/element.h"

enum { LANES = 16, TERMS = TN_QUANTIZED_BLOCK };

typedef struct square {
  float weights[TERMS][LANES];  // Zeros past the matrix's edges.
  float importance[TERMS][LANES];
  float extreme[LANES];   // The weight of the largest size, with its sign.
  float lowest, highest;  // Of the integers.
} square;

static float nearest(const square *s, float steps) {
  const float shifter = 0x1.8p23F;  // The sum's last bit is worth 1.
  steps = steps > s->lowest ? steps : s->lowest;
  steps = steps < s->highest ? steps : s->highest;
  return (steps + shifter) - shifter;
}

// Divides each column by its extreme, so that no square overflows or vanishes. False where a weight
// is not finite, or so large that `blocks` would not pack it.
static bool load(square *s, const float *first, int64_t stride, int terms, int lanes) {
  float extreme[LANES] = {0};
  int is_usable = 1;
  memset(s->weights, 0, sizeof s->weights);
  for (int k = 0; k < terms; k++)
    memcpy(s->weights[k], first + (k * stride), (size_t)lanes * sizeof(float));
  for (int k = 0; k < TERMS; k++) {
    for (int n = 0; n < LANES; n++) {
      float w = s->weights[k][n];
      is_usable &= fabsf(w) < 0x1p40F;
      extreme[n] = fabsf(w) > fabsf(extreme[n]) ? w : extreme[n];
    }
  }
  for (int n = 0; n < LANES; n++) {
    s->extreme[n] = extreme[n];
    extreme[n] = extreme[n] == 0 ? 1 : extreme[n];
  }
  for (int k = 0; k < TERMS; k++)
    for (int n = 0; n < LANES; n++) s->weights[k][n] /= extreme[n];
  return is_usable;
}

static void weigh(square *s, const float *gains, int terms) {
  const float least_square = 0.1F, least_gain = 0x1p-10F;
  float largest = 0;
  for (int k = 0; gains && k < terms; k++) largest = fmaxf(largest, fabsf(gains[k]));
  for (int k = 0; k < TERMS; k++) {
    float gain = gains && k < terms && largest > 0 && isfinite(largest)
                     ? fmaxf(fabsf(gains[k]) / largest, least_gain)
                     : 1;
    for (int n = 0; n < LANES; n++)
      s->importance[k][n] = gain * gain * ((s->weights[k][n] * s->weights[k][n]) + least_square);
  }
}

// With the extreme at `place`. The fit is what the integers explain of the weights' squares.
static void try_place(const square *s, float place, float *best_fit, float *best_scale) {
  float products[LANES] = {0}, squares[LANES] = {0};
  for (int k = 0; k < TERMS; k++) {
    for (int n = 0; n < LANES; n++) {
      float w = s->weights[k][n], q = nearest(s, w * place);
      products[n] += s->importance[k][n] * q * w;
      squares[n] += s->importance[k][n] * q * q;
    }
  }
  for (int n = 0; n < LANES; n++) {
    float scale = squares[n] > 0 ? products[n] / squares[n] : 0;
    if (scale * products[n] <= best_fit[n]) continue;
    best_fit[n] = scale * products[n];
    best_scale[n] = scale;
  }
}

// In float16, which takes half the memory, unless that is too coarse.
static float shortened(float scale) {
  uint16_t half;
  float back;
  tn_elements_cast(TN_F16, &half, TN_F32, &scale, 1);
  tn_elements_cast(TN_F32, &back, TN_F16, &half, 1);
  return fabsf(back - scale) <= fabsf(scale) * 0x1p-7F ? back : scale;
}

static void choose_scales(const square *s, int bits, float *scales) {
  // Steps from the end of the range. The negative end is the longer, and the scale takes the sign.
  static const float nibble_places[] = {-9,    -8.6F, -8.3F, -8,   -7.7F, -7.4F,
                                        -7.1F, -6.8F, 7,     7.4F, 6.6F};
  static const float byte_places[] = {-128, -127, -126, -125};
  const float *places = bits == 4 ? nibble_places : byte_places;
  float fits[LANES] = {0};
  for (int n = 0; n < LANES; n++) scales[n] = 0;
  for (int k = 0; k < (bits == 4 ? TN_COUNT_OF(nibble_places) : TN_COUNT_OF(byte_places)); k++)
    try_place(s, places[k], fits, scales);
  for (int n = 0; n < LANES; n++) scales[n] = shortened(scales[n] * s->extreme[n]);
}

static void store(tn_block_matrix *m, const square *s, const float *scales, int8_t *first,
                  int terms, int lanes) {
  float steps[LANES], errors[LANES] = {0}, norms[LANES] = {0};
  for (int n = 0; n < LANES; n++) steps[n] = scales[n] == 0 ? 0 : s->extreme[n] / scales[n];
  for (int k = 0; k < terms; k++) {
    int8_t integers[LANES];
    for (int n = 0; n < LANES; n++) {
      float w = s->weights[k][n] * s->extreme[n], q = nearest(s, s->weights[k][n] * steps[n]);
      errors[n] += (w - (q * scales[n])) * (w - (q * scales[n]));
      norms[n] += w * w;
      integers[n] = (int8_t)q;
    }
    memcpy(first + (k * m->integers.shape[1]), integers, (size_t)lanes);
  }
  for (int n = 0; n < LANES; n++) {
    m->squared_error += errors[n];
    m->squared_norm += norms[n];
  }
}

tn_block_matrix *tn_quantize_matrix(tn_arena *arena, const tn_tensor *floats, const float *gains,
                                    int bits) {
  int64_t depth = floats->shape[0], columns = floats->shape[1],
          blocks = (depth + TERMS - 1) / TERMS;
  int8_t *integers = TN_NEW_ARRAY(arena, int8_t, depth *columns);
  float *scales = TN_NEW_ARRAY(arena, float, blocks *columns);
  tn_block_matrix *m = TN_NEW(arena, tn_block_matrix);
  m->integers = (tn_tensor){
      .dtype = bits == 4 ? TN_I4 : TN_I8, .rank = 2, .shape = {depth, columns}, .data = integers};
  m->scales = (tn_tensor){.dtype = TN_F32, .rank = 2, .shape = {blocks, columns}, .data = scales};
  square s = {.lowest = (float)-(1 << (bits - 1)), .highest = (float)((1 << (bits - 1)) - 1)};
  for (int64_t block = 0; block < blocks; block++) {
    for (int64_t n = 0; n < columns; n += LANES) {
      int64_t k = block * TERMS, first = (k * columns) + n;
      int terms = depth - k < TERMS ? (int)(depth - k) : TERMS;
      int lanes = columns - n < LANES ? (int)(columns - n) : LANES;
      float chosen[LANES];
      if (!load(&s, (const float *)floats->data + first, columns, terms, lanes)) return NULL;
      weigh(&s, gains ? gains + k : NULL, terms);
      choose_scales(&s, bits, chosen);
      memcpy(scales + (block * columns) + n, chosen, (size_t)lanes * sizeof(float));
      store(m, &s, chosen, integers + first, terms, lanes);
    }
  }
  return m;
}
