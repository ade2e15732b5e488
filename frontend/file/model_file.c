// Files are mapped and never read, so weights cost no memory until something touches them.
#include "frontend/file/model_file.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/system/overwrite.h"

static void unmap(void *mapping) {
  const tn_bytes *bytes = mapping;
  munmap((void *)bytes->data, bytes->size);
}

// Returns why it cannot, or NULL.
static const char *map_descriptor(int descriptor, tn_bytes *bytes) {
  struct stat status;
  if (fstat(descriptor, &status) != 0) return strerror(errno);
  if (S_ISDIR(status.st_mode)) return "it is a folder";
  if (!S_ISREG(status.st_mode)) return "it is not a regular file";
  bytes->size = (size_t)status.st_size;
  bytes->data = bytes->size ? mmap(NULL, bytes->size, PROT_READ, MAP_PRIVATE, descriptor, 0) : "";
  return bytes->data == MAP_FAILED ? strerror(errno) : NULL;
}

static tn_bytes *map_file(tn_arena *arena, const char *path, const char *description) {
  tn_bytes *bytes = TN_NEW(arena, tn_bytes);
  int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);  // A pipe must not block.
  const char *failure = descriptor < 0 ? strerror(errno) : map_descriptor(descriptor, bytes);
  if (descriptor >= 0) close(descriptor);
  if (failure)
    tn_raise(tn_arena_diag(arena), TN_IO_ERROR, "cannot read %s: %s", description, failure);
  if (bytes->size) tn_arena_defer(arena, unmap, bytes);
  return bytes;
}

// ---- The model

static const char lfs_pointer[] = "version https://git-lfs";

static bool starts_with(tn_bytes bytes, const char *prefix) {
  return bytes.size >= strlen(prefix) && memcmp(bytes.data, prefix, strlen(prefix)) == 0;
}

typedef struct format {
  size_t offset;
  const char *mark;
  const char *what;
} format;

// What people mistake for a model. A mark that is further in says more, and so comes first.
static const format formats[] = {
    {257, "ustar", "a tar archive; unpack it first"},
    {128, "TENON\r\n", "a compiled model; give the ONNX file"},
    {8, "{\"", "a safetensors checkpoint, which holds only weights; export the model to ONNX"},
    {4, "ORTM", "ONNX Runtime's own .ort format; use the .onnx file that it was made from"},
    {4, "TFL3", "a TensorFlow Lite model; convert it to ONNX"},
    {0, lfs_pointer, "a Git LFS pointer; fetch the real file with 'git lfs pull'"},
    {0, "<", "an HTML or XML page; the download probably failed"},
    {0, "{", "JSON text"},
    {0, "PK\3\4", "a zip archive, such as a PyTorch or Keras checkpoint; export it to ONNX"},
    {0, "\x80\2", "a Python pickle, such as an older PyTorch checkpoint; export it to ONNX"},
    {0, "\x80\3", "a Python pickle; export it to ONNX"},
    {0, "\x80\4", "a Python pickle; export it to ONNX"},
    {0, "\x80\5", "a Python pickle; export it to ONNX"},
    {0, "\x1f\x8b", "a gzip archive; unpack it first"},
    {0, "\x89HDF", "an HDF5 checkpoint; export it to ONNX"},
    {0, "\x93NUMPY", "a numpy array; the model comes first, and then its inputs"},
    {0, "GGUF", "a GGUF file"},
};

static tn_bytes after(tn_bytes bytes, size_t count) {
  if (count > bytes.size) count = bytes.size;
  return (tn_bytes){bytes.data + count, bytes.size - count};
}

// NULL where it is none of those.
static const char *recognize(tn_bytes bytes) {
  tn_bytes text = starts_with(bytes, "\xef\xbb\xbf") ? after(bytes, 3) : bytes;
  while (text.size && isspace((unsigned char)*text.data)) text = after(text, 1);
  for (const format *f = formats; f < formats + TN_COUNT_OF(formats); f++)
    if (starts_with(f->offset ? after(bytes, f->offset) : text, f->mark)) return f->what;
  return NULL;
}

static char *folder_of(tn_arena *arena, const char *path) {
  return dirname(tn_arena_format(arena, "%s", path));
}

static const char *data_folder(const tn_model_file *file) {
  return file->places.folder ? file->places.folder : folder_of(file->arena, file->path);
}

static const char *without_dot(const char *location) {
  return strncmp(location, "./", 2) == 0 ? location + 2 : location;
}

// The file that the user gives for it, or NULL.
static const char *given_path(const tn_model_file *file, const char *location) {
  for (int k = file->places.files.count - 1; k >= 0; k--) {
    const tn_data_file *given = &file->places.files.items[k];
    if (strcmp(without_dot(given->location), without_dot(location)) == 0) return given->path;
  }
  return NULL;
}

static const char *data_path(const tn_model_file *file, const char *location) {
  const char *given = given_path(file, location);
  return given ? given : tn_arena_format(file->arena, "%s/%s", data_folder(file), location);
}

// All of them, since the model also needs those that these options leave unread.
static void declare_data_files(ProtobufCMessage *message, void *argument) {
  const tn_model_file *file = argument;
  if (message->descriptor != &tn_pb__tensor__descriptor) {
    tn_visit_children(message, declare_data_files, argument);
    return;
  }
  const TnPb__Tensor *tensor = (const TnPb__Tensor *)message;
  for (size_t k = 0; k < tensor->n_external_data; k++)
    if (strcmp(tensor->external_data[k]->key, "location") == 0)
      tn_declare_input(tn_arena_diag(file->arena),
                       data_path(file, tensor->external_data[k]->value));
}

typedef struct parsing {
  tn_model_file *file;
  tn_bytes bytes;
} parsing;

static void parse(void *argument) {
  parsing *p = argument;
  p->file->model = tn_wire_read(p->file->arena, &tn_pb__model__descriptor, p->bytes);
  if (!p->file->model->graph)
    tn_raise(tn_arena_diag(p->file->arena), TN_INVALID, "it has no graph");
}

tn_model_file *tn_model_file_open(tn_arena *arena, const char *path, const tn_data_places *places) {
  tn_diag *diag = tn_arena_diag(arena);
  tn_model_file *file = TN_NEW(arena, tn_model_file);
  *file = (tn_model_file){.arena = arena, .path = path, .data_files = {.arena = arena}};
  if (places) file->places = *places;
  file->strings = tn_strings_create(arena);
  tn_declare_input(diag, path);
  parsing p = {file, *map_file(arena, path, "the file")};
  if (p.bytes.size == 0) tn_raise(diag, TN_INVALID, "the file is empty");

  tn_status status = tn_try(diag, parse, &p);
  if (status == TN_OK && tn_replaces_files(diag))
    declare_data_files((ProtobufCMessage *)file->model, file);
  if (status == TN_OK) return file;
  if (status != TN_INVALID) tn_reraise(diag);
  const char *what = recognize(p.bytes);
  if (what) tn_raise(diag, status, "not an ONNX model, but %s", what);
  tn_raise(diag, status, "not a valid ONNX model: %s", diag->message);
}

// ---- External data

static const char *resolve(tn_arena *arena, const char *path, const char *description) {
  char *resolved = realpath(path, NULL);
  if (!resolved)
    tn_raise(tn_arena_diag(arena), TN_IO_ERROR, "cannot read %s: %s", description, strerror(errno));
  tn_arena_defer(arena, free, resolved);
  return resolved;
}

static bool is_below(const char *path, const char *folder) {
  size_t length = strlen(folder);
  return strncmp(path, folder, length) == 0 && (path[length] == '/' || length == 1);
}

// In a download cache the model and its data are both links into one store. Without a link of the
// model's to show where, that is a folder "blobs" beside one that the data's folder lies in.
static bool is_in_store(const tn_model_file *file, const char *target, const char *folder) {
  tn_arena *arena = file->arena;
  if (!file->places.folder)
    return is_below(target, folder_of(arena, resolve(arena, file->path, "the file")));
  const char *store = folder_of(arena, target);
  return strcmp(strrchr(store, '/'), "/blobs") == 0 && is_below(folder, folder_of(arena, store));
}

// A model must not name any file that it likes.
static const char *confine(const tn_model_file *file, const char *location,
                           const char *description) {
  tn_arena *arena = file->arena;
  tn_diag *diag = tn_arena_diag(arena);
  if (location[0] == '/' || strstr(tn_arena_format(arena, "/%s/", location), "/../"))
    tn_raise(diag, TN_INVALID, "the data file '%s' is outside the model's folder", location);
  const char *target = resolve(arena, data_path(file, location), description);
  const char *folder = resolve(arena, data_folder(file), "the folder");
  if (!is_below(target, folder) && !is_in_store(file, target, folder))
    tn_raise(diag, TN_INVALID, "%s is a link to '%s', outside the model's folder", description,
             target);
  return target;
}

static tn_bytes *map_data_file(tn_model_file *file, const char *location) {
  tn_arena *arena = file->arena;
  tn_diag *diag = tn_arena_diag(arena);
  const char *path = data_path(file, location);
  const char *description = tn_arena_format(arena, "the data file '%s'", path);
  if (!given_path(file, location)) path = confine(file, location, description);
  tn_bytes *bytes = map_file(arena, path, description);
  if (starts_with(*bytes, lfs_pointer))
    tn_raise(diag, TN_INVALID, "%s is %s", description, recognize(*bytes));
  return bytes;
}

tn_bytes tn_model_file_data(tn_model_file *file, const char *location) {
  void **place = tn_map_place(&file->data_files, location, strlen(location));
  if (!*place) *place = map_data_file(file, location);
  return *(tn_bytes *)*place;
}
