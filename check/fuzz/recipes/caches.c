// Attention with a KV cache, in the forms that --cache auto pairs, and in near misses of those.
#include "check/fuzz/recipe.h"

enum { APPENDS, KEEPS_SOME, SLIDES, SCATTERS, FORMS };

// The pasts have w positions, and a step has m tokens.
typedef struct layer {
  tn_generator *g;
  tn_draft_graph *branch;  // Where nodes go; NULL for the model itself.
  tn_dtype dtype;
  int form;
  bool has_heads;
  bool is_turned;  // The positions are the last axis.
  int features;
  const char *cut;  // Where the past ends, or the window starts.
} layer;

static const tn_term *add(const layer *l, const char *op_type, const char *attributes,
                          const tn_term *const *inputs) {
  tn_draft_node node = tn_new_node(l->g, op_type, attributes, 1, inputs);
  if (!l->branch) return tn_add_node(l->g, &node);
  TN_PUSH(l->g->draft.arena, l->branch->nodes, node);
  return tn_arena_copy(l->g->draft.arena, &(tn_term){.name = node.outputs.items[0]},
                       sizeof(tn_term));
}

#define ADD(l, op_type, attributes, ...) \
  add(l, op_type, attributes, (const tn_term *const[]){__VA_ARGS__, NULL})

static layer draw_layer(tn_generator *g) {
  static const int features[] = {3, 8, 16, 24};
  layer l = {g, .dtype = tn_draw_dtype(g, g->types), .form = tn_draw(g, 0, FORMS - 1)};
  l.has_heads = tn_maybe(g);
  l.is_turned = !tn_draw(g, 0, 3);
  l.features = features[tn_draw(g, 0, TN_COUNT_OF(features) - 1)];
  l.cut = tn_draw_word(g, l.form == SLIDES ? "[-1] [-4] [-17]" : "[-1] [2] [17]");
  return l;
}

static int axis_of(const layer *l) {
  return 1 + l->has_heads + l->is_turned;
}

static tn_type type_with(const layer *l, const char *positions, bool is_turned) {
  const char *outer = l->has_heads ? "n,2" : "n";
  return tn_spell_type(l->g, l->dtype,
                       is_turned ? TN_SPELL(l->g, "%s,%d,%s", outer, l->features, positions)
                                 : TN_SPELL(l->g, "%s,%s,%d", outer, positions, l->features));
}

static const tn_term *new_input(const layer *l, const char *positions) {
  tn_type type = type_with(l, positions, l->is_turned);
  return tn_new_input(l->g, &type);
}

static const tn_term *new_past(const layer *l) {
  return new_input(l, l->form == SCATTERS ? "37" : "w");
}

static const tn_term *cut(const layer *l, const tn_term *x, const char *start, const char *end) {
  tn_generator *g = l->g;
  return ADD(l, "Slice", "", x, tn_integers(g, start), tn_integers(g, end),
             tn_integers(g, TN_SPELL(g, "[%d]", axis_of(l))));
}

// Neighbouring positions from a drawn one on, which may count from the end or wrap around it.
static const tn_term *scatter(const layer *l, const tn_term *past, const tn_term *x) {
  tn_generator *g = l->g;
  const char *axis = TN_SPELL(g, "axis=%d", axis_of(l));
  x = cut(l, x, "[0]", "[9]");
  const tn_term *ones = ADD(l, "Expand", "", tn_number(g, TN_I64, 1), ADD(l, "Shape", "", x));
  const tn_term *places = ADD(l, "CumSum", "", ones, tn_number(g, TN_I64, axis_of(l)));
  places = ADD(l, "Add", "", places, tn_number(g, TN_I64, tn_draw(g, -20, 26)));
  return ADD(l, "ScatterElements", axis, past, places, x);
}

// Returns what attention reads, and sets what the model gives back.
static const tn_term *update(const layer *l, const tn_term *past, const tn_term *x,
                             const tn_term **present) {
  if (l->form == SCATTERS) return *present = scatter(l, past, x);
  if (l->form == KEEPS_SOME) past = cut(l, past, "[0]", l->cut);
  const tn_term *all = ADD(l, "Concat", TN_SPELL(l->g, "axis=%d", axis_of(l)), past, x);
  *present = l->form == SLIDES ? cut(l, all, l->cut, "[1000000]") : all;
  return all;
}

static const tn_term *attend(const layer *l, const tn_term *q, const tn_term *k, const tn_term *v) {
  const char *turn = l->has_heads ? "perm=[0,1,3,2]" : "perm=[0,2,1]";
  if (!l->is_turned) k = ADD(l, "Transpose", turn, k);
  if (l->is_turned) v = ADD(l, "Transpose", turn, v);
  k = ADD(l, "Mul", "", k, tn_number(l->g, l->dtype, 0.25));
  return ADD(l, "MatMul", "", ADD(l, "Softmax", "", ADD(l, "MatMul", "", q, k)), v);
}

static const tn_term *new_queries(const layer *l) {
  tn_type type = type_with(l, "m", false);
  return tn_operand_of(l->g, &type);
}

// Each head twice, as exporters spell grouped-query attention.
static const tn_term *repeat_heads(const layer *l, const tn_term *x) {
  tn_generator *g = l->g;
  const tn_term *shape = ADD(l, "Mul", "", ADD(l, "Shape", "", x), tn_integers(g, "[1,2,1,1]"));
  x = ADD(l, "Unsqueeze", "", x, tn_integers(g, "[2]"));
  x = ADD(l, "Expand", "", x, tn_integers(g, "[1,1,2,1,1]"));
  return ADD(l, "Reshape", "allowzero=1", x, shape);
}

static void attend_to_cache(tn_generator *g) {
  layer l = draw_layer(g);
  const tn_term *read[2], *present;
  for (int k = 0; k < 2; k++) {
    const tn_term *past = new_past(&l);
    read[k] = update(&l, past, new_input(&l, "m"), &present);
    TN_PUSH(g->draft.arena, g->presents, present);
  }
  const tn_term *q = new_queries(&l);
  if (l.has_heads && tn_maybe(g)) {
    q = ADD(&l, "Concat", "axis=1", q, ADD(&l, "Neg", "", q));
    for (int k = 0; k < 2; k++) read[k] = repeat_heads(&l, read[k]);
  }
  attend(&l, q, read[0], read[tn_draw(g, 0, 5) > 0]);
}

// As Optimum merges a decoder's first step with its later ones.
static void merge_decoders(tn_generator *g) {
  enum { KEYS, VALUES, CROSS_KEYS, CROSS_VALUES, CACHES };
  layer l = draw_layer(g);
  const tn_term *q = new_queries(&l), *pasts[CACHES], *added[CACHES];
  for (int k = 0; k < CACHES; k++) {
    pasts[k] = k < CROSS_KEYS ? new_past(&l) : new_input(&l, "h");
    added[k] = new_input(&l, k < CROSS_KEYS ? "m" : "h");
  }
  const tn_term *is_later = tn_new_input(g, &(tn_type){.dtype = TN_BOOL});
  const tn_term *empty = tn_weights(g, l.dtype, l.has_heads ? "0,2,1,3" : "0,1,3", 0, 0);
  bool passes_on = !tn_draw(g, 0, 3);
  tn_draft_node node =
      tn_new_node(g, "If", "", 1 + CACHES, (const tn_term *const[]){is_later, NULL});
  for (int is_first = 0; is_first < 2; is_first++) {
    tn_draft_graph body = {0};
    l.branch = &body;
    const tn_term *read[CACHES], *results[1 + CACHES];
    for (int k = 0; k < CACHES; k++) {
      if (is_first) {
        read[k] = results[1 + k] = ADD(&l, "Neg", "", added[k]);
      } else if (k < CROSS_KEYS) {
        read[k] = update(&l, pasts[k], added[k], &results[1 + k]);
      } else {
        read[k] = pasts[k];
        results[1 + k] = ADD(&l, "Identity", "", passes_on ? pasts[k] : empty);
      }
    }
    results[0] =
        attend(&l, attend(&l, q, read[KEYS], read[VALUES]), read[CROSS_KEYS], read[CROSS_VALUES]);
    for (int k = 0; k <= CACHES; k++)
      TN_PUSH(g->draft.arena, body.outputs, (tn_draft_port){.name = results[k]->name});
    tn_draft_add_graph(&g->draft, &node, is_first ? "else_branch" : "then_branch", &body);
  }
  int terms = g->terms.count;
  const tn_term *results = tn_add_node(g, &node);
  g->terms.count = terms + 1;  // Another reader of a present would keep it out of the branches.
  for (int k = 0; k < CACHES; k++) TN_PUSH(g->draft.arena, g->presents, &results[1 + k]);
}

static void carry_state(tn_generator *g) {
  const tn_term *x = tn_operand(g, 1, 3, ~1U), *past = tn_new_input(g, &x->type);
  const tn_term *present = TN_APPLY(g, tn_draw_word(g, "Add Max"), "", past, x);
  TN_PUSH(g->draft.arena, g->presents, present);
  TN_APPLY(g, "ReduceSum", "keepdims=0", present);
}

const tn_recipe tn_cache_recipes[] = {
    {"MatMul", TN_ONLY(F32) | TN_ONLY(F16), attend_to_cache, 4},
    {"If", TN_ONLY(F32), merge_decoders, 2},
    {"Add", TN_ONLY(F32), carry_state, 1},
    {0},
};
