// Work that no result needs: padded batches, masked attention, and rows that nothing reads.
#include "check/fuzz/recipe.h"

static const tn_term *dense(tn_generator *g, const tn_term *x, int columns) {
  const char *shape = TN_SPELL(g, "%d,%d", tn_fixed(x, -1), columns);
  x = TN_APPLY(g, "MatMul", "", x, tn_weights(g, TN_F32, shape, -0.25, 0.25));
  if (tn_maybe(g)) return x;
  return TN_APPLY(g, "Add", "", x, tn_weights(g, TN_F32, TN_SPELL(g, "%d", columns), -1, 1));
}

static const tn_term *normalize(tn_generator *g, const tn_term *x) {
  const char *shape = TN_SPELL(g, "%d", tn_fixed(x, -1));
  return TN_APPLY(g, "LayerNormalization", "", x, tn_weights(g, TN_F32, shape, 0.5, 1.5));
}

static const tn_term *unsqueeze(tn_generator *g, const tn_term *x, const char *axes) {
  return TN_APPLY(g, "Unsqueeze", "", x, tn_integers(g, axes));
}

static const tn_term *number(tn_generator *g, double value) {
  return tn_number(g, TN_F32, value);
}

// ---- Masks

// Causal, or a window of a few keys.
static const tn_term *band(tn_generator *g, const tn_term *tokens) {
  const tn_term *length =
      TN_APPLY(g, "Gather", "", TN_APPLY(g, "Shape", "", tokens), tn_number(g, TN_I64, 1));
  const tn_term *keys =
      TN_APPLY(g, "Range", "", tn_number(g, TN_I64, 0), length, tn_number(g, TN_I64, 1));
  const tn_term *distance = TN_APPLY(g, "Sub", "", unsqueeze(g, keys, "[1]"), keys);
  if (tn_maybe(g)) return TN_APPLY(g, "GreaterOrEqual", "", distance, tn_number(g, TN_I64, 0));
  return TN_APPLY(g, "Less", "", TN_APPLY(g, "Abs", "", distance),
                  tn_number(g, TN_I64, tn_draw(g, 1, 20)));
}

// The mildest penalty hides nothing.
static const tn_term *hide(tn_generator *g, const tn_term *scores, const tn_term *mask) {
  static const double penalties[] = {-8, -10000, -10000, -1e9, -3.4028234663852886e38};
  const tn_term *penalty = number(g, penalties[tn_draw(g, 0, TN_COUNT_OF(penalties) - 1)]);
  const tn_term *keys = unsqueeze(g, mask, "[1,2]");
  if (!tn_draw(g, 0, 2)) {
    const tn_term *hidden = TN_APPLY(g, "Sub", "", number(g, 1), tn_cast_to(g, keys, TN_F32));
    return TN_APPLY(g, "Add", "", scores, TN_APPLY(g, "Mul", "", hidden, penalty));
  }
  const tn_term *shown = tn_cast_to(g, keys, TN_BOOL);
  if (tn_maybe(g))
    shown = tn_maybe(g) ? band(g, mask) : TN_APPLY(g, "And", "", shown, band(g, mask));
  if (tn_maybe(g)) return TN_APPLY(g, "Where", "", shown, scores, penalty);
  return TN_APPLY(g, "Add", "", scores, TN_APPLY(g, "Where", "", shown, number(g, 0), penalty));
}

static const tn_term *heads(tn_generator *g, const tn_term *x, const char *order) {
  const tn_term *shape = tn_integers(g, TN_SPELL(g, "[0,0,2,%d]", tn_fixed(x, -1) / 2));
  return TN_APPLY(g, "Transpose", order,
                  TN_APPLY(g, "Reshape", "", dense(g, x, tn_fixed(x, -1)), shape));
}

static const tn_term *attend(tn_generator *g, const tn_term *x, const tn_term *mask) {
  static const char *const by_head = "perm=[0,2,1,3]";
  const tn_term *queries = heads(g, x, by_head), *keys = heads(g, x, "perm=[0,2,3,1]");
  const tn_term *values = heads(g, x, by_head);
  int first = g->terms.count;
  const tn_term *scores =
      TN_APPLY(g, "Mul", "", TN_APPLY(g, "MatMul", "", queries, keys), number(g, 0.25));
  scores = hide(g, scores, mask);
  g->terms.count = first;  // With their penalties, they are too wild for other recipes.
  const tn_term *y = TN_APPLY(g, "MatMul", "", TN_APPLY(g, "Softmax", "", scores), values);
  y = TN_APPLY(g, "Reshape", "", TN_APPLY(g, "Transpose", by_head, y),
               tn_integers(g, TN_SPELL(g, "[0,0,%d]", tn_fixed(x, -1))));
  return normalize(g, TN_APPLY(g, "Add", "", x, y));
}

// ---- What reads the tokens

static void pick(tn_generator *g, const tn_term *x, int axis) {
  const char *along = TN_SPELL(g, "axis=%d", axis);
  int start = tn_draw(g, -2, 1);
  switch (tn_draw(g, 0, 2)) {
    case 0: TN_APPLY(g, "Gather", along, x, tn_number(g, TN_I64, -tn_maybe(g))); break;
    case 1: TN_APPLY(g, "Gather", along, x, tn_integers(g, tn_draw_list(g, 2, -1, 0))); break;
    default:
      TN_APPLY(g, "Slice", "", x, tn_integers(g, TN_SPELL(g, "[%d]", start)),
               tn_integers(g, start < 0 ? "[999]" : "[2]"),
               tn_integers(g, TN_SPELL(g, "[%d]", axis)));
  }
}

static void pool(tn_generator *g, const tn_term *x, const tn_term *mask) {
  const tn_term *weights = tn_cast_to(g, mask, TN_F32);
  switch (tn_draw(g, 0, 4)) {
    case 0: pick(g, x, 1); return;
    case 1: TN_APPLY(g, "MatMul", "", unsqueeze(g, weights, "[1]"), x); return;
    case 2: x = TN_APPLY(g, "Mul", "", x, unsqueeze(g, weights, "[2]")); break;
    case 3:
      x = TN_APPLY(g, "Where", "", unsqueeze(g, tn_cast_to(g, mask, TN_BOOL), "[2]"), x,
                   number(g, -2));
      break;
    default: break;  // The padding counts.
  }
  if (tn_maybe(g))
    TN_APPLY(g, tn_draw_word(g, "ReduceSum ReduceMax"), "", x, tn_integers(g, "[1]"));
}

static void padded_batch(tn_generator *g) {
  const char *tokens = tn_draw_word(g, "n,m n,m n,w 1,m 3,9");
  tn_type type = tn_spell_type(g, tn_draw_dtype(g, TN_INDICES | TN_ONLY(BOOL)), tokens);
  const tn_term *mask = tn_new_input(g, &type);
  const tn_term *x = tn_operand_shaped(g, TN_SPELL(g, "%s,%s", tokens, tn_draw_word(g, "16 32")));
  x = normalize(g, x);
  for (int layers = tn_draw(g, 1, 2); layers > 0; layers--) x = attend(g, x, mask);
  if (tn_maybe(g)) x = dense(g, TN_APPLY(g, "Relu", "", dense(g, x, 256)), 200);
  pool(g, x, mask);
}

static void unused_rows(tn_generator *g) {
  bool is_image = !tn_draw(g, 0, 2);
  const tn_term *x = tn_operand_shaped(g, is_image ? "n,4,h,w" : tn_draw_word(g, "n,m,24 m,40"));
  x = is_image ? tn_add_convolution(g, x) : dense(g, x, tn_draw(g, 5, 40));
  x = TN_APPLY(g, tn_draw_word(g, "Tanh Softmax LogSoftmax Relu"), "", x);
  if (!is_image && tn_maybe(g)) x = dense(g, normalize(g, x), 33);
  pick(g, x, tn_draw(g, 0, x->type.rank - 1));
}

const tn_recipe tn_mask_recipes[] = {
    {"Softmax", TN_ONLY(F32), padded_batch, 4},
    {"Gather", TN_ONLY(F32), unused_rows, 4},
    {0},
};
