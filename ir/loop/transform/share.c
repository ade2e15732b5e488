// Layers differ in their sizes and epilogues, but most of their code is a few kinds of loop nest.
// Nests of one form become one function, which takes whatever differs among them:
//
//   for k < 144 { tile }  relu        call f(144, ...)  relu
//   for k < 960 { tile }  add    =>   call f(960, ...)  add        f(depth, ...): for k < depth {
//   tile }
//
// Inner nests go first. Whole kernels that then differ only in such numbers are joined likewise.
#include <string.h>

#include "ir/loop/transform/nests.h"

enum { SLOT_BYTES = 8, MOST_PARAMETERS = 64 };

typedef struct family {
  tn_nests nests;
  TN_LIST(int) parameters;  // For each, the first hole that it fills.
  int *fillers;             // For each hole, its parameter; -1 where all have the same constant.
  int function;             // Its number among the kernels, or 0.
} family;

typedef struct sharer {
  tn_arena *arena, *scratch;
  tn_kernels *kernels;
  tn_map families;  // From a form.
} sharer;

static family *family_of(sharer *s, const tn_nest *nest) {
  size_t size = (size_t)nest->form.instructions.count * sizeof(tn_instruction);
  void **place = tn_map_place(&s->families, nest->form.instructions.items, size);
  if (!*place) *place = TN_NEW(s->scratch, family);
  return *place;
}

static const tn_instruction *filler_of(const sharer *s, const tn_nest *nest, int hole) {
  return tn_instruction_at(s->kernels->items[nest->kernel], nest->holes.items[hole]);
}

// Holes share a parameter if each nest fills them alike.
static void find_parameters(const sharer *s, family *f) {
  const tn_nest *first = f->nests.items[0];
  tn_map known = {.arena = s->scratch};
  int64_t *key = TN_NEW_ARRAY(s->scratch, int64_t, 2 * (size_t)f->nests.count);
  f->fillers = TN_NEW_ARRAY(s->scratch, int, first->holes.count);
  for (int hole = 0; hole < first->holes.count; hole++) {
    bool is_fixed = true;
    for (ptrdiff_t k = 0; k < f->nests.count; k++) {
      const tn_instruction *filler = filler_of(s, f->nests.items[k], hole);
      bool is_constant = filler->op == TN_LOOP_CONST;
      key[2 * k] = is_constant ? -(int64_t)filler->dtype : f->nests.items[k]->holes.items[hole];
      key[(2 * k) + 1] = is_constant ? filler->immediate : 0;
      is_fixed &= is_constant && filler->immediate == key[1];
    }
    f->fillers[hole] = -1;
    if (is_fixed) continue;
    void **place = tn_map_place(&known, key, 2 * (size_t)f->nests.count * sizeof *key);
    if (!*place) {
      *place = &f->fillers[hole];
      f->fillers[hole] = f->parameters.count;
      TN_PUSH(s->scratch, f->parameters, hole);
    }
    f->fillers[hole] = *(const int *)*place;
  }
}

static tn_ref slot_of(tn_loop_builder *b, tn_ref block, int parameter) {
  return tn_loop_offset(b, block, tn_loop_int(b, parameter), SLOT_BYTES);
}

// The builder's own memory is of no more use.
static tn_kernel *finish(const sharer *s, tn_loop_builder *b, const char *name, bool may_be_brief) {
  tn_kernel *kernel = TN_NEW(s->arena, tn_kernel);
  *kernel = *tn_loop_finish(b, name);
  kernel->name = tn_arena_format(s->arena, "%s", name);
  kernel->may_be_brief = may_be_brief;
  kernel->instructions.capacity = kernel->instructions.count;
  kernel->instructions.items =
      tn_arena_copy(s->arena, kernel->instructions.items,
                    (size_t)kernel->instructions.count * sizeof(tn_instruction));
  return kernel;
}

// A variable's value comes in through its slot, and goes back there.
static void add_function(const sharer *s, family *f) {
  const tn_nest *nest = f->nests.items[0];
  tn_loop_builder *b = tn_loop_builder_create(s->scratch);
  tn_ref block = tn_loop_leaf(b, TN_LOOP_SCRATCH, 0), parameters[MOST_PARAMETERS] = {0};
  for (int k = 0; k < f->parameters.count; k++) {
    const tn_instruction *filler = filler_of(s, nest, f->parameters.items[k]);
    parameters[k] = tn_loop_load(b, filler->dtype, 1, slot_of(b, block, k), 0);
    if (filler->op == TN_LOOP_VARIABLE) parameters[k] = tn_loop_variable(b, parameters[k]);
  }
  tn_ref *copies = TN_NEW_ARRAY(s->scratch, tn_ref, nest->form.instructions.count + 1);
  for (tn_ref ref = 1, hole = 0; ref <= nest->form.instructions.count; ref++) {
    const tn_instruction *self = tn_instruction_at(&nest->form, ref);
    if (self->op != TN_LOOP_SCALAR) {
      copies[ref] = tn_loop_copy(b, *self, copies);
      continue;
    }
    copies[ref] = f->fillers[hole] < 0
                      ? tn_loop_bits(b, self->dtype, filler_of(s, nest, hole)->immediate)
                      : parameters[f->fillers[hole]];
    hole++;
  }
  for (int k = 0; k < f->parameters.count; k++)
    if (filler_of(s, nest, f->parameters.items[k])->op == TN_LOOP_VARIABLE)
      tn_loop_store(b, slot_of(b, block, k), tn_loop_get(b, parameters[k]), 0);

  f->function = s->kernels->count;
  const char *caller = s->kernels->items[nest->kernel]->name;
  const char *name =
      tn_arena_format(s->scratch, "shared_%.*s_%d", (int)strcspn(caller, "_"), caller, f->function);
  TN_PUSH(s->arena, *s->kernels, finish(s, b, name, true));
}

static void call(const sharer *s, tn_loop_builder *b, const family *f, const tn_nest *nest,
                 const tn_ref *copies) {
  tn_ref block = tn_loop_leaf(b, TN_LOOP_LOCAL, (int64_t)f->parameters.count * SLOT_BYTES);
  for (int k = 0; k < f->parameters.count; k++) {
    int hole = f->parameters.items[k];
    tn_ref value = copies[nest->holes.items[hole]];
    if (filler_of(s, nest, hole)->op == TN_LOOP_VARIABLE) value = tn_loop_get(b, value);
    tn_loop_store(b, slot_of(b, block, k), tn_loop_lane(b, value, 0), 0);
  }
  tn_loop_call(b, f->function, block);
  for (int k = 0; k < f->parameters.count; k++) {
    int hole = f->parameters.items[k];
    const tn_instruction *filler = filler_of(s, nest, hole);
    if (filler->op == TN_LOOP_VARIABLE)
      tn_loop_set(b, copies[nest->holes.items[hole]],
                  tn_loop_load(b, filler->dtype, 1, slot_of(b, block, k), 0));
  }
}

static tn_kernel *with_calls(sharer *s, tn_kernel *kernel, tn_nests nests) {
  int shared = 0;
  for (int k = 0; k < nests.count; k++)
    if (family_of(s, nests.items[k])->function) nests.items[shared++] = nests.items[k];
  if (!shared) return kernel;
  tn_loop_builder *b = tn_loop_builder_create(s->scratch);
  tn_ref *copies = TN_NEW_ARRAY(s->scratch, tn_ref, kernel->instructions.count + 1);
  for (tn_ref ref = 1, next = 0; ref <= kernel->instructions.count; ref++) {
    const tn_nest *nest =
        next < shared && ref >= nests.items[next]->first ? nests.items[next] : NULL;
    if (!nest || !nest->is_inside[ref - nest->first])
      copies[ref] = tn_loop_copy(b, *tn_instruction_at(kernel, ref), copies);
    if (!nest || ref + 1 < nest->end) continue;
    call(s, b, family_of(s, nest), nest, copies);
    next++;
  }
  return finish(s, b, kernel->name, kernel->may_be_brief);
}

static void share(tn_arena *arena, tn_kernels *kernels, int first, bool is_outer,
                  double least_work) {
  sharer s = {arena, tn_arena_child(arena), kernels, {0}};
  s.families.arena = s.scratch;
  int count = kernels->count;
  tn_nests *nests = TN_NEW_ARRAY(s.scratch, tn_nests, count);
  TN_LIST(family *) repeated = {0};
  for (int k = first; k < count; k++) {
    const tn_kernel *kernel = kernels->items[k];
    if (!is_outer) nests[k] = tn_find_inner_nests(s.scratch, kernel, least_work);
    if (is_outer && !kernel->may_be_brief) nests[k] = tn_find_outer_nests(s.scratch, kernel);
    for (int n = 0; n < nests[k].count; n++) {
      family *f = family_of(&s, nests[k].items[n]);
      nests[k].items[n]->kernel = k;
      TN_PUSH(s.scratch, f->nests, nests[k].items[n]);
      if (f->nests.count == 2) TN_PUSH(s.scratch, repeated, f);
    }
  }
  for (int k = 0; k < repeated.count; k++) {
    find_parameters(&s, repeated.items[k]);
    if (repeated.items[k]->parameters.count <= MOST_PARAMETERS) add_function(&s, repeated.items[k]);
  }
  for (int k = first; k < count; k++)
    kernels->items[k] = with_calls(&s, kernels->items[k], nests[k]);
  tn_arena_destroy(s.scratch);
}

static bool runs_once(const tn_kernel *kernel, const tn_instruction *loop) {
  if (loop->op != TN_LOOP_FOR) return false;
  const tn_instruction *begin = tn_instruction_at(kernel, loop->operands[0]),
                       *end = tn_instruction_at(kernel, loop->operands[1]);
  return begin->op == TN_LOOP_CONST && end->op == TN_LOOP_CONST && begin->immediate >= 0 &&
         begin->immediate < end->immediate && end->immediate - begin->immediate <= loop->immediate;
}

// Such a loop would pass for a hot one, and keep its constants.
static void open_single_trips(tn_arena *arena, tn_kernel **kernel) {
  sharer s = {.arena = arena, .scratch = tn_arena_child(arena)};
  tn_loop_builder *b = tn_loop_builder_create(s.scratch);
  int count = (*kernel)->instructions.count, depth = 0;
  tn_ref *copies = TN_NEW_ARRAY(s.scratch, tn_ref, count + 1);
  bool *is_opened = TN_NEW_ARRAY(s.scratch, bool, count + 1);  // By depth.
  for (tn_ref ref = 1; ref <= count; ref++) {
    const tn_instruction *self = tn_instruction_at(*kernel, ref);
    bool is_dropped = self->op == TN_LOOP_END ? is_opened[--depth] : runs_once(*kernel, self);
    if (self->op == TN_LOOP_FOR || self->op == TN_LOOP_IF) is_opened[depth++] = is_dropped;
    copies[ref] = is_dropped ? copies[self->operands[0]] : tn_loop_copy(b, *self, copies);
  }
  *kernel = finish(&s, b, (*kernel)->name, (*kernel)->may_be_brief);
  tn_arena_destroy(s.scratch);
}

void tn_share_nests(tn_arena *arena, tn_kernels *kernels, int first, double least_work) {
  for (int k = first; k < kernels->count; k++) open_single_trips(arena, &kernels->items[k]);
  share(arena, kernels, first, false, least_work);
  share(arena, kernels, first, true, least_work);
}
