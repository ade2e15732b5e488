// For packed products: which micro-kernels, tiles and cache blocks are legal, and what each costs.
// codegen/gemm/ has the loops.
#include <math.h>

#include "codegen/gemm/macrokernel.h"
#include "codegen/gemm/packing.h"
#include "codegen/gemm/paired.h"
#include "plan/convolution.h"

typedef struct products {
  tn_planning *p;
  int count;
  tn_contraction items[TN_MOST_SIBLINGS];
  int lanes;
  const tn_dim *widest;  // The most columns of any.
  double paired_share;   // Of the tiles, if the micro-kernel pairs.
} products;

// The vectors across a tile. With few columns, only half of it is ever computed.
static int vectors_of(const products *all, const tn_plan *plan) {
  int vectors = plan->nr / all->lanes;
  bool is_halved =
      vectors % 2 == 0 && plan->mr > TN_FEW_ROWS && tn_dim_range(all->widest).high <= plan->nr / 2;
  return is_halved ? vectors / 2 : vectors;
}

// As the micro-kernel reads it.
static int bytes_of_weight(const tn_contraction *c, const tn_microkernel *m) {
  return tn_dtype_size(m->pack_rhs && !m->lhs ? c->sum_dtype : c->panel_dtype);
}

// ---- Cost

// Of one step of k, for so many rows and vectors.
static double step_cycles(const products *all, const tn_plan *plan, double rows, double vectors) {
  const tn_microkernel *m = plan->microkernel;
  const tn_contraction *c = all->items;
  double instructions = m->lhs ? (double)tn_packed_step_bytes(m, c) / TN_LANE_BYTES : 1;
  double blocks = m->sums_blocks ? c->interleaved.terms / (double)c->interleaved.block : 0;
  double scaling = blocks * TN_FMA_LATENCY * rows * vectors / TN_FMA_PORTS;
  if (m->matrices) {  // A block's sums are stored, and then scaled.
    double bands = ceil(rows / TN_PANEL_WIDTH);
    double dots = instructions * fmax(bands * vectors, bands + vectors) / plan->kr;
    return (TN_AMX_CYCLES * (dots + (blocks * bands * vectors))) + scaling;
  }
  // Other ports take half of the unpacking.
  double unpacking = m->pack_rhs ? 0 : m->unpacking / 2.0;
  if (!m->pack_rhs && m->operands == TN_PLAIN_OPERANDS && c->panel_dtype != c->sum_dtype)
    unpacking =
        tn_percent(all->p->planner->machine.instructions & TN_SPARE_PORTS ? TN_SPARE_WIDENING_COST
                                                                          : TN_WIDENING_COST);
  double arithmetic = instructions * ((rows * (1 + m->summing)) + m->shifts_lhs + unpacking) *
                      vectors / TN_FMA_PORTS;
  if (m->pairs && rows == plan->mr && vectors * all->lanes == plan->nr) {
    // A pair saves a multiplication, and takes two additions.
    double change = all->p->planner->machine.instructions & TN_SPARE_PORTS ? -1 : 1;
    arithmetic *= 1 + (all->paired_share * change / TN_PAIR_DISTANCE);
  }
  arithmetic += scaling;
  double loads = instructions * ((rows / fmax(1, m->loads_share)) + vectors) / TN_LOAD_PORTS;
  // Sums that start anew with each block of weights overlap with the next block's.
  double latency = m->most_rows == 1 || m->sums_blocks ? 0 : instructions * TN_FMA_LATENCY;
  // The panels pass through L1 once for each tile, so a tall one fetches least.
  double fetches = vectors * all->lanes * bytes_of_weight(c, m) / TN_L2_BYTES_PER_CYCLE;
  return fmax(fmax(arithmetic, latency), loads) +
         ((loads + fetches) * tn_percent(TN_EXPOSED_LOADS));
}

// Of one step of k, down a whole column of tiles.
static double column_cycles(const products *all, const tn_plan *plan, double vectors) {
  tn_planner *planner = all->p->planner;
  const tn_dim *count = tn_contraction_rows(all->items);
  double rows = tn_likely_extent(planner, count), full = step_cycles(all, plan, plan->mr, vectors);
  double tail = step_cycles(all, plan, plan->tail_mr, vectors), rest = fmod(rows, plan->mr);
  if (tn_dim_is_constant(count))
    return (floor(rows / plan->mr) * full) + (rest ? step_cycles(all, plan, rest, vectors) : 0);
  if (rows <= plan->mr) return rows <= plan->tail_mr ? tail : full;
  // The last tile is as likely to hold any number of rows.
  double last = ((plan->tail_mr * tail) + ((plan->mr - plan->tail_mr) * full)) / plan->mr;
  return ((tn_likely_blocks(planner, count, plan->mr) - 1) * full) + last;
}

// What is small in a small run is the rows, since no plan is special to few columns.
static double blocks_across(const products *all, const tn_dim *columns, int width) {
  tn_planner *planner = all->p->planner;
  tn_scenario scenario = planner->scenario;
  if (scenario == TN_SMALL) planner->scenario = TN_USUAL;
  double blocks = tn_likely_blocks(planner, columns, width);
  planner->scenario = scenario;
  return blocks;
}

// The cycles of a step across all the columns, and how many tiles those are.
static double cycles_across(const products *all, const tn_plan *plan, double *tiles) {
  int vectors = vectors_of(all, plan);
  double cycles = 0, whole = column_cycles(all, plan, vectors);
  for (int k = 0; k < all->count; k++) {
    const tn_dim *columns = tn_column_count(&all->items[k]);
    double own = blocks_across(all, columns, plan->nr);
    int64_t rest = tn_dim_is_constant(columns) ? columns->value % plan->nr : 0;
    bool ends_in_half = rest && rest <= plan->nr / 2 && vectors * all->lanes == plan->nr &&
                        vectors % 2 == 0 && plan->mr > TN_FEW_ROWS;
    cycles +=
        ends_in_half ? ((own - 1) * whole) + column_cycles(all, plan, vectors / 2.0) : own * whole;
    *tiles += own;
  }
  return cycles;
}

// In the planner's scenario, for one outer index.
typedef struct extents {
  double rows, steps, column_tiles, row_blocks, depth_blocks, taps;
} extents;

// What comes from beyond L2: the panels for each block of rows, and the rows for each task.
static double far_bytes(const products *all, const tn_plan *plan, const extents *e) {
  tn_planner *planner = all->p->planner;
  const tn_contraction *c = all->items;
  double l2 = (double)tn_l2_bytes(planner);
  double tile_bytes = e->steps * plan->nr * tn_dtype_size(c->panel_dtype);
  double right = tile_bytes * e->column_tiles;
  if (right > (double)tn_block_size(planner, TN_RESIDENT_BYTES)) right *= e->row_blocks;
  // Where the panels at work and the next overflow it, each tile of rows fetches some of them
  // again.
  double at_work = e->steps * plan->nr * bytes_of_weight(c, plan->microkernel);
  double overflow = fmax(0, 1 - (l2 * e->depth_blocks / (at_work + tile_bytes)));
  right += overflow * tile_bytes * e->column_tiles * (ceil(e->rows / plan->mr) - e->row_blocks);

  double left = e->rows * tn_likely_extent(planner, c->depth) * tn_dtype_size(c->sum_dtype);
  double tasks = ceil(e->column_tiles * plan->nr / (plan->nc ? (double)plan->nc->value : plan->nr));
  if (plan->kc) left *= e->taps;
  return right + (left * (1 + ((tasks - 1) * fmax(0, fmin(1, (left / e->row_blocks / l2) - 1)))));
}

static double overhead_of(const products *all, const tn_plan *plan, const extents *e) {
  const tn_microkernel *m = plan->microkernel;
  const tn_contraction *c = all->items;
  double taps = e->taps;
  double vectors = vectors_of(all, plan), tiles = fmax(1, e->rows / plan->mr) * e->column_tiles;
  double runs = plan->kc || taps > 1 ? e->depth_blocks : ceil(e->steps / TN_RUN_STEPS);
  double cycles =
      (tiles * e->depth_blocks * (TN_TILE_CYCLES + ((plan->kc ? 1 : taps) * TN_LOOP_CYCLES))) +
      (e->rows * e->column_tiles * runs * vectors);
  if (c->bordered || (taps > 1 && !m->lhs))
    cycles += e->rows * e->column_tiles * taps * TN_TAP_CYCLES;
  for (int k = 0; k < all->count; k++)
    cycles += e->rows * TN_EPILOGUE_CYCLES *
              tn_likely_blocks(all->p->planner, tn_column_count(&all->items[k]),
                               tn_epilogue_lanes(&all->items[k], plan->nr));
  if (m->pack_rhs)
    cycles += e->row_blocks * e->column_tiles * e->steps * fmax(1, c->interleaved.terms) * vectors *
              m->unpacking / TN_FMA_PORTS;
  if (m->pairs) {
    double rows = e->rows, scalings = 1;
    if (tn_lists_rows(plan, c)) {  // Each task packs its own.
      rows *= tn_share_inside(all->p->planner, c->node, 1) *
              ceil(e->column_tiles * plan->nr / (double)plan->nc->value);
      scalings = taps;
    }
    cycles += (rows * ((e->steps / all->lanes * TN_PAIRING_CYCLES) +
                       (scalings * TN_PAIRED_ROW_CYCLES) + (taps * TN_LOOP_CYCLES))) +
              (tiles * e->depth_blocks * (TN_TILE_CYCLES + (plan->mr * vectors)));
  }
  if (c->packs_panels)
    cycles += e->row_blocks * e->column_tiles * e->steps * vectors * TN_PACKING_CYCLES;
  return cycles + (m->matrices ? (tiles * TN_AMX_TILE_CYCLES) + TN_AMX_START_CYCLES : 0);
}

static tn_cycles cost(tn_planning *p, const tn_plan *plan) {
  const products *all = p->notes;
  const tn_contraction *c = all->items;
  tn_planner *planner = p->planner;
  extents e = {tn_likely_extent(planner, tn_contraction_rows(c)),
               tn_likely_extent(planner, tn_contraction_steps(c)),
               0,
               1,
               1,
               tn_likely_count(planner, c->taps.dims, c->taps.rank)};
  if (plan->mc) e.row_blocks = ceil(e.rows / tn_likely_extent(planner, plan->mc));
  if (plan->kc) e.depth_blocks = e.taps * ceil(e.steps / e.taps / (double)plan->kc->value);
  double outer = tn_likely_count(planner, c->outer.dims, c->outer.rank);
  tn_cycles cycles = {.arithmetic = outer * e.steps * cycles_across(all, plan, &e.column_tiles)};
  if (tn_skips_taps(c) && (plan->kc || !plan->microkernel->pairs))
    cycles.arithmetic *= tn_share_inside(planner, c->node, plan->kc ? 1 : plan->mr);
  cycles.overhead = outer * overhead_of(all, plan, &e);
  int loss = tn_dim_is_constant(all->widest) ? TN_WIDE_TILE_LOSS : TN_WIDE_TILE_RISK;
  // Float64 fills as many vectors with half the panels, and a lone panel is slow to stream.
  if (!plan->microkernel->matrices && c->sum_dtype != TN_F64)
    cycles.overhead += cycles.arithmetic * vectors_of(all, plan) * tn_percent(loss);
  // A lone tile's prefetches are idle, and keep the loads that it waits for from starting early.
  if (plan->prefetches && e.rows <= plan->mr)
    cycles.overhead += outer * e.steps * e.column_tiles * plan->nr / TN_PANEL_WIDTH *
                       TN_STREAMS_PER_PANEL / TN_GEMM_UNROLL / TN_LOAD_PORTS;
  if (p->is_stage) return cycles;
  // Where nothing else can grow, a large input is a deep one, and its panels overflow any cache.
  if (!plan->kc && !tn_dim_is_constant(c->depth) && tn_dim_is_constant(all->widest))
    cycles.overhead += cycles.arithmetic * tn_percent(TN_DEEP_PRODUCT_RISK);
  cycles.memory =
      outer * far_bytes(all, plan, &e) / TN_L3_BYTES_PER_CYCLE * tn_percent(TN_EXPOSED_TRAFFIC);
  double across =
      plan->nc ? ceil(e.column_tiles * plan->nr / (double)plan->nc->value) : e.column_tiles;
  // A short last block keeps a thread busy for only part of the time.
  double down = plan->mc ? fmax(1, e.rows / tn_likely_extent(planner, plan->mc)) : 1;
  cycles.overhead += tn_total(cycles) * tn_imbalance(outer * down * across, tn_total(cycles));
  return cycles;
}

// ---- Cache blocks

static const tn_dim *in_tiles(const products *all, const tn_plan *plan, const tn_dim *tiles) {
  return tn_dim_scale(tn_dim_max(tiles, tn_planned_block(all->p, TN_LEAST_BLOCK_TILES)), plan->mr);
}

// Few columns make few tasks, unless the blocks of rows are this short.
static const tn_dim *tiles_for_threads(const products *all, const tn_plan *plan,
                                       const tn_dim *columns) {
  const tn_planning *p = all->p;
  const tn_dim *across =
      tn_dim_max(tn_dim_ceil_div(columns, tn_planned_number(p, plan->nr)), tn_planned_number(p, 1));
  const tn_dim *blocks = tn_dim_ceil_div(tn_planned_number(p, TN_WANTED_TASKS), across);
  return tn_dim_ceil_div(tn_contraction_rows(all->items), tn_dim_scale(blocks, plan->mr));
}

// For the whole depth at once. While all the panels stay in L2, blocks are small, so that the
// result is written nearly in order. Otherwise each block has to fetch the panels anew.
static const tn_dim *rows_in_block(const products *all, const tn_plan *plan) {
  const tn_planning *p = all->p;
  const tn_contraction *c = all->items;
  const tn_microkernel *m = plan->microkernel;
  const tn_dim *column_bytes = tn_dim_scale(tn_contraction_steps(c), tn_dtype_size(c->panel_dtype));
  const tn_dim *columns = tn_planned_number(p, 0);
  for (int k = 0; k < all->count; k++) columns = tn_dim_add(columns, all->items[k].columns);
  const tn_dim *bytes = tn_dim_mul(column_bytes, columns);
  const tn_dim *is_resident = tn_dim_le(bytes, tn_planned_block(p, TN_RESIDENT_BYTES));
  // Beside the rows lie the panel at work and the next.
  const tn_dim *beside = tn_dim_max(tn_dim_scale(column_bytes, (int64_t)2 * TN_PANEL_WIDTH),
                                    tn_planned_block(p, TN_SPARE_BYTES));
  const tn_dim *room = tn_dim_sub(tn_planned_number(p, tn_l2_bytes(p->planner)), beside);
  if (!c->packs_panels && !m->pack_rhs)
    room = tn_dim_select(is_resident, tn_planned_block(p, TN_L1_BYTES), room);
  const tn_dim *row_bytes =
      m->lhs ? tn_packed_row_bytes(m, c) : tn_dim_scale(c->depth, tn_dtype_size(c->sum_dtype));
  const tn_dim *tiles =
      tn_dim_div(room, tn_dim_max(tn_dim_scale(row_bytes, plan->mr), tn_planned_number(p, 1)));
  if (c->packs_panels) {
    const tn_dim *many = tn_planned_block(p, TN_PACKING_ROWS / plan->mr);
    tiles = tn_dim_select(is_resident, tn_dim_min(tiles, many), many);
  } else if (!m->pack_rhs && !p->is_stage) {
    const tn_dim *is_warm = tn_dim_le(bytes, tn_planned_block(p, TN_WARM_BYTES));
    tiles = tn_dim_select(tn_dim_lt(is_resident, is_warm),
                          tn_dim_min(tiles, tiles_for_threads(all, plan, columns)), tiles);
  }
  return in_tiles(all, plan, tiles);
}

// L2 then holds a block of the rows, their partial sums, and the panels at work and the next.
static void offer_depth_blocks(const products *all, tn_plan plan) {
  enum { MOST_COLUMNS = 4 * TN_MAX_TILE_PANELS * TN_PANEL_WIDTH };
  tn_planning *p = all->p;
  const tn_contraction *c = all->items;
  int64_t kc = TN_DEPTH_BLOCK_UNIT * tn_block_size(p->planner, TN_RUN_STEPS / TN_DEPTH_BLOCK_UNIT);
  if (plan.microkernel->operands != TN_PLAIN_OPERANDS || p->is_stage ||
      tn_type_static_count(&c->taps) < 1 || tn_dim_range(tn_contraction_steps(c)).high <= kc)
    return;
  // A block lies within one tap, and those of a tap are made equal.
  if (tn_type_static_count(&c->taps) > 1 && tn_dim_is_constant(c->depth)) {
    double depth = (double)c->depth->value;
    kc =
        (int64_t)ceil(depth / ceil(depth / (double)kc) / TN_DEPTH_BLOCK_UNIT) * TN_DEPTH_BLOCK_UNIT;
  }
  plan.kc = tn_planned_number(p, kc);
  int64_t room =
      tn_l2_bytes(p->planner) - (2 * kc * plan.nr * bytes_of_weight(c, plan.microkernel));
  plan.alternates = false;
  for (int64_t nc = plan.nr; nc <= (plan.microkernel->pairs ? MOST_COLUMNS : 4 * plan.nr);
       nc *= 2) {
    plan.nc = tn_planned_number(p, nc);
    plan.mc =
        in_tiles(all, &plan,
                 tn_planned_number(p, room / ((kc + nc) * plan.mr * tn_dtype_size(c->sum_dtype))));
    tn_offer_plan(p, plan);
  }
}

// Panels that were just computed are in the cache already; weights come from memory.
static bool reads_weights(const products *all) {
  const tn_contraction *c = all->items;
  if (all->p->is_stage || c->packs_panels) return false;
  return c->outer.rank == 0 || tn_type_static_count(&tn_node_input(c->node, 1)->type) >= 0;
}

// Whether they are int8 weights that stay in L1. Their steps are too quick to hide a prefetch.
static bool has_few_bytes(const products *all) {
  const tn_contraction *c = all->items;
  return tn_operands_of(c) == TN_INT8_OPERANDS &&
         tn_type_static_count(&tn_node_input(c->node, 1)->type) * all->count <=
             tn_block_size(all->p->planner, TN_L1_BYTES);
}

static void offer_blocks(const products *all, tn_plan plan, bool may_block_depth) {
  tn_planning *p = all->p;
  plan.prefetches = reads_weights(all) && plan.mr > TN_FEW_ROWS && !has_few_bytes(all);
  plan.alternates = p->options->is_in_loop && reads_weights(all);
  plan.few_tiles = (int)tn_block_size(p->planner, TN_FEW_WIDENING_TILES);
  plan.mc = rows_in_block(all, &plan);
  if (p->is_stage && !plan.microkernel->lhs &&
      tn_dim_holds(tn_dim_le(tn_contraction_rows(all->items), plan.mc)) == TN_YES)
    plan.mc = NULL;
  tn_offer_plan(p, plan);
  if (may_block_depth) offer_depth_blocks(all, plan);
}

// ---- Register tiles

// Beside the sums: one register for each vector of the panels, and two for broadcasts.
static bool fits_registers(const products *all, const tn_plan *plan) {
  const tn_microkernel *m = plan->microkernel;
  bool holds_both = m->sums_blocks && !m->spills_sums;
  int vectors = vectors_of(all, plan), rows = (plan->mr * (1 + holds_both)) + m->shifts_lhs;
  if (plan->mr < m->least_rows || (m->most_rows && plan->mr > m->most_rows) ||
      plan->nr / all->lanes > TN_MAX_TILE_VECTORS)
    return false;
  // The panels of block weights are short, so one row reads them in turn, as one long stream.
  if (plan->mr == 1 && m->operands == TN_BLOCK_OPERANDS) return plan->nr == TN_PANEL_WIDTH;
  // Those of blocks are also held before they are unpacked, beside a mask and the scales.
  int spare = holds_both && plan->mr > TN_FEW_ROWS + 1 ? vectors + 2 : 0;
  if (m->pairs) spare = vectors + 4;  // For a pair's second step, its two factors, and slack.
  return ((rows + 1) * vectors) + 2 + spare <= all->p->planner->machine.vector_registers ||
         (plan->mr == 1 && plan->nr == TN_PANEL_WIDTH);
}

// Whether tiles of few rows serve only runs that have so few. The usual sizes may have one row, and
// a tile for that would be slow for any other number.
static bool keeps_few_rows_apart(const products *all, tn_plan plan) {
  const tn_dim *rows = tn_contraction_rows(all->items);
  plan.mr = TN_FEW_ROWS + 1;
  plan.nr = TN_PANEL_WIDTH;
  tn_operands operands = plan.microkernel->operands;
  return !tn_dim_is_constant(rows) && tn_dim_range(rows).high > TN_MAX_TILE_ROWS &&
         (operands == TN_PLAIN_OPERANDS || operands == TN_BLOCK_OPERANDS) && reads_weights(all) &&
         fits_registers(all, &plan);
}

static void offer_vector_tiles(const products *all, tn_plan plan) {
  const tn_dim *rows = tn_contraction_rows(all->items);
  int64_t most_rows = tn_dim_range(rows).high;
  bool is_tallest = true;
  bool has_own_few = keeps_few_rows_apart(all, plan);
  for (plan.mr = TN_MAX_TILE_ROWS; plan.mr > (has_own_few ? TN_FEW_ROWS : 0); plan.mr--) {
    if ((plan.mr > most_rows && plan.mr > 1) || !fits_registers(all, &plan)) continue;
    // With fewer rows than this, the sums wait on each other and the tile is no quicker.
    int least = ((TN_FMA_PORTS * TN_FMA_LATENCY) - 1) / vectors_of(all, &plan) + 1;
    plan.tail_mr = plan.mr <= TN_FEW_ROWS ? 1 : least > plan.mr / 2 ? least : plan.mr / 2;
    if (plan.tail_mr > plan.mr) plan.tail_mr = plan.mr;
    offer_blocks(all, plan, is_tallest);
    is_tallest = false;
  }
  // Few rows leave registers for more panels. And the fewer instructions a line of weights takes,
  // the more lines are in flight.
  plan.mr = plan.microkernel->operands == TN_BLOCK_OPERANDS ? 1 : TN_FEW_ROWS;
  plan.tail_mr = 1;
  plan.when = tn_dim_le(rows, tn_planned_number(all->p, TN_FEW_ROWS));
  if (has_own_few && !fits_registers(all, &plan)) {
    plan.mr = 1;
    plan.when = tn_dim_le(rows, tn_planned_number(all->p, 1));
  }
  if (most_rows > TN_FEW_ROWS && (reads_weights(all) || all->items->packs_panels) &&
      fits_registers(all, &plan))
    offer_blocks(all, plan, false);
}

static void offer_tiles(const products *all, const tn_microkernel *m) {
  tn_plan plan = {.anchor = all->items->node, .microkernel = m};
  int most_panels = m->matrices ? 2 : TN_MAX_TILE_PANELS;
  for (plan.nr = most_panels * TN_PANEL_WIDTH; plan.nr > 0; plan.nr -= TN_PANEL_WIDTH) {
    if (plan.nr > TN_PANEL_WIDTH && plan.nr - TN_PANEL_WIDTH >= tn_dim_range(all->widest).high)
      continue;
    if (!m->matrices) {
      offer_vector_tiles(all, plan);
      continue;
    }
    plan.kr = m->matrices->steps_at_once(all->items);
    plan.tail_mr = TN_PANEL_WIDTH;
    for (plan.mr = 2 * TN_PANEL_WIDTH; plan.kr && plan.mr > 0; plan.mr -= TN_PANEL_WIDTH)
      offer_blocks(all, plan, false);
  }
}

// ---- Operands

static bool has_strides(const tn_contraction *c, const tn_value *operand) {
  for (int axis = 0; axis < operand->type.rank; axis++)
    if (!tn_stride_of(c->frame, operand, axis)) return false;
  return true;
}

// What is packed first may come from anywhere.
static bool can_read_operands(const tn_contraction *c) {
  const tn_node *product = c->node;
  const tn_value *left = tn_node_input(product, 0), *panels = tn_node_input(product, 1);
  if (product->attributes.interleaved) {
    for (int k = 1; k < product->inputs.count - !!c->interleaved.left_scales; k++)
      if (!tn_is_dense_from(c->frame, tn_node_input(product, k), 0)) return false;
    return product->op != TN_OP_CONV ||
           (has_strides(c, left) && tn_is_dense_from(c->frame, left, left->type.rank - 1));
  }
  // A convolution finds each pixel by itself.
  if (product->op == TN_OP_CONV ? !tn_stride_of(c->frame, left, left->type.rank - 1)
                                : !has_strides(c, left))
    return false;
  // The zeros that stand for the padding are dense, and need a size.
  if (c->bordered &&
      !(tn_dim_is_constant(c->depth) && tn_is_dense_from(c->frame, left, left->type.rank - 1)))
    return false;
  return c->packs_panels ||
         (tn_is_dense_from(c->frame, panels, tn_panel_axis(c) + 1) && tn_panel_stride(c));
}

static bool fits_all(const products *all, const tn_microkernel *m) {
  if (m->pack_rhs && !m->lhs && all->p->is_stage) return false;  // Its blocks are not the plan's.
  if (m->pairs && (all->p->is_stage || !all->p->options->may_pair)) return false;
  for (int k = 0; k < all->count; k++)
    if (m->fits && !m->fits(&all->items[k], all->lanes)) return false;
  return true;
}

static void offer(tn_planning *p) {
  products all = {.p = p, .widest = tn_planned_number(p, 0)};
  all.count = tn_describe_products(p->arena, p->frame, &p->box, all.items);
  if (!all.count || (all.count == 1 && !p->is_stage && !tn_may_optimize(p))) return;
  for (int k = 0; k < all.count; k++) {
    const tn_contraction *c = &all.items[k];
    const tn_type *result = &tn_node_result(c->node)->type;
    bool splits_columns = !tn_box_is_whole(&c->box, result, result->rank - 1);
    if (!can_read_operands(c) || (splits_columns && !p->aligns_columns)) return;
    all.widest = tn_dim_max(all.widest, c->columns);
  }
  const tn_machine *machine = &p->planner->machine;
  p->notes = &all;
  for (const tn_microkernel *m = tn_microkernels; m->name; m++) {
    all.lanes = m->matrices ? TN_PANEL_WIDTH : tn_tile_lanes(machine, all.items);
    if (m->operands != tn_operands_of(all.items) || m->needs & ~machine->instructions ||
        !fits_all(&all, m))
      continue;
    if (m->pairs) all.paired_share = tn_paired_share(all.items, all.count);
    offer_tiles(&all, m);
  }
  p->notes = NULL;
}

const tn_schedule tn_gemm_schedule = {"gemm", offer, cost, tn_emit_gemm, .walks_domain = true};
