#include "ir/graph/op.h"

#include <math.h>

#include "base/values/element.h"

const tn_op_info tn_ops[TN_OP_COUNT] = {
    [TN_OP_NONE] = {.name = "none"},
#define TN_OP(id, ...) [TN_OP_##id] = {__VA_ARGS__},
#include "ir/graph/ops.def"
#undef TN_OP
};

const tn_attribute_info tn_attribute_fields[TN_FIELD_COUNT] = {
#define TN_ATTRIBUTE(id, field, text, type, kind) \
  {text, kind, offsetof(tn_attributes, field), sizeof(type)},
#include "ir/graph/attributes.def"
#undef TN_ATTRIBUTE
};

void tn_op_identity(tn_op combine, tn_dtype dtype, void *element) {
  double identity = combine == TN_OP_MUL;
  if (combine == TN_OP_MIN) identity = INFINITY;  // Saturates in an integer.
  if (combine == TN_OP_MAX) identity = dtype == TN_BOOL ? 0 : -INFINITY;
  tn_element_set_double(dtype, element, 0, identity);
}
