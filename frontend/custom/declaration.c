// Reading declarations of custom operators, with the text IR's scanner.
//
// A name is declared before it is used, so all that can be wrong without a model is found here.
#include "frontend/custom/declaration.h"

#include "base/system/file.h"
#include "ir/text/scanner.h"

#define ELLIPSIS "..."
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

// As on 64-bit Linux.
static const struct {
  const char *name;
  tn_dtype dtype;
} c_types[] = {
    {"float", TN_F32},    {"double", TN_F64},   {"bool", TN_BOOL},    {"int", TN_I32},
    {"long", TN_I64},     {"unsigned", TN_U32}, {"size_t", TN_U64},   {"int8_t", TN_I8},
    {"int16_t", TN_I16},  {"int32_t", TN_I32},  {"int64_t", TN_I64},  {"uint8_t", TN_U8},
    {"uint16_t", TN_U16}, {"uint32_t", TN_U32}, {"uint64_t", TN_U64},
};

typedef struct reader {
  tn_scanner scanner;  // First, so that find_symbol() can find the rest.
  tn_arena *arena;
  const char *path;
  tn_declarations *declarations;
  const char *counted;  // Up to here,
  int line;             // there are so many lines.
  // Of the declaration being read:
  tn_declaration *declaration;
  tn_text attributes;
  int output_count;
} reader;

// ---- Names

static tn_dtype c_type_named(const char *name) {
  for (int k = 0; k < TN_COUNT_OF(c_types); k++)
    if (strcmp(c_types[k].name, name) == 0) return c_types[k].dtype;
  return TN_NO_DTYPE;
}

static bool is_identifier(const char *word) {
  return strspn(word, LETTERS) > 0 && !strchr(word, '.');
}

static tn_declared_term *find_term(const reader *r, const char *name) {
  return tn_map_find(&r->declaration->terms_by_name, name);
}

static const tn_declared_term *need_term(const reader *r, const char *name) {
  const tn_declared_term *term = find_term(r, name);
  if (!term) tn_scan_fail(&r->scanner, "'%s' is not declared above", name);
  return term;
}

static tn_declared_term *add_term(reader *r, const char *name, tn_declared_kind kind) {
  if (!is_identifier(name) || c_type_named(name) || strcmp(name, "NULL") == 0)
    tn_scan_fail(&r->scanner, "'%s' cannot be a name", name);
  if (find_term(r, name)) tn_scan_fail(&r->scanner, "'%s' is declared twice", name);
  tn_declared_term *term = TN_NEW(r->arena, tn_declared_term);
  *term = (tn_declared_term){kind, name, .number = r->declaration->terms.count};
  TN_PUSH(r->arena, r->declaration->terms, term);
  tn_map_set(&r->declaration->terms_by_name, name, term);
  return term;
}

static tn_declared_term *read_new_term(reader *r, tn_declared_kind kind) {
  tn_declared_term *term = add_term(r, tn_scan_word(&r->scanner, "a name"), kind);
  tn_scan_expect(&r->scanner, ":");
  return term;
}

// ---- Formulas and shapes

// A formula is tried on symbols, which stand for any node's dimensions.
static const tn_dim *find_symbol(tn_scanner *s, const char *name) {
  if (need_term((reader *)s, name)->kind < TN_DECLARED_INT_ATTRIBUTE)
    tn_scan_fail(s, "'%s' is neither a dimension nor an int attribute", name);
  const tn_dim *symbol = tn_dims_find_symbol(s->graph->dims, name);
  return symbol ? symbol
                : tn_dim_symbol(s->graph->dims, name, (tn_range){-TN_MAX_EXTENT, TN_MAX_EXTENT});
}

static void demand(tn_scanner *s, const tn_dim *condition, const char *otherwise) {
  if (tn_dim_holds(condition) == TN_NO) tn_scan_fail(s, "%s", otherwise);
}

static const char *read_formula(reader *r) {
  tn_scan_peek(&r->scanner);
  const char *formula = r->scanner.at;
  tn_scan_dim(&r->scanner);
  return formula;
}

// From `start` to the scanner or to the end of the line, for messages.
static const char *text_since(const reader *r, const char *start) {
  size_t length = strcspn(start, ";\r\n");
  if (length > (size_t)(r->scanner.at - start)) length = (size_t)(r->scanner.at - start);
  while (length && strchr(" \t", start[length - 1])) length--;
  return tn_arena_format(r->arena, "%.*s", (int)length, start);
}

static const tn_declared_term *read_axes(reader *r, tn_declared_term *tensor, const char *word) {
  const char *name =
      tn_arena_format(r->arena, "%.*s", (int)(strlen(word) - strlen(ELLIPSIS)), word);
  if (tensor->has_any_rank) tn_scan_fail(&r->scanner, "a shape may have only one '...'");
  tensor->has_any_rank = true;
  if (tensor->kind != TN_DECLARED_OUTPUT && !find_term(r, name))
    return add_term(r, name, TN_DECLARED_AXES);
  const tn_declared_term *axes = need_term(r, name);
  if (axes->kind != TN_DECLARED_AXES)
    tn_scan_fail(&r->scanner, "'%s' was declared without '...'", name);
  return axes;
}

static tn_declared_axis read_axis(reader *r, tn_declared_term *tensor) {
  tn_scanner *s = &r->scanner;
  char first = tn_scan_peek(s);
  const char *start = s->at;
  if (first == '.') tn_scan_fail(s, "give these axes a name, as in 'batch...'");
  if (strspn(start, LETTERS)) {
    const char *word = tn_scan_word(s, "a name");
    if (tn_has_suffix(word, ELLIPSIS))
      return (tn_declared_axis){.term = read_axes(r, tensor, word)};
    char next = tn_scan_peek(s);
    s->token = start;
    if ((next == ',' || next == ']') && tensor->kind != TN_DECLARED_OUTPUT && !find_term(r, word))
      return (tn_declared_axis){.term = add_term(r, word, TN_DECLARED_EXTENT)};
    s->at = start;
  }
  return (tn_declared_axis){.formula = read_formula(r)};
}

static void read_type(reader *r, tn_declared_term *tensor) {
  tn_scanner *s = &r->scanner;
  tensor->dtype = tn_scan_dtype(s);
  const char *start = s->token;
  if (tensor->dtype == TN_STRING) tn_scan_fail(s, "a C function cannot take a tensor of strings");
  tn_scan_expect(s, "[");
  while (tn_scan_next_item(s, tensor->axes.count, "]")) {
    if (tensor->axes.count == TN_MAX_RANK) tn_scan_fail(s, "a rank may not pass %d", TN_MAX_RANK);
    TN_PUSH(r->arena, tensor->axes, read_axis(r, tensor));
  }
  tensor->type_text = text_since(r, start);
}

// ---- Statements

static void read_input(reader *r) {
  tn_declared_term *input = read_new_term(r, TN_DECLARED_INPUT);
  input->position = r->declaration->row.inputs.required++;
  r->declaration->row.inputs.most++;
  read_type(r, input);
}

static void read_output(reader *r) {
  tn_scanner *s = &r->scanner;
  tn_declared_term *output = read_new_term(r, TN_DECLARED_OUTPUT);
  output->position = r->output_count++;
  read_type(r, output);
  if (!tn_scan_accept(s, "=")) return;
  output->start = need_term(r, tn_scan_word(s, "an input"));
  if (output->start->kind != TN_DECLARED_INPUT || output->start->dtype != output->dtype)
    tn_scan_fail(s, "'%s' can start only as an input of its own element type", output->name);
}

static void read_default(tn_scanner *s, tn_declared_term *attribute) {
  attribute->has_default = true;
  if (attribute->kind == TN_DECLARED_STRING_ATTRIBUTE) {
    attribute->default_string = tn_scan_string(s);
  } else if (attribute->kind == TN_DECLARED_INT_ATTRIBUTE) {
    attribute->default_int = (int64_t)tn_scan_element(s, TN_I64);
  } else if (attribute->kind == TN_DECLARED_FLOAT_ATTRIBUTE) {
    memcpy(&attribute->default_float, &(uint64_t){tn_scan_element(s, TN_F64)}, sizeof(double));
  } else {
    tn_scan_fail(s, "only an int, a float or a string can have a default");
  }
}

static void read_attribute(reader *r) {
  tn_scanner *s = &r->scanner;
  tn_declared_term *attribute = read_new_term(r, TN_DECLARED_TENSOR_ATTRIBUTE);
  tn_text_printf(&r->attributes, "%s ", attribute->name);
  if (tn_scan_accept(s, "int")) {
    attribute->kind = TN_DECLARED_INT_ATTRIBUTE;
  } else if (tn_scan_accept(s, "float")) {
    attribute->kind = TN_DECLARED_FLOAT_ATTRIBUTE;
  } else if (tn_scan_accept(s, "string")) {
    attribute->kind = TN_DECLARED_STRING_ATTRIBUTE;
  } else if (s->at[strspn(s->at, LETTERS "0123456789 \t")] == '[') {
    read_type(r, attribute);
  } else {
    tn_scan_fail(s, "expected 'int', 'float', 'string' or a tensor's type, such as i64[n]");
  }
  if (tn_scan_accept(s, "=")) read_default(s, attribute);
}

static void read_requirement(reader *r) {
  tn_scanner *s = &r->scanner;
  tn_scan_peek(s);
  const char *formula = s->at;
  tn_range range = tn_dim_range(tn_scan_dim(s));
  s->token = formula;
  if (range.low < 0 || range.high > 1) tn_scan_fail(s, "expected a comparison");
  TN_PUSH(r->arena, r->declaration->requirements,
          (tn_requirement){formula, text_since(r, formula)});
}

// ---- The call

static void read_float(reader *r, tn_declared_argument *argument) {
  tn_scanner *s = &r->scanner;
  tn_scan_peek(s);
  const char *start = s->at;
  const char *word = strspn(start, LETTERS) ? tn_scan_word(s, "a name") : NULL;
  if (!word || (!find_term(r, word) && (strcmp(word, "inf") == 0 || strcmp(word, "nan") == 0))) {
    s->at = start;
    argument->bits = tn_scan_element(s, argument->dtype);
    return;
  }
  argument->term = need_term(r, word);
  tn_declared_kind kind = argument->term->kind;
  if (kind != TN_DECLARED_FLOAT_ATTRIBUTE && kind != TN_DECLARED_INT_ATTRIBUTE)
    tn_scan_fail(s, "'%s' is neither a float nor an int attribute", word);
}

static tn_declared_argument read_argument(reader *r) {
  tn_scanner *s = &r->scanner;
  if (tn_scan_peek(s) == '"') return (tn_declared_argument){.string = tn_scan_string(s)};
  tn_declared_argument argument = {.by_address = tn_scan_accept(s, "&")};
  if (strspn(s->at, "-.0123456789"))
    tn_scan_fail(s, "a number needs its C type before it, as in 'int 1'");
  const char *word = tn_scan_word(s, "a tensor, or a C type and a value");
  argument.dtype = c_type_named(word);
  if (!argument.dtype && argument.by_address) tn_scan_fail(s, "expected a C type after '&'");
  if (strcmp(word, "NULL") == 0) return (tn_declared_argument){TN_U64, .formula = "0"};
  if (!argument.dtype) {
    argument.term = find_term(r, word);
    if (!argument.term) tn_scan_fail(s, "'%s' is neither a known C type nor declared above", word);
    if (argument.term->kind > TN_DECLARED_STRING_ATTRIBUTE)
      tn_scan_fail(s, "a number needs its C type before it, as in '%s %s'",
                   argument.term->kind == TN_DECLARED_FLOAT_ATTRIBUTE ? "float" : "int", word);
  } else if (tn_dtype_is(argument.dtype, TN_FLOAT)) {
    read_float(r, &argument);
  } else {
    argument.formula = read_formula(r);
  }
  return argument;
}

static const char *read_function_name(reader *r) {
  tn_scanner *s = &r->scanner;
  const char *name = tn_scan_word(s, "a C function's name");
  if (!is_identifier(name)) tn_scan_fail(s, "'%s' cannot be a name", name);
  return name;
}

static void read_returned(reader *r, const char *name) {
  const tn_declared_term *output = need_term(r, name);
  if (output->kind != TN_DECLARED_OUTPUT || output->axes.count || output->start ||
      !tn_dtype_is(output->dtype, TN_ORDERED))
    tn_scan_fail(&r->scanner,
                 "a returned value needs an output of rank 0 and of a type that C has");
  r->declaration->returning = TN_RETURNS_RESULT;
  r->declaration->returned = output;
}

static void check_outputs_are_written(const reader *r) {
  const tn_declaration *d = r->declaration;
  if (!r->output_count) tn_scan_fail(&r->scanner, "no output is declared above");
  for (int k = 0; k < d->terms.count; k++) {
    const tn_declared_term *term = d->terms.items[k];
    bool is_written = term == d->returned;
    for (int a = 0; a < d->arguments.count; a++) is_written |= d->arguments.items[a].term == term;
    if (term->kind == TN_DECLARED_OUTPUT && !is_written)
      tn_scan_fail(&r->scanner, "the output '%s' is neither an argument nor returned", term->name);
  }
}

static void read_call(reader *r) {
  tn_scanner *s = &r->scanner;
  tn_declaration *d = r->declaration;
  d->function = read_function_name(r);
  const char *start = s->token;
  if (tn_scan_accept(s, "=")) {
    s->token = start;
    read_returned(r, d->function);
    d->function = read_function_name(r);
  }
  tn_scan_expect(s, "(");
  while (tn_scan_next_item(s, d->arguments.count, ")")) {
    if (d->arguments.count == TN_MAX_C_ARGUMENTS)
      tn_scan_fail(s, "a function may take %d arguments at most", TN_MAX_C_ARGUMENTS);
    TN_PUSH(r->arena, d->arguments, read_argument(r));
  }
  if (!d->returned && tn_scan_accept(s, "==")) {
    if (tn_scan_integer(s) != 0) tn_scan_fail(s, "a status must be compared with 0");
    d->returning = TN_RETURNS_STATUS;
  }
  s->token = start;
  check_outputs_are_written(r);
}

// ---- The file

static void read_heading(reader *r) {
  tn_scanner *s = &r->scanner;
  tn_scan_expect(s, "operator");
  for (; r->counted < s->token; r->counted++) r->line += *r->counted == '\n';
  tn_declaration *d = r->declaration = TN_NEW(r->arena, tn_declaration);
  *d = (tn_declaration){.place = tn_arena_format(r->arena, "%s:%d", r->path, r->line),
                        .terms_by_name = {.arena = r->arena}};
  r->attributes = (tn_text){.arena = r->arena};
  r->output_count = 0;

  if (!tn_scan_on_same_line(s)) tn_scan_fail(s, "expected DOMAIN.NAME after 'operator'");
  const char *name = *s->at == '"' ? tn_scan_string(s) : tn_scan_word(s, "DOMAIN.NAME");
  const char *dot = strrchr(name, '.');
  d->row.name = dot ? dot + 1 : name;
  d->row.domain = dot ? tn_arena_format(r->arena, "%.*s", (int)(dot - name), name) : NULL;
  if (!*d->row.name) tn_scan_fail(s, "expected DOMAIN.NAME");
  if (*s->at == '-' || *s->at == ':')
    tn_scan_fail(s, "expected DOMAIN.NAME, in double quotes if it holds a '%c'", *s->at);
}

static void read_declaration(reader *r) {
  tn_scanner *s = &r->scanner;
  read_heading(r);
  while (!tn_scan_accept(s, "call")) {
    if (tn_scan_accept(s, "input")) {
      read_input(r);
    } else if (tn_scan_accept(s, "attribute")) {
      read_attribute(r);
    } else if (tn_scan_accept(s, "output")) {
      read_output(r);
    } else if (tn_scan_accept(s, "require")) {
      read_requirement(r);
    } else {
      tn_scan_fail(s, "expected 'input', 'attribute', 'output', 'require' or 'call'");
    }
  }
  read_call(r);
  r->declaration->row.attributes = tn_text_string(&r->attributes);
  TN_PUSH(r->arena, *r->declarations, r->declaration);
}

static void read_file(void *argument) {
  reader *r = argument;
  tn_scan_refuse_nul(&r->scanner);
  do {
    if (tn_scan_peek(&r->scanner) == '#') tn_scan_fail(&r->scanner, "a comment starts with ';'");
    read_declaration(r);
  } while (tn_scan_peek(&r->scanner));
}

void tn_read_declarations(tn_arena *arena, const char *path, tn_declarations *declarations) {
  tn_text text = tn_read_file(arena, path);
  reader r = {tn_scanner_open(tn_graph_create(arena), tn_text_string(&text), text.size), arena,
              path, declarations, .line = 1};
  r.scanner.find_symbol = find_symbol;
  r.scanner.demand = demand;
  r.counted = r.scanner.source;
  tn_diag *diag = tn_arena_diag(arena);
  tn_status status = tn_try(diag, read_file, &r);
  if (status == TN_NO_MEMORY) tn_reraise(diag);
  if (status != TN_OK)
    tn_raise(diag, TN_INVALID, "%s: %s: %s", path, tn_scan_place(&r.scanner, r.scanner.token),
             diag->message);
}
