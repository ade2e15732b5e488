// The names in a container's declared type bind nothing: each of its sizes is a symbol of its own.
#include "frontend/import/ports.h"

#include "frontend/import/premises.h"
#include "frontend/operator/sequence.h"

static const tn_dim *new_size(tn_builder *b, const char *owner, const char *what) {
  tn_graph *graph = b->graph;
  const char *name = tn_arena_format(graph->arena, "%s.%s", owner, what);
  const tn_dim *symbol = tn_dim_symbol(graph->dims, name, (tn_range){0, TN_MAX_EXTENT});
  TN_PUSH(graph->arena, graph->main->binds, symbol);
  return symbol;
}

static tn_value *add_input(tn_builder *b, const char *name, tn_role role, tn_type type) {
  TN_PUSH(b->graph->arena, b->graph->inputs, (tn_port){.name = name, .role = role});
  return tn_region_add_parameter(b->region, &type);
}

// An empty optional has extents of 0, so the declared ones are checked only when it is read.
static tn_type optional_tensor(tn_builder *b, const TnPb__ValueInfo *input, tn_form *form) {
  tn_type type = {.dtype = form->dtype, .rank = tn_form_rank(form)};
  if (type.rank < 0) {
    type.rank = tn_ask_rank(b->graph, input->name);
    form->ranks = 1U << type.rank;
  }
  const TnPb__Shape *shape = input->type->optional_type->elem_type->tensor_type->shape;
  if (shape && shape->n_dim > TN_MAX_RANK)
    tn_unsupported(b, "ranks above %d are not supported", TN_MAX_RANK);
  for (int axis = 0; axis < type.rank; axis++) {
    type.dims[axis] = new_size(b, input->name, tn_arena_format(b->graph->arena, "%d", axis));
    int64_t extent = shape && shape->dim[axis]->has_dim_value ? shape->dim[axis]->dim_value : -1;
    if (extent >= 0 && extent <= TN_MAX_EXTENT) form->extents[axis] = tn_extent(b, extent);
  }
  return type;
}

const tn_bundle *tn_declare_container(tn_builder *b, const TnPb__ValueInfo *input) {
  const char *name = input->name;
  tn_form form = tn_declared_form(b, input->type);
  if (form.kind == TN_KIND_MAPS) tn_unsupported(b, "a sequence of maps can only be an output");
  tn_value *parts[TN_MAX_PARTS], **next = parts;
  if (form.is_optional) *next++ = add_input(b, name, TN_ROLE_PRESENCE, (tn_type){.dtype = TN_BOOL});
  if (form.kind == TN_KIND_TENSOR) {
    *next = add_input(b, name, TN_ROLE_TENSOR, optional_tensor(b, input, &form));
  } else if (form.kind == TN_KIND_SEQUENCE) {
    const tn_dim *total = new_size(b, name, "total");
    const tn_dim *length = new_size(b, name, "length");
    const tn_dim *width = tn_extent(b, TN_ROW_WIDTH);
    *next++ = add_input(b, name, TN_ROLE_DATA, (tn_type){form.dtype, 1, {total}});
    *next = add_input(b, name, TN_ROLE_TABLE, (tn_type){TN_I64, 2, {length, width}});
  } else {
    const tn_dim *count = new_size(b, name, "length");
    *next++ = add_input(b, name, TN_ROLE_KEYS, (tn_type){form.key_dtype, 1, {count}});
    *next = add_input(b, name, TN_ROLE_VALUES, (tn_type){form.dtype, 1, {count}});
  }
  return tn_bundle_rebuild(b, &form, parts);
}

void tn_yield_output(tn_builder *b, const TnPb__ValueInfo *output, const tn_bundle *value) {
  if (output->type)
    value = output->type->optional_type ? tn_optional_of(b, value) : tn_optional_value(b, value);
  value = tn_unshifted(b, value);
  tn_parts parts = tn_bundle_flatten(b, value, &value->form);
  for (int k = 0; k < parts.count; k++) {
    tn_builder_yield(b, parts.items[k]);
    TN_PUSH(b->graph->arena, b->graph->outputs,
            (tn_port){.name = output->name, .role = parts.roles[k]});
  }
}
