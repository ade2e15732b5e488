#include "runtime/caches/layout.h"

#include <string.h>

#include "runtime/threads/pool.h"

enum {
  WIDTH = TN_KV_CACHE_PANEL,
  PIECE = 8 * WIDTH,  // The positions of one task, which stay in L1 while they are turned.
  BYTES_PER_CYCLE = 3,
};

static void add_axis(tn_cache_layout *l, int axis, int64_t extent) {
  l->strides[axis] = l->bytes;
  if (l->bytes < 0 || __builtin_mul_overflow(l->bytes, extent, &l->bytes)) l->bytes = -1;
}

tn_cache_layout tn_lay_out_cache(const tenon_model *model, const tn_kv_cache_record *record,
                                 const int64_t *shape, int64_t panels) {
  const tn_port_record *past = &model->inputs.items[record->input];
  int64_t size = tn_dtype_size(past->dtype);
  tn_cache_layout l = {(int)past->rank, record->axis, -1, -1, size, .bytes = size};
  memcpy(l.shape, shape, sizeof l.shape);
  if (__builtin_mul_overflow(panels, WIDTH, &l.shape[l.axis])) l.bytes = -1;
  if (l.bytes > 0 && record->depth_axis != record->column_axis) {
    l.depth_axis = (int)record->depth_axis;
    l.column_axis = (int)record->column_axis;
    l.bytes *= WIDTH;
    add_axis(&l, l.depth_axis, l.shape[l.depth_axis]);
    add_axis(&l, l.column_axis, tn_panels_for(l.shape[l.column_axis]));
  }
  for (int axis = l.rank - 1; axis >= 0; axis--)
    if (axis != l.depth_axis && axis != l.column_axis) add_axis(&l, axis, l.shape[axis]);
  return l;
}

static int64_t lesser(int64_t a, int64_t b) {
  return a < b ? a : b;
}

static void share(tenon_pool *pool, tn_kernel_function kernel, const void *work, int64_t tasks,
                  int64_t bytes) {
  static const atomic_bool never;
  tn_pool_run(pool, &(tn_job){kernel, work, tasks, bytes / BYTES_PER_CYCLE, .cancelled = &never});
}

// ---- Matrices

typedef struct matrix {
  char *data;
  int64_t row, column;  // Strides, in bytes.
} matrix;

// Inlined with each usual size, so that a piece is a load and a store and not a call.
static inline __attribute__((always_inline)) void copy_pieces(matrix to, matrix from, int64_t rows,
                                                              int64_t columns, size_t size) {
  for (int64_t i = 0; i < rows; i++)
    for (int64_t j = 0; j < columns; j++)
      memcpy(to.data + (i * to.row) + (j * to.column),
             from.data + (i * from.row) + (j * from.column), size);
}

static matrix turned(matrix m) {
  return (matrix){m.data, m.column, m.row};
}

static matrix from_element(matrix m, int64_t row, int64_t column) {
  return (matrix){m.data + (row * m.row) + (column * m.column), m.row, m.column};
}

// Of 4-byte elements, which are neighbours along the rows of `to` and the columns of `from`.
static void turn_words(matrix to, matrix from, int64_t rows, int64_t columns) {
  typedef uint32_t words __attribute__((vector_size(16), aligned(1), may_alias));
  enum { SIDE = 4 };
  int64_t whole_rows = rows / SIDE * SIDE, whole_columns = columns / SIDE * SIDE;
  for (int64_t i = 0; i < whole_rows; i += SIDE) {
    for (int64_t j = 0; j < whole_columns; j += SIDE) {
      words a = *(words *)from_element(from, i, j).data;
      words b = *(words *)from_element(from, i, j + 1).data;
      words c = *(words *)from_element(from, i, j + 2).data;
      words d = *(words *)from_element(from, i, j + 3).data;
      words low[] = {{a[0], b[0], a[1], b[1]}, {c[0], d[0], c[1], d[1]}};
      words high[] = {{a[2], b[2], a[3], b[3]}, {c[2], d[2], c[3], d[3]}};
      *(words *)from_element(to, i, j).data = (words){low[0][0], low[0][1], low[1][0], low[1][1]};
      *(words *)from_element(to, i + 1, j).data =
          (words){low[0][2], low[0][3], low[1][2], low[1][3]};
      *(words *)from_element(to, i + 2, j).data =
          (words){high[0][0], high[0][1], high[1][0], high[1][1]};
      *(words *)from_element(to, i + 3, j).data =
          (words){high[0][2], high[0][3], high[1][2], high[1][3]};
    }
  }
  copy_pieces(turned(from_element(to, 0, whole_columns)),
              turned(from_element(from, 0, whole_columns)), columns - whole_columns, whole_rows,
              sizeof(uint32_t));
  copy_pieces(from_element(to, whole_rows, 0), from_element(from, whole_rows, 0), rows - whole_rows,
              columns, sizeof(uint32_t));
}

static void copy_matrix(matrix to, matrix from, int64_t rows, int64_t columns, int64_t size) {
  if (size == sizeof(uint32_t) && to.column == size && from.row == size && from.column != size) {
    turn_words(to, from, rows, columns);
    return;
  }
  if (size == sizeof(uint32_t) && to.row == size && from.column == size && to.column != size) {
    turn_words(turned(to), turned(from), columns, rows);
    return;
  }
  if (to.column == size && from.column == size) {
    size *= columns;
    columns = 1;
  }
  switch (size) {
    case 2: copy_pieces(to, from, rows, columns, 2); break;
    case 4: copy_pieces(to, from, rows, columns, 4); break;
    case 2 * WIDTH: copy_pieces(to, from, rows, columns, (size_t)2 * WIDTH); break;
    case 4 * WIDTH: copy_pieces(to, from, rows, columns, (size_t)4 * WIDTH); break;
    default: copy_pieces(to, from, rows, columns, (size_t)size); break;
  }
}

// ---- Between a cache and a plain tensor. A task is a piece of one matrix.

typedef struct transfer {
  const tn_cache_layout *layout;
  char *stored, *plain;
  bool stores;
  tn_positions positions;
  int row_axis, column_axis;  // The first is -1 in a vector.
  int64_t plain_strides[TN_MAX_RANK];
  int64_t tasks[TN_MAX_RANK];  // Along each axis.
} transfer;

static bool is_of_matrix(const transfer *t, int axis) {
  return axis == t->row_axis || axis == t->column_axis;
}

// What one task takes of an axis.
static int64_t step_along(const transfer *t, int axis) {
  if (!is_of_matrix(t, axis)) return 1;
  return axis == t->layout->axis ? PIECE : t->layout->shape[axis];
}

static tn_positions all_along(const transfer *t, int axis) {
  return axis == t->layout->axis ? t->positions : (tn_positions){0, t->layout->shape[axis]};
}

static int64_t tasks_along(const transfer *t, int axis) {
  tn_positions all = all_along(t, axis);
  return all.end > all.first ? ((all.end - all.first - 1) / step_along(t, axis)) + 1 : 0;
}

static void transfer_piece(const transfer *t, int64_t task) {
  const tn_cache_layout *l = t->layout;
  matrix stored = {t->stored, .column = l->size};
  matrix plain = {t->plain, .column = t->plain_strides[t->column_axis]};
  tn_positions rows = {0, 1}, columns = {0};
  for (int axis = l->rank - 1; axis >= 0; task /= t->tasks[axis--]) {
    tn_positions own = all_along(t, axis);
    own.first += task % t->tasks[axis] * step_along(t, axis);
    own.end = lesser(own.end, own.first + step_along(t, axis));
    plain.data += own.first * t->plain_strides[axis];
    if (axis == t->column_axis) columns = own;
    if (axis != t->column_axis) stored.data += own.first * l->strides[axis];
    if (axis != t->row_axis) continue;
    rows = own;
    stored.row = l->strides[axis];
    plain.row = t->plain_strides[axis];
  }
  int64_t width = l->column_axis < 0 ? INT64_MAX : WIDTH;
  for (int64_t at = columns.first, count; at < columns.end; at += count) {
    count = lesser(columns.end - at, width - (at % width));
    matrix panel = stored;
    panel.data += (at / width * l->strides[t->column_axis]) + (at % width * l->size);
    copy_matrix(t->stores ? panel : plain, t->stores ? plain : panel, rows.end - rows.first, count,
                l->size);
    plain.data += count * plain.column;
  }
}

static int32_t transfer_pieces(const int64_t *work, int64_t first, int64_t end, void *scratch) {
  (void)scratch;
  for (int64_t task = first; task < end; task++) transfer_piece((const transfer *)work, task);
  return 0;
}

static void run_transfer(tenon_pool *pool, transfer t, int64_t room) {
  const tn_cache_layout *l = t.layout;
  t.row_axis = l->column_axis < 0 ? l->rank - 2 : l->depth_axis;
  t.column_axis = l->column_axis < 0 ? l->rank - 1 : l->column_axis;
  int64_t stride = l->size, bytes = l->size, tasks = 1;
  for (int axis = l->rank - 1; axis >= 0; axis--) {
    t.plain_strides[axis] = stride;
    stride *= axis == l->axis ? room : l->shape[axis];
    bytes *= all_along(&t, axis).end - all_along(&t, axis).first;
    t.tasks[axis] = tasks_along(&t, axis);
    tasks *= t.tasks[axis];
  }
  if (tasks) share(pool, transfer_pieces, &t, tasks, bytes);
}

void tn_store_positions(tenon_pool *pool, const tn_cache_layout *layout, char *stored,
                        tn_plain_tensor from, tn_positions positions) {
  run_transfer(pool, (transfer){layout, stored, from.data, true, .positions = positions},
               from.room);
}

void tn_load_positions(tenon_pool *pool, const tn_cache_layout *layout, const char *stored,
                       tn_plain_tensor to, tn_positions positions) {
  run_transfer(pool, (transfer){layout, (char *)stored, to.data, false, .positions = positions},
               to.room);
}

// ---- Within the layout. Memory is runs of positions, one for each index of the axes that are
// stored before theirs, and a task is one run.

typedef struct move {
  const tn_cache_layout *layout;
  const char *from;
  char *to;
  int64_t from_run, to_run;  // In bytes.
  tn_positions positions;
} move;

static int64_t run_bytes(const tn_cache_layout *l) {
  return l->strides[l->axis] * (l->shape[l->axis] / (l->axis == l->column_axis ? WIDTH : 1));
}

// Positions that are columns change their lanes. A panel moves as a whole, and then the last lanes
// of each of its rows come from the next panel.
static void move_columns(const move *m, const char *from, char *to) {
  const tn_cache_layout *l = m->layout;
  int64_t panel = l->strides[l->axis], lanes = m->positions.first % WIDTH;
  int64_t shift = lanes * l->size, row = l->strides[l->depth_axis];
  from += m->positions.first / WIDTH * panel;
  for (int64_t left = m->positions.end - m->positions.first; left > 0; left -= WIDTH) {
    memmove(to, from + shift, (size_t)(panel - shift));
    from += panel;
    if (lanes && left > WIDTH - lanes)
      copy_matrix((matrix){to + row - shift, row, l->size}, (matrix){(char *)from, row, l->size},
                  l->shape[l->depth_axis], lanes, l->size);
    to += panel;
  }
}

static int32_t move_runs(const int64_t *work, int64_t first, int64_t end, void *scratch) {
  (void)scratch;
  const move *m = (const move *)work;
  int64_t stride = m->layout->strides[m->layout->axis];
  for (int64_t run = first; run < end; run++) {
    const char *from = m->from + (run * m->from_run);
    char *to = m->to + (run * m->to_run);
    if (m->layout->axis == m->layout->column_axis) {
      move_columns(m, from, to);
    } else {
      memmove(to, from + (m->positions.first * stride),
              (size_t)((m->positions.end - m->positions.first) * stride));
    }
  }
  return 0;
}

void tn_move_positions(tenon_pool *pool, const tn_cache_layout *layout, const char *stored,
                       tn_positions positions, const tn_cache_layout *to_layout, char *to) {
  if (!layout->bytes) return;
  move m = {layout, stored, to, run_bytes(layout), run_bytes(to_layout), positions};
  share(pool, move_runs, &m, layout->bytes / m.from_run,
        layout->bytes / layout->shape[layout->axis] * (positions.end - positions.first));
}
