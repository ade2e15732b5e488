// tests/faults/faults.h: deliberate faults, to test the checker with.
//
// They are linked over the real functions with the linker's --wrap, into build/tests/faulty_tenon
// alone. The environment's TENON_FAULT names the one that is switched on.
#ifndef TENON_TESTS_FAULTS_FAULTS_H
#define TENON_TESTS_FAULTS_FAULTS_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static inline bool tn_fault_is(const char *name) {
  const char *chosen = getenv("TENON_FAULT");
  return chosen && !strcmp(chosen, name);
}

// Declares real_NAME, and begins the function that every other file calls in its place.
#define TN_WRAP(type, name, ...)                           \
  type real_##name(__VA_ARGS__) __asm__("__real_" #name);  \
  type wrong_##name(__VA_ARGS__) __asm__("__wrap_" #name); \
  type wrong_##name(__VA_ARGS__)

#endif
