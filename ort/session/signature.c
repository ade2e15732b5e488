// ort/session/signature.c: a session's inputs and outputs, as a host asks for them.
#include "ort/session/session.h"
#include "ort/values/type_info.h"

static OrtStatus *add_port(tn_ort_ports *ports, const tenon_port *port,
                           const tn_declared_ports *declared, bool is_input) {
  tn_ort_port *added = &ports->items[ports->count++];
  added->name = tenon_port_name(port);
  return tn_ort_describe_port(port, tn_find_declared(declared, added->name), is_input,
                              &added->type);
}

OrtStatus *tn_ort_describe_session(OrtSession *session, const tn_outline *outline) {
  const tenon_model *model = session->engine->model;
  int inputs = tenon_model_input_count(model), outputs = tenon_model_output_count(model);
  session->inputs.items = calloc((size_t)inputs + 1, sizeof(tn_ort_port));
  session->initializers.items = calloc((size_t)inputs + 1, sizeof(tn_ort_port));
  session->outputs.items = calloc((size_t)outputs + 1, sizeof(tn_ort_port));
  if (!session->inputs.items || !session->initializers.items || !session->outputs.items)
    return tn_ort_no_memory();
  for (int k = 0; k < inputs; k++) {
    const tenon_port *port = tenon_model_input(model, k);
    tn_ort_ports *side = tenon_port_has_default(port) ? &session->initializers : &session->inputs;
    TN_ORT_CHECK(add_port(side, port, &outline->inputs, true));
  }
  for (int k = 0; k < outputs; k++)
    TN_ORT_CHECK(
        add_port(&session->outputs, tenon_model_output(model, k), &outline->outputs, false));
  return tn_ort_read_metadata(model, outline, &session->metadata);
}

void tn_ort_forget_description(OrtSession *session) {
  const tn_ort_ports sides[] = {session->inputs, session->initializers, session->outputs};
  for (const tn_ort_ports *side = sides; side < sides + TN_COUNT_OF(sides); side++) {
    for (size_t k = 0; k < side->count; k++) tn_ort_ReleaseTypeInfo(side->items[k].type);
    free(side->items);
  }
  tn_ort_ReleaseModelMetadata(session->metadata);
}

static OrtStatus *check_index(const tn_ort_ports *ports, size_t index) {
  if (index < ports->count) return NULL;
  return tn_ort_fail(ORT_FAIL, "the index is %zu, but there are only %zu", index, ports->count);
}

#define QUESTIONS(Role, side)                                                           \
  OrtStatus *tn_ort_SessionGet##Role##Count(const OrtSession *session, size_t *out) {   \
    *out = session->side.count;                                                         \
    return NULL;                                                                        \
  }                                                                                     \
  OrtStatus *tn_ort_SessionGet##Role##Name(const OrtSession *session, size_t index,     \
                                           OrtAllocator *allocator, char **out) {       \
    TN_ORT_CHECK(check_index(&session->side, index));                                   \
    return tn_ort_give_text(session->side.items[index].name, allocator, out);           \
  }                                                                                     \
  OrtStatus *tn_ort_SessionGet##Role##TypeInfo(const OrtSession *session, size_t index, \
                                               OrtTypeInfo **out) {                     \
    TN_ORT_CHECK(check_index(&session->side, index));                                   \
    return tn_ort_copy_type(session->side.items[index].type, out);                      \
  }
QUESTIONS(Input, inputs)
QUESTIONS(OverridableInitializer, initializers)
QUESTIONS(Output, outputs)

static OrtStatus *locate(const tn_ort_ports *ports, const OrtMemoryInfo **places, size_t count) {
  TN_ORT_REQUIRE(count == ports->count, "there are %zu, and not %zu", ports->count, count);
  for (size_t k = 0; k < count; k++) places[k] = &tn_ort_cpu_memory;
  return NULL;
}

OrtStatus *tn_ort_SessionGetMemoryInfoForInputs(const OrtSession *session,
                                                const OrtMemoryInfo **places, size_t count) {
  return locate(&session->inputs, places, count);
}

OrtStatus *tn_ort_SessionGetMemoryInfoForOutputs(const OrtSession *session,
                                                 const OrtMemoryInfo **places, size_t count) {
  return locate(&session->outputs, places, count);
}
