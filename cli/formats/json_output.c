#include "cli/formats/json_output.h"

#include <stdio.h>
#include <string.h>

#include "base/text/utf8.h"
#include "cli/formats/json.h"

cJSON *tn_new_json_object(tn_arena *arena) {
  return tn_own_json(arena, cJSON_CreateObject());
}

// cJSON escapes only what it must. A stray byte would make the whole unreadable, and the other
// control characters would reach a terminal.
tn_text tn_json_text(tn_arena *arena, const cJSON *json) {
  char *raw = cJSON_PrintUnformatted(json);
  if (!raw) tn_raise(tn_arena_diag(arena), TN_NO_MEMORY, "out of memory");
  tn_arena_defer(arena, cJSON_free, raw);
  tn_text text = {.arena = arena};
  for (const char *c = raw; *c;) {
    tn_shown_character shown;
    size_t length = tn_show_character(c, "", shown);
    if (!tn_utf8_length(c)) {
      tn_text_printf(&text, "\\ufffd");
    } else if (strncmp(shown, "\\x", 2) == 0) {
      tn_text_printf(&text, "\\u00%s", shown + 2);
    } else {
      tn_text_append(&text, shown, strlen(shown));
    }
    c += length;
  }
  tn_text_append(&text, "\n", 1);
  return text;
}

void tn_print_json(tn_arena *arena, const cJSON *json) {
  tn_text text = tn_json_text(arena, json);
  fputs(tn_text_string(&text), stdout);
}

cJSON *tn_append_json_object(cJSON *array) {
  cJSON *object = cJSON_CreateObject();
  if (cJSON_AddItemToArray(array, object)) return object;
  cJSON_Delete(object);
  return NULL;
}
