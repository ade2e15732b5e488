#include "base/values/float_format.h"

#include <assert.h>

static const tn_float_format formats[TN_DTYPE_END] = {
    [TN_F16] = {10, 15, 0x8000, 0x7bff, 0x7c00, 0x7e00, true, false, false},
    [TN_BF16] = {7, 127, 0x8000, 0x7f7f, 0x7f80, 0x7fc0, true, false, false},
    [TN_F8E4M3FN] = {3, 7, 0x80, 0x7e, 0x7f, 0x7f, false, false, false},
    [TN_F8E4M3FNUZ] = {3, 8, 0x80, 0x7f, 0x80, 0x80, false, true, false},
    [TN_F8E5M2] = {2, 15, 0x80, 0x7b, 0x7c, 0x7e, true, false, false},
    [TN_F8E5M2FNUZ] = {2, 16, 0x80, 0x7f, 0x80, 0x80, false, true, false},
    // These three have no NaN; onnx.reference turns one into the zero of the opposite sign.
    [TN_F4E2M1] = {1, 1, 0x8, 0x7, 0x7, 0x8, false, false, false},
    [TN_F6E2M3] = {3, 1, 0x20, 0x1f, 0x1f, 0x20, false, false, false},
    [TN_F6E3M2] = {2, 3, 0x20, 0x1f, 0x1f, 0x20, false, false, false},
    [TN_F8E8M0] = {0, 127, 0, 0xfe, 0xff, 0xff, false, false, true},
};

const tn_float_format *tn_float_format_of(tn_dtype dtype) {
  assert(tn_dtype_is(dtype, TN_NARROW_FLOAT));
  return &formats[dtype];
}
