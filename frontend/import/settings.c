// Settings act on the model's declarations, before any symbol is made from them.
#include "frontend/import/settings.h"

#include <inttypes.h>
#include <string.h>

#include "base/text/suggest.h"
#include "frontend/file/tensor.h"

static void check_name(tn_builder *b, const TnPb__Graph *graph, const char *flag,
                       const char *input) {
  tn_candidates others = {0};
  for (size_t n = 0; n < graph->n_input; n++) {
    if (strcmp(graph->input[n]->name, input) == 0) return;
    TN_PUSH(b->graph->arena, others, graph->input[n]->name);
  }
  tn_refuse(b, "%s: no input is called '%s'; %s", flag, input,
            tn_offer(b->graph->arena, input, others, "none"));
}

void tn_check_setting_names(tn_builder *b, const tn_import_options *options,
                            const TnPb__Graph *graph) {
  for (int k = 0; k < options->setting_count; k++) {
    const tn_input_setting *setting = &options->settings[k];
    check_name(b, graph, setting->read_value ? "--const" : "--shape", setting->input);
  }
  for (int k = 0; k < options->examples.count; k++)
    check_name(b, graph, "--like", options->examples.items[k].input);
}

const tn_input_setting *tn_find_setting(const tn_import_options *options, const char *input) {
  for (int k = 0; k < options->setting_count; k++)
    if (strcmp(options->settings[k].input, input) == 0) return &options->settings[k];
  return NULL;
}

static void check_rank(tn_builder *b, const char *flag, int rank, const TnPb__Shape *declared) {
  if (declared && declared->n_dim != (size_t)rank)
    tn_refuse(b, "%s gives rank %d, but the model takes rank %zu", flag, rank, declared->n_dim);
}

const TnPb__Shape *tn_restated_shape(tn_builder *b, const tn_input_setting *setting,
                                     const TnPb__TensorType *declared) {
  check_rank(b, "--shape", setting->rank, declared->shape);
  tn_arena *arena = b->graph->arena;
  TnPb__Shape *shape = TN_NEW(arena, TnPb__Shape);
  shape->n_dim = (size_t)setting->rank;
  shape->dim = TN_NEW_ARRAY(arena, TnPb__Dimension *, setting->rank);
  for (int axis = 0; axis < setting->rank; axis++) {
    const tn_axis_setting *given = &setting->axes[axis];
    shape->dim[axis] = TN_NEW(arena, TnPb__Dimension);
    *shape->dim[axis] = (TnPb__Dimension){
        .has_dim_value = !given->name,
        .dim_value = given->size,
        .dim_param = tn_arena_format(arena, "%s", given->name ? given->name : ""),
    };
  }
  return shape;
}

tn_value *tn_constant_input(tn_builder *b, const tn_input_setting *setting,
                            const TnPb__TensorType *declared) {
  tn_tensor wanted = {.dtype = tn_decode_dtype(b->graph->diag, declared->elem_type)};
  for (size_t axis = 0; declared->shape && axis < declared->shape->n_dim; axis++) {
    if (axis == TN_MAX_RANK) tn_unsupported(b, "ranks above %d are not supported", TN_MAX_RANK);
    const TnPb__Dimension *dimension = declared->shape->dim[axis];
    bool is_fixed = dimension->has_dim_value && dimension->dim_value >= 0;
    wanted.shape[wanted.rank++] = is_fixed ? dimension->dim_value : -1;
  }
  tn_tensor value = setting->read_value(b->graph, setting, &wanted);
  if (value.dtype != wanted.dtype)
    tn_refuse(b, "--const gives %s, but the model takes %s", tn_dtype_long_name(value.dtype),
              tn_dtype_long_name(wanted.dtype));
  check_rank(b, "--const", value.rank, declared->shape);
  for (int axis = 0; axis < wanted.rank; axis++)
    if (wanted.shape[axis] >= 0 && wanted.shape[axis] != value.shape[axis])
      tn_refuse(b, "--const: dimension %d is %" PRId64 ", but the model takes %" PRId64, axis,
                value.shape[axis], wanted.shape[axis]);
  return tn_constant(b, &value);
}
