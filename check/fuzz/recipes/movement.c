// Operators that move elements, and those whose shapes depend on data.
#include <string.h>

#include "check/fuzz/recipe.h"

static const tn_term *ranked(tn_generator *g, int least_rank) {
  return tn_operand(g, least_rank, TN_MAX_RANK, 0);
}

static const tn_term *one_integer(tn_generator *g, int value) {
  return tn_integers(g, TN_SPELL(g, "[%d]", value));
}

static const tn_term *extent_of(tn_generator *g, const tn_term *x, int axis) {
  return TN_APPLY(g, "Shape", TN_SPELL(g, "start=%d end=%d", axis, axis + 1), x);
}

static void plain(tn_generator *g) {
  TN_APPLY(g, g->op_type, "", ranked(g, 1));
}

static void transpose(tn_generator *g) {
  const tn_term *x = ranked(g, 2);
  TN_APPLY(g, "Transpose", TN_SPELL(g, "perm=%s", tn_draw_permutation(g, x->type.rank)), x);
}

static void reshape(tn_generator *g) {
  const tn_term *x = ranked(g, 1);
  if (tn_maybe(g)) {
    const char *shapes =
        "[-1] [0,-1] [-1,2] [0,0,-1] [0,-1,2] [0,2,-1] [1,-1] [-1,1,4] [0,0,2,-1] [0,1,-1]";
    TN_APPLY(g, "Reshape", "", x, tn_integers(g, tn_draw_word(g, shapes)));
    return;
  }
  const tn_term *extent = extent_of(g, x, tn_draw(g, 0, x->type.rank - 1));
  const tn_term *rest = one_integer(g, -1);
  bool leads = tn_maybe(g);
  TN_APPLY(g, "Reshape", "", x,
           TN_APPLY(g, "Concat", "axis=0", leads ? extent : rest, leads ? rest : extent));
}

static void flatten(tn_generator *g) {
  const tn_term *x = ranked(g, 1);
  TN_APPLY(g, "Flatten", TN_SPELL(g, "axis=%d", tn_draw_axis(g, x->type.rank)), x);
}

static void unsqueeze(tn_generator *g) {
  const tn_term *x = ranked(g, 0);
  x = TN_APPLY(g, "Unsqueeze", "", x, one_integer(g, tn_draw_axis(g, x->type.rank + 1)));
  for (int axis = 0; axis < x->type.rank && !strcmp(g->op_type, "Squeeze"); axis++)
    if (tn_dim_is(x->type.dims[axis], 1) && tn_maybe(g))
      x = TN_APPLY(g, "Squeeze", "", x, one_integer(g, axis - x->type.rank));
}

static void slice(tn_generator *g) {
  const tn_term *x = ranked(g, 1);
  int axis = tn_draw(g, 0, x->type.rank - 1);
  const tn_term *step = tn_integers(g, tn_draw_word(g, "[1] [1] [1] [2] [3] [-1] [-2]"));
  const tn_term *start = one_integer(g, tn_draw(g, -3, 3));
  const tn_term *end =
      tn_integers(g, tn_draw_word(g, "[-1] [-2] [3] [5] [9223372036854775807] [-1000]"));
  if (!tn_draw(g, 0, 3)) {
    const tn_term *other = ranked(g, 1);
    end = extent_of(g, other, tn_draw(g, 0, other->type.rank - 1));
    if (tn_maybe(g)) end = TN_APPLY(g, "Neg", "", end);
  } else if (!tn_draw(g, 0, 5)) {
    start = tn_new_input(g, &start->type);
  }
  TN_APPLY(g, "Slice", "", x, start, end, one_integer(g, axis), step);
}

static void concat(tn_generator *g) {
  const tn_term *x = ranked(g, 1);
  int axis = tn_draw(g, 0, x->type.rank - 1);
  tn_type type = x->type;
  if (tn_maybe(g))
    type.dims[axis] = tn_spell_type(g, TN_F32, tn_draw_word(g, "0 1 3 16 m w")).dims[0];
  const tn_term *y = tn_operand_of(g, &type);
  TN_APPLY(g, "Concat", TN_SPELL(g, "axis=%d", axis), x, y, tn_maybe(g) ? NULL : x);
}

static void split(tn_generator *g) {
  const tn_term *x = ranked(g, 1);
  int parts = tn_draw(g, 2, 3);
  TN_APPLY_MANY(g, parts, "Split",
                TN_SPELL(g, "axis=%d num_outputs=%d", tn_draw_axis(g, x->type.rank), parts), x);
}

static void pad(tn_generator *g) {
  const tn_term *x = tn_operand(g, 1, 4, 0);
  const char *mode = tn_draw_word(
      g, g->opset >= 19 ? "constant constant edge reflect wrap" : "constant edge reflect");
  bool is_constant = !strcmp(mode, "constant");
  const tn_term *pads =
      tn_integers(g, tn_draw_list(g, 2 * x->type.rank, is_constant && !g->is_portable ? -1 : 0,
                                  is_constant ? 2 : 1));
  TN_APPLY(g, "Pad", TN_SPELL(g, "mode=%s", mode), x, pads,
           is_constant && tn_maybe(g) ? tn_number(g, x->type.dtype, 1) : NULL);
}

static void expand(tn_generator *g) {
  const tn_term *x = tn_operand(g, 0, 3, 0);
  if (!strcmp(g->op_type, "Tile")) {
    TN_APPLY(g, "Tile", "", x, tn_integers(g, tn_draw_list(g, x->type.rank, 1, 3)));
  } else if (tn_maybe(g)) {
    TN_APPLY(g, "Expand", "", x, TN_APPLY(g, "Shape", "", ranked(g, 1)));
  } else {
    TN_APPLY(g, "Expand", "", x,
             tn_integers(g, tn_draw_word(g, "[1] [3] [2,1] [3,1,1] [2,1,1,1]")));
  }
}

static const tn_term *indices(tn_generator *g, const char *shape) {
  tn_type type = tn_spell_type(g, tn_draw_dtype(g, TN_INDICES), shape);
  return tn_type_static_count(&type) >= 0 && tn_maybe(g) ? tn_weights(g, type.dtype, shape, -1, 0)
                                                         : tn_new_input(g, &type);
}

static void gather(tn_generator *g) {
  const tn_term *x = ranked(g, 1);
  const char *axis = TN_SPELL(g, "axis=%d", tn_draw_axis(g, x->type.rank));
  TN_APPLY(g, "Gather", axis, x, indices(g, tn_draw_word(g, ", 3 m m n,2")));
}

static void by_elements(tn_generator *g) {
  const tn_term *x = ranked(g, 1);
  int axis = tn_draw(g, 0, x->type.rank - 1);
  tn_type type = x->type;
  type.dims[axis] = tn_spell_type(g, TN_F32, tn_draw_word(g, "1 3 m")).dims[0];
  const tn_term *updates =
      strcmp(g->op_type, "ScatterElements") == 0 ? tn_operand_of(g, &type) : NULL;
  const char *attributes = TN_SPELL(g, "axis=%d", axis);
  const char *reductions = g->opset >= 29 ? "add mean mul max min" : "add add mul max min";
  if (updates) attributes = TN_SPELL(g, "%s reduction=%s", attributes, tn_draw_word(g, reductions));
  type.dtype = TN_I64;
  TN_APPLY(g, g->op_type, attributes, x, tn_new_input(g, &type), updates);
}

static void by_rows(tn_generator *g) {
  const tn_term *x = ranked(g, 1);
  bool scatters = !strcmp(g->op_type, "ScatterND"), overwrites = scatters && tn_maybe(g);
  tn_type type = tn_spell_type(g, TN_I64, overwrites ? "1,1" : "m,1");
  const tn_term *rows = tn_new_input(g, &type);
  tn_type updates = x->type;
  updates.dims[0] = type.dims[0];
  TN_APPLY(g, g->op_type, scatters && !overwrites ? "reduction=add" : "", x, rows,
           scatters ? tn_operand_of(g, &updates) : NULL);
}

static void triangle(tn_generator *g) {
  const tn_term *x = ranked(g, 2);
  const char *upper = TN_SPELL(g, "upper=%d", tn_maybe(g));
  TN_APPLY(g, "Trilu", upper, x, tn_number(g, TN_I64, tn_draw(g, -2, 2)));
}

static void blocks(tn_generator *g) {
  tn_type type = tn_spell_type(g, tn_draw_dtype(g, g->types), "n,8,h,w");
  const tn_term *x = tn_operand_of(g, &type);
  x = TN_APPLY(g, "DepthToSpace", TN_SPELL(g, "blocksize=2 mode=%s", tn_draw_word(g, "DCR CRD")),
               x);
  if (!strcmp(g->op_type, "SpaceToDepth")) TN_APPLY(g, "SpaceToDepth", "blocksize=2", x);
}

static void from_shape(tn_generator *g) {
  const tn_term *x = ranked(g, 1);
  if (!strcmp(g->op_type, "ConstantOfShape")) {
    TN_APPLY(g, g->op_type, "", TN_APPLY(g, "Shape", "", x));
    return;
  }
  const tn_term *end = TN_APPLY(g, "Squeeze", "", extent_of(g, x, tn_draw(g, 0, x->type.rank - 1)));
  const tn_term *start = tn_number(g, TN_I64, tn_draw(g, -1, 2));
  const tn_term *range =
      TN_APPLY(g, "Range", "", start, end, tn_number(g, TN_I64, tn_draw(g, 1, 2)));
  if (tn_maybe(g)) TN_APPLY(g, "Gather", "", x, range);
}

static void eye(tn_generator *g) {
  const char *diagonal = TN_SPELL(g, "k=%d", tn_draw(g, -1, 1));
  TN_APPLY(g, "EyeLike", diagonal, tn_operand(g, 2, 2, 0));
}

static void one_hot(tn_generator *g) {
  const tn_term *x = tn_operand(g, 1, 3, 0);
  const char *axis = TN_SPELL(g, "axis=%d", tn_draw_axis(g, x->type.rank + 1));
  const tn_term *depth = tn_number(g, TN_I64, tn_draw(g, g->is_portable ? 8 : 1, 12));
  TN_APPLY(g, "OneHot", axis, x, depth, tn_spell_list(g, TN_F32, "[-1,2]"));
}

static void top(tn_generator *g) {
  const tn_term *x = ranked(g, 1);
  const char *attributes = TN_SPELL(g, "axis=%d", tn_draw_axis(g, x->type.rank));
  attributes = TN_SPELL(g, "%s largest=%d", attributes, tn_maybe(g));
  TN_APPLY_MANY(g, 2, "TopK", attributes, x, one_integer(g, tn_draw(g, 1, 3)));
}

static void compress(tn_generator *g) {
  const tn_term *x = ranked(g, 1);
  int axis = tn_draw(g, 0, x->type.rank - 1);
  TN_APPLY(g, "Compress", TN_SPELL(g, "axis=%d", axis), x,
           tn_operand_of(g, &(tn_type){TN_BOOL, 1, {x->type.dims[axis]}}));
}

static void unique(tn_generator *g) {
  const char *attributes = tn_draw_word(g, "sorted=0 sorted=1");
  TN_APPLY_MANY(g, 4, "Unique", attributes, tn_operand(g, 1, 1, 0));
}

static void crop_or_pad(tn_generator *g) {
  const tn_term *x = tn_operand(g, 1, 3, 0);
  TN_APPLY(g, "CenterCropPad", "", x, tn_integers(g, tn_draw_list(g, x->type.rank, 1, 8)));
}

const tn_recipe tn_movement_recipes[] = {
    {"Shape Size NonZero", TN_NUMBERS | TN_ONLY(BOOL), plain, 3},
    {"Transpose", TN_MOVABLE, transpose, 7},
    {"Reshape", TN_MOVABLE, reshape, 7},
    {"Flatten", TN_MOVABLE, flatten, 1},
    {"Unsqueeze Squeeze", TN_MOVABLE, unsqueeze, 3},
    {"Slice", TN_MOVABLE, slice, 7},
    {"Concat", TN_MOVABLE, concat, 6},
    {"Split", TN_MOVABLE, split, 2},
    {"Pad", TN_NUMBERS, pad, 5},
    {"Expand Expand Tile", TN_MOVABLE, expand, 4},
    {"Gather", TN_MOVABLE, gather, 4},
    {"GatherElements ScatterElements", TN_WIDE_FLOATS | TN_INDICES, by_elements, 3},
    {"GatherND ScatterND", TN_WIDE_FLOATS | TN_INDICES, by_rows, 3},
    {"Trilu", TN_NUMBERS, triangle, 1},
    {"DepthToSpace SpaceToDepth", TN_FLOATS, blocks, 2},
    {"ConstantOfShape Range", TN_NUMBERS, from_shape, 3},
    {"EyeLike", TN_FLOATS | TN_INDICES, eye, 1},
    {"OneHot", TN_INDICES, one_hot, 1},
    {"TopK", TN_FLOATS | TN_INDICES, top, 2},
    {"Compress", TN_FLOATS | TN_INTEGERS, compress, 1},
    {"Unique", TN_ONLY(F32) | TN_ONLY(I64), unique, 1},
    {"CenterCropPad", TN_NUMBERS, crop_or_pad, 1},
    {0},
};
