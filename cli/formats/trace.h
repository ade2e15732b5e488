// cli/formats/trace.h: calls of a model in the Trace Event format, which Perfetto and Chrome open.
#ifndef TENON_CLI_FORMATS_TRACE_H
#define TENON_CLI_FORMATS_TRACE_H

#include "cli/session.h"

// Makes a few calls, and at most `runs`, of a session whose inputs are bound. Raises.
void tn_write_trace(const tn_session *session, int runs, const char *path);

#endif
