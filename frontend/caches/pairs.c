// Which pairs a model has, and of which kind each is. Any output that could be fed to an input can
// be paired with it; what cannot be updated in place is carried from run to run as it is.
#include "frontend/caches/pairs.h"

#include <string.h>

#include "frontend/caches/sites.h"
#include "frontend/import/premises.h"
#include "ir/graph/build/build.h"

typedef struct pairing {
  tn_graph *graph;
  bool *is_paired;  // By input.
  tn_sites sites;   // Of the pairs that are in place.
} pairing;

// ---- One pair

// Why the output could not be fed to the input, or NULL.
static const char *obstacle_to(const pairing *p, int input, int output) {
  const tn_graph *graph = p->graph;
  const tn_value *past = graph->main->parameters.items[input];
  const tn_value *present = graph->main->results.items[output];
  if (graph->inputs.items[input].role || graph->outputs.items[output].role ||
      past->type.dtype == TN_STRING)
    return "both must be plain tensors of numbers";
  if (graph->inputs.items[input].fallback) return "the input has a default value";
  if (p->is_paired[input] || graph->outputs.items[output].cache)
    return "one of them is in another pair";
  if (past->type.dtype != present->type.dtype || past->type.rank != present->type.rank)
    return "their element types or their ranks differ";
  return NULL;
}

// Whether the output has another extent than one that the input fixes, or outgrows it.
static bool cannot_come_back(const tn_value *past, const tn_value *present) {
  for (int axis = 0; axis < past->type.rank; axis++) {
    const tn_dim *before = tn_size(past, axis), *after = tn_size(present, axis);
    tn_answer stays = tn_dim_equal(before, after);
    if (tn_dim_is_constant(before) && stays != TN_YES &&
        (stays == TN_NO || tn_dim_holds(tn_dim_le(before, after)) == TN_YES))
      return true;
  }
  return false;
}

// The last axis whose extent may change from run to run, or -1.
static int changing_axis(const tn_value *past, const tn_value *present) {
  int axis = past->type.rank - 1;
  while (axis >= 0 && (tn_dim_is_constant(tn_size(past, axis)) ||
                       tn_dim_equal(past->type.dims[axis], present->type.dims[axis]) == TN_YES))
    axis--;
  return axis;
}

// Nothing tells it for cross-attention, where it hardly matters.
static int likely_axis(const tn_value *past) {
  for (int axis = past->type.rank - 1; axis > 0; axis--)
    if (!tn_dim_is_constant(tn_size(past, axis))) return axis;
  return past->type.rank > 1 ? past->type.rank - 2 : 0;
}

// The kind that is in place, if the sites allow one and `may_be_in_place`.
static tn_cache_pair choose_pair(tn_graph *graph, int input, int output, tn_sites sites,
                                 bool may_be_in_place) {
  const tn_value *past = graph->main->parameters.items[input];
  tn_cache_pair pair = {TN_CACHE_CROSS, input, .axis = likely_axis(past)};
  unsigned forms = 0;
  for (int k = 0; k < sites.count; k++) {
    forms |= 1U << sites.items[k].form;
    if (sites.items[k].update) pair.axis = sites.items[k].axis;
  }
  if (forms >> TN_SCATTERS & 1) pair.kind = TN_CACHE_BUFFER;
  if (forms >> TN_APPENDS & 1) pair.kind = TN_CACHE_GROWING;
  if (forms >> TN_SLIDES & 1) pair.kind = TN_CACHE_WINDOW;
  bool fits = may_be_in_place && past->type.rank > 0 && forms != 1U << TN_REPLACES;
  for (int k = 0; k < sites.count; k++)
    fits &= !sites.items[k].update || tn_site_fits(&sites.items[k], &pair);
  if (fits) return pair;
  if (pair.kind == TN_CACHE_GROWING)
    return (tn_cache_pair){TN_CACHE_COPIED, input, .axis = pair.axis};
  return (tn_cache_pair){TN_CACHE_STATE, input,
                         .axis = changing_axis(past, graph->main->results.items[output])};
}

static void add_pair(pairing *p, int output, tn_cache_pair pair, tn_sites sites) {
  tn_graph *graph = p->graph;
  p->is_paired[pair.input] = true;
  graph->outputs.items[output].cache = tn_arena_copy(graph->arena, &pair, sizeof pair);
  for (int k = 0; k < sites.count && tn_cache_is_in_place(pair.kind); k++)
    TN_PUSH(graph->arena, p->sites, sites.items[k]);
}

static void pair_ports(pairing *p, int input, int output, bool may_be_in_place) {
  tn_sites sites = tn_find_sites(p->graph, input, output);
  add_pair(p, output, choose_pair(p->graph, input, output, sites, may_be_in_place), sites);
}

static void refuse_if(const pairing *p, int input, int output, const char *obstacle) {
  if (obstacle)
    tn_raise(p->graph->diag, TN_UNSUPPORTED, "--cache: '%s' cannot be the past of '%s': %s",
             p->graph->inputs.items[input].name, p->graph->outputs.items[output].name, obstacle);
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

static void pair_by_names(pairing *p, tn_kv_cache_pair names) {
  tn_graph *graph = p->graph;
  if (count_stars(names.past) > 1 || count_stars(names.past) != count_stars(names.present))
    tn_raise(graph->diag, TN_INVALID, "--cache: '%s' and '%s' must have one * each, or none",
             names.past, names.present);
  bool is_found = false;
  for (int k = 0; k < graph->inputs.count; k++) {
    const char *partner = partner_of(graph->arena, names, graph->inputs.items[k].name);
    if (!partner) continue;
    int output = find_output(graph, partner);
    refuse_if(p, k, output, obstacle_to(p, k, output));
    pair_ports(p, k, output, true);
    is_found = true;
  }
  if (!is_found)
    tn_raise(graph->diag, TN_INVALID, "--cache: no input is called '%s'; the model has %s",
             names.past, first_names(graph->arena, graph->inputs.items, graph->inputs.count));
}

// ---- Guesses

// Its other ranks have specializations, which a pair would cost.
static bool has_open_rank(const tn_graph *graph, int input) {
  const tn_questions *asked = &graph->inquiry->asked;
  for (int k = 0; k < asked->count; k++)
    if (asked->items[k].topic != TN_SIZE &&
        strcmp(asked->items[k].key, graph->inputs.items[input].name) == 0)
      return true;
  return graph->main->parameters.items[input]->type.rank == 0;
}

// Where no product reads a cache, keeping it in place would only add a copy for a caller that
// feeds each past and reads each present.
static void pair_by_guesses(pairing *p) {
  tn_graph *graph = p->graph;
  bool *is_free = TN_NEW_ARRAY(graph->arena, bool, graph->inputs.count);
  for (int k = 0; k < graph->inputs.count; k++)
    is_free[k] = !p->is_paired[k] && !graph->inputs.items[k].role &&
                 !graph->inputs.items[k].fallback && !has_open_rank(graph, k);
  tn_guesses guesses = tn_guess_pairs(graph, is_free);
  for (const tn_guess *g = guesses.items; g < guesses.items + guesses.count; g++)
    if (!obstacle_to(p, g->input, g->output) &&
        !cannot_come_back(graph->main->parameters.items[g->input],
                          graph->main->results.items[g->output]))
      pair_ports(p, g->input, g->output, g->is_attended);
}

// ---- All of them

static pairing start_pairing(tn_graph *graph) {
  return (pairing){graph, .is_paired = TN_NEW_ARRAY(graph->arena, bool, graph->inputs.count)};
}

void tn_pair_kv_caches(tn_graph *graph, const tn_import_options *options) {
  pairing p = start_pairing(graph);
  int facts = tn_region_enter(graph->main);
  for (int k = 0; k < options->kv_caches.count; k++) pair_by_names(&p, options->kv_caches.items[k]);
  if (options->finds_kv_caches) pair_by_guesses(&p);
  tn_dims_forget(graph->dims, facts);
  tn_make_cache_nodes(graph, p.sites);
}

void tn_pair_kv_caches_as(tn_graph *graph, const tn_graph *first) {
  pairing p = start_pairing(graph);
  for (int k = 0; k < first->outputs.count; k++) {
    const tn_cache_pair *pair = first->outputs.items[k].cache;
    if (!pair) continue;
    int output = find_output(graph, first->outputs.items[k].name);
    refuse_if(&p, pair->input, output, obstacle_to(&p, pair->input, output));
    add_pair(&p, output, (tn_cache_pair){pair->kind, pair->input, .axis = pair->axis},
             tn_find_sites(graph, pair->input, output));
  }
  tn_make_cache_nodes(graph, p.sites);
}
