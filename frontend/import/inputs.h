// frontend/import/inputs.h: a model's inputs as the parameters of its graph.
#ifndef TENON_FRONTEND_IMPORT_INPUTS_H
#define TENON_FRONTEND_IMPORT_INPUTS_H

#include "frontend/import/scope.h"

// Defines them in the model's outermost scope. Returns the axes that were untied from their names,
// as far as it would be a gain if they could differ.
tn_namesakes tn_declare_inputs(tn_scope *scope, const TnPb__Graph *proto);

#endif
