// The operators of ai.onnx.ml that prepare features: scaling, encoding and maps.
#include <math.h>

#include "frontend/operator/bundle.h"
#include "frontend/ops/elementwise/casts.h"
#include "frontend/ops/ml/lookup.h"
#include "frontend/ops/ml/ml.h"
#include "frontend/ops/movement/selection.h"

// ---- Numbers

static tn_value *import_array_feature_extractor(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_ranked_input(node, 0, 1, TN_MAX_RANK);
  if (x->type.rank == 1) x = tn_unsqueeze(b, x, 1U << 0);
  return tn_take(b, x, tn_flatten(b, tn_input(node, 1)), x->type.rank - 1);
}

static tn_value *import_binarizer(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  tn_value *real = tn_dtype_is(x->type.dtype, TN_FLOAT) ? x : tn_cast(b, x, TN_F64);
  tn_value *threshold = tn_scalar_like(b, real, tn_float_attribute(node, "threshold", 0));
  return tn_cast(b, tn_lt(b, threshold, real), x->type.dtype);
}

static tn_value *import_feature_vectorizer(tn_builder *b, tn_onnx_node *node) {
  tn_ints widths = tn_ints_attribute(node, "inputdimensions");
  if (widths.count != node->input_count)
    tn_refuse(b, "attribute 'inputdimensions' must have an entry for each input");
  tn_value **parts = TN_NEW_ARRAY(b->graph->arena, tn_value *, widths.count);
  for (int k = 0; k < widths.count; k++) {
    tn_value *x = tn_cast(b, tn_samples(b, node, k), TN_F32);
    tn_type shape = tn_type_of(x);
    shape.dims[1] = tn_bounded(b, tn_extent(b, widths.items[k]), 0, INT32_MAX, "a dimension");
    parts[k] = tn_cut_or_extend(b, x, &shape, 0);
  }
  return tn_concat(b, parts, widths.count, 1);
}

// A list with one entry, or one for each feature of x.
static tn_value *per_feature(tn_builder *b, tn_value *list, const tn_value *x) {
  list = tn_cast(b, list, x->type.dtype);
  return tn_list_length(list) == 1 ? tn_squeeze(b, list, 1U << 0) : tn_fit(b, list, &x->type);
}

static tn_value *import_imputer(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  bool is_float = tn_dtype_is(x->type.dtype, TN_FLOAT);
  double real = tn_float_attribute(node, "replaced_value_float", 0);
  int64_t whole = tn_int_attribute(node, "replaced_value_int64", 0);
  tn_value *missing = !is_float ? tn_eq(b, tn_cast(b, x, TN_I64), tn_scalar_int(b, TN_I64, whole))
                      : isnan(real) ? tn_is_nan(b, x)
                                    : tn_eq(b, x, tn_scalar_like(b, x, real));
  const char *name = is_float ? "imputed_value_floats" : "imputed_value_int64s";
  return tn_select(b, missing, per_feature(b, tn_list(b, node, TN_NAMES(name)), x), x);
}

static tn_value *import_normalizer(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_cast(b, tn_ranked_input(node, 0, 1, 2), TN_F32);
  tn_axes row = 1U << (x->type.rank - 1);
  enum { MAX, L1, L2 };
  int kind = tn_choice_attribute(node, "norm", "MAX L1 L2");
  tn_value *norm = kind == MAX  ? tn_reduce(b, TN_OP_MAX, x, row)
                   : kind == L1 ? tn_reduce(b, TN_OP_ADD, tn_abs(b, x), row)
                                : tn_sqrt(b, tn_reduce(b, TN_OP_ADD, tn_mul(b, x, x), row));
  tn_value *is_zero = tn_eq(b, norm, tn_scalar_like(b, x, 0));
  return tn_div(b, x, tn_select(b, is_zero, tn_scalar_like(b, x, 1), norm));
}

static tn_value *import_scaler(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_input(node, 0);
  if (x->type.dtype != TN_F64) x = tn_cast(b, x, TN_F32);
  tn_value *offset = tn_optional_list(b, node, TN_NAMES("offset"));
  tn_value *scale = tn_optional_list(b, node, TN_NAMES("scale"));
  if (offset) x = tn_sub(b, x, per_feature(b, offset, x));
  if (scale) x = tn_mul(b, x, per_feature(b, scale, x));
  return tn_cast(b, x, TN_F32);
}

// ---- Looking values up in a list

static tn_value *default_for(tn_builder *b, const tn_onnx_node *node, tn_dtype dtype) {
  bool is_text = dtype == TN_STRING, is_float = tn_dtype_is(dtype, TN_ANY_FLOAT);
  const char *name = is_text ? "default_string" : is_float ? "default_float" : "default_int64";
  tn_value *given = tn_value_attribute(node, "default_tensor");
  if (!given) given = tn_value_attribute(node, name);
  if (given) return tn_cast(b, given, dtype);
  static const char unused[] = "_Unused";
  return is_text ? tn_scalar_string(b, unused, sizeof unused - 1)
                 : tn_scalar(b, dtype, is_float ? -0.0 : -1);
}

static tn_value *translate(tn_builder *b, tn_onnx_node *node, tn_value *keys, tn_value *values) {
  tn_require(b, tn_dim_eq(tn_size(keys, 0), tn_size(values, 0)), "there are {} keys, but {} values",
             tn_size(keys, 0), tn_size(values, 0));
  tn_value *fallback = tn_reshape(b, default_for(b, node, values->type.dtype),
                                  &(tn_type){.rank = 1, .dims = {tn_extent(b, 1)}});
  tn_value *table = tn_concat(b, (tn_value *[]){values, fallback}, 2, 0);
  return tn_take(b, table, tn_find_in_list(b, tn_input(node, 0), keys), 0);
}

// The input's type says which way.
static tn_value *translate_either_way(tn_builder *b, tn_onnx_node *node, tn_value *strings,
                                      tn_value *integers) {
  return tn_input(node, 0)->type.dtype == TN_STRING ? translate(b, node, strings, integers)
                                                    : translate(b, node, integers, strings);
}

static tn_value *import_category_mapper(tn_builder *b, tn_onnx_node *node) {
  tn_value *strings = tn_list(b, node, TN_NAMES("cats_strings"));
  return translate_either_way(b, node, strings, tn_list(b, node, TN_NAMES("cats_int64s")));
}

static tn_value *import_class_numbers(tn_builder *b, tn_onnx_node *node) {
  tn_value *strings = tn_list(b, node, TN_NAMES("classes_strings"));
  int64_t count = tn_list_length(strings);
  int64_t *numbers = TN_NEW_ARRAY(b->graph->arena, int64_t, count);
  for (int64_t k = 0; k < count; k++) numbers[k] = k;
  return translate_either_way(b, node, strings, tn_int_vector(b, numbers, count));
}

static tn_value *import_label_encoder(tn_builder *b, tn_onnx_node *node) {
  tn_value *keys =
      tn_list(b, node, TN_NAMES("keys_tensor", "keys_strings", "keys_int64s", "keys_floats"));
  tn_value *values = tn_list(
      b, node, TN_NAMES("values_tensor", "values_strings", "values_int64s", "values_floats"));
  return translate(b, node, keys, values);
}

static tn_value *import_one_hot_encoder(tn_builder *b, tn_onnx_node *node) {
  tn_value *x = tn_ranked_input(node, 0, 0, TN_MAX_RANK - 1);
  int rank = x->type.rank;
  bool is_text = x->type.dtype == TN_STRING;
  tn_value *categories = tn_list(b, node, TN_NAMES(is_text ? "cats_strings" : "cats_int64s"));
  const tn_dim *count = tn_size(categories, 0);
  tn_value *position = tn_find_in_list(b, is_text ? x : tn_cast(b, x, TN_I64), categories);
  if (!tn_int_attribute(node, "zeros", 1)) {
    tn_value *unknown = tn_cast(b, tn_eq(b, position, tn_dim_as(b, count, TN_I32)), TN_I64);
    const tn_dim *total = tn_bind(b, tn_reduce(b, TN_OP_ADD, unknown, tn_axes_between(0, rank)),
                                  "unknown", (tn_range){0, INT64_MAX});
    tn_require(b, tn_dim_eq(total, tn_extent(b, 0)), "{} of the values are in no category", total);
  }
  position = tn_unsqueeze(b, position, 1U << rank);
  return tn_cast(b, tn_eq(b, position, tn_cast(b, tn_count_up(b, count), TN_I32)), TN_F32);
}

// ---- Maps

// One row of zeros with `values` at `positions`. Those at `width` itself are dropped.
static tn_value *spread(tn_builder *b, tn_value *values, tn_value *positions, const tn_dim *width) {
  tn_value *row = tn_broadcast_to(b, tn_scalar_int(b, values->type.dtype, 0),
                                  &(tn_type){.rank = 1, .dims = {tn_dim_offset(width, 1)}});
  row = tn_scatter(b, TN_OP_NONE, row, values, (const tn_dim *[]){NULL}, &positions);
  return tn_unsqueeze(b, tn_part(b, row, 0, 0, width), 1U << 0);
}

static tn_value *import_cast_map(tn_builder *b, tn_onnx_node *node) {
  static const tn_dtype dtypes[] = {TN_F32, TN_STRING, TN_I64};
  tn_dtype dtype = dtypes[tn_choice_attribute(node, "cast_to", "TO_FLOAT TO_STRING TO_INT64")];
  const tn_bundle *map = tn_input_of_kind(node, 0, TN_KIND_MAP);
  tn_value *keys = tn_cast(b, map->index, TN_I64), *values = tn_convert(b, node, map->data, dtype);
  if (tn_choice_attribute(node, "map_form", "DENSE SPARSE") == 0)
    return tn_unsqueeze(b, tn_take(b, values, tn_argsort(b, keys, tn_size(keys, 0)), 0), 1U << 0);
  const tn_dim *width = tn_count_attribute(node, "max_map", 1);
  tn_require_within(b, keys, tn_dim_offset(width, -1), "a key is {}, but must be from 0 to {}");
  return spread(b, values, keys, width);
}

static tn_value *import_dict_vectorizer(tn_builder *b, tn_onnx_node *node) {
  const tn_bundle *map = tn_input_of_kind(node, 0, TN_KIND_MAP);
  tn_value *words = tn_list(b, node, TN_NAMES("string_vocabulary", "int64_vocabulary"));
  return spread(b, map->data, tn_find_in_list(b, map->index, words), tn_size(words, 0));
}

static tn_value *import_zip_map(tn_builder *b, tn_onnx_node *node) {
  tn_value *labels = tn_list(b, node, TN_NAMES("classlabels_strings", "classlabels_int64s"));
  tn_set_bundle_output(node, 0, tn_map_bundle(b, labels, tn_samples(b, node, 0)));
  return NULL;
}

#define ROW(function) TN_ML, .since = 1, .inputs = {1, 1}, .import = (function)

const tn_onnx_op tn_onnx_ml_features[] = {
    {"ArrayFeatureExtractor", TN_ML, .since = 1, .inputs = {2, 2},
     .import = import_array_feature_extractor},
    {"Binarizer", ROW(import_binarizer), .attributes = "threshold"},
    {"CastMap", ROW(import_cast_map), .attributes = "cast_to map_form max_map"},
    {"CategoryMapper", ROW(import_category_mapper),
     .attributes = "cats_int64s cats_strings default_int64 default_string"},
    {"DictVectorizer", ROW(import_dict_vectorizer),
     .attributes = "int64_vocabulary string_vocabulary"},
    {"FeatureVectorizer", TN_ML, .since = 1, .inputs = {1, TN_VARIADIC},
     .attributes = "inputdimensions", .import = import_feature_vectorizer},
    {"Imputer", ROW(import_imputer),
     .attributes = "imputed_value_floats imputed_value_int64s replaced_value_float "
                   "replaced_value_int64"},
    {"LabelEncoder", ROW(import_class_numbers),
     .attributes = "classes_strings default_int64 default_string"},
    {"LabelEncoder", TN_ML, .since = 2, .inputs = {1, 1}, .import = import_label_encoder,
     .attributes = "default_float default_int64 default_string default_tensor keys_floats "
                   "keys_int64s keys_strings keys_tensor values_floats values_int64s "
                   "values_strings values_tensor"},
    {"Normalizer", ROW(import_normalizer), .attributes = "norm"},
    {"OneHotEncoder", ROW(import_one_hot_encoder), .attributes = "cats_int64s cats_strings zeros"},
    {"Scaler", ROW(import_scaler), .attributes = "offset scale"},
    {"ZipMap", ROW(import_zip_map), .attributes = "classlabels_int64s classlabels_strings"},
    {0},
};
