// --cache auto: pairs as the graph shows them. Names are never looked at. In this order:
//
// 1. An output that is a concat or a scatter onto an input.
// 2. Cross-attention's keys and values, which one branch of a merged decoder makes, and the other
//    takes. No value links the two, but the branches attend in the same order.
// 3. Recurrent states, which come and go in the same order and with the same type.
#include <limits.h>

#include "frontend/caches/sites.h"
#include "ir/graph/build/build.h"

typedef struct guesser {
  tn_graph *graph;
  tn_arena *arena;
  bool *is_free_input, *is_free_output;
  bool *is_attended;  // By value id.
  tn_guesses found;
} guesser;

static tn_value *input_of(const guesser *g, int k) {
  return g->graph->main->parameters.items[k];
}

static tn_value *output_of(const guesser *g, int k) {
  return g->graph->main->results.items[k];
}

static void add_guess(guesser *g, int input, int output, bool is_attended) {
  if (!g->is_free_input[input] || !g->is_free_output[output]) return;
  g->is_free_input[input] = g->is_free_output[output] = false;
  TN_PUSH(g->graph->arena, g->found, (tn_guess){input, output, is_attended});
}

// ---- Updates

// Marks all that right operands are made of by views, updates and element-wise work.
static void mark_attended(const guesser *g, const tn_region *region) {
  for (int n = region->nodes.count - 1; n >= 0; n--) {
    const tn_node *node = region->nodes.items[n];
    tn_op_kind kind = tn_node_kind(node);
    if (node->op == TN_OP_MATMUL) g->is_attended[tn_node_input(node, 1)->id] = true;
    for (int r = 0; node->op == TN_OP_IF && r < 2; r++) {
      mark_attended(g, node->regions[r]);
      for (int k = 1; k < node->inputs.count; k++)
        g->is_attended[tn_node_input(node, k)->id] |=
            g->is_attended[node->regions[r]->parameters.items[k - 1]->id];
    }
    if (kind != TN_MOVEMENT && kind != TN_ELEMENTWISE && node->op != TN_OP_SCATTER) continue;
    for (int k = 0; k < node->inputs.count && g->is_attended[tn_node_result(node)->id]; k++)
      g->is_attended[tn_node_input(node, k)->id] = true;
  }
}

static void guess_updates(guesser *g) {
  mark_attended(g, g->graph->main);
  for (int k = 0; k < g->graph->outputs.count; k++) {
    int input = tn_updated_input(g->graph, k);
    if (input < 0) continue;
    bool is_attended = g->is_attended[input_of(g, input)->id];
    if (is_attended || output_of(g, k)->node) add_guess(g, input, k, is_attended);
  }
}

// ---- Cross-attention

// What the value is a view or a multiple of.
static const tn_value *root_of(const tn_value *value) {
  for (const tn_node *node; (node = value->node);) {
    bool scales = node->op == TN_OP_MUL || node->op == TN_OP_DIV;
    if (node->op == TN_OP_RESHAPE || node->op == TN_OP_REINDEX || tn_ops[node->op].converts ||
        (scales && tn_type_static_count(&tn_node_input(node, 1)->type) == 1)) {
      value = tn_node_input(node, 0);
    } else if (scales && tn_type_static_count(&tn_node_input(node, 0)->type) == 1) {
      value = tn_node_input(node, 1);
    } else {
      break;
    }
  }
  return value;
}

// The ports that a product's right operand comes from and goes to, or -1.
typedef struct reading {
  int input, output;
} reading;

typedef TN_LIST(reading) readings;

static readings list_readings(const guesser *g, const tn_node *choice, const tn_region *branch) {
  readings list = {0};
  for (int n = 0; n < branch->nodes.count; n++) {
    if (branch->nodes.items[n]->op != TN_OP_MATMUL) continue;
    const tn_value *root = root_of(tn_node_input(branch->nodes.items[n], 1));
    if (tn_made_by(root, TN_OP_CONST)) continue;
    reading r = {-1, -1};
    for (int k = 0; !root->node && k < g->graph->inputs.count; k++)
      if (input_of(g, k) == tn_captured_as(choice, root)) r.input = k;
    for (int j = 0; j < choice->results.count; j++) {
      if (root_of(branch->results.items[j]) != root) continue;
      for (int k = 0; k < g->graph->outputs.count; k++)
        if (output_of(g, k) == choice->results.items[j]) r.output = k;
    }
    if (r.input >= 0 || r.output >= 0) TN_PUSH(g->arena, list, r);
  }
  return list;
}

static bool is_left_empty(const guesser *g, int input, int output) {
  tn_sites sites = tn_find_sites(g->graph, input, output);
  for (int k = 0; k < sites.count; k++)
    if (sites.items[k].form == TN_LEAVES) return true;
  return false;
}

static void guess_crosses(guesser *g, const tn_node *choice) {
  readings sides[2];
  for (int k = 0; k < 2; k++) sides[k] = list_readings(g, choice, choice->regions[k]);
  if (sides[0].count != sides[1].count) return;
  for (int n = 0; n < sides[0].count; n++) {
    int outputs[] = {sides[0].items[n].output, sides[1].items[n].output};
    if (outputs[0] >= 0 && outputs[1] >= 0 && outputs[0] != outputs[1]) return;
  }
  for (int n = 0; n < sides[0].count; n++) {
    for (int k = 0; k < 2; k++) {
      int input = sides[k].items[n].input, output = sides[1 - k].items[n].output;
      if (input >= 0 && output >= 0 && is_left_empty(g, input, output))
        add_guess(g, input, output, true);
    }
  }
}

// ---- States

enum { FAR = INT_MAX / 2, ACROSS_LOOP = 8 };

static int nearest_of(const int *steps, const tn_value_list *values) {
  int nearest = FAR;
  for (int k = 0; k < values->count; k++)
    if (steps[values->items[k]->id] < nearest) nearest = steps[values->items[k]->id];
  return nearest;
}

// The fewest nodes between the parameters and each value. What a loop carries is nearer to its own
// start than to the loop's other inputs.
static void count_steps(int *steps, const tn_region *region) {
  for (int n = 0; n < region->nodes.count; n++) {
    const tn_node *node = region->nodes.items[n];
    for (int r = 0; node->op == TN_OP_IF && r < 2; r++) {
      for (int k = 1; k < node->inputs.count; k++)
        steps[node->regions[r]->parameters.items[k - 1]->id] = steps[tn_node_input(node, k)->id];
      count_steps(steps, node->regions[r]);
    }
    int nearest = nearest_of(steps, &node->inputs);
    for (int k = 0; k < node->results.count; k++) {
      int own = nearest + (tn_node_kind(node) != TN_MOVEMENT);
      if (node->op == TN_OP_IF) {
        tn_value *results[] = {node->regions[0]->results.items[k],
                               node->regions[1]->results.items[k]};
        own = nearest_of(steps, &(tn_value_list){results, 2, 2});
      } else if (node->op == TN_OP_LOOP && steps[tn_node_input(node, 2 + k)->id] > nearest) {
        own += ACROSS_LOOP;
      }
      steps[node->results.items[k]->id] = own < FAR ? own : FAR;
    }
  }
}

typedef TN_LIST(int) ports;

static ports free_ports_like(const guesser *g, const tn_value_list *values, const bool *is_free,
                             const tn_type *type) {
  ports found = {0};
  for (int k = 0; k < values->count; k++) {
    const tn_type *own = &values->items[k]->type;
    if (is_free[k] && own->dtype == type->dtype && tn_type_same_shape(own, type))
      TN_PUSH(g->arena, found, k);
  }
  return found;
}

// Whether the output depends on the input, and no other of `outputs` does so more directly.
static bool is_nearest(const guesser *g, int input, ports outputs, int output) {
  tn_arena *scratch = tn_arena_child(g->arena);
  int *steps = TN_NEW_ARRAY(scratch, int, g->graph->value_count);
  for (int k = 0; k < g->graph->inputs.count; k++) steps[input_of(g, k)->id] = k == input ? 0 : FAR;
  count_steps(steps, g->graph->main);
  int own = steps[output_of(g, output)->id];
  bool is_near = own < FAR && output_of(g, output)->node;
  for (int k = 0; k < outputs.count; k++)
    is_near &= own <= steps[output_of(g, outputs.items[k])->id];
  tn_arena_destroy(scratch);
  return is_near;
}

static bool has_extent(const tn_value *value, const tn_dim *extent) {
  for (int axis = 0; axis < value->type.rank; axis++)
    if (tn_size(value, axis) == extent) return true;
  return false;
}

// A state shares its batch with the inputs of a step, but not their length as well.
static bool could_be_state(const guesser *g, const tn_value *x) {
  for (int k = 0; k < g->graph->inputs.count; k++) {
    const tn_value *other = input_of(g, k);
    if (!g->is_free_input[k] || tn_type_same_shape(&other->type, &x->type)) continue;
    int shared = 0;
    for (int axis = 0; axis < x->type.rank; axis++)
      shared += !tn_dim_is_constant(tn_size(x, axis)) && has_extent(other, tn_size(x, axis));
    if (shared > 1) return false;
  }
  return tn_dtype_is(x->type.dtype, TN_ANY_FLOAT);
}

static int count_free(const bool *is_free, int count) {
  int total = 0;
  for (int k = 0; k < count; k++) total += is_free[k];
  return total;
}

// All of one type are paired, or none. A step needs another input and another output too.
static void guess_states_like(guesser *g, int input) {
  const tn_graph *graph = g->graph;
  const tn_type *type = &input_of(g, input)->type;
  ports inputs = free_ports_like(g, &graph->main->parameters, g->is_free_input, type);
  ports outputs = free_ports_like(g, &graph->main->results, g->is_free_output, type);
  if (!inputs.count || inputs.items[0] != input || inputs.count != outputs.count ||
      inputs.count == count_free(g->is_free_input, graph->inputs.count) ||
      outputs.count == count_free(g->is_free_output, graph->outputs.count) ||
      !could_be_state(g, input_of(g, input)))
    return;
  for (int k = 0; k < inputs.count; k++)
    if (!is_nearest(g, inputs.items[k], outputs, outputs.items[k])) return;
  for (int k = 0; k < inputs.count; k++) add_guess(g, inputs.items[k], outputs.items[k], false);
}

tn_guesses tn_guess_pairs(tn_graph *graph, const bool *is_free) {
  tn_arena *arena = tn_arena_child(graph->arena);
  guesser g = {graph, arena, tn_arena_copy(arena, is_free, (size_t)graph->inputs.count),
               TN_NEW_ARRAY(arena, bool, graph->outputs.count),
               .is_attended = TN_NEW_ARRAY(arena, bool, graph->value_count)};
  for (int k = 0; k < graph->outputs.count; k++)
    g.is_free_output[k] = !graph->outputs.items[k].cache && !graph->outputs.items[k].role;
  guess_updates(&g);
  for (int n = 0; n < graph->main->nodes.count; n++)
    if (graph->main->nodes.items[n]->op == TN_OP_IF) guess_crosses(&g, graph->main->nodes.items[n]);
  for (int k = 0; k < graph->inputs.count; k++)
    if (g.is_free_input[k]) guess_states_like(&g, k);
  tn_arena_destroy(arena);
  return g.found;
}
