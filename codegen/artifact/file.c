// codegen/artifact/file.c: saving an artifact, or an object that holds one.
#include "base/system/output.h"
#include "codegen/artifact/artifact.h"

static void write_to_file(void *out, const void *bytes, size_t size) {
  tn_output_write(out, bytes, size);
}

void tn_save(tn_arena *arena, const char *path, tn_source *source, const void *subject) {
  // Written in whole huge pages, the file can stay in the page cache as such.
  tn_output_file *out = tn_output_open(arena, path, TN_HUGE_PAGE_SIZE);
  source(subject, write_to_file, out);
  tn_output_commit(out);
}

static void write_artifact(const void *artifact, tn_sink *sink, void *state) {
  tn_artifact_write(artifact, sink, state);
}

void tn_artifact_save(const tn_artifact *artifact, const char *path) {
  tn_save(artifact->head.arena, path, write_artifact, artifact);
}
