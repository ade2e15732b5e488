// A pair is accepted where the output is the input, or a beginning of it, with more after that:
//
//   present = concat(past, ...)   or   concat(past[:kept], ...)
//
// The second form overwrites what it drops, so all that reads the past must come before it.
#include "frontend/import/kv_cache.h"

#include <string.h>

#include "ir/graph/build/build.h"
#include "ir/graph/kv_cache.h"

typedef struct pair {
  tn_graph *graph;
  int input;
  int output;
} pair;

static _Noreturn void refuse_pair(const pair *p, const char *cause) {
  tn_raise(p->graph->diag, TN_UNSUPPORTED, "--cache: '%s' cannot grow into '%s' in place: %s",
           p->graph->inputs.items[p->input].name, p->graph->outputs.items[p->output].name, cause);
}

// ---- One pair

static bool is_beginning_of(const tn_value *part, const tn_value *past, int axis) {
  if (part == past) return true;
  const tn_node *slice = tn_made_by(part, TN_OP_REINDEX);
  if (!slice || slice->inputs.count > 1 || tn_node_input(slice, 0) != past ||
      part->type.rank != past->type.rank)
    return false;
  for (int k = 0; k < part->type.rank; k++)
    if (tn_dim_simplify(slice->attributes.map.items[k]) != tn_dim_index(k, tn_size(part, k)) ||
        (k != axis && tn_size(part, k) != tn_size(past, k)))
      return false;
  return true;
}

static tn_node *find_concat(const pair *p, const tn_value *past) {
  tn_graph *graph = p->graph;
  const tn_port *input = &graph->inputs.items[p->input];
  if (input->role || graph->outputs.items[p->output].role || past->type.dtype == TN_STRING)
    refuse_pair(p, "both must be plain tensors of numbers");
  if (input->fallback) refuse_pair(p, "the input has a default value");
  tn_node *maker = graph->main->results.items[p->output]->node;
  if (tn_kv_cache_of(past) || (maker && maker->op == TN_OP_APPEND))
    refuse_pair(p, "one of them is in another pair");
  if (maker && maker->op == TN_OP_IF)
    refuse_pair(p, "the output comes from an If; choose its branch with --const");
  if (maker && maker->op == TN_OP_CONCAT && maker->inputs.count > 1 &&
      is_beginning_of(tn_node_input(maker, 0), past, (int)maker->attributes.axis))
    return maker;
  const char *cause = "the output is not the input with more at the end of an axis";
  if (maker && maker->origin)
    cause = tn_arena_format(graph->arena, "%s; it comes from %s", cause,
                            tn_origin_string(graph, maker->origin));
  refuse_pair(p, cause);
}

// Puts the append in the concat's place, after a node that joins the added parts if need be.
static void make_append(const pair *p, tn_node *concat, tn_value *past) {
  tn_region *main = p->graph->main;
  tn_value *added = tn_node_input(concat, 1);
  if (concat->inputs.count > 2) {
    tn_type type = added->type;
    int64_t axis = concat->attributes.axis;
    type.dims[axis] = tn_dim_sub(tn_node_result(concat)->type.dims[axis],
                                 tn_node_input(concat, 0)->type.dims[axis]);
    tn_node *joined = tn_node_append(main, TN_OP_CONCAT, concat->origin);
    joined->attributes = concat->attributes;
    for (int k = 1; k < concat->inputs.count; k++)
      TN_PUSH(p->graph->arena, joined->inputs, tn_node_input(concat, k));
    added = tn_node_add_result(main, joined, &type);
    int n = main->nodes.count - 1;
    for (; main->nodes.items[n] != concat; n--) main->nodes.items[n] = main->nodes.items[n - 1];
    main->nodes.items[n] = joined;
  }
  tn_node_set_op(p->graph, concat, TN_OP_APPEND);
  concat->attributes.output = p->output;
  concat->inputs.count = 2;
  concat->inputs.items[0] = past;
  concat->inputs.items[1] = added;
}

static bool reads_any(const tn_value_list *values, const bool *marked) {
  for (int k = 0; k < values->count; k++)
    if (marked[values->items[k]->id]) return true;
  return false;
}

static bool binds_length(const tn_node *node, const tn_node *append) {
  const tn_dim *length = tn_node_result(append)->type.dims[append->attributes.axis];
  for (int k = 0; k < node->attributes.binds.count; k++) {
    const tn_dim *symbol = node->attributes.binds.items[k];
    if (tn_dim_contains(length, symbol) || tn_dim_contains(tn_kv_cache_kept(append), symbol))
      return true;
  }
  return false;
}

// Fusion may put a read off for as long as anything computed from it is still unused, so it is all
// of that which has to end before an append that overwrites.
static void check_readers(const pair *p, const tn_node *append, tn_arena *scratch) {
  const tn_region *main = p->graph->main;
  const tn_value *past = tn_node_input(append, 0);
  bool overwrites =
      tn_dim_equal(tn_kv_cache_kept(append), past->type.dims[append->attributes.axis]) != TN_YES;
  bool *from_past = TN_NEW_ARRAY(scratch, bool, p->graph->value_count);
  from_past[past->id] = true;
  bool is_read = false, is_appended = false, is_read_late = false;
  for (int n = 0; n < main->nodes.count; n++) {
    const tn_node *node = main->nodes.items[n];
    is_appended |= node == append;
    bool reads = node != append && reads_any(&node->inputs, from_past);
    is_read |= reads;
    is_read_late |= reads && is_appended;
    if (is_read && binds_length(node, append))
      refuse_pair(p, "the input is read before the output's length is known");
    for (int k = 0; k < node->results.count; k++) from_past[node->results.items[k]->id] = reads;
  }
  if (overwrites && (is_read_late || reads_any(&main->results, from_past)))
    refuse_pair(p, "the output drops a part of the input, which the model still uses");
}

static void pair_ports(const pair *p) {
  tn_value *past = p->graph->main->parameters.items[p->input];
  tn_node *concat = find_concat(p, past);
  make_append(p, concat, past);
  tn_region_prune(p->graph->main);  // A slice of the past is no reader any more.
  tn_arena *scratch = tn_arena_child(p->graph->arena);
  check_readers(p, concat, scratch);
  tn_arena_destroy(scratch);
}

// ---- Names

// The name of the output for that input, or NULL where the pair is not about it.
static const char *partner_of(tn_arena *arena, tn_kv_cache_pair names, const char *input) {
  const char *star = strchr(names.past, '*');
  if (!star) return strcmp(names.past, input) == 0 ? names.present : NULL;
  size_t head = (size_t)(star - names.past), tail = strlen(star + 1), length = strlen(input);
  if (length < head + tail || strncmp(input, names.past, head) != 0 ||
      strcmp(input + length - tail, star + 1) != 0)
    return NULL;
  int before = (int)strcspn(names.present, "*");
  return tn_arena_format(arena, "%.*s%.*s%s", before, names.present, (int)(length - head - tail),
                         input + head, names.present + before + 1);
}

static int count_stars(const char *name) {
  int count = 0;
  for (; *name; name++) count += *name == '*';
  return count;
}

static const char *first_names(tn_arena *arena, const tn_port *ports, int count) {
  enum { SHOWN = 6 };
  tn_text names = {.arena = arena};
  for (int k = 0; k < count && k < SHOWN; k++)
    tn_text_printf(&names, "%s'%s'", k ? ", " : "", ports[k].name);
  tn_text_printf(&names, "%s", count > SHOWN ? ", ..." : count ? "" : "none");
  return tn_text_string(&names);
}

static int find_output(const tn_graph *graph, const char *name) {
  for (int k = 0; k < graph->outputs.count; k++)
    if (strcmp(graph->outputs.items[k].name, name) == 0) return k;
  tn_raise(graph->diag, TN_INVALID, "--cache: no output is called '%s'; the model has %s", name,
           first_names(graph->arena, graph->outputs.items, graph->outputs.count));
}

static void pair_by_names(tn_graph *graph, tn_kv_cache_pair names) {
  if (count_stars(names.past) > 1 || count_stars(names.past) != count_stars(names.present))
    tn_raise(graph->diag, TN_INVALID, "--cache: '%s' and '%s' must have one * each, or none",
             names.past, names.present);
  bool is_found = false;
  for (int k = 0; k < graph->inputs.count; k++) {
    const char *output = partner_of(graph->arena, names, graph->inputs.items[k].name);
    if (output) pair_ports(&(pair){graph, k, find_output(graph, output)});
    is_found |= output != NULL;
  }
  if (!is_found)
    tn_raise(graph->diag, TN_INVALID, "--cache: no input is called '%s'; the model has %s",
             names.past, first_names(graph->arena, graph->inputs.items, graph->inputs.count));
}

void tn_pair_kv_caches(tn_graph *graph, tn_kv_cache_pairs pairs) {
  int facts = tn_region_enter(graph->main);
  for (int k = 0; k < pairs.count; k++) pair_by_names(graph, pairs.items[k]);
  tn_dims_forget(graph->dims, facts);
}
