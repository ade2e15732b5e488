// python/binding/origin.c: the type Origin, over opener/opener.h.
//
// An argument is a tuple of three: its text as bytes, and a path or a content, as bytes or None.
#define PY_SSIZE_T_CLEAN
#include "python/binding/binding.h"

// Python.h has to come before the system's headers.
#include "opener/opener.h"

typedef struct origin {
  PyObject header;
  tn_model_origin *origin;
  PyObject *arguments;  // It borrows their contents.
} origin;

static PyObject *text_of(const char *string) {
  return tn_py_text(string, strlen(string));
}

// Returns NULL. A cancellation has an exception of its own.
static PyObject *fail(tenon_status status, const tn_diag *diag) {
  PyObject *type = status == TENON_INVALID_ARGUMENT ? tn_py.compile_error : tn_py.error;
  if (PyErr_Occurred()) return NULL;
  return PyErr_Format(status == TENON_NO_MEMORY ? PyExc_MemoryError : type, "%s", diag->message);
}

// ---- Arguments

static bool read_argument(PyObject *tuple, tn_argument *argument) {
  PyObject *path;
  Py_ssize_t size;
  if (!PyArg_ParseTuple(tuple, "yOz#", &argument->text, &path, &argument->bytes, &size))
    return false;
  argument->size = (size_t)size;
  return path == Py_None || PyArg_Parse(path, "y", &argument->path);
}

// Its items are to be freed, even if this fails.
static bool read_arguments(PyObject *tuple, tn_arguments *arguments) {
  Py_ssize_t count = PyTuple_Size(tuple);
  if (count < 0) return false;
  arguments->items = PyMem_Calloc((size_t)count + 1, sizeof *arguments->items);
  if (!arguments->items) return PyErr_NoMemory();
  arguments->count = (int)count;
  for (Py_ssize_t k = 0; k < count; k++)
    if (!read_argument(PyTuple_GetItem(tuple, k), &arguments->items[k])) return false;
  return true;
}

// ---- Waiting without the GIL. The listener's state is where the thread's has been put.

static bool is_interrupted(void *state) {
  PyThreadState **thread = state;
  PyEval_RestoreThread(*thread);
  bool has_exception = PyErr_Occurred() || PyErr_CheckSignals() != 0;
  *thread = PyEval_SaveThread();
  return has_exception;
}

static void warn(void *state, const char *message) {
  PyThreadState **thread = state;
  PyEval_RestoreThread(*thread);
  PyErr_WarnFormat(PyExc_RuntimeWarning, 1, "%s", message);
  *thread = PyEval_SaveThread();
}

// ---- Methods

static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
  (void)keywords;
  tn_origin_request request = {0};
  PyObject *model, *flags;
  int caches_memory;
  origin *self = NULL;
  if (PyArg_ParseTuple(arguments, "yO!Op", &request.program, &PyTuple_Type, &model, &flags,
                       &caches_memory) &&
      read_argument(model, &request.model) && read_arguments(flags, &request.flags))
    self = (origin *)PyType_GenericAlloc(type, 0);
  if (self) {
    self->arguments = Py_NewRef(arguments);
    request.caches_memory = caches_memory;
    tn_diag diag = {0};
    tenon_status status = tn_origin_create(&request, &self->origin, &diag);
    if (status != TENON_OK) Py_CLEAR(self);
    if (status != TENON_OK) fail(status, &diag);
  }
  PyMem_Free(request.flags.items);
  return (PyObject *)self;
}

static void destroy(PyObject *self) {
  tn_origin_destroy(((origin *)self)->origin);
  Py_XDECREF(((origin *)self)->arguments);
  PyObject *type = (PyObject *)Py_TYPE(self);
  PyObject_Free(self);
  Py_DECREF(type);
}

// A capsule points at its model until an Engine takes that.
static void close_untaken(PyObject *capsule) {
  tenon_model_close(PyCapsule_GetContext(capsule));
}

tenon_model *tn_py_take_model(PyObject *capsule) {
  tenon_model *model = PyCapsule_GetContext(capsule);
  PyCapsule_SetContext(capsule, NULL);
  return model;
}

static PyObject *open_with(origin *self, tn_arguments more, bool assumes_intact) {
  PyObject *capsule = PyCapsule_New(self, NULL, close_untaken);
  if (!capsule) return NULL;
  tenon_model *model;
  tn_diag diag = {0};
  PyThreadState *thread = PyEval_SaveThread();
  tenon_status status =
      tn_origin_open(self->origin, more, assumes_intact,
                     &(tn_listener){is_interrupted, warn, &thread}, &model, &diag);
  PyEval_RestoreThread(thread);
  PyCapsule_SetContext(capsule, model);
  if (status == TENON_OK) return capsule;
  Py_DECREF(capsule);
  return fail(status, &diag);
}

static PyObject *open_model(PyObject *self, PyObject *arguments) {
  PyObject *flags, *result = NULL;
  int assumes_intact;
  tn_arguments more = {0};
  if (PyArg_ParseTuple(arguments, "Op", &flags, &assumes_intact) && read_arguments(flags, &more))
    result = open_with((origin *)self, more, assumes_intact);
  PyMem_Free(more.items);
  return result;
}

static PyObject *call(PyObject *self, PyObject *arguments) {
  const char *command;
  PyObject *operands, *result = NULL;
  tn_arguments inputs = {0};
  if (PyArg_ParseTuple(arguments, "sO", &command, &operands) && read_arguments(operands, &inputs)) {
    char *printed;
    tn_diag diag = {0};
    PyThreadState *thread = PyEval_SaveThread();
    tenon_status status =
        tn_origin_call(((origin *)self)->origin, command, inputs,
                       &(tn_listener){is_interrupted, warn, &thread}, &printed, &diag);
    PyEval_RestoreThread(thread);
    result = status == TENON_OK ? text_of(printed) : fail(status, &diag);
    free(printed);
  }
  PyMem_Free(inputs.items);
  return result;
}

static PyObject *give_up(PyObject *self, PyObject *arguments) {
  const char *declined, *cause;
  PyObject *flags, *result = NULL;
  tn_arguments like = {0};
  if (PyArg_ParseTuple(arguments, "Oss", &flags, &declined, &cause) &&
      read_arguments(flags, &like)) {
    tn_diag diag = {0};
    tn_origin_give_up(((origin *)self)->origin, like, declined, cause, &diag);
    result = text_of(diag.message);
  }
  PyMem_Free(like.items);
  return result;
}

static PyObject *has_flag(PyObject *self, PyObject *name) {
  const char *flag = PyUnicode_AsUTF8AndSize(name, NULL);
  return flag ? PyBool_FromLong(tn_origin_has_flag(((origin *)self)->origin, flag)) : NULL;
}

// ---- The outline

static PyObject *declared_shape(const tn_declared_port *port) {
  PyObject *shape = PyList_New(port->axes.count);
  for (int k = 0; shape && k < port->axes.count; k++) {
    const tn_declared_axis *axis = &port->axes.items[k];
    PyObject *extent = axis->size >= 0 ? PyLong_FromLongLong(axis->size)
                       : *axis->name   ? text_of(axis->name)
                                       : Py_NewRef(Py_None);
    if (!extent || PyList_SetItem(shape, k, extent) != 0) Py_CLEAR(shape);
  }
  return shape;
}

static PyObject *declared_shapes(const tn_declared_ports *ports) {
  PyObject *shapes = PyDict_New();
  for (int k = 0; shapes && k < ports->count; k++) {
    PyObject *name = text_of(ports->items[k].name);
    PyObject *shape = name ? declared_shape(&ports->items[k]) : NULL;
    if (!shape || PyDict_SetItem(shapes, name, shape) != 0) Py_CLEAR(shapes);
    Py_XDECREF(name);
    Py_XDECREF(shape);
  }
  return shapes;
}

static PyObject *outline(PyObject *self, PyObject *unused) {
  (void)unused;
  const tn_outline *o = tn_origin_outline(((origin *)self)->origin);
  return Py_BuildValue("{sysysysysy}LNN", "producer_name", o->texts[TN_PRODUCER_NAME], "domain",
                       o->texts[TN_MODEL_DOMAIN], "description", o->texts[TN_MODEL_DESCRIPTION],
                       "graph_name", o->texts[TN_GRAPH_NAME], "graph_description",
                       o->texts[TN_GRAPH_DESCRIPTION], (long long)o->version,
                       declared_shapes(&o->inputs), declared_shapes(&o->outputs));
}

static PyObject *get_is_compiled(PyObject *self, void *closure) {
  (void)closure;
  return PyBool_FromLong(tn_origin_outline(((origin *)self)->origin)->is_compiled);
}

static PyObject *get_is_whole(PyObject *self, void *closure) {
  (void)closure;
  return PyBool_FromLong(tn_origin_outline(((origin *)self)->origin)->is_whole);
}

static PyMethodDef methods[] = {
    {"open", open_model, METH_VARARGS, NULL}, {"call", call, METH_VARARGS, NULL},
    {"give_up", give_up, METH_VARARGS, NULL}, {"has_flag", has_flag, METH_O, NULL},
    {"outline", outline, METH_NOARGS, NULL},  {0}};
static PyGetSetDef attributes[] = {{.name = "is_compiled", .get = get_is_compiled},
                                   {.name = "is_whole", .get = get_is_whole},
                                   {0}};
static PyType_Slot slots[] = {{Py_tp_new, create},
                              {Py_tp_dealloc, destroy},
                              {Py_tp_methods, methods},
                              {Py_tp_getset, attributes},
                              {0}};
PyType_Spec tn_py_origin_spec = {"tenon._runtime.Origin", sizeof(origin), 0, Py_TPFLAGS_DEFAULT,
                                 slots};
