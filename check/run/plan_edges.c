// A kernel's plans, and the orders of a chain of products, each serve the sizes of a condition. A
// child runs the passes and the planner, and finds where each condition flips. It also notes the
// sizes that reach the parts of a plan which most sizes skip.
#include "check/run/plan_edges.h"

#include "check/cases/search.h"
#include "check/run/level.h"
#include "codegen/schedules/schedule.h"
#include "ir/analysis/known.h"
#include "ir/graph/memory_plan.h"

enum { SYMBOL, SIZE, CONDITION, PLAN_SIZE };  // An edge is the first three, in this order.

typedef struct finder {
  tn_examination *e;
  tn_child *child;
  tn_lowering_options lowering;
  tn_map seen, sent_sizes;
} finder;

// The inputs' symbols have the same numbers in every copy of the graph.
static void send_edge(finder *f, const tn_dim *condition) {
  if (!condition || !tn_shapes_decide(f->e->graph, condition)) return;
  void **place = tn_map_place(&f->seen, (const void *)&condition, sizeof(void *));
  if (*place) return;
  *place = f;
  tn_shape_search *shapes = &f->e->maker.searches.items[0]->shapes;
  for (int is_alone = 0; is_alone < 2; is_alone++) {
    for (int k = shapes->free.count - 1; k >= 0; k--) {
      int64_t size = tn_find_flip(shapes, shapes->free.items[k], condition, is_alone);
      if (size < 0) continue;
      tn_child_send(f->child, &(tn_message){SYMBOL, .key = (int)shapes->free.items[k]->value});
      tn_child_send(f->child, &(tn_message){SIZE, .key = (int)size});
      tn_child_send(f->child, &(tn_message){CONDITION, is_alone, .text = tn_dim_string(condition)});
      return;
    }
  }
}

// A full tile and then a full tail, and a first, a middle and a partial block of the depth.
static void send_sizes(finder *f, const tn_plan *plan) {
  int64_t sizes[] = {plan->tail_mr ? plan->mr + plan->tail_mr : 0,
                     plan->kc && tn_dim_is_constant(plan->kc) ? plan->kc->value * 5 / 2 : 0};
  for (int k = 0; k < TN_COUNT_OF(sizes); k++) {
    void **place = tn_map_place(&f->sent_sizes, &sizes[k], sizeof *sizes);
    if (sizes[k] && !*place)
      tn_child_send(f->child, &(tn_message){PLAN_SIZE, .key = (int)sizes[k]});
    *place = f;
  }
  for (int k = 0; k < plan->stages.count; k++) send_sizes(f, &plan->stages.items[k]);
}

static void visit_region(finder *f, tn_region *region) {
  tn_arena *arena = f->child->arena;
  tn_builder b = tn_builder_open(region);
  for (int n = 0; n < region->nodes.count; n++) {
    const tn_node *node = region->nodes.items[n];
    if (node->op == TN_OP_IF) send_edge(f, tn_known_element(&b, tn_node_input(node, 0), NULL));
    if (tn_node_kind(node) == TN_CONTROL) {
      for (int k = 0; k < tn_ops[node->op].regions; k++) visit_region(f, node->regions[k]);
    } else if (node->op != TN_OP_CONST && node->op != TN_OP_RESHAPE && !tn_is_in_place(node)) {
      tn_plans plans = tn_plan_kernel(arena, &f->lowering, tn_frame_of(arena, node));
      for (int k = 0; k < plans.count; k++) {
        send_edge(f, plans.items[k].when);
        send_sizes(f, &plans.items[k]);
      }
    }
  }
  tn_dims_forget(region->graph->dims, b.facts_mark);
}

static void plan(void *argument) {
  finder *f = argument;
  tn_pass_context passes = tn_prepare_passes(f->e, TN_MAX_LEVEL, TN_ALL_REWRITES);
  passes.verify = false;
  tn_run_pipeline(&passes);
  tn_target target = tn_codegen_after(f->e, &passes).target;
  f->lowering = (tn_lowering_options){&target, passes.planner, .may_pair = true};
  visit_region(f, passes.graph->main);
  f->lowering.target = NULL;
}

static void find_edges(tn_child *child, void *e) {
  finder f = {e, child, .seen.arena = child->arena, .sent_sizes.arena = child->arena};
  tn_try(f.e->graph->diag, plan, &f);
}

tn_probe_aims tn_aim_at_plans(tn_examination *e) {
  tn_probe_aims aims = {0};
  if (!e->maker.searches.count || !e->maker.searches.items[0]->shapes.free.count) return aims;
  tn_child *child = TN_NEW(e->scratch, tn_child);
  *child = (tn_child){e->scratch, e->graph->strings, .seconds = e->options->seconds};
  tn_child_start(child, find_edges, e);
  tn_child_result result = tn_child_finish(child);
  for (int k = 0; k < result.messages.count; k++) {
    const tn_message *last = &result.messages.items[k];
    if (last->tag == PLAN_SIZE) TN_PUSH(e->scratch, aims.plan_sizes, last->key);
    if (last->tag != CONDITION) continue;
    const tn_message *said = last - CONDITION;
    TN_PUSH(e->scratch, aims.edges,
            (tn_plan_edge){last->text, said[SYMBOL].key, said[SIZE].key, last->key});
  }
  return aims;
}
