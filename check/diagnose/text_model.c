#include "check/diagnose/text_model.h"

#include <ctype.h>

#include "base/system/file.h"
#include "ir/text/text.h"

bool tn_is_text_ir(const char *path) {
  return tn_has_suffix(path, ".tir");
}

bool tn_is_numbered(const tn_text_model *model, const char *name) {
  return model && *name == '%';
}

// ---- Reading

typedef struct reader {
  tn_arena *arena;
  tn_graph *graph;
  tn_text_model *model;
  tn_map taken;
} reader;

static void offer_name(reader *r, const tn_value *value, const char *name) {
  if (r->model->names[value->id] || !name || !*name || tn_map_find(&r->taken, name)) return;
  r->model->names[value->id] = name;
  tn_map_set(&r->taken, name, name);
}

static const char *name_of(reader *r, const tn_value *value) {
  const char *spelling = r->model->spellings[value->id];
  offer_name(r, value, value->name);
  if (!isdigit((unsigned char)*spelling)) offer_name(r, value, spelling);
  while (!r->model->names[value->id]) {
    spelling = tn_arena_format(r->arena, "%%%s", spelling);
    offer_name(r, value, spelling);
  }
  return r->model->names[value->id];
}

static void expose(reader *r, tn_value *value) {
  TN_PUSH(r->arena, r->graph->main->results, value);
  TN_PUSH(r->arena, r->graph->outputs, (tn_port){.name = name_of(r, value)});
}

static void outline_constant(reader *r, const tn_node *node) {
  const tn_value *result = tn_node_result(node);
  tn_tensor value = {result->type.dtype, result->type.rank, .data = (void *)node->attributes.data};
  for (int axis = 0; axis < value.rank; axis++) value.shape[axis] = result->type.dims[axis]->value;
  TN_PUSH(r->arena, r->model->outline.constants, (tn_draft_constant){name_of(r, result), value});
}

static void outline_node(reader *r, tn_node *node, const bool *is_returned) {
  tn_draft_node outlined = {node->origin ? node->origin->name : "", tn_ops[node->op].name,
                            .domain = ""};
  for (int k = 0; k < node->inputs.count; k++)
    TN_PUSH(r->arena, outlined.inputs, name_of(r, tn_node_input(node, k)));
  for (int k = 0; k < node->results.count; k++) {
    TN_PUSH(r->arena, outlined.outputs, name_of(r, node->results.items[k]));
    if (!is_returned[node->results.items[k]->id]) expose(r, node->results.items[k]);
  }
  TN_PUSH(r->arena, r->model->outline.nodes, outlined);
  TN_PUSH(r->arena, r->model->nodes, node);
}

const tn_text_model *tn_read_text_model(tn_arena *arena, const char *path,
                                        const tn_import_options *options) {
  tn_text_model *model = TN_NEW(arena, tn_text_model);
  tn_text source = tn_read_file(arena, path);
  tn_graph *graph =
      tn_graph_parse_spelled(arena, tn_text_string(&source), source.size, &model->spellings);
  graph->libraries = options->custom.libraries;
  model->graph = graph;
  model->names = TN_NEW_ARRAY(arena, const char *, graph->value_count);
  reader r = {arena, graph, model, {.arena = arena}};
  tn_region *main = graph->main;
  for (int k = 0; k < graph->inputs.count; k++) {
    offer_name(&r, main->parameters.items[k], graph->inputs.items[k].name);
    TN_PUSH(arena, model->outline.inputs,
            (tn_draft_port){.name = name_of(&r, main->parameters.items[k])});
  }
  bool *is_returned = TN_NEW_ARRAY(arena, bool, graph->value_count);
  for (int k = 0; k < graph->outputs.count; k++) {
    const char *name = graph->outputs.items[k].name;
    offer_name(&r, main->results.items[k], name);
    is_returned[main->results.items[k]->id] |= model->names[main->results.items[k]->id] == name;
    tn_map_set(&r.taken, name, name);
    TN_PUSH(arena, model->outline.outputs, (tn_draft_port){.name = name});
  }
  for (int k = 0; k < graph->inputs.count; k++) expose(&r, main->parameters.items[k]);
  for (int n = 0; n < main->nodes.count; n++) {
    if (main->nodes.items[n]->op == TN_OP_CONST) {
      outline_constant(&r, main->nodes.items[n]);
    } else {
      outline_node(&r, main->nodes.items[n], is_returned);
    }
  }
  return model;
}

// ---- A part of it
//
// The part borrows the whole's nodes and values, and is only ever printed.

typedef struct part {
  tn_arena *arena;
  const tn_text_model *model;
  tn_graph graph;
  bool *is_defined;  // By value id, as is
  bool *is_read;
  bool *is_bound;  // By symbol, as is
  bool *is_named;
} part;

static bool note_symbol(const tn_dim *variable, const void *state) {
  if (variable->kind == TN_DIM_SYMBOL) ((const part *)state)->is_named[variable->value] = true;
  return true;
}

static bool is_bound(const tn_dim *symbol, const void *state) {
  return ((const part *)state)->is_bound[symbol->value];
}

static void add_input(part *p, tn_value *value) {
  const tn_graph *whole = p->model->graph;
  tn_port port = {.name = p->model->names[value->id]};
  for (int k = 0; k < whole->inputs.count; k++)
    if (whole->main->parameters.items[k] == value) port = whole->inputs.items[k];
  p->is_defined[value->id] = true;
  TN_PUSH(p->arena, p->graph.main->parameters, value);
  TN_PUSH(p->arena, p->graph.inputs, port);
  for (int axis = 0; axis < value->type.rank; axis++) {
    const tn_dim *extent = value->type.dims[axis];
    tn_dim_all_variables(extent, note_symbol, p);
    if (extent->kind == TN_DIM_SYMBOL) p->is_bound[extent->value] = true;
  }
}

static void add_node(part *p, tn_node *node) {
  for (int k = 0; k < node->inputs.count; k++) {
    tn_value *operand = tn_node_input(node, k);
    p->is_read[operand->id] = true;
    if (p->is_defined[operand->id]) continue;
    if (tn_made_by(operand, TN_OP_CONST)) {
      add_node(p, operand->node);
    } else {
      add_input(p, operand);
    }
  }
  tn_node_all_variables(node, note_symbol, p);
  for (int k = 0; k < node->attributes.binds.count; k++)
    p->is_bound[node->attributes.binds.items[k]->value] = true;
  for (int k = 0; k < node->results.count; k++) p->is_defined[node->results.items[k]->id] = true;
  TN_PUSH(p->arena, p->graph.main->nodes, node);
}

// An input that nothing reads any more stays if a formula needs one of its symbols.
static void add_sizing_inputs(part *p) {
  const tn_value_list *inputs = &p->model->graph->main->parameters;
  for (int k = 0; k < inputs->count; k++) {
    const tn_type *type = &inputs->items[k]->type;
    for (int axis = 0; axis < type->rank; axis++) {
      const tn_dim *extent = type->dims[axis];
      if (extent->kind == TN_DIM_SYMBOL && p->is_named[extent->value] &&
          !p->is_bound[extent->value])
        add_input(p, inputs->items[k]);
    }
  }
}

static void add_outputs(part *p, const bool *is_computed, const char *only_output) {
  const tn_graph *whole = p->model->graph;
  for (int k = 0; k < whole->outputs.count; k++) {
    tn_value *value = whole->main->results.items[k];
    tn_port port = whole->outputs.items[k];
    bool is_wanted = only_output ? !strcmp(port.name, only_output)
                                 : k < p->model->outline.outputs.count || !p->is_read[value->id];
    if (!is_computed[value->id] || !is_wanted) continue;
    p->is_read[value->id] = true;
    TN_PUSH(p->arena, p->graph.main->results, value);
    TN_PUSH(p->arena, p->graph.outputs, port);
  }
}

void tn_write_text_part(tn_arena *arena, const tn_text_model *model, const bool *kept,
                        const char *only_output, const char *path) {
  const tn_graph *whole = model->graph;
  int values = whole->value_count, symbols = tn_dims_symbols(whole->dims).count;
  tn_region main = {0};
  part p = {arena,
            model,
            {.dims = whole->dims, .strings = whole->strings, .main = &main, .value_count = values},
            TN_NEW_ARRAY(arena, bool, values),
            TN_NEW_ARRAY(arena, bool, values),
            TN_NEW_ARRAY(arena, bool, symbols),
            TN_NEW_ARRAY(arena, bool, symbols)};
  bool *is_computed = TN_NEW_ARRAY(arena, bool, values);
  for (int n = 0; n < model->nodes.count; n++) {
    tn_node *node = model->nodes.items[n];
    if (kept[n]) add_node(&p, node);
    for (int k = 0; k < node->results.count; k++) is_computed[node->results.items[k]->id] = kept[n];
  }
  add_sizing_inputs(&p);
  add_outputs(&p, is_computed, only_output);
  for (int k = 0; k < whole->main->guards.count; k++)
    if (tn_guard_all_variables(&whole->main->guards.items[k], is_bound, &p))
      TN_PUSH(arena, main.guards, whole->main->guards.items[k]);
  tn_text text = {.arena = arena};
  tn_graph_print(&text, &p.graph, &(tn_print_options){.spellings = model->spellings});
  tn_write_file(path, &text);
}
