// xxHash takes its instructions from the compiler's flags, and this file alone gets -mavx2.
#include "runtime/load/hash_avx2.h"

void tn_hash_update_avx2(XXH3_state_t *state, const void *bytes, size_t size) {
  XXH3_64bits_update(state, bytes, size);
}
