// opener/key.h: the name of an entry of the cache, from all that decides its bytes.
//
//   GROUP-SALT-DIGEST-COUNT-TARGETS.tenon
//
// The digest is XXH3's, of 128 bits, which keeps up with reading the files. Whoever knows XXH3's
// secret can craft two models with one digest, so the secret is made from a random salt, which only
// those who may list the folder see. Entries of one group, which have the same compiler, flags and
// sizes, share their salt. So a model is hashed once, and an entry needs no other file beside it.
#ifndef TENON_OPENER_KEY_H
#define TENON_OPENER_KEY_H

#include "opener/origin.h"

// Each part is hexadecimal text.
typedef struct tn_key {
  char group[17];
  char salt[17];
  char digest[33];   // Of the compiler, the flags but --target, and the sources' content.
  char count[2];     // Of the targets, up to 9.
  char targets[17];  // Their names, and for "native" what this CPU is.
} tn_key;

// Without a salt and a digest. False where it is not certain what the compiler would read.
bool tn_start_key(tn_opening *o, tn_arguments flags, tn_key *key);
void tn_draw_salt(tn_key *key);
// Reads the sources, as they now are.
void tn_digest_key(tn_opening *o, tn_arguments flags, tn_key *key);

const char *tn_key_text(tn_arena *arena, const tn_key *key);
// From the name of an entry, with its suffix.
bool tn_parse_key(const char *name, tn_key *key);

#endif
