// A *text* is one cache between runs. Its positions are counted from the text's beginning, so they
// keep their numbers while a window slides. It has a mirror that runs write to, and older ones for
// as long as callers hold views of them.
//
// One mutex guards the lists and the flags. All else of a text belongs to the run that has it busy.
#include "runtime/caches/lending.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "runtime/caches/mirror.h"
#include "runtime/context.h"

enum {
  LEAST_BYTES = 32 << 10,  // A smaller present is quicker to copy out and in.
  LEAST_ROOM = 256,
  LONGEST_PAUSE = 32,  // In runs; see is_worth_lending().
};

typedef struct tn_lent_text text;
typedef struct edition edition;

// A mirror is so many rows, each of all its positions.
typedef struct form {
  int64_t rows, position_bytes;
} form;

typedef struct loan {
  tn_lent_present present;
  edition *edition;
  bool is_out;
  tn_positions shown;
  int64_t agrees_until;  // Up to this position, the cache holds what the view was given.
} loan;

// A mirror of the positions in `room`.
struct edition {
  text *text;
  edition *next;
  tn_mirror mirror;
  form form;
  tn_positions room;
  tn_positions stale;  // Where it lags behind the cache.
  unsigned forks;      // Before it was made.
  loan loans[TN_MIRROR_VIEWS];
};

// The texts of one pair.
typedef struct shelf {
  text *texts;
  unsigned misses;  // Pasts in a row that had to be copied in.
} shelf;

struct tn_lent_text {
  tn_lender *lender;
  shelf *shelf;
  text *next;
  bool is_busy;
  edition *editions;
  edition *current;  // May be NULL.
  // As in a tn_kv_cache.
  tn_block block;
  int64_t shape[TN_MAX_RANK], panels, dropped;
};

struct tn_lender {
  tn_allocator allocator;
  size_t holders;  // Its host, and each text.
  shelf shelves[];
};

// ---- The mutex, and forks. Both processes go on sharing a mirror, so neither writes to it again.

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_uint forks;
static bool watches_forks;

static void lock(void) {
  pthread_mutex_lock(&mutex);
}

static void unlock(void) {
  pthread_mutex_unlock(&mutex);
}

static void before_fork(void) {
  lock();
  forks++;
}

static void after_fork(void) {
  forks++;
  unlock();
}

static void watch_forks(void) {
  watches_forks = pthread_atfork(before_fork, after_fork, after_fork) == 0;
}

// ---- Lifetimes, under the mutex

static void let_go_of(tn_lender *lender) {
  tn_allocator allocator = lender->allocator;
  if (--lender->holders == 0) tn_release(&allocator, lender);
}

static int count_loans(const edition *e) {
  int count = 0;
  for (int k = 0; k < TN_MIRROR_VIEWS; k++) count += e->loans[k].is_out;
  return count;
}

// Frees the editions that nobody sees or will see, and the text if no past can name it any more.
static void tidy(text *t) {
  if (t->is_busy) return;
  const tn_allocator *allocator = &t->lender->allocator;
  bool is_shown = false;
  for (const edition *e = t->editions; e; e = e->next) is_shown |= count_loans(e) > 0;
  for (edition **place = &t->editions, *e; (e = *place);) {
    if (count_loans(e) || (is_shown && e == t->current)) {
      place = &e->next;
      continue;
    }
    *place = e->next;
    tn_mirror_destroy(&e->mirror);
    tn_release(allocator, e);
  }
  if (is_shown) return;
  text **place = &t->shelf->texts;
  while (*place != t) place = &(*place)->next;
  *place = t->next;
  tn_lender *lender = t->lender;
  tn_block_release(allocator, &t->block);
  tn_release(allocator, t);
  let_go_of(lender);
}

tn_lender *tn_lender_create(const tenon_model *model) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  size_t size = sizeof(tn_lender) + (model->kv_caches.count * sizeof(shelf));
  tn_lender *lender = watches_forks ? tn_allocate(&model->allocator, 1, size) : NULL;
  if (lender) *lender = (tn_lender){model->allocator, .holders = 1};
  return lender;
}

void tn_lender_destroy(tn_lender *lender) {
  lock();
  if (lender) let_go_of(lender);
  unlock();
}

void tn_use_lender(tenon_context *context, tn_lender *lender) {
  context->lender = lender;
}

void tn_give_back(tn_lent_present *present) {
  if (!present) return;
  loan *l = (loan *)present;
  lock();
  l->is_out = false;
  tidy(l->edition->text);
  unlock();
}

static void end_use(text *t) {
  lock();
  t->is_busy = false;
  tidy(t);
  unlock();
}

// ---- Taking a past back

static shelf *shelf_of(const tn_kv_cache *cache) {
  return &cache->context->lender->shelves[cache - cache->context->kv_caches];
}

// All of the view, or its first positions.
static bool is_bound_to(const tn_kv_cache *cache, const tn_bound_input *past, const loan *l) {
  const text *t = l->edition->text;
  if (!l->is_out || l->present.data != past->source || l->shown.first != t->dropped) return false;
  for (int axis = 0; axis < past->tensor.rank; axis++) {
    int64_t extent = past->tensor.shape[axis];
    bool fits = axis == cache->record->axis ? extent <= l->agrees_until - l->shown.first
                                            : extent == t->shape[axis];
    if (!fits || (extent > 1 && past->strides[axis] != l->present.strides[axis])) return false;
  }
  return true;
}

// Makes its text busy.
static const loan *find_loan(const tn_kv_cache *cache, const tn_bound_input *past) {
  for (text *t = shelf_of(cache)->texts; t; t = t->next)
    for (const edition *e = t->is_busy ? NULL : t->editions; e; e = e->next)
      for (const loan *l = e->loans; l < e->loans + TN_MIRROR_VIEWS; l++)
        if (is_bound_to(cache, past, l)) return t->is_busy = true, l;
  return NULL;
}

static bool is_unchanged(const loan *l, int page_map) {
  const tn_mirror *mirror = &l->edition->mirror;
  int view = (int)(l - l->edition->loans);
  return tn_mirror_is_unchanged(
      mirror, view, (size_t)(l->present.data - mirror->views[view]) + l->present.span, page_map);
}

// The context's own block waits in the text meanwhile.
static void move_into_context(tn_kv_cache *cache, text *t, int64_t length) {
  tn_block_swap(&t->block, tn_kv_cache_block(cache));
  memcpy(cache->shape, t->shape, sizeof cache->shape);
  cache->panels = t->panels;
  cache->dropped = t->dropped;
  cache->has_shape = true;
  tn_settle_kv_cache(cache, length);
  cache->text = t;
}

// Opens the page map, unless that has been done.
static void claim(tn_kv_cache *cache, int *page_map) {
  tn_bound_input *past = &cache->context->inputs[cache->record->input];
  if (!past->is_bound || past->bytes < LEAST_BYTES) return;
  lock();
  const loan *l = find_loan(cache, past);
  unlock();
  if (!l) return;
  if (*page_map < 0) *page_map = tn_open_page_map();
  if (!is_unchanged(l, *page_map)) {
    end_use(l->edition->text);
    return;
  }
  move_into_context(cache, l->edition->text, past->tensor.shape[cache->record->axis]);
  past->is_bound = false;
}

// ---- What a run has changed

static int64_t lesser(int64_t a, int64_t b) {
  return a < b ? a : b;
}

static int64_t greater(int64_t a, int64_t b) {
  return a > b ? a : b;
}

static tn_positions overlap(tn_positions a, tn_positions b) {
  return (tn_positions){greater(a.first, b.first), lesser(a.end, b.end)};
}

static bool is_empty(tn_positions p) {
  return p.first >= p.end;
}

// Also after a failure, which may have written any of what a success would.
static void note_changes(const tn_kv_cache *cache, text *t) {
  const tn_cache_update *update = &cache->update;
  tn_positions written = {t->dropped + update->written.first, t->dropped + update->written.end};
  int64_t kept = cache->dropped + cache->intact;
  if (!is_empty(written)) kept = lesser(kept, written.first);
  if (update->is_anew) t->current = NULL;
  for (edition *e = t->editions; e; e = e->next)
    for (loan *l = e->loans; l < e->loans + TN_MIRROR_VIEWS; l++)
      l->agrees_until = update->is_anew ? 0 : lesser(l->agrees_until, kept);
  if (t->current && !is_empty(written)) {
    tn_positions *stale = &t->current->stale;
    *stale = is_empty(*stale) ? written
                              : (tn_positions){lesser(stale->first, written.first),
                                               greater(stale->end, written.end)};
  }
  memcpy(t->shape, cache->shape, sizeof t->shape);
  t->panels = cache->panels;
  t->dropped = cache->dropped;
}

// ---- Lending a present

static form form_of(const tn_cache_layout *layout) {
  form f = {1, layout->size};
  for (int axis = 0; axis < layout->rank; axis++)
    if (axis != layout->axis)
      *(axis < layout->axis ? &f.rows : &f.position_bytes) *= layout->shape[axis];
  return f;
}

static size_t offset_of(const edition *e, int64_t row, int64_t position) {
  int64_t room = e->room.end - e->room.first;
  return (size_t)(((row * room) + position - e->room.first) * e->form.position_bytes);
}

void tn_copy_lent_present(const tn_lent_present *present, void *to) {
  const loan *l = (const loan *)present;
  const edition *e = l->edition;
  size_t bytes = offset_of(e, 0, l->shown.end) - offset_of(e, 0, l->shown.first);
  for (int64_t row = 0; row < e->form.rows; row++)
    memcpy((char *)to + ((size_t)row * bytes), present->data + offset_of(e, row, e->room.first),
           bytes);
}

// A text's first present is dense, as callers that never feed it back may expect.
static edition *add_edition(const tn_kv_cache *cache, text *t, form f, tn_positions held) {
  tn_cache_kind kind = cache->record->kind;
  int64_t room = held.end - held.first;
  if (!cache->update.is_anew && (kind == TN_CACHE_GROWING || kind == TN_CACHE_WINDOW))
    room += greater(room, LEAST_ROOM);
  edition *e = tn_allocate(&t->lender->allocator, 1, sizeof *e);
  if (!e) return NULL;
  *e = (edition){t, .form = f, .room = {held.first, held.first + room}, .stale = held,
                 .forks = forks};
  if (!tn_mirror_create(&e->mirror, offset_of(e, f.rows, held.first))) {
    tn_release(&t->lender->allocator, e);
    return NULL;
  }
  for (int k = 0; k < TN_MIRROR_VIEWS; k++) e->loans[k].edition = e;
  lock();
  e->next = t->editions;
  t->editions = e;
  unlock();
  return e;
}

// A free view, once those that are out no longer depend on the stale positions; else -1. A fork up
// to the end of that would have left another process with views that still do.
static int make_way(const edition *e, tn_positions held) {
  bool is_out[TN_MIRROR_VIEWS];
  int free_view = -1;
  lock();
  for (int k = 0; k < TN_MIRROR_VIEWS; k++) {
    is_out[k] = e->loans[k].is_out;
    if (!is_out[k]) free_view = k;
  }
  unlock();
  if (free_view < 0 || held.end > e->room.end) return -1;
  for (int k = 0; k < TN_MIRROR_VIEWS; k++) {
    tn_positions lost = overlap(e->loans[k].shown, overlap(e->stale, held));
    for (int64_t row = 0; is_out[k] && !is_empty(lost) && row < e->form.rows; row++)
      tn_mirror_freeze(&e->mirror, k, offset_of(e, row, lost.first), offset_of(e, row, lost.end));
  }
  return e->forks == forks ? free_view : -1;
}

static void catch_up(tn_kv_cache *cache, const tn_cache_layout *layout, edition *e,
                     tn_positions held) {
  tn_positions stale = overlap(e->stale, held);
  tn_plain_tensor to = {e->mirror.data + offset_of(e, 0, held.first), e->room.end - e->room.first};
  if (!is_empty(stale))
    tn_load_positions(cache->context->pool, layout, tn_kv_cache_block(cache)->data, to,
                      (tn_positions){stale.first - held.first, stale.end - held.first});
  e->stale = (tn_positions){0};
}

static tn_lent_present *lend(tn_kv_cache *cache, text *t) {
  tn_cache_layout layout = tn_kv_cache_layout(cache);
  form f = form_of(&layout);
  tn_positions held = {t->dropped, t->dropped + t->shape[layout.axis]};
  int view = t->current ? make_way(t->current, held) : -1;
  if (view < 0) t->current = add_edition(cache, t, f, held), view = 0;
  edition *e = t->current;
  if (!e) return NULL;
  catch_up(cache, &layout, e, held);
  if (!tn_mirror_reset(&e->mirror, view)) return NULL;

  loan *l = &e->loans[view];
  size_t start = offset_of(e, 0, held.first);
  l->present.data = e->mirror.views[view] + start;
  l->present.span = offset_of(e, f.rows - 1, held.end) - start;
  for (int64_t axis = layout.rank - 1, stride = 1; axis >= 0; axis--) {
    l->present.strides[axis] = stride;
    stride *= axis == layout.axis ? e->room.end - e->room.first : layout.shape[axis];
  }
  l->shown = held;
  l->agrees_until = held.end;
  lock();
  l->is_out = true;
  unlock();
  return &l->present;
}

// A new mirror costs more than a plain copy. So where pasts never come back as they were lent, as
// in a beam search, only the 1st, 2nd, 4th, ... such run in a row tries again.
static bool is_worth_lending(const tn_kv_cache *cache) {
  const tn_bound_input *past = &cache->context->inputs[cache->record->input];
  bool has_missed = past->is_bound && past->bytes >= LEAST_BYTES;
  shelf *s = shelf_of(cache);
  lock();
  unsigned misses = s->misses = has_missed ? s->misses + 1 : 0;
  unlock();
  return (misses & (misses - 1)) == 0 || misses % LONGEST_PAUSE == 0;
}

static text *add_text(const tn_kv_cache *cache) {
  tn_lender *lender = cache->context->lender;
  text *t = tn_allocate(&lender->allocator, 1, sizeof *t);
  if (!t) return NULL;
  lock();
  *t = (text){lender, shelf_of(cache), shelf_of(cache)->texts, .is_busy = true};
  t->shelf->texts = t;
  lender->holders++;
  unlock();
  return t;
}

// Hands the cache to its text, if it has or should have one. `lent` is NULL after a failure.
static tenon_status hand_over(tn_kv_cache *cache, tn_lent_present **lent, tenon_error *error) {
  tenon_context *context = cache->context;
  const tn_tensor *present = &context->outputs[cache->record->output].tensor;
  bool is_wanted = lent && !(context->unwanted_outputs & tn_output_bit((int)cache->record->output));
  bool lends = is_wanted && tn_bytes_of(present) >= LEAST_BYTES && is_worth_lending(cache);
  bool was_claimed = cache->text != NULL;
  text *t = was_claimed ? cache->text : lends ? add_text(cache) : NULL;
  if (!t) return TENON_OK;
  note_changes(cache, t);
  if (lends) cache->lent = *lent = lend(cache, t);
  bool is_lent = cache->lent != NULL;
  tenon_status status =
      is_wanted && !is_lent && was_claimed ? tn_copy_present(cache, present, error) : TENON_OK;
  cache->is_away = was_claimed && !is_lent;
  if (was_claimed || is_lent) tn_block_swap(&t->block, tn_kv_cache_block(cache));
  if (was_claimed) context->inputs[cache->record->input].is_bound = true;
  cache->text = NULL;
  end_use(t);
  return status;
}

// ---- A run

const char *tn_unbound_past(const tenon_context *context) {
  const tenon_model *model = context->model;
  for (const tenon_port *port = model->ports; port < model->ports + model->input_count; port++)
    if (port->kv_cache && !context->inputs[port->first_part].is_bound) return tenon_port_name(port);
  return NULL;
}

static tenon_status attempt(tenon_context *context, bool claims, tn_lent_present **lent,
                            bool *may_retry, tenon_error *error) {
  const tenon_model *model = context->model;
  int page_map = -1;
  for (size_t k = 0; k < model->kv_caches.count; k++) {
    tn_kv_cache *cache = &context->kv_caches[k];
    tn_empty_kv_cache(cache);
    cache->update = (tn_cache_update){0};
    cache->has_shape = cache->is_away = false;
    cache->lent = NULL;
    if (claims && tn_is_kept_in_place(cache)) claim(cache, &page_map);
  }
  if (page_map >= 0) close(page_map);
  tenon_status status = tenon_run(context, error);
  for (int k = 0; k < model->output_count; k++) {
    tn_kv_cache *cache = tn_kv_cache_for(context, tenon_model_output(model, k));
    if (!tn_is_kept_in_place(cache)) continue;
    *may_retry |= status == TENON_INVALID_ARGUMENT && cache->text && cache->is_spoiled;
    tenon_status own = hand_over(cache, status == TENON_OK ? &lent[k] : NULL, error);
    if (status == TENON_OK) status = own;
    tn_empty_kv_cache(cache);
  }
  return status;
}

// A specialization that has overwritten a cache and then failed a guard leaves the next one nothing
// to read but the caller's own pasts.
tenon_status tn_run_and_lend(tenon_context *context, tn_lent_present **lent, tenon_error *error) {
  int count = context->model->output_count;
  for (int k = 0; k < count; k++) lent[k] = NULL;
  bool may_retry = false;
  tenon_status status = attempt(context, true, lent, &may_retry, error);
  if (may_retry && context->model->program_count > 1)
    status = attempt(context, false, lent, &may_retry, error);
  for (int k = 0; k < count && status != TENON_OK; k++) {
    tn_give_back(lent[k]);
    lent[k] = NULL;
  }
  return status;
}
