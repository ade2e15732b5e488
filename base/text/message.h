// base/text/message.h: fitting a message into a buffer, for the compiler and the runtime alike.
//
// Contexts pile up in front and the cause comes last, so what is dropped is the middle.
#ifndef TENON_BASE_TEXT_MESSAGE_H
#define TENON_BASE_TEXT_MESSAGE_H

#include <string.h>

enum { TN_DRAFT_CAPACITY = 8192 };  // Of a message that is yet to be fitted.

static inline void tn_fit_message(char *message, size_t capacity, const char *draft) {
  size_t length = strlen(draft);
  if (length >= capacity) {
    size_t tail = capacity / 2, head = capacity - tail - sizeof "...";
    message = stpcpy(mempcpy(message, draft, head), "...");
    draft += length - tail;
    length = tail;
  }
  memcpy(message, draft, length + 1);
}

#endif
