// frontend/import/settings.h: what --shape and --const make of a model's inputs.
#ifndef TENON_FRONTEND_IMPORT_SETTINGS_H
#define TENON_FRONTEND_IMPORT_SETTINGS_H

#include "frontend/import.h"
#include "frontend/operator.h"

// Refuses a setting or an example for an input that the graph lacks.
void tn_check_setting_names(tn_builder *b, const tn_import_options *options,
                            const TnPb__Graph *graph);
// NULL where the input has none.
const tn_input_setting *tn_find_setting(const tn_import_options *options, const char *input);

// The shape that the model would have declared. A rank that it does declare must stay.
const TnPb__Shape *tn_restated_shape(tn_builder *b, const tn_input_setting *setting,
                                     const TnPb__TensorType *declared);
// Refuses a value that the input would not have taken.
tn_value *tn_constant_input(tn_builder *b, const tn_input_setting *setting,
                            const TnPb__TensorType *declared);

#endif
