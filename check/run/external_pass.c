// The graph is printed to {in}, and what the command leaves in {out} is read back in its place.
//
// A command that takes {limit} makes at most so many rewrites, and tells of each in a comment:
//
//   ; rewrite: add-negative %12
//
// Those are counted among Tenon's own, so a check can bisect to one. Any other command's change is
// a single rewrite.
#include "check/run/external_pass.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/system/file.h"
#include "check/run/child.h"
#include "ir/text/text.h"

enum { MOST_REWRITES = 1 << 20 };  // Of one run. Each factor of two is a step of a bisection.

typedef struct external_pass {
  tn_pass pass;  // First, so that its address is the whole's.
  const char *command;
  bool counts_rewrites;
  bool is_under_test;
} external_pass;

typedef struct rewrite {
  const char *name;
  const tn_value *subject;  // May be NULL.
} rewrite;

typedef struct exchange {
  const external_pass *pass;
  tn_graph *graph;
  tn_graph old;
  tn_arena *scratch;
  int64_t limit;
  const tn_value **old_results;  // By id.
  tn_map assumed;                // The conditions of such guards.
  tn_text written;
  TN_LIST(rewrite) rewrites;
} exchange;

typedef void region_visitor(tn_region *region, void *state);

static void visit_regions(tn_region *region, region_visitor *visit, void *state) {
  visit(region, state);
  for (int n = 0; n < region->nodes.count; n++) {
    const tn_node *node = region->nodes.items[n];
    for (int k = 0; k < tn_ops[node->op].regions; k++)
      visit_regions(node->regions[k], visit, state);
  }
}

// ---- The rewrites that it tells of

static void read_rewrites(exchange *x) {
  static const char mark[] = "; rewrite:", blanks[] = " \t\r";
  for (const char *line = tn_text_string(&x->written); *line; line += strcspn(line, "\n")) {
    line += strspn(line, " \t\r\n");
    if (strncmp(line, mark, strlen(mark)) != 0) continue;
    line += strlen(mark);
    char *rest = tn_arena_format(x->graph->arena, "%.*s", (int)strcspn(line, "\n"), line);
    const char *name = strtok_r(rest, blanks, &rest), *value = strtok_r(rest, blanks, &rest);
    char *end = NULL;
    long id = value && *value == '%' ? strtol(value + 1, &end, 10) : -1;
    bool is_known = id >= 0 && id < x->old.value_count && !*end;
    TN_PUSH(x->scratch, x->rewrites,
            (rewrite){name ? name : x->pass->pass.name, is_known ? x->old_results[id] : NULL});
  }
  if (x->rewrites.count > x->limit)
    tn_raise(x->graph->diag, TN_INVALID, "it tells of %d rewrites, and {limit} was %" PRId64,
             x->rewrites.count, x->limit);
}

// ---- The graph that it wrote

static bool have_same_default(const tn_port *a, const tn_port *b) {
  if (!a->fallback || !b->fallback) return a->fallback == b->fallback;
  size_t bytes = tn_bytes_of(a->fallback);
  return tn_same_shape(a->fallback, b->fallback) &&
         (!bytes || !memcmp(a->fallback->data, b->fallback->data, bytes));
}

// An output's extents may be spelled in another way. An input's say what the model accepts.
static bool keeps_type(const tn_type *old, const tn_type *now, bool is_input) {
  bool keeps = old->dtype == now->dtype && old->rank == now->rank;
  for (int axis = 0; keeps && axis < old->rank; axis++)
    keeps = is_input ? old->dims[axis] == now->dims[axis]
                     : tn_dim_equal(old->dims[axis], now->dims[axis]) != TN_NO;
  return keeps;
}

static void verify_ports(exchange *x, bool are_inputs) {
  tn_graph *graph = x->graph;
  const char *kind = are_inputs ? "input" : "output";
  const tn_value_list *old = are_inputs ? &x->old.main->parameters : &x->old.main->results;
  const tn_value_list *now = are_inputs ? &graph->main->parameters : &graph->main->results;
  if (old->count != now->count)
    tn_raise(graph->diag, TN_INVALID, "it changed the number of %ss from %d to %d", kind,
             old->count, now->count);
  for (int k = 0; k < old->count; k++) {
    const tn_port *was = are_inputs ? &x->old.inputs.items[k] : &x->old.outputs.items[k];
    const tn_port *is = are_inputs ? &graph->inputs.items[k] : &graph->outputs.items[k];
    if (strcmp(was->name, is->name) != 0)
      tn_raise(graph->diag, TN_INVALID, "it renamed the %s '%s' to '%s'", kind, was->name,
               is->name);
    if (!keeps_type(&old->items[k]->type, &now->items[k]->type, are_inputs))
      tn_raise(graph->diag, TN_INVALID, "it changed the %s '%s' from %s to %s", kind, was->name,
               tn_type_string(graph, &old->items[k]->type),
               tn_type_string(graph, &now->items[k]->type));
    if (was->role != is->role || !have_same_default(was, is))
      tn_raise(graph->diag, TN_INVALID, "it changed the role or the default of the %s '%s'", kind,
               was->name);
  }
}

static void remember(tn_region *region, void *state) {
  exchange *x = state;
  for (int k = 0; k < region->guards.count; k++) {
    const tn_guard *guard = &region->guards.items[k];
    if (guard->is_assumed)
      *tn_map_place(&x->assumed, (const void *)&guard->condition, sizeof(tn_dim *)) = x;
  }
  for (int n = 0; n < region->nodes.count; n++) {
    const tn_value_list *results = &region->nodes.items[n]->results;
    for (int k = 0; k < results->count; k++)
      x->old_results[results->items[k]->id] = results->items[k];
  }
}

// Text does not say which guards lead on to another specialization, or why a value is not fused.
static void restore(tn_region *region, void *state) {
  const exchange *x = state;
  for (int k = 0; k < region->guards.count; k++) {
    tn_guard *guard = &region->guards.items[k];
    guard->is_assumed = tn_map_get(&x->assumed, (const void *)&guard->condition, sizeof(tn_dim *));
  }
  for (int n = 0; n < region->nodes.count; n++) {
    const tn_value_list *results = &region->nodes.items[n]->results;
    for (int k = 0; k < results->count; k++) {
      tn_value *value = results->items[k];
      const tn_value *old = value->id < x->old.value_count ? x->old_results[value->id] : NULL;
      if (old && old->node->op == value->node->op) value->unfused = old->unfused;
    }
  }
  tn_region_count_uses(region);
  tn_region_number(region);
}

static void reparse(void *argument) {
  exchange *x = argument;
  tn_graph_reparse(x->graph, tn_text_string(&x->written), x->written.size);
}

static void take_graph(void *argument) {
  exchange *x = argument;
  tn_graph *graph = x->graph;
  x->old_results = TN_NEW_ARRAY(x->scratch, const tn_value *, x->old.value_count);
  x->assumed.arena = x->scratch;
  visit_regions(x->old.main, remember, x);
  if (x->pass->counts_rewrites) read_rewrites(x);
  if (!x->rewrites.count) TN_PUSH(x->scratch, x->rewrites, (rewrite){.name = x->pass->pass.name});
  if (!tn_is_accepted(graph->diag, reparse, x))
    tn_raise(graph->diag, TN_INVALID, "the text that it wrote is invalid: %s",
             graph->diag->message);
  verify_ports(x, true);
  verify_ports(x, false);
  graph->inputs = x->old.inputs;
  graph->outputs = x->old.outputs;
  tn_graph_complete_guards(graph);
  visit_regions(graph->main, restore, x);
}

// ---- Running it

// Returns NULL, or why the graph stays as it was.
static const char *exchange_graph(exchange *x) {
  tn_arena *scratch = x->scratch;
  const char *folder = tn_temporary_folder(scratch);
  const char *in = tn_arena_format(scratch, "%s/in.tir", folder);
  const char *out = tn_arena_format(scratch, "%s/out.tir", folder);
  tn_text given = {.arena = scratch};
  tn_graph_print(&given, x->graph, &(tn_print_options){.by_id = true});
  tn_write_file(in, &given);

  // Within a check, this process has a time limit. The command takes it over, so that one which
  // hangs is stopped alone, and can be blamed.
  unsigned seconds_left = alarm(0);
  const char *limit = tn_arena_format(scratch, "%" PRId64, x->limit);
  const char *failure = tn_run_command(scratch, x->pass->command,
                                       (const char *[]){"in", in, "out", out, "limit", limit, NULL},
                                       seconds_left ? (int)seconds_left : INT_MAX);
  alarm(seconds_left);
  if (failure) return failure;
  if (access(out, F_OK) != 0) return "it wrote nothing to {out}";
  x->written = tn_read_file(scratch, out);
  if (x->written.size == given.size && !memcmp(x->written.bytes, given.bytes, given.size))
    return NULL;

  tn_diag *diag = x->graph->diag;
  if (tn_is_accepted(diag, take_graph, x)) return NULL;
  *x->graph = x->old;
  return tn_arena_format(scratch, "%s", diag->message);
}

static void run(tn_pass_context *context, const tn_pass *pass) {
  const external_pass *external = (const external_pass *)pass;
  tn_graph *graph = context->graph;
  int64_t limit = external->counts_rewrites ? MOST_REWRITES : 1;
  if (context->limited && context->limit - context->rewrites < limit)
    limit = context->limit - context->rewrites;
  if (limit <= 0) return;
  exchange x = {external, graph, *graph, tn_arena_child(graph->arena), .limit = limit};
  const char *failure = exchange_graph(&x);
  if (failure) {
    // It may have failed at any rewrite that it was allowed, and a bisection finds the first.
    for (int64_t k = 0; k < limit; k++) tn_may_rewrite(context, pass->name);
    tn_raise(graph->diag, external->is_under_test ? TN_INTERNAL : TN_IO_ERROR, "pass '%s': %s",
             pass->name, failure);
  }
  for (int k = 0; k < x.rewrites.count; k++) {
    context->subject = x.rewrites.items[k].subject;
    tn_may_rewrite(context, x.rewrites.items[k].name);
  }
  // An id may stand for another value now.
  if (x.rewrites.count) context->planner->convolutions = (tn_map){.arena = graph->arena};
  tn_arena_destroy(x.scratch);
}

// ---- Its place

static bool is_external(const tn_pass *pass) {
  return pass->run_on_graph == run;
}

// Passes that are given one place run in the order in which they were given.
static int choose_position(tn_arena *arena, const tn_pipeline *pipeline, const char *side,
                           const char *neighbour) {
  int position = side ? tn_pipeline_find(arena, pipeline, neighbour) : -1;
  if (side && !strcmp(side, "before")) return position;
  bool follows_external = side && is_external(pipeline->passes.items[position]);
  position++;
  for (int k = position; k < pipeline->passes.count && !follows_external; k++) {
    const tn_pass *pass = pipeline->passes.items[k];
    bool is_repeated = pass->annotates && tn_pipeline_find(arena, pipeline, pass->name) < k;
    if (is_external(pass)) position = k + 1;
    if (!is_external(pass) && !is_repeated) break;
  }
  return position;
}

void tn_add_external_pass(tn_arena *arena, tn_pipeline *pipeline, const char *spelling,
                          bool is_under_test) {
  tn_diag *diag = tn_arena_diag(arena);
  char *command = tn_arena_format(arena, "%s", spelling), *head = strsep(&command, ":");
  const char *name = strtok_r(head, " ", &head), *side = strtok_r(head, " ", &head);
  const char *neighbour = strtok_r(head, " ", &head);
  bool has_place = neighbour && (!strcmp(side, "before") || !strcmp(side, "after"));
  if (!command || !name || strpbrk(name, ",#") || (side && !has_place) ||
      strtok_r(head, " ", &head) || !strstr(command, "{in}") || !strstr(command, "{out}"))
    tn_raise(diag, TN_INVALID,
             "--pass takes 'NAME [before|after PASS]: COMMAND', with {in} and {out} in the "
             "command, not '%s'",
             spelling);
  for (int k = 0; k < pipeline->passes.count; k++)
    if (!strcmp(pipeline->passes.items[k]->name, name))
      tn_raise(diag, TN_INVALID, "there is a pass '%s' already; give --pass another name", name);
  command += strspn(command, " ");
  external_pass *external = TN_NEW(arena, external_pass);
  *external = (external_pass){{name, command, .run_on_graph = run},
                              command,
                              strstr(command, "{limit}") != NULL,
                              is_under_test};
  tn_pipeline_insert(arena, pipeline, choose_position(arena, pipeline, side, neighbour),
                     &external->pass);
}
