// ONNX Runtime's Tokenizer, with which skl2onnx starts every text pipeline. The tokens are the
// matches of one regular expression, or what several separators leave, or single characters.
#include <string.h>

#include "frontend/ops/axis.h"
#include "frontend/ops/microsoft/microsoft.h"
#include "frontend/ops/ml/ml.h"
#include "frontend/ops/text/patterns.h"
#include "frontend/ops/text/strings.h"

typedef struct rules {
  tn_fragment steps;      // Of one automaton after another,
  TN_LIST(int64_t) ends;  // and where each ends.
  bool separates;
} rules;

static void add_pattern(tn_builder *b, rules *r, const char *pattern) {
  if (r->ends.count == TN_MOST_PATTERNS)
    tn_unsupported(b, "more than %d separators are not supported", TN_MOST_PATTERNS);
  tn_add_fragment(b->graph->arena, &r->steps, tn_translate_pattern(b, pattern));
  TN_PUSH(b->graph->arena, r->ends, r->steps.count);
}

static rules read_rules(tn_builder *b, const tn_onnx_node *node) {
  static const char any_character[] = "(?s).";
  rules r = {0};
  const TnPb__Attribute *separators = tn_find_attribute(node, "separators", TN_ONNX_STRINGS);
  if (!separators) {
    const char *pattern = tn_string_attribute(node, "tokenexp", "");
    if (!*pattern) tn_refuse(b, "attribute 'tokenexp' or 'separators' is needed");
    add_pattern(b, &r, strcmp(pattern, ".") == 0 ? any_character : pattern);
    return r;
  }
  if (separators->n_strings == 0) tn_refuse(b, "attribute 'separators' is empty");
  r.separates = separators->n_strings > 1 || separators->strings[0].len > 0;
  for (size_t k = 0; k < separators->n_strings; k++)
    add_pattern(b, &r, r.separates ? tn_string_entry(node, separators, k) : any_character);
  return r;
}

// `text` in column `place` of each row, and `rows` elsewhere.
static tn_value *put_mark(tn_builder *b, tn_value *rows, tn_value *place, const char *text) {
  tn_value *is_there = tn_eq(b, tn_count_along(b, 1, 2, tn_size(rows, 1)), place);
  return tn_select(b, is_there, tn_scalar_string(b, text, strlen(text)), rows);
}

// Between ASCII's start and end of text, unless no string has any token.
static tn_value *add_marks(tn_builder *b, tn_value *tokens, tn_value *counts, tn_value *pad) {
  tn_type shape = tn_type_of(tokens);
  const tn_dim *has_any = tn_dim_lt(tn_extent(b, 0), shape.dims[1]), *map[2];
  shape.dims[1] = tn_dim_add(shape.dims[1], tn_dim_scale(has_any, 2));
  tn_type_indices(&shape, map);
  map[1] = tn_dim_offset(map[1], -1);
  tokens = put_mark(b, tn_reindex(b, tokens, &shape, map, pad), tn_scalar_like(b, counts, 0), "\2");
  return put_mark(b, tokens, tn_plus(b, counts, 1), "\3");
}

static tn_value *import_tokenizer(tn_builder *b, tn_onnx_node *node) {
  tn_type shape = tn_type_of(tn_ranked_input(node, 0, 1, 2));
  tn_need_attribute(node, "pad_value");
  tn_find_attribute(node, "pad_value", TN_ONNX_STRING);
  rules r = read_rules(b, node);
  tn_value *inputs[] = {
      tn_flatten(b, tn_strings_input(b, node, 0)),
      tn_constant(b, &(tn_tensor){TN_I64, 1, {r.steps.count}, r.steps.items}),
      tn_int_vector(b, r.ends.items, r.ends.count),
      tn_scalar_int(b, TN_BOOL, r.separates),
      tn_dim_scalar(b, tn_count_attribute(node, "mincharnum", 0)),
  };
  tn_pieces found = tn_cut_strings(b, TN_BUILTIN_TOKENIZE, inputs, TN_COUNT_OF(inputs));
  tn_value *counts = tn_unsqueeze(b, found.counts, 1U << 1);
  tn_value *pad = tn_value_attribute(node, "pad_value");
  tn_value *is_token = tn_lt(b, tn_count_along(b, 1, 2, tn_size(found.texts, 1)), counts);
  tn_value *tokens = tn_select(b, is_token, found.texts, pad);
  if (tn_int_attribute(node, "mark", 0)) tokens = add_marks(b, tokens, counts, pad);
  tn_append_extent(b, &shape, tn_size(tokens, 1));
  return tn_reshape(b, tokens, &shape);
}

const tn_onnx_op tn_onnx_tokenizer[] = {
    {"Tokenizer", TN_MICROSOFT, .inputs = {1, 1},
     .attributes = "mark mincharnum pad_value separators tokenexp", .import = import_tokenizer,
     .note = "Patterns are as in RegexFullMatch."},
    {0},
};
