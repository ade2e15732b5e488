// codegen/bytecode/sizes.c: how much memory a run needs, told before it runs.
//
// Each place that reserves a block has noted its size. A block needs the most of its sizes: as a
// formula of the inputs' extents, for tenon_plan(), and as a number where every symbol is bounded.
#include "codegen/bytecode/emitter.h"

// ---- Noting sizes

static const tn_dim *open_symbol(const tn_dim *dim, tn_map *visited);

static const tn_dim *open_in_sum(const tn_dim *sum, tn_map *visited) {
  const tn_dim *open = NULL;
  for (int k = 0; k < sum->count && !open; k++)
    if (sum->coefficients[k] > 0 || tn_dim_range(sum->args[k]).low < 0)
      open = open_symbol(sum->args[k], visited);
  return open;
}

// The range of a narrow type, or of what a tensor may hold, is no bound that anybody meant.
static const tn_dim *find_open_symbol(const tn_dim *dim, tn_map *visited) {
  switch (dim->kind) {
    case TN_DIM_SYMBOL: return tn_dim_range(dim).high >= INT32_MAX ? dim : NULL;
    case TN_DIM_EQ:
    case TN_DIM_LE: return NULL;
    case TN_DIM_DIV: return open_symbol(dim->args[0], visited);
    case TN_DIM_MOD: return open_symbol(dim->args[1], visited);
    case TN_DIM_MIN:
      return open_symbol(dim->args[0], visited) ? open_symbol(dim->args[1], visited) : NULL;
    case TN_DIM_SUM: return open_in_sum(dim, visited);
    default: break;
  }
  const tn_dim *open = NULL;
  for (int k = 0; k < dim->count && !open; k++) open = open_symbol(dim->args[k], visited);
  return open;
}

// A symbol that leaves `dim` without an upper bound, or NULL.
static const tn_dim *open_symbol(const tn_dim *dim, tn_map *visited) {
  const void *known = tn_map_get(visited, &dim->id, sizeof dim->id);
  if (known) return known == visited ? NULL : known;
  const tn_dim *open = find_open_symbol(dim, visited);
  *tn_map_place(visited, &dim->id, sizeof dim->id) = open ? (void *)open : visited;
  return open;
}

void tn_note_size(tn_emitter *e, uint32_t block, const tn_dim *bytes) {
  if (tn_dim_is(bytes, 0) && block == TN_SCRATCH) return;
  bytes = tn_dim_at_limits(bytes);
  tn_size_note note = {block, bytes, tn_dim_range(bytes).high, .origin = e->origin};
  note.open = open_symbol(bytes, &(tn_map){.arena = e->arena});
  TN_PUSH(e->arena, e->sizes, note);
}

static bool is_bounded(const tn_size_note *note) {
  return !note->open && note->most < TN_MAX_EXTENT;
}

// ---- Blocks that trade places need the same size

// By block, with the scratch last: the first block of its kind.
static uint32_t *find_leaders(const tn_emitter *e) {
  uint32_t count = e->program->frame.block_count;
  uint32_t *leaders = TN_NEW_ARRAY(e->arena, uint32_t, count + 1);
  for (uint32_t block = 0; block <= count; block++) leaders[block] = block;
  for (int k = 0; k < e->swapped.count; k += 2) {
    uint32_t a = e->swapped.items[k], b = e->swapped.items[k + 1];
    while (leaders[a] != a) a = leaders[a];
    while (leaders[b] != b) b = leaders[b];
    leaders[a > b ? a : b] = a > b ? b : a;
  }
  for (uint32_t block = 0; block <= count; block++) leaders[block] = leaders[leaders[block]];
  return leaders;
}

static uint32_t leader_of(const tn_emitter *e, const uint32_t *leaders, const tn_size_note *note) {
  return leaders[note->block == TN_SCRATCH ? e->program->frame.block_count : note->block];
}

// ---- A fixed workspace

static _Noreturn void refuse_unbounded(tn_emitter *e, const tn_size_note *note) {
  const char *who = note->origin ? tn_origin_string(e->graph, note->origin) : "an output";
  const char *why =
      note->open ? tn_arena_format(
                       e->arena, "its size follows '%s', which the data decides and nothing bounds",
                       note->open->name)
                 : "it may need over a terabyte";
  tn_raise(e->graph->diag, TN_UNSUPPORTED,
           "%s: %s, so the workspace cannot be fixed; leave one dimension without a range for a "
           "workspace that grows",
           who, why);
}

static bool inputs_are_bounded(const tn_region *main) {
  for (int k = 0; k < main->binds.count; k++)
    if (main->binds.items[k]->declared.high >= TN_MAX_EXTENT) return false;
  return true;
}

void tn_emit_carving(tn_emitter *e) {
  tn_program *program = e->program;
  if (!inputs_are_bounded(e->graph->main)) return;
  const uint32_t *leaders = find_leaders(e);
  uint32_t count = program->frame.block_count;
  int64_t *most = TN_NEW_ARRAY(e->arena, int64_t, count + 1);
  for (int k = 0; k < e->sizes.count; k++) {
    const tn_size_note *note = &e->sizes.items[k];
    if (!is_bounded(note)) {
      if (e->graph->ranges_fix_memory && e->graph->main->binds.count) refuse_unbounded(e, note);
      return;
    }
    int64_t bytes = (note->most + TN_ALIGNMENT - 1) / TN_ALIGNMENT * TN_ALIGNMENT;
    uint32_t leader = leader_of(e, leaders, note);
    if (bytes > most[leader]) most[leader] = bytes;
  }

  program->frame.carve_entry = (uint32_t)program->bytecode.count;
  program->frame.scratch_bytes = most[count];
  for (uint32_t block = 0; block < count; block++) {
    TN_ASSEMBLE(program, CARVE, block, tn_program_constant(program, most[leaders[block]]));
    if (!tn_is_output_block(e, block)) program->frame.workspace_bytes += most[leaders[block]];
  }
  tn_assemble(program, TN_VM_RETURN, NULL, 0);
}

// ---- At given shapes

static void emit_figures(tn_program *program, int64_t blocks, int64_t scratch) {
  TN_ASSEMBLE(program, PLAN, tn_program_constant(program, blocks),
              tn_program_constant(program, scratch));
}

// No plan can evaluate these formulas, but `tenon inspect` shows them.
static void add_up_open_sizes(void *emitter) {
  tn_emitter *e = emitter;
  const uint32_t *leaders = find_leaders(e);
  uint32_t count = e->program->frame.block_count;
  const tn_dim **most = TN_NEW_ARRAY(e->arena, const tn_dim *, count + 1);
  tn_map seen = {.arena = e->arena};
  for (int k = 0; k < e->sizes.count; k++) {
    const tn_size_note *note = &e->sizes.items[k];
    uint32_t key[] = {leader_of(e, leaders, note), (uint32_t)note->bytes->id};
    void **place = tn_map_place(&seen, key, sizeof key);
    if (*place || tn_is_output_block(e, note->block)) continue;
    *place = e;
    most[key[0]] = most[key[0]] ? tn_dim_max(most[key[0]], note->bytes) : note->bytes;
  }
  const tn_dim *scratch = most[count] ? most[count] : tn_dim_constant(e->graph->dims, 0);
  const tn_dim *total = scratch;
  for (uint32_t block = 0; block < count; block++)
    if (most[leaders[block]]) total = tn_dim_add(total, most[leaders[block]]);
  e->program->open_workspace = total;
  e->program->open_scratch = scratch;
}

void tn_emit_workspace_plan(tn_emitter *e) {
  tn_program *program = e->program;
  if (program->frame.carve_entry) {
    emit_figures(program, program->frame.workspace_bytes, program->frame.scratch_bytes);
    return;
  }
  const uint32_t *leaders = find_leaders(e);
  uint32_t count = program->frame.block_count;
  tn_register zero = tn_program_constant(program, 0);
  tn_register *most = TN_NEW_ARRAY(e->arena, tn_register, count + 1);
  for (uint32_t block = 0; block <= count; block++) most[block] = zero;
  for (int k = 0; k < e->sizes.count; k++) {
    const tn_size_note *note = &e->sizes.items[k];
    if (tn_is_output_block(e, note->block)) continue;
    bool has_formula = tn_is_bound(e, note->bytes);
    if (!has_formula && !is_bounded(note)) {
      emit_figures(program, -1, -1);
      // A formula that overflows is left out.
      if (tn_try(e->graph->diag, add_up_open_sizes, e) == TN_NO_MEMORY) tn_reraise(e->graph->diag);
      e->graph->diag->status = TN_OK;
      return;
    }
    tn_register bytes =
        has_formula ? tn_emit_dim(e, note->bytes) : tn_program_constant(program, note->most);
    tn_register *largest = &most[leader_of(e, leaders, note)];
    *largest = tn_assemble_binary(program, TN_VM_MAX, *largest, bytes);
  }
  tn_register total = zero;
  for (uint32_t block = 0; block < count; block++)
    total = tn_assemble_binary(program, TN_VM_ADD, total, most[leaders[block]]);
  TN_ASSEMBLE(program, PLAN, total, most[count]);
}
