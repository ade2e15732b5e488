// python/binding/cursor.c: the type Cursor, a lane of one's own, whose key/value caches therefore
// last from call to call.
#include "python/binding/binding.h"

typedef struct cursor {
  PyObject header;
  PyObject *engine;
  tn_py_lane *lane;
  bool is_busy;
} cursor;

static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
  (void)keywords;
  PyObject *engine;
  if (!PyArg_ParseTuple(arguments, "O!", tn_py.engine_type, &engine)) return NULL;
  cursor *c = (cursor *)PyType_GenericAlloc(type, 0);
  if (!c) return NULL;
  c->engine = Py_NewRef(engine);
  c->lane = tn_py_create_lane((tn_py_engine *)engine, NULL);
  if (!c->lane) Py_CLEAR(c);
  return (PyObject *)c;
}

static void destroy(PyObject *self) {
  cursor *c = (cursor *)self;
  if (c->lane) tn_py_destroy_lane(c->lane);
  Py_DECREF(c->engine);
  PyObject *type = (PyObject *)Py_TYPE(self);
  PyObject_Free(self);
  Py_DECREF(type);
}

static bool require_idle(const cursor *c) {
  if (c->is_busy) PyErr_SetString(tn_py.error, "a stream serves one call at a time");
  return !c->is_busy;
}

static PyObject *run(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
  cursor *c = (cursor *)self;
  if (!require_idle(c)) return NULL;
  c->is_busy = true;
  tn_py_hold_lane(c->lane);
  PyObject *outputs = tn_py_call((tn_py_engine *)c->engine, c->lane, arguments, count, false);
  tn_py_release_lane(c->lane);
  c->is_busy = false;
  return outputs;
}

static PyObject *rewind_to(PyObject *self, PyObject *argument) {
  const cursor *c = (cursor *)self;
  int64_t length = PyLong_AsLongLong(argument);
  if (PyErr_Occurred() || !require_idle(c)) return NULL;
  tenon_error error;
  tn_py_hold_lane(c->lane);
  tenon_status status = tenon_context_rewind(c->lane->context, length, &error);
  tn_py_release_lane(c->lane);
  return status == TENON_OK || tn_py_fail(status, &error) ? Py_NewRef(Py_None) : NULL;
}

static PyMethodDef methods[] = {{"run", (PyCFunction)(void (*)(void))run, METH_FASTCALL, NULL},
                                {"rewind", rewind_to, METH_O, NULL},
                                {0}};
static PyType_Slot slots[] = {
    {Py_tp_new, create}, {Py_tp_dealloc, destroy}, {Py_tp_methods, methods}, {0}};
PyType_Spec tn_py_cursor_spec = {"tenon._runtime.Cursor", sizeof(cursor), 0, Py_TPFLAGS_DEFAULT,
                                 slots};
