// runtime/custom/register.c: giving a context the functions that its model calls.
#include <dlfcn.h>
#include <string.h>

#include "runtime/context.h"

static tn_function *find(tn_functions *functions, const char *name) {
  for (int k = 0; k < functions->count; k++)
    if (strcmp(functions->items[k].name, name) == 0) return &functions->items[k];
  return NULL;
}

// Returns how many sites call a function, and adds their names to `functions` unless it is NULL.
static size_t list_calls(const tenon_model *model, tn_functions *functions) {
  size_t count = 0;
  for (size_t k = 0; k < model->sites.count; k++) {
    if (model->sites.items[k].entry != TN_EXTERN_ENTRY) continue;
    count++;
    const char *name = tn_model_string(model, model->sites.items[k].name);
    if (functions && !find(functions, name))
      functions->items[functions->count++] = (tn_function){.name = name};
  }
  for (int k = 1; k < model->program_count; k++)
    count += list_calls(tn_model_program(model, k), functions);
  for (int k = 0; k < model->shadow_count; k++) count += list_calls(model->shadows[k], functions);
  return count;
}

static tenon_status make_table(tenon_context *context, tenon_error *error) {
  if (context->functions) return TENON_OK;
  size_t most = list_calls(context->model, NULL);
  context->functions =
      tn_allocate(&context->allocator, 1, sizeof(tn_functions) + (most * sizeof(tn_function)));
  if (!context->functions) return TN_FAIL_NO_MEMORY(error);
  context->functions->call = tn_call_function;
  list_calls(context->model, context->functions);
  return TENON_OK;
}

tenon_status tenon_context_set_function(tenon_context *context, const char *name,
                                        tenon_function function, tenon_error *error) {
  if (!context || !name)
    return TN_FAIL(error, TENON_INVALID_ARGUMENT, "the context or the name is NULL");
  TN_CHECK(make_table(context, error));
  tn_function *entry = find(context->functions, name);
  if (entry) entry->address = function;
  return TENON_OK;
}

tenon_status tn_find_in_library(const char *path, tn_function *functions, int count,
                                tenon_error *error) {
  // To dlopen, an empty path is the program itself.
  if (!*path) return TN_FAIL(error, TENON_INVALID_ARGUMENT, "the library's name is empty");
  // It is never unloaded: it may have started threads, and other contexts may be using it.
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (!library)
    return TN_FAIL(error, TENON_IO_ERROR, "%s%s", dlerror(),
                   strchr(path, '/') ? "" : "; for a file in this folder, start its name with ./");
  for (int k = 0; k < count; k++)
    if (!functions[k].address)
      functions[k].address = (tenon_function)(uintptr_t)dlsym(library, functions[k].name);
  dlclose(library);
  return TENON_OK;
}

tenon_status tenon_context_load_library(tenon_context *context, const char *path,
                                        tenon_error *error) {
  if (!context || !path)
    return TN_FAIL(error, TENON_INVALID_ARGUMENT, "the context or the path is NULL");
  TN_CHECK(make_table(context, error));
  return tn_find_in_library(path, context->functions->items, context->functions->count, error);
}
