// python/binding/call.c: one call, from a dict of inputs to a list of outputs.
#include "python/binding/binding.h"

static void refuse_name(const char *role, PyObject *name, const tn_py_port *ports, int count) {
  PyObject *names = tn_py_list_ports(ports, count, true);
  if (names)
    PyErr_Format(tn_py.input_error, "the model has no %s %R; it has %R", role, name, names);
  Py_XDECREF(names);
}

// -1 on failure.
static int find_output(const tn_py_engine *e, PyObject *name) {
  PyObject *place = PyDict_GetItemWithError(e->output_places, name);
  if (place) return (int)PyLong_AsLong(place);
  if (!PyErr_Occurred()) refuse_name("output", name, e->ports + e->input_count, e->output_count);
  return -1;
}

// A tuple of names that exist. An empty one stands for all.
static PyObject *choose_outputs(const tn_py_engine *e, tn_py_lane *lane, PyObject *names) {
  if (PyUnicode_Check(names))
    return PyErr_Format(PyExc_TypeError, "give a list of the outputs' names, such as [%R]", names);
  PyObject *chosen = names == Py_None ? PyTuple_New(0) : PySequence_Tuple(names);
  uint64_t set = 0;
  for (Py_ssize_t k = 0; chosen && k < PyTuple_Size(chosen); k++) {
    int index = find_output(e, PyTuple_GetItem(chosen, k));
    if (index < 0) Py_CLEAR(chosen);
    if (index >= 0) set |= tn_output_set(e->ports[e->input_count + index].port);
  }
  if (tn_want_outputs(lane->context, set)) lane->was_brief = false;
  return chosen;
}

static PyObject *as_dict(PyObject *inputs) {
  if (PyDict_CheckExact(inputs)) return Py_NewRef(inputs);
  if (!PyObject_HasAttrString(inputs, "keys"))
    return PyErr_Format(PyExc_TypeError, "the inputs must map names to values, and this is a %R",
                        (PyObject *)Py_TYPE(inputs));
  return PyObject_CallFunctionObjArgs((PyObject *)&PyDict_Type, inputs, NULL);
}

static bool check_input_names(const tn_py_engine *e, PyObject *feed) {
  PyObject *names = tn_py_list_ports(e->ports, e->input_count, true), *name;
  if (!names) return false;
  for (Py_ssize_t at = 0; !PyErr_Occurred() && PyDict_Next(feed, &at, &name, NULL);)
    if (PySequence_Contains(names, name) == 0) refuse_name("input", name, e->ports, e->input_count);
  Py_DECREF(names);
  return !PyErr_Occurred();
}

static bool bind_inputs(const tn_py_engine *e, tn_py_lane *lane, PyObject *feed) {
  Py_ssize_t found = 0;
  for (int k = 0; k < e->input_count; k++) {
    PyObject *value = Py_XNewRef(PyDict_GetItemWithError(feed, e->ports[k].name));
    if (!value && PyErr_Occurred()) return false;
    if (!value) continue;
    found++;
    bool is_well = value == Py_None ||
                   tn_py_bind(lane->context, k, &e->ports[k], value, e->convert, &lane->views[k]);
    Py_DECREF(value);
    if (!is_well) return false;
  }
  return found == PyDict_Size(feed) || check_input_names(e, feed);
}

// A run that is interrupted starts again, and so must not have overwritten an input.
static bool overlaps_an_input(const tn_py_engine *e, const tn_py_lane *lane,
                              const Py_buffer *view) {
  const tn_block block = {.data = view->buf, .capacity = (size_t)view->len};
  for (const Py_buffer *input = lane->views; input < lane->views + e->input_count; input++)
    if (input->obj && tn_block_overlaps(&block, input->buf, (size_t)input->len)) return true;
  return false;
}

// Kernels write straight into the arrays. One that is left unbound is filled after the run.
static bool bind_outputs(const tn_py_engine *e, tn_py_lane *lane, PyObject *arrays) {
  for (int k = 0; k < e->output_count; k++) {
    const tn_py_port *port = &e->ports[e->input_count + k];
    Py_buffer *view = &lane->views[e->input_count + k];
    PyObject *array = PyDict_GetItem(arrays, port->name);
    if (!array || array == Py_None) continue;
    if (PyObject_GetBuffer(array, view, PyBUF_WRITABLE | PyBUF_C_CONTIGUOUS) != 0) return false;
    if (tn_is_cached_in_place(port->port) || overlaps_an_input(e, lane, view)) continue;
    tenon_error error;
    tenon_status status = tenon_bind_output(lane->context, k, view->buf, (size_t)view->len, &error);
    if (status != TENON_OK) return tn_py_fail(status, &error);
  }
  return true;
}

static void unbind_outputs(const tn_py_engine *e, tn_py_lane *lane) {
  for (int k = 0; k < e->output_count; k++) {
    Py_buffer *view = &lane->views[e->input_count + k];
    if (view->obj) tenon_bind_output(lane->context, k, NULL, 0, NULL);
    PyBuffer_Release(view);
  }
}

static PyObject *export_output(const tn_py_engine *e, tn_py_lane *lane, int index) {
  const tn_py_port *port = &e->ports[e->input_count + index];
  const Py_buffer *view = &lane->views[e->input_count + index];
  return view->obj ? tn_py_export_bound(tenon_output(lane->context, index), port, view)
                   : tn_py_export(lane, index, port);
}

static PyObject *collect_outputs(const tn_py_engine *e, tn_py_lane *lane, PyObject *chosen,
                                 bool by_name) {
  Py_ssize_t chosen_count = PyTuple_Size(chosen);
  Py_ssize_t count = chosen_count ? chosen_count : e->output_count;
  PyObject *all = by_name ? PyDict_New() : PyList_New(count);
  for (Py_ssize_t k = 0; all && k < count; k++) {
    int index = chosen_count ? find_output(e, PyTuple_GetItem(chosen, k)) : (int)k;
    const tn_py_port *port = &e->ports[e->input_count + index];
    PyObject *value = index < 0 ? NULL : export_output(e, lane, index);
    if (!value || (by_name ? PyDict_SetItem(all, port->name, value)
                           : PyList_SetItem(all, k, Py_NewRef(value))) != 0)
      Py_CLEAR(all);
    Py_XDECREF(value);
  }
  return all;
}

// A seed serves one call, since the next may come to another lane.
static bool run_with_seed(tn_py_lane *lane, PyObject *stop, PyObject *seed) {
  if (seed == Py_None) return tn_py_run(lane, stop, NULL);
  PyObject *integer = PyNumber_Index(seed);
  if (!integer) return false;
  uint64_t number = PyLong_AsUnsignedLongLong(integer);
  Py_DECREF(integer);
  if (PyErr_Occurred()) return false;
  bool has_run = tn_py_run(lane, stop, &number);
  tn_draw_seed(lane->context);
  return has_run;
}

// Gives the pending exception the type on which the package compiles another specialization.
static void raise_as_declined(void) {
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_Format(tn_py.declined, "%S", value);
  Py_XDECREF(type);
  Py_XDECREF(value);
  Py_XDECREF(traceback);
}

PyObject *tn_py_call(const tn_py_engine *e, tn_py_lane *lane, PyObject *const *arguments,
                     Py_ssize_t count, bool by_name) {
  if (count != 4) return PyErr_Format(PyExc_TypeError, "run() takes 4 arguments");
  PyObject *stop = arguments[2] == Py_None ? NULL : arguments[2];
  if (stop && !PyObject_TypeCheck(stop, (PyTypeObject *)tn_py.stop_type))
    return PyErr_Format(PyExc_TypeError, "run_options must be a tenon.RunOptions, not %R", stop);
  PyObject *feed = as_dict(arguments[0]);
  PyObject *chosen = feed ? choose_outputs(e, lane, arguments[1]) : NULL;
  PyObject *outputs = NULL;
  PyObject *arrays = PyDict_CheckExact(arguments[1]) ? arguments[1] : NULL;
  if (chosen && bind_inputs(e, lane, feed) && (!arrays || bind_outputs(e, lane, arrays)) &&
      run_with_seed(lane, stop, arguments[3]))
    outputs = collect_outputs(e, lane, chosen, by_name);
  if (!outputs && tn_take_declined(lane->context)) raise_as_declined();
  for (int k = 0; lane->lent && k < e->output_count; k++) {
    tn_give_back(lane->lent[k]);
    lane->lent[k] = NULL;
  }
  tenon_unbind_all(lane->context);
  if (arrays) unbind_outputs(e, lane);
  for (int k = 0; k < e->input_count; k++) PyBuffer_Release(&lane->views[k]);
  Py_XDECREF(chosen);
  Py_XDECREF(feed);
  return outputs;
}
