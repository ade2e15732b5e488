// opener/origin.c: the functions of opener.h.
#include "opener/origin.h"

#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "opener/cache.h"
#include "opener/flags.h"
#include "opener/program.h"

// ---- Failures

void tn_abandon(tn_opening *o, tenon_status status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  tn_vreport(tn_arena_diag(o->arena), TN_INVALID, format, arguments);
  va_end(arguments);
  o->status = status;
  tn_reraise(tn_arena_diag(o->arena));
}

void tn_heed_cancellation(tn_opening *o) {
  if (o->listener.is_cancelled && o->listener.is_cancelled(o->listener.state))
    tn_abandon(o, TENON_CANCELLED, "opening the model was cancelled");
}

// For a body that works on the origin's own arena.
static tenon_status change(tn_model_origin *origin, void (*body)(void *), void *argument,
                           tn_diag *diag) {
  tn_status status = tn_try(&origin->diag, body, argument);
  if (status == TN_OK) return TENON_OK;
  tn_report(diag, status, "%s", origin->diag.message);
  return status == TN_NO_MEMORY ? TENON_NO_MEMORY : TENON_INVALID_ARGUMENT;
}

// For a body whose argument starts with the opening.
static tenon_status attempt(tn_opening *o, void (*body)(void *), const tn_listener *listener,
                            tn_diag *diag) {
  if (listener) o->listener = *listener;
  o->status = TENON_NO_MEMORY;  // The only failure that does not come through tn_abandon().
  o->arena = tn_arena_create(diag);
  if (o->arena && tn_try(diag, body, o) == TN_OK) o->status = TENON_OK;
  tn_arena_destroy(o->arena);
  return o->status;
}

// ---- The environment

const char *tn_origin_variable(const tn_model_origin *origin, const char *name) {
  for (int k = 0; k < origin->environment.count; k++) {
    const char *entry = origin->environment.items[k];
    if (tn_starts_with(entry, name) && entry[strlen(name)] == '=')
      return entry[strlen(name) + 1] ? entry + strlen(name) + 1 : NULL;
  }
  return NULL;
}

// ---- Sources

static struct stat state_of(const tn_argument *file) {
  struct stat status;
  return file->path && stat(file->path, &status) == 0 ? status : (struct stat){0};
}

static void add_source(tn_model_origin *origin, tn_argument file) {
  TN_PUSH(origin->arena, origin->sources, (tn_origin_source){file, state_of(&file)});
}

bool tn_sources_are_unchanged(const tn_model_origin *origin) {
  for (int k = 0; k < origin->sources.count; k++) {
    const tn_origin_source *source = &origin->sources.items[k];
    struct stat then = source->state, now = state_of(&source->file);
    // A pipe cannot be read again.
    if ((now.st_mode && !S_ISREG(now.st_mode)) || now.st_dev != then.st_dev ||
        now.st_ino != then.st_ino || now.st_size != then.st_size ||
        now.st_ctim.tv_sec != then.st_ctim.tv_sec || now.st_ctim.tv_nsec != then.st_ctim.tv_nsec)
      return false;
  }
  return true;
}

static const char *without_dot(const char *location) {
  return tn_starts_with(location, "./") ? location + 2 : location;
}

static bool is_given(const tn_model_origin *origin, const char *location) {
  const char *name = tn_arena_format(origin->arena, "%s=", without_dot(location));
  for (int k = 0; k < origin->flags.count; k++) {
    const char *text = origin->flags.items[k].text;
    if (tn_starts_with(text, TN_DATA_FILE) &&
        strcmp(without_dot(text + strlen(TN_DATA_FILE)), name) == 0)
      return true;
  }
  return false;
}

static void add_data_files(tn_model_origin *origin) {
  tn_arena *arena = origin->arena;
  const tn_argument *chosen = tn_find_flag(origin->flags, "--data-folder");
  const char *folder = chosen ? chosen->path : NULL;
  if (!folder && origin->model.path)
    folder = dirname(tn_arena_format(arena, "%s", origin->model.path));
  for (int k = 0; folder && k < origin->outline.data_files.count; k++) {
    const char *location = origin->outline.data_files.items[k];
    // The compiler refuses any other.
    bool is_inside = *location != '/' && !strstr(tn_arena_format(arena, "/%s/", location), "/../");
    if (is_inside && !is_given(origin, location))
      add_source(origin, (tn_argument){.path = tn_arena_format(arena, "%s/%s", folder, location)});
  }
}

static void find_sources(tn_model_origin *origin) {
  add_source(origin, origin->model);
  for (int k = 0; k < origin->flags.count; k++) {
    tn_argument flag = origin->flags.items[k];
    if ((flag.path || flag.bytes) && !tn_starts_with(flag.text, TN_DATA_FOLDER))
      add_source(origin, flag);
  }
  add_data_files(origin);
  if (!origin->model.path) return;
  // What `tenon compile --measure` has found.
  tn_argument plans = {.path = tn_arena_format(origin->arena, "%s.plans", origin->model.path)};
  if (state_of(&plans).st_mode) add_source(origin, plans);
}

// ---- Origins

// A later compile may have another working folder.
static tn_argument anchored(tn_arena *arena, tn_argument argument) {
  char folder[PATH_MAX];
  argument.text = tn_arena_format(arena, "%s", argument.text ? argument.text : "");
  if (!argument.path) return argument;
  bool is_relative = *argument.path != '/' && getcwd(folder, sizeof folder);
  argument.path = is_relative ? tn_arena_format(arena, "%s/%s", folder, argument.path)
                              : tn_arena_format(arena, "%s", argument.path);
  return argument;
}

typedef struct creation {
  tn_model_origin *origin;
  const tn_origin_request *request;
} creation;

static void fill(void *argument) {
  const creation *c = argument;
  tn_model_origin *origin = c->origin;
  tn_arena *arena = origin->arena;
  for (char **entry = environ; entry && *entry; entry++)
    TN_PUSH(arena, origin->environment, tn_arena_format(arena, "%s", *entry));
  origin->program = anchored(arena, (tn_argument){.path = c->request->program}).path;
  origin->caches_memory = c->request->caches_memory;
  tn_argument model = origin->model = anchored(arena, c->request->model);
  origin->outline = tn_read_outline(arena, model.path, model.bytes, model.size);
  for (int k = 0; k < c->request->flags.count; k++)
    TN_PUSH(arena, origin->own_flags, anchored(arena, c->request->flags.items[k]));
  origin->flags = tn_gather_flags(origin);
  for (int k = 0; k < origin->flags.count; k++)
    origin->flags.items[k] = anchored(arena, origin->flags.items[k]);
  find_sources(origin);
}

tenon_status tn_origin_create(const tn_origin_request *request, tn_model_origin **origin,
                              tn_diag *diag) {
  tn_model_origin *made = calloc(1, sizeof *made);
  if (made) made->arena = tn_arena_create(&made->diag);
  tenon_status status = TENON_NO_MEMORY;
  if (made && made->arena) {
    status = change(made, fill, &(creation){made, request}, diag);
  } else {
    tn_report(diag, TN_NO_MEMORY, "out of memory");
  }
  if (status != TENON_OK) tn_origin_destroy(made);
  *origin = status == TENON_OK ? made : NULL;
  return status;
}

static void replace_bytes(tn_arguments arguments, const tn_argument *old, const void *copy) {
  for (tn_argument *a = arguments.items; a && a < arguments.items + arguments.count; a++)
    if (a->bytes == old->bytes && a->size == old->size) a->bytes = copy;
}

static void copy_bytes(void *argument) {
  tn_model_origin *origin = argument;
  for (int k = 0; k < origin->sources.count; k++) {
    tn_argument *file = &origin->sources.items[k].file;
    if (!file->bytes) continue;
    const void *copy = tn_arena_copy(origin->arena, file->bytes, file->size);
    replace_bytes((tn_arguments){&origin->model, 1, 1}, file, copy);
    replace_bytes(origin->own_flags, file, copy);
    replace_bytes(origin->flags, file, copy);
    file->bytes = copy;
  }
}

tenon_status tn_origin_copy_bytes(tn_model_origin *origin, tn_diag *diag) {
  return change(origin, copy_bytes, origin, diag);
}

void tn_origin_destroy(tn_model_origin *origin) {
  if (!origin) return;
  for (int k = 0; k < TN_MOST_REFUSALS; k++) free(origin->refusals[k]);
  tn_arena_destroy(origin->arena);
  free(origin);
}

const tn_outline *tn_origin_outline(const tn_model_origin *origin) {
  return &origin->outline;
}

bool tn_origin_has_flag(const tn_model_origin *origin, const char *flag) {
  return tn_find_flag(origin->flags, flag) != NULL;
}

// ---- Refusals

// The cause, if the refusal is of those flags.
static const char *cause_for(const char *refusal, tn_arguments flags) {
  for (int k = 0; k < flags.count; k++, refusal += strlen(refusal) + 1)
    if (strcmp(refusal, flags.items[k].text) != 0) return NULL;
  return *refusal ? NULL : refusal + 1;
}

static const char *remembered_cause(const tn_model_origin *origin, tn_arguments flags) {
  const char *cause = NULL;
  for (int k = 0; !cause && k < TN_MOST_REFUSALS && origin->refusals[k]; k++)
    cause = cause_for(origin->refusals[k], flags);
  return cause;
}

static void remember(tn_model_origin *origin, tn_arguments flags, const char *cause) {
  size_t size = strlen(cause) + 2;
  for (int k = 0; k < flags.count; k++) size += strlen(flags.items[k].text) + 1;
  char *refusal = remembered_cause(origin, flags) ? NULL : calloc(size, 1), *at = refusal;
  if (!refusal) return;
  for (int k = 0; k < flags.count; k++) at = stpcpy(at, flags.items[k].text) + 1;
  stpcpy(at + 1, cause);
  for (int k = 0; k < TN_MOST_REFUSALS; k++)
    if (atomic_compare_exchange_strong(&origin->refusals[k], &(char *){NULL}, refusal)) return;
  free(refusal);
}

static bool ends_with(const char *text, size_t length, const char *suffix, size_t suffix_length) {
  return length >= suffix_length && !memcmp(text + length - suffix_length, suffix, suffix_length);
}

// The host has followed that advice.
static size_t length_without_advice(const char *message) {
  size_t length = strlen(message);
  const char *last = strrchr(message, ';');
  return last && ends_with(message, length, "--like", strlen("--like")) ? (size_t)(last - message)
                                                                        : length;
}

// The compiler starts with the model's path.
static const char *without_path(const char *message) {
  for (const char *at = message;; at += 2) {
    if (tn_starts_with(at, "node '") || tn_starts_with(at, "input '")) return at;
    at = strstr(at, ": ");
    if (!at) return message;
  }
}

void tn_origin_give_up(tn_model_origin *origin, tn_arguments like, const char *declined,
                       const char *cause, tn_diag *diag) {
  remember(origin, like, cause);
  cause = without_path(cause);
  size_t first = length_without_advice(declined), second = length_without_advice(cause);
  bool adds = !ends_with(cause, second, declined, first);
  tn_report(diag, TN_INVALID, "%.*s%s%.*s", (int)first, declined, adds ? "; " : "",
            adds ? (int)second : 0, cause);
}

// ---- Opening

void tn_load_artifact(tn_opening *o, const char *path) {
  tenon_error error;
  tenon_status status = tenon_model_open(path, &o->load_options, &o->model, &error);
  if (status != TENON_OK) tn_abandon(o, status, "%s", error.message);
}

// Native code must not pass for a downloaded model.onnx, or for the bytes of an upload.
static void require_trust(tn_opening *o) {
  static const char variable[] = "TENON_COMPILED_MODELS", suffix[] = ".tenon";
  const char *rule = tn_origin_variable(o->origin, variable), *path = o->origin->model.path;
  if (rule && strcmp(rule, "any") != 0)
    tn_abandon(o, TENON_INVALID_ARGUMENT,
               "this is a compiled model, which is native code, and %s is '%s'", variable, rule);
  if (!rule && !path)
    tn_abandon(o, TENON_INVALID_ARGUMENT,
               "these bytes are no ONNX model, but native code that Tenon has compiled; if you "
               "trust it, give the path of its .tenon file or set %s=any",
               variable);
  if (!rule && !ends_with(path, strlen(path), suffix, strlen(suffix)))
    tn_abandon(o, TENON_INVALID_ARGUMENT,
               "%s is no ONNX model, but native code that Tenon has compiled; if you trust it, end "
               "its name in .tenon or set %s=any",
               path, variable);
}

// The level and the target change no meaning, and a host may give them to every model.
static void open_compiled(tn_opening *o, tn_arguments flags) {
  const tn_argument *model = &o->origin->model;
  require_trust(o);
  for (int k = 0; k < flags.count; k++) {
    const char *text = flags.items[k].text;
    if (!tn_starts_with(text, "-O") && !tn_starts_with(text, "--target=") &&
        !tn_starts_with(text, TN_DATA_FOLDER) && !tn_starts_with(text, TN_DATA_FILE))
      tn_abandon(o, TENON_INVALID_ARGUMENT, "the model is compiled already, so %.*s cannot apply",
                 (int)strcspn(text, "="), text);
  }
  if (model->path) {
    tn_load_artifact(o, model->path);
    return;
  }
  tenon_error error;
  tenon_status status = tenon_model_open_memory(model->bytes, model->size, NULL, &o->model, &error);
  if (status != TENON_OK) tn_abandon(o, status, "%s", error.message);
}

static void require_unchanged(tn_opening *o) {
  if (!tn_sources_are_unchanged(o->origin))
    tn_abandon(o, TENON_INVALID_ARGUMENT, "the model's files have changed since it was compiled");
}

typedef struct request {
  tn_opening opening;
  tn_arguments arguments;
  const char *command;
  char *printed;
} request;

static void open_model(void *argument) {
  request *r = argument;
  tn_opening *o = &r->opening;
  tn_arguments flags = {0}, first = o->origin->flags, more = r->arguments;
  for (int k = 0; k < first.count + more.count; k++)
    TN_PUSH(o->arena, flags, k < first.count ? first.items[k] : more.items[k - first.count]);
  tn_heed_cancellation(o);
  if (o->origin->outline.is_compiled) {
    open_compiled(o, flags);
    return;
  }
  const char *cause = remembered_cause(o->origin, more);
  if (cause) tn_abandon(o, TENON_INVALID_ARGUMENT, "%s", cause);
  if (more.count) require_unchanged(o);
  tn_obtain_model(o, flags);
  if (more.count) require_unchanged(o);
}

tenon_status tn_origin_open(tn_model_origin *origin, tn_arguments more, bool assumes_intact,
                            const tn_listener *listener, tenon_model **model, tn_diag *diag) {
  tenon_model_options options = {
      sizeof options, .flags = TENON_VERIFY_WEIGHTS | (assumes_intact ? TENON_ASSUME_INTACT : 0)};
  request r = {{origin, .load_options = options}, .arguments = more};
  tenon_status status = attempt(&r.opening, open_model, listener, diag);
  if (status != TENON_OK) tenon_model_close(r.opening.model);
  *model = status == TENON_OK ? r.opening.model : NULL;
  return status;
}

static void call_program(void *argument) {
  request *r = argument;
  tn_opening *o = &r->opening;
  r->printed = strdup(tn_run_program(o, r->command, o->origin->own_flags, r->arguments));
  if (!r->printed) tn_abandon(o, TENON_NO_MEMORY, "out of memory");
}

tenon_status tn_origin_call(tn_model_origin *origin, const char *command, tn_arguments inputs,
                            const tn_listener *listener, char **printed, tn_diag *diag) {
  request r = {{.origin = origin}, inputs, .command = command};
  tenon_status status = attempt(&r.opening, call_program, listener, diag);
  *printed = r.printed;
  return status;
}
