// Accesses whose lanes are not neighbours, but near enough to be moved as whole vectors and put in
// order within registers: steps of 2 or -1, repeated elements, an image's colours, a resize's taps.
#include "codegen/emit/shuffles.h"

// A run is a stretch of memory within which the lanes' places are constants.
enum { MOST_LANES = 128, MOST_RUNS = 4, MOST_PIECES = 8, TABLE_REGISTERS = 4 };

typedef struct pick {
  int source;
  int lane;
} pick;

// Lane k of the result is what picks[k] names.
static tn_ref assemble(tn_loop_builder *b, const tn_ref *sources, int count, const pick *picks,
                       int lanes) {
  int places[MOST_LANES], own[MOST_LANES];  // Of each lane: in `merged`, and in the source.
  tn_ref merged = 0;
  for (int k = 0; k < lanes; k++) places[k] = TN_ANY_LANE;
  for (int s = 0; s < count; s++) {
    tn_ref source = sources[s];
    bool is_used = false, resizes = tn_loop_lanes(b, source) != lanes;
    for (int k = 0; k < lanes; k++) {
      own[k] = picks[k].source == s ? picks[k].lane : TN_ANY_LANE;
      is_used |= picks[k].source == s;
    }
    if (!is_used) continue;
    if (resizes) source = tn_loop_shuffle(b, source, source, own, lanes);
    for (int k = 0; k < lanes; k++)
      if (own[k] != TN_ANY_LANE) places[k] = (resizes ? k : own[k]) + (merged ? lanes : 0);
    if (!merged) {
      merged = source;
      continue;
    }
    merged = tn_loop_shuffle(b, merged, source, places, lanes);
    for (int k = 0; k < lanes; k++)
      if (places[k] != TN_ANY_LANE) places[k] = k;
  }
  return tn_loop_shuffle(b, merged, merged, places, lanes);
}

static int registers_of(const tn_lowering *l, tn_dtype dtype, int lanes) {
  int bytes = l->options->target->machine.vector_bytes;
  return ((lanes * tn_dtype_size(dtype)) + bytes - 1) / bytes;
}

// ---- Places that are known when compiling

// Neighbouring elements that one load takes.
typedef struct piece {
  int run;
  int64_t start;
  int width;
} piece;

typedef struct pattern {
  int lanes;
  const tn_dim *runs[MOST_RUNS];  // The position of the first lane in each.
  int run_of[MOST_LANES];
  int64_t offsets[MOST_LANES];  // From there.
  piece pieces[MOST_PIECES];
  int piece_count;
  pick picks[MOST_LANES];
} pattern;

static bool find_runs(tn_lowering *l, const tn_dim *position, pattern *p) {
  const tn_dim *stride = tn_dim_stride(position, l->lanes.lane);
  if (stride &&
      (!tn_dim_is_constant(stride) || stride->value < -MOST_PIECES || stride->value > MOST_PIECES))
    return false;
  p->runs[0] = tn_lower_first_lane(l, position);
  for (int k = 1; k < p->lanes && stride; k++) p->offsets[k] = k * stride->value;
  for (int k = 1; k < p->lanes && !stride; k++) {
    const tn_dim *place = tn_lower_at_lane(l, position, k);
    for (int run = 0;; run++) {
      if (run == MOST_RUNS) return false;
      if (!p->runs[run]) p->runs[run] = place;
      const tn_dim *offset = tn_dim_sub(place, p->runs[run]);
      if (!tn_dim_is_constant(offset) || offset->value < INT32_MIN || offset->value > INT32_MAX)
        continue;
      p->run_of[k] = run;
      p->offsets[k] = offset->value;
      break;
    }
  }
  return true;
}

// Takes the lowest elements of the run that no piece has yet. A piece never reaches past the
// elements that are wanted, unless a mask guards it.
static piece next_piece(const pattern *p, int run, bool is_masked) {
  int64_t lowest = 0, highest = 0, start = INT64_MAX;
  for (int k = 0; k < p->lanes; k++) {
    if (p->run_of[k] != run) continue;
    if (p->offsets[k] < lowest) lowest = p->offsets[k];
    if (p->offsets[k] > highest) highest = p->offsets[k];
    if (p->picks[k].source < 0 && p->offsets[k] < start) start = p->offsets[k];
  }
  int width = p->lanes;
  while (width > highest - lowest + 1) width /= 2;
  if (is_masked) return (piece){run, start, width > 1 ? width : 2};
  return (piece){run, start + width - 1 > highest ? highest - width + 1 : start, width};
}

static bool cut_into_pieces(pattern *p, bool is_masked) {
  for (int k = 0; k < p->lanes; k++) p->picks[k].source = -1;
  for (int first = 0; first < p->lanes; first++) {
    while (p->picks[first].source < 0) {
      if (p->piece_count == MOST_PIECES) return false;
      piece next = p->pieces[p->piece_count] = next_piece(p, p->run_of[first], is_masked);
      for (int k = 0; k < p->lanes; k++)
        if (p->picks[k].source < 0 && p->run_of[k] == next.run &&
            p->offsets[k] < next.start + next.width)
          p->picks[k] = (pick){p->piece_count, (int)(p->offsets[k] - next.start)};
      p->piece_count++;
    }
  }
  return true;
}

// An element of the piece is read if any lane that takes it is active.
static tn_ref mask_of_piece(tn_lowering *l, const pattern *p, int number) {
  tn_loop_builder *b = l->b;
  int width = p->pieces[number].width, takers[MOST_LANES];
  tn_ref none = tn_loop_splat(b, tn_loop_bits(b, TN_BOOL, false), p->lanes);
  tn_ref mask = tn_loop_bits(b, TN_BOOL, false);
  for (bool is_done[MOST_LANES] = {0};;) {
    bool is_taken = false;
    for (int k = 0; k < width; k++) takers[k] = p->lanes;
    for (int k = 0; k < p->lanes; k++) {
      if (is_done[k] || p->picks[k].source != number || takers[p->picks[k].lane] != p->lanes)
        continue;
      takers[p->picks[k].lane] = k;
      is_taken = is_done[k] = true;
    }
    if (!is_taken) return mask;
    mask =
        tn_loop_binary(b, TN_LOOP_OR, mask, tn_loop_shuffle(b, l->lanes.mask, none, takers, width));
  }
}

tn_ref tn_load_shuffled(tn_lowering *l, tn_dtype dtype, tn_ref pointer, const tn_dim *position) {
  bool is_masked = l->lanes.mask != 0;
  unsigned masks = tn_dtype_size(dtype) < 4 ? TN_MASKS_BYTES : TN_MASKS_WORDS;
  pattern p = {.lanes = l->lanes.count};
  if (p.lanes > MOST_LANES || (is_masked && !(l->options->target->machine.instructions & masks)) ||
      !find_runs(l, position, &p) || !cut_into_pieces(&p, is_masked))
    return 0;
  int loads = 0;
  for (int k = 0; k < p.piece_count; k++) loads += registers_of(l, dtype, p.pieces[k].width);
  // A load and a shuffle are as much work as two lanes that are loaded singly, or one gathered.
  if (loads * (is_masked ? 1 : 2) > p.lanes) return 0;

  tn_ref sources[MOST_PIECES];
  for (int k = 0; k < p.piece_count; k++) {
    piece at = p.pieces[k];
    tn_ref address =
        tn_loop_offset(l->b, pointer, tn_lower_dim(l, p.runs[at.run]), tn_dtype_size(dtype));
    address = tn_loop_offset(l->b, address, tn_loop_int(l->b, at.start), tn_dtype_size(dtype));
    if (l->only_prefetches) tn_loop_prefetch_near(l->b, address);
    sources[k] =
        tn_loop_load(l->b, dtype, at.width, address, is_masked ? mask_of_piece(l, &p, k) : 0);
  }
  l->hurdles.steps += loads;
  return assemble(l->b, sources, p.piece_count, p.picks, p.lanes);
}

bool tn_store_interleaved(tn_lowering *l, tn_ref address, const tn_ref *elements, int count) {
  tn_loop_builder *b = l->b;
  int lanes = l->lanes.count, takers[MOST_LANES];
  if (lanes > MOST_LANES || count > MOST_PIECES) return false;
  tn_dtype dtype = tn_loop_dtype(b, elements[0]);
  tn_ref sources[MOST_PIECES];
  for (int k = 0; k < count; k++) sources[k] = tn_loop_splat(b, elements[k], lanes);
  for (int first = 0; first < count * lanes; first += lanes) {
    pick picks[MOST_LANES];
    for (int k = 0; k < lanes; k++) {
      takers[k] = (first + k) / count;
      picks[k] = (pick){(first + k) % count, takers[k]};
    }
    tn_ref mask = l->lanes.mask;
    tn_loop_store(b, tn_loop_offset(b, address, tn_loop_int(b, first), tn_dtype_size(dtype)),
                  assemble(b, sources, count, picks, lanes),
                  mask ? tn_loop_shuffle(b, mask, mask, takers, lanes) : 0);
  }
  l->hurdles.steps += count * (count - 1) * registers_of(l, dtype, lanes);
  return true;
}

// ---- Places that are data

const tn_dim *tn_gathered_index(const tn_lowering *l, const tn_dim *position) {
  bool is_sum = position->kind == TN_DIM_SUM;
  for (int k = 0; k < (is_sum ? position->count : 1); k++) {
    const tn_dim *index = is_sum ? position->args[k] : position;
    if (index->kind != TN_DIM_INDEX || !tn_lower_is_irregular(l, index)) continue;
    const tn_dim *rest = tn_dim_sub(position, index);
    return tn_lower_is_irregular(l, rest) || tn_dim_contains(rest, l->lanes.lane) ? NULL : index;
  }
  return NULL;
}

// Of a table at `address`, which has `count` elements if that is fewer than its registers hold.
static tn_ref look_up(tn_lowering *l, tn_ref address, tn_ref count, tn_ref places) {
  tn_loop_builder *b = l->b;
  int lanes = l->lanes.count;
  tn_ref found = 0;
  for (int first = 0; first < TABLE_REGISTERS * lanes; first += lanes) {
    tn_ref start = tn_loop_bits(b, TN_I32, first);
    tn_ref own = tn_loop_binary(b, TN_LOOP_ADD, tn_loop_ramp(b, TN_I32, lanes), start);
    tn_ref table =
        tn_loop_load(b, TN_F32, lanes, tn_loop_offset(b, address, tn_loop_int(b, first), 4),
                     tn_loop_binary(b, TN_LOOP_LT, own, count));
    tn_ref elements = tn_loop_lookup(b, table, places);
    found = found ? tn_loop_select(b, tn_loop_binary(b, TN_LOOP_LE, start, places), elements, found)
                  : elements;
  }
  return found;
}

tn_ref tn_gather_nearby(tn_lowering *l, tn_dtype dtype, tn_ref pointer, const tn_dim *position) {
  tn_loop_builder *b = l->b;
  const tn_machine *machine = &l->options->target->machine;
  int lanes = l->lanes.count;
  bool can_look_up = machine->instructions & TN_PERMUTES_WORDS && tn_dtype_size(dtype) == 4 &&
                     lanes * 4 == machine->vector_bytes && !l->lanes.mask && !l->only_prefetches;
  const tn_dim *index = can_look_up ? tn_gathered_index(l, position) : NULL;
  if (!index) return 0;

  // The table starts at the first lane's element, and stays within the gathered axis.
  const tn_dim *extent = index->args[0];
  const tn_dim *count = tn_dim_min(extent, tn_number(l, (int64_t)TABLE_REGISTERS * lanes));
  tn_ref places = tn_lower_dim(l, index);
  tn_ref row = tn_loop_offset(b, pointer, tn_lower_dim(l, tn_dim_sub(position, index)), 4);
  tn_ref start = tn_loop_binary(b, TN_LOOP_MIN, tn_loop_lane(b, places, 0),
                                tn_lower_dim(l, tn_dim_sub(extent, count)));
  tn_ref within = tn_loop_binary(b, TN_LOOP_SUB, places, start);
  tn_ref is_far =
      tn_loop_binary(b, TN_LOOP_LE, tn_loop_bits(b, TN_U64, (int64_t)TABLE_REGISTERS * lanes),
                     tn_loop_bitcast(b, within, TN_U64));
  tn_ref result = tn_loop_variable(b, tn_loop_splat(b, tn_loop_bits(b, dtype, 0), lanes));
  tn_lower_if(l, tn_loop_any(b, is_far));
  tn_loop_set(b, result, tn_loop_gather(b, dtype, row, places, 0));
  tn_lower_else(l);
  tn_ref found = look_up(l, tn_loop_offset(b, row, start, 4),
                         tn_loop_convert(b, tn_lower_dim(l, count), TN_I32),
                         tn_loop_convert(b, within, TN_I32));
  tn_loop_set(b, result, tn_loop_bitcast(b, found, dtype));
  tn_lower_end(l);
  return tn_loop_get(b, result);
}
