// python/binding/binding.h: the extension module tenon._runtime, over the runtime's C API.
//
// Only the path of a call is here: an ndarray of the right type goes straight in, and all else goes
// first through a function in Python. The module keeps to Python's stable ABI and calls numpy as
// Python code would, so one build serves every version of both.
//
// Functions hold the GIL, and return NULL or false with an exception set.
#ifndef TENON_PYTHON_BINDING_BINDING_H
#define TENON_PYTHON_BINDING_BINDING_H

#include <Python.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "runtime/caches/lending.h"
#include "runtime/internal.h"

// What the module imports, once.
typedef struct tn_python_names {
  PyObject *ndarray, *empty;                 // numpy's.
  PyObject *error, *input_error, *declined;  // tenon's.
  PyObject *compile_error;
  PyObject *dtype;  // The string "dtype".
  PyObject *engine_type, *cursor_type, *stop_type, *loan_type, *origin_type;
} tn_python_names;
extern tn_python_names tn_py;

// Raises the exception that suits `status`, and returns false.
bool tn_py_fail(tenon_status status, const tenon_error *error);
PyObject *tn_py_text(const char *bytes, size_t size);

// ---- Values

typedef struct tn_py_port {
  const tenon_port *port;
  PyObject *description;   // A tenon.Port,
  PyObject *name, *dtype;  // and two of its attributes.
} tn_py_port;

// `view` starts empty. It keeps what the context borrows, and is released after the run, even if
// this fails. `convert` is tenon._values.convert.
bool tn_py_bind(tenon_context *context, int index, const tn_py_port *port, PyObject *value,
                PyObject *convert, Py_buffer *view);

PyObject *tn_py_relabel_dlpack(PyObject *module, PyObject *capsule);

// ---- Runs

// What one call needs to itself.
typedef struct tn_py_lane {
  tenon_context *context;
  struct tn_py_lane *next;  // Among an engine's idle lanes, or those that a Stop watches.
  bool is_first;            // Of its engine, which gives it to a call whenever it is idle.
  bool was_brief;           // Its last run was; see run.c.
  // For outputs that callers hold; see loan.c.
  Py_ssize_t loans;
  bool is_calling;
  int output_count;
  tn_block *returned;      // For each output, a block that came back during a call.
  tn_lent_present **lent;  // For each output, during a call. NULL in a lane without a lender.
  // For trimming; see lane.c.
  atomic_bool is_held;
  bool is_watched;
  atomic_int ticks;  // Since it was last trimmed.
  struct tn_py_lane *next_watched;
  Py_buffer views[];  // One for each input, and then one for each output.
} tn_py_lane;

bool tn_py_prepare_lanes(void);
// Each use of a lane's context lies between these two, which keep it from being trimmed meanwhile.
void tn_py_hold_lane(tn_py_lane *lane);
void tn_py_release_lane(tn_py_lane *lane);

// An output of the lane's last run, which no later run changes.
PyObject *tn_py_export(tn_py_lane *lane, int output, const tn_py_port *port);
// The caller's array that `view` shows, with `value` in it. Its element type is trusted.
PyObject *tn_py_export_bound(const tenon_value *value, const tn_py_port *port,
                             const Py_buffer *view);
// A Loan of that many bytes, which tn_detachable_bytes() has given.
PyObject *tn_py_lend_output(tn_py_lane *lane, int output, size_t size);
// A Loan of the present that the run has lent, which the lane then no longer has.
PyObject *tn_py_lend_present(tn_py_lane *lane, int output);
void tn_py_end_loan(tn_py_lane *lane, int output, tn_block block);

bool tn_py_watch_main_thread(void);
// Runs without the GIL, until the end, Ctrl-C or `stop`, which is a Stop or NULL. `seed` may be
// NULL.
bool tn_py_run(tn_py_lane *lane, PyObject *stop, const uint64_t *seed);

// ---- Profiles

PyObject *tn_py_record_kernels(PyObject *module, PyObject *list_or_none);
// These two stand around a run. The first gives NULL unless this thread records its kernels.
typedef struct tn_py_recording tn_py_recording;
tn_py_recording *tn_py_start_recording(tenon_context *context);
bool tn_py_finish_recording(tenon_context *context, tn_py_recording *recording);

// ---- Models

typedef struct tn_py_engine {
  PyObject header;
  tenon_model *model;
  tenon_pool *pool;
  Py_buffer source;     // Held while the model lies in another object's bytes.
  PyObject *libraries;  // A tuple of paths, as bytes.
  PyObject *convert;
  int input_count;
  int output_count;
  tn_py_port *ports;        // The inputs, then the outputs.
  PyObject *output_places;  // From a name to its index.
  tn_py_lane *idle;
  tn_lender *lender;  // For the lanes of its own calls. NULL unless the model has caches.
} tn_py_engine;

// Without a lender, its caches last from run to run.
tn_py_lane *tn_py_create_lane(const tn_py_engine *e, tn_lender *lender);
// What is left of it lasts as long as its loans.
void tn_py_destroy_lane(tn_py_lane *lane);
PyObject *tn_py_list_ports(const tn_py_port *ports, int count, bool only_names);
// The arguments are the inputs, and the outputs' names, a Stop and a seed, each of which may be
// None. The names may be the keys of a dict, whose values are None or the arrays to write to. Gives
// a list, or with `by_name` a dict.
PyObject *tn_py_call(const tn_py_engine *e, tn_py_lane *lane, PyObject *const *arguments,
                     Py_ssize_t count, bool by_name);

// From what Origin.open() has returned, once.
tenon_model *tn_py_take_model(PyObject *capsule);

extern PyType_Spec tn_py_origin_spec;
extern PyType_Spec tn_py_engine_spec, tn_py_cursor_spec, tn_py_stop_spec, tn_py_loan_spec;

#endif
