// python/binding/loan.c: the type Loan, which owns the memory that a run wrote an output to.
//
// The caller's array lies in it, so nothing is copied. The context has given that memory up, and no
// run touches it while any view of it lives. Afterwards it goes back for a later run, which is thus
// spared fresh pages. A present may lie in a view of runtime/caches/lending.h instead.
#include "python/binding/binding.h"

typedef struct loan {
  PyObject header;
  tn_py_lane *lane;
  int output;
  tn_block block;
  Py_ssize_t size;
  tn_lent_present *present;  // In the place of the lane and the block.
} loan;

PyObject *tn_py_lend_output(tn_py_lane *lane, int output, size_t size) {
  loan *l = (loan *)PyType_GenericAlloc((PyTypeObject *)tn_py.loan_type, 0);
  if (!l) return NULL;
  l->lane = lane;
  l->output = output;
  l->block = tn_detach_output(lane->context, output);
  l->size = (Py_ssize_t)size;
  lane->loans++;
  return (PyObject *)l;
}

PyObject *tn_py_lend_present(tn_py_lane *lane, int output) {
  loan *l = (loan *)PyType_GenericAlloc((PyTypeObject *)tn_py.loan_type, 0);
  if (!l) return NULL;
  l->present = lane->lent[output];
  l->size = (Py_ssize_t)l->present->span;
  lane->lent[output] = NULL;
  return (PyObject *)l;
}

static void destroy(PyObject *self) {
  const loan *l = (loan *)self;
  if (l->lane) tn_py_end_loan(l->lane, l->output, l->block);
  tn_give_back(l->present);
  PyObject *type = (PyObject *)Py_TYPE(self);
  PyObject_Free(self);
  Py_DECREF(type);
}

static int get_buffer(PyObject *self, Py_buffer *view, int flags) {
  const loan *l = (loan *)self;
  return PyBuffer_FillInfo(view, self, l->present ? l->present->data : l->block.data, l->size, 0,
                           flags);
}

static PyType_Slot slots[] = {{Py_tp_dealloc, destroy}, {Py_bf_getbuffer, get_buffer}, {0}};
PyType_Spec tn_py_loan_spec = {"tenon._runtime.Loan", sizeof(loan), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
