// runtime/caches/lending.h: KV caches for callers that pass each present back as the next past.
//
// That is how ONNX Runtime is called. Its callers own what a run returns: they may keep it, change
// it, and feed it any number of times from any thread. So a present is *lent* as a view that
// behaves like a copy, and the cache behind it waits outside any context:
//
//   cache, in panels ── the new positions ──▶ mirror, in ONNX's order ──▶ a view for each present
//
// A past is known by its address. If it is such a view, nobody has written to it, and the cache
// still has those positions, the run takes that cache and appends to it. Any other past is copied
// in, as without a lender.
#ifndef TENON_RUNTIME_CACHES_LENDING_H
#define TENON_RUNTIME_CACHES_LENDING_H

#include "base/values/dtype.h"
#include "runtime/tenon.h"

typedef struct tn_lender tn_lender;

// A present, with the shape of its output.
typedef struct tn_lent_present {
  char *data;
  size_t span;                   // The bytes from there to the end of its last element.
  int64_t strides[TN_MAX_RANK];  // In elements, as tenon_bind() takes them. It need not be dense.
} tn_lent_present;

// For all the contexts of one model, which have its allocator. NULL without the memory.
tn_lender *tn_lender_create(const tenon_model *model);
// After those contexts, and before the model. What it has lent stays valid. Accepts NULL.
void tn_lender_destroy(tn_lender *lender);
// Before the context's first run. Nothing then lasts in it from run to run.
void tn_use_lender(tenon_context *context, tn_lender *lender);

// The name of the first past that is not bound, which a run would take as empty; else NULL.
const char *tn_unbound_past(const tenon_context *context);
// As tenon_run(), and sets an entry of `lent` for each of the model's outputs. One that is not NULL
// is the caller's to give back, and the output's data can be read only until then.
tenon_status tn_run_and_lend(tenon_context *context, tn_lent_present **lent, tenon_error *error);
// Writes it densely, with whatever has been written to it since.
void tn_copy_lent_present(const tn_lent_present *present, void *to);
// From any thread, once nothing points into it. Accepts NULL.
void tn_give_back(tn_lent_present *present);

#endif
