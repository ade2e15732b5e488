// A compiled model: its signature, the plan in its bytecode, and the summary that the compiler
// left. A dimension that is given a size is a constant from the start, so formulas become numbers.
#include "base/text/suggest.h"
#include "explain/parts.h"
#include "ir/text/scanner.h"
#include "runtime/model.h"

typedef struct reading {
  tn_scanner scanner;  // First, for find_symbol() to reach the rest.
  tn_graph *graph;     // Empty but for its dimensions.
  const tenon_model *model;
  const tn_dim_bound *sizes;
  int size_count;
  tn_map dimensions;  // From a name to its tn_dim.
  tn_candidates names;
  int input_symbols;
  tn_explanation result;
} reading;

static const tn_dim *dimension(reading *r, const char *name) {
  const tn_dim *dim = tn_map_find(&r->dimensions, name);
  if (dim) return dim;
  for (int k = 0; k < r->size_count; k++)
    if (strcmp(r->sizes[k].name, name) == 0)
      dim = tn_dim_constant(r->graph->dims, r->sizes[k].range.low);
  if (!dim) dim = tn_dim_symbol(r->graph->dims, name, (tn_range){0, TN_MAX_EXTENT});
  tn_map_set(&r->dimensions, name, dim);
  TN_PUSH(r->graph->arena, r->names, name);
  return dim;
}

// ---- The signature

// An output's symbolic extents are left for the plan to fill in.
static tn_type *types_of(reading *r, const tn_port_record *records, size_t count, bool are_inputs) {
  tn_type *types = TN_NEW_ARRAY(r->graph->arena, tn_type, count);
  for (size_t k = 0; k < count; k++) {
    const tn_port_record *record = &records[k];
    types[k] = (tn_type){(tn_dtype)record->dtype, .rank = (int)record->rank};
    for (int axis = 0; axis < types[k].rank; axis++) {
      if (record->extents[axis] >= 0) {
        types[k].dims[axis] = tn_dim_constant(r->graph->dims, record->extents[axis]);
      } else if (are_inputs) {
        types[k].dims[axis] = dimension(r, tn_model_string(r->model, record->extent_names[axis]));
      }
    }
  }
  return types;
}

static void check_size_names(const reading *r) {
  for (int k = 0; k < r->size_count; k++) {
    const char *name = r->sizes[k].name;
    if (tn_map_find(&r->dimensions, name)) continue;
    tn_raise(r->graph->diag, TN_INVALID, "--dim: no dimension is called '%s'; %s", name,
             tn_offer(r->graph->arena, name, r->names, "only fixed sizes"));
  }
}

static tn_shown_values show_ports(const reading *r, const tn_port_record *records, size_t count,
                                  const tn_type *types) {
  static const tn_tensor some_default;
  tn_shown_values values = {0};
  tn_port previous;
  for (size_t k = 0; k < count; k++) {
    const tn_port_record *record = &records[k];
    tn_port port = {tn_model_string(r->model, record->name),
                    record->has_fallback ? &some_default : NULL, .role = (tn_role)record->role};
    tn_show_port(r->graph->arena, &values, &port, k ? &previous : NULL, &types[k]);
    previous = port;
    for (int axis = 0; port.role == TN_ROLE_TENSOR && axis < types[k].rank; axis++) {
      if (types[k].dims[axis]) continue;
      const char *formula = tn_model_string(r->model, record->extent_names[axis]);
      values.items[values.count - 1].shape[axis] =
          (tn_figure){TN_FIGURE_FORMULA, 0, formula, formula};
    }
  }
  return values;
}

static void read_signature(reading *r) {
  const tenon_model *model = r->model;
  tn_plan_code code = {
      .frame = model->frame.items,
      .bytecode = model->bytecode.items,
      .word_count = model->bytecode.count,
      .constants = model->constants.items,
      .constant_count = model->constants.count,
      .strings = model->strings.items,
      .inputs = types_of(r, model->inputs.items, model->inputs.count, true),
      .outputs = types_of(r, model->outputs.items, model->outputs.count, false),
  };
  r->input_symbols = tn_dims_symbols(r->graph->dims).count;
  check_size_names(r);
  tn_read_plan(r->graph, &code, &r->result);
  r->result.inputs = show_ports(r, model->inputs.items, model->inputs.count, code.inputs);
  r->result.outputs = show_ports(r, model->outputs.items, model->outputs.count, code.outputs);
}

// ---- The sections

static const tn_dim *find_symbol(tn_scanner *scanner, const char *name) {
  return dimension((reading *)scanner, name);
}

static void read_summary(reading *r, const char *text, size_t size) {
  tn_explanation *e = &r->result;
  r->scanner = tn_scanner_open(r->graph, text, size);
  r->scanner.find_symbol = find_symbol;
  while (tn_scan_peek(&r->scanner)) {
    const char *key = tn_scan_word(&r->scanner, "a figure's name");
    const tn_dim *dim = tn_scan_dim(&r->scanner);
    tn_figure figure = tn_figure_of(r->graph->arena, dim);
    tn_note_data_symbols(r->graph->arena, e, dim, r->input_symbols);
    if (strcmp(key, "level") == 0) e->level = (int)figure.number;
    if (strcmp(key, "rounded_products") == 0) e->rounded_products = figure;
    if (strcmp(key, "quantized_bits") == 0) e->quantization.bits = figure.number;
    if (strcmp(key, "quantized_products") == 0) e->quantization.products = figure.number;
    if (strcmp(key, "quantized_tables") == 0) e->quantization.tables = figure.number;
    if (strcmp(key, "quantized_error_ppm") == 0) e->quantization.error_ppm = figure.number;
    if (strcmp(key, "narrowed_weights") == 0) e->narrowed_weights = figure.number;
    // The plan could not tell these. They are the first target's.
    bool applies = e->targets.count && e->targets.items[0] == tn_target_name(r->model->target);
    if (applies && strcmp(key, "workspace_bytes") == 0) e->workspace_bytes = figure;
    if (applies && strcmp(key, "scratch_bytes") == 0) e->scratch_bytes = figure;
    if (strcmp(key, "macs") == 0) e->macs = figure;
    if (strcmp(key, "parameters") == 0) e->parameters = figure;
    if (strcmp(key, "weight_bytes") == 0) e->weight_bytes = figure;
  }
}

static void read_artifact(void *argument) {
  reading *r = argument;
  tn_arena *arena = r->graph->arena;
  const tenon_model *model = r->model;
  read_signature(r);
  r->result.specializations = model->program_count - 1;
  r->result.stored_weight_bytes = tn_number_figure((int64_t)model->weights.count);
  for (int k = 0; k < tenon_model_metadata_count(model); k++)
    TN_PUSH(
        arena, r->result.metadata,
        (tn_property){tenon_model_metadata_key(model, k), tenon_model_metadata_value(model, k)});

  const char *bytes = model->source.bytes;
  const tn_file_header *header = (const tn_file_header *)(bytes + TN_HEADER_OFFSET);
  const tn_section *sections = (const tn_section *)(header + 1);
  for (uint32_t k = 0; k < header->section_count; k++) {
    if (sections[k].tag == TN_SECTION_IMAGE)
      TN_PUSH(arena, r->result.targets, tn_target_name(sections[k].target));
    if (sections[k].tag == TN_SECTION_SUMMARY)
      read_summary(r, bytes + sections[k].offset, sections[k].size);
  }
}

static void close_model(void *model) {
  tenon_model_close(model);
}

tn_explanation tn_explain_artifact(tn_arena *arena, const char *path, const tn_dim_bound *sizes,
                                   int size_count) {
  tn_diag *diag = tn_arena_diag(arena);
  tenon_model *model;
  tenon_error error;
  if (tn_model_open_to_read(path, &model, &error) != TENON_OK)
    tn_raise(diag, TN_INVALID, "%s", error.message);
  tn_arena_defer(arena, close_model, model);
  reading r = {.graph = tn_graph_create(arena),
               .model = model,
               .sizes = sizes,
               .size_count = size_count,
               .dimensions.arena = arena,
               .result = {path, .is_artifact = true, .level = -1}};
  if (tn_try(diag, read_artifact, &r) != TN_OK)
    tn_raise(diag, diag->status, "%s: %s", path, diag->message);
  return r.result;
}
