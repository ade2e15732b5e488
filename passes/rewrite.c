#include "passes/rewrite.h"

#include "base/values/element.h"
#include "ir/analysis/known.h"

// Real graphs settle in two or three; this only ends rules that undo each other.
enum { MAX_SWEEPS = 32 };
enum { SEARCH_STEPS = 128 };

static void forward(tn_value_list *values, tn_value *const *replacements) {
  for (int k = 0; k < values->count; k++) {
    tn_value *replacement = replacements[values->items[k]->number];
    if (replacement) values->items[k] = replacement;
  }
}

static void count_new_uses(const tn_region *region, int first_node) {
  for (int n = first_node; n < region->nodes.count; n++) {
    const tn_node *node = region->nodes.items[n];
    for (int k = 0; k < node->inputs.count; k++) tn_node_input(node, k)->uses++;
  }
}

bool tn_sweep_region(tn_region *region, tn_replacer *replace, void *state) {
  tn_graph *graph = region->graph;
  tn_arena *scratch = tn_arena_child(graph->arena);
  tn_value **replacements = TN_NEW_ARRAY(scratch, tn_value *, tn_region_number(region));
  tn_region_count_uses(region);
  tn_node_list old = region->nodes;
  region->nodes = (tn_node_list){0};
  tn_builder b = tn_builder_open(region);

  bool changed = false;
  for (int n = 0; n < old.count; n++) {
    tn_node *node = old.items[n];
    forward(&node->inputs, replacements);
    b.origin = node->origin;
    int first_new = region->nodes.count;
    tn_value *replacement = node->results.count == 1 ? replace(state, &b, node) : NULL;
    if (!replacement) {
      TN_PUSH(graph->arena, region->nodes, node);
      continue;
    }
    count_new_uses(region, first_new);
    tn_value *result = tn_node_result(node);
    replacement->uses += result->uses;
    if (!replacement->name) replacement->name = result->name;
    if (!replacement->channels_last_name)
      replacement->channels_last_name = result->channels_last_name;
    if (!replacement->half) replacement->half = result->half;
    replacements[result->number] = replacement;
    changed = true;
  }
  forward(&region->results, replacements);
  tn_dims_forget(graph->dims, b.facts_mark);
  tn_arena_destroy(scratch);
  tn_region_prune(region);
  return changed;
}

typedef struct rule_set {
  tn_pass_context *context;
  const tn_rule *const *tables;
} rule_set;

static tn_value *apply_first_rule(void *state, tn_builder *b, tn_node *node) {
  const rule_set *set = state;
  b->owner = set->context;
  for (const tn_rule *const *table = set->tables; *table; table++) {
    for (const tn_rule *rule = *table; rule->name; rule++) {
      if (rule->root ? rule->root != node->op : rule->kind != tn_node_kind(node)) continue;
      tn_value *replacement = rule->apply(b, node);
      if (!replacement) continue;
      set->context->subject = tn_node_result(node);
      return tn_may_rewrite(set->context, rule->name) ? replacement : NULL;
    }
  }
  return NULL;
}

tn_convolution_freedom tn_freedom_of(const tn_pass_context *context, const tn_node *conv) {
  const tn_pass *winograd = tn_pass_named("winograd");
  bool may_transform = (context->pass == winograd ||
                        (context->pass < winograd && context->level >= winograd->level)) &&
                       tn_follows_from_constants(tn_node_input(conv, 1));
  return (tn_convolution_freedom){.may_transform = may_transform};
}

tn_convolution_plan tn_algorithm_of(const tn_builder *b, const tn_node *conv, bool may_be_int8) {
  const tn_pass_context *context = b->owner;
  if (conv->attributes.planar) return (tn_convolution_plan){.algorithm = TN_PLANAR};
  tn_convolution_freedom freedom = tn_freedom_of(context, conv);
  freedom.may_be_int8 = may_be_int8;
  return tn_plan_convolution(context->planner, conv, freedom);
}

void tn_apply_rules(tn_pass_context *context, tn_region *region, const tn_rule *const *tables) {
  rule_set set = {context, tables};
  for (int sweep = 0; sweep < MAX_SWEEPS; sweep++)
    if (!tn_sweep_region(region, apply_first_rule, &set)) break;
}

static bool follows_from_constants(const tn_value *value, int *steps) {
  if (!value->node || --*steps < 0 || !tn_node_is_static(value->node)) return false;
  for (int k = 0; k < value->node->inputs.count; k++)
    if (!follows_from_constants(tn_node_input(value->node, k), steps)) return false;
  return true;
}

bool tn_follows_from_constants(const tn_value *value) {
  int steps = SEARCH_STEPS;
  return follows_from_constants(value, &steps);
}

bool tn_is_number(tn_builder *b, tn_value *value, double *number) {
  if (tn_type_static_count(&value->type) != 1) return false;
  const tn_tensor *constant = tn_known_constant(b, value);
  if (constant) *number = tn_element_as_double(constant->dtype, constant->data, 0);
  return constant != NULL;
}
