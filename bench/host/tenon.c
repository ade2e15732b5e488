#include "runtime/tenon.h"

#include <stdio.h>
#include <stdlib.h>

#include "bench/host/engine.h"

#ifndef MODEL_FLAGS
#define MODEL_FLAGS 0
#endif

static tenon_model *loaded;
static tenon_error error;

static void require(tenon_status status) {
  if (status == TENON_OK) return;
  fprintf(stderr, "%s\n", error.message);
  exit(EXIT_FAILURE);
}

void engine_load(const char *library, const char *model) {
  (void)library;
  tenon_model_options options = {sizeof options, .flags = MODEL_FLAGS};
  require(tenon_model_open(model, &options, &loaded, &error));
}

void *engine_instance(int threads) {
  tenon_context *context;
  tenon_context_options options = {sizeof options, .threads = (size_t)threads};
  require(tenon_context_create(loaded, &options, &context, &error));
  return context;
}

void engine_run(void *instance, const engine_input *inputs, int count, const char *output) {
  (void)output;
  for (const engine_input *x = inputs; x < inputs + count; x++)
    require(tenon_bind(instance, x->name, x->dtype, 2, x->shape, NULL, x->data, &error));
  require(tenon_run(instance, &error));
}
