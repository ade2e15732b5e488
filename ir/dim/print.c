// Expressions as text, with C's precedence.
#include <ctype.h>
#include <inttypes.h>

#include "ir/dim/internal.h"

typedef enum precedence { COMPARISON, SUM, PRODUCT, ATOM } precedence;

static void print(tn_text *text, const tn_dim *dim, precedence context);

static precedence precedence_of(const tn_dim *dim) {
  switch (dim->kind) {
    case TN_DIM_EQ:
    case TN_DIM_LE: return COMPARISON;
    case TN_DIM_SUM: return SUM;
    case TN_DIM_CONSTANT: return dim->value < 0 ? SUM : ATOM;
    case TN_DIM_PRODUCT:
    case TN_DIM_DIV:
    case TN_DIM_MOD: return PRODUCT;
    default: return ATOM;
  }
}

static void print_name(tn_text *text, const char *name) {
  bool plain = isalpha((unsigned char)name[0]) || name[0] == '_';
  for (const char *c = name; plain && *c; c++) plain = isalnum((unsigned char)*c) || *c == '_';
  if (plain) {
    tn_text_printf(text, "%s", name);
  } else {
    tn_text_quote(text, name);
  }
}

static void print_list(tn_text *text, const tn_dim *dim, const char *separator, precedence each) {
  for (int k = 0; k < dim->count; k++) {
    if (k) tn_text_printf(text, "%s", separator);
    print(text, dim->args[k], each);
  }
}

static void print_call(tn_text *text, const char *function, const tn_dim *dim) {
  tn_text_printf(text, "%s(", function);
  print_list(text, dim, ", ", COMPARISON);
  tn_text_printf(text, ")");
}

// Prints the sign, and returns the magnitude.
static uint64_t print_sign(tn_text *text, int64_t value, bool first) {
  if (!first) {
    tn_text_printf(text, value < 0 ? " - " : " + ");
  } else if (value < 0) {
    tn_text_printf(text, "-");
  }
  return value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
}

static void print_sum(tn_text *text, const tn_dim *sum) {
  for (int k = 0; k < sum->count; k++) {
    const tn_dim *monomial = sum->args[k];
    uint64_t magnitude = print_sign(text, sum->coefficients[k], k == 0);
    if (magnitude != 1) tn_text_printf(text, "%" PRIu64 "*", magnitude);
    // 2*(n/2) is not 2*n/2, and -(n/2) is not -n/2.
    bool prefixed = magnitude != 1 || (k == 0 && sum->coefficients[k] < 0);
    print(text, monomial, prefixed && monomial->kind != TN_DIM_PRODUCT ? ATOM : PRODUCT);
  }
  if (sum->value) tn_text_printf(text, "%" PRIu64, print_sign(text, sum->value, false));
}

static void print(tn_text *text, const tn_dim *dim, precedence context) {
  bool parenthesized = precedence_of(dim) < context;
  if (parenthesized) tn_text_printf(text, "(");
  switch (dim->kind) {
    case TN_DIM_CONSTANT: tn_text_printf(text, "%" PRId64, dim->value); break;
    case TN_DIM_SYMBOL: print_name(text, dim->name); break;
    case TN_DIM_INDEX: tn_text_printf(text, "#%" PRId64, dim->value); break;
    case TN_DIM_DIV: print_list(text, dim, "/", ATOM); break;
    case TN_DIM_MOD: print_list(text, dim, " % ", ATOM); break;
    case TN_DIM_MIN: print_call(text, "min", dim); break;
    case TN_DIM_MAX: print_call(text, "max", dim); break;
    case TN_DIM_EQ: print_list(text, dim, " == ", SUM); break;
    case TN_DIM_LE: print_list(text, dim, " <= ", SUM); break;
    case TN_DIM_SELECT: print_call(text, "select", dim); break;
    case TN_DIM_BROADCAST: print_call(text, "broadcast", dim); break;
    case TN_DIM_PRODUCT: print_list(text, dim, "*", ATOM); break;
    case TN_DIM_SUM: print_sum(text, dim); break;
  }
  if (parenthesized) tn_text_printf(text, ")");
}

void tn_dim_print(tn_text *text, const tn_dim *dim) {
  if (dim->state->size == TN_MAX_TREE_SIZE)
    tn_raise(tn_arena_diag(text->arena), TN_UNSUPPORTED,
             "a dimension's formula is too long to print; fix its symbols with --dim");
  print(text, dim, COMPARISON);
}

const char *tn_dim_string(const tn_dim *dim) {
  enum { MOST_PARTS = 2000 };
  tn_text text = {.arena = dim->pool->arena};
  if (!tn_dim_is_short(dim, MOST_PARTS))
    return tn_arena_format(text.arena, "(formula %d)", dim->id);
  tn_dim_print(&text, dim);
  return tn_text_string(&text);
}

const char *tn_dim_name(const tn_dim *dim) {
  return dim->kind == TN_DIM_SYMBOL ? dim->name : tn_dim_string(dim);
}

bool tn_dim_is_short(const tn_dim *dim, int most) {
  return dim->state->size <= most;
}
