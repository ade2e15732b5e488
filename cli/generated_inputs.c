#include "cli/generated_inputs.h"

#include <inttypes.h>
#include <string.h>

#include "base/map.h"
#include "base/random.h"
#include "base/text/suggest.h"
#include "base/values/element.h"

// ---- Sizes

// The extent that an input with a value gives to the symbol `name`, else -1.
static int64_t given_extent(const tn_session *session, const char *name, bool *declared) {
  for (int k = 0; k < session->inputs.count; k++) {
    const tenon_port *port = tenon_model_input(session->model, k);
    const tn_datum *value = session->inputs.items[k].value;
    for (int axis = 0; axis < tenon_port_rank(port); axis++) {
      const char *symbol = tenon_port_extent_name(port, axis);
      if (!symbol || strcmp(symbol, name) != 0) continue;
      *declared = true;
      if (value && axis < value->data.rank) return value->data.shape[axis];
    }
  }
  return -1;
}

static tn_candidates dimension_names(const tn_session *session) {
  tn_candidates names = {0};
  tn_map seen = {.arena = session->arena};
  for (int k = 0; k < session->inputs.count; k++) {
    const tenon_port *port = tenon_model_input(session->model, k);
    for (int axis = 0; axis < tenon_port_rank(port); axis++) {
      const char *symbol = tenon_port_extent_name(port, axis);
      if (!symbol || tn_map_find(&seen, symbol)) continue;
      tn_map_set(&seen, symbol, symbol);
      TN_PUSH(session->arena, names, symbol);
    }
  }
  return names;
}

static void check_dims(const tn_session *session, const tn_input_sizes *sizes) {
  tn_diag *diag = tn_arena_diag(session->arena);
  for (int k = 0; k < sizes->asked.count; k++) {
    tn_dim_bound dim = sizes->asked.items[k];
    bool declared = false;
    int64_t given = given_extent(session, dim.name, &declared);
    if (!declared)
      tn_raise(diag, TN_INVALID, "%s: %s: no dimension is called '%s'; %s", session->path,
               sizes->flag, dim.name,
               tn_offer(session->arena, dim.name, dimension_names(session), "only fixed sizes"));
    if (dim.range.low != dim.range.high)
      tn_raise(diag, TN_INVALID, "%s: timing needs one size for '%s', not a range", sizes->flag,
               dim.name);
    if (given >= 0 && given != dim.range.low)
      tn_raise(diag, TN_INVALID, "%s: '%s' is %" PRId64 " in the given inputs", sizes->flag,
               dim.name, given);
  }
}

static int64_t choose_extent(const tn_session *session, const tn_input_sizes *sizes,
                             const char *name) {
  for (int k = 0; k < sizes->asked.count; k++) {
    if (strcmp(sizes->asked.items[k].name, name) == 0) return sizes->asked.items[k].range.low;
  }
  int64_t given = given_extent(session, name, &(bool){false});
  for (int k = 0; k < sizes->usual.count && given < 0; k++)
    if (strcmp(sizes->usual.items[k].name, name) == 0) given = sizes->usual.items[k].size;
  return given >= 0 ? given : sizes->others;
}

// ---- Values

// "masked_positions" and its like are indices.
static bool names_a_mask(const char *name) {
  return strcasestr(name, "mask") && !strcasestr(name, "masked");
}

// A mask hides nothing. Other floats are uniform in [-1, 1), and the rest stays zero, the one
// number that is always a valid index.
static void fill(const tn_tensor *tensor, const char *name, uint64_t key) {
  bool is_mask = tensor->dtype != TN_STRING && names_a_mask(name);
  if (!is_mask && !tn_dtype_is(tensor->dtype, TN_ANY_FLOAT)) return;
  int64_t count = tn_tensor_count(tensor);
  for (int64_t i = 0; i < count; i++) {
    double value = is_mask ? 1 : 2 * tn_random_fraction(tn_random_mix(key, (uint64_t)i)) - 1;
    tn_element_set_double(tensor->dtype, tensor->data, i, value);
  }
}

static const tn_datum *generate_input(const tn_session *session, const tn_input_sizes *sizes,
                                      int k) {
  const tenon_port *port = tenon_model_input(session->model, k);
  if (tenon_port_kind(port) != TENON_TENSOR)
    tn_raise(tn_arena_diag(session->arena), TN_INVALID,
             "%s: input '%s' is not a tensor, so it cannot be generated; give it a value",
             session->path, tenon_port_name(port));
  tn_datum *datum = tn_arena_copy(session->arena, tn_port_type(port), sizeof *datum);
  tn_tensor *tensor = &datum->data;
  int64_t count = 1;
  for (int axis = 0; axis < tensor->rank; axis++) {
    const char *symbol = tenon_port_extent_name(port, axis);
    if (symbol) tensor->shape[axis] = choose_extent(session, sizes, symbol);
    if (__builtin_mul_overflow(count, tensor->shape[axis], &count))
      tn_raise(tn_arena_diag(session->arena), TN_INVALID, "input '%s' would be too large",
               tenon_port_name(port));
  }
  tensor->data =
      tn_arena_alloc(session->arena, (size_t)count, (size_t)tn_dtype_size(tensor->dtype));
  fill(tensor, tenon_port_name(port), (uint64_t)k);
  return datum;
}

void tn_complete_inputs(tn_session *session, const tn_input_sizes *sizes) {
  check_dims(session, sizes);
  for (int k = 0; k < session->inputs.count; k++) {
    tn_input *input = &session->inputs.items[k];
    if (!input->value && (tn_input_is_required(input) || tn_session_is_past(session, k)))
      input->value = generate_input(session, sizes, k);
  }
}
