// Delta debugging over a model's nodes, then over its symbols' sizes and its inputs' digits. A node
// that goes leaves its value behind as an input, so those that stay see what they saw before.
#include <math.h>
#include <string.h>

#include "base/system/file.h"
#include "base/values/element.h"
#include "check/cases/test_folder.h"
#include "check/diagnose/diagnose.h"
#include "check/diagnose/subgraph.h"

typedef struct reducer {
  tn_examination *e;
  tn_recorded_model whole;
  const char *path;  // Of each candidate in turn.
  bool *kept;
  int count;  // Of the whole's nodes,
  int left;   // and of those kept.
} reducer;

// ---- Nodes

static bool fails_with(const reducer *r, const bool *kept) {
  tn_arena *arena = tn_arena_child(r->e->scratch);
  tn_subgraph subgraph = tn_extract_subgraph(arena, &r->whole, kept, NULL, r->path);
  bool fails = tn_is_still_wrong(r->e, &subgraph);
  tn_arena_destroy(arena);
  return fails;
}

// Tries to do without each run of `size` kept nodes, from the last. Returns whether any went.
static bool drop_runs(reducer *r, int size) {
  bool *trial = TN_NEW_ARRAY(r->e->scratch, bool, r->count);
  int before = r->left;
  for (int end = r->count; end > 0;) {
    memcpy(trial, r->kept, (size_t)r->count);
    int dropped = 0;
    for (; end > 0 && dropped < size; end--) {
      dropped += trial[end - 1];
      trial[end - 1] = false;
    }
    tn_show_progress(r->e, "reducing", 1 - (log(r->left) / log(r->count + 1)));
    if (!dropped || dropped == r->left || !fails_with(r, trial)) continue;
    memcpy(r->kept, trial, (size_t)r->count);
    r->left -= dropped;
  }
  return r->left < before;
}

// ---- Inputs

static tn_tensor crop(tn_arena *arena, const tn_tensor *x, int axis, int64_t extent) {
  tn_tensor cropped = *x;
  cropped.shape[axis] = extent;
  char *to = cropped.data = tn_arena_alloc(arena, 1, tn_bytes_of(&cropped));
  size_t line = (size_t)tn_dtype_size(x->dtype);
  for (int inner = axis + 1; inner < x->rank; inner++) line *= (size_t)x->shape[inner];
  size_t kept = line * (size_t)extent, stride = line * (size_t)x->shape[axis];
  for (size_t from = 0; from < tn_bytes_of(x); from += stride, to += kept)
    memcpy(to, (const char *)x->data + from, kept);
  return cropped;
}

static bool try_inputs(const reducer *r, tn_subgraph *subgraph, const tn_tensor *inputs) {
  tn_subgraph trial = *subgraph;
  trial.problem.inputs = inputs;
  bool fails = tn_is_still_wrong(r->e, &trial);
  if (fails) *subgraph = trial;
  return fails;
}

static tn_tensor *copy_inputs(const reducer *r, const tn_problem *problem) {
  return tn_arena_copy(r->e->scratch, problem->inputs,
                       (size_t)problem->graph->inputs.count * sizeof(tn_tensor));
}

// `symbol` may be NULL, for all at once: those that stand for formulas may have to shrink together.
static void shrink_symbol(const reducer *r, tn_subgraph *subgraph, const tn_dim *symbol) {
  const tn_value_list *parameters = &subgraph->problem.graph->main->parameters;
  for (int64_t extent = 1;; extent += 1 + (extent / 4)) {
    tn_tensor *inputs = copy_inputs(r, &subgraph->problem);
    bool shrinks = false;
    for (int k = 0; k < parameters->count; k++) {
      for (int axis = 0; axis < inputs[k].rank; axis++) {
        const tn_dim *dim = parameters->items[k]->type.dims[axis];
        if (subgraph->problem.graph->inputs.items[k].role || inputs[k].shape[axis] <= extent ||
            (symbol ? dim != symbol : tn_dim_is_constant(dim)))
          continue;
        inputs[k] = crop(r->e->scratch, &inputs[k], axis, extent);
        shrinks = true;
      }
    }
    if (!shrinks || try_inputs(r, subgraph, inputs)) return;
  }
}

static void round_input(const reducer *r, tn_subgraph *subgraph, int k) {
  tn_tensor *inputs = copy_inputs(r, &subgraph->problem);
  tn_tensor *x = &inputs[k];
  if (!tn_dtype_is(x->dtype, TN_FLOAT)) return;
  x->data = tn_arena_copy(r->e->scratch, x->data, tn_bytes_of(x));
  for (int64_t i = 0; i < tn_tensor_count(x); i++)
    tn_element_set_double(x->dtype, x->data, i,
                          round(4 * tn_element_as_double(x->dtype, x->data, i)) / 4);
  try_inputs(r, subgraph, inputs);
}

void tn_reduce_inputs(tn_examination *e, tn_subgraph *subgraph) {
  const reducer r = {.e = e};
  const tn_region *region = subgraph->problem.graph->main;
  shrink_symbol(&r, subgraph, NULL);
  for (int k = 0; k < region->binds.count; k++) shrink_symbol(&r, subgraph, region->binds.items[k]);
  for (int k = 0; k < region->parameters.count; k++) round_input(&r, subgraph, k);
}

void tn_reduce_mismatch(tn_examination *e) {
  reducer r = {e, tn_record_model(e, e->options->model, &e->options->import, e->report.blame.row),
               .path = tn_temporary_path(
                   e, tn_is_text_ir(e->options->model) ? "candidate.tir" : "candidate.onnx")};
  r.count = r.left = r.whole.draft.graph.nodes.count;
  r.kept = memset(TN_NEW_ARRAY(e->scratch, bool, r.count), true, (size_t)r.count);
  for (int size = (r.left + 1) / 2; size > 0;) {
    bool shrank = drop_runs(&r, size);
    if (size > 1 || !shrank) size = size < r.left ? size / 2 : r.left / 2;
  }
  tn_subgraph smallest = tn_extract_subgraph(e->scratch, &r.whole, r.kept, NULL, r.path);
  if (!tn_is_still_wrong(e, &smallest)) {
    tn_add_note(e, "nothing is reduced: the fault does not come back once the model is rewritten");
    return;
  }
  tn_reduce_inputs(e, &smallest);
  e->reduced = tn_arena_copy(e->scratch, &smallest, sizeof smallest);
  const char *folder = e->options->reduce_to;
  tn_write_test_folder(e->scratch, folder, r.whole.text ? NULL : &smallest.draft,
                       &smallest.problem);
  if (r.whole.text) {
    tn_text text = tn_read_file(e->scratch, r.path);
    tn_write_file(tn_arena_format(e->scratch, "%s/model.tir", folder), &text);
  }

  tn_text operators = {.arena = e->arena};
  for (int n = 0; n < r.left; n++)
    tn_text_printf(&operators, "%s%s", n ? " " : "", smallest.draft.graph.nodes.items[n].op_type);
  e->report.reduced_nodes = r.left;
  e->report.reduced_operators = tn_text_string(&operators);
}
