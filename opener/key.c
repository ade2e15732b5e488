#include "opener/key.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/system/cpu.h"
#include "opener/flags.h"
#include "runtime/load/hash_avx2.h"
#include "runtime/threads/thread.h"

enum { PIECE = 128 << 10 };  // It fits L2.

typedef struct hasher {
  XXH3_state_t state;
  char secret[XXH3_SECRET_DEFAULT_SIZE];
  bool has_avx2;
  char *piece;
} hasher;

static void start(hasher *h, tn_arena *arena, const char *salt) {
  XXH3_INITSTATE(&h->state);
  XXH3_generateSecret(h->secret, sizeof h->secret, salt, strlen(salt));
  XXH3_128bits_reset_withSecret(&h->state, h->secret, sizeof h->secret);
  h->has_avx2 = tn_this_cpu() & TN_CPU_X86_64_V3;
  h->piece = tn_arena_alloc(arena, PIECE, 1);
}

// XXH3's two widths differ only in how they finish.
static void add_bytes(hasher *h, const void *bytes, size_t size) {
  if (h->has_avx2) {
    tn_hash_update_avx2(&h->state, bytes, size);
  } else {
    XXH3_128bits_update(&h->state, bytes, size);
  }
}

static void add_number(hasher *h, int64_t number) {
  add_bytes(h, &number, sizeof number);
}

// Whatever has no fixed length is followed by its length, so that no two lists give one stream.
static void add_sized(hasher *h, const void *bytes, size_t size) {
  add_bytes(h, bytes, size);
  add_number(h, (int64_t)size);
}

static void add_text(hasher *h, const char *text) {
  add_sized(h, text, strlen(text));
}

// It is read and not mapped, since a file that is cut short meanwhile would be a signal.
static void add_file(hasher *h, const char *path) {
  int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  int64_t size = 0;
  ssize_t count = -1;
  while (descriptor >= 0 && (count = read(descriptor, h->piece, PIECE)) != 0) {
    if (count < 0 && errno != EINTR) break;
    if (count > 0) add_bytes(h, h->piece, (size_t)count);
    if (count > 0) size += count;
  }
  add_number(h, count < 0 ? ~size : size);
  if (descriptor >= 0) close(descriptor);
}

static void finish(const hasher *h, char *text, size_t capacity) {
  XXH128_hash_t hash = XXH3_128bits_digest(&h->state);
  char all[33];
  snprintf(all, sizeof all, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
  memcpy(text, all, capacity - 1);
  text[capacity - 1] = '\0';
}

// ---- The compiler and the CPU

static bool add_build_id(hasher *h, int descriptor, const Elf64_Phdr *notes) {
  ssize_t size = pread(descriptor, h->piece, notes->p_filesz < PIECE ? notes->p_filesz : PIECE,
                       (off_t)notes->p_offset);
  for (int64_t at = 0; at + (int64_t)sizeof(Elf64_Nhdr) <= size;) {
    const Elf64_Nhdr *note = (const Elf64_Nhdr *)(h->piece + at);
    int64_t content = at + (int64_t)sizeof *note + (((int64_t)note->n_namesz + 3) & ~3);
    at = content + (((int64_t)note->n_descsz + 3) & ~3);
    if (at > size || note->n_type != NT_GNU_BUILD_ID) continue;
    add_sized(h, h->piece + content, note->n_descsz);
    return true;
  }
  return false;
}

// Builds from between two releases share a version number. The linker's digest of the program
// spares reading all of LLVM, and outlasts stripping. A script that starts the program has none.
static void add_compiler(hasher *h, const char *program) {
  int descriptor = open(program, O_RDONLY | O_CLOEXEC);
  Elf64_Ehdr file;
  Elf64_Phdr segment;
  bool is_elf = descriptor >= 0 && pread(descriptor, &file, sizeof file, 0) == sizeof file &&
                memcmp(file.e_ident, ELFMAG, SELFMAG) == 0;
  bool has_id = false;
  for (size_t k = 0; is_elf && !has_id && k < file.e_phnum; k++) {
    off_t offset = (off_t)(file.e_phoff + (k * sizeof segment));
    has_id = pread(descriptor, &segment, sizeof segment, offset) == sizeof segment &&
             segment.p_type == PT_NOTE && add_build_id(h, descriptor, &segment);
  }
  if (descriptor >= 0) close(descriptor);
  if (!has_id) add_file(h, program);
}

// Native code takes the instructions that this CPU has, and is scheduled for its model.
static void add_cpu(hasher *h) {
  static const char *const facts[] = {"vendor_id", "cpu family", "model\t", "CPU impl", "CPU part"};
  add_number(h, tn_this_cpu());
  FILE *file = fopen("/proc/cpuinfo", "re");
  while (file && fgets(h->piece, PIECE, file) && *h->piece != '\n')
    for (int k = 0; k < TN_COUNT_OF(facts); k++)
      if (tn_starts_with(h->piece, facts[k])) add_text(h, h->piece);
  if (file) fclose(file);
}

// ---- Keys

// Where the files lie decides nothing.
static void add_command(hasher *h, const tn_model_origin *origin, tn_arguments flags) {
  add_compiler(h, origin->program);
  for (int k = 0; k < flags.count; k++) {
    const char *text = flags.items[k].text;
    if (!tn_starts_with(text, "--target=") && !tn_starts_with(text, TN_DATA_FOLDER))
      add_text(h, text);
  }
  add_number(h, origin->sources.count);
}

static void name_targets(hasher *h, tn_arguments flags, tn_key *key) {
  const tn_argument *flag = tn_find_flag(flags, "--target");
  const char *names = flag ? flag->text : "--target=native";
  add_text(h, names);
  if (strstr(names, "native")) add_cpu(h);
  finish(h, key->targets, sizeof key->targets);
  key->count[0] = '1';
  for (const char *at = names; key->count[0] < '9' && (at = strchr(at, ',')); at++) key->count[0]++;
}

bool tn_start_key(tn_opening *o, tn_arguments flags, tn_key *key) {
  const tn_model_origin *origin = o->origin;
  *key = (tn_key){0};
  hasher h;
  start(&h, o->arena, "group");
  add_command(&h, origin, flags);
  for (int k = 0; k < origin->sources.count; k++) {
    const tn_origin_source *source = &origin->sources.items[k];
    if (source->file.path && !S_ISREG(source->state.st_mode)) return false;
    add_number(&h, source->file.path ? source->state.st_size : (int64_t)source->file.size);
  }
  finish(&h, key->group, sizeof key->group);
  name_targets(&h, flags, key);
  return origin->outline.is_whole;
}

void tn_draw_salt(tn_key *key) {
  uint64_t salt = (uint64_t)tn_nanoseconds();  // Stays where the system refuses.
  (void)!getrandom(&salt, sizeof salt, GRND_NONBLOCK);
  snprintf(key->salt, sizeof key->salt, "%016" PRIx64, salt);
}

void tn_digest_key(tn_opening *o, tn_arguments flags, tn_key *key) {
  hasher h;
  start(&h, o->arena, key->salt);
  add_command(&h, o->origin, flags);
  for (int k = 0; k < o->origin->sources.count; k++) {
    const tn_argument *file = &o->origin->sources.items[k].file;
    if (file->path) {
      add_file(&h, file->path);
    } else {
      add_sized(&h, file->bytes, file->size);
    }
  }
  finish(&h, key->digest, sizeof key->digest);
}

const char *tn_key_text(tn_arena *arena, const tn_key *key) {
  return tn_arena_format(arena, "%s-%s-%s-%s-%s", key->group, key->salt, key->digest, key->count,
                         key->targets);
}

bool tn_parse_key(const char *name, tn_key *key) {
  int end = 0;
  sscanf(name, "%16[0-9a-f]-%16[0-9a-f]-%32[0-9a-f]-%1[1-9]-%16[0-9a-f].tenon%n", key->group,
         key->salt, key->digest, key->count, key->targets, &end);
  return end && !name[end];
}
