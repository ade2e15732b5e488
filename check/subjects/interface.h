// check/subjects/interface.h: whether another model can stand in for this one at all.
#ifndef TENON_CHECK_SUBJECTS_INTERFACE_H
#define TENON_CHECK_SUBJECTS_INTERFACE_H

#include "check/examination.h"

// The first change to the ports that would break a caller of `graph`, or NULL.
const char *tn_interface_change(tn_arena *arena, const tn_graph *graph, const tn_graph *other);

// Whether the model at `path`, which Tenon has called unsupported, is in truth not valid: it names
// an operator of ONNX's own domain that its opset does not have.
bool tn_has_unknown_operator(const tn_examination *e, const char *path);

#endif
