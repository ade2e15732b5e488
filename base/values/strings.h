// base/values/strings.h: interned texts. An element of a string tensor is the number of one.
//
// Equal texts have equal numbers, so kernels move and compare strings as integers. The runtime
// uses this too, which is why it has no arena and never raises.
#ifndef TENON_BASE_VALUES_STRINGS_H
#define TENON_BASE_VALUES_STRINGS_H

#include "base/allocator.h"
#include "base/values/dtype.h"

enum { TN_STRING_SLACK = 16 };

// Any bytes, and after them a NUL that `size` does not count. Unless a table's text is empty,
// TN_STRING_SLACK bytes past its end may be read.
typedef struct tn_string {
  const char *bytes;
  size_t size;
} tn_string;

// Start it zeroed. "" is 0, and the others count up from 1 in the order in which they came.
typedef struct tn_strings {
  // NULL, or a table whose texts come first. It has no base itself, and must not change.
  const struct tn_strings *base;
  const tn_allocator *allocator;  // May be NULL.
  bool allows_repeats;            // Every text then gets a new number, which spares the search.
  tn_string *items;
  size_t count;
  struct tn_string_slot *slots;  // Open addressing.
  size_t slot_count;
  struct tn_string_chunk *chunk;
} tn_strings;

// The bytes stay where they are until the table is cleared. A number that no text has gives "".
static inline tn_string tn_strings_get(const tn_strings *strings, uint64_t number) {
  size_t before = strings->base ? strings->base->count : 0;
  if (number == 0 || number > before + strings->count) return (tn_string){"", 0};
  return number <= before ? strings->base->items[number - 1] : strings->items[number - 1 - before];
}
// False where memory is short.
bool tn_strings_intern(tn_strings *strings, const void *bytes, size_t size, uint64_t *number);
// Room for the next text, or NULL. One that is written there is interned without a copy.
char *tn_strings_reserve(tn_strings *strings, size_t size);
// Writes to `numbers` what the elements of `tensor`, which are numbers in `from`, are in `to`.
bool tn_strings_translate(tn_strings *to, const tn_strings *from, const tn_tensor *tensor,
                          uint64_t *numbers);
// Into an empty table with the same base and rule for repeats. Every text keeps its number.
bool tn_strings_copy(tn_strings *to, const tn_strings *from);
// The text of a string tensor's k-th element.
static inline tn_string tn_string_at(const tn_strings *strings, const tn_tensor *tensor,
                                     int64_t k) {
  uint64_t number;
  memcpy(&number, (const char *)tensor->data + ((size_t)k * sizeof number), sizeof number);
  return tn_strings_get(strings, number);
}

// Forgets the table's own texts but keeps memory, so that a steady state allocates nothing.
void tn_strings_clear(tn_strings *strings);
// Gives the memory back too. The table can still be used.
void tn_strings_release(tn_strings *strings);
// The memory that it holds, to within a factor of two.
size_t tn_strings_bytes(const tn_strings *strings);

#endif
