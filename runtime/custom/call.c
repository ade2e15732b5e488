// runtime/custom/call.c: calling a C function whose signature is known only at run time.
//
// Preparing the signature for each call costs tens of nanoseconds, and leaves nothing to keep.
// libffi reads each argument from the start of its word, which is right on little-endian CPUs.
#include <ffi.h>
#include <string.h>

#include "base/c_call.h"
#include "base/values/dtype.h"
#include "runtime/vm/functions.h"

// NULL where C has no such number.
static ffi_type *number_type(int64_t type) {
  switch (type) {
    case TN_F32: return &ffi_type_float;
    case TN_F64: return &ffi_type_double;
    case TN_I8: return &ffi_type_sint8;
    case TN_I16: return &ffi_type_sint16;
    case TN_I32: return &ffi_type_sint32;
    case TN_I64: return &ffi_type_sint64;
    case TN_BOOL:
    case TN_U8: return &ffi_type_uint8;
    case TN_U16: return &ffi_type_uint16;
    case TN_U32: return &ffi_type_uint32;
    case TN_U64: return &ffi_type_uint64;
    default: return NULL;
  }
}

static ffi_type *returned_type(int64_t type) {
  if (type == TN_C_VOID) return &ffi_type_void;
  return type == TN_C_STATUS ? &ffi_type_sint : number_type(type);
}

static bool prepare(ffi_cif *signature, ffi_type **types, void **values, const int64_t *words,
                    int count) {
  if (count < TN_C_FIRST_ARGUMENT || count > TN_MAX_C_WORDS || count % 2) return false;
  unsigned arity = 0;
  for (int at = TN_C_FIRST_ARGUMENT; at < count; at += 2, arity++) {
    types[arity] = words[at] == TN_C_POINTER ? &ffi_type_pointer : number_type(words[at]);
    values[arity] = (void *)&words[at + 1];
    if (!types[arity]) return false;
  }
  ffi_type *returned = returned_type(words[TN_C_RETURNED_TYPE]);
  return returned && ffi_prep_cif(signature, FFI_DEFAULT_ABI, arity, returned, types) == FFI_OK;
}

tenon_status tn_call_function(const tn_function *function, const int64_t *words, int count,
                              tenon_error *error) {
  ffi_cif signature;
  ffi_type *types[TN_MAX_C_ARGUMENTS];
  void *values[TN_MAX_C_ARGUMENTS];
  if (!prepare(&signature, types, values, words, count))
    return TN_FAIL_DAMAGED(error, "a function's arguments are malformed");

  ffi_sarg returned = 0;
  ffi_call(&signature, function->address, &returned, values);
  int64_t type = words[TN_C_RETURNED_TYPE];
  if (type == TN_C_STATUS && (int)returned != 0)
    return TN_FAIL(error, TENON_INVALID_ARGUMENT, "%s returned %d", function->name, (int)returned);
  if (type != TN_C_STATUS && type != TN_C_VOID)
    memcpy((void *)(intptr_t)words[TN_C_RETURNED_ADDRESS], &returned, signature.rtype->size);
  return TENON_OK;
}
