// frontend/ops/elementwise/casts.h: conversion as ONNX means it, for operators that end in a cast.
#ifndef TENON_FRONTEND_OPS_ELEMENTWISE_CASTS_H
#define TENON_FRONTEND_OPS_ELEMENTWISE_CASTS_H

#include "frontend/operator.h"

// Casts x under the node's `saturate` and `round_mode` attributes.
tn_value *tn_convert(tn_builder *b, const tn_onnx_node *node, tn_value *x, tn_dtype dtype);

#endif
