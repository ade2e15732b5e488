// plan/product_order.h: which orders of a chain of products are worth their code.
#ifndef TENON_PLAN_PRODUCT_ORDER_H
#define TENON_PLAN_PRODUCT_ORDER_H

#include "ir/analysis/product_order.h"
#include "plan/planner.h"

typedef struct tn_product_chain {
  tn_network network;
  const tn_dim *extents[TN_MOST_LABELS];  // By label; NULL past the last.
  const tn_factor_pair *written;          // The model's own order.
  TN_LIST(tn_labels) scanned;             // The factors that any other order must first read.
} tn_product_chain;

typedef struct tn_orders {
  const tn_factor_pair *items[TN_MOST_ORDERS];
  int count;
} tn_orders;

// Other orders, such that at any sizes one of them or the written one is near the cheapest.
tn_orders tn_plan_orders(tn_arena *arena, tn_planner *planner, const tn_product_chain *chain);
// Another order is taken only where it saves so much, and divides the cost by TN_REORDER_GAIN.
double tn_least_saving(const tn_planner *planner);

#endif
