// This file alone is compiled for x86-64-v4.
#ifdef __AVX512F__
#include "runtime/builtins/simd/routines.h"

const tn_simd tn_simd_avx512 = TN_SIMD_ROUTINES;
#else
#include "runtime/builtins/simd/simd.h"

const tn_simd tn_simd_avx512 = {0};
#endif
