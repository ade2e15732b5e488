// tests/support/test.h: cmocka, with an arena for each test.
#ifndef TENON_TESTS_SUPPORT_TEST_H
#define TENON_TESTS_SUPPORT_TEST_H

// cmocka.h needs these first.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
// clang-format off
#include <cmocka.h>
// clang-format on

#include "base/arena.h"

typedef void (*tn_test_body)(tn_arena *arena);

// A row of a CMUnitTest array. The test fails if its body raises.
#define TN_TEST(body)                                                           \
  {                                                                             \
    .name = #body, .test_func = tn_test_run, .initial_state = &(tn_test_body) { \
      body                                                                      \
    }                                                                           \
  }

void tn_test_run(void **state);

// Fails unless `body` raises `status` with a message that contains `fragment`.
void tn_expect_raise(tn_arena *arena, void (*body)(void *), void *argument, tn_status status,
                     const char *fragment);

#endif
