#include "passes/precision/lowering.h"

#include <math.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "ir/analysis/known.h"
#include "ir/graph/build/rounding.h"
#include "passes/precision/block_weights.h"
#include "passes/precision/interleave.h"
#include "passes/precision/quantized.h"
#include "passes/precision/quantizer.h"
#include "passes/rewrite.h"

// A smaller table is no large part of a model, and a smaller product no large part of a run.
enum { LEAST_TABLE = 1 << 20, LEAST_COLUMNS = TN_PANEL_WIDTH, TABLE_BITS = 8 };

typedef struct lowering {
  tn_graph *graph;
  const tn_precision_options *options;
  tn_replacer *replace;  // Of this sweep.
  bool *is_found;        // By pattern of `float_nodes`.
  tn_map matrices;       // From a digest of the floats.
  double squared_error, squared_norm;
} lowering;

// ---- Nodes that stay as they are

// Not fnmatch(), since names hold brackets and backslashes.
static bool matches(const char *pattern, const char *name) {
  const char *star = NULL, *retry = NULL;
  while (*name) {
    if (*pattern == '*') {
      star = ++pattern;
      retry = name;
    } else if (*pattern == *name) {
      pattern++;
      name++;
    } else if (star) {
      pattern = star;
      name = ++retry;
    } else {
      return false;
    }
  }
  return !pattern[strspn(pattern, "*")];
}

static bool stays_float(const lowering *l, const tn_node *node) {
  bool stays = false;
  for (int k = 0; node->origin && k < l->options->float_nodes.count; k++)
    if (matches(l->options->float_nodes.items[k], node->origin->name))
      stays = l->is_found[k] = true;
  return stays;
}

static bool has_float_weights(tn_builder *b, const tn_node *product) {
  if (tn_node_kind(product) != TN_PRODUCT) return false;
  tn_value *w = tn_node_input(product, 1);
  return w->type.dtype == TN_F32 && !product->attributes.flushes && tn_has_one_matrix(product) &&
         tn_follows_from_constants(w) && !tn_as_quantized_or_coded(b, w).integers;
}

// ---- bfloat16

static tn_value *rounded(tn_builder *b, tn_value *x) {
  return tn_cast(b, tn_cast(b, x, TN_BF16), TN_F32);
}

// Winograd's algorithm is as quick for these as bfloat16, and needs float32. The planner is not
// asked, since what is rounded must not depend on a target, on sizes or on tuning.
static bool is_left_to_winograd(const tn_node *product) {
  enum { LEAST_CHANNELS = 32, MOST_WEIGHTS = 1 << 18, LEAST_TAPS = 3, MOST_TAPS = 7 };
  const tn_attributes *a = &product->attributes;
  const tn_type *w = &tn_node_input(product, 1)->type;
  if (product->op != TN_OP_CONV || a->strides.count > 2 || tn_type_static_count(w) > MOST_WEIGHTS)
    return false;
  int64_t taps = 1, longest = 1;
  for (int axis = 0; axis < a->strides.count; axis++) {
    if (!tn_dim_is(a->strides.items[axis], 1)) return false;
    taps *= w->dims[axis]->value;
    if (w->dims[axis]->value > longest) longest = w->dims[axis]->value;
  }
  bool is_line = taps == longest && taps >= LEAST_TAPS && taps <= MOST_TAPS;
  bool is_three_by_three = longest == 3 && taps == 9;
  return (is_line || is_three_by_three) && w->dims[w->rank - 2]->value >= LEAST_CHANNELS &&
         w->dims[w->rank - 1]->value >= LEAST_CHANNELS;
}

static tn_value *round_operands(void *state, tn_builder *b, tn_node *product) {
  if (stays_float(state, product) || !has_float_weights(b, product) || is_left_to_winograd(product))
    return NULL;
  tn_attributes attributes = product->attributes;
  attributes.flushes = true;
  tn_value *operands[] = {rounded(b, tn_node_input(product, 0)),
                          rounded(b, tn_node_input(product, 1))};
  return tn_emit(b, product->op, operands, 2, &attributes, &tn_node_result(product)->type);
}

// ---- int8 and int4

// The constant vector by which a normalization has just multiplied the rows of x, or NULL.
static const float *gains_of(tn_builder *b, tn_value *x) {
  const tn_dim *depth = tn_size(x, x->type.rank - 1);
  for (const tn_node *node;
       (node = x->node) && x->type.rank && tn_size(x, x->type.rank - 1) == depth;) {
    bool is_affine = node->op == TN_OP_MUL || node->op == TN_OP_ADD;
    if (!is_affine && node->op != TN_OP_RESHAPE && node->op != TN_OP_CAST) return NULL;
    int k = is_affine && tn_follows_from_constants(tn_node_input(node, 0));
    x = tn_node_input(node, k);
    if (!is_affine) continue;
    tn_value *vector = tn_node_input(node, 1 - k);
    if (!tn_follows_from_constants(vector) || tn_type_static_count(&vector->type) != depth->value ||
        tn_size(vector, vector->type.rank - 1) != depth)
      return NULL;
    if (node->op != TN_OP_MUL) continue;
    const tn_tensor *gains = tn_known_constant(b, tn_cast(b, vector, TN_F32));
    return gains ? gains->data : NULL;
  }
  return NULL;
}

// Of a matrix [K, N], in blocks along K. One with the same floats as an earlier one gets what that
// did, whatever `bits` says. NULL where it cannot be quantized.
static tn_block_matrix *quantized(lowering *l, tn_builder *b, tn_value *matrix, const float *gains,
                                  int bits) {
  tn_arena *scratch = tn_arena_child(l->matrices.arena);
  const tn_tensor *floats = tn_compute(b, matrix, scratch);
  tn_block_matrix *result = NULL;
  if (floats) {
    XXH128_hash_t digest =
        XXH3_128bits_withSeed(floats->data, tn_bytes_of(floats), (uint64_t)floats->shape[0]);
    void **place = tn_map_place(&l->matrices, &digest, sizeof digest);
    tn_block_matrix *made =
        *place ? NULL : tn_quantize_matrix(l->graph->arena, floats, gains, bits);
    if (made) {
      l->squared_error += made->squared_error;
      l->squared_norm += made->squared_norm;
      *place = made;
    }
    result = *place;
  }
  tn_arena_destroy(scratch);
  return result;
}

static tn_value *dequantized(tn_builder *b, const tn_block_matrix *m) {
  tn_value *steps = tn_cast(b, tn_constant(b, &m->integers), TN_F32);
  return tn_mul(b, steps,
                tn_repeat_blocks(b, tn_constant(b, &m->scales), 0, tn_extent(b, TN_QUANTIZED_BLOCK),
                                 tn_size(steps, 0)));
}

static int bits_of(const lowering *l) {
  return l->options->precision == TN_IN_INT4 ? 4 : 8;
}

static tn_value *quantize_product(void *state, tn_builder *b, tn_node *matmul) {
  lowering *l = state;
  if (stays_float(l, matmul) || matmul->op != TN_OP_MATMUL || !has_float_weights(b, matmul))
    return NULL;
  tn_value *x = tn_node_input(matmul, 0), *w = tn_node_input(matmul, 1);
  int last = w->type.rank - 1;
  if (w->type.dims[last - 1]->value < TN_QUANTIZED_BLOCK ||
      w->type.dims[last]->value < LEAST_COLUMNS || x->type.rank == TN_MAX_RANK)
    return NULL;
  tn_block_matrix *m = quantized(l, b, tn_as_matrix(b, matmul, w), gains_of(b, x), bits_of(l));
  if (!m) return NULL;
  m->is_multiplied = true;
  l->graph->quantization.products++;
  tn_value *operands[] = {tn_round_to_int8(b, x, tn_extent(b, TN_QUANTIZED_BLOCK)),
                          tn_emit_reshape(b, dequantized(b, m), &w->type)};
  return tn_emit(b, TN_OP_MATMUL, operands, 2, &matmul->attributes, &tn_node_result(matmul)->type);
}

static bool looks_up_rows(const tn_node *node) {
  if (node->op != TN_OP_GATHER) return false;
  const tn_type *table = &tn_node_input(node, 0)->type, *rows = &tn_node_result(node)->type;
  const tn_dim *const *map = node->attributes.map.items;
  int last = rows->rank - 1;
  const tn_type *positions = &tn_node_input(node, 1)->type;
  return tn_dtype_is(table->dtype, TN_ANY_FLOAT) && table->dtype != TN_F64 && table->rank == 2 &&
         tn_type_static_count(table) >= LEAST_TABLE && !map[0] && last >= 0 &&
         table->dims[1]->value >= TN_QUANTIZED_BLOCK && rows->dims[last] == table->dims[1] &&
         map[1] == tn_dim_index(last, rows->dims[last]) &&
         (!positions->rank || tn_dim_is(positions->dims[last], 1));
}

// A table that is tied to a product's weights is read from that product's panels. Any other keeps 8
// bits, since only a few of its rows are read, and fewer bits would make no run quicker.
static tn_value *quantize_table(void *state, tn_builder *b, tn_node *gather) {
  lowering *l = state;
  if (stays_float(l, gather) || !looks_up_rows(gather)) return NULL;
  tn_value *table = tn_node_input(gather, 0), *positions = tn_node_input(gather, 1), *rows;
  if (!tn_follows_from_constants(table)) return NULL;
  tn_value *floats = tn_cast(b, table, TN_F32);
  if (tn_as_quantized_or_coded(b, floats).integers) return NULL;
  const tn_block_matrix *m = quantized(l, b, tn_move_axis(b, floats, 0, 1), NULL, TABLE_BITS);
  if (!m) return NULL;
  l->graph->quantization.tables++;
  const tn_type *type = &tn_node_result(gather)->type;
  if (m->is_multiplied) {
    rows = tn_look_up_in_panels(b, dequantized(b, m), positions, type);
  } else {
    const tn_dim *k = gather->attributes.map.items[1];
    const tn_dim *block = tn_dim_div(k, tn_extent(b, TN_QUANTIZED_BLOCK));
    tn_value *integers = tn_move_axis(b, tn_constant(b, &m->integers), 0, 1),
             *scales = tn_move_axis(b, tn_constant(b, &m->scales), 0, 1);
    integers = tn_gather(b, integers, type, (const tn_dim *[]){NULL, k}, &positions);
    rows = tn_mul(b, tn_cast(b, integers, TN_F32),
                  tn_gather(b, scales, type, (const tn_dim *[]){NULL, block}, &positions));
  }
  return tn_cast(b, rows, type->dtype);
}

// ---- The sweeps

static void sweep_region(tn_pass_context *context, tn_region *region) {
  lowering *l = context->state;
  tn_sweep_region(region, l->replace, l);
}

static void sweep(lowering *l, tn_replacer *replace) {
  l->replace = replace;
  tn_run_pass(&(tn_pass_context){.graph = l->graph, .state = l},
              &(tn_pass){.name = "precision", .run = sweep_region});
}

void tn_lower_precision(tn_graph *graph, const tn_precision_options *options) {
  tn_paths patterns = options->float_nodes;
  if (!options->precision) {
    if (patterns.count) tn_raise(graph->diag, TN_INVALID, "--keep-float needs --precision");
    return;
  }
  tn_arena *scratch = tn_arena_child(graph->arena);
  lowering l = {graph, options, .is_found = TN_NEW_ARRAY(scratch, bool, patterns.count),
                .matrices.arena = scratch};
  if (options->precision == TN_IN_BF16) {
    sweep(&l, round_operands);
  } else {
    sweep(&l, quantize_product);
    sweep(&l, quantize_table);
  }
  if (graph->quantization.products + graph->quantization.tables) {
    graph->quantization.bits = bits_of(&l);
    graph->quantization.error_ppm =
        l.squared_norm ? llround(1e6 * sqrt(l.squared_error / l.squared_norm)) : 0;
  }
  for (int k = 0; k < patterns.count && !options->is_for_part; k++)
    if (!l.is_found[k])
      tn_raise(graph->diag, TN_INVALID, "--keep-float: no node is named '%s'", patterns.items[k]);
  tn_arena_destroy(scratch);
}
