// ONNX Runtime's rotary position embeddings: with one position for each token, or with three, for
// time, height and width (M-RoPE).
#include "frontend/ops/axis.h"
#include "frontend/ops/layers/attention.h"
#include "frontend/ops/microsoft/microsoft.h"

enum { INPUT, POSITIONS, COSINES, SINES };
enum { STREAMS = 3 };  // Of positions.

// Gives the input in heads, and all of its rotation but the positions.
static tn_value *read_rotation(tn_builder *b, tn_onnx_node *node, tn_rotation *rotation) {
  tn_forbid_attribute(b, node, "is_packed_batching");
  tn_value *x = tn_ranked_input(node, INPUT, 3, RANK);
  rotation->cosines = tn_ranked_input(node, COSINES, 2, 2);
  rotation->sines = tn_ranked_input(node, SINES, 2, 2);
  if (x->type.rank == 3) {
    // Where whole heads rotate, the table of cosines tells their size.
    const tn_dim *size = tn_dim_scale(tn_size(rotation->cosines, 1), 2);
    bool is_counted =
        tn_int_attribute(node, "num_heads", 0) || tn_int_attribute(node, "rotary_embedding_dim", 0);
    x = tn_split_heads(b, x,
                       is_counted ? tn_count_attribute(node, "num_heads", 0)
                                  : tn_exact_quotient(b, tn_size(x, 2), size, "features"));
  }
  rotation->features = tn_rotated_features(node, x);
  rotation->interleaves = tn_int_attribute(node, "interleaved", 0) != 0;
  return x;
}

static tn_value *import_rotary_embedding(tn_builder *b, tn_onnx_node *node) {
  if (tn_float_attribute(node, "scale", 1) != 1)
    tn_unsupported(b, "attribute 'scale' is not supported, unless it is 1");
  tn_rotation rotation = {0};
  tn_value *x = read_rotation(b, node, &rotation);
  rotation.positions = tn_ranked_input(node, POSITIONS, 0, 2);
  if (rotation.positions->type.rank < 2)
    rotation.positions = tn_count_from(b, tn_scalar_input(node, POSITIONS), tn_size(x, TOKEN));
  return tn_join_heads(b, tn_rotate(b, x, &rotation), tn_input(node, INPUT)->type.rank);
}

// ---- MRotaryEmbedding

// Which of the three positions turns that pair of features.
static const tn_dim *stream_of(tn_builder *b, const tn_onnx_node *node, const tn_dim *pair,
                               const tn_dim *pairs) {
  tn_ints listed = tn_ints_attribute(node, "mrope_section");
  if (listed.count != STREAMS)
    tn_refuse(b, "attribute 'mrope_section' has %d entries, but must have 3", listed.count);
  const tn_dim *sections[STREAMS];
  for (int k = 0; k < STREAMS; k++)
    sections[k] =
        tn_bounded(b, tn_extent(b, listed.items[k]), 0, INT32_MAX, "an entry of 'mrope_section'");
  const tn_dim *last = tn_dim_add(sections[0], sections[1]), *sum = tn_dim_add(last, sections[2]);
  tn_require(b, tn_dim_eq(sum, pairs), "'mrope_section' adds up to {}, but {} pairs are rotated",
             sum, pairs);
  const tn_dim *layout = tn_extent(b, tn_int_attribute(node, "mrope_layout", 0));
  if (tn_dim_is(tn_bounded(b, layout, 0, 1, "attribute 'mrope_layout'"), 0))
    return tn_dim_add(tn_dim_le(sections[0], pair), tn_dim_le(last, pair));
  // They take turns, and time stands in for one that has used up its section.
  const tn_dim *turn = tn_dim_mod(pair, tn_extent(b, STREAMS));
  const tn_dim *section = tn_dim_select(tn_dim_eq(turn, tn_extent(b, 1)), sections[1], sections[2]);
  return tn_dim_mul(turn, tn_dim_lt(pair, tn_dim_scale(section, STREAMS)));
}

static tn_value *import_multimodal(tn_builder *b, tn_onnx_node *node) {
  tn_rotation rotation = {0};
  tn_value *x = read_rotation(b, node, &rotation);
  tn_value *positions = tn_ranked_input(node, POSITIONS, 3, 3);
  tn_require_size(b, positions, 0, tn_extent(b, STREAMS), "position_ids");
  const tn_dim *pairs = tn_size(rotation.cosines, 1), *at[3];
  tn_require_size(b, rotation.sines, 1, pairs, "sin_cache");
  tn_type shape = {.rank = 3, .dims = {tn_size(positions, 1), tn_size(positions, 2), pairs}};
  tn_type_indices(&shape, at);
  const tn_dim *map[] = {stream_of(b, node, at[2], pairs), at[0], at[1]};
  positions = tn_reindex(b, positions, &shape, map, NULL);

  double scale = tn_float_attribute(node, "scale", 1);
  tn_value **tables[] = {&rotation.cosines, &rotation.sines};
  for (int k = 0; k < TN_COUNT_OF(tables); k++) {
    tn_value *chosen =
        tn_gather(b, *tables[k], &shape, (const tn_dim *[]){NULL, at[2]}, &positions);
    *tables[k] = tn_times(b, chosen, scale);
  }
  return tn_join_heads(b, tn_rotate(b, x, &rotation), tn_input(node, INPUT)->type.rank);
}

#define COMMON "interleaved is_packed_batching num_heads rotary_embedding_dim scale"

const tn_onnx_op tn_onnx_microsoft_rotary[] = {
    {"MRotaryEmbedding", TN_MICROSOFT, .inputs = {4, 4},
     .attributes = COMMON " mrope_layout mrope_section", .widens = true,
     .import = import_multimodal, .note = "Refuses `is_packed_batching`."},
    {"RotaryEmbedding", TN_MICROSOFT, .inputs = {4, 4}, .attributes = COMMON, .widens = true,
     .import = import_rotary_embedding,
     .note = "Refuses `is_packed_batching`, and a `scale` other than 1."},
    {0},
};
