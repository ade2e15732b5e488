// Damaged artifacts and hand-assembled bytecode, which need no kernels.
#include <signal.h>
#include <string.h>

#include "codegen/artifact/artifact.h"
#include "tests/support/compiled.h"

static const char weight[] = "the only weight";

static void append(void *text, const void *bytes, size_t size) {
  tn_text_append(text, bytes, size);
}

static tn_text serialize(tn_program *program, tn_target_id target) {
  tn_program_finish(program);
  tn_artifact artifact = tn_artifact_build(&(tn_variant){.target = target, .program = program}, 1);
  tn_text file = {.arena = program->arena};
  tn_artifact_write(&artifact, append, &file);
  return file;
}

static tn_text sound_file(tn_arena *arena) {
  tn_program *program = tn_program_create(arena);
  tn_assemble_variable(program, tn_program_weight(program, weight, sizeof weight)->address);
  return serialize(program, TN_TARGET_X86_64_V2);
}

static void expect_open(tn_text file, uint32_t flags, tenon_status status, const char *fragment) {
  tenon_model *model;
  tenon_error error = {""};
  assert_int_equal(tenon_model_open_memory(file.bytes, file.size, TN_FLAGS(flags), &model, &error),
                   status);
  assert_int_equal(model != NULL, status == TENON_OK);
  if (!strstr(error.message, fragment)) fail_msg("'%s' is not in '%s'", fragment, error.message);
  tenon_model_close(model);
}

static void every_truncation_is_refused(tn_arena *arena) {
  tn_text file = sound_file(arena);
  expect_open(file, 0, TENON_OK, "");
  while (file.size--) {
    bool has_header = file.size >= TN_HEADER_OFFSET + sizeof(tn_file_header);
    expect_open(file, 0, TENON_BAD_ARTIFACT, has_header ? "truncated" : "not a compiled model");
  }
}

static void expect_flips_are_refused(tn_text file, uint64_t from, uint64_t size) {
  for (uint64_t at = from; at < from + size; at++) {
    tenon_model *model;
    file.bytes[at] ^= 1;
    assert_int_not_equal(tenon_model_open_memory(file.bytes, file.size, NULL, &model, NULL),
                         TENON_OK);
    file.bytes[at] ^= 1;
  }
}

static void every_byte_but_padding_is_checked(tn_arena *arena) {
  tn_text file = sound_file(arena);
  const tn_file_header *header = (const tn_file_header *)(file.bytes + TN_HEADER_OFFSET);
  const tn_section *sections = (const tn_section *)(header + 1);
  const char *checksum = (const char *)(sections + header->section_count);
  expect_flips_are_refused(file, 0, (uint64_t)(checksum - file.bytes) + sizeof(uint64_t));
  for (uint32_t k = 0; k < header->section_count; k++)
    expect_flips_are_refused(file, sections[k].offset, sections[k].size);
}

static void weights_are_verified_unless_they_are_vouched_for(tn_arena *arena) {
  tn_text file = sound_file(arena);
  assert_int_equal((file.size - sizeof weight) % TN_PAGE_SIZE, 0);
  file.bytes[file.size - 2] ^= 1;
  file.bytes = memcpy(tn_allocate_raw(NULL, 1, file.size), file.bytes, file.size);  // Aligned.
  expect_open(file, TENON_ASSUME_INTACT, TENON_OK, "");
  const uint32_t careful[] = {0, TENON_VERIFY_WEIGHTS, TENON_CODE_IS_EXECUTABLE,
                              TENON_ASSUME_INTACT | TENON_VERIFY_WEIGHTS};
  for (int k = 0; k < TN_COUNT_OF(careful); k++)
    expect_open(file, careful[k], TENON_BAD_ARTIFACT, "checksum of its weights");
  free(file.bytes);
}

static void newer_files_and_other_cpus_are_named(tn_arena *arena) {
  tn_text file = sound_file(arena);
  expect_open(file, 8, TENON_INVALID_ARGUMENT, "unknown flags");
  ((tn_file_header *)(file.bytes + TN_HEADER_OFFSET))->version++;
  expect_open(file, 0, TENON_UNSUPPORTED, "format version 2 is newer");

  // NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange): a later version's target.
  expect_open(serialize(tn_program_create(arena), TN_TARGET_AARCH64 + 30), 0, TENON_UNSUPPORTED,
              "another kind of CPU");
#ifdef __x86_64__
  bool has_vnni = __builtin_cpu_supports("x86-64-v4") && __builtin_cpu_supports("avx512vnni");
  const struct {
    tn_target_id id;
    bool runs;
  } targets[] = {
      {TN_TARGET_X86_64_V2, __builtin_cpu_supports("x86-64-v2")},
      {TN_TARGET_X86_64_V3, __builtin_cpu_supports("x86-64-v3")},
      {TN_TARGET_X86_64_V4, __builtin_cpu_supports("x86-64-v4")},
      {TN_TARGET_X86_64_V4_VNNI, has_vnni},
      {TN_TARGET_X86_64_V4_BF16, has_vnni && __builtin_cpu_supports("avx512bf16")},
      {TN_TARGET_AARCH64, false},
  };
  for (int k = 0; k < TN_COUNT_OF(targets); k++) {
    bool runs = targets[k].runs;
    expect_open(serialize(tn_program_create(arena), targets[k].id), 0,
                runs ? TENON_OK : TENON_UNSUPPORTED, runs ? "" : "--target");
  }
#endif
}

static void amx_is_refused_while_a_signal_would_overflow_its_stack(tn_arena *arena) {
  enum { SMALL = 8 << 10 };
  tn_text file = serialize(tn_program_create(arena), TN_TARGET_X86_64_V4_AMX);
  stack_t usual, small = {.ss_sp = tn_arena_alloc(arena, 1, SMALL), .ss_size = SMALL};
  assert_int_equal(sigaltstack(&small, &usual), 0);
  expect_open(file, 0, TENON_UNSUPPORTED, "--target");
  assert_int_equal(sigaltstack(&usual, NULL), 0);
  if (tn_this_cpu() & TN_CPU_AMX) expect_open(file, 0, TENON_OK, "");
}

static void what_a_later_version_adds_is_not_called_damage(tn_arena *arena) {
  tn_program *program = tn_program_create(arena);
  tn_assemble(program, TN_VM_OPCODE_COUNT, NULL, 0);
  expect_open(serialize(program, TN_TARGET_X86_64_V2), 0, TENON_UNSUPPORTED,
              tn_arena_format(arena, "instruction %d is newer", TN_VM_OPCODE_COUNT));

  program = tn_program_create(arena);
  TN_PUSH(arena, program->sites, (tn_site){{.entry = 999, .fault_count = 1}, .kernel = -1});
  TN_ASSEMBLE(program, BUILTIN, 0, tn_program_constant(program, 0));
  expect_open(serialize(program, TN_TARGET_X86_64_V2), 0, TENON_UNSUPPORTED,
              "builtin 999 is newer");

  program = tn_program_create(arena);
  TN_PUSH(arena, program->inputs, (tn_port_record){.dtype = 999});
  expect_open(serialize(program, TN_TARGET_X86_64_V2), 0, TENON_UNSUPPORTED,
              "element type 999 is newer");
}

static void invalid_bytecode_is_refused(tn_arena *arena) {
  enum { CONSTANT, VARIABLE, ABSENT = 1000 };
  static const struct {
    tn_opcode opcode;
    int count;
    uint32_t operands[3];
  } rows[] = {
      {TN_VM_MOVE, 2, {VARIABLE, CONSTANT}},  // The one that is valid.
      {TN_VM_MOVE, 2, {CONSTANT, VARIABLE}},
      {TN_VM_MOVE, 2, {VARIABLE, ABSENT}},
      {TN_VM_MOVE, 1, {VARIABLE}},
      {TN_VM_MOVE, 3, {VARIABLE, CONSTANT, CONSTANT}},
      {TN_VM_JUMP, 1, {1}},
      {TN_VM_JUMP, 1, {ABSENT}},
      {TN_VM_GUARD, 2, {CONSTANT, ABSENT}},
      {TN_VM_GUARD, 3, {CONSTANT, 0, ABSENT}},
      {TN_VM_INPUT, 2, {VARIABLE, 0}},
      {TN_VM_OUTPUT, 2, {0, CONSTANT}},
      {TN_VM_RESERVE, 3, {VARIABLE, 0, CONSTANT}},
      {TN_VM_LOAD, 3, {VARIABLE, CONSTANT, TN_F32}},
      {TN_VM_CALL, 3, {0, CONSTANT, CONSTANT}},
      {TN_VM_BUILTIN, 2, {0, CONSTANT}},
  };
  for (int k = 0; k < TN_COUNT_OF(rows); k++) {
    tn_program *program = tn_program_create(arena);
    tn_program_constant(program, 7);
    tn_new_register(program);
    tn_assemble(program, rows[k].opcode, rows[k].operands, rows[k].count);
    expect_open(serialize(program, TN_TARGET_X86_64_V2), 0, k ? TENON_BAD_ARTIFACT : TENON_OK,
                k ? "instruction at 0" : "");
  }
}

static void arithmetic_rounds_down_and_never_traps(tn_arena *arena) {
  static const char overflow[] = "these inputs lead to a size that does not fit in 64 bits";
  static const struct {
    tn_opcode opcode;
    int64_t a, b;
    const char *message;
  } rows[] = {
      {TN_VM_DIV, -7, 2, "{-4}"},           {TN_VM_DIV, 7, -2, "{-4}"},
      {TN_VM_DIV, -7, -2, "{3}"},           {TN_VM_DIV, 7, 0, "{0}"},
      {TN_VM_DIV, INT64_MIN, -1, overflow}, {TN_VM_MOD, -7, 2, "{1}"},
      {TN_VM_MOD, 7, -2, "{-1}"},           {TN_VM_MOD, 7, 0, "{7}"},
      {TN_VM_MOD, INT64_MIN, -1, "{0}"},    {TN_VM_ADD, INT64_MAX, 1, overflow},
      {TN_VM_SUB, INT64_MIN, 1, overflow},  {TN_VM_MUL, INT64_MAX / 2, 3, overflow},
      {TN_VM_BROADCAST, 1, 0, "{0}"},       {TN_VM_BROADCAST, 0, 1, "{0}"},
  };
  for (int k = 0; k < TN_COUNT_OF(rows); k++) {
    tn_program *program = tn_program_create(arena);
    tn_register a = tn_program_constant(program, rows[k].a);
    tn_register b = tn_program_constant(program, rows[k].b);
    tn_register result = tn_assemble_binary(program, rows[k].opcode, a, b);
    tn_register no = tn_program_constant(program, 0);
    TN_ASSEMBLE(program, GUARD, no, tn_program_string(program, "{{{}}"), result);
    tn_text file = serialize(program, TN_TARGET_X86_64_V2);
    tn_expect_refusal(tn_test_open(arena, file.bytes, file.size), rows[k].message);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TN_TEST(every_truncation_is_refused),
      TN_TEST(every_byte_but_padding_is_checked),
      TN_TEST(weights_are_verified_unless_they_are_vouched_for),
      TN_TEST(newer_files_and_other_cpus_are_named),
      TN_TEST(amx_is_refused_while_a_signal_would_overflow_its_stack),
      TN_TEST(what_a_later_version_adds_is_not_called_damage),
      TN_TEST(invalid_bytecode_is_refused),
      TN_TEST(arithmetic_rounds_down_and_never_traps),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
