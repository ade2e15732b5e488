// python/binding/module.c: the module's contents, and failures as exceptions.
#include "python/binding/binding.h"

tn_python_names tn_py;

// Bytes that are not UTF-8 survive the way out and back in.
PyObject *tn_py_text(const char *bytes, size_t size) {
  return PyUnicode_DecodeUTF8(bytes, (Py_ssize_t)size, "surrogateescape");
}

bool tn_py_fail(tenon_status status, const tenon_error *error) {
  PyObject *type = tn_py.error;
  if (status == TENON_INVALID_ARGUMENT) type = tn_py.input_error;
  if (status == TENON_NO_MEMORY) type = PyExc_MemoryError;
  PyErr_Format(type, "%s", error->message);
  return false;
}

// The caller vouches for the memory, as one of ONNX Runtime's IOBinding does.
static PyObject *memory_at(PyObject *module, PyObject *arguments) {
  (void)module;
  PyObject *number;
  Py_ssize_t size;
  if (!PyArg_ParseTuple(arguments, "O!n", &PyLong_Type, &number, &size)) return NULL;
  char *address = PyLong_AsVoidPtr(number);
  if (PyErr_Occurred()) return NULL;
  if (!address || size < 0)
    return PyErr_Format(tn_py.input_error, "there are no %zd bytes at address %S", size, number);
  return PyMemoryView_FromMemory(address, size, PyBUF_WRITE);
}

static bool import_name(PyObject **place, const char *module_name, const char *name) {
  PyObject *module = PyImport_ImportModule(module_name);
  *place = module ? PyObject_GetAttrString(module, name) : NULL;
  Py_XDECREF(module);
  return *place != NULL;
}

static bool add_type(PyObject *module, PyType_Spec *spec, PyObject **type) {
  *type = PyType_FromSpec(spec);
  return *type && PyModule_AddType(module, (PyTypeObject *)*type) == 0;
}

static bool fill(PyObject *module) {
  tn_py.dtype = PyUnicode_InternFromString("dtype");
  return tn_py.dtype && import_name(&tn_py.ndarray, "numpy", "ndarray") &&
         import_name(&tn_py.empty, "numpy", "empty") &&
         import_name(&tn_py.error, "tenon._errors", "Error") &&
         import_name(&tn_py.input_error, "tenon._errors", "InputError") &&
         import_name(&tn_py.declined, "tenon._errors", "DeclinedInputError") &&
         import_name(&tn_py.compile_error, "tenon._errors", "CompileError") &&
         add_type(module, &tn_py_origin_spec, &tn_py.origin_type) &&
         add_type(module, &tn_py_engine_spec, &tn_py.engine_type) &&
         add_type(module, &tn_py_cursor_spec, &tn_py.cursor_type) &&
         add_type(module, &tn_py_stop_spec, &tn_py.stop_type) &&
         add_type(module, &tn_py_loan_spec, &tn_py.loan_type) &&
         PyModule_AddStringConstant(module, "VERSION", TENON_VERSION) == 0 &&
         tn_py_watch_main_thread() && tn_py_prepare_lanes();
}

PyMODINIT_FUNC PyInit__runtime(void);

PyMODINIT_FUNC PyInit__runtime(void) {
  static PyMethodDef functions[] = {{"relabel_dlpack", tn_py_relabel_dlpack, METH_O, NULL},
                                    {"memory_at", memory_at, METH_VARARGS, NULL},
                                    {"record_kernels", tn_py_record_kernels, METH_O, NULL},
                                    {0}};
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tenon._runtime", .m_size = -1,
                                   .m_methods = functions};
  PyObject *module = PyModule_Create(&definition);
  if (module && !fill(module)) Py_CLEAR(module);
  return module;
}
