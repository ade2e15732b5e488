// cli/formats/npz.c: several arrays, as a zip archive that holds NAME.npy for each.
#include <string.h>
#include <zip.h>

#include "base/system/file.h"
#include "cli/formats/npy.h"

static void discard_archive(void *archive) {
  zip_discard(archive);
}

static void close_member(void *member) {
  zip_fclose(member);
}

static zip_t *open_archive(tn_arena *arena, const void *bytes, size_t size) {
  // libzip takes no bytes at all for a new, empty archive.
  zip_source_t *source = size ? zip_source_buffer_create(bytes, size, 0, NULL) : NULL;
  zip_t *archive = source ? zip_open_from_source(source, ZIP_RDONLY, NULL) : NULL;
  if (!archive) {
    zip_source_free(source);
    tn_raise(tn_arena_diag(arena), TN_INVALID, "not a .npz file, or a damaged one");
  }
  tn_arena_defer(arena, discard_archive, archive);
  return archive;
}

// Reads to the end, whatever size the archive claims: that is where the checksum is tested.
static tn_tensor read_member(tn_arena *arena, zip_t *archive, zip_uint64_t index) {
  tn_diag *diag = tn_arena_diag(arena);
  zip_file_t *member = zip_fopen_index(archive, index, 0);
  if (!member) tn_raise(diag, TN_INVALID, "%s", zip_strerror(archive));
  tn_arena *scratch = tn_arena_child(arena);
  tn_arena_defer(scratch, close_member, member);

  tn_text content = {.arena = scratch};
  char block[BUFSIZ];
  zip_int64_t count;
  while ((count = zip_fread(member, block, sizeof block)) > 0)
    tn_text_append(&content, block, (size_t)count);
  if (count < 0) tn_raise(diag, TN_INVALID, "%s", zip_file_strerror(member));

  tn_tensor tensor = tn_decode_npy(arena, content.bytes, content.size);
  tn_arena_destroy(scratch);
  return tensor;
}

static const char *array_name(tn_arena *arena, const char *member_name) {
  size_t length = strlen(member_name);
  if (tn_has_suffix(member_name, ".npy")) length -= strlen(".npy");
  return tn_arena_format(arena, "%.*s", (int)length, member_name);
}

tn_named_tensors tn_decode_npz(tn_arena *arena, const void *bytes, size_t size) {
  zip_t *archive = open_archive(arena, bytes, size);
  tn_named_tensors arrays = {0};
  int positional = 0;
  for (zip_int64_t k = 0; k < zip_get_num_entries(archive, 0); k++) {
    const char *member_name = zip_get_name(archive, (zip_uint64_t)k, 0);
    if (!member_name) tn_raise(tn_arena_diag(arena), TN_INVALID, "%s", zip_strerror(archive));
    tn_named_tensor array = {array_name(arena, member_name),
                             read_member(arena, archive, (zip_uint64_t)k)};
    if (strcmp(array.name, tn_arena_format(arena, "arr_%d", positional)) == 0) {
      array.name = "";
      positional++;
    }
    TN_PUSH(arena, arrays, array);
  }
  return arrays;
}
