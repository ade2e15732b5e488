// Where a recipe's operands come from: earlier results, new inputs and constants.
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/values/element.h"
#include "check/fuzz/recipe.h"

enum { FREE_SYMBOLS = 5, RECENT = 6 };

tn_type tn_spell_type(tn_generator *g, tn_dtype dtype, const char *shape) {
  tn_type type = {.dtype = dtype};
  char *rest = TN_SPELL(g, "%s", shape);
  for (const char *word; (word = strtok_r(rest, "[,]", &rest));) {
    const tn_dim *dim = isdigit((unsigned char)*word)
                            ? tn_dim_constant(g->dims, strtol(word, NULL, 10))
                            : tn_dims_find_symbol(g->dims, word);
    type.dims[type.rank++] = dim ? dim : tn_dim_symbol(g->dims, word, (tn_range){0, TN_MAX_EXTENT});
  }
  return type;
}

// An input cannot be given a formula's size.
static bool is_free(const tn_dim *dim) {
  return tn_dim_is_constant(dim) || dim->value < FREE_SYMBOLS;
}

static tn_term *new_term(tn_generator *g, const char *stem, const tn_type *type) {
  tn_term *term = TN_NEW(g->draft.arena, tn_term);
  *term = (tn_term){tn_new_name(g, stem), *type};
  return term;
}

const tn_term *tn_new_input(tn_generator *g, const tn_type *type) {
  for (int axis = 0; axis < type->rank; axis++) tn_insist(g, is_free(type->dims[axis]));
  const tn_term *term = new_term(g, "x", type);
  tn_arena *arena = g->draft.arena;
  TN_PUSH(arena, g->draft.graph.inputs, tn_draft_port_of(arena, term->name, type, false));
  TN_PUSH(arena, g->terms, term);
  return term;
}

static bool must_be_fixed(tn_axes fixed, int axis, int rank) {
  return tn_axes_has(fixed, axis) || (axis == rank - 1 && fixed & TN_LAST_AXIS);
}

static bool suits(const tn_type *type, unsigned types, int least_rank, int most_rank,
                  tn_axes fixed) {
  bool fits = types >> type->dtype & 1 && type->rank >= least_rank && type->rank <= most_rank;
  for (int axis = 0; fits && axis < type->rank; axis++)
    fits = !must_be_fixed(fixed, axis, type->rank) ||
           (tn_dim_is_constant(type->dims[axis]) && type->dims[axis]->value > 0);
  return fits;
}

const tn_term *tn_operand(tn_generator *g, int least_rank, int most_rank, tn_axes fixed) {
  if (g->link && suits(&g->link->type, g->types, least_rank, most_rank, fixed)) return g->link;
  for (int k = g->terms.count - 1, passed = 0; k >= 0 && passed < RECENT; k--) {
    if (!suits(&g->terms.items[k]->type, g->types, least_rank, most_rank, fixed)) continue;
    if (tn_draw(g, 0, 2)) return g->terms.items[k];
    passed++;
  }
  int rank = tn_draw(g, least_rank, most_rank > 4 && least_rank <= 4 ? 4 : most_rank);
  if (rank == 0 && most_rank > 0 && tn_maybe(g)) rank = 1;
  tn_text shape = {.arena = g->draft.arena};
  for (int axis = 0; axis < rank; axis++) {
    bool is_fixed = must_be_fixed(fixed, axis, rank) || !tn_draw(g, 0, 2);
    const char *sizes = rank > 3 && axis != 1 ? "1 2 3 4 6" : "1 2 3 4 5 8 16 17 24 48";
    tn_text_printf(&shape, "%s,",
                   tn_draw_word(g, is_fixed               ? sizes
                                   : rank > 3 && axis < 2 ? "n"
                                                          : "n m h w"));
  }
  tn_type type = tn_spell_type(g, tn_draw_dtype(g, g->types), tn_text_string(&shape));
  return tn_new_input(g, &type);
}

const tn_term *tn_operand_of(tn_generator *g, const tn_type *type) {
  const tn_term *found = NULL;
  bool can_be_new = true;
  for (int axis = 0; axis < type->rank; axis++) can_be_new &= is_free(type->dims[axis]);
  for (int k = 0; k < g->terms.count; k++) {
    const tn_type *other = &g->terms.items[k]->type;
    if (other->dtype == type->dtype && tn_type_same_shape(other, type) && (!found || tn_maybe(g)))
      found = g->terms.items[k];
  }
  return found && (!can_be_new || tn_maybe(g)) ? found : tn_new_input(g, type);
}

// ---- Constants

static tn_tensor *new_constant(tn_generator *g, const tn_type *type, const tn_term **term) {
  tn_arena *arena = g->draft.arena;
  tn_tensor value = {type->dtype, .rank = type->rank};
  for (int axis = 0; axis < type->rank; axis++) value.shape[axis] = type->dims[axis]->value;
  value.data = tn_arena_alloc(arena, 1, tn_bytes_of(&value));
  *term = new_term(g, "c", type);
  TN_PUSH(arena, g->draft.graph.constants, (tn_draft_constant){(*term)->name, value});
  return &g->draft.graph.constants.items[g->draft.graph.constants.count - 1].value;
}

static void set(tn_generator *g, tn_tensor *x, int64_t i, double value) {
  if (x->dtype != TN_STRING) {
    tn_element_set_double(x->dtype, x->data, i,
                          tn_dtype_is(x->dtype, TN_ANY_FLOAT) ? value : round(value));
    return;
  }
  const char *text = TN_SPELL(g, "%d", (int)value);
  ((uint64_t *)x->data)[i] =
      tn_intern(tn_arena_diag(g->draft.arena), g->draft.strings, text, strlen(text));
}

static const tn_term *draw_constant(tn_generator *g, const tn_type *type, double low, double high) {
  enum { STEPS = 1 << 20 };
  const tn_term *term;
  tn_tensor *x = new_constant(g, type, &term);
  for (int64_t i = 0; i < tn_tensor_count(x); i++)
    set(g, x, i, low + ((high - low) * tn_draw(g, 0, STEPS) / (STEPS + 0.3)));
  return term;
}

const tn_term *tn_weights(tn_generator *g, tn_dtype dtype, const char *shape, double low,
                          double high) {
  tn_type type = tn_spell_type(g, dtype, shape);
  return draw_constant(g, &type, low, high);
}

const tn_term *tn_rounded_weights(tn_generator *g, tn_dtype narrow, const char *shape) {
  enum { STEPS = 1 << 20 };
  const tn_term *term;
  tn_type type = tn_spell_type(g, TN_F32, shape);
  tn_tensor *x = new_constant(g, &type, &term);
  for (int64_t i = 0; i < tn_tensor_count(x); i++) {
    uint16_t rounded;
    tn_element_set_double(narrow, &rounded, 0, (double)tn_draw(g, -STEPS, STEPS) / STEPS);
    set(g, x, i, tn_element_as_double(narrow, &rounded, 0));
  }
  return term;
}

const tn_term *tn_number(tn_generator *g, tn_dtype dtype, double value) {
  const tn_term *term;
  set(g, new_constant(g, &(tn_type){.dtype = dtype}, &term), 0, value);
  return term;
}

const tn_term *tn_spell_list(tn_generator *g, tn_dtype dtype, const char *list) {
  int count = list[1] != ']';
  for (const char *c = list; *c; c++) count += *c == ',';
  const tn_term *term;
  tn_tensor *x = new_constant(g, &(tn_type){dtype, 1, {tn_dim_constant(g->dims, count)}}, &term);
  char *rest = (char *)list;
  for (int i = 0; i < count; i++) {
    if (dtype == TN_I64) {
      tn_element_set_int(dtype, x->data, i, strtoll(rest + 1, &rest, 10));
    } else {
      set(g, x, i, strtod(rest + 1, &rest));
    }
  }
  return term;
}

const tn_term *tn_operand_like(tn_generator *g, const tn_type *type) {
  enum { SAME, SMALLER, WEIGHTS, DEFAULT, NUMBER };
  static const int kinds[] = {SAME,    SAME,    SAME,    SMALLER, SMALLER, WEIGHTS,
                              WEIGHTS, WEIGHTS, DEFAULT, NUMBER,  NUMBER};
  int kind = kinds[tn_draw(g, 0, TN_COUNT_OF(kinds) - 1)];
  if (kind == SAME) return tn_operand_of(g, type);
  if (kind == NUMBER)
    return tn_number(g, type->dtype, strtod(tn_draw_word(g, "0 -0.0 1 -1 2 3 4 0.5 0.1"), NULL));
  tn_type smaller = {.dtype = type->dtype};
  for (int axis = tn_maybe(g) ? 0 : tn_draw(g, 0, type->rank); axis < type->rank; axis++) {
    const tn_dim *dim = type->dims[axis];
    bool stays = (kind == SMALLER ? is_free(dim) : tn_dim_is_constant(dim)) && tn_draw(g, 0, 3);
    smaller.dims[smaller.rank++] = stays ? dim : tn_dim_constant(g->dims, 1);
  }
  if (kind == SMALLER) return tn_operand_of(g, &smaller);
  double reach = tn_dtype_is(type->dtype, TN_ANY_FLOAT) ? 2 : 9;
  const tn_term *constant = draw_constant(g, &smaller, -reach, reach);
  tn_arena *arena = g->draft.arena;
  if (kind == DEFAULT)
    TN_PUSH(arena, g->draft.graph.inputs, tn_draft_port_of(arena, constant->name, &smaller, false));
  return constant;
}

const tn_term *tn_operand_shaped(tn_generator *g, const char *shape) {
  tn_type type = tn_spell_type(g, TN_F32, shape);
  return tn_operand_of(g, &type);
}
