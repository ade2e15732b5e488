// Many models were trained in bfloat16 or float16 and exported as float32. Where every element of a
// weight survives the way back, it is stored in 16 bits, and widened as it is read:
//
//   matmul(x, w)    =>  matmul(x, cast(w in 16 bits))     which `pack` leaves narrow
//   gather(w, ids)  =>  cast(gather(w in 16 bits, ids))
//
// No value changes, and a product of few rows, which only waits for its weights, reads half.
#include <string.h>

#include "ir/analysis/known.h"
#include "passes/rewrite.h"

enum { MOST_VIEWS = 8 };

typedef struct narrower {
  tn_pass_context *context;
  tn_map narrowed;  // From a constant's id to the same in 16 bits, or to itself.
} narrower;

// These give a float32's bits in 16, and add those that are lost to `*lost`.

static uint16_t to_bfloat16(uint32_t bits, uint32_t *lost) {
  *lost |= bits & 0xffff;
  return (uint16_t)(bits >> 16);
}

// An infinity or a NaN counts as lost.
static uint16_t to_float16(uint32_t bits, uint32_t *lost) {
  enum { LEAST_NORMAL = 127 - 14, PAST_LARGEST = 127 + 16, DROPPED = 13, MOST_DROPPED = 24 };
  uint32_t exponent = bits >> 23 & 0xff, mantissa = (bits & 0x7fffff) | (exponent ? 0x800000 : 0);
  uint32_t below = exponent < LEAST_NORMAL ? LEAST_NORMAL - exponent : 0;
  uint32_t dropped = DROPPED + below < MOST_DROPPED ? DROPPED + below : MOST_DROPPED;
  *lost |= (mantissa & ((1U << dropped) - 1)) | (exponent >= PAST_LARGEST);
  // The mantissa's leading one carries into the exponent.
  return (uint16_t)((bits >> 16 & 0x8000) |
                    (((exponent + below - LEAST_NORMAL) << 10) + (mantissa >> dropped)));
}

// Whether all fit.
static bool convert(tn_dtype dtype, const char *from, int64_t count, uint16_t *to) {
  uint32_t lost = 0, bits;
  for (int64_t k = 0; k < count; k++) {
    memcpy(&bits, from + (k * sizeof bits), sizeof bits);
    to[k] = dtype == TN_BF16 ? to_bfloat16(bits, &lost) : to_float16(bits, &lost);
  }
  return !lost;
}

// NULL unless all fit. Nearly every weight that does not shows it in its first few elements.
static tn_value *narrow_to(tn_builder *b, const tn_value *constant, tn_dtype dtype) {
  enum { SAMPLE = 256 };
  uint16_t sample[SAMPLE];
  const char *data = constant->node->attributes.data;
  int64_t count = tn_type_static_count(&constant->type);
  if (!convert(dtype, data, count < SAMPLE ? count : SAMPLE, sample)) return NULL;
  tn_arena *memory = tn_arena_child(b->graph->arena);
  tn_tensor narrow =
      tn_tensor_of_type(&constant->type, tn_arena_alloc(memory, (size_t)count, sizeof *sample));
  narrow.dtype = dtype;
  if (convert(dtype, data, count, narrow.data)) return tn_constant(b, &narrow);
  tn_arena_destroy(memory);
  return NULL;
}

static tn_value *narrow_constant(narrower *n, tn_builder *b, tn_value *constant) {
  const tn_planner *planner = n->context->planner;
  if (tn_type_static_count(&constant->type) < tn_block_size(planner, TN_LEAST_NARROWED_WEIGHTS))
    return NULL;
  void **place = tn_map_place(&n->narrowed, &constant->id, sizeof constant->id);
  if (!*place) {
    tn_value *narrow = narrow_to(b, constant, TN_BF16);
    if (!narrow && planner->machine.instructions & TN_HALF_CONVERSIONS)
      narrow = narrow_to(b, constant, TN_F16);
    if (narrow) b->graph->narrowed_weights += tn_type_static_count(&constant->type);
    *place = narrow ? narrow : constant;
  }
  return *place == constant ? NULL : *place;
}

// The same views of the constant in 16 bits, or NULL.
static tn_value *narrow_weight(narrower *n, tn_builder *b, tn_value *weight, int views) {
  const tn_node *node = weight->node;
  if (!node || weight->type.dtype != TN_F32 || views == MOST_VIEWS) return NULL;
  if (node->op == TN_OP_CONST) return narrow_constant(n, b, weight);
  if ((node->op != TN_OP_RESHAPE && node->op != TN_OP_REINDEX) || node->inputs.count > 1)
    return NULL;
  tn_value *source = narrow_weight(n, b, tn_node_input(node, 0), views + 1);
  if (!source) return NULL;
  tn_type type = weight->type;
  type.dtype = source->type.dtype;
  return tn_emit(b, node->op, &source, 1, &node->attributes, &type);
}

// Which input, if any, the node can read in 16 bits.
static int weight_of(tn_builder *b, const tn_node *node) {
  if (node->op != TN_OP_GATHER && (tn_node_kind(node) != TN_PRODUCT || node->attributes.packed))
    return -1;
  if (tn_follows_from_constants(tn_node_result(node))) return -1;
  if (node->op == TN_OP_CONV)
    return tn_algorithm_of(b, node, false).algorithm == TN_DIRECT ? 1 : -1;
  return node->op == TN_OP_MATMUL ? 1 : 0;
}

static tn_value *read_narrow(void *state, tn_builder *b, tn_node *node) {
  narrower *n = state;
  b->owner = n->context;
  int k = weight_of(b, node);
  tn_value *narrow = k < 0 ? NULL : narrow_weight(n, b, tn_node_input(node, k), 0);
  if (!narrow) return NULL;
  n->context->subject = tn_node_result(node);
  if (!tn_may_rewrite(n->context, "narrow-weights")) return NULL;
  if (node->op != TN_OP_GATHER) {  // It stays the node that the planner knows.
    node->inputs.items[k] = tn_cast(b, narrow, TN_F32);
    return NULL;
  }
  tn_value **inputs = tn_arena_copy(b->graph->arena, (const void *)node->inputs.items,
                                    (size_t)node->inputs.count * sizeof(tn_value *));
  inputs[k] = narrow;
  tn_type type = tn_node_result(node)->type;
  type.dtype = narrow->type.dtype;
  return tn_cast(b, tn_emit(b, node->op, inputs, node->inputs.count, &node->attributes, &type),
                 TN_F32);
}

void tn_pass_narrow(tn_pass_context *context, tn_region *region) {
  narrower n = {context, {.arena = tn_arena_child(region->graph->arena)}};
  tn_sweep_region(region, read_narrow, &n);
  tn_arena_destroy(n.narrowed.arena);
}
