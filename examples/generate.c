// Greedy text from GPT-2 or SmolLM2, printed as it comes. The model takes input_ids,
// attention_mask, perhaps position_ids, and its past; vocab.json is from its repository on Hugging
// Face:
//
//   build/tenon compile model.onnx --cache auto -o model.tenon
//   cc -Ibuild/include examples/generate.c build/libtenon_rt.a -lcjson -lpthread -lm -o generate
//   ./generate model.tenon vocab.json 'The capital of France is' 40
//
// The keys and values never appear here: they stay in the context, and each run appends to them.
#include <cjson/cJSON.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tenon.h"

enum { MOST_PIECES = 1 << 18, MOST_TOKENS = 1024, MOST_JSON_BYTES = 16 << 20 };

static const char *pieces[MOST_PIECES];
static int64_t tokens[MOST_TOKENS], positions[MOST_TOKENS], mask[MOST_TOKENS];

// The vocabulary spells the 68 bytes that are not printable as the characters from U+0100 on.
static void restore_bytes(char *piece) {
  char *to = piece;
  for (const unsigned char *from = (unsigned char *)piece; *from; from++) {
    int code = *from;
    if (code >= 0xc0 && from[1]) code = (code & 0x1f) << 6 | (*++from & 0x3f);
    int k = code - 0x100;
    *to++ = (char)(k < 0 ? code : k <= ' ' ? k : k < 67 ? k + 94 : 0xad);
  }
  *to = '\0';
}

// The pieces point into the result.
static cJSON *read_pieces(const char *path) {
  static char text[MOST_JSON_BYTES];
  FILE *file = fopen(path, "r");
  if (!file) return NULL;
  cJSON *vocabulary = cJSON_ParseWithLength(text, fread(text, 1, sizeof text, file));
  fclose(file);
  for (cJSON *entry = vocabulary ? vocabulary->child : NULL; entry; entry = entry->next) {
    if (!entry->string || entry->valueint < 0 || entry->valueint >= MOST_PIECES) continue;
    restore_bytes(entry->string);
    pieces[entry->valueint] = entry->string;
  }
  return vocabulary;
}

// The longest piece each time, which for common words is what the model's own tokenizer gives.
static int64_t tokenize(const char *text) {
  int64_t count = 0;
  for (size_t longest; *text && count < MOST_TOKENS; text += longest ? longest : 1) {
    longest = 0;
    for (int k = 0; k < MOST_PIECES; k++) {
      size_t size = pieces[k] ? strlen(pieces[k]) : 0;
      if (size <= longest || strncmp(pieces[k], text, size) != 0) continue;
      tokens[count] = k;
      longest = size;
    }
    count += longest > 0;
  }
  return count;
}

static int64_t likeliest(const tenon_value *logits) {
  const int64_t *shape = tenon_value_shape(logits);
  const float *last = (const float *)tenon_value_data(logits) + ((shape[1] - 1) * shape[2]);
  int64_t best = 0;
  for (int64_t k = 1; k < shape[2] && k < MOST_PIECES; k++)
    if (last[k] > last[best]) best = k;
  return best;
}

static tenon_status bind_row(tenon_context *context, const char *name, const int64_t *row,
                             int64_t length, tenon_error *error) {
  return tenon_bind(context, name, TENON_INT64, 2, (int64_t[]){1, length}, NULL, row, error);
}

// The first run reads the whole prompt, and each later one only the newest token.
static bool generate(const tenon_model *model, tenon_context *context, int64_t count, long wanted,
                     tenon_error *error) {
  for (int k = 0; k < MOST_TOKENS; k++) positions[k] = k, mask[k] = 1;
  bool has_positions = tenon_model_find_input(model, "position_ids") >= 0;
  for (int64_t seen = 0; wanted > 0 && count < MOST_TOKENS; wanted--, seen = count++) {
    if (bind_row(context, "input_ids", tokens + seen, count - seen, error) ||
        bind_row(context, "attention_mask", mask, count, error) ||
        (has_positions &&
         bind_row(context, "position_ids", positions + seen, count - seen, error)) ||
        tenon_run(context, error))
      return false;
    tokens[count] = likeliest(tenon_output(context, 0));
    const char *piece = pieces[tokens[count]];
    if (!piece || strcmp(piece, "<|endoftext|>") == 0 || strcmp(piece, "<|im_end|>") == 0) break;
    fputs(piece, stdout);
    fflush(stdout);
  }
  putchar('\n');
  return true;
}

int main(int argc, char **argv) {
  if (argc != 5) {
    fprintf(stderr, "usage: generate MODEL.tenon vocab.json PROMPT TOKENS\n");
    return EXIT_FAILURE;
  }
  cJSON *vocabulary = read_pieces(argv[2]);
  int64_t count = tokenize(argv[3]);
  tenon_error error = {"the vocabulary cannot be read, or the prompt is empty"};
  tenon_model *model = NULL;
  tenon_context *context = NULL;
  bool done = count > 0 && tenon_model_open(argv[1], NULL, &model, &error) == TENON_OK &&
              tenon_context_create(model, NULL, &context, &error) == TENON_OK &&
              generate(model, context, count, strtol(argv[4], NULL, 10), &error);
  if (!done) fprintf(stderr, "%s\n", error.message);
  tenon_context_destroy(context);
  tenon_model_close(model);
  cJSON_Delete(vocabulary);
  return done ? EXIT_SUCCESS : EXIT_FAILURE;
}
