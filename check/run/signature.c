#include "check/run/signature.h"

#include <ctype.h>
#include <string.h>

#include "base/text/text.h"

enum { LONGEST_MESSAGE = 160 };

static size_t line_length(const char *line) {
  return strcspn(line, "\n");
}

static const char *next_line(const char *line) {
  line += line_length(line);
  return line + (*line == '\n');
}

// Past the quotation or the brackets that start at `c`; else `c`.
static const char *skip_enclosed(const char *c, const char *end, bool starts_word) {
  const char *closing =
      starts_word && strchr("'\"`", *c) ? memchr(c + 1, *c, (size_t)(end - c - 1)) : NULL;
  if (closing) return closing + 1;
  if (!strchr("([{", *c)) return c;
  int depth = 0;
  do {
    depth += (strchr("([{", *c) != NULL) - (strchr(")]}", *c) != NULL);
  } while (++c < end && depth);
  return c;
}

// Appends the line's plain words.
static void add_words(tn_text *text, const char *line) {
  const char *end = line + line_length(line);
  for (const char *c = line; c < end && text->size < LONGEST_MESSAGE;) {
    const char *after = skip_enclosed(c, end, c == line || !isalnum((unsigned char)c[-1]));
    size_t length = after == c ? strcspn(c, " \t\r\n([{=") : 0;
    bool is_plain = isalpha((unsigned char)*c) && strcspn(c, "0123456789/") >= length;
    if (length && is_plain) tn_text_printf(text, "%s%.*s", text->size ? " " : "", (int)length, c);
    c = after > c ? after : c + (length ? length : 1);
  }
}

// The last frame of Python's traceback, or NULL.
static const char *last_frame(const char *reason) {
  const char *frame = NULL;
  for (const char *line = reason; *line; line = next_line(line))
    if (!strncmp(line, "  File \"", strlen("  File \"")) &&
        memmem(line, line_length(line), ", in ", 5))
      frame = line;
  return frame;
}

static void add_exception(tn_text *text, const char *frame) {
  const char *code = next_line(frame), *exception = code;
  while (*exception == ' ') exception = next_line(exception);
  size_t type = strcspn(exception, ":\n");
  tn_text message = {.arena = text->arena};
  add_words(&message, exception + type);
  tn_text_printf(text, "%.*s", (int)type, exception);
  if (!message.size && code != exception) {  // Not the line's number, which any edit would change.
    code += strspn(code, " ");
    tn_text_printf(text, " at `%.*s`", (int)line_length(code), code);
  }
  const char *function = strstr(frame, ", in ") + 1;
  tn_text_printf(text, "%.*s%s%s", (int)line_length(function), function, message.size ? ": " : "",
                 tn_text_string(&message));
}

bool tn_is_silent(const char *reason) {
  return !strncmp(reason, "it crashed", strlen("it crashed")) ||
         !strncmp(reason, "it was stopped", strlen("it was stopped"));
}

const char *tn_failure_signature(tn_arena *arena, const char *reason) {
  static const char ended[] = "it ended with status";
  tn_text text = {.arena = arena};
  const char *frame = last_frame(reason), *last = strrchr(reason, '\n');
  if (tn_is_silent(reason)) {
    add_words(&text, tn_arena_format(arena, "%.*s", (int)strcspn(reason, ",\n"), reason));
  } else if (frame) {
    add_exception(&text, frame);
  } else if (!strncmp(reason, ended, strlen(ended))) {
    if (last) add_words(&text, last + 1);
    if (!text.size) tn_text_printf(&text, "%.*s", (int)strcspn(reason, ",\n"), reason);
  } else {
    for (const char *line = reason; *line; line = next_line(line)) add_words(&text, line);
  }
  return tn_text_string(&text);
}
