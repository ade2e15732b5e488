// runtime/load/hash_avx2.h: xxHash, and its XXH3 once more for AVX2, which is three times as fast.
#ifndef TENON_RUNTIME_LOAD_HASH_AVX2_H
#define TENON_RUNTIME_LOAD_HASH_AVX2_H

#define XXH_INLINE_ALL
#include <xxhash.h>

// XXH3_64bits_update(), for a CPU of x86-64-v3 or above.
void tn_hash_update_avx2(XXH3_state_t *state, const void *bytes, size_t size);

#endif
