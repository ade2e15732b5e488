#include "ort/values/type_info.h"

#include "ort/values/value.h"

enum { USUAL_RANK = 6 };

// Hosts ask for one after every run, so as a rule it takes a single allocation.
struct OrtTensorTypeAndShapeInfo {
  ONNXTensorElementDataType dtype;
  bool has_shape;
  size_t rank;
  int64_t *shape;  // -1 for a symbolic dimension.
  char **names;    // NULL, or one for each axis, which may be NULL.
  int64_t usual_shape[USUAL_RANK];
};

struct OrtTypeInfo {
  ONNXType kind;
  OrtTensorTypeAndShapeInfo tensor;
  ONNXTensorElementDataType key_dtype;
  OrtTypeInfo *inner;  // Of an optional, a sequence's elements or a map's values.
};

// ---- Tensors

static void clear_shape(OrtTensorTypeAndShapeInfo *info) {
  for (size_t axis = 0; info->names && axis < info->rank; axis++) free(info->names[axis]);
  free((void *)info->names);
  if (info->shape != info->usual_shape) free(info->shape);
  *info = (OrtTensorTypeAndShapeInfo){.dtype = info->dtype};
}

// With a NULL `shape`, every dimension is symbolic.
OrtStatus *tn_ort_SetDimensions(OrtTensorTypeAndShapeInfo *info, const int64_t *shape,
                                size_t rank) {
  clear_shape(info);
  info->shape = rank > USUAL_RANK ? calloc(rank, sizeof *shape) : info->usual_shape;
  if (!info->shape) return tn_ort_no_memory();
  for (size_t axis = 0; axis < rank; axis++) info->shape[axis] = shape ? shape[axis] : -1;
  info->rank = rank;
  info->has_shape = true;
  return NULL;
}

static OrtStatus *name_axis(OrtTensorTypeAndShapeInfo *info, size_t axis, const char *name) {
  if (!info->names) info->names = (char **)calloc(info->rank, sizeof *info->names);
  if (!info->names) return tn_ort_no_memory();
  free(info->names[axis]);
  info->names[axis] = name ? strdup(name) : NULL;
  return info->names[axis] || !name ? NULL : tn_ort_no_memory();
}

OrtStatus *tn_ort_SetSymbolicDimensions(OrtTensorTypeAndShapeInfo *info, const char **names,
                                        size_t count) {
  if (!info->has_shape) TN_ORT_CHECK(tn_ort_SetDimensions(info, NULL, count));
  for (size_t axis = 0; axis < count && axis < info->rank; axis++)
    TN_ORT_CHECK(name_axis(info, axis, names[axis]));
  return NULL;
}

OrtStatus *tn_ort_SetTensorElementType(OrtTensorTypeAndShapeInfo *info,
                                       ONNXTensorElementDataType dtype) {
  info->dtype = dtype;
  return NULL;
}

OrtStatus *tn_ort_CreateTensorTypeAndShapeInfo(OrtTensorTypeAndShapeInfo **out) {
  TN_ORT_NEW(*out);
  return NULL;
}

void tn_ort_ReleaseTensorTypeAndShapeInfo(OrtTensorTypeAndShapeInfo *info) {
  if (info) clear_shape(info);
  free(info);
}

OrtStatus *tn_ort_GetTensorTypeAndShape(const OrtValue *value, OrtTensorTypeAndShapeInfo **out) {
  TN_ORT_CHECK(tn_ort_require_tensor(value));
  OrtTensorTypeAndShapeInfo *info;
  TN_ORT_NEW(info);
  info->dtype = value->dtype;
  OrtStatus *status = tn_ort_SetDimensions(info, value->shape, value->rank);
  if (status) free(info);
  *out = status ? NULL : info;
  return status;
}

OrtStatus *tn_ort_GetTensorElementType(const OrtTensorTypeAndShapeInfo *info,
                                       ONNXTensorElementDataType *out) {
  *out = info->dtype;
  return NULL;
}

bool tn_ort_TensorTypeAndShape_HasShape(const OrtTensorTypeAndShapeInfo *info) {
  return info->has_shape;
}

OrtStatus *tn_ort_GetDimensionsCount(const OrtTensorTypeAndShapeInfo *info, size_t *out) {
  *out = info->rank;
  return NULL;
}

OrtStatus *tn_ort_GetDimensions(const OrtTensorTypeAndShapeInfo *info, int64_t *shape,
                                size_t room) {
  for (size_t axis = 0; axis < room && axis < info->rank; axis++) shape[axis] = info->shape[axis];
  return NULL;
}

OrtStatus *tn_ort_GetSymbolicDimensions(const OrtTensorTypeAndShapeInfo *info, const char **names,
                                        size_t room) {
  for (size_t axis = 0; axis < room && axis < info->rank; axis++)
    names[axis] = info->names && info->names[axis] ? info->names[axis] : "";
  return NULL;
}

OrtStatus *tn_ort_GetTensorShapeElementCount(const OrtTensorTypeAndShapeInfo *info, size_t *out) {
  *out = 1;
  for (size_t axis = 0; axis < info->rank && *out != SIZE_MAX; axis++)
    *out = info->shape[axis] < 0 ? SIZE_MAX : *out * (size_t)info->shape[axis];
  return NULL;
}

// ---- Making any type

void tn_ort_ReleaseTypeInfo(OrtTypeInfo *type) {
  if (!type) return;
  tn_ort_ReleaseTypeInfo(type->inner);
  clear_shape(&type->tensor);
  free(type);
}

static OrtStatus *settle(OrtStatus *status, OrtTypeInfo **type) {
  if (!status) return NULL;
  tn_ort_ReleaseTypeInfo(*type);
  *type = NULL;
  return status;
}

// Makes a type at `*end`, and points that at its inner type.
static OrtStatus *open_type(OrtTypeInfo ***end, ONNXType kind,
                            ONNXTensorElementDataType key_dtype) {
  TN_ORT_NEW(**end);
  (**end)->kind = kind;
  (**end)->key_dtype = key_dtype;
  *end = &(**end)->inner;
  return NULL;
}

// Leaves it without a shape.
static OrtStatus *close_type(OrtTypeInfo **end, ONNXTensorElementDataType dtype) {
  TN_ORT_CHECK(open_type(&(OrtTypeInfo **){end}, ONNX_TYPE_TENSOR, 0));
  (*end)->tensor.dtype = dtype;
  return NULL;
}

static OrtStatus *copy_into(OrtTypeInfo **end, const OrtTypeInfo *type) {
  for (; type->inner; type = type->inner)
    TN_ORT_CHECK(open_type(&end, type->kind, type->key_dtype));
  const OrtTensorTypeAndShapeInfo *from = &type->tensor;
  TN_ORT_CHECK(close_type(end, from->dtype));
  if (from->has_shape) TN_ORT_CHECK(tn_ort_SetDimensions(&(*end)->tensor, from->shape, from->rank));
  if (!from->names) return NULL;
  return tn_ort_SetSymbolicDimensions(&(*end)->tensor, (const char **)from->names, from->rank);
}

OrtStatus *tn_ort_copy_type(const OrtTypeInfo *type, OrtTypeInfo **out) {
  return settle(copy_into(out, type), out);
}

static OrtStatus *describe_value(OrtTypeInfo **end, const OrtValue *value) {
  const OrtValue *map = value;
  if (value->kind == ONNX_TYPE_SEQUENCE) {
    TN_ORT_CHECK(open_type(&end, ONNX_TYPE_SEQUENCE, 0));
    if (value->length) map = value->elements[0];
  }
  if (map->kind == ONNX_TYPE_MAP)
    TN_ORT_CHECK(open_type(&end, ONNX_TYPE_MAP, map->length ? map->elements[0]->dtype : 0));
  TN_ORT_CHECK(close_type(end, value->dtype));
  if (value->kind != ONNX_TYPE_TENSOR || value->is_absent) return NULL;
  return tn_ort_SetDimensions(&(*end)->tensor, value->shape, value->rank);
}

OrtStatus *tn_ort_GetTypeInfo(const OrtValue *value, OrtTypeInfo **out) {
  TN_ORT_REQUIRE(value, "the value is NULL");
  return settle(describe_value(out, value), out);
}

// ---- Ports. Tenon's sizes count first, and the file's names.

// A formula, or the number of an axis that has no name, would mean nothing to the host.
static const char *plain_name(const char *name) {
  return name && !strpbrk(name, " .*(") ? name : NULL;
}

static OrtStatus *shape_port(OrtTensorTypeAndShapeInfo *info, const tenon_port *port,
                             const tn_declared_port *declared, bool is_input) {
  int rank = tenon_port_is_optional(port) ? -1 : tenon_port_rank(port);
  bool is_stated = declared && declared->has_shape;
  if (!is_stated && (rank < 0 || (declared && is_input))) return NULL;
  bool is_inferred = rank >= 0;
  if (!is_inferred) rank = declared->axes.count;
  TN_ORT_CHECK(tn_ort_SetDimensions(info, NULL, (size_t)rank));
  for (int k = 0; k < rank; k++) {
    tn_declared_axis axis = {"", .size = -1};
    if (is_stated && declared->axes.count == rank) axis = declared->axes.items[k];
    info->shape[k] =
        is_inferred && tenon_port_extent(port, k) >= 0 ? tenon_port_extent(port, k) : axis.size;
    const char *name = *axis.name ? axis.name : plain_name(tenon_port_extent_name(port, k));
    if (info->shape[k] < 0) TN_ORT_CHECK(name_axis(info, (size_t)k, name));
  }
  return NULL;
}

static OrtStatus *describe_port(OrtTypeInfo **end, const tenon_port *port,
                                const tn_declared_port *declared, bool is_input) {
  tenon_dtype key_dtype = tenon_port_key_dtype(port);
  if (tenon_port_is_optional(port)) TN_ORT_CHECK(open_type(&end, ONNX_TYPE_OPTIONAL, 0));
  if (tenon_port_kind(port) == TENON_SEQUENCE) TN_ORT_CHECK(open_type(&end, ONNX_TYPE_SEQUENCE, 0));
  if (key_dtype) TN_ORT_CHECK(open_type(&end, ONNX_TYPE_MAP, key_dtype));
  TN_ORT_CHECK(close_type(end, tenon_port_dtype(port)));
  return shape_port(&(*end)->tensor, port, declared, is_input);
}

OrtStatus *tn_ort_describe_port(const tenon_port *port, const tn_declared_port *declared,
                                bool is_input, OrtTypeInfo **out) {
  return settle(describe_port(out, port, declared, is_input), out);
}

// ---- Asking any type. A cast to the wrong kind gives NULL, and no failure.

OrtStatus *tn_ort_GetOnnxTypeFromTypeInfo(const OrtTypeInfo *type, ONNXType *out) {
  *out = type->kind;
  return NULL;
}

OrtStatus *tn_ort_GetDenotationFromTypeInfo(const OrtTypeInfo *type, const char **const text,
                                            size_t *length) {
  (void)type;
  *text = "";
  *length = 0;
  return NULL;
}

OrtStatus *tn_ort_CastTypeInfoToTensorInfo(const OrtTypeInfo *type,
                                           const OrtTensorTypeAndShapeInfo **out) {
  *out = type->kind == ONNX_TYPE_TENSOR ? &type->tensor : NULL;
  return NULL;
}

OrtStatus *tn_ort_CastTypeInfoToMapTypeInfo(const OrtTypeInfo *type, const OrtMapTypeInfo **out) {
  *out = type->kind == ONNX_TYPE_MAP ? type : NULL;
  return NULL;
}

OrtStatus *tn_ort_CastTypeInfoToSequenceTypeInfo(const OrtTypeInfo *type,
                                                 const OrtSequenceTypeInfo **out) {
  *out = type->kind == ONNX_TYPE_SEQUENCE ? type : NULL;
  return NULL;
}

OrtStatus *tn_ort_CastTypeInfoToOptionalTypeInfo(const OrtTypeInfo *type,
                                                 const OrtOptionalTypeInfo **out) {
  *out = type->kind == ONNX_TYPE_OPTIONAL ? type : NULL;
  return NULL;
}

OrtStatus *tn_ort_GetMapKeyType(const OrtMapTypeInfo *type, ONNXTensorElementDataType *out) {
  *out = type->key_dtype;
  return NULL;
}

OrtStatus *tn_ort_GetMapValueType(const OrtMapTypeInfo *type, OrtTypeInfo **out) {
  return tn_ort_copy_type(type->inner, out);
}

OrtStatus *tn_ort_GetSequenceElementType(const OrtSequenceTypeInfo *type, OrtTypeInfo **out) {
  return tn_ort_copy_type(type->inner, out);
}

OrtStatus *tn_ort_GetOptionalContainedTypeInfo(const OrtOptionalTypeInfo *type, OrtTypeInfo **out) {
  return tn_ort_copy_type(type->inner, out);
}
