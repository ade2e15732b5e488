// Choosing a kernel's schedule.
#include <string.h>

#include "codegen/lower/lowering.h"
#include "ir/chain.h"
#include "ir/cost.h"
#include "ir/index_map.h"

enum { MAX_NAMED_OPERATIONS = 4, EFFORT_PER_CYCLE = 16 };

void tn_lower_enter(tn_lowering *l, const tn_node *const *kernel) {
  tn_kernel_body body = tn_kernel_body_of(kernel);
  l->nodes = body.nodes;
  l->inputs = body.inputs;
  l->root = body.result;
  l->buffers = TN_NEW_ARRAY(l->arena, tn_buffer, body.inputs.count);
  for (int k = 0; k < body.inputs.count; k++) l->buffers[k].input = k;
}

static tn_lowering start_lowering(tn_arena *arena, const tn_lowering_options *options,
                                  const tn_node *const *node, int merged_axes) {
  tn_lowering l = {.arena = arena,
                   .graph = tn_node_result(*node)->region->graph,
                   .target = options->target,
                   .plain = options->plain,
                   .b = tn_loop_builder_create(arena),
                   .node = *node,
                   .merged_axes = merged_axes,
                   .lanes = {.count = 1}};
  l.launch.tasks = l.launch.scratch_bytes = tn_number(&l, 0);
  tn_lower_enter(&l, node);
  return l;
}

// Writes the loops, and returns the schedule's name.
static const char *schedule(tn_lowering *l, const tn_node *kernel) {
  if (kernel->op == TN_OP_CHAIN) {
    tn_schedule_chain(l, kernel);
    return "chain";
  }
  for (int n = 0; n < l->nodes.count; n++) {
    const tn_node *node = l->nodes.items[n];
    if (tn_node_kind(node) != TN_TRANSFORM) continue;
    for (int k = 0; k < node->inputs.count && kernel != node; k++)
      if (tn_node_input(node, k)->node)
        tn_raise(l->graph->diag, TN_INVALID, "%s must come first in a fused node",
                 tn_ops[node->op].name);
    if (node->op == TN_OP_WINOGRAD_OUTPUT) {
      tn_schedule_winograd_output(l, node);
      return "transform";
    }
  }
  if (tn_made_by(l->root, TN_OP_WINOGRAD_INPUT)) {
    tn_schedule_winograd_input(l);
    return "transform";
  }
  if (tn_made_by(l->root, TN_OP_SCATTER)) {
    tn_schedule_scatter(l);
    return "scatter";
  }
  if (tn_made_by(l->root, TN_OP_SCAN)) {
    tn_schedule_scan(l);
    return "scan";
  }
  if (kernel->op == TN_OP_APPEND) {
    tn_schedule_append(l);
    return "append";
  }
  if (l->plain) {
    tn_schedule_plain(l);
    return "plain";
  }
  for (int n = l->nodes.count - 1; n >= 0; n--) {
    const tn_node *node = l->nodes.items[n];
    if (tn_can_tile(l, node)) {
      tn_schedule_tiles(l, node);
      return "tiles";
    }
    if (tn_is_depthwise(l, node)) {
      tn_schedule_depthwise(l, node);
      return "depthwise";
    }
    if (tn_row_start(node) >= 0 && tn_node_result(node)->type.rank == l->root->type.rank) {
      tn_schedule_rows(l, tn_row_start(node));
      return "rows";
    }
  }
  tn_schedule_map(l);
  return "map";
}

static const char *kernel_name(const tn_lowering *l, const char *schedule_name) {
  tn_text name = {.arena = l->arena};
  tn_text_printf(&name, "%s", schedule_name);
  for (int n = 0, named = 0; n < l->nodes.count && named < MAX_NAMED_OPERATIONS; n++) {
    tn_op op = l->nodes.items[n]->op;
    if (op == TN_OP_CONST || op == TN_OP_RESHAPE) continue;
    tn_text_printf(&name, "_%s", tn_ops[op].name);
    named++;
  }
  return tn_text_string(&name);
}

tn_launch tn_lower(tn_arena *arena, const tn_lowering_options *options, const tn_node *node) {
  // The longer a sweep the better, so trailing axes are merged for as long as every access stays
  // as regular as it was. Trying is simpler than predicting, and takes microseconds.
  tn_lowering best = start_lowering(arena, options, &node, 1);
  const char *schedule_name = schedule(&best, node);
  for (int axes = 2; axes <= best.mergeable_axes; axes++) {
    tn_lowering merged = start_lowering(arena, options, &node, axes);
    schedule(&merged, node);
    if (merged.irregular > best.irregular) break;
    best = merged;
  }
  // Likewise for the axis along which a map's inputs are contiguous, where that is not the last.
  for (int axis = best.root->type.rank - 2;
       axis >= 0 && best.irregular && !strcmp(schedule_name, "map"); axis--) {
    if (!tn_can_turn(&best, axis)) continue;
    tn_lowering turned = start_lowering(arena, options, &node, 1);
    tn_schedule_turn(&turned, axis);
    if (turned.irregular) continue;
    best = turned;
    schedule_name = "turn";
  }
  best.launch.kernel = tn_loop_finish(best.b, kernel_name(&best, schedule_name));
  best.launch.cycles = tn_dim_div(tn_node_cost(node).effort, tn_number(&best, EFFORT_PER_CYCLE));
  return best.launch;
}
