// cli/formats/json_output.h: reports as JSON. These raise on the arena's diag, and the arena owns
// what they return.
#ifndef TENON_CLI_FORMATS_JSON_OUTPUT_H
#define TENON_CLI_FORMATS_JSON_OUTPUT_H

#include <cjson/cJSON.h>

#include "base/text/text.h"

cJSON *tn_new_json_object(tn_arena *arena);
cJSON *tn_append_json_object(cJSON *array);
tn_text tn_json_text(tn_arena *arena, const cJSON *json);  // One line of valid UTF-8.
void tn_print_json(tn_arena *arena, const cJSON *json);

#endif
