// The padding of a batch is not computed, wherever it cannot reach a result:
//
//   ids [batch, tokens] ─gather─▶ [1, real tokens] ─ dense layers, attention by runs ─scatter─▶
//   whole
//
// rows.h finds the tokens that each value is needed for. Each such value is then recomputed for
// those alone, and a scatter of that takes its place. Nearly all the scatters fall unused, because
// their readers are packed as well. So whatever this pass does not understand still gets its
// operands whole.
#include "passes/demand/packer.h"
#include "passes/rewrite.h"

// ---- Which sets to pack

static bool pays(tn_planner *planner, const tn_row_set *set) {
  tn_candidate candidates[] = {{.name = "padding=skipped"}, {.name = "padding=computed"}};
  for (tn_scenario s = 0; s < TN_SCENARIOS; s++) {
    double work = set->macs[s] / tn_fmas_per_cycle(&planner->machine);
    candidates[0].cycles[s] = (tn_cycles){.arithmetic = work * tn_percent(TN_LIKELY_REAL_TOKENS),
                                          .overhead = TN_ROW_PACKING_CYCLES};
    candidates[1].cycles[s] = (tn_cycles){.arithmetic = work};
  }
  return tn_choose(planner, set->last_product, candidates, TN_COUNT_OF(candidates)).items[0] == 0;
}

static const char *mask_input_of(const tn_row_set *set) {
  for (int k = 0; k < set->marks.count; k++) {
    const tn_mark *mark = &set->marks.items[k];
    if (mark->softmax) return tn_input_name(mark->softmax->source);
  }
  const tn_mark *mark = set->marks.items;
  while (mark->kind != TN_MARK_FACTOR) mark++;
  return tn_input_name(tn_first_source(
      tn_node_input(mark->node, mark->node->op == TN_OP_SELECT ? 0 : 1 - mark->input)));
}

// Picks alone are for the pass on unused rows.
static bool has_mask(const tn_row_set *set) {
  for (int k = 0; k < set->marks.count; k++)
    if (set->marks.items[k].kind != TN_MARK_PICK) return true;
  return false;
}

static bool choose_sets(tn_packer *p, const tn_region *region) {
  tn_planner *planner = p->context->planner;
  bool has_any = false;
  for (int k = 0; k < p->needs.sets.count; k++) {
    tn_row_set *set = p->needs.sets.items[k];
    set->is_packed = set->last_product && has_mask(set) && pays(planner, set) &&
                     tn_may_rewrite(p->context, "pack-rows");
    if (!set->is_packed) continue;
    has_any = true;
    tn_note_saving(region,
                   (tn_saving){TN_PACKED_ROWS, mask_input_of(set),
                               .share = set->macs[TN_USUAL] / tn_likely_macs(planner, region)});
  }
  return has_any;
}

// ---- The start of the region

static void build_packings(tn_packer *p, tn_builder *b, const tn_node *node) {
  const tn_reader *reader = tn_map_get(&p->needs.readers, &node->id, sizeof node->id);
  const tn_need *need = tn_need_of(&p->needs, tn_node_result(node));
  for (int k = 0; k < need->count + (reader != NULL); k++) {
    tn_rows rows = k < need->count ? need->rows[k] : reader->rows;
    const tn_row_set *set = tn_set_of(rows);
    if (!set->is_packed) continue;
    b->origin = set->marks.items[0].node->origin;
    tn_build_packing(&p->needs, b, rows);
  }
}

// The masks come first, then what binds the numbers of real tokens. So one stage of the workspace
// holds all the rest.
static void start_with_packings(tn_packer *p, tn_builder *b) {
  tn_region *region = b->region;
  tn_node_list old = region->nodes;
  region->nodes = (tn_node_list){0};
  for (int is_pinned = 1; is_pinned >= 0; is_pinned--) {
    for (int n = 0; n < old.count; n++) {
      tn_node *node = old.items[n];
      if ((node->results.count && tn_need_of(&p->needs, tn_node_result(node))->is_pinned) ==
          is_pinned)
        TN_PUSH(b->graph->arena, region->nodes, node);
    }
    for (int n = 0; n < old.count && is_pinned; n++)
      if (tn_node_kind(old.items[n]) < TN_KERNEL) build_packings(p, b, old.items[n]);
  }
}

// ---- Nodes

static tn_value *provide(tn_selector *s, tn_value *value, const tn_cut *cut) {
  const tn_packed *packed = tn_packed_of(s->state, value);
  bool fits =
      packed &&
      tn_packing_of(packed->rows)->selection.picks[1].count == s->selection.picks[1].count &&
      tn_same_subaxis(packed->rows.batch, cut->along[0]) &&
      tn_same_subaxis(packed->rows.tokens, cut->along[1]);
  return fits ? packed->part : NULL;
}

static tn_value *stand_in(tn_packer *p, tn_builder *b, const tn_node *node, tn_packed packed) {
  tn_cut cut = tn_cut_of_rows(tn_node_result(node), packed.rows);
  tn_value *whole = tn_spread_part(b, &tn_packing_of(packed.rows)->selection, &cut, packed.part);
  *tn_map_place(&p->packed, &whole->id, sizeof whole->id) =
      tn_arena_copy(p->needs.arena, &packed, sizeof packed);
  *tn_need_of(&p->needs, whole) = *tn_need_of(&p->needs, tn_node_result(node));
  return whole;
}

// A row that is not computed holds anything, and neither 0 * NaN nor NaN - inf is harmless.
static void clean_input(tn_packer *p, tn_builder *b, const tn_reader *reader) {
  tn_value **x = &reader->node->inputs.items[reader->input];
  if (!tn_packing_of(reader->rows) || !tn_need_of(&p->needs, *x)->count ||
      reader->node->op == TN_OP_SELECT || (reader->harmless == 0 && tn_packed_of(p, *x)))
    return;
  // Both readers of a softmax's scores must get the same value.
  void **place = tn_map_place(&p->uncleaned,
                              (int[]){(*x)->id, reader->harmless == 0, reader->rows.tokens.axis,
                                      tn_packing_of(reader->rows)->is_live->id},
                              4 * sizeof(int));
  if (!*place) {
    tn_value *clean = *place = tn_select(b, tn_live_rows_in(b, &(*x)->type, reader->rows), *x,
                                         tn_scalar_like(b, *x, reader->harmless));
    *tn_map_place(&p->uncleaned, &clean->id, sizeof clean->id) = *x;
  }
  *x = *place;
}

static tn_value *pack(void *state, tn_builder *b, tn_node *node) {
  tn_packer *p = state;
  tn_value *result = tn_node_result(node);
  const tn_need *need = tn_need_of(&p->needs, result);
  for (int k = 0; k < need->count; k++)  // It is no longer the model's value.
    if (tn_packing_of(need->rows[k])) result->name = result->channels_last_name = NULL;
  const tn_reader *reader = tn_map_get(&p->needs.readers, &node->id, sizeof node->id);
  if (reader) clean_input(p, b, reader);

  tn_packed packed = {0};
  if (need->is_packable && tn_packing_of(need->rows[0])) {
    tn_selector s = {b, tn_packing_of(need->rows[0])->selection, provide, p,
                     .parts.arena = p->needs.arena};
    tn_cut cut = tn_cut_of_rows(result, need->rows[0]);
    packed = (tn_packed){need->rows[0], tn_recompute_part(&s, node, &cut), node};
  } else if (node->op == TN_OP_MATMUL) {
    packed.part = tn_attend_by_runs(p, b, node, &packed.rows);
    // The runs may now compute a later view of it first, which check could not replay from it.
    if (packed.part) result->name = NULL;
  }
  return packed.part && packed.rows.set ? stand_in(p, b, node, packed) : packed.part;
}

void tn_pass_padding(tn_pass_context *context, tn_region *region) {
  if (region->binds.count && region->binds.items[0]->limit) return;
  tn_arena *scratch = tn_arena_child(region->graph->arena);
  tn_region_prune(region);
  tn_builder b = tn_builder_open(region);
  tn_packer p = {context,
                 tn_find_row_needs(scratch, &b, context->planner),
                 {.arena = scratch},
                 {.arena = scratch}};
  bool has_sets = choose_sets(&p, region);
  if (has_sets) start_with_packings(&p, &b);
  tn_dims_forget(region->graph->dims, b.facts_mark);
  if (has_sets) {
    tn_sweep_region(region, pack, &p);
    tn_pass_simplify(context, region);
  }
  tn_arena_destroy(scratch);
}
