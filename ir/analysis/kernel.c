#include "ir/analysis/kernel.h"

#include <string.h>

#include "base/map.h"
#include "ir/analysis/node_key.h"
#include "ir/graph/int8.h"
#include "ir/graph/interleaved.h"
#include "ir/graph/memory_plan.h"

tn_kernel_body tn_kernel_body_of(const tn_node *const *kernel) {
  const tn_region *region = (*kernel)->regions[0];
  if (region) return (tn_kernel_body){region->nodes, region->parameters, region->results.items[0]};
  return (tn_kernel_body){{(tn_node **)kernel, 1, 1}, (*kernel)->inputs, tn_node_result(*kernel)};
}

bool tn_depends_on(const tn_kernel_body *body, const tn_value *user, const tn_value *source) {
  tn_arena *scratch = tn_arena_child(source->region->graph->arena);
  tn_map reached = {.arena = scratch};
  *tn_map_place(&reached, &source->id, sizeof(int)) = &reached;
  for (int n = 0; n < body->nodes.count; n++) {
    const tn_node *node = body->nodes.items[n];
    for (int k = 0; k < node->inputs.count; k++)
      if (tn_map_get(&reached, &tn_node_input(node, k)->id, sizeof(int)))
        *tn_map_place(&reached, &tn_node_result(node)->id, sizeof(int)) = &reached;
  }
  bool depends = tn_map_get(&reached, &user->id, sizeof(int)) != NULL;
  tn_arena_destroy(scratch);
  return depends;
}

bool tn_body_has(const tn_kernel_body *body, tn_op op) {
  for (int n = 0; n < body->nodes.count; n++)
    if (body->nodes.items[n]->op == op) return true;
  return false;
}

bool tn_can_reduce_with(const tn_kernel_body *body, const tn_node_list *others,
                        const tn_node *node) {
  const tn_node *first = others->items[0];
  if (node->op != TN_OP_REDUCE || node->attributes.axes != first->attributes.axes ||
      !tn_type_same_shape(&tn_node_input(node, 0)->type, &tn_node_input(first, 0)->type))
    return false;
  for (int k = 0; k < others->count; k++)
    if (node == others->items[k] ||
        tn_depends_on(body, tn_node_result(node), tn_node_result(others->items[k])))
      return false;
  return true;
}

static bool is_stage(const tn_node *kernel) {
  if (kernel->op != TN_OP_FUSED && (tn_node_kind(kernel) == TN_SOURCE || tn_is_alias(kernel)))
    return false;
  tn_kernel_body body = tn_kernel_body_of(&kernel);
  for (int n = 0; n < body.nodes.count; n++)
    if (tn_node_kind(body.nodes.items[n]) > TN_PRODUCT) return false;
  return kernel->op == TN_OP_FUSED || !kernel->regions[0];
}

const tn_node *tn_kernel_product(const tn_node *kernel) {
  if (kernel->op != TN_OP_FUSED) return tn_node_kind(kernel) == TN_PRODUCT ? kernel : NULL;
  const tn_node_list *nodes = &kernel->regions[0]->nodes;
  for (int n = nodes->count - 1; n >= 0; n--)
    if (tn_node_kind(nodes->items[n]) == TN_PRODUCT) return nodes->items[n];
  return NULL;
}

int tn_panel_axis_of(const tn_node *product) {
  if (product->op == TN_OP_CONV) return 1;
  return product->attributes.interleaved ? 0 : tn_node_input(product, 1)->type.rank - 3;
}

const tn_value *tn_kernel_domain(const tn_node *kernel) {
  if (tn_joins_kernels(kernel)) return tn_kernel_domain(kernel->regions[0]->results.items[0]->node);
  const tn_node *product = tn_kernel_product(kernel);
  return product && product->attributes.packed ? tn_node_result(product)
                                               : tn_kernel_body_of(&kernel).result;
}

const tn_value *tn_inner_input(const tn_node *kernel, const tn_value *outer) {
  const tn_value *inner = NULL;
  for (int k = 0; k < kernel->inputs.count; k++) {
    if (tn_node_input(kernel, k) != outer) continue;
    if (inner && kernel->regions[0]) return NULL;
    inner = kernel->regions[0] ? kernel->regions[0]->parameters.items[k] : outer;
  }
  return inner;
}

bool tn_moves_domain(const tn_node *kernel) {
  const tn_node *product = tn_kernel_product(kernel);
  if (!product || !product->attributes.packed) return false;
  tn_kernel_body body = tn_kernel_body_of(&kernel);
  const tn_value *domain = tn_node_result(product);
  for (int n = 0; n < body.nodes.count; n++) {
    const tn_value *result = tn_node_result(body.nodes.items[n]);
    if (result != domain && !tn_maps_elements(result->node) && tn_depends_on(&body, result, domain))
      return true;
  }
  return !tn_type_same_shape(&body.result->type, &domain->type);
}

// ---- Stages

bool tn_can_precede(const tn_node *stage) {
  return is_stage(stage) && !tn_moves_domain(stage);
}

bool tn_can_follow(const tn_node *stage, const tn_value *passed) {
  const tn_value *inner = is_stage(stage) ? tn_inner_input(stage, passed) : NULL;
  if (!inner) return false;
  tn_kernel_body body = tn_kernel_body_of(&stage);
  const tn_value *domain = tn_kernel_domain(stage);
  for (int n = 0; n < body.nodes.count; n++) {
    const tn_node *node = body.nodes.items[n];
    for (int k = 0; k < node->inputs.count; k++) {
      if (!tn_depends_on(&body, tn_node_input(node, k), inner)) continue;
      // Panels are read whole, and what follows a product reads nothing else of `passed`.
      if (k > 0 && node->attributes.packed) return false;
      if (!tn_depends_on(&body, domain, tn_node_result(node)) &&
          !tn_depends_on(&body, tn_node_input(node, k), domain))
        return false;
    }
  }
  return tn_depends_on(&body, domain, inner);
}

// ---- Siblings

const tn_value *tn_outer_input(const tn_node *kernel, const tn_value *inner) {
  if (!kernel->regions[0]) return inner;
  for (int k = 0; k < kernel->inputs.count; k++)
    if (kernel->regions[0]->parameters.items[k] == inner) return tn_node_input(kernel, k);
  return NULL;
}

static bool have_same_form(const tn_node *a, const tn_node *b) {
  tn_arena *scratch = tn_arena_child(tn_node_result(a)->region->graph->arena);
  tn_text keys[2] = {{.arena = scratch}, {.arena = scratch}};
  tn_attributes_key(&keys[0], a);
  tn_attributes_key(&keys[1], b);
  bool same = a->op == b->op && a->inputs.count == b->inputs.count &&
              tn_node_result(a)->type.dtype == tn_node_result(b)->type.dtype &&
              keys[0].size == keys[1].size &&
              (!keys[0].size || !memcmp(keys[0].bytes, keys[1].bytes, keys[0].size));
  tn_arena_destroy(scratch);
  return same;
}

// Of values inside the kernels `a` and `b`.
static bool are_equal(const tn_node *a, const tn_value *x, const tn_node *b, const tn_value *y,
                      int depth) {
  enum { DEEPEST = 8 };
  if (!x || !y) return false;
  const tn_value *outer[] = {tn_outer_input(a, x), tn_outer_input(b, y)};
  if (outer[0] || outer[1]) return outer[0] == outer[1];
  if (depth == DEEPEST || x->node->op == TN_OP_RANDOM || !tn_type_same_shape(&x->type, &y->type) ||
      !have_same_form(x->node, y->node))
    return false;
  for (int k = 0; k < x->node->inputs.count; k++)
    if (!are_equal(a, tn_node_input(x->node, k), b, tn_node_input(y->node, k), depth + 1))
      return false;
  return true;
}

// Whether it has one right operand for all its rows, which lies in memory.
static bool has_shared_panels(const tn_node *kernel, const tn_node *product) {
  if (!product || !product->attributes.packed || !is_stage(kernel)) return false;
  const tn_value *panels = tn_node_input(product, 1);
  for (int axis = 0; axis < tn_panel_axis_of(product); axis++)
    if (!tn_dim_is(panels->type.dims[axis], 1)) return false;
  // A convolution's padding is read from zeros, which need a size.
  bool has_size =
      product->op != TN_OP_CONV || tn_dim_is_constant(panels->type.dims[panels->type.rank - 2]);
  return has_size && tn_outer_input(kernel, panels);
}

// In all but `axis`.
static bool are_alike(const tn_type *x, tn_type y, int axis) {
  y.dims[axis] = x->dims[axis];
  return x->dtype == y.dtype && tn_type_same_shape(x, &y);
}

bool tn_are_siblings(const tn_node *a, const tn_node *b) {
  const tn_node *p = tn_kernel_product(a), *q = tn_kernel_product(b);
  if (!has_shared_panels(a, p) || !has_shared_panels(b, q) || !have_same_form(p, q)) return false;
  const tn_type *result = &tn_node_result(p)->type;
  if (!are_alike(result, tn_node_result(q)->type, result->rank - 1)) return false;
  const tn_value *left_scales = p->attributes.interleaved ? tn_interleaved_of(p).left_scales : NULL;
  for (int k = 0; k < p->inputs.count; k++) {
    const tn_value *x = tn_node_input(p, k), *y = tn_node_input(q, k);
    bool is_left = k == 0 || x == left_scales || x == tn_conv_fill(p);
    if (is_left ? !are_equal(a, x, b, y, 0) : !are_alike(&x->type, y->type, tn_panel_axis_of(p)))
      return false;
  }
  return true;
}
