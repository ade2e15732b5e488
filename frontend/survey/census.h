// frontend/survey/census.h: how many nodes a model has, and which of its operators Tenon lacks.
#ifndef TENON_FRONTEND_SURVEY_CENSUS_H
#define TENON_FRONTEND_SURVEY_CENSUS_H

#include "frontend/custom/node.h"
#include "frontend/survey/survey.h"

// Counts the nodes, those in subgraphs and in functions included, and lists the operators that have
// no row, declaration or function. Refuses recursion, and functions that expand too far.
tn_census tn_take_census(const TnPb__Model *model, const tn_map *functions,
                         const tn_declarations *declarations);
// Likewise, and raises TN_UNSUPPORTED with all that are missing. Returns the expanded count.
int64_t tn_check_operators(const TnPb__Model *model, const tn_map *functions,
                           const tn_declarations *declarations);

#endif
