// codegen/artifact/object_header.c: the header that gives an object's model a typed function.
//
// A model's names may hold anything. They reach the header in two ways only: escaped, inside a
// comment's line, or boiled down to letters and digits behind a prefix such as "in_", which keeps
// them clear of keywords, macros and the header's own names.
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "codegen/artifact/object.h"
#include "ir/graph/kv_cache.h"

enum { LONGEST_STEM = 48 };

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"

typedef struct dimension {
  const tn_dim *dim;
  const char *stem;
} dimension;

typedef struct port {
  int index;  // As the runtime counts.
  const char *name;
  const tn_type *type;  // NULL unless it is a plain tensor.
  const char *stem;     // NULL unless it is a parameter.
} port;

typedef TN_LIST(port) ports;

typedef struct writer {
  tn_arena *arena;
  tn_text text;
  const char *name;
  TN_LIST(dimension) dimensions;
  ports inputs;
  ports outputs;
} writer;

#define PUT(w, ...) tn_text_printf(&(w)->text, __VA_ARGS__)

// ---- Names

void tn_check_object_name(const char *name, tn_diag *diag) {
  if (!strspn(name, LETTERS) || name[strspn(name, LETTERS DIGITS "_")])
    tn_raise(diag, TN_INVALID, "--name takes a letter, then letters, digits or _, not '%s'", name);
  if (strcasecmp(name, "tenon") == 0 || strncasecmp(name, "tenon_", strlen("tenon_")) == 0)
    tn_raise(diag, TN_INVALID, "--name '%s' would clash with the runtime's own names", name);
}

// Not toupper() and tolower(), which follow the locale.
static const char *recase(tn_arena *arena, const char *word, char from, char to) {
  char *copy = tn_arena_format(arena, "%s", word);
  for (char *c = copy; *c; c++)
    if (*c >= from && *c <= from + ('z' - 'a')) *c = (char)(*c - from + to);
  return copy;
}

static const char *upper(const writer *w, const char *word) {
  return recase(w->arena, word, 'a', 'A');
}

// The name's runs of letters and digits, and a number where that is `taken` already.
static const char *make_stem(tn_map *taken, const char *name) {
  tn_text words = {.arena = taken->arena};
  for (name += strcspn(name, LETTERS DIGITS); *name; name += strcspn(name, LETTERS DIGITS)) {
    size_t length = strspn(name, LETTERS DIGITS);
    if (words.size + length > LONGEST_STEM) break;
    tn_text_printf(&words, "%s%.*s", words.size ? "_" : "", (int)length, name);
    name += length;
  }
  const char *base = words.size ? recase(taken->arena, words.bytes, 'A', 'a') : "value";
  const char *stem = base;
  for (int number = 2; tn_map_find(taken, stem); number++)
    stem = tn_arena_format(taken->arena, "%s_%d", base, number);
  tn_map_set(taken, stem, stem);
  return stem;
}

// Printable ASCII with no trigraph. It must not end a line, which a last backslash would continue.
static void put_escaped(writer *w, const char *string) {
  for (const unsigned char *c = (const unsigned char *)string; *c; c++) {
    bool is_plain = *c >= ' ' && *c <= '~' && *c != '?';
    PUT(w, is_plain ? "%c" : "\\x%02x", *c);
  }
}

// ---- The signature

static const dimension *find_dimension(const writer *w, const tn_dim *dim) {
  for (int k = 0; k < w->dimensions.count; k++)
    if (w->dimensions.items[k].dim == dim) return &w->dimensions.items[k];
  return NULL;
}

static bool is_paired(const tn_graph *graph, const tn_port *parts, int k) {
  for (int n = 0; parts == graph->inputs.items && n < graph->outputs.count; n++)
    if (graph->outputs.items[n].cache && graph->outputs.items[n].cache->input == k) return true;
  return parts[k].cache != NULL;
}

static ports read_ports(writer *w, const tn_port *parts, const tn_value_list *values,
                        bool takes_strings) {
  ports list = {0};
  tn_map taken = {.arena = w->arena};
  for (int k = 0; k < values->count; k++) {
    if (k && tn_role_continues(parts[k - 1].role)) continue;
    port p = {.index = list.count, .name = parts[k].name};
    if (parts[k].role == TN_ROLE_TENSOR) p.type = &values->items[k]->type;
    if (p.type && !parts[k].fallback && !is_paired(values->items[k]->region->graph, parts, k) &&
        (takes_strings || p.type->dtype != TN_STRING))
      p.stem = make_stem(&taken, p.name);
    TN_PUSH(w->arena, list, p);
  }
  return list;
}

static void read_dimensions(writer *w) {
  tn_map taken = {.arena = w->arena};
  for (int k = 0; k < w->inputs.count; k++) {
    const port *input = &w->inputs.items[k];
    for (int axis = 0; input->stem && axis < input->type->rank; axis++) {
      const tn_dim *dim = input->type->dims[axis];
      if (tn_dim_is_constant(dim) || find_dimension(w, dim)) continue;
      TN_PUSH(w->arena, w->dimensions, (dimension){dim, make_stem(&taken, tn_dim_name(dim))});
    }
  }
}

// Whether the parameters spell out each extent, so that a buffer needs no size of its own.
static bool is_spelled_out(const writer *w, const tn_type *type) {
  for (int axis = 0; axis < type->rank; axis++)
    if (!tn_dim_is_constant(type->dims[axis]) && !find_dimension(w, type->dims[axis])) return false;
  return true;
}

static const char *c_type(const writer *w, tn_dtype dtype) {
  switch (dtype) {
    case TN_F32: return "float";
    case TN_F64: return "double";
    case TN_BOOL: return "bool";
    case TN_STRING: return "tenon_string";
    default:
      return tn_arena_format(w->arena, "%sint%d_t", tn_dtype_is(dtype, TN_ANY_SIGNED) ? "" : "u",
                             8 * tn_dtype_size(dtype));
  }
}

// tenon.h has no names for the 8-bit floats and what is narrower.
static const char *c_dtype(const writer *w, tn_dtype dtype) {
  if (dtype > TN_BF16) return tn_arena_format(w->arena, "%d", dtype);
  return tn_arena_format(w->arena, "TENON_%s", upper(w, tn_dtype_long_name(dtype)));
}

// A constant or a parameter as C, and any other as a formula for a comment.
static const char *extent_text(const writer *w, const tn_dim *dim) {
  const dimension *known = find_dimension(w, dim);
  return known ? tn_arena_format(w->arena, "dim_%s", known->stem) : tn_dim_string(dim);
}

static void put_extents(writer *w, const tn_type *type) {
  for (int axis = 0; axis < type->rank; axis++) {
    PUT(w, "%s", axis ? ", " : "");
    put_escaped(w, extent_text(w, type->dims[axis]));
  }
}

// ---- The parts of the header

static void put_limits(writer *w, const tn_artifact *artifact) {
  const char *prefix = upper(w, w->name);
  size_t start = w->text.size;
  for (int k = 0; k < w->dimensions.count; k++) {
    const dimension *d = &w->dimensions.items[k];
    if (d->dim->kind == TN_DIM_SYMBOL && d->dim->declared.high < TN_MAX_EXTENT)
      PUT(w, "#define %s_MAX_%s %" PRId64 "\n", prefix, upper(w, d->stem), d->dim->declared.high);
  }
  if (w->text.size > start) PUT(w, "\n");

  int64_t blocks = 0, scratch = 0;
  for (int v = 0; v < artifact->variant_count; v++) {
    tn_frame_record frame = tn_program_demands(artifact->variants[v].program);
    if (!frame.carve_entry) return;
    if (frame.workspace_bytes > blocks) blocks = frame.workspace_bytes;
    if (frame.scratch_bytes > scratch) scratch = frame.scratch_bytes;
  }
  // An array cannot be empty.
  if (!blocks) blocks = TN_ALIGNMENT;
  PUT(w, "// Enough for any run on that many threads.\n");
  PUT(w, "#define %s_WORKSPACE_BYTES(threads) (%" PRId64 "UL + (%" PRId64 "UL * (threads)))\n\n",
      prefix, blocks, scratch);
}

static void put_open(writer *w) {
  const char *name = w->name;
  PUT(w, "extern const unsigned char %s_artifact[];\n", name);
  PUT(w, "extern const uint64_t %s_artifact_size;\n\n", name);
  PUT(w,
      "// `allocator` may be NULL. Close the model with tenon_model_close().\n"
      "static inline tenon_status %s_open(\n"
      "    const tenon_allocator *allocator, tenon_model **model, tenon_error *error) {\n"
      "  tenon_model_options options;\n"
      "  memset(&options, 0, sizeof options);\n"
      "  options.size = sizeof options;\n"
      "  options.flags = TENON_CODE_IS_EXECUTABLE;\n"
      "  options.allocator = allocator;\n"
      "  return tenon_model_open_memory(%s_artifact, %s_artifact_size, &options, model, error);\n"
      "}\n\n",
      name, name, name);
}

static void put_description(writer *w, const port *p, const char *prefix, const char *otherwise) {
  if (p->stem) {
    PUT(w, "//   %s_%s is \"", prefix, p->stem);
  } else {
    PUT(w, "//   %sput %d is \"", prefix, p->index);
  }
  put_escaped(w, p->name);
  PUT(w, "\"");
  if (p->type) {
    PUT(w, ": %s[", tn_dtype_long_name(p->type->dtype));
    put_extents(w, p->type);
    PUT(w, "]");
  }
  PUT(w, "%s\n", p->stem ? "" : otherwise);
}

static void put_comment(writer *w) {
  PUT(w,
      "// Runs the model once, on a context of the model that %s_open() gave. Tensors are dense.\n"
      "// A capacity counts elements, and a shape receives the extents unless it is NULL.\n"
      "// An output that is NULL stays in the context, for tenon_output().\n//\n",
      w->name);
  for (int k = 0; k < w->inputs.count; k++)
    put_description(w, &w->inputs.items[k], "in", "; to give it, bind it first");
  for (int k = 0; k < w->outputs.count; k++)
    put_description(w, &w->outputs.items[k], "out", "; tenon_output() has it afterwards");
}

static void put_parameters(writer *w) {
  for (int k = 0; k < w->dimensions.count; k++)
    PUT(w, "    int64_t dim_%s,\n", w->dimensions.items[k].stem);
  for (int k = 0; k < w->inputs.count; k++) {
    const port *p = &w->inputs.items[k];
    if (p->stem) PUT(w, "    const %s *in_%s,\n", c_type(w, p->type->dtype), p->stem);
  }
  for (int k = 0; k < w->outputs.count; k++) {
    const port *p = &w->outputs.items[k];
    if (!p->stem) continue;
    PUT(w, "    %s *out_%s,", c_type(w, p->type->dtype), p->stem);
    if (!is_spelled_out(w, p->type))
      PUT(w, " size_t capacity_%s, int64_t shape_%s[%d],", p->stem, p->stem, p->type->rank);
    PUT(w, "\n");
  }
}

static void put_input_binding(writer *w, const port *p) {
  const char *extents = "NULL";
  if (p->type->rank) {
    extents = tn_arena_format(w->arena, "extents%d", p->index);
    PUT(w, "  const int64_t %s[] = {", extents);
    put_extents(w, p->type);
    PUT(w, "};\n");
  }
  PUT(w, "  if (status == TENON_OK)\n");
  PUT(w, "    status = tenon_bind_index(context, %d, %s, %d, %s, NULL, in_%s, error);\n", p->index,
      c_dtype(w, p->type->dtype), p->type->rank, extents, p->stem);
}

static void put_output_binding(writer *w, const port *p) {
  PUT(w, "  if (status == TENON_OK)\n");
  PUT(w, "    status = tenon_bind_output(context, %d, out_%s, sizeof *out_%s", p->index, p->stem,
      p->stem);
  if (is_spelled_out(w, p->type)) {
    for (int axis = 0; axis < p->type->rank; axis++) {
      const tn_dim *dim = p->type->dims[axis];
      PUT(w, " * %s%s", tn_dim_is_constant(dim) ? "" : "(size_t)", extent_text(w, dim));
    }
  } else {
    PUT(w, " * capacity_%s", p->stem);
  }
  PUT(w, ", error);\n");
}

static void put_run(writer *w) {
  put_comment(w);
  PUT(w, "static inline tenon_status %s_run(\n    tenon_context *context,\n", w->name);
  put_parameters(w);
  PUT(w, "    tenon_error *error) {\n  tenon_status status = TENON_OK;\n");
  for (int k = 0; k < w->inputs.count; k++)
    if (w->inputs.items[k].stem) put_input_binding(w, &w->inputs.items[k]);
  for (int k = 0; k < w->outputs.count; k++)
    if (w->outputs.items[k].stem) put_output_binding(w, &w->outputs.items[k]);
  PUT(w, "  if (status == TENON_OK) status = tenon_run(context, error);\n");
  for (int k = 0; k < w->outputs.count; k++) {
    const port *p = &w->outputs.items[k];
    if (!p->stem || is_spelled_out(w, p->type)) continue;
    PUT(w, "  if (status == TENON_OK && shape_%s)\n", p->stem);
    PUT(w,
        "    memcpy(shape_%s, tenon_value_shape(tenon_output(context, %d)), "
        "%d * sizeof(int64_t));\n",
        p->stem, p->index, p->type->rank);
  }
  PUT(w, "  return status;\n}\n\n");
}

tn_text tn_object_header(const tn_graph *graph, const tn_artifact *artifact, const char *name) {
  tn_arena *arena = artifact->head.arena;
  writer w = {.arena = arena, .text.arena = arena, .name = name};
  w.inputs = read_ports(&w, graph->inputs.items, &graph->main->parameters, true);
  w.outputs = read_ports(&w, graph->outputs.items, &graph->main->results, false);
  read_dimensions(&w);

  PUT(&w, TN_HEADER_BANNER "#ifndef TENON_MODEL_%s_H\n#define TENON_MODEL_%s_H\n\n", name, name);
  PUT(&w, "#include <stdbool.h>\n#include <string.h>\n\n#include \"tenon.h\"\n\n");
  PUT(&w, "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n");
  put_limits(&w, artifact);
  put_open(&w);
  put_run(&w);
  PUT(&w, "#ifdef __cplusplus\n}\n#endif\n\n#endif\n");
  return w.text;
}
