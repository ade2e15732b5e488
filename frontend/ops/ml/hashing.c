// MurmurHash3 of each element's bytes, as scikit-learn's FeatureHasher takes it.
#include "base/murmur.h"
#include "frontend/ops/microsoft/microsoft.h"
#include "frontend/ops/text/strings.h"

static tn_value *with(tn_builder *b, tn_op op, tn_value *x, int64_t number) {
  return tn_binary(b, op, x, tn_scalar_int(b, x->type.dtype, number));
}

static tn_value *rotate(tn_builder *b, tn_value *x, int bits) {
  tn_value *high = with(b, TN_OP_SHL, x, bits);
  return tn_or(b, high, with(b, TN_OP_SHR, x, 32 - bits));
}

static tn_value *take_in(tn_builder *b, tn_value *hash, tn_value *word) {
  word = rotate(b, with(b, TN_OP_MUL, word, tn_murmur_word_factors[0]), TN_MURMUR_WORD_ROTATION);
  hash = tn_binary(b, TN_OP_XOR, with(b, TN_OP_MUL, word, tn_murmur_word_factors[1]), hash);
  hash = with(b, TN_OP_MUL, rotate(b, hash, TN_MURMUR_HASH_ROTATION), TN_MURMUR_HASH_FACTOR);
  return with(b, TN_OP_ADD, hash, tn_murmur_hash_addend);
}

static tn_value *hash_numbers(tn_builder *b, tn_value *x, tn_value *hash) {
  int bits = tn_dtype_bits(x->type.dtype);
  if (bits != 32 && bits != 64)
    tn_refuse(b, "cannot hash %s, but only strings and numbers of 32 or 64 bits",
              tn_dtype_long_name(x->type.dtype));
  x = tn_bitcast(b, x, bits == 32 ? TN_U32 : TN_U64);
  hash = take_in(b, hash, tn_cast(b, x, TN_U32));
  if (bits == 64) hash = take_in(b, hash, tn_cast(b, with(b, TN_OP_SHR, x, 32), TN_U32));
  hash = with(b, TN_OP_XOR, hash, bits / 8);
  for (int k = 0; k < TN_MURMUR_ROUNDS; k++) {
    hash = tn_binary(b, TN_OP_XOR, hash, with(b, TN_OP_SHR, hash, tn_murmur_rounds[k].shift));
    hash = with(b, TN_OP_MUL, hash, tn_murmur_rounds[k].factor);
  }
  return hash;
}

static tn_value *import_murmur(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  tn_value *seed = tn_scalar_int(b, TN_U32, (uint32_t)tn_int_attribute(node, "seed", 0));
  tn_value *hash = x->type.dtype == TN_STRING
                       ? tn_map_builtin(b, TN_BUILTIN_MURMUR, TN_U32, x, seed)
                       : hash_numbers(b, x, seed);
  return tn_int_attribute(node, "positive", 1) ? hash : tn_bitcast(b, hash, TN_I32);
}

const tn_onnx_op tn_onnx_ml_hashing[] = {
    {"MurmurHash3", TN_MICROSOFT, .inputs = {1, 1}, .attributes = "positive seed",
     .import = import_murmur},
    {0},
};
