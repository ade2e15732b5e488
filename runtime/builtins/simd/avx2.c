// This file alone is compiled for x86-64-v3.
#ifdef __AVX2__
#include "runtime/builtins/simd/routines.h"

const tn_simd tn_simd_avx2 = TN_SIMD_ROUTINES;
#else
#include "runtime/builtins/simd/simd.h"

const tn_simd tn_simd_avx2 = {0};
#endif
