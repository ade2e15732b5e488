// cli/run.c: `tenon run`.
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "cli/npy.h"
#include "cli/print.h"
#include "cli/session.h"
#include "frontend/value_file.h"

static const char *output_name(const tn_session *session, int k) {
  return tenon_port_name(tenon_model_output(session->model, k));
}

static const tn_tensor *output_tensor(const tn_session *session, int k) {
  return tn_value_tensor(tenon_output(session->context, k));
}

static void print_outputs(const tn_session *session) {
  for (int k = 0; k < tenon_model_output_count(session->model); k++) {
    tn_print_type(output_name(session, k), output_tensor(session, k));
    printf(" = ");
    tn_print_first_values(output_tensor(session, k));
    printf("\n");
  }
}

// With its parents.
static void make_folder(tn_arena *arena, const char *path) {
  char *prefix = tn_arena_format(arena, "%s/", path);
  for (char *slash = strchr(prefix + (*path == '/'), '/'); slash; slash = strchr(slash + 1, '/')) {
    *slash = '\0';
    if (mkdir(prefix, 0777) != 0 && errno != EEXIST)
      tn_raise(tn_arena_diag(arena), TN_IO_ERROR, "cannot create '%s': %s", path, strerror(errno));
    *slash = '/';
  }
}

static void require_npy_types(const tn_session *session) {
  for (int k = 0; k < tenon_model_output_count(session->model); k++) {
    tn_dtype dtype = output_tensor(session, k)->dtype;
    if (!tn_npy_holds(dtype))
      tn_raise(tn_arena_diag(session->arena), TN_UNSUPPORTED,
               "%s: output '%s' is %s, which .npy cannot hold; use --format pb", session->path,
               output_name(session, k), tn_dtype_long_name(dtype));
  }
}

static void write_outputs(const tn_session *session, const tn_request *request) {
  if (!request->as_pb) require_npy_types(session);
  make_folder(session->arena, request->output);
  for (int k = 0; k < tenon_model_output_count(session->model); k++) {
    tn_text file = {.arena = tn_arena_child(session->arena)};
    if (request->as_pb) {
      tn_encode_tensor_pb(&file, output_tensor(session, k), output_name(session, k));
    } else {
      tn_encode_npy(&file, output_tensor(session, k));
    }
    const char *suffix = request->as_pb ? "pb" : "npy";
    tn_write_file(tn_arena_format(file.arena, "%s/output_%d.%s", request->output, k, suffix),
                  &file);
    tn_arena_destroy(file.arena);
  }
}

tn_exit tn_command_run(tn_arena *arena, const tn_request *request) {
  if (request->as_pb && !request->output)
    tn_raise(tn_arena_diag(arena), TN_INVALID, "--format pb needs -o DIR");
  tn_session session = tn_session_open(arena, request);
  tn_session_bind(&session);
  tn_session_run(&session);
  if (request->output) {
    write_outputs(&session, request);
  } else {
    print_outputs(&session);
  }
  return TN_EXIT_SUCCESS;
}
