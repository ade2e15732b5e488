// check/cases/test_folder.h: a model's inputs or outputs as the .pb files of an ONNX test folder.
#ifndef TENON_CHECK_CASES_TEST_FOLDER_H
#define TENON_CHECK_CASES_TEST_FOLDER_H

#include "check/oracle/reference.h"
#include "frontend/edit/draft.h"

// Makes FOLDER/test_data_set_NUMBER, with a file for each input. Returns that path.
const char *tn_write_inputs(tn_arena *arena, const char *folder, int number,
                            const tn_problem *problem);
// The model unless it is NULL, one data set, and the reference's outputs if it has any.
void tn_write_test_folder(tn_arena *arena, const char *folder, const tn_draft *model,
                          const tn_problem *problem);
// From output_K.pb, for the outputs that are tensors; NULL if a file is missing.
tn_trace *tn_read_outputs(tn_arena *arena, const char *folder, const tn_graph *graph);

#endif
