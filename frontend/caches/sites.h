// frontend/caches/sites.h: how a graph makes a present of a past.
//
// A *site* is the place where that happens. A merged decoder has one in each branch of its If.
#ifndef TENON_FRONTEND_CACHES_SITES_H
#define TENON_FRONTEND_CACHES_SITES_H

#include "ir/graph/kv_cache.h"

typedef enum tn_site_form {
  TN_APPENDS,   // concat(past, ...), or concat(past[:kept], ...)
  TN_SLIDES,    // The last positions of that.
  TN_SCATTERS,  // scatter(past, ...)
  TN_PASSES,    // The past itself.
  TN_LEAVES,    // An empty tensor.
  TN_REPLACES,  // Anything else.
} tn_site_form;

typedef struct tn_site {
  int output;
  tn_region *region;
  int result;      // Of the region.
  tn_value *past;  // Its parameter; NULL where it does not take the past.
  tn_site_form form;
  tn_node *update;   // Of the first three forms: the concat or the scatter,
  int axis;          // its axis,
  bool is_in_place;  // and whether the past's other readers let it write there.
} tn_site;

typedef TN_LIST(tn_site) tn_sites;

// The input that an output is an update of, by one of the first four forms; else -1. (sites.c)
int tn_updated_input(tn_graph *graph, int output);
tn_sites tn_find_sites(tn_graph *graph, int input, int output);
// Whether a cache node can stand at the site, for that pair.
bool tn_site_fits(const tn_site *site, const tn_cache_pair *pair);
// The input of the If that a branch's value is, or NULL.
tn_value *tn_captured_as(const tn_node *node, const tn_value *parameter);

// Makes the cache nodes, for sites whose outputs have their pairs. (nodes.c)
void tn_make_cache_nodes(tn_graph *graph, tn_sites sites);

// ---- --cache auto (guess.c)

typedef struct tn_guess {
  int input;
  int output;
  bool is_attended;  // A product reads it as its right operand.
} tn_guess;

typedef TN_LIST(tn_guess) tn_guesses;

// Among the inputs that `is_free` lists, and the outputs that have no pair.
tn_guesses tn_guess_pairs(tn_graph *graph, const bool *is_free);

#endif
