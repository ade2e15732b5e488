#include "ort/values/spares.h"

#include <pthread.h>

// It lies in the block that it describes.
typedef struct spare {
  tn_block block;
  struct spare *next;
  int depth;
} spare;

struct tn_ort_spares {
  pthread_mutex_t mutex;
  size_t users;  // The loans, and the model until it closes this.
  int most;      // Blocks for each output.
  int outputs;
  spare *stacks[];
};

tn_ort_spares *tn_ort_create_spares(int outputs) {
  tn_ort_spares *spares = calloc(1, sizeof *spares + ((size_t)outputs * sizeof *spares->stacks));
  if (spares) *spares = (tn_ort_spares){PTHREAD_MUTEX_INITIALIZER, 1, 1, outputs};
  return spares;
}

void tn_ort_widen_spares(tn_ort_spares *spares) {
  pthread_mutex_lock(&spares->mutex);
  spares->most++;
  pthread_mutex_unlock(&spares->mutex);
}

static tn_block pop(spare **stack) {
  const spare *top = *stack;
  if (!top) return (tn_block){0};
  *stack = top->next;
  return top->block;
}

static void unlock_and_leave(tn_ort_spares *spares) {
  bool is_last = --spares->users == 0;
  pthread_mutex_unlock(&spares->mutex);
  if (is_last) free(spares);
}

void tn_ort_close_spares(tn_ort_spares *spares) {
  if (!spares) return;
  pthread_mutex_lock(&spares->mutex);
  spares->most = 0;
  for (int k = 0; k < spares->outputs; k++)
    for (tn_block block; (block = pop(&spares->stacks[k])).data;) tn_block_release(NULL, &block);
  unlock_and_leave(spares);
}

tn_ort_loan tn_ort_lend(tn_ort_spares *spares, int output, tn_block block) {
  pthread_mutex_lock(&spares->mutex);
  spares->users++;
  pthread_mutex_unlock(&spares->mutex);
  return (tn_ort_loan){spares, output, block};
}

void tn_ort_end_loan(tn_ort_loan loan) {
  pthread_mutex_lock(&loan.spares->mutex);
  spare **stack = &loan.spares->stacks[loan.output], *top = (spare *)loan.block.data;
  int depth = *stack ? (*stack)->depth + 1 : 1;
  bool is_kept = depth <= loan.spares->most;
  if (is_kept) {
    *top = (spare){loan.block, *stack, depth};
    *stack = top;
  }
  unlock_and_leave(loan.spares);
  if (!is_kept) tn_block_release(NULL, &loan.block);
}

tn_block tn_ort_take_spare(tn_ort_spares *spares, int output) {
  pthread_mutex_lock(&spares->mutex);
  tn_block block = pop(&spares->stacks[output]);
  pthread_mutex_unlock(&spares->mutex);
  return block;
}
