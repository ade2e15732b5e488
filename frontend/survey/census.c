// A function is surveyed once, however often it is called. So a small file that would expand
// without bound is refused before any of it is imported.
#include "frontend/survey/census.h"

#include <string.h>

#include "frontend/import/functions.h"

enum {
  MAX_NESTING = 256,  // Of calls and subgraphs together.
  MAX_NAME_BYTES = 256 << 20,
  BYTES_PER_NAME = 64,  // Beside its own.
};

// What some nodes come to with every call spelled out. It is known without doing that.
typedef struct expansion {
  int64_t nodes, name_bytes;
  int depth;  // 0 until it is worked out.
} expansion;

typedef struct census {
  const TnPb__Model *model;
  const tn_map *functions;
  const tn_declarations *declarations;
  tn_opsets opsets;  // Of the model, or of the function that is being surveyed.
  tn_map visits;     // From a function to its expansion.
  int depth;
  tn_map seen;  // From the name of a missing operator to its row.
  tn_census result;
} census;

// For operators that are left out on purpose, what to export instead; else NULL.
static const char *remedy_for(const TnPb__Node *node) {
  static const char *const searches[] = {"BeamSearch", "GreedySearch", "Sampling",
                                         "WhisperBeamSearch"};
  if (tn_same_domain(node->domain, "com.microsoft.nchwc"))
    return "one CPU's private layout; take the model as it was before ONNX Runtime optimized it, "
           "or save it at ORT_ENABLE_EXTENDED";
  for (int k = 0; k < TN_COUNT_OF(searches); k++)
    if (tn_same_domain(node->domain, "com.microsoft") && !strcmp(node->op_type, searches[k]))
      return "a whole search; export the decoder alone, with its past keys and values as inputs, "
             "and choose the tokens in your own loop";
  return NULL;
}

static const char *why_missing(census *c, const TnPb__Node *node) {
  if (!tn_has_operator(node)) return remedy_for(node);
  int opset = tn_opset_version(c->opsets, node->domain);
  if (opset) return tn_arena_format(c->seen.arena, "not in opset %d", opset);
  return tn_arena_format(c->seen.arena, "the model imports no opset of %s",
                         tn_full_domain(node->domain));
}

static void note_missing(census *c, const TnPb__Node *node) {
  tn_arena *arena = c->seen.arena;
  const char *name = tn_same_domain(node->domain, NULL)
                         ? node->op_type
                         : tn_arena_format(arena, "%s.%s", node->domain, node->op_type);
  tn_missing_operator *missing = tn_map_find(&c->seen, name);
  if (!missing) {
    missing = TN_NEW(arena, tn_missing_operator);
    *missing = (tn_missing_operator){name, why_missing(c, node), tn_onnx_node_name(node), 0};
    tn_map_set(&c->seen, name, missing);
    TN_PUSH(arena, c->result.missing, missing);
  }
  missing->count++;
}

static void check_nesting(const census *c, int depth) {
  if (depth > MAX_NESTING)
    tn_raise(tn_arena_diag(c->seen.arena), TN_UNSUPPORTED,
             "functions and subgraphs are nested more than %d deep", MAX_NESTING);
}

static void add_expansion(const census *c, expansion *whole, expansion part) {
  whole->nodes += part.nodes;
  whole->name_bytes += part.name_bytes;
  if (part.depth >= whole->depth) whole->depth = part.depth + 1;
  check_nesting(c, whole->depth);
  if (whole->nodes > TN_MAX_NODES || whole->name_bytes > MAX_NAME_BYTES)
    tn_raise(tn_arena_diag(c->seen.arena), TN_UNSUPPORTED,
             "the model's nodes and functions expand too far: past %d nodes or %d MiB of names",
             TN_MAX_NODES, MAX_NAME_BYTES >> 20);
}

static int64_t name_bytes(char *const *names, size_t count) {
  int64_t bytes = 0;
  for (size_t k = 0; k < count; k++) bytes += BYTES_PER_NAME + (int64_t)strlen(names[k]);
  return bytes;
}

static expansion survey(census *c, TnPb__Node *const *nodes, size_t count);

static expansion survey_under(census *c, tn_opsets opsets, TnPb__Node *const *nodes, size_t count) {
  int opset = tn_opset_version(opsets, NULL);
  if (opset > TN_NEWEST_OPSET)
    tn_raise(tn_arena_diag(c->seen.arena), TN_UNSUPPORTED,
             "opset %d is not supported; the newest is %d", opset, TN_NEWEST_OPSET);
  tn_opsets outer = c->opsets;
  c->opsets = opsets;
  expansion all = survey(c, nodes, count);
  c->opsets = outer;
  return all;
}

static expansion survey_call(census *c, const TnPb__Node *call, const TnPb__Function *function) {
  void **place = tn_map_place(&c->visits, (const void *)&function, sizeof(void *));
  expansion *body = *place;
  if (body && !body->depth)
    tn_raise(tn_arena_diag(c->seen.arena), TN_INVALID, "function '%s' calls itself",
             function->name);
  if (!body) {
    *place = body = TN_NEW(c->seen.arena, expansion);
    *body =
        survey_under(c, tn_function_opsets(c->model, function), function->node, function->n_node);
  }
  expansion called = *body;  // The call's name goes before that of each node.
  called.name_bytes += called.nodes * (int64_t)strlen(tn_onnx_node_name(call));
  return called;
}

static expansion survey(census *c, TnPb__Node *const *nodes, size_t count) {
  check_nesting(c, ++c->depth);
  c->result.node_count += (int64_t)count;
  expansion all = {.depth = 1};
  for (size_t n = 0; n < count; n++) {
    const TnPb__Node *node = nodes[n];
    int64_t names = (int64_t)strlen(node->name) + name_bytes(node->input, node->n_input) +
                    name_bytes(node->output, node->n_output);
    add_expansion(c, &all, (expansion){1, names, 0});
    if (!tn_find_operator(c->opsets, node) && !tn_is_declared(c->declarations, node)) {
      const TnPb__Function *function = tn_find_function(c->functions, node);
      if (function) add_expansion(c, &all, survey_call(c, node, function));
      if (!function) note_missing(c, node);
    }
    for (size_t a = 0; a < node->n_attribute; a++) {
      const TnPb__Attribute *attribute = node->attribute[a];
      if (attribute->g) add_expansion(c, &all, survey(c, attribute->g->node, attribute->g->n_node));
      for (size_t g = 0; g < attribute->n_graphs; g++)
        add_expansion(c, &all, survey(c, attribute->graphs[g]->node, attribute->graphs[g]->n_node));
    }
  }
  c->depth--;
  return all;
}

tn_census tn_take_census(const TnPb__Model *model, const tn_map *functions,
                         const tn_declarations *declarations) {
  tn_arena *arena = functions->arena;
  census c = {model, functions, declarations, .visits = {.arena = arena}, .seen = {.arena = arena}};
  tn_opsets opsets = tn_model_opsets(model);
  expansion all = survey_under(&c, opsets, model->graph->node, model->graph->n_node);
  c.result.expanded_count = all.nodes;
  return c.result;
}

int64_t tn_check_operators(const TnPb__Model *model, const tn_map *functions,
                           const tn_declarations *declarations) {
  tn_census found = tn_take_census(model, functions, declarations);
  tn_text names = {.arena = functions->arena};
  for (int k = 0; k < found.missing.count; k++) {
    const tn_missing_operator *missing = found.missing.items[k];
    tn_text_printf(&names, "%s%s", k ? ", " : "", missing->name);
    bool next_repeats =
        k + 1 < found.missing.count && found.missing.items[k + 1]->reason == missing->reason;
    if (missing->reason && !next_repeats) tn_text_printf(&names, " (%s)", missing->reason);
  }
  if (found.missing.count)
    tn_raise(tn_arena_diag(names.arena), TN_UNSUPPORTED, "unsupported operator%s: %s",
             found.missing.count > 1 ? "s" : "", tn_text_string(&names));
  return found.expanded_count;
}
