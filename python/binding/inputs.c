// python/binding/inputs.c: binding a Python value to an input.
//
// What `convert` returns is trusted to have the port's element type:
//
//   numbers   an ndarray, which is dense and aligned inside a sequence or a map
//   strings   a dense ndarray of objects, which are checked here
//   sequence  a tuple of those
//   map       (keys, values), each one of those
#include "python/binding/binding.h"

typedef struct tensor {
  int rank;
  int64_t shape[TN_MAX_RANK];
  const void *data;
  tenon_string *strings;  // Owned, as is this list of the bytes that some of them lie in.
  PyObject *encoded;
} tensor;

static void release_tensor(const tensor *t) {
  PyMem_Free(t->strings);
  Py_XDECREF(t->encoded);
}

static bool take_rank(const tn_py_port *port, Py_ssize_t rank, tensor *t) {
  t->rank = (int)rank;
  if (rank <= TN_MAX_RANK) return true;
  PyErr_Format(tn_py.input_error, "input '%U': the rank is %zd, but must be 0 to %d", port->name,
               rank, TN_MAX_RANK);
  return false;
}

static bool read_view(const tn_py_port *port, const Py_buffer *view, tensor *t) {
  if (!take_rank(port, view->ndim, t)) return false;
  for (int axis = 0; axis < t->rank; axis++) t->shape[axis] = view->shape[axis];
  t->data = view->buf;
  return true;
}

// Surrogates stand for bytes that are not UTF-8. NULL on failure.
static PyObject *encode_escaped(PyObject *text, tensor *t) {
  PyErr_Clear();
  if (!t->encoded) t->encoded = PyList_New(0);
  PyObject *bytes = t->encoded ? PyUnicode_AsEncodedString(text, "utf-8", "surrogateescape") : NULL;
  bool is_kept = bytes && PyList_Append(t->encoded, bytes) == 0;
  Py_XDECREF(bytes);
  return is_kept ? bytes : NULL;
}

static bool refuse_text(const tn_py_port *port, PyObject *text) {
  if (PyErr_Occurred()) {
    if (PyErr_ExceptionMatches(PyExc_UnicodeError))
      PyErr_Format(tn_py.input_error,
                   "input '%U': a string has a surrogate that stands for no byte", port->name);
    return false;
  }
  PyObject *type = PyType_GetName(Py_TYPE(text));
  if (type)
    PyErr_Format(tn_py.input_error, "input '%U': the type is %U, but the model takes strings",
                 port->name, type);
  Py_XDECREF(type);
  return false;
}

static bool read_text(const tn_py_port *port, PyObject *text, tensor *t, tenon_string *string) {
  Py_ssize_t size = 0;
  char *bytes = NULL;
  if (PyUnicode_CheckExact(text) || PyUnicode_Check(text)) {
    bytes = (char *)PyUnicode_AsUTF8AndSize(text, &size);
    if (!bytes) text = encode_escaped(text, t);
  }
  if (!bytes &&
      (!text || !PyBytes_Check(text) || PyBytes_AsStringAndSize(text, &bytes, &size) != 0))
    return refuse_text(port, text);
  *string = (tenon_string){bytes, (size_t)size};
  return true;
}

static bool read_strings(const tn_py_port *port, const Py_buffer *view, tensor *t) {
  Py_ssize_t count = view->len / view->itemsize;
  t->data = t->strings = PyMem_Malloc((size_t)count * sizeof *t->strings);
  if (!t->strings) return PyErr_NoMemory();
  for (Py_ssize_t k = 0; k < count; k++) {
    PyObject *text = ((PyObject **)view->buf)[k];
    if (!read_text(port, text ? text : Py_None, t, &t->strings[k])) return false;
  }
  return true;
}

// For what the runtime copies at once. The data lasts as long as `value` and `t`.
static bool read_dense(const tn_py_port *port, tenon_dtype dtype, PyObject *value, tensor *t) {
  Py_buffer view;
  if (!value || PyObject_GetBuffer(value, &view, PyBUF_C_CONTIGUOUS) != 0) return false;
  bool is_read =
      read_view(port, &view, t) && (dtype != TENON_STRING || read_strings(port, &view, t));
  PyBuffer_Release(&view);
  return is_read;
}

static bool require(tenon_status status, const tenon_error *error) {
  return status == TENON_OK || tn_py_fail(status, error);
}

// ---- Tensors

static bool bind_view(tenon_context *context, int index, const tn_py_port *port,
                      const Py_buffer *view) {
  tensor t;
  if (!read_view(port, view, &t)) return false;
  int64_t strides[TN_MAX_RANK];
  for (int axis = 0; axis < t.rank; axis++) strides[axis] = view->strides[axis] / view->itemsize;
  tenon_error error;
  return require(tenon_bind_index(context, index, tenon_port_dtype(port->port), t.rank, t.shape,
                                  strides, t.data, &error),
                 &error);
}

static bool bind_strings(tenon_context *context, int index, const tn_py_port *port,
                         PyObject *value) {
  tensor t = {0};
  tenon_error error;
  bool is_bound =
      read_dense(port, TENON_STRING, value, &t) &&
      require(tenon_bind_index(context, index, TENON_STRING, t.rank, t.shape, NULL, t.data, &error),
              &error);
  release_tensor(&t);
  return is_bound;
}

// numpy takes any byte but 0 for true, and kernels take only 1.
static bool has_plain_bools(const Py_buffer *view) {
  if (!PyBuffer_IsContiguous(view, 'C')) return false;
  enum { TOGETHER = 64 };  // The compiler makes vectors of a loop of fixed length.
  const uint8_t *bytes = view->buf;
  uint8_t lanes[TOGETHER] = {0}, all = 0;
  Py_ssize_t at = 0;
  for (; at + TOGETHER <= view->len; at += TOGETHER)
    for (int k = 0; k < TOGETHER; k++) lanes[k] |= bytes[at + k];
  for (int k = 0; k < TOGETHER; k++) all |= lanes[k];
  for (; at < view->len; at++) all |= bytes[at];
  return all <= 1;
}

// Fills `view`, and says whether the runtime can read it as it is.
static bool view_directly(const tn_py_port *port, PyObject *value, Py_buffer *view) {
  tn_dtype type = (tn_dtype)tenon_port_dtype(port->port);
  if ((PyObject *)Py_TYPE(value) != tn_py.ndarray || tenon_port_kind(port->port) != TENON_TENSOR ||
      type == TN_STRING || (type != TN_BOOL && tn_dtype_bits(type) < 8))
    return false;
  PyObject *dtype = PyObject_GetAttr(value, tn_py.dtype);
  bool is_same = dtype && PyObject_RichCompareBool(dtype, port->dtype, Py_EQ) == 1;
  Py_XDECREF(dtype);
  if (!is_same || PyObject_GetBuffer(value, view, PyBUF_STRIDES) != 0) {
    PyErr_Clear();
    return false;
  }
  bool fits = type != TN_BOOL || has_plain_bools(view);
  for (int axis = 0; axis < view->ndim; axis++) fits &= view->strides[axis] % view->itemsize == 0;
  if (!fits) PyBuffer_Release(view);
  return fits;
}

// ---- Containers

static bool bind_sequence(tenon_context *context, int index, const tn_py_port *port,
                          PyObject *elements) {
  Py_ssize_t length = PyTuple_Size(elements);
  if (length < 0) return false;
  tensor *tensors = PyMem_Calloc((size_t)length, sizeof *tensors);
  int *ranks = PyMem_Calloc((size_t)length, sizeof *ranks);
  const int64_t **shapes = PyMem_Calloc((size_t)length, sizeof *shapes);
  const void **data = PyMem_Calloc((size_t)length, sizeof *data);
  bool is_well = tensors && ranks && shapes && data;
  if (!is_well) PyErr_NoMemory();
  for (Py_ssize_t k = 0; is_well && k < length; k++) {
    is_well =
        read_dense(port, tenon_port_dtype(port->port), PyTuple_GetItem(elements, k), &tensors[k]);
    ranks[k] = tensors[k].rank;
    shapes[k] = tensors[k].shape;
    data[k] = tensors[k].data;
  }
  tenon_error error;
  is_well = is_well && require(tenon_bind_sequence(context, index, tenon_port_dtype(port->port),
                                                   length, ranks, shapes, data, &error),
                               &error);
  for (Py_ssize_t k = 0; tensors && k < length; k++) release_tensor(&tensors[k]);
  PyMem_Free(tensors);
  PyMem_Free(ranks);
  PyMem_Free(shapes);
  PyMem_Free(data);
  return is_well;
}

static bool bind_map(tenon_context *context, int index, const tn_py_port *port, PyObject *pair) {
  tensor keys = {0}, values = {0};
  tenon_error error;
  bool is_bound =
      read_dense(port, tenon_port_key_dtype(port->port), PyTuple_GetItem(pair, 0), &keys) &&
      read_dense(port, tenon_port_dtype(port->port), PyTuple_GetItem(pair, 1), &values) &&
      require(tenon_bind_map(context, index, keys.shape[0], tenon_port_key_dtype(port->port),
                             keys.data, tenon_port_dtype(port->port), values.data, &error),
              &error);
  release_tensor(&keys);
  release_tensor(&values);
  return is_bound;
}

static bool bind_converted(tenon_context *context, int index, const tn_py_port *port,
                           PyObject *value, Py_buffer *view) {
  tenon_kind kind = tenon_port_kind(port->port);
  if (kind == TENON_SEQUENCE) return bind_sequence(context, index, port, value);
  if (kind == TENON_MAP) return bind_map(context, index, port, value);
  if (tenon_port_dtype(port->port) == TENON_STRING)
    return bind_strings(context, index, port, value);
  return PyObject_GetBuffer(value, view, PyBUF_STRIDES) == 0 &&
         bind_view(context, index, port, view);
}

bool tn_py_bind(tenon_context *context, int index, const tn_py_port *port, PyObject *value,
                PyObject *convert, Py_buffer *view) {
  if (view_directly(port, value, view)) return bind_view(context, index, port, view);
  PyObject *converted = PyObject_CallFunctionObjArgs(convert, port->description, value, NULL);
  bool is_bound = converted && bind_converted(context, index, port, converted, view);
  Py_XDECREF(converted);
  return is_bound;
}
