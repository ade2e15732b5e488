// Branches, loops and sequences. A body is a short chain that keeps its operand's type.
#include "check/fuzz/recipe.h"

static const tn_term *add_node_inside(tn_generator *g, tn_draft_graph *body, tn_draft_node node,
                                      const tn_term *like) {
  TN_PUSH(g->draft.arena, body->nodes, node);
  return tn_arena_copy(g->draft.arena, &(tn_term){node.outputs.items[0], like->type}, sizeof *like);
}

#define NODE(g, op_type, attributes, ...) \
  tn_new_node(g, op_type, attributes, 1, (const tn_term *const[]){__VA_ARGS__, NULL})

static const tn_term *add_inside(tn_generator *g, tn_draft_graph *body, const char *op_type,
                                 const char *attributes, const tn_term *x, const tn_term *y) {
  return add_node_inside(g, body, NODE(g, op_type, attributes, x, y), x);
}

static const tn_term *add_chain(tn_generator *g, tn_draft_graph *body, const tn_term *x) {
  for (int k = tn_draw(g, 1, 3); k > 0; k--) {
    bool is_binary = tn_maybe(g);
    const char *op_type =
        tn_draw_word(g, is_binary ? "Add Sub Mul Max" : "Tanh Neg Relu Sigmoid Identity");
    x = add_inside(g, body, op_type, "", x, is_binary ? tn_operand_like(g, &x->type) : NULL);
  }
  return x;
}

static const tn_term *add_parameter(tn_generator *g, tn_draft_graph *body, const tn_type *type) {
  const char *name = tn_new_name(g, "p");
  TN_PUSH(g->draft.arena, body->inputs, tn_draft_port_of(g->draft.arena, name, type, true));
  return tn_arena_copy(g->draft.arena, &(tn_term){name, *type}, sizeof(tn_term));
}

static void yield(tn_generator *g, tn_draft_graph *body, const tn_term *x) {
  TN_PUSH(g->draft.arena, body->outputs, tn_draft_port_of(g->draft.arena, x->name, &x->type, true));
}

static void branch(tn_generator *g) {
  const tn_term *x = tn_operand(g, 1, 4, 0);
  const tn_term *measure = tn_maybe(g)
                               ? TN_APPLY(g, "Squeeze", "", TN_APPLY(g, "Shape", "end=1", x))
                               : TN_APPLY(g, "ReduceSum", "keepdims=0", x);
  const char *comparison = tn_draw_word(g, "Less Equal Greater");
  const tn_term *condition =
      TN_APPLY(g, comparison, "", measure, tn_number(g, measure->type.dtype, tn_draw(g, 0, 4)));
  tn_draft_node node = tn_new_node(g, "If", "", 1, (const tn_term *const[]){condition, NULL});
  for (int k = 0; k < 2; k++) {
    tn_draft_graph body = {0};
    yield(g, &body, add_chain(g, &body, x));
    tn_draft_add_graph(&g->draft, &node, k ? "else_branch" : "then_branch", &body);
  }
  tn_add_node(g, &node);
}

static void flex_attention(tn_generator *g) {
  tn_insist(g, g->opset >= 29);
  const tn_term *q = tn_operand_shaped(g, "n,4,m,8");
  const char *keys = tn_draw_word(g, "n,4,w,8 n,2,w,8");
  const tn_term *k = tn_operand_shaped(g, keys), *v = tn_operand_shaped(g, keys);
  tn_draft_node node = tn_new_node(g, g->op_type, "", 1, (const tn_term *const[]){q, k, v, NULL});
  node.domain = "ai.onnx.preview";
  tn_type scores = tn_spell_type(g, TN_F32, "n,4,m,w");
  tn_draft_graph body = {0};
  yield(g, &body, add_chain(g, &body, add_parameter(g, &body, &scores)));
  tn_draft_add_graph(&g->draft, &node, tn_draw_word(g, "score_mod score_mod prob_mod"), &body);
  tn_add_node(g, &node);
}

// Two values are carried, and trade places on each trip; the old one is scanned.
static void loop(tn_generator *g) {
  const tn_term *x = tn_operand(g, 1, 3, 0), *y = tn_operand_of(g, &x->type);
  tn_draft_graph body = {0};
  const tn_term *trip = add_parameter(g, &body, &(tn_type){.dtype = TN_I64});
  const tn_term *go = add_parameter(g, &body, &(tn_type){.dtype = TN_BOOL});
  const tn_term *first = add_parameter(g, &body, &x->type),
                *second = add_parameter(g, &body, &x->type);
  yield(g, &body, add_inside(g, &body, "Identity", "", go, NULL));
  yield(g, &body, add_inside(g, &body, "Identity", "", second, NULL));
  yield(g, &body, add_chain(g, &body, first));
  yield(g, &body, add_inside(g, &body, "Identity", "", tn_maybe(g) ? trip : first, NULL));
  const tn_term *trips =
      tn_maybe(g) ? tn_number(g, TN_I64, tn_draw(g, 1, 4)) : tn_new_input(g, &trip->type);
  tn_draft_node node = tn_new_node(
      g, "Loop", "", 3, (const tn_term *const[]){trips, tn_number(g, TN_BOOL, 1), x, y, NULL});
  tn_draft_add_graph(&g->draft, &node, "body", &body);
  tn_add_node(g, &node);
}

static void scan(tn_generator *g) {
  const tn_term *x = tn_operand(g, 2, 3, 0);
  tn_type row = {x->type.dtype, x->type.rank - 1, {x->type.dims[1], x->type.dims[2]}};
  const tn_term *start = tn_operand_of(g, &row);
  tn_draft_graph body = {0};
  const tn_term *state = add_parameter(g, &body, &row), *element = add_parameter(g, &body, &row);
  state = add_inside(g, &body, "Add", "", state, element);
  yield(g, &body, add_inside(g, &body, "Tanh", "", state, NULL));
  yield(g, &body, add_chain(g, &body, state));
  tn_draft_node node =
      tn_new_node(g, "Scan", "num_scan_inputs=1", 2, (const tn_term *const[]){start, x, NULL});
  tn_draft_add_graph(&g->draft, &node, "body", &body);
  tn_add_node(g, &node);
}

// ---- A matrix that a loop updates and extends, and reads before or after

typedef struct updating {
  int axis;
  const tn_term *line;    // One element wide along that.
  const tn_term *places;  // Zeros of the same shape.
} updating;

static const tn_term *add_updates(tn_generator *g, tn_draft_graph *body, const updating *u,
                                  const tn_term *x, const tn_term *trip, int depth);

static const tn_term *read_line(tn_generator *g, tn_draft_graph *body, const updating *u,
                                const tn_term *x) {
  const tn_term *end = tn_integers(g, tn_draw_word(g, "[0] [-1]"));
  return add_node_inside(g, body, NODE(g, "Gather", TN_SPELL(g, "axis=%d", u->axis), x, end),
                         u->line);
}

static tn_draft_node updating_loop(tn_generator *g, const updating *u, const tn_term *x,
                                   int depth) {
  tn_draft_graph body = {0};
  const tn_term *trip = add_parameter(g, &body, &(tn_type){.dtype = TN_I64});
  const tn_term *go = add_parameter(g, &body, &(tn_type){.dtype = TN_BOOL});
  tn_type grown = x->type;
  grown.dims[u->axis] = tn_dim_symbol(g->dims, "grown", (tn_range){0, TN_MAX_EXTENT});
  const tn_term *last = add_parameter(g, &body, &grown);
  const tn_term *next = add_updates(g, &body, u, last, trip, depth);
  const tn_term *old = read_line(g, &body, u, tn_maybe(g) ? last : next);
  yield(g, &body, add_inside(g, &body, "Identity", "", go, NULL));
  yield(g, &body, next);
  yield(g, &body, add_inside(g, &body, "Sub", "", read_line(g, &body, u, next), old));
  const tn_term *trips = tn_number(g, TN_I64, tn_draw(g, 2, 4));
  tn_draft_node node = tn_new_node(
      g, "Loop", "", 2, (const tn_term *const[]){trips, tn_number(g, TN_BOOL, 1), x, NULL});
  tn_draft_add_graph(&g->draft, &node, "body", &body);
  return node;
}

static tn_draft_node updating_branch(tn_generator *g, tn_draft_graph *body, const updating *u,
                                     const tn_term *x, const tn_term *trip, int depth) {
  const tn_term *is_second = add_inside(g, body, "Equal", "", trip, tn_number(g, TN_I64, 1));
  tn_draft_node node = NODE(g, "If", "", is_second);
  for (int k = 0; k < 2; k++) {
    tn_draft_graph side = {0};
    yield(g, &side,
          tn_maybe(g)
              ? add_updates(g, &side, u, x, trip, depth)
              : add_inside(g, &side, tn_draw_word(g, "Identity Identity Neg"), "", x, NULL));
    tn_draft_add_graph(&g->draft, &node, k ? "else_branch" : "then_branch", &side);
  }
  return node;
}

static const tn_term *add_scatter(tn_generator *g, tn_draft_graph *body, const updating *u,
                                  const tn_term *x, const tn_term *line) {
  const tn_term *inputs[] = {x, u->places, line};
  bool is_transposed = !tn_draw(g, 0, 2);
  for (int k = 0; k < 3 && is_transposed; k++)
    inputs[k] = add_inside(g, body, "Transpose", "", inputs[k], NULL);
  const char *attributes =
      TN_SPELL(g, "axis=%d reduction=%s", u->axis ^ is_transposed, tn_draw_word(g, "none add max"));
  x = add_node_inside(g, body,
                      NODE(g, "ScatterElements", attributes, inputs[0], inputs[1], inputs[2]), x);
  return is_transposed ? add_inside(g, body, "Transpose", "", x, NULL) : x;
}

static const tn_term *add_updates(tn_generator *g, tn_draft_graph *body, const updating *u,
                                  const tn_term *x, const tn_term *trip, int depth) {
  enum { SCATTER, APPEND, PREPEND, BRANCH, LOOP };
  for (int k = tn_draw(g, 1, 2); k > 0; k--) {
    int kind = tn_draw(g, SCATTER, depth ? LOOP : PREPEND);
    if (kind >= BRANCH) {
      x = add_node_inside(g, body,
                          kind == LOOP ? updating_loop(g, u, x, depth - 1)
                                       : updating_branch(g, body, u, x, trip, depth - 1),
                          x);
      continue;
    }
    const tn_term *line = add_inside(g, body, "Sub", "", u->line, read_line(g, body, u, x));
    const tn_term *first = kind == APPEND ? x : line, *second = kind == APPEND ? line : x;
    x = kind == SCATTER
            ? add_scatter(g, body, u, x, line)
            : add_node_inside(g, body,
                              NODE(g, "Concat", TN_SPELL(g, "axis=%d", u->axis), first, second), x);
  }
  return x;
}

static void updates(tn_generator *g) {
  updating u = {.axis = tn_maybe(g)};
  const tn_term *x = tn_operand(g, 2, 2, 0);
  tn_type line = x->type;
  line.dims[u.axis] = tn_dim_constant(g->dims, 1);
  u.line = tn_operand_of(g, &line);
  u.places = TN_APPLY(g, "Expand", "", tn_number(g, TN_I64, 0), TN_APPLY(g, "Shape", "", u.line));
  tn_draft_node node = updating_loop(g, &u, x, tn_draw(g, 0, 2));
  tn_add_node(g, &node);
}

static void sequence(tn_generator *g) {
  const tn_term *x = tn_operand(g, 1, 3, 0), *y = tn_operand_of(g, &x->type);
  const tn_term *all = tn_maybe(g) ? TN_APPLY(g, "SplitToSequence", "", x)
                                   : TN_APPLY(g, "SequenceConstruct", "", x, y);
  if (tn_maybe(g)) all = TN_APPLY(g, "SequenceInsert", "", all, y);
  if (tn_maybe(g)) all = TN_APPLY(g, "SequenceInsert", "", all, y, tn_number(g, TN_I64, 0));
  if (tn_maybe(g)) all = TN_APPLY(g, "SequenceErase", "", all, tn_number(g, TN_I64, 0));
  if (tn_maybe(g)) TN_APPLY(g, "SequenceLength", "", all);
  if (tn_maybe(g)) {
    TN_APPLY(g, "SequenceAt", "", all, tn_number(g, TN_I64, -1));
  } else {
    TN_APPLY(g, "ConcatFromSequence", "axis=0", all);
  }
}

const tn_recipe tn_control_recipes[] = {
    {"If", TN_WIDE_FLOATS, branch, 4},
    {"Loop", TN_WIDE_FLOATS, loop, 3},
    {"Loop", TN_WIDE_FLOATS, updates, 4},
    {"Scan", TN_WIDE_FLOATS, scan, 2},
    {"Sequence", TN_FLOATS | TN_INDICES, sequence, 3},
    {"FlexAttention", TN_ONLY(F32), flex_attention, 2},
    {0},
};
