// If. A condition that is known picks its branch. Any other splits the walk in two sides, each
// with its own region, which rejoin at the first place where all that is still needed has one rank:
//
//            ┌─ then ── y: rank 2 ── a ── b ── z: rank 3 ─┐
//   ── If ───┤                                            ├── z ──
//            └─ else ── y: rank 3 ── a ── b ── z: rank 3 ─┘
//
// That is usually the If's own end. A side that turns out to be invalid becomes a guard against
// taking it, and then the other side is sure to run and needs no region. Sides that never rejoin
// become specializations of the model.
#include <string.h>

#include "frontend/import/walk.h"

typedef struct side {
  const struct split *split;
  int number;  // 0 for then, 1 for else.
  tn_builder builder;
  tn_frame *walk;
} side;

typedef struct split {
  const tn_branching *branching;
  tn_frame *start;
  tn_builder *outer;
  const tn_dim *condition;  // NULL where it depends on data.
  int symbol_count;         // Of those that both sides know.
  side sides[2];
} split;

tn_branching tn_read_branching(tn_onnx_node *node) {
  tn_builder *b = node->scope->builder;
  tn_branching branching = {b->origin,
                            .condition = tn_as_scalar(b, tn_input(node, 0), TN_BOOL, "condition")};
  static const char *const names[] = {"then_branch", "else_branch"};
  for (int k = 0; k < 2; k++) {
    const TnPb__Graph *graph = branching.graphs[k] = tn_graph_attribute(node, names[k]);
    if (graph->n_input) tn_refuse(b, "'%s' must have no inputs", names[k]);
    if (graph->n_output != (size_t)node->output_count)
      tn_refuse(b, "'%s' has %zu outputs, but the node has %d", names[k], graph->n_output,
                node->output_count);
  }
  return branching;
}

// ---- What is still needed

static void note_reader(tn_body *body, const char *name, const TnPb__Node **reader) {
  tn_map_set(&body->last_readers, name, reader);
}

static void note_reads(tn_body *body, const TnPb__Node *node, const TnPb__Node **reader) {
  for (size_t k = 0; k < node->n_input; k++) note_reader(body, node->input[k], reader);
  for (size_t a = 0; a < node->n_attribute; a++) {
    const TnPb__Graph *graph = node->attribute[a]->g;
    for (size_t n = 0; graph && n < graph->n_node; n++) note_reads(body, graph->node[n], reader);
    for (size_t k = 0; graph && k < graph->n_output; k++)
      note_reader(body, graph->output[k]->name, reader);
  }
}

static bool is_still_needed(const tn_frame *frame, const char *name) {
  tn_body *body = frame->body;
  if (body->last_readers.count == 0) {
    for (int n = 0; n < body->node_count; n++) note_reads(body, body->nodes[n], &body->nodes[n]);
    for (int k = 0; k < body->output_count; k++)
      note_reader(body, body->outputs[k], &body->nodes[body->node_count]);
  }
  const TnPb__Node **reader = tn_map_find(&body->last_readers, name);
  return *name && reader && reader >= &body->nodes[frame->next];
}

typedef TN_LIST(const char *) name_list;

// The names that a side has defined in its innermost frame, and that are read further on.
static name_list live_names(const tn_frame *frame, tn_arena *arena) {
  name_list names = {0};
  for (int n = frame->original->next - 1; n < frame->next; n++) {
    const TnPb__Node *node = frame->body->nodes[n];
    for (size_t k = 0; k < node->n_output; k++)
      if (is_still_needed(frame, node->output[k])) TN_PUSH(arena, names, node->output[k]);
  }
  return names;
}

static const tn_bundle *value_on(const side *s, const char *name) {
  return tn_scope_find_bundle(s->walk->scope, name);
}

// -1 for a sequence, a map or an empty optional, which fit anything.
static int rank_on(const side *s, const char *name) {
  const tn_form *form = &value_on(s, name)->form;
  return form->kind == TN_KIND_TENSOR ? tn_form_rank(form) : -1;
}

// Whether the rank of a live name depends on the side.
static bool disagrees(const split *s) {
  tn_arena *scratch = tn_arena_child(s->outer->graph->arena);
  name_list names = live_names(s->sides[0].walk, scratch);
  bool found = false;
  for (int k = 0; k < names.count && !found; k++) {
    int ranks[] = {rank_on(&s->sides[0], names.items[k]), rank_on(&s->sides[1], names.items[k])};
    found = ranks[0] >= 0 && ranks[1] >= 0 && ranks[0] != ranks[1];
  }
  tn_arena_destroy(scratch);
  return found;
}

// ---- The sides. They take turns, and a side's facts hold only during its own.

static void resume(side *s) {
  s->builder.facts_mark = tn_region_enter(s->builder.region);
}

static void suspend(side *s) {
  tn_dims_forget(s->builder.graph->dims, s->builder.facts_mark);
}

static tn_frame *copy_frames(tn_frame *original, tn_builder *b) {
  tn_frame *first = NULL;
  for (tn_frame **link = &first; original; original = original->caller, link = &(*link)->caller) {
    *link = tn_arena_copy(b->graph->arena, original, sizeof *original);
    (*link)->original = original;
    (*link)->scope = tn_scope_nest(original->scope, b);
  }
  return first;
}

// The condition under which a side runs.
static const tn_dim *premise(const tn_dim *condition, int number) {
  return number == 0 ? condition : tn_dim_not(condition);
}

// Goes on to the next place that the other side can reach too.
static void advance(void *argument) {
  side *s = argument;
  if (!s->walk) {
    if (s->split->condition)
      tn_require(&s->builder, premise(s->split->condition, s->number), "the wrong branch ran");
    s->walk = copy_frames(s->split->start, &s->builder);
    tn_walk_enter_branch(&s->walk, s->split->branching->graphs[s->number]);
  }
  do tn_walk_step(&s->walk);
  while (!s->walk->original);
}

static bool is_behind(const tn_frame *x, const tn_frame *y) {
  return x->depth != y->depth ? x->depth > y->depth : x->next < y->next;
}

// The side that must go on, or NULL where the two can rejoin or have both ended.
static side *next_to_advance(split *s) {
  const tn_frame *walks[] = {s->sides[0].walk, s->sides[1].walk};
  for (int k = 0; k < 2; k++)
    if (!walks[k]) return &s->sides[k];
  for (int k = 0; k < 2; k++)
    if (is_behind(walks[k], walks[1 - k])) return &s->sides[k];
  bool has_more = walks[0]->caller || walks[0]->next < walks[0]->body->node_count;
  return has_more && disagrees(s) ? &s->sides[0] : NULL;
}

static const tn_dim *bound_condition(const split *s) {
  if (s->condition) return s->condition;
  return tn_bind(s->outer, s->branching->condition, s->outer->origin->name, (tn_range){0, 1});
}

static void take_one_side(tn_frame **walk, const split *s) {
  bool holds = tn_decide(s->outer, bound_condition(s), true, "which branch runs");
  tn_walk_enter_branch(walk, s->branching->graphs[!holds]);
}

// Turns the failure that was just raised into a guard against that side.
static void forbid(const split *s, int number) {
  tn_builder *b = s->outer;
  tn_text message = {.arena = b->graph->arena};
  for (const char *c = b->graph->diag->message; *c; c++) {
    tn_text_append(&message, c, 1);
    if (*c == '{') tn_text_append(&message, c, 1);
  }
  tn_require(b, premise(bound_condition(s), 1 - number), tn_text_string(&message));
}

// ---- Rejoining

static bool are_equal_constants(const tn_value *x, const tn_value *y) {
  if (!tn_made_by(x, TN_OP_CONST) || !tn_made_by(y, TN_OP_CONST)) return false;
  if (x->type.dtype != y->type.dtype || !tn_type_same_shape(&x->type, &y->type)) return false;
  size_t size = (size_t)tn_type_static_count(&x->type) * (size_t)tn_dtype_size(x->type.dtype);
  return size == 0 || memcmp(x->node->attributes.data, y->node->attributes.data, size) == 0;
}

// What stands for both outside the If, or NULL. Axes and weights must stay constants, even where
// their nodes happen to lie between the split and the join.
static const tn_bundle *common_constant(tn_builder *b, const tn_bundle *x, const tn_bundle *y) {
  if (!tn_is_tensor(x) || !tn_is_tensor(y) || !are_equal_constants(x->data, y->data)) return NULL;
  const tn_attributes *attributes = &x->data->node->attributes;
  return tn_tensor_bundle(b, tn_emit(b, TN_OP_CONST, NULL, 0, attributes, &x->data->type));
}

// A value that comes out of the IR's if.
typedef struct result {
  const char *name;
  tn_form form;
} result;

static void close_side(side *s, const result *results, int count) {
  resume(s);
  for (int k = 0; k < count; k++) {
    tn_parts parts = tn_bundle_flatten(&s->builder, value_on(s, results[k].name), &results[k].form);
    for (int part = 0; part < parts.count; part++) tn_builder_yield(&s->builder, parts.items[part]);
  }
  tn_builder_close(&s->builder);
  tn_region_prune(s->builder.region);
}

static void join(void *argument) {
  split *s = argument;
  tn_builder *b = s->outer;
  const tn_frame *end = s->sides[0].walk;
  name_list names = live_names(end, b->graph->arena);
  TN_LIST(result) results = {0};
  for (int k = 0; k < names.count; k++) {
    const tn_bundle *first = value_on(&s->sides[0], names.items[k]);
    const tn_bundle *second = value_on(&s->sides[1], names.items[k]);
    const tn_bundle *constant = common_constant(b, first, second);
    if (constant || first == second) {
      tn_scope_define_bundle(end->original->scope, names.items[k], constant ? constant : first);
      continue;
    }
    result differing = {names.items[k], first->form};
    tn_form_join(b, &differing.form, &second->form, s->symbol_count);
    TN_PUSH(b->graph->arena, results, differing);
  }
  for (int k = 0; k < 2; k++) close_side(&s->sides[k], results.items, results.count);
  tn_value **parts =
      tn_if(b, s->branching->condition, &s->sides[0].builder, &s->sides[1].builder)->results.items;
  for (int k = 0; k < results.count; k++) {
    const tn_form *form = &results.items[k].form;
    tn_scope_define_bundle(end->original->scope, results.items[k].name,
                           tn_bundle_rebuild(b, form, parts));
    parts += tn_form_part_count(form);
  }
  end->original->next = end->next;
}

void tn_walk_branches(tn_frame **walk, const tn_branching *branching) {
  tn_builder *b = (*walk)->scope->builder;
  tn_diag *diag = b->graph->diag;
  split s = {branching, *walk, b, .condition = tn_known_element(b, branching->condition, NULL)};
  tn_answer answer = s.condition ? tn_dim_holds(s.condition) : TN_UNKNOWN;
  if (answer != TN_UNKNOWN) {
    tn_walk_enter_branch(walk, branching->graphs[answer == TN_NO]);
    return;
  }
  // An enclosing split comes here again, and each must not walk to the end anew.
  void **fork = tn_map_place(&(*walk)->scope->importer->forks, (const void *)branching->graphs,
                             sizeof branching->graphs);
  if (*fork) {
    take_one_side(walk, &s);
    return;
  }
  s.symbol_count = tn_dims_symbols(b->graph->dims).count;
  for (int k = 0; k < 2; k++) s.sides[k] = (side){&s, k, .builder = tn_builder_nest(b)};
  for (side *next; (next = next_to_advance(&s));) {
    resume(next);
    tn_status status = tn_try(diag, advance, next);
    suspend(next);
    if (status == TN_OK) continue;
    if (status != TN_INVALID) tn_reraise(diag);
    forbid(&s, next->number);
    tn_walk_enter_branch(walk, branching->graphs[1 - next->number]);
    return;
  }
  if (disagrees(&s)) {
    *fork = (void *)branching->origin;
    take_one_side(walk, &s);
    return;
  }
  if (tn_try(diag, join, &s) != TN_OK)
    tn_raise(diag, diag->status, "%s: %s", tn_origin_string(b->graph, branching->origin),
             diag->message);
  *walk = s.sides[0].walk->original;
}
