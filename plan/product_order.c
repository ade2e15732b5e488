// A poor order can cost any multiple of the best, so likely sizes are not enough. Each extent that
// is not fixed is tried tiny, usual and huge, and orders are added for as long as one of those
// combinations is badly served.
#include "plan/product_order.h"

#include <math.h>

#include "base/random.h"

enum { SIZES = 3, MOST_SAMPLES = 243 };

typedef struct sample {
  double sizes[TN_MOST_LABELS];
  const tn_factor_pair *cheapest;
  double scanning, least, served;  // Costs. The last is that of the best order so far.
} sample;

double tn_least_saving(const tn_planner *planner) {
  return (double)tn_block_size(planner, TN_LEAST_REORDER_SAVING);
}

// The first label that has the same extent.
static int leader_of(const tn_product_chain *chain, int label) {
  int leader = 0;
  while (chain->extents[leader] != chain->extents[label]) leader++;
  return leader;
}

// `digits` has one in base SIZES for each free extent. Returns how many of those there are.
static int choose_sizes(const tn_product_chain *chain, uint64_t digits, double *sizes) {
  static const double tried[SIZES] = {1, TN_USUAL_LENGTH, TN_HUGE_LENGTH};
  int free_count = 0;
  for (int label = 0; label < TN_MOST_LABELS && chain->extents[label]; label++) {
    tn_range range = tn_dim_range(chain->extents[label]);
    if (leader_of(chain, label) < label) {
      sizes[label] = sizes[leader_of(chain, label)];
      continue;
    }
    sizes[label] = fmax((double)range.low, fmin(tried[digits % SIZES], (double)range.high));
    if (range.low == range.high) continue;
    digits /= SIZES;
    free_count++;
  }
  return free_count;
}

static void weigh(tn_arena *arena, const tn_product_chain *chain, sample *s) {
  for (int k = 0; k < chain->scanned.count; k++)
    s->scanning += TN_MOVED_ELEMENT_COST * tn_labels_size(chain->scanned.items[k], s->sizes);
  s->cheapest = tn_cheapest_order(arena, &chain->network, s->sizes);
  s->least = s->scanning + tn_order_cost(&chain->network, s->cheapest, s->sizes);
  s->served = tn_order_cost(&chain->network, chain->written, s->sizes);
}

static const sample *worst_served(const tn_planner *planner, const sample *samples, int count) {
  const sample *worst = NULL;
  double highest = TN_REORDER_GAIN;
  for (const sample *s = samples; s < samples + count; s++)
    if (s->served - s->least > tn_least_saving(planner) && s->served / s->least > highest)
      worst = s, highest = s->served / s->least;
  return worst;
}

tn_orders tn_plan_orders(tn_arena *arena, tn_planner *planner, const tn_product_chain *chain) {
  double unused[TN_MOST_LABELS];
  double combinations = pow(SIZES, choose_sizes(chain, 0, unused));
  int count = (int)fmin(combinations, MOST_SAMPLES);
  sample *samples = TN_NEW_ARRAY(arena, sample, count);
  for (int k = 0; k < count; k++) {
    uint64_t digits = combinations > count ? tn_random_mix(0, (uint64_t)k) : (uint64_t)k;
    choose_sizes(chain, digits, samples[k].sizes);
    weigh(arena, chain, &samples[k]);
  }
  tn_orders orders = {0};
  for (const sample *worst;
       orders.count < TN_MOST_ORDERS && (worst = worst_served(planner, samples, count));) {
    orders.items[orders.count++] = worst->cheapest;
    for (sample *s = samples; s < samples + count; s++)
      s->served =
          fmin(s->served, s->scanning + tn_order_cost(&chain->network, worst->cheapest, s->sizes));
  }
  return orders;
}
