#include "cli/commands/compile/build.h"

#include <math.h>
#include <string.h>

#include "base/values/element.h"
#include "cli/generated_inputs.h"

enum { FEWEST_TURNS = 5, MOST_TURNS = 101, TURN_MS = 2 };

static tn_named_sizes sizes_of_inputs(const tn_session *session) {
  tn_named_sizes sizes = {0};
  for (int k = 0; k < session->inputs.count; k++) {
    const tenon_port *port = tenon_model_input(session->model, k);
    const tn_datum *value = session->inputs.items[k].value;
    for (int axis = 0; value && axis < tenon_port_rank(port); axis++) {
      tn_named_size size = {tenon_port_extent_name(port, axis), value->data.shape[axis]};
      if (size.name) TN_PUSH(session->arena, sizes, size);
    }
  }
  return sizes;
}

static const tn_datum *copy_outputs(const tn_session *session) {
  tenon_error error;
  tn_session_require(session, tn_copy_presents(session->context, &error), &error);
  int count = tenon_model_output_count(session->model);
  tn_datum *outputs = TN_NEW_ARRAY(session->arena, tn_datum, count);
  for (int k = 0; k < count; k++) {
    outputs[k] = *tn_value_datum(tenon_output(session->context, k));
    tn_tensor *data = &outputs[k].data;
    if (!outputs[k].is_absent)
      data->data = tn_arena_copy(session->arena, data->data, tn_bytes_of(data));
  }
  return outputs;
}

tn_build *tn_make_build(tn_arena *parent, const tn_request *request, const char *preferences,
                        const tn_build *first) {
  tn_arena *arena = tn_arena_child(parent);
  tn_build *build = TN_NEW(arena, tn_build);
  build->notes.arena = arena;
  if (first) build->notes.timed_sizes = first->notes.timed_sizes;
  tn_compile_options options = request->compile;
  options.plan = tn_arena_format(arena, "%s;%s", options.plan ? options.plan : "", preferences);
  options.checked = false;
  options.notes = &build->notes;
  tn_session *session = &build->session;
  *session = tn_session_compile(arena, request, &options, first ? &first->session : NULL);
  if (!first) {
    tn_input_sizes sizes = {"--at", request->sizes, .others = request->size};
    if (!request->has_size) sizes.usual = build->notes.usual_sizes;
    tn_complete_inputs(session, &sizes);
    build->notes.timed_sizes = sizes_of_inputs(session);
  }
  tenon_context_set_seed(session->context, 0);
  tn_session_bind(session);
  tn_session_run(session);
  build->outputs = copy_outputs(session);
  return build;
}

// ---- Checking

// Floats are held to a share of their root mean square. Anything else is exact.
static bool tensors_agree(const tn_tensor *a, const tn_tensor *b) {
  if (memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape) != 0) return false;
  if (!tn_dtype_is(a->dtype, TN_ANY_FLOAT))
    return !tn_bytes_of(a) || !memcmp(a->data, b->data, tn_bytes_of(a));
  double share = tn_dtype_is(a->dtype, TN_FLOAT) ? 1e-3 : 1e-2, errors = 0, squares = 0;
  for (int64_t i = 0, count = tn_tensor_count(a); i < count; i++) {
    double x = tn_element_as_double(a->dtype, a->data, i);
    double y = tn_element_as_double(b->dtype, b->data, i);
    if (isfinite(x) && isfinite(y)) {
      errors += (x - y) * (x - y);
      squares += x * x;
    } else if (x != y && !(isnan(x) && isnan(y))) {
      return false;
    }
  }
  return errors <= share * share * squares;
}

bool tn_builds_agree(const tn_build *a, const tn_build *b) {
  for (int k = 0; k < tenon_model_output_count(a->session.model); k++) {
    const tn_datum *x = &a->outputs[k], *y = &b->outputs[k];
    if (x->is_absent != y->is_absent || (!x->is_absent && !tensors_agree(&x->data, &y->data)))
      return false;
  }
  return true;
}

// ---- Timing

// Fills a column of `ms`, whose rows are the sites and then the whole call.
static void take_turn(tn_build *build, double *ms, int turn) {
  const tn_session *session = &build->session;
  tenon_error error;
  tn_session_require(session, tn_profile_start(session->context, &error), &error);
  double start = tn_now_ms(), spent = 0;
  int calls = 0;
  for (; spent < TURN_MS; calls++) {
    tn_session_repeat(session);
    spent = tn_now_ms() - start;
  }
  build->sites = tn_profile_sites(session->context, &build->site_count);
  for (int k = 0; ms && k <= build->site_count; k++)
    ms[((ptrdiff_t)k * MOST_TURNS) + turn] =
        (k < build->site_count ? (double)build->sites[k].nanoseconds / 1e6 : spent) / calls;
}

void tn_time_builds(tn_build *a, tn_build *b, double ms) {
  tn_arena *scratch = tn_arena_child(a->session.arena);
  tn_build *builds[] = {a, b};
  double *samples[2];
  for (int side = 0; side < 2; side++) {
    take_turn(builds[side], NULL, 0);
    samples[side] =
        TN_NEW_ARRAY(scratch, double, (builds[side]->site_count + 1) * (size_t)MOST_TURNS);
  }
  int turns = 0;
  for (double end = tn_now_ms() + ms;
       turns < FEWEST_TURNS || (turns < MOST_TURNS && tn_now_ms() < end); turns++)
    for (int side = 0; side < 2; side++) take_turn(builds[side], samples[side], turns);
  for (int side = 0; side < 2; side++) {
    tn_build *build = builds[side];
    build->site_ms = TN_NEW_ARRAY(build->session.arena, double, build->site_count + 1);
    for (int k = 0; k <= build->site_count; k++)
      build->site_ms[k] = tn_sort_for_median(samples[side] + ((ptrdiff_t)k * MOST_TURNS), turns);
    build->call_ms = build->site_ms[build->site_count];
  }
  tn_arena_destroy(scratch);
}
