// What every primitive's evaluation needs, and the choice among them.
#include "ir/evaluate/step.h"

#include <inttypes.h>

#include "ir/evaluate/evaluate.h"

void tn_step_fail(const tn_step *step, tn_status status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  tn_diag *diag = tn_arena_diag(step->scratch);
  tn_vreport(diag, status, format, arguments);
  va_end(arguments);
  const tn_node *node = step->node;
  if (!node) tn_reraise(diag);
  if (!node->origin) tn_raise(diag, status, "%s: %s", tn_ops[node->op].name, diag->message);
  tn_raise(diag, status, "node '%s' (%s): %s", node->origin->name, node->origin->op_type,
           diag->message);
}

void tn_step_expect(const tn_step *step, int64_t actual, int64_t typed) {
  if (actual != typed)
    tn_step_fail(step, TN_INTERNAL, "an extent is %" PRId64 " where the types say %" PRId64, actual,
                 typed);
}

int64_t tn_step_dim(const tn_step *step, const tn_dim *dim, const int64_t *index) {
  int64_t value;
  if (!tn_dim_evaluate(dim, step->symbols, index, &value))
    tn_step_fail(step, TN_INVALID, "%s does not fit in 64 bits", tn_dim_string(dim));
  return value;
}

void tn_step_allocate(const tn_step *step, tn_tensor *tensor, tn_arena *arena) {
  int64_t bound = 1;  // Of every partial product, so that no later one overflows.
  for (int axis = 0; axis < tensor->rank; axis++) {
    int64_t extent = tensor->shape[axis];
    if (extent < 0) tn_step_fail(step, TN_INTERNAL, "an extent is %" PRId64, extent);
    if (extent && __builtin_mul_overflow(bound, extent, &bound))
      tn_step_fail(step, TN_INVALID, "the result has too many elements");
  }
  tensor->data =
      tn_arena_alloc(arena, (size_t)tn_tensor_count(tensor), (size_t)tn_dtype_size(tensor->dtype));
}

int64_t tn_extents_between(const tn_tensor *tensor, int first, int end) {
  int64_t product = 1;
  for (int axis = first; axis < end; axis++) product *= tensor->shape[axis];
  return product;
}

void tn_step_compute(const tn_step *step) {
  switch (step->node->op) {
    case TN_OP_IOTA: tn_step_iota(step); break;
    case TN_OP_RESHAPE: tn_step_reshape(step); break;
    case TN_OP_REINDEX: tn_step_reindex(step); break;
    case TN_OP_CONCAT: tn_step_concat(step); break;
    case TN_OP_APPEND: tn_step_append(step); break;
    case TN_OP_STORE:
    case TN_OP_RECALL: tn_step_last_positions(step); break;
    case TN_OP_GATHER: tn_step_gather(step); break;
    case TN_OP_BLOCK_MASK: tn_step_block_mask(step); break;
    case TN_OP_SCATTER: tn_step_scatter(step); break;
    case TN_OP_REDUCE: tn_step_reduce(step); break;
    case TN_OP_WINDOW: tn_step_window(step); break;
    case TN_OP_SCAN: tn_step_scan(step); break;
    case TN_OP_MATMUL: tn_step_matmul(step); break;
    case TN_OP_CONV: tn_step_conv(step); break;
    case TN_OP_WINOGRAD_INPUT: tn_step_winograd_input(step); break;
    case TN_OP_WINOGRAD_OUTPUT: tn_step_winograd_output(step); break;
    case TN_OP_WINOGRAD_CONV: tn_step_winograd_conv(step); break;
    default:
      if (tn_node_kind(step->node) != TN_ELEMENTWISE)
        tn_step_fail(step, TN_INTERNAL, "cannot be evaluated on its own");
      tn_step_elementwise(step);
  }
}

typedef struct lone_step {
  tn_step step;
  tn_arena *arena;
} lone_step;

static void run_lone_step(void *argument) {
  const lone_step *lone = argument;
  const tn_step *step = &lone->step;
  const tn_type *type = &tn_node_result(step->node)->type;
  *step->result = (tn_tensor){.dtype = type->dtype, .rank = type->rank};
  for (int axis = 0; axis < type->rank; axis++)
    step->result->shape[axis] = tn_step_dim(step, type->dims[axis], NULL);
  if (step->node->op == TN_OP_CONST) {
    step->result->data = (void *)step->node->attributes.data;
    return;
  }
  tn_step_allocate(step, step->result, lone->arena);
  tn_step_compute(step);
}

bool tn_evaluate_node_at(const tn_node *node, const int64_t *symbols, const tn_tensor *inputs,
                         tn_tensor *result, tn_arena *arena) {
  tn_arena *scratch = tn_arena_child(arena);
  lone_step lone = {{node, inputs, result, symbols, .scratch = scratch}, arena};
  tn_diag *diag = tn_arena_diag(arena);
  tn_status status = tn_try(diag, run_lone_step, &lone);
  diag->status = TN_OK;
  tn_arena_destroy(scratch);
  return status == TN_OK;
}
