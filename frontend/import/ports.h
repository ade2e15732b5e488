// frontend/import/ports.h: bundles at a model's edge, where each of their parts is a port.
#ifndef TENON_FRONTEND_IMPORT_PORTS_H
#define TENON_FRONTEND_IMPORT_PORTS_H

#include "frontend/operator/bundle.h"

// Adds the parameters and ports of an input that is a sequence, a map or an optional.
const tn_bundle *tn_declare_container(tn_builder *b, const TnPb__ValueInfo *input);
// Adds the results and ports of an output. It is an optional if it is declared as one.
void tn_yield_output(tn_builder *b, const TnPb__ValueInfo *output, const tn_bundle *value);

#endif
