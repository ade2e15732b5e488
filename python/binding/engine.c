// python/binding/engine.c: the type Engine, an open model that any number of threads may run.
//
// A call takes an idle lane or makes one, so there are as many contexts as there have been calls at
// once. They share one pool. The GIL guards the list. The lane that came back last goes out next,
// so that those which are not needed stay idle and lose their memory.
#include "python/binding/binding.h"
#include "runtime/threads/pool.h"

typedef tn_py_engine engine;

static PyObject *text_of(const char *string) {
  return tn_py_text(string, strlen(string));
}

// ---- Lanes

static tn_py_lane *take_lane(engine *e) {
  tn_py_lane *lane = e->idle;
  if (!lane) return tn_py_create_lane(e, e->lender);
  e->idle = lane->next;
  return lane;
}

static void return_lane(engine *e, tn_py_lane *lane) {
  tn_py_lane **place = e->idle && e->idle->is_first ? &e->idle->next : &e->idle;
  lane->next = *place;
  *place = lane;
}

// ---- Opening

// `source` is a path as a str, bytes, or what an Origin has opened.
static bool open_model(engine *e, PyObject *source, bool is_intact, bool verifies) {
  e->model = PyCapsule_CheckExact(source) ? tn_py_take_model(source) : NULL;
  if (e->model) return true;
  PyObject *path = NULL;
  if (PyUnicode_Check(source) ? !PyUnicode_FSConverter(source, (void *)&path)
                              : PyObject_GetBuffer(source, &e->source, PyBUF_SIMPLE) != 0)
    return false;
  const char *name = path ? PyBytes_AsString(path) : NULL;
  tenon_model_options options = {sizeof options, .flags = is_intact ? TENON_ASSUME_INTACT : 0};
  if (verifies) options.flags |= TENON_VERIFY_WEIGHTS;
  tenon_error error;
  PyThreadState *thread = PyEval_SaveThread();
  tenon_status status = name ? tenon_model_open(name, &options, &e->model, &error)
                             : tenon_model_open_memory(e->source.buf, (size_t)e->source.len,
                                                       &options, &e->model, &error);
  PyEval_RestoreThread(thread);
  Py_XDECREF(path);
  if (status != TENON_OK) return tn_py_fail(status, &error);
  bool was_copied = tn_model_bytes(e->model, &(size_t){0}) != e->source.buf;
  if (was_copied) PyBuffer_Release(&e->source);
  return true;
}

static PyObject *shape_of(const tenon_port *port) {
  int rank = tenon_port_rank(port);
  if (rank < 0) return Py_NewRef(Py_None);
  PyObject *shape = PyTuple_New(rank);
  for (int axis = 0; shape && axis < rank; axis++) {
    const char *name = tenon_port_extent_name(port, axis);
    PyObject *extent = name ? text_of(name) : PyLong_FromLongLong(tenon_port_extent(port, axis));
    if (!extent || PyTuple_SetItem(shape, axis, extent) != 0) Py_CLEAR(shape);
  }
  return shape;
}

static bool describe_port(tn_py_port *p, const tenon_port *port, PyObject *describe) {
  p->port = port;
  p->name = text_of(tenon_port_name(port));
  if (!p->name) return false;
  p->description = PyObject_CallFunction(
      describe, "OiiiNiiii", p->name, tenon_port_kind(port), tenon_port_dtype(port),
      tenon_port_key_dtype(port), shape_of(port), tenon_port_is_optional(port),
      tenon_port_has_default(port), tenon_port_cache_axis(port), tenon_port_cache_partner(port));
  p->dtype = p->description ? PyObject_GetAttr(p->description, tn_py.dtype) : NULL;
  return p->dtype != NULL;
}

static bool describe_ports(engine *e, PyObject *describe) {
  e->input_count = tenon_model_input_count(e->model);
  e->output_count = tenon_model_output_count(e->model);
  e->ports = PyMem_Calloc((size_t)e->input_count + (size_t)e->output_count, sizeof *e->ports);
  if (!e->ports) return PyErr_NoMemory();
  for (int k = 0; k < e->input_count; k++)
    if (!describe_port(&e->ports[k], tenon_model_input(e->model, k), describe)) return false;
  e->output_places = PyDict_New();
  bool is_well = e->output_places != NULL;
  for (int k = 0; is_well && k < e->output_count; k++) {
    tn_py_port *port = &e->ports[e->input_count + k];
    if (!describe_port(port, tenon_model_output(e->model, k), describe)) return false;
    bool needs_lender = !e->lender && tenon_port_cache_partner(port->port) >= 0;
    if (needs_lender) e->lender = tn_lender_create(e->model);
    if (needs_lender && !e->lender) return PyErr_NoMemory();
    PyObject *place = PyLong_FromLong(k);
    is_well = place && PyDict_SetItem(e->output_places, port->name, place) == 0;
    Py_XDECREF(place);
  }
  return is_well;
}

static bool initialize(engine *e, PyObject *arguments) {
  PyObject *source, *libraries, *describe, *convert;
  int is_intact, verifies, threads;
  if (!PyArg_ParseTuple(arguments, "OppiO!OO", &source, &is_intact, &verifies, &threads,
                        &PyTuple_Type, &libraries, &describe, &convert))
    return false;
  e->libraries = Py_NewRef(libraries);
  e->convert = Py_NewRef(convert);
  if (!open_model(e, source, is_intact, verifies) || !describe_ports(e, describe)) return false;
  tenon_error error;
  tenon_status status = tn_pool_create((size_t)threads, &(tn_allocator){0}, &e->pool, &error);
  if (status != TENON_OK) return tn_py_fail(status, &error);
  tn_py_lane *first = take_lane(e);  // Now, so that a missing library is reported now.
  if (!first) return false;
  first->is_first = true;
  return_lane(e, first);
  return true;
}

static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
  (void)keywords;
  PyObject *self = PyType_GenericAlloc(type, 0);
  if (self && !initialize((engine *)self, arguments)) Py_CLEAR(self);
  return self;
}

static void destroy(PyObject *self) {
  engine *e = (engine *)self;
  while (e->idle) tn_py_destroy_lane(take_lane(e));
  for (int k = 0; e->ports && k < e->input_count + e->output_count; k++) {
    const tn_py_port *port = &e->ports[k];
    Py_XDECREF(port->description);
    Py_XDECREF(port->name);
    Py_XDECREF(port->dtype);
  }
  PyMem_Free(e->ports);
  tn_lender_destroy(e->lender);
  tenon_pool_destroy(e->pool);
  tenon_model_close(e->model);
  PyBuffer_Release(&e->source);
  Py_XDECREF(e->libraries);
  Py_XDECREF(e->convert);
  Py_XDECREF(e->output_places);
  PyObject *type = (PyObject *)Py_TYPE(self);
  PyObject_Free(self);
  Py_DECREF(type);
}

// ---- What the model says of itself

PyObject *tn_py_list_ports(const tn_py_port *ports, int count, bool only_names) {
  PyObject *list = PyList_New(count);
  for (int k = 0; list && k < count; k++)
    PyList_SetItem(list, k, Py_NewRef(only_names ? ports[k].name : ports[k].description));
  return list;
}

static PyObject *get_inputs(PyObject *self, void *closure) {
  (void)closure;
  const engine *e = (engine *)self;
  return tn_py_list_ports(e->ports, e->input_count, false);
}

static PyObject *get_outputs(PyObject *self, void *closure) {
  (void)closure;
  const engine *e = (engine *)self;
  return tn_py_list_ports(e->ports + e->input_count, e->output_count, false);
}

static PyObject *get_metadata(PyObject *self, void *closure) {
  (void)closure;
  const tenon_model *model = ((engine *)self)->model;
  PyObject *metadata = PyDict_New();
  for (int k = 0; metadata && k < tenon_model_metadata_count(model); k++) {
    PyObject *key = text_of(tenon_model_metadata_key(model, k));
    PyObject *value = key ? text_of(tenon_model_metadata_value(model, k)) : NULL;
    if (!value || PyDict_SetItem(metadata, key, value) != 0) Py_CLEAR(metadata);
    Py_XDECREF(key);
    Py_XDECREF(value);
  }
  return metadata;
}

static PyObject *get_target(PyObject *self, void *closure) {
  (void)closure;
  return text_of(tenon_model_target(((engine *)self)->model));
}

static PyObject *get_makes_assumptions(PyObject *self, void *closure) {
  (void)closure;
  return PyBool_FromLong(tn_makes_assumptions(((engine *)self)->model));
}

static int get_buffer(PyObject *self, Py_buffer *view, int flags) {
  size_t size;
  const void *bytes = tn_model_bytes(((engine *)self)->model, &size);
  return PyBuffer_FillInfo(view, self, (void *)bytes, (Py_ssize_t)size, 1, flags);
}

// ---- Calls

static PyObject *call(PyObject *self, PyObject *const *arguments, Py_ssize_t count, bool by_name) {
  engine *e = (engine *)self;
  tn_py_lane *lane = take_lane(e);
  if (!lane) return NULL;
  tn_py_hold_lane(lane);
  PyObject *outputs = tn_py_call(e, lane, arguments, count, by_name);
  tn_py_release_lane(lane);
  return_lane(e, lane);
  return outputs;
}

static PyObject *run(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
  return call(self, arguments, count, false);
}

static PyObject *run_by_name(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
  return call(self, arguments, count, true);
}

static PyMethodDef methods[] = {
    {"run", (PyCFunction)(void (*)(void))run, METH_FASTCALL, NULL},
    {"run_by_name", (PyCFunction)(void (*)(void))run_by_name, METH_FASTCALL, NULL},
    {0}};
static PyGetSetDef attributes[] = {{.name = "inputs", .get = get_inputs},
                                   {.name = "outputs", .get = get_outputs},
                                   {.name = "metadata", .get = get_metadata},
                                   {.name = "target", .get = get_target},
                                   {.name = "makes_assumptions", .get = get_makes_assumptions},
                                   {0}};
static PyType_Slot slots[] = {{Py_tp_new, create},           {Py_tp_dealloc, destroy},
                              {Py_tp_methods, methods},      {Py_tp_getset, attributes},
                              {Py_bf_getbuffer, get_buffer}, {0}};
PyType_Spec tn_py_engine_spec = {"tenon._runtime.Engine", sizeof(engine), 0, Py_TPFLAGS_DEFAULT,
                                 slots};
