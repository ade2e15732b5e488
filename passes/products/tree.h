// passes/products/tree.h: products that feed only one another, read as one einsum.
#ifndef TENON_PASSES_PRODUCTS_TREE_H
#define TENON_PASSES_PRODUCTS_TREE_H

#include "ir/graph/build/einsum.h"
#include "plan/product_order.h"

enum { TN_MOST_FACTORS = 32 };

typedef struct tn_product_tree {
  tn_product_chain chain;  // With nothing `scanned`.
  // A factor's value has its elements in the order of its labels, but maybe in another shape.
  tn_factor factors[TN_MOST_FACTORS], result;
  tn_node_list nodes;  // The products, and the views between them.
} tn_product_tree;

// Of the plain product `root`, whose region has its uses counted; NULL if it has only two factors.
tn_product_tree *tn_read_product_tree(tn_arena *arena, const tn_node *root);

#endif
