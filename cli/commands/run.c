// cli/commands/run.c: `tenon run`.
#include <unistd.h>

#include "base/system/file.h"
#include "cli/files.h"
#include "cli/formats/npy.h"
#include "cli/session.h"
#include "cli/terminal/print.h"
#include "frontend/file/value_file.h"

static const char *output_name(const tn_session *session, int k) {
  return tenon_port_name(tenon_model_output(session->model, k));
}

static const tn_datum *output_of(const tn_session *session, int k) {
  return tn_value_datum(tenon_output(session->context, k));
}

static void print_outputs(const tn_session *session) {
  for (int k = 0; k < tenon_model_output_count(session->model); k++) {
    tn_print_type(output_name(session, k), output_of(session, k));
    printf(" = ");
    tn_print_first_values(output_of(session, k), tn_context_strings(session->context));
    printf("\n");
  }
}

static void require_npy_types(const tn_session *session) {
  for (int k = 0; k < tenon_model_output_count(session->model); k++) {
    const tn_datum *output = output_of(session, k);
    const char *what = output->is_absent                ? "empty"
                       : output->kind == TN_KIND_MAP    ? "a map"
                       : output->kind != TN_KIND_TENSOR ? "a sequence"
                                                        : NULL;
    if (what || !tn_npy_holds(output->data.dtype))
      tn_raise(tn_arena_diag(session->arena), TN_UNSUPPORTED,
               "%s: output '%s' is %s, which .npy cannot hold; use --format pb", session->path,
               output_name(session, k), what ? what : tn_dtype_long_name(output->data.dtype));
  }
}

static void write_outputs(const tn_session *session, const tn_request *request) {
  if (!request->as_pb) require_npy_types(session);
  tn_make_folder(session->arena, request->output);
  int count = tenon_model_output_count(session->model);
  for (int k = 0; k < count; k++) {
    tn_text file = {.arena = tn_arena_child(session->arena)};
    if (request->as_pb) {
      tn_encode_pb(&file, tn_context_strings(session->context), output_of(session, k),
                   output_name(session, k));
    } else {
      tn_encode_npy(&file, &output_of(session, k)->data);
    }
    tn_write_file(tn_output_path(file.arena, request, k), &file);
    tn_arena_destroy(file.arena);
  }
  // Those of an earlier model must not pass for this one's.
  while (unlink(tn_output_path(session->arena, request, count)) == 0) count++;
}

tn_exit tn_command_run(tn_arena *arena, const tn_request *request) {
  if (request->as_pb && !request->output)
    tn_raise(tn_arena_diag(arena), TN_INVALID, "--format pb needs -o DIR");
  tn_session session = tn_session_open(arena, request);
  tn_session_start(&session, request);
  tenon_error error;
  tn_session_require(&session, tn_copy_presents(session.context, &error), &error);
  if (request->output) {
    write_outputs(&session, request);
  } else {
    print_outputs(&session);
  }
  tenon_status status = tenon_last_check(session.context, &error);
  if (status != TENON_MISMATCH) {
    tn_session_require(&session, status, &error);
    return TN_EXIT_SUCCESS;
  }
  tn_print_lines(
      stderr,
      tn_arena_format(arena,
                      "tenon: %s: the levels differ: %s; `tenon check` on these inputs says why\n",
                      session.path, error.message));
  return TN_EXIT_MISMATCH;
}
