// Constant folding, by the reference evaluator, so that it cannot disagree with it.
#include "ir/analysis/cost.h"
#include "ir/analysis/known.h"
#include "ir/evaluate/evaluate.h"
#include "passes/rewrite.h"

enum { ALWAYS_FOLDED_ELEMENTS = 1024 };

// What folding may hold at once and compute in all: so much, and more for each element of the
// region's own constants. The rest is left to run time, so a small file cannot ask for a long wait.
enum { BASE_ROOM = 1 << 23, ROOM_PER_ELEMENT = 32, BASE_TERMS = 1 << 25, TERMS_PER_ELEMENT = 1024 };

// A folded constant's elements, which go as soon as every user has been folded too.
typedef struct folded {
  tn_arena *memory;
  int users_left;
  int64_t count;
} folded;

typedef struct folder {
  tn_pass_context *context;
  tn_map results;      // From a value's id.
  double room, terms;  // That are left.
} folder;

// Broadcasts and ranges are cheaper to compute than to store. Padding and products may grow.
static bool is_worth_storing(const tn_node *node) {
  int64_t count = tn_type_static_count(&tn_node_result(node)->type);
  int64_t budget = 0;
  for (int k = 0; k < node->inputs.count; k++)
    budget += tn_type_static_count(&tn_node_input(node, k)->type);
  bool may_grow =
      (node->op == TN_OP_REINDEX && node->inputs.count > 1) || tn_node_kind(node) == TN_PRODUCT;
  return count <= ALWAYS_FOLDED_ELEMENTS || count / (may_grow ? TN_PANEL_WIDTH : 1) <= budget;
}

static void release_inputs(folder *f, const tn_node *node) {
  for (int k = 0; k < node->inputs.count; k++) {
    folded *input = tn_map_get(&f->results, &tn_node_input(node, k)->id, sizeof(int));
    if (!input || --input->users_left != 0) continue;
    tn_arena_destroy(input->memory);
    f->room += (double)input->count;
  }
}

// It shares its input's elements, which stay for its own users in its place.
static tn_value *fold_reshape(folder *f, tn_builder *b, const tn_node *node, void *elements) {
  const tn_value *result = tn_node_result(node);
  tn_tensor same = tn_tensor_of_type(&result->type, elements);
  tn_value *constant = tn_constant(b, &same);
  folded *input = tn_map_get(&f->results, &tn_node_input(node, 0)->id, sizeof(int));
  if (!input) return constant;
  input->users_left += result->uses - 1;
  *tn_map_place(&f->results, &constant->id, sizeof(int)) = input;
  return constant;
}

static tn_value *fold(void *state, tn_builder *b, tn_node *node) {
  folder *f = state;
  if (node->op == TN_OP_CONST || !tn_node_is_static(node)) return NULL;
  tn_tensor *inputs = TN_NEW_ARRAY(f->results.arena, tn_tensor, node->inputs.count);
  for (int k = 0; k < node->inputs.count; k++) {
    const tn_value *input = tn_node_input(node, k);
    if (!tn_made_by(input, TN_OP_CONST)) return NULL;
    inputs[k] = tn_tensor_of_type(&input->type, input->node->attributes.data);
  }
  if (!is_worth_storing(node)) return NULL;

  const tn_value *result = tn_node_result(node);
  if (node->op == TN_OP_RESHAPE)
    return tn_may_rewrite(f->context, "fold") ? fold_reshape(f, b, node, inputs[0].data) : NULL;
  int64_t count = tn_type_static_count(&result->type);
  double terms = tn_static_terms(node);
  bool is_small = count <= ALWAYS_FOLDED_ELEMENTS && terms <= ALWAYS_FOLDED_ELEMENTS;
  if (!is_small && ((double)count > f->room || terms > f->terms)) return NULL;
  folded *entry = TN_NEW(f->results.arena, folded);
  *entry = (folded){tn_arena_child(b->graph->arena), result->uses, count};
  tn_tensor tensor;
  if (!tn_evaluate_node(node, inputs, &tensor, entry->memory) ||
      !tn_may_rewrite(f->context, "fold")) {
    tn_arena_destroy(entry->memory);
    return NULL;
  }
  f->room -= (double)count;
  f->terms -= terms;
  release_inputs(f, node);
  tn_value *constant = tn_constant(b, &tensor);
  *tn_map_place(&f->results, &constant->id, sizeof(int)) = entry;
  return constant;
}

void tn_pass_fold(tn_pass_context *context, tn_region *region) {
  double elements = 0;
  for (int n = 0; n < region->nodes.count; n++)
    if (region->nodes.items[n]->op == TN_OP_CONST)
      elements += (double)tn_type_static_count(&tn_node_result(region->nodes.items[n])->type);
  folder f = {context,
              {.arena = tn_arena_child(region->graph->arena)},
              .room = BASE_ROOM + (ROOM_PER_ELEMENT * elements),
              .terms = BASE_TERMS + (TERMS_PER_ELEMENT * elements)};
  tn_sweep_region(region, fold, &f);
  tn_arena_destroy(f.results.arena);
}
