// Growing a model recipe by recipe, with the importer and the evaluator as the judges of each.
//
// Most recipes are drawn by weight, and read whatever suits them. In a chain, an operator is drawn
// by name instead, and must read the last result. So rare operators get to meet one another.
#include <math.h>
#include <string.h>

#include "base/random.h"
#include "base/values/element.h"
#include "check/cases/inputs.h"
#include "check/cases/shapes.h"
#include "check/fuzz/recipe.h"
#include "check/oracle/reference.h"

enum { MOST_ELEMENTS = 20000, TRIES_PER_NODE = 20, TRIES_PER_LINK = 6 };
static const double most_work = 3e6;  // For each node, at the sizes below.
static const tn_recipe *const families[] = {
    tn_arithmetic_recipes,  tn_movement_recipes, tn_layer_recipes,     tn_control_recipes,
    tn_pattern_recipes,     tn_planned_recipes,  tn_quantized_recipes, tn_mask_recipes,
    tn_contributed_recipes, tn_decoding_recipes, tn_stateful_recipes,  tn_cache_recipes};

// Whether enough of it is ordinary numbers to show a fault.
static bool is_tame(const tn_generator *g, const tn_tensor *x) {
  int64_t count = tn_tensor_count(x), wild = 0;
  for (int64_t i = 0; i < count && tn_dtype_is(x->dtype, TN_ANY_FLOAT); i++)
    wild += !(fabs(tn_element_as_double(x->dtype, x->data, i)) < 1e4);
  return count <= MOST_ELEMENTS && wild <= (g->is_portable ? 0 : count / 3);
}

static bool is_offered(const tn_generator *g, const char *name) {
  for (int k = 0; k < g->terms.count; k++)
    if (!strcmp(g->terms.items[k]->name, name)) return true;
  return false;
}

// The symbols are unequal, so a model that needs two of them to be equal does not pass.
static void try_out(tn_generator *g, tn_arena *arena) {
  static const struct {
    const char *name;
    int64_t size;
  } sizes[] = {{"n", 2}, {"m", 7}, {"h", 5}, {"w", 9}, {"b", 1}};
  const tn_graph *graph = tn_import_exposed(g, arena);
  int64_t *symbols = TN_NEW_ARRAY(arena, int64_t, tn_dims_symbols(graph->dims).count);
  for (int k = 0; k < TN_COUNT_OF(sizes); k++) {
    const tn_dim *symbol = tn_dims_find_symbol(graph->dims, sizes[k].name);
    if (symbol) symbols[symbol->value] = sizes[k].size;
  }
  tn_insist(g, tn_work_at(graph, symbols) < most_work * (1 + (g->draft.graph.nodes.count / 16.0)));
  tn_tensor *given = TN_NEW_ARRAY(arena, tn_tensor, graph->inputs.count);
  tn_problem problem = {
      graph, .inputs = tn_generate_inputs(arena, graph, symbols, given, TN_SMOOTH, g->key)};
  tn_outcome outcome = tn_run_reference(arena, &problem, (tn_evaluation){0}).outcome;
  if (outcome.failure) tn_raise(graph->diag, TN_INTERNAL, "%s", outcome.failure);
  tn_insist(g, !outcome.refusal);
  for (int k = 0; k < outcome.trace->points.count; k++) {
    const tn_point *point = &outcome.trace->points.items[k];
    if (is_offered(g, graph->outputs.items[point->key].name))
      tn_insist(g, is_tame(g, &point->tensor));
  }
}

static const tn_recipe *draw_recipe(tn_generator *g) {
  int total = 0;
  // The last family is for --cache, which means nothing to another engine.
  for (int k = 0; k < TN_COUNT_OF(families) - g->is_portable; k++)
    for (const tn_recipe *recipe = families[k]; recipe->make; recipe++) total += recipe->weight;
  for (int k = 0, left = tn_draw(g, 1, total);; k++)
    for (const tn_recipe *recipe = families[k]; recipe->make; left -= recipe++->weight)
      if (left <= recipe->weight) return recipe;
}

tn_names tn_recipe_op_types(tn_arena *arena) {
  tn_names all = {0};
  for (int k = 0; k < TN_COUNT_OF(families); k++) {
    for (const tn_recipe *recipe = families[k]; recipe->make; recipe++) {
      tn_names own = tn_split_names(arena, recipe->op_types);
      for (int j = 0; j < own.count; j++)
        if (!tn_is_listed(all, own.items[j])) TN_PUSH(arena, all, own.items[j]);
    }
  }
  return all;
}

static const tn_recipe *draw_recipe_for(tn_generator *g, const char *op_type) {
  tn_arena *arena = g->draft.arena;
  TN_LIST(const tn_recipe *) found = {0};
  for (int k = 0; k < TN_COUNT_OF(families); k++)
    for (const tn_recipe *recipe = families[k]; recipe->make; recipe++)
      if (strstr(recipe->op_types, op_type) &&
          tn_is_listed(tn_split_names(arena, recipe->op_types), op_type))
        TN_PUSH(arena, found, recipe);
  return found.items[tn_draw(g, 0, found.count - 1)];
}

// One recipe's try.
typedef struct step {
  tn_generator *g;
  const char *op_type;  // That it must add, or NULL for any recipe.
} step;

static void insist_on_aim(const step *s, const tn_draft_graph *before, int terms) {
  tn_generator *g = s->g;
  const tn_draft_graph *graph = &g->draft.graph;
  bool is_met = !s->op_type;
  for (int n = before->nodes.count; n < graph->nodes.count; n++) {
    const tn_draft_node *node = &graph->nodes.items[n];
    tn_insist(g, !tn_is_listed(g->aim.skipped_op_types, node->op_type));
    is_met |= s->op_type && !strcmp(node->op_type, s->op_type) &&
              (!g->link || tn_is_listed(node->inputs, g->link->name));
  }
  tn_insist(g, is_met);
  // Many patterns are spelled for float32. Indices and conditions may come with any type.
  tn_map makers = tn_draft_makers(g->draft.arena, graph);
  for (int k = terms; k < g->terms.count && g->aim.dtypes; k++) {
    const tn_term *term = g->terms.items[k];
    tn_insist(g, tn_map_find(&makers, term->name) ||
                     (g->aim.dtypes | TN_INDICES | TN_ONLY(BOOL)) >> term->type.dtype & 1);
  }
}

static void follow_recipe(void *argument) {
  const step *s = argument;
  tn_generator *g = s->g;
  const tn_recipe *recipe = s->op_type ? draw_recipe_for(g, s->op_type) : draw_recipe(g);
  g->op_type = s->op_type ? s->op_type : tn_draw_word(g, recipe->op_types);
  g->types = recipe->types & (g->aim.dtypes ? g->aim.dtypes : ~0U);
  tn_insist(g, g->types);
  tn_draft_graph start = g->draft.graph;
  int terms = g->terms.count;
  recipe->make(g);
  insist_on_aim(s, &start, terms);
  tn_arena *scratch = tn_arena_child(g->draft.arena);
  try_out(g, scratch);
  tn_arena_destroy(scratch);
}

// The presents, all that nothing reads, and now and then a value that something does.
static void choose_outputs(tn_generator *g) {
  tn_arena *arena = g->draft.arena;
  tn_draft_graph *graph = &g->draft.graph;
  tn_map makers = tn_draft_makers(arena, graph), read = {.arena = arena};
  for (int n = 0; n < graph->nodes.count; n++)
    for (int k = 0; k < graph->nodes.items[n].inputs.count; k++)
      tn_map_set(&read, graph->nodes.items[n].inputs.items[k], g);
  for (int k = 0; k < g->presents.count; k++) {
    const tn_term *term = g->presents.items[k];
    TN_PUSH(arena, graph->outputs, tn_draft_port_of(arena, term->name, &term->type, true));
    tn_map_set(&makers, term->name, NULL);
  }
  for (int k = 0; k < g->terms.count; k++) {
    const tn_term *term = g->terms.items[k];
    if (tn_map_find(&makers, term->name) && (!tn_map_find(&read, term->name) || !tn_draw(g, 0, 11)))
      TN_PUSH(arena, graph->outputs, tn_draft_port_of(arena, term->name, &term->type, true));
  }
}

void tn_finish_model(tn_generator *g) {
  choose_outputs(g);
  tn_draft_write(&g->draft, g->path);
}

// NULL for a recipe by weight. A model that is aimed starts with one of the chosen operators.
static const char *draw_op_type(tn_generator *g, bool is_chain, tn_names all) {
  static const char peepholes[] =  // What rewrites most often look for in pairs.
      "Add Sub Mul Div Pow Neg Abs Exp Log Sqrt Reciprocal Relu Clip Sigmoid Softmax Cast "
      "Transpose "
      "Reshape Squeeze Unsqueeze Slice Concat";
  tn_names chosen = g->aim.op_types;
  if (chosen.count && (!g->draft.graph.nodes.count || tn_draw(g, 0, 2)))
    return chosen.items[tn_draw(g, 0, chosen.count - 1)];
  if (!is_chain) return NULL;
  return tn_maybe(g) ? tn_draw_word(g, peepholes) : all.items[tn_draw(g, 0, all.count - 1)];
}

tn_draft tn_generate_model(tn_arena *arena, const tn_model_wish *wish, const char *path) {
  const int opsets[] = {18, 21, 21, wish->is_portable ? 24 : 29};
  tn_diag *diag = tn_arena_diag(arena);
  uint64_t key = tn_random_mix(wish->seed, 0);
  int opset = opsets[key % TN_COUNT_OF(opsets)];
  const tn_aim *aim = &wish->aim;
  if (aim->first_opset)
    opset = aim->first_opset + (int)(key % (uint64_t)(aim->last_opset - aim->first_opset + 1));
  tn_generator g = {tn_draft_create(arena, opset), path,       wish->is_portable, opset, key,
                    .dims = tn_dims_create(arena), .aim = *aim};
  // Other tools rewrite ONNX's operators, where Tenon has split those into a few primitives.
  bool is_chain = wish->is_portable && key >> 62 == 0;
  tn_names all = is_chain ? tn_recipe_op_types(arena) : (tn_names){0};
  tn_spell_type(&g, TN_F32, "n,m,h,w,b");
  int nodes = wish->nodes ? wish->nodes : tn_draw(&g, 2, 14);
  for (int tries = 0, misses = 0;
       g.draft.graph.nodes.count < nodes && tries < TRIES_PER_NODE * (nodes + 4); tries++) {
    step next = {&g, draw_op_type(&g, is_chain, all)};
    bool is_linked = next.op_type && g.terms.count && misses++ < TRIES_PER_LINK;
    g.link = is_linked ? g.terms.items[g.terms.count - 1] : NULL;
    tn_draft_graph before = g.draft.graph;
    int terms = g.terms.count, presents = g.presents.count;
    tn_status status = tn_try(diag, follow_recipe, &next);
    if (status == TN_IO_ERROR || status == TN_NO_MEMORY) tn_reraise(diag);
    diag->status = TN_OK;
    // A finding already. The file holds the model that made it, and the check will meet it again.
    if (status == TN_INTERNAL) return tn_with_all_outputs(&g, arena);
    if (status == TN_OK) misses = 0;
    if (status == TN_OK) continue;
    g.draft.graph = before;
    g.terms.count = terms;
    g.presents.count = presents;
  }
  tn_finish_model(&g);
  return g.draft;
}
