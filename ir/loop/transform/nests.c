#include "ir/loop/transform/nests.h"

#include <math.h>

enum { LEAST_INSTRUCTIONS = 48 };  // A call is about half as long.

typedef struct finder {
  tn_arena *arena;
  const tn_kernel *kernel;
  // All by tn_ref.
  tn_ref *ends;  // Of a loop or a branch.
  tn_ref *last_uses;
  const tn_ref *innermost_loops;
  bool *varies;
  bool *is_accessed;  // Has a use other than in moving a pointer on, or in a prefetch.
  int *depths;        // How many loops are around it.
  bool *is_inside;    // These two are of the nest at hand.
  tn_ref *places;     // In its form.
} finder;

static const tn_instruction *at(const finder *f, tn_ref ref) {
  return tn_instruction_at(f->kernel, ref);
}

static void mark_accesses(const finder *f) {
  for (tn_ref ref = f->kernel->instructions.count; ref > 0; ref--) {
    const tn_instruction *self = at(f, ref);
    bool passes_on = tn_loop_ops[self->op].effect == TN_EFFECT_PURE ||
                     self->op == TN_LOOP_VARIABLE || self->op == TN_LOOP_GET;
    bool accesses = passes_on ? f->is_accessed[ref]
                              : self->op != TN_LOOP_PREFETCH && self->op != TN_LOOP_PREFETCH_NEAR &&
                                    self->op != TN_LOOP_SET;
    // What is stored, as for a call, is not accessed here.
    for (int k = 0; k < TN_COUNT_OF(self->operands); k++)
      f->is_accessed[self->operands[k]] |=
          accesses && (self->op != TN_LOOP_STORE || k != 1 || at(f, self->operands[k])->lanes > 1);
  }
}

static finder survey(tn_arena *arena, const tn_kernel *kernel) {
  int size = kernel->instructions.count + 1;
  finder f = {arena,
              kernel,
              TN_NEW_ARRAY(arena, tn_ref, size),
              TN_NEW_ARRAY(arena, tn_ref, size),
              .varies = TN_NEW_ARRAY(arena, bool, size),
              .is_accessed = TN_NEW_ARRAY(arena, bool, size),
              .depths = TN_NEW_ARRAY(arena, int, size),
              .is_inside = TN_NEW_ARRAY(arena, bool, size),
              .places = TN_NEW_ARRAY(arena, tn_ref, size)};
  f.innermost_loops = tn_find_innermost_loops(arena, kernel, f.varies);
  tn_ref open = 0;  // Until a block ends, its entry names the one around it.
  for (tn_ref ref = 1; ref < size; ref++) {
    const tn_instruction *self = at(&f, ref);
    for (int k = 0; k < TN_COUNT_OF(self->operands); k++) f.last_uses[self->operands[k]] = ref;
    if (open) f.depths[ref] = f.depths[open] + (at(&f, open)->op == TN_LOOP_FOR);
    if (self->op == TN_LOOP_FOR || self->op == TN_LOOP_IF) f.ends[ref] = open, open = ref;
    if (self->op != TN_LOOP_END) continue;
    tn_ref outer = f.ends[open];
    f.ends[open] = ref;
    open = outer;
  }
  mark_accesses(&f);
  return f;
}

// ---- Extent

static bool starts_nest(const tn_instruction *self) {
  return self->op == TN_LOOP_FOR || (self->op == TN_LOOP_VARIABLE && self->lanes > 1);
}

static bool is_pure(const tn_instruction *self) {
  return tn_loop_ops[self->op].effect == TN_EFFECT_PURE;
}

// Only scalars are passed. A vector is computed anew, as a splat is.
static bool is_passed(const tn_instruction *self) {
  return self->lanes == 1 && self->dtype != TN_F16;
}

static bool can_enter(const finder *f, tn_ref value) {
  const tn_instruction *self = at(f, value);
  if (is_passed(self)) return true;
  // One that takes several would have its formula repeated for each use.
  return is_pure(self) && !self->operands[2] &&
         (!self->operands[0] || can_enter(f, self->operands[0])) &&
         (!self->operands[1] || is_passed(at(f, self->operands[1])) ||
          !at(f, self->operands[1])->operands[0] || at(f, self->operands[1])->op == TN_LOOP_SPLAT);
}

// A fault returns from the kernel itself, and matrix registers are not known to survive a call.
static bool can_move(tn_loop_op op) {
  return op != TN_LOOP_FAULT && (op < TN_LOOP_MATRIX_BEGIN || op > TN_LOOP_MATRIX_DOT_BFLOATS);
}

// Marks what is inside, and returns the end; 0 if the nest cannot stand alone.
static tn_ref find_end(const finder *f, tn_ref first) {
  tn_ref end = first + 1, nested_until = 0;
  for (tn_ref ref = first; ref < end; ref++) {
    const tn_instruction *self = at(f, ref);
    bool is_inside = !is_pure(self) || (ref < nested_until && self->operands[0]), can_stand = true;
    for (int k = 0; k < TN_COUNT_OF(self->operands) && self->operands[k]; k++) {
      tn_ref operand = self->operands[k];
      bool is_own = operand >= first && f->is_inside[operand];
      is_inside |= is_own;
      can_stand &= is_own || can_enter(f, operand);
    }
    f->is_inside[ref] = is_inside;
    if (!is_inside) continue;
    if (!can_stand || !can_move(self->op)) return 0;
    if (f->ends[ref] > nested_until) nested_until = f->ends[ref];
    if (nested_until >= end) end = nested_until + 1;
    if (f->last_uses[ref] >= end) end = f->last_uses[ref] + 1;
  }
  return end - first >= LEAST_INSTRUCTIONS ? end : 0;
}

// ---- Work

static bool is_constant(const finder *f, tn_ref value) {
  return at(f, value)->op == TN_LOOP_CONST;
}

// What is written of how far `end` lies past `begin`; infinity where that is nothing.
static double span_of(const finder *f, tn_ref begin, tn_ref end) {
  const tn_instruction *self = at(f, end);
  const tn_ref *operands = self->operands;
  if (self->op == TN_LOOP_MIN)
    return fmin(span_of(f, begin, operands[0]), span_of(f, begin, operands[1]));
  if (is_constant(f, end) && is_constant(f, begin))
    return (double)self->immediate - (double)at(f, begin)->immediate;
  for (int k = 0; k < 2 && self->op == TN_LOOP_ADD; k++)
    if (operands[k] == begin && is_constant(f, operands[1 - k]))
      return (double)at(f, operands[1 - k])->immediate;
  return INFINITY;
}

// A loop of unknown length counts once, and each side of a branch half.
static double work_of(const finder *f, tn_ref first, tn_ref end) {
  double work = 0;
  for (tn_ref ref = first; ref < end; ref++) {
    const tn_instruction *self = at(f, ref);
    if (!f->ends[ref]) {
      work += self->lanes > 1 && self->operands[0] && self->op != TN_LOOP_GET &&
              self->op != TN_LOOP_SPLAT;
      continue;
    }
    double times = 0.5;
    if (self->op == TN_LOOP_FOR) {
      double span = span_of(f, self->operands[0], self->operands[1]);
      times = isinf(span) ? 1 : fmax(0, ceil(span / (double)self->immediate));
    }
    work += times * work_of(f, ref + 1, f->ends[ref]);
    ref = f->ends[ref];
  }
  return work;
}

// ---- Form

static bool is_index(const tn_instruction *self) {
  return self->dtype == TN_I64 || self->dtype == TN_U64;
}

static bool takes_any_vector(const tn_instruction *user) {
  tn_loop_op op = user->op;
  if (op == TN_LOOP_MUL || op == TN_LOOP_FMA) return user->dtype == TN_F32;
  return (user->dtype == TN_F32 || user->dtype == TN_I32) &&
         (op == TN_LOOP_ADD || op == TN_LOOP_SUB || op == TN_LOOP_MIN || op == TN_LOOP_MAX);
}

// Whether code is as quick with any number there. It is not where the number is a divisor in more
// than finding a task's place, or is folded into the addresses of an innermost loop.
static bool takes_any_number(const finder *f, tn_ref user) {
  const tn_instruction *self = at(f, user);
  switch (self->op) {
    case TN_LOOP_DIV:
    case TN_LOOP_REM: return f->depths[user] <= 1 && !f->innermost_loops[user];
    case TN_LOOP_OFFSET: return !f->is_accessed[user];
    case TN_LOOP_FOR:
    case TN_LOOP_STORE:
    case TN_LOOP_VARIABLE:
    case TN_LOOP_SET:
    case TN_LOOP_SELECT:
    case TN_LOOP_MIN:
    case TN_LOOP_MAX:
    case TN_LOOP_EQ:
    case TN_LOOP_NE:
    case TN_LOOP_LT:
    case TN_LOOP_LE: return true;
    case TN_LOOP_ADD:
    case TN_LOOP_SUB: return !f->innermost_loops[user] || !f->is_accessed[user];
    case TN_LOOP_MUL: return !f->varies[user];
    default: return false;
  }
}

typedef struct former {
  const finder *f;
  tn_nest *nest;
  TN_LIST(tn_ref) variables;
} former;

static tn_ref append(const former *w, tn_instruction instruction) {
  TN_PUSH(w->f->arena, w->nest->form.instructions, instruction);
  return w->nest->form.instructions.count;
}

static tn_ref add_hole(former *w, tn_ref value) {
  const tn_instruction *self = at(w->f, value);
  int number = 0;
  if (self->op == TN_LOOP_VARIABLE) {
    while (number < w->variables.count && w->variables.items[number] != value) number++;
    if (number++ == w->variables.count) TN_PUSH(w->f->arena, w->variables, value);
  }
  TN_PUSH(w->f->arena, w->nest->holes, value);
  return append(w, (tn_instruction){TN_LOOP_SCALAR, self->dtype, 1, {0}, number});
}

// One pointer serves for all of a tile's sums.
static bool is_place_on_stack(const finder *f, const tn_instruction *self) {
  return self->op == TN_LOOP_OFFSET && at(f, self->operands[0])->op == TN_LOOP_LOCAL &&
         is_constant(f, self->operands[1]);
}

// What comes from outside is spelled anew for each use, so that forms do not differ by which of
// those happen to be equal.
static tn_ref add_instruction(former *w, tn_ref ref) {
  const finder *f = w->f;
  tn_instruction copy = *at(f, ref);
  for (int k = 0; k < TN_COUNT_OF(copy.operands) && copy.operands[k]; k++) {
    tn_ref operand = copy.operands[k];
    const tn_instruction *source = at(f, operand);
    if (operand >= w->nest->first && f->is_inside[operand]) {
      copy.operands[k] = f->places[operand];
    } else if (is_passed(source) && !is_place_on_stack(f, source) &&
               (source->op != TN_LOOP_CONST || (is_index(source) && takes_any_number(f, ref)))) {
      copy.operands[k] = add_hole(w, operand);
    } else if (source->op == TN_LOOP_CONST && source->lanes > 1 && takes_any_vector(&copy)) {
      copy.operands[k] = append(
          w,
          (tn_instruction){TN_LOOP_SPLAT, source->dtype, source->lanes, {add_hole(w, operand)}, 0});
    } else {
      copy.operands[k] = add_instruction(w, operand);
    }
  }
  return append(w, copy);
}

static tn_nest *make_nest(const finder *f, tn_ref first, tn_ref end) {
  tn_nest *nest = TN_NEW(f->arena, tn_nest);
  *nest = (tn_nest){.first = first, .end = end};
  nest->is_inside = tn_arena_copy(f->arena, f->is_inside + first, (size_t)(end - first));
  former w = {.f = f, .nest = nest};
  for (tn_ref ref = first; ref < end; ref++)
    if (f->is_inside[ref]) f->places[ref] = add_instruction(&w, ref);
  return nest;
}

// ---- Finding

// Backward, an inner nest is met before those around it.
tn_nests tn_find_inner_nests(tn_arena *arena, const tn_kernel *kernel, double least_work) {
  finder f = survey(arena, kernel);
  tn_nests backward = {0}, nests = {0};
  tn_ref limit = kernel->instructions.count + 1;
  for (tn_ref first = kernel->instructions.count; first > 0; first--) {
    tn_ref end = starts_nest(at(&f, first)) && f.ends[first] < limit ? find_end(&f, first) : 0;
    if (!end || end > limit || work_of(&f, first, end) < least_work) continue;
    TN_PUSH(arena, backward, make_nest(&f, first, end));
    limit = first;
  }
  while (backward.count) TN_PUSH(arena, nests, backward.items[--backward.count]);
  return nests;
}

tn_nests tn_find_outer_nests(tn_arena *arena, const tn_kernel *kernel) {
  finder f = survey(arena, kernel);
  tn_nests nests = {0};
  for (tn_ref first = 1; first <= kernel->instructions.count; first++) {
    tn_ref end = starts_nest(at(&f, first)) ? find_end(&f, first) : 0;
    if (end) {
      TN_PUSH(arena, nests, make_nest(&f, first, end));
      first = end - 1;
    } else if (at(&f, first)->op == TN_LOOP_FOR) {
      first = f.ends[first];
    }
  }
  return nests;
}
