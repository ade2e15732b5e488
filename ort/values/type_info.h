// ort/values/type_info.h: the types of values, and of a model's inputs and outputs.
#ifndef TENON_ORT_VALUES_TYPE_INFO_H
#define TENON_ORT_VALUES_TYPE_INFO_H

#include "opener/outline.h"
#include "ort/api.h"

// `declared` is NULL where the model came compiled.
OrtStatus *tn_ort_describe_port(const tenon_port *port, const tn_declared_port *declared,
                                bool is_input, OrtTypeInfo **out);
OrtStatus *tn_ort_copy_type(const OrtTypeInfo *type, OrtTypeInfo **out);

#endif
