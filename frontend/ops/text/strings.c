// Operators on strings. Kernels can only move and compare them, so the rest is for builtins.
#include "frontend/ops/text/strings.h"

#include <string.h>

#include "frontend/ops/axis.h"
#include "frontend/ops/movement/selection.h"
#include "frontend/ops/text/patterns.h"

tn_value *tn_strings_input(tn_builder *b, tn_onnx_node *node, int k) {
  tn_value *x = tn_input(node, k);
  if (x->type.dtype != TN_STRING)
    tn_refuse(b, "input '%s' is %s, but must hold strings", node->proto->input[k],
              tn_dtype_long_name(x->type.dtype));
  return x;
}

tn_value *tn_map_builtin(tn_builder *b, tn_builtin builtin, tn_dtype dtype, tn_value *x,
                         tn_value *second) {
  tn_type type = tn_type_of(x);
  type.dtype = dtype;
  return tn_node_result(
      tn_call_builtin(b, builtin, (tn_value *[]){x, second}, second ? 2 : 1, &type, 1));
}

static tn_dtype wide_type(tn_dtype dtype) {
  if (tn_dtype_is(dtype, TN_ANY_FLOAT)) return TN_F64;
  return dtype == TN_U64 ? TN_U64 : TN_I64;
}

tn_value *tn_to_strings(tn_builder *b, tn_value *numbers) {
  numbers = tn_cast(b, numbers, wide_type(numbers->type.dtype));
  return tn_map_builtin(b, TN_BUILTIN_FORMAT, TN_STRING, numbers, NULL);
}

tn_value *tn_from_strings(tn_builder *b, tn_value *strings, tn_dtype dtype) {
  return tn_map_builtin(b, TN_BUILTIN_PARSE, wide_type(dtype), strings, NULL);
}

tn_value *tn_collate(tn_builder *b, tn_value *strings) {
  return tn_map_builtin(b, TN_BUILTIN_COLLATE, TN_I64, strings, NULL);
}

static tn_value *import_concat(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_strings_input(b, node, 0), *y = tn_strings_input(b, node, 1);
  tn_type shape = tn_broadcast_shapes(b, &x->type, &y->type);
  x = tn_broadcast_to(b, x, &shape);
  return tn_map_builtin(b, TN_BUILTIN_JOIN, TN_STRING, x, tn_broadcast_to(b, y, &shape));
}

static tn_value *import_regex(tn_builder *b, tn_onnx_node *node) {
  tn_fragment steps = tn_translate_pattern(b, tn_string_attribute(node, "pattern", ""));
  tn_value *x = tn_strings_input(b, node, 0);
  return tn_map_builtin(b, TN_BUILTIN_ACCEPT, TN_BOOL, x,
                        tn_constant(b, &(tn_tensor){TN_I64, 1, {steps.count}, steps.items}));
}

// A first call only counts the pieces, to find the width of the result.
tn_pieces tn_cut_strings(tn_builder *b, tn_builtin builtin, tn_value *const *inputs, int count) {
  const tn_dim *rows = tn_size(inputs[0], 0);
  tn_type results[] = {{TN_STRING, 2, {rows, tn_extent(b, 0)}}, {TN_I64, 1, {rows}}};
  tn_value *counts = tn_call_builtin(b, builtin, inputs, count, results, 2)->results.items[1];
  tn_value *most = tn_max(b, tn_reduce(b, TN_OP_MAX, counts, 1), tn_scalar_like(b, counts, 0));
  results[0].dims[1] = tn_bind(b, most, "pieces", (tn_range){0, TN_MAX_EXTENT});
  return (tn_pieces){tn_node_result(tn_call_builtin(b, builtin, inputs, count, results, 2)),
                     counts};
}

static tn_value *import_split(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_strings_input(b, node, 0);
  tn_type shape = tn_type_of(x);
  const TnPb__Attribute *delimiter = tn_find_attribute(node, "delimiter", TN_ONNX_STRING);
  tn_value *inputs[] = {
      tn_flatten(b, x),
      delimiter ? tn_value_attribute(node, "delimiter") : tn_scalar_string(b, "", 0),
      tn_scalar_int(b, TN_I64, tn_int_attribute(node, "maxsplit", -1)),
  };
  tn_pieces pieces = tn_cut_strings(b, TN_BUILTIN_SPLIT, inputs, TN_COUNT_OF(inputs));
  tn_set_output(node, 1, tn_reshape(b, pieces.counts, &shape));
  tn_append_extent(b, &shape, tn_size(pieces.texts, 1));
  return tn_reshape(b, pieces.texts, &shape);
}

// ---- StringNormalizer

static tn_value *with_case(tn_builder *b, tn_value *x, bool upper) {
  return tn_map_builtin(b, TN_BUILTIN_CHANGE_CASE, TN_STRING, x, tn_scalar_int(b, TN_BOOL, upper));
}

static tn_value *without_stop_words(tn_builder *b, tn_onnx_node *node, tn_value *words) {
  const TnPb__Attribute *listed = tn_find_attribute(node, "stopwords", TN_ONNX_STRINGS);
  if (!listed || listed->n_strings == 0) return words;
  tn_value *stops = tn_value_attribute(node, "stopwords"), *compared = words;
  if (!tn_int_attribute(node, "is_case_sensitive", 0)) {
    stops = with_case(b, stops, false);
    compared = with_case(b, words, false);
  }
  tn_value *is_stop = tn_reduce(b, TN_OP_MAX, tn_eq(b, tn_unsqueeze(b, compared, 2), stops), 2);
  tn_value *kept = tn_find_true(b, tn_not(b, tn_flatten(b, is_stop)), "kept");
  return tn_take(b, words, tn_flatten(b, kept), 0);
}

static tn_value *import_normalizer(tn_builder *b, tn_onnx_node *node) {
  enum { NONE, LOWER, UPPER };
  int action = tn_choice_attribute(node, "case_change_action", "NONE LOWER UPPER");
  const char *locale = tn_string_attribute(node, "locale", "");
  if (strncmp(locale, "tr", 2) == 0 || strncmp(locale, "az", 2) == 0)
    tn_unsupported(b, "the locale '%s', which has its own rules of case, is not supported", locale);
  tn_value *x = tn_strings_input(b, node, 0);
  bool is_row = tn_ranked_input(node, 0, 1, 2)->type.rank == 2;
  tn_value *words = without_stop_words(b, node, tn_squeeze(b, x, is_row));
  if (action != NONE) words = with_case(b, words, action == UPPER);

  // Where no word is left, the result is one empty string.
  tn_type shape = {.rank = 1, .dims = {tn_dim_max(tn_size(words, 0), tn_extent(b, 1))}};
  const tn_dim *position = tn_dim_index(0, shape.dims[0]);
  return tn_unsqueeze(b, tn_reindex(b, words, &shape, &position, tn_scalar_string(b, "", 0)),
                      is_row);
}

// ---- TfIdfVectorizer

typedef struct vocabulary {
  tn_tensor pool;
  tn_ints starts;   // In the pool, of the 1-grams, the 2-grams and so on.
  tn_ints columns;  // Of each n-gram.
  int64_t column_count;
} vocabulary;

static vocabulary read_vocabulary(tn_builder *b, tn_onnx_node *node, tn_dtype dtype) {
  const char *name = dtype == TN_STRING ? "pool_strings" : "pool_int64s";
  tn_need_attribute(node, name);
  tn_find_attribute(node, name, dtype == TN_STRING ? TN_ONNX_STRINGS : TN_ONNX_INTS);
  vocabulary v = {*tn_known_constant(b, tn_value_attribute(node, name)),
                  tn_ints_attribute(node, "ngram_counts"),
                  .columns = tn_ints_attribute(node, "ngram_indexes")};
  for (int k = 0; k < v.columns.count; k++) {
    int64_t column = v.columns.items[k];
    if (column < 0 || column >= INT32_MAX)
      tn_refuse(b, "an entry of 'ngram_indexes' is out of range");
    if (column >= v.column_count) v.column_count = column + 1;
  }
  return v;
}

static tn_value *hash_grams(tn_builder *b, const tn_tensor *grams) {
  int64_t size = 1, width = grams->shape[1];
  while (size <= 2 * grams->shape[0]) size *= 2;
  int64_t *slots = TN_NEW_ARRAY(b->graph->arena, int64_t, size);
  memset(slots, -1, (size_t)size * sizeof *slots);
  const int64_t *rows = grams->data;
  for (int64_t k = 0; k < grams->shape[0]; k++) {
    const int64_t *gram = rows + (k * width);
    uint64_t slot = 0;
    for (int64_t i = 0; i < gram[TN_GRAM_LENGTH]; i++)
      slot = tn_hash_token(slot, gram[TN_GRAM_TOKENS + i]);
    for (; slots[slot %= (uint64_t)size] >= 0; slot++)
      if (memcmp(rows + (slots[slot] * width) + TN_GRAM_LENGTH, gram + TN_GRAM_LENGTH,
                 (size_t)(width - TN_GRAM_LENGTH) * sizeof *gram) == 0)
        tn_refuse(b, "the pool holds an n-gram twice");
    slots[slot] = k;
  }
  return tn_constant(b, &(tn_tensor){TN_I64, 1, {size}, slots});
}

// The n-grams whose lengths lie in the range, as the builtin takes them.
static tn_tensor list_grams(tn_builder *b, const vocabulary *v, tn_range lengths) {
  int64_t width =
      TN_GRAM_TOKENS + (lengths.high < v->starts.count ? lengths.high : v->starts.count);
  int64_t *rows = TN_NEW_ARRAY(b->graph->arena, int64_t, v->columns.count *width), *row = rows;
  for (int length = 1, gram = 0; length <= v->starts.count; length++) {
    int64_t at = v->starts.items[length - 1], size = v->pool.shape[0];
    int64_t end = length < v->starts.count ? v->starts.items[length] : size;
    if (at < 0 || end < at || end > size || (end - at) % length)
      tn_refuse(b, "'ngram_counts' does not divide the pool into %d-grams", length);
    for (; at < end; at += length, gram++) {
      if (gram == v->columns.count) tn_refuse(b, "'ngram_indexes' is too short for the pool");
      if (length < lengths.low || length > lengths.high) continue;
      row[TN_GRAM_COLUMN] = v->columns.items[gram];
      row[TN_GRAM_LENGTH] = length;
      memcpy(row + TN_GRAM_TOKENS, (const int64_t *)v->pool.data + at,
             (size_t)length * sizeof *row);
      row += width;
    }
  }
  return (tn_tensor){TN_I64, 2, {(row - rows) / width, width}, rows};
}

static tn_value *weighted(tn_builder *b, tn_onnx_node *node, const vocabulary *v,
                          tn_value *counts) {
  enum { TF, IDF, TFIDF };
  int mode = tn_choice_attribute(node, "mode", "TF IDF TFIDF");
  const TnPb__Attribute *weights = tn_find_attribute(node, "weights", TN_ONNX_FLOATS);
  if (mode == IDF) counts = tn_min(b, counts, tn_scalar_like(b, counts, 1));
  if (mode == TF || !weights || weights->n_floats == 0) return counts;
  if (weights->n_floats != (size_t)v->columns.count)
    tn_refuse(b, "'weights' and 'ngram_indexes' differ in length");
  float *by_column = TN_NEW_ARRAY(b->graph->arena, float, v->column_count);
  for (int k = 0; k < v->columns.count; k++) by_column[v->columns.items[k]] = weights->floats[k];
  return tn_mul(b, counts, tn_constant(b, &(tn_tensor){TN_F32, 1, {v->column_count}, by_column}));
}

static tn_value *import_tf_idf(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_ranked_input(node, 0, 1, 2);
  if (tn_dtype_is(x->type.dtype, TN_SIGNED)) x = tn_cast(b, x, TN_I64);
  if (x->type.dtype != TN_I64) x = tn_strings_input(b, node, 0);
  tn_range lengths = {tn_int_attribute(node, "min_gram_length", 0),
                      tn_int_attribute(node, "max_gram_length", 0)};
  int64_t skips = tn_int_attribute(node, "max_skip_count", -1);
  if (lengths.low < 1 || lengths.high < lengths.low || skips < 0)
    tn_refuse(b, "it needs 1 <= min_gram_length <= max_gram_length, and 0 <= max_skip_count");
  vocabulary v = read_vocabulary(b, node, x->type.dtype);
  bool is_one_row = x->type.rank == 1;
  tn_tensor grams = list_grams(b, &v, lengths);
  tn_value *inputs[4] = {tn_unsqueeze(b, x, is_one_row)};
  inputs[1] = tn_constant(b, &grams);
  inputs[2] = tn_scalar_int(b, TN_I64, skips);
  inputs[3] = hash_grams(b, &grams);
  tn_type type = {TN_F32, 2, {tn_size(inputs[0], 0), tn_extent(b, v.column_count)}};
  tn_node *call = tn_call_builtin(b, TN_BUILTIN_COUNT_GRAMS, inputs, 4, &type, 1);
  return tn_squeeze(b, weighted(b, node, &v, tn_node_result(call)), is_one_row);
}

const tn_onnx_op tn_onnx_strings[] = {
    {"RegexFullMatch", .since = 20, .inputs = {1, 1}, .attributes = "pattern",
     .import = import_regex, .note = "Case is ignored only in ASCII patterns."},
    {"StringConcat", .since = 20, .inputs = {2, 2}, .import = import_concat},
    {"StringNormalizer", .since = 10, .inputs = {1, 1},
     .attributes = "case_change_action is_case_sensitive locale stopwords",
     .import = import_normalizer,
     .note = "Lower case is Unicode's, as in scikit-learn. Upper case is one letter for one, so ß "
             "stays, as in ONNX Runtime. Turkic locales are refused."},
    {"StringSplit", .since = 20, .inputs = {1, 1}, .attributes = "delimiter maxsplit",
     .import = import_split,
     .note = "As in ONNX's reference and Python, whitespace is Unicode's, and a delimiter splits "
             "an empty string into one piece. ONNX Runtime knows only ASCII, and gives no piece."},
    {"TfIdfVectorizer", .since = 9, .inputs = {1, 1},
     .attributes = "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes "
                   "pool_int64s pool_strings weights",
     .import = import_tf_idf},
    {0},
};
