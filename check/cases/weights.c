// An untrained model's biases are 0 and its scales 1, and any rewrite gets those right.
#include <math.h>
#include <string.h>

#include "base/random.h"
#include "base/values/element.h"
#include "check/check.h"
#include "frontend/edit/draft.h"

// Operators whose float operands say what to do, rather than weigh anything.
static bool takes_settings(const char *op_type) {
  static const char *const readers[] = {"Resize", "Upsample", "Cast",    "OneHot",
                                        "Equal",  "Pow",      "RoiAlign"};
  for (int k = 0; k < TN_COUNT_OF(readers); k++)
    if (!strcmp(op_type, readers[k])) return true;
  return false;
}

static bool is_weight(const tn_map *settings, const char *name, const tn_tensor *x) {
  return x && tn_dtype_is(x->dtype, TN_ANY_FLOAT) && tn_dtype_bits(x->dtype) >= 16 &&
         tn_tensor_count(x) > 1 && !tn_map_find(settings, name);
}

// A weight keeps its size, and one that is positive throughout, as a variance is, stays so.
static tn_tensor redraw(tn_arena *arena, const char *name, const tn_tensor *x, uint64_t key) {
  for (const char *c = name; *c; c++) key = tn_random_mix(key, (uint8_t)*c);
  int64_t count = tn_tensor_count(x);
  double mean = 0;
  bool is_positive = true;
  for (int64_t i = 0; i < count; i++) {
    double value = tn_element_as_double(x->dtype, x->data, i);
    mean += fabs(value) / (double)count;
    is_positive &= value > 0;
  }
  if (!(mean < 1e4)) return *x;  // A mask.
  tn_tensor drawn = *x;
  drawn.data = tn_arena_alloc(arena, 1, tn_bytes_of(x));
  for (int64_t i = 0; i < count; i++) {
    double old = tn_element_as_double(x->dtype, x->data, i);
    double noise = tn_random_fraction(tn_random_mix(key, (uint64_t)i)) - 0.5;
    tn_element_set_double(x->dtype, drawn.data, i,
                          is_positive ? old * (1 + noise) : old + (noise * (mean ? mean : 1)));
  }
  return drawn;
}

static void require_in(const tn_draft *original, const char *name, const tn_tensor *x) {
  const tn_draft_constant *constant = tn_draft_find_constant(&original->graph, name);
  const tn_tensor *twin = constant ? &constant->value : NULL;
  for (int n = 0; !twin && n < original->graph.nodes.count; n++) {
    const tn_draft_node *node = &original->graph.nodes.items[n];
    if (node->value && !strcmp(node->outputs.items[0], name)) twin = node->value;
  }
  if (!twin || twin->dtype != x->dtype || !tn_same_shape(twin, x) ||
      memcmp(twin->data, x->data, tn_bytes_of(x)) != 0)
    tn_raise(tn_arena_diag(original->arena), TN_INVALID,
             "--randomize-weights needs two models with the same weights, but '%s' differs; "
             "give the command that makes the other model to --transform instead",
             name);
}

void tn_randomize_weights(tn_arena *arena, const char *model, const char *original,
                          const char *output, uint64_t seed) {
  arena = tn_arena_child(arena);
  tn_draft draft = tn_draft_read(arena, model);
  tn_draft twin = original ? tn_draft_read(arena, original) : draft;
  tn_draft_graph *graph = &draft.graph;
  tn_map settings = {.arena = arena};
  for (int n = 0; n < graph->nodes.count; n++) {
    const tn_draft_node *node = &graph->nodes.items[n];
    for (int k = 0; k < node->inputs.count && takes_settings(node->op_type); k++)
      tn_map_set(&settings, node->inputs.items[k], node);
  }
  for (int k = 0; k < graph->constants.count; k++) {
    tn_draft_constant *constant = &graph->constants.items[k];
    if (!is_weight(&settings, constant->name, &constant->value)) continue;
    if (original) require_in(&twin, constant->name, &constant->value);
    constant->value = redraw(arena, constant->name, &constant->value, seed);
  }
  for (int n = 0; n < graph->nodes.count; n++) {
    tn_draft_node *node = &graph->nodes.items[n];
    if (!node->value || !is_weight(&settings, node->outputs.items[0], node->value)) continue;
    if (original) require_in(&twin, node->outputs.items[0], node->value);
    tn_tensor value = redraw(arena, node->outputs.items[0], node->value, seed);
    node->attributes.count = 0;
    tn_draft_add_tensor(&draft, node, "value", &value);
  }
  tn_draft_write(&draft, output);
  tn_arena_destroy(arena);
}
