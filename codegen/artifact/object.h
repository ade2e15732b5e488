// codegen/artifact/object.h: an artifact as an ELF object to link into a program, and its C header.
//
// The object defines NAME_artifact, which is a whole .tenon file in an executable section, and
// NAME_artifact_size. The header's functions are inline, and only call the runtime's.
#ifndef TENON_CODEGEN_OBJECT_H
#define TENON_CODEGEN_OBJECT_H

#include "codegen/artifact/artifact.h"

// By this first line a header is known to be the compiler's, and safe to replace.
#define TN_HEADER_BANNER "// Written by `tenon compile --emit obj`. Do not edit.\n"

// Raises TN_INVALID unless `name` can start the header's identifiers.
void tn_check_object_name(const char *name, tn_diag *diag);

// The artifact's targets must be of one architecture. Saves as tn_artifact_save() does.
void tn_object_save(const tn_artifact *artifact, const char *name, const char *path);

// `artifact` was compiled from `graph`. The text lives in its arena.
tn_text tn_object_header(const tn_graph *graph, const tn_artifact *artifact, const char *name);

#endif
