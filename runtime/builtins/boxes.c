// runtime/builtins/boxes.c: non-maximum suppression. Only the boxes that come up for a decision are
// sorted, or even read.
#include <math.h>
#include <string.h>

#include "runtime/builtins/ranking.h"

enum { BOXES, SCORES, LEAST_SCORE, OVERLAP, HAS_CENTERS };
enum { TRIPLE = 3, TAKEN_CYCLES = 100 };

static void read_box(const tn_builtin_call *call, int64_t number, float *box) {
  for (int axis = 0; axis < 2; axis++) {
    float first = (float)tn_real_at(&call->inputs[BOXES], (4 * number) + axis);
    float second = (float)tn_real_at(&call->inputs[BOXES], (4 * number) + 2 + axis);
    bool has_centers = *(const uint8_t *)call->inputs[HAS_CENTERS].data;
    bool is_flipped = second < first;
    box[TN_BOX_LOW + axis] = has_centers ? first - (second / 2) : is_flipped ? second : first;
    box[TN_BOX_HIGH + axis] = has_centers ? first + (second / 2) : is_flipped ? first : second;
  }
  box[TN_BOX_AREA] =
      (box[TN_BOX_HIGH] - box[TN_BOX_LOW]) * (box[TN_BOX_HIGH + 1] - box[TN_BOX_LOW + 1]);
}

// NaN is the greatest score, but is above no threshold.
static tn_ranking rank_scores(const tn_builtin_call *call, int64_t row) {
  const tn_tensor *scores = &call->inputs[SCORES], *least = &call->inputs[LEAST_SCORE];
  tn_ranking r = tn_rank(call, scores, row * scores->shape[2], scores->shape[2], true);
  if (least->shape[0] == 0) return r;
  tn_ranking threshold = tn_rank(call, least, 0, 1, true);
  r.floor = (tn_item){~(r.dtype == TN_F32 ? tn_float_key(NAN) : tn_double_key(NAN)), r.count};
  r.ceiling = (tn_item){tn_key_at(&threshold, 0), -1};
  return r;
}

// Fills the row's own part of the result, and ends it with -1 unless it is full.
static void select_row(const tn_builtin_call *call, int64_t row, tn_item *items) {
  int64_t classes = call->results->shape[1], most = call->results->shape[2], taken = 0;
  tn_loose_int *triples = (tn_loose_int *)call->results->data + (row * most * TRIPLE);
  float limit = (float)*(const tn_loose_real *)call->inputs[OVERLAP].data;
  tn_ranking r = rank_scores(call, row);
  tn_loose_float *planes = (tn_loose_float *)(items + (2 * r.count));
  int64_t image = row / classes, stride = (most + TN_MOST_LANES - 1) & -TN_MOST_LANES;
  for (int64_t total = most + (most / 2); taken < most && tn_has_batch(&r); total *= 4)
    for (int64_t k = 0, count = tn_next_batch(&r, total, items); k < count && taken < most; k++) {
      if (tn_is_set(call->cancelled)) return;
      float box[TN_BOX_PLANES];
      read_box(call, (image * r.count) + items[k].position, box);
      if (r.simd->overlaps(box, planes, stride, taken, limit)) continue;
      for (int plane = 0; plane < TN_BOX_PLANES; plane++)
        planes[(plane * stride) + taken] = box[plane];
      int64_t triple[TRIPLE] = {image, row - (image * classes), items[k].position};
      memcpy(triples + (taken++ * TRIPLE), triple, sizeof triple);
    }
  if (taken < most) triples[taken * TRIPLE] = -1;
}

static void select_rows(const void *state, int64_t first, int64_t end, void *scratch) {
  const tn_builtin_call *call = state;
  for (int64_t row = first; row < end && !tn_is_set(call->cancelled); row++)
    select_row(call, row, scratch);
}

static int64_t close_gaps(tn_loose_int *triples, int64_t rows, int64_t most) {
  int64_t total = 0;
  for (int64_t row = 0; row < rows; row++) {
    const tn_loose_int *own = triples + (row * most * TRIPLE);
    int64_t taken = 0;
    while (taken < most && own[taken * TRIPLE] >= 0) taken++;
    memmove(triples + (total * TRIPLE), own, (size_t)taken * TRIPLE * sizeof *own);
    total += taken;
  }
  return total;
}

tenon_status tn_builtin_select_boxes(const tn_builtin_call *call) {
  const tn_tensor *in = call->inputs, *results = call->results;
  int64_t batch = in[SCORES].shape[0], classes = in[SCORES].shape[1], count = in[SCORES].shape[2];
  int64_t most = results[0].shape[2];
  if (!tn_is_real(&in[SCORES], 3) || !tn_is_real(&in[BOXES], 3) ||
      !tn_tensor_is(&in[BOXES], in[BOXES].dtype, 3, (int64_t[]){batch, count, 4}) ||
      !tn_tensor_is(&in[LEAST_SCORE], in[SCORES].dtype, 1, in[LEAST_SCORE].shape) ||
      !tn_tensor_is(&in[OVERLAP], TN_F64, 0, NULL) ||
      !tn_tensor_is(&in[HAS_CENTERS], TN_BOOL, 0, NULL) ||
      !tn_tensor_is(&results[0], TN_I64, 4, (int64_t[]){batch, classes, most, TRIPLE}) ||
      !tn_tensor_is(&results[1], TN_I64, 0, NULL) ||
      !tn_tensor_is(&results[2], TN_I64, 1, results[2].shape) ||
      results[2].shape[0] < (TN_ITEM_SCRATCH * count) + (TN_BOX_SCRATCH * (most + TN_BOX_MARGIN)))
    return tn_misfit(call);

  // Where the result is empty, the product of its other extents may overflow.
  int64_t rows = most ? batch * classes : 0;
  TN_CHECK(tn_share(call, select_rows, call, rows,
                    ((double)count / 4) + ((double)most * TAKEN_CYCLES), &results[2]));
  TN_CHECK(tn_heed(call));
  *(tn_loose_int *)results[1].data = close_gaps(results[0].data, rows, most);
  return TENON_OK;
}
