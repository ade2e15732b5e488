// Keys that lie close together index a table, as the numbers of strings mostly do. Others go
// through a perfect hash. Either way, a look-up is a few gathers, however long the list is.
#include "frontend/ops/ml/lookup.h"

#include <stdlib.h>

#include "base/values/element.h"
#include "frontend/ops/ml/ml.h"
#include "frontend/ops/movement/selection.h"

// A table may have this many entries for each key, and this many more.
enum { SPARSEST = 6, SPARE_ENTRIES = 256 };

typedef struct entry {
  int64_t key;
  int32_t position;
} entry;

typedef struct key_list {
  int64_t *keys;  // By position.
  int32_t length;
  entry *entries;  // Of the distinct keys, in ascending order.
  int32_t count;
} key_list;

static int compare_entries(const void *left, const void *right) {
  const entry *x = left, *y = right;
  if (x->key != y->key) return x->key < y->key ? -1 : 1;
  return (x->position > y->position) - (x->position < y->position);
}

static key_list read_keys(tn_builder *b, tn_value *list) {
  bool is_own_key = tn_dtype_is(list->type.dtype, TN_SIGNED | TN_TEXT);
  const tn_tensor *keys = tn_known_constant(b, is_own_key ? list : tn_sort_keys(b, list));
  if (!keys || keys->shape[0] > INT32_MAX / 4)
    tn_unsupported(b, "there are too many keys of this type");
  key_list l = {.length = (int32_t)keys->shape[0]};
  l.keys = TN_NEW_ARRAY(b->graph->arena, int64_t, l.length);
  l.entries = TN_NEW_ARRAY(b->graph->arena, entry, l.length);
  for (int32_t k = 0; k < l.length; k++) {
    l.keys[k] = tn_element_as_int(keys->dtype, keys->data, k);
    l.entries[k] = (entry){l.keys[k], k};
  }
  qsort(l.entries, (size_t)l.length, sizeof *l.entries, compare_entries);
  for (int32_t k = 0; k < l.length; k++)
    if (k + 1 == l.length || l.entries[k + 1].key != l.entries[k].key)
      l.entries[l.count++] = l.entries[k];
  return l;
}

static int32_t *new_table(tn_builder *b, int64_t size, int32_t fill) {
  int32_t *table = TN_NEW_ARRAY(b->graph->arena, int32_t, size);
  for (int64_t k = 0; k < size; k++) table[k] = fill;
  return table;
}

static tn_value *read_table(tn_builder *b, int32_t *table, int64_t size, tn_value *place) {
  return tn_take(b, tn_constant(b, &(tn_tensor){TN_I32, 1, {size}, table}), place, 0);
}

static tn_value *unsigned_number(tn_builder *b, uint64_t value) {
  return tn_scalar_int(b, TN_U64, (int64_t)value);
}

// The entry after the last key's serves all that lies outside.
static tn_value *find_by_offset(tn_builder *b, const key_list *l, tn_value *key, int64_t span) {
  int32_t *table = new_table(b, span + 2, l->length);
  int64_t least = l->entries[0].key;
  for (int32_t k = 0; k < l->count; k++) table[l->entries[k].key - least] = l->entries[k].position;
  tn_value *offset = tn_cast(b, tn_sub(b, key, tn_scalar_int(b, TN_I64, least)), TN_U64);
  return read_table(b, table, span + 2, tn_min(b, offset, unsigned_number(b, (uint64_t)span + 1)));
}

// ---- Hash and displace (Belazzougui, Botelho and Dietzfelbinger, 2009)
//
// The top bits of key * multiplier name a bucket, and the next ones a slot. Each bucket has a
// displacement that moves all its keys to slots of their own.

typedef struct perfect_hash {
  int bits;  // Of a slot. A bucket has one fewer.
  uint64_t multiplier;
  int32_t *displacements, *positions;
} perfect_hash;

static int32_t bucket_of(const perfect_hash *h, int64_t key) {
  return (int32_t)((uint64_t)key * h->multiplier >> (65 - h->bits));
}

static int32_t slot_of(const perfect_hash *h, int64_t key) {
  return (int32_t)((uint64_t)key * h->multiplier << (h->bits - 1) >> (64 - h->bits));
}

// `next` chains the bucket's entries from `first` on. Free slots hold -1.
static bool displace(perfect_hash *h, const key_list *l, int32_t first, const int32_t *next) {
  for (int32_t by = 0; by < INT64_C(1) << h->bits; by++) {
    int32_t k = first;
    for (; k >= 0 && h->positions[slot_of(h, l->entries[k].key) ^ by] < 0; k = next[k])
      h->positions[slot_of(h, l->entries[k].key) ^ by] = l->entries[k].position;
    h->displacements[bucket_of(h, l->entries[first].key)] = by;
    if (k < 0) return true;
    for (int32_t placed = first; placed != k; placed = next[placed])
      h->positions[slot_of(h, l->entries[placed].key) ^ by] = -1;
  }
  return false;
}

// Fails where two keys share both bucket and slot, which at most half of all multipliers cause.
static bool try_multiplier(tn_builder *b, perfect_hash *h, const key_list *l) {
  int64_t slots = INT64_C(1) << h->bits;
  int32_t *firsts = new_table(b, slots / 2, -1), *next = new_table(b, l->count, -1);
  h->displacements = new_table(b, slots / 2, 0);
  h->positions = new_table(b, slots, -1);
  for (int32_t k = 0; k < l->count; k++) {
    int32_t *first = &firsts[bucket_of(h, l->entries[k].key)];
    next[k] = *first;
    *first = k;
  }
  for (int64_t bucket = 0; bucket < slots / 2; bucket++)
    if (firsts[bucket] >= 0 && !displace(h, l, firsts[bucket], next)) return false;
  return true;
}

// A free slot's -1 reads the last key, which the key at hand cannot be.
static tn_value *find_by_hash(tn_builder *b, const key_list *l, tn_value *key) {
  perfect_hash h = {.bits = 2};
  while (INT64_C(1) << (h.bits - 1) < l->count) h.bits++;
  do h.multiplier = tn_random_mix(h.multiplier, 0) | 1;
  while (!try_multiplier(b, &h, l));

  int64_t slots = INT64_C(1) << h.bits;
  tn_value *hash = tn_mul(b, tn_cast(b, key, TN_U64), unsigned_number(b, h.multiplier));
  hash = tn_binary(b, TN_OP_SHR, hash, unsigned_number(b, 65 - (2 * h.bits)));
  tn_value *bucket = tn_binary(b, TN_OP_SHR, hash, unsigned_number(b, h.bits));
  tn_value *slot = tn_cast(b, tn_and(b, hash, unsigned_number(b, slots - 1)), TN_I32);
  slot = tn_binary(b, TN_OP_XOR, slot, read_table(b, h.displacements, slots / 2, bucket));
  tn_value *position = read_table(b, h.positions, slots, slot);
  tn_value *found = tn_eq(b, tn_take(b, tn_int_vector(b, l->keys, l->length), position, 0), key);
  return tn_select(b, found, position, tn_scalar_int(b, TN_I32, l->length));
}

tn_value *tn_find_in_list(tn_builder *b, tn_value *x, tn_value *list) {
  if (x->type.dtype != list->type.dtype)
    tn_refuse(b, "cannot look up %s among keys of %s", tn_dtype_long_name(x->type.dtype),
              tn_dtype_long_name(list->type.dtype));
  key_list l = read_keys(b, list);
  uint64_t span = (uint64_t)l.entries[l.count - 1].key - (uint64_t)l.entries[0].key;
  return span <= ((uint64_t)l.count * SPARSEST) + SPARE_ENTRIES
             ? find_by_offset(b, &l, tn_sort_keys(b, x), (int64_t)span)
             : find_by_hash(b, &l, tn_sort_keys(b, x));
}
