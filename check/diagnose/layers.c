// A quantizer or a converter puts conversions after a layer, and may fold an activation into them:
//
//   source   Conv ─▶ Relu ──────────────────────────────▶ 'a'
//   copy     Conv ─▶ QuantizeLinear ─▶ DequantizeLinear ─▶ the partner of 'a'
//   or       QLinearConv ────────────────────────────────▶ the partner of 'a', times its scale
//
// So a value of the copy stands for the last of its conversions. Values are paired by name, and
// else by reading what is paired already. Where that leaves a choice, their elements decide.
#include "check/diagnose/layers.h"

#include <math.h>

#include "base/values/element.h"
#include "passes/rewrite.h"

typedef TN_LIST(const tn_draft_node *) node_list;

typedef struct side {
  const tn_recorded_model *model;
  tn_map readers;  // From a name to its node_list, without those that take only the shape.
} side;

typedef struct matcher {
  tn_arena *arena;
  side source, copy;
  tn_map origins;  // From a name in the source to its partner's, before any conversion.
  tn_map users;    // From such an origin to the nodes that read it or a conversion of it.
  tn_map claims;   // From a partner's name to the last tn_layer that ends in it.
  tn_map layers;   // From a name in the source.
} matcher;

// A mask's penalty, of -1e4 or less, means the same at any size. Converters shrink it to fit 16
// bits, or let -1e9 become infinite.
static bool are_both_masked(double x, double truth) {
  return x < -5e3 && truth < (isfinite(x) ? -5e3 : -5e8);
}

double tn_relative_error(const tn_tensor *x, const tn_tensor *truth) {
  double distance = 0, size = 0;
  if (!tn_same_shape(x, truth)) return 1;
  for (int64_t i = 0, count = tn_tensor_count(x); i < count; i++) {
    double a = tn_element_as_double(x->dtype, x->data, i);
    double b = tn_element_as_double(truth->dtype, truth->data, i);
    if (are_both_masked(a, b) || (isnan(a) && isnan(b)) || (isinf(a) && a == b)) continue;
    if (!isfinite(a) || !isfinite(b)) return 1;
    distance += (a - b) * (a - b);
    size += b * b;
  }
  return distance ? fmin(1, sqrt(distance / size)) : 0;
}

// ---- Either model

static bool is_op(const tn_draft_node *node, const char *op_type) {
  return !strcmp(node->op_type, op_type);
}

static const char *first_output(const tn_draft_node *node) {
  return node->outputs.count ? node->outputs.items[0] : "";
}

// The elements of a value that depends on the inputs, or NULL.
static const tn_tensor *data_named(const side *s, const char *name) {
  const tn_recorded_value *recorded = tn_map_find(&s->model->values, name);
  return recorded && !tn_follows_from_constants(recorded->value) ? recorded->tensor : NULL;
}

static bool is_float(const tn_tensor *x) {
  return x && tn_dtype_is(x->dtype, TN_ANY_FLOAT);
}

static void add_node(tn_map *lists, const char *name, const tn_draft_node *node) {
  node_list **list = (node_list **)tn_map_place(lists, name, strlen(name));
  if (!*list) *list = TN_NEW(lists->arena, node_list);
  if (!(*list)->count || (*list)->items[(*list)->count - 1] != node)
    TN_PUSH(lists->arena, **list, node);
}

static node_list nodes_at(const tn_map *lists, const char *name) {
  const node_list *list = tn_map_find(lists, name);
  return list ? *list : (node_list){0};
}

static side survey(tn_arena *arena, const tn_recorded_model *model) {
  side s = {model, {.arena = arena}};
  for (int n = 0; n < model->draft.graph.nodes.count; n++) {
    const tn_draft_node *node = &model->draft.graph.nodes.items[n];
    if (is_op(node, "Shape") || is_op(node, "Size")) continue;
    for (int k = 0; k < node->inputs.count; k++) add_node(&s.readers, node->inputs.items[k], node);
    for (int k = 0; k < node->captured.count; k++)
      add_node(&s.readers, node->captured.items[k], node);
  }
  return s;
}

// ---- The copy's conversions

static bool converts(const side *copy, const tn_draft_node *node) {
  if (is_op(node, "Cast"))
    return is_float(data_named(copy, node->inputs.items[0])) &&
           is_float(data_named(copy, first_output(node)));
  return is_op(node, "QuantizeLinear") || is_op(node, "DequantizeLinear") ||
         is_op(node, "Identity");
}

static const char *origin_of(const side *copy, const char *name) {
  for (const tn_draft_node *maker;
       (maker = tn_map_find(&copy->model->makers, name)) && converts(copy, maker);)
    name = maker->inputs.items[0];
  return name;
}

// Which operand is the scale of the node's result, with the zero point after it; or -1.
static int scale_operand(const tn_draft_node *node) {
  static const struct {
    const char *op_type;
    int operand;
  } rows[] = {{"QuantizeLinear", 1},
              {"QLinearConv", 6},
              {"QLinearMatMul", 6},
              {"QLinearAdd", 6},
              {"QLinearMul", 6},
              {"QGemm", 7},
              {"QLinearWhere", 7},
              {"QLinearConcat", 0},
              {"QLinearSigmoid", 3},
              {"QLinearLeakyRelu", 3},
              {"QLinearSoftmax", 3},
              {"QLinearAveragePool", 3},
              {"QLinearGlobalAveragePool", 3}};
  for (int k = 0; k < TN_COUNT_OF(rows); k++)
    if (is_op(node, rows[k].op_type)) return rows[k].operand;
  return -1;
}

// `*number` stays where the operand is left out. Returns false if it is not one known number.
static bool read_number(const side *copy, const tn_draft_node *node, int k, double *number) {
  if (k >= node->inputs.count || !*node->inputs.items[k]) return true;
  const tn_recorded_value *recorded = tn_map_find(&copy->model->values, node->inputs.items[k]);
  const tn_draft_constant *constant =
      recorded ? NULL : tn_draft_find_constant(&copy->model->draft.graph, node->inputs.items[k]);
  const tn_tensor *x = constant ? &constant->value : NULL;
  if (recorded) x = recorded->tensor;
  if (!x || tn_tensor_count(x) != 1) return false;
  *number = tn_element_as_double(x->dtype, x->data, 0);
  return true;
}

typedef struct reading {
  const char *name;
  const tn_tensor *stored;  // NULL where the real numbers that it stands for are not known.
  double scale, zero;
} reading;

// Pools and reshapes pass integers on, at the scale that those had.
static reading read_value(const side *copy, const char *name) {
  reading r = {name, data_named(copy, name), .scale = 1};
  if (!r.stored || tn_dtype_is(r.stored->dtype, TN_FLOAT) || r.stored->dtype == TN_F16 ||
      r.stored->dtype == TN_BF16)
    return r;
  for (const tn_draft_node *maker;
       (maker = tn_map_find(&copy->model->makers, name)) && maker->inputs.count;) {
    int k = scale_operand(maker);
    if (k >= 0 && read_number(copy, maker, k, &r.scale) && read_number(copy, maker, k + 1, &r.zero))
      return r;
    const tn_tensor *operand = data_named(copy, name = maker->inputs.items[0]);
    if (k >= 0 || !operand || operand->dtype != r.stored->dtype) break;
  }
  return (reading){0};
}

// The value as its readers get it. Where some read it unconverted, a conversion belongs to the
// layer that needs it.
static reading read_converted(const side *copy, const char *name) {
  reading last = read_value(copy, name);
  for (node_list readers; (readers = nodes_at(&copy->readers, name)).count;) {
    for (int k = 0; k < readers.count; k++)
      if (!converts(copy, readers.items[k]) || strcmp(readers.items[k]->inputs.items[0], name) != 0)
        return last;
    name = first_output(readers.items[0]);
    reading next = read_value(copy, name);
    if (next.stored) last = next;
  }
  return last;
}

static tn_tensor as_floats(tn_arena *arena, reading r) {
  if (r.scale == 1 && r.zero == 0 && is_float(r.stored)) return *r.stored;
  tn_tensor real = *r.stored;
  real.dtype = TN_F32;
  int64_t count = tn_tensor_count(&real);
  float *elements = real.data = TN_NEW_ARRAY(arena, float, count);
  for (int64_t i = 0; i < count; i++)
    elements[i] =
        (float)((tn_element_as_double(r.stored->dtype, r.stored->data, i) - r.zero) * r.scale);
  return real;
}

// ---- The source's layers

static bool has_weights(const tn_draft_node *node) {
  return strstr(node->op_type, "Conv") || strstr(node->op_type, "MatMul") ||
         strstr(node->op_type, "Gemm");
}

// The value that the node only adjusts, as a bias or an activation does, and that nothing else
// reads; or NULL.
static const char *adjusted_by(const side *source, const tn_draft_node *node) {
  const char *operand = NULL;
  for (int k = 0; k < node->inputs.count; k++) {
    if (!data_named(source, node->inputs.items[k])) continue;
    if (operand) return NULL;
    operand = node->inputs.items[k];
  }
  const tn_tensor *result = data_named(source, first_output(node));
  bool adjusts = operand && is_float(result) && !has_weights(node) &&
                 is_float(data_named(source, operand)) &&
                 nodes_at(&source->readers, operand).count == 1 &&
                 tn_same_shape(result, data_named(source, operand));
  return adjusts ? operand : NULL;
}

static const tn_draft_node *adjuster_of(const side *source, const char *name) {
  node_list readers = nodes_at(&source->readers, name);
  return readers.count == 1 && adjusted_by(source, readers.items[0]) ? readers.items[0] : NULL;
}

// ---- Pairing

// QLinearConv and FusedConv are both a Conv.
static bool is_form_of(const tn_draft_node *copied, const tn_draft_node *node) {
  return strstr(copied->op_type, node->op_type) ||
         (is_op(node, "MatMul") && strstr(copied->op_type, "Gemm"));
}

static bool has_namesake(const matcher *m, const char *name) {
  const tn_tensor *own = data_named(&m->source, name), *other = data_named(&m->copy, name);
  return own && other && tn_same_shape(own, other);
}

typedef struct proposal {
  tn_layer layer;
  const char *origin;
  double error;
} proposal;

// The copy may have folded what adjusts the source's value into its own. Such a node is missing
// there, and taking it in brings the two closer.
static proposal propose(const matcher *m, const char *name, const char *copied) {
  reading r = read_converted(&m->copy, copied);
  const tn_tensor *own = data_named(&m->source, name);
  if (!is_float(own) || !r.stored || !tn_same_shape(own, r.stored))
    return (proposal){.error = INFINITY};
  proposal p = {{.value = name, .partner = r.name, .elements = as_floats(m->arena, r)},
                .origin = origin_of(&m->copy, copied)};
  p.error = tn_relative_error(&p.layer.elements, own);
  node_list users = nodes_at(&m->users, p.origin);
  for (const tn_draft_node *next; (next = adjuster_of(&m->source, name));) {
    name = first_output(next);
    bool is_copied = has_namesake(m, name);
    for (int k = 0; k < users.count; k++) is_copied |= is_form_of(users.items[k], next);
    if (is_copied) break;
    double error = tn_relative_error(&p.layer.elements, data_named(&m->source, name));
    if (error <= p.error) p.layer.value = name, p.error = error;
  }
  return p;
}

static bool reads_partners(const matcher *m, const tn_draft_node *copied,
                           const tn_draft_node *node) {
  for (int k = 0; k < node->inputs.count; k++) {
    const char *origin = tn_map_find(&m->origins, node->inputs.items[k]);
    bool is_read = !origin;
    for (int j = 0; j < copied->inputs.count && !is_read; j++)
      is_read = !strcmp(origin_of(&m->copy, copied->inputs.items[j]), origin);
    if (!is_read) return false;
  }
  return true;
}

static proposal propose_by_structure(const matcher *m, const tn_draft_node *node, int output) {
  proposal best = {.error = INFINITY};
  const char *origin = NULL;
  for (int k = 0; k < node->inputs.count && !origin; k++)
    origin = tn_map_find(&m->origins, node->inputs.items[k]);
  node_list users = origin ? nodes_at(&m->users, origin) : (node_list){0};
  for (int k = 0; k < users.count; k++) {
    const tn_draft_node *copied = users.items[k];
    if (output >= copied->outputs.count || !is_form_of(copied, node) ||
        has_namesake(m, copied->outputs.items[output]) || !reads_partners(m, copied, node))
      continue;
    proposal p = propose(m, node->outputs.items[output], copied->outputs.items[output]);
    if (p.origin && p.error < best.error && !tn_map_find(&m->claims, p.layer.partner)) best = p;
  }
  return best;
}

static void accept(matcher *m, proposal p) {
  if (!p.origin) return;
  tn_layer *layer = tn_arena_copy(m->arena, &p.layer, sizeof p.layer);
  tn_map_set(&m->origins, layer->value, p.origin);
  tn_map_set(&m->claims, layer->partner, layer);
  tn_map_set(&m->layers, layer->value, layer);
}

static void pair_values(matcher *m) {
  const tn_draft_graph *own = &m->source.model->draft.graph, *other = &m->copy.model->draft.graph;
  for (int k = 0; k < own->inputs.count; k++) {
    const char *name = own->inputs.items[k].name;
    if (has_namesake(m, name)) {
      tn_map_set(&m->origins, name, origin_of(&m->copy, name));
    } else if (own->inputs.count == other->inputs.count) {
      tn_map_set(&m->origins, name, other->inputs.items[k].name);
    }
  }
  for (const tn_draft_node *node = own->nodes.items; node < own->nodes.items + own->nodes.count;
       node++) {
    for (int k = 0; k < node->outputs.count; k++) {
      const char *name = node->outputs.items[k];
      if (tn_map_find(&m->layers, name)) continue;
      accept(m, has_namesake(m, name) ? propose(m, name, name) : propose_by_structure(m, node, k));
    }
  }
  for (int k = 0; k < own->outputs.count && own->outputs.count == other->outputs.count; k++)
    if (!tn_map_find(&m->layers, own->outputs.items[k].name))
      accept(m, propose(m, own->outputs.items[k].name, other->outputs.items[k].name));
}

// A quantizer may clip what a Relu is about to clip anyway, so a layer ends only after that.
static const tn_layer *layer_ending_in(const matcher *m, const char *name) {
  const tn_layer *layer = tn_map_find(&m->layers, name);
  if (!layer || tn_map_find(&m->claims, layer->partner) != layer) return NULL;
  const tn_draft_node *next = adjuster_of(&m->source, name);
  bool is_clipped = next && (is_op(next, "Relu") || is_op(next, "Clip")) &&
                    tn_map_find(&m->layers, first_output(next));
  return is_clipped ? NULL : layer;
}

static const tn_draft_node *head_of(const matcher *m, const tn_draft_node *node) {
  for (const char *operand; (operand = adjusted_by(&m->source, node));) {
    const tn_draft_node *maker = tn_map_find(&m->source.model->makers, operand);
    if (!maker || layer_ending_in(m, operand)) break;
    node = maker;
  }
  return node;
}

tn_layers tn_pair_layers(tn_arena *arena, const tn_recorded_model *source,
                         const tn_recorded_model *copy) {
  tn_map empty = {.arena = arena};
  matcher m = {arena, survey(arena, source), survey(arena, copy), empty, empty, empty, empty};
  for (int n = 0; n < copy->draft.graph.nodes.count; n++) {
    const tn_draft_node *node = &copy->draft.graph.nodes.items[n];
    for (int k = 0; k < node->inputs.count && !converts(&m.copy, node); k++)
      add_node(&m.users, origin_of(&m.copy, node->inputs.items[k]), node);
  }
  pair_values(&m);
  tn_layers layers = {0};
  for (int n = 0; n < source->draft.graph.nodes.count; n++) {
    const tn_draft_node *node = &source->draft.graph.nodes.items[n];
    for (int k = 0; k < node->outputs.count; k++) {
      const tn_layer *layer = layer_ending_in(&m, node->outputs.items[k]);
      if (!layer) continue;
      TN_PUSH(arena, layers, *layer);
      layers.items[layers.count - 1].node = head_of(&m, node);
    }
  }
  return layers;
}
