// Text to the graph IR, by recursive descent; docs/ir.md has the grammar.
//
// No fact is assumed while reading, so a dimension comes back as it was printed, and a guard
// cannot prove itself away. The verifier then judges the graph under its guards.
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/map.h"
#include "ir/graph/kv_cache.h"
#include "ir/text/extern.h"
#include "ir/text/literal.h"
#include "ir/text/scanner.h"
#include "ir/text/text.h"
#include "ir/verify/verify.h"

typedef struct parser {
  tn_scanner *s;
  tn_graph *graph;
  tn_arena *arena;
  TN_LIST(const char *) node_starts;  // By id from `old_nodes` on, for the verifier's messages.
  const tn_node *culprit;
  TN_LIST(const char *) spellings;  // By value id.
  // What the graph had before. Its values' ids are free for values that are called by them.
  int old_nodes, old_values, old_symbols;
  bool *is_id_taken;
} parser;

typedef struct scope {
  tn_region *region;
  tn_map values;  // By name.
} scope;

static const char *parse_value_name(parser *p) {
  if (!tn_scan_accept(p->s, "%")) tn_scan_fail(p->s, "expected a value");
  const char *name = tn_scan_word(p->s, "a value's name");
  p->s->token--;
  return name;
}

static void define(parser *p, scope *in, const char *name, tn_value *value) {
  void **place = tn_map_place(&in->values, name, strlen(name));
  if (*place) tn_scan_fail(p->s, "%%%s is defined twice", name);
  *place = value;
  char *end;
  long id = strtol(name, &end, 10);
  if (!*end && id >= 0 && id < p->old_values && !p->is_id_taken[id]) {
    p->is_id_taken[id] = true;
    value->id = (int)id;
  }
  while (p->spellings.count <= value->id) TN_PUSH(p->arena, p->spellings, NULL);
  p->spellings.items[value->id] = name;
}

static tn_value *parse_use(parser *p, const scope *in) {
  const char *name = parse_value_name(p);
  tn_value *value = tn_map_find(&in->values, name);
  if (!value) tn_scan_fail(p->s, "%%%s is not defined in this region", name);
  return value;
}

static bool at_operand(parser *p) {
  return tn_scan_peek(p->s) == '%' && tn_scan_on_same_line(p->s);
}

static const char *parse_name(parser *p, const char *otherwise) {
  return tn_scan_accept(p->s, "as") ? tn_scan_string(p->s) : otherwise;
}

static const tn_origin *parse_origin(parser *p) {
  if (!tn_scan_accept(p->s, "from")) return NULL;
  tn_origin *origin = TN_NEW(p->arena, tn_origin);
  origin->name = tn_scan_string(p->s);
  origin->op_type = tn_scan_string(p->s);
  return origin;
}

static tn_op parse_op(parser *p) {
  const char *name = tn_scan_word(p->s, "a primitive");
  for (tn_op op = TN_OP_NONE + 1; op < TN_OP_COUNT; op++)
    if (strcmp(tn_ops[op].name, name) == 0) return op;
  tn_scan_fail(p->s, "there is no primitive '%s'", name);
}

// ---- Attributes

static tn_axes parse_axes(parser *p) {
  tn_axes axes = 0;
  tn_scan_expect(p->s, "[");
  while (tn_scan_next_item(p->s, axes != 0, "]")) {
    int64_t axis = tn_scan_integer(p->s);
    if (axis < 0 || axis >= TN_MAX_RANK) tn_scan_fail(p->s, "there is no such axis");
    axes |= 1U << axis;
  }
  return axes;
}

static void parse_attribute(parser *p, tn_node *node, const tn_attribute_info *info) {
  void *field = (char *)&node->attributes + info->offset;
  if (info->kind != TN_ATTRIBUTE_FLAG) tn_scan_expect(p->s, "=");
  switch (info->kind) {
    case TN_ATTRIBUTE_FLAG: *(bool *)field = true; break;
    case TN_ATTRIBUTE_DIMS: *(tn_dim_list *)field = tn_scan_dims(p->s); break;
    case TN_ATTRIBUTE_OP: *(tn_op *)field = parse_op(p); break;
    case TN_ATTRIBUTE_INT: *(int64_t *)field = tn_scan_integer(p->s); break;
    case TN_ATTRIBUTE_AXES: *(tn_axes *)field = parse_axes(p); break;
    case TN_ATTRIBUTE_BUILTIN:
      if (!tn_builtin_spelled(tn_scan_word(p->s, "a builtin"), field))
        tn_scan_fail(p->s, "there is no such builtin");
      break;
    case TN_ATTRIBUTE_CALL: node->attributes.call = tn_scan_extern(p->s); break;
    case TN_ATTRIBUTE_ELEMENTS: tn_scan_fail(p->s, "elements follow 'const' directly");
  }
}

static const tn_attribute_info *accept_attribute(parser *p) {
  for (int k = 0; k < TN_FIELD_COUNT && tn_scan_on_same_line(p->s); k++)
    if (tn_scan_accept(p->s, tn_attribute_fields[k].name)) return &tn_attribute_fields[k];
  return NULL;
}

static void parse_attributes(parser *p, tn_node *node) {
  const tn_type *type = node->results.count ? &tn_node_result(node)->type : NULL;
  if (node->op == TN_OP_CONST && type) node->attributes.data = tn_scan_elements(p->s, type);
  bool walks_updates = node->op == TN_OP_SCATTER && node->inputs.count > 1;
  p->s->walked = walks_updates ? &tn_node_input(node, 1)->type : type;
  for (const tn_attribute_info *info; (info = accept_attribute(p));) parse_attribute(p, node, info);
  p->s->walked = NULL;
}

// ---- Regions

static const tn_tensor *parse_fallback(parser *p) {
  const char *elements = p->s->at;
  tn_scan_skip_to_types(p->s);
  tn_type type = tn_scan_type(p->s);
  const char *end = p->s->at;
  p->s->at = elements;
  tn_tensor *tensor = TN_NEW(p->arena, tn_tensor);
  *tensor = (tn_tensor){type.dtype, type.rank, .data = tn_scan_elements(p->s, &type)};
  for (int axis = 0; axis < type.rank; axis++) tensor->shape[axis] = type.dims[axis]->value;
  tn_scan_expect(p->s, ":");
  p->s->at = end;
  return tensor;
}

static tn_role parse_role(parser *p) {
  if (!tn_scan_accept(p->s, "role")) return TN_ROLE_TENSOR;
  tn_scan_expect(p->s, "=");
  for (tn_role role = 0; role < TN_ROLE_COUNT; role++)
    if (tn_scan_accept(p->s, tn_role_spellings[role])) return role;
  tn_scan_fail(p->s, "expected a role");
}

static void parse_parameters(parser *p, scope *in) {
  bool is_main = in->region == p->graph->main;
  tn_scan_expect(p->s, "(");
  while (tn_scan_next_item(p->s, in->region->parameters.count, ")")) {
    const char *name = parse_value_name(p);
    const char *start = p->s->token;
    tn_scan_expect(p->s, ":");
    tn_type type = tn_scan_type(p->s);
    tn_value *parameter = tn_region_add_parameter(in->region, &type);
    p->s->token = start;
    define(p, in, name, parameter);
    parameter->name = parse_name(p, is_main ? name : NULL);
    if (!is_main) continue;
    tn_port port = {parameter->name, .role = parse_role(p)};
    if (tn_scan_accept(p->s, "=")) port.fallback = parse_fallback(p);
    TN_PUSH(p->arena, p->graph->inputs, port);
  }
}

static void parse_guard(parser *p, tn_region *region) {
  tn_guard guard = {.condition = tn_scan_dim(p->s), .message = TN_DEFAULT_GUARD_MESSAGE};
  if (tn_scan_accept(p->s, "else")) guard.message = tn_scan_string(p->s);
  if (tn_scan_peek(p->s) == '[') guard.details = tn_scan_dims(p->s);
  guard.origin = parse_origin(p);
  TN_PUSH(p->arena, region->guards, guard);
}

static int parse_field(parser *p, const char *name) {
  tn_scan_expect(p->s, name);
  tn_scan_expect(p->s, "=");
  int64_t number = tn_scan_integer(p->s);
  if (number < -1 || number > INT_MAX) tn_scan_fail(p->s, "there is no such %s", name);
  return (int)number;
}

static tn_cache_pair *parse_pair(parser *p) {
  if (!tn_scan_accept(p->s, "cache")) return tn_implied_pair(p->graph, p->graph->outputs.count);
  tn_scan_expect(p->s, "=");
  tn_cache_pair *pair = TN_NEW(p->arena, tn_cache_pair);
  while (!tn_scan_accept(p->s, tn_cache_kind_spellings[pair->kind]))
    if (++pair->kind == TN_CACHE_KIND_COUNT) tn_scan_fail(p->s, "expected a kind of cache");
  pair->input = parse_field(p, "input");
  pair->axis = parse_field(p, "axis");
  return pair;
}

static void parse_return(parser *p, scope *in) {
  for (bool more = at_operand(p); more; more = tn_scan_accept(p->s, ",")) {
    TN_PUSH(p->arena, in->region->results, parse_use(p, in));
    if (in->region != p->graph->main) continue;
    const char *name = tn_arena_format(p->arena, "output_%d", p->graph->outputs.count);
    name = parse_name(p, name);
    tn_port port = {name, .role = parse_role(p)};
    port.cache = parse_pair(p);
    TN_PUSH(p->arena, p->graph->outputs, port);
  }
}

static void parse_node(parser *p, scope *in);

static void parse_body(parser *p, scope *in) {
  tn_scan_expect(p->s, "{");
  tn_scan_descend(p->s);
  while (!tn_scan_accept(p->s, "return")) {
    if (tn_scan_peek(p->s) == '}') tn_scan_fail(p->s, "expected 'return'");
    if (tn_scan_accept(p->s, "guard")) {
      parse_guard(p, in->region);
    } else {
      parse_node(p, in);
    }
  }
  parse_return(p, in);
  p->s->depth--;
  tn_scan_expect(p->s, "}");
}

static tn_region *parse_nested(parser *p) {
  scope in = {tn_region_create(p->graph), {.arena = p->arena}};
  parse_parameters(p, &in);
  if (tn_scan_accept(p->s, "binds")) {
    tn_scan_expect(p->s, "=");
    tn_dim_list binds = tn_scan_dims(p->s);
    for (int k = 0; k < binds.count; k++) TN_PUSH(p->arena, in.region->binds, binds.items[k]);
  }
  parse_body(p, &in);
  return in.region;
}

// Maps and elements mean nothing without the types that follow them, so those are read first.
static void parse_attributes_and_types(parser *p, tn_region *region, tn_node *node, int count) {
  const char *attributes = p->s->at;
  tn_scan_skip_to_types(p->s);
  for (int k = 0; k < count; k++) {
    if (k) tn_scan_expect(p->s, ",");
    tn_type type = tn_scan_type(p->s);
    tn_node_add_result(region, node, &type)->name = parse_name(p, NULL);
  }
  const char *end = p->s->at;
  p->s->at = attributes;
  parse_attributes(p, node);
  if (!tn_scan_accept(p->s, ":")) tn_scan_fail(p->s, "expected an attribute or ':'");
  p->s->at = end;
}

static void parse_node(parser *p, scope *in) {
  tn_scan_peek(p->s);
  const char *start = p->s->at;
  TN_LIST(const char *) names = {0};
  if (*start == '%')
    while (tn_scan_next_item(p->s, names.count, "=")) TN_PUSH(p->arena, names, parse_value_name(p));
  tn_node *node = tn_node_append(in->region, parse_op(p), NULL);
  TN_PUSH(p->arena, p->node_starts, start);
  for (bool more = at_operand(p); more; more = tn_scan_accept(p->s, ","))
    TN_PUSH(p->arena, node->inputs, parse_use(p, in));
  if (names.count) {
    parse_attributes_and_types(p, in->region, node, names.count);
  } else {
    parse_attributes(p, node);
  }
  node->origin = parse_origin(p);
  for (int k = 0; k < tn_ops[node->op].regions; k++) {
    if (k) tn_scan_expect(p->s, "else");
    node->regions[k] = parse_nested(p);
  }
  p->s->token = start;
  for (int k = 0; k < names.count; k++) define(p, in, names.items[k], node->results.items[k]);
}

// ---- The file

static void parse_symbol(parser *p) {
  const char *name = tn_scan_symbol_name(p->s);
  const tn_dim *old = tn_dims_find_symbol(p->graph->dims, name);
  if (old && old->value >= p->old_symbols)
    tn_scan_fail(p->s, "the symbol '%s' is declared twice", name);
  if (tn_scan_accept(p->s, "<=")) {
    const tn_dim *limit = tn_scan_dim(p->s);
    if (old && old->limit == limit) return;
    if (tn_dims_find_symbol(p->graph->dims, name) || tn_dim_range(limit).high < 0)
      tn_scan_fail(p->s, "'%s' cannot have this limit", name);
    tn_dim_limited_symbol(name, limit);
    return;
  }
  tn_range range = {0, TN_MAX_EXTENT};
  if (tn_scan_accept(p->s, "in")) {
    range.low = tn_scan_integer(p->s);
    tn_scan_expect(p->s, "..");
    range.high = tn_scan_integer(p->s);
    if (range.low > range.high) tn_scan_fail(p->s, "this range is empty");
  }
  if (!old) {
    tn_dim_symbol(p->graph->dims, name, range);
  } else if (old->limit || old->declared.low != range.low || old->declared.high != range.high) {
    tn_scan_fail(p->s, "the symbol '%s' had another range", name);
  }
}

static void parse_string(parser *p) {
  int64_t number = tn_scan_integer(p->s);
  tn_scan_expect(p->s, "=");
  bool is_base64 = tn_scan_accept(p->s, "base64");
  const char *written = tn_scan_string(p->s);
  tn_text text = {.arena = p->arena};
  if (!is_base64) tn_text_append(&text, written, strlen(written));
  if (is_base64 && !tn_base64_read(written, &text)) tn_scan_fail(p->s, "this is not base64");
  if (tn_intern(p->graph->diag, p->graph->strings, text.bytes, text.size) != (uint64_t)number)
    tn_scan_fail(p->s, "strings must be distinct, and numbered in order from 1");
}

static void parse_header(parser *p) {
  if (tn_scan_accept(p->s, "version") && tn_scan_integer(p->s) != TN_TEXT_VERSION)
    tn_scan_fail(p->s, "this Tenon reads only version %d of the text form", TN_TEXT_VERSION);
  while (!tn_scan_accept(p->s, "func")) {
    if (tn_scan_accept(p->s, "symbol")) {
      parse_symbol(p);
    } else if (tn_scan_accept(p->s, "string")) {
      parse_string(p);
    } else if (tn_scan_accept(p->s, "metadata")) {
      tn_property property = {.key = tn_scan_string(p->s)};
      tn_scan_expect(p->s, "=");
      property.value = tn_scan_string(p->s);
      TN_PUSH(p->arena, p->graph->metadata, property);
    } else {
      tn_scan_fail(p->s, "expected 'symbol', 'string', 'metadata' or 'func'");
    }
  }
}

// The main region binds every symbol that is an extent of an input.
static void bind_inputs(parser *p) {
  tn_region *region = p->graph->main;
  bool *bound = TN_NEW_ARRAY(p->arena, bool, tn_dims_symbols(p->graph->dims).count);
  for (int k = 0; k < region->parameters.count; k++) {
    const tn_type *type = &region->parameters.items[k]->type;
    for (int axis = 0; axis < type->rank; axis++) {
      const tn_dim *dim = type->dims[axis];
      if (dim->kind != TN_DIM_SYMBOL || bound[dim->value]) continue;
      bound[dim->value] = true;
      TN_PUSH(p->arena, region->binds, dim);
    }
  }
}

// These are read last, so that symbols are created in the order in which the body binds them.
static void check_result_types(parser *p) {
  const tn_value_list *results = &p->graph->main->results;
  for (int k = 0; k < results->count; k++) {
    if (k) tn_scan_expect(p->s, ",");
    tn_scan_peek(p->s);
    const char *start = p->s->at;
    tn_type stated = tn_scan_type(p->s);
    const tn_type *actual = &results->items[k]->type;
    p->s->token = start;
    if (stated.dtype != actual->dtype || !tn_type_same_shape(&stated, actual))
      tn_scan_fail(p->s, "result %d is %s", k, tn_type_string(p->graph, actual));
  }
  if (tn_scan_peek(p->s) != '{') tn_scan_fail(p->s, "%d values are returned", results->count);
}

static void parse_file(void *argument) {
  parser *p = argument;
  tn_scan_refuse_nul(p->s);
  parse_header(p);
  const char *function = p->s->token;
  tn_scan_expect(p->s, "@");
  tn_scan_expect(p->s, "main");
  scope in = {p->graph->main, {.arena = p->arena}};
  parse_parameters(p, &in);
  bind_inputs(p);
  const char *result_types = tn_scan_accept(p->s, "->") ? p->s->at : NULL;
  for (char next; result_types && (next = tn_scan_peek(p->s)) && next != '{';) {
    if (next == '"') tn_scan_string(p->s);
    if (next != '"') p->s->at++;
  }
  parse_body(p, &in);
  if (tn_scan_peek(p->s)) tn_scan_fail(p->s, "expected the end of the file");
  if (result_types) {
    p->s->at = result_types;
    check_result_types(p);
  }
  p->s->token = function;
  tn_graph_verify_blaming(p->graph, TN_INVALID, &p->culprit);
}

// Into a graph whose main region is empty. Returns the spellings.
static const char *const *parse_into(tn_graph *graph, const char *source, size_t size) {
  tn_scanner scanner = tn_scanner_open(graph, source, size);
  parser p = {.s = &scanner,
              .graph = graph,
              .arena = graph->arena,
              .old_nodes = graph->node_count,
              .old_values = graph->value_count,
              .old_symbols = tn_dims_symbols(graph->dims).count,
              .is_id_taken = TN_NEW_ARRAY(graph->arena, bool, graph->value_count)};
  tn_status status = tn_try(graph->diag, parse_file, &p);
  if (status == TN_NO_MEMORY) tn_reraise(graph->diag);
  if (status == TN_OK) return p.spellings.items;
  const char *place = p.culprit ? p.node_starts.items[p.culprit->id - p.old_nodes] : scanner.token;
  unsigned char found = (unsigned char)*place;
  if ((found < ' ' || found > '~') &&
      !strchr("\t\r\n", found))  // Such as a no-break space, which cannot be seen.
    tn_report(graph->diag, status,
              "%s, but found the byte 0x%02x, which only a string or a comment may hold",
              graph->diag->message, found);
  tn_raise(graph->diag, TN_INVALID, "%s: %s", tn_scan_place(&scanner, place), graph->diag->message);
}

tn_graph *tn_graph_parse_spelled(tn_arena *arena, const char *source, size_t size,
                                 const char *const **spellings) {
  tn_graph *graph = tn_graph_create(arena);
  *spellings = parse_into(graph, source, size);
  return graph;
}

tn_graph *tn_graph_parse(tn_arena *arena, const char *source, size_t size) {
  return tn_graph_parse_spelled(arena, source, size, &(const char *const *){NULL});
}

void tn_graph_reparse(tn_graph *graph, const char *source, size_t size) {
  graph->main = tn_region_create(graph);
  memset(&graph->inputs, 0, sizeof graph->inputs);
  memset(&graph->outputs, 0, sizeof graph->outputs);
  memset(&graph->metadata, 0, sizeof graph->metadata);
  parse_into(graph, source, size);
}
