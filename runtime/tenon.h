// tenon.h: running compiled models, from C or C++. docs/runtime.md has an example.
//
// A model is immutable, and any number of threads may share it. A context holds the memory and
// the worker threads for running one model, and serves one calling thread at a time.
//
// The library never exits or prints. A function that can fail returns a status, and explains a
// failure in `*error` unless that is NULL. Any other function takes a NULL model, port, context or
// value only where its comment says so.
#ifndef TENON_H
#define TENON_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// Of this header. The build and the Python package take theirs from here.
#define TENON_VERSION_MAJOR 0
#define TENON_VERSION_MINOR 1
#define TENON_VERSION_PATCH 0
// As text, such as "1.2.3".
#define TENON_VERSION TENON_SPELL_(TENON_VERSION_MAJOR, TENON_VERSION_MINOR, TENON_VERSION_PATCH)
#define TENON_SPELL_(a, b, c) TENON_QUOTE_(a) "." TENON_QUOTE_(b) "." TENON_QUOTE_(c)
#define TENON_QUOTE_(number) #number

#define TENON_API __attribute__((visibility("default")))

// Later versions may add statuses: treat any but TENON_OK as a failure.
typedef enum tenon_status {
  TENON_OK = 0,
  TENON_INVALID_ARGUMENT = 1,  // A wrong call, or inputs that the model does not accept.
  TENON_BAD_ARTIFACT = 2,      // Not a compiled model, or a damaged one.
  TENON_UNSUPPORTED = 3,       // It needs a newer version, or another CPU or C library.
  TENON_IO_ERROR = 4,
  TENON_NO_MEMORY = 5,
  TENON_MISMATCH = 6,  // Only from tenon_last_check().
  TENON_CANCELLED = 7,
  TENON_INTERNAL_ERROR = 8  // Only from the compiler: a fault in Tenon itself.
} tenon_status;

// The message quotes the model's names as they are, control characters included. One that is too
// long loses its middle.
typedef struct tenon_error {
  char message[1024];
} tenon_error;

// An element type, by its number in ONNX's TensorProto.DataType; the common ones have names here.
// A bool is a byte that is 0 or 1, and a type narrower than a byte takes a whole one.
typedef int32_t tenon_dtype;
enum {
  TENON_FLOAT32 = 1,
  TENON_UINT8 = 2,
  TENON_INT8 = 3,
  TENON_UINT16 = 4,
  TENON_INT16 = 5,
  TENON_INT32 = 6,
  TENON_INT64 = 7,
  TENON_STRING = 8,  // An element is a tenon_string.
  TENON_BOOL = 9,
  TENON_FLOAT16 = 10,
  TENON_FLOAT64 = 11,
  TENON_UINT32 = 12,
  TENON_UINT64 = 13,
  TENON_BFLOAT16 = 16
};

// Any bytes; ONNX expects UTF-8. Those of an output are followed by a NUL.
typedef struct tenon_string {
  const char *bytes;
  size_t size;
} tenon_string;

typedef int32_t tenon_kind;
enum {
  TENON_NONE = 0,  // The value of an optional that is empty.
  TENON_TENSOR = 1,
  TENON_SEQUENCE = 2,  // Of tensors, each with its own rank and shape, or of maps.
  TENON_MAP = 3
};

typedef struct tenon_model tenon_model;
typedef struct tenon_port tenon_port;  // An input or an output, as the model declares it.
typedef struct tenon_context tenon_context;
typedef struct tenon_value tenon_value;  // An output of one run.
typedef struct tenon_pool tenon_pool;

// It is copied, and `state` must outlive what it serves. It is called on the threads that call the
// library, and never by a worker.
typedef struct tenon_allocator {
  void *(*allocate)(void *state, size_t size);  // At a multiple of 64, or NULL.
  void (*release)(void *state, void *memory);
  void *state;
} tenon_allocator;

// Options are structs that later versions may lengthen. Zero one, set its `size` to its sizeof,
// and fill in what you need: 0 is each default, and a NULL pointer stands for all of them.

// ---- Models. Ports and strings live as long as their model.

// Opening copies the artifact into memory and verifies the copy, so damage is refused and nothing
// that happens to the original afterwards matters. These flags change that.
enum {
  // You vouch that the bytes are whole, and stay as they are while the model is open. They are used
  // in place, where processes share a file's, and the weights are not verified.
  TENON_ASSUME_INTACT = 4,
  TENON_VERIFY_WEIGHTS = 1,  // Verifies them on opening, even with TENON_ASSUME_INTACT.
  // Of bytes that are linked into the program: they are verified, and run, in place.
  TENON_CODE_IS_EXECUTABLE = 2
};

typedef struct tenon_model_options {
  size_t size;
  uint64_t flags;
  const tenon_allocator *allocator;  // Also the default of the model's contexts.
} tenon_model_options;

// A .tenon file holds native code: trust it as you would a shared library. On failure `*model` is
// NULL.
TENON_API tenon_status tenon_model_open(const char *path, const tenon_model_options *options,
                                        tenon_model **model, tenon_error *error);
// Where a flag has `bytes` used in place, they must outlive the model. That takes an address at a
// multiple of 64: TENON_ASSUME_INTACT copies any others.
TENON_API tenon_status tenon_model_open_memory(const void *bytes, size_t size,
                                               const tenon_model_options *options,
                                               tenon_model **model, tenon_error *error);
// Destroy the model's contexts first. Accepts NULL.
TENON_API void tenon_model_close(tenon_model *model);

// Which of the artifact's targets was chosen for this CPU, such as "x86-64-v3".
TENON_API const char *tenon_model_target(const tenon_model *model);

TENON_API int tenon_model_input_count(const tenon_model *model);
TENON_API int tenon_model_output_count(const tenon_model *model);
// NULL where the index is out of range.
TENON_API const tenon_port *tenon_model_input(const tenon_model *model, int index);
TENON_API const tenon_port *tenon_model_output(const tenon_model *model, int index);
// The index, or -1 where there is no such name.
TENON_API int tenon_model_find_input(const tenon_model *model, const char *name);
TENON_API int tenon_model_find_output(const tenon_model *model, const char *name);

TENON_API int tenon_model_metadata_count(const tenon_model *model);
// NULL where the index is out of range.
TENON_API const char *tenon_model_metadata_key(const tenon_model *model, int index);
TENON_API const char *tenon_model_metadata_value(const tenon_model *model, int index);

// Where the model was compiled with every dimension fixed or bounded: the workspace that suits any
// run on that many threads (0 for the default). Otherwise -1.
TENON_API int64_t tenon_model_workspace_bytes(const tenon_model *model, int threads);

TENON_API const char *tenon_port_name(const tenon_port *port);
TENON_API tenon_kind tenon_port_kind(const tenon_port *port);
// Whether it may be empty. Such an input is empty while it is not bound.
TENON_API int tenon_port_is_optional(const tenon_port *port);
// Of the tensor, the sequence's tensors or the map's values.
TENON_API tenon_dtype tenon_port_dtype(const tenon_port *port);
// Of a map or a sequence of maps; otherwise 0.
TENON_API tenon_dtype tenon_port_key_dtype(const tenon_port *port);
TENON_API int tenon_port_rank(const tenon_port *port);  // -1 unless it is a tensor.
// The fixed size of an axis; -1 where it is symbolic, or there is no such axis.
TENON_API int64_t tenon_port_extent(const tenon_port *port, int axis);
// A symbolic axis's name, or its formula such as "past + seq"; otherwise NULL. A formula of over
// 2,000 parts is only numbered, as in "(formula 87)".
TENON_API const char *tenon_port_extent_name(const tenon_port *port, int axis);
// Whether this is an input with a default value, which need not be bound.
TENON_API int tenon_port_has_default(const tenon_port *port);
// For a past of --cache, the index of its present, and for a present that of its past; else -1.
TENON_API int tenon_port_cache_partner(const tenon_port *port);
// The axis along which a past or a present grows; -1 for one that does not, or any other port.
TENON_API int tenon_port_cache_axis(const tenon_port *port);

// ---- Pools. Contexts of any models may share one. A kernel that finds it busy runs on its caller.

typedef void tenon_job(void *argument, int index);

typedef struct tenon_pool_options {
  size_t size;
  // With the calling thread. The default is one for each CPU that this thread may run on, within
  // its container's quota. The count never changes a result.
  size_t threads;
  const tenon_allocator *allocator;
  // Your own threads, in place of the library's: calls job(argument, index) once for each index
  // below `count`, on any threads and in any order, and returns when all have returned.
  void (*run)(void *state, int count, tenon_job *job, void *argument);
  void *state;
} tenon_pool_options;

// On failure `*pool` is NULL.
TENON_API tenon_status tenon_pool_create(const tenon_pool_options *options, tenon_pool **pool,
                                         tenon_error *error);
// Destroy the pool's contexts first. Accepts NULL.
TENON_API void tenon_pool_destroy(tenon_pool *pool);

// ---- Contexts

typedef struct tenon_context_options {
  size_t size;
  size_t threads;    // As for a pool, of the context's own;
  tenon_pool *pool;  // or one to use instead.
  const tenon_allocator *allocator;
  // tenon_model_workspace_bytes() or more, at a multiple of 64. It holds nothing between runs, so
  // contexts that never run at once may share it.
  void *workspace;
  size_t workspace_bytes;
} tenon_context_options;

// On failure `*context` is NULL.
TENON_API tenon_status tenon_context_create(const tenon_model *model,
                                            const tenon_context_options *options,
                                            tenon_context **context, tenon_error *error);
// Accepts NULL.
TENON_API void tenon_context_destroy(tenon_context *context);
// Gives back the memory for intermediate values until the next run, unless it is the caller's.
// Outputs, bindings and KV caches stay.
TENON_API void tenon_context_release_workspace(tenon_context *context);

// While this is set, runs end soon with TENON_CANCELLED. It may be called during a run, from any
// thread or a signal handler.
TENON_API void tenon_context_set_cancelled(tenon_context *context, int cancelled);
// How many share a kernel, with the calling one.
TENON_API int tenon_context_threads(const tenon_context *context);
// Restarts the random operators: equal seeds give equal sequences of runs. The default seed comes
// from the operating system.
TENON_API void tenon_context_set_seed(tenon_context *context, uint64_t seed);

// The functions of custom operators (docs/custom-operators.md), which need libffi. Cast any
// function to this type. It is called on the thread that runs the model.
typedef void (*tenon_function)(void);
// Replaces any earlier function of that name, and NULL forgets it. A name that the model does not
// call is ignored, and a run that comes to a missing function fails.
TENON_API tenon_status tenon_context_set_function(tenon_context *context, const char *name,
                                                  tenon_function function, tenon_error *error);
// Takes the functions that are still missing from a shared library, which is found as dlopen()
// finds it, and is never unloaded.
TENON_API tenon_status tenon_context_load_library(tenon_context *context, const char *path,
                                                  tenon_error *error);

// Binds an input until it is bound again. `shape` and `strides` are copied; `data` is borrowed,
// and read during each run. `strides` count elements, and NULL means dense and row-major. Data
// that is not dense, or not aligned for its type, costs a copy in each run. Strings are copied
// at once. A failure leaves the input unbound.
TENON_API tenon_status tenon_bind(tenon_context *context, const char *name, tenon_dtype dtype,
                                  int rank, const int64_t *shape, const int64_t *strides,
                                  const void *data, tenon_error *error);
TENON_API tenon_status tenon_bind_index(tenon_context *context, int index, tenon_dtype dtype,
                                        int rank, const int64_t *shape, const int64_t *strides,
                                        const void *data, tenon_error *error);
// Tensor k has ranks[k] extents at shapes[k], and dense elements at data[k]. All is copied.
TENON_API tenon_status tenon_bind_sequence(tenon_context *context, int index, tenon_dtype dtype,
                                           int64_t length, const int *ranks,
                                           const int64_t *const *shapes, const void *const *data,
                                           tenon_error *error);
// `length` keys, which must be distinct, and as many values. All is copied.
TENON_API tenon_status tenon_bind_map(tenon_context *context, int index, int64_t length,
                                      tenon_dtype key_dtype, const void *keys, tenon_dtype dtype,
                                      const void *values, tenon_error *error);
// Forget one binding or all: an input has its default value again, and an optional is empty.
TENON_API void tenon_unbind(tenon_context *context, int index);
TENON_API void tenon_unbind_all(tenon_context *context);

// Has runs write a tensor of numbers to `buffer`, which is aligned for its elements and may overlap
// inputs. A run that needs more than `size` bytes fails, and one that fails may have written to it.
// NULL returns to the context's memory.
TENON_API tenon_status tenon_bind_output(tenon_context *context, int index, void *buffer,
                                         size_t size, tenon_error *error);

// What a run would give and need, without running or reading data. input_shapes[k] has the extents
// of input k, or is NULL for the shape that is bound. output_shapes[k] receives those of output k
// if it is a tensor. An extent that depends on data is -1, and so is the workspace where nothing
// bounds it. Any pointer but `context` may be NULL.
TENON_API tenon_status tenon_plan(tenon_context *context, const int64_t *const *input_shapes,
                                  int64_t *const *output_shapes, int64_t *workspace_bytes,
                                  tenon_error *error);

// After a failure there are no outputs, and the context can run again.
TENON_API tenon_status tenon_run(tenon_context *context, tenon_error *error);

// In a model that was compiled with --cache, a past that is not bound is the last run's present,
// which stays in the context and is empty at first. This keeps the first `length` positions of
// each, so 0 begins a new text. A failure changes nothing. docs/caches.md has more.
TENON_API tenon_status tenon_context_rewind(tenon_context *context, int64_t length,
                                            tenon_error *error);

// A model that was compiled with --checked repeats its first run, and every 100th after that, at a
// lower level of optimization. This sets that interval, and 0 stops the checks.
TENON_API tenon_status tenon_context_set_check_interval(tenon_context *context, int64_t interval,
                                                        tenon_error *error);
// TENON_MISMATCH if the last run was repeated and the outputs differed, another failure if it could
// not be repeated, and otherwise TENON_OK. The run's own outputs stand in any case.
TENON_API tenon_status tenon_last_check(const tenon_context *context, tenon_error *error);

// An output of the last run; NULL where that failed or the index is out of range. It belongs to
// the context and lasts until the next run, to which it may be bound as an input.
TENON_API const tenon_value *tenon_output(const tenon_context *context, int index);

TENON_API tenon_kind tenon_value_kind(const tenon_value *value);
// Of a sequence or a map; otherwise 0.
TENON_API int64_t tenon_value_length(const tenon_value *value);
// A tensor or a map. NULL unless `value` is a sequence and the index is in range.
TENON_API const tenon_value *tenon_value_element(const tenon_value *value, int64_t index);
// A tensor of rank 1. NULL unless `value` is a map.
TENON_API const tenon_value *tenon_value_keys(const tenon_value *value);

// These describe a tensor, or a map's values in the order of its keys. Any other value has a rank
// of -1 and no shape or data.
TENON_API tenon_dtype tenon_value_dtype(const tenon_value *value);
TENON_API int tenon_value_rank(const tenon_value *value);
TENON_API const int64_t *tenon_value_shape(const tenon_value *value);
// Dense and row-major. For the present of a KV cache this makes a copy, and is NULL without the
// memory.
TENON_API const void *tenon_value_data(const tenon_value *value);

#ifdef __cplusplus
}
#endif

#endif
