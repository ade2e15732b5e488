// runtime/builtins/nonzero.c: the coordinates of a mask's true elements.
#include "runtime/builtins/bits.h"
#include "runtime/builtins/builtins.h"

// Turns the ascending row-major positions in `places` into those along the last axis of a line of
// `width`, and writes the lines' numbers to `lines`.
static void split_off(tn_loose_int *places, tn_loose_int *lines, int64_t count, int64_t width) {
  for (int64_t k = 0, line = 0, start = 0; k < count; k++) {
    if (places[k] - start >= width) {
      line = places[k] - start < 2 * width ? line + 1 : places[k] / width;
      start = line * width;
    }
    lines[k] = line;
    places[k] -= start;
  }
}

bool tn_builtin_nonzero(const tn_tensor *inputs, tn_tensor *results, const atomic_bool *cancelled) {
  const tn_tensor *mask = &inputs[0];
  int64_t room = results->shape[1], found = 0;
  if (mask->dtype != TN_BOOL || !tn_tensor_is(results, TN_I64, 2, (int64_t[]){mask->rank, room}))
    return false;
  if (mask->rank == 0) return room == *(const uint8_t *)mask->data;
  if (room == 0) return true;

  tn_loose_int *places = (tn_loose_int *)results->data + ((mask->rank - 1) * room);
  for (int64_t start = 0, count = tn_tensor_count(mask); start < count; start += TN_WORD_BITS) {
    if (tn_is_set(cancelled)) return false;
    const uint8_t *block = (const uint8_t *)mask->data + start;
    uint64_t bits = tn_low_bits(block, tn_lesser(count - start, TN_WORD_BITS));
    for (; bits; bits &= bits - 1) {
      if (found == room) return false;
      places[found++] = start + __builtin_ctzll(bits);
    }
  }
  for (int axis = mask->rank - 1; axis > 0 && found == room; axis--, places -= room)
    split_off(places, places - room, room, mask->shape[axis]);
  return found == room;
}
