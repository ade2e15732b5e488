// The graph IR to text. Values are numbered as they appear, so equal structure gives equal text.
#include <inttypes.h>
#include <string.h>

#include "ir/graph/kv_cache.h"
#include "ir/text/extern.h"
#include "ir/text/literal.h"
#include "ir/text/text.h"

enum { MAX_LISTED_ELEMENTS = 64, MAX_UNELIDED_ELEMENTS = 16 };

typedef struct printer {
  tn_text *text;
  const tn_graph *graph;
  tn_print_options options;
  int *numbers;  // By value id.
  int next_number;
  int depth;
} printer;

static void put(printer *p, const char *string) {
  tn_text_append(p->text, string, strlen(string));
}

static void put_quoted(printer *p, const char *before, const char *string) {
  put(p, before);
  tn_text_quote(p->text, string);
}

static void start_line(printer *p) {
  tn_text_printf(p->text, "%*s", 2 * p->depth, "");
}

static void print_name(printer *p, const char *name) {
  if (name && !p->options.bare) put_quoted(p, " as ", name);
}

static void print_origin(printer *p, const tn_origin *origin) {
  if (!origin || p->options.bare) return;
  put_quoted(p, " from ", origin->name);
  put_quoted(p, " ", origin->op_type);
}

static void print_dims(printer *p, const tn_dim *const *dims, int count) {
  put(p, "[");
  for (int k = 0; k < count; k++) {
    if (k) put(p, ", ");
    if (dims[k]) tn_dim_print(p->text, dims[k]);
    if (!dims[k]) put(p, "?");
  }
  put(p, "]");
}

static void print_elements(printer *p, tn_dtype dtype, const char *data, int64_t count) {
  size_t size = (size_t)tn_dtype_size(dtype);
  size_t bytes = (size_t)count * size;
  if (count > 0 && count <= TN_MAX_SPLAT && memcmp(data, data + size, bytes - size) == 0) {
    tn_literal_print(p->text, dtype, data);
  } else if (p->options.elide_weights && count > MAX_UNELIDED_ELEMENTS) {
    put(p, "...");
  } else if (count > MAX_LISTED_ELEMENTS) {
    put(p, "\"");
    tn_base64_print(p->text, data, bytes);
    put(p, "\"");
  } else {
    put(p, "[");
    for (size_t offset = 0; offset < bytes; offset += size) {
      if (offset) put(p, ", ");
      tn_literal_print(p->text, dtype, data + offset);
    }
    put(p, "]");
  }
}

static void print_axes(printer *p, tn_axes axes) {
  put(p, "[");
  for (; axes; axes &= axes - 1)
    tn_text_printf(p->text, "%d%s", __builtin_ctz(axes), axes & (axes - 1) ? ", " : "");
  put(p, "]");
}

static void print_attribute(printer *p, const tn_node *node, const tn_attribute_info *info) {
  const void *field = (const char *)&node->attributes + info->offset;
  if (info->kind == TN_ATTRIBUTE_ELEMENTS) {
    const tn_type *type = &tn_node_result(node)->type;
    put(p, " ");
    print_elements(p, type->dtype, *(const void *const *)field, tn_type_static_count(type));
    return;
  }
  if (!tn_attribute_is_set(&node->attributes, info)) return;
  tn_text_printf(p->text, " %s%s", info->name, info->kind == TN_ATTRIBUTE_FLAG ? "" : "=");
  const tn_dim_list *list = field;
  switch (info->kind) {
    case TN_ATTRIBUTE_DIMS: print_dims(p, list->items, list->count); break;
    case TN_ATTRIBUTE_OP: put(p, tn_ops[*(const tn_op *)field].name); break;
    case TN_ATTRIBUTE_INT: tn_text_printf(p->text, "%" PRId64, *(const int64_t *)field); break;
    case TN_ATTRIBUTE_AXES: print_axes(p, *(const tn_axes *)field); break;
    case TN_ATTRIBUTE_BUILTIN: put(p, tn_builtin_spelling(*(const tn_builtin *)field)); break;
    case TN_ATTRIBUTE_CALL: tn_extern_print(p->text, node->attributes.call); break;
    case TN_ATTRIBUTE_ELEMENTS:
    case TN_ATTRIBUTE_FLAG: break;
  }
}

static void print_value(printer *p, const tn_value *value) {
  if (p->options.spellings) {
    tn_text_printf(p->text, "%%%s", p->options.spellings[value->id]);
  } else {
    tn_text_printf(p->text, "%%%d", p->numbers[value->id]);
  }
}

static void print_definition(printer *p, const tn_value *value) {
  p->numbers[value->id] = p->options.by_id ? value->id : p->next_number++;
  print_value(p, value);
}

static void print_port(printer *p, const tn_port *port) {
  print_name(p, port->name);
  if (port->role) tn_text_printf(p->text, " role=%s", tn_role_spellings[port->role]);
}

static void print_pair(printer *p, int output) {
  const tn_cache_pair *pair = p->graph->outputs.items[output].cache;
  if (!pair || (pair->kind == TN_CACHE_GROWING && tn_implied_pair(p->graph, output))) return;
  tn_text_printf(p->text, " cache=%s input=%d axis=%d", tn_cache_kind_spellings[pair->kind],
                 pair->input, pair->axis);
}

// `ports` is NULL but for the main region's results.
static void print_uses(printer *p, const tn_value_list *values, const tn_port *ports) {
  for (int k = 0; k < values->count; k++) {
    put(p, k ? ", " : " ");
    print_value(p, values->items[k]);
    if (ports) print_port(p, &ports[k]);
    if (ports) print_pair(p, k);
  }
}

static void print_fallback(printer *p, const tn_tensor *tensor) {
  put(p, " = ");
  print_elements(p, tensor->dtype, tensor->data, tn_tensor_count(tensor));
  tn_text_printf(p->text, " : %s[", tn_dtype_name(tensor->dtype));
  for (int axis = 0; axis < tensor->rank; axis++)
    tn_text_printf(p->text, "%s%" PRId64, axis ? ", " : "", tensor->shape[axis]);
  put(p, "]");
}

static void print_parameters(printer *p, const tn_region *region, const tn_port *ports) {
  put(p, "(");
  for (int k = 0; k < region->parameters.count; k++) {
    const tn_value *parameter = region->parameters.items[k];
    if (k) put(p, ", ");
    print_definition(p, parameter);
    put(p, ": ");
    tn_type_print(p->text, &parameter->type);
    if (ports) print_port(p, &ports[k]);
    if (!ports) print_name(p, parameter->name);
    if (ports && ports[k].fallback) print_fallback(p, ports[k].fallback);
  }
  put(p, ")");
}

static void print_guard(printer *p, const tn_guard *guard) {
  start_line(p);
  put(p, "guard ");
  tn_dim_print(p->text, guard->condition);
  if (guard->details.count || strcmp(guard->message, TN_DEFAULT_GUARD_MESSAGE) != 0)
    put_quoted(p, " else ", guard->message);
  if (guard->details.count) {
    put(p, " ");
    print_dims(p, guard->details.items, guard->details.count);
  }
  print_origin(p, guard->origin);
  put(p, "\n");
}

static void print_body(printer *p, const tn_region *region, const tn_port *ports);

static void print_nested(printer *p, const tn_region *region) {
  put(p, " ");
  print_parameters(p, region, NULL);
  if (region->binds.count) {
    put(p, " binds=");
    print_dims(p, region->binds.items, region->binds.count);
  }
  print_body(p, region, NULL);
}

static void print_node(printer *p, const tn_node *node) {
  const tn_op_info *info = &tn_ops[node->op];
  start_line(p);
  for (int k = 0; k < node->results.count; k++) {
    print_definition(p, node->results.items[k]);
    put(p, k + 1 < node->results.count ? ", " : " = ");
  }
  put(p, info->name);
  print_uses(p, &node->inputs, NULL);
  for (int k = 0; k < TN_FIELD_COUNT; k++)
    if (info->attributes >> k & 1) print_attribute(p, node, &tn_attribute_fields[k]);
  for (int k = 0; k < node->results.count; k++) {
    put(p, k ? ", " : " : ");
    tn_type_print(p->text, &node->results.items[k]->type);
    print_name(p, node->results.items[k]->name);
  }
  print_origin(p, node->origin);
  for (int k = 0; k < info->regions; k++) {
    if (k) put(p, " else");
    print_nested(p, node->regions[k]);
  }
  put(p, "\n");
}

static void print_body(printer *p, const tn_region *region, const tn_port *ports) {
  put(p, " {\n");
  p->depth++;
  for (int k = 0; k < region->guards.count; k++) print_guard(p, &region->guards.items[k]);
  for (int k = 0; k < region->nodes.count; k++) print_node(p, region->nodes.items[k]);
  start_line(p);
  put(p, "return");
  print_uses(p, &region->results, ports);
  put(p, "\n");
  p->depth--;
  start_line(p);
  put(p, "}");
}

static void print_string(printer *p, uint64_t number) {
  tn_string string = tn_strings_get(p->graph->strings, number);
  tn_text_printf(p->text, "string %" PRIu64 " = ", number);
  if (strlen(string.bytes) == string.size) {
    put_quoted(p, "", string.bytes);
  } else {
    put(p, "base64 \"");
    tn_base64_print(p->text, string.bytes, string.size);
    put(p, "\"");
  }
  put(p, "\n");
}

static void print_header(printer *p) {
  const tn_graph *graph = p->graph;
  if (!p->options.bare) {
    tn_text_printf(p->text, "version %d\n", TN_TEXT_VERSION);
    for (int k = 0; k < graph->metadata.count; k++) {
      put_quoted(p, "metadata ", graph->metadata.items[k].key);
      put_quoted(p, " = ", graph->metadata.items[k].value);
      put(p, "\n");
    }
  }
  for (uint64_t number = 1; number <= graph->strings->count; number++) print_string(p, number);
  tn_dim_list symbols = tn_dims_symbols(graph->dims);
  for (int k = 0; k < symbols.count; k++) {
    tn_range range = symbols.items[k]->declared;
    put(p, "symbol ");
    tn_dim_print(p->text, symbols.items[k]);
    if (symbols.items[k]->limit) {
      put(p, " <= ");
      tn_dim_print(p->text, symbols.items[k]->limit);
    } else if (range.low != 0 || range.high != TN_MAX_EXTENT) {
      tn_text_printf(p->text, " in %" PRId64 "..%" PRId64, range.low, range.high);
    }
    put(p, "\n");
  }
}

void tn_graph_print(tn_text *text, const tn_graph *graph, const tn_print_options *options) {
  tn_arena *scratch = tn_arena_child(text->arena);
  printer p = {.text = text,
               .graph = graph,
               .options = *options,
               .numbers = TN_NEW_ARRAY(scratch, int, graph->value_count)};
  const tn_region *region = graph->main;
  print_header(&p);
  put(&p, "func @main");
  print_parameters(&p, region, graph->inputs.items);
  for (int k = 0; k < region->results.count; k++) {
    put(&p, k ? ", " : " -> ");
    tn_type_print(text, &region->results.items[k]->type);
  }
  print_body(&p, region, graph->outputs.items);
  put(&p, "\n");
  tn_arena_destroy(scratch);
}

void tn_node_print(tn_text *text, const tn_graph *graph, const tn_node *node,
                   const char *const *spellings) {
  printer p = {text,
               graph,
               {.elide_weights = true, .by_id = true, .spellings = spellings},
               .numbers = TN_NEW_ARRAY(text->arena, int, graph->value_count)};
  for (int k = 0; k < node->inputs.count; k++)
    p.numbers[tn_node_input(node, k)->id] = tn_node_input(node, k)->id;
  print_node(&p, node);
}
