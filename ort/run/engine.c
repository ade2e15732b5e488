#include "ort/run/engine.h"

// ---- Names

static void index_names(void *argument) {
  tn_ort_engine *e = argument;
  e->given = tn_arena_format(e->arena, "%s", e->given);
  e->inputs = e->outputs = (tn_map){.arena = e->arena};
  for (intptr_t k = 0; k < tenon_model_input_count(e->model); k++)
    tn_map_set(&e->inputs, tenon_port_name(tenon_model_input(e->model, (int)k)), (void *)(k + 1));
  for (intptr_t k = 0; k < tenon_model_output_count(e->model); k++) {
    const tenon_port *port = tenon_model_output(e->model, (int)k);
    tn_map_set(&e->outputs, tenon_port_name(port), (void *)(k + 1));
    if (e->lender || tenon_port_cache_partner(port) < 0) continue;
    e->lender = tn_lender_create(e->model);
    if (!e->lender) tn_raise(&e->diag, TN_NO_MEMORY, "out of memory");
  }
}

static OrtStatus *find(const tn_map *names, const char *role, const char *name, int *index) {
  *index = name ? (int)(intptr_t)tn_map_find(names, name) - 1 : -1;
  TN_ORT_REQUIRE(*index >= 0, "the model has no %s '%s'", role, name ? name : "");
  return NULL;
}

OrtStatus *tn_ort_find_input(const tn_ort_engine *engine, const char *name, int *index) {
  return find(&engine->inputs, "input", name, index);
}

OrtStatus *tn_ort_find_output(const tn_ort_engine *engine, const char *name, int *index) {
  return find(&engine->outputs, "output", name, index);
}

// ---- Lanes

static void destroy_lane(tn_ort_lane *lane) {
  tenon_context_destroy(lane->context);
  free((void *)lane->copies);
  free((void *)lane->presents);
  free(lane);
}

static OrtStatus *create_lane(const tn_ort_engine *e, tn_ort_lane **out) {
  size_t outputs = (size_t)tenon_model_output_count(e->model);
  tn_ort_lane *lane = calloc(1, sizeof *lane + (outputs * sizeof *lane->outputs));
  if (!lane) return tn_ort_no_memory();
  lane->copies = (void **)calloc((size_t)tenon_model_input_count(e->model) + 1, sizeof(void *));
  if (e->lender) lane->presents = (tn_lent_present **)calloc(outputs, sizeof *lane->presents);
  bool has_memory = lane->copies && (lane->presents || !e->lender);
  tenon_error error;
  tenon_context_options options = {sizeof options, .pool = e->pool};
  OrtStatus *status =
      has_memory ? tn_ort_status(tenon_context_create(e->model, &options, &lane->context, &error),
                                 error.message)
                 : tn_ort_no_memory();
  if (status) {
    destroy_lane(lane);
    return status;
  }
  tn_use_lender(lane->context, e->lender);
  tn_ort_widen_spares(e->spares);
  *out = lane;
  return NULL;
}

OrtStatus *tn_ort_take_lane(tn_ort_engine *engine, tn_ort_lane **lane) {
  pthread_mutex_lock(&engine->mutex);
  *lane = engine->idle;
  if (*lane) engine->idle = (*lane)->next;
  pthread_mutex_unlock(&engine->mutex);
  return *lane ? NULL : create_lane(engine, lane);
}

void tn_ort_return_lane(tn_ort_engine *engine, tn_ort_lane *lane) {
  tenon_unbind_all(lane->context);
  for (int k = 0, count = tenon_model_input_count(engine->model); k < count; k++) {
    if (lane->copies[k]) free(lane->copies[k]);
    lane->copies[k] = NULL;
  }
  for (int k = 0, count = tenon_model_output_count(engine->model); k < count; k++) {
    if (lane->outputs[k].is_bound) tenon_bind_output(lane->context, k, NULL, 0, NULL);
    lane->outputs[k].is_bound = false;
    if (!lane->presents) continue;
    tn_give_back(lane->presents[k]);
    lane->presents[k] = NULL;
  }
  pthread_mutex_lock(&engine->mutex);
  lane->next = engine->idle;
  engine->idle = lane;
  pthread_mutex_unlock(&engine->mutex);
}

// ---- Engines

OrtStatus *tn_ort_create_engine(tenon_model *model, tenon_pool *pool, const char *given,
                                tn_ort_engine **out) {
  tn_ort_engine *e = malloc(sizeof *e);
  if (!e) {
    tenon_model_close(model);
    return tn_ort_no_memory();
  }
  *e = (tn_ort_engine){1, model, pool, given, .mutex = PTHREAD_MUTEX_INITIALIZER};
  e->spares = tn_ort_create_spares(tenon_model_output_count(model));
  e->arena = tn_arena_create(&e->diag);
  bool has_memory = e->spares && e->arena && tn_try(&e->diag, index_names, e) == TN_OK;
  OrtStatus *status = has_memory ? create_lane(e, &e->idle) : tn_ort_no_memory();
  if (status) tn_ort_release_engine(e);
  *out = status ? NULL : e;
  return status;
}

void tn_ort_release_engine(tn_ort_engine *engine) {
  if (!engine || --engine->holders) return;
  for (tn_ort_lane *lane = engine->idle, *next; lane; lane = next) {
    next = lane->next;
    destroy_lane(lane);
  }
  tn_lender_destroy(engine->lender);
  tn_ort_close_spares(engine->spares);
  tn_arena_destroy(engine->arena);
  tenon_model_close(engine->model);
  free(engine);
}
