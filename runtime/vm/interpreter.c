// runtime/vm/interpreter.c: running verified bytecode; runtime/abi.h lists the instructions.
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/random.h"
#include "base/text/message.h"
#include "runtime/builtins/builtins.h"
#include "runtime/context.h"
#include "runtime/threads/thread.h"

static void *as_address(int64_t value) {
  return (void *)(intptr_t)value;
}

// ---- Shape arithmetic

// Returns true on overflow, as the compiler's builtins do.
static bool divide_overflows(int64_t a, int64_t b, int64_t *quotient) {
  if (b == -1) return __builtin_sub_overflow(0, a, quotient);
  *quotient = b == 0 ? 0 : (a / b) - (a % b != 0 && (a < 0) != (b < 0));
  return false;
}

static int64_t floor_remainder(int64_t a, int64_t b) {
  if (b == 0) return a;
  int64_t remainder = b == -1 ? 0 : a % b;
  return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

static tenon_status unless_overflow(bool overflows, tenon_error *error) {
  if (!overflows) return TENON_OK;
  return TN_FAIL(error, TENON_INVALID_ARGUMENT,
                 "these inputs lead to a size that does not fit in 64 bits");
}

static tenon_status compute(tn_opcode opcode, int64_t a, int64_t b, int64_t *result,
                            tenon_error *error) {
  switch (opcode) {
    case TN_VM_ADD: return unless_overflow(__builtin_add_overflow(a, b, result), error);
    case TN_VM_SUB: return unless_overflow(__builtin_sub_overflow(a, b, result), error);
    case TN_VM_MUL: return unless_overflow(__builtin_mul_overflow(a, b, result), error);
    case TN_VM_DIV: return unless_overflow(divide_overflows(a, b, result), error);
    case TN_VM_MOD: *result = floor_remainder(a, b); break;
    case TN_VM_MIN: *result = a < b ? a : b; break;
    case TN_VM_MAX: *result = a > b ? a : b; break;
    case TN_VM_EQ: *result = a == b; break;
    case TN_VM_LE: *result = a <= b; break;
    case TN_VM_BROADCAST: *result = a == 1 ? b : a; break;
    default: *result = (int64_t)tn_random_mix((uint64_t)a, (uint64_t)b); break;
  }
  return TENON_OK;
}

// ---- Instructions with a list of registers

static int64_t *gather(tenon_context *context, const uint32_t *first, const uint32_t *end) {
  for (int64_t *value = context->arguments; first < end; first++)
    *value++ = context->registers[*first];
  return context->arguments;
}

static tenon_status fail_guard(tenon_context *context, const uint32_t *operands,
                               const uint32_t *end, tenon_error *error) {
  enum { NUMBER_SIZE = 24 };
  context->refusal = TN_BY_GUARD;
  for (size_t k = 0; k < context->program->assumptions.count; k++)
    if (context->program->assumptions.items[k] == operands[1]) context->refusal = TN_BY_ASSUMPTION;
  char message[TN_DRAFT_CAPACITY + NUMBER_SIZE];
  size_t size = 0;
  const uint32_t *detail = operands + 2;
  const char *text = tn_model_string(context->program, operands[1]);
  while (*text && size < TN_DRAFT_CAPACITY) {
    if (text[0] == '{' && text[1] == '}' && detail < end) {
      size +=
          (size_t)snprintf(message + size, NUMBER_SIZE, "%" PRId64, context->registers[*detail++]);
      text += 2;
    } else {
      message[size++] = *text;
      text += text[0] == '{' && text[1] == '{' ? 2 : 1;
    }
  }
  return TN_FAIL(error, TENON_INVALID_ARGUMENT, "%.*s", (int)size, message);
}

static void set_output(tenon_context *context, const uint32_t *operands) {
  tn_tensor *tensor = &context->outputs[operands[0]].tensor;
  tensor->data = as_address(context->registers[operands[1]]);
  for (int axis = 0; axis < tensor->rank; axis++)
    tensor->shape[axis] = context->registers[operands[2 + axis]];
}

static tenon_status call_kernel(tenon_context *context, bool resumes, const uint32_t *operands,
                                const uint32_t *end, tenon_error *error) {
  const tenon_model *model = context->program;
  const tn_site_record *site = &model->sites.items[operands[0]];
  tn_job job = {
      .kernel = (tn_kernel_function)(uintptr_t)(context->model->image.items + site->entry),
      .tasks = context->registers[operands[1]],
      .cycles = context->registers[operands[2]],
      .scratch_bytes = context->registers[operands[3]],
      .arguments = gather(context, operands + 4, end),
      .cancelled = context->heeded,
  };
  if (job.scratch_bytes > 0 && job.tasks > 0) {
    int64_t total;
    if (__builtin_mul_overflow(job.scratch_bytes, context->threads, &total))
      return TN_FAIL_NO_MEMORY(error);
    TN_CHECK(tn_block_reserve(&context->allocator, &context->scratch, total, 0, error));
    job.scratch = context->scratch.data;
    job.resumes = resumes && job.scratch_bytes >= (int64_t)sizeof(int64_t);
  }
  uint32_t fault = (uint32_t)tn_pool_run(context->pool, &job);
  if (fault == 0) return TENON_OK;
  if (fault > site->fault_count) return TN_FAIL_DAMAGED(error, "a kernel gave an unknown fault");
  const char *message = tn_model_string(model, site->faults);
  while (--fault) message += strlen(message) + 1;
  return TN_FAIL(error, TENON_INVALID_ARGUMENT, "%s", message);
}

// Returns how many tensors the values describe, or -1.
static int decode_tensors(const int64_t *values, int64_t left, tn_tensor *tensors) {
  enum { DTYPE, RANK, ADDRESS, EXTENTS };
  int count = 0;
  while (left > 0) {
    if (count == TN_MAX_BUILTIN_TENSORS || left < EXTENTS || !tn_dtype_exists(values[DTYPE]))
      return -1;
    int64_t rank = values[RANK];
    if (rank < 0 || rank > TN_MAX_RANK || rank > left - EXTENTS) return -1;
    tensors[count] = (tn_tensor){
        .dtype = (tn_dtype)values[DTYPE], .rank = (int)rank, .data = as_address(values[ADDRESS])};
    memcpy(tensors[count++].shape, values + EXTENTS, (size_t)rank * sizeof *values);
    values += EXTENTS + rank;
    left -= EXTENTS + rank;
  }
  return count;
}

static tenon_status call_builtin(tenon_context *context, const uint32_t *operands,
                                 const uint32_t *end, tenon_error *error) {
  const tn_site_record *site = &context->program->sites.items[operands[0]];
  int64_t input_count = context->registers[operands[1]];
  tn_tensor tensors[TN_MAX_BUILTIN_TENSORS];
  int count = decode_tensors(gather(context, operands + 2, end), end - operands - 2, tensors);
  if (input_count < 0 || input_count > count)
    return TN_FAIL_DAMAGED(error, "a builtin's operands are malformed");
  tenon_status status = tn_builtin_run((tn_builtin_call){
      (tn_builtin)site->entry, tensors, (int)input_count, tensors + input_count,
      count - (int)input_count, &context->strings, context->heeded, error,
      .cpu = context->model->cpu, .pool = context->pool, .threads_scratch = &context->scratch});
  if (status != TENON_OK) tn_explain_within(error, tn_model_string(context->program, site->faults));
  return status;
}

static tenon_status call_extern(tenon_context *context, const uint32_t *operands,
                                const uint32_t *end, tenon_error *error) {
  const tenon_model *model = context->program;
  const tn_site_record *site = &model->sites.items[operands[0]];
  tenon_status status =
      tn_call_named(context->functions, tn_model_string(model, site->name),
                    gather(context, operands + 1, end), (int)(end - operands - 1), error);
  tn_float_mode_reset();  // A library may leave subnormals flushed, for its own speed.
  if (status != TENON_OK) tn_explain_within(error, tn_model_string(model, site->faults));
  return status;
}

static tenon_status call(tenon_context *context, tn_opcode opcode, const uint32_t *operands,
                         const uint32_t *end, tenon_error *error) {
  int64_t start = context->profile ? tn_nanoseconds() : 0;
  tenon_status status = opcode == TN_VM_CALL || opcode == TN_VM_CALL_RESUMING
                            ? call_kernel(context, opcode != TN_VM_CALL, operands, end, error)
                        : opcode == TN_VM_EXTERN ? call_extern(context, operands, end, error)
                                                 : call_builtin(context, operands, end, error);
  if (context->profile) {
    int64_t now = tn_nanoseconds();
    size_t site = context->program->first_site + operands[0];
    context->profile[site].calls++;
    context->profile[site].nanoseconds += now - start;
    if (context->listener) context->listener(context->listener_state, (int)site, start, now);
  }
  TN_CHECK(tn_unless_cancelled(context->heeded, error));
  return status;
}

static void add_cost(tenon_context *context, const uint32_t *operands) {
  if (!context->profile) return;
  tn_site_profile *site = &context->profile[context->program->first_site + operands[0]];
  const int64_t *r = context->registers;
  site->operations += (double)r[operands[1]];
  site->bytes += (double)r[operands[2]];
  site->weight_bytes += (double)r[operands[3]];
  if (r[operands[4]] > site->live_bytes) site->live_bytes = r[operands[4]];
}

static void observe(tenon_context *context, const uint32_t *operands, const uint32_t *end) {
  const int64_t *values = gather(context, operands, end);
  tn_tensor tensors[TN_MAX_BUILTIN_TENSORS];
  if (context->observer && decode_tensors(values + 1, end - operands - 1, tensors) == 1)
    context->observer(context->observer_state, (int)values[0], tensors);
}

// ---- Memory

static tenon_status reserve(tenon_context *context, const uint32_t *operands, int64_t kept,
                            tenon_error *error) {
  tn_block *block = &context->blocks[operands[1]];
  const tenon_model *model = context->program;
  int64_t size = context->registers[operands[2]];
  if (operands[1] < model->outputs.count && block->is_borrowed && size > 0 &&
      (size_t)size > block->capacity)
    return TN_FAIL(
        error, TENON_INVALID_ARGUMENT, "output '%s' has %" PRId64 " bytes, but its buffer only %zu",
        tn_model_string(model, model->outputs.items[operands[1]].name), size, block->capacity);
  TN_CHECK(tn_block_reserve(&context->allocator, block, size, kept, error));
  context->registers[operands[0]] = (intptr_t)block->data;
  return TENON_OK;
}

static tenon_status open_cache(tenon_context *context, tn_opcode opcode, const uint32_t *operands,
                               const uint32_t *end, tenon_error *error) {
  tn_kv_cache *cache = &context->kv_caches[operands[2]];
  const int64_t *x = gather(context, operands + 3, end);
  if (opcode == TN_VM_KV_CACHE_ANEW) {
    TN_CHECK(tn_renew_kv_cache(cache, x + 1, x[0], error));
  } else if (opcode == TN_VM_KV_CACHE_PART) {
    int64_t length = context->inputs[cache->record->input].extents[cache->record->axis];
    TN_CHECK(tn_open_kv_cache(cache, (tn_positions){x[0], x[1]}, length, 0, error));
  } else {
    TN_CHECK(tn_open_kv_cache(cache, (tn_positions){x[0], x[1]}, x[1], x[2], error));
  }
  context->registers[operands[0]] = (intptr_t)tn_kv_cache_block(cache)->data;
  context->registers[operands[1]] = cache->panels;
  return TENON_OK;
}

// An empty input's address may be NULL.
static void copy(int64_t to, int64_t from, int64_t bytes) {
  if (bytes > 0) memcpy(as_address(to), as_address(from), (size_t)bytes);
}

static int64_t load(const void *address, tn_dtype dtype) {
  switch (dtype) {
    case TN_BOOL: return *(const uint8_t *)address != 0;
    case TN_I8: return *(const int8_t *)address;
    case TN_I16: return *(const int16_t *)address;
    case TN_I32: return *(const int32_t *)address;
    default: return *(const int64_t *)address;
  }
}

// ---- The loop

// For an instruction that leaves control to the next, which starts at `end`.
static tenon_status step(tenon_context *context, tn_opcode opcode, const uint32_t *x,
                         const uint32_t *end, tenon_error *error) {
  int64_t *r = context->registers;
  switch (opcode) {
    case TN_VM_GUARD: return r[x[0]] ? TENON_OK : fail_guard(context, x, end, error);
    case TN_VM_MOVE: r[x[0]] = r[x[1]]; break;
    case TN_VM_SEED: r[x[0]] = (int64_t)context->seed; break;
    case TN_VM_CALL_NUMBER: r[x[0]] = (int64_t)context->call_number; break;
    case TN_VM_INPUT: r[x[0]] = (intptr_t)context->inputs[x[1]].tensor.data; break;
    case TN_VM_EXTENT: r[x[0]] = context->inputs[x[1]].extents[x[2]]; break;
    case TN_VM_SHAPES: r[x[0]] = context->shapes_number; break;
    case TN_VM_OUTPUT: set_output(context, x); break;
    case TN_VM_RESERVE: return reserve(context, x, 0, error);
    case TN_VM_GROW: return reserve(context, x, r[x[3]], error);
    case TN_VM_KV_CACHE:
    case TN_VM_KV_CACHE_PART:
    case TN_VM_KV_CACHE_ANEW: return open_cache(context, opcode, x, end, error);
    case TN_VM_SWAP: tn_block_swap(&context->blocks[x[0]], &context->blocks[x[1]]); break;
    case TN_VM_CARVE: return tn_carve_block(context, x[0], r[x[1]], error);
    case TN_VM_PLAN:
      context->planned_bytes = r[x[0]];
      context->planned_scratch_bytes = r[x[1]];
      break;
    case TN_VM_COPY: copy(r[x[0]], r[x[1]], r[x[2]]); break;
    case TN_VM_LOAD: r[x[0]] = load(as_address(r[x[1]]), (tn_dtype)x[2]); break;
    case TN_VM_STORE:  // Each trip of a loop has one.
      *(int64_t *)as_address(r[x[0]]) = r[x[1]];
      return tn_unless_cancelled(context->heeded, error);
    case TN_VM_PROFILING: r[x[0]] = context->profile != NULL; break;
    case TN_VM_WANTED: r[x[0]] = ((uint64_t)r[x[1]] & ~context->unwanted_outputs) != 0; break;
    case TN_VM_COST: add_cost(context, x); break;
    case TN_VM_OBSERVE: observe(context, x, end); break;
    case TN_VM_CALL:
    case TN_VM_CALL_RESUMING:
    case TN_VM_EXTERN:
    case TN_VM_BUILTIN: return call(context, opcode, x, end, error);
    default: return compute(opcode, r[x[1]], r[x[2]], &r[x[0]], error);
  }
  return TENON_OK;
}

tenon_status tn_execute(tenon_context *context, uint32_t entry, tenon_error *error) {
  const uint32_t *code = context->program->bytecode.items;
  for (const uint32_t *next = code + entry;;) {
    tn_opcode opcode = tn_word_opcode(*next);
    const uint32_t *operands = next + 1;
    next = operands + tn_word_operand_count(*next);
    switch (opcode) {
      case TN_VM_RETURN: return TENON_OK;
      case TN_VM_JUMP: next = code + operands[0]; break;
      case TN_VM_JUMP_UNLESS:
        if (!context->registers[operands[0]]) next = code + operands[1];
        break;
      case TN_VM_REFRESH:
        if (context->registers[operands[0]] != context->shapes_number) next = code + operands[1];
        break;
      default: TN_CHECK(step(context, opcode, operands, next, error));
    }
  }
}
