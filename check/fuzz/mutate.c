// Models that are near a given one: a connected part of it, with a few changes of the kinds that a
// rewrite's conditions tend to overlook. As with recipes, a change that is refused is undone.
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "base/values/element.h"
#include "check/cases/inputs.h"
#include "check/cases/shapes.h"
#include "check/fuzz/recipe.h"
#include "check/oracle/reference.h"
#include "driver/driver.h"

enum { MOST_CHANGES = 3, TRIES = 60 };

struct tn_specimen {
  tn_draft draft;
  tn_map makers;
  tn_map types;  // By name.
};

static tn_map types_of(tn_arena *arena, const tn_graph *exposed) {
  tn_map types = {.arena = arena};
  for (int k = 0; k < exposed->outputs.count; k++)
    if (!exposed->outputs.items[k].role)
      tn_map_set(&types, exposed->outputs.items[k].name, &exposed->main->results.items[k]->type);
  return types;
}

const tn_specimen *tn_read_specimen(tn_arena *arena, const char *path) {
  const tn_graph *graph = tn_import_onnx(arena, path, &(tn_import_options){.exposes_values = true});
  tn_specimen *specimen = TN_NEW(arena, tn_specimen);
  specimen->draft = tn_draft_read(arena, path);
  if (!specimen->draft.graph.nodes.count)
    tn_raise(graph->diag, TN_INVALID, "%s: the model has no node to change", path);
  specimen->makers = tn_draft_makers(arena, &specimen->draft.graph);
  specimen->types = types_of(arena, graph);
  return specimen;
}

typedef struct mutator {
  tn_generator g;
  const tn_specimen *specimen;
  int nodes;
  tn_map types;         // Of the model as it was last accepted.
  tn_draft_node *node;  // To be changed.
} mutator;

static tn_names reads_of(tn_arena *arena, const tn_draft_node *node) {
  tn_names reads = {0};
  for (int k = 0; k < node->inputs.count; k++)
    if (*node->inputs.items[k]) TN_PUSH(arena, reads, node->inputs.items[k]);
  for (int k = 0; k < node->captured.count; k++) TN_PUSH(arena, reads, node->captured.items[k]);
  return reads;
}

// ---- The part

// Random numbers cannot stand for a constant, a shape or a sequence.
static bool can_be_input(const mutator *m, const tn_draft_node *maker, const char *name) {
  const tn_type *type = tn_map_find(&m->specimen->types, name);
  return type && !maker->value && (type->rank > 1 || tn_dtype_is(type->dtype, TN_ANY_FLOAT));
}

// Goes back from a random node. A model that is small enough is taken whole.
static bool *choose_nodes(mutator *m) {
  tn_arena *arena = m->g.draft.arena;
  const tn_draft_graph *whole = &m->specimen->draft.graph;
  bool *kept = TN_NEW_ARRAY(arena, bool, whole->nodes.count);
  if (whole->nodes.count <= m->nodes) return memset(kept, true, (size_t)whole->nodes.count);
  int last = tn_draw(&m->g, 0, whole->nodes.count - 1), left = m->nodes - 1;
  kept[last] = true;
  for (int n = last; n >= 0; n--) {
    tn_names reads = kept[n] ? reads_of(arena, &whole->nodes.items[n]) : (tn_names){0};
    for (int k = 0; k < reads.count; k++) {
      const tn_draft_node *maker = tn_map_find(&m->specimen->makers, reads.items[k]);
      if (!maker || kept[maker - whole->nodes.items]) continue;
      kept[maker - whole->nodes.items] = !can_be_input(m, maker, reads.items[k]) || left-- > 0;
    }
  }
  return kept;
}

static void provide(mutator *m, const char *name) {
  tn_arena *arena = m->g.draft.arena;
  const tn_draft_graph *whole = &m->specimen->draft.graph;
  tn_draft_graph *part = &m->g.draft.graph;
  const tn_draft_constant *constant = tn_draft_find_constant(whole, name);
  if (constant) TN_PUSH(arena, part->constants, *constant);
  for (int k = 0; k < whole->inputs.count; k++)
    if (!strcmp(whole->inputs.items[k].name, name))
      TN_PUSH(arena, part->inputs, whole->inputs.items[k]);
  if (tn_map_find(&m->specimen->makers, name))
    TN_PUSH(arena, part->inputs,
            tn_draft_port_of(arena, name, tn_map_find(&m->specimen->types, name), false));
}

static void cut_part(mutator *m) {
  tn_arena *arena = m->g.draft.arena;
  const tn_draft_graph *whole = &m->specimen->draft.graph;
  const bool *kept = choose_nodes(m);
  tn_map defined = {.arena = arena};
  for (int n = 0; n < whole->nodes.count; n++) {
    if (!kept[n]) continue;
    const tn_draft_node *node = &whole->nodes.items[n];
    tn_names reads = reads_of(arena, node);
    for (int k = 0; k < reads.count; k++) {
      if (!tn_map_find(&defined, reads.items[k])) provide(m, reads.items[k]);
      tn_map_set(&defined, reads.items[k], node);
    }
    for (int k = 0; k < node->outputs.count; k++)
      tn_map_set(&defined, node->outputs.items[k], node);
    TN_PUSH(arena, m->g.draft.graph.nodes, *node);
  }
}

// ---- Changes

static const void *required(tn_generator *g, const void *found) {
  if (!found) tn_raise(tn_arena_diag(g->draft.arena), TN_INVALID, "the change does not apply");
  return found;
}

static const char *draw_input(mutator *m, int *position) {
  *position = tn_draw(&m->g, 0, m->node->inputs.count - 1);
  return m->node->inputs.items[*position];
}

static const tn_type *float_type_of(mutator *m, const char *name) {
  const tn_type *type = tn_map_find(&m->types, name);
  tn_insist(&m->g, type && TN_FLOATS >> type->dtype & 1);
  return type;
}

// For one that takes the same operands and attributes.
static void replace_operator(mutator *m) {
  static const char *const kinds[] = {
      "Relu Sigmoid Tanh Erf Exp Log Sqrt Abs Neg Identity Softplus Floor Reciprocal",
      "Add Sub Mul Div Min Max",
      "Softmax LogSoftmax Hardmax",
      "ReduceMean ReduceMax ReduceMin ReduceL2",
      "MaxPool AveragePool",
      "GlobalAveragePool GlobalMaxPool",
      "Less LessOrEqual Greater GreaterOrEqual Equal"};
  tn_generator *g = &m->g;
  const char *old = m->node->op_type;
  for (int k = 0; k < TN_COUNT_OF(kinds); k++)
    if (tn_is_listed(tn_split_names(g->draft.arena, kinds[k]), old))
      m->node->op_type = tn_draw_word(g, kinds[k]);
  tn_insist(g, strcmp(m->node->op_type, old) != 0 && !*m->node->domain);
  float_type_of(m, m->node->inputs.items[0]);
}

static void swap_operands(mutator *m) {
  const char **inputs = m->node->inputs.items;
  tn_insist(&m->g, m->node->inputs.count == 2);
  float_type_of(m, inputs[0]);
  const char *first = inputs[0];
  inputs[0] = inputs[1];
  inputs[1] = first;
}

static const char *nearby_list(tn_generator *g, const char *name, const char *list) {
  tn_names items =
      tn_split_names(g->draft.arena, TN_SPELL(g, "%.*s", (int)strlen(list) - 2, list + 1));
  if (!strcmp(name, "perm")) return tn_draw_permutation(g, items.count);
  int changed = tn_draw(g, 0, items.count - 1);
  tn_text text = {.arena = g->draft.arena};
  for (int k = 0; k < items.count; k++)
    tn_text_printf(&text, "%s%lld", k ? "," : "",
                   strtoll(items.items[k], NULL, 10) + (k == changed));
  return TN_SPELL(g, "[%s]", tn_text_string(&text));
}

// NULL leaves the attribute to its default.
static const char *nearby_value(tn_generator *g, const char *name, const char *value) {
  bool is_list = *value == '[', is_float = strpbrk(value, ".e") != NULL;
  if (!strchr("[-0123456789", *value) || !tn_draw(g, 0, 4)) return NULL;
  tn_insist(g, !is_list || !is_float);
  if (is_list) return nearby_list(g, name, value);
  if (is_float) return TN_SPELL(g, "%.9e", strtod(value, NULL) * (tn_maybe(g) ? 0.5 : 100));
  if (!strcmp(name, "axis")) return TN_SPELL(g, "%d", tn_draw(g, -3, 2));
  tn_insist(g, (!strcmp(value, "0") || !strcmp(value, "1")) && strcmp(name, "to") != 0 &&
                   strcmp(name, "stash_type") != 0);
  return *value == '0' ? "1" : "0";
}

static void change_attribute(mutator *m) {
  tn_generator *g = &m->g;
  tn_draft_node *node = m->node;
  int k = tn_draw(g, 0, node->attributes.count - 1);
  const char *name = tn_draft_attribute_name(node, k);
  const char *old = required(g, tn_draft_attribute_text(g->draft.arena, node, k));
  tn_insist(g, *old);
  const char *value = nearby_value(g, name, old);
  tn_insist(g, !value || strcmp(value, old) != 0);
  node->attributes.items[k] = node->attributes.items[--node->attributes.count];
  if (value) tn_draft_add_attributes(g->draft.arena, node, TN_SPELL(g, "%s=%s", name, value));
}

// One element, or all. Other readers keep the constant as it was.
static void change_constant(mutator *m) {
  tn_generator *g = &m->g;
  int position;
  const char *name = draw_input(m, &position);
  const tn_draft_constant *constant = tn_draft_find_constant(&g->draft.graph, name);
  const tn_draft_node *maker = tn_map_find(&m->specimen->makers, name);
  const tn_tensor *old = required(g, constant ? &constant->value : maker ? maker->value : NULL);
  tn_insist(g, TN_NUMBERS >> old->dtype & 1 && tn_tensor_count(old));
  tn_tensor x = *old;
  x.data = tn_arena_copy(g->draft.arena, x.data, tn_bytes_of(&x));
  bool is_float = tn_dtype_is(x.dtype, TN_ANY_FLOAT), changes_all = is_float && tn_maybe(g);
  double factor = is_float ? strtod(tn_draw_word(g, "0 0 -1 1 2 0.5"), NULL) : 1;
  double term = strtod(tn_draw_word(g, is_float ? "0 0 1 -1" : "1 -1"), NULL);
  int64_t count = tn_tensor_count(&x), chosen = tn_draw(g, 0, INT32_MAX - 1) % count;
  for (int64_t i = changes_all ? 0 : chosen; i < (changes_all ? count : chosen + 1); i++)
    tn_element_set_double(x.dtype, x.data, i,
                          (factor * tn_element_as_double(x.dtype, x.data, i)) + term);
  name = m->node->inputs.items[position] = tn_new_name(g, "mutated");
  TN_PUSH(g->draft.arena, g->draft.graph.constants, (tn_draft_constant){name, x});
}

// The node reads an input where it read a weight.
static void unfreeze_constant(mutator *m) {
  tn_generator *g = &m->g;
  int position;
  const tn_draft_constant *constant =
      required(g, tn_draft_find_constant(&g->draft.graph, draw_input(m, &position)));
  tn_insist(g, TN_FLOATS >> constant->value.dtype & 1);
  tn_type type = {constant->value.dtype, .rank = constant->value.rank};
  for (int axis = 0; axis < type.rank; axis++)
    type.dims[axis] = tn_dim_constant(g->dims, constant->value.shape[axis]);
  const char *name = m->node->inputs.items[position] = tn_new_name(g, "mutated");
  TN_PUSH(g->draft.arena, g->draft.graph.inputs,
          tn_draft_port_of(g->draft.arena, name, &type, false));
}

// Before the node: on one of its edges, or as a second reader of that value.
static void insert_node(mutator *m) {
  tn_generator *g = &m->g;
  int position;
  tn_term x = {.name = draw_input(m, &position)};
  float_type_of(m, x.name);
  const char *op_type = tn_draw_word(g, "Identity Relu Neg Abs Tanh Sigmoid Add Mul");
  bool is_binary = !strcmp(op_type, "Add") || !strcmp(op_type, "Mul");
  tn_draft_node added =
      tn_new_node(g, op_type, "", 1, (const tn_term *[]){&x, is_binary ? &x : NULL, NULL});
  added.domain = "";
  added.outputs.items[0] = tn_new_name(g, "mutated");
  if (tn_draw(g, 0, 2)) m->node->inputs.items[position] = added.outputs.items[0];
  tn_draft_graph *graph = &g->draft.graph;
  int n = (int)(m->node - graph->nodes.items);
  TN_PUSH(g->draft.arena, graph->nodes, added);
  memmove(&graph->nodes.items[n + 1], &graph->nodes.items[n],
          (size_t)(graph->nodes.count - 1 - n) * sizeof added);
  graph->nodes.items[n] = added;
}

// ---- Trying them

static void try_out(mutator *m) {
  tn_generator *g = &m->g;
  tn_arena *arena = g->draft.arena;
  const tn_graph *graph = tn_import_exposed(g, arena);
  tn_tensor *given = TN_NEW_ARRAY(arena, tn_tensor, graph->inputs.count);
  tn_shape_search search = tn_start_shape_search(arena, graph, given);
  search.case_work = TN_FUZZED_CASE_WORK;
  tn_shape_list shapes = tn_choose_shapes(&search);
  tn_insist(g, shapes.count);
  tn_problem problem = {
      graph, .inputs = tn_generate_inputs(arena, graph, shapes.items[0], given, TN_SMOOTH, g->key)};
  tn_outcome outcome = tn_run_reference(arena, &problem, (tn_evaluation){0}).outcome;
  tn_insist(g, !outcome.refusal && !outcome.failure);
  m->types = types_of(arena, graph);
}

static void start(void *argument) {
  cut_part(argument);
  try_out(argument);
}

#define COPY_ITEMS(arena, list)                                    \
  ((list).capacity = (list).count,                                 \
   (list).items = tn_arena_copy(arena, (const void *)(list).items, \
                                (size_t)(list).count * sizeof *(list).items))

static void change(void *argument) {
  static void (*const changes[])(mutator *) = {replace_operator,  swap_operands,   change_attribute,
                                               change_attribute,  change_constant, change_constant,
                                               unfreeze_constant, insert_node};
  mutator *m = argument;
  tn_generator *g = &m->g;
  tn_draft_graph *graph = &g->draft.graph;
  COPY_ITEMS(g->draft.arena, graph->nodes);  // So that the change can be undone.
  m->node = &graph->nodes.items[tn_draw(g, 0, graph->nodes.count - 1)];
  tn_insist(g, m->node->inputs.count);
  COPY_ITEMS(g->draft.arena, m->node->inputs);
  COPY_ITEMS(g->draft.arena, m->node->attributes);
  changes[tn_draw(g, 0, TN_COUNT_OF(changes) - 1)](m);
  try_out(m);
}

static bool succeeds(mutator *m, void (*step)(void *)) {
  tn_draft_graph before = m->g.draft.graph;
  if (tn_is_accepted(tn_arena_diag(m->g.draft.arena), step, m)) return true;
  m->g.draft.graph = before;
  return false;
}

tn_draft tn_mutate_model(tn_arena *arena, const tn_model_wish *wish, const char *path) {
  mutator m = {{{arena, wish->specimen->draft.strings, .envelope = wish->specimen->draft.envelope},
                path,
                .key = tn_random_mix(wish->seed, 0),
                .dims = tn_dims_create(arena)},
               .specimen = wish->specimen};
  tn_generator *g = &m.g;
  m.nodes = wish->nodes ? wish->nodes : tn_draw(g, 2, 14);
  for (int tries = 0; tries < TRIES && !succeeds(&m, start); tries++) continue;
  if (!g->draft.graph.nodes.count) return g->draft;
  for (int left = tn_draw(g, 1, MOST_CHANGES), tries = 0; left && tries < TRIES; tries++)
    left -= succeeds(&m, change);
  for (int n = 0; n < g->draft.graph.nodes.count; n++) {
    const tn_draft_node *node = &g->draft.graph.nodes.items[n];
    for (int k = 0; k < node->outputs.count && !node->value; k++) {
      const tn_type *type = tn_map_find(&m.types, node->outputs.items[k]);
      tn_term term = {node->outputs.items[k], type ? *type : (tn_type){0}};
      if (type) TN_PUSH(arena, g->terms, tn_arena_copy(arena, &term, sizeof term));
    }
  }
  tn_finish_model(g);
  return g->draft;
}
