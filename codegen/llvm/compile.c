// A job is a few kernels, with an LLVM context of its own. Threads take jobs in any order, and the
// results are joined in the kernels' order, so the output does not depend on the threads. Nothing
// is raised between the start of the first job and the end of the last.
#include "codegen/llvm/compile.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/Support.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>

#include "codegen/llvm/emit.h"
#include "codegen/llvm/link.h"
#include "ir/loop/transform/transform.h"

enum { MAX_THREADS = 16 };
enum { JOB_INSTRUCTIONS = 1500 };  // Enough to repay setting LLVM up for a module.

// Schedules have already vectorized and unrolled, so this only tidies up and hoists.
static const char pipeline[] =
    "function(mem2reg,instcombine<no-verify-fixpoint>,simplifycfg,"
    "loop-mssa(licm),early-cse)";

typedef enum output_form { OBJECT, ASSEMBLY, OPTIMIZED_IR } output_form;

typedef struct job {
  int first, end;              // Among the kernels.
  LLVMMemoryBufferRef output;  // NULL after a failure.
  char *error;
} job;

typedef struct batch {
  const tn_target *target;
  LLVMTargetRef backend;
  output_form form;
  const tn_kernel **kernels;
  tn_emitted **scratch;  // For each of those.
  job *jobs;
  int count;
  atomic_int next;
} batch;

static bool optimize(LLVMModuleRef module, LLVMTargetMachineRef machine, char **message) {
  if (LLVMVerifyModule(module, LLVMReturnStatusAction, message)) return false;
  LLVMDisposeMessage(*message);
  *message = NULL;
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMErrorRef error = LLVMRunPasses(module, pipeline, machine, options);
  LLVMDisposePassBuilderOptions(options);
  if (!error) return true;
  char *text = LLVMGetErrorMessage(error);
  *message = LLVMCreateMessage(text);
  LLVMDisposeErrorMessage(text);
  return false;
}

static void write_output(job *j, output_form form, LLVMModuleRef module,
                         LLVMTargetMachineRef machine) {
  if (form == OPTIMIZED_IR) {
    char *text = LLVMPrintModuleToString(module);
    j->output = LLVMCreateMemoryBufferWithMemoryRangeCopy(text, strlen(text), "");
    LLVMDisposeMessage(text);
    return;
  }
  LLVMCodeGenFileType type = form == OBJECT ? LLVMObjectFile : LLVMAssemblyFile;
  LLVMTargetMachineEmitToMemoryBuffer(machine, module, type, &j->error, &j->output);
}

static void run_job(const batch *work, job *j, LLVMTargetMachineRef machine) {
  LLVMContextRef context = LLVMContextCreate();
  LLVMContextSetDiscardValueNames(context, work->form == OBJECT);
  LLVMModuleRef module = LLVMModuleCreateWithNameInContext(work->kernels[j->first]->name, context);
  LLVMSetTarget(module, work->target->triple);
  LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine);
  LLVMSetModuleDataLayout(module, layout);
  LLVMDisposeTargetData(layout);
  for (int k = j->first; k < j->end; k++)
    tn_llvm_emit(module, work->target, work->kernels[k], work->scratch[k]);
  if (optimize(module, machine, &j->error)) write_output(j, work->form, module, machine);
  LLVMDisposeModule(module);
  LLVMContextDispose(context);
}

static void *take_jobs(void *argument) {
  batch *work = argument;
  // On aarch64 the tiny model reaches constants within 1 MiB of a kernel without ADRP, which would
  // tie the image to a page boundary, and needs a linker's care on the Cortex-A53.
  LLVMCodeModel model = tn_target_is_x86(work->target->id) ? LLVMCodeModelSmall : LLVMCodeModelTiny;
  LLVMTargetMachineRef machine = LLVMCreateTargetMachine(
      work->backend, work->target->triple, work->target->cpu, work->target->extensions,
      LLVMCodeGenLevelDefault, LLVMRelocPIC, model);
  for (int i = work->next++; i < work->count; i = work->next++)
    run_job(work, &work->jobs[i], machine);
  LLVMDisposeTargetMachine(machine);
  return NULL;
}

// A thread that cannot be started leaves its share to the others.
static void run_jobs(batch *work) {
  cpu_set_t cpus;
  int wanted = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
  pthread_t threads[MAX_THREADS];
  int started = 0;
  for (int i = 1; i < wanted && i < work->count && i < MAX_THREADS; i++)
    started += pthread_create(&threads[started], NULL, take_jobs, work) == 0;
  take_jobs(work);
  for (int i = 0; i < started; i++) pthread_join(threads[i], NULL);
}

static void release_jobs(void *argument) {
  const batch *work = argument;
  for (int i = 0; i < work->count; i++) {
    if (work->jobs[i].output) LLVMDisposeMemoryBuffer(work->jobs[i].output);
    LLVMDisposeMessage(work->jobs[i].error);
  }
}

// These passes take over a third of the code generator's time, and gain kernels nothing: addresses
// come regrouped, and every target reorders instructions itself. LLVM has only process-wide
// switches for them, and ignores one that it does not know.
static void leave_out_passes(void) {
  static const char *const words[] = {"tenon", "-disable-lsr", "-disable-post-ra",
                                      "-disable-x86-domain-reassignment"};
  LLVMParseCommandLineOptions(TN_COUNT_OF(words), words, "");
}

static void register_backends(void) {
  leave_out_passes();
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
}

static LLVMTargetRef find_backend(tn_arena *arena, const tn_target *target) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, register_backends);
  LLVMTargetRef backend;
  if (LLVMGetTargetFromTriple(target->triple, &backend, NULL))
    tn_raise(tn_arena_diag(arena), TN_UNSUPPORTED, "LLVM has no backend for %s", target->triple);
  return backend;
}

static void check_name(tn_map *names, const char *name) {
  static const char allowed[] = "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  size_t length = strlen(name);
  void **seen = tn_map_place(names, name, length);
  if (*seen || length == 0 || strspn(name, allowed) != length)
    tn_raise(tn_arena_diag(names->arena), TN_INTERNAL,
             "the kernel name '%s' is not a distinct identifier", name);
  *seen = names;
}

typedef struct verification {
  const tn_kernel *kernel;
  tn_arena *arena;
} verification;

static void verify(void *argument) {
  const verification *v = argument;
  tn_kernel_verify(v->kernel, v->arena);
}

// A malformed kernel at this stage is a schedule's fault, not the model's.
static void check_kernel(tn_arena *arena, const tn_kernel *kernel) {
  tn_diag *diag = tn_arena_diag(arena);
  tn_status status = tn_try(diag, verify, &(verification){kernel, arena});
  if (status != TN_OK)
    tn_raise(diag, status == TN_INVALID ? TN_INTERNAL : status, "%s", diag->message);
}

// The jobs, all successful, live in `arena`. A job takes kernels until it has `size` instructions.
static const job *translate(tn_arena *arena, const tn_target *target, tn_kernel *const *kernels,
                            int count, output_form form, int size) {
  batch *work = TN_NEW(arena, batch);
  *work = (batch){target,
                  find_backend(arena, target),
                  form,
                  TN_NEW_ARRAY(arena, const tn_kernel *, count),
                  TN_NEW_ARRAY(arena, tn_emitted *, count),
                  .jobs = TN_NEW_ARRAY(arena, job, count)};
  tn_arena_defer(arena, release_jobs, work);
  tn_map names = {.arena = arena};
  for (int i = 0, room = 0; i < count; i++) {
    check_name(&names, kernels[i]->name);
    check_kernel(arena, kernels[i]);
    work->kernels[i] = tn_regroup_addresses(arena, kernels[i]);
    work->scratch[i] = TN_NEW_ARRAY(arena, tn_emitted, work->kernels[i]->instructions.count + 1);
    if (room <= 0) work->jobs[work->count++].first = i, room = size;
    work->jobs[work->count - 1].end = i + 1;
    room -= work->kernels[i]->instructions.count;
  }
  run_jobs(work);
  for (const job *j = work->jobs; j < work->jobs + work->count; j++)
    if (!j->output)
      tn_raise(tn_arena_diag(arena), TN_INTERNAL, "LLVM refused the module of kernel %s: %s",
               kernels[j->first]->name, j->error);
  return work->jobs;
}

// A cache holds each kernel's own object.
static const tn_object *make_objects(tn_arena *arena, const tn_target *target,
                                     tn_kernel *const *kernels, int count, tn_kernel_cache *cache) {
  tn_object *objects = TN_NEW_ARRAY(arena, tn_object, count);
  tn_kernels missing = {0};
  for (int i = 0; i < count; i++) {
    objects[i] = tn_kernel_cache_find(cache, kernels[i]);
    if (!objects[i].bytes) TN_PUSH(arena, missing, kernels[i]);
  }
  if (!missing.count) return objects;
  const job *next =
      translate(arena, target, missing.items, missing.count, OBJECT, cache ? 0 : JOB_INSTRUCTIONS);
  for (int i = 0, done = 0; i < count; i++) {
    if (objects[i].bytes) continue;
    objects[i] = (tn_object){kernels[i]->name, LLVMGetBufferStart(next->output),
                             LLVMGetBufferSize(next->output)};
    tn_kernel_cache_add(cache, kernels[i], &objects[i]);
    next += ++done == next->end;
  }
  return objects;
}

tn_image tn_llvm_compile(tn_arena *arena, const tn_target *target, tn_kernel *const *kernels,
                         int count, tn_kernel_cache *cache) {
  tn_image image = {.kernel_offsets = TN_NEW_ARRAY(arena, size_t, count),
                    .kernel_sizes = TN_NEW_ARRAY(arena, size_t, count)};
  tn_arena *scratch = tn_arena_child(arena);
  const tn_object *objects = make_objects(scratch, target, kernels, count, cache);
  tn_text bytes = {.arena = scratch};
  tn_linked_function *functions = TN_NEW_ARRAY(scratch, tn_linked_function, count);
  tn_link_objects(&bytes, objects, count, functions);
  for (int i = 0; i < count; i++) {
    image.kernel_offsets[i] = functions[i].offset;
    image.kernel_sizes[i] = functions[i].size;
  }
  image.bytes = tn_arena_copy(arena, tn_text_string(&bytes), bytes.size);
  image.size = bytes.size;
  tn_arena_destroy(scratch);
  return image;
}

void tn_llvm_print(tn_text *text, const tn_target *target, tn_kernel *const *kernels, int count,
                   bool assembly) {
  tn_arena *scratch = tn_arena_child(text->arena);
  const job *jobs =
      translate(scratch, target, kernels, count, assembly ? ASSEMBLY : OPTIMIZED_IR, 0);
  for (int i = 0; i < count; i++)
    tn_text_append(text, LLVMGetBufferStart(jobs[i].output), LLVMGetBufferSize(jobs[i].output));
  tn_arena_destroy(scratch);
}
