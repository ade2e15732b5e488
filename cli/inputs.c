// cli/inputs.c: each word yields some values, and each value finds its input by the first of:
//
//   1. the NAME= before it,
//   2. the name that it has inside its file,
//   3. its file's name, where that leaves none over: input_0.npy input_1.npy must not be crossed
//      because the model calls its first input "input_1",
//   4. its position among those left.
#include "cli/inputs.h"

#include <string.h>
#include <unistd.h>

#include "base/system/file.h"
#include "base/system/output.h"
#include "base/text/suggest.h"
#include "cli/formats/json.h"
#include "cli/formats/npy.h"
#include "frontend/file/value_file.h"

typedef struct value {
  const char *path;   // NULL for a literal.
  const char *name;   // "" until it is known.
  tn_datum datum;     // Either this,
  const cJSON *json;  // or what becomes a datum once its type is known: JSON,
  const tn_text *pb;  // or a file that may be any message.
  tn_input *input;
} value;

typedef struct reader {
  tn_arena *arena;
  tn_strings *strings;
  tn_inputs inputs;
  TN_LIST(value) values;
} reader;

typedef struct file file;
typedef void decoder(file *f);

struct file {
  reader *reader;
  const char *path;
  const char *name;  // From NAME=, else NULL.
  tn_text content;
  decoder *decode;
};

static tn_input *find_input(const reader *r, const char *name) {
  for (int k = 0; k < r->inputs.count; k++) {
    if (strcmp(r->inputs.items[k].name, name) == 0) return &r->inputs.items[k];
  }
  return NULL;
}

static _Noreturn void refuse_name(const reader *r, const char *name) {
  tn_candidates names = {0};
  for (int k = 0; k < r->inputs.count; k++) TN_PUSH(r->arena, names, r->inputs.items[k].name);
  tn_raise(tn_arena_diag(r->arena), TN_INVALID, "no input is called '%s'; %s", name,
           tn_offer(r->arena, name, names, "none"));
}

// ---- Words to values

// NAME= renames a file's only value, and picks one of several.
static void add_member(file *f, value member, int member_count) {
  if (f->name && member_count > 1 && strcmp(member.name, f->name) != 0) return;
  if (f->name) member.name = f->name;
  if (*member.name && !find_input(f->reader, member.name)) refuse_name(f->reader, member.name);
  member.path = f->path;
  TN_PUSH(f->reader->arena, f->reader->values, member);
}

static void decode_npy(file *f) {
  tn_tensor tensor = tn_decode_npy(f->reader->arena, f->content.bytes, f->content.size);
  add_member(f, (value){.name = "", .datum.data = tensor}, 1);
}

static void decode_npz(file *f) {
  tn_named_tensors arrays = tn_decode_npz(f->reader->arena, f->content.bytes, f->content.size);
  for (int k = 0; k < arrays.count; k++) {
    add_member(f, (value){.name = arrays.items[k].name, .datum.data = arrays.items[k].tensor},
               arrays.count);
  }
}

static void decode_json(file *f) {
  const cJSON *json = tn_parse_json(f->reader->arena, &f->content);
  if (!cJSON_IsObject(json)) {
    add_member(f, (value){.name = "", .json = json}, 1);
    return;
  }
  for (const cJSON *member = json->child; member; member = member->next)
    add_member(f, (value){.name = member->string, .json = member}, cJSON_GetArraySize(json));
}

typedef struct pb_reading {
  const reader *reader;
  value *value;
  const tn_datum *declared;
} pb_reading;

static void read_pb(void *argument) {
  const pb_reading *p = argument;
  const tn_text *pb = p->value->pb;
  p->value->datum = tn_decode_pb(p->reader->arena, p->reader->strings, p->declared,
                                 tn_text_string(pb), pb->size, &p->value->name);
}

// The name that the file has when it is read as `declared`, or "".
static const char *name_in_pb(const file *f, const tn_datum *declared) {
  value v = {.pb = &f->content};
  tn_status status =
      tn_try(tn_arena_diag(f->reader->arena), read_pb, &(pb_reading){f->reader, &v, declared});
  return status == TN_OK ? v.name : "";
}

// Published test folders often name their values otherwise than the model does.
static void decode_pb(file *f) {
  const reader *r = f->reader;
  const char *name = name_in_pb(f, &(tn_datum){.kind = TN_KIND_TENSOR});
  for (const tn_input *input = r->inputs.items; input < r->inputs.items + r->inputs.count;
       input++) {
    bool is_plain = input->declared.kind == TN_KIND_TENSOR && !input->declared.is_optional;
    if (!is_plain && strcmp(name_in_pb(f, &input->declared), input->name) == 0) name = input->name;
  }
  const tn_text *pb = tn_arena_copy(r->arena, &f->content, sizeof f->content);
  add_member(f, (value){.name = find_input(r, name) ? name : "", .pb = pb}, 1);
}

// For a pipe or a file in memory, which has no suffix. A .pb file has no mark to know it by.
static void decode_by_content(file *f) {
  const char *start = tn_text_string(&f->content);
  (*start == '\x93' ? decode_npy : *start == 'P' ? decode_npz : decode_json)(f);
}

static decoder *decoder_of(const char *path) {
  if (tn_has_suffix(path, ".npy")) return decode_npy;
  if (tn_has_suffix(path, ".npz")) return decode_npz;
  if (tn_has_suffix(path, ".json")) return decode_json;
  if (tn_has_suffix(path, ".pb")) return decode_pb;
  return tn_names_descriptor(path) ? decode_by_content : NULL;
}

static void decode(void *argument) {
  file *f = argument;
  int before = f->reader->values.count;
  f->decode(f);
  if (f->name && f->reader->values.count == before)
    tn_raise(tn_arena_diag(f->reader->arena), TN_INVALID, "it holds no '%s'", f->name);
}

// The longest input name that `word` starts with as NAME=, or NULL. Names and paths may hold '='.
static const char *leading_name(const reader *r, const char *word) {
  const char *longest = NULL;
  for (int k = 0; k < r->inputs.count; k++) {
    const char *name = r->inputs.items[k].name;
    size_t length = strlen(name);
    if (strncmp(word, name, length) == 0 && word[length] == '=' &&
        (!longest || length > strlen(longest)))
      longest = name;
  }
  return longest;
}

static void read_word(reader *r, const char *word) {
  tn_diag *diag = tn_arena_diag(r->arena);
  const char *name = leading_name(r, word);
  const char *rest = name ? word + strlen(name) + 1 : word;
  if (!name && strchr(word, '=') && access(word, F_OK) != 0)
    refuse_name(r, tn_arena_format(r->arena, "%.*s", (int)strcspn(word, "="), word));

  file f = {.reader = r, .path = rest, .name = name, .decode = decoder_of(rest)};
  if (f.decode) {
    f.content = tn_read_file(r->arena, rest);
    if (tn_try(diag, decode, &f) != TN_OK)
      tn_raise(diag, diag->status, "%s: %s", rest, diag->message);
    return;
  }
  const cJSON *literal = name ? tn_parse_literal(r->arena, rest) : NULL;
  if (!literal)
    tn_raise(diag, TN_INVALID,
             "'%s' is neither a .npy, .npz, .json or .pb file nor a literal such as x=[1,2]", word);
  TN_PUSH(r->arena, r->values, (value){.name = name, .json = literal});
}

// ---- Values to inputs

static const char *file_stem(tn_arena *arena, const char *path) {
  const char *slash = strrchr(path, '/');
  const char *start = slash ? slash + 1 : path;
  const char *dot = strrchr(start, '.');
  return dot ? tn_arena_format(arena, "%.*s", (int)(dot - start), start) : "";
}

static bool is_taken(const reader *r, const tn_input *input) {
  for (int k = 0; k < r->values.count; k++) {
    if (r->values.items[k].input == input) return true;
  }
  return false;
}

static void match_by_name(reader *r) {
  bool stems_suffice = true;
  for (value *v = r->values.items; v < r->values.items + r->values.count; v++) {
    if (!*v->name && !find_input(r, file_stem(r->arena, v->path))) stems_suffice = false;
  }
  for (value *v = r->values.items; v < r->values.items + r->values.count; v++) {
    if (!*v->name && !stems_suffice) continue;
    tn_input *input = find_input(r, *v->name ? v->name : file_stem(r->arena, v->path));
    if (is_taken(r, input))
      tn_raise(tn_arena_diag(r->arena), TN_INVALID, "input '%s' is given twice", input->name);
    v->input = input;
  }
}

// Inputs that may be left out take only the values that the others can spare.
static void match_by_position(reader *r) {
  int spare = 0;
  for (int k = 0; k < r->values.count; k++) spare += !r->values.items[k].input;
  for (int k = 0; k < r->inputs.count; k++)
    spare -= tn_input_is_required(&r->inputs.items[k]) && !is_taken(r, &r->inputs.items[k]);

  int next = 0;
  for (value *v = r->values.items; v < r->values.items + r->values.count; v++) {
    while (!v->input) {
      if (next == r->inputs.count)
        tn_raise(tn_arena_diag(r->arena), TN_INVALID,
                 "%s: no input is left for it; the model has %d", v->path, r->inputs.count);
      tn_input *input = &r->inputs.items[next++];
      if (!is_taken(r, input) && (tn_input_is_required(input) || spare-- > 0)) v->input = input;
    }
  }
}

void tn_read_inputs(tn_arena *arena, tn_strings *strings, tn_words words, tn_inputs inputs) {
  reader r = {.arena = arena, .strings = strings, .inputs = inputs};
  for (int k = 0; k < words.count; k++) read_word(&r, words.items[k]);
  if (!r.values.count) return;
  match_by_name(&r);
  match_by_position(&r);
  for (value *v = r.values.items; v < r.values.items + r.values.count; v++) {
    if (v->json) {
      const char *label = tn_arena_format(arena, "%s%sinput '%s'", v->path ? v->path : "",
                                          v->path ? ": " : "", v->input->name);
      v->datum = tn_json_to_datum(arena, strings, v->json, &v->input->declared, label);
    }
    tn_diag *diag = tn_arena_diag(arena);
    if (v->pb && tn_try(diag, read_pb, &(pb_reading){&r, v, &v->input->declared}) != TN_OK)
      tn_raise(diag, diag->status, "%s: %s", v->path, diag->message);
    v->input->value = &v->datum;
  }
}

tn_example tn_example_of(const char *input, const tn_tensor *tensor) {
  tn_example example = {input, .rank = tensor->rank};
  memcpy(example.shape, tensor->shape, sizeof example.shape);
  return example;
}

tn_examples tn_examples_of(tn_arena *arena, tn_inputs inputs) {
  tn_examples examples = {0};
  for (int k = 0; k < inputs.count; k++) {
    const tn_datum *given = inputs.items[k].value;
    if (!given || given->kind != TN_KIND_TENSOR || inputs.items[k].declared.is_optional) continue;
    TN_PUSH(arena, examples, tn_example_of(inputs.items[k].name, &given->data));
  }
  return examples;
}
