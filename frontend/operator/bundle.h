// frontend/operator/bundle.h: ONNX's values, as bundles of tensors.
//
// Sequences, optionals and maps exist only in the importer: each is a few plain tensors, laid out
// as base/values/role.h says, and a form that says what is known of it when compiling. To take a
// value through a branch or a loop, join the forms of all that it may be, flatten it to that form
// on one side, and rebuild it on the other. A plain tensor is a bundle of one part.
#ifndef TENON_FRONTEND_OPERATOR_BUNDLE_H
#define TENON_FRONTEND_OPERATOR_BUNDLE_H

#include "base/values/role.h"
#include "frontend/operator.h"

enum { TN_ANY_RANK = (1 << (TN_MAX_RANK + 1)) - 1 };

typedef struct tn_form {
  tn_kind kind;
  bool is_optional;
  tn_dtype dtype;      // Of the tensor, the sequence's elements or the map's values.
  tn_dtype key_dtype;  // Of a map.
  // Bit r says that the tensor, or an element of the sequence, may have rank r. An empty sequence
  // and an empty optional have no bit. A model's declaration may be wrong, so reading checks it.
  unsigned ranks;
  // Where there is one rank: what all elements share, or NULL. Of a plain tensor, all NULL.
  const tn_dim *extents[TN_MAX_RANK];
  // The offsets in a sequence's table count from its first row's, which need not be 0. So a new
  // first element leaves the other rows alone.
  bool is_shifted;
} tn_form;

// Never changed once it is made.
typedef struct tn_bundle {
  tn_form form;
  tn_value *presence;  // Of an optional, else NULL.
  tn_value *data;      // The tensor, a sequence's data or a map's values.
  tn_value *index;     // A sequence's table or a map's keys, else NULL.
  // While a sequence's elements are known one by one, reading them leaves its parts unused.
  bool is_listed;
  tn_value_list elements;
} tn_bundle;

// ---- A node's inputs and outputs

const tn_bundle *tn_bundle_input(tn_onnx_node *node, int k);
// Requires that kind. Of an optional, it is the value, which must be there.
const tn_bundle *tn_input_of_kind(tn_onnx_node *node, int k, tn_kind kind);
void tn_set_bundle_output(tn_onnx_node *node, int k, const tn_bundle *bundle);

// ---- Making bundles; frontend/operator/sequence.h has more

static inline const tn_bundle *tn_new_bundle(tn_builder *b, const tn_bundle *fields) {
  return tn_arena_copy(b->graph->arena, fields, sizeof *fields);
}
const tn_bundle *tn_tensor_bundle(tn_builder *b, tn_value *tensor);
// keys[count] with values[count] is a map, and with values[length, count] a sequence of maps.
const tn_bundle *tn_map_bundle(tn_builder *b, tn_value *keys, tn_value *values);
const tn_bundle *tn_optional_of(tn_builder *b, const tn_bundle *value);
const tn_bundle *tn_empty_optional(tn_builder *b, const tn_form *form);
// What an optional holds, which is required to be there. Any other bundle is its own value.
const tn_bundle *tn_optional_value(tn_builder *b, const tn_bundle *bundle);

// ---- Forms

static inline bool tn_is_tensor(const tn_bundle *bundle) {
  return bundle->form.kind == TN_KIND_TENSOR && !bundle->form.is_optional;
}
// The one rank that the form allows, else -1.
int tn_form_rank(const tn_form *form);
const char *tn_form_string(tn_builder *b, const tn_form *form);  // "a sequence of float32"
// The form of a declared type. No extent is taken from it.
tn_form tn_declared_form(tn_builder *b, const TnPb__Type *type);

// Widens `form` to cover `other` too, and returns whether that changed it: a loop's body is
// imported again until it does not. Refuses different kinds or element types, but not tensors of
// different ranks. `symbol_count` is tn_dims_symbols().count from before the branches or the body
// were opened; extents over newer symbols are forgotten.
bool tn_form_join(tn_builder *b, tn_form *form, const tn_form *other, int symbol_count);

// ---- To tensors and back

typedef struct tn_parts {
  int count;
  tn_value *items[TN_MAX_PARTS];
  tn_role roles[TN_MAX_PARTS];
} tn_parts;

int tn_form_part_count(const tn_form *form);
// Bundles that are flattened to one form have parts of the same element types and ranks, unless
// they are tensors of different ranks. `form` is the bundle's own, or has been joined with it.
tn_parts tn_bundle_flatten(tn_builder *b, const tn_bundle *bundle, const tn_form *form);
// Takes tn_form_part_count() of `parts`.
const tn_bundle *tn_bundle_rebuild(tn_builder *b, const tn_form *form, tn_value *const *parts);

#endif
