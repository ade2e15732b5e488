// python/binding/outputs.c: a run's output as an ndarray, a list, a dict or None.
#include "python/binding/binding.h"

// Python.h has to come before the system's headers.
#include "base/values/element.h"

enum {
  LEAST_LENT_BYTES = 16 << 10,  // A smaller output is quicker to copy.
  LONG_COPY_BYTES = 1 << 20,    // A smaller copy is over before another thread could use the GIL.
};

// Takes `item`, which may be NULL. On failure it drops the list.
static void set_item(PyObject **list, int64_t index, PyObject *item) {
  if (!item || PyList_SetItem(*list, index, item) != 0) Py_CLEAR(*list);
}

static PyObject *tuple_of(const int64_t *numbers, int count, int64_t factor) {
  PyObject *tuple = PyTuple_New(count);
  for (int k = 0; tuple && k < count; k++) {
    PyObject *number = PyLong_FromLongLong(numbers[k] * factor);
    if (!number || PyTuple_SetItem(tuple, k, number) != 0) Py_CLEAR(tuple);
  }
  return tuple;
}

static PyObject *shape_of(const tenon_value *value) {
  return tuple_of(tenon_value_shape(value), tenon_value_rank(value), 1);
}

// In the memory of `loan`, unless that is NULL.
static PyObject *new_array(const tenon_value *value, PyObject *dtype, PyObject *loan) {
  PyObject *shape = shape_of(value);
  PyObject *maker = loan ? tn_py.ndarray : tn_py.empty;
  PyObject *array = shape ? PyObject_CallFunctionObjArgs(maker, shape, dtype, loan, NULL) : NULL;
  Py_XDECREF(shape);
  return array;
}

static bool fill_with_numbers(PyObject *array, const tenon_value *value) {
  Py_buffer view;
  if (PyObject_GetBuffer(array, &view, PyBUF_WRITABLE) != 0) return false;
  PyThreadState *thread = view.len >= LONG_COPY_BYTES ? PyEval_SaveThread() : NULL;
  bool is_filled = !view.len || tn_write_value(value, view.buf);
  // The runtime extends a narrow integer's sign through its byte, and ml_dtypes does not.
  tn_dtype type = (tn_dtype)tenon_value_dtype(value);
  if (is_filled && tn_dtype_is(type, TN_NARROW_SIGNED))
    for (Py_ssize_t k = 0; k < view.len; k++)
      ((uint8_t *)view.buf)[k] &= (uint8_t)((1U << tn_dtype_bits(type)) - 1);
  if (thread) PyEval_RestoreThread(thread);
  PyBuffer_Release(&view);
  return is_filled || PyErr_NoMemory();
}

// A model's own strings keep their addresses, so a few labels that recur are decoded only once.
static bool fill_with_strings(PyObject *array, const tenon_value *value) {
  enum { RECENT = 64 };
  Py_buffer view;
  if (PyObject_GetBuffer(array, &view, PyBUF_WRITABLE) != 0) return false;
  const tenon_string *strings = tenon_value_data(value);
  PyObject **items = view.buf;
  Py_ssize_t recent[RECENT] = {0}, k = 0, count = view.len / view.itemsize;
  for (; k < count; k++) {
    Py_ssize_t *last = &recent[(uintptr_t)strings[k].bytes % RECENT];
    PyObject *text = *last < k && strings[*last].bytes == strings[k].bytes
                         ? Py_NewRef(items[*last])
                         : tn_py_text(strings[k].bytes, strings[k].size);
    if (!text) break;
    Py_XDECREF(items[k]);
    items[k] = text;
    *last = k;
  }
  PyBuffer_Release(&view);
  return k == count;
}

static PyObject *copy_tensor(const tenon_value *value, PyObject *dtype) {
  PyObject *array = new_array(value, dtype, NULL);
  bool has_strings = tenon_value_dtype(value) == TENON_STRING;
  if (array && !(has_strings ? fill_with_strings : fill_with_numbers)(array, value))
    Py_CLEAR(array);
  return array;
}

// ---- Containers

static PyObject *copy_element(const tenon_value *value, int64_t k) {
  tn_dtype type = (tn_dtype)tenon_value_dtype(value);
  const void *data = tenon_value_data(value);
  if (type == TN_STRING)
    return tn_py_text(((const tenon_string *)data)[k].bytes, ((const tenon_string *)data)[k].size);
  if (tn_dtype_is(type, TN_ANY_FLOAT))
    return PyFloat_FromDouble(tn_element_as_double(type, data, k));
  int64_t integer = tn_element_as_int(type, data, k);
  if (type == TN_BOOL) return PyBool_FromLong(integer != 0);
  return type == TN_U64 ? PyLong_FromUnsignedLongLong((uint64_t)integer)
                        : PyLong_FromLongLong(integer);
}

static PyObject *copy_keys(const tenon_value *map) {
  PyObject *keys = PyList_New(tenon_value_length(map));
  for (int64_t k = 0; keys && k < tenon_value_length(map); k++)
    set_item(&keys, k, copy_element(tenon_value_keys(map), k));
  return keys;
}

// `*keys` starts as NULL, and then serves all the maps of a sequence.
static PyObject *copy_map(const tenon_value *value, PyObject **keys) {
  if (!*keys) *keys = copy_keys(value);
  PyObject *map = *keys ? PyDict_New() : NULL;
  for (int64_t k = 0, length = tenon_value_length(value); map && k < length; k++) {
    PyObject *element = copy_element(value, k);
    if (!element || PyDict_SetItem(map, PyList_GetItem(*keys, k), element) != 0) Py_CLEAR(map);
    Py_XDECREF(element);
  }
  return map;
}

static PyObject *copy_value(const tenon_value *value, PyObject *dtype, PyObject **keys) {
  switch (tenon_value_kind(value)) {
    case TENON_TENSOR: return copy_tensor(value, dtype);
    case TENON_MAP: return copy_map(value, keys);
    case TENON_SEQUENCE: break;
    default: return Py_NewRef(Py_None);
  }
  int64_t length = tenon_value_length(value);
  PyObject *list = PyList_New(length);
  for (int64_t k = 0; list && k < length; k++)
    set_item(&list, k, copy_value(tenon_value_element(value, k), dtype, keys));
  return list;
}

static PyObject *export_present(tn_py_lane *lane, int output, PyObject *dtype) {
  const tenon_value *value = tenon_output(lane->context, output);
  int64_t size = tn_dtype_size((tn_dtype)tenon_value_dtype(value));
  const int64_t *strides = lane->lent[output]->strides;
  PyObject *loan = tn_py_lend_present(lane, output);
  if (!loan) return NULL;
  return PyObject_CallFunction(tn_py.ndarray, "NONiN", shape_of(value), dtype, loan, 0,
                               tuple_of(strides, tenon_value_rank(value), size));
}

PyObject *tn_py_export(tn_py_lane *lane, int output, const tn_py_port *port) {
  const tenon_value *value = tenon_output(lane->context, output);
  bool is_as_numpy_holds_it = !tn_dtype_is(tenon_value_dtype(value), TN_NARROW_SIGNED);
  if (lane->lent && lane->lent[output] && is_as_numpy_holds_it)
    return export_present(lane, output, port->dtype);
  size_t size = tn_detachable_bytes(lane->context, output);
  if (size >= LEAST_LENT_BYTES && is_as_numpy_holds_it) {
    PyObject *loan = tn_py_lend_output(lane, output, size);
    PyObject *array = loan ? new_array(value, port->dtype, loan) : NULL;
    Py_XDECREF(loan);
    return array;
  }
  PyObject *keys = NULL, *copy = copy_value(value, port->dtype, &keys);
  Py_XDECREF(keys);
  return copy;
}

PyObject *tn_py_export_bound(const tenon_value *value, const tn_py_port *port,
                             const Py_buffer *view) {
  bool fits = tenon_value_rank(value) == view->ndim &&
              tn_dtype_size((tn_dtype)tenon_value_dtype(value)) == view->itemsize;
  for (int axis = 0; fits && axis < view->ndim; axis++)
    fits = tenon_value_shape(value)[axis] == view->shape[axis];
  if (fits) return fill_with_numbers(view->obj, value) ? Py_NewRef(view->obj) : NULL;
  PyObject *shape = shape_of(value);
  if (shape)
    PyErr_Format(tn_py.input_error, "output '%U': the shape is %R, and its buffer has another",
                 port->name, shape);
  Py_XDECREF(shape);
  return NULL;
}
