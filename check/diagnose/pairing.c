// Structure spreads from values that are paired: backward to the operands of two nodes of one kind
// that make partners, and forward to the results of two that read partners. Backward goes first,
// because it gives a fused node's result to the last of the nodes that it replaced.
#include "check/diagnose/pairing.h"

#include <string.h>

#include "ir/text/literal.h"
#include "ir/text/text.h"
#include "passes/rewrite.h"

enum { SHOWN_NODES = 8, SHOWN_ELEMENTS = 8, LONGEST_ATTRIBUTE = 60 };

const tn_tensor *tn_constant_named(const tn_recorded_model *model, const char *name) {
  const tn_recorded_value *recorded = tn_map_find(&model->values, name);
  if (recorded) return tn_follows_from_constants(recorded->value) ? recorded->tensor : NULL;
  const tn_draft_constant *constant = tn_draft_find_constant(&model->draft.graph, name);
  return constant ? &constant->value : NULL;
}

static bool join(tn_pairing *p, const char *first, const char *second) {
  if (tn_map_find(&p->partners[0], first) || tn_map_find(&p->partners[1], second)) return false;
  tn_map_set(&p->partners[0], first, second);
  tn_map_set(&p->partners[1], second, first);
  return true;
}

static bool join_if_alike(tn_pairing *p, const char *first, const char *second) {
  const tn_recorded_value *a = tn_map_find(&p->models[0]->values, first);
  const tn_recorded_value *b = tn_map_find(&p->models[1]->values, second);
  return a && b && a->tensor && b->tensor && a->tensor->dtype == b->tensor->dtype &&
         tn_same_shape(a->tensor, b->tensor) && !tn_follows_from_constants(a->value) &&
         !tn_follows_from_constants(b->value) && join(p, first, second);
}

static bool are_alike(const tn_draft_node *a, const tn_draft_node *b) {
  return a && b && !strcmp(a->op_type, b->op_type);
}

static bool spread_backward(tn_pairing *p) {
  const tn_draft_graph *graph = &p->models[0]->draft.graph;
  bool spread = false;
  for (int n = graph->nodes.count - 1; n >= 0; n--) {
    const tn_draft_node *a = &graph->nodes.items[n];
    const char *partner =
        a->outputs.count ? tn_map_find(&p->partners[0], a->outputs.items[0]) : NULL;
    const tn_draft_node *b = partner ? tn_map_find(&p->models[1]->makers, partner) : NULL;
    for (int k = 0; are_alike(a, b) && k < a->inputs.count && k < b->inputs.count; k++)
      spread |= join_if_alike(p, a->inputs.items[k], b->inputs.items[k]);
  }
  return spread;
}

static bool read_partners(const tn_pairing *p, const tn_draft_node *a, const tn_draft_node *b) {
  bool any = false;
  for (int k = 0; k < a->inputs.count && k < b->inputs.count; k++) {
    const char *partner = tn_map_find(&p->partners[0], a->inputs.items[k]);
    if (partner ? strcmp(partner, b->inputs.items[k]) != 0
                : *a->inputs.items[k] && !tn_constant_named(p->models[0], a->inputs.items[k]))
      return false;
    any |= partner != NULL;
  }
  return any;
}

static bool spread_forward(tn_pairing *p) {
  const tn_draft_graph *first = &p->models[0]->draft.graph, *second = &p->models[1]->draft.graph;
  bool spread = false;
  for (const tn_draft_node *a = first->nodes.items; a < first->nodes.items + first->nodes.count;
       a++) {
    if (!a->outputs.count || tn_map_find(&p->partners[0], a->outputs.items[0])) continue;
    const tn_draft_node *only = NULL;
    int count = 0;
    for (const tn_draft_node *b = second->nodes.items;
         b < second->nodes.items + second->nodes.count; b++) {
      if (!are_alike(a, b) || !b->outputs.count ||
          tn_map_find(&p->partners[1], b->outputs.items[0]) || !read_partners(p, a, b))
        continue;
      only = b;
      count++;
    }
    for (int k = 0; count == 1 && k < a->outputs.count && k < only->outputs.count; k++)
      spread |= join_if_alike(p, a->outputs.items[k], only->outputs.items[k]);
  }
  return spread;
}

tn_pairing tn_pair_values(tn_arena *arena, const tn_recorded_model *first,
                          const tn_recorded_model *second) {
  tn_pairing p = {{first, second}, {{.arena = arena}, {.arena = arena}}};
  const tn_draft_graph *a = &first->draft.graph, *b = &second->draft.graph;
  const tn_graph *exposed = first->problem.graph;
  for (int k = 0; k < a->outputs.count; k++)
    if (tn_map_find(&second->values, a->outputs.items[k].name))
      join(&p, a->outputs.items[k].name, a->outputs.items[k].name);
  for (int k = 0; k < a->outputs.count && k < b->outputs.count; k++)
    join(&p, a->outputs.items[k].name, b->outputs.items[k].name);
  for (int k = 0; k < exposed->outputs.count; k++)
    if (!tn_is_numbered(first->text, exposed->outputs.items[k].name))
      join_if_alike(&p, exposed->outputs.items[k].name, exposed->outputs.items[k].name);
  for (int k = 0; k < a->inputs.count && k < b->inputs.count; k++)
    join_if_alike(&p, a->inputs.items[k].name, b->inputs.items[k].name);
  while (spread_backward(&p) || spread_forward(&p)) continue;
  return p;
}

tn_stretch tn_stretch_to(tn_arena *arena, const tn_pairing *pairing, int side, const char *name) {
  const tn_recorded_model *model = pairing->models[side];
  tn_stretch stretch = {0};
  tn_map wanted = {.arena = arena};
  tn_map_set(&wanted, name, name);
  for (int n = model->draft.graph.nodes.count - 1; n >= 0; n--) {
    const tn_draft_node *node = &model->draft.graph.nodes.items[n];
    bool is_wanted = false;
    for (int k = 0; k < node->outputs.count; k++)
      is_wanted |= tn_map_find(&wanted, node->outputs.items[k]) != NULL;
    if (!is_wanted) continue;
    TN_PUSH(arena, stretch.nodes, node);
    for (int k = 0; k < node->inputs.count + node->captured.count; k++) {
      const char *read = k < node->inputs.count ? node->inputs.items[k]
                                                : node->captured.items[k - node->inputs.count];
      if (tn_map_find(&pairing->partners[side], read)) {
        TN_PUSH(arena, stretch.sources, read);
      } else if (*read && !tn_constant_named(model, read)) {
        tn_map_set(&wanted, read, read);
      }
    }
  }
  return stretch;
}

// ---- For people

static void print_constant(tn_text *text, const char *name, const tn_tensor *x) {
  tn_text_printf(text, "    %s: ", name);
  tn_print_tensor_type(text, x);
  for (int64_t i = 0; i < tn_tensor_count(x) && i < SHOWN_ELEMENTS && x->dtype != TN_STRING; i++) {
    tn_text_printf(text, i ? ", " : " = ");
    tn_literal_print(text, x->dtype, (const char *)x->data + (i * tn_dtype_size(x->dtype)));
  }
  tn_text_printf(text, tn_tensor_count(x) > SHOWN_ELEMENTS ? ", ...\n" : "\n");
}

static void print_node(tn_text *text, const tn_recorded_model *model, const tn_draft_node *node) {
  tn_text_printf(text, "  ");
  if (model->text) {
    const tn_node *own = model->text->nodes.items[node - model->draft.graph.nodes.items];
    tn_node_print(text, model->text->graph, own, model->text->spellings);
    return;
  }
  tn_text_printf(text, "%s = %s", node->outputs.items[0], node->op_type);
  for (int k = 0; k < node->attributes.count; k++) {
    const char *value = tn_draft_attribute_text(text->arena, node, k);
    tn_text_printf(text, "%s%s=%s%s", k ? ", " : "<", tn_draft_attribute_name(node, k),
                   value && strlen(value) <= LONGEST_ATTRIBUTE ? value : "...",
                   k + 1 < node->attributes.count ? "" : ">");
  }
  tn_text_printf(text, "(");
  for (int k = 0; k < node->inputs.count; k++)
    tn_text_printf(text, "%s%s", k ? ", " : "", node->inputs.items[k]);
  tn_text_printf(text, *node->name ? ")  node '%s'\n" : ")%s\n", node->name);
}

const char *tn_print_stretch(const tn_examination *e, const tn_pairing *pairing, int side,
                             const char *name) {
  tn_stretch stretch = tn_stretch_to(e->scratch, pairing, side, name);
  tn_text text = {.arena = e->arena};
  if (stretch.nodes.count > SHOWN_NODES) tn_text_printf(&text, "  ...\n");
  for (int n = (stretch.nodes.count < SHOWN_NODES ? stretch.nodes.count : SHOWN_NODES) - 1; n >= 0;
       n--) {
    const tn_draft_node *node = stretch.nodes.items[n];
    print_node(&text, pairing->models[side], node);
    for (int k = 0; k < node->inputs.count; k++) {
      const tn_tensor *constant = tn_constant_named(pairing->models[side], node->inputs.items[k]);
      if (constant) print_constant(&text, node->inputs.items[k], constant);
    }
  }
  return tn_text_string(&text);
}
