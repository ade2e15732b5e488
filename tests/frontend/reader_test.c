// Broken files, limits, external data and tensor encodings. Messages are spelled here byte by
// byte from ONNX's field numbers, so that nothing depends on the project's own schema.
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/system/file.h"
#include "frontend/file/tensor.h"
#include "frontend/file/value_file.h"
#include "tests/support/test.h"

#define BYTES(literal) ((tn_bytes){(const uint8_t *)(literal), sizeof(literal) - 1})

static tn_bytes join(tn_arena *arena, tn_bytes first, tn_bytes second) {
  tn_text text = {.arena = arena};
  tn_text_append(&text, first.data, first.size);
  tn_text_append(&text, second.data, second.size);
  return (tn_bytes){(const uint8_t *)tn_text_string(&text), text.size};
}

// A length-delimited field with a number below 16.
static tn_bytes field(tn_arena *arena, int number, tn_bytes content) {
  uint8_t head[11] = {(uint8_t)(number << 3 | 2)};
  size_t size = 1;
  size_t length = content.size;
  for (; length >= 0x80; length >>= 7) head[size++] = (uint8_t)(length | 0x80);
  head[size++] = (uint8_t)length;
  return join(arena, (tn_bytes){head, size}, content);
}

static tn_bytes text_field(tn_arena *arena, int number, const char *text) {
  return field(arena, number, (tn_bytes){(const uint8_t *)text, strlen(text)});
}

static const char *below(tn_arena *arena, const char *folder, const char *name) {
  return tn_arena_format(arena, "%s/%s", folder, name);
}

static const char *write_file(const char *path, tn_bytes bytes) {
  int file = creat(path, 0600);
  assert_int_equal(write(file, bytes.data, bytes.size), bytes.size);
  assert_int_equal(close(file), 0);
  return path;
}

typedef struct attempt {
  tn_arena *arena;
  const char *path;
  tn_bytes bytes;
  tn_tensor tensor;
} attempt;

// Opens the model and decodes its initializers.
static void load(void *argument) {
  attempt *a = argument;
  tn_model_file *file = tn_model_file_open(a->arena, a->path, NULL);
  const TnPb__Graph *graph = file->model->graph;
  for (size_t k = 0; k < graph->n_initializer; k++)
    a->tensor = tn_decode_tensor(a->arena, file, graph->initializer[k]);
  for (size_t k = 0; k < graph->n_sparse_initializer; k++)
    a->tensor = tn_decode_sparse_tensor(a->arena, file, graph->sparse_initializer[k]);
}

static void decode(void *argument) {
  attempt *a = argument;
  const char *name;
  a->tensor = tn_decode_pb(a->arena, tn_strings_create(a->arena), &(tn_datum){0}, a->bytes.data,
                           a->bytes.size, &name)
                  .data;
}

static attempt model_attempt(tn_arena *arena, tn_bytes bytes) {
  return (attempt){arena,
                   .path = write_file(below(arena, tn_temporary_folder(arena), "m.onnx"), bytes)};
}

static void expect_refusal(tn_arena *arena, tn_bytes bytes, tn_status status, const char *words) {
  attempt a = model_attempt(arena, bytes);
  tn_expect_raise(arena, load, &a, status, words);
}

// ---- Files

static void broken_files_are_explained(tn_arena *arena) {
  expect_refusal(arena, BYTES(""), TN_INVALID, "empty");
  expect_refusal(arena, BYTES("version https://git-lfs.github.com/spec/v1\noid sha256:00\n"),
                 TN_INVALID, "Git LFS pointer");
  expect_refusal(arena, BYTES("\n<!DOCTYPE html><html></html>"), TN_INVALID, "HTML");
  expect_refusal(arena, BYTES("PK\3\4\0\0\10\10"), TN_INVALID, "zip archive");
  expect_refusal(arena, BYTES("\x08\x07"), TN_INVALID, "no graph");
  expect_refusal(arena, BYTES("\x08\x07\x3a\x20\x12\x01g"), TN_INVALID,
                 "cut off: the field at byte 4 needs 32 bytes, but only 3 are left");
  expect_refusal(arena, BYTES("\x3a\x02\x12\x01\x08\x07"), TN_INVALID,
                 "byte 4: a field runs past the end of its message");
  expect_refusal(arena, BYTES("\x08\x07\x38\x01"), TN_INVALID,
                 "byte 2: Model.graph has the wrong encoding");
  expect_refusal(arena, BYTES("\x3a\x00\x3a\x00"), TN_INVALID, "Model.graph appears twice");
  expect_refusal(arena, BYTES("\x3a\x05\x12\x03g\0h"), TN_INVALID, "NUL");

  const char *folder = tn_temporary_folder(arena);
  tn_expect_raise(arena, load, &(attempt){arena, .path = folder}, TN_IO_ERROR, "a folder");
  tn_expect_raise(arena, load, &(attempt){arena, .path = below(arena, folder, "absent")},
                  TN_IO_ERROR, "No such file");
}

static tn_bytes nested_model(tn_arena *arena, int depth) {
  tn_bytes graph = BYTES("");
  for (int k = 0; k < depth; k++) graph = field(arena, 1, field(arena, 5, field(arena, 6, graph)));
  return field(arena, 7, graph);
}

static void nesting_is_limited(tn_arena *arena) {
  attempt deep = model_attempt(arena, nested_model(arena, 60));
  load(&deep);
  expect_refusal(arena, nested_model(arena, 500), TN_UNSUPPORTED, "nested more than");
}

static void memory_is_limited(tn_arena *arena) {
  tn_bytes attributes = BYTES("\x2a\x00");
  for (int k = 0; k < 20; k++) attributes = join(arena, attributes, attributes);
  expect_refusal(arena, field(arena, 7, field(arena, 1, attributes)), TN_UNSUPPORTED, "in memory");
}

// ---- Encodings

// Fields of a tensor: 0x08 dims, 0x10 data_type, 0x22 float_data, 0x2a int32_data, 0x3a
// int64_data, 0x4a raw_data, 0x52 double_data, 0x5a uint64_data.
static void every_encoding_gives_the_same_elements(tn_arena *arena) {
  const struct {
    tn_bytes message;
    tn_bytes elements;
  } cases[] = {
      {BYTES("\x10\x01\x22\x04\0\0\x80\x3f"), BYTES("\0\0\x80\x3f")},
      {BYTES("\x10\x01\x25\0\0\x80\x3f"), BYTES("\0\0\x80\x3f")},  // Not packed.
      {BYTES("\x10\x0b\x52\x08\0\0\0\0\0\0\xf0\x3f"), BYTES("\0\0\0\0\0\0\xf0\x3f")},
      {BYTES("\x10\x07\x3a\x02\x81\x02"), BYTES("\1\1\0\0\0\0\0\0")},
      {BYTES("\x08\x02\x10\x0c\x5a\x02\x05\x06"), BYTES("\5\0\0\0\6\0\0\0")},
      {BYTES("\x08\x02\x10\x0a\x2a\x03\x80\x78\x01"), BYTES("\0\x3c\1\0")},
      {BYTES("\x10\x03\x2a\x0a\xfe\xff\xff\xff\xff\xff\xff\xff\xff\x01"), BYTES("\xfe")},
      {BYTES("\x08\x03\x10\x09\x4a\x03\0\x02\xff"), BYTES("\0\1\1")},
      {BYTES("\x08\x03\x10\x15\x4a\x02\xf1\x08"), BYTES("\1\x0f\x08")},
      {BYTES("\x08\x03\x10\x16\x4a\x02\xf1\x08"), BYTES("\1\xff\xf8")},
      {BYTES("\x08\x03\x10\x16\x2a\x03\xf1\x01\x08"), BYTES("\1\xff\xf8")},
      {BYTES("\x08\x05\x10\x1a\x4a\x02\xe4\x01"), BYTES("\0\1\xfe\xff\1")},
  };
  for (int k = 0; k < TN_COUNT_OF(cases); k++) {
    attempt a = {arena, .bytes = cases[k].message};
    decode(&a);
    assert_int_equal(tn_tensor_count(&a.tensor) * tn_dtype_size(a.tensor.dtype),
                     cases[k].elements.size);
    assert_memory_equal(a.tensor.data, cases[k].elements.data, cases[k].elements.size);
  }
}

static void raw_data_is_not_copied(tn_arena *arena) {
  attempt a = {arena, .bytes = BYTES("\x10\x01\x4a\x04\0\0\x80\x3f")};
  decode(&a);
  assert_ptr_equal(a.tensor.data, a.bytes.data + 4);
}

static void narrow_elements_are_packed(tn_arena *arena) {
  tn_text out = {.arena = arena};
  tn_encode_pb(&out, NULL, &(tn_datum){.data = {TN_I4, 1, {3}, (int8_t[]){1, -1, -8}}}, "x");
  tn_bytes expected = BYTES("\x08\x03\x10\x16\x42\x01x\x4a\x02\xf1\x08");
  assert_int_equal(out.size, expected.size);
  assert_memory_equal(out.bytes, expected.data, expected.size);
}

static void bad_tensors_are_refused(tn_arena *arena) {
  const struct {
    tn_bytes message;
    tn_status status;
    const char *words;
  } cases[] = {
      {BYTES("\x08\x02\x10\x01\x42\x01w\x4a\x04\0\0\0\0"), TN_INVALID,
       "tensor 'w': it has 4 bytes"},
      {BYTES("\x10\x63"), TN_INVALID, "99 is not an element type"},
      {BYTES("\x10\x0e"), TN_UNSUPPORTED, "complex"},
      {BYTES("\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x10\x01"), TN_INVALID, "is -1"},
      {BYTES("\x08\x80\x80\x80\x80\x10\x08\x80\x80\x80\x80\x10\x10\x01"), TN_UNSUPPORTED, "large"},
      {BYTES("\x0a\x0d\1\1\1\1\1\1\1\1\1\1\1\1\1\x10\x01"), TN_UNSUPPORTED, "rank 13"},
      {BYTES("\x10\x01\x70\x01"), TN_UNSUPPORTED, "external data"},
  };
  for (int k = 0; k < TN_COUNT_OF(cases); k++)
    tn_expect_raise(arena, decode, &(attempt){arena, .bytes = cases[k].message}, cases[k].status,
                    cases[k].words);
}

// A uint8[2, 3] that holds 7 and 9.
static tn_bytes sparse_model(tn_arena *arena, tn_bytes indices) {
  tn_bytes values = field(arena, 1, BYTES("\x08\x02\x10\x02\x4a\x02\x07\x09"));
  tn_bytes sparse = join(arena, values, field(arena, 2, indices));
  return field(arena, 7, field(arena, 15, join(arena, sparse, BYTES("\x18\x02\x18\x03"))));
}

static void sparse_tensors_become_dense(tn_arena *arena) {
  const tn_bytes spellings[] = {BYTES("\x08\x02\x10\x07\x3a\x02\1\5"),
                                BYTES("\x08\x02\x08\x02\x10\x07\x3a\x04\0\1\1\2")};
  for (int k = 0; k < TN_COUNT_OF(spellings); k++) {
    attempt a = model_attempt(arena, sparse_model(arena, spellings[k]));
    load(&a);
    assert_memory_equal(a.tensor.data, "\0\7\0\0\0\x09", 6);
  }
  expect_refusal(arena, sparse_model(arena, BYTES("\x08\x02\x10\x07\x3a\x02\1\6")), TN_INVALID,
                 "index 6 is out of range");
}

// ---- External data

static tn_bytes entry(tn_arena *arena, const char *key, const char *value) {
  return field(arena, 13, join(arena, text_field(arena, 1, key), text_field(arena, 2, value)));
}

// Holds a uint8[3].
static tn_bytes external_model(tn_arena *arena, const char *location, const char *offset) {
  tn_bytes place = join(arena, entry(arena, "location", location), entry(arena, "offset", offset));
  return field(arena, 7, field(arena, 5, join(arena, BYTES("\x08\x03\x10\x02\x70\x01"), place)));
}

static void external_data_stays_in_the_folder(tn_arena *arena) {
  const char *root = tn_temporary_folder(arena);
  const char *folder = below(arena, root, "model");
  assert_int_equal(mkdir(folder, 0700), 0);
  write_file(below(arena, folder, "data"), BYTES("01234"));
  const char *outside = write_file(below(arena, root, "model-neighbour"), BYTES("01234"));
  assert_int_equal(symlink(outside, below(arena, folder, "link")), 0);

  attempt a = {arena, .path = below(arena, folder, "m.onnx")};
  write_file(a.path, external_model(arena, "data", "2"));
  load(&a);
  assert_memory_equal(a.tensor.data, "234", 3);

  const struct {
    const char *location;
    const char *offset;
    tn_status status;
    const char *words;
  } cases[] = {
      {"data", "3", TN_INVALID, "needs 3 bytes at offset 3, but 'data' has only 5"},
      {"data", "-1", TN_INVALID, "offset is '-1'"},
      {"data", "99999999999999999999", TN_INVALID, "offset is"},
      {"absent.bin", "0", TN_IO_ERROR, "absent.bin"},
      {"../model-neighbour", "0", TN_INVALID, "outside the model's folder"},
      {outside, "0", TN_INVALID, "outside the model's folder"},
      {"link", "0", TN_INVALID, "is a link"},
  };
  for (int k = 0; k < TN_COUNT_OF(cases); k++) {
    write_file(a.path, external_model(arena, cases[k].location, cases[k].offset));
    tn_expect_raise(arena, load, &a, cases[k].status, cases[k].words);
  }
}

static void links_into_a_download_cache_work(tn_arena *arena) {
  const char *blobs = tn_temporary_folder(arena);
  const char *snapshot = tn_temporary_folder(arena);
  const char *model = write_file(below(arena, blobs, "1"), external_model(arena, "weights", "0"));
  const char *weights = write_file(below(arena, blobs, "2"), BYTES("abc"));
  attempt a = {arena, .path = below(arena, snapshot, "m.onnx")};
  assert_int_equal(symlink(model, a.path), 0);
  assert_int_equal(symlink(weights, below(arena, snapshot, "weights")), 0);
  load(&a);
  assert_memory_equal(a.tensor.data, "abc", 3);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TN_TEST(broken_files_are_explained),
      TN_TEST(nesting_is_limited),
      TN_TEST(memory_is_limited),
      TN_TEST(every_encoding_gives_the_same_elements),
      TN_TEST(raw_data_is_not_copied),
      TN_TEST(narrow_elements_are_packed),
      TN_TEST(bad_tensors_are_refused),
      TN_TEST(sparse_tensors_become_dense),
      TN_TEST(external_data_stays_in_the_folder),
      TN_TEST(links_into_a_download_cache_work),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
