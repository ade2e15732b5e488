// A declaration and an ONNX node make one extern node. The node's shapes and attributes give the
// declaration's names their values, and what it says of them becomes guards.
#include "frontend/custom/node.h"

#include "base/values/element.h"
#include "frontend/import/scope.h"
#include "ir/text/scanner.h"

enum { SHOWN_TERMS = 4 };

// What a term is in one node.
typedef struct meaning {
  const tn_dim *integer;
  double real;
  tn_type shape;     // Of axes or an output.
  tn_value *tensor;  // Of an input, or of an attribute that goes by address.
} meaning;

typedef struct instance {
  tn_scanner scanner;  // First, so that find_symbol() can find the rest.
  tn_builder *b;
  tn_onnx_node *node;
  const tn_declaration *declaration;
  meaning *meanings;  // By the terms' numbers.
  tn_value_list operands;
  // The first few names in the last formula, for a message.
  const tn_declared_term *named[SHOWN_TERMS];
  int named_count;
} instance;

// ---- Formulas

static const tn_dim *find_symbol(tn_scanner *s, const char *name) {
  instance *in = (instance *)s;
  const tn_declared_term *term = tn_map_find(&in->declaration->terms_by_name, name);
  int k = 0;
  while (k < in->named_count && in->named[k] != term) k++;
  if (k == in->named_count && k < SHOWN_TERMS) in->named[in->named_count++] = term;
  return tn_dim_simplify(in->meanings[term->number].integer);
}

static void demand(tn_scanner *s, const tn_dim *condition, const char *otherwise) {
  tn_require(((instance *)s)->b, condition, otherwise);
}

static const tn_dim *evaluate(instance *in, const char *formula) {
  in->scanner =
      (tn_scanner){in->b->graph, formula, formula, .find_symbol = find_symbol, .demand = demand};
  in->named_count = 0;
  return tn_scan_dim(&in->scanner);
}

static void require(instance *in, const tn_requirement *requirement) {
  const tn_dim *condition = evaluate(in, requirement->formula);
  tn_text message = {.arena = in->b->graph->arena};
  tn_text_printf(&message, "its declaration requires %s", requirement->text);
  const tn_dim *values[SHOWN_TERMS] = {0};
  for (int k = 0; k < in->named_count; k++) {
    tn_text_printf(&message, "%s %s is {}", k ? " and" : ", but", in->named[k]->name);
    values[k] = in->meanings[in->named[k]->number].integer;
  }
  tn_require(in->b, condition, tn_text_string(&message), values[0], values[1], values[2],
             values[3]);
}

// ---- Tensors

static bool fits(const tn_declared_term *term, const tn_type *type) {
  return type->dtype == term->dtype &&
         (term->has_any_rank ? type->rank >= term->axes.count - 1 : type->rank == term->axes.count);
}

static void match_axes(instance *in, const tn_declared_term *axes, const tn_value *x, int first,
                       int count, const char *what) {
  meaning *m = &in->meanings[axes->number];
  if (!m->integer) {
    for (m->shape.rank = 0; m->shape.rank < count; m->shape.rank++)
      m->shape.dims[m->shape.rank] = tn_size(x, first + m->shape.rank);
    m->integer = tn_type_count(in->b->graph->dims, &m->shape);
  }
  if (count != m->shape.rank)
    tn_refuse(in->b, "%s has rank %d, but '%s...' makes that %d", what, x->type.rank, axes->name,
              x->type.rank - count + m->shape.rank);
  for (int k = 0; k < count; k++)
    tn_require_size(in->b, x, first + k, tn_dim_simplify(m->shape.dims[k]), what);
}

static void match_tensor(instance *in, const tn_declared_term *term, tn_value *x) {
  tn_builder *b = in->b;
  const char *what =
      tn_arena_format(b->graph->arena, "%s '%s'",
                      term->kind == TN_DECLARED_INPUT ? "input" : "attribute", term->name);
  if (!fits(term, &x->type))
    tn_refuse(b, "%s is %s, but %s declares %s", what, tn_type_string(b->graph, &x->type),
              in->declaration->place, term->type_text);
  in->meanings[term->number].tensor = x;
  for (int k = 0, axis = 0; k < term->axes.count; k++) {
    tn_declared_axis declared = term->axes.items[k];
    if (declared.formula) {
      tn_require_size(b, x, axis++, evaluate(in, declared.formula), what);
    } else if (declared.term->kind == TN_DECLARED_EXTENT) {
      in->meanings[declared.term->number].integer = tn_size(x, axis++);
    } else {
      int count = x->type.rank - (term->axes.count - 1);
      match_axes(in, declared.term, x, axis, count, what);
      axis += count;
    }
  }
}

static void shape_output(instance *in, const tn_declared_term *output) {
  tn_builder *b = in->b;
  const char *what = tn_arena_format(b->graph->arena, "a dimension of output '%s'", output->name);
  tn_type *type = &in->meanings[output->number].shape;
  type->dtype = output->dtype;
  for (int k = 0; k < output->axes.count; k++) {
    tn_declared_axis declared = output->axes.items[k];
    if (declared.formula) {
      tn_append_extent(b, type,
                       tn_bounded(b, evaluate(in, declared.formula), 0, TN_MAX_EXTENT, what));
      continue;
    }
    const tn_type *axes = &in->meanings[declared.term->number].shape;
    for (int axis = 0; axis < axes->rank; axis++) tn_append_extent(b, type, axes->dims[axis]);
  }
  if (!output->start) return;
  meaning *start = &in->meanings[output->start->number];
  what = tn_arena_format(b->graph->arena, "input '%s'", output->start->name);
  if (start->tensor->type.rank != type->rank)
    tn_refuse(b, "%s has rank %d, but output '%s', which starts as it, has rank %d", what,
              start->tensor->type.rank, output->name, type->rank);
  for (int axis = 0; axis < type->rank; axis++)
    tn_require_size(b, start->tensor, axis, type->dims[axis], what);
}

static tn_value *c_string(tn_builder *b, const char *text) {
  return tn_constant(b, &(tn_tensor){TN_U8, 1, {(int64_t)strlen(text) + 1}, (void *)text});
}

static void give_meaning(instance *in, const tn_declared_term *term) {
  tn_onnx_node *node = in->node;
  meaning *m = &in->meanings[term->number];
  if (term->kind >= TN_DECLARED_TENSOR_ATTRIBUTE && term->kind <= TN_DECLARED_INT_ATTRIBUTE &&
      !term->has_default)
    tn_need_attribute(node, term->name);
  switch (term->kind) {
    case TN_DECLARED_INPUT: match_tensor(in, term, tn_input(node, term->position)); break;
    case TN_DECLARED_OUTPUT: shape_output(in, term); break;
    case TN_DECLARED_TENSOR_ATTRIBUTE:
      match_tensor(in, term, tn_value_attribute(node, term->name));
      break;
    case TN_DECLARED_STRING_ATTRIBUTE:
      m->tensor = c_string(in->b, tn_string_attribute(node, term->name, term->default_string));
      break;
    case TN_DECLARED_FLOAT_ATTRIBUTE:
      m->real = tn_float_attribute(node, term->name, term->default_float);
      break;
    case TN_DECLARED_INT_ATTRIBUTE:
      m->integer = tn_extent(in->b, tn_int_attribute(node, term->name, term->default_int));
      m->real = (double)m->integer->value;
      break;
    case TN_DECLARED_EXTENT:
    case TN_DECLARED_AXES: break;  // The tensor that names it has come before.
  }
}

// ---- Arguments

static int operand_of(instance *in, tn_value *x) {
  for (int k = 0; k < in->operands.count; k++)
    if (in->operands.items[k] == x) return k;
  TN_PUSH(in->b->graph->arena, in->operands, x);
  return in->operands.count - 1;
}

static tn_extern_argument address_of(instance *in, tn_value *x) {
  return (tn_extern_argument){TN_PASS_INPUT, .input = operand_of(in, x)};
}

// C would silently cut a value that is too large for its parameter.
static const tn_dim *fitted_integer(instance *in, const tn_declared_argument *declared, int k) {
  tn_builder *b = in->b;
  const tn_dim *value = evaluate(in, declared->formula);
  const char *what =
      tn_arena_format(b->graph->arena, "argument %d of %s", k + 1, in->declaration->function);
  int bits = tn_dtype_bits(declared->dtype);
  bool is_signed = tn_dtype_is(declared->dtype, TN_SIGNED);
  if (bits < 64) {
    int64_t end = INT64_C(1) << (bits - is_signed);
    return tn_bounded(b, value, is_signed ? -end : 0, end - 1, what);
  }
  if (!is_signed)
    tn_require(b, tn_dim_le(tn_extent(b, 0), value),
               tn_arena_format(b->graph->arena, "%s is {}, but must be at least 0", what), value);
  return value;
}

static tn_extern_argument pass_number(instance *in, const tn_declared_argument *declared, int k) {
  tn_builder *b = in->b;
  tn_dtype dtype = declared->dtype;
  if (declared->formula) {
    const tn_dim *value = fitted_integer(in, declared, k);
    if (declared->by_address) return address_of(in, tn_dim_as(b, value, dtype));
    return (tn_extern_argument){TN_PASS_INTEGER, .dtype = dtype, .integer = value};
  }
  uint64_t bits = declared->bits;
  if (declared->term)
    tn_element_set_double(dtype, &bits, 0, in->meanings[declared->term->number].real);
  if (declared->by_address)
    return address_of(in, tn_scalar(b, dtype, tn_element_as_double(dtype, &bits, 0)));
  return (tn_extern_argument){TN_PASS_FLOAT, .dtype = dtype, .bits = bits};
}

static tn_extern_argument pass(instance *in, int k) {
  const tn_declared_argument *declared = &in->declaration->arguments.items[k];
  if (declared->dtype) return pass_number(in, declared, k);
  if (declared->string) return address_of(in, c_string(in->b, declared->string));
  const tn_declared_term *term = declared->term;
  if (term->kind != TN_DECLARED_OUTPUT) return address_of(in, in->meanings[term->number].tensor);
  if (!term->start) return (tn_extern_argument){TN_PASS_RESULT, .result = term->position};
  int start = operand_of(in, in->meanings[term->start->number].tensor);
  return (tn_extern_argument){TN_PASS_COPY, .input = start, .result = term->position};
}

static tn_value *import_custom(tn_builder *b, tn_onnx_node *node) {
  tn_arena *arena = b->graph->arena;
  const tn_declaration *d = (const tn_declaration *)node->op;
  instance in = {.b = b, .node = node, .declaration = d};
  in.meanings = TN_NEW_ARRAY(arena, meaning, d->terms.count);
  // A requirement says more than the negative extent that would follow from breaking it.
  TN_LIST(tn_type) results = {0};
  for (int k = 0; k < d->terms.count; k++)
    if (d->terms.items[k]->kind != TN_DECLARED_OUTPUT) give_meaning(&in, d->terms.items[k]);
  for (int k = 0; k < d->requirements.count; k++) require(&in, &d->requirements.items[k]);
  for (int k = 0; k < d->terms.count; k++) {
    if (d->terms.items[k]->kind != TN_DECLARED_OUTPUT) continue;
    give_meaning(&in, d->terms.items[k]);
    TN_PUSH(arena, results, in.meanings[k].shape);
  }

  tn_extern *call = TN_NEW(arena, tn_extern);
  *call = (tn_extern){d->function, .returning = d->returning,
                      .result = d->returned ? d->returned->position : 0};
  for (int k = 0; k < d->arguments.count; k++) TN_PUSH(arena, call->arguments, pass(&in, k));
  const tn_node *made =
      tn_call_extern(b, call, in.operands.items, in.operands.count, results.items, results.count);
  for (int k = 0; k < results.count; k++) tn_set_output(node, k, made->results.items[k]);
  return NULL;
}

// ---- Choosing a declaration

tn_declarations tn_read_custom_operators(tn_arena *arena, tn_paths paths) {
  tn_declarations declarations = {0};
  for (int k = 0; k < paths.count; k++) tn_read_declarations(arena, paths.items[k], &declarations);
  for (int k = 0; k < declarations.count; k++) declarations.items[k]->row.import = import_custom;
  return declarations;
}

static bool declares(const tn_declaration *d, const TnPb__Node *node) {
  return strcmp(d->row.name, node->op_type) == 0 && tn_same_domain(d->row.domain, node->domain);
}

bool tn_is_declared(const tn_declarations *declarations, const TnPb__Node *node) {
  for (int k = 0; k < declarations->count; k++)
    if (declares(declarations->items[k], node)) return true;
  return false;
}

static bool takes(const tn_declaration *d, const tn_value_list *inputs) {
  for (int k = 0; k < d->terms.count; k++) {
    const tn_declared_term *term = d->terms.items[k];
    if (term->kind != TN_DECLARED_INPUT) continue;
    if (!inputs->items || term->position >= inputs->count) return false;
    if (!fits(term, &inputs->items[term->position]->type)) return false;
  }
  return d->row.inputs.required == inputs->count;
}

static void describe_inputs(tn_text *text, const tn_declaration *d) {
  tn_text_printf(text, "%s%s declares (", text->size ? ", and " : "", d->place);
  for (int k = 0; k < d->terms.count; k++) {
    const tn_declared_term *term = d->terms.items[k];
    if (term->kind == TN_DECLARED_INPUT)
      tn_text_printf(text, "%s%s", term->position ? ", " : "", term->type_text);
  }
  tn_text_printf(text, ")");
}

const tn_onnx_op *tn_find_custom_operator(const tn_scope *scope, const TnPb__Node *node) {
  const tn_declarations *declarations = &scope->importer->declarations;
  if (!tn_is_declared(declarations, node)) return NULL;
  tn_builder *b = scope->builder;
  tn_arena *arena = b->graph->arena;
  size_t count = node->n_input;
  while (count && !*node->input[count - 1]) count--;
  tn_value_list inputs = {0};
  tn_text given = {.arena = arena}, declared = {.arena = arena};
  for (size_t k = 0; k < count; k++) {
    if (!*node->input[k]) tn_refuse(b, "input %zu is missing", k);
    tn_value *x = tn_scope_find(scope, node->input[k]);
    if (!x) tn_refuse(b, "input '%s' is not defined", node->input[k]);
    TN_PUSH(arena, inputs, x);
    tn_text_printf(&given, "%s%s", k ? ", " : "", tn_type_string(b->graph, &x->type));
  }
  for (int k = 0; k < declarations->count; k++) {
    const tn_declaration *d = declarations->items[k];
    if (!declares(d, node)) continue;
    if (takes(d, &inputs)) return &d->row;
    describe_inputs(&declared, d);
  }
  tn_refuse(b, "its inputs are (%s), but %s", tn_text_string(&given), tn_text_string(&declared));
}
