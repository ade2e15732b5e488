// check/fuzz/recipe.h: what recipes are written with.
//
// A recipe adds one operator, or a pattern of several. It need not be careful about shapes: the
// importer gives each result's type, the evaluator tries the model, and a recipe that either of
// them refuses is undone. It must keep to the element types that ONNX allows, where Tenon is
// lenient.
#ifndef TENON_CHECK_FUZZ_RECIPE_H
#define TENON_CHECK_FUZZ_RECIPE_H

#include "check/fuzz/fuzz.h"

// Sets of element types.
#define TN_ONLY(id) (1U << TN_##id)
enum {
  TN_WIDE_FLOATS = TN_ONLY(F32) | TN_ONLY(F64),
  TN_FLOATS = TN_WIDE_FLOATS | TN_ONLY(F16),
  TN_INDICES = TN_ONLY(I32) | TN_ONLY(I64),
  TN_INT8S = TN_ONLY(I8) | TN_ONLY(U8),
  TN_UNSIGNEDS = TN_ONLY(U8) | TN_ONLY(U16) | TN_ONLY(U32) | TN_ONLY(U64),
  TN_INTEGERS = TN_UNSIGNEDS | TN_INDICES | TN_ONLY(I8) | TN_ONLY(I16),
  TN_SUMMABLE = TN_FLOATS | TN_INDICES | TN_ONLY(U32) | TN_ONLY(U64),
  TN_NUMBERS = TN_FLOATS | TN_INTEGERS | TN_ONLY(BF16),
  TN_MOVABLE = TN_NUMBERS | TN_ONLY(BOOL) | TN_ONLY(STRING),
};

typedef struct tn_term {
  const char *name;
  tn_type type;  // In the generator's own symbols, where a formula is one too.
} tn_term;

typedef struct tn_generator {
  tn_draft draft;
  const char *path;
  bool is_portable;
  int opset;
  uint64_t key;
  uint64_t draws;
  int names;
  tn_dims *dims;
  TN_LIST(const tn_term *) terms;     // Inputs and results, oldest first.
  TN_LIST(const tn_term *) presents;  // Results that must be outputs.
  tn_aim aim;
  const tn_term *link;  // While a chain grows, the value that the next operator must read.
  // Of the recipe at work.
  const char *op_type;
  unsigned types;
} tn_generator;

// A family's table ends with {0}.
typedef struct tn_recipe {
  const char *op_types;  // One is drawn. Each stands between spaces.
  unsigned types;
  void (*make)(tn_generator *g);
  int weight;  // How often it is drawn. At 0, it is followed only for its operator's sake.
} tn_recipe;

extern const tn_recipe tn_arithmetic_recipes[];
extern const tn_recipe tn_movement_recipes[];
extern const tn_recipe tn_layer_recipes[];
extern const tn_recipe tn_decoding_recipes[];
extern const tn_recipe tn_cache_recipes[];
extern const tn_recipe tn_stateful_recipes[];
extern const tn_recipe tn_control_recipes[];
extern const tn_recipe tn_pattern_recipes[];
extern const tn_recipe tn_planned_recipes[];
extern const tn_recipe tn_quantized_recipes[];
extern const tn_recipe tn_contributed_recipes[];
extern const tn_recipe tn_mask_recipes[];

// ---- Names (aim.c)

bool tn_is_listed(tn_names names, const char *name);
tn_names tn_split_names(tn_arena *arena, const char *list);  // At commas and spaces.

// ---- The whole model (generator.c)

tn_names tn_recipe_op_types(tn_arena *arena);  // Each once.
// Gives the model its outputs, from among the terms, and writes it.
void tn_finish_model(tn_generator *g);

// ---- Chance (chance.c)

int tn_draw(tn_generator *g, int low, int high);  // Inclusive.
static inline bool tn_maybe(tn_generator *g) {
  return tn_draw(g, 0, 1);
}
// One of the words, which are separated by spaces.
const char *tn_draw_word(tn_generator *g, const char *words);
tn_dtype tn_draw_dtype(tn_generator *g, unsigned types);
// "[a,b,...]", each from `low` to `high`.
const char *tn_draw_list(tn_generator *g, int count, int low, int high);
const char *tn_draw_permutation(tn_generator *g, int rank);
// Sometimes counted from the end.
int tn_draw_axis(tn_generator *g, int rank);
// Undoes the recipe unless `condition` holds.
void tn_insist(tn_generator *g, bool condition);
#define TN_SPELL(g, ...) tn_arena_format((g)->draft.arena, __VA_ARGS__)

// ---- Operands (operands.c)

// A recent value, or else a new input, of one of the recipe's types. The axes in `fixed` have
// constant extents; bit 31 stands for the last.
const tn_term *tn_operand(tn_generator *g, int least_rank, int most_rank, tn_axes fixed);
#define TN_LAST_AXIS (1U << 31)
const tn_term *tn_new_input(tn_generator *g, const tn_type *type);
// "n,3,h" has the generator's symbols: n, m, h, w, and b, which is tried at 1.
tn_type tn_spell_type(tn_generator *g, tn_dtype dtype, const char *shape);
// A float32 value or input of that shape.
const tn_term *tn_operand_shaped(tn_generator *g, const char *shape);
// A value, an input or a constant that broadcasts to `type`.
const tn_term *tn_operand_like(tn_generator *g, const tn_type *type);
// A value or an input of just that type.
const tn_term *tn_operand_of(tn_generator *g, const tn_type *type);
const tn_term *tn_weights(tn_generator *g, tn_dtype dtype, const char *shape, double low,
                          double high);
// In float32, from -1 to 1, and each exactly a `narrow` float.
const tn_term *tn_rounded_weights(tn_generator *g, tn_dtype narrow, const char *shape);
const tn_term *tn_number(tn_generator *g, tn_dtype dtype, double value);          // Of rank 0.
const tn_term *tn_spell_list(tn_generator *g, tn_dtype dtype, const char *list);  // From "[1,-2]".
static inline const tn_term *tn_integers(tn_generator *g, const char *list) {
  return tn_spell_list(g, TN_I64, list);
}
static inline int tn_fixed(const tn_term *x, int axis) {
  return (int)x->type.dims[axis < 0 ? axis + x->type.rank : axis]->value;
}

// ---- Nodes (nodes.c)

extern const tn_term tn_left_out;
const char *tn_new_name(tn_generator *g, const char *stem);
// `inputs` ends in NULL. The node is not yet part of any graph.
tn_draft_node tn_new_node(tn_generator *g, const char *op_type, const char *attributes, int outputs,
                          const tn_term *const *inputs);
// Respells the node for an old opset, or undoes the recipe if it is too new. (opsets.c)
void tn_fit_opset(tn_generator *g, tn_draft_node *node, const tn_term *const *inputs);
// Returns its first result.
const tn_term *tn_add_node(tn_generator *g, const tn_draft_node *node);
const tn_term *tn_apply(tn_generator *g, const char *op_type, const char *attributes, int outputs,
                        const tn_term *const *inputs);
#define TN_APPLY_MANY(g, outputs, op_type, attributes, ...) \
  tn_apply(g, op_type, attributes, outputs, (const tn_term *const[]){__VA_ARGS__, NULL})
#define TN_APPLY(g, op_type, attributes, ...) TN_APPLY_MANY(g, 1, op_type, attributes, __VA_ARGS__)
// The recipe's operator, in ONNX Runtime's domain. No portable model has one.
const tn_term *tn_apply_microsoft(tn_generator *g, const char *attributes, int outputs,
                                  const tn_term *const *inputs);
#define TN_APPLY_MICROSOFT_MANY(g, outputs, attributes, ...) \
  tn_apply_microsoft(g, attributes, outputs, (const tn_term *const[]){__VA_ARGS__, NULL})
#define TN_APPLY_MICROSOFT(g, attributes, ...) \
  TN_APPLY_MICROSOFT_MANY(g, 1, attributes, __VA_ARGS__)

// The model so far, with every result as an output: the importer drops a branch's result that
// nothing reads.
tn_draft tn_with_all_outputs(const tn_generator *g, tn_arena *arena);
// Writes that to the generator's path, and imports it.
const tn_graph *tn_import_exposed(const tn_generator *g, tn_arena *arena);

static inline const tn_term *tn_cast_to(tn_generator *g, const tn_term *x, tn_dtype dtype) {
  return TN_APPLY(g, "Cast", TN_SPELL(g, "to=%d", dtype), x);
}
// A convolution of `x`, whose channels are fixed. (recipes/layers.c)
const tn_term *tn_add_convolution(tn_generator *g, const tn_term *x);

#endif
