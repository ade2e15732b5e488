// python/binding/run.c: a run without the GIL, and the two ways of ending it early.
//
// Python's own handler of SIGINT only leaves a note for the interpreter. So for the length of a run
// on the main thread another stands before it, which also cancels the run. If the Python handler
// then raises nothing, the run starts again.
//
// That takes three system calls, which a run that is sure to be brief does without.
#include "python/binding/binding.h"

// Python.h has to come before the system's headers.
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

#include "runtime/threads/thread.h"

enum { BRIEF_NANOSECONDS = 100000 };

// ---- Ctrl-C

static unsigned long main_thread;
static struct sigaction displaced;
static _Atomic(tenon_context *) interruptible;
static atomic_int handlers_inside;  // The signal may arrive on any thread.

static void interrupt(int number, siginfo_t *info, void *machine) {
  handlers_inside++;
  if (displaced.sa_flags & SA_SIGINFO) {
    displaced.sa_sigaction(number, info, machine);
  } else {
    displaced.sa_handler(number);
  }
  tenon_context *context = interruptible;
  if (context) tenon_context_set_cancelled(context, 1);
  handlers_inside--;
}

static bool start_listening(tenon_context *context) {
  struct sigaction action;
  if (PyThread_get_thread_ident() != main_thread || sigaction(SIGINT, NULL, &action) != 0 ||
      action.sa_handler == SIG_IGN || action.sa_handler == SIG_DFL)
    return false;
  if (action.sa_sigaction != interrupt) displaced = action;
  interruptible = context;
  action.sa_sigaction = interrupt;
  action.sa_flags |= SA_SIGINFO;
  sigaction(SIGINT, &action, NULL);
  return true;
}

static void stop_listening(void) {
  sigaction(SIGINT, &displaced, NULL);
  interruptible = NULL;
  while (handlers_inside) sched_yield();
}

// The thread that forked is the child's main one, and the old one may have been listening.
static void become_main_thread(void) {
  main_thread = PyThread_get_thread_ident();
  handlers_inside = 0;
  if (interruptible) stop_listening();
}

bool tn_py_watch_main_thread(void) {
  PyObject *threading = PyImport_ImportModule("threading");
  PyObject *thread = threading ? PyObject_CallMethod(threading, "main_thread", NULL) : NULL;
  PyObject *identity = thread ? PyObject_GetAttrString(thread, "ident") : NULL;
  if (identity) main_thread = PyLong_AsUnsignedLong(identity);
  Py_XDECREF(identity);
  Py_XDECREF(thread);
  Py_XDECREF(threading);
  if (!PyErr_Occurred() && pthread_atfork(NULL, NULL, become_main_thread) != 0) PyErr_NoMemory();
  return !PyErr_Occurred();
}

// ---- Stop: a flag that cancels the runs which were given it

typedef struct stop_object {
  PyObject header;
  bool is_set;
  tn_py_lane *lanes;
} stop_object;

static PyObject *get_terminate(PyObject *self, void *closure) {
  (void)closure;
  return PyBool_FromLong(((stop_object *)self)->is_set);
}

static int set_terminate(PyObject *self, PyObject *value, void *closure) {
  (void)closure;
  stop_object *stop = (stop_object *)self;
  int truth = value ? PyObject_IsTrue(value) : 0;
  if (truth < 0) return -1;
  stop->is_set = truth;
  for (tn_py_lane *lane = stop->lanes; truth && lane; lane = lane->next)
    tenon_context_set_cancelled(lane->context, 1);
  return 0;
}

static PyGetSetDef stop_attributes[] = {{"terminate", get_terminate, set_terminate, NULL, NULL},
                                        {0}};
static PyType_Slot stop_slots[] = {{Py_tp_getset, stop_attributes}, {0}};
PyType_Spec tn_py_stop_spec = {"tenon._runtime.Stop", sizeof(stop_object), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, stop_slots};

static void watch(stop_object *stop, tn_py_lane *lane) {
  lane->next = stop->lanes;
  stop->lanes = lane;
}

static void unwatch(stop_object *stop, const tn_py_lane *lane) {
  tn_py_lane **place = &stop->lanes;
  while (*place != lane) place = &(*place)->next;
  *place = lane->next;
}

// ---- Running

static tenon_status attempt(tn_py_lane *lane, stop_object *stop, tenon_error *error) {
  tenon_context_set_cancelled(lane->context, 0);
  if (stop) watch(stop, lane);
  bool is_brief = lane->was_brief && tn_repeats_last_run(lane->context);
  bool listens = !is_brief && start_listening(lane->context);
  int64_t start = is_brief ? 0 : tn_nanoseconds();
  PyThreadState *thread = PyEval_SaveThread();
  tenon_status status = lane->lent ? tn_run_and_lend(lane->context, lane->lent, error)
                                   : tenon_run(lane->context, error);
  lane->was_brief =
      status == TENON_OK && (is_brief || tn_nanoseconds() - start < BRIEF_NANOSECONDS);
  PyEval_RestoreThread(thread);
  if (listens) stop_listening();
  if (stop) unwatch(stop, lane);
  return status;
}

// Of a model that was compiled with --checked.
static bool heed_check(const tenon_context *context) {
  tenon_error error;
  tenon_status status = tenon_last_check(context, &error);
  if (status == TENON_MISMATCH) return tn_py_fail(status, &error);
  return status == TENON_OK || PyErr_WarnFormat(PyExc_RuntimeWarning, 2,
                                                "the run was not checked: %s", error.message) == 0;
}

bool tn_py_run(tn_py_lane *lane, PyObject *stop_or_null, const uint64_t *seed) {
  stop_object *stop = (stop_object *)stop_or_null;
  tenon_error error;
  tenon_status status = TENON_CANCELLED;
  while (status == TENON_CANCELLED) {
    if (PyErr_CheckSignals() != 0) return false;
    if (stop && stop->is_set) {
      PyErr_SetString(tn_py.error, "the run was ended, because RunOptions.terminate is set");
      return false;
    }
    if (seed) tenon_context_set_seed(lane->context, *seed);
    tn_py_recording *recording = tn_py_start_recording(lane->context);
    status = attempt(lane, stop, &error);
    if (recording && !tn_py_finish_recording(lane->context, recording)) return false;
  }
  return status == TENON_OK ? heed_check(lane->context) : tn_py_fail(status, &error);
}
