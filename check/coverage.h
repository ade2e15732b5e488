// check/coverage.h: saying what a verdict rests on.
#ifndef TENON_CHECK_COVERAGE_H
#define TENON_CHECK_COVERAGE_H

#include "check/examination.h"

// Fills in the report's `covered` and `uncovered`, once its rows are judged.
void tn_describe_coverage(tn_examination *e);

#endif
