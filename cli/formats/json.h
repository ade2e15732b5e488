// cli/formats/json.h: tensors written as nested lists. These raise on the arena's diag, and
// the arena owns what they return.
#ifndef TENON_CLI_FORMATS_JSON_H
#define TENON_CLI_FORMATS_JSON_H

#include <cjson/cJSON.h>

#include "base/text/text.h"
#include "base/values/datum.h"
#include "base/values/intern.h"

// Hands `json` to the arena. NULL means that cJSON ran out of memory.
cJSON *tn_own_json(tn_arena *arena, cJSON *json);

const cJSON *tn_parse_json(tn_arena *arena, const tn_text *source);
// One number or truth value, or a list, object, string or null; NULL for anything else.
const cJSON *tn_parse_literal(tn_arena *arena, const char *source);

// The elements take the type of `declared`, and a value that it cannot hold is refused. Messages
// start with `label`. A sequence is a list, a map an object, and an empty optional null.
tn_datum tn_json_to_datum(tn_arena *arena, tn_strings *strings, const cJSON *json,
                          const tn_datum *declared, const char *label);

#endif
