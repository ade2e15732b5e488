// Axes that share a name usually share a symbol. But files give one name to axes that differ, and
// leave ranks out, so both are among the premises of frontend/import/premises.h.
#include "frontend/import/inputs.h"

#include <inttypes.h>
#include <string.h>

#include "base/text/suggest.h"
#include "frontend/file/tensor.h"
#include "frontend/import/ports.h"
#include "frontend/import/premises.h"
#include "frontend/import/settings.h"

enum {
  LEAST_FAMILY = 4,  // So many inputs of one shape, such as a decoder's pasts, are taken to agree,
  LEAST_FAMILY_RANK = 3,  // unless they could be tokens and their masks.
};

typedef struct declarer {
  tn_graph *graph;
  tn_scope *scope;
  const tn_import_options *options;
  const TnPb__Graph *proto;
  tn_map dense;       // From an initializer's name to its TnPb__Tensor,
  tn_map sparse;      // or to its TnPb__SparseTensor.
  tn_map dimensions;  // From a name to its first tn_dim,
  tn_map untied;      // and from a name and what sets an axis apart to another.
  tn_map families;    // From a shape's text to the number of inputs that declare it.
  tn_candidates dimension_names;
  tn_namesakes namesakes;
  tn_namesakes doubted;          // Those that are worth a specialization if they can differ,
  tn_map doubted_names;          // and the first such symbol of each name.
  const TnPb__ValueInfo *input;  // The one being declared,
  const tn_example *example;     // and its example, or NULL.
} declarer;

// ---- Dimensions

static tn_range range_of(const declarer *m, const char *name) {
  tn_range range = {0, TN_MAX_EXTENT};
  for (int k = 0; k < m->options->bound_count; k++) {
    const tn_dim_bound *bound = &m->options->bounds[k];
    if (strcmp(bound->name, name) != 0) continue;
    if (bound->range.low > range.low) range.low = bound->range.low;
    if (bound->range.high < range.high) range.high = bound->range.high;
  }
  if (range.low > range.high)
    tn_raise(m->graph->diag, TN_INVALID, "--dim leaves no size that '%s' could have", name);
  return range;
}

static const tn_dim *new_dimension(declarer *m, const char *name, int axis) {
  tn_range range = range_of(m, name);
  if (range.low == range.high) return tn_dim_constant(m->graph->dims, range.low);
  const tn_dim *symbol = tn_dim_symbol(m->graph->dims, name, range);
  TN_PUSH(m->graph->arena, m->graph->main->binds, symbol);
  if (m->example) tn_note_example(m->graph, symbol, m->example->shape[axis]);
  return symbol;
}

static bool is_placeholder(const char *name) {
  return !*name || strcmp(name, "?") == 0 || strcmp(name, "-1") == 0 || strcmp(name, "None") == 0;
}

static bool is_bounded(const declarer *m, const char *name) {
  for (int k = 0; k < m->options->bound_count; k++)
    if (strcmp(m->options->bounds[k].name, name) == 0) return true;
  return false;
}

// The user's own names are demands, and so are those by which --padding finds the tokens.
static bool is_demanded(const declarer *m, const char *name) {
  for (int k = 0; k < m->options->setting_count; k++) {
    const tn_input_setting *setting = &m->options->settings[k];
    for (int axis = 0; axis < setting->rank; axis++)
      if (setting->axes[axis].name && strcmp(setting->axes[axis].name, name) == 0) return true;
  }
  return m->options->paddings.count > 0;
}

// What the inputs of a family have in common.
static const char *shape_text(const declarer *m, const TnPb__ValueInfo *input) {
  const TnPb__TensorType *tensor = input->type ? input->type->tensor_type : NULL;
  if (!tensor || !tensor->shape || tensor->shape->n_dim < LEAST_FAMILY_RANK) return input->name;
  tn_text text = {.arena = m->graph->arena};
  for (size_t axis = 0; axis < tensor->shape->n_dim; axis++) {
    const TnPb__Dimension *dimension = tensor->shape->dim[axis];
    tn_text_printf(&text, "%s=%" PRId64 ",", dimension->dim_param, dimension->dim_value);
  }
  return tn_text_string(&text);
}

static void count_families(declarer *m) {
  for (size_t k = 0; k < m->proto->n_input; k++) {
    const char *shape = shape_text(m, m->proto->input[k]);
    void **place = tn_map_place(&m->families, shape, strlen(shape));
    if (!*place) *place = TN_NEW(m->graph->arena, int);
    ++*(int *)*place;
  }
}

// What sets this axis apart from the first of its name, or NULL where the two are tied. Axes that
// get the same text share a symbol.
static const char *distinction(declarer *m, const char *name, const tn_dim *first, int axis) {
  tn_inquiry *inquiry = m->graph->inquiry;
  tn_arena *arena = m->graph->arena;
  if (tn_dim_is_constant(first) || is_demanded(m, name)) return NULL;
  if (m->options->examples.count) {
    int64_t size;
    if (!m->example || !tn_example_value(m->graph, first, &size)) return NULL;
    int64_t own = m->example->shape[axis];
    return own == size ? NULL : tn_arena_format(arena, "%s=%" PRId64, name, own);
  }
  inquiry->shares_names = true;
  if (inquiry->premises.lenience == TN_STRICT) return NULL;
  const char *shape = shape_text(m, m->input);
  const int *family = tn_map_find(&m->families, shape);
  return tn_arena_format(arena, "%s %d", family && *family >= LEAST_FAMILY ? shape : m->input->name,
                         axis);
}

// A batch is seldom misnamed, and a mask seems free whenever it is read by a Gather. So those are
// no reason for a large model's second program.
static void note_doubt(declarer *m, const char *name, const tn_dim *symbol) {
  if (m->graph->inquiry->premises.lenience == TN_APART &&
      (strcasestr(name, "batch") || strcasestr(m->input->name, "mask")))
    return;
  void **first = tn_map_place(&m->doubted_names, name, strlen(name));
  if (*first) TN_PUSH(m->graph->arena, m->doubted, (tn_namesake){symbol, *first});
  if (!*first) *first = (void *)symbol;
}

static const tn_dim *named_extent(declarer *m, const char *name, int axis) {
  void **place = tn_map_place(&m->dimensions, name, strlen(name));
  const tn_dim *first = *place;
  if (!first) {
    TN_PUSH(m->graph->arena, m->dimension_names, name);
    first = *place = (void *)new_dimension(m, name, axis);
    const char *own = m->families.count ? distinction(m, name, first, axis) : NULL;
    if (own) tn_map_set(&m->untied, own, first);  // For the rest of its family.
    note_doubt(m, name, first);
    return first;
  }
  const char *own = distinction(m, name, first, axis);
  if (!own) return first;
  place = tn_map_place(&m->untied, own, strlen(own));
  if (*place) return *place;
  const tn_dim *symbol = *place = (void *)new_dimension(m, name, axis);
  TN_PUSH(m->graph->arena, m->namesakes, (tn_namesake){symbol, first});
  if (!m->example) note_doubt(m, name, symbol);
  return symbol;
}

static const tn_dim *declared_extent(declarer *m, const TnPb__Dimension *dimension, int axis) {
  if (dimension->has_dim_value && dimension->dim_value > TN_MAX_EXTENT)
    tn_raise(m->graph->diag, TN_UNSUPPORTED, "dimension %d is too large", axis);
  if (dimension->has_dim_value && dimension->dim_value >= 0)
    return tn_dim_constant(m->graph->dims, dimension->dim_value);
  const char *name = dimension->dim_param;
  if (is_placeholder(name) && !is_bounded(m, name))
    name = tn_arena_format(m->graph->arena, "%s.%d", m->input->name, axis);
  return named_extent(m, name, axis);
}

static void check_bound_names(const declarer *m) {
  for (int k = 0; k < m->options->bound_count; k++) {
    const char *name = m->options->bounds[k].name;
    if (tn_map_find(&m->dimensions, name)) continue;
    tn_raise(m->graph->diag, TN_INVALID, "--dim: no dimension is called '%s'; %s", name,
             tn_offer(m->graph->arena, name, m->dimension_names, "only fixed sizes"));
  }
}

// ---- Inputs

static bool has_initializer(const declarer *m, const char *name) {
  return tn_map_find(&m->dense, name) || tn_map_find(&m->sparse, name);
}

static const tn_tensor *decode_initializer(const declarer *m, const char *name) {
  tn_arena *arena = m->graph->arena;
  tn_model_file *file = m->scope->importer->file;
  const TnPb__Tensor *dense = tn_map_find(&m->dense, name);
  const TnPb__SparseTensor *sparse = tn_map_find(&m->sparse, name);
  tn_tensor *tensor = TN_NEW(arena, tn_tensor);
  *tensor =
      dense ? tn_decode_tensor(arena, file, dense) : tn_decode_sparse_tensor(arena, file, sparse);
  return tensor;
}

// An input that declares no shape takes any rank, and a scalar may come as a vector of one element.
// One with a default has that rank, unless an example says otherwise.
static size_t open_rank(declarer *m, bool is_scalar, const tn_tensor *fallback) {
  m->graph->assumes_ranks = true;
  if (m->example) return (size_t)m->example->rank;
  if (fallback) return is_scalar ? 0 : (size_t)fallback->rank;
  const char *name = m->input->name;
  if (is_scalar) return (size_t)tn_ask(m->graph, TN_SCALAR_RANK, name, (tn_range){0, 1}, 0);
  return (size_t)tn_ask_rank(m->graph, name);
}

// `fallback` may be NULL.
static tn_type declared_type(declarer *m, const tn_input_setting *setting,
                             const tn_tensor *fallback) {
  static const TnPb__Dimension unnamed = {.dim_param = ""};
  static const TnPb__Dimension one = {.has_dim_value = true, .dim_value = 1};
  tn_builder *b = m->scope->builder;
  const TnPb__TensorType *declared = m->input->type->tensor_type;
  tn_type type = {.dtype = tn_decode_dtype(m->graph->diag, declared->elem_type)};
  const TnPb__Shape *shape = setting ? tn_restated_shape(b, setting, declared) : declared->shape;
  bool is_open = !shape || (shape->n_dim == 0 && !setting);
  size_t rank = is_open ? open_rank(m, shape != NULL, fallback) : shape->n_dim;
  if (m->example && (size_t)m->example->rank != rank)
    tn_refuse(b, "the rank is %d, but the model takes rank %zu", m->example->rank, rank);
  for (int axis = 0; (size_t)axis < rank; axis++) {
    const TnPb__Dimension *dimension = !is_open ? shape->dim[axis] : shape ? &one : &unnamed;
    tn_append_extent(b, &type, declared_extent(m, dimension, axis));
    int64_t size;
    if (m->example && tn_example_value(m->graph, type.dims[axis], &size) &&
        size != m->example->shape[axis])
      tn_refuse(b, "dimension %d is %" PRId64 ", but must be %" PRId64, axis,
                m->example->shape[axis], size);
  }
  return type;
}

static void check_fallback(declarer *m, const tn_tensor *tensor, const tn_type *type) {
  bool fits = tensor->dtype == type->dtype && tensor->rank == type->rank;
  for (int axis = 0; fits && axis < type->rank; axis++)
    fits = !tn_dim_is_constant(type->dims[axis]) || type->dims[axis]->value == tensor->shape[axis];
  if (!fits)
    tn_refuse(m->scope->builder, "its initializer is not a %s", tn_type_string(m->graph, type));
}

static void declare_input(void *argument) {
  declarer *m = argument;
  const char *name = m->input->name;
  bool has_default = has_initializer(m, name);
  const tn_input_setting *setting = tn_find_setting(m->options, name);
  const TnPb__TensorType *tensor = m->input->type ? m->input->type->tensor_type : NULL;
  tn_builder *b = m->scope->builder;
  if (setting && !tensor) tn_refuse(b, "--shape and --const apply only to tensors");
  if (setting && setting->read_value) {
    tn_scope_define(m->scope, name, tn_constant_input(b, setting, tensor));
    return;
  }
  if (has_default && (m->options->freezes_defaults ||
                      m->scope->importer->file->model->ir_version < TN_OVERRIDABLE_SINCE)) {
    if (setting) tn_refuse(b, "it is a constant, so --shape does not apply");
    return;
  }
  if (!tensor) {
    tn_scope_define_bundle(m->scope, name, tn_declare_container(b, m->input));
    return;
  }
  tn_port port = {name, .fallback = has_default ? decode_initializer(m, name) : NULL};
  tn_type type = declared_type(m, setting, port.fallback);
  if (has_default && m->example && port.fallback->rank != type.rank) port.fallback = NULL;
  if (port.fallback) check_fallback(m, port.fallback, &type);
  TN_PUSH(m->graph->arena, m->graph->inputs, port);
  tn_scope_define(m->scope, name, tn_region_add_parameter(m->graph->main, &type));
}

static const tn_example *find_example(const declarer *m) {
  const tn_examples *examples = &m->options->examples;
  for (int k = examples->count - 1; k >= 0; k--)
    if (strcmp(examples->items[k].input, m->input->name) == 0) return &examples->items[k];
  return NULL;
}

tn_namesakes tn_declare_inputs(tn_scope *scope, const TnPb__Graph *proto) {
  tn_graph *graph = scope->builder->graph;
  tn_map empty = {.arena = graph->arena};
  declarer m = {graph, scope, &graph->inquiry->source->options, .proto = proto};
  m.dense = m.sparse = m.dimensions = m.untied = m.families = m.doubted_names = empty;
  for (size_t k = 0; k < proto->n_initializer; k++) {
    TnPb__Tensor *tensor = proto->initializer[k];
    tn_map_set(&m.dense, tensor->name, tensor);
  }
  for (size_t k = 0; k < proto->n_sparse_initializer; k++) {
    TnPb__SparseTensor *tensor = proto->sparse_initializer[k];
    if (!tensor->values) continue;  // Refused where the initializers are imported.
    tn_map_set(&m.sparse, tensor->values->name, tensor);
  }
  tn_check_setting_names(scope->builder, m.options, proto);
  bool is_apart = graph->inquiry->premises.lenience == TN_APART;
  if (is_apart) count_families(&m);
  for (size_t k = 0; k < proto->n_input; k++) {
    m.input = proto->input[k];
    m.example = find_example(&m);
    if (tn_try(graph->diag, declare_input, &m) != TN_OK)
      tn_raise(graph->diag, graph->diag->status, "input '%s': %s", m.input->name,
               graph->diag->message);
  }
  check_bound_names(&m);
  if (is_apart) graph->namesakes = m.namesakes;
  return m.doubted;
}
