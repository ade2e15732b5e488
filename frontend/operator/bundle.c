// Forms, and the passage between a bundle and its tensors.
#include "frontend/operator/bundle.h"

#include "frontend/file/tensor.h"
#include "frontend/operator/sequence.h"

// ---- Forms

int tn_form_rank(const tn_form *form) {
  return __builtin_popcount(form->ranks) == 1 ? __builtin_ctz(form->ranks) : -1;
}

const char *tn_form_string(tn_builder *b, const tn_form *form) {
  static const char *const kinds[] = {"tensor of", "sequence of", "map from",
                                      "sequence of maps from"};
  const char *keys = form->key_dtype ? tn_dtype_long_name(form->key_dtype) : "";
  return tn_arena_format(b->graph->arena, "%s %s %s%s%s", form->is_optional ? "an optional" : "a",
                         kinds[form->kind], keys, *keys ? " to " : "",
                         tn_dtype_long_name(form->dtype));
}

tn_form tn_declared_form(tn_builder *b, const TnPb__Type *type) {
  tn_form form = {.kind = TN_KIND_TENSOR};
  if (type && type->optional_type) {
    form.is_optional = true;
    type = type->optional_type->elem_type;
  }
  if (type && type->sequence_type) {
    form.kind = TN_KIND_SEQUENCE;
    type = type->sequence_type->elem_type;
  }
  if (type && type->map_type) {
    form.kind = form.kind == TN_KIND_SEQUENCE ? TN_KIND_MAPS : TN_KIND_MAP;
    form.key_dtype = tn_decode_dtype(b->graph->diag, type->map_type->key_type);
    type = type->map_type->value_type;
  }
  if (!type) tn_refuse(b, "it has no type");
  if (type->sparse_tensor_type) tn_unsupported(b, "sparse tensors are supported only as weights");
  if (!type->tensor_type) tn_unsupported(b, "containers that nest this way are not supported");
  form.dtype = tn_decode_dtype(b->graph->diag, type->tensor_type->elem_type);
  const TnPb__Shape *shape = type->tensor_type->shape;
  if (!form.key_dtype)
    form.ranks = shape && shape->n_dim <= TN_MAX_RANK ? 1U << shape->n_dim : TN_ANY_RANK;
  return form;
}

bool tn_form_join(tn_builder *b, tn_form *form, const tn_form *other, int symbol_count) {
  if (form->kind != other->kind || form->dtype != other->dtype ||
      form->key_dtype != other->key_dtype)
    tn_refuse(b, "a value cannot be both %s and %s", tn_form_string(b, form),
              tn_form_string(b, other));
  const tn_form old = *form;
  form->is_optional |= other->is_optional;
  form->ranks |= other->ranks;
  form->is_shifted |= other->is_shifted;
  bool changed = form->is_optional != old.is_optional || form->ranks != old.ranks ||
                 form->is_shifted != old.is_shifted;
  for (int axis = 0; axis < TN_MAX_RANK; axis++) {
    const tn_dim *extent = (old.ranks ? &old : other)->extents[axis];
    const tn_dim *other_extent = other->ranks ? other->extents[axis] : extent;
    bool shared = extent && other_extent && axis < tn_form_rank(form) &&
                  extent->last_symbol < symbol_count && other_extent->last_symbol < symbol_count &&
                  tn_dim_equal(extent, other_extent) == TN_YES;
    form->extents[axis] = shared ? extent : NULL;
    changed |= form->extents[axis] != old.extents[axis];
  }
  return changed;
}

// ---- Tensors, maps and optionals

const tn_bundle *tn_tensor_bundle(tn_builder *b, tn_value *tensor) {
  tn_form form = {.dtype = tensor->type.dtype, .ranks = 1U << tensor->type.rank};
  return tn_new_bundle(b, &(tn_bundle){.form = form, .data = tensor});
}

const tn_bundle *tn_map_bundle(tn_builder *b, tn_value *keys, tn_value *values) {
  tn_require_size(b, values, values->type.rank - 1, tn_size(keys, 0), "a map's values");
  tn_form form = {.kind = values->type.rank == 1 ? TN_KIND_MAP : TN_KIND_MAPS,
                  .dtype = values->type.dtype,
                  .key_dtype = keys->type.dtype};
  return tn_new_bundle(b, &(tn_bundle){.form = form, .data = values, .index = keys});
}

const tn_bundle *tn_optional_of(tn_builder *b, const tn_bundle *value) {
  if (value->form.is_optional) return value;
  tn_bundle optional = *value;
  optional.form.is_optional = true;
  optional.presence = tn_scalar_int(b, TN_BOOL, true);
  return tn_new_bundle(b, &optional);
}

// Has no elements, or at rank 0 a zero.
static tn_value *placeholder(tn_builder *b, tn_dtype dtype, int rank) {
  tn_tensor tensor = {.dtype = dtype, .rank = rank, .data = TN_NEW(b->graph->arena, int64_t)};
  return tn_constant(b, &tensor);
}

const tn_bundle *tn_empty_optional(tn_builder *b, const tn_form *form) {
  tn_bundle none = {
      .form = {form->kind, true, form->dtype, form->key_dtype},
      .presence = tn_scalar_int(b, TN_BOOL, false),
      .data = placeholder(b, form->dtype, form->kind == TN_KIND_MAPS ? 2 : 1),
  };
  if (form->key_dtype) none.index = placeholder(b, form->key_dtype, 1);
  if (form->kind == TN_KIND_SEQUENCE) none.index = tn_sequence_of(b, form->dtype, NULL, 0)->index;
  if (form->kind == TN_KIND_TENSOR && tn_form_rank(form) >= 0)
    none.data = placeholder(b, form->dtype, tn_form_rank(form));
  return tn_new_bundle(b, &none);
}

const tn_bundle *tn_optional_value(tn_builder *b, const tn_bundle *bundle) {
  if (!bundle->form.is_optional) return bundle;
  // Even a flag that is known is bound: a branch that reads an empty optional need never run.
  const tn_dim *present = tn_bind(b, bundle->presence, "present", (tn_range){0, 1});
  tn_require(b, tn_dim_eq(present, tn_extent(b, 1)), "the optional is empty");
  if (bundle->form.kind == TN_KIND_TENSOR) {
    for (int axis = 0; axis < tn_form_rank(&bundle->form); axis++)
      if (bundle->form.extents[axis])
        tn_require_size(b, bundle->data, axis, bundle->form.extents[axis], "the optional");
    return tn_tensor_bundle(b, bundle->data);
  }
  tn_bundle value = *bundle;
  value.form.is_optional = false;
  value.presence = NULL;
  return tn_new_bundle(b, &value);
}

// ---- To tensors and back

int tn_form_part_count(const tn_form *form) {
  return form->is_optional + (form->kind == TN_KIND_TENSOR ? 1 : 2);
}

static void add_part(tn_parts *parts, tn_role role, tn_value *value) {
  parts->roles[parts->count] = role;
  parts->items[parts->count++] = value;
}

tn_parts tn_bundle_flatten(tn_builder *b, const tn_bundle *bundle, const tn_form *form) {
  tn_parts parts = {0};
  if (form->is_optional) add_part(&parts, TN_ROLE_PRESENCE, tn_optional_of(b, bundle)->presence);
  if (form->kind == TN_KIND_TENSOR) {
    int rank = form->ranks ? __builtin_ctz(form->ranks) : 1;
    add_part(&parts, TN_ROLE_TENSOR,
             bundle->form.ranks ? bundle->data : placeholder(b, form->dtype, rank));
  } else if (form->kind == TN_KIND_SEQUENCE) {
    add_part(&parts, TN_ROLE_DATA, bundle->data);
    add_part(&parts, TN_ROLE_TABLE, bundle->index);
  } else {
    add_part(&parts, TN_ROLE_KEYS, bundle->index);
    add_part(&parts, TN_ROLE_VALUES, bundle->data);
  }
  return parts;
}

const tn_bundle *tn_bundle_rebuild(tn_builder *b, const tn_form *form, tn_value *const *parts) {
  if (form->kind == TN_KIND_TENSOR && !form->is_optional) return tn_tensor_bundle(b, parts[0]);
  tn_bundle bundle = {.form = *form};
  if (form->is_optional) bundle.presence = *parts++;
  if (form->key_dtype) bundle.index = *parts++;
  bundle.data = *parts++;
  if (form->kind == TN_KIND_SEQUENCE) {
    // A loop may have taken the table's width for an extent that changes.
    tn_require_size(b, *parts, 1, tn_extent(b, TN_ROW_WIDTH), "a sequence's table");
    bundle.index = *parts;
  }
  return tn_new_bundle(b, &bundle);
}
