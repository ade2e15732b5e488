// frontend/import/functions.h: a model's own functions, which are expanded at each call.
#ifndef TENON_FRONTEND_IMPORT_FUNCTIONS_H
#define TENON_FRONTEND_IMPORT_FUNCTIONS_H

#include "frontend/import/scope.h"

// A table for tn_find_function(). Refuses a function that is defined twice.
tn_map tn_index_functions(tn_arena *arena, const TnPb__Model *model);
// The function with the node's domain, name and overload, or NULL.
const TnPb__Function *tn_find_function(const tn_map *functions, const TnPb__Node *node);
tn_opsets tn_function_opsets(const TnPb__Model *model, const TnPb__Function *function);

// Copies of the function's nodes for one call: references to attributes are resolved, and inputs
// that the call leaves out are left out of them too.
TnPb__Node **tn_instantiate_function(const tn_scope *caller, const TnPb__Function *function,
                                     const TnPb__Node *call);

#endif
