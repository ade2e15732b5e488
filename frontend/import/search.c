// Which specializations of a model are made: a search over the answers of premises.h.
//
// Every import reports the questions that it met, and each other answer to one of them is a lead.
// Until an import succeeds, the leads of the one that came farthest go first, which infers a rank
// that the file leaves out. After that the nearest go first, within a budget that shrinks as the
// model grows.
#include <inttypes.h>
#include <string.h>

#include "frontend/import/functions.h"
#include "frontend/import/premises.h"
#include "frontend/survey/census.h"
#include "ir/analysis/workload.h"

// A model's *size* stands for its compile time: its nodes, and one more for so many bytes of
// weights.
enum { BYTES_PER_NODE = 64 << 10 };
enum {
  SIZE_OF_ALL = 4000,  // Of the specializations for ordinary ranks together,
  FEWEST_RANKED = 4,   // but this many are always made,
  MOST_RANKED = 32,    // and never more than this.
  TINY_SIZE = 24,      // Up to here, the most lenient specialization is always made.
  MOST_UNUSUAL = 8,    // Of those for scalars, and of the lenient ones, in a tiny model.
  MOST_SIZE_FOR_LAST_RESORT = 1000,
  MOST_SIZE_FOR_SCALARS = 4000,
};
// Imports may together take the work of so many nodes, and of so many whole imports more.
enum { BASE_WORK = 60000, IMPORTS = 12, LEAST_WORK = 30 };

typedef struct lead {
  tn_premises premises;
  int64_t priority;  // -1 once it is taken.
} lead;

typedef struct search {
  const tn_model_source *source;
  tn_map seen;  // The text of each lead's premises,
  tn_map made;  // and of each graph's.
  TN_LIST(lead) leads;
  int64_t work_left;
  tn_graphs graphs;
  const tn_graph *first;
} search;

static search start_search(const tn_model_source *source) {
  tn_map empty = {.arena = source->arena};
  return (search){source, empty, empty,
                  .work_left = BASE_WORK + (IMPORTS * 3 * source->expanded_nodes)};
}

// ---- One import

typedef struct attempt {
  tn_arena *arena;
  tn_inquiry *inquiry;
  tn_graph *graph;  // NULL where the model is refused under those premises; the diag says why.
} attempt;

static void import(void *argument) {
  attempt *a = argument;
  a->graph = tn_import_specialization(a->arena, a->inquiry);
}

static attempt try_premises(search *s, tn_premises premises) {
  tn_arena *arena = s->source->arena;
  attempt a = {tn_arena_child(arena), .inquiry = TN_NEW(arena, tn_inquiry)};
  *a.inquiry = (tn_inquiry){s->source, s->first, .premises = premises};
  if (!tn_is_accepted(tn_arena_diag(arena), import, &a)) tn_arena_destroy(a.arena);
  s->work_left -= a.inquiry->work + LEAST_WORK;
  return a;
}

// ---- Leads

// Adds the premises to the set, and returns whether they are new there.
static bool claim(tn_map *set, tn_lenience lenience, const tn_questions *answers) {
  tn_text text = {.arena = set->arena};
  tn_text_printf(&text, "%d", lenience);
  for (const tn_question *q = answers->items; q < answers->items + answers->count; q++)
    if (q->answer != q->usual) tn_text_printf(&text, "\n%s=%" PRId64, q->key, q->answer);
  void **place = tn_map_place(set, text.bytes, text.size);
  bool is_new = !*place;
  *place = set;
  return is_new;
}

static void add_lead(search *s, tn_premises premises, int64_t priority) {
  s->work_left--;
  if (claim(&s->seen, premises.lenience, &premises.answers))
    TN_PUSH(s->source->arena, s->leads, (lead){premises, priority});
}

// The inquiry's premises with another answer to question `k`, and maybe to all later ones on its
// topic.
static tn_premises amended(const tn_inquiry *inquiry, int k, bool with_later, int64_t answer) {
  tn_premises premises = {.lenience = inquiry->premises.lenience};
  for (int n = 0; n < inquiry->asked.count; n++) {
    tn_question question = inquiry->asked.items[n];
    if (n == k || (with_later && n > k && question.topic == inquiry->asked.items[k].topic))
      question.answer = answer;
    if (question.answer != question.usual)
      TN_PUSH(inquiry->source->arena, premises.answers, question);
  }
  return premises;
}

// 1, 2, ... and then 0, which is the least likely rank or length.
static int64_t nth_answer(tn_range range, int64_t n) {
  return range.low ? range.low + n : (n + 1) % (range.high + 1);
}

static void vary(search *s, const tn_inquiry *inquiry, int k, bool with_later, int64_t priority) {
  tn_range range = inquiry->asked.items[k].range;
  for (int64_t n = 0; n <= range.high - range.low && s->work_left > 0; n++)
    add_lead(s, amended(inquiry, k, with_later, nth_answer(range, n)), priority);
}

// Inputs often have one rank, so first all change together.
static void add_leads(search *s, const tn_inquiry *inquiry, tn_topic topic, int64_t priority) {
  bool together = topic != TN_SIZE;
  for (int k = 0; k < inquiry->asked.count; k++) {
    if (inquiry->asked.items[k].topic != topic) continue;
    if (together) vary(s, inquiry, k, true, priority);
    together = false;
    vary(s, inquiry, k, false, priority);
  }
}

// The input that was read last is the likeliest to have a wrong rank. Those after it are often of
// its kind, as a decoder's pasts are.
static void suspect_last_input(search *s, const tn_inquiry *inquiry, int64_t priority) {
  for (int k = 0; inquiry->last_input && k < inquiry->asked.count; k++) {
    const tn_question *question = &inquiry->asked.items[k];
    if (question->topic != TN_INPUT_RANK || strcmp(question->key, inquiry->last_input) != 0)
      continue;
    vary(s, inquiry, k, true, priority);
    vary(s, inquiry, k, false, priority);
  }
}

// The earliest of the highest priority. False where none is left, or no time for one.
static bool take_lead(search *s, tn_premises *premises) {
  lead *best = NULL;
  for (int k = 0; k < s->leads.count; k++)
    if (s->leads.items[k].priority > (best ? best->priority : -1)) best = &s->leads.items[k];
  if (!best || s->work_left <= 0) return false;
  best->priority = -1;
  *premises = best->premises;
  return true;
}

// ---- The first specialization

// Where there is none, raises the failure of the import that came farthest.
static tn_graph *find_first(const tn_model_source *source) {
  tn_diag *diag = tn_arena_diag(source->arena);
  search s = start_search(source);
  tn_premises premises = {0};
  claim(&s.seen, premises.lenience, &premises.answers);
  int64_t farthest = -1;
  tn_status status = TN_OK;
  const char *message = NULL;
  do {
    attempt a = try_premises(&s, premises);
    if (a.graph) {
      return a.graph;
    }
    int64_t progress = a.inquiry->progress;
    if (progress > farthest) {
      farthest = progress;
      status = diag->status;
      message = tn_arena_format(source->arena, "%s", diag->message);
    }
    suspect_last_input(&s, a.inquiry, progress);
    add_leads(&s, a.inquiry, TN_INPUT_RANK, progress);
    add_leads(&s, a.inquiry, TN_SIZE, progress);
    // Tied axes can contradict each other, as where one must be longer than the other.
    if (a.inquiry->shares_names) add_lead(&s, (tn_premises){TN_UNTIED, premises.answers}, progress);
  } while (take_lead(&s, &premises));
  tn_raise(diag, status, "%s", message);
}

typedef struct opening {
  tn_model_source *source;
  const char *path;
  tn_graph *graph;
} opening;

static void open_and_import(void *argument) {
  opening *o = argument;
  tn_model_source *source = o->source;
  source->file = tn_model_file_open(source->arena, o->path, &source->options.data);
  source->file->flushes_subnormals = source->options.flushes_subnormals;
  const TnPb__Model *model = source->file->model;
  source->functions = tn_index_functions(source->arena, model);
  source->expanded_nodes = tn_check_operators(model, &source->functions, &source->declarations);
  o->graph = find_first(source);
}

tn_graph *tn_import_onnx(tn_arena *arena, const char *path, const tn_import_options *options) {
  opening o = {TN_NEW(arena, tn_model_source), .path = path};
  o.source->arena = arena;
  if (options) o.source->options = *options;
  o.source->declarations = tn_read_custom_operators(arena, o.source->options.custom.declarations);
  tn_diag *diag = tn_arena_diag(arena);
  if (tn_try(diag, open_and_import, &o) != TN_OK)
    tn_raise(diag, diag->status, "%s: %s", path, diag->message);
  return o.graph;
}

// ---- The others

static void branch_out(search *s, const tn_inquiry *inquiry, bool varies_scalars) {
  if (varies_scalars) add_leads(s, inquiry, TN_SCALAR_RANK, 1);
  add_leads(s, inquiry, TN_INPUT_RANK, 1);
  add_leads(s, inquiry, TN_SIZE, 1);
}

// Follows the leads until they end, or `count` more graphs are made, and drops the rest. Returns
// whether any import succeeded.
static bool follow_leads(search *s, int64_t count, bool varies_scalars) {
  bool has_imported = false;
  s->work_left = start_search(s->source).work_left;
  for (tn_premises premises; count > 0 && take_lead(s, &premises);) {
    attempt a = try_premises(s, premises);
    if (!a.graph) {
      add_leads(s, a.inquiry, TN_SIZE, 0);  // It may take two other answers at once.
      continue;
    }
    has_imported = true;
    bool repeats_strict = premises.lenience != TN_STRICT && !a.inquiry->takes_more;
    if (repeats_strict || !claim(&s->made, premises.lenience, &a.inquiry->asked)) {
      tn_arena_destroy(a.arena);
      continue;
    }
    TN_PUSH(s->source->arena, s->graphs, a.graph);
    if (--count > 0) branch_out(s, a.inquiry, varies_scalars);
  }
  s->leads.count = 0;
  return has_imported;
}

static int64_t size_of(const tn_graph *graph) {
  tn_named_weights weights = tn_graph_weights(graph);
  int64_t bytes = 0;
  for (int k = 0; k < weights.count; k++) bytes += tn_weight_bytes(&weights.items[k].tensor);
  return 1 + graph->inquiry->source->expanded_nodes + (bytes / BYTES_PER_NODE);
}

static int64_t count_of_ranked(int64_t size) {
  int64_t count = SIZE_OF_ALL / size;
  return count < FEWEST_RANKED ? FEWEST_RANKED : count > MOST_RANKED ? MOST_RANKED : count;
}

// Returns whether the model can be imported so.
static bool relax(search *s, const tn_inquiry *first, tn_lenience lenience, int64_t count) {
  bool may_gain = first->shares_names || (lenience >= TN_WARY && first->has_assumed[TN_LIKELY]) ||
                  (lenience == TN_LITERAL && first->has_assumed[TN_NEARLY_SURE]);
  if (!may_gain || lenience <= first->premises.lenience) return false;
  add_lead(s, (tn_premises){lenience, first->premises.answers}, 1);
  return follow_leads(s, count, true);
}

// A graph that knows less may pass a limit.
static bool relax_up_to(search *s, const tn_inquiry *first, tn_lenience most, int64_t count) {
  for (tn_lenience lenience = most; lenience >= TN_UNTIED; lenience--)
    if (relax(s, first, lenience, count)) return true;
  return false;
}

tn_graphs tn_import_specializations(const tn_graph *first) {
  if (!first->is_specialized) return (tn_graphs){0};
  const tn_inquiry *inquiry = first->inquiry;
  const tn_import_options *options = &inquiry->source->options;
  search s = start_search(inquiry->source);
  s.first = first;
  claim(&s.seen, inquiry->premises.lenience, &inquiry->asked);
  claim(&s.made, inquiry->premises.lenience, &inquiry->asked);
  int64_t size = size_of(first);
  int64_t unusual = size <= TINY_SIZE ? MOST_UNUSUAL : 1;

  // An example leaves only what the data decides, and shows that the usual programs did not do.
  branch_out(&s, inquiry, false);
  follow_leads(&s, (options->examples.count ? MOST_RANKED : count_of_ranked(size)) - 1, false);

  if (size <= MOST_SIZE_FOR_SCALARS) add_leads(&s, inquiry, TN_SCALAR_RANK, 1);
  follow_leads(&s, unusual, true);

  if ((size <= TINY_SIZE || options->examples.count) &&
      relax_up_to(&s, inquiry, TN_LITERAL, unusual))
    return s.graphs;
  relax(&s, inquiry, TN_APART, unusual);
  if (size > MOST_SIZE_FOR_LAST_RESORT) return s.graphs;
  int earlier = s.graphs.count;
  relax_up_to(&s, inquiry, TN_WARY, 1);
  for (int k = earlier; k < s.graphs.count; k++) s.graphs.items[k]->is_last_resort = true;
  return s.graphs;
}
