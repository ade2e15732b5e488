// python/binding/profile.c: the times of the kernels that one thread's runs call.
//
// The request belongs to the thread, so it reaches whichever program and lane a call comes to.
#include "python/binding/binding.h"

enum { FIRST_CAPACITY = 256, MOST_CALLS = 1 << 20 };

typedef struct call {
  int site;
  int64_t start_ns;
  int64_t end_ns;
} call;

struct tn_py_recording {
  call *calls;
  size_t count;
  size_t capacity;
};

static _Thread_local PyObject *wanted;  // The list to append to, or NULL.

PyObject *tn_py_record_kernels(PyObject *module, PyObject *list_or_none) {
  (void)module;
  PyObject *former = wanted;
  wanted = PyList_Check(list_or_none) ? Py_NewRef(list_or_none) : NULL;
  Py_XDECREF(former);
  return Py_NewRef(Py_None);
}

// Without the GIL. A profile that finds no memory has gaps, and the run goes on.
static void note_call(void *state, int site, int64_t start_ns, int64_t end_ns) {
  tn_py_recording *r = state;
  if (r->count == r->capacity) {
    size_t capacity = r->capacity ? 2 * r->capacity : FIRST_CAPACITY;
    call *calls = capacity <= MOST_CALLS ? realloc(r->calls, capacity * sizeof *calls) : NULL;
    if (!calls) return;
    r->calls = calls;
    r->capacity = capacity;
  }
  r->calls[r->count++] = (call){site, start_ns, end_ns};
}

tn_py_recording *tn_py_start_recording(tenon_context *context) {
  tn_py_recording *r = wanted ? calloc(1, sizeof *r) : NULL;
  if (r && tn_profile_start(context, NULL) == TENON_OK) tn_profile_listen(context, note_call, r);
  return r;
}

bool tn_py_finish_recording(tenon_context *context, tn_py_recording *r) {
  const tn_site_profile *sites = tn_profile_sites(context, &(int){0});
  bool is_well = true;
  for (size_t k = 0; wanted && is_well && k < r->count; k++) {
    const call *c = &r->calls[k];
    const char *nodes = sites[c->site].nodes;
    PyObject *item = Py_BuildValue("sNLL", sites[c->site].kernel, tn_py_text(nodes, strlen(nodes)),
                                   (long long)c->start_ns, (long long)c->end_ns);
    is_well = item && PyList_Append(wanted, item) == 0;
    Py_XDECREF(item);
  }
  tn_profile_stop(context);
  free(r->calls);
  free(r);
  return is_well;
}
