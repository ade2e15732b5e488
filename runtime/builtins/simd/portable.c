#include "runtime/builtins/simd/routines.h"

const tn_simd tn_simd_portable = TN_SIMD_ROUTINES;
