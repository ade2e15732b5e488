// Choosing a kernel's schedule.
#include "codegen/lower/lowering.h"
#include "ir/index_map.h"

enum { MAX_NAMED_OPERATIONS = 4, OPERATIONS_PER_CYCLE = 16, LOAD_AND_STORE_COST = 2 };

static tn_lowering start_lowering(tn_arena *arena, const tn_lowering_options *options,
                                  const tn_node *node) {
  tn_lowering l = {.arena = arena,
                   .graph = tn_node_result(node)->region->graph,
                   .target = options->target,
                   .plain = options->plain,
                   .b = tn_loop_builder_create(arena),
                   .lanes = {.count = 1}};
  l.launch.tasks = tn_number(&l, 0);
  if (node->op == TN_OP_FUSED) {
    l.nodes = node->regions[0]->nodes;
    l.inputs = node->regions[0]->parameters;
    l.root = node->regions[0]->results.items[0];
  } else {
    TN_PUSH(arena, l.nodes, (tn_node *)node);
    l.inputs = node->inputs;
    l.root = tn_node_result(node);
  }
  return l;
}

// Writes the loops, and returns the schedule's name.
static const char *schedule(tn_lowering *l) {
  if (tn_made_by(l->root, TN_OP_SCATTER)) {
    tn_schedule_scatter(l);
    return "update";
  }
  if (tn_made_by(l->root, TN_OP_SCAN)) {
    tn_schedule_scan(l);
    return "update";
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

// How many elements of its input a node reads for each of its own.
static const tn_dim *reads_per_element(const tn_lowering *l, const tn_node *node) {
  if (node->op == TN_OP_WINDOW)
    return tn_dim_product(l->graph->dims, node->attributes.sizes.items,
                          node->attributes.sizes.count);
  if (tn_node_kind(node) != TN_PRODUCT) return tn_number(l, 1);
  const tn_type *left = &tn_node_input(node, 0)->type;
  if (node->op == TN_OP_MATMUL) return left->dims[left->rank - 1];
  const tn_dim *const *taps = tn_node_input(node, 1)->type.dims + (node->attributes.packed ? 2 : 0);
  return tn_dim_product(l->graph->dims, taps, left->rank - 1);
}

static const tn_dim *estimate_cycles(const tn_lowering *l) {
  const tn_dim *work = tn_number(l, 0);
  for (int n = 0; n < l->nodes.count; n++) {
    const tn_node *node = l->nodes.items[n];
    const tn_value *walked =
        node->op == TN_OP_REDUCE ? tn_node_input(node, 0) : tn_node_result(node);
    const tn_dim *count =
        tn_dim_mul(tn_type_count(l->graph->dims, &walked->type), reads_per_element(l, node));
    int weight = node->attributes.packed ? 1 : LOAD_AND_STORE_COST + tn_ops[node->op].cost;
    work = tn_dim_add(work, tn_dim_scale(count, weight));
  }
  return tn_dim_div(work, tn_number(l, OPERATIONS_PER_CYCLE));
}

static int highest_rank(const tn_lowering *l) {
  int rank = l->root->type.rank;
  for (int n = 0; n < l->nodes.count; n++)
    if (l->nodes.items[n]->attributes.packed || tn_node_kind(l->nodes.items[n]) == TN_UPDATE)
      rank = 1;
  return l->plain ? 1 : rank;
}

tn_launch tn_lower(tn_arena *arena, const tn_lowering_options *options, const tn_node *node) {
  // The longer a sweep the better, so trailing axes are merged for as long as every access stays
  // as regular as it was. Trying is simpler than predicting, and takes microseconds.
  tn_lowering best = start_lowering(arena, options, node);
  best.merged_axes = 1;
  const char *schedule_name = schedule(&best);
  for (int axes = 2; axes <= highest_rank(&best); axes++) {
    tn_lowering merged = start_lowering(arena, options, node);
    merged.merged_axes = axes;
    schedule(&merged);
    if (merged.irregular > best.irregular) break;
    best = merged;
  }
  best.launch.kernel = tn_loop_finish(best.b, kernel_name(&best, schedule_name));
  best.launch.cycles = estimate_cycles(&best);
  return best.launch;
}
