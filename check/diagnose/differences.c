// Two nodes of one operator print alike, though one attribute or one weight in a million differs.
#include <inttypes.h>
#include <string.h>

#include "check/diagnose/tool.h"
#include "ir/text/literal.h"

enum { MOST_SHOWN = 4 };

typedef struct differ {
  tn_arena *arena;
  const tn_pairing *pairing;
  const tn_draft_node *nodes[2];
  tn_text text;
  int count;
  const char *kind;  // Of the first.
} differ;

static void add(differ *d, const char *kind, const char *what) {
  if (!d->count) d->kind = kind;
  if (d->count++ >= MOST_SHOWN) return;
  tn_text_printf(&d->text, "%snode '%s' (%s): %s", d->text.size ? "; " : "",
                 tn_draft_node_name(d->nodes[1]), d->nodes[1]->op_type, what);
}

static int find_attribute(const tn_draft_node *node, const char *name) {
  for (int k = 0; k < node->attributes.count; k++)
    if (!strcmp(tn_draft_attribute_name(node, k), name)) return k;
  return -1;
}

static const char *attribute_text(const differ *d, int side, int k) {
  return k < 0 ? "not given" : tn_draft_attribute_text(d->arena, d->nodes[side], k);
}

static void compare_attribute(differ *d, const char *name) {
  int first = find_attribute(d->nodes[0], name), second = find_attribute(d->nodes[1], name);
  const char *old = attribute_text(d, 0, first), *now = attribute_text(d, 1, second);
  const char *kind = tn_arena_format(d->arena, "the attribute '%s' changes", name);
  if (old && now) {
    if (strcmp(old, now) != 0)
      add(d, kind, tn_arena_format(d->arena, "'%s' was %s, and is %s", name, old, now));
  } else if (first < 0 || second < 0 ||
             !tn_draft_same_attribute(d->arena, d->nodes[0], first, d->nodes[1], second)) {
    add(d, kind, tn_arena_format(d->arena, "'%s' holds another graph or tensor", name));
  }
}

static void print_place(tn_text *text, const tn_tensor *x, int64_t element) {
  int64_t stride = tn_tensor_count(x);
  for (int axis = 0; axis < x->rank; axis++) {
    stride /= x->shape[axis];
    tn_text_printf(text, "%s%" PRId64, axis ? ", " : " at [", element / stride % x->shape[axis]);
  }
  if (x->rank) tn_text_printf(text, "]");
}

static void compare_constants(differ *d, const char *name, const tn_tensor *old,
                              const tn_tensor *now) {
  tn_text text = {.arena = d->arena};
  tn_text_printf(&text, "'%s'", name);
  if (old->dtype != now->dtype || !tn_same_shape(old, now)) {
    tn_text_printf(&text, " was ");
    tn_print_tensor_type(&text, old);
    tn_text_printf(&text, ", and is ");
    tn_print_tensor_type(&text, now);
    add(d, "a constant changes its type or shape", tn_text_string(&text));
    return;
  }
  size_t size = (size_t)tn_dtype_size(old->dtype);
  int64_t changed = 0, count = tn_tensor_count(old);
  for (int64_t i = 0; i < count && old->dtype != TN_STRING; i++) {
    const char *a = (const char *)old->data + (i * size), *b = (const char *)now->data + (i * size);
    if (!memcmp(a, b, size) || changed++) continue;
    print_place(&text, old, i);
    tn_text_printf(&text, " was ");
    tn_literal_print(&text, old->dtype, a);
    tn_text_printf(&text, ", and is ");
    tn_literal_print(&text, old->dtype, b);
  }
  if (count > 1) tn_text_printf(&text, " (changed: %" PRId64 " of %" PRId64 ")", changed, count);
  if (changed) add(d, "a constant changes", tn_text_string(&text));
}

static void compare_operand(differ *d, int k) {
  const char *names[2];
  const tn_tensor *constants[2];
  for (int side = 0; side < 2; side++) {
    names[side] = k < d->nodes[side]->inputs.count ? d->nodes[side]->inputs.items[k] : "";
    constants[side] = tn_constant_named(d->pairing->models[side], names[side]);
  }
  const char *partner = tn_map_find(&d->pairing->partners[0], names[0]);
  bool reads_another = partner && strcmp(partner, names[1]) != 0;
  if (constants[0] && constants[1]) {
    compare_constants(d, names[0], constants[0], constants[1]);
  } else if (reads_another || !*names[0] != !*names[1] || !constants[0] != !constants[1]) {
    add(d, constants[1] ? "an operand becomes a constant" : "an operand changes",
        tn_arena_format(d->arena, "operand %d was '%s', and is %s'%s'", k, names[0],
                        constants[1] ? "the constant " : "", names[1]));
  }
}

static void compare_nodes(differ *d) {
  const tn_draft_node *a = d->nodes[0], *b = d->nodes[1];
  for (int k = 0; k < a->attributes.count; k++) compare_attribute(d, tn_draft_attribute_name(a, k));
  for (int k = 0; k < b->attributes.count; k++)
    if (find_attribute(a, tn_draft_attribute_name(b, k)) < 0)
      compare_attribute(d, tn_draft_attribute_name(b, k));
  for (int k = 0; k < a->inputs.count || k < b->inputs.count; k++) compare_operand(d, k);
}

void tn_blame_difference(tn_examination *e, const tn_pairing *pairing, const char *name,
                         tn_blame *blame) {
  tn_stretch first = tn_stretch_to(e->scratch, pairing, 0, name);
  tn_stretch second =
      tn_stretch_to(e->scratch, pairing, 1, tn_map_find(&pairing->partners[0], name));
  differ d = {e->scratch, pairing, .text.arena = e->arena};
  for (int n = 0; n < first.nodes.count && n < second.nodes.count; n++) {
    d.nodes[0] = first.nodes.items[n];
    d.nodes[1] = second.nodes.items[n];
    if (strcmp(d.nodes[0]->op_type, d.nodes[1]->op_type) != 0) break;
    compare_nodes(&d);
  }
  if (d.count > MOST_SHOWN) tn_text_printf(&d.text, "; and %d more", d.count - MOST_SHOWN);
  int old = tn_draft_opset(&pairing->models[0]->draft),
      now = tn_draft_opset(&pairing->models[1]->draft);
  if (!d.count && old && now && old != now) {
    tn_text_printf(&d.text, "the opset was %d, and is %d", old, now);
    d.kind = "the opset changes";
  }
  if (d.text.size) blame->difference = tn_text_string(&d.text);
  blame->kind_of_difference = tn_keep(e, d.kind);
}
