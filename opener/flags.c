// The variable is for programs that nobody edits, which may open several models. So a flag in it
// that names an input, an output or a dimension applies only to the models that have one.
#include "opener/flags.h"

#include <ctype.h>
#include <fnmatch.h>
#include <unistd.h>

#include "base/text/text.h"

#define VARIABLE "TENON_COMPILE_OPTIONS"

// What a flag's value starts with.
typedef enum subject {
  NO_VALUE,
  ANYTHING,
  PATH,
  INPUT,
  CONSTANT,
  INPUTS,
  OUTPUT,
  DIMENSION
} subject;

typedef struct flag {
  const char *name;
  subject subject;
} flag;

static const flag allowed[] = {
    {"-O", ANYTHING},
    {"--target", ANYTHING},
    {"--precision", ANYTHING},
    {"--keep-float", ANYTHING},
    {"--padding", INPUT},
    {"--shape", INPUT},
    {"--like", INPUT},
    {"--const", CONSTANT},
    {"--cache", INPUTS},
    {"--keep", OUTPUT},
    {"--dim", DIMENSION},
    {"--plans", PATH},
    {"--freeze-defaults", NO_VALUE},
    {"--flush-subnormals", NO_VALUE},
    {"--checked", NO_VALUE},
};

static size_t name_length(const char *word) {
  return tn_starts_with(word, "-O") ? 2 : strcspn(word, "=");
}

static bool is_flag(const char *word, const char *name) {
  return name_length(word) == strlen(name) && tn_starts_with(word, name);
}

const tn_argument *tn_find_flag(tn_arguments flags, const char *name) {
  for (int k = flags.count - 1; k >= 0; k--)
    if (is_flag(flags.items[k].text, name)) return &flags.items[k];
  return NULL;
}

// ---- The variable

// Spaces part words, except between quotes. NULL at the end.
static const char *next_word(tn_arena *arena, const char **rest) {
  const char *at = *rest;
  while (isspace((unsigned char)*at)) at++;
  if (!*at) return NULL;
  tn_text word = {.arena = arena};
  char quote = 0;
  for (; *at && (quote || !isspace((unsigned char)*at)); at++) {
    if (quote ? *at == quote : *at == '"' || *at == '\'') {
      quote = (char)(quote ^ *at);
    } else {
      tn_text_append(&word, at, 1);
    }
  }
  if (quote) tn_raise(tn_arena_diag(arena), TN_INVALID, VARIABLE ": a quote is not closed");
  *rest = at;
  return tn_text_string(&word);
}

static const flag *find_allowed(tn_arena *arena, const char *word) {
  tn_text names = {.arena = arena};
  for (const flag *f = allowed; f < allowed + TN_COUNT_OF(allowed); f++) {
    if (is_flag(word, f->name)) return f;
    tn_text_printf(&names, " %s", f->name);
  }
  tn_raise(tn_arena_diag(arena), TN_INVALID, VARIABLE " has '%s', but takes only%s", word,
           tn_text_string(&names));
}

// Whether the value is that name, or goes on from it with the `separator`.
static bool is_about(const char *value, const char *name, char separator) {
  return *name && tn_starts_with(value, name) &&
         (!value[strlen(name)] || value[strlen(name)] == separator);
}

static bool fits_port(tn_arena *arena, const tn_declared_port *port, subject s, const char *value) {
  if (s == INPUTS) {
    const char *pattern = tn_arena_format(arena, "%.*s", (int)strcspn(value, "="), value);
    return fnmatch(pattern, port->name, FNM_NOESCAPE) == 0;
  }
  if (s != DIMENSION) return is_about(value, port->name, s == OUTPUT ? '[' : '=');
  for (int k = 0; k < port->axes.count; k++) {
    const tn_declared_axis *axis = &port->axes.items[k];
    if (axis->size < 0 && (is_about(value, axis->name, '=') ||
                           is_about(value, tn_arena_format(arena, "%s.%d", port->name, k), '=')))
      return true;
  }
  return false;
}

static bool fits_model(const tn_model_origin *origin, subject s, const char *value) {
  const tn_declared_ports *ports = s == OUTPUT ? &origin->outline.outputs : &origin->outline.inputs;
  bool fits = s == NO_VALUE || s == ANYTHING || s == PATH || (s == INPUTS && !strchr(value, '='));
  for (int k = 0; !fits && k < ports->count; k++)
    fits = fits_port(origin->arena, &ports->items[k], s, value);
  return fits;
}

// With its file apart, since the cache goes by what that holds.
static tn_argument spell(tn_arena *arena, const flag *f, const char *value) {
  const char *joint = f->name[1] == '-' && (f->subject != NO_VALUE || *value) ? "=" : "";
  const char *path = f->subject == PATH ? value : NULL;
  for (const char *at = value; f->subject == CONSTANT && !path && (at = strchr(at, '=')); at++)
    if (access(at + 1, F_OK) == 0) path = at + 1;
  int length = (int)(path ? (size_t)(path - value) : strlen(value));
  return (tn_argument){tn_arena_format(arena, "%s%s%.*s", f->name, joint, length, value),
                       .path = path};
}

// A flag that the host gives replaces those of its name.
static void add_from_variable(const tn_model_origin *origin, tn_arguments *flags) {
  tn_arena *arena = origin->arena;
  tn_arguments own = *flags;
  const char *rest = tn_origin_variable(origin, VARIABLE);
  for (const char *word; rest && (word = next_word(arena, &rest));) {
    const flag *f = find_allowed(arena, word);
    const char *value = word + strlen(f->name);
    if (!*value && f->subject != NO_VALUE) {
      value = next_word(arena, &rest);
      if (!value) tn_raise(tn_arena_diag(arena), TN_INVALID, VARIABLE ": %s needs a value", word);
    } else if (*value == '=') {
      value++;
    }
    if (!tn_find_flag(own, f->name) && fits_model(origin, f->subject, value))
      TN_PUSH(arena, *flags, spell(arena, f, value));
  }
}

// Attention has a past and a present beside its other ports. Any other model keeps the entry that
// it has without the flag.
static bool wants_default_cache(const tn_model_origin *origin, tn_arguments flags) {
  const tn_outline *outline = &origin->outline;
  bool has_matrix = false;
  for (int k = 0; k < outline->inputs.count; k++)
    has_matrix |= outline->inputs.items[k].axes.count >= 2;
  return has_matrix && outline->inputs.count > 1 && outline->outputs.count > 1 &&
         !outline->is_compiled && tn_find_flag(origin->own_flags, TN_CACHE_BY_DEFAULT) &&
         !tn_find_flag(flags, "--cache") && !tn_find_flag(flags, "--keep") &&
         !tn_find_flag(flags, "--padding");
}

// ---- One spelling, so that every host finds the entries that another has made

// The order among flags of one name may matter, and stays.
static void sort_by_name(tn_arguments flags) {
  for (int k = 1; k < flags.count; k++) {
    tn_argument moved = flags.items[k];
    int at = k;
    for (; at > 0 && strncmp(flags.items[at - 1].text, moved.text, name_length(moved.text)) > 0;
         at--)
      flags.items[at] = flags.items[at - 1];
    flags.items[at] = moved;
  }
}

static void drop_default_level(tn_arguments *flags) {
  const tn_argument *last = tn_find_flag(*flags, "-O");
  if (!last || strcmp(last->text, "-O3") != 0) return;
  int kept = 0;
  for (int k = 0; k < flags->count; k++)
    if (!is_flag(flags->items[k].text, "-O")) flags->items[kept++] = flags->items[k];
  flags->count = kept;
}

tn_arguments tn_gather_flags(const tn_model_origin *origin) {
  tn_arguments flags = {0};
  for (int k = 0; k < origin->own_flags.count; k++)
    if (!is_flag(origin->own_flags.items[k].text, TN_CACHE_BY_DEFAULT))
      TN_PUSH(origin->arena, flags, origin->own_flags.items[k]);
  drop_default_level(&flags);
  if (!origin->outline.is_compiled) add_from_variable(origin, &flags);
  if (wants_default_cache(origin, flags))
    TN_PUSH(origin->arena, flags, (tn_argument){.text = "--cache=auto"});
  drop_default_level(&flags);
  sort_by_name(flags);
  return flags;
}
