// check/report/finding.h: a folder that can be sent to a tool's makers as it is.
#ifndef TENON_CHECK_REPORT_FINDING_H
#define TENON_CHECK_REPORT_FINDING_H

#include "check/examination.h"

// The files that it may write or remove, beside those of a test folder. Ends in NULL.
extern const char *const tn_finding_files[];

// `e` has examined the model that `folder` holds, and has its blame. `notes` are the tool's.
void tn_write_finding(tn_examination *e, const char *folder, const char *notes);

#endif
