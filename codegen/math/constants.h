// codegen/math/constants.h: the numbers that derive.py works out.
#ifndef TENON_CODEGEN_MATH_CONSTANTS_H
#define TENON_CODEGEN_MATH_CONSTANTS_H

#include <stdint.h>

typedef struct tn_polynomial {
  int count;
  double coefficients[25];  // The highest power first.
} tn_polynomial;

typedef struct tn_math_constants {
  double ln2[2];  // A sum, whose first part times any exponent is exact.
  double quarter_pi[2];
  tn_polynomial exp;   // e^r = 1 + r + r^2 P(r), for |r| <= ln(2)/2
  tn_polynomial coth;  // r coth(r/2) = 2 + r^2 P(r^2), likewise
  tn_polynomial log;   // ln((1+s)/(1-s)) = 2s + s^3 P(s^2), for |s| <= 3 - 2 sqrt(2)
  tn_polynomial sin;   // sin(r) = r + r^3 P(r^2), for |r| <= pi/4
  tn_polynomial cos;   // cos(r) = 1 + r^2 P(r^2)
  tn_polynomial atan;  // atan(t) = t + t^3 P(t^2), for |t| <= tan(pi/8)
  // For f32 alone:
  tn_polynomial erf_slope;  // erf(x) = u / sqrt(1 + u^2) with u = x + x P(x^2), for |x| <= 4
  // For f64 alone:
  tn_polynomial erfc_log;  // erfc(x) = e^-(x + x P(x)), for 0 <= x <= 6
  tn_polynomial log_tail;  // ln((1+s)/(1-s)) = 2s + 2s^3/3 + s^5 P(s^2)
} tn_math_constants;

extern const tn_math_constants tn_f32_constants;
extern const tn_math_constants tn_f64_constants;

enum { TN_PIECES = 16, TN_PIECE_TERMS = 6 };

// Piece k is a polynomial in x - k * step, for where that is at most half a step.
typedef struct tn_piecewise {
  double step;
  double coefficients[TN_PIECES][TN_PIECE_TERMS];  // The highest power first.
} tn_piecewise;

extern const tn_piecewise tn_erf_pieces;  // For f32.

// A sum. All parts but the last have 33 bits.
extern const double tn_half_pi_parts[4];
// The fraction 2/pi in base 2^24.
extern const int32_t tn_two_over_pi_digits[49];

#endif
