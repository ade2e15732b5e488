// driver/api.c: the compiler's public functions, over driver.h.
#include <fenv.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

#include "base/text/message.h"
#include "driver/driver.h"
#include "driver/plans_file.h"
#include "driver/tenon_compiler.h"
#include "passes/passes.h"

struct tenon_compiler {
  tn_diag diag;  // Of the setters alone.
  tn_arena *arena;
  tn_compile_options options;
  const char *plans;
  TN_LIST(tn_dim_bound) bounds;
  TN_LIST(tn_input_setting) settings;
};

static tenon_status fail(tenon_error *error, tenon_status status, const char *message) {
  if (error) tn_fit_message(error->message, sizeof error->message, message);
  return status;
}

static tenon_status conclude(tn_status status, const tn_diag *diag, tenon_error *error) {
  static const tenon_status statuses[] = {
      [TN_INVALID] = TENON_INVALID_ARGUMENT, [TN_UNSUPPORTED] = TENON_UNSUPPORTED,
      [TN_IO_ERROR] = TENON_IO_ERROR,        [TN_NO_MEMORY] = TENON_NO_MEMORY,
      [TN_INTERNAL] = TENON_INTERNAL_ERROR,
  };
  return status == TN_OK ? TENON_OK : fail(error, statuses[status], diag->message);
}

tenon_status tenon_compiler_create(tenon_compiler **compiler, tenon_error *error) {
  if (!compiler) return fail(error, TENON_INVALID_ARGUMENT, "the place for the compiler is NULL");
  *compiler = NULL;
  tenon_compiler *made = calloc(1, sizeof *made);
  if (made) made->arena = tn_arena_create(&made->diag);
  if (!made || !made->arena) {
    free(made);
    return fail(error, TENON_NO_MEMORY, "out of memory");
  }
  made->options.level = TN_MAX_LEVEL;
  *compiler = made;
  return TENON_OK;
}

void tenon_compiler_destroy(tenon_compiler *compiler) {
  if (compiler) tn_arena_destroy(compiler->arena);
  free(compiler);
}

// ---- Options

// A setter's arguments, on their way through tn_try().
typedef struct change {
  tenon_compiler *compiler;
  const char *name;
  tn_range range;
  int rank;
  const char *const *names;
  const int64_t *sizes;
  tenon_dtype dtype;
  const void *data;
} change;

static tenon_status apply(void (*body)(void *), change c, tenon_error *error) {
  if (!c.compiler || !c.name)
    return fail(error, TENON_INVALID_ARGUMENT, "the compiler or a name is NULL");
  return conclude(tn_try(&c.compiler->diag, body, &c), &c.compiler->diag, error);
}

static const char *keep(const change *c, const char *text) {
  return tn_arena_copy(c->compiler->arena, text, strlen(text) + 1);
}

static void demand(const change *c, bool condition, const char *cause) {
  if (!condition) tn_raise(&c->compiler->diag, TN_INVALID, "'%s': %s", c->name, cause);
}

static int64_t size_at(const change *c, int axis) {
  demand(c, c->sizes != NULL, "the sizes are NULL");
  demand(c, c->sizes[axis] >= 0 && c->sizes[axis] <= TN_MAX_EXTENT, "a size is out of range");
  return c->sizes[axis];
}

tenon_status tenon_compiler_set_level(tenon_compiler *compiler, int level, tenon_error *error) {
  if (!compiler || level < 0 || level > TN_MAX_LEVEL)
    return fail(error, TENON_INVALID_ARGUMENT, "the compiler is NULL, or the level not 0 to 3");
  compiler->options.level = level;
  return TENON_OK;
}

#define TEXT_SETTER(option, field)                                                     \
  static void set_##option(void *argument) {                                           \
    const change *c = argument;                                                        \
    c->compiler->field = keep(c, c->name);                                             \
  }                                                                                    \
  tenon_status tenon_compiler_set_##option(tenon_compiler *compiler, const char *text, \
                                           tenon_error *error) {                       \
    return apply(set_##option, (change){compiler, .name = text}, error);               \
  }
TEXT_SETTER(target, options.target)
TEXT_SETTER(tune, options.tune)
TEXT_SETTER(plan, options.plan)
TEXT_SETTER(plans, plans)
TEXT_SETTER(data_folder, options.import.data.folder)

#define SWITCH_SETTER(option, field)                                                               \
  tenon_status tenon_compiler_set_##option(tenon_compiler *compiler, int on, tenon_error *error) { \
    if (!compiler) return fail(error, TENON_INVALID_ARGUMENT, "the compiler is NULL");             \
    compiler->options.field = on != 0;                                                             \
    return TENON_OK;                                                                               \
  }
SWITCH_SETTER(freeze_defaults, import.freezes_defaults)
SWITCH_SETTER(flush_subnormals, import.flushes_subnormals)
SWITCH_SETTER(checked, checked)
SWITCH_SETTER(verify, verify)

static void set_precision(void *argument) {
  const change *c = argument;
  tn_precision precision = TN_AS_WRITTEN;
  while (precision < TN_PRECISIONS && strcmp(c->name, tn_precision_name(precision)) != 0)
    precision++;
  demand(c, precision < TN_PRECISIONS, "the precision must be f32, bf16, int8 or int4");
  c->compiler->options.import.lowering.precision = precision;
}

tenon_status tenon_compiler_set_precision(tenon_compiler *compiler, const char *precision,
                                          tenon_error *error) {
  return apply(set_precision, (change){compiler, .name = precision}, error);
}

static void keep_float(void *argument) {
  const change *c = argument;
  TN_PUSH(c->compiler->arena, c->compiler->options.import.lowering.float_nodes, keep(c, c->name));
}

tenon_status tenon_compiler_keep_float(tenon_compiler *compiler, const char *nodes,
                                       tenon_error *error) {
  return apply(keep_float, (change){compiler, .name = nodes}, error);
}

static void set_dim(void *argument) {
  const change *c = argument;
  tenon_compiler *compiler = c->compiler;
  demand(c, 0 <= c->range.low && c->range.low <= c->range.high && c->range.high <= TN_MAX_EXTENT,
         "a range must have 0 <= low <= high <= 2^40");
  for (int k = 0; k < compiler->bounds.count; k++) {
    if (strcmp(compiler->bounds.items[k].name, c->name) != 0) continue;
    compiler->bounds.items[k].range = c->range;
    return;
  }
  TN_PUSH(compiler->arena, compiler->bounds, (tn_dim_bound){keep(c, c->name), c->range});
}

tenon_status tenon_compiler_set_dim(tenon_compiler *compiler, const char *name, int64_t low,
                                    int64_t high, tenon_error *error) {
  return apply(set_dim, (change){compiler, name, .range = {low, high}}, error);
}

static tn_input_setting new_setting(const change *c) {
  demand(c, c->rank >= 0 && c->rank <= TN_MAX_RANK, "the rank is out of range");
  return (tn_input_setting){keep(c, c->name), .rank = c->rank};
}

static void put_setting(tenon_compiler *compiler, const tn_input_setting *setting) {
  for (int k = 0; k < compiler->settings.count; k++) {
    if (strcmp(compiler->settings.items[k].input, setting->input) != 0) continue;
    compiler->settings.items[k] = *setting;
    return;
  }
  TN_PUSH(compiler->arena, compiler->settings, *setting);
}

static void set_shape(void *argument) {
  const change *c = argument;
  tn_input_setting setting = new_setting(c);
  for (int axis = 0; axis < c->rank; axis++) {
    if (c->names && c->names[axis]) {
      setting.axes[axis].name = keep(c, c->names[axis]);
    } else {
      setting.axes[axis].size = size_at(c, axis);
    }
  }
  put_setting(c->compiler, &setting);
}

tenon_status tenon_compiler_set_shape(tenon_compiler *compiler, const char *input, int rank,
                                      const char *const *names, const int64_t *sizes,
                                      tenon_error *error) {
  return apply(set_shape, (change){compiler, input, .rank = rank, .names = names, .sizes = sizes},
               error);
}

static void set_like(void *argument) {
  const change *c = argument;
  tn_input_setting named = new_setting(c);
  tn_example example = {named.input, .rank = named.rank};
  for (int axis = 0; axis < c->rank; axis++) example.shape[axis] = size_at(c, axis);
  TN_PUSH(c->compiler->arena, c->compiler->options.import.examples, example);
}

tenon_status tenon_compiler_set_like(tenon_compiler *compiler, const char *input, int rank,
                                     const int64_t *shape, tenon_error *error) {
  return apply(set_like, (change){compiler, input, .rank = rank, .sizes = shape}, error);
}

static tn_tensor read_constant(tn_graph *graph, const tn_input_setting *setting,
                               const tn_tensor *declared) {
  (void)graph;
  (void)declared;
  return *(const tn_tensor *)setting->source;
}

static void set_constant(void *argument) {
  const change *c = argument;
  tn_arena *arena = c->compiler->arena;
  tn_input_setting setting = new_setting(c);
  demand(c, tn_dtype_exists(c->dtype) && c->dtype != TN_STRING, "the type is no type of number");
  tn_tensor tensor = {(tn_dtype)c->dtype, .rank = c->rank};
  int64_t bound = 1;
  for (int axis = 0; axis < c->rank; axis++) {
    int64_t size = tensor.shape[axis] = size_at(c, axis);
    demand(c, !__builtin_mul_overflow(bound, size ? size : 1, &bound) && bound <= TN_MAX_EXTENT,
           "these are too many elements");
  }
  size_t bytes = tn_bytes_of(&tensor);
  demand(c, c->data || !bytes, "the data is NULL");
  tensor.data = tn_arena_copy(arena, bytes ? c->data : "", bytes);
  setting.read_value = read_constant;
  setting.source = tn_arena_copy(arena, &tensor, sizeof tensor);
  put_setting(c->compiler, &setting);
}

tenon_status tenon_compiler_set_constant(tenon_compiler *compiler, const char *input,
                                         tenon_dtype dtype, int rank, const int64_t *shape,
                                         const void *data, tenon_error *error) {
  change c = {compiler, input, .rank = rank, .sizes = shape, .dtype = dtype, .data = data};
  return apply(set_constant, c, error);
}

static void add_cache(void *argument) {
  const change *c = argument;
  demand(c, c->names[0] != NULL, "the output's name is NULL");
  tn_kv_cache_pair pair = {keep(c, c->name), keep(c, c->names[0])};
  TN_PUSH(c->compiler->arena, c->compiler->options.import.kv_caches, pair);
}

tenon_status tenon_compiler_add_cache(tenon_compiler *compiler, const char *past,
                                      const char *present, tenon_error *error) {
  return apply(add_cache, (change){compiler, past, .names = &present}, error);
}

tenon_status tenon_compiler_find_caches(tenon_compiler *compiler, tenon_error *error) {
  if (!compiler) return fail(error, TENON_INVALID_ARGUMENT, "the compiler is NULL");
  compiler->options.import.finds_kv_caches = true;
  return TENON_OK;
}

tenon_status tenon_compiler_find_float16_caches(tenon_compiler *compiler, tenon_error *error) {
  if (compiler) compiler->options.import.narrows_kv_caches = true;
  return tenon_compiler_find_caches(compiler, error);
}

static void add_padding(void *argument) {
  const change *c = argument;
  TN_PUSH(c->compiler->arena, c->compiler->options.import.paddings, keep(c, c->name));
}

tenon_status tenon_compiler_add_padding(tenon_compiler *compiler, const char *input,
                                        tenon_error *error) {
  return apply(add_padding, (change){compiler, .name = input}, error);
}

static void keep_output(void *argument) {
  const change *c = argument;
  TN_PUSH(c->compiler->arena, c->compiler->options.import.kept_outputs, keep(c, c->name));
}

tenon_status tenon_compiler_keep_output(tenon_compiler *compiler, const char *output,
                                        tenon_error *error) {
  return apply(keep_output, (change){compiler, .name = output}, error);
}

static void add_operators(void *argument) {
  const change *c = argument;
  TN_PUSH(c->compiler->arena, c->compiler->options.import.custom.declarations, keep(c, c->name));
}

tenon_status tenon_compiler_add_operators(tenon_compiler *compiler, const char *path,
                                          tenon_error *error) {
  return apply(add_operators, (change){compiler, .name = path}, error);
}

static void set_data_file(void *argument) {
  const change *c = argument;
  demand(c, c->names[0] != NULL, "the path is NULL");
  tn_data_file file = {keep(c, c->name), keep(c, c->names[0])};
  TN_PUSH(c->compiler->arena, c->compiler->options.import.data.files, file);
}

tenon_status tenon_compiler_set_data_file(tenon_compiler *compiler, const char *location,
                                          const char *path, tenon_error *error) {
  return apply(set_data_file, (change){compiler, location, .names = &path}, error);
}

// ---- Compiling

typedef struct job {
  tn_arena *arena;
  const char *model;
  const char *output;
  const char *plans;
  tn_compile_options options;
} job;

static void compile(void *argument) {
  job *j = argument;
  tn_diag *diag = tn_arena_diag(j->arena);
  if (j->plans) {
    tn_reserve_output(j->arena, j->output);  // So that it cannot be that file.
    tn_read_plans(j->arena, j->model, j->plans, &j->options);
  }
  if (tn_compile_to_file(j->model, &j->options, j->output, diag) != TN_OK) tn_reraise(diag);
}

tenon_status tenon_compile(const tenon_compiler *compiler, const char *model, const char *output,
                           tenon_error *error) {
  if (!model || !output) return fail(error, TENON_INVALID_ARGUMENT, "a path is NULL");
  tn_compile_options options = {.level = TN_MAX_LEVEL};
  if (compiler) {
    options = compiler->options;
    options.import.bounds = compiler->bounds.items;
    options.import.bound_count = compiler->bounds.count;
    options.import.settings = compiler->settings.items;
    options.import.setting_count = compiler->settings.count;
  }

  // The host's rounding mode and decimal comma must not reach the constants that are folded or
  // read.
  locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  if (!plain) return fail(error, TENON_NO_MEMORY, "out of memory");
  locale_t hosts_locale = uselocale(plain);
  fenv_t hosts_mode;
  fegetenv(&hosts_mode);
  fesetenv(FE_DFL_ENV);

  tn_diag diag = {0};
  job j = {tn_arena_create(&diag), model, output, compiler ? compiler->plans : NULL, options};
  tn_status status = j.arena ? tn_try(&diag, compile, &j) : diag.status;
  tn_arena_destroy(j.arena);

  fesetenv(&hosts_mode);
  uselocale(hosts_locale);
  freelocale(plain);
  return conclude(status, &diag, error);
}
