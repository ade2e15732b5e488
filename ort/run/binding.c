// ort/run/binding.c: IoBinding: a call's arguments, kept from one run to the next.
#include "ort/run/call.h"
#include "ort/session/session.h"

// In the order of their binding. There is room for every port.
typedef struct side {
  const char **names;  // The model's own.
  OrtValue **values;
  size_t count;
} side;

struct OrtIoBinding {
  const OrtSession *session;
  side inputs, outputs;
  bool *are_results;  // For each output: it is bound to the device, and not to a value.
};

static bool make_side(side *s, int ports) {
  s->names = (const char **)calloc((size_t)ports + 1, sizeof *s->names);
  s->values = (OrtValue **)calloc((size_t)ports + 1, sizeof *s->values);
  return s->names && s->values;
}

static void clear_side(side *s) {
  for (; s->count; s->count--) {
    tn_ort_ReleaseValue(s->values[s->count - 1]);
    s->values[s->count - 1] = NULL;
  }
}

OrtStatus *tn_ort_CreateIoBinding(OrtSession *session, OrtIoBinding **out) {
  const tenon_model *model = session->engine->model;
  OrtIoBinding *binding;
  TN_ORT_NEW(binding);
  binding->session = session;
  binding->are_results = calloc((size_t)tenon_model_output_count(model) + 1, sizeof(bool));
  if (!binding->are_results || !make_side(&binding->inputs, tenon_model_input_count(model)) ||
      !make_side(&binding->outputs, tenon_model_output_count(model))) {
    tn_ort_ReleaseIoBinding(binding);
    return tn_ort_no_memory();
  }
  *out = binding;
  return NULL;
}

void tn_ort_ClearBoundInputs(OrtIoBinding *binding) {
  clear_side(&binding->inputs);
}

void tn_ort_ClearBoundOutputs(OrtIoBinding *binding) {
  clear_side(&binding->outputs);
}

void tn_ort_ReleaseIoBinding(OrtIoBinding *binding) {
  if (!binding) return;
  side *sides[] = {&binding->inputs, &binding->outputs};
  for (int k = 0; k < TN_COUNT_OF(sides); k++) {
    clear_side(sides[k]);
    free((void *)sides[k]->names);
    free((void *)sides[k]->values);
  }
  free(binding->are_results);
  free(binding);
}

// ---- Binding

// Returns its place. `value` may be NULL.
static size_t put(side *s, const tenon_port *port, const OrtValue *value) {
  const char *name = tenon_port_name(port);
  size_t k = 0;
  while (k < s->count && s->names[k] != name) k++;
  if (k == s->count) s->names[s->count++] = name;
  OrtValue *old = s->values[k];
  s->values[k] = value ? tn_ort_retain(value) : NULL;
  tn_ort_ReleaseValue(old);
  return k;
}

OrtStatus *tn_ort_BindInput(OrtIoBinding *binding, const char *name, const OrtValue *value) {
  const tn_ort_engine *engine = binding->session->engine;
  int index;
  TN_ORT_CHECK(tn_ort_find_input(engine, name, &index));
  TN_ORT_REQUIRE(value, "input '%s' is NULL", name);
  put(&binding->inputs, tenon_model_input(engine->model, index), value);
  return NULL;
}

OrtStatus *tn_ort_BindOutput(OrtIoBinding *binding, const char *name, const OrtValue *value) {
  const tn_ort_engine *engine = binding->session->engine;
  int index;
  TN_ORT_CHECK(tn_ort_find_output(engine, name, &index));
  size_t place = put(&binding->outputs, tenon_model_output(engine->model, index), value);
  binding->are_results[place] = !value;
  return NULL;
}

OrtStatus *tn_ort_BindOutputToDevice(OrtIoBinding *binding, const char *name,
                                     const OrtMemoryInfo *memory) {
  TN_ORT_CHECK(tn_ort_require_host_memory(memory));
  return tn_ort_BindOutput(binding, name, NULL);
}

// ---- Running

// As in ONNX Runtime, a result that the host still holds is overwritten by the next of its shape.
// One that nobody holds gives its memory back, so that the run writes there.
OrtStatus *tn_ort_RunWithBinding(OrtSession *session, const OrtRunOptions *options,
                                 const OrtIoBinding *binding) {
  TN_ORT_REQUIRE(binding && binding->session == session, "the binding is not this session's");
  const side *in = &binding->inputs, *out = &binding->outputs;
  for (size_t k = 0; k < out->count; k++) {
    OrtValue *last = out->values[k];
    if (!binding->are_results[k] || !last || !(last->loan.spares || last->present) ||
        last->holders > 1)
      continue;
    tn_ort_ReleaseValue(last);
    out->values[k] = NULL;
  }
  return tn_ort_run(
      session,
      &(tn_ort_call){(OrtRunOptions *)options, in->names, (const OrtValue *const *)in->values,
                     in->count, out->names, out->values, out->count, binding->are_results});
}

// The names lie end to end.
OrtStatus *tn_ort_GetBoundOutputNames(const OrtIoBinding *binding, OrtAllocator *allocator,
                                      char **buffer, size_t **lengths, size_t *count) {
  const side *out = &binding->outputs;
  *buffer = NULL;
  *lengths = NULL;
  *count = 0;
  if (!out->count) return NULL;
  size_t total = 1;
  for (size_t k = 0; k < out->count; k++) total += strlen(out->names[k]);
  TN_ORT_CHECK(tn_ort_AllocatorAlloc(allocator, total, (void **)buffer));
  OrtStatus *status =
      tn_ort_AllocatorAlloc(allocator, out->count * sizeof **lengths, (void **)lengths);
  if (status) {
    allocator->Free(allocator, *buffer);
    *buffer = NULL;
    return status;
  }
  char *end = *buffer;
  for (; *count < out->count; ++*count) {
    (*lengths)[*count] = strlen(out->names[*count]);
    end = stpcpy(end, out->names[*count]);
  }
  return NULL;
}

// Before the first run, one that is bound to the device is empty.
OrtStatus *tn_ort_GetBoundOutputValues(const OrtIoBinding *binding, OrtAllocator *allocator,
                                       OrtValue ***values, size_t *count) {
  const side *out = &binding->outputs;
  *values = NULL;
  *count = 0;
  if (!out->count) return NULL;
  for (size_t k = 0; k < out->count; k++)
    if (!out->values[k]) TN_ORT_CHECK(tn_ort_new_absent(0, 0, &out->values[k]));
  TN_ORT_CHECK(tn_ort_AllocatorAlloc(allocator, out->count * sizeof **values, (void **)values));
  for (; *count < out->count; ++*count) (*values)[*count] = tn_ort_retain(out->values[*count]);
  return NULL;
}
